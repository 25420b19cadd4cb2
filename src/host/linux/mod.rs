//! What Linux guests need from a Linux host beyond what rustix offers safely.

pub mod calls;
mod shared;
pub mod signals;

pub use shared::SharedWords;
