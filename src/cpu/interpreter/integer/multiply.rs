//! Multiplication and division.

use iced_x86::{Instruction, Mnemonic};

use super::arithmetic::binary;
use super::{Any, Context, Fault, Flags, Handler, Mem, Op, Reg, Size, Source, Target, specialise};
use crate::cpu::reg::{RAX, RDX};

pub fn select(instruction: &Instruction) -> Option<Handler> {
    Some(match (instruction.mnemonic(), instruction.op_count()) {
        (Mnemonic::Mul, _) => specialise!(instruction, widening(false), [Reg<8>], [Reg<4>]),
        (Mnemonic::Imul, 1) => specialise!(instruction, widening(true), [Reg<8>], [Reg<4>]),
        (Mnemonic::Imul, 2) => specialise!(
            instruction,
            binary(truncating),
            [Reg<8>, Reg<8>],
            [Reg<4>, Reg<4>],
            [Reg<8>, Mem<8>],
            [Reg<4>, Mem<4>]
        ),
        (Mnemonic::Imul, _) => specialise!(instruction, by_immediate(), [Reg<8>, Reg<8>], [Reg<4>, Reg<4>]),
        (Mnemonic::Mulx, _) => without_flags,
        (Mnemonic::Div, _) => specialise!(instruction, divide(false), [Reg<8>], [Reg<4>]),
        (Mnemonic::Idiv, _) => specialise!(instruction, divide(true), [Reg<8>], [Reg<4>]),
        _ => return None,
    })
}

/// The low and high halves of the product, and whether the low half alone is wrong.
#[inline(always)]
fn product(size: Size, signed: bool, a: u64, b: u64) -> (u64, u64, bool) {
    let extend = |value| if signed { size.signed(value) as u128 } else { size.truncate(value).into() };
    let product = extend(a).wrapping_mul(extend(b));
    (product as u64, (product >> size.bits()) as u64, product != extend(product as u64))
}

#[inline(always)]
fn truncating(flags: &mut Flags, size: Size, a: u64, b: u64) -> u64 {
    let (low, _, overflow) = product(size, true, a, b);
    (flags.carry, flags.overflow) = (overflow, overflow);
    low
}

#[inline(always)]
fn by_immediate<A: Target, B: Source>(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let factor = B::read(cx, op, 1)?;
    let result = truncating(&mut cx.flags, A::size(op, 0), factor, op.immediate);
    A::write(cx, op, 0, result)
}

/// Writes AH and AL, or that size of RDX and RAX.
#[inline(always)]
fn set_accumulator(cx: &mut Context, size: Size, high: u64, low: u64) {
    cx.set_gpr(RAX, size, low);
    if size == Size::Byte { cx.set_high_byte(RAX, high) } else { cx.set_gpr(RDX, size, high) }
}

#[inline(always)]
fn widening<A: Source>(cx: &mut Context, op: &Op, signed: bool) -> Result<(), Fault> {
    let size = A::size(op, 0);
    let (low, high, overflow) = product(size, signed, cx.cpu.gpr[RAX], A::read(cx, op, 0)?);
    (cx.flags.carry, cx.flags.overflow) = (overflow, overflow);
    set_accumulator(cx, size, high, low);
    Ok(())
}

fn without_flags(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let size = op.sizes[0];
    let (low, high, _) = product(size, false, cx.cpu.gpr[RDX], Any::read(cx, op, 2)?);
    cx.set_gpr(op.register(1), size, low);
    cx.set_gpr(op.register(0), size, high);
    Ok(())
}

#[inline(always)]
fn divide<A: Source>(cx: &mut Context, op: &Op, signed: bool) -> Result<(), Fault> {
    let (size, divisor) = (A::size(op, 0), A::read(cx, op, 0)?);
    if divisor == 0 {
        return Err(Fault::DivideByZero);
    }
    let high = if size == Size::Byte { cx.high_byte(RAX) } else { cx.gpr(RDX, size) };
    let low = cx.gpr(RAX, size);
    let (quotient, remainder) = if signed {
        let (dividend, divisor) =
            (i128::from(size.signed(high)) << size.bits() | i128::from(low), size.signed(divisor));
        let fits = |quotient: &i128| *quotient == size.signed(*quotient as u64).into();
        let quotient = dividend.checked_div(divisor.into()).filter(fits).ok_or(Fault::DivideOverflow)?;
        (quotient as u64, low.wrapping_sub((quotient as u64).wrapping_mul(divisor as u64)))
    } else if high < divisor {
        let quotient = ((u128::from(high) << size.bits() | u128::from(low)) / u128::from(divisor)) as u64;
        (quotient, low.wrapping_sub(quotient.wrapping_mul(divisor)))
    } else {
        return Err(Fault::DivideOverflow);
    };
    set_accumulator(cx, size, remainder, quotient);
    Ok(())
}
