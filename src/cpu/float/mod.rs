//! IEEE 754 arithmetic as x86 processors do it, in software.
//!
//! Every format is decoded to one unpacked [`Float`] with a 128-bit significand. An operation gives a result that is
//! exact, or whose lowest bit records that something was lost, and one routine rounds that to the target format. An
//! [`Environment`] carries the modes of MXCSR or the x87 control word in, and the exceptions out.

mod arithmetic;
mod environment;
mod format;
mod rounding;
mod sse;
pub mod stack;
#[cfg(test)]
mod tests;
mod transcendental;
mod value;

pub use environment::{Environment, Exceptions, Rounding};
pub use format::Format;
pub use sse::{Operation, Real, Sse};
pub use transcendental::constant;
pub use value::{Class, Float};

/// The 80-bit encoding of a double. Exact, except that a signalling NaN becomes quiet.
pub fn f64_to_extended(value: f64) -> u128 {
    Environment::default().convert(value.to_bits().into(), Format::DOUBLE, Format::EXTENDED)
}

/// The double nearest to an 80-bit value.
pub fn extended_to_f64(bits: u128) -> f64 {
    f64::from_bits(Environment::default().convert(bits, Format::EXTENDED, Format::DOUBLE) as u64)
}
