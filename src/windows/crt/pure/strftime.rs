//! `strftime`, in English.

use super::calendar::{Tm, is_leap};
use super::printf::Cursor;
use super::unit::Unit;
use crate::windows::locale::{DAYS, MONTHS};

pub struct Context<'a> {
    pub time: &'a Tm,
    pub zone_name: &'a str,
    /// Seconds east of UTC.
    pub zone_offset: i32,
    /// The conversions of C99, which msvcrt predates.
    pub c99: bool,
    /// A locale other than "C": dates and times are written as in the United States.
    pub american: bool,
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
        output.extend(context.convert(cursor.next_unit()?.ascii(), alternate)?.bytes().map(U::from));
    }
    Some(output)
}

impl Context<'_> {
    /// `#` drops leading zeros, and selects the long date.
    fn convert(&self, conversion: u8, alternate: bool) -> Option<String> {
        let time = self.time;
        let within = |value: i32, low, high| (low..=high).contains(&value).then_some(value);
        let number = |value: i32, digits: usize| format!("{value:00$}", if alternate { 0 } else { digits });
        let nested = |text: &str| String::from_utf8(format(text.as_bytes(), self)?).ok();
        let (weekday, month, day) = (within(time.weekday, 0, 6), within(time.month, 0, 11), within(time.day, 1, 31));
        let (hour, year_day) = (within(time.hour, 0, 23), within(time.year_day, 0, 365));
        let year = within(time.year, -1900, 8099).map(|year| year + 1900);
        Some(match conversion {
            b'a' => DAYS[weekday? as usize][..3].into(),
            b'A' => DAYS[weekday? as usize].into(),
            b'b' => MONTHS[month? as usize][..3].into(),
            b'B' => MONTHS[month? as usize].into(),
            b'c' if alternate => nested("%#x %X")?,
            b'c' if self.c99 && !self.american => nested("%a %b %e %T %Y")?,
            b'c' => nested("%x %X")?,
            b'd' => number(day?, 2),
            b'H' => number(hour?, 2),
            b'I' => number((hour? + 11) % 12 + 1, 2),
            b'j' => number(year_day? + 1, 3),
            b'm' => number(month? + 1, 2),
            b'M' => number(within(time.minute, 0, 59)?, 2),
            b'p' => if hour? < 12 { "AM" } else { "PM" }.into(),
            b'S' => number(within(time.second, 0, 59 + i32::from(self.c99))?, 2),
            b'U' => number((year_day? + 7 - weekday?) / 7, 2),
            b'w' => number(weekday?, 1),
            b'W' => number((year_day? + 7 - (weekday? + 6) % 7) / 7, 2),
            b'x' if alternate => nested(if self.american { "%A, %B %#d, %Y" } else { "%A, %B %d, %Y" })?,
            b'x' => nested(if self.american { "%#m/%#d/%Y" } else { "%m/%d/%y" })?,
            b'X' => nested(if self.american { "%#I:%M:%S %p" } else { "%H:%M:%S" })?,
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
            b'r' => nested(if self.american { "%X" } else { "%I:%M:%S %p" })?,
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
