//! What comes before an opcode.

use std::hint::select_unpredictable as select;

use super::super::assembler::{Reg, prefix};
use super::super::form::Space;
use super::{LONGEST, LOOKAHEAD, word_at};
use crate::memory::Width;

/// Every prefix but REX.
const IS_UNUSUAL: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xc4 | 0xc5 | 0xf0 | 0xf2 | 0xf3);
        byte += 1;
    }
    table
};

pub mod rare {
    pub const LOCK: u8 = 1;
    pub const ADDRESS_SIZE: u8 = 1 << 1;
    pub const FS: u8 = 1 << 2;
    pub const GS: u8 = 1 << 3;
    pub const OTHER_SEGMENT: u8 = 1 << 4;
    pub const UNTRANSLATABLE: u8 = 1 << 5;
}

#[derive(Clone, Copy, Default)]
pub struct Prefixes {
    /// Where the opcode is.
    pub len: usize,
    /// The opcode, and at least two bytes more.
    pub ahead: u64,
    /// The [`Space::index`].
    pub space: usize,
    /// The bits of [`rare`].
    pub rare: u8,
    /// A REX prefix, or just the R, X and B bits of a VEX prefix.
    pub rex: u8,
    pub vvvv: Reg,
}

impl Prefixes {
    #[inline(always)]
    pub fn read(bytes: &[u8; LOOKAHEAD], width: Width) -> Self {
        let mut found = Self { ahead: word_at(bytes, 0), ..Self::default() };
        if IS_UNUSUAL[usize::from(found.peek())] {
            found = Self::read_unusual(bytes, width);
            if Space::at(found.space as u8).vex {
                return found;
            }
        }
        let has_rex = width.is_64() & (found.peek() & 0xf0 == prefix::REX);
        found.rex = select(has_rex, found.peek(), 0);
        found.skip_if(has_rex);
        let mut map = u8::from(found.peek() == prefix::ESCAPE);
        if found.ahead as u16 & 0xfdff == u16::from_le_bytes([prefix::ESCAPE, 0x38]) {
            std::hint::cold_path();
            found.skip_if(true);
            map = if found.peek() == 0x38 { 2 } else { 3 };
        }
        found.skip_if(map != 0);
        found.space |= Space { map, wide: found.rex & 8 != 0, ..Space::default() }.index();
        found
    }

    #[inline(always)]
    fn peek(&self) -> u8 {
        self.ahead as u8
    }

    #[inline(always)]
    fn skip_if(&mut self, condition: bool) {
        self.ahead = select(condition, self.ahead >> 8, self.ahead);
        self.len += usize::from(condition);
    }

    /// Reads up to a REX prefix or an escape, or past a VEX prefix.
    #[inline(never)]
    fn read_unusual(bytes: &[u8; LOOKAHEAD], width: Width) -> Self {
        let (mut found, mut space) = (Self::default(), Space::default());
        while found.len < LONGEST {
            match bytes[found.len] {
                prefix::OPERAND_SIZE => space.prefixes |= Space::OPERAND_SIZE,
                prefix::REP => space.prefixes |= Space::REP,
                prefix::REPNE => space.prefixes |= Space::REPNE,
                prefix::LOCK => found.rare |= rare::LOCK,
                prefix::ADDRESS_SIZE => found.rare |= rare::ADDRESS_SIZE,
                prefix::FS => found.rare = found.rare & !rare::GS | rare::FS,
                prefix::GS => found.rare = found.rare & !rare::FS | rare::GS,
                prefix::VEX2 | prefix::VEX3 => {
                    space = found.read_vex(word_at(bytes, found.len), space, width);
                    break;
                }
                byte if !IS_UNUSUAL[usize::from(byte)] => break,
                _ if width.is_64() => found.rare |= rare::OTHER_SEGMENT,
                _ => found.rare = found.rare & !(rare::FS | rare::GS) | rare::OTHER_SEGMENT,
            }
            found.len += 1;
        }
        Self { ahead: word_at(bytes, found.len), space: space.index(), ..found }
    }

    fn read_vex(&mut self, word: u64, so_far: Space, width: Width) -> Space {
        let (len, first, second) = match word.to_le_bytes() {
            [prefix::VEX2, only, ..] => (2, only & 0x80 | 0x61, only & 0x7f),
            [_, first, second, ..] => (3, first, second),
        };
        (self.len, self.rex, self.vvvv) = (self.len + len, !first >> 5, !second >> 3 & 15);
        // In 32-bit code these bits are ignored, or make another instruction.
        let means_the_same = width.is_64() || self.rex == 0 && self.vvvv < 8;
        if !means_the_same || first & 31 > 3 || so_far.prefixes != 0 {
            self.rare |= rare::UNTRANSLATABLE;
        }
        Space { vex: true, map: first & 3, prefixes: second & 7, wide: second >= 0x80 }
    }
}
