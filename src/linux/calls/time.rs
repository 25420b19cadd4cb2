//! Clocks, sleeping, and the calls that set timers.

use std::time::Duration;

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};

use crate::guest_struct;
use crate::linux::abi::{
    Abort, Errno, Fd, Flags, Outcome, Ptr, SignedWord, Time, Timespec, Timespec64, Timeval, Word, c, require,
};
use crate::linux::files::OpenFile;
use crate::linux::signal::{Notification, Schedule, Signal, TimeBase, Timer, TimerId};
use crate::linux::task::Task;

calls! {
    time; gettimeofday;
    clock_gettime = clock_gettime::<Timespec>, partial "No processor clocks of other threads or processes.";
    clock_gettime64 = clock_gettime::<Timespec64>, partial "As `clock_gettime`.";
    clock_getres = clock_getres::<Timespec>; clock_getres_time64 = clock_getres::<Timespec64>;
    nanosleep; clock_nanosleep = clock_nanosleep::<Timespec>; clock_nanosleep_time64 = clock_nanosleep::<Timespec64>;
    alarm; setitimer, partial "`ITIMER_VIRTUAL` also counts system time."; getitimer;
    timer_create, partial "No timers on a thread's processor clock."; timer_delete; timer_getoverrun;
    timer_settime = timer_settime::<Timespec>; timer_settime64 = timer_settime::<Timespec64>;
    timer_gettime = timer_gettime::<Timespec>; timer_gettime64 = timer_gettime::<Timespec64>;
    timerfd_create, partial "Follows the host's clock even in deterministic mode.";
    timerfd_settime = timerfd_settime::<Timespec>; timerfd_settime64 = timerfd_settime::<Timespec64>;
    timerfd_gettime = timerfd_gettime::<Timespec>; timerfd_gettime64 = timerfd_gettime::<Timespec64>;
}

/// POSIX timers that one process may have.
const MAX_TIMERS: u32 = 4096;

guest_struct! {
    /// The start of `struct sigevent`.
    struct TimerEvent { value: Word, signal: i32, how: u32, thread: i32 }
}

fn time_base(task: &Task, clock: i32) -> Result<TimeBase, Errno> {
    /// In a negative clock id, whose upper bits are the complement of a process's or thread's id.
    const PER_THREAD: i32 = 4;
    match (clock as u32, !(clock >> 3)) {
        (c::CLOCK_REALTIME | c::CLOCK_REALTIME_COARSE | c::CLOCK_TAI, _) => Ok(TimeBase::Real),
        (c::CLOCK_MONOTONIC | c::CLOCK_MONOTONIC_RAW | c::CLOCK_MONOTONIC_COARSE | c::CLOCK_BOOTTIME, _) => {
            Ok(TimeBase::Monotonic)
        }
        (c::CLOCK_PROCESS_CPUTIME_ID, _) => Ok(TimeBase::Process),
        (c::CLOCK_THREAD_CPUTIME_ID, _) => Ok(TimeBase::Thread),
        (_, id) if clock & PER_THREAD != 0 && (id == 0 || id == task.tid) => Ok(TimeBase::Thread),
        (_, id) if clock & PER_THREAD == 0 && (id == 0 || id == task.process.pid()) => Ok(TimeBase::Process),
        _ => Err(Errno::INVAL),
    }
}

fn time(task: &mut Task, result: Ptr<SignedWord>) -> Outcome {
    let seconds = task.clock().real().as_secs();
    task.put_optional(result, SignedWord(seconds as i64))?;
    Ok(seconds)
}

fn gettimeofday(task: &mut Task, time: Ptr<Timeval>, zone: Ptr<[i32; 2]>) -> Outcome<()> {
    task.put_optional(time, Timeval::of(task.clock().real()))?;
    task.put_optional(zone, [0; 2])
}

fn clock_gettime<T: Time>(task: &mut Task, clock: i32, time: Ptr<T>) -> Outcome<()> {
    task.put(time, T::of(time_base(task, clock)?.now(task.clock())))
}

