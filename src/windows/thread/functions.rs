//! The functions that make a thread, or take its handle.

use std::sync::Arc;
use std::time::Duration;

use zerocopy::IntoBytes;

use super::{Apc, ProcessObject, STILL_ACTIVE, Start, ThreadObject, current, exit_thread, on_interrupt, run_apcs};
use crate::loader::pe::layout::{Peb, Teb};
use crate::memory::{Ptr, Word, page_ceil};
use crate::windows::api::{Failure, Family, KERNEL32, NTDLL, Or, Result, Str, Success, Task, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::exception::Context;
use crate::windows::object::{Handle, SecurityAttributes, access, session};
use crate::windows::system::affinity_mask;
use crate::windows::time::FileTime;
use crate::windows::{Thread, heap, sync};

const NOT_SCHEDULED: &str = "has no effect on scheduling";

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    CreateRemoteThread = create_remote;
    CreateRemoteThreadEx = create_remote_ex;
    CreateThread = create;
    ExitThread = exit;
    GetCurrentThread = get_current_thread;
    GetCurrentThreadId = get_current_thread_id;
    GetCurrentThreadStackLimits = get_stack_limits;
    GetExitCodeThread = get_exit_code;
    GetProcessIdOfThread = get_process_id;
    GetThreadContext = get_context;
    GetThreadDescription = get_description;
    GetThreadId = get_id;
    GetThreadPriority = get_priority;
    GetThreadTimes = get_times, partial("another thread's processor time reads 0 until it ends");
    OpenThread = open;
    QueueUserAPC = queue_apc;
    ResumeThread = resume;
    SetThreadAffinityMask = set_affinity_mask, partial(NOT_SCHEDULED);
    SetThreadContext = set_context;
    SetThreadDescription = set_description;
    SetThreadIdealProcessor = set_ideal_processor, partial(NOT_SCHEDULED);
    SetThreadPriority = set_priority, partial(NOT_SCHEDULED);
    SetThreadPriorityBoost = set_priority_boost, partial(NOT_SCHEDULED);
    SetThreadStackGuarantee = set_stack_guarantee, partial("the room after an overflow has a fixed size");
    SuspendThread = suspend;
    TerminateThread = terminate;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtAlertThreadByThreadId = alert_by_id;
    NtTestAlert = test_alert;
    NtWaitForAlertByThreadId = wait_for_alert;
    RtlExitUserThread = exit;
};

fn object(thread: &Thread, handle: Handle) -> Result<Arc<ThreadObject>> {
    thread.object(handle)
}

fn find(thread: &Thread, id: u32) -> Result<Arc<ThreadObject>> {
    Ok(session(&thread.process).find(id).ok_or(Status::INVALID_CID)?)
}

