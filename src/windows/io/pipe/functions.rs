//! The functions that make, connect and inspect pipes.

use std::time::Duration;

use super::{DEFAULT_QUOTA, Design, PIPE_NOWAIT, PIPE_READMODE_MESSAGE, Peeked, Phase, UNLIMITED_INSTANCES};
use crate::guest_struct;
use crate::memory::Ptr;
use crate::windows::api::{Char, Failure, Family, KERNEL32, NTDLL, Or, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::io::context::{read_name, shared, target};
use crate::windows::io::control::{Control, FSCTL_PIPE_DISCONNECT, FSCTL_PIPE_LISTEN, FSCTL_PIPE_TRANSCEIVE};
use crate::windows::io::create::{NtName, create_file, win32_open};
use crate::windows::io::file::{Device, File, FileKind};
use crate::windows::io::flags::*;
use crate::windows::io::layout::Answer;
use crate::windows::io::path::Target;
use crate::windows::io::request::{IoStatusBlock, Notice, Overlapped, Progress, Request};
use crate::windows::io::{add_handle, file};
use crate::windows::object::ObjectAttributes;
use crate::windows::object::{Handle, SecurityAttributes};
use crate::windows::{Process, Thread, sync};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    CreatePipe = create_pipe_export;
    CreateNamedPipeA / CreateNamedPipeW = create_named_pipe;
    ConnectNamedPipe = connect_named_pipe;
    DisconnectNamedPipe = disconnect_named_pipe;
    WaitNamedPipeA / WaitNamedPipeW = wait_named_pipe;
    PeekNamedPipe = peek_named_pipe;
    TransactNamedPipe = transact_named_pipe;
    CallNamedPipeA / CallNamedPipeW = call_named_pipe;
    GetNamedPipeInfo = get_named_pipe_info;
    GetNamedPipeHandleStateA = get_handle_state, partial("no user name");
    GetNamedPipeHandleStateW = get_handle_state, partial("no user name");
    SetNamedPipeHandleState = set_handle_state;
    GetNamedPipeClientProcessId = get_process_id<false>;
    GetNamedPipeServerProcessId = get_process_id<true>;
};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtCreateNamedPipeFile = nt_create_named_pipe_file;
};

const PIPE_ACCESS_INBOUND: u32 = 0x1;
const PIPE_ACCESS_OUTBOUND: u32 = 0x2;
const PIPE_SERVER_END: u32 = 0x1;
const PIPE_TYPE_MESSAGE: u32 = 0x4;
const PIPE_UNLIMITED_INSTANCES: u32 = 255;
const DEFAULT_TIMEOUT: Duration = Duration::from_millis(50);

fn pipe_name(target: Target) -> Result<String, Status> {
    if let Target::Pipe(name) = target { Ok(name) } else { Err(Status::OBJECT_NAME_INVALID) }
}

fn create(process: &Process, name: &str, design: Design, how: &Open, mode: u32) -> Result<(File, Opened)> {
    if design.max_instances == 0 || design.client_may == 0 {
        return Err(Status::INVALID_PARAMETER.into());
    }
    let (end, opened) = shared(process).pipes.create(name, design, how, process.id)?;
    end.set_mode(mode)?;
    Ok((File::new(Device::Pipe(end), how), opened))
}

/// The end to read from, and the end to write to.
pub fn create_pipe(process: &Process, size: u32, inherit: bool) -> Result<(Handle, Handle)> {
    let size = if size == 0 { DEFAULT_QUOTA } else { size };
    let design = Design {
        messages: false,
        client_may: FILE_SHARE_WRITE,
        max_instances: 1,
        inbound_quota: size,
        outbound_quota: size,
        timeout: DEFAULT_TIMEOUT,
    };
    let (reader, _) =
        create(process, "", design, &win32_open(GENERIC_READ | FILE_WRITE_ATTRIBUTES, 0, CREATE_NEW, 0)?, 0)?;
    let how = win32_open(GENERIC_WRITE, 0, OPEN_EXISTING, 0)?;
    let writer = File::new(Device::Pipe(reader.pipe()?.pipe.connect(how.access, process.id)?), &how);
    Ok((add_handle(process, reader, inherit)?, add_handle(process, writer, inherit)?))
}

