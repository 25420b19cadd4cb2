//! The six arithmetic flags, kept apart so that setting one does not read the others.

use iced_x86::ConditionCode;

use super::size::Size;
use crate::cpu::flag;

#[derive(Clone, Copy)]
pub struct Flags {
    pub carry: bool,
    pub overflow: bool,
    pub zero: bool,
    pub sign: bool,
    /// A byte whose parity is the flag, which is rarely read.
    pub(super) parity_of: u8,
    /// The flag is bit 4.
    pub(super) adjust_in: u8,
}

impl Flags {
    /// From the arithmetic bits of RFLAGS.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self {
            carry: bits & flag::CARRY != 0,
            overflow: bits & flag::OVERFLOW != 0,
            zero: bits & flag::ZERO != 0,
            sign: bits & flag::SIGN != 0,
            parity_of: (bits & flag::PARITY == 0).into(),
            adjust_in: bits as u8,
        }
    }

    #[inline]
    pub fn bits(&self) -> u64 {
        let bit = |set: bool, flag: u64| u64::from(set) * flag;
        bit(self.carry, flag::CARRY)
            | bit(self.parity(), flag::PARITY)
            | bit(self.adjust(), flag::ADJUST)
            | bit(self.zero, flag::ZERO)
            | bit(self.sign, flag::SIGN)
            | bit(self.overflow, flag::OVERFLOW)
    }

    /// Sets the zero, sign and parity flags from a result, and returns it cut to size.
    #[inline(always)]
    pub(super) fn describe(&mut self, size: Size, result: u64) -> u64 {
        let result = size.truncate(result);
        (self.zero, self.sign, self.parity_of) = (result == 0, size.is_negative(result), result as u8);
        result
    }

    /// As [`describe`](Self::describe), and clears the other three flags.
    #[inline(always)]
    pub(super) fn describe_logical(&mut self, size: Size, result: u64) -> u64 {
        (self.carry, self.overflow, self.adjust_in) = (false, false, 0);
        self.describe(size, result)
    }

    #[inline]
    pub fn parity(&self) -> bool {
        self.parity_of.count_ones().is_multiple_of(2)
    }

    #[inline]
    pub fn adjust(&self) -> bool {
        u64::from(self.adjust_in) & flag::ADJUST != 0
    }

    #[inline(always)]
    pub fn satisfy(&self, condition: ConditionCode) -> bool {
        match condition {
            ConditionCode::None => true,
            ConditionCode::o => self.overflow,
            ConditionCode::no => !self.overflow,
            ConditionCode::b => self.carry,
            ConditionCode::ae => !self.carry,
            ConditionCode::e => self.zero,
            ConditionCode::ne => !self.zero,
            ConditionCode::be => self.carry | self.zero,
            ConditionCode::a => !(self.carry | self.zero),
            ConditionCode::s => self.sign,
            ConditionCode::ns => !self.sign,
            ConditionCode::p => self.parity(),
            ConditionCode::np => !self.parity(),
            ConditionCode::l => self.sign != self.overflow,
            ConditionCode::ge => self.sign == self.overflow,
            ConditionCode::le => self.zero | (self.sign != self.overflow),
            ConditionCode::g => !self.zero & (self.sign == self.overflow),
        }
    }
}
