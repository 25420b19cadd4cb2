//! Moving, extending and exchanging values.

use iced_x86::{Instruction, Mnemonic};

use super::{Any, Context, Fault, Handler, Imm, Mem, Op, Reg, Size, Source, Target, specialise};
use crate::cpu::reg::{RAX, RDX};

pub fn select(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Mov | Movzx | Movnti => specialise!(
            instruction,
            copy(),
            [Reg<8>, Reg<8>], [Reg<8>, Imm], [Reg<8>, Mem<8>], [Mem<8>, Reg<8>], [Mem<8>, Imm],
            [Reg<4>, Reg<4>], [Reg<4>, Imm], [Reg<4>, Mem<4>], [Mem<4>, Reg<4>], [Mem<4>, Imm],
            [Reg<4>, Reg<2>], [Reg<4>, Mem<2>], [Mem<2>, Reg<2>],
            [Reg<4>, Reg<1>], [Reg<4>, Mem<1>], [Reg<1>, Mem<1>], [Mem<1>, Reg<1>], [Mem<1>, Imm],
        ),
        Movsx | Movsxd => specialise!(
            instruction,
            copy_signed(),
            [Reg<8>, Reg<4>], [Reg<8>, Mem<4>], [Reg<4>, Mem<2>], [Reg<4>, Mem<1>], [Reg<4>, Reg<1>],
        ),
        Lea => specialise!(instruction, load_offset(), [Reg<8>], [Reg<4>]),
        Cmovo | Cmovno | Cmovb | Cmovae | Cmove | Cmovne | Cmovbe | Cmova | Cmovs | Cmovns | Cmovp | Cmovnp | Cmovl
        | Cmovge | Cmovle | Cmovg => specialise!(instruction, copy_if(), [Reg<8>, Reg<8>], [Reg<4>, Reg<4>]),
        Seto | Setno | Setb | Setae | Sete | Setne | Setbe | Seta | Sets | Setns | Setp | Setnp | Setl | Setge
        | Setle | Setg => specialise!(instruction, set_if(), [Reg<1>]),
        Xchg => exchange,
        Bswap => |cx, op| copy_reversed(cx, op, 0),
        Movbe => |cx, op| copy_reversed(cx, op, 1),
        Cbw => |cx, _| widen_accumulator(cx, Size::Byte, Size::Word),
        Cwde => |cx, _| widen_accumulator(cx, Size::Word, Size::Dword),
        Cdqe => |cx, _| widen_accumulator(cx, Size::Dword, Size::Qword),
        Cwd => |cx, _| spread_sign(cx, Size::Word),
        Cdq => |cx, _| spread_sign(cx, Size::Dword),
        Cqo => |cx, _| spread_sign(cx, Size::Qword),
        Xlatb => look_up,
        _ => return None,
    })
}

#[inline(always)]
fn copy<A: Target, B: Source>(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let value = B::read(cx, op, 1)?;
    A::write(cx, op, 0, value)
}

#[inline(always)]
fn copy_signed<A: Target, B: Source>(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let value = B::size(op, 1).signed(B::read(cx, op, 1)?);
    A::write(cx, op, 0, value as u64)
}

#[inline(always)]
fn load_offset<A: Target>(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    A::write(cx, op, 0, cx.offset(op))
}

/// Reads the source and writes the destination whether or not the condition holds.
#[inline(always)]
fn copy_if<A: Target, B: Source>(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let (old, new) = (A::read(cx, op, 0)?, B::read(cx, op, 1)?);
    A::write(cx, op, 0, std::hint::select_unpredictable(cx.flags.satisfy(op.instruction.condition_code()), new, old))
}

#[inline(always)]
fn set_if<A: Target>(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    A::write(cx, op, 0, cx.flags.satisfy(op.instruction.condition_code()).into())
}

fn exchange(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let new = Any::read(cx, op, 1)?;
    let old = Any::update(cx, op, 0, |_, _| new)?;
    Any::write(cx, op, 1, old)
}

fn copy_reversed(cx: &mut Context, op: &Op, source: usize) -> Result<(), Fault> {
    let size = op.sizes[0];
    // `bswap` of a 16-bit register is undefined. Processors swap 32 bits of its value, which clears it.
    let bits = if source == 0 { size.bits().max(32) } else { size.bits() };
    let value = Any::read(cx, op, source)?.swap_bytes() >> (64 - bits);
    Any::write(cx, op, 0, value)
}

#[inline(always)]
fn widen_accumulator(cx: &mut Context, from: Size, to: Size) -> Result<(), Fault> {
    cx.set_gpr(RAX, to, from.signed(cx.cpu.gpr[RAX]) as u64);
    Ok(())
}

#[inline(always)]
fn spread_sign(cx: &mut Context, size: Size) -> Result<(), Fault> {
    cx.set_gpr(RDX, size, (size.signed(cx.cpu.gpr[RAX]) >> 63) as u64);
    Ok(())
}

fn look_up(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let address = cx.in_segment(op, cx.offset(op).wrapping_add(cx.gpr(RAX, Size::Byte)));
    let value = cx.load_integer(address, Size::Byte)?;
    cx.set_gpr(RAX, Size::Byte, value);
    Ok(())
}