fn create_pipe_export(
    thread: &mut Thread,
    reader: Ptr<Handle>,
    writer: Ptr<Handle>,
    security: Ptr<SecurityAttributes>,
    size: u32,
) -> Result<Success> {
    let ends = create_pipe(&thread.process, size, security.inherits(thread.memory())?)?;
    reader.write(thread.memory(), ends.0)?;
    writer.write(thread.memory(), ends.1)?;
    Ok(Success)
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn create_named_pipe<C: Char>(
    thread: &mut Thread,
    name: Str<C>,
    open_mode: u32,
    pipe_mode: u32,
    max_instances: u32,
    outbound_quota: u32,
    inbound_quota: u32,
    timeout: u32,
    security: Ptr<SecurityAttributes>,
) -> Result<Or<Handle, -1>> {
    let (process, when) = (&thread.process, |flag: u32, value| if open_mode & flag != 0 { value } else { 0 });
    let name = pipe_name(target(process, &read_name(thread, name)?)?)?;
    let design = Design {
        messages: pipe_mode & PIPE_TYPE_MESSAGE != 0,
        client_may: when(PIPE_ACCESS_INBOUND, FILE_SHARE_WRITE) | when(PIPE_ACCESS_OUTBOUND, FILE_SHARE_READ),
        max_instances: if max_instances >= PIPE_UNLIMITED_INSTANCES { UNLIMITED_INSTANCES } else { max_instances },
        inbound_quota,
        outbound_quota,
        timeout: if timeout == 0 { DEFAULT_TIMEOUT } else { Duration::from_millis(timeout.into()) },
    };
    let access = when(PIPE_ACCESS_INBOUND, GENERIC_READ) | when(PIPE_ACCESS_OUTBOUND, GENERIC_WRITE);
    let creation = if open_mode & FILE_FLAG_FIRST_PIPE_INSTANCE != 0 { CREATE_NEW } else { OPEN_ALWAYS };
    let how = win32_open(access, 0, creation, open_mode & FILE_FLAG_OVERLAPPED)?;
    let (file, opened) = create(process, &name, design, &how, pipe_mode & (PIPE_NOWAIT | PIPE_READMODE_MESSAGE))?;
    thread.set_last_error(if opened == Opened::Created { Error::SUCCESS } else { Error::ALREADY_EXISTS })?;
    add_handle(process, file, security.inherits(thread.memory())?).map(Or)
}

/// The Nt functions give the two modes as separate numbers.
fn mode_from([by_message, no_wait]: [u32; 2]) -> u32 {
    (by_message & 1) * PIPE_READMODE_MESSAGE + (no_wait & 1) * PIPE_NOWAIT
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn nt_create_named_pipe_file(
    thread: &mut Thread,
    handle: Ptr<Handle>,
    access: u32,
    object: Ptr<ObjectAttributes>,
    status_block: Ptr<IoStatusBlock>,
    share: u32,
    disposition: u32,
    options: u32,
    kind: u32,
    by_message: u32,
    no_wait: u32,
    max_instances: u32,
    inbound_quota: u32,
    outbound_quota: u32,
    timeout: Ptr<i64>,
) -> Result<Status> {
    let timeout = timeout.read_optional(thread.memory())?.map(|ticks| Duration::from_micros(ticks.unsigned_abs() / 10));
    let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
    let design =
        Design { messages: kind & 1 != 0, client_may: share, max_instances, inbound_quota, outbound_quota, timeout };
    let disposition = Disposition::from_nt(disposition).ok_or(Status::INVALID_PARAMETER)?;
    let (how, name) = (
        Open { access: specific_rights(access), share, disposition, options, attributes: 0 },
        NtName::read(thread, object)?,
    );
    let created = create(&thread.process, &pipe_name(name.target()?)?, design, &how, mode_from([by_message, no_wait]))?;
    name.deliver(thread, created, handle, status_block)
}

fn connect_named_pipe(thread: &mut Thread, handle: Handle, overlapped: Ptr<Overlapped>) -> Result<Success> {
    Control { code: FSCTL_PIPE_LISTEN, ..Default::default() }.win32(thread, handle, Ptr::NULL, overlapped)
}

fn disconnect_named_pipe(thread: &mut Thread, handle: Handle) -> Result<Success> {
    Control { code: FSCTL_PIPE_DISCONNECT, ..Default::default() }.win32(thread, handle, Ptr::NULL, Ptr::NULL)
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn transact_named_pipe(
    thread: &mut Thread,
    handle: Handle,
    input: Ptr,
    length: u32,
    output: Ptr,
    capacity: u32,
    count: Ptr<u32>,
    overlapped: Ptr<Overlapped>,
) -> Result<Success> {
    Control { code: FSCTL_PIPE_TRANSCEIVE, input: (input, length), output: (output, capacity) }
        .win32(thread, handle, count, overlapped)
}

fn wait_named_pipe<C: Char>(thread: &mut Thread, name: Str<C>, timeout: u32) -> Result<Success> {
    let name = pipe_name(target(&thread.process, &read_name(thread, name)?)?)?;
    let names = shared(&thread.process).pipes.clone();
    let default = names.default_timeout(&name)?;
    let deadline = if timeout == 0 {
        Some(thread.machine.world.clock.deadline_in(default))
    } else {
        sync::deadline(thread, timeout)
    };
    match names.wait_for_listener(&Request::new(thread, &Default::default(), &Notice::default()), &name) {
        Progress::Done(done) => done.into_win32(),
        Progress::Pending(operation) => operation.wait(thread, deadline)?.into_win32(),
    }
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn call_named_pipe<C: Char>(
    thread: &mut Thread,
    name: Str<C>,
    input: Ptr,
    length: u32,
    output: Ptr,
    capacity: u32,
    count: Ptr<u32>,
    timeout: u32,
) -> Result<Success> {
    let connect = |thread: &Thread| {
        create_file(thread, &read_name(thread, name)?, GENERIC_READ | GENERIC_WRITE, 0, OPEN_EXISTING, 0, false)
    };
    let handle = match connect(thread) {
        Err(Failure::Status(Status::PIPE_NOT_AVAILABLE)) => {
            wait_named_pipe(thread, name, timeout).and_then(|_| connect(thread))?
        }
        handle => handle?,
    };
    let by_message = set_mode(&*file(&thread.process, handle)?, [1, 0]);
    let result = by_message
        .and_then(|()| transact_named_pipe(thread, handle, input, length, output, capacity, count, Ptr::NULL));
    thread.process.handles().close(handle)?;
    result
}

fn peek(file: &File, length: usize) -> Result<Peeked> {
    match &file.require(FILE_READ_DATA)?.device {
        Device::Stream(stream) if stream.is_pipe => {
            let mut bytes = stream.peek().ok_or(Status::PIPE_BROKEN)?;
            let available = bytes.len();
            bytes.truncate(length);
            Ok(Peeked { bytes, available, ..Default::default() })
        }
        _ => Ok(file.pipe()?.peek(length)?),
    }
}

/// `FILE_PIPE_PEEK_BUFFER`.
pub fn peek_buffer(file: &File, capacity: u32) -> Result<Answer> {
    let Peeked { bytes, available, messages, message_length } = peek(file, capacity as usize)?;
    Ok(Answer::of([describe(file)?.phase, available as u32, messages as u32, message_length as u32]).and_tail(&bytes))
}

fn peek_named_pipe(
    thread: &mut Thread,
    handle: Handle,
    buffer: Ptr,
    capacity: u32,
    count: Ptr<u32>,
    available: Ptr<u32>,
    left_in_message: Ptr<u32>,
) -> Result<Success> {
    let (memory, capacity) = (thread.memory(), if buffer.is_null() { 0 } else { capacity as usize });
    let peeked = peek(&*file(&thread.process, handle)?, capacity)?;
    memory.write_bytes(buffer.address(), &peeked.bytes)?;
    count.write_optional(memory, peeked.bytes.len() as u32)?;
    available.write_optional(memory, peeked.available as u32)?;
    left_in_message.write_optional(memory, peeked.message_length.saturating_sub(peeked.bytes.len()) as u32)?;
    Ok(Success)
}

guest_struct! {
    /// `FILE_PIPE_LOCAL_INFORMATION`.
    pub struct LocalInformation {
        messages: u32,
        direction: u32,
        max_instances: u32,
        instances: u32,
        inbound_quota: u32,
        available: u32,
        outbound_quota: u32,
        room: u32,
        phase: u32,
        is_server: u32,
    }
}

pub fn describe(file: &File) -> Result<LocalInformation> {
    /// What the host promises to take in one piece.
    const HOST_QUOTA: u32 = 4096;
    let available = peek(file, 0).map_or(0, |peeked| peeked.available as u32);
    if matches!(file.device, Device::Stream(_)) && file.kind() == FileKind::Pipe {
        let (inbound_quota, outbound_quota, room, phase) =
            (HOST_QUOTA, HOST_QUOTA, HOST_QUOTA, Phase::Connected as u32);
        let one = LocalInformation { max_instances: 1, instances: 1, ..Default::default() };
        return Ok(LocalInformation { inbound_quota, available, outbound_quota, room, phase, ..one });
    }
    let end = file.pipe()?;
    let Design { messages, client_may, max_instances, inbound_quota, outbound_quota, .. } = end.pipe.design;
    Ok(LocalInformation {
        messages: messages.into(),
        direction: [FILE_SHARE_WRITE, FILE_SHARE_READ].iter().take_while(|&&only| only != client_may).count() as u32,
        max_instances,
        instances: end.pipe.instance_count(),
        inbound_quota,
        available,
        outbound_quota,
        room: end.room() as u32,
        phase: end.phase() as u32,
        is_server: end.is_server.into(),
    })
}

/// A pipe of the host's always has the plain mode.
fn mode(file: &File) -> Result<u32> {
    describe(file).map(|_| file.pipe().map_or(0, super::PipeEnd::mode))
}

/// `FILE_PIPE_INFORMATION`.
pub fn describe_mode(file: &File) -> Result<Answer> {
    mode(file).map(|mode| Answer::of([PIPE_READMODE_MESSAGE, PIPE_NOWAIT].map(|bit| u32::from(mode & bit != 0))))
}

pub fn set_mode(file: &File, modes: [u32; 2]) -> Result<()> {
    if mode(file)? == mode_from(modes) { Ok(()) } else { Ok(file.pipe()?.set_mode(mode_from(modes))?) }
}

fn get_named_pipe_info(
    thread: &mut Thread,
    handle: Handle,
    flags: Ptr<u32>,
    outbound_quota: Ptr<u32>,
    inbound_quota: Ptr<u32>,
    max_instances: Ptr<u32>,
) -> Result<Success> {
    let (memory, pipe) = (thread.memory(), describe(&*file(&thread.process, handle)?)?);
    flags.write_optional(memory, pipe.is_server * PIPE_SERVER_END + pipe.messages * PIPE_TYPE_MESSAGE)?;
    outbound_quota.write_optional(memory, pipe.outbound_quota)?;
    inbound_quota.write_optional(memory, pipe.inbound_quota)?;
    max_instances.write_optional(memory, pipe.max_instances.min(PIPE_UNLIMITED_INSTANCES))?;
    Ok(Success)
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn get_handle_state(
    thread: &mut Thread,
    handle: Handle,
    state: Ptr<u32>,
    instances: Ptr<u32>,
    remote_count: Ptr,
    remote_timeout: Ptr,
    user: Ptr,
    _capacity: u32,
) -> Result<Success> {
    if [remote_count, remote_timeout, user] != [Ptr::NULL; 3] {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let file = file(&thread.process, handle)?;
    state.write_optional(thread.memory(), mode(&file)?)?;
    instances.write_optional(thread.memory(), describe(&file)?.instances)?;
    Ok(Success)
}

fn set_handle_state(
    thread: &mut Thread,
    handle: Handle,
    mode: Ptr<u32>,
    _count: Ptr,
    _timeout: Ptr,
) -> Result<Success> {
    let file = file(&thread.process, handle)?;
    match mode.read_optional(thread.memory())? {
        Some(mode) if mode & !(PIPE_READMODE_MESSAGE | PIPE_NOWAIT) != 0 => Err(Error::INVALID_PARAMETER.into()),
        Some(mode) => set_mode(&file, [mode / PIPE_READMODE_MESSAGE, mode & PIPE_NOWAIT]).map(|()| Success),
        None => Ok(Success),
    }
}

fn get_process_id<const OF_SERVER: bool>(thread: &mut Thread, handle: Handle, id: Ptr<u32>) -> Result<Success> {
    id.write(thread.memory(), file(&thread.process, handle)?.pipe()?.pipe.process_id(OF_SERVER))?;
    Ok(Success)
}
