//! The time zone. It is the host's, or UTC in deterministic mode, described by its rules for one year.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};

use super::{FileTime, SystemTime, TICKS_PER_SECOND, now};
use crate::guest_struct;
use crate::memory::Ptr;
use crate::windows::api::{Family, KERNEL32, Or, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::text::wide;
use crate::windows::{Process, Thread};

const NAMES: &str = "a zone other than UTC is named by its abbreviations";

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    FileTimeToLocalFileTime = shift_file_time<true>;
    GetDynamicTimeZoneInformation = get_dynamic_information, partial(NAMES);
    GetTimeZoneInformation = get_information, partial(NAMES);
    GetTimeZoneInformationForYear = get_information_for_year, partial("knows only the current zone");
    LocalFileTimeToFileTime = shift_file_time<false>;
    SystemTimeToTzSpecificLocalTime = shift_system_time<true>;
    SystemTimeToTzSpecificLocalTimeEx = shift_system_time<true>;
    TzSpecificLocalTimeToSystemTime = shift_system_time<false>;
    TzSpecificLocalTimeToSystemTimeEx = shift_system_time<false>;
};

const TICKS_PER_MINUTE: i64 = 60 * TICKS_PER_SECOND as i64;

guest_struct! {
    /// A bias is the minutes to add to local time to get UTC.
    struct ZoneInformation { bias: i32, standard: Period, daylight: Period }
    struct Period { name: [u16; 32], start: SystemTime, bias: i32 }
    struct DynamicZoneInformation { rules: ZoneInformation, key_name: [u16; 128], daylight_disabled: u8 }
}

pub fn zone(process: &Process) -> &TimeZone {
    process.state_or(|| {
        // Reading the one file is much quicker than jiff's own search, which lists the whole database.
        let configured = || TimeZone::tzif("Local", &std::fs::read("/etc/localtime").ok()?).ok();
        match std::env::var_os("TZ") {
            _ if process.machine.world.settings.deterministic => TimeZone::UTC,
            Some(_) => TimeZone::system(),
            None => configured().unwrap_or(TimeZone::UTC),
        }
    })
}

/// The names of standard and of daylight time.
pub fn zone_names(process: &Process) -> (String, String) {
    let rules = rules_for(process, this_year(process));
    let name = |period: Period| String::from_utf16_lossy(&period.name).trim_end_matches('\0').to_owned();
    (name(rules.standard), name(rules.daylight))
}

fn this_year(process: &Process) -> u16 {
    SystemTime::try_from(FileTime::from_unix(process.machine.world.clock.real())).map_or(0, |time| time.year)
}

fn padded<const N: usize>(name: &str) -> [u16; N] {
    let units = wide(name);
    std::array::from_fn(|index| units.get(index).filter(|_| index < N - 1).copied().unwrap_or(0))
}

fn bias_of(offset: Offset) -> i32 {
    -offset.seconds() / 60
}

fn rules_for(process: &Process, year: u16) -> ZoneInformation {
    let zone = zone(process);
    let new_year = Date::new(year as i16, 1, 1).and_then(|date| zone.to_timestamp(date.into()));
    let new_year = new_year.unwrap_or(Timestamp::UNIX_EPOCH);
    let changes: Vec<_> = zone
        .following(new_year)
        .take_while(|change| zone.to_datetime(change.timestamp()).year() == year as i16)
        .collect();
    let [standard, daylight] = [false, true].map(|dst| changes.iter().find(|change| change.dst().is_dst() == dst));
    let (Some(standard), Some(daylight)) = (standard, daylight) else {
        let constant = zone.to_offset_info(changes.last().map_or(new_year, |change| change.timestamp()));
        let name =
            if constant.abbreviation() == "UTC" { "Coordinated Universal Time" } else { constant.abbreviation() };
        let period = Period { name: padded(name), ..Default::default() };
        return ZoneInformation { bias: bias_of(constant.offset()), standard: period.clone(), daylight: period };
    };
    let bias = bias_of(standard.offset());
    let [standard, daylight] = [(standard, daylight), (daylight, standard)].map(|(change, before)| {
        let time = before.offset().to_datetime(change.timestamp());
        let week = if time.day() + 7 > time.days_in_month() { 5 } else { (time.day() as u16).div_ceil(7) };
        let start = SystemTime { year: 0, day: week, ..time.into() };
        Period { name: padded(change.abbreviation()), start, bias: bias_of(change.offset()) - bias }
    });
    ZoneInformation { bias, standard, daylight }
}

