//! The AES round instructions, after FIPS 197. A block holds the state column by column.

use iced_x86::Mnemonic;

use super::lanes::Vector;
use crate::cpu::interpreter::{Handler, Op};

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Aesenc | Vaesenc => kernel!(|state, key, _| add_key(mix(substitute_and_shift(state)), key)),
        Aesenclast | Vaesenclast => kernel!(|state, key, _| add_key(substitute_and_shift(state), key)),
        Aesdec | Vaesdec => kernel!(|state, key, _| add_key(unmix(unsubstitute_and_unshift(state)), key)),
        Aesdeclast | Vaesdeclast => kernel!(|state, key, _| add_key(unsubstitute_and_unshift(state), key)),
        Aesimc | Vaesimc => kernel!(|_, key, _| unmix(key)),
        Aeskeygenassist | Vaeskeygenassist => kernel!(assist_key_generation),
        _ => return None,
    })
}

/// Multiplies each of four bytes by x in the AES field.
const fn double(bytes: u32) -> u32 {
    const REDUCTION: u32 = 0x1b;
    (bytes & 0x7f7f_7f7f) << 1 ^ ((bytes >> 7 & 0x0101_0101) * REDUCTION)
}

/// An affine map of each byte's inverse in the field.
static SUBSTITUTION: [u8; 256] = {
    const AFFINE_CONSTANT: u8 = 0x63;
    // x + 1 generates the field, so the inverse of its nth power is its (255 - n)th.
    let mut powers = [1u8; 256];
    let mut n = 1;
    while n < 256 {
        powers[n] = powers[n - 1] ^ double(powers[n - 1] as u32) as u8;
        n += 1;
    }
    let mut table = [AFFINE_CONSTANT; 256];
    n = 0;
    while n < 255 {
        let inverse = powers[255 - n];
        table[powers[n] as usize] ^=
            inverse ^ inverse.rotate_left(1) ^ inverse.rotate_left(2) ^ inverse.rotate_left(3) ^ inverse.rotate_left(4);
        n += 1;
    }
    table
};

static INVERSE_SUBSTITUTION: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        table[SUBSTITUTION[byte] as usize] = byte as u8;
        byte += 1;
    }
    table
};

/// Substitutes every byte, and rotates row `r` left by `r * columns`.
fn substitute_rotated(state: Vector, table: &[u8; 256], columns: usize) -> Vector {
    let byte = |at: usize| table[usize::from(state.get::<u8>((at + 4 * columns * (at % 4)) % 16))];
    Vector::scalar(u128::from_le_bytes(std::array::from_fn(byte)))
}

fn substitute_and_shift(state: Vector) -> Vector {
    substitute_rotated(state, &SUBSTITUTION, 1)
}

fn unsubstitute_and_unshift(state: Vector) -> Vector {
    substitute_rotated(state, &INVERSE_SUBSTITUTION, 3)
}

fn mix(state: Vector) -> Vector {
    state.map(|column: u32| {
        let next = column.rotate_right(8);
        double(column ^ next) ^ next ^ column.rotate_right(16) ^ column.rotate_right(24)
    })
}

/// The inverse polynomial is the forward one times 4x^2 + 5.
fn unmix(state: Vector) -> Vector {
    mix(state.map(|column: u32| column ^ double(double(column ^ column.rotate_right(16)))))
}

fn add_key(state: Vector, key: Vector) -> Vector {
    state.zip(key, |state: u64, key| state ^ key)
}

fn assist_key_generation(_: Vector, key: Vector, op: &Op) -> Vector {
    let substituted = substitute_rotated(key, &SUBSTITUTION, 0);
    Vector::from_fn(|lane| {
        let word: u32 = substituted.get(lane | 1);
        if lane % 2 == 0 { word } else { word.rotate_right(8) ^ op.field(0, 8) as u32 }
    })
}
