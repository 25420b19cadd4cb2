//! Heaps. The functions here work on the process heap, which the C runtime and the other built-in DLLs share.

mod allocator;
mod functions;
mod global;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use allocator::Heap;
pub use functions::next_block;
use parking_lot::RwLock;

use super::Process;
use super::api::{Family, Result};
use crate::memory::Protection;

pub const FAMILIES: &[Family] = &[functions::WIN32, functions::NATIVE, global::FAMILY];

#[derive(Default)]
struct Heaps {
    default: OnceLock<Heap>,
    /// By handle.
    created: RwLock<BTreeMap<u64, Heap>>,
}

#[inline]
fn default_heap(process: &Process) -> Result<&Heap> {
    let slot = &process.state::<Heaps>().default;
    if let Some(heap) = slot.get() {
        return Ok(heap);
    }
    let heap = Heap::new(&process.machine.memory, Protection::READ_WRITE, None)?;
    Ok(slot.get_or_init(|| heap))
}

/// The handle of the process heap.
pub fn process_heap(process: &Process) -> Result<u64> {
    Ok(default_heap(process)?.base)
}

#[inline]
pub fn allocate(process: &Process, size: u64) -> Result<u64> {
    default_heap(process)?.allocate(&process.machine.memory, size, false)
}

#[inline]
pub fn allocate_zeroed(process: &Process, size: u64) -> Result<u64> {
    default_heap(process)?.allocate(&process.machine.memory, size, true)
}

/// A new block that holds `bytes`.
pub fn allocate_bytes(process: &Process, bytes: &[u8]) -> Result<u64> {
    let address = allocate(process, bytes.len() as u64)?;
    process.machine.memory.write_bytes(address, bytes)?;
    Ok(address)
}

/// Does nothing with a null address, and fails for any other that is not a block in use.
#[inline]
pub fn free(process: &Process, address: u64) -> Result<()> {
    if address == 0 { Ok(()) } else { default_heap(process)?.free(&process.machine.memory, address) }
}

pub fn reallocate(process: &Process, address: u64, size: u64) -> Result<u64> {
    default_heap(process)?.reallocate(&process.machine.memory, address, size, false, false)
}

/// As `reallocate`, but fails rather than move the block.
pub fn resize_in_place(process: &Process, address: u64, size: u64) -> Result<u64> {
    default_heap(process)?.reallocate(&process.machine.memory, address, size, false, true)
}

/// The size that was asked for.
pub fn size(process: &Process, address: u64) -> Result<u64> {
    default_heap(process)?.size(&process.machine.memory, address)
}
