//! Copying strings, and changing them in place.

use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::errors::require;
use crate::windows::crt::locale::Choice;
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::text::{self, UNLIMITED};
use crate::windows::crt::{CRT, allocator};

pub const FAMILY: Family = exports! { cdecl in CRT:
    strcpy / wcscpy = copy;
    strncpy / wcsncpy = copy_padded;
    strcat / wcscat = append;
    strncat / wcsncat = append_prefix;
    _strlwr / _wcslwr | _strlwr_l / _wcslwr_l = change_case<false>;
    _strupr / _wcsupr | _strupr_l / _wcsupr_l = change_case<true>;
    _strdup / _wcsdup = duplicate;
    _strrev / _wcsrev = reverse;
    _strset / _wcsset = set;
    _strnset / _wcsnset = set_prefix;
};

/// Copies at most `limit` units, without the terminator. Returns their number.
fn copy_units<U: Unit>(thread: &Thread, to: Ptr<U>, from: Str<U>, limit: u64) -> Result<u64> {
    let length = text::length(thread.memory(), from.0, limit)?;
    thread.memory().copy(to.address(), from.0.address(), length * U::SIZE)?;
    Ok(length)
}

pub fn copy<U: Unit>(thread: &mut Thread, to: Ptr<U>, from: Str<U>) -> Result<Ptr<U>> {
    text::advance(to, copy_units(thread, to, from, UNLIMITED)?).write(thread.memory(), U::NUL)?;
    Ok(to)
}

fn copy_padded<U: Unit>(thread: &mut Thread, to: Ptr<U>, from: Str<U>, count: Word) -> Result<Ptr<U>> {
    let length = copy_units(thread, to, from, count.0)?;
    thread.memory().fill(text::advance(to, length).address(), 0, (count.0 - length).saturating_mul(U::SIZE))?;
    Ok(to)
}

pub fn append<U: Unit>(thread: &mut Thread, to: Ptr<U>, from: Str<U>) -> Result<Ptr<U>> {
    append_prefix(thread, to, from, Word(UNLIMITED))
}

fn append_prefix<U: Unit>(thread: &mut Thread, to: Ptr<U>, from: Str<U>, limit: Word) -> Result<Ptr<U>> {
    let end = text::advance(to, text::length(thread.memory(), to, UNLIMITED)?);
    text::advance(end, copy_units(thread, end, from, limit.0)?).write(thread.memory(), U::NUL)?;
    Ok(to)
}

pub fn duplicate<U: Unit>(thread: &mut Thread, text: Str<U>) -> Result<Ptr<U>> {
    if text.is_null() { Ok(Ptr::NULL) } else { allocator::duplicate(thread, &text::read_short(thread.memory(), text)?) }
}

/// Writes only if something changes, so that a constant that is already right may be passed.
pub fn edit<U: Unit>(thread: &mut Thread, text: Str<U>, change: impl FnOnce(&mut [U])) -> Result<Ptr<U>> {
    require(thread, !text.is_null())?;
    let before = text.units(thread.memory())?;
    let mut after = before.clone();
    change(&mut after);
    Ok(if after == before { text.0 } else { text::write(thread.memory(), text.0, &after)? })
}

pub fn change_case<U: Unit, const UPPER: bool>(thread: &mut Thread, text: Str<U>, choice: Choice) -> Result<Ptr<U>> {
    let locale = choice.locale(thread)?;
    edit(thread, text, |units| locale.change_case_of_text(units, UPPER))
}

fn reverse<U: Unit>(thread: &mut Thread, text: Str<U>) -> Result<Ptr<U>> {
    edit(thread, text, <[U]>::reverse)
}

fn set<U: Unit>(thread: &mut Thread, text: Str<U>, unit: U) -> Result<Ptr<U>> {
    set_prefix(thread, text, unit, Word(UNLIMITED))
}

pub fn set_prefix<U: Unit>(thread: &mut Thread, text: Str<U>, unit: U, count: Word) -> Result<Ptr<U>> {
    edit(thread, text, |units| units.iter_mut().take(count.0 as usize).for_each(|old| *old = unit))
}