fn shifted(time: FileTime, minutes: i64) -> FileTime {
    FileTime(time.0.wrapping_add_signed(minutes.wrapping_mul(TICKS_PER_MINUTE)))
}

impl ZoneInformation {
    fn total_bias(&self, period: &Period) -> i64 {
        i64::from(self.bias) + i64::from(period.bias)
    }

    /// `None` if the zone has no daylight time.
    fn is_daylight(&self, time: FileTime, is_utc: bool) -> Option<bool> {
        let year = SystemTime::try_from(time).ok()?.year;
        let start_of = |period: &Period, before: &Period| {
            let local = FileTime::try_from(period.start.rule_in(year)?).ok()?;
            Some(shifted(local, if is_utc { self.total_bias(before) } else { 0 }))
        };
        let (start, end) = (start_of(&self.daylight, &self.standard)?, start_of(&self.standard, &self.daylight)?);
        Some(if start < end { (start..end).contains(&time) } else { !(end..start).contains(&time) })
    }

    fn bias_at(&self, time: FileTime, is_utc: bool) -> i64 {
        match self.is_daylight(time, is_utc) {
            None => self.bias.into(),
            Some(daylight) => self.total_bias(if daylight { &self.daylight } else { &self.standard }),
        }
    }
}

fn current_rules(thread: &Thread) -> ZoneInformation {
    rules_for(&thread.process, this_year(&thread.process))
}

fn current_bias(thread: &Thread) -> i64 {
    let moment = Timestamp::UNIX_EPOCH.saturating_add(thread.machine.world.clock.real()).unwrap_or_default();
    bias_of(zone(&thread.process).to_offset(moment)).into()
}

pub fn local_now(thread: &Thread) -> FileTime {
    shifted(now(thread), -current_bias(thread))
}

fn get_information(thread: &mut Thread, information: Ptr<ZoneInformation>) -> Result<Or<u32, -1>> {
    const UNKNOWN: u32 = 0;
    const STANDARD: u32 = 1;
    const DAYLIGHT: u32 = 2;
    let rules = current_rules(thread);
    let id =
        rules.is_daylight(now(thread), true).map_or(UNKNOWN, |daylight| if daylight { DAYLIGHT } else { STANDARD });
    information.write(thread.memory(), rules)?;
    Ok(Or(id))
}

fn get_dynamic_information(thread: &mut Thread, information: Ptr<DynamicZoneInformation>) -> Result<Or<u32, -1>> {
    let rules = current_rules(thread);
    let is_utc = rules.bias == 0 && rules.daylight.start.month == 0;
    let key_name = padded(if is_utc { "UTC" } else { "" });
    information.write(thread.memory(), DynamicZoneInformation { rules, key_name, daylight_disabled: 0 })?;
    get_information(thread, information.cast())
}

fn get_information_for_year(
    thread: &mut Thread,
    year: u16,
    _zone: Ptr,
    information: Ptr<ZoneInformation>,
) -> Result<Success> {
    information.write(thread.memory(), rules_for(&thread.process, year))?;
    Ok(Success)
}

/// These use today's bias whatever the date, as on Windows.
fn shift_file_time<const TO_LOCAL: bool>(
    thread: &mut Thread,
    from: Ptr<FileTime>,
    to: Ptr<FileTime>,
) -> Result<Success> {
    let bias = current_bias(thread);
    to.write(thread.memory(), shifted(from.read(thread.memory())?, if TO_LOCAL { -bias } else { bias }))?;
    Ok(Success)
}

fn shift_system_time<const TO_LOCAL: bool>(
    thread: &mut Thread,
    rules: Ptr<ZoneInformation>,
    from: Ptr<SystemTime>,
    to: Ptr<SystemTime>,
) -> Result<Success> {
    let fields = from.non_null().ok_or(Error::INVALID_PARAMETER)?.read(thread.memory())?;
    let rules = rules.read_optional(thread.memory())?.unwrap_or_else(|| rules_for(&thread.process, fields.year));
    let time = FileTime::try_from(fields)?;
    let bias = rules.bias_at(time, TO_LOCAL);
    to.write(thread.memory(), shifted(time, if TO_LOCAL { -bias } else { bias }).try_into()?)?;
    Ok(Success)
}