fn clock_getres<T: Time>(task: &mut Task, clock: i32, resolution: Ptr<T>) -> Outcome<()> {
    time_base(task, clock)?;
    task.put_optional(resolution, T::of(Duration::from_nanos(1)))
}

fn nanosleep(task: &mut Task, time: Ptr<Timespec>, remaining: Ptr<Timespec>) -> Outcome<()> {
    clock_nanosleep(task, c::CLOCK_MONOTONIC as i32, Flags::NONE, time, remaining)
}

fn clock_nanosleep<T: Time>(task: &mut Task, clock: i32, flags: Flags, time: Ptr<T>, remaining: Ptr<T>) -> Outcome<()> {
    let (base, time, is_absolute) = (time_base(task, clock)?, task.get(time)?.duration()?, flags.has(c::TIMER_ABSTIME));
    require(base != TimeBase::Thread, Errno::INVAL)?;
    let end = if is_absolute { time } else { base.now(task.clock()).saturating_add(time) };
    while base.now(task.clock()) < end {
        match task.park(Some(base.deadline(task.clock(), end))) {
            Err(Abort::Interrupted) => {
                if !is_absolute {
                    task.put_optional(remaining, T::of(end.saturating_sub(base.now(task.clock()))))?;
                }
                return Err(Errno::INTR.into());
            }
            other => other?,
        };
    }
    Ok(())
}

impl Schedule {
    fn read<T: Time>([period, remaining]: [T; 2]) -> Result<Self, Errno> {
        Ok(Self { period: period.duration()?, remaining: remaining.duration()? })
    }

    fn to_guest<T: Time>(self) -> [T; 2] {
        [self.period, self.remaining].map(T::of)
    }
}

fn interval_timer(task: &Task, which: u32) -> Result<TimerId, Errno> {
    let (base, signal) = match which {
        c::ITIMER_REAL => (TimeBase::Monotonic, c::SIGALRM),
        c::ITIMER_VIRTUAL => (TimeBase::Process, c::SIGVTALRM),
        c::ITIMER_PROF => (TimeBase::Process, c::SIGPROF),
        _ => return Err(Errno::INVAL),
    };
    let (id, notification) =
        (TimerId::Interval(which), Notification { signal: Signal::known(signal), value: 0, thread: None });
    task.process.timers.lock().by_id.entry(id).or_insert_with(|| Timer::new(base, Some(notification)));
    Ok(id)
}

fn with_timer<T>(task: &Task, id: TimerId, look: impl FnOnce(&Timer) -> T) -> Result<T, Errno> {
    task.process.timers.lock().by_id.get(&id).map(look).ok_or(Errno::INVAL)
}

fn alarm(task: &mut Task, seconds: u32) -> Outcome {
    let schedule = Schedule { period: Duration::ZERO, remaining: Duration::from_secs(seconds.into()) };
    let left = task.set_timer(interval_timer(task, c::ITIMER_REAL)?, schedule)?.remaining;
    Ok(left.saturating_add(Duration::from_millis(500)).as_secs().max((!left.is_zero()).into()))
}

fn setitimer(task: &mut Task, which: u32, new: Ptr<[Timeval; 2]>, old: Ptr<[Timeval; 2]>) -> Outcome<()> {
    let schedule = task.get_optional(new)?.map(Schedule::read).transpose()?.unwrap_or_default();
    task.put_optional(old, task.set_timer(interval_timer(task, which)?, schedule)?.to_guest())
}

fn getitimer(task: &mut Task, which: u32, current: Ptr<[Timeval; 2]>) -> Outcome<()> {
    task.put(current, with_timer(task, interval_timer(task, which)?, |timer| timer.schedule(task.clock()))?.to_guest())
}

