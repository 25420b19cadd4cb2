//! Stepping through, measuring, searching and comparing multibyte strings.

use super::{BYTES, CHARACTERS, Page, address_of, join, size_of_text};
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::CRT;
use crate::windows::crt::errors::Posix;
use crate::windows::crt::locale::{Choice, collate_wide};
use crate::windows::crt::string::compare::Order;
use crate::windows::crt::text::{self, UNLIMITED};

pub const FAMILY: Family = exports! { cdecl in CRT:
    _mbclen | _mbclen_l = character_length;
    _mbsnextc | _mbsnextc_l = character;
    _mbsinc | _mbsinc_l = next;
    _mbsninc | _mbsninc_l = skip;
    _mbsdec | _mbsdec_l = previous;
    _mbslen | _mbslen_l = length;
    _mbsnlen | _mbsnlen_l = length_within;
    _mbsnccnt | _mbsnccnt_l = count<BYTES>;
    _mbsnbcnt | _mbsnbcnt_l = count<CHARACTERS>;
    _mbsbtype | _mbsbtype_l = byte_type_at;
    _ismbslead | _ismbslead_l = is_half<LEAD>;
    _ismbstrail | _ismbstrail_l = is_half<TRAIL>;
    _mbschr | _mbschr_l = find<false>;
    _mbsrchr | _mbsrchr_l = find<true>;
    _mbsstr | _mbsstr_l = substring;
    _mbsspn | _mbsspn_l = span<true>;
    _mbscspn | _mbscspn_l = span<false>;
    _mbsspnp | _mbsspnp_l = end_of_span<true>;
    _mbspbrk | _mbspbrk_l = end_of_span<false>;
    _mbscmp | _mbscmp_l = compare_whole<EXACT>;
    _mbsicmp | _mbsicmp_l = compare_whole<NO_CASE>;
    _mbscoll | _mbscoll_l = compare_whole<COLLATE>;
    _mbsicoll | _mbsicoll_l = compare_whole<COLLATE_NO_CASE>;
    _mbsncmp | _mbsncmp_l = compare<EXACT, CHARACTERS>;
    _mbsnicmp | _mbsnicmp_l = compare<NO_CASE, CHARACTERS>;
    _mbsncoll | _mbsncoll_l = compare<COLLATE, CHARACTERS>;
    _mbsnicoll | _mbsnicoll_l = compare<COLLATE_NO_CASE, CHARACTERS>;
    _mbsnbcmp | _mbsnbcmp_l = compare<EXACT, BYTES>;
    _mbsnbicmp | _mbsnbicmp_l = compare<NO_CASE, BYTES>;
    _mbsnbcoll | _mbsnbcoll_l = compare<COLLATE, BYTES>;
    _mbsnbicoll | _mbsnbicoll_l = compare<COLLATE_NO_CASE, BYTES>;
};

const EXACT: u8 = 0;
const NO_CASE: u8 = 1;
const COLLATE: u8 = 2;
const COLLATE_NO_CASE: u8 = COLLATE | NO_CASE;

/// What a byte is in its string.
pub const ILLEGAL: i32 = -1;
pub const SINGLE: i32 = 0;
pub const LEAD: i32 = 1;
pub const TRAIL: i32 = 2;

fn character(thread: &mut Thread, at: Ptr, choice: Choice) -> Result<u16> {
    let (page, first) = (Page::of(thread, choice)?, at.read(thread.memory())?);
    let trail = if page.is_lead(first) { at.byte_add(1).read(thread.memory())? } else { 0 };
    Ok(if trail == 0 { first.into() } else { u16::from_be_bytes([first, trail]) })
}

pub fn character_length(thread: &mut Thread, at: Ptr, choice: Choice) -> Result<Word> {
    Ok(Word(size_of_text(&[character(thread, at, choice)?])))
}

fn next(thread: &mut Thread, at: Ptr, choice: Choice) -> Result<Ptr> {
    Ok(at.byte_add(character_length(thread, at, choice)?.0))
}

fn skip(thread: &mut Thread, text: Str<u8>, characters: Word, choice: Choice) -> Result<Ptr> {
    if text.is_null() {
        Ok(text.0)
    } else {
        Ok(text.0.byte_add(count::<CHARACTERS>(thread, text, characters, choice)?.0))
    }
}

/// The byte before `at` is a trail byte if an odd number of possible lead bytes come right before it.
fn previous(thread: &mut Thread, start: Ptr, at: Ptr, choice: Choice) -> Result<Ptr> {
    let Some(last) = at.address().checked_sub(1).filter(|&last| last >= start.address()) else { return Ok(Ptr::NULL) };
    let (page, mut first) = (Page::of(thread, choice)?, last);
    while first > start.address() && page.is_lead(thread.memory().read(first - 1)?) {
        first -= 1;
    }
    Ok(Ptr::new(last - (last - first) % 2))
}

fn length(thread: &mut Thread, text: Str<u8>, choice: Choice) -> Result<Word> {
    count::<BYTES>(thread, text, Word(UNLIMITED), choice)
}

