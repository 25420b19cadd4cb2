//! Splitting an instruction's bytes into its fields. What the fields mean comes from the table of forms.

mod reader;
#[cfg(test)]
mod tests;

use reader::{Prefixes, Reader, rare};

use super::assembler::{Address, NO_REGISTER, RAX, RBP, RSP, Reg};
use super::form::{Access, Class, Field, Form, Space};
use super::frame::{WINDOW_BITS, slot};
use crate::cpu::{HOST_CALL_LENGTH, HOST_CALL_OPCODE};
use crate::memory::Width;

pub const LONGEST: usize = 15;
/// The parser may look this far, whatever the instruction's length is.
pub const LOOKAHEAD: usize = 40;

mod table {
    use super::super::form::{Access::*, Class::*, Field::*, Outcome::*, *};
    include!(concat!(env!("OUT_DIR"), "/forms.rs"));

    pub static INTERPRETED: &Form = &FORMS[0];

    pub fn form(space: Space, opcode: u8, modrm: u8) -> &'static Form {
        let group = &GROUPS[usize::from(OPCODES[space.index()][usize::from(opcode)])];
        &FORMS[usize::from(group[place_in_group(modrm)])]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    None,
    Relative(Address),
    Constant(u64),
    /// Relative to the segment base in this slot of the frame.
    Segment(i32, Address),
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub ip: u64,
    pub len: u8,
    /// The form's, unless this instance of it has to be interpreted. Then nothing below means anything.
    pub class: Class,
    pub form: &'static Form,
    pub space: Space,
    /// One that 64-bit mode has too.
    pub opcode: u8,
    pub locked: bool,
    pub has_rex: bool,
    /// Its bytes mean the same to the host, registers and addresses aside.
    pub verbatim: bool,
    /// By [`Field`]. In a gather, `Rm` has the vector index, which is no part of `memory`.
    pub fields: [Reg; 3],
    pub memory: Memory,
    /// Sign-extended. For a direct branch, its target; for a host call, its number.
    pub immediate: i64,
}

/// The general registers that an instruction uses, as masks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uses {
    /// Those that it names or addresses with, and whose old value matters or may survive.
    pub read: u16,
    pub written: u16,
    /// Named as a register operand, rather than in an address.
    pub named: u16,
}

impl Instruction {
    /// One that is left to the interpreter, whatever it is.
    pub const fn interpreted(ip: u64) -> Self {
        Self {
            ip,
            len: 1,
            class: Class::Interpret,
            form: table::INTERPRETED,
            space: Space { vex: false, map: 0, prefixes: 0, wide: false },
            opcode: 0,
            locked: false,
            has_rex: false,
            verbatim: false,
            fields: [0; 3],
            memory: Memory::None,
            immediate: 0,
        }
    }

    /// Fills in an [`interpreted`](Self::interpreted) one, in place, since copying one that has just been written is slow.
    /// `lacking` has the bits of [`need`](super::form::need) that do not hold.
    #[inline(always)]
    pub fn parse(&mut self, bytes: &[u8; LOOKAHEAD], width: Width, lacking: u16) {
        let mut reader = Reader { bytes, at: 0 };
        let Prefixes { space, mut rare, has_rex, extensions, vvvv } = reader.prefixes(width);
        let original = reader.byte();
        let (mut opcode, mut modrm, mut modrm_size) = (original, reader.peek(), 1);
        // These have no room for a change, or do not exist in 64-bit mode. Each has a synonym.
        match original {
            _ if space.map != 0 => {}
            0x40..=0x4f if !width.is_64() => (opcode, modrm, modrm_size) = (0xff, 0xc0 | original & 15, 0),
            0x82 if !width.is_64() => opcode = 0x80,
            0x90 if extensions & 1 != 0 => opcode = 0x91,
            0xa0..=0xa3 => (opcode, modrm, modrm_size) = (original & 3 ^ 0x8a, RBP, 0),
            _ => {}
        }
        let form = table::form(space, opcode, modrm);
        reader.at += usize::from(form.modrm) & modrm_size;
        let rm = if form.modrm { modrm } else { original } & 7 | (extensions & 1) << 3;
        self.fields = [modrm >> 3 & 7 | (extensions & 4) << 1, rm, vvvv];
        if form.modrm & (modrm < 0xc0) {
            if modrm_size == 0 {
                self.fields[Field::Reg as usize] = RAX;
                self.memory = Memory::Constant(width.truncate(reader.signed(width.bytes() as u8) as u64));
            } else if !self.parse_address(&mut reader, form, modrm, extensions, width) {
                rare |= rare::UNTRANSLATABLE;
            }
        }
        let immediate = reader.signed(form.immediate);
        let direct = matches!(form.class, Class::Jump | Class::Branch | Class::CountBranch | Class::Call);
        let target = width.truncate((self.ip + reader.at as u64).wrapping_add_signed(immediate));
        self.immediate = if direct { target as i64 } else { immediate };
        (self.form, self.class, self.len) = (form, form.class, reader.at as u8);
        (self.space, self.opcode, self.has_rex) = (space, opcode, has_rex);
        self.verbatim = (opcode == original) & (rare & !rare::LOCK == 0);
        let beyond_window = direct & (target >> WINDOW_BITS != 0);
        let refused = (form.needs & lacking != 0) | (form.class == Class::Interpret) | (reader.at > LONGEST);
        if refused | beyond_window || (rare != 0) | (space.map == 3) && !self.apply_rare_prefixes(rare, width) {
            // The length still says how many bytes this decision rests on.
            *self = Self { len: self.len.min(LONGEST as u8), ..Self::interpreted(self.ip) };
            if bytes.starts_with(&HOST_CALL_OPCODE) {
                let number = Reader { bytes, at: HOST_CALL_OPCODE.len() }.signed(4);
                (self.class, self.len, self.immediate) = (Class::HostCall, HOST_CALL_LENGTH as u8, number);
            }
        }
    }

