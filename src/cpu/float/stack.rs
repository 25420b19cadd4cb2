//! The x87 register stack, and the fields of its control and status words.

use super::{Exceptions, Float, Format, extended_to_f64, f64_to_extended};
use crate::cpu::X87;

/// Bits of [`X87::status`] above the exception flags.
pub mod status {
    pub const STACK_FAULT: u16 = 1 << 6;
    pub const ERROR_SUMMARY: u16 = 1 << 7;
    pub const C0: u16 = 1 << 8;
    pub const C1: u16 = 1 << 9;
    pub const C2: u16 = 1 << 10;
    pub const TOP: u16 = 7 << 11;
    pub const C3: u16 = 1 << 14;
    pub const BUSY: u16 = 1 << 15;
}

const TOP_SHIFT: u32 = status::TOP.trailing_zeros();
const CONTROL_WRITABLE: u16 = 0x1f3f;
const CONTROL_ALWAYS_SET: u16 = 0x40;
const CONTROL_PRECISION_SHIFT: u32 = 8;

impl X87 {
    /// The index in [`X87::registers`] of ST(`depth`).
    #[inline]
    pub fn physical(&self, depth: usize) -> usize {
        (usize::from(self.status >> TOP_SHIFT) + depth) % 8
    }

    /// Makes ST(`depth`) the top of the stack, without changing any register or tag.
    #[inline]
    pub fn rotate(&mut self, depth: usize) {
        self.status = self.status & !status::TOP | (self.physical(depth) as u16) << TOP_SHIFT;
    }

    /// ST(`depth`), unless it is empty.
    #[inline]
    pub fn get(&self, depth: usize) -> Option<u128> {
        let physical = self.physical(depth);
        (self.tags >> physical & 1 != 0).then_some(self.registers[physical])
    }

    #[inline]
    pub fn set(&mut self, depth: usize, bits: u128) {
        let physical = self.physical(depth);
        self.registers[physical] = bits;
        self.tags |= 1 << physical;
    }

    /// Marks ST(`depth`) empty.
    #[inline]
    pub fn free(&mut self, depth: usize) {
        self.tags &= !(1 << self.physical(depth));
    }

    /// Pushes an 80-bit value, over whatever a full stack has in the way.
    #[inline]
    pub fn push(&mut self, bits: u128) {
        self.rotate(7);
        self.set(0, bits);
    }

    /// Pops an 80-bit value. An empty register gives the indefinite NaN.
    #[inline]
    pub fn pop(&mut self) -> u128 {
        let bits = self.get(0).unwrap_or_else(|| Format::EXTENDED.encode(Float::INDEFINITE));
        self.free(0);
        self.rotate(1);
        bits
    }

    pub fn push_f64(&mut self, value: f64) {
        self.push(f64_to_extended(value));
    }

    pub fn pop_f64(&mut self) -> f64 {
        extended_to_f64(self.pop())
    }

    /// Loads the control word as FLDCW does: unmasking an exception whose flag is set makes it pending.
    pub fn set_control(&mut self, control: u16) {
        self.control = control & CONTROL_WRITABLE | CONTROL_ALWAYS_SET;
        self.status &= !(status::ERROR_SUMMARY | status::BUSY);
        self.raise(Exceptions::empty());
    }

    /// Sets exception flags, and the summary bits if any flag is unmasked.
    #[inline]
    pub fn raise(&mut self, exceptions: Exceptions) {
        self.status |= u16::from(exceptions.bits());
        if !self.pending().is_empty() {
            self.status |= status::ERROR_SUMMARY | status::BUSY;
        }
    }

    /// The unmasked exceptions that the next waiting instruction reports.
    #[inline]
    pub fn pending(&self) -> Exceptions {
        Exceptions::from_bits_truncate((self.status & !self.control) as u8)
    }

    /// The format to which precision control rounds the basic operations.
    #[inline]
    pub fn arithmetic_format(&self) -> Format {
        Format::extended_with_precision_of(match self.control >> CONTROL_PRECISION_SHIFT & 3 {
            0 => Format::SINGLE,
            2 => Format::DOUBLE,
            _ => Format::EXTENDED,
        })
    }
}
