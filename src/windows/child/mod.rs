//! Starting other programs, and controlling groups of them.
//!
//! A child is one more emulated process in the same host process, of either width, with host threads of its own. It
//! shares its parent's view of files, limits and console.

mod attributes;
mod control_event;
mod create;
mod host_signals;
mod job;
mod program;

pub use control_event::{set_control_handler, wait_for_interrupted};
pub use create::{Spawn, Spawned, spawn};
pub use host_signals::listen as listen_for_host_signals;

use super::api::{Family, Result};
use super::object::Handle;
use super::thread::{ProcessObject, STILL_ACTIVE};
use super::{Process, Thread, io, sync};

pub const FAMILIES: &[Family] =
    &[attributes::FAMILY, control_event::FAMILY, create::FAMILY, create::ADVAPI, job::FAMILY, program::FAMILY];

/// `STILL_ACTIVE` while it runs.
pub fn exit_code(process: &Process, child: Handle) -> Result<u32> {
    Ok(io::object::<ProcessObject>(process, child)?.exit_code().unwrap_or(STILL_ACTIVE))
}

/// Waits for a child, closes its handle, and returns its exit code.
pub fn reap(thread: &mut Thread, child: Handle) -> Result<u32> {
    sync::wait_for(thread, &[thread.any_object(child)?], false, None, false)?;
    let code = exit_code(&thread.process, child)?;
    thread.process.handles().close(child).map(|_| code)
}
