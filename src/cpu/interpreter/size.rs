//! The size of an integer operand. Values are held in a `u64`, zero-extended, so each operation is written once; where
//! the size is a constant, the compiler makes the narrow code.

use iced_x86::{Instruction, OpKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Byte = 1,
    Word = 2,
    Dword = 4,
    Qword = 8,
}

impl Size {
    /// Anything that is not the size of an integer counts as the widest.
    pub const fn of_bytes(bytes: usize) -> Self {
        match bytes {
            1 => Self::Byte,
            2 => Self::Word,
            4 => Self::Dword,
            _ => Self::Qword,
        }
    }

    /// An immediate takes the size of the first operand.
    pub fn of_operand(instruction: &Instruction, operand: u32) -> Self {
        match instruction.op_kind(operand) {
            OpKind::Register => Self::of_bytes(instruction.op_register(operand).size()),
            _ if operand > 0 && instruction.try_immediate(operand).is_ok() => Self::of_operand(instruction, 0),
            _ => Self::of_bytes(instruction.memory_size().size()),
        }
    }

    #[inline(always)]
    pub fn bytes(self) -> u64 {
        self as u64
    }

    #[inline(always)]
    pub fn bits(self) -> u32 {
        self as u32 * 8
    }

    #[inline(always)]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    #[inline(always)]
    pub fn truncate(self, value: u64) -> u64 {
        value & self.mask()
    }

    #[inline(always)]
    pub fn signed(self, value: u64) -> i64 {
        let unused = 64 - self.bits();
        (value << unused) as i64 >> unused
    }

    #[inline(always)]
    pub fn is_negative(self, value: u64) -> bool {
        self.signed(value) < 0
    }
}
