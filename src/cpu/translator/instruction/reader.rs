//! The parts of an instruction that do not depend on its opcode: prefixes, addresses and numbers.

use super::super::assembler::{Address, Mode, NO_REGISTER, RBP, RSP, Reg, prefix};
use super::super::form::Space;
use super::{LONGEST, LOOKAHEAD};
use crate::memory::Width;

const IS_PREFIX: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
        byte += 1;
    }
    table
};

#[derive(Default)]
pub struct Prefixes {
    pub space: Space,
    /// The bits of [`rare`].
    pub rare: u8,
    pub has_rex: bool,
    /// The R, X and B bits.
    pub extensions: u8,
    pub vvvv: Reg,
}

pub mod rare {
    pub const LOCK: u8 = 1;
    pub const ADDRESS_SIZE: u8 = 1 << 1;
    pub const FS: u8 = 1 << 2;
    pub const GS: u8 = 1 << 3;
    pub const OTHER_SEGMENT: u8 = 1 << 4;
    pub const UNTRANSLATABLE: u8 = 1 << 5;
}

pub struct Reader<'a> {
    pub bytes: &'a [u8; LOOKAHEAD],
    pub at: usize,
}

impl Reader<'_> {
    pub fn peek(&self) -> u8 {
        self.bytes[self.at]
    }

    pub fn byte(&mut self) -> u8 {
        self.at += 1;
        self.bytes[self.at - 1]
    }

    /// Up to eight bytes, sign-extended.
    pub fn signed(&mut self, size: u8) -> i64 {
        let word = i64::from_le_bytes(*self.bytes[self.at..].first_chunk().expect("within the lookahead"));
        self.at += usize::from(size);
        let unused = 64 - 8 * u32::from(size);
        word.unbounded_shl(unused).unbounded_shr(unused)
    }

    /// Reads up to the opcode.
    #[inline(always)]
    pub fn prefixes(&mut self, width: Width) -> Prefixes {
        let mut found = Prefixes::default();
        while self.at < LONGEST && IS_PREFIX[usize::from(self.peek())] {
            match self.byte() {
                prefix::OPERAND_SIZE => found.space.prefixes |= Space::OPERAND_SIZE,
                prefix::REP => found.space.prefixes |= Space::REP,
                prefix::REPNE => found.space.prefixes |= Space::REPNE,
                prefix::LOCK => found.rare |= rare::LOCK,
                prefix::ADDRESS_SIZE => found.rare |= rare::ADDRESS_SIZE,
                prefix::FS => found.rare = found.rare & !rare::GS | rare::FS,
                prefix::GS => found.rare = found.rare & !rare::FS | rare::GS,
                _ if width.is_64() => found.rare |= rare::OTHER_SEGMENT,
                _ => found.rare = found.rare & !(rare::FS | rare::GS) | rare::OTHER_SEGMENT,
            }
        }
        if matches!(self.peek(), prefix::VEX2 | prefix::VEX3) {
            self.vex(&mut found, width);
            return found;
        }
        found.has_rex = width.is_64() & (self.peek() & 0xf0 == prefix::REX);
        let rex = self.peek() * u8::from(found.has_rex);
        self.at += usize::from(found.has_rex);
        (found.space.wide, found.extensions) = (rex & 8 != 0, rex & 7);
        found.space.map = u8::from(self.peek() == prefix::ESCAPE);
        self.at += usize::from(found.space.map);
        if (found.space.map == 1) & matches!(self.peek(), 0x38 | 0x3a) {
            found.space.map = if self.byte() == 0x38 { 2 } else { 3 };
        }
        found
    }

    #[inline(always)]
    fn vex(&mut self, found: &mut Prefixes, width: Width) {
        let (first, second) = match (self.byte(), self.byte()) {
            (prefix::VEX2, only) => (only & 0x80 | 0x61, only & 0x7f),
            (_, first) => (first, self.byte()),
        };
        (found.extensions, found.vvvv) = (!first >> 5, !second >> 3 & 15);
        // In 32-bit code these bits are ignored, or make another instruction.
        let means_the_same = width.is_64() || found.extensions == 0 && found.vvvv < 8;
        if !means_the_same || first & 31 > 3 || found.space.prefixes != 0 {
            found.rare |= rare::UNTRANSLATABLE;
        }
        found.space = Space { vex: true, map: first & 3, prefixes: second & 7, wide: second >= 0x80 };
    }

    /// The rest of a memory operand. An index of RSP, which means none, is left for the caller.
    #[inline(always)]
    pub fn address(&mut self, modrm: u8, extensions: u8) -> Address {
        let (mode, has_sib) = (modrm >> 6, modrm & 7 == RSP);
        let sib = if has_sib { self.peek() } else { RSP << 3 | modrm & 7 };
        self.at += usize::from(has_sib);
        let no_base = (mode == 0) & (sib & 7 == RBP);
        Address {
            base: if no_base { NO_REGISTER } else { sib & 7 | (extensions & 1) << 3 },
            index: sib >> 3 & 7 | (extensions & 2) << 2 & u8::from(has_sib) << 3,
            shift: sib >> 6,
            mode: Mode::Flat,
            displacement: self.signed(if no_base { 4 } else { mode * mode }) as i32,
        }
    }
}
