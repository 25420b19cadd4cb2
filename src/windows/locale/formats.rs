//! Formatting dates and times by a picture such as `dddd, MMMM d`.

use super::data::{SLONGDATE, SMONTHDAY, SSHORTDATE, STIMEFORMAT, SYEARMONTH};
use super::{Locale, LocaleKey, Name, reply};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, exports};
use crate::windows::text::Buffer;
use crate::windows::time::{FileTime, SystemTime, local_now};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GetDateFormatA / GetDateFormatW = format<u32, true>;
    GetDateFormatEx = format_date_ex;
    GetTimeFormatA / GetTimeFormatW = format<u32, false>;
    GetTimeFormatEx = format<u16, Name, false>;
};

const DATE_LONGDATE: u32 = 2;
const DATE_YEARMONTH: u32 = 8;
const DATE_MONTHDAY: u32 = 0x80;
const TIME_NOMINUTESORSECONDS: u32 = 1;
const TIME_NOSECONDS: u32 = 2;
const TIME_NOTIMEMARKER: u32 = 4;
const TIME_FORCE24HOURFORMAT: u32 = 8;

/// What a run of one letter in a picture stands for.
enum Piece {
    Field(String),
    /// A field that the flags leave out, with the separator before it.
    Omitted,
    Literal,
}

fn number(value: u16, count: usize) -> Piece {
    Piece::Field(format!("{value:00$}", count.min(2)))
}

pub fn format_date(locale: Locale, picture: &str, time: &SystemTime) -> String {
    const ABBREVIATED: usize = 3;
    let has_day = picture.split('\'').step_by(2).any(|part| part.replace("dddd", "").replace("ddd", "").contains('d'));
    let month = u32::from(time.month) - 1;
    render(picture, |letter, count| match (letter, count) {
        ('d', ..=2) => number(time.day, count),
        ('d', _) => Piece::Field(locale.day(time.weekday.into(), count == ABBREVIATED).into()),
        ('M', ..=2) => number(time.month, count),
        ('M', 4..) if has_day => Piece::Field(locale.genitive_month(month).into()),
        ('M', _) => Piece::Field(locale.month(month, count == ABBREVIATED).into()),
        ('y', ..=2) => number(time.year % 100, count),
        ('y', _) => number(time.year, count),
        ('g', _) => Piece::Field("A.D.".into()),
        _ => Piece::Literal,
    })
}

pub fn format_time(locale: Locale, picture: &str, time: &SystemTime, flags: u32) -> String {
    render(picture, |letter, count| match letter {
        'h' if flags & TIME_FORCE24HOURFORMAT == 0 => number((time.hour + 11) % 12 + 1, count),
        'h' | 'H' => number(time.hour, count),
        'm' if flags & TIME_NOMINUTESORSECONDS == 0 => number(time.minute, count),
        's' if flags & (TIME_NOMINUTESORSECONDS | TIME_NOSECONDS) == 0 => number(time.second, count),
        't' if flags & TIME_NOTIMEMARKER == 0 => {
            let marker = locale.half_of_day(time.hour.into());
            Piece::Field(if count == 1 { marker.chars().take(1).collect() } else { marker.into() })
        }
        'm' | 's' | 't' => Piece::Omitted,
        _ => Piece::Literal,
    })
}

fn render(picture: &str, piece: impl Fn(char, usize) -> Piece) -> String {
    let characters: Vec<char> = picture.chars().collect();
    let (mut text, mut field_end, mut quoted) = (String::new(), 0, false);
    for run in characters.chunk_by(char::eq) {
        match piece(run[0], run.len()) {
            _ if run[0] == '\'' => {
                text.extend(&run[..run.len() / 2]);
                quoted ^= run.len() % 2 == 1;
            }
            Piece::Field(field) if !quoted => {
                text += &field;
                field_end = text.len();
            }
            Piece::Omitted if !quoted => text.truncate(field_end),
            _ => text.extend(run),
        }
    }
    text
}

fn format<C: Char, Key: LocaleKey, const DATE: bool>(
    thread: &mut Thread,
    key: Key,
    flags: u32,
    time: Ptr<SystemTime>,
    picture: Str<C>,
    buffer: Ptr<C>,
    capacity: u32,
) -> Result<u32> {
    let locale = key.locale(thread)?;
    // The half that is not shown is not checked, and the weekday is worked out afresh.
    let ticks = match time.read_optional(thread.memory())? {
        None => local_now(thread),
        Some(time) if DATE => FileTime::try_from(SystemTime { hour: 0, minute: 0, second: 0, millisecond: 0, ..time })?,
        Some(time) => FileTime::try_from(SystemTime { year: 2000, month: 1, day: 1, ..time })?,
    };
    let time = SystemTime::try_from(ticks)?;
    let standard = match flags {
        _ if !DATE => STIMEFORMAT,
        _ if flags & DATE_LONGDATE != 0 => SLONGDATE,
        _ if flags & DATE_YEARMONTH != 0 => SYEARMONTH,
        _ if flags & DATE_MONTHDAY != 0 => SMONTHDAY,
        _ => SSHORTDATE,
    };
    let picture = if picture.is_null() { locale.text(standard).into() } else { picture.string(thread)? };
    let text = if DATE { format_date(locale, &picture, &time) } else { format_time(locale, &picture, &time, flags) };
    reply(thread, locale, flags, Buffer(buffer, capacity), &text)
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn format_date_ex(
    thread: &mut Thread,
    name: Name,
    flags: u32,
    time: Ptr<SystemTime>,
    picture: Str<u16>,
    buffer: Ptr<u16>,
    capacity: u32,
    _calendar: Ptr,
) -> Result<u32> {
    format::<u16, Name, true>(thread, name, flags, time, picture, buffer, capacity)
}
