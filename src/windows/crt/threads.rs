//! Threads and processes by the runtime's names.

use super::CRT;
use super::errors::{Posix, require};
use crate::memory::Ptr;
use crate::windows::api::{Family, Result, Task, exports};
use crate::windows::object::{Handle, SecurityAttributes};
use crate::windows::thread::{self, Start, exit_thread};
use crate::windows::{Thread, sync};

pub const FAMILY: Family = exports! { cdecl in CRT:
    _beginthread = begin, partial("the handle stays open after the thread ends");
    _beginthreadex = begin_extended;
    _endthread = end;
    _endthreadex = end_with_code;
    __threadid = thread_id;
    _getpid = process_id;
    _sleep = sleep;
};

/// The per-thread data is made on first use, so a thread needs no preparation and can start at `function`.
fn begin_extended(
    thread: &mut Thread,
    security: Ptr<SecurityAttributes>,
    stack_size: u32,
    function: Ptr,
    argument: Ptr,
    flags: u32,
    id: Ptr<u32>,
) -> Result<Posix<Handle, 0>> {
    const CREATE_SUSPENDED: u32 = 4;
    require(thread, !function.is_null())?;
    let (function, argument, inherit) = (function.address(), argument.address(), security.inherits(thread.memory())?);
    let started = thread::spawn(thread, Start { function, argument, stack_size: stack_size.into(), suspended: true })?;
    id.write_optional(thread.memory(), started.id)?;
    let handle = thread.process.handles().insert(started.clone(), inherit)?;
    if flags & CREATE_SUSPENDED == 0 {
        started.resume();
    }
    Ok(Posix(handle))
}

fn begin(thread: &mut Thread, function: Ptr, stack_size: u32, argument: Ptr) -> Result<Posix<Handle>> {
    Ok(Posix(begin_extended(thread, Ptr::NULL, stack_size, function, argument, 0, Ptr::NULL)?.0))
}

async fn end(task: &mut Task) -> Result<()> {
    end_with_code(task, 0).await
}

async fn end_with_code(task: &mut Task, code: u32) -> Result<()> {
    exit_thread(task, code).await
}

fn thread_id(thread: &mut Thread) -> Result<u32> {
    Ok(thread.handle.id())
}

fn process_id(thread: &mut Thread) -> Result<u32> {
    Ok(thread.process.id)
}

pub fn sleep(thread: &mut Thread, milliseconds: u32) -> Result<()> {
    let deadline = sync::deadline(thread, milliseconds.max(1));
    sync::wait_for(thread, &[], false, deadline, false).map(drop)
}
