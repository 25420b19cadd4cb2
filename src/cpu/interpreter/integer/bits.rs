//! Testing, finding, counting and gathering bits.

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::arithmetic::binary;
use super::{Any, Context, Fault, Flags, Handler, Op, Operation, Size, Source, Target};

pub fn select(instruction: &Instruction) -> Option<Handler> {
    Some(match instruction.mnemonic() {
        Mnemonic::Bt => |cx, op| test_bit(cx, op, None),
        Mnemonic::Bts => |cx, op| test_bit(cx, op, Some(|value, bit| value | bit)),
        Mnemonic::Btr => |cx, op| test_bit(cx, op, Some(|value, bit| value & !bit)),
        Mnemonic::Btc => |cx, op| test_bit(cx, op, Some(|value, bit| value ^ bit)),
        Mnemonic::Bsf => |cx, op| scan(cx, op, u64::trailing_zeros),
        Mnemonic::Bsr => |cx, op| scan(cx, op, u64::ilog2),
        Mnemonic::Tzcnt => |cx, op| count_zeros(cx, op, |size, value| value.trailing_zeros().min(size.bits())),
        Mnemonic::Lzcnt => |cx, op| count_zeros(cx, op, |size, value| value.leading_zeros() + size.bits() - 64),
        Mnemonic::Popcnt => |cx, op| binary::<Any, Any>(cx, op, |flags, _, _, value| count_ones(flags, value)),
        Mnemonic::Blsi => |cx, op| lowest_bit(cx, op, true, |value| value & value.wrapping_neg()),
        Mnemonic::Blsr => |cx, op| lowest_bit(cx, op, false, |value| value & value.wrapping_sub(1)),
        Mnemonic::Blsmsk => |cx, op| lowest_bit(cx, op, false, |value| value ^ value.wrapping_sub(1)),
        Mnemonic::Andn => |cx, op| ternary(cx, op, |flags, size, a, b| flags.describe_logical(size, !a & b)),
        Mnemonic::Bextr => |cx, op| ternary(cx, op, extract_field),
        Mnemonic::Bzhi => |cx, op| ternary(cx, op, zero_high_bits),
        Mnemonic::Pdep => |cx, op| ternary(cx, op, |_, _, value, mask| deposit(value, mask)),
        Mnemonic::Pext => |cx, op| ternary(cx, op, |_, _, value, mask| extract(value, mask)),
        Mnemonic::Crc32 => crc32,
        _ => return None,
    })
}

fn test_bit(cx: &mut Context, op: &Op, change: Option<fn(u64, u64) -> u64>) -> Result<(), Fault> {
    let (size, index) = (op.sizes[0], Any::read(cx, op, 1)?);
    let bit = 1 << (index % u64::from(size.bits()));
    // An index in a register is signed, and reaches beyond the memory operand.
    let mut op = *op;
    if op.instruction.op1_kind() == OpKind::Register {
        let offset = size.signed(index).div_euclid(size.bits().into()) * size as i64;
        op.address.displacement = op.address.displacement.wrapping_add_signed(offset);
    }
    let old = match change {
        Some(change) => Any::update(cx, &op, 0, |_, value| change(value, bit))?,
        None => Any::read(cx, &op, 0)?,
    };
    cx.flags.carry = old & bit != 0;
    Ok(())
}

/// With no bit to find, the whole destination register stays as it is.
fn scan(cx: &mut Context, op: &Op, find: impl Fn(u64) -> u32) -> Result<(), Fault> {
    let value = Any::read(cx, op, 1)?;
    cx.flags.zero = value == 0;
    if value == 0 { Ok(()) } else { Any::write(cx, op, 0, find(value).into()) }
}

fn count_zeros(cx: &mut Context, op: &Op, count: impl Fn(Size, u64) -> u32) -> Result<(), Fault> {
    let value = Any::read(cx, op, 1)?;
    let count = count(op.sizes[0], value);
    (cx.flags.carry, cx.flags.zero) = (value == 0, count == 0);
    Any::write(cx, op, 0, count.into())
}

fn count_ones(flags: &mut Flags, value: u64) -> u64 {
    *flags = Flags::from_bits(0);
    flags.zero = value == 0;
    value.count_ones().into()
}

fn lowest_bit(cx: &mut Context, op: &Op, carry_if_any: bool, operation: impl Fn(u64) -> u64) -> Result<(), Fault> {
    let value = Any::read(cx, op, 1)?;
    let result = cx.flags.describe_logical(op.sizes[0], operation(value));
    cx.flags.carry = (value != 0) == carry_if_any;
    Any::write(cx, op, 0, result)
}

fn ternary(cx: &mut Context, op: &Op, operation: impl Operation) -> Result<(), Fault> {
    let (a, b) = (Any::read(cx, op, 1)?, Any::read(cx, op, 2)?);
    let result = operation(&mut cx.flags, op.sizes[0], a, b);
    Any::write(cx, op, 0, result)
}

fn low_bits(value: u64, count: u8) -> u64 {
    value & !u64::MAX.unbounded_shl(count.into())
}

fn extract_field(flags: &mut Flags, size: Size, value: u64, control: u64) -> u64 {
    let [start, length, ..] = control.to_le_bytes();
    flags.describe_logical(size, low_bits(value.unbounded_shr(start.into()), length))
}

fn zero_high_bits(flags: &mut Flags, size: Size, value: u64, index: u64) -> u64 {
    let result = flags.describe_logical(size, low_bits(value, index as u8));
    flags.carry = u32::from(index as u8) >= size.bits();
    result
}

/// The positions of the set bits, lowest first.
fn positions(mask: u64) -> impl Iterator<Item = u32> {
    let remaining = std::iter::successors(Some(mask), |mask| Some(mask & mask.wrapping_sub(1)));
    remaining.take_while(|&mask| mask != 0).map(u64::trailing_zeros)
}

fn deposit(value: u64, mask: u64) -> u64 {
    positions(mask).enumerate().map(|(from, to)| (value >> from & 1) << to).sum()
}

fn extract(value: u64, mask: u64) -> u64 {
    positions(mask).enumerate().map(|(to, from)| (value >> from & 1) << to).sum()
}

fn crc32(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    const CASTAGNOLI_REVERSED: u64 = 0x82f6_3b78;
    let start = cx.gpr(op.register(0), Size::Dword) ^ Any::read(cx, op, 1)?;
    let crc = (0..op.sizes[1].bits()).fold(start, |crc, _| (crc >> 1) ^ ((crc & 1) * CASTAGNOLI_REVERSED));
    Any::write(cx, op, 0, crc)
}
