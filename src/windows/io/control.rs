//! Byte-range locks, and the control codes of files and pipes.

use super::disk::Lock;
use super::file::{Device, File};
use super::flags::*;
use super::layout::{Answer, Input};
use super::request::{Done, IoStatusBlock, Notice, Overlapped, Sink};
use super::transfer::win32_request;
use super::{file, mount_manager, pipe, reparse, socket};
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Failure, Family, KERNEL32, NTDLL, Result, Success, exports};
use crate::windows::codes::Status;
use crate::windows::object::Handle;

const CODES: &str = "only the codes for pipes, reparse points, sparse files, drive letters and polling sockets";

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    LockFile = lock_or_unlock<true>;
    LockFileEx = lock_file_ex;
    UnlockFile = lock_or_unlock<false>;
    UnlockFileEx = unlock_file_ex;
    DeviceIoControl = device_io_control, partial(CODES);
};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtLockFile = nt_lock_file;
    NtUnlockFile = nt_unlock_file;
    NtFsControlFile = nt_control_file, partial(CODES);
    NtDeviceIoControlFile = nt_control_file, partial(CODES);
};

const IOCTL_AFD_POLL: u32 = 0x1_2024;
const FSCTL_SET_REPARSE_POINT: u32 = 0x9_00a4;
const FSCTL_GET_REPARSE_POINT: u32 = 0x9_00a8;
const FSCTL_SET_SPARSE: u32 = 0x9_00c4;
pub(super) const FSCTL_PIPE_DISCONNECT: u32 = 0x11_0004;
pub(super) const FSCTL_PIPE_LISTEN: u32 = 0x11_0008;
const FSCTL_PIPE_PEEK: u32 = 0x11_400c;
pub(super) const FSCTL_PIPE_TRANSCEIVE: u32 = 0x11_c017;

fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn lock(thread: &mut Thread, file: &File, notice: &Notice, lock: Lock, wait: bool) -> Result<Done> {
    let disk = file.require(FILE_READ_DATA | FILE_WRITE_DATA)?.disk()?;
    file.run(thread, notice, |request| Ok(disk.lock(request, lock, wait)))
}

/// Locks exclusively, or fails at once.
pub fn lock_range(thread: &mut Thread, handle: Handle, start: u64, length: u64) -> Result<()> {
    let range = Lock { start, length, exclusive: true };
    lock(thread, &*file(&thread.process, handle)?, &Notice::default(), range, false)?.into_win32().map(drop)
}

pub fn unlock_range(thread: &Thread, handle: Handle, start: u64, length: u64) -> Result<()> {
    Ok(file(&thread.process, handle)?.disk()?.unlock(start, length)?)
}

fn lock_or_unlock<const LOCKS: bool>(
    thread: &mut Thread,
    handle: Handle,
    low: u32,
    high: u32,
    length_low: u32,
    length_high: u32,
) -> Result<Success> {
    let (start, length) = (join(low, high), join(length_low, length_high));
    if LOCKS { lock_range(thread, handle, start, length) } else { unlock_range(thread, handle, start, length) }?;
    Ok(Success)
}

fn lock_file_ex(
    thread: &mut Thread,
    handle: Handle,
    flags: u32,
    _reserved: u32,
    length_low: u32,
    length_high: u32,
    overlapped: Ptr<Overlapped>,
) -> Result<Success> {
    const LOCKFILE_FAIL_IMMEDIATELY: u32 = 0x1;
    const LOCKFILE_EXCLUSIVE_LOCK: u32 = 0x2;
    let (length, exclusive) = (join(length_low, length_high), flags & LOCKFILE_EXCLUSIVE_LOCK != 0);
    win32_request(thread, handle, Ptr::NULL, overlapped, |thread, file, notice, start| {
        let range = Lock { start: start.ok_or(Status::INVALID_PARAMETER)?, length, exclusive };
        lock(thread, file, notice, range, flags & LOCKFILE_FAIL_IMMEDIATELY == 0)
    })?
    .into_win32()
}

