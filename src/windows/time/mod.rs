//! Clocks, the calendar and time zones.

mod calendar;
mod clocks;
mod shared_data;
mod zone;

use std::time::Duration;

pub use calendar::SystemTime;
pub use shared_data::keep_shared_clocks;
pub use zone::{local_now, zone, zone_names};

use super::Thread;
use super::api::Family;
use crate::memory::{Value, Width};

pub const FAMILIES: &[Family] = &[calendar::FAMILY, clocks::WIN32, clocks::NATIVE, zone::FAMILY];

const TICKS_PER_SECOND: u64 = 10_000_000;
const NANOSECONDS_PER_TICK: u64 = 100;

/// A count of 100 ns ticks: since 1601 if it is a point in time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileTime(pub u64);

impl FileTime {
    pub const UNIX_EPOCH: Self = Self(11_644_473_600 * TICKS_PER_SECOND);

    pub fn from_duration(duration: Duration) -> Self {
        let ticks = duration.as_secs().saturating_mul(TICKS_PER_SECOND);
        Self(ticks.saturating_add(u64::from(duration.subsec_nanos()) / NANOSECONDS_PER_TICK))
    }

    pub fn as_duration(self) -> Duration {
        Duration::new(self.0 / TICKS_PER_SECOND, (self.0 % TICKS_PER_SECOND * NANOSECONDS_PER_TICK) as u32)
    }

    pub fn from_unix(since_1970: Duration) -> Self {
        Self(Self::from_duration(since_1970).0.saturating_add(Self::UNIX_EPOCH.0))
    }
}

/// `FILETIME` is two 32-bit halves, and so has their alignment.
impl Value for FileTime {
    fn size(width: Width) -> u64 {
        u64::size(width)
    }

    fn alignment(width: Width) -> u64 {
        u32::alignment(width)
    }

    fn decode(bytes: &[u8], width: Width) -> Self {
        Self(u64::decode(bytes, width))
    }

    fn encode(&self, bytes: &mut [u8], width: Width) {
        self.0.encode(bytes, width);
    }
}

pub fn now(thread: &Thread) -> FileTime {
    FileTime::from_unix(thread.machine.world.clock.real())
}
