//! The binary encodings: 16, 32, 64 and 80 bits.

use super::value::{Class, Float, INTEGER_BIT};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    /// The width of the significand's field.
    stored_bits: u32,
    /// How many significant bits rounding keeps.
    pub(super) precision: u32,
}

impl Format {
    pub const HALF: Self = Self { exponent_bits: 5, stored_bits: 10, precision: 11 };
    pub const SINGLE: Self = Self { exponent_bits: 8, stored_bits: 23, precision: 24 };
    pub const DOUBLE: Self = Self { exponent_bits: 11, stored_bits: 52, precision: 53 };
    pub const EXTENDED: Self = Self { exponent_bits: 15, stored_bits: 64, precision: 64 };

    /// The 80-bit format under precision control: its own range with the precision of another.
    pub const fn extended_with_precision_of(other: Self) -> Self {
        Self { precision: other.precision, ..Self::EXTENDED }
    }

    pub const fn bytes(self) -> usize {
        (self.sign_bit().ilog2() as usize + 1) / 8
    }

    pub const fn sign_bit(self) -> u128 {
        1 << (self.exponent_bits + self.stored_bits)
    }

    /// Whether this is the 80-bit format, the only one to store its integer bit.
    pub(super) const fn is_extended(self) -> bool {
        self.stored_bits == Self::EXTENDED.stored_bits
    }

    /// Also the bias.
    pub(super) const fn max_exponent(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    pub(super) const fn min_exponent(self) -> i32 {
        1 - self.max_exponent()
    }

    const fn special_exponent(self) -> i32 {
        (1 << self.exponent_bits) - 1
    }

    /// How far the stored significand lies below its place in a [`Float`].
    const fn alignment(self) -> u32 {
        127 + self.is_extended() as u32 - self.stored_bits
    }

    #[inline]
    pub fn decode(self, bits: u128) -> Float {
        let negative = bits & self.sign_bit() != 0;
        let biased = (bits >> self.stored_bits) as i32 & self.special_exponent();
        let stored = (bits & ((1 << self.stored_bits) - 1)) << self.alignment();
        if biased == 0 {
            let value = Float::new(negative, self.min_exponent(), stored);
            return if stored == 0 { value } else { Float { class: Class::Denormal, ..value } };
        }
        let significand = if self.is_extended() { stored } else { stored | INTEGER_BIT };
        let class = match significand {
            ..INTEGER_BIT => Class::Unsupported,
            _ if biased != self.special_exponent() => Class::Normal,
            INTEGER_BIT => Class::Infinite,
            _ => Class::Nan,
        };
        Float { significand, exponent: biased - self.max_exponent(), negative, class }
    }

    /// Encodes a value that this format can hold exactly. A NaN loses the end of its payload.
    #[inline]
    pub fn encode(self, value: Float) -> u128 {
        let (biased, significand) = match value.class {
            Class::Zero => (0, 0),
            Class::Infinite | Class::Nan | Class::Unsupported => (self.special_exponent(), value.significand),
            _ if value.exponent >= self.min_exponent() => (value.exponent + self.max_exponent(), value.significand),
            _ => (0, value.significand.unbounded_shr(self.min_exponent().abs_diff(value.exponent))),
        };
        let sign = if value.negative { self.sign_bit() } else { 0 };
        sign | (biased as u128) << self.stored_bits | significand >> self.alignment() & ((1 << self.stored_bits) - 1)
    }
}
