//! One example of an opcode, with registers that show which field each operand came from.

use iced_x86::{ConstantOffsets, Decoder, DecoderOptions, Instruction};

use crate::form::{Field, Space};

const NOP: u8 = 0x90;
const WITH_SIB: u8 = 4;

/// False for prefixes and escapes, and for the moves with a bare address, which the translator rewrites first.
pub fn is_opcode(space: Space, opcode: u8) -> bool {
    match (space.vex, space.map) {
        (false, 0) => !matches!(
            opcode,
            0x0f | 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x62 | 0x64..=0x67 | 0xa0..=0xa3 | 0xc4 | 0xc5 | 0xf0 | 0xf2 | 0xf3
        ),
        (false, 1) => !matches!(opcode, 0x38 | 0x3a),
        _ => true,
    }
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub space: Space,
    pub opcode: u8,
    /// Its low three bits are zero, and stand for the register after the one in the middle bits.
    pub modrm: u8,
}

pub struct Decoded {
    pub instruction: Instruction,
    pub offsets: ConstantOffsets,
    /// The number of bytes after the opcode.
    pub rest: usize,
}

impl Sample {
    pub fn names_memory(self) -> bool {
        self.modrm < 0xc0
    }

    /// The low bits of the register in a field. In 64-bit code all are R8 or above, where no implied register is.
    pub fn register(self, field: Field) -> u8 {
        ((self.modrm >> 3) + field as u8) & 7
    }

    /// The same with each other value in the low bits of ModRM.
    pub fn variants(self) -> impl Iterator<Item = Self> {
        (0..if self.names_memory() { 1 } else { 8 }).map(move |rm| Self { modrm: self.modrm | rm, ..self })
    }

    pub fn decode(self, bits: u32) -> Option<Decoded> {
        let unused_vvvv = || self.space.vex.then(|| self.decode_with(bits, 0)).flatten();
        let extension = if bits == 64 { 8 } else { 0 };
        self.decode_with(bits, extension | self.register(Field::Vvvv)).or_else(unused_vvvv)
    }

    fn decode_with(self, bits: u32, vvvv: u8) -> Option<Decoded> {
        let Space { vex, map, prefixes, wide } = self.space;
        let extensions = if bits == 64 && (self.opcode, map) != (NOP, 0) { 7 } else { 0 };
        let mut bytes = Vec::with_capacity(20);
        if vex {
            bytes.extend([0xc4, !extensions << 5 | map, u8::from(wide) << 7 | (!vvvv & 15) << 3 | prefixes]);
        } else {
            let legacy = [(Space::OPERAND_SIZE, 0x66), (Space::REP, 0xf3), (Space::REPNE, 0xf2)];
            bytes.extend(legacy.iter().filter(|(bit, _)| prefixes & bit != 0).map(|(_, prefix)| prefix));
            bytes.extend((bits == 64).then_some(0x40 | u8::from(wide) << 3 | extensions));
            bytes.extend([&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]][usize::from(map)]);
        }
        bytes.push(self.opcode);
        let header = bytes.len();
        let rm = (self.register(Field::Rm) + self.modrm) & 7;
        bytes.extend([self.modrm & !7 | if self.names_memory() { WITH_SIB } else { rm }, rm << 3]);
        bytes.extend([0; 8]);
        let mut decoder = Decoder::new(bits, &bytes, DecoderOptions::NONE);
        let instruction = Some(decoder.decode()).filter(|instruction| !instruction.is_invalid())?;
        let offsets = decoder.get_constant_offsets(&instruction);
        Some(Decoded { instruction, offsets, rest: instruction.len() - header })
    }
}
