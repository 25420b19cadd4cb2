//! Atomic arithmetic, which only 32-bit Windows exports, and interlocked singly linked lists.

use parking_lot::Mutex;

use super::address::update;
use crate::memory::{Ptr, Width, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, exports};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    InterlockedCompareExchange = compare_exchange, only(Width::Bits32);
    InterlockedCompareExchange64 = compare_exchange_64, only(Width::Bits32);
    InterlockedDecrement = step<true>, only(Width::Bits32);
    InterlockedExchange = exchange, only(Width::Bits32);
    InterlockedExchangeAdd = exchange_add, only(Width::Bits32);
    InterlockedIncrement = step<false>, only(Width::Bits32);
    InitializeSListHead = initialize;
    InterlockedFlushSList = flush;
    InterlockedPopEntrySList = pop;
    InterlockedPushEntrySList = push;
    InterlockedPushListSListEx = push_list;
    QueryDepthSList = depth;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlFirstEntrySList = first;
    RtlInitializeSListHead = initialize;
    RtlInterlockedFlushSList = flush;
    RtlInterlockedPopEntrySList = pop;
    RtlInterlockedPushEntrySList = push;
    RtlQueryDepthSList = depth;
};

fn compare_exchange(thread: &mut Thread, target: Ptr, new: u32, expected: u32) -> Result<u32> {
    Ok(thread.memory().compare_exchange(target.address(), size_of::<u32>(), expected.into(), new.into())? as u32)
}

fn compare_exchange_64(thread: &mut Thread, target: Ptr, new: u64, expected: u64) -> Result<u64> {
    Ok(thread.memory().compare_exchange(target.address(), size_of::<u64>(), expected.into(), new.into())? as u64)
}

fn exchange(thread: &mut Thread, target: Ptr, new: u32) -> Result<u32> {
    Ok(update(thread.memory(), target.address(), |_| Some(new))?)
}

fn exchange_add(thread: &mut Thread, target: Ptr, amount: u32) -> Result<u32> {
    Ok(update(thread.memory(), target.address(), |value| Some(value.wrapping_add(amount)))?)
}

fn step<const DOWN: bool>(thread: &mut Thread, target: Ptr) -> Result<u32> {
    let amount = if DOWN { u32::MAX } else { 1 };
    Ok(exchange_add(thread, target, amount)?.wrapping_add(amount))
}

/// Programs only change a list through these functions, so one lock does the work of a sequence number.
#[derive(Default)]
struct ListLock(Mutex<()>);

/// An entry starts with the address of the next.
type Entry = Ptr<Word>;

/// The first entry and the depth, which change places between the widths.
fn fields(head: Ptr, width: Width) -> (Ptr<Entry>, Ptr<u16>) {
    (head.byte_add(width.pick(0, 8)).cast(), head.byte_add(width.pick(4, 0)).cast())
}

/// Replaces the first entry and the depth. Returns the entry that was first.
fn change(thread: &Thread, head: Ptr, new: impl FnOnce(Entry, u16) -> Result<(Entry, u16)>) -> Result<Entry> {
    let _lock = thread.process.state::<ListLock>().0.lock();
    let (memory, (first, depth)) = (thread.memory(), fields(head, thread.width()));
    let before = first.read(memory)?;
    let (entry, count) = new(before, depth.read(memory)?)?;
    first.write(memory, entry)?;
    depth.write(memory, count)?;
    Ok(before)
}

fn initialize(thread: &mut Thread, head: Ptr) -> Result<()> {
    Ok(thread.memory().fill(head.address(), 0, 2 * thread.width().bytes())?)
}

fn first(thread: &mut Thread, head: Ptr) -> Result<Entry> {
    Ok(fields(head, thread.width()).0.read(thread.memory())?)
}

fn depth(thread: &mut Thread, head: Ptr) -> Result<u16> {
    Ok(fields(head, thread.width()).1.read(thread.memory())?)
}

fn flush(thread: &mut Thread, head: Ptr) -> Result<Entry> {
    change(thread, head, |_, _| Ok((Ptr::NULL, 0)))
}

fn pop(thread: &mut Thread, head: Ptr) -> Result<Entry> {
    change(thread, head, |first, depth| {
        Ok(first.read_optional(thread.memory())?.map_or((first, 0), |next| (Ptr::new(next.0), depth.wrapping_sub(1))))
    })
}

fn push(thread: &mut Thread, head: Ptr, entry: Entry) -> Result<Entry> {
    push_list(thread, head, entry, entry, 1)
}

fn push_list(thread: &mut Thread, head: Ptr, start: Entry, end: Entry, count: u32) -> Result<Entry> {
    change(thread, head, |first, depth| {
        end.write(thread.memory(), Word(first.address()))?;
        Ok((start, depth.wrapping_add(count as u16)))
    })
}