    /// False for an address that is left to the interpreter.
    #[inline(always)]
    fn parse_address(&mut self, reader: &mut Reader, form: &Form, modrm: u8, extensions: u8, width: Width) -> bool {
        let mut address = reader.address(modrm, extensions);
        if form.access == Access::Gather {
            self.fields[Field::Rm as usize] = address.index;
            self.memory = Memory::Relative(Address { index: NO_REGISTER, ..address });
            return modrm & 7 == RSP && address.base != NO_REGISTER;
        }
        if address.index == RSP {
            (address.index, address.shift) = (NO_REGISTER, 0);
        }
        if address.base & address.index == NO_REGISTER {
            let after_ip = width.is_64() && modrm & 0xc7 == RBP;
            let origin = if after_ip { self.ip + reader.at as u64 + u64::from(form.immediate) } else { 0 };
            self.memory = Memory::Constant(width.truncate(origin.wrapping_add_signed(address.displacement.into())));
        } else {
            self.memory = Memory::Relative(address);
        }
        true
    }

    /// False if they leave the instruction to the interpreter.
    #[cold]
    fn apply_rare_prefixes(&mut self, rare: u8, width: Width) -> bool {
        let (class, access) = (self.class, self.form.access);
        let addresses = self.memory != Memory::None || matches!(class, Class::Strings | Class::CountBranch);
        // 32-bit code ignores the top bit of a fourth register.
        let blends = self.space.vex && self.space.map == 3 && (0x4a..=0x4c).contains(&self.opcode);
        self.locked = rare & rare::LOCK != 0;
        if rare & rare::UNTRANSLATABLE != 0
            || blends && !width.is_64() && self.immediate < 0
            || self.locked && !(class == Class::Integer && addresses && !self.space.vex && access == Access::Certain)
            || rare & rare::ADDRESS_SIZE != 0 && addresses && (class != Class::Nop || !width.is_64())
        {
            return false;
        }
        if rare & (rare::FS | rare::GS) == 0 || !addresses || class == Class::Nop || access == Access::Computed {
            return true;
        }
        let address = match self.memory {
            Memory::Relative(address) if address.base != RSP && access != Access::Gather => Some(address),
            Memory::Constant(offset) => width.sign_extend(offset).try_into().ok().map(Address::absolute),
            _ => None,
        };
        let base = if rare & rare::FS != 0 { slot!(fs_base) } else { slot!(gs_base) };
        address.map(|address| self.memory = Memory::Segment(base, address)).is_some()
    }

    pub fn next_ip(&self) -> u64 {
        self.ip + u64::from(self.len)
    }

    pub fn field(&self, field: Field) -> Reg {
        self.fields.get(field as usize).copied().unwrap_or(0)
    }

    /// An arithmetic instruction or move between two registers, encoded with their fields the other way round.
    pub fn reversed(&self) -> Option<Self> {
        const DIRECTION: u8 = 2;
        let two_way = matches!(self.opcode, 0x88..=0x8b) || self.opcode < 0x40 && self.opcode & 4 == 0;
        let (opcode, [reg, rm, vvvv]) = (self.opcode ^ DIRECTION, self.fields);
        (two_way && self.is_between_registers()).then(|| Self {
            opcode,
            form: table::form(self.space, opcode, 0xc0),
            fields: [rm, reg, vvvv],
            ..*self
        })
    }

    /// `xor` of a whole register with itself, whose old value does not matter.
    pub fn zeroes_a_register(&self) -> bool {
        let [reg, rm, _] = self.fields;
        matches!(self.opcode, 0x31 | 0x33) && self.is_between_registers() && reg == rm && self.space.prefixes == 0
    }

    fn is_between_registers(&self) -> bool {
        self.space.map == 0 && self.memory == Memory::None
    }

    /// Whether the field holds AH, CH, DH or BH.
    #[inline(always)]
    pub fn is_high_byte(&self, field: Field) -> bool {
        self.form.roles[field as usize].byte & !self.has_rex & (self.field(field) >= 4)
    }

    #[inline(always)]
    pub fn uses(&self) -> Uses {
        let mut uses = Uses { written: self.form.also_writes.into(), ..Uses::default() };
        let mut add = |field: Field| {
            let role = &self.form.roles[field as usize];
            let number = self.field(field) - 4 * u8::from(self.is_high_byte(field));
            uses.named |= u16::from(role.general) << number;
            uses.read |= u16::from(role.read) << number;
            uses.written |= u16::from(role.written) << number;
        };
        add(Field::Reg);
        add(Field::Rm);
        add(Field::Vvvv);
        if let Memory::Relative(address) | Memory::Segment(_, address) = self.memory {
            uses.read |= address.registers();
        }
        uses
    }
}
