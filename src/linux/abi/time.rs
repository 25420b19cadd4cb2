//! The three ways in which the kernel writes a time. Calls that exist in several forms are generic over them.

use std::time::Duration;

use super::{Errno, SignedWord, Value, require};
use crate::guest_struct;

guest_struct! {
    pub struct Timespec { seconds: SignedWord, nanoseconds: SignedWord }
    /// What i386's `_time64` calls take. The upper half of the nanoseconds is padding.
    pub struct Timespec64 { seconds: i64, nanoseconds: i32, padding: u32 }
    pub struct Timeval { seconds: SignedWord, microseconds: SignedWord }
}

pub trait Time: Value + 'static {
    /// Seconds and nanoseconds, unchecked.
    fn parts(&self) -> (i64, i64);
    fn from_parts(seconds: i64, nanoseconds: i64) -> Self;

    fn duration(&self) -> Result<Duration, Errno> {
        let (seconds, nanoseconds) = self.parts();
        require(seconds >= 0 && (0..1_000_000_000).contains(&nanoseconds), Errno::INVAL)?;
        Ok(Duration::new(seconds as u64, nanoseconds as u32))
    }

    fn of(time: Duration) -> Self {
        Self::from_parts(time.as_secs().try_into().unwrap_or(i64::MAX), time.subsec_nanos().into())
    }

    fn to_host(&self) -> rustix::time::Timespec {
        let (tv_sec, tv_nsec) = self.parts();
        rustix::time::Timespec { tv_sec, tv_nsec }
    }
}

impl Time for Timespec {
    fn parts(&self) -> (i64, i64) {
        (self.seconds.0, self.nanoseconds.0)
    }

    fn from_parts(seconds: i64, nanoseconds: i64) -> Self {
        Self { seconds: SignedWord(seconds), nanoseconds: SignedWord(nanoseconds) }
    }
}

impl Time for Timespec64 {
    fn parts(&self) -> (i64, i64) {
        (self.seconds, self.nanoseconds.into())
    }

    fn from_parts(seconds: i64, nanoseconds: i64) -> Self {
        Self { seconds, nanoseconds: nanoseconds as i32, padding: 0 }
    }
}

impl Time for Timeval {
    fn parts(&self) -> (i64, i64) {
        (self.seconds.0, self.microseconds.0.saturating_mul(1000))
    }

    fn from_parts(seconds: i64, nanoseconds: i64) -> Self {
        Self { seconds: SignedWord(seconds), microseconds: SignedWord(nanoseconds / 1000) }
    }
}