fn unlock_file_ex(
    thread: &mut Thread,
    handle: Handle,
    _reserved: u32,
    length_low: u32,
    length_high: u32,
    overlapped: Ptr<Overlapped>,
) -> Result<Success> {
    let [low, high] = overlapped.read(thread.memory())?.offset;
    lock_or_unlock::<false>(thread, handle, low, high, length_low, length_high)
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn nt_lock_file(
    thread: &mut Thread,
    handle: Handle,
    event: Handle,
    routine: Ptr,
    context: Word,
    status_block: Ptr<IoStatusBlock>,
    start: Ptr<u64>,
    length: Ptr<u64>,
    _key: u32,
    fail_at_once: u8,
    exclusive: u8,
) -> Result<Status> {
    let (file, notice) = (file(&thread.process, handle)?, Notice::nt(thread, event, routine, context, status_block)?);
    let range =
        Lock { start: start.read(thread.memory())?, length: length.read(thread.memory())?, exclusive: exclusive != 0 };
    Ok(lock(thread, &file, &notice, range, fail_at_once == 0)?.status)
}

fn nt_unlock_file(
    thread: &mut Thread,
    handle: Handle,
    status_block: Ptr<IoStatusBlock>,
    start: Ptr<u64>,
    length: Ptr<u64>,
    _key: u32,
) -> Result<Status> {
    let memory = thread.memory();
    unlock_range(thread, handle, start.read(memory)?, length.read(memory)?)?;
    Done::ok(0).report(memory, status_block)
}

/// A control code with its input and output buffers.
#[derive(Clone, Copy, Default)]
pub(super) struct Control {
    pub code: u32,
    pub input: (Ptr, u32),
    pub output: (Ptr, u32),
}

impl Control {
    fn start(self, thread: &mut Thread, file: &File, notice: &Notice) -> Result<Done> {
        let (memory, (output, capacity)) = (thread.memory(), self.output);
        let answer = match self.code {
            FSCTL_PIPE_LISTEN => return file.run(thread, notice, |request| file.pipe()?.listen(request)),
            FSCTL_PIPE_TRANSCEIVE => {
                let end = file.require(FILE_READ_DATA)?.require(FILE_WRITE_DATA)?.pipe()?;
                let (bytes, sink) =
                    (memory.read_vec(self.input.0.address(), self.input.1.into())?, Sink::Guest(output.address()));
                return file.run(thread, notice, |request| end.transact(request, bytes, sink, capacity as usize));
            }
            IOCTL_AFD_POLL if matches!(file.device, Device::Socket(_) | Device::SocketDriver) => {
                return socket::start_poll(thread, file, notice, self.input.0.cast(), output.cast());
            }
            code if matches!(file.device, Device::MountManager) => {
                mount_manager::answer(code, Input(memory, self.input.0, self.input.1))?
            }
            FSCTL_PIPE_DISCONNECT => file.pipe()?.disconnect().map(|()| Answer::default())?,
            FSCTL_PIPE_PEEK => pipe::functions::peek_buffer(file, capacity)?,
            FSCTL_GET_REPARSE_POINT => reparse::get(file)?,
            FSCTL_SET_REPARSE_POINT => reparse::set(&thread.process, file, Input(memory, self.input.0, self.input.1))
                .map(|()| Answer::default())?,
            // Every host file can have holes.
            FSCTL_SET_SPARSE => file.disk().map(|_| Answer::default())?,
            _ => return Err(Status::INVALID_DEVICE_REQUEST.into()),
        };
        let done = match answer.write(memory, output, capacity) {
            Err(Failure::Status(Status::INFO_LENGTH_MISMATCH)) => Status::BUFFER_TOO_SMALL.into(),
            done => done?,
        };
        file.run(thread, notice, |_| Ok(done.into()))
    }

    pub fn win32(
        self,
        thread: &mut Thread,
        handle: Handle,
        count: Ptr<u32>,
        overlapped: Ptr<Overlapped>,
    ) -> Result<Success> {
        win32_request(thread, handle, count, overlapped, |thread, file, notice, _| self.start(thread, file, notice))?
            .into_win32()
    }
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn device_io_control(
    thread: &mut Thread,
    handle: Handle,
    code: u32,
    input: Ptr,
    input_length: u32,
    output: Ptr,
    capacity: u32,
    count: Ptr<u32>,
    overlapped: Ptr<Overlapped>,
) -> Result<Success> {
    Control { code, input: (input, input_length), output: (output, capacity) }.win32(thread, handle, count, overlapped)
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn nt_control_file(
    thread: &mut Thread,
    handle: Handle,
    event: Handle,
    routine: Ptr,
    context: Word,
    status_block: Ptr<IoStatusBlock>,
    code: u32,
    input: Ptr,
    input_length: u32,
    output: Ptr,
    capacity: u32,
) -> Result<Status> {
    let (file, notice) = (file(&thread.process, handle)?, Notice::nt(thread, event, routine, context, status_block)?);
    Ok(Control { code, input: (input, input_length), output: (output, capacity) }.start(thread, &file, &notice)?.status)
}
