//! Ordering strings: by code, without case, and by the locale.

use zerocopy::IntoBytes;

use crate::memory::{Memory, PageFault, Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::CRT;
use crate::windows::crt::errors::{Posix, require};
use crate::windows::crt::locale::Choice;
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::text::{self, CHUNK, Capacity, UNLIMITED};

/// `_NLSCMPERROR` on failure.
pub type Order = Posix<i32, 0x7fff_ffff>;

pub const FAMILY: Family = exports! { cdecl in CRT:
    strcmp / wcscmp = whole;
    strncmp / wcsncmp = prefix;
    _stricmp / _wcsicmp | _stricmp_l / _wcsicmp_l = whole_without_case;
    _strnicmp / _wcsnicmp | _strnicmp_l / _wcsnicmp_l = prefix_without_case;
    _strcmpi = whole_without_case<u8>;
    _memicmp | _memicmp_l = block_without_case;
    strcoll / wcscoll | _strcoll_l / _wcscoll_l = collate_whole<false>;
    _stricoll / _wcsicoll | _stricoll_l / _wcsicoll_l = collate_whole<true>;
    _strncoll / _wcsncoll | _strncoll_l / _wcsncoll_l = collate<false>;
    _strnicoll / _wcsnicoll | _strnicoll_l / _wcsnicoll_l = collate<true>;
    strxfrm / wcsxfrm | _strxfrm_l / _wcsxfrm_l = transform;
};

/// The two units at which `stop` first gives an index, or zeros after `limit` units.
#[inline]
pub fn first_difference<U: Unit>(
    memory: &Memory,
    left: Ptr<U>,
    right: Ptr<U>,
    limit: u64,
    stop: impl Fn(&[U], &[U]) -> Option<usize>,
) -> Result<(U, U), PageFault> {
    let (mut lefts, mut rights, mut done) = ([U::NUL; CHUNK], [U::NUL; CHUNK], 0);
    while done < limit {
        let (left, right) = (text::advance(left, done), text::advance(right, done));
        let count = text::safe_count(left, limit - done).min(text::safe_count(right, UNLIMITED));
        memory.read_bytes(left.address(), lefts[..count].as_mut_bytes())?;
        memory.read_bytes(right.address(), rights[..count].as_mut_bytes())?;
        if let Some(index) = stop(&lefts[..count], &rights[..count]) {
            return Ok((lefts[index], rights[index]));
        }
        done += count as u64;
    }
    Ok((U::NUL, U::NUL))
}

/// The difference between the first units that differ after `fold`.
#[inline]
fn difference<U: Unit>(
    memory: &Memory,
    [left, right]: [Ptr<U>; 2],
    limit: u64,
    terminated: bool,
    fold: impl Fn(U) -> U,
) -> Result<i32, PageFault> {
    let ends = |(&left, &right): (&U, &U)| left != right && fold(left) != fold(right) || terminated && left == U::NUL;
    let (left, right) =
        first_difference(memory, left, right, limit, |left, right| left.iter().zip(right).position(ends))?;
    Ok(fold(left).code() as i32 - fold(right).code() as i32)
}

fn whole<U: Unit>(thread: &mut Thread, left: Str<U>, right: Str<U>) -> Result<i32> {
    prefix(thread, left, right, Word(UNLIMITED))
}

fn prefix<U: Unit>(thread: &mut Thread, left: Str<U>, right: Str<U>, limit: Word) -> Result<i32> {
    Ok(difference(thread.memory(), [left.0, right.0], limit.0, true, |unit| unit)?.signum())
}

fn whole_without_case<U: Unit>(thread: &mut Thread, left: Str<U>, right: Str<U>, choice: Choice) -> Result<Order> {
    prefix_without_case(thread, left, right, Word(UNLIMITED), choice)
}

fn prefix_without_case<U: Unit>(
    thread: &mut Thread,
    left: Str<U>,
    right: Str<U>,
    limit: Word,
    choice: Choice,
) -> Result<Order> {
    require(thread, limit.0 == 0 || !left.is_null() && !right.is_null())?;
    let locale = choice.locale(thread)?;
    Ok(Posix(difference(thread.memory(), [left.0, right.0], limit.0, true, |unit| locale.change_case(unit, false))?))
}

fn block_without_case(thread: &mut Thread, left: Ptr, right: Ptr, size: Word, choice: Choice) -> Result<i32> {
    let locale = choice.locale(thread)?;
    Ok(difference(thread.memory(), [left, right], size.0, false, |unit| locale.change_case(unit, false))?)
}

fn collate_whole<U: Unit, const NO_CASE: bool>(
    thread: &mut Thread,
    left: Str<U>,
    right: Str<U>,
    choice: Choice,
) -> Result<Order> {
    collate::<U, NO_CASE>(thread, left, right, Word(UNLIMITED), choice)
}

fn collate<U: Unit, const NO_CASE: bool>(
    thread: &mut Thread,
    left: Str<U>,
    right: Str<U>,
    limit: Word,
    choice: Choice,
) -> Result<Order> {
    require(thread, !left.is_null() && !right.is_null())?;
    let locale = choice.locale(thread)?;
    match locale.collates() {
        true => {
            let read = |text: Str<U>| thread.memory().read_string::<U>(text.0.address(), limit.0);
            Ok(Posix(locale.collate(&read(left)?, &read(right)?, NO_CASE) as i32))
        }
        false if NO_CASE => prefix_without_case(thread, left, right, limit, choice),
        false => prefix(thread, left, right, limit).map(Posix),
    }
}

fn transform<U: Unit>(
    thread: &mut Thread,
    to: Ptr<U>,
    from: Str<U>,
    capacity: Capacity,
    choice: Choice,
) -> Result<Word> {
    let (locale, text) = (choice.locale(thread)?, from.units(thread.memory())?);
    let key = if locale.collates() { locale.sort_key(&text) } else { text };
    if (key.len() as u64) < capacity.0 {
        text::write(thread.memory(), to, &key)?;
    }
    Ok(Word(key.len() as u64))
}
