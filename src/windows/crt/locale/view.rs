//! The part of a locale that is in guest memory.

use zerocopy::IntoBytes;

use super::{Category, Locale, Place, Places, TABLE_ENTRIES, names};
use crate::memory::{Ptr, Value};
use crate::windows::Thread;
use crate::windows::api::Result;
use crate::windows::crt::allocator;
use crate::windows::crt::exposed::PerProcess;
use crate::windows::crt::pure::unit::recast;
use crate::windows::crt::runtime::Runtime;
use crate::windows::locale::data::{
    ICURRDIGITS, IINTLCURRDIGITS, INEGSEPBYSPACE, INEGSIGNPOSN, INEGSYMPRECEDES, IPOSSEPBYSPACE, IPOSSIGNPOSN,
    IPOSSYMPRECEDES, SCURRENCY, SDECIMAL, SGROUPING, SINTLSYMBOL, SMONDECIMALSEP, SMONGROUPING, SMONTHOUSANDSEP,
    SNEGATIVESIGN, SPOSITIVESIGN, STHOUSAND,
};
use crate::windows::text::{CodePage, wide};

crate::guest_struct! {
    /// `struct lconv`.
    pub struct Conventions {
        /// As in `TEXTS`.
        narrow: [Ptr; 10],
        pub money_format: [u8; 8],
        /// As `narrow`, without the groupings.
        wide: [Ptr<u16>; 8],
    }

    /// The inline functions of the UCRT's headers read the first three fields.
    pub struct View {
        pub classes_pointer: Ptr<u16>,
        longest_character: u32,
        code_page: u32,
        /// These two are indexed by category.
        pub tags: [Ptr<u16>; 6],
        pub ids: [u32; 6],
        pub conventions: Conventions,
        classes: [u16; TABLE_ENTRIES as usize],
    }
}

/// The strings of `struct lconv`. The first three are about numbers, and the rest about money.
const TEXTS: [u32; 10] = [
    SDECIMAL,
    STHOUSAND,
    SGROUPING,
    SINTLSYMBOL,
    SCURRENCY,
    SMONDECIMALSEP,
    SMONTHOUSANDSEP,
    SMONGROUPING,
    SPOSITIVESIGN,
    SNEGATIVESIGN,
];
const MONEY_FORMAT: [u32; 8] = [
    IINTLCURRDIGITS,
    ICURRDIGITS,
    IPOSSYMPRECEDES,
    IPOSSEPBYSPACE,
    INEGSYMPRECEDES,
    INEGSEPBYSPACE,
    IPOSSIGNPOSN,
    INEGSIGNPOSN,
];

fn conventions(thread: &Thread, locale: &Locale) -> Result<Conventions> {
    const NOT_AVAILABLE: u8 = i8::MAX as u8;
    let (numbers, money) = (locale.get(Category::Numeric), locale.get(Category::Monetary));
    let empty = allocator::duplicate::<u16>(thread, &[])?;
    let (mut narrow, mut wides) = ([empty.cast(); 10], [empty; 10]);
    for (index, kind) in TEXTS.into_iter().enumerate() {
        let (text, page) = match if index < 3 { numbers } else { money } {
            Some(place) if matches!(kind, SGROUPING | SMONGROUPING) => {
                (recast(&place.data.groups(kind)), place.code_page)
            }
            Some(place) => (wide(place.data.text(kind)), place.code_page),
            None if kind == SDECIMAL => (wide("."), CodePage::WESTERN),
            None => continue,
        };
        narrow[index] = allocator::duplicate(thread, &page.encode(&text))?;
        wides[index] = allocator::duplicate(thread, &text)?;
    }
    let money_format = MONEY_FORMAT.map(|kind| money.map_or(NOT_AVAILABLE, |place| place.data.number(kind) as u8));
    Ok(Conventions { narrow, money_format, wide: [0, 1, 3, 4, 5, 6, 8, 9].map(|index| wides[index]) })
}

impl Locale {
    pub(super) fn class_table(&self) -> [u16; TABLE_ENTRIES as usize] {
        std::array::from_fn(|index| index.checked_sub(1).map_or(0, |byte| self.classes[byte]))
    }

    pub(super) fn ids(&self) -> [u32; 6] {
        std::array::from_fn(|index| self.at(index).map_or(0, |place| place.data.id()))
    }

    pub(super) fn code_page_number(&self, category: Category) -> u32 {
        self.get(category).map_or(0, |place| place.code_page.number())
    }

    /// By the value of an `LC_` constant.
    fn at(&self, category: usize) -> Option<&Place> {
        self.places[category.checked_sub(1)?].as_ref()
    }
}

/// The locale with these settings, which is made the first time.
pub fn intern(thread: &Thread, crt: &Runtime, places: Places) -> Result<Ptr<View>> {
    let name = names::describe(&places, names::LC_ALL);
    if let Some(&view) = crt.locales.by_name.lock().get(&name) {
        return Ok(view);
    }
    let point = places[Category::Numeric as usize].as_ref().and_then(|it| it.data.text(SDECIMAL).bytes().next());
    let address = allocator::new::<View>(thread)?;
    let mut locale = Locale { places, view: address, classes: [0; 256], decimal_point: point.unwrap_or(b'.') };
    locale.classes = std::array::from_fn(|byte| locale.classify(byte as u8));
    let mut tags = [Ptr::NULL; 6];
    for (category, tag) in tags.iter_mut().enumerate() {
        if let Some(place) = locale.at(category) {
            *tag = allocator::duplicate(thread, &wide(place.data.name()))?;
        }
    }
    let view = View {
        classes_pointer: View::classes(address, thread.width()).byte_add(u16::size(thread.width())).cast(),
        longest_character: locale.longest_character(),
        code_page: locale.code_page_number(Category::Ctype),
        tags,
        ids: locale.ids(),
        conventions: conventions(thread, &locale)?,
        classes: locale.class_table(),
    };
    address.write(thread.memory(), view)?;
    crt.locales.by_view.lock().insert(address.address(), locale);
    Ok(*crt.locales.by_name.lock().entry(name).or_insert(address))
}

/// Makes a locale the process's. msvcrt also shows it in variables.
pub fn make_global(thread: &Thread, crt: &Runtime, view: Ptr<View>) -> Result<()> {
    crt.locales.global.replace(view.address());
    PerProcess::locale(crt.per_process(thread), thread.width()).write(thread.memory(), view)?;
    let Some(locale) = crt.locales.by_view.lock().get(&view.address()).filter(|_| !crt.is_ucrt).cloned() else {
        return Ok(());
    };
    let (memory, variables) = (thread.memory(), &crt.variables);
    memory.write_bytes(variables.classes.address(), locale.class_table().as_bytes())?;
    variables.longest_character.write(memory, locale.longest_character() as i32)?;
    variables.code_page.write(memory, locale.code_page_number(Category::Ctype))?;
    variables.collation_code_page.write(memory, locale.code_page_number(Category::Collate))?;
    Ok(variables.locale_ids.write(memory, locale.ids())?)
}
