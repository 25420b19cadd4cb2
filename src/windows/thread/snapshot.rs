//! Process snapshots, as far as programs use them to find their parent.

use std::sync::Arc;

use super::{ProcessObject, STILL_ACTIVE};
use crate::guest_struct;
use crate::memory::{Ptr, Value, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, Result, exports};
use crate::windows::codes::Error;
use crate::windows::object::{Handle, Object};

const BASICS: &str = "holds only the exit code and the ids";

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    PssCaptureSnapshot = capture, partial(BASICS);
    PssFreeSnapshot = free;
    PssQuerySnapshot = query, partial(BASICS);
};

guest_struct! {
    /// The start of `PSS_PROCESS_INFORMATION`.
    struct Snapshot { exit_code: u32, peb: Word, affinity: Word, priority: u32, id: u32, parent_id: u32 }
}

impl Object for Snapshot {
    fn type_name(&self) -> &'static str {
        "Snapshot"
    }
}

fn capture(thread: &mut Thread, process: Handle, flags: u32, _context: u32, result: Ptr<Handle>) -> Result<Error> {
    if flags != 0 {
        return Err(Error::NOT_SUPPORTED.into());
    }
    let process = thread.object::<ProcessObject>(process)?;
    let (exit_code, parent_id) = (process.exit_code().unwrap_or(STILL_ACTIVE), process.parent_id());
    let snapshot = Snapshot { exit_code, id: process.id, parent_id, ..Default::default() };
    result.write(thread.memory(), thread.process.handles().insert(Arc::new(snapshot), false)?)?;
    Ok(Error::SUCCESS)
}

fn query(thread: &mut Thread, snapshot: Handle, class: u32, buffer: Ptr<Snapshot>, size: u32) -> Result<Error> {
    const PROCESS_INFORMATION: u32 = 0;
    let snapshot = thread.object::<Snapshot>(snapshot)?;
    if class != PROCESS_INFORMATION {
        return Err(Error::NOT_FOUND.into());
    }
    if u64::from(size) < Snapshot::size(thread.width()) {
        return Err(Error::BAD_LENGTH.into());
    }
    thread.memory().fill(buffer.address(), 0, size.into())?;
    buffer.write(thread.memory(), Snapshot::clone(&snapshot))?;
    Ok(Error::SUCCESS)
}

fn free(thread: &mut Thread, _process: Handle, snapshot: Handle) -> Result<Error> {
    thread.object::<Snapshot>(snapshot)?;
    thread.process.handles().close(snapshot).map(|()| Error::SUCCESS)
}
