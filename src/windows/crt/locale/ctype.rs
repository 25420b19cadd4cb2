//! `<ctype.h>` and `<wctype.h>`.

use super::select::class_table;
use super::{Choice, current};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::pure::classes::{
    ALPHA, ALPHANUMERIC, BLANK, CONTROL, DIGIT, GRAPHIC, HEX, LEAD_BYTE, LOWER, PRINTABLE, PUNCTUATION, SPACE, UPPER,
    of_wide,
};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::{CRT, UCRT};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        isalpha / iswalpha | _isalpha_l / _iswalpha_l = is<ALPHA>;
        isupper / iswupper | _isupper_l / _iswupper_l = is<UPPER>;
        islower / iswlower | _islower_l / _iswlower_l = is<LOWER>;
        isdigit / iswdigit | _isdigit_l / _iswdigit_l = is<DIGIT>;
        isxdigit / iswxdigit | _isxdigit_l / _iswxdigit_l = is<HEX>;
        isspace / iswspace | _isspace_l / _iswspace_l = is<SPACE>;
        ispunct / iswpunct | _ispunct_l / _iswpunct_l = is<PUNCTUATION>;
        isalnum / iswalnum | _isalnum_l / _iswalnum_l = is<ALPHANUMERIC>;
        isprint / iswprint | _isprint_l / _iswprint_l = is<PRINTABLE>;
        isgraph / iswgraph | _isgraph_l / _iswgraph_l = is<GRAPHIC>;
        iscntrl / iswcntrl | _iscntrl_l / _iswcntrl_l = is<CONTROL>;
        _isctype / iswctype | _isctype_l / _iswctype_l = has_class;
        is_wctype = has_class<u16>;
        isleadbyte | _isleadbyte_l = is_lead_byte;
        __isascii = is_ascii<u32>;
        iswascii = is_ascii<u16>;
        __toascii = to_ascii;
        __iscsym = is_symbol<u8, ALPHANUMERIC>;
        __iscsymf = is_symbol<u8, ALPHA>;
        toupper / towupper | _toupper_l / _towupper_l = change_case<true>;
        tolower / towlower | _tolower_l / _towlower_l = change_case<false>;
        _toupper = change_case<u8, true>;
        _tolower = change_case<u8, false>;
        __pctype_func = class_table;
        __pwctype_func = wide_table;
    },
    exports! { cdecl in UCRT:
        isblank / iswblank | _isblank_l / _iswblank_l = is_blank;
        __iswcsym | _iswcsym_l = is_symbol<u16, ALPHANUMERIC>;
        __iswcsymf | _iswcsymf_l = is_symbol<u16, ALPHA>;
        wctype = class_named;
        wctrans = mapping_named;
        towctrans = apply_mapping;
    },
];

const TO_LOWER: u16 = 1;
const TO_UPPER: u16 = 2;

/// A narrow function takes an `int` that may be EOF or out of range; a wide one takes 16 bits.
fn unit<U: Unit>(code: u32) -> Option<U> {
    (U::WIDE || code <= 0xff).then(|| U::truncate(code))
}

fn wide_table(thread: &mut Thread) -> Result<Ptr<u16>> {
    Ok(Crt::of(thread)?.variables.wide_classes.byte_add(2))
}

fn has_class<U: Unit>(thread: &mut Thread, code: u32, mask: u16, choice: Choice) -> Result<u16> {
    let classes = match unit::<U>(code) {
        Some(unit) if U::WIDE => of_wide(unit.into()),
        Some(unit) => choice.locale(thread)?.classes(unit.ascii()),
        None => 0,
    };
    Ok(classes & mask)
}

fn is<U: Unit, const MASK: u16>(thread: &mut Thread, code: u32, choice: Choice) -> Result<u16> {
    has_class::<U>(thread, code, MASK, choice)
}

fn is_blank<U: Unit>(thread: &mut Thread, code: u32, choice: Choice) -> Result<u16> {
    if unit::<U>(code).is_some_and(|unit| unit.is(b'\t')) { Ok(BLANK) } else { is::<U, BLANK>(thread, code, choice) }
}

fn is_lead_byte(thread: &mut Thread, byte: u8, choice: Choice) -> Result<u16> {
    is::<u8, LEAD_BYTE>(thread, byte.into(), choice)
}

fn is_ascii<T: Into<u32>>(_: &mut Thread, code: T) -> Result<bool> {
    Ok(code.into() < 0x80)
}

fn to_ascii(_: &mut Thread, code: u32) -> Result<u32> {
    Ok(code & 0x7f)
}

fn is_symbol<U: Unit, const MASK: u16>(thread: &mut Thread, code: u32, choice: Choice) -> Result<bool> {
    Ok(unit::<U>(code).is_some_and(|unit| unit.is(b'_')) || is::<U, MASK>(thread, code, choice)? != 0)
}

fn change_case<U: Unit, const TO_UPPER: bool>(thread: &mut Thread, code: u32, choice: Choice) -> Result<u32> {
    let locale = choice.locale(thread)?;
    Ok(unit::<U>(code).map_or(code, |unit| locale.change_case(unit, TO_UPPER).code()))
}

fn class_named(thread: &mut Thread, name: Str<u8>) -> Result<u16> {
    Ok(match &name.units(thread.memory())?[..] {
        b"alnum" => ALPHANUMERIC,
        b"alpha" => ALPHA,
        b"blank" => BLANK,
        b"cntrl" => CONTROL,
        b"digit" => DIGIT,
        b"graph" => GRAPHIC,
        b"lower" => LOWER,
        b"print" => PRINTABLE,
        b"punct" => PUNCTUATION,
        b"space" => SPACE,
        b"upper" => UPPER,
        b"xdigit" => HEX,
        _ => 0,
    })
}

fn mapping_named(thread: &mut Thread, name: Str<u8>) -> Result<u16> {
    Ok(match &name.units(thread.memory())?[..] {
        b"tolower" => TO_LOWER,
        b"toupper" => TO_UPPER,
        _ => 0,
    })
}

fn apply_mapping(thread: &mut Thread, unit: u16, mapping: u16) -> Result<u16> {
    Ok(current(thread)?.change_case(unit, mapping == TO_UPPER))
}
