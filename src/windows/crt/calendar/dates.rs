//! Between `time_t`, `struct tm` and text.

use super::clock::now;
use super::{NATIVE, read_time, time_size, zone};
use crate::memory::{Ptr, Value, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::errors::{Code, DONE, EINVAL, ERANGE, Nullable, Posix, errno, invalid, require};
use crate::windows::crt::locale::select::copy_current;
use crate::windows::crt::locale::{Choice, Handle};
use crate::windows::crt::pure::calendar::Tm;
use crate::windows::crt::pure::strftime::{self, Context, Language};
use crate::windows::crt::pure::unit::{Unit, units};
use crate::windows::crt::runtime::{Buffer, Crt};
use crate::windows::crt::text::{self, Capacity};
use crate::windows::crt::{CRT, MSVCRT, allocator};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        _gmtime32 = break_down<4, false>;
        _gmtime64 = break_down<8, false>;
        _localtime32 = break_down<4, true>;
        _localtime64 = break_down<8, true>;
        _gmtime32_s = break_down_into<4, false>;
        _gmtime64_s = break_down_into<8, false>;
        _localtime32_s = break_down_into<4, true>;
        _localtime64_s = break_down_into<8, true>;
        _mkgmtime32 = make<4, false>;
        _mkgmtime64 = make<8, false>;
        _mktime32 = make<4, true>;
        _mktime64 = make<8, true>;
        asctime / _wasctime = describe;
        asctime_s / _wasctime_s = describe_into;
        _ctime32 / _wctime32 = describe_local<4>;
        _ctime64 / _wctime64 = describe_local<8>;
        _ctime32_s / _wctime32_s = describe_local_into<4>;
        _ctime64_s / _wctime64_s = describe_local_into<8>;
        _strdate / _wstrdate = today<true>;
        _strtime / _wstrtime = today<false>;
        _strdate_s / _wstrdate_s = today_into<true>;
        _strtime_s / _wstrtime_s = today_into<false>;
        strftime / wcsftime | _strftime_l / _wcsftime_l = format;
        _Strftime / _Wcsftime = format_with_names;
        _Gettnames | _W_Gettnames = copy_current, partial("the result is only good for _Strftime and free");
        _Getdays / _W_Getdays = names<false>;
        _Getmonths / _W_Getmonths = names<true>;
    },
    exports! { cdecl in MSVCRT:
        gmtime = break_down<NATIVE, false>;
        localtime = break_down<NATIVE, true>;
        _mkgmtime = make<NATIVE, false>;
        mktime = make<NATIVE, true>;
        ctime / _wctime = describe_local<NATIVE>;
    },
];

/// The runtime's calendar ends in January 2038, or in January 3001.
fn latest(thread: &Thread, bytes: u64) -> i64 {
    if time_size(thread, bytes) == 8 { 32_536_850_399 } else { 0x7fff_d27f }
}

fn fields<const BYTES: u64, const LOCAL: bool>(thread: &mut Thread, time: Ptr) -> Result<Tm> {
    /// Local time can be this far before 1970.
    const WESTMOST: i64 = -12 * 3600;
    require(thread, !time.is_null())?;
    match read_time(thread, time, BYTES)? {
        seconds if seconds > latest(thread, BYTES) => errno(EINVAL),
        seconds @ 0.. if LOCAL => Ok(zone::current(thread)?.local(seconds)),
        seconds @ WESTMOST.. if !LOCAL => Ok(Tm::from_seconds(seconds)),
        _ => errno(EINVAL),
    }
}

fn break_down_into<const BYTES: u64, const LOCAL: bool>(thread: &mut Thread, out: Ptr<Tm>, time: Ptr) -> Result<Code> {
    require(thread, !out.is_null())?;
    thread.memory().fill(out.address(), 0xff, Tm::size(thread.width()))?;
    let fields = fields::<BYTES, LOCAL>(thread, time)?;
    out.write(thread.memory(), fields)?;
    DONE
}

fn break_down<const BYTES: u64, const LOCAL: bool>(thread: &mut Thread, time: Ptr) -> Result<Nullable<Tm>> {
    let out = Crt::of(thread)?.buffer(Buffer::Time, Tm::size(thread.width()))?;
    break_down_into::<BYTES, LOCAL>(thread, out, time).map(|_| Posix(out))
}

/// Also brings the fields into their ranges.
fn make<const BYTES: u64, const LOCAL: bool>(thread: &mut Thread, time: Ptr<Tm>) -> Result<Posix<i64>> {
    require(thread, !time.is_null())?;
    let (given, zone) = (time.read(thread.memory())?, LOCAL.then(|| zone::current(thread)).transpose()?);
    let seconds = zone.as_ref().map_or(given.to_seconds(), |zone| zone.universal(&given));
    if !(0..=latest(thread, BYTES)).contains(&seconds) {
        return errno(EINVAL);
    }
    time.write(thread.memory(), zone.map_or_else(|| Tm::from_seconds(seconds), |zone| zone.local(seconds)))?;
    Ok(Posix(seconds))
}

