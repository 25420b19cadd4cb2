//! Waiting for kernel objects, and sleeping.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::{objects, timer};
use crate::machine::Wake;
use crate::memory::Ptr;
use crate::windows::api::{Family, KERNEL32, NTDLL, Or, Result, Task, exports};
use crate::windows::codes::Status;
use crate::windows::object::{Handle, Object, Wait, access};
use crate::windows::time::{self, FileTime};
use crate::windows::{Thread, thread};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    SignalObjectAndWait = signal_and_wait;
    Sleep = sleep;
    SleepEx = sleep_ex;
    SwitchToThread = switch_to_thread;
    WaitForMultipleObjects = wait_for_multiple;
    WaitForMultipleObjectsEx = wait_for_multiple_ex;
    WaitForSingleObject = wait_for_single;
    WaitForSingleObjectEx = wait_for_single_ex;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtDelayExecution = nt_delay_execution;
    NtWaitForMultipleObjects = nt_wait_for_multiple;
    NtWaitForSingleObject = nt_wait_for_single;
    NtYieldExecution = nt_yield_execution;
};

pub const INFINITE: u32 = u32::MAX;
const MAXIMUM_WAIT_OBJECTS: u32 = 64;

type Objects = SmallVec<[Arc<dyn Object>; 4]>;
type Outcome = Or<u32, -1>;

/// When a Win32 timeout ends, on the monotonic clock.
pub fn deadline(thread: &Thread, milliseconds: u32) -> Option<Duration> {
    match milliseconds {
        INFINITE => None,
        0 => Some(Duration::ZERO),
        _ => Some(thread.machine.world.clock.deadline_in(Duration::from_millis(milliseconds.into()))),
    }
}

/// An NT timeout counts 100 ns units: from now if it is negative, and from 1601 otherwise.
pub fn deadline_from_nt(thread: &Thread, timeout: i64) -> Duration {
    let ticks = u64::try_from(timeout).map_or(timeout.unsigned_abs(), |at| at.saturating_sub(time::now(thread).0));
    thread.machine.world.clock.deadline_in(FileTime(ticks).as_duration())
}

/// A null pointer means for ever.
pub fn nt_deadline(thread: &Thread, timeout: Ptr<i64>) -> Result<Option<Duration>> {
    Ok(timeout.read_optional(thread.memory())?.map(|timeout| deadline_from_nt(thread, timeout)))
}

/// Sleeps once, letting the thread be suspended or terminated. Returns false if the deadline has passed.
pub fn park(thread: &mut Thread, deadline: Option<Duration>) -> Result<bool> {
    let wake = thread.park(deadline)?;
    if wake == Wake::Interrupted {
        thread::on_interrupt(thread)?;
    }
    Ok(wake != Wake::TimedOut)
}

/// Calls `poll` whenever the thread is woken, until it has a result; its error is a time to call it again.
/// The wait may end with `TIMEOUT` or `USER_APC` instead.
pub(super) fn wait_loop<T>(
    thread: &mut Thread,
    deadline: Option<Duration>,
    alertable: bool,
    mut poll: impl FnMut(&Thread) -> Result<T, Option<Duration>>,
) -> Result<Result<T, Status>> {
    loop {
        // Read first, so that whatever is due by the deadline is seen by the last poll.
        let expired = deadline.is_some_and(|end| end.is_zero() || end <= thread.machine.world.clock.monotonic());
        let again = match poll(thread) {
            Ok(result) => return Ok(Ok(result)),
            Err(again) => again,
        };
        let timer_due = if alertable { timer::queue_due_routines(thread) } else { None };
        if alertable && thread::current(thread).has_apcs() {
            return Ok(Err(Status::USER_APC));
        }
        if expired {
            return Ok(Err(Status::TIMEOUT));
        }
        park(thread, [deadline, again, timer_due].into_iter().flatten().min())?;
    }
}

/// Returns the index of the object that ended the wait, plus `ABANDONED` if it is an abandoned mutex, or `TIMEOUT`,
/// or `USER_APC`, after which the caller must [`run_apcs`](thread::run_apcs).
pub fn wait_for(
    thread: &mut Thread,
    objects: &[Arc<dyn Object>],
    all: bool,
    deadline: Option<Duration>,
    alertable: bool,
) -> Result<Status> {
    let signals: Option<SmallVec<[_; 4]>> = objects.iter().map(|object| object.signal()).collect();
    let signals = signals.ok_or(Status::OBJECT_TYPE_MISMATCH)?;
    let mut wait = Wait::new(&thread.handle, &signals, all)?;
    let ended = wait_loop(thread, deadline, alertable, |thread| {
        let clock = &thread.machine.world.clock;
        let again = objects.iter().filter_map(|object| object.refresh()).min().map(|pause| clock.deadline_in(pause));
        wait.poll(clock).map_err(|due| due.into_iter().chain(again).min())
    });
    // Even a thread that is being terminated may have been handed a mutex, which it must then abandon.
    let status = wait.give_up(ended.as_ref().map_or(Status::TIMEOUT, |ended| ended.unwrap_or_else(|status| status)));
    if let Some(object) = objects.get((status.0 & !Status::ABANDONED.0) as usize).filter(|_| status != Status::USER_APC)
    {
        objects::note_acquired(thread, if all { objects } else { std::slice::from_ref(object) });
    }
    ended.map(|_| status)
}

