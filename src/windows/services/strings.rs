//! The string helpers of user32 and shlwapi. The A forms take each byte for one character.

use super::{SHLWAPI, USER32};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, exports};
use crate::windows::text::{from_wide, lower, to_wide, upper};

pub const CHARACTERS: Family = exports! { stdcall in USER32:
    CharUpperA / CharUpperW = change_case<true>;
    CharLowerA / CharLowerW = change_case<false>;
    CharUpperBuffA / CharUpperBuffW = change_case_counted<true>;
    CharLowerBuffA / CharLowerBuffW = change_case_counted<false>;
    CharNextA / CharNextW = next;
    CharPrevA / CharPrevW = previous;
    CharNextExA = next_in_code_page, partial("takes each byte for one character");
    CharPrevExA = previous_in_code_page, partial("takes each byte for one character");
    IsCharAlphaA / IsCharAlphaW = is_alphabetic;
    IsCharAlphaNumericA / IsCharAlphaNumericW = is_alphanumeric;
    IsCharUpperA / IsCharUpperW = is_upper;
    IsCharLowerA / IsCharLowerW = is_lower;
};

pub const SEARCH: Family = exports! { stdcall in SHLWAPI:
    StrStrA / StrStrW = find<false>;
    StrStrIA / StrStrIW = find<true>;
    StrChrA / StrChrW = find_unit;
    StrCmpIW = compare, partial("orders by code point");
    StrCmpNIA / StrCmpNIW = compare_counted, partial("orders by code point");
};

/// Pointers below this are a single character instead.
const FIRST_ADDRESS: u64 = 0x1_0000;

fn widen<C: Char>(thread: &Thread, unit: C) -> u16 {
    to_wide(&thread.process, &[unit]).first().copied().unwrap_or_default()
}

/// A byte that is only part of a character, or whose other case is not one byte, stays as it is.
fn with_case<C: Char>(thread: &Thread, unit: C, to_upper: bool) -> C {
    let changed = if to_upper { upper } else { lower }(widen(thread, unit));
    match from_wide::<C>(&thread.process, &[changed])[..] {
        [result] if widen(thread, result) == changed => result,
        _ => unit,
    }
}

fn change_case_counted<C: Char, const UPPER: bool>(thread: &mut Thread, text: Ptr<C>, count: u32) -> Result<u32> {
    let units = thread.memory().read_vec::<C>(text.address(), count.into())?;
    let units: Vec<C> = units.into_iter().map(|unit| with_case(thread, unit, UPPER)).collect();
    thread.memory().write_bytes(text.address(), zerocopy::IntoBytes::as_bytes(&units[..]))?;
    Ok(count)
}

fn change_case<C: Char, const UPPER: bool>(thread: &mut Thread, text: Str<C>) -> Result<Ptr<C>> {
    if text.0.address() < FIRST_ADDRESS {
        let unit: u16 = with_case(thread, C::from_unit(text.0.address() as u16), UPPER).into();
        return Ok(Ptr::new(unit.into()));
    }
    let length = text.units(thread.memory())?.len() as u32;
    change_case_counted::<C, UPPER>(thread, text.0, length).map(|_| text.0)
}

fn next<C: Char>(thread: &mut Thread, text: Ptr<C>) -> Result<Ptr<C>> {
    Ok(text.at((text.read(thread.memory())? != C::from(0)).into(), thread.width()))
}

fn previous<C: Char>(_: &mut Thread, start: Ptr<C>, text: Ptr<C>) -> Result<Ptr<C>> {
    Ok(Ptr::new(text.address().saturating_sub(size_of::<C>() as u64).max(start.address())))
}

fn next_in_code_page(thread: &mut Thread, _code_page: u16, text: Ptr, _flags: u32) -> Result<Ptr> {
    next(thread, text)
}

fn previous_in_code_page(thread: &mut Thread, _code_page: u16, start: Ptr, text: Ptr, _flags: u32) -> Result<Ptr> {
    previous(thread, start, text)
}

macro_rules! classes {
    ($($name:ident = $test:path;)*) => {$(
        fn $name<C: Char>(thread: &mut Thread, unit: C) -> Result<bool> {
            Ok(char::from_u32(widen(thread, unit).into()).is_some_and($test))
        }
    )*};
}
classes! {
    is_alphabetic = char::is_alphabetic;
    is_alphanumeric = char::is_alphanumeric;
    is_upper = char::is_uppercase;
    is_lower = char::is_lowercase;
}

/// At most `limit` units, in lower case if `fold`. Null is empty.
fn read<C: Char>(thread: &Thread, text: Str<C>, limit: u64, fold: bool) -> Result<Vec<C>> {
    let units = if text.is_null() { Vec::new() } else { thread.memory().read_string(text.0.address(), limit)? };
    Ok(units.into_iter().map(|unit| if fold { with_case(thread, unit, false) } else { unit }).collect())
}

fn find<C: Char, const FOLD: bool>(thread: &mut Thread, text: Str<C>, wanted: Str<C>) -> Result<Ptr<C>> {
    let (units, wanted) = (read(thread, text, u64::MAX, FOLD)?, read(thread, wanted, u64::MAX, FOLD)?);
    let place = units.windows(wanted.len().max(1)).position(|window| window == wanted);
    Ok(place.map_or(Ptr::NULL, |place| text.0.at(place as u64, thread.width())))
}

fn find_unit<C: Char>(thread: &mut Thread, text: Str<C>, wanted: C) -> Result<Ptr<C>> {
    let place = read(thread, text, u64::MAX, false)?.iter().position(|&unit| unit == wanted);
    Ok(place.map_or(Ptr::NULL, |place| text.0.at(place as u64, thread.width())))
}

fn compare_counted<C: Char>(thread: &mut Thread, one: Str<C>, other: Str<C>, count: u32) -> Result<i32> {
    Ok(read(thread, one, count.into(), true)?.cmp(&read(thread, other, count.into(), true)?) as i32)
}

fn compare(thread: &mut Thread, one: Str<u16>, other: Str<u16>) -> Result<i32> {
    compare_counted(thread, one, other, u32::MAX)
}
