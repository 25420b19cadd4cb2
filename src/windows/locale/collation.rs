//! Putting text in order.
//!
//! Letters decide first, then accents, then case, and last the hyphens and apostrophes that the first three skip.

use std::cmp::Ordering;

use super::{LocaleKey, Name};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, Or, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::text::{base_letter, equal_ignoring_case, lower, read_counted, to_wide, upper};

const LATIN_ONLY: &str = "every locale sorts as English does, and scripts other than Latin by code point";

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    CompareStringA / CompareStringW = compare<u32>, partial(LATIN_ONLY);
    CompareStringEx = compare_ex, partial(LATIN_ONLY);
    CompareStringOrdinal = compare_ordinal;
    FindStringOrdinal = find_ordinal;
    GetNLSVersion = get_version<u32>;
    GetNLSVersionEx = get_version<Name>;
};

pub const NORM_IGNORECASE: u32 = 1;
pub(super) const NORM_IGNORENONSPACE: u32 = 2;
pub(super) const NORM_IGNORESYMBOLS: u32 = 4;
const SORT_DIGITSASNUMBERS: u32 = 8;
const LINGUISTIC_IGNORECASE: u32 = 0x10;
const LINGUISTIC_IGNOREDIACRITIC: u32 = 0x20;
pub const SORT_STRINGSORT: u32 = 0x1000;

/// In the order in which they sort, before digits and letters.
const SYMBOLS: &[u8] = b"'- \t\n\x0b\x0c\r!\"#$%&()*,./:;?@[\\]^_`{|}~+<=>";
const DIGITS: u32 = 0x2_0000;
const LETTERS: u32 = 0x3_0000;

/// Weights whose order is the text's. None is zero; a one ends each level.
fn weights(text: &[u16], flags: u32) -> Vec<u32> {
    const LEVEL_END: u32 = 1;
    const PLAIN: u32 = 2;
    let [mut letters, mut accents, mut cases, mut skipped] = [const { Vec::new() }; 4];
    let is_digit = |unit: &u16| u8::try_from(*unit).is_ok_and(|byte| byte.is_ascii_digit());
    for run in text.chunk_by(|a, b| flags & SORT_DIGITSASNUMBERS != 0 && is_digit(a) && is_digit(b)) {
        let run = &run[run.iter().take_while(|&&unit| unit == u16::from(b'0')).count().min(run.len() - 1)..];
        letters.extend(is_digit(&run[0]).then_some(DIGITS + run.len().min(0xffff) as u32));
        for &unit in run {
            let small = char::from_u32(lower(unit).into()).unwrap_or(char::REPLACEMENT_CHARACTER);
            let symbol = SYMBOLS.iter().position(|&symbol| unit == u16::from(symbol)).map(|index| PLAIN + index as u32);
            if !small.is_alphanumeric() && flags & NORM_IGNORESYMBOLS != 0 || unit == 0 {
                continue;
            }
            if matches!(small, '-' | '\'') && flags & SORT_STRINGSORT == 0 {
                skipped.extend([u32::MAX - letters.len() as u32, PLAIN + u32::from(unit)]);
                continue;
            }
            let base = base_letter(small).map_or(u32::from(lower(unit)), u32::from);
            letters.push(symbol.unwrap_or(base + if small.is_alphanumeric() { LETTERS } else { 0x100 }));
            accents.push(PLAIN + u32::from(lower(unit)).abs_diff(base));
            cases.push(PLAIN + u32::from(unit != lower(unit)));
        }
    }
    if flags & (NORM_IGNORENONSPACE | LINGUISTIC_IGNOREDIACRITIC) != 0 {
        accents.clear();
    }
    if flags & (NORM_IGNORECASE | LINGUISTIC_IGNORECASE) != 0 {
        cases.clear();
    }
    [letters, accents, cases, skipped].join(&LEVEL_END)
}

pub fn collate(left: &[u16], right: &[u16], flags: u32) -> Ordering {
    weights(left, flags).cmp(&weights(right, flags))
}

/// Bytes that `strcmp` puts in the order of their texts, and a zero.
pub fn sort_key(text: &[u16], flags: u32) -> Vec<u8> {
    let digits = |weight: u32| [28, 21, 14, 7, 0].map(|shift| 0x80 | (weight >> shift) as u8);
    weights(text, flags).into_iter().flat_map(digits).chain([0]).collect()
}

