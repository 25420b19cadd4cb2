//! `malloc` and its relatives. They use the process heap, as the UCRT does.

use super::errors::{ENOMEM, Nullable, Posix, errno, require};
use super::pure::unit::Unit;
use super::runtime::Crt;
use super::{CRT, MSVCRT, UCRT, text};
use crate::memory::{Ptr, Value, Width, Word};
use crate::windows::api::{Failure, Family, Result, Task, exports};
use crate::windows::{Process, Thread, heap};

const NO_HANDLER: &str = "malloc never calls the new handler";

pub const FAMILIES: [Family; 3] = [
    exports! { cdecl in CRT:
        malloc = malloc;
        calloc = calloc;
        realloc = realloc;
        free = free;
        _msize = size;
        _expand = resize_in_place;
        _aligned_malloc = aligned_malloc;
        _aligned_realloc = aligned_realloc;
        _aligned_offset_malloc = offset_malloc;
        _aligned_offset_realloc = offset_realloc;
        _aligned_free = aligned_free;
        _get_heap_handle = heap_handle;
        _heapmin = minimize;
        _heapwalk = walk, partial("lists only the blocks in use");
        _heapchk = check, partial("finds no damage");
        _callnewh = call_new_handler;
    },
    exports! { cdecl in UCRT:
        _malloc_base = malloc;
        _calloc_base = calloc;
        _realloc_base = realloc;
        _free_base = free;
        _recalloc = recalloc;
        _aligned_recalloc = aligned_recalloc;
        _aligned_offset_recalloc = offset_recalloc;
        _aligned_msize = aligned_size;
        _set_new_handler = set_new_handler;
        _query_new_handler = new_handler;
        _set_new_mode = set_new_mode, partial(NO_HANDLER);
        _query_new_mode = new_mode;
    },
    exports! { cdecl in MSVCRT:
        "??2@YAPAXI@Z" = operator_new, only(Width::Bits32);
        "??_U@YAPAXI@Z" = operator_new, only(Width::Bits32);
        "??3@YAXPAX@Z" = free, only(Width::Bits32);
        "??_V@YAXPAX@Z" = free, only(Width::Bits32);
        "?_set_new_handler@@YAP6AHI@ZP6AHI@Z@Z" = set_new_handler, only(Width::Bits32);
        "??2@YAPEAX_K@Z" = operator_new, only(Width::Bits64);
        "??_U@YAPEAX_K@Z" = operator_new, only(Width::Bits64);
        "??3@YAXPEAX@Z" = free, only(Width::Bits64);
        "??_V@YAXPEAX@Z" = free, only(Width::Bits64);
        "?_set_new_handler@@YAP6AH_K@ZP6AH0@Z@Z" = set_new_handler, only(Width::Bits64);
        "?_query_new_handler@@YAP6AHI@ZXZ" = new_handler, only(Width::Bits32);
        "?_query_new_handler@@YAP6AH_K@ZXZ" = new_handler, only(Width::Bits64);
        "?_set_new_mode@@YAHH@Z" = set_new_mode, partial(NO_HANDLER);
        "?_query_new_mode@@YAHXZ" = new_mode;
        _get_sbh_threshold = small_block_limit;
        _set_sbh_threshold = set_small_block_limit;
    },
];

#[inline]
fn block<T>(address: Result<u64>) -> Result<Ptr<T>> {
    match address {
        Err(Failure::Status(_) | Failure::Error(_)) => errno(ENOMEM),
        other => other.map(Ptr::new),
    }
}

/// A block that the guest may pass to `free`.
#[inline]
pub fn allocate(thread: &Thread, size: u64) -> Result<u64> {
    block::<u8>(heap::allocate(&thread.process, size)).map(Ptr::address)
}

pub fn allocate_zeroed<T>(process: &Process, size: u64) -> Result<Ptr<T>> {
    block(heap::allocate_zeroed(process, size))
}

pub fn new<T: Value>(thread: &Thread) -> Result<Ptr<T>> {
    allocate_zeroed(&thread.process, T::size(thread.width()))
}

/// A terminated copy of the text.
pub fn duplicate<U: Unit>(thread: &Thread, text: &[U]) -> Result<Ptr<U>> {
    let copy = Ptr::new(allocate(thread, (text.len() as u64 + 1) * U::SIZE)?);
    Ok(text::write(thread.memory(), copy, text)?)
}

