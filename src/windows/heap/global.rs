//! `LocalAlloc` and `GlobalAlloc`, the 16-bit memory functions that live on in the process heap.
//!
//! A fixed block's handle is its address. A movable one's points into a record, off the heap's alignment, at the
//! block's address.

use super::{allocate_zeroed, default_heap, free, size};
use crate::guest_struct;
use crate::memory::{Ptr, Value, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, Or, Result, exports};
use crate::windows::codes::Error;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GlobalAlloc = allocate;
    GlobalFlags = flags;
    GlobalFree = release;
    GlobalLock = lock;
    GlobalReAlloc = reallocate, partial("cannot make a fixed block movable");
    GlobalSize = block_size;
    GlobalUnlock = unlock<true>;
    LocalAlloc = allocate;
    LocalFlags = flags;
    LocalFree = release;
    LocalLock = lock;
    LocalReAlloc = reallocate;
    LocalSize = block_size;
    LocalUnlock = unlock<false>;
};

const MOVEABLE: u32 = 2;
const ZEROINIT: u32 = 0x40;
const MODIFY: u32 = 0x80;
/// From a record to its `block`.
const HANDLE_OFFSET: u64 = 8;

guest_struct! {
    struct Movable { locks: u64, block: Ptr }
}

/// The record behind a handle, unless the block is fixed.
fn movable(thread: &Thread, handle: Ptr) -> Result<Option<(Ptr<Movable>, Movable)>> {
    if handle.address() & HANDLE_OFFSET == 0 {
        return Ok(None);
    }
    let record = Ptr::<Movable>::new(handle.address() - HANDLE_OFFSET);
    size(&thread.process, record.address()).map_err(|_| Error::INVALID_HANDLE)?;
    Ok(Some((record, record.read(thread.memory())?)))
}

fn allocate(thread: &mut Thread, flags: u32, size: Word) -> Result<Ptr> {
    let block = Ptr::new(default_heap(&thread.process)?.allocate(thread.memory(), size.0, flags & ZEROINIT != 0)?);
    if flags & MOVEABLE == 0 {
        return Ok(block);
    }
    let record = Ptr::new(allocate_zeroed(&thread.process, Movable::size(thread.width()))?);
    record.write(thread.memory(), Movable { locks: 0, block })?;
    Ok(record.byte_add(HANDLE_OFFSET).cast())
}

fn reallocate(thread: &mut Thread, handle: Ptr, size: Word, flags: u32) -> Result<Ptr> {
    if flags & MODIFY != 0 {
        return Ok(handle);
    }
    let resize = |block: Ptr, pinned: bool| {
        let (zeroed, in_place) = (flags & ZEROINIT != 0, pinned && flags & MOVEABLE == 0);
        default_heap(&thread.process)?
            .reallocate(thread.memory(), block.address(), size.0, zeroed, in_place)
            .map(Ptr::new)
    };
    let Some((at, record)) = movable(thread, handle)? else { return resize(handle, true) };
    at.write(thread.memory(), Movable { block: resize(record.block, record.locks > 0)?, ..record })?;
    Ok(handle)
}

/// Returns the handle if it is not valid.
fn release(thread: &mut Thread, handle: Ptr) -> Result<Ptr> {
    let freed = movable(thread, handle).and_then(|movable| match movable {
        Some((at, record)) => free(&thread.process, record.block.address()).and(free(&thread.process, at.address())),
        None => free(&thread.process, handle.address()),
    });
    if freed.is_ok() {
        return Ok(Ptr::NULL);
    }
    thread.set_last_error(Error::INVALID_HANDLE)?;
    Ok(handle)
}

fn block_size(thread: &mut Thread, handle: Ptr) -> Result<Word> {
    let block = movable(thread, handle)?.map_or(handle, |(_, record)| record.block);
    Ok(Word(size(&thread.process, block.address()).map_err(|_| Error::INVALID_HANDLE)?))
}

fn flags(thread: &mut Thread, handle: Ptr) -> Result<Or<u32, 0x8000>> {
    Ok(Or(movable(thread, handle)?.map_or(0, |(_, record)| record.locks.min(u8::MAX.into()) as u32)))
}

fn lock(thread: &mut Thread, handle: Ptr) -> Result<Ptr> {
    let Some((at, record)) = movable(thread, handle)? else { return Ok(handle) };
    at.write(thread.memory(), Movable { locks: record.locks.wrapping_add(1), ..record })?;
    Ok(record.block)
}

/// Returns whether the block is still locked. A fixed one always is for `GlobalUnlock`.
fn unlock<const GLOBAL: bool>(thread: &mut Thread, handle: Ptr) -> Result<bool> {
    let Some((at, record)) = movable(thread, handle)? else {
        return if GLOBAL { Ok(true) } else { Err(Error::NOT_LOCKED.into()) };
    };
    let locks = record.locks.checked_sub(1).ok_or(Error::NOT_LOCKED)?;
    at.write(thread.memory(), Movable { locks, ..record })?;
    if locks > 0 { Ok(true) } else { Err(Error::SUCCESS.into()) }
}
