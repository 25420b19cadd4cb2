//! `<mbstring.h>`: strings in the code page that `_setmbcp` chose, where a character may be a lead and a trail byte.
//!
//! A character is a `u16` here, with the lead byte on top.

pub mod classes;
pub mod edit;
pub mod japanese;
pub mod search;

use super::errors::require;
use super::locale::Choice;
use super::text::UNLIMITED;
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Result, Str};
use crate::windows::text::{CodePage, lower, upper};

/// What a function's limit counts: the `_mbsn` ones count characters, and the `_mbsnb` ones bytes.
const CHARACTERS: bool = false;
const BYTES: bool = true;

/// `None` if every character is one byte.
#[derive(Clone, Copy)]
struct Page(Option<CodePage>);

impl Page {
    fn of(thread: &mut Thread, choice: Choice) -> Result<Self> {
        choice.double_byte_page(thread).map(Self)
    }

    fn is_lead(self, byte: u8) -> bool {
        self.0.is_some_and(|page| page.is_lead_byte(byte))
    }

    fn is_trail(self, byte: u8) -> bool {
        self.0.is_some_and(|page| page.is_trail_byte(byte))
    }

    fn code_page(self) -> CodePage {
        self.0.unwrap_or(CodePage::WESTERN)
    }

    /// A lead byte at the very end is dropped.
    fn split(self, bytes: &[u8]) -> Vec<u16> {
        let mut bytes = bytes.iter().copied();
        let next = || {
            let first = bytes.next()?;
            Some(if self.is_lead(first) { u16::from_be_bytes([first, bytes.next()?]) } else { first.into() })
        };
        std::iter::from_fn(next).collect()
    }

    fn read(self, thread: &mut Thread, text: Str<u8>) -> Result<Vec<u16>> {
        self.read_prefix(thread, text, UNLIMITED, BYTES)
    }

    fn read_prefix(self, thread: &mut Thread, text: Str<u8>, limit: u64, in_bytes: bool) -> Result<Vec<u16>> {
        require(thread, limit == 0 || !text.is_null())?;
        let most = if in_bytes || self.0.is_none() { limit } else { limit.saturating_mul(2) };
        let mut characters = self.split(&thread.memory().read_string(text.0.address(), most)?);
        characters.truncate(limit as usize);
        Ok(characters)
    }

    fn to_wide(self, character: u16) -> Option<u16> {
        let (units, valid) = self.code_page().decode_checked(&join(&[character]));
        units.first().copied().filter(|_| valid && units.len() == 1)
    }

    /// A character keeps its size.
    fn change_case(self, character: u16, to_upper: bool) -> u16 {
        let change = if to_upper { upper } else { lower };
        if character < 0x80 {
            return change(character);
        }
        let changed = self.to_wide(character).map(|unit| self.code_page().encode_checked(&[change(unit)], false, 0));
        match changed.as_ref().map(|(bytes, _)| &bytes[..]) {
            Some(&[byte @ 0x80..=0xff]) if character <= 0xff => byte.into(),
            Some(&[lead, trail]) if character > 0xff => u16::from_be_bytes([lead, trail]),
            _ => character,
        }
    }
}

fn size_of_text(characters: &[u16]) -> u64 {
    characters.iter().map(|&character| 1 + u64::from(character > 0xff)).sum()
}

fn join(characters: &[u16]) -> Vec<u8> {
    characters.iter().flat_map(|it| it.to_be_bytes().into_iter().skip(usize::from(*it <= 0xff))).collect()
}

/// The address of one of the characters that were read from `text`, or null.
fn address_of(text: Str<u8>, characters: &[u16], index: Option<usize>) -> Ptr {
    index.map_or(Ptr::NULL, |index| text.0.byte_add(size_of_text(&characters[..index])))
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn splitting_loses_at_most_a_final_lead_byte(bytes in proptest::collection::vec(1..=255u8, 0..20)) {
            let page = Page(CodePage::from_number(932));
            let joined = join(&page.split(&bytes));
            let rest = bytes.strip_prefix(&joined[..]).unwrap();
            proptest::prop_assert!(rest.is_empty() || matches!(rest, &[lead] if page.is_lead(lead)));
        }
    }
}
