//! Converting between code pages and UTF-16.

use encoding_rs::{DecoderResult, EncoderResult, Encoding};
use oem_cp::code_table::DECODING_TABLE_CP_MAP;

const REPLACEMENT: u16 = 0xfffd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodePage {
    number: u32,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Utf8,
    /// The byte is the code point, up to this one.
    Direct(u8),
    /// A DOS code page.
    Oem,
    Standard(&'static Encoding),
}

impl CodePage {
    pub const UTF8: Self = Self { number: 65001, kind: Kind::Utf8 };
    pub const WESTERN: Self = Self { number: 1252, kind: Kind::Standard(&encoding_rs::WINDOWS_1252_INIT) };
    pub const OEM_US: Self = Self { number: 437, kind: Kind::Oem };

    /// For `CP_ACP` and the other aliases, use [`code_page`](super::code_page).
    pub fn from_number(number: u32) -> Option<Self> {
        let labelled = |label: &str| Encoding::for_label(label.as_bytes()).map(Kind::Standard);
        let kind = match number {
            65001 => Kind::Utf8,
            20127 => Kind::Direct(0x7f),
            28591 => Kind::Direct(0xff),
            874 | 1250..=1258 => labelled(&format!("windows-{number}"))?,
            28592..=28598 | 28603 | 28605 => labelled(&format!("iso-8859-{}", number - 28590))?,
            932 => Kind::Standard(encoding_rs::SHIFT_JIS),
            936 => Kind::Standard(encoding_rs::GBK),
            949 => Kind::Standard(encoding_rs::EUC_KR),
            950 => Kind::Standard(encoding_rs::BIG5),
            10000 => Kind::Standard(encoding_rs::MACINTOSH),
            20866 => Kind::Standard(encoding_rs::KOI8_R),
            21866 => Kind::Standard(encoding_rs::KOI8_U),
            54936 => Kind::Standard(encoding_rs::GB18030),
            _ => DECODING_TABLE_CP_MAP.get(&u16::try_from(number).ok()?).map(|_| Kind::Oem)?,
        };
        Some(Self { number, kind })
    }

    pub fn number(self) -> u32 {
        self.number
    }

    /// The most bytes that a character takes.
    pub fn max_char_size(self) -> u32 {
        match self.number {
            65001 | 54936 => 4,
            _ => 1 + u32::from(self.is_double_byte()),
        }
    }

    /// The first and last of each run of bytes that start a double-byte character.
    pub fn lead_byte_ranges(self) -> &'static [[u8; 2]] {
        match self.number {
            932 => &[[0x81, 0x9f], [0xe0, 0xfc]],
            936 | 949 | 950 => &[[0x81, 0xfe]],
            _ => &[],
        }
    }

    pub fn is_double_byte(self) -> bool {
        !self.lead_byte_ranges().is_empty()
    }

    pub fn is_lead_byte(self, byte: u8) -> bool {
        self.lead_byte_ranges().iter().any(|&[first, last]| (first..=last).contains(&byte))
    }

    /// Whether a byte can end a double-byte character.
    pub fn is_trail_byte(self, byte: u8) -> bool {
        matches!(
            (self.number, byte),
            (932, 0x40..=0x7e | 0x80..=0xfc) | (936, 0x40..=0xfe) | (949, 0x41..=0xfe) | (950, 0x40..=0x7e | 0xa1..=0xfe)
        )
    }

    /// Invalid bytes become U+FFFD.
    pub fn decode(self, bytes: &[u8]) -> Vec<u16> {
        self.decode_checked(bytes).0
    }

    /// Characters that the code page lacks become their nearest plain letter, or `?`.
    pub fn encode(self, text: &[u16]) -> Vec<u8> {
        self.encode_checked(text, true, b'?').0
    }

    /// Also tells whether every byte was valid.
    pub fn decode_checked(self, bytes: &[u8]) -> (Vec<u16>, bool) {
        match self.kind {
            _ if bytes.is_ascii() => (bytes.iter().copied().map(u16::from).collect(), true),
            Kind::Utf8 => decode_standard(encoding_rs::UTF_8, bytes),
            Kind::Standard(encoding) => decode_standard(encoding, bytes),
            Kind::Direct(last) => (bytes.iter().map(|byte| u16::from(byte & last)).collect(), true),
            Kind::Oem => {
                let text: Vec<u16> = bytes.iter().map(|&byte| self.oem_unit(byte)).collect();
                let valid = !text.contains(&REPLACEMENT);
                (text, valid)
            }
        }
    }

    /// Also tells whether `default` (U+FFFD in UTF-8) was needed.
    pub fn encode_checked(self, text: &[u16], best_fit: bool, default: u8) -> (Vec<u8>, bool) {
        if text.iter().all(|&unit| unit < 0x80) {
            return (text.iter().map(|&unit| unit as u8).collect(), false);
        }
        let (mut bytes, mut defaulted) = (Vec::with_capacity(text.len()), false);
        for character in char::decode_utf16(text.iter().copied()).map(Result::ok) {
            let mut push = |character| self.push(character, &mut bytes);
            if character.is_some_and(&mut push) || best_fit && character.and_then(nearest).is_some_and(&mut push) {
                continue;
            }
            defaulted = true;
            match self.kind {
                Kind::Utf8 => bytes.extend("\u{fffd}".as_bytes()),
                _ => bytes.extend(std::iter::repeat_n(default, character.map_or(1, char::len_utf16))),
            }
        }
        (bytes, defaulted)
    }

    fn oem_unit(self, byte: u8) -> u16 {
        let table = DECODING_TABLE_CP_MAP.get(&(self.number as u16));
        table.and_then(|table| table.decode_char_checked(byte)).map_or(REPLACEMENT, |character| character as u16)
    }

    /// Appends a character if the code page has it.
    fn push(self, character: char, bytes: &mut Vec<u8>) -> bool {
        let (before, mut utf8) = (bytes.len(), [0; 4]);
        let utf8 = character.encode_utf8(&mut utf8);
        match self.kind {
            _ if character.is_ascii() => bytes.push(character as u8),
            Kind::Utf8 => bytes.extend(utf8.as_bytes()),
            Kind::Direct(last) => bytes.extend(u8::try_from(character).ok().filter(|&byte| byte <= last)),
            Kind::Oem if character == char::REPLACEMENT_CHARACTER => {}
            Kind::Oem => bytes.extend((0x80..=0xff).find(|&byte| u32::from(self.oem_unit(byte)) == character as u32)),
            Kind::Standard(encoding) => {
                let mut encoded = [0; 8];
                let result = encoding.new_encoder().encode_from_utf8_without_replacement(utf8, &mut encoded, true);
                if let (EncoderResult::InputEmpty, _, length) = result {
                    bytes.extend(&encoded[..length]);
                }
            }
        }
        bytes.len() > before
    }
}

