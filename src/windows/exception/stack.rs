//! The guard page at the end of a thread's stack, and the probes that make sure that it is hit.

use std::ops::Range;

use super::KERNEL32_AND_NTDLL;
use super::link::chain_head;
use crate::cpu::reg::{RAX, RBP, RSP};
use crate::loader::pe::layout::{ALLOCATION_GRANULARITY, Teb};
use crate::memory::{PAGE_SIZE, PageFault, Protection, Ptr, Width, Word, page_ceil, page_floor};
use crate::windows::Thread;
use crate::windows::api::{Failure, Family, Result, exports};
use crate::windows::crt;

pub const PROBES: Family = exports! { cdecl in KERNEL32_AND_NTDLL:
    __chkstk = probe, only(Width::Bits64);
    _chkstk = probe_and_allocate, only(Width::Bits32);
    _alloca_probe = probe_and_allocate, only(Width::Bits32);
};

pub const RUNTIME: Family = exports! { cdecl in crt::CRT:
    _resetstkoflw = restore_guard;
    _chkesp = check_stack_pointer, only(Width::Bits32);
    _EH_prolog = register_frame, only(Width::Bits32);
};

/// The room that the handlers of a stack overflow have, unless the thread has asked for more.
const OVERFLOW_ROOM: u64 = ALLOCATION_GRANULARITY;

/// A thread's stack, as its TEB describes it. Fibers change this.
pub struct Stack {
    reservation: u64,
    /// The committed part.
    pub usable: Range<u64>,
}

impl Stack {
    pub fn of(thread: &Thread) -> Result<Self, PageFault> {
        let field = |field: fn(Ptr<Teb>, Width) -> Ptr<Word>| {
            field(Ptr::new(thread.teb), thread.width()).read(thread.memory()).map(|word| word.0)
        };
        Ok(Self {
            reservation: field(Teb::deallocation_stack)?,
            usable: field(Teb::stack_limit)?..field(Teb::stack_base)?,
        })
    }

    /// The lowest place for the guard page.
    fn last_guard(&self, thread: &Thread) -> Result<u64, PageFault> {
        let guarantee = Teb::guaranteed_stack_bytes(Ptr::new(thread.teb), thread.width()).read(thread.memory())?;
        Ok(self.reservation.saturating_add(page_ceil(guarantee.into()).max(OVERFLOW_ROOM - PAGE_SIZE)))
    }
}

fn set_limit(thread: &Thread, limit: u64) -> Option<()> {
    Teb::stack_limit(Ptr::new(thread.teb), thread.width()).write(thread.memory(), Word(limit)).ok()
}

/// Makes `page` the guard page, and the stack end above it.
fn place_guard(thread: &Thread, page: u64) -> Option<()> {
    let limit = page.checked_add(PAGE_SIZE)?;
    thread.memory().commit(page..limit, Protection::READ_WRITE | Protection::GUARD).ok()?;
    set_limit(thread, limit)
}

pub enum GuardHit {
    Grown,
    Overflow,
}

/// Deals with the guard page at `address` if it is that of the thread's stack.
pub fn on_guard_hit(thread: &Thread, address: u64) -> Option<GuardHit> {
    let (stack, page) = (Stack::of(thread).ok()?, page_floor(address));
    if !(stack.reservation..stack.usable.end).contains(&address) {
        return None;
    }
    if page > stack.last_guard(thread).ok()? && place_guard(thread, page - PAGE_SIZE).is_some() {
        return Some(GuardHit::Grown);
    }
    // The lowest page stays reserved, so a second overflow is an access violation.
    let limit = stack.reservation + PAGE_SIZE;
    if thread.memory().commit(limit..page, Protection::READ_WRITE).is_ok() {
        set_limit(thread, limit)?;
    }
    Some(GuardHit::Overflow)
}

fn restore_guard(thread: &mut Thread) -> Result<bool> {
    let page = Stack::of(thread)?.last_guard(thread)?;
    let has_room = page_floor(thread.cpu.stack_pointer()).saturating_sub(PAGE_SIZE) > page;
    Ok(has_room && place_guard(thread, page).is_some())
}

/// Touches, from the top down, the pages of a frame of RAX bytes that lie beyond the stack's committed part.
fn probe(thread: &mut Thread) -> Result<()> {
    let top = thread.cpu.stack_pointer();
    let bottom = page_floor(top.saturating_sub(thread.cpu.gpr[RAX]));
    let limit = Teb::stack_limit(Ptr::new(thread.teb), thread.width()).read(thread.memory())?.0;
    for page in (bottom / PAGE_SIZE..limit.min(top) / PAGE_SIZE).rev() {
        thread.memory().read::<u8>(page * PAGE_SIZE)?;
    }
    Ok(())
}

/// The 32-bit probe also lowers its caller's stack pointer.
fn probe_and_allocate(thread: &mut Thread) -> Result<()> {
    probe(thread)?;
    let top = thread.cpu.stack_pointer();
    thread.cpu.rip = thread.memory().read_word(top)?;
    let bottom = (top + 4).wrapping_sub(thread.cpu.gpr[RAX]);
    thread.cpu.set_gpr(RSP, bottom);
    Err(Failure::Jump)
}

/// Debug builds call this after comparing ESP with what it should be.
fn check_stack_pointer(thread: &mut Thread) -> Result<()> {
    let balanced = thread.cpu.rflags & crate::cpu::flag::ZERO != 0;
    if balanced { Ok(()) } else { Err(super::unhandled::abandon(thread, super::record::code::BREAKPOINT)) }
}

/// The shared prologue of 32-bit C++ functions: sets up EBP, and registers the handler in EAX with no state.
fn register_frame(thread: &mut Thread) -> Result<()> {
    let (memory, cpu, head) = (thread.memory(), &thread.cpu, chain_head(thread));
    let (frame, registration) = (cpu.stack_pointer(), cpu.stack_pointer().wrapping_sub(12));
    let caller = memory.read_word(frame)?;
    memory.write(registration, [head.read(memory)?.0, cpu.gpr[RAX], u64::MAX, cpu.gpr[RBP]].map(|word| word as u32))?;
    head.write(memory, Word(registration))?;
    let cpu = &mut thread.cpu;
    (cpu.rip, cpu.gpr[RBP], cpu.gpr[RSP]) = (caller, frame, registration);
    Err(Failure::Jump)
}
