//! `HeapAlloc` and its family, which are ntdll's `Rtl*Heap` functions under other names.

use super::{Heap, Heaps, default_heap, process_heap};
use crate::guest_struct;
use crate::memory::{Memory, Protection, Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, NTDLL, Or, Result, Success, exports};
use crate::windows::codes::{Error, Status};

const NO_EXCEPTIONS: &str = "HEAP_GENERATE_EXCEPTIONS is ignored";

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetProcessHeap = get_process_heap;
    GetProcessHeaps = get_process_heaps;
    HeapAlloc = allocate, partial(NO_EXCEPTIONS);
    HeapCompact = compact;
    HeapCreate = create;
    HeapDestroy = destroy;
    HeapFree = free;
    HeapLock = check_handle, partial("does not keep other threads out");
    HeapQueryInformation = query_information;
    HeapReAlloc = reallocate, partial(NO_EXCEPTIONS);
    HeapSetInformation = set_information, partial("the settings have no effect");
    HeapSize = size;
    HeapUnlock = check_handle;
    HeapWalk = walk, partial("lists only the blocks in use");
    HeapValidate = validate, partial("checks only the block that it is given");
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlAllocateHeap = allocate, partial(NO_EXCEPTIONS);
    RtlCreateHeap = rtl_create;
    RtlDestroyHeap = rtl_destroy;
    RtlFreeHeap = free;
    RtlReAllocateHeap = reallocate, partial(NO_EXCEPTIONS);
    RtlSizeHeap = size;
};

const HEAP_GROWABLE: u32 = 2;
const HEAP_ZERO_MEMORY: u32 = 8;
const HEAP_REALLOC_IN_PLACE_ONLY: u32 = 0x10;
const HEAP_CREATE_ENABLE_EXECUTE: u32 = 0x4_0000;
const HEAP_COMPATIBILITY_INFORMATION: u32 = 0;

#[inline]
fn with_heap<T>(thread: &Thread, handle: Ptr, work: impl FnOnce(&Heap, &Memory) -> Result<T>) -> Result<T> {
    let default = default_heap(&thread.process)?;
    if default.base == handle.address() {
        return work(default, thread.memory());
    }
    let created = thread.process.state::<Heaps>().created.read();
    work(created.get(&handle.address()).ok_or(Status::INVALID_HANDLE)?, thread.memory())
}

fn get_process_heap(thread: &mut Thread) -> Result<Ptr> {
    process_heap(&thread.process).map(Ptr::new)
}

fn get_process_heaps(thread: &mut Thread, capacity: u32, handles: Ptr<Word>) -> Result<u32> {
    let mut all = vec![process_heap(&thread.process)?];
    all.extend(thread.process.state::<Heaps>().created.read().keys());
    for (index, &handle) in (0..capacity).zip(&all) {
        handles.at(index.into(), thread.width()).write(thread.memory(), Word(handle))?;
    }
    Ok(all.len() as u32)
}

fn create(thread: &mut Thread, flags: u32, initial: Word, maximum: Word) -> Result<Ptr> {
    let mut protection = Protection::READ_WRITE;
    protection.set(Protection::EXECUTE, flags & HEAP_CREATE_ENABLE_EXECUTE != 0);
    let heap = Heap::new(thread.memory(), protection, (maximum.0 != 0).then_some(maximum.max(initial).0))?;
    let handle = heap.base;
    thread.process.state::<Heaps>().created.write().insert(handle, heap);
    Ok(Ptr::new(handle))
}

fn rtl_create(thread: &mut Thread, flags: u32, _: Ptr, reserve: Word, commit: Word, _: Ptr, _: Ptr) -> Result<Ptr> {
    create(thread, flags, commit, if flags & HEAP_GROWABLE == 0 { reserve } else { Word(0) })
}

fn destroy(thread: &mut Thread, handle: Ptr) -> Result<Success> {
    let heap = thread.process.state::<Heaps>().created.write().remove(&handle.address());
    heap.ok_or(Status::INVALID_HANDLE)?.destroy(thread.memory());
    Ok(Success)
}

/// Returns the heap if it still exists.
fn rtl_destroy(thread: &mut Thread, handle: Ptr) -> Result<Ptr> {
    Ok(destroy(thread, handle).map_or(handle, |_| Ptr::NULL))
}

