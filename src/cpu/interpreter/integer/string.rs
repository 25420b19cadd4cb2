//! The string instructions and their `rep` prefixes.
//!
//! The registers always describe the work that is left, so a fault or an interruption can come between any two
//! elements, and executing the instruction again finishes it.

use std::sync::atomic::Ordering;

use iced_x86::{Instruction, Mnemonic};

use super::arithmetic::subtract;
use super::{Context, Fault, Handler, Op, Size};
use crate::cpu::reg::{RAX, RCX, RDI, RSI};
use crate::cpu::{Exit, flag};
use crate::memory::PAGE_SIZE;

pub fn select(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    // Two of the mnemonics also name SSE instructions.
    if !instruction.is_string_instruction() {
        return None;
    }
    Some(match instruction.mnemonic() {
        Movsb | Movsw | Movsd | Movsq => |cx, op| repeat(cx, op, false, copy),
        Stosb | Stosw | Stosd | Stosq => |cx, op| repeat(cx, op, false, fill),
        Lodsb | Lodsw | Lodsd | Lodsq => |cx, op| repeat(cx, op, false, load),
        Cmpsb | Cmpsw | Cmpsd | Cmpsq => |cx, op| repeat(cx, op, true, compare),
        Scasb | Scasw | Scasd | Scasq => |cx, op| repeat(cx, op, true, scan),
        _ => return None,
    })
}

/// One string instruction at work.
struct Cursor<'a, 'b> {
    cx: &'a mut Context<'b>,
    op: &'a Op,
    element: Size,
    address_size: Size,
    backwards: bool,
}

impl Cursor<'_, '_> {
    fn source(&self) -> u64 {
        self.cx.in_segment(self.op, self.cx.cpu.gpr[RSI])
    }

    fn destination(&self) -> u64 {
        self.cx.gpr(RDI, self.address_size)
    }

    fn advance(&mut self, register: usize, elements: u64) {
        let distance = elements * self.element.bytes();
        let step = if self.backwards { distance.wrapping_neg() } else { distance };
        self.cx.set_gpr(register, self.address_size, self.cx.cpu.gpr[register].wrapping_add(step));
    }

    /// How many elements can be done at once: all lie on one page of each address, so all fault or none does.
    fn run_length(&self, limit: u64, addresses: &[u64]) -> u64 {
        let room = |address: &u64| (PAGE_SIZE - address % PAGE_SIZE) / self.element.bytes();
        if self.backwards { 1 } else { addresses.iter().map(room).fold(limit, u64::min).max(1) }
    }
}

/// `step` does at least one element and at most the number that it is given, and returns how many.
fn repeat(
    cx: &mut Context,
    op: &Op,
    compares: bool,
    step: impl Fn(&mut Cursor, u64) -> Result<u64, Fault>,
) -> Result<(), Fault> {
    let (instruction, address_size) = (&op.instruction, op.address_size());
    let (backwards, tracing) = (cx.cpu.rflags & flag::DIRECTION != 0, cx.cpu.rflags & flag::TRAP != 0);
    let element = Size::of_bytes(instruction.memory_size().size());
    let cursor = &mut Cursor { cx, op, element, address_size, backwards };
    if !instruction.has_rep_prefix() && !instruction.has_repne_prefix() {
        return step(cursor, 1).map(drop);
    }
    let mut left = cursor.cx.gpr(RCX, address_size);
    while left != 0 {
        left -= step(cursor, if tracing { 1 } else { left })?;
        let cx = &mut *cursor.cx;
        cx.set_gpr(RCX, address_size, left);
        if left == 0 || compares && cx.flags.zero == instruction.has_repne_prefix() {
            break;
        }
        if tracing || cx.interrupt.load(Ordering::Relaxed) {
            cx.exit = Some(if tracing { Exit::Fault(Fault::SingleStep) } else { Exit::Interrupted });
            cx.abandon(op, 1);
            break;
        }
    }
    Ok(())
}

fn copy(cursor: &mut Cursor, limit: u64) -> Result<u64, Fault> {
    let (from, to, size) = (cursor.source(), cursor.destination(), cursor.element);
    // A copy to just above its source reads what it has written, so no run may be longer than the distance.
    let limit = limit.min(to.wrapping_sub(from) / size.bytes());
    let count = cursor.run_length(limit, &[from, to, cursor.cx.cpu.gpr[RSI]]);
    if count == 1 {
        let value = cursor.cx.load_integer(from, size)?;
        cursor.cx.store_integer(to, size, value)?;
    } else {
        cursor.cx.memory().copy(to, from, count * size.bytes())?;
    }
    cursor.advance(RSI, count);
    cursor.advance(RDI, count);
    Ok(count)
}

fn fill(cursor: &mut Cursor, limit: u64) -> Result<u64, Fault> {
    let (to, size) = (cursor.destination(), cursor.element);
    let value = cursor.cx.gpr(RAX, size);
    let one_byte_repeated = value == size.truncate(u64::from_le_bytes([value as u8; 8]));
    let count = if one_byte_repeated { cursor.run_length(limit, &[to]) } else { 1 };
    if count == 1 {
        cursor.cx.store_integer(to, size, value)?;
    } else {
        cursor.cx.memory().fill(to, value as u8, count * size.bytes())?;
    }
    cursor.advance(RDI, count);
    Ok(count)
}

fn load(cursor: &mut Cursor, _limit: u64) -> Result<u64, Fault> {
    let value = cursor.cx.load_integer(cursor.source(), cursor.element)?;
    cursor.cx.set_gpr(RAX, cursor.element, value);
    cursor.advance(RSI, 1);
    Ok(1)
}

fn compare(cursor: &mut Cursor, _limit: u64) -> Result<u64, Fault> {
    let value = cursor.cx.load_integer(cursor.source(), cursor.element)?;
    compare_with_destination(cursor, value)?;
    cursor.advance(RSI, 1);
    Ok(1)
}

fn scan(cursor: &mut Cursor, _limit: u64) -> Result<u64, Fault> {
    compare_with_destination(cursor, cursor.cx.gpr(RAX, cursor.element)).map(|()| 1)
}

fn compare_with_destination(cursor: &mut Cursor, value: u64) -> Result<(), Fault> {
    let other = cursor.cx.load_integer(cursor.destination(), cursor.element)?;
    subtract(&mut cursor.cx.flags, cursor.element, value, other);
    cursor.advance(RDI, 1);
    Ok(())
}
