//! `strftime`.

use super::calendar::{Tm, is_leap};
use super::printf::Cursor;
use super::unit::{Unit, recast};
use crate::windows::locale::data::{SLONGDATE, SSHORTDATE, STIMEFORMAT};
use crate::windows::locale::{Locale, format_date, format_time};
use crate::windows::text::{CodePage, wide};
use crate::windows::time::SystemTime;

const DAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The language of dates, and the code page of narrow ones. `None` is the "C" locale.
#[derive(Clone, Copy)]
pub struct Language(pub Option<(Locale, CodePage)>);

impl Language {
    pub fn day(self, weekday: usize, abbreviated: bool) -> &'static str {
        self.0.map_or(shortened(DAYS[weekday], abbreviated), |(locale, _)| locale.day(weekday as u32, abbreviated))
    }

    pub fn month(self, month: usize, abbreviated: bool) -> &'static str {
        self.0.map_or(shortened(MONTHS[month], abbreviated), |(locale, _)| locale.month(month as u32, abbreviated))
    }

    pub fn encode<U: Unit>(self, text: &str) -> Vec<U> {
        let page = self.0.map_or(CodePage::WESTERN, |(_, page)| page);
        if U::WIDE { recast(&wide(text)) } else { recast(&page.encode(&wide(text))) }
    }
}

fn shortened(name: &str, abbreviated: bool) -> &str {
    if abbreviated { &name[..3] } else { name }
}

pub struct Context<'a> {
    pub time: &'a Tm,
    pub zone_name: &'a str,
    /// Seconds east of UTC.
    pub zone_offset: i32,
    /// The conversions of C99, which msvcrt predates.
    pub c99: bool,
    pub language: Language,
}

/// `None` if a conversion is unknown or a field that it uses is out of range.
pub fn format<U: Unit>(format: &[U], context: &Context) -> Option<Vec<U>> {
    let (mut cursor, mut output) = (Cursor(format), Vec::new());
    while let Some(unit) = cursor.next_unit() {
        if !unit.is(b'%') {
            output.push(unit);
            continue;
        }
        let alternate = cursor.eat(b"#");
        if context.c99 && !cursor.eat(b"E") {
            cursor.eat(b"O");
        }
        output.extend(context.language.encode::<U>(&context.convert(cursor.next_unit()?.ascii(), alternate)?));
    }
    Some(output)
}

impl Context<'_> {
    /// `#` drops leading zeros, and selects the long date.
    fn convert(&self, conversion: u8, alternate: bool) -> Option<String> {
        let time = self.time;
        let within = |value: i32, low, high| (low..=high).contains(&value).then_some(value);
        let number = |value: i32, digits: usize| format!("{value:00$}", if alternate { 0 } else { digits });
        let nested = |text: &str| String::from_utf16(&format(&wide(text), self)?).ok();
        let (weekday, month, day) = (within(time.weekday, 0, 6), within(time.month, 0, 11), within(time.day, 1, 31));
        let (hour, year_day) = (within(time.hour, 0, 23), within(time.year_day, 0, 365));
        let year = within(time.year, -1900, 8099).map(|year| year + 1900);
        let (minute, second) = (within(time.minute, 0, 59), within(time.second, 0, 59 + i32::from(self.c99)));
        let locale = self.language.0.map(|(locale, _)| locale);
        Some(match conversion {
            b'a' | b'A' => self.language.day(weekday? as usize, conversion == b'a').into(),
            b'b' | b'B' => self.language.month(month? as usize, conversion == b'b').into(),
            b'p' if let Some(locale) = locale => locale.half_of_day(hour? as u32).into(),
            b'x' if let Some(locale) = locale => {
                let [year, month, day, weekday] = [year?, month? + 1, day?, weekday?].map(|field| field as u16);
                let date = SystemTime { year, month, day, weekday, ..SystemTime::default() };
                format_date(locale, locale.text(if alternate { SLONGDATE } else { SSHORTDATE }), &date)
            }
            b'X' if let Some(locale) = locale => {
                let [hour, minute, second] = [hour?, minute?, second?].map(|field| field as u16);
                let time = SystemTime { hour, minute, second, ..SystemTime::default() };
                format_time(locale, locale.text(STIMEFORMAT), &time, 0)
            }
            b'c' if alternate => nested("%#x %X")?,
            b'c' if self.c99 && locale.is_none() => nested("%a %b %e %T %Y")?,
            b'c' => nested("%x %X")?,
            b'd' => number(day?, 2),
            b'H' => number(hour?, 2),
            b'I' => number((hour? + 11) % 12 + 1, 2),
            b'j' => number(year_day? + 1, 3),
            b'm' => number(month? + 1, 2),
            b'M' => number(minute?, 2),
            b'p' => if hour? < 12 { "AM" } else { "PM" }.into(),
            b'S' => number(second?, 2),
            b'U' => number((year_day? + 7 - weekday?) / 7, 2),
            b'w' => number(weekday?, 1),
            b'W' => number((year_day? + 7 - (weekday? + 6) % 7) / 7, 2),
            b'x' if alternate => nested("%A, %B %d, %Y")?,
            b'x' => nested("%m/%d/%y")?,
            b'X' => nested("%H:%M:%S")?,
            b'y' => number(year? % 100, 2),
            b'Y' => number(year?, 4),
            b'z' if self.c99 => {
                let (sign, minutes) = (if self.zone_offset < 0 { '-' } else { '+' }, self.zone_offset.abs() / 60);
                format!("{sign}{:02}{:02}", minutes / 60, minutes % 60)
            }
            b'z' | b'Z' => self.zone_name.into(),
            b'%' => "%".into(),
            _ if !self.c99 => return None,
            b'C' => number(year? / 100, 2),
            b'D' => nested("%m/%d/%y")?,
            b'e' => format!("{:1$}", day?, if alternate { 0 } else { 2 }),
            b'F' => nested("%Y-%m-%d")?,
            b'g' => number(iso_week(year?, year_day?, weekday?).0.rem_euclid(100), 2),
            b'G' => number(iso_week(year?, year_day?, weekday?).0, 4),
            b'h' => nested("%b")?,
            b'n' => "\n".into(),
            b'r' => nested(if locale.is_some() { "%X" } else { "%I:%M:%S %p" })?,
            b'R' => nested("%H:%M")?,
            b't' => "\t".into(),
            b'T' => nested("%H:%M:%S")?,
            b'u' => number((weekday? + 6) % 7 + 1, 1),
            b'V' => number(iso_week(year?, year_day?, weekday?).1, 2),
            _ => return None,
        })
    }
}

/// The year and number of an ISO 8601 week, which belongs to the year of its Thursday.
fn iso_week(year: i32, year_day: i32, weekday: i32) -> (i32, i32) {
    let days_in = |year: i32| 365 + i32::from(is_leap(year.into()));
    match year_day - (weekday + 6) % 7 + 3 {
        thursday @ ..0 => (year - 1, (thursday + days_in(year - 1)) / 7 + 1),
        thursday if thursday >= days_in(year) => (year + 1, 1),
        thursday => (year, thursday / 7 + 1),
    }
}
