//! The signal handler's part: stopping translated code in an exact guest state.
//!
//! A fault goes back to the last mark. An interrupt may land anywhere, so it single-steps the host to the next one.

use std::cell::Cell;
use std::ffi::c_int;

use libc::{REG_EFL, REG_RIP, SIGTRAP, mcontext_t};

use super::arena::{Arena, Loan, Located};
use super::assembler::{GUEST_STACK, RCX, RDI, RSI, RSP, Reg, SCRATCH};
use super::cache::UNEXPECTED_RETURN;
use super::frame::{Frame, RETURNS, RETURNS_SLACK, STACK_OFFSET};
use super::gate::{self, Departure, reason};
use crate::cpu::flag;
use crate::host::signals::INTERRUPT_SIGNAL;
use crate::memory::Width;

/// The translated code that this thread last ran. Whoever sets it clears it before the pointers dangle.
#[derive(Clone, Copy)]
pub struct Attachment {
    pub frame: *mut Frame,
    pub arena: *const Arena,
    pub window_base: usize,
    pub width: Width,
}

thread_local!(pub static ATTACHED: Cell<Option<Attachment>> = const { Cell::new(None) });

pub fn claim(signal: c_int, context: &mut mcontext_t) -> bool {
    let Some(attached) = ATTACHED.get() else { return false };
    // SAFETY: the attachment is live.
    let arena = unsafe { &*attached.arena };
    let at_empty_return = fill_empty_return(arena, attached, context);
    if at_empty_return && signal == libc::SIGSEGV {
        return true;
    }
    let (pc, flags) = (context.gregs[REG_RIP as usize] as usize, context.gregs[REG_EFL as usize]);
    let stepped = signal == SIGTRAP && flags & flag::TRAP as i64 != 0;
    if signal == INTERRUPT_SIGNAL {
        // SAFETY: the attachment is live, and the thread that owns the frame is the one that is interrupted.
        unsafe { (&raw mut (*attached.frame).kicked).write_volatile(1) };
        if gate::entering().contains(&pc) {
            context.gregs[REG_RIP as usize] = gate::entering().end as i64;
            return true;
        }
    }
    let Some(offset) = arena.offset(pc) else {
        let arrived = stepped && pc == gate::exit();
        if arrived {
            context.gregs[REG_EFL as usize] &= !flag::TRAP as i64;
        }
        return arrived;
    };
    let interrupted = stepped || signal == INTERRUPT_SIGNAL;
    match arena.mark_at(offset) {
        Some(place) if !interrupted => leave_at(place, reason::INTERPRET, attached, context),
        Some(place) if place.host == offset => leave_at(place, reason::KICKED, attached, context),
        _ if interrupted => context.gregs[REG_EFL as usize] |= flag::TRAP as i64,
        _ => return false,
    }
    true
}

/// A return that no call came before finds zero in the table of returns, at or shortly before the index in RCX.
fn fill_empty_return(arena: &Arena, attached: Attachment, context: &mut mcontext_t) -> bool {
    let stack_pointer = attached.frame as usize + STACK_OFFSET;
    let empty = context.gregs[REG_RIP as usize] == 0 && context.gregs[index(RSP)] as usize == stack_pointer;
    if empty {
        let (table, onward) = (stack_pointer.wrapping_add_signed(RETURNS as isize), arena.address(UNEXPECTED_RETURN));
        let first = (table as *mut usize).wrapping_add(usize::from(context.gregs[index(RCX)] as u16));
        // SAFETY: the table is this thread's, and has an entry for every 16-bit index and the slack before it.
        let entries = unsafe { std::slice::from_raw_parts_mut(first.sub(RETURNS_SLACK), RETURNS_SLACK + 1) };
        entries.iter_mut().filter(|entry| **entry == 0).for_each(|entry| *entry = onward);
        context.gregs[REG_RIP as usize] = onward as i64;
    }
    empty
}

fn leave_at(Located { mark, guest, .. }: Located, reason: u32, attached: Attachment, context: &mut mcontext_t) {
    // SAFETY: the thread is in translated code, so Rust is not using the frame.
    let frame = unsafe { &mut *attached.frame };
    let mut add = |register: Reg, amount: i64| {
        let value = &mut context.gregs[index(register)];
        *value = attached.width.truncate(value.wrapping_add(amount) as u64) as i64;
    };
    add(GUEST_STACK, mark.stack_delta.into());
    if mark.loan == Loan::STRING {
        [RSI, RDI].into_iter().for_each(|pointer| add(pointer, -(attached.window_base as i64)));
    }
    if let Some(register) = mark.loan.saved() {
        context.gregs[index(register)] = frame.saved as i64;
    }
    frame.budget -= i64::from(mark.uncharged);
    context.gregs[index(SCRATCH)] = Departure::new(reason, guest).0 as i64;
    context.gregs[REG_EFL as usize] &= !flag::TRAP as i64;
    context.gregs[REG_RIP as usize] = gate::exit() as i64;
}

/// A register's place in the signal context.
fn index(register: Reg) -> usize {
    use libc::{REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RSI, REG_RSP};
    const LEGACY: [c_int; 8] = [REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI];
    LEGACY.get(usize::from(register)).copied().unwrap_or(REG_R8 + c_int::from(register) - 8) as usize
}
