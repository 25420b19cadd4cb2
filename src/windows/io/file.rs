//! The object behind every file handle, whatever the device.

use std::io::SeekFrom;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::console::{Console, Side};
use super::disk::{DiskFile, Metadata};
use super::flags::*;
use super::path;
use super::pipe::PipeEnd;
use super::request::{Done, Notice, Notifier, Progress, Request, Sink};
use super::socket::OpenSocket;
use super::stream::Stream;
use super::watch::Watch;
use crate::memory::{Access, Ptr};
use crate::windows::Thread;
use crate::windows::api::{Failure, Result};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{Object, Signal};

/// The most that one call takes from a device, or copies at a time to one.
const CHUNK: usize = 1 << 20;

pub enum Device {
    Disk(DiskFile),
    Stream(Stream),
    Console(Arc<Console>, Side),
    Null,
    Pipe(PipeEnd),
    /// `\Device\NamedPipe\`
    PipeFolder,
    MountManager,
    Socket(OpenSocket),
    /// `\Device\Afd`, through which sockets are polled.
    SocketDriver,
}

/// As `GetFileType` numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Disk = 1,
    Char,
    Pipe,
}

pub struct File {
    pub(super) device: Device,
    pub(super) access: u32,
    pub(super) options: u32,
    pub(super) notifier: Arc<Notifier>,
    pub(super) watch: Mutex<Option<Watch>>,
}

impl Object for File {
    fn type_name(&self) -> &'static str {
        "File"
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.notifier.signal)
    }

    /// The console's input is signalled while something has been typed, which only the host can tell.
    fn refresh(&self) -> Option<Duration> {
        const INTERVAL: Duration = Duration::from_millis(5);
        let Device::Console(console, Side::Input) = &self.device else { return None };
        if console.has_input() {
            self.notifier.signal.set()
        } else {
            self.notifier.signal.reset()
        };
        Some(INTERVAL)
    }
}

impl File {
    pub(super) fn new(device: Device, how: &Open) -> Self {
        Self { device, access: how.access, options: how.options, notifier: Arc::default(), watch: Mutex::default() }
    }

    pub fn kind(&self) -> FileKind {
        match &self.device {
            Device::Disk(_) => FileKind::Disk,
            Device::Pipe(_) | Device::PipeFolder | Device::Socket(_) | Device::Stream(Stream { is_pipe: true, .. }) => {
                FileKind::Pipe
            }
            _ => FileKind::Char,
        }
    }

    /// Its name in the object manager's namespace.
    pub fn nt_name(&self) -> Option<String> {
        let path = match &self.device {
            Device::Disk(file) => file.windows_path().ok()?,
            Device::Pipe(end) => path::join("PIPE", &end.pipe.name),
            Device::Null => "NUL".into(),
            _ => return None,
        };
        path::devices().find_map(|(name, device)| Some([device, path.strip_prefix(name)?].concat()))
    }

    pub fn is_console(&self) -> bool {
        matches!(self.device, Device::Console(..))
    }

    pub(super) fn is_synchronous(&self) -> bool {
        self.options & (FILE_SYNCHRONOUS_IO_ALERT | FILE_SYNCHRONOUS_IO_NONALERT) != 0
    }

    /// Fails unless the file was opened with one of these rights.
    pub(super) fn require(&self, rights: u32) -> Result<&Self, Status> {
        if self.access & rights != 0 { Ok(self) } else { Err(Status::ACCESS_DENIED) }
    }

    pub(super) fn disk(&self) -> Result<&DiskFile, Status> {
        if let Device::Disk(file) = &self.device { Ok(file) } else { Err(Status::INVALID_DEVICE_REQUEST) }
    }

    pub(super) fn pipe(&self) -> Result<&PipeEnd, Status> {
        if let Device::Pipe(end) = &self.device { Ok(end) } else { Err(Status::INVALID_DEVICE_REQUEST) }
    }

