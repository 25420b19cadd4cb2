//! Converting between the locale's multibyte characters and wide ones.

use zerocopy::IntoBytes;

use super::{Choice, Locale, current};
use crate::memory::{Ptr, SignedWord, Value, Word};
use crate::windows::Thread;
use crate::windows::api::{Argument, Family, Result, Str, exports};
use crate::windows::crt::CRT;
use crate::windows::crt::errors::{Code, DONE, EILSEQ, ERANGE, Posix, STRUNCATE, errno, invalid, require};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::runtime::{Buffer, Crt};
use crate::windows::crt::text::{self, Capacity, UNLIMITED};

pub const FAMILY: Family = exports! { cdecl in CRT:
    mbstowcs | _mbstowcs_l = convert<u8, u16>;
    wcstombs | _wcstombs_l = convert<u16, u8>;
    mbstowcs_s | _mbstowcs_s_l = convert_checked<u8, u16>;
    wcstombs_s | _wcstombs_s_l = convert_checked<u16, u8>;
    mbsrtowcs = convert_and_advance<u8, u16>;
    wcsrtombs = convert_and_advance<u16, u8>;
    mbsrtowcs_s = convert_checked_and_advance<u8, u16>;
    wcsrtombs_s = convert_checked_and_advance<u16, u8>;
    _mbstrlen | _mbstrlen_l = count_characters;
    _mbstrnlen | _mbstrnlen_l = count_characters_within;
    mbtowc | _mbtowc_l = decode;
    mblen | _mblen_l = measure;
    mbrtowc = decode_restartable;
    mbrlen = measure_restartable;
    wctomb | _wctomb_l = encode;
    wcrtomb = encode_restartable;
    wctomb_s | _wctomb_s_l = encode_checked<i32>;
    wcrtomb_s = encode_checked<SignedWord>;
    btowc = byte_to_wide;
    wctob = wide_to_byte;
};

/// The first four bytes of an `mbstate_t`: the start of an incomplete character, padded with zeros.
type State = [u8; 4];

const INCOMPLETE: i64 = -2;

struct Converted<To> {
    text: Vec<To>,
    /// Units of the source that were used, unless its end was reached.
    stopped_at: Option<u64>,
}

/// Converts as many whole characters as fit in `room` units.
fn convert_some<From: Unit, To: Unit>(
    thread: &mut Thread,
    from: Str<From>,
    room: u64,
    choice: Choice,
) -> Result<Converted<To>> {
    const HIGH_SURROGATES: std::ops::Range<u32> = 0xd800..0xdc00;
    require(thread, !from.is_null())?;
    let locale = choice.locale(thread)?;
    let per_unit = if From::WIDE { 1 } else { locale.longest_character().into() };
    let source = thread.memory().read_string::<From>(from.0.address(), room.saturating_mul(per_unit))?;
    let (mut text, mut rest) = (Vec::new(), &source[..]);
    while let Some(&first) = rest.first().filter(|_| (text.len() as u64) < room) {
        if first.code() < 0x80 {
            text.push(first.ascii().into());
            rest = &rest[1..];
            continue;
        }
        let is_pair = HIGH_SURROGATES.contains(&first.code());
        let length = if From::WIDE { 1 + usize::from(is_pair) } else { locale.sequence_length(first.ascii()) };
        let (character, after) = rest.split_at(length.min(rest.len()));
        let Some(converted) = locale.convert::<From, To>(character) else { return errno(EILSEQ) };
        if (text.len() + converted.len()) as u64 > room {
            break;
        }
        text.extend(converted);
        rest = after;
    }
    let ended = rest.is_empty() && (text.len() as u64) < room;
    Ok(Converted { text, stopped_at: (!ended).then_some((source.len() - rest.len()) as u64) })
}

/// With no destination, only measures.
fn convert_into<From: Unit, To: Unit>(
    thread: &mut Thread,
    to: Ptr<To>,
    from: Str<From>,
    room: Word,
    choice: Choice,
) -> Result<Converted<To>> {
    let converted = convert_some::<From, To>(thread, from, if to.is_null() { UNLIMITED } else { room.0 }, choice)?;
    match converted.stopped_at {
        _ if to.is_null() => {}
        Some(_) => thread.memory().write_bytes(to.address(), converted.text.as_bytes())?,
        None => drop(text::write(thread.memory(), to, &converted.text)?),
    }
    Ok(converted)
}

