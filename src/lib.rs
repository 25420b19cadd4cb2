//! premain runs x86 and x86-64 Windows and Linux programs without their OS, and explains how they load.
//!
//! The modules are layers. Each depends only on those listed before it: `host`, `memory`, `cpu`, `image`, `fs`,
//! `machine`, `loader`, `windows`, `linux`, `process`, `symbols`, `trace`, `debug`, `cli`.

pub mod cli;
pub mod cpu;
pub mod fs;
pub mod host;
pub mod image;
pub mod inspect;
pub mod linux;
pub mod loader;
pub mod machine;
pub mod memory;
pub mod process;
pub mod symbols;
pub mod trace;
pub mod windows;
