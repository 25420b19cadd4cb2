//! Settings of processes and threads that tune what Windows does around a program: paging, power, placement and the
//! order of shutting down. None of that happens here.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{ProcessObject, ThreadObject};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, KERNEL32, Or, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::object::{Handle, Object, object_types};
use crate::windows::{Thread, system};

const NO_PAGING: &str = "has no effect on paging";
const NO_EFFECT: &str = "the setting has no effect";

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GetProcessIoCounters = io_counters, partial("I/O is not accounted");
    GetProcessMitigationPolicy = mitigation_policy, partial("none is in force");
    GetProcessPriorityBoost = flag_of<ProcessObject>, partial("always enabled");
    GetProcessShutdownParameters = get_shutdown_order;
    GetProcessWorkingSetSize = working_set_limits, partial("gives Windows' defaults, which nothing enforces");
    GetProcessWorkingSetSizeEx = working_set_limits_ex, partial("gives Windows' defaults, which nothing enforces");
    GetThreadPriorityBoost = flag_of<ThreadObject>, partial("always enabled");
    IsProcessCritical = flag_of<ProcessObject>;
    K32EmptyWorkingSet = empty_working_set, partial(NO_PAGING);
    PowerClearRequest | PowerSetRequest = change_power_request, partial("does not keep the host awake");
    PowerCreateRequest = create_power_request;
    SetProcessInformation = set_hint<ProcessObject>, partial(NO_EFFECT);
    SetProcessShutdownParameters = set_shutdown_order;
    SetProcessWorkingSetSize = set_working_set, partial(NO_PAGING);
    SetProcessWorkingSetSizeEx = set_working_set_ex, partial(NO_PAGING);
    SetThreadIdealProcessorEx = set_ideal_processor, partial(NO_EFFECT);
    SetThreadInformation = set_hint<ThreadObject>, partial(NO_EFFECT);
    WTSGetActiveConsoleSessionId = console_session;
};

pub const CONSOLE_SESSION: u32 = 1;
const DEFAULT_WORKING_SET: [u64; 2] = [200 << 10, 1380 << 10];

struct PowerRequest;

object_types!(PowerRequest);

fn check<T: Object>(thread: &Thread, handle: Handle) -> Result<Success> {
    thread.object::<T>(handle).map(|_| Success)
}

fn io_counters(thread: &mut Thread, process: Handle, counters: Ptr<[u64; 6]>) -> Result<Success> {
    counters.write(thread.memory(), system::NO_IO)?;
    check::<ProcessObject>(thread, process)
}

fn mitigation_policy(thread: &mut Thread, process: Handle, _policy: u32, buffer: Ptr, size: Word) -> Result<Success> {
    thread.memory().fill(buffer.address(), 0, size.0)?;
    check::<ProcessObject>(thread, process)
}

/// For a flag that is never set.
fn flag_of<T: Object>(thread: &mut Thread, handle: Handle, flag: Ptr<u32>) -> Result<Success> {
    flag.write(thread.memory(), 0)?;
    check::<T>(thread, handle)
}

fn set_hint<T: Object>(thread: &mut Thread, handle: Handle, _class: u32, _value: Ptr, _size: u32) -> Result<Success> {
    check::<T>(thread, handle)
}

fn set_ideal_processor(thread: &mut Thread, handle: Handle, _new: Ptr, old: Ptr<u32>) -> Result<Success> {
    old.write_optional(thread.memory(), 0)?;
    check::<ThreadObject>(thread, handle)
}

fn working_set_limits(thread: &mut Thread, process: Handle, least: Ptr<Word>, most: Ptr<Word>) -> Result<Success> {
    working_set_limits_ex(thread, process, least, most, Ptr::NULL)
}

fn working_set_limits_ex(
    thread: &mut Thread,
    process: Handle,
    least: Ptr<Word>,
    most: Ptr<Word>,
    flags: Ptr<u32>,
) -> Result<Success> {
    const BOTH_SOFT: u32 = 0xa;
    least.write(thread.memory(), Word(DEFAULT_WORKING_SET[0]))?;
    most.write(thread.memory(), Word(DEFAULT_WORKING_SET[1]))?;
    flags.write_optional(thread.memory(), BOTH_SOFT)?;
    check::<ProcessObject>(thread, process)
}

fn empty_working_set(thread: &mut Thread, process: Handle) -> Result<Success> {
    check::<ProcessObject>(thread, process)
}

fn set_working_set(thread: &mut Thread, process: Handle, _least: Word, _most: Word) -> Result<Success> {
    empty_working_set(thread, process)
}

fn set_working_set_ex(thread: &mut Thread, process: Handle, _least: Word, _most: Word, _: u32) -> Result<Success> {
    empty_working_set(thread, process)
}

fn create_power_request(thread: &mut Thread, _reason: Ptr) -> Result<Or<Handle, -1>> {
    thread.process.handles().insert(Arc::new(PowerRequest), false).map(Or)
}

fn change_power_request(thread: &mut Thread, request: Handle, _kind: u32) -> Result<Success> {
    check::<PowerRequest>(thread, request)
}

/// The level and the flags.
struct ShutdownOrder(Mutex<[u32; 2]>);

impl Default for ShutdownOrder {
    fn default() -> Self {
        const USUAL_LEVEL: u32 = 0x280;
        Self([USUAL_LEVEL, 0].into())
    }
}

fn set_shutdown_order(thread: &mut Thread, level: u32, flags: u32) -> Result<Success> {
    const HIGHEST_LEVEL: u32 = 0x4ff;
    if level > HIGHEST_LEVEL {
        return Err(Error::INVALID_PARAMETER.into());
    }
    *thread.process.state::<ShutdownOrder>().0.lock() = [level, flags];
    Ok(Success)
}

fn get_shutdown_order(thread: &mut Thread, level: Ptr<u32>, flags: Ptr<u32>) -> Result<Success> {
    let order = *thread.process.state::<ShutdownOrder>().0.lock();
    level.write(thread.memory(), order[0])?;
    flags.write(thread.memory(), order[1])?;
    Ok(Success)
}

fn console_session(_: &mut Thread) -> Result<u32> {
    Ok(CONSOLE_SESSION)
}
