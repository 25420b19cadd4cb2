//! Rounding to a format or to an integer, with overflow and underflow.

use super::value::shift_right_sticky;
use super::{Environment, Exceptions, Float, Format, Rounding};

/// What x87 adds to or takes from the exponent of a result whose underflow or overflow is unmasked.
const EXPONENT_WRAP: i32 = 24576;

#[derive(Clone, Copy)]
struct Rounded {
    value: Float,
    inexact: bool,
    up: bool,
}

impl Rounding {
    /// Whether this mode takes an inexact value of this sign away from zero, however little was lost.
    fn is_outward(self, negative: bool) -> bool {
        self == if negative { Self::Down } else { Self::Up }
    }

    /// Rounds to a multiple of `2^unit`, keeping at most 64 bits.
    #[inline]
    fn to_multiple(self, value: Float, unit: i32) -> Rounded {
        const HALF: u128 = 0b10;
        // Two bits stay below the unit: the half, and whether anything lies under that.
        let bits = shift_right_sticky(value.significand, (unit - value.exponent + 127 - 2) as u32);
        let (kept, lost) = (bits >> 2, bits & 0b11);
        let up = match self {
            Self::Nearest => lost > HALF || lost == HALF && kept & 1 != 0,
            _ => lost != 0 && self.is_outward(value.negative),
        };
        Rounded { value: Float::new(value.negative, unit + 127, kept + u128::from(up)), inexact: lost != 0, up }
    }
}

impl Environment {
    /// The nearest value that the format holds, in the current direction.
    #[inline]
    pub fn round(&mut self, format: Format, value: Float) -> Float {
        if !value.is_ordinary() {
            return value;
        }
        let mut rounded = self.rounding.to_multiple(value, value.exponent + 1 - format.precision as i32);
        // x86 judges both ends of the range after rounding as if the exponent were unbounded.
        if rounded.value.exponent > format.max_exponent() {
            rounded = self.overflow(format, rounded);
        } else if rounded.value.exponent < format.min_exponent() {
            rounded = self.underflow(format, value, rounded);
        }
        self.accept(rounded)
    }

    fn accept(&mut self, rounded: Rounded) -> Float {
        if rounded.inexact {
            self.raised |= Exceptions::INEXACT;
        }
        self.rounded_up |= rounded.up;
        rounded.value
    }

    #[cold]
    fn overflow(&mut self, format: Format, unbounded: Rounded) -> Rounded {
        self.raised |= Exceptions::OVERFLOW;
        let negative = unbounded.value.negative;
        let infinity = Rounded { value: Float::infinity(negative), inexact: true, up: true };
        if !self.masked.contains(Exceptions::OVERFLOW) {
            return wrap(format, unbounded, -EXPONENT_WRAP).unwrap_or(infinity);
        }
        if self.rounding == Rounding::Nearest || self.rounding.is_outward(negative) {
            return infinity;
        }
        let largest = Float::new(negative, format.max_exponent(), !(u128::MAX >> format.precision));
        Rounded { value: largest, inexact: true, up: false }
    }

    #[cold]
    fn underflow(&mut self, format: Format, exact: Float, unbounded: Rounded) -> Rounded {
        let zero = Rounded { value: Float::zero(exact.negative), inexact: true, up: false };
        if !self.masked.contains(Exceptions::UNDERFLOW) {
            self.raised |= Exceptions::UNDERFLOW;
            return wrap(format, unbounded, EXPONENT_WRAP).unwrap_or(zero);
        }
        let unit = format.min_exponent() + 1 - format.precision as i32;
        let rounded = if self.flush_to_zero { zero } else { self.rounding.to_multiple(exact, unit) };
        // A transcendental function has already declared its result inexact.
        if rounded.inexact || self.raised.contains(Exceptions::INEXACT) {
            self.raised |= Exceptions::UNDERFLOW;
        }
        rounded
    }

    /// Rounds to a whole number.
    pub fn round_to_integral(&mut self, value: Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[value]) {
            return nan;
        }
        if !value.is_ordinary() || value.exponent >= 63 {
            return value;
        }
        self.accept(self.rounding.to_multiple(value, 0))
    }

    /// Rounds to an integer within `range`. Anything else is an invalid operation.
    pub fn round_to_integer(&mut self, value: Float, range: std::ops::RangeInclusive<i64>) -> Option<i64> {
        if value.is_zero() {
            return Some(0);
        }
        if value.is_ordinary() && value.exponent < 64 {
            let rounded = self.rounding.to_multiple(value, 0);
            let magnitude = (rounded.value.significand >> (127 - rounded.value.exponent)) as i128;
            if let Ok(integer) = i64::try_from(if value.negative { -magnitude } else { magnitude })
                && range.contains(&integer)
            {
                self.accept(rounded);
                return Some(integer);
            }
        }
        self.invalid();
        None
    }

    /// Rounds to a signed integer of `bytes` bytes. What does not fit becomes the most negative one.
    pub fn round_to_signed(&mut self, value: Float, bytes: usize) -> i64 {
        let lowest = i64::MIN >> (64 - 8 * bytes);
        self.round_to_integer(value, lowest..=!lowest).unwrap_or(lowest)
    }
}

/// The response to an unmasked overflow or underflow, unless it is still out of range. Only the x87 registers
/// receive one; for the other formats just the flags matter.
fn wrap(format: Format, unbounded: Rounded, by: i32) -> Option<Rounded> {
    if !format.is_extended() {
        return Some(Rounded { value: Float::zero(false), ..unbounded });
    }
    let value = unbounded.value.scaled(by);
    (format.min_exponent()..=format.max_exponent()).contains(&value.exponent).then_some(Rounded { value, ..unbounded })
}
