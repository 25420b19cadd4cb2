//! Character classes, as the bits of `_ctype` that programs test inline.

pub const UPPER: u16 = 1;
pub const LOWER: u16 = 2;
pub const DIGIT: u16 = 4;
pub const SPACE: u16 = 8;
pub const PUNCTUATION: u16 = 0x10;
pub const CONTROL: u16 = 0x20;
pub const BLANK: u16 = 0x40;
pub const HEX: u16 = 0x80;
/// A letter, whether or not it has a case.
pub const LETTER: u16 = 0x100;
pub const LEAD_BYTE: u16 = 0x8000;

pub const ALPHA: u16 = LETTER | UPPER | LOWER;
pub const ALPHANUMERIC: u16 = ALPHA | DIGIT;
pub const GRAPHIC: u16 = ALPHANUMERIC | PUNCTUATION;
pub const PRINTABLE: u16 = GRAPHIC | BLANK;

/// The classes of a `char` in the "C" locale. A tab is not `BLANK`, which would make it printable.
pub const fn of_ascii(code: u8) -> u16 {
    match code {
        b'\t'..=b'\r' => SPACE | CONTROL,
        0..0x20 | 0x7f => CONTROL,
        b' ' => SPACE | BLANK,
        b'0'..=b'9' => DIGIT | HEX,
        b'A'..=b'F' => UPPER | HEX,
        b'a'..=b'f' => LOWER | HEX,
        b'G'..=b'Z' => UPPER,
        b'g'..=b'z' => LOWER,
        0x80.. => 0,
        _ => PUNCTUATION,
    }
}

/// The classes of a `wchar_t`, which do not depend on the locale.
pub fn of_wide(code: u16) -> u16 {
    const WEOF: u16 = 0xffff;
    let Some(character) = char::from_u32(code.into()).filter(|_| code != WEOF) else { return 0 };
    let bit = |present: bool, bit: u16| if present { bit } else { 0 };
    match character {
        '\0'..='\x7f' => of_ascii(code as u8) | bit(character.is_alphabetic(), LETTER),
        '\u{85}' => SPACE | CONTROL,
        '\u{2028}' | '\u{2029}' => SPACE,
        '\u{b2}' | '\u{b3}' | '\u{b9}' => DIGIT | PUNCTUATION,
        '\u{e000}'..='\u{f8ff}' => 0,
        _ if character.is_control() => CONTROL,
        _ if character.is_whitespace() => SPACE | BLANK,
        _ if character.is_alphabetic() => {
            LETTER | bit(character.is_uppercase(), UPPER) | bit(character.is_lowercase(), LOWER)
        }
        _ if character.is_numeric() && code > 0xff => DIGIT,
        _ => PUNCTUATION,
    }
}

#[inline]
pub fn is_space(code: u32, wide: bool) -> bool {
    matches!(code, 9..=13 | 32) || wide && code > 0x7f && of_wide(code as u16) & SPACE != 0
}
