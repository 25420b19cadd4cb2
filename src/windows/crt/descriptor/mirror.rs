//! `__pioinfo`: msvcrt's table of descriptors, which Perl and some older libraries read directly.
//!
//! It is a copy, kept in step as descriptors open and close. What a program writes there has no effect.

use super::Table;
use crate::memory::{Ptr, Value};
use crate::windows::Thread;
use crate::windows::api::Result;
use crate::windows::crt::allocator;
use crate::windows::crt::runtime::Crt;
use crate::windows::object::Handle;

pub const BLOCKS: u32 = 64;
const BLOCK_LENGTH: u64 = 32;

crate::guest_struct! {
    pub struct Entry { handle: Handle, flags: u8, pipe_byte: u8, has_lock: u32, lock: [Ptr; 4], more_of_lock: [u32; 2] }
}

/// Shows what a descriptor's number now stands for.
pub fn update(thread: &Thread, crt: &Crt, table: &Table, number: usize) -> Result<()> {
    let (memory, width, index) = (thread.memory(), thread.width(), number as u64 / BLOCK_LENGTH);
    if crt.is_ucrt || index >= BLOCKS.into() {
        return Ok(());
    }
    let (slot, closed) =
        (crt.variables.descriptor_blocks.at(index, width), Entry { handle: Handle::INVALID, ..Entry::default() });
    if slot.read(memory)?.is_null() {
        // Programs work out the size of an entry from that of the block.
        let block: Ptr<Entry> = allocator::allocate_zeroed(&thread.process, BLOCK_LENGTH * Entry::size(width))?;
        (0..BLOCK_LENGTH).try_for_each(|at| Entry::handle(block.at(at, width), width).write(memory, closed.handle))?;
        slot.write(memory, block)?;
        crt.variables.bad_descriptor.write(memory, closed.clone())?;
    }
    let open =
        table.get(number as i32).map(|it| Entry { handle: it.handle, flags: it.flags(thread), ..closed.clone() });
    Ok(slot.read(memory)?.at(number as u64 % BLOCK_LENGTH, width).write(memory, open.unwrap_or(closed))?)
}
