//! The basic operations, with their special cases and exceptions. Results are not yet rounded.

use std::cmp::Ordering;

use super::{Environment, Exceptions, Float, Rounding};

/// One step of FPREM or FPREM1.
#[derive(Clone, Copy, Debug)]
pub struct Remainder {
    pub value: Float,
    /// The low bits of the quotient's magnitude, or `None` if the reduction needs another step.
    pub quotient: Option<u8>,
}

impl Environment {
    #[inline]
    pub fn add(&mut self, a: Float, b: Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[a, b]) {
            return nan;
        }
        if a.is_infinite() && b.is_infinite() && a.negative != b.negative {
            return self.invalid();
        }
        self.note_denormals(&[a, b]);
        if a.is_infinite() || b.is_infinite() {
            return if a.is_infinite() { a } else { b };
        }
        let sum = a + b;
        if sum.is_zero() && a.negative != b.negative { Float::zero(self.rounding == Rounding::Down) } else { sum }
    }

    #[inline]
    pub fn subtract(&mut self, a: Float, b: Float) -> Float {
        self.add(a, -b)
    }

    #[inline]
    pub fn multiply(&mut self, a: Float, b: Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[a, b]) {
            return nan;
        }
        let infinite = a.is_infinite() || b.is_infinite();
        if infinite && (a.is_zero() || b.is_zero()) {
            return self.invalid();
        }
        self.note_denormals(&[a, b]);
        if infinite { Float::infinity(a.negative != b.negative) } else { a * b }
    }

    pub fn divide(&mut self, a: Float, b: Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[a, b]) {
            return nan;
        }
        if a.class == b.class && !a.is_ordinary() {
            return self.invalid();
        }
        let negative = a.negative != b.negative;
        if a.is_ordinary() && b.is_zero() {
            self.raised |= Exceptions::DIVIDE_BY_ZERO;
            return Float::infinity(negative);
        }
        self.note_denormals(&[a, b]);
        match (a.is_infinite(), b.is_infinite()) {
            (true, _) => Float::infinity(negative),
            (_, true) => Float::zero(negative),
            _ => a / b,
        }
    }

    pub fn square_root(&mut self, value: Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[value]) {
            return nan;
        }
        if value.negative && !value.is_zero() {
            return self.invalid();
        }
        self.note_denormals(&[value]);
        if value.is_ordinary() { value.root() } else { value }
    }

    /// `a * b + c` with one rounding, for operands of at most 53 bits.
    pub fn multiply_add(&mut self, a: Float, b: Float, c: Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[a, b, c]) {
            return nan;
        }
        // The steps run on a copy, because an invalid sum hides a denormal factor.
        let mut steps = *self;
        let product = steps.multiply(a, b);
        let sum = steps.add(product, c);
        if sum.is_unordered() {
            return self.invalid();
        }
        *self = steps;
        sum
    }

    /// Orders two values. A quiet NaN is invalid only in a `signalling` comparison.
    #[inline]
    pub fn compare(&mut self, a: Float, b: Float, signalling: bool) -> Option<Ordering> {
        if self.propagate_nan(&[a, b]).is_some() {
            if signalling {
                self.invalid();
            }
            return None;
        }
        self.note_denormals(&[a, b]);
        Some(match (a.negative, b.negative) {
            _ if a.is_zero() && b.is_zero() => Ordering::Equal,
            (false, false) => a.compare_magnitude(b),
            (true, true) => b.compare_magnitude(a),
            (a_negative, b_negative) => b_negative.cmp(&a_negative),
        })
    }

    /// `value * 2^power`, with the power truncated to an integer.
    pub fn scale(&mut self, value: Float, power: Float) -> Float {
        /// A power of two to this many bits takes any number out of range, even with a wrapped exponent.
        const DECISIVE_BITS: i32 = 20;
        if power.is_infinite() {
            return self.multiply(value, if power.negative { Float::zero(false) } else { power });
        }
        if let Some(nan) = self.propagate_nan(&[value, power]) {
            return nan;
        }
        self.note_denormals(&[value, power]);
        let magnitude = power.significand.unbounded_shr((127 - power.exponent.min(DECISIVE_BITS)) as u32) as i32;
        value.scaled(if power.negative { -magnitude } else { magnitude })
    }

    /// Splits a value into its exponent and its significand.
    pub fn extract(&mut self, value: Float) -> (Float, Float) {
        if let Some(nan) = self.propagate_nan(&[value]) {
            return (nan, nan);
        }
        self.note_denormals(&[value]);
        if value.is_zero() {
            self.raised |= Exceptions::DIVIDE_BY_ZERO;
            (Float::infinity(true), value)
        } else if value.is_infinite() {
            (Float::infinity(false), value)
        } else {
            (Float::from_integer(value.exponent.into()), value.scaled(-value.exponent))
        }
    }

    /// The remainder of `a / b`, with the quotient rounded to `nearest` or else truncated.
    pub fn remainder(&mut self, a: Float, b: Float, nearest: bool) -> Remainder {
        let without_quotient = |value| Remainder { value, quotient: Some(0) };
        if let Some(nan) = self.propagate_nan(&[a, b]) {
            return without_quotient(nan);
        }
        if a.is_infinite() || b.is_zero() {
            return without_quotient(self.invalid());
        }
        self.note_denormals(&[a, b]);
        let gap = a.exponent - b.exponent;
        if a.is_zero() || b.is_infinite() || gap < -1 {
            return without_quotient(a);
        }
        // Far-apart operands are reduced in steps of 32 to 63 bits that leave a multiple of 32 to go.
        let complete = gap < 64;
        let bits = if complete { gap } else { 32 + gap % 32 };
        let dividend = (a.significand >> 64) << (bits + 1);
        let divisor = b.significand >> 63;
        let (quotient, rest) = (dividend / divisor, dividend % divisor);
        let up = complete && nearest && (2 * rest > divisor || 2 * rest == divisor && quotient & 1 != 0);
        Remainder {
            value: Float::new(a.negative != up, a.exponent - bits + 63, if up { divisor - rest } else { rest }),
            quotient: complete.then_some((quotient + u128::from(up)) as u8),
        }
    }
}
