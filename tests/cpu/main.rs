//! The processor, tested against the host's and engine against engine.
//!
//! `PREMAIN_CPU_CASES` and `PREMAIN_CPU_PROGRAMS` set how many single instructions and random programs run,
//! `PREMAIN_CPU_SEED` their seed, and `PREMAIN_CPU_ONLY` the prefixes, with commas between, of the iced-x86 `Code`
//! names to keep.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod behaviour;
mod compare;
mod coverage;
mod determinism;
mod differential;
mod encode;
mod guest;
mod native;
mod operands;
mod sequences;
mod state;
mod values;