fn convert<From: Unit, To: Unit>(
    thread: &mut Thread,
    to: Ptr<To>,
    from: Str<From>,
    room: Word,
    choice: Choice,
) -> Result<Posix<Word>> {
    Ok(Posix(Word(convert_into(thread, to, from, room, choice)?.text.len() as u64)))
}

fn convert_and_advance<From: Unit, To: Unit>(
    thread: &mut Thread,
    to: Ptr<To>,
    from: Ptr<Ptr<From>>,
    room: Word,
) -> Result<Posix<Word>> {
    let start = from.read(thread.memory())?;
    let converted = convert_into(thread, to, Str(start), room, Choice::CURRENT)?;
    if !to.is_null() {
        from.write(thread.memory(), converted.stopped_at.map_or(Ptr::NULL, |used| text::advance(start, used)))?;
    }
    Ok(Posix(Word(converted.text.len() as u64)))
}

fn convert_checked<From: Unit, To: Unit>(
    thread: &mut Thread,
    size: Ptr<Word>,
    to: Ptr<To>,
    capacity: Capacity,
    from: Str<From>,
    count: Word,
    choice: Choice,
) -> Result<Code> {
    require(thread, to.is_null() == (capacity.0 == 0))?;
    size.write_optional(thread.memory(), Word(0))?;
    to.write_optional(thread.memory(), To::NUL)?;
    let mut text = convert_some(thread, from, if to.is_null() { UNLIMITED } else { count.0 }, choice)?.text;
    let truncated = !to.is_null() && text.len() as u64 >= capacity.0;
    if truncated && !text::is_truncate(thread, count) {
        return invalid(thread, ERANGE);
    } else if truncated {
        text = convert_some(thread, from, capacity.0 - 1, choice)?.text;
    }
    if !to.is_null() {
        text::write(thread.memory(), to, &text)?;
    }
    size.write_optional(thread.memory(), Word(text.len() as u64 + 1))?;
    Ok(Code(if truncated { STRUNCATE } else { 0 }))
}

fn convert_checked_and_advance<From: Unit, To: Unit>(
    thread: &mut Thread,
    size: Ptr<Word>,
    to: Ptr<To>,
    capacity: Capacity,
    from: Ptr<Ptr<From>>,
    count: Word,
) -> Result<Code> {
    let start = from.read(thread.memory())?;
    let code = convert_checked(thread, size, to, capacity, Str(start), count, Choice::CURRENT)?;
    if !to.is_null() {
        let room = if code.0 == STRUNCATE { capacity.0 - 1 } else { count.0 };
        let used = convert_some::<From, To>(thread, Str(start), room, Choice::CURRENT)?.stopped_at;
        from.write(thread.memory(), used.map_or(Ptr::NULL, |used| text::advance(start, used)))?;
    }
    Ok(code)
}

fn count_characters(thread: &mut Thread, text: Str<u8>, choice: Choice) -> Result<Posix<Word>> {
    convert::<u8, u16>(thread, Ptr::NULL, text, Word(0), choice)
}

/// The limit is in bytes, and is the result if the string does not end before it.
fn count_characters_within(thread: &mut Thread, text: Str<u8>, limit: Word, choice: Choice) -> Result<Posix<Word>> {
    require(thread, !text.is_null())?;
    let ends = text::length(thread.memory(), text.0, limit.0)? < limit.0;
    if ends { count_characters(thread, text, choice) } else { Ok(Posix(limit)) }
}

/// Decodes a character, of which `state` may hold the start. Returns the bytes used, 0 for NUL, or `INCOMPLETE`.
fn decode_one(
    thread: &Thread,
    locale: &Locale,
    out: Ptr<u16>,
    from: Ptr,
    size: Word,
    state: &mut State,
) -> Result<i64> {
    let held = state.iter().take(3).take_while(|&&byte| byte != 0).count();
    for (used, index) in (0..size.0).zip(held..state.len()) {
        state[index] = from.byte_add(used).read(thread.memory())?;
        if index + 1 >= locale.sequence_length(state[0]) || state[index] == 0 {
            let Some(wide) = locale.convert::<u8, u16>(&std::mem::take(state)[..=index]) else { return errno(EILSEQ) };
            let unit = if let [unit] = wide[..] { unit } else { char::REPLACEMENT_CHARACTER as u16 };
            out.write_optional(thread.memory(), unit)?;
            return Ok(if unit == 0 { 0 } else { used as i64 + 1 });
        }
    }
    Ok(INCOMPLETE)
}

