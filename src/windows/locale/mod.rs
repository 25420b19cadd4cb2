//! Locales. US English is the user's and the system's.

mod characters;
mod collation;
pub mod data;
mod formats;
mod information;
mod numbers;

pub use characters::character_type;
pub use collation::{NORM_IGNORECASE, SORT_STRINGSORT, collate, sort_key};
pub use data::Locale;
pub use formats::{format_date, format_time};

use super::Thread;
use super::api::{Argument, Char, Family, Result, Str};
use super::codes::Error;
use super::text::{Buffer, ansi_code_page, wide};

pub const FAMILIES: &[Family] =
    &[characters::FAMILY, collation::FAMILY, formats::FAMILY, information::FAMILY, numbers::FAMILY];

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
        Ok(if DEFAULTS.contains(&self) { Some(Locale::english()) } else { Locale::with_id(self) })
    }
}

impl LocaleKey for Name {
    fn find(self, thread: &Thread) -> Result<Option<Locale>> {
        const SYSTEM_DEFAULT: &str = "!x-sys-default-locale";
        let name = if self.is_null() { SYSTEM_DEFAULT.into() } else { self.string(thread)? };
        Ok(if name == SYSTEM_DEFAULT { Some(Locale::english()) } else { Locale::named(&name) })
    }
}

/// Returns a locale's text. An A function gives it in that locale's code page, unless its flags say otherwise.
fn reply<C: Char>(thread: &Thread, locale: Locale, flags: u32, buffer: Buffer<C>, text: &str) -> Result<u32> {
    const USE_CP_ACP: u32 = 0x4000_0000;
    if C::WIDE {
        return buffer.write_or_fail(thread, &wide(text));
    }
    let own = locale.code_page(data::IDEFAULTANSICODEPAGE).filter(|_| flags & USE_CP_ACP == 0);
    let bytes = own.unwrap_or_else(|| ansi_code_page(&thread.process)).encode(&wide(&format!("{text}\0")));
    match buffer.1 as usize {
        0 => {}
        capacity if capacity < bytes.len() => return Err(Error::INSUFFICIENT_BUFFER.into()),
        _ => thread.memory().write_bytes(buffer.0.address(), &bytes)?,
    }
    Ok(bytes.len() as u32)
}
