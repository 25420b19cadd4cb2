//! Choosing the multibyte code page, and classifying its bytes and characters.

use super::Page;
use super::search::{ILLEGAL, LEAD, SINGLE, TRAIL};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::crt::errors::{EINVAL, Posix, errno};
use crate::windows::crt::locale::{self, Choice};
use crate::windows::crt::pure::classes::{
    self, ALPHA, ALPHANUMERIC, BLANK, DIGIT, GRAPHIC, LOWER, PRINTABLE, PUNCTUATION, SPACE, UPPER,
};
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::{CRT, UCRT};
use crate::windows::text::{CodePage, ansi_code_page, oem_code_page};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        _getmbcp = code_page;
        _setmbcp = set_code_page, partial("every single-byte code page has the letters of 1252");
        __p__mbctype = table<false>;
        __p__mbcasemap = table<true>;
        _ismbblead | _ismbblead_l = has_flag<LEAD_FLAG>;
        _ismbbtrail | _ismbbtrail_l = has_flag<TRAIL_FLAG>;
        _ismbbkalnum | _ismbbkalnum_l = has_flag<KANA_LETTER>;
        _ismbbkpunct | _ismbbkpunct_l = has_flag<KANA_PUNCTUATION>;
        _ismbbkana | _ismbbkana_l | _ismbbkprint | _ismbbkprint_l = has_flag<KANA>;
        _mbbtype | _mbbtype_l = byte_type;
        _ismbclegal | _ismbclegal_l = is_legal;
        _ismbbalpha | _ismbbalpha_l | _ismbcalpha | _ismbcalpha_l = is<ALPHA>;
        _ismbbalnum | _ismbbalnum_l | _ismbcalnum | _ismbcalnum_l = is<ALPHANUMERIC>;
        _ismbbgraph | _ismbbgraph_l | _ismbcgraph | _ismbcgraph_l = is<GRAPHIC>;
        _ismbbprint | _ismbbprint_l | _ismbcprint | _ismbcprint_l = is<PRINTABLE>;
        _ismbbpunct | _ismbbpunct_l | _ismbcpunct | _ismbcpunct_l = is<PUNCTUATION>;
        _ismbcdigit | _ismbcdigit_l = is<DIGIT>;
        _ismbcspace | _ismbcspace_l = is<SPACE>;
        _ismbcupper | _ismbcupper_l = is<UPPER>;
        _ismbclower | _ismbclower_l = is<LOWER>;
        _mbctoupper | _mbctoupper_l = change_case<true>;
        _mbctolower | _mbctolower_l = change_case<false>;
    },
    exports! { cdecl in UCRT: _ismbbblank | _ismbbblank_l | _ismbcblank | _ismbcblank_l = is_blank; },
];

/// The bits of `_mbctype`, which programs test inline.
const KANA_LETTER: u8 = 1;
const KANA_PUNCTUATION: u8 = 2;
const KANA: u8 = KANA_LETTER | KANA_PUNCTUATION;
const LEAD_FLAG: u8 = 4;
const TRAIL_FLAG: u8 = 8;
const UPPER_FLAG: u8 = 0x10;
const LOWER_FLAG: u8 = 0x20;

impl Page {
    fn flags(self, byte: u8) -> u8 {
        let kana = match byte {
            0xa1..=0xa5 if self.is_japanese() => KANA_PUNCTUATION,
            0xa6..=0xdf if self.is_japanese() => KANA_LETTER,
            _ => 0,
        };
        kana | (u8::from(self.is_lead(byte)) * LEAD_FLAG) | (u8::from(self.is_trail(byte)) * TRAIL_FLAG)
    }

    fn classes(self, character: u16) -> u16 {
        match u8::try_from(character) {
            Ok(byte) if byte.is_ascii() || self.0.is_none() => classes::of_ascii(byte),
            _ => self.to_wide(character).map_or(0, classes::of_wide),
        }
    }
}

