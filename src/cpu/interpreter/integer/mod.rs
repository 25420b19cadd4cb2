//! The general-purpose and system instructions, one family a file.

mod arithmetic;
mod bits;
mod branch;
mod decimal;
mod multiply;
mod segment;
mod shift;
mod stack;
mod string;
mod system;
mod transfer;

use iced_x86::Instruction;
pub use stack::stack_slot;
pub use system::is_hint;

use super::operand::{Any, Imm, Mem, Reg, Source, Target, specialise};
use super::size::Size;
use super::{Context, Flags, Handler, Op};
use crate::cpu::Fault;

/// Computes a result from two operands of one size, and sets flags.
trait Operation: Fn(&mut Flags, Size, u64, u64) -> u64 {}

impl<F: Fn(&mut Flags, Size, u64, u64) -> u64> Operation for F {}

pub fn select(instruction: &Instruction) -> Option<Handler> {
    // Segments come first: they claim their own forms of `mov`, `push`, `pop`, `jmp` and `call`.
    let families = [
        segment::select,
        transfer::select,
        arithmetic::select,
        branch::select,
        stack::select,
        shift::select,
        multiply::select,
        bits::select,
        string::select,
        system::select,
        decimal::select,
    ];
    families.iter().find_map(|select| select(instruction))
}
