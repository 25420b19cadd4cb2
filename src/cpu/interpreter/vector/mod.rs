//! The vector instructions: MMX, SSE to SSE4.2, AVX, AVX2, FMA, F16C, AES, PCLMULQDQ and SHA.
//!
//! Most are a pure kernel from two 256-bit values to a third. [`Form`] says where those come from and how much of the
//! result is kept, so a kernel is written once for every encoding and register size, and is generic over its lanes.

/// The handler that computes `destination = kernel(first, second, op)`.
macro_rules! kernel {
    ($kernel:expr) => {
        |context, op| context.compute(op, $kernel)
    };
}

mod aes;
mod convert;
mod floating;
mod form;
mod fused;
mod integer;
mod lanes;
mod masked;
mod moves;
mod operands;
mod sha;
mod shuffle;
mod state;
mod strings;

pub use form::Form;
use iced_x86::Instruction;

use super::Handler;

pub fn select(instruction: &Instruction) -> Option<Handler> {
    if !form::has_vector_operand(instruction) {
        return state::select(instruction.mnemonic());
    }
    moves::select(instruction).or_else(|| {
        let families = [
            integer::select,
            shuffle::select,
            floating::select,
            convert::select,
            fused::select,
            masked::select,
            strings::select,
            aes::select,
            sha::select,
        ];
        families.iter().find_map(|select| select(instruction.mnemonic()))
    })
}
