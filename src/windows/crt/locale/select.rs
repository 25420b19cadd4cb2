//! Choosing a locale, and showing the choice in guest memory.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::{Category, Conventions, English, Locale, TABLE_ENTRIES, current};
use crate::memory::Ptr;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::errors::require;
use crate::windows::crt::pure::classes;
use crate::windows::crt::pure::unit::{Unit, units};
use crate::windows::crt::runtime::{Buffer, Crt, Runtime};
use crate::windows::crt::{CRT, MSVCRT, UCRT, allocator, locks, text};
use crate::windows::text::{CodePage, ansi_code_page, oem_code_page};
use crate::windows::{Process, Thread};

const ONLY_ENGLISH: &str = "the only locales are \"C\" and English (United States), in any code page";

pub const FAMILIES: [Family; 3] = [
    exports! { cdecl in CRT:
        setlocale / _wsetlocale = set_locale, partial(ONLY_ENGLISH);
        localeconv = conventions;
        ___lc_codepage_func = code_page;
        ___lc_collate_cp_func = collation_code_page;
        ___mb_cur_max_func = longest_character;
        _create_locale / _wcreate_locale = create, partial(ONLY_ENGLISH);
        _get_current_locale = copy_current;
        _free_locale = free;
        _configthreadlocale = configure_thread, partial("all threads share one locale");
    },
    exports! { cdecl in MSVCRT: __lconv_init = use_unsigned_char; },
    exports! { cdecl in UCRT:
        __initialize_lconv_for_unsigned_char = use_unsigned_char;
        _lock_locales = lock;
        _unlock_locales = unlock;
    },
];

const CATEGORY_NAMES: [&str; 5] = ["LC_COLLATE", "LC_CTYPE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME"];
const LC_ALL: u32 = 0;

crate::guest_struct! {
    /// What a `_locale_t` points to: the fields that the inline `_l` functions read, behind a pointer to them.
    struct Object {
        public: Ptr<Ptr<u16>>,
        multibyte: Ptr,
        classes_pointer: Ptr<u16>,
        longest_character: u32,
        code_page: u32,
        classes: [u16; TABLE_ENTRIES as usize],
    }
}

/// Reads `language[_country][.code page]`. The outer `None` is a locale that does not exist.
fn parse(process: &Process, name: &str, is_ucrt: bool) -> Option<Option<English>> {
    if name == "C" {
        return Some(None);
    }
    let lower = name.to_ascii_lowercase();
    let (place, page) = lower.split_once('.').unwrap_or((&lower, "acp"));
    let (language, country) = place.split_once('_').unwrap_or((place, "us"));
    let is_tag = is_ucrt && matches!(place, "en" | "en-us" | "en_us");
    let is_named = matches!(language, "" | "english" | "american" | "american english" | "english-us" | "enu" | "us")
        && matches!(country, "united states" | "united-states" | "us" | "usa" | "america");
    let code_page = match page {
        _ if !is_tag && !is_named => return None,
        "acp" => ansi_code_page(process),
        "ocp" => oem_code_page(process),
        "utf8" | "utf-8" => CodePage::UTF8,
        number => CodePage::from_number(number.parse().ok()?)?,
    };
    let name = match code_page {
        CodePage::UTF8 if !is_ucrt => return None,
        _ if is_tag => name.to_owned(),
        CodePage::UTF8 => "English_United States.utf8".to_owned(),
        _ => format!("English_United States.{}", code_page.number()),
    };
    Some(Some(English { name, code_page }))
}

impl Locale {
    /// This locale with one category, or all, changed. For all, `name` may be what [`Self::name`] gave.
    fn with(&self, process: &Process, category: u32, name: &str, is_ucrt: bool) -> Option<Self> {
        let mut changed = self.clone();
        match category {
            LC_ALL if name.starts_with("LC_") => {
                for (category, name) in name.split(';').filter_map(|part| part.split_once('=')) {
                    let index = CATEGORY_NAMES.iter().position(|&known| known == category)?;
                    changed.0[index] = parse(process, name, is_ucrt)?;
                }
            }
            LC_ALL => changed.0.fill(parse(process, name, is_ucrt)?),
            _ => *changed.0.get_mut(category as usize - 1)? = parse(process, name, is_ucrt)?,
        }
        Some(changed)
    }

    fn name(&self, category: u32) -> String {
        let name = |index: usize| self.0[index].as_ref().map_or("C", |english| &english.name);
        if category != LC_ALL || self.0.iter().all(|other| *other == self.0[0]) {
            return name(category.saturating_sub(1) as usize).to_owned();
        }
        let parts = CATEGORY_NAMES.iter().enumerate().map(|(index, category)| format!("{category}={}", name(index)));
        parts.collect::<Vec<_>>().join(";")
    }

    fn class_table(&self) -> [u16; TABLE_ENTRIES as usize] {
        std::array::from_fn(|index| index.checked_sub(1).map_or(0, |byte| self.classes(byte as u8)))
    }

    fn longest_character(&self) -> u32 {
        self.code_page().map_or(1, CodePage::max_char_size)
    }
}

/// Sets the variables of the "C" locale.
pub fn initialize(thread: &Thread, crt: &Runtime) -> Result<()> {
    let (memory, variables) = (thread.memory(), &crt.variables);
    let wide: [u16; 256] = std::array::from_fn(|code| classes::of_wide(code as u16));
    memory.write_bytes(variables.wide_classes.byte_add(2).address(), wide.as_bytes())?;
    variables.wide_classes_pointer.write(memory, variables.wide_classes.byte_add(2))?;
    variables.classes_pointer.write(memory, variables.classes.byte_add(2))?;
    publish(thread, crt, &Locale::default())
}

