//! Operand values: edge cases mixed with random ones.

use fastrand::Rng;
use iced_x86::MemorySize;

use crate::state::PAGE;

pub fn one_in(rng: &mut Rng, n: u32) -> bool {
    rng.u32(..n) == 0
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Only the low `size` bytes are meant to be used.
pub fn integer(rng: &mut Rng, size: usize) -> u64 {
    let bits = 8 * size as u32;
    let value = match rng.u32(..8) {
        0 => rng.u64(..3),
        1 => rng.u64(..70),
        2 => (1_u64 << (bits - 1)).wrapping_sub(rng.u64(..2)),
        3 => (1_u64 << rng.u32(..bits)).wrapping_sub(rng.u64(..2)),
        4 => rng.u64(..) >> rng.u32(..64),
        _ => rng.u64(..),
    };
    if one_in(rng, 4) { !value } else { value }
}

/// A float of the format with these many exponent and fraction bits.
fn float(rng: &mut Rng, exponent_bits: u32, fraction_bits: u32) -> u128 {
    let (top, full) = ((1_u64 << exponent_bits) - 1, (1_u64 << fraction_bits) - 1);
    let bias = top / 2;
    let exponent = match rng.u32(..12) {
        0 => 0,
        1 => top,
        2 => pick(rng, &[1, 2, top - 1, top - 2, bias / 2, bias + bias / 2]),
        // The limits of the integers and of the narrower floats.
        3 => bias + pick(rng, &[14, 15, 16, 23, 30, 31, 52, 59, 62, 63, 127, 128, 1023, 1024]),
        4 => bias.wrapping_sub(pick(rng, &[14, 15, 24, 25, 53, 64, 126, 127, 149, 150, 1022, 1023, 1074])),
        5 | 6 => rng.u64(..),
        _ => bias + rng.u64(..10) - 4,
    };
    let fraction = match rng.u32(..8) {
        0 | 1 => 0,
        2 => pick(rng, &[1, full, full - 1, full / 2, full / 2 + 1]),
        3 => rng.u64(..) << rng.u32(..fraction_bits),
        4 => full << rng.u32(..fraction_bits),
        _ => rng.u64(..),
    };
    (u128::from(rng.bool()) << exponent_bits | u128::from(exponent & top)) << fraction_bits
        | u128::from(fraction & full)
}

/// An 80-bit float, whose explicit integer bit is now and then the wrong one.
pub fn extended(rng: &mut Rng) -> u128 {
    let packed = float(rng, 15, 63);
    let (head, fraction) = (packed >> 63, packed & (u128::MAX >> 65));
    head << 64 | u128::from((head & 0x7fff != 0) != one_in(rng, 40)) << 63 | fraction
}

#[derive(Clone, Copy, PartialEq)]
enum Element {
    Integer(usize),
    Float(usize),
    /// Few distinct bytes, so that strings match and end.
    Text,
}

impl Element {
    const ALL: [Self; 9] = {
        use Element::*;
        [Integer(1), Integer(2), Integer(4), Integer(8), Float(2), Float(4), Float(8), Float(10), Text]
    };

    fn append(self, rng: &mut Rng, pool: &mut Vec<u8>) {
        let (value, size) = match self {
            Self::Integer(size) => (integer(rng, size).into(), size),
            Self::Float(2) => (float(rng, 5, 10), 2),
            Self::Float(4) => (float(rng, 8, 23), 4),
            Self::Float(8) => (float(rng, 11, 52), 8),
            Self::Float(_) => (extended(rng), 16),
            Self::Text => (pick(rng, &[0x6161, 0x6161, 0x6161, 0x6261, 0x6261, 0x8062, 0x7fff, 0x0061, 0]), 2),
        };
        pool.extend(&value.to_le_bytes()[..size]);
    }
}

/// A long run of values of each type, from which cases cut their registers and memory.
pub struct Pools(Vec<(Element, Vec<u8>)>);

impl Pools {
    pub fn new(rng: &mut Rng) -> Self {
        let pool = |element: Element| {
            let mut bytes = Vec::new();
            while bytes.len() < 64 * PAGE {
                element.append(rng, &mut bytes);
            }
            (element, bytes)
        };
        Self(Element::ALL.map(pool).into())
    }

    /// Usually the pool for an instruction with this type of operand.
    pub fn choose(&self, rng: &mut Rng, operand: MemorySize) -> &[u8] {
        use MemorySize::*;
        let element = match operand.element_type() {
            Float16 | Float32 | Float64 | Float80 => Element::Float(operand.element_size()),
            _ => Element::Integer(operand.element_size()),
        };
        let fitting = self.0.iter().find(|(kind, _)| *kind == element).filter(|_| !one_in(rng, 3));
        &fitting.unwrap_or_else(|| &self.0[rng.usize(..self.0.len())]).1
    }
}

/// Fills `bytes` from a pool, so that an element starts at `offset`.
pub fn fill(rng: &mut Rng, pool: &[u8], bytes: &mut [u8], offset: usize) {
    let start = 16 * rng.usize(1..(pool.len() - bytes.len()) / 16) - offset % 16;
    bytes.copy_from_slice(&pool[start..][..bytes.len()]);
}
