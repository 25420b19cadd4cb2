//! One-time initialization. The low two bits of an `INIT_ONCE` are its state, and the rest the initializer's result.

use super::address::{wait_for_owner, wake};
use super::slim::initialize;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, Result, Success, Task, exports};
use crate::windows::codes::Status;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    InitOnceBeginInitialize = begin_initialize;
    InitOnceComplete = complete;
    InitOnceExecuteOnce = execute_once;
    InitOnceInitialize = initialize;
};

const STATE: u64 = 3;
const FRESH: u64 = 0;
const RUNNING: u64 = 1;
const DONE: u64 = 2;
/// Several threads may be initializing, and the first to complete wins.
const RACING: u64 = 3;

const INIT_ONCE_CHECK_ONLY: u32 = 1;
const INIT_ONCE_ASYNC: u32 = 2;
const INIT_ONCE_INIT_FAILED: u32 = 4;

fn replace(thread: &Thread, once: Ptr<Word>, expected: u64, new: u64) -> Result<u64> {
    let size = thread.width().bytes() as usize;
    Ok(thread.memory().compare_exchange(once.address(), size, expected.into(), new.into())? as u64)
}

fn in_progress(flags: u32) -> u64 {
    if flags & INIT_ONCE_ASYNC != 0 { RACING } else { RUNNING }
}

/// Returns whether the caller has to initialize.
fn begin(thread: &mut Thread, once: Ptr<Word>, flags: u32, context: Ptr<Word>) -> Result<bool> {
    let only_checks = flags & INIT_ONCE_CHECK_ONLY != 0;
    loop {
        let value = replace(thread, once, FRESH, if only_checks { FRESH } else { in_progress(flags) })?;
        match value & STATE {
            DONE => return Ok(context.write_optional(thread.memory(), Word(value & !STATE)).map(|()| false)?),
            _ if only_checks => return Err(Status::UNSUCCESSFUL.into()),
            FRESH => return Ok(true),
            state if state != in_progress(flags) => return Err(Status::INVALID_PARAMETER.into()),
            RACING => return Ok(true),
            _ => wait_for_owner(thread, once.address(), value as u32)?,
        }
    }
}

fn begin_initialize(
    thread: &mut Thread,
    once: Ptr<Word>,
    flags: u32,
    pending: Ptr<u32>,
    context: Ptr<Word>,
) -> Result<Success> {
    let must_initialize = begin(thread, once, flags, context)?;
    pending.write(thread.memory(), must_initialize.into())?;
    Ok(Success)
}

fn complete(thread: &mut Thread, once: Ptr<Word>, flags: u32, context: Word) -> Result<Success> {
    let failed = flags & INIT_ONCE_INIT_FAILED != 0;
    if context.0 & STATE != 0 || failed && (context.0 != 0 || flags & INIT_ONCE_ASYNC != 0) {
        return Err(Status::INVALID_PARAMETER.into());
    }
    match replace(thread, once, in_progress(flags), if failed { FRESH } else { context.0 | DONE })? {
        before if before == in_progress(flags) => wake(thread, once.address(), true),
        RUNNING | RACING => return Err(Status::INVALID_PARAMETER.into()),
        _ => return Err(Status::UNSUCCESSFUL.into()),
    }
    Ok(Success)
}

async fn execute_once(
    task: &mut Task,
    once: Ptr<Word>,
    function: Ptr,
    parameter: Word,
    context: Ptr<Word>,
) -> Result<bool> {
    if !begin(task, once, 0, context)? {
        return Ok(true);
    }
    if task.call(function.address(), &[once.address(), parameter.0, context.address()]).await? as u32 == 0 {
        return complete(task, once, INIT_ONCE_INIT_FAILED, Word(0)).map(|_| false);
    }
    let result = context.read_optional(task.memory())?.unwrap_or_default();
    complete(task, once, 0, Word(result.0 & !STATE)).map(|_| true)
}
