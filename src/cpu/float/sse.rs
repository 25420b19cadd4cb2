//! Single- and double-precision operations under MXCSR, on the host's own arithmetic where that gives the same.
//!
//! Rust's `f32` and `f64` round to nearest and report nothing. That is the whole story when the guest also rounds to
//! nearest, its inexact flag is already set and masked, and operands and result are clear of the special values and
//! of both ends of the range. Nearly all arithmetic is like that; the rest is done in software.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::environment::{MXCSR_MASKS_SHIFT, MXCSR_ROUNDING_SHIFT};
use super::{Environment, Exceptions, Float, Format, Rounding};

/// `f32` or `f64`.
pub trait Real:
    Copy
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const FORMAT: Format;
    const ZERO: Self;
    fn bits(self) -> u128;
    fn with_bits(bits: u128) -> Self;
    fn widen(self) -> f64;
    fn narrow(value: f64) -> Self;
    fn root(self) -> Self;
    fn fused(self, factor: Self, addend: Self) -> Self;
    /// Normal, and not the smallest normal number, which a result that underflowed can round to.
    fn is_safely_normal(self) -> bool;

    /// Whether this raises nothing as an operand, and means the same with denormals-are-zero.
    #[inline(always)]
    fn is_plain(self) -> bool {
        self.is_safely_normal() || self == Self::ZERO
    }
}

