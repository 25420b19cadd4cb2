//! The x87 transcendental functions, from power series summed in 128-bit precision.
//!
//! The results are rounded once from some 90 good bits, so they are within 1 ulp of any processor's.

use super::{Environment, Exceptions, Float};

/// Irrational constants to 128 bits.
pub mod constant {
    use super::Float;

    pub const PI: Float = Float::new(false, 1, 0xc90f_daa2_2168_c234_c4c6_628b_80dc_1cd1);
    pub const LN_2: Float = Float::new(false, -1, 0xb172_17f7_d1cf_79ab_c9e3_b398_03f2_f6af);
    pub const LOG2_E: Float = Float::new(false, 0, 0xb8aa_3b29_5c17_f0bb_be87_fed0_691d_3e88);
    pub const LOG2_10: Float = Float::new(false, 1, 0xd49a_784b_cd1b_8afe_492b_f6ff_4daf_db4c);
    pub const LOG10_2: Float = Float::new(false, -2, 0x9a20_9a84_fbcf_f798_8f89_59ac_0b7c_9178);
}

use constant::{LN_2, LOG2_E, PI};

/// A series ends at a term this many bits below its sum.
const WORKING_PRECISION: i32 = 90;

/// Sums `first` and the terms that `next` gives for 1, 2, 3 and so on. They must shrink.
fn series(first: Float, mut next: impl FnMut(i64) -> Float) -> Float {
    let mut sum = first;
    for index in 1.. {
        let term = next(index);
        sum = sum + term;
        if term.is_zero() || term.exponent < sum.exponent - WORKING_PRECISION {
            break;
        }
    }
    sum
}

/// A series in which each term is the one before, times `ratio`, over `divisor` of its index.
fn factorial_series(first: Float, ratio: Float, divisor: impl Fn(i64) -> i64) -> Float {
    let mut term = first;
    series(first, |index| {
        term = term * ratio / Float::from_integer(divisor(index));
        term
    })
}

/// `x + x*ratio/3 + x*ratio^2/5 + ...`: the arctangent if `ratio` is `-x^2`, the hyperbolic one if it is `x^2`.
fn odd_series(x: Float, ratio: Float) -> Float {
    let mut power = x;
    series(x, |index| {
        power = power * ratio;
        power / Float::from_integer(2 * index + 1)
    })
}

/// log2(1 + x) for an `x` of magnitude one half or less.
fn log2_near_one(x: Float) -> Float {
    let ratio = x / (x + Float::ONE.scaled(1));
    (odd_series(ratio, ratio * ratio) * LOG2_E).scaled(1)
}

/// For any `x` but a negative one or a NaN.
fn log2(x: Float) -> Float {
    if !x.is_ordinary() {
        return Float::infinity(x.is_zero());
    }
    let at_least_one_and_a_half = x.significand >> 126 == 0b11;
    let exponent = x.exponent + i32::from(at_least_one_and_a_half);
    Float::from_integer(exponent.into()) + log2_near_one(x.scaled(-exponent) - Float::ONE)
}

/// For an `x` from zero to one.
fn arctangent(x: Float) -> Float {
    if x.is_zero() || x.exponent < -1 {
        return odd_series(x, -(x * x));
    }
    PI.scaled(-2) - arctangent((Float::ONE - x) / (Float::ONE + x))
}

/// Splits the magnitude of an angle below 2^63 into quarter turns and a rest of at most an eighth of a turn.
///
/// Processors reduce by a 66-bit pi, which shows near its multiples, so this does too.
fn reduce(angle: Float) -> (u8, Float) {
    const FRACTION_BITS: i32 = 65;
    const QUARTER_TURN: u128 = PI.significand >> (127 - FRACTION_BITS);
    if angle.exponent < -1 {
        return (0, angle.with_sign(false));
    }
    let fixed = angle.significand >> (127 - FRACTION_BITS - angle.exponent);
    let (turns, rest) = (fixed / QUARTER_TURN, fixed % QUARTER_TURN);
    let over = 2 * rest > QUARTER_TURN;
    let rest = Float::new(over, 127 - FRACTION_BITS, if over { QUARTER_TURN - rest } else { rest });
    ((turns + u128::from(over)) as u8, rest)
}

/// The sine of so many quarter turns plus a small angle.
fn sine(turns: u8, rest: Float) -> Float {
    let ratio = -(rest * rest);
    let value = match turns % 2 {
        0 => factorial_series(rest, ratio, |index| 2 * index * (2 * index + 1)),
        _ => factorial_series(Float::ONE, ratio, |index| 2 * index * (2 * index - 1)),
    };
    if turns & 2 != 0 { -value } else { value }
}

