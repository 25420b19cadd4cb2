//! The processor, tested against the host's and engine against engine.
//!
//! `PREMAIN_CPU_CASES` sets how many cases the differential test runs, `PREMAIN_CPU_SEED` its seed, and
//! `PREMAIN_CPU_ONLY` a comma-separated list of prefixes of the iced-x86 `Code` names to keep.

mod compare;
mod coverage;
mod differential;
mod encode;
mod guest;
mod native;
mod operands;
mod state;
mod values;
