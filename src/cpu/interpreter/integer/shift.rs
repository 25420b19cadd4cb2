//! Shifts and rotations. A count of zero leaves the flags alone, but still writes the operand.

use iced_x86::{Instruction, Mnemonic};

use super::{Any, Context, Fault, Flags, Handler, Imm, Op, Reg, Size, Source, Target, specialise};

pub fn select(instruction: &Instruction) -> Option<Handler> {
    macro_rules! by_count {
        ($operation:ident) => {
            specialise!(instruction, shift($operation), [Reg<8>, Imm], [Reg<4>, Imm], [Reg<8>, Reg<1>], [Reg<4>, Reg<1>])
        };
    }
    macro_rules! keeping_flags {
        ($operation:ident) => {
            specialise!(instruction, shift_without_flags($operation), [Reg<8>, Reg<8>], [Reg<4>, Reg<4>])
        };
    }
    Some(match instruction.mnemonic() {
        Mnemonic::Shl | Mnemonic::Sal => by_count!(left),
        Mnemonic::Shr => by_count!(right),
        Mnemonic::Sar => by_count!(right_signed),
        Mnemonic::Rol => by_count!(rotate_left),
        Mnemonic::Ror => by_count!(rotate_right),
        Mnemonic::Rcl => |cx, op| shift::<Any, Any>(cx, op, rotate_left_through_carry),
        Mnemonic::Rcr => |cx, op| shift::<Any, Any>(cx, op, rotate_right_through_carry),
        Mnemonic::Shlx => keeping_flags!(left),
        Mnemonic::Shrx => keeping_flags!(right),
        Mnemonic::Sarx => keeping_flags!(right_signed),
        Mnemonic::Rorx => keeping_flags!(rotate_right),
        Mnemonic::Shld => |cx, op| shift_double(cx, op, double_left),
        Mnemonic::Shrd => |cx, op| shift_double(cx, op, double_right),
        _ => return None,
    })
}

/// Moves a value by a count that is not zero, and sets flags.
trait Shift: Fn(&mut Flags, Size, u64, u32) -> u64 {}

impl<F: Fn(&mut Flags, Size, u64, u32) -> u64> Shift for F {}

#[inline(always)]
fn apply(operation: &impl Shift, flags: &mut Flags, size: Size, value: u64, count: u64) -> u64 {
    match count as u32 % size.bits().max(32) {
        0 => value,
        count => operation(flags, size, value, count),
    }
}

#[inline(always)]
fn shift<A: Target, B: Source>(cx: &mut Context, op: &Op, operation: impl Shift) -> Result<(), Fault> {
    let count = B::read(cx, op, 1)?;
    A::update(cx, op, 0, |flags, value| apply(&operation, flags, A::size(op, 0), value, count)).map(drop)
}

#[inline(always)]
fn shift_without_flags<A: Target, B: Source>(cx: &mut Context, op: &Op, operation: impl Shift) -> Result<(), Fault> {
    let (value, count, mut ignored) = (B::read(cx, op, 1)?, Any::read(cx, op, 2)?, cx.flags);
    A::write(cx, op, 0, apply(&operation, &mut ignored, A::size(op, 0), value, count))
}

fn shift_double(cx: &mut Context, op: &Op, operation: fn(&mut Flags, Size, u64, u64, u32) -> u64) -> Result<(), Fault> {
    let (fill, count) = (Any::read(cx, op, 1)?, Any::read(cx, op, 2)?);
    let operation = |flags: &mut Flags, size, value, count| operation(flags, size, value, fill, count);
    Any::update(cx, op, 0, |flags, value| apply(&operation, flags, op.sizes[0], value, count)).map(drop)
}

/// Shifts `value` left, bringing in the top bits of `fill`.
#[inline(always)]
fn double_left(flags: &mut Flags, size: Size, value: u64, fill: u64, count: u32) -> u64 {
    let result = value << count | fill << (64 - size.bits()) >> (64 - count);
    flags.carry = size.is_negative(value << (count - 1));
    flags.overflow = flags.carry != size.is_negative(result);
    flags.describe(size, result)
}

#[inline(always)]
fn double_right(flags: &mut Flags, size: Size, value: u64, fill: u64, count: u32) -> u64 {
    let result = value >> count | fill << (64 - count) >> (64 - size.bits());
    flags.carry = value >> (count - 1) & 1 != 0;
    flags.overflow = size.is_negative(result ^ result << 1);
    flags.describe(size, result)
}

#[inline(always)]
fn left(flags: &mut Flags, size: Size, value: u64, count: u32) -> u64 {
    double_left(flags, size, value, 0, count)
}

#[inline(always)]
fn right(flags: &mut Flags, size: Size, value: u64, count: u32) -> u64 {
    double_right(flags, size, value, 0, count)
}

#[inline(always)]
fn right_signed(flags: &mut Flags, size: Size, value: u64, count: u32) -> u64 {
    let value = size.signed(value);
    (flags.carry, flags.overflow) = (value >> (count - 1) & 1 != 0, false);
    flags.describe(size, (value >> count) as u64)
}

#[inline(always)]
fn rotated_left(size: Size, value: u64, count: u32) -> u64 {
    let bits = size.bits();
    size.truncate(value << (count % bits) | value >> (count.wrapping_neg() % bits))
}

#[inline(always)]
fn rotate_left(flags: &mut Flags, size: Size, value: u64, count: u32) -> u64 {
    let result = rotated_left(size, value, count);
    flags.carry = result & 1 != 0;
    flags.overflow = flags.carry != size.is_negative(result);
    result
}

#[inline(always)]
fn rotate_right(flags: &mut Flags, size: Size, value: u64, count: u32) -> u64 {
    let result = rotated_left(size, value, count.wrapping_neg());
    flags.carry = size.is_negative(result);
    flags.overflow = size.is_negative(result ^ result << 1);
    result
}

/// Rotates the carry flag and the value left as one number, by at most its length.
fn rotate_with_carry(carry: &mut bool, size: Size, value: u64, count: u32) -> u64 {
    let joined = u128::from(*carry) << size.bits() | u128::from(value);
    let rotated = joined << count | joined >> (size.bits() + 1 - count);
    *carry = rotated >> size.bits() & 1 != 0;
    rotated as u64
}

fn rotate_left_through_carry(flags: &mut Flags, size: Size, value: u64, count: u32) -> u64 {
    let result = rotate_with_carry(&mut flags.carry, size, value, count % (size.bits() + 1));
    flags.overflow = flags.carry != size.is_negative(result);
    result
}

fn rotate_right_through_carry(flags: &mut Flags, size: Size, value: u64, count: u32) -> u64 {
    let length = size.bits() + 1;
    let result = rotate_with_carry(&mut flags.carry, size, value, length - count % length);
    flags.overflow = size.is_negative(result ^ result << 1);
    result
}
