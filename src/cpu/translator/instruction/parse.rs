//! Finding an instruction's form, its length and its registers.
//!
//! Each instruction starts where the last one ended, so parsing does as little as gives the length, and nothing
//! common branches on the bytes. Addresses and immediates are worked out by whoever needs them.

use std::hint::{cold_path, select_unpredictable as select};

use super::super::assembler::{Address, NO_REGISTER, RBP, RSP};
use super::super::form::{Access, Class, Field, Space};
use super::prefixes::{Prefixes, rare};
use super::{Instruction, LONGEST, LOOKAHEAD, Memory, Place, table, word_at};
use crate::cpu::{HOST_CALL_LENGTH, HOST_CALL_OPCODE};
use crate::memory::Width;

/// By ModRM, the length of it and what follows, unless SIB says that there is no base.
const OPERAND_LENGTHS: [u8; 256] = {
    let (mut table, mut modrm) = ([0; 256], 0);
    while modrm < table.len() {
        let (mode, base) = (modrm >> 6, modrm as u8 & 7);
        let (sib, displacement) = ((mode < 3 && base == RSP) as u8, [4 * (base == RBP) as u8, 1, 4, 0][mode]);
        table[modrm] = 1 + sib + displacement;
        modrm += 1;
    }
    table
};

const HAS_SYNONYM: [bool; 256] = {
    let (mut table, mut opcode) = ([false; 256], 0);
    while opcode < table.len() {
        table[opcode] = matches!(opcode, 0x40..=0x4f | 0x82 | 0x90 | 0xa0..=0xa3);
        opcode += 1;
    }
    table
};

impl Instruction {
    /// Adds one to the list, where it is built, since copying one that has just been written is slow.
    /// `lacking` has the bits of [`need`](super::super::form::need) that do not hold.
    #[inline(always)]
    pub fn parse<'a>(
        list: &'a mut Vec<Self>,
        bytes: &[u8; LOOKAHEAD],
        ip: u64,
        width: Width,
        lacking: u16,
    ) -> &'a Self {
        let Prefixes { len, mut ahead, space, rare, mut rex, vvvv } = Prefixes::read(bytes, width);
        let (original, mut end, mut place) = (ahead as u8, len + 1, Place::Encoded);
        let operand = word_at(bytes, end);
        // These have no room for a change, or do not exist in 64-bit mode. Each has a synonym.
        if HAS_SYNONYM[usize::from(original)] & (Space::at(space as u8).map == 0) {
            cold_path();
            let synonym = |opcode: u8, modrm: u8| u64::from(u16::from_le_bytes([opcode, modrm]));
            match original {
                0x40..=0x4f if !width.is_64() => (ahead, end) = (synonym(0xff, 0xc0 | original & 15), len),
                0x82 if !width.is_64() => ahead ^= 0x82 ^ 0x80,
                0x90 if rex & 1 != 0 => ahead = 0x91,
                0xa0..=0xa3 => {
                    (ahead, end) = (synonym(original & 3 ^ 0x8a, 0), len + width.bytes() as usize);
                    (place, rex) = (Place::Absolute, rex & !7);
                }
                _ => {}
            }
        }
        let [opcode, modrm, sib, ..] = ahead.to_le_bytes();
        let (shape, form) = table::find(space, opcode, modrm);
        let no_base = (modrm & 0xc7 == RSP) & (sib & 7 == RBP);
        end += usize::from(select(shape.modrm(), OPERAND_LENGTHS[usize::from(modrm)] + 4 * u8::from(no_base), 0));
        let rm = select(shape.modrm(), modrm, original) & 7 | (rex & 1) << 3;
        let parsed = list.push_mut(Self {
            ip,
            len: end as u8 + shape.immediate(),
            class: form.class,
            form,
            opcode,
            locked: false,
            verbatim: opcode == original,
            fields: [modrm >> 3 & 7 | (rex & 4) << 1, rm, vvvv],
            width,
            space: space as u8,
            rex,
            place: select(shape.modrm() & (modrm < 0xc0), place, Place::None),
            operand,
            immediate: word_at(bytes, end),
        });
        let usual = (rare == 0) & (space < Space { map: 3, ..Space::default() }.index());
        let allowed = (form.needs & lacking == 0) & (form.class != Class::Interpret) & (parsed.len <= LONGEST as u8);
        if !(usual & allowed) {
            parsed.examine(bytes, rare, allowed);
        }
        parsed
    }

    #[cold]
    fn examine(&mut self, bytes: &[u8; LOOKAHEAD], rare: u8, allowed: bool) {
        if allowed && self.check_vector_fields() && (rare == 0 || self.apply_rare_prefixes(rare)) {
            return;
        }
        // The length still says how many bytes this decision rests on.
        (self.class, self.len) = (Class::Interpret, self.len.min(LONGEST as u8));
        (self.form, self.place) = (table::INTERPRETED, Place::None);
        if bytes.starts_with(&HOST_CALL_OPCODE) {
            (self.class, self.len) = (Class::HostCall, HOST_CALL_LENGTH as u8);
            self.operand = word_at(bytes, HOST_CALL_OPCODE.len());
        }
    }

    /// False if they leave the instruction to the interpreter.
    fn check_vector_fields(&mut self) -> bool {
        if self.has_memory() && self.form.access == Access::Gather {
            let address = self.encoded_address();
            (self.fields[Field::Rm as usize], self.place) = (address.index, Place::Gathered);
            return self.operand as u8 & 7 == RSP && address.base != NO_REGISTER;
        }
        // 32-bit code ignores the top bit of a fourth register.
        let blends = self.space().vex && self.space().map == 3 && (0x4a..=0x4c).contains(&self.opcode);
        !blends || self.width.is_64() || self.immediate() >= 0
    }

    /// False if they leave the instruction to the interpreter.
    fn apply_rare_prefixes(&mut self, rare: u8) -> bool {
        let (class, access, width) = (self.class, self.form.access, self.width);
        let addresses = self.has_memory() || matches!(class, Class::Strings | Class::CountBranch);
        let lockable = class == Class::Integer
            && addresses
            && !self.space().vex
            && matches!(access, Access::Certain | Access::BitString);
        let keeps_low_half = access == Access::Computed && !self.space().wide;
        let ignores_address_size = width.is_64() && (class == Class::Nop || keeps_low_half);
        self.locked = rare & rare::LOCK != 0;
        self.verbatim &= rare == rare::LOCK;
        if rare & rare::UNTRANSLATABLE != 0
            || self.locked && !lockable
            || rare & rare::ADDRESS_SIZE != 0 && addresses && !ignores_address_size
        {
            return false;
        }
        if rare & (rare::FS | rare::GS) == 0 || !addresses || class == Class::Nop || access == Access::Computed {
            return true;
        }
        let address = match self.memory() {
            Memory::Relative(address) if address.base != RSP && access != Access::Gather => Some(address),
            Memory::Constant(offset) => width.sign_extend(offset).try_into().ok().map(Address::absolute),
            _ => None,
        };
        self.place = if rare & rare::FS != 0 { Place::Fs } else { Place::Gs };
        address.map(|address| self.operand = pack(address)).is_some()
    }
}

fn pack(Address { base, index, shift, displacement, .. }: Address) -> u64 {
    u64::from(displacement as u32) << 32 | u64::from(u32::from_le_bytes([base, index, shift, 0]))
}

pub(super) fn unpack(operand: u64) -> Address {
    let [base, index, shift, ..] = operand.to_le_bytes();
    Address { index, shift, ..Address::at(base, (operand >> 32) as i32) }
}
