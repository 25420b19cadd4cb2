//! Locales. There are two, "C" and English as in the United States, and the second comes in any code page.

pub mod ctype;
pub mod multibyte;
pub mod select;

use std::cmp::Ordering;
use std::sync::Arc;

use zerocopy::IntoBytes;

use super::pure::classes::{self, LEAD_BYTE};
use super::pure::unit::{Unit, recast};
use super::runtime::Crt;
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::Result;
use crate::windows::text::{CodePage, base_letter, lower, upper};

/// A class table has an entry for EOF, then one for each byte.
pub const TABLE_ENTRIES: u32 = 257;

/// In the order of `LC_COLLATE` to `LC_TIME`, which count from 1.
#[derive(Clone, Copy)]
enum Category {
    Collate,
    Ctype,
    Monetary,
    Numeric,
    Time,
}

#[derive(Clone, PartialEq)]
struct English {
    /// As `setlocale` reports it.
    name: String,
    code_page: CodePage,
}

/// What each category is set to; `None` is "C".
#[derive(Clone, Default)]
pub struct Locale([Option<English>; 5]);

crate::guest_struct! {
    /// `struct lconv`.
    pub struct Conventions {
        /// The decimal point, the thousands separator and their grouping; then seven of the same for money.
        narrow: [Ptr; 10],
        money_format: [u8; 8],
        /// As `narrow`, without the groupings.
        wide: [Ptr<u16>; 8],
    }
}

pub fn current(thread: &mut Thread) -> Result<Arc<Locale>> {
    Ok(Crt::of(thread)?.locale.lock().clone())
}

impl Locale {
    fn get(&self, category: Category) -> Option<&English> {
        self.0[category as usize].as_ref()
    }

    /// `None` in the "C" locale, where a byte is its own code point.
    pub fn code_page(&self) -> Option<CodePage> {
        self.get(Category::Ctype).map(|english| english.code_page)
    }

    pub fn collates(&self) -> bool {
        self.get(Category::Collate).is_some()
    }

    pub fn has_american_dates(&self) -> bool {
        self.get(Category::Time).is_some()
    }

    /// How many bytes the character that starts with this one has.
    pub fn sequence_length(&self, lead: u8) -> usize {
        match self.code_page() {
            Some(CodePage::UTF8) if (0xc2..=0xf4).contains(&lead) => lead.leading_ones() as usize,
            page => 1 + usize::from(page.is_some_and(|page| page.is_lead_byte(lead))),
        }
    }

    /// Converts between narrow and wide text, or not at all. `None` if a character is invalid or has no equivalent.
    pub fn convert<From: Unit, To: Unit>(&self, text: &[From]) -> Option<Vec<To>> {
        match self.code_page() {
            _ if From::WIDE == To::WIDE => Some(recast(text)),
            None => text.iter().all(|unit| unit.code() <= 0xff).then(|| recast(text)),
            Some(page) if To::WIDE => {
                let (units, valid) = page.decode_checked(text.as_bytes());
                valid.then(|| recast(&units))
            }
            Some(page) => {
                let (bytes, defaulted) = page.encode_checked(&recast(text), true, b'?');
                (!defaulted).then(|| recast(&bytes))
            }
        }
    }

    #[inline]
    pub fn change_case<U: Unit>(&self, unit: U, to_upper: bool) -> U {
        if unit.code() < 0x80 {
            return if to_upper { unit.ascii().to_ascii_uppercase() } else { unit.ascii().to_ascii_lowercase() }.into();
        }
        let changed = self.code_page().and_then(|_| {
            let wide = *self.convert::<U, u16>(&[unit])?.first()?;
            match self.convert::<u16, U>(&[if to_upper { upper(wide) } else { lower(wide) }])?[..] {
                [changed] if U::WIDE || changed.code() >= 0x80 => Some(changed),
                _ => None,
            }
        });
        changed.unwrap_or(unit)
    }

    fn classes(&self, byte: u8) -> u16 {
        match self.code_page() {
            None => classes::of_ascii(byte),
            Some(_) if self.sequence_length(byte) > 1 => LEAD_BYTE,
            Some(_) => {
                self.convert::<u8, u16>(&[byte]).and_then(|wide| wide.first().copied()).map_or(0, classes::of_wide)
            }
        }
    }

    /// Dictionary order: by letters first, then by accents, then with lower case first.
    pub fn collate<U: Unit>(&self, left: &[U], right: &[U], ignore_case: bool) -> Ordering {
        let key = |text: &[U]| {
            let wide = self.convert::<U, u16>(text).unwrap_or_else(|| recast(text));
            let folded: Vec<u16> = wide.iter().copied().map(lower).collect();
            let letter = |&unit: &u16| {
                let character = char::from_u32(unit.into()).unwrap_or(char::MAX);
                (character.is_alphanumeric(), base_letter(character).unwrap_or(character))
            };
            let cases: Vec<bool> = wide.iter().map(|&unit| !ignore_case && unit != lower(unit)).collect();
            (folded.iter().map(letter).collect::<Vec<_>>(), folded, cases)
        };
        key(left).cmp(&key(right))
    }
}
