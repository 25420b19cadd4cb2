//! Locales: what each category is set to, and which locale a call uses.
//!
//! A locale never changes and is never freed. It is known by the address of its [`View`], the part that programs read
//! directly. The process, a thread or a `_locale_t` just holds such an address.

pub mod ctype;
pub mod multibyte;
mod names;
pub mod select;
pub mod unicode;
mod view;

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::rc::Rc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use super::pure::classes::{self, LEAD_BYTE};
use super::pure::unit::{Unit, recast};
use super::runtime::{Crt, Setting};
use crate::memory::{Memory, PageFault, Ptr, Width};
use crate::windows::Thread;
use crate::windows::api::{Argument, Arguments, Result};
use crate::windows::locale::{self as system, NORM_IGNORECASE, SORT_STRINGSORT};
use crate::windows::text::{CodePage, lower, upper};
pub use view::View;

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

/// What a category other than "C" is set to.
#[derive(Clone)]
pub struct Place {
    /// As `setlocale` reports it.
    name: String,
    pub data: system::Locale,
    pub code_page: CodePage,
}

/// One for each category; `None` is "C".
type Places = [Option<Place>; 5];

#[derive(Clone)]
pub struct Locale {
    places: Places,
    view: Ptr<View>,
    classes: [u16; 256],
    pub decimal_point: u8,
}

/// The locales of a runtime.
#[derive(Default)]
pub struct Shared {
    global: Setting,
    /// What `_setmbcp` chose, if it has double-byte characters.
    pub multibyte_code_page: Setting,
    by_name: Mutex<FxHashMap<String, Ptr<View>>>,
    by_view: Mutex<FxHashMap<u64, Locale>>,
}

/// A thread's side of them.
#[derive(Default)]
pub struct Own {
    /// As in its `PerThread`, where the guest could change it.
    locale: Cell<Option<Ptr<View>>>,
    /// Copies, so that using a locale takes no lock.
    known: RefCell<FxHashMap<u64, Rc<Locale>>>,
}

crate::guest_struct! {
    /// What a `_locale_t` points to. Programs may copy the two pointers.
    pub struct Handle { view: Ptr<View>, multibyte: Ptr<u32>, multibyte_code_page: u32 }
}

/// The locale that a call is to use. Only a name that ends in `_l` takes it as an argument; null is the current one.
#[derive(Clone, Copy)]
pub struct Choice(pub Ptr<Handle>);

impl Argument for Choice {
    fn from_bits(bits: u64, _: Width) -> Self {
        Self(Ptr::new(bits))
    }

    fn describe(&self, memory: &Memory) -> String {
        if self.0.is_null() { "current locale".into() } else { self.0.describe(memory) }
    }

    #[inline]
    fn take(arguments: &mut Arguments) -> Result<Self, PageFault> {
        if arguments.function.ends_with("_l") { Ptr::take(arguments).map(Self) } else { Ok(Self::CURRENT) }
    }
}

impl Choice {
    pub const CURRENT: Self = Self(Ptr::NULL);

    #[inline]
    pub fn locale(self, thread: &mut Thread) -> Result<Rc<Locale>> {
        let crt = Crt::of(thread)?;
        let view = match self.0.non_null() {
            Some(handle) => Handle::view(handle, thread.width()).read(thread.memory())?.address(),
            None => crt.own_locale.locale.get().map_or_else(|| crt.locales.global.get(), Ptr::address),
        };
        let known = crt.own_locale.known.borrow().get(&view).cloned();
        known.map_or_else(|| first_use(thread, &crt, view), Ok)
    }

    /// The code page of the `_mbs` functions, if it has double-byte characters. `setlocale` does not change it.
    pub fn double_byte_page(self, thread: &mut Thread) -> Result<Option<CodePage>> {
        let number = match self.0.non_null() {
            Some(handle) => Handle::multibyte(handle, thread.width()).read(thread.memory())?.read(thread.memory())?,
            None => Crt::of(thread)?.locales.multibyte_code_page.get() as u32,
        };
        Ok(Some(number).filter(|&number| number != 0).and_then(CodePage::from_number))
    }
}

#[cold]
fn first_use(thread: &mut Thread, crt: &Crt, view: u64) -> Result<Rc<Locale>> {
    let Some(locale) = crt.locales.by_view.lock().get(&view).cloned() else {
        return super::errors::invalid(thread, super::errors::EINVAL);
    };
    Ok(crt.own_locale.known.borrow_mut().entry(view).or_insert(Rc::new(locale)).clone())
}

#[inline]
pub fn current(thread: &mut Thread) -> Result<Rc<Locale>> {
    Choice::CURRENT.locale(thread)
}

impl Locale {
    fn get(&self, category: Category) -> Option<&Place> {
        self.places[category as usize].as_ref()
    }

    /// `None` in the "C" locale, where a byte is its own code point.
    pub fn code_page(&self) -> Option<CodePage> {
        self.get(Category::Ctype).map(|place| place.code_page)
    }

    pub fn collates(&self) -> bool {
        self.get(Category::Collate).is_some()
    }

    pub fn time(&self) -> Option<&Place> {
        self.get(Category::Time)
    }

    fn longest_character(&self) -> u32 {
        self.code_page().map_or(1, CodePage::max_char_size)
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

    /// Changes a whole string, in which a byte may be only part of a character.
    pub fn change_case_of_text<U: Unit>(&self, text: &mut [U], to_upper: bool) {
        let mut rest = text;
        while let Some(first) = rest.first() {
            let length = if U::WIDE { 1 } else { self.sequence_length(first.ascii()).min(rest.len()) };
            let character;
            (character, rest) = rest.split_at_mut(length);
            match character {
                [unit] => *unit = self.change_case(*unit, to_upper),
                _ => {
                    let wide = self.convert::<U, u16>(character).unwrap_or_default();
                    let wide: Vec<u16> = wide.into_iter().map(|unit| self.change_case(unit, to_upper)).collect();
                    if let Some(changed) = self.convert::<u16, U>(&wide).filter(|it| it.len() == length) {
                        character.copy_from_slice(&changed);
                    }
                }
            }
        }
    }

    #[inline]
    pub fn classes(&self, byte: u8) -> u16 {
        self.classes[usize::from(byte)]
    }

    fn classify(&self, byte: u8) -> u16 {
        match self.code_page() {
            None => classes::of_ascii(byte),
            Some(_) if self.sequence_length(byte) > 1 => LEAD_BYTE,
            Some(_) => {
                self.convert::<u8, u16>(&[byte]).and_then(|wide| wide.first().copied()).map_or(0, classes::of_wide)
            }
        }
    }

    fn for_collation<U: Unit>(&self, text: &[U]) -> Vec<u16> {
        self.get(Category::Collate)
            .filter(|_| !U::WIDE)
            .map_or_else(|| recast(text), |it| it.code_page.decode(text.as_bytes()))
    }

    pub fn collate<U: Unit>(&self, left: &[U], right: &[U], ignore_case: bool) -> Ordering {
        collate_wide(&self.for_collation(left), &self.for_collation(right), ignore_case)
    }

    /// Text whose plain order is that of [`Self::collate`].
    pub fn sort_key<U: Unit>(&self, text: &[U]) -> Vec<U> {
        let key = system::sort_key(&self.for_collation(text), SORT_STRINGSORT);
        recast(&key[..key.len() - 1])
    }
}

pub fn collate_wide(left: &[u16], right: &[u16], ignore_case: bool) -> Ordering {
    system::collate(left, right, SORT_STRINGSORT | if ignore_case { NORM_IGNORECASE } else { 0 })
}