/// A null-terminated array of copies of the strings.
pub fn duplicate_list<U: Unit>(thread: &Thread, strings: &[Vec<U>]) -> Result<Ptr<Ptr<U>>> {
    let list: Ptr<Ptr<U>> = allocate_zeroed(&thread.process, (strings.len() as u64 + 1) * thread.width().bytes())?;
    for (index, string) in (0..).zip(strings) {
        list.at(index, thread.width()).write(thread.memory(), duplicate(thread, string)?)?;
    }
    Ok(list)
}

#[inline]
pub fn release(process: &Process, block: Ptr) -> Result<()> {
    if block.is_null() { Ok(()) } else { heap::free(process, block.address()) }
}

#[inline]
pub fn free(thread: &mut Thread, block: Ptr) -> Result<()> {
    release(&thread.process, block)
}

fn malloc(thread: &mut Thread, size: Word) -> Result<Nullable> {
    block(heap::allocate(&thread.process, size.0)).map(Posix)
}

fn calloc(thread: &mut Thread, count: Word, size: Word) -> Result<Nullable> {
    allocate_zeroed(&thread.process, count.0.saturating_mul(size.0)).map(Posix)
}

fn realloc(thread: &mut Thread, old: Ptr, size: Word) -> Result<Nullable> {
    match size.0 {
        _ if old.is_null() => malloc(thread, size),
        0 => free(thread, old).map(|()| Posix(Ptr::NULL)),
        size => block(heap::reallocate(&thread.process, old.address(), size)).map(Posix),
    }
}

fn recalloc(thread: &mut Thread, old: Ptr, count: Word, each: Word) -> Result<Nullable> {
    let (before, after) = (if old.is_null() { 0 } else { size(thread, old)?.0.0 }, count.0.saturating_mul(each.0));
    realloc(thread, old, Word(after)).and_then(|new| clear_growth(thread, new, before, after))
}

fn clear_growth(thread: &Thread, new: Nullable, before: u64, after: u64) -> Result<Nullable> {
    thread.memory().fill(new.0.byte_add(before).address(), 0, after.saturating_sub(before))?;
    Ok(new)
}

fn size(thread: &mut Thread, block: Ptr) -> Result<Posix<Word>> {
    require(thread, !block.is_null())?;
    Ok(Posix(Word(heap::size(&thread.process, block.address())?)))
}

fn resize_in_place(thread: &mut Thread, old: Ptr, size: Word) -> Result<Nullable> {
    require(thread, !old.is_null())?;
    block::<u8>(heap::resize_in_place(&thread.process, old.address(), size.0)).map(|_| Posix(old))
}

/// The word before an aligned block, rounded down, holds the address of the real one.
fn link(thread: &Thread, aligned: Ptr) -> Ptr<Ptr> {
    let word = thread.width().bytes();
    Ptr::new((aligned.address() & !(word - 1)).wrapping_sub(word))
}

fn offset_malloc(thread: &mut Thread, size: Word, alignment: Word, offset: Word) -> Result<Nullable> {
    require(thread, alignment.0.is_power_of_two() && (offset.0 == 0 || offset < size))?;
    let header = 2 * thread.width().bytes();
    let real = allocate(thread, size.0.saturating_add(alignment.0).saturating_add(header))?;
    let aligned = Ptr::new((real + header + offset.0).next_multiple_of(alignment.0) - offset.0);
    link(thread, aligned).write(thread.memory(), Ptr::new(real))?;
    link(thread, aligned).at(u64::MAX, thread.width()).write(thread.memory(), Ptr::new(size.0))?;
    Ok(Posix(aligned))
}

/// The size is kept before the link.
fn aligned_size(thread: &mut Thread, block: Ptr) -> Result<Posix<Word>> {
    require(thread, !block.is_null())?;
    Ok(Posix(link(thread, block).at(u64::MAX, thread.width()).cast().read(thread.memory())?))
}