fn create(
    thread: &mut Thread,
    attributes: Ptr<SecurityAttributes>,
    stack_size: Word,
    function: Ptr,
    argument: Word,
    flags: u32,
    id: Ptr<u32>,
) -> Result<Handle> {
    create_remote(thread, Handle::CURRENT_PROCESS, attributes, stack_size, function, argument, flags, id)
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn create_remote_ex(
    thread: &mut Thread,
    process: Handle,
    attributes: Ptr<SecurityAttributes>,
    stack_size: Word,
    function: Ptr,
    argument: Word,
    flags: u32,
    _placement: Ptr,
    id: Ptr<u32>,
) -> Result<Handle> {
    create_remote(thread, process, attributes, stack_size, function, argument, flags, id)
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn create_remote(
    thread: &mut Thread,
    process: Handle,
    attributes: Ptr<SecurityAttributes>,
    stack_size: Word,
    function: Ptr,
    argument: Word,
    flags: u32,
    id: Ptr<u32>,
) -> Result<Handle> {
    const CREATE_SUSPENDED: u32 = 4;
    const STACK_SIZE_PARAM_IS_A_RESERVATION: u32 = 0x1_0000;
    let process = thread.object::<ProcessObject>(process)?.running()?;
    let stack_size = match flags & STACK_SIZE_PARAM_IS_A_RESERVATION {
        0 => stack_reservation(thread, stack_size.0, 0)?,
        _ => stack_size.0,
    };
    let inherit = attributes.inherits(thread.memory())?;
    // It may read its own id from `id`, so it waits until that is written.
    let start = Start { function: function.address(), argument: argument.0, stack_size, suspended: true };
    let created = start.spawn_in(&process)?;
    let written = id.write_optional(thread.memory(), created.id).map_err(Into::into);
    let handle = written.and_then(|()| thread.process.handles().insert(created.clone(), inherit));
    if handle.is_err() {
        created.terminate(Status::UNSUCCESSFUL.0);
    } else if flags & CREATE_SUSPENDED == 0 {
        created.resume();
    }
    handle
}

/// The size of a new stack: `reserve`, or the program's default if that is 0, and more than `commit`.
pub(super) fn stack_reservation(thread: &Thread, commit: u64, reserve: u64) -> Result<u64> {
    const NT_HEADERS_POINTER: u64 = 0x3c;
    /// `SizeOfStackReserve`, at the same place in both widths' headers.
    const STACK_RESERVE: u64 = 0x60;
    const HEADROOM: u64 = 1 << 20;
    let memory = thread.memory();
    let image = Peb::image_base(Ptr::new(thread.process.peb), thread.width()).read(memory)?.0;
    let headers = image.wrapping_add(memory.read::<u32>(image.wrapping_add(NT_HEADERS_POINTER))?.into());
    let reserve = if reserve == 0 { memory.read_word(headers.wrapping_add(STACK_RESERVE))? } else { reserve };
    Ok(if commit < reserve { reserve } else { commit.saturating_add(HEADROOM) })
}

async fn exit(task: &mut Task, code: u32) -> Result<()> {
    exit_thread(task, code).await
}

pub(super) fn terminate(thread: &mut Thread, handle: Handle, code: u32) -> Result<Success> {
    let target = thread.object_with::<ThreadObject>(handle, access::TERMINATE)?;
    target.terminate(code);
    target.wait_until_ended(thread).map(|()| Success)
}

pub(super) fn suspend(thread: &mut Thread, handle: Handle) -> Result<Or<u32, -1>> {
    let target = thread.object_with::<ThreadObject>(handle, access::SUSPEND_THREAD)?;
    let before = target.suspend()?;
    if target.id == thread.handle.id() { on_interrupt(thread) } else { target.wait_until_at_rest(thread) }?;
    Ok(Or(before))
}

pub(super) fn resume(thread: &mut Thread, handle: Handle) -> Result<Or<u32, -1>> {
    Ok(Or(object(thread, handle)?.resume()))
}

pub(super) fn get_context(thread: &mut Thread, handle: Handle, context: Ptr<Context>) -> Result<Success> {
    match object(thread, handle)? {
        target if target.id == thread.handle.id() => Context::store(context, thread.memory(), &thread.cpu),
        target => target.with_registers(thread, |caller, cpu| Context::store(context, caller.memory(), cpu))?,
    }?;
    Ok(Success)
}

pub(super) fn set_context(thread: &mut Thread, handle: Handle, context: Ptr<Context>) -> Result<Success> {
    match object(thread, handle)? {
        target if target.id == thread.handle.id() => {
            let guest = &mut thread.guest;
            Context::load(context, &guest.machine.memory, &mut guest.cpu)
        }
        target => target.with_registers(thread, |caller, cpu| Context::load(context, caller.memory(), cpu))?,
    }?;
    Ok(Success)
}

fn queue_apc(thread: &mut Thread, function: Ptr, handle: Handle, argument: Word) -> Result<Success> {
    let queued = object(thread, handle)?.queue_apc(Apc { function: function.address(), arguments: vec![argument.0] });
    Ok(queued.then_some(Success).ok_or(Status::UNSUCCESSFUL)?)
}

async fn test_alert(task: &mut Task) -> Result<Status> {
    run_apcs(task).await.map(|()| Status::SUCCESS)
}

fn alert_by_id(thread: &mut Thread, id: u32) -> Result<Status> {
    let target = find(thread, id)?;
    let mut control = target.control.lock();
    control.alerted = true;
    control.wake();
    Ok(Status::SUCCESS)
}

fn wait_for_alert(thread: &mut Thread, _address: Ptr, timeout: Ptr<i64>) -> Result<Status> {
    let (own, deadline) = (current(thread), sync::nt_deadline(thread, timeout)?);
    while !std::mem::take(&mut own.control.lock().alerted) {
        if !sync::park(thread, deadline)? {
            return Ok(Status::TIMEOUT);
        }
    }
    Ok(Status::ALERTED)
}

fn get_current_thread(_: &mut Thread) -> Result<Handle> {
    Ok(Handle::CURRENT_THREAD)
}

fn get_current_thread_id(thread: &mut Thread) -> Result<u32> {
    Ok(thread.handle.id())
}

fn get_id(thread: &mut Thread, handle: Handle) -> Result<u32> {
    Ok(object(thread, handle)?.id)
}

fn get_process_id(thread: &mut Thread, handle: Handle) -> Result<u32> {
    Ok(object(thread, handle)?.process.id)
}

pub(super) fn open(thread: &mut Thread, access: u32, inherit: bool, id: u32) -> Result<Handle> {
    thread.process.handles().insert_with(find(thread, id)?, access, inherit)
}

fn get_exit_code(thread: &mut Thread, handle: Handle, code: Ptr<u32>) -> Result<Success> {
    let exit_code = thread.object_with::<ThreadObject>(handle, access::QUERY_THREAD)?.control.lock().exit_code;
    code.write_optional(thread.memory(), exit_code.unwrap_or(STILL_ACTIVE))?;
    Ok(Success)
}

fn get_times(
    thread: &mut Thread,
    handle: Handle,
    creation: Ptr<FileTime>,
    exit: Ptr<FileTime>,
    kernel: Ptr<FileTime>,
    user: Ptr<FileTime>,
) -> Result<Success> {
    let target = object(thread, handle)?;
    let used = if target.id == thread.handle.id() { thread.machine.world.clock.thread_time() } else { Duration::ZERO };
    let times = target.control.lock().times;
    times.report(thread.memory(), used, [creation, exit, kernel, user])
}

fn get_stack_limits(thread: &mut Thread, low: Ptr<Word>, high: Ptr<Word>) -> Result<()> {
    let (memory, teb, width) = (thread.memory(), Ptr::new(thread.teb), thread.width());
    low.write(memory, Teb::deallocation_stack(teb, width).read(memory)?)?;
    Ok(high.write(memory, Teb::stack_base(teb, width).read(memory)?)?)
}

fn set_stack_guarantee(thread: &mut Thread, size: Ptr<u32>) -> Result<Success> {
    let (memory, field) = (thread.memory(), Teb::guaranteed_stack_bytes(Ptr::new(thread.teb), thread.width()));
    let before = field.read(memory)?;
    field.write(memory, before.max(page_ceil(size.read(memory)?.into()) as u32))?;
    size.write(memory, before)?;
    Ok(Success)
}

fn get_priority(thread: &mut Thread, handle: Handle) -> Result<Or<i32, 0x7fff_ffff>> {
    Ok(Or(object(thread, handle)?.control.lock().priority))
}

fn set_priority(thread: &mut Thread, handle: Handle, priority: i32) -> Result<Success> {
    const IDLE: i32 = -15;
    const TIME_CRITICAL: i32 = 15;
    const BACKGROUND_BEGIN: i32 = 0x1_0000;
    const BACKGROUND_END: i32 = 0x2_0000;
    let target = object(thread, handle)?;
    match priority {
        IDLE | -2..=2 | TIME_CRITICAL => target.control.lock().priority = priority,
        BACKGROUND_BEGIN | BACKGROUND_END => {}
        _ => return Err(Error::INVALID_PARAMETER.into()),
    }
    Ok(Success)
}

fn set_priority_boost(thread: &mut Thread, handle: Handle, _disable: bool) -> Result<Success> {
    object(thread, handle).map(|_| Success)
}

fn set_ideal_processor(thread: &mut Thread, handle: Handle, _processor: u32) -> Result<Or<u32, -1>> {
    object(thread, handle).map(|_| Or(0))
}

fn set_affinity_mask(thread: &mut Thread, handle: Handle, mask: Word) -> Result<Word> {
    object(thread, handle)?;
    let all = affinity_mask(thread);
    Ok((mask.0 & all != 0).then_some(Word(all)).ok_or(Error::INVALID_PARAMETER)?)
}

/// The description functions return a status as an `HRESULT`.
fn as_hresult(result: Result<()>) -> Result<u32> {
    const FACILITY_NT_BIT: u32 = 0x1000_0000;
    match result {
        Err(Failure::Status(status)) => Ok(status.0 | FACILITY_NT_BIT),
        other => other.map(|()| FACILITY_NT_BIT),
    }
}

fn set_description(thread: &mut Thread, handle: Handle, text: Str<u16>) -> Result<u32> {
    let text = text.optional(thread)?.unwrap_or_default();
    as_hresult(object(thread, handle).map(|target| target.control.lock().description = text))
}

fn get_description(thread: &mut Thread, handle: Handle, result: Ptr<Word>) -> Result<u32> {
    as_hresult(object(thread, handle).and_then(|target| {
        let text = [&target.control.lock().description[..], &[0]].concat();
        Ok(result.write(thread.memory(), Word(heap::allocate_bytes(&thread.process, text.as_bytes())?))?)
    }))
}
