//! The SHA-1 and SHA-256 round and message instructions, after FIPS 180.
//!
//! Working variables, and the message words of SHA-1, lie in a register with the first in the highest lane.

use iced_x86::Mnemonic;

use super::lanes::Vector;
use crate::cpu::interpreter::{Handler, Op};

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Sha1rnds4 => kernel!(sha1_rounds),
        Sha1nexte => kernel!(|a, b, _| b.with(3, b.get::<u32>(3).wrapping_add(a.get::<u32>(3).rotate_left(30)))),
        Sha1msg1 => kernel!(sha1_start_message),
        Sha1msg2 => kernel!(sha1_finish_message),
        Sha256rnds2 => |context, op| {
            let message = context.vector(0);
            context.compute(op, |cdgh, abef, _| sha256_rounds(cdgh, abef, message))
        },
        Sha256msg1 => kernel!(sha256_start_message),
        Sha256msg2 => kernel!(sha256_finish_message),
        _ => return None,
    })
}

fn descending(vector: Vector) -> [u32; 4] {
    std::array::from_fn(|at| vector.get(3 - at))
}

fn from_descending(words: [u32; 4]) -> Vector {
    Vector::from_fn(|lane| words[3 - lane % 4])
}

fn sum<const N: usize>(terms: [u32; N]) -> u32 {
    terms.into_iter().fold(0, u32::wrapping_add)
}

fn choose(x: u32, y: u32, z: u32) -> u32 {
    x & y | !x & z
}

fn majority(x: u32, y: u32, z: u32) -> u32 {
    x & y | x & z | y & z
}

fn parity(x: u32, y: u32, z: u32) -> u32 {
    x ^ y ^ z
}

fn sha1_rounds(state: Vector, message: Vector, op: &Op) -> Vector {
    const CONSTANTS: [u32; 4] = [0x5a82_7999, 0x6ed9_eba1, 0x8f1b_bcdc, 0xca62_c1d6];
    let stage = op.field(0, 2);
    let function = [choose, parity, majority, parity][stage];
    // E arrives already added to the first message word.
    let ([mut a, mut b, mut c, mut d], mut e) = (descending(state), 0);
    for word in descending(message) {
        (a, b, c, d, e) =
            (sum([function(b, c, d), a.rotate_left(5), word, e, CONSTANTS[stage]]), a, b.rotate_left(30), c, d);
    }
    from_descending([a, b, c, d])
}

fn sha1_start_message(first: Vector, next: Vector, _: &Op) -> Vector {
    let ([w0, w1, w2, w3], [w4, w5, ..]) = (descending(first), descending(next));
    from_descending([w0 ^ w2, w1 ^ w3, w2 ^ w4, w3 ^ w5])
}

fn sha1_finish_message(partial: Vector, last: Vector, _: &Op) -> Vector {
    let ([p0, p1, p2, p3], [_, w13, w14, w15]) = (descending(partial), descending(last));
    let w16 = (p0 ^ w13).rotate_left(1);
    from_descending([w16, (p1 ^ w14).rotate_left(1), (p2 ^ w15).rotate_left(1), (p3 ^ w16).rotate_left(1)])
}

fn sha256_rounds(cdgh: Vector, abef: Vector, message: Vector) -> Vector {
    let ([mut a, mut b, mut e, mut f], [mut c, mut d, mut g, mut h]) = (descending(abef), descending(cdgh));
    for round in 0..2 {
        let t1 =
            sum([choose(e, f, g), e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25), message.get(round), h]);
        let t2 = sum([majority(a, b, c), a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22)]);
        (a, b, c, d, e, f, g, h) = (sum([t1, t2]), a, b, c, sum([t1, d]), e, f, g);
    }
    from_descending([a, b, e, f])
}

fn sha256_start_message(first: Vector, next: Vector, _: &Op) -> Vector {
    let words = first.with(4, next.get::<u32>(0));
    let sigma0 = |word: u32| word.rotate_right(7) ^ word.rotate_right(18) ^ word >> 3;
    Vector::from_fn(|lane| sum([words.get(lane), sigma0(words.get(lane + 1))]))
}

fn sha256_finish_message(partial: Vector, last: Vector, _: &Op) -> Vector {
    let sigma1 = |word: u32| word.rotate_right(17) ^ word.rotate_right(19) ^ word >> 10;
    let word = |lane, two_before| sum([partial.get(lane), sigma1(two_before)]);
    let (w16, w17) = (word(0, last.get(2)), word(1, last.get(3)));
    from_descending([word(3, w17), word(2, w16), w17, w16])
}