/// Fills `_mbctype` and `_mbcasemap`. Outside ASCII they show no case.
pub fn publish(thread: &Thread, crt: &Crt) -> Result<()> {
    let page = Page(CodePage::from_number(crt.locales.multibyte_code_page.get() as u32));
    let cases = |byte: u8| match byte {
        b'A'..=b'Z' => (UPPER_FLAG, byte.to_ascii_lowercase()),
        b'a'..=b'z' => (LOWER_FLAG, byte.to_ascii_uppercase()),
        _ => (0, 0),
    };
    let flags: [u8; 256] = std::array::from_fn(|byte| page.flags(byte as u8) | cases(byte as u8).0);
    let other_cases: [u8; 256] = std::array::from_fn(|byte| cases(byte as u8).1);
    thread.memory().write_bytes(crt.variables.multibyte_classes.byte_add(1).address(), &flags)?;
    Ok(thread.memory().write_bytes(crt.variables.multibyte_cases.address(), &other_cases)?)
}

fn table<const OF_CASES: bool>(thread: &mut Thread) -> Result<Ptr> {
    let crt = Crt::of(thread)?;
    publish(thread, &crt)
        .map(|()| if OF_CASES { crt.variables.multibyte_cases } else { crt.variables.multibyte_classes })
}

/// Zero stands for any single-byte code page.
fn code_page(thread: &mut Thread) -> Result<u32> {
    Ok(Page::of(thread, Choice::CURRENT)?.0.map_or(0, CodePage::number))
}

fn set_code_page(thread: &mut Thread, number: i32) -> Result<Posix> {
    const SINGLE_BYTE: i32 = 0;
    const OEM: i32 = -2;
    const ANSI: i32 = -3;
    const OF_LOCALE: i32 = -4;
    let page = match number {
        SINGLE_BYTE => None,
        OEM => Some(oem_code_page(&thread.process)),
        ANSI => Some(ansi_code_page(&thread.process)),
        OF_LOCALE => locale::current(thread)?.code_page(),
        _ => Some(CodePage::from_number(number as u32).map_or_else(|| errno(EINVAL), Ok)?),
    };
    let crt = Crt::of(thread)?;
    crt.locales.multibyte_code_page.replace(page.filter(|it| it.is_double_byte()).map_or(0, CodePage::number).into());
    publish(thread, &crt).map(|()| Posix(0))
}

fn has_flag<const FLAG: u8>(thread: &mut Thread, byte: u8, choice: Choice) -> Result<bool> {
    Ok(Page::of(thread, choice)?.flags(byte) & FLAG != 0)
}

/// What a byte is, given what the one before it is.
fn byte_type(thread: &mut Thread, byte: u8, before: i32, choice: Choice) -> Result<i32> {
    let page = Page::of(thread, choice)?;
    Ok(match before == LEAD {
        true if page.is_trail(byte) => TRAIL,
        false if page.is_lead(byte) => LEAD,
        false if page.classes(byte.into()) & PRINTABLE != 0 => SINGLE,
        _ => ILLEGAL,
    })
}

fn is_legal(thread: &mut Thread, character: u16, choice: Choice) -> Result<bool> {
    let (page, [lead, trail]) = (Page::of(thread, choice)?, character.to_be_bytes());
    Ok(page.is_lead(lead) && page.is_trail(trail))
}

fn is<const MASK: u16>(thread: &mut Thread, character: u16, choice: Choice) -> Result<bool> {
    Ok(Page::of(thread, choice)?.classes(character) & MASK != 0)
}

fn is_blank(thread: &mut Thread, character: u16, choice: Choice) -> Result<bool> {
    Ok(character == u16::from(b'\t') || is::<BLANK>(thread, character, choice)?)
}

fn change_case<const TO_UPPER: bool>(thread: &mut Thread, character: u16, choice: Choice) -> Result<u16> {
    Ok(Page::of(thread, choice)?.change_case(character, TO_UPPER))
}
