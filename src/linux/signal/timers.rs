//! Timers that raise signals: `alarm`, the interval timers and POSIX timers.
//!
//! A thread that executes no guest code keeps them. It waits like any guest thread, so deterministic mode's clock
//! drives it and `fork` can park it. A process without timers has no such thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Info, Signal};
use crate::cpu::Cpu;
use crate::linux::abi::{Outcome, c};
use crate::linux::process::Process;
use crate::linux::task::Task;
use crate::machine::{Clock, GuestThread, ThreadHandle};

/// How often, at most, the keeper looks at a clock of processor time, and a periodic timer fires.
const PROCESSOR_TICK: Duration = Duration::from_millis(1);
const SHORTEST_WAIT: Duration = Duration::from_micros(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeBase {
    Real,
    Monotonic,
    Process,
    Thread,
}

impl TimeBase {
    pub fn now(self, clock: &Clock) -> Duration {
        match self {
            Self::Real => clock.real(),
            Self::Monotonic => clock.monotonic(),
            Self::Process => clock.process_time(),
            Self::Thread => clock.thread_time(),
        }
    }

    /// The monotonic time at which this clock will show `time`, if it keeps pace.
    pub fn deadline(self, clock: &Clock, time: Duration) -> Duration {
        if self == Self::Monotonic { time } else { clock.deadline_in(time.saturating_sub(self.now(clock))) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimerId {
    /// One of the three of `setitimer`, which survive `execve`.
    Interval(u32),
    Posix(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Notification {
    pub signal: Signal,
    pub value: u64,
    pub thread: Option<i32>,
}

/// A timer's setting as the guest sees it. Nothing remaining means disarmed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    pub period: Duration,
    pub remaining: Duration,
}

#[derive(Debug)]
pub struct Timer {
    pub base: TimeBase,
    notification: Option<Notification>,
    expiry: Option<Duration>,
    period: Duration,
    /// Expiries that the latest signal stood for, beyond the first.
    pub overruns: u32,
}

impl Timer {
    pub fn new(base: TimeBase, notification: Option<Notification>) -> Self {
        Self { base, notification, expiry: None, period: Duration::ZERO, overruns: 0 }
    }

    pub fn schedule(&self, clock: &Clock) -> Schedule {
        let left = |expiry: Duration| expiry.saturating_sub(self.base.now(clock)).max(Duration::from_micros(1));
        Schedule { period: self.period, remaining: self.expiry.map(left).unwrap_or_default() }
    }

    /// Fires if it is time to. Returns how long it can be left alone.
    fn advance(&mut self, id: TimerId, process: &Process) -> Option<Duration> {
        let now = self.base.now(&process.world.clock);
        if let Some(late) = now.checked_sub(self.expiry?) {
            let missed = late.as_nanos().checked_div(self.period.as_nanos());
            let into_period = late.as_nanos().checked_rem(self.period.as_nanos());
            self.expiry =
                into_period.map(|passed| now.saturating_add(self.period) - Duration::from_nanos(passed as u64));
            self.notify(id, missed.unwrap_or(0).min(i32::MAX as u128) as u32, process);
        }
        let wait = self.expiry? - now;
        // Processor time passes faster than real time when several threads run.
        Some(if self.base == TimeBase::Process { (wait / 4).max(PROCESSOR_TICK) } else { wait.max(SHORTEST_WAIT) })
    }

    fn notify(&mut self, id: TimerId, missed: u32, process: &Process) {
        let Some(Notification { signal, value, thread }) = self.notification else { return };
        let mut signals = process.signals.lock();
        let info = match id {
            TimerId::Interval(_) => Info::from_kernel(signal),
            TimerId::Posix(id) => {
                if let Some(pending) = signals.pending_from_timer(id) {
                    self.overruns = self.overruns.saturating_add(missed + 1).min(i32::MAX as u32);
                    pending.source[1] = self.overruns;
                    return;
                }
                self.overruns = missed;
                Info { signal, code: c::SI_TIMER, source: [id, missed], value }
            }
        };
        // Its thread may have ended.
        let _ = signals.post(thread, info);
    }
}

#[derive(Default)]
pub struct Timers {
    pub by_id: BTreeMap<TimerId, Timer>,
    keeper: Option<Arc<ThreadHandle>>,
}

impl Task {
    /// Sets an existing timer, and returns its former setting.
    pub fn set_timer(&self, id: TimerId, schedule: Schedule) -> Outcome<Schedule> {
        let mut timers = self.process.timers.lock();
        let timer = timers.by_id.get_mut(&id).ok_or(rustix::io::Errno::INVAL)?;
        let (old, armed) = (timer.schedule(self.clock()), !schedule.remaining.is_zero());
        timer.expiry = armed.then(|| timer.base.now(self.clock()).saturating_add(schedule.remaining));
        timer.period = if armed { schedule.period } else { Duration::ZERO };
        if armed {
            self.wake_keeper(&mut timers)?;
        }
        Ok(old)
    }

    pub fn keep_timers_across_exec(&self) {
        let mut timers = self.process.timers.lock();
        timers.keeper = None;
        timers.by_id.retain(|id, timer| matches!(id, TimerId::Interval(_)) && timer.expiry.is_some());
        if !timers.by_id.is_empty()
            && let Err(error) = self.wake_keeper(&mut timers)
        {
            log::warn!("timers are lost: {error}");
        }
    }

    fn wake_keeper(&self, timers: &mut Timers) -> std::io::Result<()> {
        match &timers.keeper {
            Some(keeper) => keeper.wake(),
            None => {
                let (process, cpu) = (self.process.clone(), Cpu::new(self.width()));
                timers.keeper = Some(GuestThread::spawn(&self.thread.machine, 0, cpu, move |me| keep(&me, &process))?);
            }
        }
        Ok(())
    }
}

fn keep(thread: &GuestThread, process: &Process) {
    loop {
        let wait = process.timers.lock().by_id.iter_mut().filter_map(|(&id, timer)| timer.advance(id, process)).min();
        if thread.park(wait.map(|wait| process.world.clock.deadline_in(wait))).is_err() {
            return;
        }
    }
}