    pub fn metadata(&self) -> Result<Metadata> {
        let of_pipe =
            |size| Metadata { attributes: FILE_ATTRIBUTE_NORMAL, size: size as u64, links: 1, ..Default::default() };
        Ok(match &self.device {
            Device::Pipe(end) => of_pipe(end.peek(0).map_or(0, |peeked| peeked.available)),
            _ if self.kind() == FileKind::Pipe => of_pipe(0),
            _ => self.disk()?.metadata()?,
        })
    }

    /// Devices and pipes accept any seek, and stay at 0.
    pub fn seek(&self, to: SeekFrom) -> Result<u64> {
        let Ok(file) = self.disk() else { return Ok(0) };
        let offset = u64::try_from(file.locate(to)?).map_err(|_| Error::NEGATIVE_SEEK)?;
        Ok(file.seek(SeekFrom::Start(offset))?)
    }

    pub fn set_len(&self, size: u64) -> Result<()> {
        Ok(self.require(FILE_WRITE_DATA)?.disk()?.set_len(size)?)
    }

    pub fn set_times(&self, accessed: Option<i64>, written: Option<i64>) -> Result<()> {
        Ok(self.require(FILE_WRITE_ATTRIBUTES)?.disk()?.set_times(None, accessed, written)?)
    }

    /// Has the host write the file to its disk.
    pub fn flush(&self) -> Result<()> {
        match &self.require(ANY_WRITE)?.device {
            Device::Disk(file) => Ok(file.flush()?),
            Device::Console(..) => Err(Status::INVALID_HANDLE.into()),
            _ => Ok(()),
        }
    }

    pub fn write_console(&self, thread: &mut Thread, text: &[u16]) -> Result<()> {
        let Device::Console(console, _) = &self.device else { return Err(Status::INVALID_HANDLE.into()) };
        console.write_text(thread, text)
    }

    /// Waits for some bytes. Returns 0 at the end of a file or pipe.
    pub fn read(&self, thread: &mut Thread, bytes: &mut [u8]) -> Result<usize> {
        let result = match &self.require(FILE_READ_DATA)?.device {
            Device::Disk(file) => return Ok(file.read(bytes, None)?),
            Device::Pipe(end) => {
                self.wait_for(thread, |request| end.read(request, Sink::Kept, bytes.len())).map(|done| {
                    bytes[..done.kept.len()].copy_from_slice(&done.kept);
                    done.kept.len()
                })
            }
            _ => self.read_device(thread, bytes),
        };
        match result {
            Err(Failure::Status(Status::PIPE_BROKEN | Status::END_OF_FILE)) => Ok(0),
            result => result,
        }
    }

    /// For a file on a disk.
    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<usize, Status> {
        self.require(FILE_READ_DATA)?.disk()?.read(bytes, Some(offset))
    }

    /// Waits until all the bytes are written, unless a pipe has been told not to.
    pub fn write(&self, thread: &mut Thread, bytes: &[u8]) -> Result<usize> {
        match &self.require(ANY_WRITE)?.device {
            Device::Disk(file) => Ok(file.write(bytes, None)?),
            Device::Pipe(end) => Ok(self.wait_for(thread, |request| end.write(request, bytes.into()))?.count),
            Device::Stream(stream) => stream.write_all(thread, bytes).map(|()| bytes.len()),
            Device::Console(console, Side::Output) => console.write_bytes(thread, bytes).map(|()| bytes.len()),
            Device::Socket(socket) => socket.0.write(thread, bytes),
            Device::Null => Ok(bytes.len()),
            _ => Err(Status::INVALID_HANDLE.into()),
        }
    }

    fn read_device(&self, thread: &mut Thread, bytes: &mut [u8]) -> Result<usize> {
        match &self.device {
            Device::Stream(_) | Device::Null if bytes.is_empty() => Ok(0),
            Device::Stream(stream) => match stream.read(thread, bytes)? {
                0 => Err(if stream.is_pipe { Status::PIPE_BROKEN } else { Status::END_OF_FILE }.into()),
                count => Ok(count),
            },
            Device::Console(console, Side::Input) => console.read_bytes(thread, bytes),
            Device::Socket(socket) => socket.0.read(thread, bytes),
            Device::Null => Err(Status::END_OF_FILE.into()),
            _ => Err(Status::INVALID_HANDLE.into()),
        }
    }