fn decode(thread: &mut Thread, out: Ptr<u16>, from: Ptr, size: Word, choice: Choice) -> Result<Posix> {
    if from.is_null() || size.0 == 0 {
        return Ok(Posix(0));
    }
    let locale = choice.locale(thread)?;
    match decode_one(thread, &locale, out, from, size, &mut State::default())? {
        INCOMPLETE => errno(EILSEQ),
        used => Ok(Posix(used as i32)),
    }
}

fn measure(thread: &mut Thread, from: Ptr, size: Word, choice: Choice) -> Result<Posix> {
    decode(thread, Ptr::NULL, from, size, choice)
}

fn decode_restartable(
    thread: &mut Thread,
    out: Ptr<u16>,
    from: Ptr,
    size: Word,
    state: Ptr<State>,
) -> Result<Posix<SignedWord>> {
    let place = if state.is_null() { Crt::of(thread)?.buffer(Buffer::ShiftState, 4)? } else { state };
    let (locale, mut state) =
        (current(thread)?, if from.is_null() { State::default() } else { place.read(thread.memory())? });
    let used = if from.is_null() { Ok(0) } else { decode_one(thread, &locale, out, from, size, &mut state) };
    place.write(thread.memory(), state)?;
    Ok(Posix(SignedWord(used?)))
}

fn measure_restartable(thread: &mut Thread, from: Ptr, size: Word, state: Ptr<State>) -> Result<Posix<SignedWord>> {
    decode_restartable(thread, Ptr::NULL, from, size, state)
}

/// Returns the length. With no destination, only measures.
fn encode_one(thread: &mut Thread, to: Ptr, capacity: u64, unit: u16, choice: Choice) -> Result<i64> {
    let Some(bytes) = choice.locale(thread)?.convert::<u16, u8>(&[unit]) else { return errno(EILSEQ) };
    if !to.is_null() && bytes.len() as u64 > capacity {
        return invalid(thread, ERANGE);
    } else if !to.is_null() {
        thread.memory().write_bytes(to.address(), &bytes)?;
    }
    Ok(bytes.len() as i64)
}

/// A null destination asks whether the encoding has shift states, and none has.
fn encode(thread: &mut Thread, to: Ptr, unit: u16, choice: Choice) -> Result<Posix> {
    Ok(Posix(if to.is_null() { 0 } else { encode_one(thread, to, UNLIMITED, unit, choice)? as i32 }))
}

fn encode_restartable(thread: &mut Thread, to: Ptr, unit: u16) -> Result<Posix<SignedWord>> {
    Ok(Posix(SignedWord(encode_one(thread, to, UNLIMITED, if to.is_null() { 0 } else { unit }, Choice::CURRENT)?)))
}

fn encode_checked<Length: Argument + Value>(
    thread: &mut Thread,
    length: Ptr<Length>,
    to: Ptr,
    capacity: Capacity,
    unit: u16,
    choice: Choice,
) -> Result<Code> {
    let result = encode_one(thread, to, capacity.0, unit, choice);
    let stored = *result.as_ref().unwrap_or(&-1) as u64;
    length.write_optional(thread.memory(), Length::from_bits(stored, thread.width()))?;
    result.and(DONE)
}

fn byte_to_wide(thread: &mut Thread, byte: u32) -> Result<u16> {
    let locale = current(thread)?;
    let wide = u8::try_from(byte).ok().and_then(|byte| locale.convert::<u8, u16>(&[byte])?.first().copied());
    Ok(wide.unwrap_or(u16::MAX))
}

fn wide_to_byte(thread: &mut Thread, unit: u16) -> Result<i32> {
    Ok(if let Some(&[byte]) = current(thread)?.convert::<u16, u8>(&[unit]).as_deref() { byte.into() } else { -1 })
}
