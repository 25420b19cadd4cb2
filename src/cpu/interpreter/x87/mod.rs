//! The x87 instructions.
//!
//! An unmasked exception does not fault the instruction that raises it. It stays pending in the status word, and the
//! next x87 or MMX instruction that waits faults instead.

mod arithmetic;
mod compare;
mod control;
mod step;
mod transfer;

use iced_x86::Instruction;

use super::Handler;

pub fn select(instruction: &Instruction) -> Option<Handler> {
    let mnemonic = instruction.mnemonic();
    transfer::select(instruction)
        .or_else(|| arithmetic::select(mnemonic))
        .or_else(|| compare::select(mnemonic))
        .or_else(|| control::select(mnemonic))
}
