//! The functions that know Shift JIS, code page 932. In any other they find nothing and change nothing.

use super::Page;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::crt::CRT;
use crate::windows::crt::locale::Choice;

pub const FAMILY: Family = exports! { cdecl in CRT:
    _ismbchira | _ismbchira_l = is_between<0x829f, 0x82f1>;
    _ismbckata | _ismbckata_l = is_between<0x8340, 0x8396>;
    _ismbcsymbol | _ismbcsymbol_l = is_between<0x8141, 0x81ac>;
    _ismbcl0 | _ismbcl0_l = is_between<0x8140, 0x889e>;
    _ismbcl1 | _ismbcl1_l = is_between<0x889f, 0x9872>;
    _ismbcl2 | _ismbcl2_l = is_between<0x989f, 0xeaa4>;
    _mbctohira | _mbctohira_l = change_syllabary<KATAKANA, HIRAGANA>;
    _mbctokata | _mbctokata_l = change_syllabary<HIRAGANA, KATAKANA>;
    _mbcjistojms | _mbcjistojms_l = from_jis;
    _mbcjmstojis | _mbcjmstojis_l = to_jis;
};

/// The rows of JIS X 0208, which both have the same syllables in their first cells.
const HIRAGANA: u8 = 0x24;
const KATAKANA: u8 = 0x25;
const LAST_SHARED_CELL: u8 = 0x73;

impl Page {
    pub(super) fn is_japanese(self) -> bool {
        self.0.is_some_and(|page| page.number() == 932)
    }
}

/// Each lead byte covers two rows of 94 cells. Trail bytes skip 0x7f, and lead bytes the half-width kana.
fn shift(row: u8, cell: u8) -> Option<u16> {
    let [row, cell] = [row, cell].map(|byte| byte.checked_sub(0x21).filter(|&index| index < 94));
    let (lead, trail) = (0x81 + row? / 2, 0x40 + row? % 2 * 94 + cell?);
    Some(u16::from_be_bytes([if lead > 0x9f { lead + 0x40 } else { lead }, trail + u8::from(trail >= 0x7f)]))
}

fn unshift(character: u16) -> Option<[u8; 2]> {
    let [lead @ (0x81..=0x9f | 0xe0..=0xef), trail @ (0x40..=0x7e | 0x80..=0xfc)] = character.to_be_bytes() else {
        return None;
    };
    let (rows, cells) = (lead - if lead > 0x9f { 0xc1 } else { 0x81 }, trail - 0x40 - u8::from(trail > 0x7f));
    Some([0x21 + 2 * rows + cells / 94, 0x21 + cells % 94])
}

fn is_between<const FIRST: u16, const LAST: u16>(thread: &mut Thread, character: u16, choice: Choice) -> Result<bool> {
    Ok(Page::of(thread, choice)?.is_japanese() && (FIRST..=LAST).contains(&character) && unshift(character).is_some())
}

fn change_syllabary<const FROM: u8, const TO: u8>(thread: &mut Thread, character: u16, choice: Choice) -> Result<u16> {
    let changed = unshift(character).filter(|&[row, cell]| row == FROM && cell <= LAST_SHARED_CELL);
    let changed = changed.and_then(|[_, cell]| shift(TO, cell));
    Ok(if Page::of(thread, choice)?.is_japanese() { changed.unwrap_or(character) } else { character })
}

fn from_jis(thread: &mut Thread, code: u16, choice: Choice) -> Result<u16> {
    let [row, cell] = code.to_be_bytes();
    Ok(if Page::of(thread, choice)?.is_japanese() { shift(row, cell).unwrap_or(0) } else { code })
}

fn to_jis(thread: &mut Thread, character: u16, choice: Choice) -> Result<u16> {
    Ok(if Page::of(thread, choice)?.is_japanese() {
        unshift(character).map_or(0, u16::from_be_bytes)
    } else {
        character
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shifting_agrees_with_euc_jp() {
        for [row, cell] in (0x30..=0x4e).flat_map(|row| (0x21..=0x7e).map(move |cell| [row, cell])) {
            let (shifted, euc) = (shift(row, cell).unwrap().to_be_bytes(), [row | 0x80, cell | 0x80]);
            assert_eq!(encoding_rs::SHIFT_JIS.decode(&shifted).0, encoding_rs::EUC_JP.decode(&euc).0);
            assert_eq!(unshift(u16::from_be_bytes(shifted)), Some([row, cell]));
        }
    }
}
