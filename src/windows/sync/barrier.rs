//! Synchronization barriers, at which a number of threads wait for each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::WaitQueue;
use crate::guest_struct;
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, Result, Success, exports};
use crate::windows::codes::Error;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    InitializeSynchronizationBarrier = initialize;
    EnterSynchronizationBarrier = enter;
    DeleteSynchronizationBarrier = delete;
};

guest_struct! {
    struct Barrier { size: u32, arrived: u32 }
}

/// The threads that wait at a barrier. It is kept outside, since the last to arrive may free the barrier at once.
#[derive(Default)]
struct Round {
    is_over: AtomicBool,
    waiters: WaitQueue,
}

#[derive(Default)]
struct Rounds(Mutex<FxHashMap<u64, Arc<Round>>>);

fn initialize(thread: &mut Thread, barrier: Ptr<Barrier>, size: i32, _spin_count: i32) -> Result<Success> {
    let size = u32::try_from(size).map_err(|_| Error::INVALID_PARAMETER)?;
    barrier.write(thread.memory(), Barrier { size, arrived: 0 })?;
    Ok(Success)
}

/// True for the last thread to arrive.
fn enter(thread: &mut Thread, barrier: Ptr<Barrier>, _flags: u32) -> Result<bool> {
    let mut rounds = thread.process.state::<Rounds>().0.lock();
    let Barrier { size, arrived } = barrier.read(thread.memory())?;
    let is_last = arrived >= size.saturating_sub(1);
    barrier.write(thread.memory(), Barrier { size, arrived: if is_last { 0 } else { arrived + 1 } })?;
    let round = rounds.entry(barrier.address()).or_default().clone();
    if is_last {
        rounds.remove(&barrier.address());
        round.is_over.store(true, SeqCst);
        round.waiters.notify_all();
    }
    drop(rounds);
    round.waiters.wait_for(thread, || round.is_over.load(SeqCst)).map(|()| is_last)
}

/// A barrier at which no thread waits holds nothing.
fn delete(_: &mut Thread, _barrier: Ptr<Barrier>) -> Result<Success> {
    Ok(Success)
}