macro_rules! real {
    ($real:ty, $bits:ty, $format:expr) => {
        impl Real for $real {
            const FORMAT: Format = $format;
            const ZERO: Self = 0.0;

            #[inline(always)]
            fn bits(self) -> u128 {
                self.to_bits().into()
            }

            #[inline(always)]
            fn with_bits(bits: u128) -> Self {
                Self::from_bits(bits as $bits)
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn root(self) -> Self {
                self.sqrt()
            }

            #[inline(always)]
            fn fused(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }

            #[inline(always)]
            fn is_safely_normal(self) -> bool {
                self.abs() > Self::MIN_POSITIVE && self.is_finite()
            }
        }
    };
}

real!(f32, u32, Format::SINGLE);
real!(f64, u64, Format::DOUBLE);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Environment {
    #[inline]
    pub fn apply(&mut self, operation: Operation, a: Float, b: Float) -> Float {
        match operation {
            Operation::Add => self.add(a, b),
            Operation::Subtract => self.subtract(a, b),
            Operation::Multiply => self.multiply(a, b),
            Operation::Divide => self.divide(a, b),
        }
    }
}

/// The arithmetic of one SSE or AVX instruction.
#[derive(Clone, Copy, Debug)]
pub struct Sse {
    mxcsr: u32,
    raised: Exceptions,
}

impl Sse {
    #[inline(always)]
    pub fn new(mxcsr: u32) -> Self {
        Self { mxcsr, raised: Exceptions::empty() }
    }

    /// Adds what was raised to `mxcsr`. Returns whether all of it was masked, so that the results may be stored.
    #[inline(always)]
    pub fn report(self, mxcsr: &mut u32) -> bool {
        if self.raised.is_empty() {
            return true;
        }
        let unmasked = self.raised - Environment::sse(self.mxcsr).masked;
        let early = unmasked.intersects(Exceptions::OF_OPERANDS);
        *mxcsr |= u32::from(if early { self.raised & Exceptions::OF_OPERANDS } else { self.raised }.bits());
        unmasked.is_empty()
    }

    /// Computes in software.
    #[inline(never)]
    pub fn soft<R>(&mut self, compute: impl FnOnce(&mut Environment) -> R) -> R {
        let mut environment = Environment::sse(self.mxcsr);
        let result = compute(&mut environment);
        self.raised |= environment.raised;
        result
    }

    #[inline(always)]
    fn soft_real<T: Real, const N: usize>(
        &mut self,
        operands: [T; N],
        compute: impl FnOnce(&mut Environment, [Float; N]) -> Float,
    ) -> T {
        self.soft(move |environment| {
            let operands = operands.map(|operand| environment.operand(T::FORMAT, operand.bits()));
            let value = compute(environment, operands);
            T::with_bits(environment.result(T::FORMAT, value))
        })
    }

    /// Whether the guest rounds as the host does, and cannot tell an exact result from an inexact one.
    #[inline(always)]
    fn rounds_silently(&self) -> bool {
        const INEXACT: u32 = Exceptions::INEXACT.bits() as u32;
        const SET_AND_MASKED: u32 = INEXACT | INEXACT << MXCSR_MASKS_SHIFT;
        self.mxcsr & (3 << MXCSR_ROUNDING_SHIFT | SET_AND_MASKED) == SET_AND_MASKED
    }

    #[inline(always)]
    pub fn apply<T: Real>(&mut self, operation: Operation, a: T, b: T) -> T {
        if self.rounds_silently() && a.is_plain() && b.is_plain() {
            // A sum is zero only when it is exactly so; a product or a quotient may have underflowed.
            let (result, zero_is_exact) = match operation {
                Operation::Add => (a + b, true),
                Operation::Subtract => (a - b, true),
                Operation::Multiply => (a * b, a == T::ZERO || b == T::ZERO),
                Operation::Divide => (a / b, a == T::ZERO),
            };
            if result.is_safely_normal() || result == T::ZERO && zero_is_exact {
                return result;
            }
        }
        self.soft_real([a, b], move |environment, [a, b]| environment.apply(operation, a, b))
    }

    #[inline(always)]
    pub fn square_root<T: Real>(&mut self, value: T) -> T {
        if self.rounds_silently() && value.is_plain() && value >= T::ZERO {
            return value.root();
        }
        self.soft_real([value], |environment, [value]| environment.square_root(value))
    }

    /// `±(a * b) ± c` with one rounding.
    #[inline(always)]
    pub fn multiply_add<T: Real>(&mut self, [a, b, c]: [T; 3], negate_product: bool, negate_addend: bool) -> T {
        fn negate_if<N: Neg<Output = N>>(negate: bool, value: N) -> N {
            if negate { -value } else { value }
        }
        if self.rounds_silently() && a.is_plain() && b.is_plain() && c.is_plain() {
            let result = negate_if(negate_product, a).fused(b, negate_if(negate_addend, c));
            if result.is_safely_normal() || a == T::ZERO || b == T::ZERO {
                return result;
            }
        }
        self.soft_real([a, b, c], move |environment, [a, b, c]| {
            environment.multiply_add(negate_if(negate_product, a), b, negate_if(negate_addend, c))
        })
    }

    #[inline(always)]
    pub fn compare<T: Real>(&mut self, a: T, b: T, signalling: bool) -> Option<Ordering> {
        if a.is_plain() && b.is_plain() {
            return a.partial_cmp(&b);
        }
        self.soft(move |environment| {
            let [a, b] = [a, b].map(|operand| environment.operand(T::FORMAT, operand.bits()));
            environment.compare(a, b, signalling)
        })
    }

    /// The minimum or maximum as x86 defines it: `a` if it compares as `wanted`, else `b`, even if that is a NaN.
    #[inline(always)]
    pub fn extreme<T: Real>(&mut self, wanted: Ordering, a: T, b: T) -> T {
        let chosen = if self.compare(a, b, true) == Some(wanted) { a } else { b };
        if chosen.is_plain() {
            return chosen;
        }
        T::with_bits(T::FORMAT.encode(Environment::sse(self.mxcsr).operand(T::FORMAT, chosen.bits())))
    }

    /// Rounds to a whole number, in the given direction or else that of MXCSR.
    pub fn round<T: Real>(&mut self, value: T, rounding: Option<Rounding>, report_inexact: bool) -> T {
        self.soft_real([value], move |environment, [value]| {
            environment.rounding = rounding.unwrap_or(environment.rounding);
            let whole = environment.round_to_integral(value);
            if !report_inexact {
                environment.raised -= Exceptions::INEXACT;
            }
            whole
        })
    }

    #[inline(always)]
    pub fn convert<From: Real, To: Real>(&mut self, value: From) -> To {
        let result = To::narrow(value.widen());
        let silent = self.rounds_silently() || result.widen() == value.widen();
        if value == From::ZERO || silent && value.is_safely_normal() && result.is_safely_normal() {
            return result;
        }
        self.soft(move |environment| {
            environment.note_denormals(&[environment.operand(From::FORMAT, value.bits())]);
            To::with_bits(environment.convert(value.bits(), From::FORMAT, To::FORMAT))
        })
    }

    #[inline(always)]
    pub fn real_from_integer<T: Real>(&mut self, value: i64) -> T {
        let fits = |format: Format| value.unsigned_abs() >> format.precision == 0;
        if fits(T::FORMAT) || fits(Format::DOUBLE) && self.rounds_silently() {
            return T::narrow(value as f64);
        }
        self.soft_real([], move |_, []| Float::from_integer(value))
    }

    /// Converts to a signed integer of `bytes` bytes.
    #[inline(always)]
    pub fn integer_from_real<T: Real>(&mut self, value: T, bytes: usize, truncate: bool) -> i64 {
        let (wide, limit) = (value.widen(), (1u64 << (8 * bytes - 1)) as f64);
        if wide.abs() < limit && (wide as i64 as f64 == wide || truncate && value.is_plain() && self.rounds_silently())
        {
            return wide as i64;
        }
        self.soft(move |environment| {
            if truncate {
                environment.rounding = Rounding::TowardZero;
            }
            environment.round_to_signed(environment.operand(T::FORMAT, value.bits()), bytes)
        })
    }
}