fn read<C: Char>(thread: &Thread, text: Ptr<C>, count: i32) -> Result<Vec<u16>> {
    let units = read_counted(thread.memory(), text.non_null().ok_or(Error::INVALID_PARAMETER)?, count)?;
    Ok(to_wide(&thread.process, &units))
}

/// `CSTR_LESS_THAN`, `CSTR_EQUAL` or `CSTR_GREATER_THAN`.
fn comparison(ordering: Ordering) -> i32 {
    ordering as i32 + 2
}

fn compare<C: Char, Key: LocaleKey>(
    thread: &mut Thread,
    key: Key,
    flags: u32,
    left: Ptr<C>,
    left_count: i32,
    right: Ptr<C>,
    right_count: i32,
) -> Result<i32> {
    key.locale(thread)?;
    Ok(comparison(collate(&read(thread, left, left_count)?, &read(thread, right, right_count)?, flags)))
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn compare_ex(
    thread: &mut Thread,
    name: Name,
    flags: u32,
    left: Ptr<u16>,
    left_count: i32,
    right: Ptr<u16>,
    right_count: i32,
    _version: Ptr,
    _reserved: Ptr,
    _parameter: Ptr,
) -> Result<i32> {
    compare(thread, name, flags, left, left_count, right, right_count)
}

crate::guest_struct! {
    /// `NLSVERSIONINFOEX`. Older callers have room for only the first three fields.
    struct Version { size: u32, ordering: u32, repertoire: u32, locale_id: u32, custom_ordering: [u8; 16] }
}

/// Databases store this, to notice when their indexes are in another order.
fn get_version<Key: LocaleKey>(thread: &mut Thread, _capability: u32, key: Key, out: Ptr<Version>) -> Result<Success> {
    const WINDOWS_10: u32 = 0x6_0305;
    const OLD_SIZE: u32 = 12;
    const FULL_SIZE: u32 = 32;
    let (locale_id, memory, width) = (key.locale(thread)?.id(), thread.memory(), thread.width());
    let size = Version::size(out, width).read(memory)?;
    match size {
        OLD_SIZE => Version::ordering(out, width).cast().write(memory, [WINDOWS_10; 2])?,
        FULL_SIZE.. => out.write(
            memory,
            Version { size, ordering: WINDOWS_10, repertoire: WINDOWS_10, locale_id, ..Version::default() },
        )?,
        _ => return Err(Error::INSUFFICIENT_BUFFER.into()),
    }
    Ok(Success)
}

fn compare_ordinal(
    thread: &mut Thread,
    left: Ptr<u16>,
    left_count: i32,
    right: Ptr<u16>,
    right_count: i32,
    ignore_case: bool,
) -> Result<i32> {
    let fold = |text: Vec<u16>| text.into_iter().map(move |unit| if ignore_case { upper(unit) } else { unit });
    Ok(comparison(fold(read(thread, left, left_count)?).cmp(fold(read(thread, right, right_count)?))))
}

fn find_ordinal(
    thread: &mut Thread,
    flags: u32,
    text: Ptr<u16>,
    text_count: i32,
    sought: Ptr<u16>,
    sought_count: i32,
    ignore_case: bool,
) -> Result<Or<i32, -1>> {
    const STARTS_WITH: u32 = 0x10_0000;
    const ENDS_WITH: u32 = 0x20_0000;
    const FROM_START: u32 = 0x40_0000;
    const FROM_END: u32 = 0x80_0000;
    let (text, sought) = (read(thread, text, text_count)?, read(thread, sought, sought_count)?);
    let is_at = |&start: &usize| {
        let part = &text[start..][..sought.len()];
        part == sought || ignore_case && equal_ignoring_case(part, &sought)
    };
    let mut starts = 0..(text.len() + 1).saturating_sub(sought.len());
    let found = match flags {
        STARTS_WITH => starts.next().filter(is_at),
        ENDS_WITH => starts.next_back().filter(is_at),
        0 | FROM_START => starts.find(is_at),
        FROM_END => starts.rfind(is_at),
        _ => return Err(Error::INVALID_FLAGS.into()),
    };
    Ok(Or(found.ok_or(Error::SUCCESS)? as i32))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::windows::text::wide;

    proptest! {
        #[test]
        fn sort_keys_agree_with_comparison(left in "[-aAbé 019]{0,6}", right in "[-aAbé 019]{0,6}", flags in 0..16u32) {
            let (left, right) = (wide(&left), wide(&right));
            prop_assert_eq!(sort_key(&left, flags).cmp(&sort_key(&right, flags)), collate(&left, &right, flags));
        }
    }
}
