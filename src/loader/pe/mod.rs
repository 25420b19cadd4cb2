//! Loading a Windows program.

pub mod layout;
