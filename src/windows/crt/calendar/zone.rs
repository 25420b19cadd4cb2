//! The time zone: the system's, unless `TZ` names one in the runtime's own notation.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::clock::now;
use crate::memory::{Ptr, Width, Word};
use crate::windows::api::{Family, Result, exports};
use crate::windows::crt::errors::{Code, DONE, ERANGE, require};
use crate::windows::crt::pure::calendar::{DAY, Tm};
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::text::{self, Capacity};
use crate::windows::crt::{CRT, MSVCRT, UCRT, environment};
use crate::windows::{Thread, time};

pub const FAMILIES: [Family; 3] = [
    exports! { cdecl in CRT:
        _tzset = reload;
        _get_timezone = get<TIMEZONE>;
        _get_daylight = get<DAYLIGHT>;
        _get_dstbias = get<BIAS>;
        _get_tzname = get_name;
        __daylight = address<DAYLIGHT>;
        __dstbias = address<BIAS>;
    },
    exports! { cdecl in UCRT:
        __timezone = address<TIMEZONE>;
        __tzname = address<NAMES>;
    },
    exports! { cdecl in MSVCRT:
        __p__timezone = address<TIMEZONE>, only(Width::Bits32);
        __p__daylight = address<DAYLIGHT>, only(Width::Bits32);
        __p__dstbias = address<BIAS>, only(Width::Bits32);
        __p__tzname = address<NAMES>, only(Width::Bits32);
    },
];

const TIMEZONE: usize = 0;
const DAYLIGHT: usize = 1;
const BIAS: usize = 2;
const NAMES: usize = 3;
const HOUR: i32 = 3600;
pub const NAME_SIZE: u32 = 64;

pub struct Zone {
    rules: TimeZone,
    /// In standard time.
    pub seconds_west: i32,
    /// What daylight saving adds to `seconds_west`, if there is any.
    bias: Option<i32>,
    pub names: [String; 2],
}

fn instant(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX)
}

impl Zone {
    /// `PST8PDT` or `CET-1`. Daylight saving follows the rules of the United States, wherever the zone is.
    fn parse(text: &str) -> Option<Self> {
        let (standard, rest) = text.split_at_checked(3)?;
        let (offset, rest) =
            rest.split_at(rest.find(|it: char| !it.is_ascii_digit() && !"+-:".contains(it)).unwrap_or(rest.len()));
        let daylight: String = rest.chars().take(3).collect();
        let saving = if daylight.is_empty() { "" } else { "DST,M3.2.0,M11.1.0" };
        let rules = TimeZone::posix(&format!("STD{offset}{saving}")).ok()?;
        Some(Self::new(rules, [standard.to_owned(), daylight], 0))
    }

    /// Looks at the seasons from `when` on.
    fn new(rules: TimeZone, names: [String; 2], when: i64) -> Self {
        let west = |saving: bool| {
            let mut seasons = (0..4).map(|quarter| rules.to_offset_info(instant(when + quarter * 91 * DAY)));
            seasons.find(|info| info.dst().is_dst() == saving).map(|info| -info.offset().seconds())
        };
        let seconds_west = west(false).unwrap_or(0);
        Self { seconds_west, bias: west(true).map(|daylight| daylight - seconds_west), names, rules }
    }

    /// Seconds east of UTC, for a `tm_isdst` that is known.
    pub fn offset(&self, is_dst: bool) -> i32 {
        -self.seconds_west - if is_dst { self.bias.unwrap_or(-HOUR) } else { 0 }
    }

    pub fn local(&self, seconds: i64) -> Tm {
        let info = self.rules.to_offset_info(instant(seconds));
        Tm { is_dst: info.dst().is_dst().into(), ..Tm::from_seconds(seconds + i64::from(info.offset().seconds())) }
    }

    /// The reverse of [`Self::local`]. A `tm_isdst` that contradicts the date shifts the time.
    pub fn universal(&self, time: &Tm) -> i64 {
        let local = time.to_seconds();
        let info = self.rules.to_offset_info(instant(local - i64::from(self.offset(false))));
        let claimed = time.is_dst > 0;
        let trusted = time.is_dst >= 0 && claimed != info.dst().is_dst();
        local - i64::from(if trusted { self.offset(claimed) } else { info.offset().seconds() })
    }

    fn publish(&self, thread: &Thread, crt: &Crt) -> Result<()> {
        let (memory, variables) = (thread.memory(), &crt.variables);
        variables.timezone.write(memory, self.seconds_west)?;
        variables.daylight.write(memory, self.bias.is_some().into())?;
        variables.daylight_bias.write(memory, self.bias.unwrap_or(0))?;
        let places = [0, NAME_SIZE].map(|offset| variables.zone_name_texts.byte_add(offset.into()));
        for (place, name) in places.into_iter().zip(&self.names) {
            text::write(memory, place, &name.as_bytes()[..name.len().min(NAME_SIZE as usize - 1)])?;
        }
        Ok(variables.zone_names.write(memory, places)?)
    }
}

/// What the variables hold until the zone is first needed.
pub fn publish_default(thread: &Thread, crt: &Crt) -> Result<()> {
    let names = ["PST", "PDT"].map(String::from);
    Zone { rules: TimeZone::UTC, seconds_west: 8 * HOUR, bias: Some(-HOUR), names }.publish(thread, crt)
}

fn load(thread: &mut Thread) -> Result<Arc<Zone>> {
    let (crt, own) = (Crt::of(thread)?, environment::value(thread, "TZ")?.and_then(|text| Zone::parse(&text)));
    let system =
        || Zone::new(time::zone(&thread.process).clone(), time::zone_names(&thread.process).into(), now(thread));
    let zone = Arc::new(own.unwrap_or_else(system));
    zone.publish(thread, &crt)?;
    *crt.zone.lock() = Some(zone.clone());
    Ok(zone)
}

pub fn current(thread: &mut Thread) -> Result<Arc<Zone>> {
    let known = Crt::of(thread)?.zone.lock().clone();
    known.map_or_else(|| load(thread), Ok)
}

fn reload(thread: &mut Thread) -> Result<()> {
    load(thread).map(drop)
}

fn address<const WHICH: usize>(thread: &mut Thread) -> Result<Ptr<i32>> {
    current(thread)?;
    let variables = &Crt::of(thread)?.variables;
    Ok([variables.timezone, variables.daylight, variables.daylight_bias, variables.zone_names.cast()][WHICH])
}

fn get<const WHICH: usize>(thread: &mut Thread, out: Ptr<i32>) -> Result<Code> {
    require(thread, !out.is_null())?;
    let value = address::<WHICH>(thread)?.read(thread.memory())?;
    out.write(thread.memory(), value)?;
    DONE
}

fn get_name(thread: &mut Thread, size: Ptr<Word>, to: Ptr, capacity: Capacity, index: u32) -> Result<Code> {
    require(thread, !size.is_null() && index < 2 && to.is_null() == (capacity.0 == 0))?;
    let name = &current(thread)?.names[index as usize];
    size.write(thread.memory(), Word(name.len() as u64 + 1))?;
    if (name.len() as u64) < capacity.0 {
        text::write(thread.memory(), to, name.as_bytes())?;
    } else if !to.is_null() {
        return Ok(Code(ERANGE));
    }
    DONE
}
