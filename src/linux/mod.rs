//! The Linux kernel, as far as a program can tell: system calls for x86-64 and i386, signals, threads and processes.
//!
//! A guest thread is a [`Task`](task::Task) on its own host thread. A guest process is a host process: the first is
//! the one that called [`start`], and each `fork` is the host's, so process ids, groups, `wait` and job control are the
//! real ones. `execve` keeps the host process and gives it a new [`Machine`](crate::machine::Machine).
//!
//! Descriptor numbers, paths, memory, signal state and futexes are kept here. No call reaches the host before its
//! descriptors have been looked up, its paths resolved in the file view and its process ids checked.

mod abi;
mod calls;
mod files;
mod process;
mod signal;
mod task;

use std::sync::Arc;

pub use calls::coverage;

use crate::machine::{Launch, Stop, World};
use process::{Process, Successor};

/// Loads the program and runs it on the calling thread until it ends. Its descendants end with it.
pub fn start(world: &Arc<World>, launch: &Launch) -> Stop {
    // A guest that is the host process inherits its signal mask, and from then on keeps its own.
    let blocked = if world.settings.owns_host_process { crate::host::linux::signals::unblock_all() } else { 0 };
    let run = || {
        let program = Successor::first(world, launch, signal::SignalSet(blocked))?;
        let process =
            Process::first(world, launch).map_err(|error| Stop::Host(format!("cannot set up the process: {error}")))?;
        Ok(process::lead(&process, program.load(&process)))
    };
    run().unwrap_or_else(|stop| stop)
}
