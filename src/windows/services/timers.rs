//! winmm's clock. Waits here are always finer than a millisecond, so asking for a period changes nothing.

use crate::memory::{Ptr, Value};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};

const WINMM: &[&str] = &["winmm"];

pub const FAMILY: Family = exports! { stdcall in WINMM:
    timeBeginPeriod = check_period;
    timeEndPeriod = check_period;
    timeGetDevCaps = period_range;
    timeGetTime = milliseconds;
};

const PERIODS: [u32; 2] = [1, 1_000_000];
const NO_ERROR: u32 = 0;
const OUT_OF_RANGE: u32 = 97;

fn check_period(_: &mut Thread, period: u32) -> Result<u32> {
    Ok(if (PERIODS[0]..=PERIODS[1]).contains(&period) { NO_ERROR } else { OUT_OF_RANGE })
}

fn period_range(thread: &mut Thread, range: Ptr<[u32; 2]>, size: u32) -> Result<u32> {
    if range.is_null() || u64::from(size) < <[u32; 2]>::size(thread.width()) {
        return Ok(OUT_OF_RANGE);
    }
    range.write(thread.memory(), PERIODS)?;
    Ok(NO_ERROR)
}

fn milliseconds(thread: &mut Thread) -> Result<u32> {
    Ok(thread.machine.world.clock.monotonic().as_millis() as u32)
}
