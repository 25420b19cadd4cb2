//! The unpacked number, and unrounded arithmetic on finite values.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Zero,
    Normal,
    /// Was denormal in its encoding. Unpacked, it is normalised like any other number.
    Denormal,
    Infinite,
    Nan,
    /// An 80-bit encoding whose integer bit contradicts its exponent.
    Unsupported,
}

/// A finite value is `significand / 2^127 * 2^exponent`, with the top bit of the significand set unless it is zero.
/// A NaN keeps its payload below that top bit.
///
/// The operators take finite values. Where they drop bits, they set the lowest bit of the result.
#[derive(Clone, Copy, Debug)]
pub struct Float {
    pub significand: u128,
    pub exponent: i32,
    pub negative: bool,
    pub class: Class,
}

pub(super) const INTEGER_BIT: u128 = 1 << 127;
const QUIET_BIT: u128 = 1 << 126;

impl Float {
    pub const ONE: Self = Self::new(false, 0, INTEGER_BIT);
    /// The result of an invalid operation.
    pub const INDEFINITE: Self =
        Self { significand: INTEGER_BIT | QUIET_BIT, exponent: 0, negative: true, class: Class::Nan };

    /// `significand / 2^127 * 2^exponent`, for any significand.
    pub const fn new(negative: bool, exponent: i32, significand: u128) -> Self {
        if significand == 0 {
            return Self::zero(negative);
        }
        let shift = significand.leading_zeros();
        Self { significand: significand << shift, exponent: exponent - shift as i32, negative, class: Class::Normal }
    }

    pub const fn zero(negative: bool) -> Self {
        Self { significand: 0, exponent: 0, negative, class: Class::Zero }
    }

    pub const fn infinity(negative: bool) -> Self {
        Self { significand: INTEGER_BIT, exponent: 0, negative, class: Class::Infinite }
    }

    pub const fn from_integer(value: i64) -> Self {
        Self::new(value < 0, 127, value.unsigned_abs() as u128)
    }

    pub fn is_zero(self) -> bool {
        self.class == Class::Zero
    }

    pub fn is_infinite(self) -> bool {
        self.class == Class::Infinite
    }

    /// Whether this is a number other than zero and infinity.
    pub fn is_ordinary(self) -> bool {
        matches!(self.class, Class::Normal | Class::Denormal)
    }

    /// Whether this is a NaN or an unsupported encoding.
    pub fn is_unordered(self) -> bool {
        matches!(self.class, Class::Nan | Class::Unsupported)
    }

    /// Whether even a quiet operation on this is invalid.
    pub fn is_signalling(self) -> bool {
        self.class == Class::Unsupported || self.class == Class::Nan && self.significand & QUIET_BIT == 0
    }

    pub(super) fn quieted(self) -> Self {
        Self { significand: self.significand | QUIET_BIT, ..self }
    }

    pub fn with_sign(self, negative: bool) -> Self {
        Self { negative, ..self }
    }

    /// Multiplies by a power of two.
    pub fn scaled(self, power: i32) -> Self {
        if self.is_ordinary() { Self { exponent: self.exponent + power, ..self } } else { self }
    }

    pub(super) fn compare_magnitude(self, other: Self) -> Ordering {
        let key = |value: Self| match value.class {
            Class::Zero => (i32::MIN, 0),
            Class::Infinite => (i32::MAX, 0),
            _ => (value.exponent, value.significand),
        };
        key(self).cmp(&key(other))
    }

    /// The square root of a positive number of at most 64 significant bits.
    pub(super) fn root(self) -> Self {
        let radicand = if self.exponent & 1 == 0 { self.significand >> 1 } else { self.significand };
        let root = radicand.isqrt();
        let remainder = radicand - root * root;
        // (root + 1/2)^2 is never an integer, so the remainder settles the rounding bit and there are no ties.
        let below = u128::from(remainder > root) << 63 | u128::from(remainder != 0);
        Self::new(false, self.exponent >> 1, root << 64 | below)
    }
}

/// Shifts right, and sets the lowest bit if any set bit fell off.
pub(super) fn shift_right_sticky(value: u128, count: u32) -> u128 {
    let kept = value.unbounded_shr(count);
    kept | u128::from(kept.unbounded_shl(count) != value)
}

impl Neg for Float {
    type Output = Self;

    /// Leaves a NaN alone, as subtraction and the negating forms of FMA do.
    fn neg(self) -> Self {
        if self.is_unordered() { self } else { self.with_sign(!self.negative) }
    }
}

impl Add for Float {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (large, small) = if self.compare_magnitude(other).is_lt() { (other, self) } else { (self, other) };
        if small.is_zero() {
            return large;
        }
        let augend = shift_right_sticky(large.significand, 1);
        let addend = shift_right_sticky(small.significand, large.exponent.abs_diff(small.exponent) + 1);
        let sum = if large.negative == small.negative { augend + addend } else { augend - addend };
        Self::new(large.negative, large.exponent + 1, sum)
    }
}

impl Sub for Float {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(other.neg())
    }
}

impl Mul for Float {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let (low, high) = self.significand.carrying_mul(other.significand, 0);
        Self::new(self.negative != other.negative, self.exponent + other.exponent + 1, high | u128::from(low != 0))
    }
}

impl Div for Float {
    type Output = Self;

    /// The divisor must not be zero.
    fn div(self, other: Self) -> Self {
        let (quotient, remainder) = if other.significand as u64 == 0 {
            let (dividend, divisor) = (shift_right_sticky(self.significand, 1), other.significand >> 64);
            let partial = (dividend % divisor) << 64;
            (((dividend / divisor) << 64) | (partial / divisor), partial % divisor)
        } else {
            let divisor = other.significand >> 1;
            (0..128).fold((0, self.significand >> 1), |(quotient, rest), _| {
                let fits = rest >= divisor;
                (quotient << 1 | u128::from(fits), (if fits { rest - divisor } else { rest }) << 1)
            })
        };
        Self::new(
            self.negative != other.negative,
            self.exponent - other.exponent,
            quotient | u128::from(remainder != 0),
        )
    }
}