fn allocate(thread: &mut Thread, handle: Ptr, flags: u32, size: Word) -> Result<Ptr> {
    with_heap(thread, handle, |heap, memory| heap.allocate(memory, size.0, flags & HEAP_ZERO_MEMORY != 0)).map(Ptr::new)
}

fn reallocate(thread: &mut Thread, handle: Ptr, flags: u32, block: Ptr, size: Word) -> Result<Ptr> {
    let (zeroed, in_place) = (flags & HEAP_ZERO_MEMORY != 0, flags & HEAP_REALLOC_IN_PLACE_ONLY != 0);
    with_heap(thread, handle, |heap, memory| heap.reallocate(memory, block.address(), size.0, zeroed, in_place))
        .map(Ptr::new)
}

fn free(thread: &mut Thread, handle: Ptr, _flags: u32, block: Ptr) -> Result<Success> {
    if !block.is_null() {
        with_heap(thread, handle, |heap, memory| heap.free(memory, block.address()))?;
    }
    Ok(Success)
}

fn size(thread: &mut Thread, handle: Ptr, _flags: u32, block: Ptr) -> Result<Or<Word, -1>> {
    with_heap(thread, handle, |heap, memory| heap.size(memory, block.address())).map(|size| Or(Word(size)))
}

fn validate(thread: &mut Thread, handle: Ptr, _flags: u32, block: Ptr) -> Result<bool> {
    with_heap(thread, handle, |heap, memory| Ok(block.is_null() || heap.size(memory, block.address()).is_ok()))
}

guest_struct! {
    /// The start of a `PROCESS_HEAP_ENTRY`.
    struct Entry { block: Ptr, size: u32, overhead: u8, region: u8, flags: u16 }
}

/// The blocks that a heap had when the thread began to walk it.
#[derive(Default)]
struct Walk(Vec<(u64, u64)>);

/// The address and size of the block after `previous`, or with null of the first.
pub fn next_block(thread: &mut Thread, handle: Ptr, previous: Ptr) -> Result<Option<(u64, u64)>> {
    if previous.is_null() {
        thread.state::<Walk>().0 = with_heap(thread, handle, |heap, memory| Ok(heap.blocks(memory)))?;
    }
    let blocks = &thread.state::<Walk>().0;
    Ok(blocks.get(blocks.partition_point(|block| block.0 <= previous.address())).copied())
}

fn walk(thread: &mut Thread, handle: Ptr, entry: Ptr<Entry>) -> Result<Success> {
    const BUSY: u16 = 4;
    let previous = entry.read(thread.memory())?.block;
    let (address, size) = next_block(thread, handle, previous)?.ok_or(Error::NO_MORE_ITEMS)?;
    entry.write(
        thread.memory(),
        Entry { block: Ptr::new(address), size: size as u32, flags: BUSY, ..Entry::default() },
    )?;
    Ok(Success)
}

fn compact(thread: &mut Thread, handle: Ptr, _flags: u32) -> Result<Word> {
    with_heap(thread, handle, |heap, memory| Ok(Word(heap.compact(memory))))
}

fn check_handle(thread: &mut Thread, handle: Ptr) -> Result<Success> {
    with_heap(thread, handle, |_, _| Ok(Success))
}

fn set_information(_: &mut Thread, _handle: Ptr, class: u32, _value: Ptr, _length: Word) -> Result<Success> {
    const HEAP_OPTIMIZE_RESOURCES: u32 = 3;
    Ok((class <= HEAP_OPTIMIZE_RESOURCES).then_some(Success).ok_or(Status::INVALID_PARAMETER)?)
}

fn query_information(
    thread: &mut Thread,
    handle: Ptr,
    class: u32,
    value: Ptr<u32>,
    capacity: Word,
    length: Ptr<Word>,
) -> Result<Success> {
    const LOW_FRAGMENTATION: u32 = 2;
    const SIZE: Word = Word(size_of::<u32>() as u64);
    if class != HEAP_COMPATIBILITY_INFORMATION {
        return Err(Status::INVALID_PARAMETER.into());
    }
    length.write_optional(thread.memory(), SIZE)?;
    if capacity < SIZE {
        return Err(Status::BUFFER_TOO_SMALL.into());
    }
    value.write(thread.memory(), LOW_FRAGMENTATION)?;
    check_handle(thread, handle)
}