async fn wait_alertably(
    task: &mut Task,
    objects: &[Arc<dyn Object>],
    all: bool,
    deadline: Option<Duration>,
    alertable: bool,
) -> Result<Status> {
    let status = wait_for(task, objects, all, deadline, alertable)?;
    if status == Status::USER_APC {
        thread::run_apcs(task).await?;
    }
    Ok(status)
}

fn awaited(thread: &Thread, handle: Handle) -> Result<Arc<dyn Object>> {
    thread.any_object_with(handle, access::SYNCHRONIZE)
}

pub fn read_objects(thread: &Thread, count: u32, handles: Ptr<Handle>) -> Result<Objects> {
    if !(1..=MAXIMUM_WAIT_OBJECTS).contains(&count) {
        return Err(Status::INVALID_PARAMETER_1.into());
    }
    (0..count.into()).map(|index| awaited(thread, handles.at(index, thread.width()).read(thread.memory())?)).collect()
}

fn wait_for_single(thread: &mut Thread, handle: Handle, milliseconds: u32) -> Result<Outcome> {
    let (object, deadline) = (awaited(thread, handle)?, deadline(thread, milliseconds));
    Ok(Or(wait_for(thread, &[object], false, deadline, false)?.0))
}

async fn wait_for_single_ex(task: &mut Task, handle: Handle, milliseconds: u32, alertable: bool) -> Result<Outcome> {
    let (object, deadline) = (awaited(task, handle)?, deadline(task, milliseconds));
    Ok(Or(wait_alertably(task, &[object], false, deadline, alertable).await?.0))
}

async fn wait_for_multiple(task: &mut Task, count: u32, handles: Ptr<Handle>, all: bool, ms: u32) -> Result<Outcome> {
    wait_for_multiple_ex(task, count, handles, all, ms, false).await
}

pub async fn wait_for_multiple_ex(
    task: &mut Task,
    count: u32,
    handles: Ptr<Handle>,
    all: bool,
    milliseconds: u32,
    alertable: bool,
) -> Result<Outcome> {
    let (objects, deadline) = (read_objects(task, count, handles)?, deadline(task, milliseconds));
    Ok(Or(wait_alertably(task, &objects, all, deadline, alertable).await?.0))
}

async fn signal_and_wait(task: &mut Task, signal: Handle, wait: Handle, ms: u32, alertable: bool) -> Result<Outcome> {
    awaited(task, wait)?;
    objects::signal_any(task, signal)?;
    wait_for_single_ex(task, wait, ms, alertable).await
}

async fn nt_wait_for_single(task: &mut Task, handle: Handle, alertable: u8, timeout: Ptr<i64>) -> Result<Status> {
    let (object, deadline) = (awaited(task, handle)?, nt_deadline(task, timeout)?);
    wait_alertably(task, &[object], false, deadline, alertable != 0).await
}

async fn nt_wait_for_multiple(
    task: &mut Task,
    count: u32,
    handles: Ptr<Handle>,
    any: bool,
    alertable: u8,
    timeout: Ptr<i64>,
) -> Result<Status> {
    let (objects, deadline) = (read_objects(task, count, handles)?, nt_deadline(task, timeout)?);
    wait_alertably(task, &objects, !any, deadline, alertable != 0).await
}

async fn delay(task: &mut Task, deadline: Option<Duration>, alertable: bool) -> Result<Status> {
    if deadline.is_some_and(|end| end <= task.machine.world.clock.monotonic()) {
        task.yield_now();
    }
    let status = wait_alertably(task, &[], false, deadline, alertable).await?;
    Ok(if status == Status::TIMEOUT { Status::SUCCESS } else { status })
}

async fn sleep(task: &mut Task, milliseconds: u32) -> Result<()> {
    sleep_ex(task, milliseconds, false).await.map(drop)
}

async fn sleep_ex(task: &mut Task, milliseconds: u32, alertable: bool) -> Result<u32> {
    let deadline = deadline(task, milliseconds);
    Ok(delay(task, deadline, alertable).await?.0)
}

async fn nt_delay_execution(task: &mut Task, alertable: u8, timeout: Ptr<i64>) -> Result<Status> {
    let deadline = nt_deadline(task, timeout)?;
    delay(task, deadline, alertable != 0).await
}

fn switch_to_thread(thread: &mut Thread) -> Result<bool> {
    thread.yield_now();
    Ok(true)
}

fn nt_yield_execution(thread: &mut Thread) -> Result<Status> {
    switch_to_thread(thread).map(|_| Status::SUCCESS)
}
