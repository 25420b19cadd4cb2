//! An instruction's fields. What they mean comes from the table of forms.

mod parse;
mod prefixes;
#[cfg(test)]
mod tests;

use std::hint::select_unpredictable as select;

use super::assembler::{Address, Mode, NO_REGISTER, RBP, RSP, Reg, prefix};
use super::form::{Class, Field, Form, Role, Space};
use super::frame::slot;
use crate::memory::Width;

pub const LONGEST: usize = 15;
/// The parser may look this far, whatever the instruction's length is.
pub const LOOKAHEAD: usize = 40;

mod table {
    use super::super::form::{Access::*, Class::*, Field::*, Outcome::*, *};
    include!(concat!(env!("OUT_DIR"), "/forms.rs"));

    pub static INTERPRETED: &Form = &FORMS[0];

    #[inline(always)]
    pub fn find(space: usize, opcode: u8, modrm: u8) -> (Shape, &'static Form) {
        let shape = GROUPS[usize::from(OPCODES[space][usize::from(opcode)])][place_in_group(modrm)];
        (shape, &FORMS[shape.form()])
    }
}

#[inline(always)]
fn word_at(bytes: &[u8; LOOKAHEAD], at: usize) -> u64 {
    // No field starts later, and saying so saves a check.
    u64::from_le_bytes(*bytes[at & 31..].first_chunk().expect("within the lookahead"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    None,
    Relative(Address),
    Constant(u64),
    /// Relative to the segment base in this slot of the frame.
    Segment(i32, Address),
}

/// What an instruction's `operand` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    None,
    /// The bytes from ModRM on.
    Encoded,
    /// The same, but the index is a vector register.
    Gathered,
    Absolute,
    /// A packed address.
    Fs,
    Gs,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub ip: u64,
    pub len: u8,
    /// The form's, unless this instance of it has to be interpreted. Then nothing below means anything.
    pub class: Class,
    pub form: &'static Form,
    /// One that 64-bit mode has too.
    pub opcode: u8,
    pub locked: bool,
    /// Its bytes mean the same to the host, registers and addresses aside.
    pub verbatim: bool,
    /// By [`Field`]. In a gather, `Rm` has the vector index, which is no part of the address.
    pub fields: [Reg; 3],
    width: Width,
    space: u8,
    rex: u8,
    place: Place,
    operand: u64,
    /// With the bytes that follow it.
    immediate: u64,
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
    pub fn next_ip(&self) -> u64 {
        self.ip + u64::from(self.len)
    }

    #[inline(always)]
    pub fn space(&self) -> Space {
        Space::at(self.space)
    }

    pub fn has_rex(&self) -> bool {
        self.rex >= prefix::REX
    }

    pub fn field(&self, field: Field) -> Reg {
        let [reg, rm, vvvv] = self.fields;
        (u32::from_le_bytes([reg, rm, vvvv, 0]) >> (8 * field as u8)) as Reg
    }

    /// Sign-extended, if it has one.
    pub fn immediate(&self) -> i64 {
        let unused = 64 - 8 * u32::from(self.form.immediate);
        (self.immediate as i64).wrapping_shl(unused).wrapping_shr(unused)
    }

    /// Of a direct branch or call.
    pub fn target(&self) -> u64 {
        self.width.truncate(self.next_ip().wrapping_add_signed(self.immediate()))
    }

    pub fn host_call_number(&self) -> u32 {
        self.operand as u32
    }

    pub fn has_memory(&self) -> bool {
        self.place != Place::None
    }

    #[inline(always)]
    pub fn memory(&self) -> Memory {
        if self.place != Place::Encoded {
            return if self.has_memory() { self.unusual_memory() } else { Memory::None };
        }
        let address = self.encoded_address();
        let no_index = address.index == RSP;
        let (index, shift) = (select(no_index, NO_REGISTER, address.index), select(no_index, 0, address.shift));
        if address.base & index != NO_REGISTER {
            return Memory::Relative(Address { index, shift, ..address });
        }
        let origin = if self.width.is_64() && self.operand as u8 & 7 == RBP { self.next_ip() } else { 0 };
        Memory::Constant(self.width.truncate(origin.wrapping_add_signed(address.displacement.into())))
    }

    #[cold]
    fn unusual_memory(&self) -> Memory {
        match self.place {
            Place::Fs => Memory::Segment(slot!(fs_base), parse::unpack(self.operand)),
            Place::Gs => Memory::Segment(slot!(gs_base), parse::unpack(self.operand)),
            Place::Absolute => Memory::Constant(self.width.truncate(self.operand)),
            _ => Memory::Relative(Address { index: NO_REGISTER, ..self.encoded_address() }),
        }
    }

    /// An index of RSP, which means none, is left for the caller.
    #[inline(always)]
    fn encoded_address(&self) -> Address {
        let (modrm, has_sib) = (self.operand as u8, self.operand as u8 & 7 == RSP);
        let sib = select(has_sib, (self.operand >> 8) as u8, RSP << 3 | modrm & 7);
        let no_base = (modrm < 0x40) & (sib & 7 == RBP);
        let word = select(has_sib, self.operand >> 16, self.operand >> 8) as i32;
        Address {
            base: select(no_base, NO_REGISTER, sib & 7 | (self.rex & 1) << 3),
            index: sib >> 3 & 7 | (self.rex & 2) << 2 & u8::from(has_sib) << 3,
            shift: sib >> 6,
            mode: Mode::Flat,
            displacement: select(no_base | (modrm >= 0x80), word, select(modrm >= 0x40, i32::from(word as i8), 0)),
        }
    }

    /// An arithmetic instruction or move between two registers, encoded with their fields the other way round.
    pub fn reversed(&self) -> Option<Self> {
        const DIRECTION: u8 = 2;
        let two_way = matches!(self.opcode, 0x88..=0x8b) || self.opcode < 0x40 && self.opcode & 4 == 0;
        let (opcode, [reg, rm, vvvv]) = (self.opcode ^ DIRECTION, self.fields);
        (two_way && self.is_between_registers()).then(|| Self {
            opcode,
            form: table::find(self.space.into(), opcode, 0xc0).1,
            fields: [rm, reg, vvvv],
            ..*self
        })
    }

    /// `xor` of a whole register with itself, whose old value does not matter.
    pub fn zeroes_a_register(&self) -> bool {
        let [reg, rm, _] = self.fields;
        matches!(self.opcode, 0x31 | 0x33) && self.is_between_registers() && reg == rm && self.space().prefixes == 0
    }

    fn is_between_registers(&self) -> bool {
        self.space().map == 0 && !self.has_memory()
    }

    /// Whether the field holds AH, CH, DH or BH.
    #[inline(always)]
    pub fn is_high_byte(&self, field: Field) -> bool {
        self.form.roles[field as usize].is(Role::BYTE) & !self.has_rex() & (self.fields[field as usize] >= 4)
    }

    /// Given its [`memory`](Self::memory).
    #[inline(always)]
    pub fn uses(&self, memory: Memory) -> Uses {
        let spread = |field: Field, number: Reg| self.form.roles[field as usize].0 << (number & 15);
        let [reg, rm, vvvv] = self.fields;
        let mut all = spread(Field::Reg, reg) | spread(Field::Rm, rm) | spread(Field::Vvvv, vvvv);
        let of = |all: u64, role: u64| (all >> role.ilog2()) as u16;
        if (of(all, Role::BYTE) & 0xf0 != 0) & !self.has_rex() {
            std::hint::cold_path();
            let whole = |field| spread(field, self.field(field) - 4 * u8::from(self.is_high_byte(field)));
            all = whole(Field::Reg) | whole(Field::Rm);
        }
        let addressing = match memory {
            Memory::Relative(address) | Memory::Segment(_, address) => address.registers(),
            Memory::None | Memory::Constant(_) => 0,
        };
        Uses {
            read: of(all, Role::READ) | addressing,
            written: of(all, Role::WRITTEN) | u16::from(self.form.also_writes),
            named: of(all, Role::GENERAL),
        }
    }
}
