//! Reading, writing and flushing, synchronous or overlapped, and waiting for or cancelling what is under way.

use super::context::shared;
use super::file::{Device, File, Transfer};
use super::port::wait_error;
use super::request::{Done, IoStatusBlock, Notice, Overlapped};
use super::{file, flags};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Failure, Family, KERNEL32, NTDLL, Result, Success, Task, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::Handle;
use crate::windows::thread::ThreadObject;
use crate::windows::{Thread, sync, thread};

const NOT_THE_HOSTS: &str = "does not end a wait for the host's pipes or terminal";

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    ReadFile = transfer_file<READ>;
    WriteFile = transfer_file<WRITE>;
    ReadFileEx = transfer_file_ex<READ>;
    WriteFileEx = transfer_file_ex<WRITE>;
    FlushFileBuffers = flush_file_buffers;
    GetOverlappedResult = get_overlapped_result;
    GetOverlappedResultEx = get_overlapped_result_ex;
    CancelIo = cancel_io;
    CancelIoEx = cancel_io_ex;
    CancelSynchronousIo = cancel_synchronous_io, partial(NOT_THE_HOSTS);
};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtReadFile = nt_transfer_file<READ>;
    NtWriteFile = nt_transfer_file<WRITE>;
    NtFlushBuffersFile = nt_flush_buffers_file;
    NtCancelIoFile = nt_cancel_io_file;
    NtCancelIoFileEx = nt_cancel_io_file_ex;
    NtCancelSynchronousIoFile = nt_cancel_synchronous_io, partial(NOT_THE_HOSTS);
};

const READ: bool = false;
const WRITE: bool = true;

fn start<const WRITING: bool>(thread: &mut Thread, file: &File, notice: &Notice, transfer: Transfer) -> Result<Done> {
    /// `FILE_USE_FILE_POINTER_POSITION`
    const AT_POSITION: u64 = -2i64 as u64;
    let transfer = Transfer { offset: transfer.offset.filter(|&offset| offset != AT_POSITION), ..transfer };
    if WRITING { file.start_write(thread, notice, transfer) } else { file.start_read(thread, notice, transfer) }
}

/// Runs a request as the Win32 functions with an optional `OVERLAPPED` and count do.
pub(super) fn win32_request(
    thread: &mut Thread,
    handle: Handle,
    count: Ptr<u32>,
    overlapped: Ptr<Overlapped>,
    start: impl FnOnce(&mut Thread, &File, &Notice, Option<u64>) -> Result<Done>,
) -> Result<Done> {
    count.write_optional(thread.memory(), 0)?;
    let (file, (notice, offset)) = (file(&thread.process, handle)?, Notice::win32(thread, overlapped, Ptr::NULL)?);
    let done = match start(thread, &file, &notice, offset) {
        // Programs then set the event themselves, and expect the result that they wait for to be a success.
        Err(Failure::Status(Status::PIPE_CONNECTED)) => Status::PIPE_CONNECTED.into(),
        Err(Failure::Status(status)) => Done::from(status).report(thread.memory(), overlapped.cast())?.into(),
        done => done?,
    };
    count.write_optional(thread.memory(), done.count as u32)?;
    Ok(done)
}

fn transfer_file<const WRITING: bool>(
    thread: &mut Thread,
    handle: Handle,
    buffer: Ptr,
    length: u32,
    count: Ptr<u32>,
    overlapped: Ptr<Overlapped>,
) -> Result<Success> {
    let done = win32_request(thread, handle, count, overlapped, |thread, file, notice, offset| {
        start::<WRITING>(thread, file, notice, Transfer { buffer, length, offset })
    })?;
    if done.status == Status::END_OF_FILE && overlapped.is_null() { Ok(Success) } else { done.into_win32() }
}