fn offset_realloc(thread: &mut Thread, old: Ptr, size: Word, alignment: Word, offset: Word) -> Result<Nullable> {
    let freeing = !old.is_null() && size.0 == 0;
    let new = if freeing { Posix(Ptr::NULL) } else { offset_malloc(thread, size, alignment, offset)? };
    if !old.is_null() {
        let kept = aligned_size(thread, old)?.0.min(size);
        thread.memory().copy(new.0.address(), old.address(), kept.0)?;
        aligned_free(thread, old)?;
    }
    Ok(new)
}

fn aligned_malloc(thread: &mut Thread, size: Word, alignment: Word) -> Result<Nullable> {
    offset_malloc(thread, size, alignment, Word(0))
}

fn aligned_realloc(thread: &mut Thread, old: Ptr, size: Word, alignment: Word) -> Result<Nullable> {
    offset_realloc(thread, old, size, alignment, Word(0))
}

fn offset_recalloc(
    thread: &mut Thread,
    old: Ptr,
    count: Word,
    each: Word,
    alignment: Word,
    offset: Word,
) -> Result<Nullable> {
    let (before, after) =
        (if old.is_null() { 0 } else { aligned_size(thread, old)?.0.0 }, count.0.saturating_mul(each.0));
    offset_realloc(thread, old, Word(after), alignment, offset).and_then(|new| clear_growth(thread, new, before, after))
}

fn aligned_recalloc(thread: &mut Thread, old: Ptr, count: Word, each: Word, alignment: Word) -> Result<Nullable> {
    offset_recalloc(thread, old, count, each, alignment, Word(0))
}

fn aligned_free(thread: &mut Thread, block: Ptr) -> Result<()> {
    if block.is_null() { Ok(()) } else { free(thread, link(thread, block).read(thread.memory())?) }
}

fn heap_handle(thread: &mut Thread) -> Result<Word> {
    heap::process_heap(&thread.process).map(Word)
}

/// The heap gives memory back as it is freed, so there is never any left to release.
fn minimize(_: &mut Thread) -> Result<i32> {
    Ok(0)
}

const HEAP_OK: i32 = -2;
const HEAP_END: i32 = -5;

crate::guest_struct! {
    /// `_HEAPINFO`.
    struct HeapEntry { block: Ptr, size: Word, in_use: u32 }
}

fn walk(thread: &mut Thread, entry: Ptr<HeapEntry>) -> Result<i32> {
    let (handle, after) = (heap_handle(thread)?, entry.read(thread.memory())?.block);
    let Some((address, size)) = heap::next_block(thread, Ptr::new(handle.0), after)? else { return Ok(HEAP_END) };
    entry.write(thread.memory(), HeapEntry { block: Ptr::new(address), size: Word(size), in_use: true.into() })?;
    Ok(HEAP_OK)
}

fn check(_: &mut Thread) -> Result<i32> {
    Ok(HEAP_OK)
}

/// There is no separate heap for small blocks.
fn small_block_limit(_: &mut Thread) -> Result<Word> {
    Ok(Word(0))
}

fn set_small_block_limit(_: &mut Thread, limit: Word) -> Result<bool> {
    Ok(limit.0 == 0)
}

fn set_new_handler(thread: &mut Thread, handler: Word) -> Result<Word> {
    Ok(Word(Crt::of(thread)?.settings.new_handler.replace(handler.0)))
}

fn new_handler(thread: &mut Thread) -> Result<Word> {
    Ok(Word(Crt::of(thread)?.settings.new_handler.get()))
}

fn set_new_mode(thread: &mut Thread, mode: u32) -> Result<Posix> {
    require(thread, mode <= 1)?;
    Ok(Posix(Crt::of(thread)?.settings.new_mode.replace(mode.into()) as i32))
}

fn new_mode(thread: &mut Thread) -> Result<i32> {
    Ok(Crt::of(thread)?.settings.new_mode.get() as i32)
}

/// Returns whether the handler asks for another attempt.
async fn call_new_handler(task: &mut Task, size: Word) -> Result<bool> {
    let handler = new_handler(task)?.0;
    Ok(handler != 0 && task.call(handler, &[size.0]).await? as u32 != 0)
}

/// msvcrt's predates `std::bad_alloc`, and returns null.
async fn operator_new(task: &mut Task, size: Word) -> Result<Nullable> {
    loop {
        match malloc(task, size) {
            Err(Failure::Errno(_)) if call_new_handler(task, size).await? => {}
            other => return other,
        }
    }
}
