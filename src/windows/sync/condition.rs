//! Condition variables. One holds a count of wake-ups, by which a thread sees one that comes before it is asleep.

use std::time::Duration;

use super::address::{self, status_of, update};
use super::slim::{self, initialize};
use super::{CriticalSection, deadline, enter_critical_section, leave_critical_section, nt_deadline};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, Success, exports};
use crate::windows::codes::{Error, Status};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    InitializeConditionVariable = initialize;
    SleepConditionVariableCS = sleep_with_section;
    SleepConditionVariableSRW = sleep_with_slim_lock;
    WakeAllConditionVariable = wake<true>;
    WakeConditionVariable = wake<false>;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlInitializeConditionVariable = initialize;
    RtlSleepConditionVariableSRW = rtl_sleep_with_slim_lock;
    RtlWakeAllConditionVariable = wake<true>;
    RtlWakeConditionVariable = wake<false>;
};

const CONDITION_VARIABLE_LOCKMODE_SHARED: u32 = 1;

type LockStep<Lock> = fn(&mut Thread, Ptr<Lock>) -> Result<()>;

fn wake<const ALL: bool>(thread: &mut Thread, condition: Ptr<u32>) -> Result<()> {
    update(thread.memory(), condition.address(), |count| Some(count.wrapping_add(1)))?;
    address::wake(thread, condition.address(), ALL);
    Ok(())
}

fn sleep<Lock>(
    thread: &mut Thread,
    condition: Ptr<u32>,
    lock: Ptr<Lock>,
    [release, acquire]: [LockStep<Lock>; 2],
    deadline: Option<Duration>,
) -> Result<bool> {
    let count = condition.read(thread.memory())?;
    release(thread, lock)?;
    let woken = address::wait(thread, condition.address(), count, deadline)?;
    acquire(thread, lock).map(|()| woken)
}

fn slim_steps(flags: u32) -> [LockStep<u8>; 2] {
    match flags & CONDITION_VARIABLE_LOCKMODE_SHARED {
        0 => [slim::release::<false>, slim::acquire::<false>],
        _ => [slim::release::<true>, slim::acquire::<true>],
    }
}

fn sleep_with_section(
    thread: &mut Thread,
    condition: Ptr<u32>,
    lock: Ptr<CriticalSection>,
    ms: u32,
) -> Result<Success> {
    let deadline = deadline(thread, ms);
    let woken = sleep(thread, condition, lock, [leave_critical_section, enter_critical_section], deadline)?;
    Ok(woken.then_some(Success).ok_or(Error::TIMEOUT)?)
}

fn sleep_with_slim_lock(thread: &mut Thread, condition: Ptr<u32>, lock: Ptr, ms: u32, flags: u32) -> Result<Success> {
    let deadline = deadline(thread, ms);
    Ok(sleep(thread, condition, lock, slim_steps(flags), deadline)?.then_some(Success).ok_or(Error::TIMEOUT)?)
}

fn rtl_sleep_with_slim_lock(
    thread: &mut Thread,
    condition: Ptr<u32>,
    lock: Ptr,
    timeout: Ptr<i64>,
    flags: u32,
) -> Result<Status> {
    let deadline = nt_deadline(thread, timeout)?;
    sleep(thread, condition, lock, slim_steps(flags), deadline).map(status_of)
}