/// The limit is in bytes, and is the result if the string does not end before it.
fn length_within(thread: &mut Thread, text: Str<u8>, limit: Word, choice: Choice) -> Result<Word> {
    let ends = text::length(thread.memory(), text.0, limit.0)? < limit.0;
    if ends { length(thread, text, choice) } else { Ok(limit) }
}

/// The characters in so many bytes, or the bytes in so many characters.
fn count<const IN_BYTES: bool>(thread: &mut Thread, text: Str<u8>, limit: Word, choice: Choice) -> Result<Word> {
    let characters = Page::of(thread, choice)?.read_prefix(thread, text, limit.0, IN_BYTES)?;
    Ok(Word(if IN_BYTES { characters.len() as u64 } else { size_of_text(&characters) }))
}

fn byte_type_at(thread: &mut Thread, text: Str<u8>, offset: Word, choice: Choice) -> Result<i32> {
    let page = Page::of(thread, choice)?;
    let bytes: Vec<u8> = thread.memory().read_string(text.0.address(), offset.0.saturating_add(1))?;
    Ok(match bytes.split_at_checked(offset.0 as usize) {
        Some((before, &[byte])) if size_of_text(&page.split(before)) < offset.0 => {
            if page.is_trail(byte) {
                TRAIL
            } else {
                ILLEGAL
            }
        }
        Some((_, &[byte])) if page.is_lead(byte) => LEAD,
        Some((_, [_])) => SINGLE,
        _ => ILLEGAL,
    })
}

fn is_half<const HALF: i32>(thread: &mut Thread, text: Str<u8>, at: Ptr, choice: Choice) -> Result<i32> {
    let Some(offset) = at.address().checked_sub(text.0.address()) else { return Ok(0) };
    Ok(-i32::from(byte_type_at(thread, text, Word(offset), choice)? == HALF))
}

fn find<const LAST: bool>(thread: &mut Thread, text: Str<u8>, wanted: u16, choice: Choice) -> Result<Ptr> {
    let page = Page::of(thread, choice)?;
    let (mut characters, wanted) = (page.read(thread, text)?, if page.0.is_some() { wanted } else { wanted & 0xff });
    characters.push(0);
    let (mut all, is_it) = (characters.iter(), |&character: &u16| character == wanted);
    Ok(address_of(text, &characters, if LAST { all.rposition(is_it) } else { all.position(is_it) }))
}

fn substring(thread: &mut Thread, text: Str<u8>, wanted: Str<u8>, choice: Choice) -> Result<Ptr> {
    let page = Page::of(thread, choice)?;
    let (characters, wanted) = (page.read(thread, text)?, page.read(thread, wanted)?);
    Ok(address_of(text, &characters, (0..=characters.len()).find(|&start| characters[start..].starts_with(&wanted))))
}

/// The bytes of the leading characters that are `INSIDE` the set, or outside it.
pub fn span<const INSIDE: bool>(thread: &mut Thread, text: Str<u8>, set: Str<u8>, choice: Choice) -> Result<Word> {
    let (set, mut end) = (Page::of(thread, choice)?.read(thread, set)?, text.0);
    while let found @ 1.. = character(thread, end, choice)?
        && set.contains(&found) == INSIDE
    {
        end = end.byte_add(size_of_text(&[found]));
    }
    Ok(Word(end.address() - text.0.address()))
}

fn end_of_span<const INSIDE: bool>(thread: &mut Thread, text: Str<u8>, set: Str<u8>, choice: Choice) -> Result<Ptr> {
    let end = text.0.byte_add(span::<INSIDE>(thread, text, set, choice)?.0);
    Ok(if end.read(thread.memory())? == 0 { Ptr::NULL } else { end })
}

fn compare_whole<const HOW: u8>(thread: &mut Thread, left: Str<u8>, right: Str<u8>, choice: Choice) -> Result<Order> {
    compare::<HOW, BYTES>(thread, left, right, Word(UNLIMITED), choice)
}

fn compare<const HOW: u8, const IN_BYTES: bool>(
    thread: &mut Thread,
    left: Str<u8>,
    right: Str<u8>,
    limit: Word,
    choice: Choice,
) -> Result<Order> {
    let (page, no_case) = (Page::of(thread, choice)?, HOW & NO_CASE != 0);
    let [left, right] = [left, right].map(|text| page.read_prefix(thread, text, limit.0, IN_BYTES));
    let (left, right) = (left?, right?);
    let decode = |text: &[u16]| page.code_page().decode(&join(text));
    let fold = |character| if no_case { page.change_case(character, false) } else { character };
    let order = match HOW & COLLATE != 0 && (page.0.is_some() || choice.locale(thread)?.collates()) {
        true => collate_wide(&decode(&left), &decode(&right), no_case),
        false => left.into_iter().map(fold).cmp(right.into_iter().map(fold)),
    };
    Ok(Posix(order as i32))
}
