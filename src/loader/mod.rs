//! Turns files into a process that is ready to run.

pub mod pe;
