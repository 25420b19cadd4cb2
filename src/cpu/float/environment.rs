//! The modes under which an operation runs, and the exceptions that it raises.

use super::{Class, Float, Format};

bitflags::bitflags! {
    /// In the order that MXCSR and the x87 status and control words share.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Exceptions: u8 {
        const INVALID = 1;
        const DENORMAL = 1 << 1;
        const DIVIDE_BY_ZERO = 1 << 2;
        const OVERFLOW = 1 << 3;
        const UNDERFLOW = 1 << 4;
        const INEXACT = 1 << 5;
    }
}

impl Exceptions {
    /// Those found by looking at the operands. Unmasked, they stop an instruction before it computes anything.
    pub const OF_OPERANDS: Self = Self::INVALID.union(Self::DENORMAL).union(Self::DIVIDE_BY_ZERO);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    TowardZero,
}

impl Rounding {
    /// Decodes the two lowest bits, as control registers and immediates encode the mode.
    pub fn from_field(field: u32) -> Self {
        [Self::Nearest, Self::Down, Self::Up, Self::TowardZero][field as usize & 3]
    }
}

const MXCSR_DENORMALS_ARE_ZERO: u32 = 1 << 6;
pub(super) const MXCSR_MASKS_SHIFT: u32 = 7;
pub(super) const MXCSR_ROUNDING_SHIFT: u32 = 13;
const MXCSR_FLUSH_TO_ZERO: u32 = 1 << 15;
const X87_ROUNDING_SHIFT: u32 = 10;

/// The state of one instruction's arithmetic.
#[derive(Clone, Copy, Debug)]
pub struct Environment {
    pub rounding: Rounding,
    pub masked: Exceptions,
    pub flush_to_zero: bool,
    pub denormals_are_zero: bool,
    pub raised: Exceptions,
    /// Whether rounding increased the magnitude, which x87 reports in C1.
    pub rounded_up: bool,
    /// Of two NaNs, x87 keeps the larger payload and SSE the first operand.
    keeps_larger_nan: bool,
}

impl Default for Environment {
    fn default() -> Self {
        Self::sse(crate::cpu::DEFAULT_MXCSR)
    }
}

impl Environment {
    #[inline]
    pub fn sse(mxcsr: u32) -> Self {
        Self {
            rounding: Rounding::from_field(mxcsr >> MXCSR_ROUNDING_SHIFT),
            masked: Exceptions::from_bits_truncate((mxcsr >> MXCSR_MASKS_SHIFT) as u8),
            flush_to_zero: mxcsr & MXCSR_FLUSH_TO_ZERO != 0,
            denormals_are_zero: mxcsr & MXCSR_DENORMALS_ARE_ZERO != 0,
            raised: Exceptions::empty(),
            rounded_up: false,
            keeps_larger_nan: false,
        }
    }

    #[inline]
    pub fn x87(control: u16) -> Self {
        Self {
            rounding: Rounding::from_field(u32::from(control) >> X87_ROUNDING_SHIFT),
            masked: Exceptions::from_bits_truncate(control as u8),
            keeps_larger_nan: true,
            ..Self::default()
        }
    }

    #[inline]
    pub fn unmasked(&self) -> Exceptions {
        self.raised - self.masked
    }

    /// Decodes an operand, honouring denormals-are-zero.
    #[inline]
    pub fn operand(&self, format: Format, bits: u128) -> Float {
        let value = format.decode(bits);
        if self.denormals_are_zero && value.class == Class::Denormal { Float::zero(value.negative) } else { value }
    }

    /// Rounds and encodes a result.
    #[inline]
    pub fn result(&mut self, format: Format, value: Float) -> u128 {
        format.encode(self.round(format, value))
    }

    /// Changes a value's format. The denormal exception is left to the caller, since instructions differ on it.
    pub fn convert(&mut self, bits: u128, from: Format, to: Format) -> u128 {
        let value = self.operand(from, bits);
        let value = self.propagate_nan(&[value]).unwrap_or(value);
        self.result(to, value)
    }

    /// Raises the invalid-operation exception and gives its masked response.
    pub fn invalid(&mut self) -> Float {
        self.raised |= Exceptions::INVALID;
        Float::INDEFINITE
    }

    /// The result of an operation, if any of its operands is not a number.
    #[inline]
    pub fn propagate_nan(&mut self, operands: &[Float]) -> Option<Float> {
        if operands.iter().any(|operand| operand.is_unordered()) { self.choose_nan(operands) } else { None }
    }

    #[cold]
    fn choose_nan(&mut self, operands: &[Float]) -> Option<Float> {
        if operands.iter().any(|operand| operand.class == Class::Unsupported) {
            return Some(self.invalid());
        }
        if operands.iter().any(|operand| operand.is_signalling()) {
            self.raised |= Exceptions::INVALID;
        }
        let mut nans = operands.iter().filter(|operand| operand.is_unordered());
        let nan =
            if self.keeps_larger_nan { nans.max_by_key(|nan| (nan.significand, !nan.negative)) } else { nans.next() };
        nan.map(|nan| nan.quieted())
    }

    /// Raises the denormal exception if it applies. NaNs, invalid operations and division by zero take precedence.
    #[inline]
    pub fn note_denormals(&mut self, operands: &[Float]) {
        if operands.iter().any(|operand| operand.class == Class::Denormal) {
            self.raised |= Exceptions::DENORMAL;
        }
    }
}
