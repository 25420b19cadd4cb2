//! One debugger core behind three front ends: scripts ([`Console`]), gdb and a terminal UI.
//!
//! The guest runs deterministically on host threads of its own, and `recorder` writes down in a `journal` everything
//! that happens to it apart from its own instructions. That *live* process only ever goes forwards, and waits at the
//! *frontier*. The past is a second address space, which `replay` rebuilds from a checkpoint and runs up to any
//! moment with the journal standing in for the system, so no output or file write is ever repeated. Both ask the same
//! `lookout` where to stop.

mod breakpoint;
mod commands;
mod debugger;
mod describe;
mod expression;
pub mod gdb;
mod journal;
mod lookout;
mod recorder;
mod registers;
mod replay;
pub mod ui;
mod view;

pub use breakpoint::{Breakpoint, Trigger};
pub use commands::Console;
pub use debugger::Debugger;
pub use journal::{Note, Time};
pub use lookout::{Goal, Reason};
pub use view::View;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command cannot be done as asked. The message says why.
    #[error("{0}")]
    Refused(String),
    #[error("cannot rebuild the past: {0}")]
    Replay(String),
}

impl From<crate::memory::MapError> for Error {
    fn from(error: crate::memory::MapError) -> Self {
        Self::Replay(error.to_string())
    }
}

fn refuse<T>(message: impl Into<String>) -> Result<T, Error> {
    Err(Error::Refused(message.into()))
}