fn language(thread: &mut Thread, choice: Choice) -> Result<Language> {
    Ok(Language(choice.locale(thread)?.time().map(|place| (place.data, place.code_page))))
}

fn expand<U: Unit>(thread: &mut Thread, format: &[U], time: &Tm, language: Language) -> Result<Vec<U>> {
    let (zone, is_dst) = (zone::current(thread)?, time.is_dst > 0);
    let context = Context {
        time,
        zone_name: &zone.names[usize::from(is_dst)],
        zone_offset: zone.offset(is_dst),
        c99: Crt::of(thread)?.is_ucrt,
        language,
    };
    strftime::format(format, &context).map_or_else(|| invalid(thread, EINVAL), Ok)
}

fn format<U: Unit>(
    thread: &mut Thread,
    to: Ptr<U>,
    capacity: Capacity,
    format: Str<U>,
    time: Ptr<Tm>,
    choice: Choice,
) -> Result<Word> {
    text::write_checked(thread, to, capacity, &[])?;
    require(thread, !format.is_null() && !time.is_null())?;
    let language = language(thread, choice)?;
    let result = expand(thread, &format.units(thread.memory())?, &time.read(thread.memory())?, language)?;
    if result.len() as u64 >= capacity.0 {
        return errno(ERANGE);
    }
    text::write(thread.memory(), to, &result)?;
    Ok(Word(result.len() as u64))
}

/// For the C++ library, which passes what `_Gettnames` gave.
fn format_with_names<U: Unit>(
    thread: &mut Thread,
    to: Ptr<U>,
    room: Capacity,
    picture: Str<U>,
    time: Ptr<Tm>,
    names: Ptr<Handle>,
) -> Result<Word> {
    format(thread, to, room, picture, time, Choice(names))
}

fn line<U: Unit>(thread: &mut Thread, time: &Tm) -> Result<Vec<U>> {
    let format = if Crt::of(thread)?.is_ucrt { "%a %b %e %H:%M:%S %Y\n" } else { "%a %b %d %H:%M:%S %Y\n" };
    expand(thread, &units(format), time, Language(None))
}

fn describe<U: Unit>(thread: &mut Thread, time: Ptr<Tm>) -> Result<Ptr<U>> {
    require(thread, !time.is_null())?;
    line(thread, &time.read(thread.memory())?).and_then(|line| text::in_buffer(thread, Buffer::TimeText, &line))
}

fn describe_into<U: Unit>(thread: &mut Thread, to: Ptr<U>, capacity: Capacity, time: Ptr<Tm>) -> Result<Code> {
    require(thread, !time.is_null())?;
    line(thread, &time.read(thread.memory())?)
        .and_then(|line| text::write_checked(thread, to, capacity, &line))
        .and(DONE)
}

fn describe_local<U: Unit, const BYTES: u64>(thread: &mut Thread, time: Ptr) -> Result<Ptr<U>> {
    break_down::<BYTES, true>(thread, time).and_then(|fields| describe(thread, fields.0))
}

fn describe_local_into<U: Unit, const BYTES: u64>(
    thread: &mut Thread,
    to: Ptr<U>,
    capacity: Capacity,
    time: Ptr,
) -> Result<Code> {
    let fields = fields::<BYTES, true>(thread, time)?;
    line(thread, &fields).and_then(|line| text::write_checked(thread, to, capacity, &line)).and(DONE)
}

fn today_into<U: Unit, const DATE: bool>(thread: &mut Thread, to: Ptr<U>, capacity: Capacity) -> Result<Code> {
    let time = zone::current(thread)?.local(now(thread));
    let text = expand(thread, &units(if DATE { "%m/%d/%y" } else { "%H:%M:%S" }), &time, Language(None))?;
    text::write_checked(thread, to, capacity, &text).and(DONE)
}

fn today<U: Unit, const DATE: bool>(thread: &mut Thread, to: Ptr<U>) -> Result<Ptr<U>> {
    today_into::<U, DATE>(thread, to, Word(text::UNLIMITED)).map(|_| to)
}

/// For the C++ library: `:Sun:Sunday:Mon:Monday…`
fn names<U: Unit, const OF_MONTHS: bool>(thread: &mut Thread) -> Result<Ptr<U>> {
    let language = language(thread, Choice::CURRENT)?;
    let (count, name): (_, fn(_, _, _) -> _) = if OF_MONTHS { (12, Language::month) } else { (7, Language::day) };
    let pairs = (0..count).map(|index| format!(":{}:{}", name(language, index, true), name(language, index, false)));
    allocator::duplicate(thread, &language.encode(&pairs.collect::<String>()))
}
