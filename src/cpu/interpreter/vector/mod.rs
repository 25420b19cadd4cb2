//! The vector instructions.

mod form;

pub use form::Form;
use iced_x86::Instruction;

use super::Handler;

pub fn select(_instruction: &Instruction) -> Option<Handler> {
    None
}
