//! premain runs x86 and x86-64 Windows and Linux programs without their OS, and explains how they load.
//!
//! A [`Program`] says what to run and what it may reach. Run it to its end:
//!
//! ```
//! let output = premain::Program::new("fixtures/common/mingw64/hello.exe").output()?;
//! assert_eq!(output.stdout, b"Hello, world!\r\n");
//! assert_eq!(output.stop.exit_status(), 0);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Or start a [`Process`], to pause it, look inside, hook its calls and call into it:
//!
//! ```
//! use premain::{Action, Hooks, Phase, Process, Program};
//!
//! let hooks = Hooks::new().function("puts", |guest| {
//!     let text = guest.argument(0).and_then(|address| guest.read_string(address));
//!     println!("the program would print {text:?}");
//!     Action::Return(0)
//! });
//! let mut process = Process::start(&Program::new("fixtures/common/msvc32/hello.exe"), hooks)?;
//! process.run_to_phase(Phase::Main)?;
//! println!("main is at {:#x}", process.cpu.rip);
//! assert_eq!(process.finish()?.stdout, b"");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Any number of guests can run at once, on any threads. The API is what this page lists: the hidden modules are the
//! implementation, and change without notice.
#![allow(rustdoc::private_intra_doc_links, reason = "the hidden modules are read in the source")]

// The modules are layers. Each depends only on those before it: host, memory, cpu, image, fs, machine, loader, windows,
// linux, process, symbols, inspect, trace, embed, debug, cli.
mod embed;

#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod cpu;
#[doc(hidden)]
pub mod debug;
#[doc(hidden)]
pub mod fs;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod image;
#[doc(hidden)]
pub mod inspect;
#[doc(hidden)]
pub mod linux;
#[doc(hidden)]
pub mod loader;
#[doc(hidden)]
pub mod machine;
#[doc(hidden)]
pub mod memory;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod symbols;
#[doc(hidden)]
pub mod trace;
#[doc(hidden)]
pub mod windows;

#[doc(inline)]
pub use crate::{
    cpu::{Cpu, EngineKind, Fault, reg},
    embed::{Action, Guest, Hooks, Process},
    fs::Mount,
    machine::{Crash, Limit, LoadError, Missing, Module, Settings, Stop},
    memory::{MapError, PageFault, Width},
    process::{Output, Program},
    trace::{Phase, Record},
};

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
