//! Waiting on an address: `WaitOnAddress`, keyed events, and the slow path of every lock in guest memory.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::wait::wait_loop;
use super::{deadline, nt_deadline};
use crate::machine::ThreadHandle;
use crate::memory::{Memory, PageFault, Ptr, Word};
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{Handle, Object};
use crate::windows::{Thread, thread};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    WaitOnAddress = wait_on_address;
    WakeByAddressAll = wake_by_address<true>;
    WakeByAddressSingle = wake_by_address<false>;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtCreateKeyedEvent = create_keyed_event;
    NtReleaseKeyedEvent = rendezvous<true>, partial("is never alertable");
    NtWaitForKeyedEvent = rendezvous<false>, partial("is never alertable");
    RtlWaitOnAddress = rtl_wait_on_address;
    RtlWakeAddressAll = wake_by_address<true>;
    RtlWakeAddressSingle = wake_by_address<false>;
};

/// No queue is empty. A thread has been woken once it is no longer in its queue.
type Table = FxHashMap<u64, VecDeque<Arc<ThreadHandle>>>;

#[derive(Default)]
struct Queues(Mutex<Table>);

/// Changes a queue, if there is one.
fn edit<T>(table: &mut Table, key: u64, change: impl FnOnce(&mut VecDeque<Arc<ThreadHandle>>) -> T) -> Option<T> {
    let Entry::Occupied(mut queue) = table.entry(key) else { return None };
    let result = change(queue.get_mut());
    if queue.get().is_empty() {
        queue.remove();
    }
    Some(result)
}

impl Queues {
    /// Joins a queue under the lock with which the caller decided to. Returns whether the thread was woken in time.
    fn wait(&self, mut table: MutexGuard<Table>, thread: &mut Thread, key: u64, end: Option<Duration>) -> Result<bool> {
        let me = thread.handle.clone();
        table.entry(key).or_default().push_back(me.clone());
        drop(table);
        let is_me = |other: &Arc<ThreadHandle>| Arc::ptr_eq(other, &me);
        let ended = wait_loop(thread, end, false, |_| {
            if self.0.lock().get(&key).is_some_and(|queue| queue.iter().any(is_me)) { Err(None) } else { Ok(()) }
        });
        let leave = |queue: &mut VecDeque<_>| queue.iter().position(is_me).and_then(|index| queue.remove(index));
        let woken = matches!(ended, Ok(Ok(()))) || edit(&mut self.0.lock(), key, leave).flatten().is_none();
        ended.map(|_| woken)
    }
}

/// Sleeps unless the 32 bits at `address` have changed. Returns false on a timeout.
pub(super) fn wait(thread: &mut Thread, address: u64, expected: u32, deadline: Option<Duration>) -> Result<bool> {
    wait_while(thread, address, deadline, |memory| Ok(memory.read::<u32>(address)? == expected))
}

/// As `wait`, for a lock. Its owner may have been terminated by `ExitProcess`, in which case Windows ends the process.
pub(super) fn wait_for_owner(thread: &mut Thread, address: u64, expected: u32) -> Result<()> {
    thread::end_if_sole_survivor(thread)?;
    wait(thread, address, expected, None).map(drop)
}

fn wait_while(
    thread: &mut Thread,
    address: u64,
    deadline: Option<Duration>,
    unchanged: impl FnOnce(&Memory) -> Result<bool, PageFault>,
) -> Result<bool> {
    let process = thread.process.clone();
    let queues = process.state::<Queues>();
    let table = queues.0.lock();
    if unchanged(thread.memory())? { queues.wait(table, thread, address, deadline) } else { Ok(true) }
}

pub(super) fn wake(thread: &Thread, address: u64, all: bool) {
    let take = |queue: &mut VecDeque<_>| if all { std::mem::take(queue) } else { queue.drain(..1).collect() };
    let woken = edit(&mut thread.process.state::<Queues>().0.lock(), address, take);
    woken.iter().flatten().for_each(|waiter: &Arc<ThreadHandle>| waiter.wake());
}

/// Atomically replaces 32 bits with what `change` makes of them, unless that is `None`. Returns the bits before.
#[inline]
pub(super) fn update(memory: &Memory, address: u64, change: impl Fn(u32) -> Option<u32>) -> Result<u32, PageFault> {
    let mut seen: u32 = memory.read(address)?;
    while let Some(new) = change(seen) {
        match memory.compare_exchange(address, size_of::<u32>(), seen.into(), new.into())? as u32 {
            found if found == seen => break,
            found => seen = found,
        }
    }
    Ok(seen)
}

fn wait_for_change(thread: &mut Thread, at: Ptr, undesired: Ptr, size: Word, end: Option<Duration>) -> Result<bool> {
    if !matches!(size.0, 1 | 2 | 4 | 8) {
        return Err(Status::INVALID_PARAMETER.into());
    }
    let read = |memory: &Memory, from: Ptr| {
        let mut bytes = [0; 8];
        memory.read_bytes(from.address(), &mut bytes[..size.0 as usize]).map(|()| bytes)
    };
    wait_while(thread, at.address(), end, |memory| Ok(read(memory, at)? == read(memory, undesired)?))
}

fn wait_on_address(thread: &mut Thread, at: Ptr, undesired: Ptr, size: Word, milliseconds: u32) -> Result<Success> {
    let deadline = deadline(thread, milliseconds);
    Ok(wait_for_change(thread, at, undesired, size, deadline)?.then_some(Success).ok_or(Error::TIMEOUT)?)
}

fn rtl_wait_on_address(thread: &mut Thread, at: Ptr, undesired: Ptr, size: Word, timeout: Ptr<i64>) -> Result<Status> {
    let deadline = nt_deadline(thread, timeout)?;
    wait_for_change(thread, at, undesired, size, deadline).map(status_of)
}

pub(super) fn status_of(woken: bool) -> Status {
    if woken { Status::SUCCESS } else { Status::TIMEOUT }
}

fn wake_by_address<const ALL: bool>(thread: &mut Thread, address: Ptr) -> Result<()> {
    wake(thread, address.address(), ALL);
    Ok(())
}

/// Keys are even. Waiters queue under the key, and releasers under the next number.
#[derive(Default)]
struct KeyedEvent(Queues);

impl Object for KeyedEvent {
    fn type_name(&self) -> &'static str {
        "KeyedEvent"
    }
}

fn create_keyed_event(
    thread: &mut Thread,
    handle: Ptr<Handle>,
    _access: u32,
    _attributes: Ptr,
    _: u32,
) -> Result<Status> {
    handle.write(thread.memory(), thread.process.handles().insert(Arc::new(KeyedEvent::default()), false)?)?;
    Ok(Status::SUCCESS)
}

/// A release and a wait each block until the other has come.
fn rendezvous<const RELEASE: bool>(
    thread: &mut Thread,
    handle: Handle,
    key: Word,
    _alertable: u8,
    timeout: Ptr<i64>,
) -> Result<Status> {
    if key.0 & 1 != 0 {
        return Err(Status::INVALID_PARAMETER_1.into());
    }
    let shared = || Ok(thread.process.state::<Arc<KeyedEvent>>().clone());
    let event = if handle.is_null() { shared() } else { thread.object::<KeyedEvent>(handle) }?;
    let (deadline, mine) = (nt_deadline(thread, timeout)?, key.0 | u64::from(RELEASE));
    let mut table = event.0.0.lock();
    let Some(partner) = edit(&mut table, mine ^ 1, VecDeque::pop_front).flatten() else {
        return event.0.wait(table, thread, mine, deadline).map(status_of);
    };
    partner.wake();
    Ok(Status::SUCCESS)
}
