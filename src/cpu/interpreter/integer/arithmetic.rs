//! Addition, subtraction and logic, with their atomic exchanges.

use iced_x86::{Instruction, Mnemonic};

use super::{Any, Context, Fault, Flags, Handler, Imm, Mem, Op, Operation, Reg, Size, Source, Target, specialise};
use crate::cpu::reg::{RAX, RBX, RCX, RDX};

macro_rules! two_operands {
    ($instruction:ident, $handler:ident $arguments:tt) => {
        specialise!(
            $instruction,
            $handler $arguments,
            [Reg<8>, Reg<8>], [Reg<8>, Imm], [Reg<8>, Mem<8>], [Mem<8>, Reg<8>], [Mem<8>, Imm],
            [Reg<4>, Reg<4>], [Reg<4>, Imm], [Reg<4>, Mem<4>], [Mem<4>, Reg<4>], [Mem<4>, Imm],
            [Reg<1>, Reg<1>], [Reg<1>, Imm], [Mem<1>, Imm],
        )
    };
}

pub fn select(instruction: &Instruction) -> Option<Handler> {
    macro_rules! with_carry {
        ($operation:ident) => {
            specialise!(instruction, binary($operation), [Reg<8>, Reg<8>], [Reg<4>, Reg<4>], [Reg<8>, Imm])
        };
    }
    macro_rules! one_operand {
        ($operation:expr) => {
            specialise!(instruction, unary($operation), [Reg<8>], [Reg<4>])
        };
    }
    Some(match instruction.mnemonic() {
        Mnemonic::Add => two_operands!(instruction, binary(add)),
        Mnemonic::Sub => two_operands!(instruction, binary(subtract)),
        Mnemonic::And => two_operands!(instruction, binary(and)),
        Mnemonic::Or => two_operands!(instruction, binary(or)),
        Mnemonic::Xor => two_operands!(instruction, binary(xor)),
        Mnemonic::Cmp => two_operands!(instruction, compare(subtract)),
        Mnemonic::Test => two_operands!(instruction, compare(and)),
        Mnemonic::Adc => with_carry!(add_with_carry),
        Mnemonic::Sbb => with_carry!(subtract_with_borrow),
        Mnemonic::Adcx => |cx, op| binary::<Any, Any>(cx, op, |flags, size, a, b| chain(&mut flags.carry, size, a, b)),
        Mnemonic::Adox => {
            |cx, op| binary::<Any, Any>(cx, op, |flags, size, a, b| chain(&mut flags.overflow, size, a, b))
        }
        Mnemonic::Inc => one_operand!(|flags, size, value| keeping_carry(add, flags, size, value)),
        Mnemonic::Dec => one_operand!(|flags, size, value| keeping_carry(subtract, flags, size, value)),
        Mnemonic::Neg => one_operand!(|flags, size, value| subtract(flags, size, 0, value)),
        Mnemonic::Not => one_operand!(|_, _, value| !value),
        Mnemonic::Xadd => exchange_and_add,
        Mnemonic::Cmpxchg => compare_and_exchange,
        Mnemonic::Cmpxchg8b => |cx, op| compare_and_exchange_pair(cx, cx.address(op), Size::Dword),
        Mnemonic::Cmpxchg16b => |cx, op| compare_and_exchange_pair(cx, cx.aligned_address(op, 16)?, Size::Qword),
        _ => return None,
    })
}

#[inline(always)]
pub(super) fn binary<A: Target, B: Source>(cx: &mut Context, op: &Op, operation: impl Operation) -> Result<(), Fault> {
    let size = A::size(op, 0);
    let b = size.truncate(B::read(cx, op, 1)?);
    A::update(cx, op, 0, |flags, a| operation(flags, size, a, b)).map(drop)
}

#[inline(always)]
fn compare<A: Source, B: Source>(cx: &mut Context, op: &Op, operation: impl Operation) -> Result<(), Fault> {
    let (size, a, b) = (A::size(op, 0), A::read(cx, op, 0)?, B::read(cx, op, 1)?);
    operation(&mut cx.flags, size, a, size.truncate(b));
    Ok(())
}

