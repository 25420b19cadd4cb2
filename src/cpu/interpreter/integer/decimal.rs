//! Adjusting AL after arithmetic on decimal digits. These exist in 32-bit mode only.

use iced_x86::{Instruction, Mnemonic};

use super::{Context, Fault, Handler, Op, Size};
use crate::cpu::flag;
use crate::cpu::reg::RAX;

pub fn select(instruction: &Instruction) -> Option<Handler> {
    Some(match instruction.mnemonic() {
        Mnemonic::Daa => |cx, _| adjust_packed(cx, u8::overflowing_add),
        Mnemonic::Das => |cx, _| adjust_packed(cx, u8::overflowing_sub),
        Mnemonic::Aaa => |cx, _| adjust_unpacked(cx, u64::wrapping_add),
        Mnemonic::Aas => |cx, _| adjust_unpacked(cx, u64::wrapping_sub),
        Mnemonic::Aam => split_digits,
        Mnemonic::Aad => join_digits,
        _ => return None,
    })
}

/// Whether the low digit of AL has carried or borrowed, which also becomes the adjust flag.
fn low_digit_overflowed(cx: &mut Context) -> bool {
    let overflowed = cx.cpu.gpr[RAX] & 0xf > 9 || cx.flags.adjust();
    cx.flags.adjust_in = if overflowed { flag::ADJUST as u8 } else { 0 };
    overflowed
}

fn adjust_packed(cx: &mut Context, apply: fn(u8, u8) -> (u8, bool)) -> Result<(), Fault> {
    let digits = cx.cpu.gpr[RAX] as u8;
    let high_overflowed = digits > 0x99 || cx.flags.carry;
    let (digits, carry) = apply(digits, if low_digit_overflowed(cx) { 0x06 } else { 0 });
    let (digits, _) = apply(digits, if high_overflowed { 0x60 } else { 0 });
    cx.flags.carry = carry || high_overflowed;
    cx.flags.describe(Size::Byte, digits.into());
    cx.set_gpr(RAX, Size::Byte, digits.into());
    Ok(())
}

fn adjust_unpacked(cx: &mut Context, apply: fn(u64, u64) -> u64) -> Result<(), Fault> {
    cx.flags.carry = low_digit_overflowed(cx);
    let digits = apply(cx.cpu.gpr[RAX], if cx.flags.carry { 0x106 } else { 0 });
    cx.set_gpr(RAX, Size::Word, digits & 0xff0f);
    Ok(())
}

fn split_digits(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let (value, base) = (cx.gpr(RAX, Size::Byte), op.immediate);
    let high = value.checked_div(base).ok_or(Fault::DivideByZero)?;
    let low = cx.flags.describe_logical(Size::Byte, value % base);
    cx.set_gpr(RAX, Size::Word, high << 8 | low);
    Ok(())
}

fn join_digits(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let value = cx.high_byte(RAX) * op.immediate + cx.gpr(RAX, Size::Byte);
    let value = cx.flags.describe_logical(Size::Byte, value);
    cx.set_gpr(RAX, Size::Word, value);
    Ok(())
}
