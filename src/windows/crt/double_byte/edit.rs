//! Copying multibyte strings and changing them in place, never leaving half a character.

use super::search::{character_length, span};
use super::{BYTES, CHARACTERS, Page, join, size_of_text};
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::CRT;
use crate::windows::crt::errors::{Code, DONE, EINVAL, ERANGE, STRUNCATE, require};
use crate::windows::crt::locale::Choice;
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::string::checked::{length_within, refuse, store_whole};
use crate::windows::crt::string::copy::{append, copy, duplicate, edit};
use crate::windows::crt::text::{self, Capacity, UNLIMITED};

pub const FAMILY: Family = exports! { cdecl in CRT:
    _mbscpy = copy<u8>;
    _mbscat = append<u8>;
    _mbsdup = duplicate<u8>;
    _mbscpy_s | _mbscpy_s_l = store_whole<u8, false>;
    _mbscat_s | _mbscat_s_l = store_whole<u8, true>;
    _mbccpy | _mbccpy_l = copy_character;
    _mbccpy_s | _mbccpy_s_l = copy_character_checked;
    _mbsncpy | _mbsncpy_l = copy_padded<CHARACTERS>;
    _mbsnbcpy | _mbsnbcpy_l = copy_padded<BYTES>;
    _mbsncat | _mbsncat_l = append_prefix<CHARACTERS>;
    _mbsnbcat | _mbsnbcat_l = append_prefix<BYTES>;
    _mbsncpy_s | _mbsncpy_s_l = store_prefix<false, CHARACTERS>;
    _mbsnbcpy_s | _mbsnbcpy_s_l = store_prefix<false, BYTES>;
    _mbsncat_s | _mbsncat_s_l = store_prefix<true, CHARACTERS>;
    _mbsnbcat_s | _mbsnbcat_s_l = store_prefix<true, BYTES>;
    _mbsset | _mbsset_l = set;
    _mbsnset | _mbsnset_l = set_prefix<CHARACTERS>;
    _mbsnbset | _mbsnbset_l = set_prefix<BYTES>;
    _mbsset_s | _mbsset_s_l = set_checked;
    _mbsnset_s | _mbsnset_s_l = set_prefix_checked<CHARACTERS>;
    _mbsnbset_s | _mbsnbset_s_l = set_prefix_checked<BYTES>;
    _mbslwr | _mbslwr_l = change_case<false>;
    _mbsupr | _mbsupr_l = change_case<true>;
    _mbslwr_s | _mbslwr_s_l = change_case_checked<false>;
    _mbsupr_s | _mbsupr_s_l = change_case_checked<true>;
    _mbsrev | _mbsrev_l = reverse;
    _mbstok | _mbstok_l = token;
    _mbstok_s | _mbstok_s_l = token_with_context;
};

fn copy_character(thread: &mut Thread, to: Ptr, from: Ptr, choice: Choice) -> Result<()> {
    copy_character_checked(thread, to, Word(UNLIMITED), Ptr::NULL, from, choice).map(drop)
}

fn copy_character_checked(
    thread: &mut Thread,
    to: Ptr,
    room: Capacity,
    copied: Ptr<i32>,
    from: Ptr,
    choice: Choice,
) -> Result<Code> {
    copied.write_optional(thread.memory(), 0)?;
    require(thread, !to.is_null() && room.0 > 0 && !from.is_null())?;
    let length = character_length(thread, from, choice)?;
    if length > room {
        return refuse(thread, to, ERANGE);
    }
    thread.memory().copy(to.address(), from.address(), length.0)?;
    copied.write_optional(thread.memory(), length.0 as i32)?;
    DONE
}

fn copy_padded<const IN_BYTES: bool>(
    thread: &mut Thread,
    to: Ptr,
    from: Str<u8>,
    count: Word,
    choice: Choice,
) -> Result<Ptr> {
    let characters = Page::of(thread, choice)?.read_prefix(thread, from, count.0, IN_BYTES)?;
    let bytes = join(&characters);
    let padding = count.0 - if IN_BYTES { bytes.len() } else { characters.len() } as u64;
    thread.memory().write_bytes(to.address(), &bytes)?;
    thread.memory().fill(to.byte_add(bytes.len() as u64).address(), 0, padding)?;
    Ok(to)
}

fn append_prefix<const IN_BYTES: bool>(
    thread: &mut Thread,
    to: Str<u8>,
    from: Str<u8>,
    count: Word,
    choice: Choice,
) -> Result<Ptr> {
    let page = Page::of(thread, choice)?;
    let end = to.0.byte_add(size_of_text(&page.read(thread, to)?));
    let added = join(&page.read_prefix(thread, from, count.0, IN_BYTES)?);
    Ok(text::write(thread.memory(), end, &added).map(|_| to.0)?)
}

