//! The `_s` variants, which know the size of their destination and empty it when they fail.

use super::copy;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::CRT;
use crate::windows::crt::errors::{Code, DONE, EINVAL, ERANGE, STRUNCATE, invalid, require};
use crate::windows::crt::locale::Choice;
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::text::{self, Capacity};

pub const FAMILY: Family = exports! { cdecl in CRT:
    strcpy_s / wcscpy_s = store_whole<false>;
    strcat_s / wcscat_s = store_whole<true>;
    strncpy_s / wcsncpy_s = store_prefix<false>;
    strncat_s / wcsncat_s = store_prefix<true>;
    _strlwr_s / _wcslwr_s | _strlwr_s_l / _wcslwr_s_l = change_case<false>;
    _strupr_s / _wcsupr_s | _strupr_s_l / _wcsupr_s_l = change_case<true>;
    _strset_s / _wcsset_s = set;
    _strnset_s / _wcsnset_s = set_prefix;
    memcpy_s / wmemcpy_s = copy_block<true>;
    memmove_s / wmemmove_s = copy_block<false>;
};

pub fn refuse<U: Unit, T>(thread: &mut Thread, to: Ptr<U>, code: i32) -> Result<T> {
    to.write(thread.memory(), U::NUL)?;
    invalid(thread, code)
}

/// The length of the string in a destination, which must end inside it.
pub fn length_within<U: Unit>(thread: &mut Thread, to: Ptr<U>, capacity: Capacity) -> Result<u64> {
    require(thread, !to.is_null() && capacity.0 > 0)?;
    let length = text::length(thread.memory(), to, capacity.0)?;
    if length < capacity.0 { Ok(length) } else { refuse(thread, to, EINVAL) }
}

pub fn store_whole<U: Unit, const APPEND: bool>(
    thread: &mut Thread,
    to: Ptr<U>,
    capacity: Capacity,
    from: Str<U>,
) -> Result<Code> {
    store_prefix::<U, APPEND>(thread, to, capacity, from, Word(capacity.0.clamp(1, u64::from(u32::MAX - 1))))
}

fn store_prefix<U: Unit, const APPEND: bool>(
    thread: &mut Thread,
    to: Ptr<U>,
    capacity: Capacity,
    from: Str<U>,
    count: Word,
) -> Result<Code> {
    if to.is_null() && capacity.0 == 0 && count.0 == 0 {
        return DONE;
    }
    require(thread, !to.is_null() && capacity.0 > 0)?;
    if from.is_null() && count.0 > 0 {
        return refuse(thread, to, EINVAL);
    }
    let start = if APPEND { length_within(thread, to, capacity)? } else { 0 };
    let room = capacity.0 - start;
    let mut units = thread.memory().read_string::<U>(from.0.address(), count.0.min(room))?;
    let truncated = units.len() as u64 == room;
    if truncated && !text::is_truncate(thread, count) {
        return refuse(thread, to, ERANGE);
    }
    units.truncate(room as usize - 1);
    text::write(thread.memory(), text::advance(to, start), &units)?;
    Ok(Code(if truncated { STRUNCATE } else { 0 }))
}

fn change_case<U: Unit, const UPPER: bool>(
    thread: &mut Thread,
    text: Str<U>,
    capacity: Capacity,
    choice: Choice,
) -> Result<Code> {
    length_within(thread, text.0, capacity)?;
    copy::change_case::<U, UPPER>(thread, text, choice).and(DONE)
}

fn set<U: Unit>(thread: &mut Thread, text: Str<U>, capacity: Capacity, unit: U) -> Result<Code> {
    set_prefix(thread, text, capacity, unit, capacity)
}

fn set_prefix<U: Unit>(thread: &mut Thread, text: Str<U>, capacity: Capacity, unit: U, count: Word) -> Result<Code> {
    length_within(thread, text.0, capacity)?;
    copy::set_prefix(thread, text, unit, count).and(DONE)
}

fn copy_block<U: Unit, const CLEARS: bool>(
    thread: &mut Thread,
    to: Ptr<U>,
    capacity: Capacity,
    from: Ptr<U>,
    count: Word,
) -> Result<Code> {
    require(thread, count.0 == 0 || !to.is_null())?;
    if count.0 > 0 && (from.is_null() || count > capacity) {
        if CLEARS {
            thread.memory().fill(to.address(), 0, capacity.0.saturating_mul(U::SIZE))?;
        }
        return invalid(thread, if from.is_null() { EINVAL } else { ERANGE });
    }
    thread.memory().copy(to.address(), from.address(), count.0.saturating_mul(U::SIZE))?;
    DONE
}
