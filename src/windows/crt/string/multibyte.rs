//! `<mbstring.h>`. Its code page is the ANSI one, in which every character is one byte, so most are the plain functions.

use super::{compare, copy, search};
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Failure, Family, Result, Str, exports};
use crate::windows::crt::{CRT, text};
use compare::{prefix, prefix_without_case, whole, whole_without_case};
use copy::{append, append_prefix, change_case, copy as copy_whole, copy_padded, duplicate, reverse};
use search::{first, first_of, last, span, substring, token};

pub const FAMILY: Family = exports! { cdecl in CRT:
    _getmbcp = code_page;
    _setmbcp = set_code_page, partial("single-byte code pages only");
    _ismbblead = is_half;
    _ismbbtrail = is_half;
    _mbclen = character_length;
    _mbsinc = next;
    _mbsdec = previous;
    _mbsnextc = character;
    _mbslen = length;
    _mbschr = first<u8>;
    _mbsrchr = last<u8>;
    _mbsstr = substring<u8>;
    _mbspbrk = first_of<u8>;
    _mbsspn = span<u8, true>;
    _mbscspn = span<u8, false>;
    _mbscmp = whole<u8>;
    _mbsncmp = prefix<u8>;
    _mbsnbcmp = prefix<u8>;
    _mbsicmp = whole_without_case<u8>;
    _mbsnicmp = prefix_without_case<u8>;
    _mbsnbicmp = prefix_without_case<u8>;
    _mbscpy = copy_whole<u8>;
    _mbscat = append<u8>;
    _mbsncpy = copy_padded<u8>;
    _mbsnbcpy = copy_padded<u8>;
    _mbsncat = append_prefix<u8>;
    _mbsnbcat = append_prefix<u8>;
    _mbsrev = reverse<u8>;
    _mbstok = token<u8>;
    _mbsdup = duplicate<u8>;
    _mbslwr = change_case<u8, false>;
    _mbsupr = change_case<u8, true>;
};

/// Zero stands for any single-byte code page.
fn code_page(_: &mut Thread) -> Result<i32> {
    Ok(0)
}

fn set_code_page(_: &mut Thread, code_page: i32) -> Result<i32> {
    const DOUBLE_BYTE: [i32; 5] = [932, 936, 949, 950, 1361];
    match DOUBLE_BYTE.contains(&code_page) {
        true => Err(Failure::unsupported(format!("_setmbcp with the double-byte code page {code_page}"))),
        false => Ok(0),
    }
}

/// Whether a byte is the first or second half of a character.
fn is_half(_: &mut Thread, _byte: u32) -> Result<bool> {
    Ok(false)
}

fn character_length(_: &mut Thread, _character: Ptr) -> Result<Word> {
    Ok(Word(1))
}

fn next(_: &mut Thread, character: Ptr) -> Result<Ptr> {
    Ok(character.byte_add(1))
}

fn previous(_: &mut Thread, start: Ptr, character: Ptr) -> Result<Ptr> {
    Ok(if start.address() < character.address() { Ptr::new(character.address() - 1) } else { Ptr::NULL })
}

fn character(thread: &mut Thread, character: Ptr) -> Result<u8> {
    Ok(character.read(thread.memory())?)
}

fn length(thread: &mut Thread, text: Str<u8>) -> Result<Word> {
    Ok(Word(text::length(thread.memory(), text.0, text::UNLIMITED)?))
}