fn store_prefix<const APPEND: bool, const IN_BYTES: bool>(
    thread: &mut Thread,
    to: Ptr,
    capacity: Capacity,
    from: Str<u8>,
    count: Word,
    choice: Choice,
) -> Result<Code> {
    require(thread, !to.is_null() && capacity.0 > 0)?;
    if from.is_null() && count.0 > 0 {
        return refuse(thread, to, EINVAL);
    }
    let (page, start) = (Page::of(thread, choice)?, if APPEND { length_within(thread, to, capacity)? } else { 0 });
    let (mut added, room) = (join(&page.read_prefix(thread, from, count.0, IN_BYTES)?), capacity.0 - start - 1);
    let truncated = added.len() as u64 > room;
    if truncated && !text::is_truncate(thread, count) {
        return refuse(thread, to, ERANGE);
    } else if truncated {
        added = join(&page.split(&added[..room as usize]));
    }
    text::write(thread.memory(), to.byte_add(start), &added)?;
    Ok(Code(if truncated { STRUNCATE } else { 0 }))
}

fn set(thread: &mut Thread, text: Str<u8>, character: u16, choice: Choice) -> Result<Ptr> {
    set_prefix::<BYTES>(thread, text, character, Word(UNLIMITED), choice)
}

/// A last byte that is too little for the character becomes a space.
fn set_prefix<const IN_BYTES: bool>(
    thread: &mut Thread,
    text: Str<u8>,
    character: u16,
    count: Word,
    choice: Choice,
) -> Result<Ptr> {
    let pattern = join(&[if Page::of(thread, choice)?.0.is_some() { character } else { character & 0xff }]);
    let limit = if IN_BYTES { count.0 } else { count.0.saturating_mul(pattern.len() as u64) };
    edit(thread, text, |bytes| {
        let end = bytes.len().min(limit as usize);
        for place in bytes[..end].chunks_mut(pattern.len()) {
            place.copy_from_slice(if place.len() == pattern.len() { &pattern } else { b" " });
        }
    })
}

fn set_checked(thread: &mut Thread, text: Str<u8>, capacity: Capacity, character: u16, choice: Choice) -> Result<Code> {
    set_prefix_checked::<BYTES>(thread, text, capacity, character, capacity, choice)
}

fn set_prefix_checked<const IN_BYTES: bool>(
    thread: &mut Thread,
    text: Str<u8>,
    capacity: Capacity,
    character: u16,
    count: Word,
    choice: Choice,
) -> Result<Code> {
    length_within(thread, text.0, capacity)?;
    set_prefix::<IN_BYTES>(thread, text, character, count, choice).and(DONE)
}

/// `change` must keep the size of the text.
fn edit_characters(
    thread: &mut Thread,
    text: Str<u8>,
    choice: Choice,
    change: impl FnOnce(Page, &mut [u16]),
) -> Result<Ptr> {
    let page = Page::of(thread, choice)?;
    edit(thread, text, |bytes| {
        let mut characters = page.split(bytes);
        change(page, &mut characters);
        bytes.iter_mut().zip(join(&characters)).for_each(|(old, new)| *old = new);
    })
}

fn change_case<const UPPER: bool>(thread: &mut Thread, text: Str<u8>, choice: Choice) -> Result<Ptr> {
    edit_characters(thread, text, choice, |page, all| all.iter_mut().for_each(|it| *it = page.change_case(*it, UPPER)))
}

fn change_case_checked<const UPPER: bool>(
    thread: &mut Thread,
    text: Str<u8>,
    room: Capacity,
    choice: Choice,
) -> Result<Code> {
    length_within(thread, text.0, room)?;
    change_case::<UPPER>(thread, text, choice).and(DONE)
}

fn reverse(thread: &mut Thread, text: Str<u8>, choice: Choice) -> Result<Ptr> {
    edit_characters(thread, text, choice, |_, characters| characters.reverse())
}

/// Cuts the first token out of `text`. Returns it, and where the next search starts.
fn cut(thread: &mut Thread, text: Ptr, separators: Str<u8>, choice: Choice) -> Result<(Ptr, Ptr)> {
    if text.is_null() {
        return Ok((text, text));
    }
    let start = text.byte_add(span::<true>(thread, Str(text), separators, choice)?.0);
    let end = start.byte_add(span::<false>(thread, Str(start), separators, choice)?.0);
    let separator = if end.read(thread.memory())? == 0 { 0 } else { character_length(thread, end, choice)?.0 };
    thread.memory().fill(end.address(), 0, separator)?;
    Ok((if start == end { Ptr::NULL } else { start }, end.byte_add(separator)))
}

fn token(thread: &mut Thread, text: Ptr, separators: Str<u8>, choice: Choice) -> Result<Ptr> {
    let context = &Crt::of(thread)?.tokens[2];
    let (token, rest) = cut(thread, text.non_null().unwrap_or(Ptr::new(context.get())), separators, choice)?;
    context.set(rest.address());
    Ok(token)
}

fn token_with_context(
    thread: &mut Thread,
    text: Ptr,
    separators: Str<u8>,
    context: Ptr<Ptr>,
    choice: Choice,
) -> Result<Ptr> {
    require(thread, !context.is_null())?;
    let text = text.non_null().map_or_else(|| context.read(thread.memory()), Ok)?;
    let (token, rest) = cut(thread, text, separators, choice)?;
    Ok(context.write(thread.memory(), rest).map(|()| token)?)
}