#[inline(always)]
fn unary<A: Target>(cx: &mut Context, op: &Op, operation: impl Fn(&mut Flags, Size, u64) -> u64) -> Result<(), Fault> {
    A::update(cx, op, 0, |flags, value| operation(flags, A::size(op, 0), value)).map(drop)
}

/// Adds with a carry that goes in and comes out through `carry`.
#[inline(always)]
fn chain(carry: &mut bool, size: Size, a: u64, b: u64) -> u64 {
    let sum = size.truncate(a.wrapping_add(b).wrapping_add((*carry).into()));
    *carry = if *carry { sum <= a } else { sum < a };
    sum
}

#[inline(always)]
fn add_with_carry(flags: &mut Flags, size: Size, a: u64, b: u64) -> u64 {
    let sum = chain(&mut flags.carry, size, a, b);
    flags.overflow = size.is_negative((a ^ sum) & (b ^ sum));
    flags.adjust_in = (a ^ b ^ sum) as u8;
    flags.describe(size, sum)
}

#[inline(always)]
fn subtract_with_borrow(flags: &mut Flags, size: Size, a: u64, b: u64) -> u64 {
    let difference = a.wrapping_sub(b).wrapping_sub(flags.carry.into());
    flags.carry = if flags.carry { a <= b } else { a < b };
    flags.overflow = size.is_negative((a ^ b) & (a ^ difference));
    flags.adjust_in = (a ^ b ^ difference) as u8;
    flags.describe(size, difference)
}

#[inline(always)]
fn add(flags: &mut Flags, size: Size, a: u64, b: u64) -> u64 {
    flags.carry = false;
    add_with_carry(flags, size, a, b)
}

#[inline(always)]
pub fn subtract(flags: &mut Flags, size: Size, a: u64, b: u64) -> u64 {
    flags.carry = false;
    subtract_with_borrow(flags, size, a, b)
}

#[inline(always)]
fn keeping_carry(operation: impl Operation, flags: &mut Flags, size: Size, value: u64) -> u64 {
    let carry = flags.carry;
    let result = operation(flags, size, value, 1);
    flags.carry = carry;
    result
}

#[inline(always)]
fn and(flags: &mut Flags, size: Size, a: u64, b: u64) -> u64 {
    flags.describe_logical(size, a & b)
}

#[inline(always)]
fn or(flags: &mut Flags, size: Size, a: u64, b: u64) -> u64 {
    flags.describe_logical(size, a | b)
}

#[inline(always)]
fn xor(flags: &mut Flags, size: Size, a: u64, b: u64) -> u64 {
    flags.describe_logical(size, a ^ b)
}

fn exchange_and_add(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let addend = Any::read(cx, op, 1)?;
    let old = Any::update(cx, op, 0, |flags, value| add(flags, op.sizes[0], value, addend))?;
    // The sum is written last, so it wins when both operands are one register.
    if op.instruction.op0_register() == op.instruction.op1_register() { Ok(()) } else { Any::write(cx, op, 1, old) }
}

fn compare_and_exchange(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let size = op.sizes[0];
    let (expected, new) = (cx.gpr(RAX, size), Any::read(cx, op, 1)?);
    // Memory is written either way. A register is not, which shows in its upper half.
    let found = if op.is_memory(0) || Any::read(cx, op, 0)? == expected {
        Any::update(cx, op, 0, |_, found| if found == expected { new } else { found })?
    } else {
        Any::read(cx, op, 0)?
    };
    if subtract(&mut cx.flags, size, expected, found) != 0 {
        cx.set_gpr(RAX, size, found);
    }
    Ok(())
}

fn compare_and_exchange_pair(cx: &mut Context, address: u64, half: Size) -> Result<(), Fault> {
    let pair = |high, low| u128::from(cx.gpr(high, half)) << half.bits() | u128::from(cx.gpr(low, half));
    let expected = pair(RDX, RAX);
    let found = cx.memory().compare_exchange(address, 2 * half as usize, expected, pair(RCX, RBX))?;
    cx.flags.zero = found == expected;
    if found != expected {
        cx.set_gpr(RAX, half, found as u64);
        cx.set_gpr(RDX, half, (found >> half.bits()) as u64);
    }
    Ok(())
}
