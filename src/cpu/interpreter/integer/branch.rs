//! Near jumps, calls and returns.

use iced_x86::{Code, ConditionCode, Instruction, Mnemonic};

use super::{Any, Context, Fault, Handler, Op, Reg, Size, Source, specialise};
use crate::cpu::interpreter::is_canonical;
use crate::cpu::reg::RCX;

pub fn select(instruction: &Instruction) -> Option<Handler> {
    macro_rules! by_condition {
        ($($condition:ident)*) => {
            match instruction.condition_code() {
                $(ConditionCode::$condition => |cx, op| jump_if(cx, op, cx.flags.satisfy(ConditionCode::$condition)),)*
            }
        };
    }
    if instruction.is_jcc_short_or_near() || instruction.is_jmp_short_or_near() {
        return Some(by_condition!(None o no b ae e ne be a s ns p np l ge le g));
    }
    Some(match instruction.mnemonic() {
        Mnemonic::Jmp => specialise!(instruction, jump(), [Reg<8>], [Reg<4>]),
        Mnemonic::Call if instruction.is_call_near() => |cx, op| call(cx, op, op.immediate),
        Mnemonic::Call => |cx, op| Any::read(cx, op, 0).and_then(|target| call(cx, op, target)),
        Mnemonic::Ret => return_near,
        Mnemonic::Jcxz => |cx, op| jump_if(cx, op, cx.gpr(RCX, Size::Word) == 0),
        Mnemonic::Jecxz => |cx, op| jump_if(cx, op, cx.gpr(RCX, Size::Dword) == 0),
        Mnemonic::Jrcxz => |cx, op| jump_if(cx, op, cx.gpr(RCX, Size::Qword) == 0),
        Mnemonic::Loop | Mnemonic::Loope | Mnemonic::Loopne => count_down,
        _ => return None,
    })
}

/// A branch to an address that is not canonical faults itself, before it has any effect.
#[inline(always)]
pub fn checked_target(target: u64) -> Result<u64, Fault> {
    if is_canonical(target) { Ok(target) } else { Err(Fault::Protection) }
}

#[inline(always)]
fn jump_if(cx: &mut Context, op: &Op, taken: bool) -> Result<(), Fault> {
    if taken {
        cx.cpu.rip = op.immediate;
    }
    Ok(())
}

#[inline(always)]
fn jump<A: Source>(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    cx.cpu.rip = checked_target(A::read(cx, op, 0)?)?;
    Ok(())
}

#[inline(always)]
fn call(cx: &mut Context, op: &Op, target: u64) -> Result<(), Fault> {
    let target = checked_target(target)?;
    cx.push(op.stack_slot, &[cx.cpu.rip])?;
    cx.cpu.rip = target;
    Ok(())
}

fn return_near(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    cx.cpu.rip = checked_target(cx.peek(op.stack_slot, 0)?)?;
    cx.release_stack(op.stack_slot.bytes() + op.immediate);
    Ok(())
}

fn count_down(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    use Code::*;
    let size = match op.instruction.code() {
        Loop_rel8_16_CX | Loope_rel8_16_CX | Loopne_rel8_16_CX => Size::Word,
        Loop_rel8_32_CX | Loope_rel8_32_CX | Loopne_rel8_32_CX => Size::Word,
        Loop_rel8_64_RCX | Loope_rel8_64_RCX | Loopne_rel8_64_RCX => Size::Qword,
        _ => Size::Dword,
    };
    let count = cx.gpr(RCX, size).wrapping_sub(1);
    cx.set_gpr(RCX, size, count);
    jump_if(cx, op, count != 0 && cx.flags.satisfy(op.instruction.condition_code()))
}
