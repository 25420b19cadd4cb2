//! Reading the clocks.

use super::{NATIVE, Record, time_size, zone};
use crate::memory::{Ptr, SignedWord};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::crt::errors::{Code, DONE, require};
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::{CRT, MSVCRT, UCRT};

pub const FAMILIES: [Family; 3] = [
    exports! { cdecl in CRT:
        clock = clock;
        _time32 = time<4>;
        _time64 = time<8>;
        _difftime32 = difference<i32>;
        _difftime64 = difference<i64>;
        _ftime32 = time_and_zone<4>;
        _ftime64 = time_and_zone<8>;
        _ftime32_s = time_and_zone<4>;
        _ftime64_s = time_and_zone<8>;
    },
    exports! { cdecl in MSVCRT:
        time = time<NATIVE>;
        difftime = native_difference;
        _ftime = time_and_zone<NATIVE>;
    },
    exports! { cdecl in UCRT:
        _timespec32_get = precise_time<4>;
        _timespec64_get = precise_time<8>;
    },
];

pub fn now(thread: &Thread) -> i64 {
    thread.machine.world.clock.real().as_secs() as i64
}

/// On Windows this is wall-clock time, in milliseconds.
fn clock(thread: &mut Thread) -> Result<i32> {
    let started = Crt::of(thread)?.settings.started.get();
    Ok(i32::try_from(thread.machine.world.clock.monotonic().as_millis() as u64 - started).unwrap_or(-1))
}

fn time<const BYTES: u64>(thread: &mut Thread, out: Ptr) -> Result<i64> {
    let now = now(thread);
    if !out.is_null() {
        Record::default().field(now, time_size(thread, BYTES)).write(thread, out)?;
    }
    Ok(now)
}

fn difference<T: Into<i64>>(_: &mut Thread, later: T, earlier: T) -> Result<f64> {
    Ok(later.into().wrapping_sub(earlier.into()) as f64)
}

fn native_difference(thread: &mut Thread, later: SignedWord, earlier: SignedWord) -> Result<f64> {
    difference(thread, later.0, earlier.0)
}

/// `struct _timeb`.
fn time_and_zone<const BYTES: u64>(thread: &mut Thread, out: Ptr) -> Result<Code> {
    require(thread, !out.is_null())?;
    let (now, zone) = (thread.machine.world.clock.real(), zone::current(thread)?);
    let time =
        Record::default().field(now.as_secs() as i64, time_size(thread, BYTES)).field(now.subsec_millis().into(), 2);
    time.field((zone.seconds_west / 60).into(), 2)
        .field(zone.local(now.as_secs() as i64).is_dst.into(), 2)
        .write(thread, out)?;
    DONE
}

fn precise_time<const BYTES: u64>(thread: &mut Thread, out: Ptr, base: i32) -> Result<i32> {
    const TIME_UTC: i32 = 1;
    require(thread, !out.is_null())?;
    if base != TIME_UTC {
        return Ok(0);
    }
    let now = thread.machine.world.clock.real();
    Record::default().field(now.as_secs() as i64, BYTES).field(now.subsec_nanos().into(), 4).write(thread, out)?;
    Ok(base)
}
