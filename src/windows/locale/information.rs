//! Naming, listing and describing locales.

use zerocopy::IntoBytes;

use super::data::{
    IDEFAULTLANGUAGE, IDIALINGCODE, IGEOID, ILANGUAGE, SABBREVCTRYNAME, SCURRENCY, SENGLISHCOUNTRYNAME, SINTLSYMBOL,
    SISO3166CTRYNAME, SMONTHNAME1,
};
use super::{Locale, LocaleKey, Name, reply};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Failure, Family, KERNEL32, Result, Success, Task, exports};
use crate::windows::codes::Error;
use crate::windows::text::{Buffer, from_wide, wide, write_terminated};
use crate::windows::{Thread, heap};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    ConvertDefaultLocale = convert_default;
    EnumSystemLocalesA / EnumSystemLocalesW = enumerate_ids;
    EnumSystemLocalesEx = enumerate_names;
    EnumUILanguagesA / EnumUILanguagesW = enumerate_languages;
    GetGeoInfoA / GetGeoInfoW = get_geographical_info, partial("codes, names and currencies of the locales' countries");
    GetLocaleInfoA / GetLocaleInfoW = get_info<u32>;
    GetLocaleInfoEx = get_info<u16, Name>;
    GetProcessPreferredUILanguages = preferred_languages;
    GetSystemDefaultLCID = default_id;
    GetSystemDefaultLangID = default_id;
    GetSystemDefaultLocaleName = default_name;
    GetSystemDefaultUILanguage = default_id;
    GetSystemPreferredUILanguages = preferred_languages;
    GetThreadLocale = thread_locale;
    GetThreadPreferredUILanguages = preferred_languages;
    GetThreadUILanguage = default_id;
    GetUserDefaultGeoName = geographical_name;
    GetUserDefaultLCID = default_id;
    GetUserDefaultLangID = default_id;
    GetUserDefaultLocaleName = default_name;
    GetUserDefaultUILanguage = default_id;
    GetUserGeoID = geographical_id;
    GetUserPreferredUILanguages = preferred_languages;
    IsValidLocale = is_valid_id;
    IsValidLocaleName = is_valid_name;
    LCIDToLocaleName = id_to_name;
    LocaleNameToLCID = name_to_id;
    ResolveLocaleName = resolve_name;
    SetThreadLocale = set_thread_locale;
    SetThreadPreferredUILanguages = set_preferred_languages, partial("the language stays US English");
    SetThreadUILanguage = set_ui_language, partial("the language stays US English");
};

const MUI_LANGUAGE_ID: u32 = 4;
const MUI_LANGUAGE_NAME: u32 = 8;

fn default_id(_: &mut Thread) -> Result<u32> {
    Ok(Locale::english().id())
}

fn convert_default(thread: &mut Thread, id: u32) -> Result<u32> {
    Ok(id.find(thread)?.map_or(id, Locale::id))
}

fn geographical_id(_: &mut Thread, class: u32) -> Result<i32> {
    const NATION: u32 = 16;
    const NOT_AVAILABLE: i32 = -1;
    Ok(if class == NATION { Locale::english().number(IGEOID) as i32 } else { NOT_AVAILABLE })
}

fn geographical_name(thread: &mut Thread, buffer: Ptr<u16>, capacity: u32) -> Result<u32> {
    get_info(thread, Locale::english().id(), SISO3166CTRYNAME, buffer, capacity)
}

fn get_geographical_info<C: Char>(
    thread: &mut Thread,
    id: u32,
    kind: u32,
    buffer: Ptr<C>,
    capacity: u32,
    _language: u16,
) -> Result<u32> {
    const NATION: u32 = 1;
    const ISO2: u32 = 4;
    const ISO3: u32 = 5;
    const FRIENDLY_NAME: u32 = 8;
    const DIALLING_CODE: u32 = 14;
    const CURRENCY_CODE: u32 = 15;
    const CURRENCY_SYMBOL: u32 = 16;
    const NAME: u32 = 17;
    const ID: u32 = 18;
    let field = match kind {
        NATION | ID => IGEOID,
        ISO2 | NAME => SISO3166CTRYNAME,
        ISO3 => SABBREVCTRYNAME,
        FRIENDLY_NAME => SENGLISHCOUNTRYNAME,
        DIALLING_CODE => IDIALINGCODE,
        CURRENCY_CODE => SINTLSYMBOL,
        CURRENCY_SYMBOL => SCURRENCY,
        _ => return Err(Error::INVALID_FLAGS.into()),
    };
    let locale = Locale::all().find(|locale| locale.number(IGEOID) == id).ok_or(Error::INVALID_PARAMETER)?;
    Buffer(buffer, capacity).write_or_fail(thread, &wide(locale.text(field)))
}

fn default_name(thread: &mut Thread, buffer: Ptr<u16>, capacity: u32) -> Result<u32> {
    id_to_name(thread, Locale::english().id(), buffer, capacity, 0)
}

fn id_to_name(thread: &mut Thread, id: u32, buffer: Ptr<u16>, capacity: u32, _flags: u32) -> Result<u32> {
    Buffer(buffer, capacity).write_or_fail(thread, &wide(id.locale(thread)?.name()))
}

fn name_to_id(thread: &mut Thread, name: Name, _flags: u32) -> Result<u32> {
    Ok(name.locale(thread)?.id())
}