fn timer_create(task: &mut Task, clock: i32, event: Ptr<TimerEvent>, result: Ptr<u32>) -> Outcome<()> {
    let (base, event) = (time_base(task, clock)?, task.get_optional(event)?);
    require(base != TimeBase::Thread, Errno::NOTSUP)?;
    let mut timers = task.process.timers.lock();
    let id = (0..MAX_TIMERS).find(|&id| !timers.by_id.contains_key(&TimerId::Posix(id))).ok_or(Errno::AGAIN)?;
    let event = event.unwrap_or(TimerEvent {
        value: Word(id.into()),
        signal: c::SIGALRM as i32,
        how: c::SIGEV_SIGNAL,
        thread: 0,
    });
    let notify =
        |thread| Signal::new(event.signal).map(|signal| Some(Notification { signal, value: event.value.0, thread }));
    let notification = match event.how {
        c::SIGEV_NONE => None,
        c::SIGEV_SIGNAL | c::SIGEV_THREAD => notify(None)?,
        c::SIGEV_THREAD_ID if task.process.signals.lock().threads.contains_key(&event.thread) => {
            notify(Some(event.thread))?
        }
        _ => return Err(Errno::INVAL.into()),
    };
    task.put(result, id)?;
    timers.by_id.insert(TimerId::Posix(id), Timer::new(base, notification));
    Ok(())
}

fn timer_delete(task: &mut Task, id: u32) -> Outcome<()> {
    Ok(task.process.timers.lock().by_id.remove(&TimerId::Posix(id)).map(drop).ok_or(Errno::INVAL)?)
}

fn timer_getoverrun(task: &mut Task, id: u32) -> Outcome {
    Ok(with_timer(task, TimerId::Posix(id), |timer| timer.overruns.into())?)
}

fn timer_settime<T: Time>(task: &mut Task, id: u32, flags: Flags, new: Ptr<[T; 2]>, old: Ptr<[T; 2]>) -> Outcome<()> {
    let (id, mut schedule) = (TimerId::Posix(id), Schedule::read(task.get(new)?)?);
    if flags.has(c::TIMER_ABSTIME) && !schedule.remaining.is_zero() {
        let now = with_timer(task, id, |timer| timer.base.now(task.clock()))?;
        schedule.remaining = schedule.remaining.saturating_sub(now).max(Duration::from_nanos(1));
    }
    task.put_optional(old, task.set_timer(id, schedule)?.to_guest())
}

fn timer_gettime<T: Time>(task: &mut Task, id: u32, current: Ptr<[T; 2]>) -> Outcome<()> {
    task.put(current, with_timer(task, TimerId::Posix(id), |timer| timer.schedule(task.clock()))?.to_guest())
}

fn timerfd_create(task: &mut Task, clock: u32, flags: Flags) -> Outcome {
    let clock = match clock {
        c::CLOCK_REALTIME => TimerfdClockId::Realtime,
        c::CLOCK_MONOTONIC | c::CLOCK_BOOTTIME => TimerfdClockId::Monotonic,
        _ => return Err(Errno::INVAL.into()),
    };
    let timer = rustix::time::timerfd_create(clock, TimerfdFlags::from_bits_retain(flags.0) | TimerfdFlags::CLOEXEC)?;
    task.install(OpenFile::anonymous(timer), flags.has(c::TFD_CLOEXEC))
}

fn from_host<T: Time>(setting: Itimerspec) -> [T; 2] {
    [setting.it_interval, setting.it_value].map(|time| T::from_parts(time.tv_sec, time.tv_nsec))
}

fn timerfd_settime<T: Time>(task: &mut Task, fd: Fd, flags: Flags, new: Ptr<[T; 2]>, old: Ptr<[T; 2]>) -> Outcome<()> {
    let ([it_interval, it_value], flags) =
        (task.get(new)?.map(|time| time.to_host()), TimerfdTimerFlags::from_bits_retain(flags.0));
    task.put_optional(
        old,
        from_host(rustix::time::timerfd_settime(&*task.file(fd)?, flags, &Itimerspec { it_interval, it_value })?),
    )
}

fn timerfd_gettime<T: Time>(task: &mut Task, fd: Fd, current: Ptr<[T; 2]>) -> Outcome<()> {
    task.put(current, from_host(rustix::time::timerfd_gettime(&*task.file(fd)?)?))
}
