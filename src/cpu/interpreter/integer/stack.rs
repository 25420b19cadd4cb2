//! Pushing and popping. The stack pointer moves last, so that a fault leaves it alone.

use iced_x86::{Code, Instruction, Mnemonic};

use super::{Any, Context, Fault, Handler, Op, Reg, Size, Source, Target, specialise};
use crate::cpu::reg::{RBP, RSP};
use crate::memory::Access;

pub fn select(instruction: &Instruction) -> Option<Handler> {
    Some(match instruction.mnemonic() {
        Mnemonic::Push => specialise!(instruction, push(), [Reg<8>], [Reg<4>]),
        Mnemonic::Pop => specialise!(instruction, pop(), [Reg<8>], [Reg<4>]),
        Mnemonic::Pusha | Mnemonic::Pushad => push_all,
        Mnemonic::Popa | Mnemonic::Popad => pop_all,
        Mnemonic::Pushf | Mnemonic::Pushfd | Mnemonic::Pushfq => |cx, op| cx.push(op.stack_slot, &[cx.rflags()]),
        Mnemonic::Popf | Mnemonic::Popfd | Mnemonic::Popfq => pop_flags,
        Mnemonic::Enter => enter,
        Mnemonic::Leave => leave,
        _ => return None,
    })
}

/// The size of each value that the instruction pushes or pops.
pub fn stack_slot(instruction: &Instruction) -> Size {
    let moved = instruction.stack_pointer_increment().unsigned_abs() as usize;
    let released = || instruction.try_immediate(0).unwrap_or(0) as usize;
    Size::of_bytes(match (instruction.mnemonic(), instruction.code()) {
        (_, Code::Enterw_imm16_imm8 | Code::Leavew | Code::Iretw) => 2,
        (_, Code::Enterd_imm16_imm8 | Code::Leaved | Code::Iretd) => 4,
        (_, Code::Enterq_imm16_imm8 | Code::Leaveq | Code::Iretq) => 8,
        (Mnemonic::Pusha | Mnemonic::Pushad | Mnemonic::Popa | Mnemonic::Popad, _) => moved / 8,
        (Mnemonic::Ret, _) => moved - released(),
        (Mnemonic::Retf, _) => (moved - released()) / 2,
        (Mnemonic::Call, code) if code.is_call_far() || code.is_call_far_indirect() => moved / 2,
        _ => moved,
    })
}

impl Context<'_> {
    /// The address `offset` bytes above the top of the stack.
    #[inline(always)]
    pub(super) fn stack_address(&self, offset: u64) -> u64 {
        self.cpu.width.truncate(self.cpu.gpr[RSP].wrapping_add(offset))
    }

    #[inline(always)]
    pub(super) fn push(&mut self, size: Size, values: &[u64]) -> Result<(), Fault> {
        let mut top = self.cpu.gpr[RSP];
        for &value in values {
            top = self.cpu.width.truncate(top.wrapping_sub(size.bytes()));
            self.store_integer(top, size, value)?;
        }
        self.cpu.gpr[RSP] = top;
        Ok(())
    }

    /// Reads the value that lies under `depth` others.
    #[inline(always)]
    pub(super) fn peek(&mut self, size: Size, depth: u64) -> Result<u64, Fault> {
        self.load_integer(self.stack_address(depth * size.bytes()), size)
    }

    #[inline(always)]
    pub(super) fn release_stack(&mut self, bytes: u64) {
        self.cpu.gpr[RSP] = self.stack_address(bytes);
    }

    /// Sets that size of the flags that user code can change.
    pub(super) fn restore_flags(&mut self, size: Size, flags: u64) {
        self.cpu.set_user_flags(self.cpu.rflags & !size.mask() | size.truncate(flags));
        self.set_arithmetic_flags(flags);
    }
}

#[inline(always)]
fn push<A: Source>(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let value = A::read(cx, op, 0)?;
    cx.push(op.stack_slot, &[value])
}

/// A destination that involves the stack pointer sees it after the pop.
#[inline(always)]
fn pop<A: Target>(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let (size, top) = (A::size(op, 0), cx.cpu.gpr[RSP]);
    let value = cx.peek(size, 0)?;
    cx.release_stack(size.bytes());
    A::write(cx, op, 0, value).inspect_err(|_| cx.cpu.gpr[RSP] = top)
}

fn push_all(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let registers = cx.cpu.gpr;
    cx.push(op.stack_slot, &registers[..8])
}

fn pop_all(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let (size, mut values) = (op.stack_slot, [0; 8]);
    for (depth, value) in (0..).zip(values.iter_mut().rev()) {
        *value = cx.peek(size, depth)?;
    }
    for (register, value) in values.into_iter().enumerate().filter(|&(register, _)| register != RSP) {
        cx.set_gpr(register, size, value);
    }
    cx.release_stack(8 * size.bytes());
    Ok(())
}

fn pop_flags(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let flags = cx.peek(op.stack_slot, 0)?;
    cx.restore_flags(op.stack_slot, flags);
    cx.release_stack(op.stack_slot.bytes());
    Ok(())
}

fn enter(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let (size, top) = (op.stack_slot, cx.cpu.gpr[RSP]);
    build_frame(cx, op).inspect_err(|_| cx.cpu.gpr[RSP] = top)?;
    cx.set_gpr(RBP, size, top.wrapping_sub(size.bytes()));
    Ok(())
}

/// Pushes the frame pointer and those of the enclosing procedures, and makes room for the locals.
fn build_frame(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    const MAX_NESTING: u8 = 32;
    let (size, outer) = (op.stack_slot, cx.cpu.gpr[RBP]);
    let nesting = u64::from(op.instruction.immediate8_2nd() % MAX_NESTING);
    cx.push(size, &[outer])?;
    let frame = cx.cpu.gpr[RSP];
    for level in 1..nesting {
        let enclosing = cx.load_integer(cx.cpu.width.truncate(outer.wrapping_sub(level * size.bytes())), size)?;
        cx.push(size, &[enclosing])?;
    }
    if nesting > 0 {
        cx.push(size, &[frame])?;
    }
    cx.release_stack(op.immediate.wrapping_neg());
    Ok(cx.memory().check(cx.cpu.gpr[RSP], size.bytes(), Access::Write)?)
}

fn leave(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let (size, frame) = (op.stack_slot, cx.cpu.gpr[RBP]);
    let outer = cx.load_integer(frame, size)?;
    cx.cpu.set_gpr(RSP, frame.wrapping_add(size.bytes()));
    cx.set_gpr(RBP, size, outer);
    Ok(())
}