fn resolve_name(thread: &mut Thread, name: Name, buffer: Ptr<u16>, capacity: u32) -> Result<u32> {
    let language = || Ok::<_, Failure>(name.string(thread)?.split(['-', '_']).next().and_then(Locale::named));
    let nearest = name.find(thread)?.map_or_else(language, |found| Ok(Some(found)))?.unwrap_or_else(Locale::invariant);
    id_to_name(thread, nearest.id(), buffer, capacity, 0)
}

fn is_valid_id(thread: &mut Thread, id: u32, _flags: u32) -> Result<bool> {
    Ok(id.find(thread)?.is_some())
}

fn is_valid_name(thread: &mut Thread, name: Name) -> Result<bool> {
    Ok(!name.is_null() && name.find(thread)?.is_some())
}

#[derive(Default)]
struct ThreadLocale(Option<Locale>);

fn thread_locale(thread: &mut Thread) -> Result<u32> {
    Ok(thread.state::<ThreadLocale>().0.unwrap_or_else(Locale::english).id())
}

fn set_thread_locale(thread: &mut Thread, id: u32) -> Result<Success> {
    thread.state::<ThreadLocale>().0 = Some(id.locale(thread)?);
    Ok(Success)
}

fn set_ui_language(thread: &mut Thread, _language: u16) -> Result<u32> {
    default_id(thread)
}

fn set_preferred_languages(thread: &mut Thread, _flags: u32, _languages: Ptr, count: Ptr<u32>) -> Result<Success> {
    Ok(count.write_optional(thread.memory(), 1).map(|()| Success)?)
}

fn get_info<C: Char, Key: LocaleKey>(
    thread: &mut Thread,
    key: Key,
    kind: u32,
    buffer: Ptr<C>,
    capacity: u32,
) -> Result<u32> {
    const RETURN_NUMBER: u32 = 0x2000_0000;
    const RETURN_GENITIVE_NAMES: u32 = 0x1000_0000;
    let (locale, field) = (key.locale(thread)?, kind & 0xffff);
    let value = match field.wrapping_sub(SMONTHNAME1) {
        month @ ..12 if kind & RETURN_GENITIVE_NAMES != 0 => locale.genitive_month(month),
        _ => locale.get(field).ok_or(Error::INVALID_FLAGS)?,
    };
    if kind & RETURN_NUMBER == 0 {
        return reply(thread, locale, kind, Buffer(buffer, capacity), value);
    }
    let radix = if matches!(field, ILANGUAGE | IDEFAULTLANGUAGE) { 16 } else { 10 };
    let number = u32::from_str_radix(value, radix).map_err(|_| Error::INVALID_FLAGS)?;
    let units = (size_of::<u32>() / size_of::<C>()) as u32;
    match capacity {
        0 => {}
        _ if capacity < units => return Err(Error::INSUFFICIENT_BUFFER.into()),
        _ => buffer.cast().write(thread.memory(), number)?,
    }
    Ok(units)
}

fn interface_language(as_id: bool) -> &'static str {
    if as_id { Locale::english().text(ILANGUAGE) } else { Locale::english().name() }
}

fn preferred_languages(
    thread: &mut Thread,
    flags: u32,
    count: Ptr<u32>,
    buffer: Ptr<u16>,
    size: Ptr<u32>,
) -> Result<Success> {
    let name = interface_language(flags & MUI_LANGUAGE_ID != 0);
    let (memory, list) = (thread.memory(), wide(&format!("{name}\0")));
    let capacity = size.read(memory)? as usize;
    size.write(memory, list.len() as u32 + 1)?;
    count.write(memory, 1)?;
    match capacity {
        0 => {}
        _ if capacity <= list.len() => return Err(Error::INSUFFICIENT_BUFFER.into()),
        _ => write_terminated(memory, buffer, &list)?,
    }
    Ok(Success)
}

/// Calls an enumeration's callback with some text, then `more`. Returns whether it wants to go on.
async fn offer<C: Char>(task: &mut Task, callback: Ptr, text: &str, more: [u64; 2]) -> Result<bool> {
    let units = from_wide::<C>(&task.process, &wide(&format!("{text}\0")));
    let address = heap::allocate_bytes(&task.process, units.as_bytes())?;
    let result = task.call(callback.address(), &[address, more[0], more[1]]).await?;
    heap::free(&task.process, address).map(|()| result as u32 != 0)
}

async fn enumerate_ids<C: Char>(task: &mut Task, callback: Ptr, _flags: u32) -> Result<Success> {
    for locale in Locale::all().filter(|locale| !locale.name().is_empty()) {
        if !offer::<C>(task, callback, &format!("{:08x}", locale.id()), [0; 2]).await? {
            break;
        }
    }
    Ok(Success)
}

async fn enumerate_languages<C: Char>(task: &mut Task, callback: Ptr, flags: u32, parameter: Word) -> Result<Success> {
    let language = interface_language(flags & MUI_LANGUAGE_NAME == 0);
    offer::<C>(task, callback, language, [parameter.0, 0]).await.map(|_| Success)
}

async fn enumerate_names(task: &mut Task, callback: Ptr, _flags: u32, parameter: Word, _: Ptr) -> Result<Success> {
    const WINDOWS_AND_SPECIFIC: u64 = 0x21;
    for name in Locale::all().map(Locale::name) {
        if !offer::<u16>(task, callback, name, [WINDOWS_AND_SPECIFIC, parameter.0]).await? {
            break;
        }
    }
    Ok(Success)
}
