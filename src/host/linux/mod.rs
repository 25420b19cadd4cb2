//! What Linux guests need from a Linux host beyond what rustix offers safely.

pub mod calls;
mod mailbox;
mod shared;
pub mod signals;

pub use mailbox::Mailbox;
pub use shared::SharedWords;