fn decode_standard(encoding: &'static Encoding, mut bytes: &[u8]) -> (Vec<u16>, bool) {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    // No supported encoding yields more units than bytes; the decoder wants a little slack.
    let (mut text, mut length, mut valid) = (vec![0; bytes.len() + 8], 0, true);
    loop {
        let (result, read, written) = decoder.decode_to_utf16_without_replacement(bytes, &mut text[length..], true);
        (bytes, length) = (&bytes[read..], length + written);
        if !matches!(result, DecoderResult::Malformed(..)) {
            text.truncate(length);
            return (text, valid);
        }
        (text[length], valid) = (REPLACEMENT, false);
        length += 1;
    }
}

/// The ASCII character that stands in for one that a code page lacks.
fn nearest(character: char) -> Option<char> {
    match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '\u{2018}' | '\u{2019}' => Some('\''),
        '\u{201c}' | '\u{201d}' => Some('"'),
        '\u{a0}' | '\u{2000}'..='\u{2006}' | '\u{3000}' => Some(' '),
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(character as u32 - 0xfee0),
        _ => base_letter(character),
    }
}

/// The unaccented form of an accented Latin letter.
pub fn base_letter(character: char) -> Option<char> {
    const FIRST: usize = 0xc0;
    const LETTERS: &[u8; 192] = b"AAAAAA CEEEEIIII NOOOOO OUUUUY  aaaaaa ceeeeiiii nooooo ouuuuy y\
        AaAaAaCcCcCcCcDdDdEeEeEeEeEeGgGgGgGgHhHhIiIiIiIiIi  JjKk LlLlLl  LlNnNnNn   OoOoOo  RrRrRrSsSsSsSsTtTtTt\
        UuUuUuUuUuUuWwYyYZzZzZz ";
    let letter = *LETTERS.get((character as usize).checked_sub(FIRST)?)?;
    (letter != b' ').then_some(letter.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_byte_of_the_default_code_pages_survives_a_round_trip() {
        let bytes: Vec<u8> = (0..=255).collect();
        for page in [CodePage::WESTERN, CodePage::OEM_US] {
            assert_eq!(page.encode_checked(&page.decode(&bytes), false, b'?'), (bytes.clone(), false));
        }
    }

    proptest! {
        #[test]
        fn utf8_agrees_with_the_standard_library(bytes: Vec<u8>) {
            let expected: Vec<u16> = String::from_utf8_lossy(&bytes).encode_utf16().collect();
            prop_assert_eq!(CodePage::UTF8.decode_checked(&bytes), (expected, str::from_utf8(&bytes).is_ok()));
        }

        #[test]
        fn double_byte_code_pages_take_any_input(bytes: Vec<u8>) {
            for page in [932, 936, 949, 950, 54936].map(|number| CodePage::from_number(number).unwrap()) {
                prop_assert!(page.decode(&bytes).len() <= bytes.len());
            }
        }
    }
}