impl Float {
    /// Whether the trigonometric instructions refuse this angle as too large.
    pub fn is_beyond_reduction(self) -> bool {
        self.is_ordinary() && self.exponent >= 63
    }
}

impl Environment {
    /// Applies `function` to an angle's quarter turns and rest, or gives `at_zero`.
    fn trigonometric(&mut self, angle: Float, at_zero: Float, function: impl Fn(u8, Float) -> Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[angle]) {
            return nan;
        }
        if angle.is_infinite() {
            return self.invalid();
        }
        if angle.is_zero() {
            return at_zero;
        }
        self.note_denormals(&[angle]);
        let (turns, rest) = reduce(angle);
        self.irrational(function(turns, rest))
    }

    pub fn sine(&mut self, angle: Float) -> Float {
        self.trigonometric(angle, angle, |turns, rest| sine(turns.wrapping_add(2 * u8::from(angle.negative)), rest))
    }

    pub fn cosine(&mut self, angle: Float) -> Float {
        self.trigonometric(angle, Float::ONE, |turns, rest| sine(turns.wrapping_add(1), rest))
    }

    pub fn tangent(&mut self, angle: Float) -> Float {
        self.trigonometric(angle, angle, |turns, rest| {
            // The 66-bit quarter turn is odd, so no 64-bit angle is a multiple of it and the cosine is never zero.
            let tangent = sine(turns, rest) / sine(turns.wrapping_add(1), rest);
            if angle.negative { -tangent } else { tangent }
        })
    }

    /// The angle of the point (`x`, `y`).
    pub fn arctangent(&mut self, y: Float, x: Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[y, x]) {
            return nan;
        }
        self.note_denormals(&[y, x]);
        let steep = y.compare_magnitude(x).is_gt();
        let (small, large) = if steep { (x, y) } else { (y, x) };
        let slope = match () {
            () if small.is_infinite() => Float::ONE,
            () if small.is_zero() || large.is_infinite() => Float::zero(false),
            () => (small / large).with_sign(false),
        };
        let acute = if steep { PI.scaled(-1) - arctangent(slope) } else { arctangent(slope) };
        self.irrational(if x.negative { PI - acute } else { acute }).with_sign(y.negative)
    }

    /// `2^x - 1`. It is defined from -1 to 1; beyond that, processors give a finite `x` back.
    pub fn exp2_minus_one(&mut self, x: Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[x]) {
            return nan;
        }
        if !x.is_ordinary() {
            return if x.is_infinite() && x.negative { -Float::ONE } else { x };
        }
        self.note_denormals(&[x]);
        self.raised |= Exceptions::INEXACT;
        match x.compare_magnitude(Float::ONE) {
            std::cmp::Ordering::Less => factorial_series(x * LN_2, x * LN_2, |index| index + 1),
            std::cmp::Ordering::Equal if x.negative => x.scaled(-1),
            _ => x,
        }
    }

    /// `y * log2(x)`.
    pub fn scaled_log2(&mut self, y: Float, x: Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[y, x]) {
            return nan;
        }
        if x.negative && !x.is_zero() {
            return self.invalid();
        }
        if x.is_zero() && y.is_ordinary() {
            self.raised |= Exceptions::DIVIDE_BY_ZERO;
            return Float::infinity(!y.negative);
        }
        let logarithm = log2(x);
        self.multiply_logarithm(y, x, if logarithm.is_zero() { Float::zero(false) } else { logarithm })
    }

    /// `y * log2(1 + x)`. It is defined for small `x`; from -1 down, processors give a finite `x` back.
    pub fn scaled_log2_of_one_plus(&mut self, y: Float, x: Float) -> Float {
        if let Some(nan) = self.propagate_nan(&[y, x]) {
            return nan;
        }
        let logarithm = match () {
            () if x.is_infinite() && x.negative => return self.invalid(),
            () if !x.is_ordinary() => x,
            () if x.exponent < -1 => log2_near_one(x),
            () if !x.negative || x.exponent < 0 => log2(Float::ONE + x),
            () if y.is_ordinary() => {
                self.note_denormals(&[y]);
                self.raised |= Exceptions::INEXACT;
                return x;
            }
            () => x,
        };
        self.multiply_logarithm(y, x, logarithm)
    }

    fn multiply_logarithm(&mut self, y: Float, x: Float, logarithm: Float) -> Float {
        let product = self.multiply(y, logarithm);
        self.note_denormals(&[x]);
        self.irrational(product)
    }

    /// Reports a result as inexact, even if its approximation happens to need no rounding.
    fn irrational(&mut self, value: Float) -> Float {
        if value.is_ordinary() {
            self.raised |= Exceptions::INEXACT;
        }
        value
    }
}
