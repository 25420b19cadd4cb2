//! Time, which in deterministic mode is made of instructions.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A deterministic run starts at 2020-01-01 00:00 UTC, an hour after boot.
const DETERMINISTIC_BOOT: Duration = Duration::from_secs(1_577_836_800 - 3600);
const DETERMINISTIC_UPTIME: Duration = Duration::from_secs(3600);

pub struct Clock {
    /// Nanoseconds since boot, in deterministic mode.
    simulated: Option<AtomicU64>,
}

impl Clock {
    pub(super) fn new(deterministic: bool) -> Self {
        Self { simulated: deterministic.then(|| AtomicU64::new(DETERMINISTIC_UPTIME.as_nanos() as u64)) }
    }

    /// Time since boot. Deadlines are on this scale.
    pub fn monotonic(&self) -> Duration {
        self.read(ClockId::Monotonic, |uptime| uptime)
    }

    /// Time since 1970.
    pub fn real(&self) -> Duration {
        self.read(ClockId::Realtime, |uptime| DETERMINISTIC_BOOT + uptime)
    }

    pub fn process_time(&self) -> Duration {
        self.read(ClockId::ProcessCPUTime, |uptime| uptime - DETERMINISTIC_UPTIME)
    }

    /// The processor time of the calling thread.
    pub fn thread_time(&self) -> Duration {
        self.read(ClockId::ThreadCPUTime, |uptime| uptime - DETERMINISTIC_UPTIME)
    }

    pub fn deadline_in(&self, wait: Duration) -> Duration {
        self.monotonic().saturating_add(wait)
    }

    fn read(&self, id: ClockId, from_uptime: impl Fn(Duration) -> Duration) -> Duration {
        match &self.simulated {
            Some(now) => from_uptime(Duration::from_nanos(now.load(Ordering::Relaxed))),
            None => clock_gettime(id).try_into().unwrap_or_default(),
        }
    }

    /// One instruction takes a nanosecond.
    pub(super) fn count(&self, instructions: u64) {
        if let Some(now) = &self.simulated {
            now.fetch_add(instructions, Ordering::Relaxed);
        }
    }

    pub(super) fn skip_to(&self, time: Duration) {
        if let Some(now) = &self.simulated {
            now.fetch_max(time.as_nanos().min(i64::MAX as u128) as u64, Ordering::Relaxed);
        }
    }
}
