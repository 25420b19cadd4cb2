//! Signals: what is pending and blocked, which thread takes each, and the frames that handlers run on.
//!
//! Signals within a process never touch the host. Those between processes are the host's, and come in through the
//! [`Receiver`](crate::host::linux::signals::Receiver), or through the
//! [`Mailbox`](crate::host::linux::Mailbox) of a guest that shares its host process.

mod delivery;
mod frame;
mod info;
mod state;
mod timers;

pub use delivery::{AlternateStack, ThreadSignals};
pub use frame::StackDescription;
pub use info::{INFO_SIZE, Info, Signal, SignalSet};
pub use state::{Action, Signals};
pub use timers::{Notification, Schedule, TimeBase, Timer, TimerId, Timers};
