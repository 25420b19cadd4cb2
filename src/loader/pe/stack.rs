//! A thread's stack.
//!
//! ```text
//! base       -> the first frames
//!               …
//! limit      -> the last usable page
//!               a guard page: touching it is a stack overflow
//! allocation -> reserved pages, which are committed for the handler of that exception
//! ```
//!
//! Windows commits a stack page by page, moving the guard page down. Here the host does that unseen, so the guard
//! page lies where it would end up.

use super::layout::{ALLOCATION_GRANULARITY, Teb};
use crate::machine::{Event, Machine};
use crate::memory::{
    Backing, MapError, Memory, Origin, PAGE_SIZE, PageFault, Place, Protection, Ptr, RegionKind, Word,
};

/// Everything below the limit.
const OVERFLOW_ROOM: u64 = ALLOCATION_GRANULARITY;
const SMALLEST: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stack {
    pub allocation: u64,
    pub limit: u64,
    pub base: u64,
}

/// Creates a stack with at least `reserve` usable bytes.
pub fn create_stack(machine: &Machine, reserve: u64) -> Result<Stack, MapError> {
    let (memory, alignment) = (&machine.memory, ALLOCATION_GRANULARITY);
    let size = reserve.clamp(SMALLEST, memory.user_range().end).next_multiple_of(alignment) + OVERFLOW_ROOM;
    // Low in both widths, as on Windows without high-entropy ASLR: some programs keep a stack address in a `long`.
    let place = Place::anywhere(alignment);
    let origin = Origin::new(RegionKind::Stack, "stack");
    let allocation = memory.map(place, size, Protection::READ_WRITE, Backing::Reserved, origin)?;
    let stack = Stack { allocation, limit: allocation + OVERFLOW_ROOM, base: allocation + size };
    memory
        .commit(stack.limit..stack.base, Protection::READ_WRITE)
        .and_then(|()| memory.commit(stack.limit - PAGE_SIZE..stack.limit, Protection::READ_WRITE | Protection::GUARD))
        .inspect_err(|_| stack.release(memory))?;
    machine.emit(|| Event::StackCreated { stack: stack.limit..stack.base });
    Ok(stack)
}

impl Stack {
    /// Makes this the stack that a TEB describes.
    pub fn publish(&self, memory: &Memory, teb: Ptr<Teb>) -> Result<(), PageFault> {
        Teb::stack_base(teb, memory.width()).write(memory, Word(self.base))?;
        Teb::stack_limit(teb, memory.width()).write(memory, Word(self.limit))?;
        Teb::deallocation_stack(teb, memory.width()).write(memory, Word(self.allocation))
    }

    pub fn release(&self, memory: &Memory) {
        if let Err(error) = memory.unmap(self.allocation..self.base) {
            log::warn!("cannot free a stack: {error}");
        }
    }
}