fn transfer_file_ex<const WRITING: bool>(
    thread: &mut Thread,
    handle: Handle,
    buffer: Ptr,
    length: u32,
    overlapped: Ptr<Overlapped>,
    routine: Ptr,
) -> Result<Success> {
    let (file, (notice, offset)) = (file(&thread.process, handle)?, Notice::win32(thread, overlapped, routine)?);
    let status = start::<WRITING>(thread, &file, &notice, Transfer { buffer, length, offset })?.status;
    thread.set_last_error(if status.is_success() { Error::SUCCESS } else { status.into() })?;
    if status.is_error() { Err(status.into()) } else { Ok(Success) }
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn nt_transfer_file<const WRITING: bool>(
    thread: &mut Thread,
    handle: Handle,
    event: Handle,
    routine: Ptr,
    context: Word,
    status_block: Ptr<IoStatusBlock>,
    buffer: Ptr,
    length: u32,
    offset: Ptr<u64>,
    _key: Ptr<u32>,
) -> Result<Status> {
    let (file, notice) = (file(&thread.process, handle)?, Notice::nt(thread, event, routine, context, status_block)?);
    let offset = offset.read_optional(thread.memory())?;
    Ok(start::<WRITING>(thread, &file, &notice, Transfer { buffer, length, offset })?.status)
}

fn flush_file_buffers(thread: &mut Thread, handle: Handle) -> Result<Success> {
    let file = file(&thread.process, handle)?;
    match &file.require(flags::ANY_WRITE)?.device {
        Device::Pipe(end) => file.wait_for(thread, |request| end.flush(request))?.into_win32(),
        _ => file.flush().map(|()| Success),
    }
}

fn nt_flush_buffers_file(thread: &mut Thread, handle: Handle, status_block: Ptr<IoStatusBlock>) -> Result<Status> {
    flush_file_buffers(thread, handle)?;
    Done::ok(0).report(thread.memory(), status_block)
}

pub fn overlapped_result(
    thread: &mut Thread,
    handle: Handle,
    overlapped: Ptr<Overlapped>,
    count: Ptr<u32>,
    timeout: u32,
    alertable: bool,
) -> Result<Success> {
    let before = overlapped.read(thread.memory())?;
    if before.result.status.0 as u32 == Status::PENDING.0 {
        if timeout == 0 {
            return Err(Error::IO_INCOMPLETE.into());
        }
        let awaited = thread.any_object(if before.event == Handle::NULL { handle } else { before.event })?;
        let reason = sync::wait_for(thread, &[awaited], false, sync::deadline(thread, timeout), alertable)?;
        if matches!(reason, Status::TIMEOUT | Status::USER_APC) {
            return Err(wait_error(reason).into());
        }
    }
    // Read after the status was, since the count is written before it.
    let IoStatusBlock { status, information } = overlapped.read(thread.memory())?.result;
    count.write(thread.memory(), information.0 as u32)?;
    let status = Status(status.0 as u32);
    if status.is_success() { Ok(Success) } else { Err(status.into()) }
}

fn get_overlapped_result(
    thread: &mut Thread,
    handle: Handle,
    overlapped: Ptr<Overlapped>,
    count: Ptr<u32>,
    wait: bool,
) -> Result<Success> {
    overlapped_result(thread, handle, overlapped, count, if wait { sync::INFINITE } else { 0 }, false)
}

async fn get_overlapped_result_ex(
    task: &mut Task,
    handle: Handle,
    overlapped: Ptr<Overlapped>,
    count: Ptr<u32>,
    timeout: u32,
    alertable: bool,
) -> Result<Success> {
    let result = overlapped_result(task, handle, overlapped, count, timeout, alertable);
    if matches!(result, Err(Failure::Error(error)) if error == wait_error(Status::USER_APC)) {
        thread::run_apcs(task).await?;
    }
    result
}

fn cancel_io(thread: &mut Thread, handle: Handle) -> Result<Success> {
    file(&thread.process, handle)?.notifier.cancel(|operation| operation.thread_id == thread.handle.id());
    Ok(Success)
}

fn cancel_io_ex(thread: &mut Thread, handle: Handle, request: Ptr<IoStatusBlock>) -> Result<Success> {
    let found = file(&thread.process, handle)?.notifier.cancel(|operation| {
        operation.machine.number == thread.machine.number && (request.is_null() || operation.status_block() == request)
    });
    if found { Ok(Success) } else { Err(Status::NOT_FOUND.into()) }
}

fn cancel_synchronous_io(thread: &mut Thread, target: Handle) -> Result<Success> {
    let id = thread.object::<ThreadObject>(target)?.id;
    let operation = shared(&thread.process).blocked.lock().get(&id).cloned();
    operation.ok_or(Status::NOT_FOUND)?.complete(Status::CANCELLED.into());
    Ok(Success)
}

fn nt_cancel_synchronous_io(thread: &mut Thread, target: Handle, _: Ptr, block: Ptr<IoStatusBlock>) -> Result<Status> {
    cancel_synchronous_io(thread, target)?;
    Done::ok(0).report(thread.memory(), block)
}

fn nt_cancel_io_file(thread: &mut Thread, handle: Handle, status_block: Ptr<IoStatusBlock>) -> Result<Status> {
    cancel_io(thread, handle)?;
    Done::ok(0).report(thread.memory(), status_block)
}

fn nt_cancel_io_file_ex(
    thread: &mut Thread,
    handle: Handle,
    request: Ptr<IoStatusBlock>,
    status_block: Ptr<IoStatusBlock>,
) -> Result<Status> {
    cancel_io_ex(thread, handle, request)?;
    Done::ok(0).report(thread.memory(), status_block)
}
