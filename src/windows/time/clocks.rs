//! Reading the clocks.

use super::{FileTime, SystemTime, TICKS_PER_SECOND, local_now, now};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::Handle;
use crate::windows::system::processor_count;

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetLocalTime = get_local_time;
    GetSystemTime = get_system_time;
    GetSystemTimeAdjustment = get_adjustment;
    GetSystemTimeAsFileTime = get_file_time;
    GetSystemTimePreciseAsFileTime = get_file_time;
    GetSystemTimes = get_system_times, partial("counts only the guest's own processor time as busy");
    GetTickCount = get_tick_count;
    GetTickCount64 = get_tick_count_64;
    QueryInterruptTime = query_counter;
    QueryInterruptTimePrecise = query_counter;
    QueryPerformanceCounter = query_counter;
    QueryPerformanceFrequency = query_frequency;
    QueryProcessCycleTime = query_cycle_time<false>, partial("a cycle is a nanosecond of the caller's time");
    QueryThreadCycleTime = query_cycle_time<true>, partial("a cycle is a nanosecond of the caller's time");
    QueryUnbiasedInterruptTime = query_counter;
    QueryUnbiasedInterruptTimePrecise = query_counter;
    SetLocalTime = refuse_to_set;
    SetSystemTime = refuse_to_set;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtQueryPerformanceCounter = nt_query_counter;
    NtQuerySystemTime = nt_query_system_time;
    NtQueryTimerResolution = nt_query_resolution;
    NtSetTimerResolution = nt_set_resolution;
    RtlGetSystemTimePrecise = get_precise_time;
    RtlQueryPerformanceCounter = query_counter;
    RtlQueryPerformanceFrequency = query_frequency;
};

// Windows' coarsest and finest timer periods, in ticks. Waits here are always at least as exact as the finest.
const COARSEST_PERIOD: u32 = 156_250;
const FINEST_PERIOD: u32 = 5000;

fn uptime(thread: &Thread) -> FileTime {
    FileTime::from_duration(thread.machine.world.clock.monotonic())
}

fn get_precise_time(thread: &mut Thread) -> Result<u64> {
    Ok(now(thread).0)
}

fn get_file_time(thread: &mut Thread, time: Ptr<u64>) -> Result<()> {
    Ok(time.write(thread.memory(), now(thread).0)?)
}

fn nt_query_system_time(thread: &mut Thread, time: Ptr<u64>) -> Result<Status> {
    get_file_time(thread, time).map(|()| Status::SUCCESS)
}

fn get_system_time(thread: &mut Thread, time: Ptr<SystemTime>) -> Result<()> {
    Ok(time.write(thread.memory(), now(thread).try_into()?)?)
}

fn get_local_time(thread: &mut Thread, time: Ptr<SystemTime>) -> Result<()> {
    Ok(time.write(thread.memory(), local_now(thread).try_into()?)?)
}

fn refuse_to_set(_: &mut Thread, _time: Ptr<SystemTime>) -> Result<Success> {
    Err(Error::PRIVILEGE_NOT_HELD.into())
}

fn get_tick_count(thread: &mut Thread) -> Result<u32> {
    Ok(get_tick_count_64(thread)? as u32)
}

fn get_tick_count_64(thread: &mut Thread) -> Result<u64> {
    Ok(thread.machine.world.clock.monotonic().as_millis() as u64)
}

fn query_counter(thread: &mut Thread, counter: Ptr<u64>) -> Result<Success> {
    counter.write(thread.memory(), uptime(thread).0)?;
    Ok(Success)
}

fn query_frequency(thread: &mut Thread, frequency: Ptr<u64>) -> Result<Success> {
    frequency.write(thread.memory(), TICKS_PER_SECOND)?;
    Ok(Success)
}

fn nt_query_counter(thread: &mut Thread, counter: Ptr<u64>, frequency: Ptr<u64>) -> Result<Status> {
    frequency.write_optional(thread.memory(), TICKS_PER_SECOND)?;
    query_counter(thread, counter).map(|_| Status::SUCCESS)
}

fn query_cycle_time<const THREAD: bool>(thread: &mut Thread, handle: Handle, cycles: Ptr<u64>) -> Result<Success> {
    thread.any_object(handle)?;
    let clock = &thread.machine.world.clock;
    cycles.write(thread.memory(), if THREAD { clock.thread_time() } else { clock.process_time() }.as_nanos() as u64)?;
    Ok(Success)
}

fn get_adjustment(
    thread: &mut Thread,
    adjustment: Ptr<u32>,
    increment: Ptr<u32>,
    disabled: Ptr<u32>,
) -> Result<Success> {
    for (place, value) in [(adjustment, COARSEST_PERIOD), (increment, COARSEST_PERIOD), (disabled, 1)] {
        place.write(thread.memory(), value)?;
    }
    Ok(Success)
}

/// Kernel time includes idle time.
fn get_system_times(thread: &mut Thread, idle: Ptr<u64>, kernel: Ptr<u64>, user: Ptr<u64>) -> Result<Success> {
    let busy = FileTime::from_duration(thread.machine.world.clock.process_time()).0;
    let rest = uptime(thread).0.saturating_mul(processor_count(&thread.machine).into()).saturating_sub(busy);
    for (place, value) in [(idle, rest), (kernel, rest), (user, busy)] {
        place.write_optional(thread.memory(), value)?;
    }
    Ok(Success)
}

fn nt_query_resolution(thread: &mut Thread, coarsest: Ptr<u32>, finest: Ptr<u32>, current: Ptr<u32>) -> Result<Status> {
    coarsest.write(thread.memory(), COARSEST_PERIOD)?;
    finest.write(thread.memory(), FINEST_PERIOD)?;
    nt_set_resolution(thread, FINEST_PERIOD, 1, current)
}

fn nt_set_resolution(thread: &mut Thread, _wanted: u32, _set: u8, current: Ptr<u32>) -> Result<Status> {
    current.write(thread.memory(), FINEST_PERIOD)?;
    Ok(Status::SUCCESS)
}
