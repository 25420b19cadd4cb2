//! Locales. There are two, US English and the invariant one; the first is everybody's default.

mod characters;
mod collation;
mod data;
mod formats;
mod information;

pub use characters::character_type;
pub use collation::{NORM_IGNORECASE, collate};
use data::Locale;
pub use data::{DAYS, MONTHS};

use super::Thread;
use super::api::{Argument, Family, Result, Str};
use super::codes::Error;

pub const FAMILIES: &[Family] = &[characters::FAMILY, collation::FAMILY, formats::FAMILY, information::FAMILY];

/// How a function names its locale: the older ones by an `LCID`, and the `Ex` ones by a name.
trait LocaleKey: Argument {
    fn find(self, thread: &Thread) -> Result<Option<Locale>>;

    fn locale(self, thread: &Thread) -> Result<Locale> {
        Ok(self.find(thread)?.ok_or(Error::INVALID_PARAMETER)?)
    }
}

type Name = Str<u16>;

impl LocaleKey for u32 {
    fn find(self, _: &Thread) -> Result<Option<Locale>> {
        /// Neutral, the user's and the system's, and the custom default ones.
        const DEFAULTS: [u32; 6] = [0, 0x400, 0x800, 0xc00, 0x1000, 0x1400];
        const ENGLISH: u32 = 9;
        Ok(match self {
            id if id == Locale::Invariant.id() => Some(Locale::Invariant),
            id => (id == Locale::English.id() || id == ENGLISH || DEFAULTS.contains(&id)).then_some(Locale::English),
        })
    }
}

impl LocaleKey for Name {
    fn find(self, thread: &Thread) -> Result<Option<Locale>> {
        if self.is_null() {
            return Ok(Some(Locale::English));
        }
        Ok(match self.string(thread)?.to_ascii_lowercase().as_str() {
            "" => Some(Locale::Invariant),
            "en" | "en-us" | "en_us" | "!x-sys-default-locale" => Some(Locale::English),
            _ => None,
        })
    }
}
