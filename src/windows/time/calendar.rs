//! Converting between ticks, calendar fields and MS-DOS dates.

use jiff::civil::{Date, DateTime, date};
use jiff::{SignedDuration, Span};

use super::{FileTime, TICKS_PER_SECOND};
use crate::guest_struct;
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, Result, Success, exports};
use crate::windows::codes::Error;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    CompareFileTime = compare;
    DosDateTimeToFileTime = dos_to_file_time;
    FileTimeToDosDateTime = file_time_to_dos;
    FileTimeToSystemTime = file_time_to_system_time;
    SystemTimeToFileTime = system_time_to_file_time;
};

const EPOCH: Date = date(1601, 1, 1);
const LAST_YEAR: u16 = 30827;
const DOS_EPOCH_YEAR: u16 = 1980;
/// The calendar repeats every 400 years, weekdays included. That reaches past the years that jiff knows.
const CYCLE_YEARS: u16 = 400;
const CYCLE_TICKS: u64 = 146_097 * 86_400 * TICKS_PER_SECOND;
const NANOSECONDS_PER_MILLISECOND: i32 = 1_000_000;

guest_struct! {
    #[derive(Copy, PartialEq, Eq)]
    pub struct SystemTime {
        pub year: u16,
        pub month: u16,
        /// Sunday is 0.
        pub weekday: u16,
        pub day: u16,
        pub hour: u16,
        pub minute: u16,
        pub second: u16,
        pub millisecond: u16,
    }
}

impl From<DateTime> for SystemTime {
    fn from(time: DateTime) -> Self {
        Self {
            year: time.year() as u16,
            month: time.month() as u16,
            weekday: time.weekday().to_sunday_zero_offset() as u16,
            day: time.day() as u16,
            hour: time.hour() as u16,
            minute: time.minute() as u16,
            second: time.second() as u16,
            millisecond: time.millisecond() as u16,
        }
    }
}

impl TryFrom<FileTime> for SystemTime {
    type Error = Error;

    fn try_from(time: FileTime) -> Result<Self, Error> {
        i64::try_from(time.0).map_err(|_| Error::INVALID_PARAMETER)?;
        let fields = Self::from(DateTime::from(EPOCH).saturating_add(FileTime(time.0 % CYCLE_TICKS).as_duration()));
        Ok(Self { year: fields.year + (time.0 / CYCLE_TICKS) as u16 * CYCLE_YEARS, ..fields })
    }
}

impl TryFrom<SystemTime> for FileTime {
    type Error = Error;

    fn try_from(time: SystemTime) -> Result<Self, Error> {
        let convert = || {
            let years = time.year.checked_sub(EPOCH.year() as u16).filter(|_| time.year <= LAST_YEAR)?;
            let [month, day, hour, minute, second] =
                [time.month, time.day, time.hour, time.minute, time.second].map(|field| field.try_into().unwrap_or(-1));
            let year = EPOCH.year() + (years % CYCLE_YEARS) as i16;
            let nanosecond = i32::from(time.millisecond).saturating_mul(NANOSECONDS_PER_MILLISECOND);
            let in_cycle = DateTime::new(year, month, day, hour, minute, second, nanosecond).ok()?;
            let elapsed: SignedDuration = in_cycle.duration_since(EPOCH.into());
            Some(Self::from_duration(elapsed.unsigned_abs()).0 + u64::from(years / CYCLE_YEARS) * CYCLE_TICKS)
        };
        convert().map(Self).ok_or(Error::INVALID_PARAMETER)
    }
}

impl SystemTime {
    /// The date in `year` that a time zone's rule names: with no year of its own, `day` counts weekdays, 5 being the last.
    pub(super) fn rule_in(self, year: u16) -> Option<Self> {
        if self.year != 0 {
            return Some(self);
        }
        let first = Date::new(year.try_into().ok()?, self.month.try_into().ok()?, 1).ok()?;
        let to_weekday = (i64::from(self.weekday) - i64::from(first.weekday().to_sunday_zero_offset())).rem_euclid(7);
        let week = |week: i64| first.checked_add(Span::new().days(to_weekday + 7 * week)).ok();
        let day = (0..self.day.min(5).into()).rev().filter_map(week).find(|day| day.month() == first.month())?;
        Some(Self { year, day: day.day() as u16, ..self })
    }
}

fn file_time_to_system_time(thread: &mut Thread, from: Ptr<FileTime>, to: Ptr<SystemTime>) -> Result<Success> {
    to.write(thread.memory(), from.read(thread.memory())?.try_into()?)?;
    Ok(Success)
}

fn system_time_to_file_time(thread: &mut Thread, from: Ptr<SystemTime>, to: Ptr<FileTime>) -> Result<Success> {
    to.write(thread.memory(), from.read(thread.memory())?.try_into()?)?;
    Ok(Success)
}

fn compare(thread: &mut Thread, first: Ptr<FileTime>, second: Ptr<FileTime>) -> Result<i32> {
    Ok(first.read(thread.memory())?.cmp(&second.read(thread.memory())?) as i32)
}

fn dos_to_file_time(thread: &mut Thread, date: u16, time: u16, to: Ptr<FileTime>) -> Result<Success> {
    let (year, month, day) = (DOS_EPOCH_YEAR + (date >> 9), date >> 5 & 0xf, date & 0x1f);
    let (hour, minute, second) = (time >> 11, time >> 5 & 0x3f, (time & 0x1f) * 2);
    let fields = SystemTime { year, month, weekday: 0, day, hour, minute, second, millisecond: 0 };
    to.write(thread.memory(), fields.try_into()?)?;
    Ok(Success)
}

fn file_time_to_dos(thread: &mut Thread, from: Ptr<FileTime>, date: Ptr<u16>, time: Ptr<u16>) -> Result<Success> {
    let fields = SystemTime::try_from(from.read(thread.memory())?)?;
    let years = fields.year.checked_sub(DOS_EPOCH_YEAR).filter(|&years| years < 128).ok_or(Error::INVALID_PARAMETER)?;
    date.write_optional(thread.memory(), years << 9 | fields.month << 5 | fields.day)?;
    time.write_optional(thread.memory(), fields.hour << 11 | fields.minute << 5 | (fields.second / 2))?;
    Ok(Success)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn whole_milliseconds_survive_the_calendar(milliseconds in 0..922_000_000_000_000u64) {
            let time = FileTime(milliseconds * 10_000);
            prop_assert_eq!(SystemTime::try_from(time).and_then(FileTime::try_from), Ok(time));
        }
    }
}
