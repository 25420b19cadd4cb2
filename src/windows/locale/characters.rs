//! Classifying characters, and mapping strings to another case or to sort keys.

use zerocopy::IntoBytes;

use super::collation::{NORM_IGNORENONSPACE, NORM_IGNORESYMBOLS, sort_key};
use super::{LocaleKey, Name};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::text::{base_letter, from_wide, lower, read_counted, to_wide, upper};

const TYPES: &str = "CT_CTYPE2 is unsupported, and CT_CTYPE3 tells only letters and surrogates";
const MAPPINGS: &str = "no East Asian or title-case mappings";

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GetStringTypeA = get_types_in_locale<u8>, partial(TYPES);
    GetStringTypeExA / GetStringTypeExW = get_types_in_locale, partial(TYPES);
    GetStringTypeW = get_types<u16>, partial(TYPES);
    LCMapStringA / LCMapStringW = map<u32>, partial(MAPPINGS);
    LCMapStringEx = map_ex, partial(MAPPINGS);
};

/// The `C1_*` bits, which are also those of the C runtime's tables.
pub fn character_type(unit: u16) -> u16 {
    let Some(it) = char::from_u32(unit.into()) else { return 0 };
    let superscript = matches!(it, '\u{b2}' | '\u{b3}' | '\u{b9}');
    let ordinal = matches!(it, '\u{aa}' | '\u{b5}' | '\u{ba}');
    let symbol = !it.is_alphanumeric()
        && matches!(it, '\u{a1}'..='\u{ff}' | '\u{2010}'..='\u{2027}' | '\u{2030}'..='\u{205e}' | '\u{3001}'..='\u{3003}');
    let bits = [
        it.is_uppercase(),
        it.is_lowercase(),
        it.is_ascii_digit()
            || superscript
            || it.is_numeric() && matches!(it, '\u{660}'..='\u{1819}' | '\u{ff10}'..='\u{ff19}'),
        it.is_whitespace(),
        it.is_ascii_punctuation() || symbol || superscript || ordinal || matches!(it, '\u{bc}'..='\u{be}'),
        it.is_control() || it == '\u{ad}',
        matches!(it, '\t' | ' ' | '\u{a0}' | '\u{3000}' | '\u{feff}'),
        it.is_ascii_hexdigit(),
        it.is_alphabetic(),
        unit < 0xfffe,
    ];
    bits.into_iter().rev().fold(0, |all, bit| all << 1 | u16::from(bit))
}

fn processing_type(unit: u16) -> u16 {
    const HIGH_SURROGATE: u16 = 0x800;
    const LOW_SURROGATE: u16 = 0x1000;
    const ALPHA: u16 = 0x8000;
    match char::from_u32(unit.into()) {
        Some(character) => u16::from(character.is_alphabetic()) * ALPHA,
        None if unit < 0xdc00 => HIGH_SURROGATE,
        None => LOW_SURROGATE,
    }
}

/// A negative count takes the zero as well.
fn read_source<C: Char>(thread: &Thread, text: Ptr<C>, count: i32) -> Result<Vec<u16>> {
    if text.is_null() || count == 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let mut text = to_wide(&thread.process, &read_counted(thread.memory(), text, count)?);
    text.extend((count < 0).then_some(0));
    Ok(text)
}

fn get_types<C: Char>(thread: &mut Thread, kind: u32, text: Ptr<C>, count: i32, types: Ptr<u16>) -> Result<Success> {
    const CT_CTYPE1: u32 = 1;
    const CT_CTYPE3: u32 = 4;
    let classify = match kind {
        CT_CTYPE1 => character_type,
        CT_CTYPE3 => processing_type,
        _ => return Err(Error::INVALID_FLAGS.into()),
    };
    let result: Vec<u16> = read_source(thread, text, count)?.into_iter().map(classify).collect();
    Ok(thread.memory().write_bytes(types.address(), result.as_bytes()).map(|()| Success)?)
}

fn get_types_in_locale<C: Char>(
    thread: &mut Thread,
    _: u32,
    kind: u32,
    text: Ptr<C>,
    count: i32,
    types: Ptr<u16>,
) -> Result<Success> {
    get_types(thread, kind, text, count, types)
}

type Mapping = fn(u16) -> u16;

fn map_units(mut text: Vec<u16>, flags: u32) -> Result<Vec<u16>> {
    const LOWERCASE: u32 = 0x100;
    const UPPERCASE: u32 = 0x200;
    const BYTEREV: u32 = 0x800;
    const LINGUISTIC_CASING: u32 = 0x100_0000;
    let plain = |unit: u16| char::from_u32(unit.into()).and_then(base_letter).map_or(unit, |letter| letter as u16);
    let steps: [(u32, Mapping); 4] =
        [(NORM_IGNORENONSPACE, plain), (LOWERCASE, lower), (UPPERCASE, upper), (BYTEREV, u16::swap_bytes)];
    let known = steps.iter().fold(NORM_IGNORESYMBOLS | LINGUISTIC_CASING, |known, step| known | step.0);
    if flags == 0 || flags & !known != 0 || flags & (LOWERCASE | UPPERCASE) == LOWERCASE | UPPERCASE {
        return Err(Error::INVALID_FLAGS.into());
    }
    if flags & NORM_IGNORESYMBOLS != 0 {
        text.retain(|&unit| unit == 0 || char::from_u32(unit.into()).is_none_or(char::is_alphanumeric));
    }
    for (_, step) in steps.into_iter().filter(|step| flags & step.0 != 0) {
        text.iter_mut().for_each(|unit| *unit = step(*unit));
    }
    Ok(text)
}

fn map<C: Char, Key: LocaleKey>(
    thread: &mut Thread,
    key: Key,
    flags: u32,
    source: Ptr<C>,
    count: i32,
    target: Ptr<C>,
    capacity: u32,
) -> Result<u32> {
    const SORTKEY: u32 = 0x400;
    key.locale(thread)?;
    let text = read_source(thread, source, count)?;
    // A sort key is counted in bytes even by the W functions.
    let (bytes, unit) = match flags & SORTKEY {
        0 => (from_wide::<C>(&thread.process, &map_units(text, flags)?).as_bytes().to_vec(), size_of::<C>()),
        _ => (sort_key(&text, flags), 1),
    };
    let length = (bytes.len() / unit) as u32;
    match capacity {
        0 => {}
        _ if capacity < length => return Err(Error::INSUFFICIENT_BUFFER.into()),
        _ => thread.memory().write_bytes(target.address(), &bytes)?,
    }
    Ok(length)
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn map_ex(
    thread: &mut Thread,
    name: Name,
    flags: u32,
    source: Ptr<u16>,
    count: i32,
    target: Ptr<u16>,
    capacity: u32,
    _version: Ptr,
    _reserved: Ptr,
    _sort_handle: Ptr,
) -> Result<u32> {
    map(thread, name, flags, source, count, target, capacity)
}