    /// `NtReadFile`.
    pub(super) fn start_read(&self, thread: &mut Thread, notice: &Notice, transfer: Transfer) -> Result<Done> {
        let (address, length) = self.require(FILE_READ_DATA)?.check(thread, notice, transfer, Access::Write)?;
        let count = match &self.device {
            Device::Disk(file) => {
                match thread.memory().lend_mut(address, length, |it| file.read(it, transfer.offset))?? {
                    0 if length > 0 => return Err(Status::END_OF_FILE.into()),
                    count => count,
                }
            }
            Device::Pipe(end) => {
                return self.run(thread, notice, |it| end.read(it, Sink::Guest(address), length as usize));
            }
            _ => {
                let mut bytes = vec![0; CHUNK.min(length as usize)];
                let count = self.read_device(thread, &mut bytes)?;
                thread.memory().write_bytes(address, &bytes[..count])?;
                count
            }
        };
        self.run(thread, notice, |_| Ok(Done::ok(count).into()))
    }

    /// `NtWriteFile`.
    pub(super) fn start_write(&self, thread: &mut Thread, notice: &Notice, transfer: Transfer) -> Result<Done> {
        let (address, length) = self.require(ANY_WRITE)?.check(thread, notice, transfer, Access::Read)?;
        match &self.device {
            Device::Disk(file) => drop(thread.memory().lend(address, length, |it| file.write(it, transfer.offset))??),
            Device::Pipe(end) => {
                let bytes = thread.memory().read_vec(address, length)?;
                return self.run(thread, notice, |request| end.write(request, bytes));
            }
            _ => {
                for start in (0..length).step_by(CHUNK) {
                    let bytes = thread.memory().read_vec(address + start, (length - start).min(CHUNK as u64))?;
                    self.write(thread, &bytes)?;
                }
            }
        }
        self.run(thread, notice, |_| Ok(Done::ok(length as usize).into()))
    }

    /// A bad buffer is an error here, not an exception: on Windows it is the kernel that touches it.
    fn check(
        &self,
        thread: &Thread,
        notice: &Notice,
        transfer: Transfer,
        access: Access,
    ) -> Result<(u64, u64), Status> {
        if transfer.offset.is_none() && !self.is_synchronous() && self.kind() == FileKind::Disk {
            return Err(Status::INVALID_PARAMETER);
        }
        let (address, length) = (transfer.buffer.address(), transfer.length.into());
        thread.memory().check(address, length, access).map_err(|_| Status::ACCESS_VIOLATION)?;
        notice.begin();
        Ok((address, length))
    }

    /// Starts an operation and reports its end as `notice` asks. A synchronous file waits for that.
    pub(super) fn run(
        &self,
        thread: &mut Thread,
        notice: &Notice,
        start: impl FnOnce(&Request) -> Result<Progress, Status>,
    ) -> Result<Done> {
        if !self.is_synchronous() {
            self.notifier.check_room()?;
        }
        let request = Request::new(thread, &self.notifier, notice);
        match start(&request)? {
            Progress::Done(done) => Ok(request.finish_at_once(done)),
            Progress::Pending(operation) if self.is_synchronous() => operation.wait(thread, None),
            Progress::Pending(_) => Ok(Status::PENDING.into()),
        }
    }

    /// Runs an operation to its end, on any kind of file, and tells no one else.
    pub(super) fn wait_for(
        &self,
        thread: &mut Thread,
        start: impl FnOnce(&Request) -> Result<Progress, Status>,
    ) -> Result<Done> {
        let done = match start(&Request::new(thread, &self.notifier, &Notice::default()))? {
            Progress::Done(done) => done,
            Progress::Pending(operation) => operation.wait(thread, None)?,
        };
        if done.status.is_error() { Err(done.status.into()) } else { Ok(done) }
    }
}

/// The guest's side of a read or write.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub buffer: Ptr,
    pub length: u32,
    pub offset: Option<u64>,
}