fn publish(thread: &Thread, crt: &Runtime, locale: &Locale) -> Result<()> {
    let (memory, variables) = (thread.memory(), &crt.variables);
    memory.write_bytes(variables.classes.address(), locale.class_table().as_bytes())?;
    variables.longest_character.write(memory, locale.longest_character() as i32)?;
    variables.code_page.write(memory, locale.code_page().map_or(0, CodePage::number))?;
    let tag = text::write(memory, variables.english_tag, &units("en-US"))?;
    let is_english = |index: usize| index > 0 && locale.0[index - 1].is_some();
    variables
        .locale_names
        .write(memory, std::array::from_fn(|index| if is_english(index) { tag } else { Ptr::NULL }))?;
    publish_conventions(thread, crt, locale)
}

fn publish_conventions(thread: &Thread, crt: &Runtime, locale: &Locale) -> Result<()> {
    const GROUPS_OF_THREE: &str = "\x03";
    const NOT_AVAILABLE: u8 = i8::MAX as u8;
    const SLOT: u64 = 8;
    let numbers = locale.get(Category::Numeric).map_or([".", "", ""], |_| [".", ",", GROUPS_OF_THREE]);
    let (money, money_format) = match locale.get(Category::Monetary) {
        Some(_) => (["USD", "$", ".", ",", GROUPS_OF_THREE, "", "-"], [2, 2, 1, 0, 1, 0, 3, 0]),
        None => ([""; 7], [NOT_AVAILABLE; 8]),
    };
    let (mut narrow, mut wide) = ([Ptr::NULL; 10], [Ptr::NULL; 10]);
    for (index, text) in numbers.into_iter().chain(money).enumerate() {
        let slot = crt.variables.convention_texts.byte_add(index as u64 * 2 * SLOT);
        narrow[index] = text::write(thread.memory(), slot, text.as_bytes())?;
        wide[index] = text::write(thread.memory(), slot.byte_add(SLOT).cast(), &units(text))?;
    }
    let wide = [0, 1, 3, 4, 5, 6, 8, 9].map(|index| wide[index]);
    Ok(crt.variables.conventions.write(thread.memory(), Conventions { narrow, money_format, wide })?)
}

fn set_locale<U: Unit>(thread: &mut Thread, category: u32, name: Str<U>) -> Result<Ptr<U>> {
    require(thread, category as usize <= CATEGORY_NAMES.len())?;
    let (crt, mut locale) = (Crt::of(thread)?, current(thread)?);
    if !name.is_null() {
        let name = text::read_name(thread, name)?;
        let Some(changed) = locale.with(&thread.process, category, &name, crt.is_ucrt) else { return Ok(Ptr::NULL) };
        if changed.0 != locale.0 {
            publish(thread, &crt, &changed)?;
            locale = Arc::new(changed);
            *crt.locale.lock() = locale.clone();
        }
    }
    text::in_buffer(thread, Buffer::LocaleName, &units(locale.name(category)))
}

fn conventions(thread: &mut Thread) -> Result<Ptr<Conventions>> {
    Ok(Crt::of(thread)?.variables.conventions)
}

/// For programs whose `char` is unsigned, and whose `CHAR_MAX` is therefore 255.
fn use_unsigned_char(thread: &mut Thread) -> Result<i32> {
    Conventions::money_format(conventions(thread)?, thread.width()).write(thread.memory(), [u8::MAX; 8])?;
    Ok(0)
}

fn code_page(thread: &mut Thread) -> Result<u32> {
    Ok(Crt::of(thread)?.variables.code_page.read(thread.memory())?)
}

fn collation_code_page(thread: &mut Thread) -> Result<u32> {
    Ok(current(thread)?.get(Category::Collate).map_or(0, |english| english.code_page.number()))
}

fn longest_character(thread: &mut Thread) -> Result<i32> {
    Ok(Crt::of(thread)?.variables.longest_character.read(thread.memory())?)
}

fn new_object(thread: &Thread, locale: &Locale) -> Result<Ptr<Object>> {
    let (address, width) = (allocator::new::<Object>(thread)?, thread.width());
    let object = Object {
        public: Object::classes_pointer(address, width),
        multibyte: Ptr::NULL,
        classes_pointer: Object::classes(address, width).byte_add(2).cast(),
        longest_character: locale.longest_character(),
        code_page: locale.code_page().map_or(0, CodePage::number),
        classes: locale.class_table(),
    };
    address.write(thread.memory(), object)?;
    Ok(address)
}

fn create<U: Unit>(thread: &mut Thread, category: u32, name: Str<U>) -> Result<Ptr<Object>> {
    if name.is_null() {
        return Ok(Ptr::NULL);
    }
    let (name, is_ucrt) = (text::read_name(thread, name)?, Crt::of(thread)?.is_ucrt);
    Locale::default()
        .with(&thread.process, category, &name, is_ucrt)
        .map_or(Ok(Ptr::NULL), |it| new_object(thread, &it))
}

fn copy_current(thread: &mut Thread) -> Result<Ptr<Object>> {
    let locale = current(thread)?;
    new_object(thread, &locale)
}

fn free(thread: &mut Thread, locale: Ptr) -> Result<()> {
    allocator::free(thread, locale)
}

fn configure_thread(thread: &mut Thread, request: i32) -> Result<i32> {
    const ENABLE: i32 = 1;
    const DISABLE: i32 = 2;
    let own = &Crt::of(thread)?.own_locale;
    let before = if matches!(request, ENABLE | DISABLE) { own.replace(request == ENABLE) } else { own.get() };
    Ok(if before { ENABLE } else { DISABLE })
}

fn lock(thread: &mut Thread) -> Result<()> {
    locks::lock(thread, locks::LOCALE)
}

fn unlock(thread: &mut Thread) -> Result<()> {
    locks::unlock(thread, locks::LOCALE)
}
