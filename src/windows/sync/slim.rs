//! Slim reader/writer locks. Once a thread waits, new readers wait too, so that a writer does not starve.

use super::address::{update, wait_for_owner, wake};
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, exports};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    AcquireSRWLockExclusive = acquire<false>;
    AcquireSRWLockShared = acquire<true>;
    InitializeSRWLock = initialize;
    ReleaseSRWLockExclusive = release<false>;
    ReleaseSRWLockShared = release<true>;
    TryAcquireSRWLockExclusive = try_acquire<false>;
    TryAcquireSRWLockShared = try_acquire<true>;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlAcquireSRWLockExclusive = acquire<false>;
    RtlAcquireSRWLockShared = acquire<true>;
    RtlInitializeSRWLock = initialize;
    RtlReleaseSRWLockExclusive = release<false>;
    RtlReleaseSRWLockShared = release<true>;
    RtlTryAcquireSRWLockExclusive = try_acquire<false>;
    RtlTryAcquireSRWLockShared = try_acquire<true>;
};

const WRITER: u32 = 1;
/// Only ever set while the lock is held.
const WAITERS: u32 = 2;
/// The bits from here up count readers.
const READER: u32 = 4;

/// Also initializes condition variables and `INIT_ONCE`s.
pub(super) fn initialize(thread: &mut Thread, word: Ptr<Word>) -> Result<()> {
    Ok(word.write(thread.memory(), Word(0))?)
}

/// The state after taking the lock, if it can be taken.
#[inline]
fn taken<const SHARED: bool>(state: u32) -> Option<u32> {
    match SHARED {
        true => state.checked_add(READER).filter(|_| state & (WRITER | WAITERS) == 0),
        false => (state == 0).then_some(WRITER),
    }
}

fn try_acquire<const SHARED: bool>(thread: &mut Thread, lock: Ptr) -> Result<bool> {
    Ok(taken::<SHARED>(update(thread.memory(), lock.address(), taken::<SHARED>)?).is_some())
}

pub(super) fn acquire<const SHARED: bool>(thread: &mut Thread, lock: Ptr) -> Result<()> {
    loop {
        let before = update(thread.memory(), lock.address(), |state| taken::<SHARED>(state).or(Some(state | WAITERS)))?;
        if taken::<SHARED>(before).is_some() {
            return Ok(());
        }
        wait_for_owner(thread, lock.address(), before | WAITERS)?;
    }
}

pub(super) fn release<const SHARED: bool>(thread: &mut Thread, lock: Ptr) -> Result<()> {
    let released = |state: u32| if SHARED && state >= 2 * READER { state - READER } else { 0 };
    let before = update(thread.memory(), lock.address(), |state| Some(released(state)))?;
    if before & WAITERS != 0 && released(before) == 0 {
        wake(thread, lock.address(), true);
    }
    Ok(())
}
