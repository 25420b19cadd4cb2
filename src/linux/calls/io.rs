//! Moving bytes: `read` and `write` in all their forms, seeking, and copying between descriptors.
//!
//! A single buffer is lent to the host without a copy.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::AsFd;

use rustix::io::{self as host_io, ReadWriteFlags};

use crate::fs::FileType;
use crate::guest_struct;
use crate::host::linux::calls as host;
use crate::linux::abi::{Abort, Errno, Fd, Flags, Offset, Outcome, Ptr, SignedWord, Value, Word, c, require};
use crate::linux::files::{Kind, OpenFile};
use crate::linux::signal::{Info, Signal};
use crate::linux::task::Task;

calls! {
    read; write; pread64; pwrite64; readv; writev; preadv; pwritev; preadv2; pwritev2;
    lseek; _llseek = llseek;
    sendfile = sendfile::<SignedWord>; sendfile64 = sendfile::<i64>; copy_file_range; splice; tee;
    fsync; fdatasync; syncfs = fsync, partial "Flushes only the file itself.";
    sync_file_range = fdatasync, partial "Flushes the whole file.";
    fadvise64; fadvise64_64; readahead;
}

/// The most that Linux transfers at once.
const MAX_TRANSFER: u64 = 0x7fff_f000;
/// The most that is gathered from, or scattered to, several buffers at once.
const MAX_GATHERED: u64 = 16 << 20;
/// The offset that means "wherever the file is".
const CURRENT_POSITION: i64 = -1;

guest_struct! {
    /// `struct iovec`.
    pub struct Segment { base: Ptr, len: Word }
}

/// The buffers of a vectored call, cut to what is transferred at once.
pub struct Segments(Vec<Segment>);

impl Segments {
    pub fn read(task: &Task, list: Ptr<Segment>, count: u64) -> Outcome<Self> {
        require(count <= c::UIO_MAXIOV.into(), Errno::INVAL)?;
        let mut room = MAX_GATHERED;
        let segment = |index| {
            let Segment { base, len } = task.get(list.at(index, task.width()))?;
            require(task.width().sign_extend(len.0) >= 0, Errno::INVAL)?;
            let len = len.0.min(room);
            room -= len;
            Ok(Segment { base, len: Word(len) })
        };
        (0..count).map(segment).collect::<Outcome<_>>().map(Self)
    }

    pub fn single(base: Ptr, len: u64) -> Self {
        Self(vec![Segment { base, len: Word(len.min(MAX_GATHERED)) }])
    }

    pub fn blank(&self) -> Vec<u8> {
        vec![0; self.0.iter().map(|segment| segment.len.0 as usize).sum()]
    }

    pub fn gather(&self, task: &Task) -> Outcome<Vec<u8>> {
        let mut bytes = self.blank();
        let mut rest = &mut bytes[..];
        for segment in self.0.iter().filter(|segment| segment.len.0 > 0) {
            let part = rest.split_off_mut(..segment.len.0 as usize).unwrap_or_default();
            task.memory().read_bytes(segment.base.address(), part)?;
        }
        Ok(bytes)
    }

    pub fn scatter(&self, task: &Task, mut bytes: &[u8]) -> Outcome<()> {
        for segment in self.0.iter().filter(|segment| segment.len.0 > 0) {
            if !bytes.is_empty() {
                bytes = &bytes[task.put_bytes(segment.base, segment.len.0, bytes)? as usize..];
            }
        }
        Ok(())
    }
}

impl Task {
    /// Makes a host call on `file`, letting other threads run if it may sleep.
    #[inline(always)]
    pub(super) fn transfer<T>(&self, file: &OpenFile, mut call: impl FnMut() -> Result<T, Errno>) -> Outcome<T> {
        if self.process.world.settings.deterministic && !self.may_sleep(file) {
            return Ok(call()?);
        }
        self.blocking(call)
    }

    /// Sleeping gives up a deterministic thread's turn, so it is worth a look first.
    fn may_sleep(&self, file: &OpenFile) -> bool {
        let is_nonblocking =
            || rustix::fs::fcntl_getfl(file).is_ok_and(|flags| flags.contains(crate::fs::OFlags::NONBLOCK));
        file.file_type() != Ok(FileType::RegularFile) && !is_nonblocking()
    }

    /// Raises SIGPIPE along with `EPIPE`.
    pub(super) fn signal_broken_pipe<T>(&self, outcome: Outcome<T>) -> Outcome<T> {
        if let Err(Abort::Error(Errno::PIPE)) = outcome {
            self.post(
                Some(self.tid),
                Info::from_process(Signal::known(c::SIGPIPE), c::SI_USER as i32, self.process.pid()),
            )?;
        }
        outcome
    }

    #[inline(always)]
    fn read_into(&self, file: &OpenFile, buffer: &mut [u8], offset: i64, flags: Flags) -> Outcome {
        let count = match file.kind() {
            Kind::MadeUpFolder => return Err(Errno::ISDIR.into()),
            Kind::Signals(queue) => self.read_signals(queue, buffer)?,
            Kind::Random => {
                self.process.world.fill_random(buffer);
                buffer.len()
            }
            _ if offset == CURRENT_POSITION && flags.0 == 0 => {
                self.transfer(file, || host_io::read(file, &mut *buffer))?
            }
            _ => {
                let flags = ReadWriteFlags::from_bits_retain(flags.0);
                self.transfer(file, || host_io::preadv2(file, &mut [IoSliceMut::new(buffer)], offset as u64, flags))?
            }
        };
        Ok(count as u64)
    }

    fn read_single(&self, fd: Fd, buffer: Ptr, len: u64, offset: i64) -> Outcome {
        let (file, len) = (self.file(fd)?, len.min(MAX_TRANSFER));
        if !matches!(file.kind(), Kind::Host | Kind::Simulated) {
            // Only the host kernel may be lent guest memory.
            return self.read_segments(&file, &Segments::single(buffer, len), offset, Flags::NONE);
        }
        let attempt =
            |len| self.memory().lend_mut(buffer.address(), len, |to| self.read_into(&file, to, offset, Flags::NONE));
        // Programs often offer more room than they have, knowing that less will come.
        match attempt(len).or_else(|fault| attempt(accessible_part(buffer, fault.address).ok_or(fault)?))? {
            // While the call slept, code on one of the buffer's pages may have come to be watched.
            Err(Abort::Error(Errno::FAULT)) => {
                self.read_segments(&file, &Segments::single(buffer, len), offset, Flags::NONE)
            }
            outcome => outcome,
        }
    }

    fn read_segments(&self, file: &OpenFile, segments: &Segments, offset: i64, flags: Flags) -> Outcome {
        let mut bytes = segments.blank();
        let count = self.read_into(file, &mut bytes, offset, flags)?;
        segments.scatter(self, &bytes[..count as usize])?;
        Ok(count)
    }

    #[inline(always)]
    fn write_from(&self, file: &OpenFile, bytes: &[u8], offset: i64, flags: Flags) -> Outcome {
        let write = |bytes: &[u8]| match (offset, ReadWriteFlags::from_bits_retain(flags.0)) {
            (CURRENT_POSITION, flags) if flags.is_empty() => host_io::write(file, bytes),
            (offset, flags) => host_io::pwritev2(file, &[IoSlice::new(bytes)], offset as u64, flags),
        };
        let mut count = self.signal_broken_pipe(self.transfer(file, || write(bytes)))?;
        // A write that the emulator interrupted for reasons of its own must not come back short.
        while count < bytes.len() && offset == CURRENT_POSITION && self.may_sleep(file) {
            match self.check_signals().and_then(|()| self.blocking(|| write(&bytes[count..]))) {
                Err(Abort::Stop(stop)) => return Err(stop.into()),
                Ok(0) | Err(_) => break,
                Ok(more) => count += more,
            }
        }
        Ok(count as u64)
    }

    fn write_single(&self, fd: Fd, buffer: Ptr, len: u64, offset: i64) -> Outcome {
        let file = self.file(fd)?;
        let attempt =
            |len| self.memory().lend(buffer.address(), len, |from| self.write_from(&file, from, offset, Flags::NONE));
        attempt(len.min(MAX_TRANSFER)).or_else(|fault| attempt(accessible_part(buffer, fault.address).ok_or(fault)?))?
    }
}

fn accessible_part(buffer: Ptr, fault_address: u64) -> Option<u64> {
    fault_address.checked_sub(buffer.address()).filter(|&len| len > 0)
}

fn explicit(offset: Offset) -> Result<i64, Errno> {
    require(offset.0 >= 0, Errno::INVAL).map(|()| offset.0)
}

fn read(task: &mut Task, fd: Fd, buffer: Ptr, len: u64) -> Outcome {
    task.read_single(fd, buffer, len, CURRENT_POSITION)
}

fn write(task: &mut Task, fd: Fd, buffer: Ptr, len: u64) -> Outcome {
    task.write_single(fd, buffer, len, CURRENT_POSITION)
}

fn pread64(task: &mut Task, fd: Fd, buffer: Ptr, len: u64, offset: Offset) -> Outcome {
    task.read_single(fd, buffer, len, explicit(offset)?)
}

fn pwrite64(task: &mut Task, fd: Fd, buffer: Ptr, len: u64, offset: Offset) -> Outcome {
    task.write_single(fd, buffer, len, explicit(offset)?)
}

fn readv(task: &mut Task, fd: Fd, list: Ptr<Segment>, count: u32) -> Outcome {
    task.read_segments(&*task.file(fd)?, &Segments::read(task, list, count.into())?, CURRENT_POSITION, Flags::NONE)
}

fn writev(task: &mut Task, fd: Fd, list: Ptr<Segment>, count: u32) -> Outcome {
    pwritev2(task, fd, list, count, u64::MAX, u64::MAX, Flags::NONE)
}

/// These calls take the offset's halves in two registers in both ABIs, though x86-64 needs only the first.
fn joined(task: &Task, low: u64, high: u64) -> Offset {
    Offset(task.width().pick(low | high << 32, low) as i64)
}

fn preadv(task: &mut Task, fd: Fd, list: Ptr<Segment>, count: u32, low: u64, high: u64) -> Outcome {
    explicit(joined(task, low, high))?;
    preadv2(task, fd, list, count, low, high, Flags::NONE)
}

fn pwritev(task: &mut Task, fd: Fd, list: Ptr<Segment>, count: u32, low: u64, high: u64) -> Outcome {
    explicit(joined(task, low, high))?;
    pwritev2(task, fd, list, count, low, high, Flags::NONE)
}

fn preadv2(task: &mut Task, fd: Fd, list: Ptr<Segment>, count: u32, low: u64, high: u64, flags: Flags) -> Outcome {
    task.read_segments(&*task.file(fd)?, &Segments::read(task, list, count.into())?, joined(task, low, high).0, flags)
}

fn pwritev2(task: &mut Task, fd: Fd, list: Ptr<Segment>, count: u32, low: u64, high: u64, flags: Flags) -> Outcome {
    let file = task.file(fd)?;
    task.write_from(&file, &Segments::read(task, list, count.into())?.gather(task)?, joined(task, low, high).0, flags)
}

fn seek(task: &Task, fd: Fd, offset: i64, whence: u32) -> Outcome {
    let file = task.file(fd)?;
    let (entries, next) = &mut *file.description.listing.lock();
    if entries.is_none() && *next == 0 {
        return Ok(host::lseek(file.as_fd(), offset, whence as i32)?);
    }
    // A position in a folder is an index into its listing.
    require(matches!(whence, c::SEEK_SET | c::SEEK_CUR), Errno::INVAL)?;
    let origin = if whence == c::SEEK_CUR { *next } else { 0 };
    *next = origin.checked_add_signed(offset as isize).ok_or(Errno::INVAL)?;
    entries.take_if(|_| *next == 0);
    Ok(*next as u64)
}

fn lseek(task: &mut Task, fd: Fd, offset: i64, whence: u32) -> Outcome {
    let position = seek(task, fd, offset, whence)?;
    require(task.width().sign_extend(position) == position as i64, Errno::OVERFLOW)?;
    Ok(position)
}

fn llseek(task: &mut Task, fd: Fd, high: u64, low: u64, position: Ptr<u64>, whence: u32) -> Outcome<()> {
    task.put(position, seek(task, fd, (high << 32 | low) as i64, whence)?)
}

/// An `off_t` of either size.
trait Position: Value {
    fn get(self) -> i64;
    fn of(offset: i64) -> Self;
}

impl Position for i64 {
    fn get(self) -> i64 {
        self
    }

    fn of(offset: i64) -> Self {
        offset
    }
}

impl Position for SignedWord {
    fn get(self) -> i64 {
        self.0
    }

    fn of(offset: i64) -> Self {
        Self(offset)
    }
}

/// Lets `call` advance an offset that the guest may have supplied.
fn with_position<P: Position>(task: &Task, at: Ptr<P>, call: impl FnOnce(&mut Option<i64>) -> Outcome) -> Outcome {
    let mut offset = task.get_optional(at)?.map(P::get);
    let count = task.signal_broken_pipe(call(&mut offset))?;
    task.put_optional(at, P::of(offset.unwrap_or(0)))?;
    Ok(count)
}

fn sendfile<P: Position>(task: &mut Task, to: Fd, from: Fd, at: Ptr<P>, len: u64) -> Outcome {
    let (to, from) = (task.file(to)?, task.file(from)?);
    with_position(task, at, |at| {
        task.transfer(&to, || host::sendfile(to.as_fd(), from.as_fd(), at.as_mut(), len as usize))
    })
}

type HostCopy = fn(
    std::os::fd::BorrowedFd,
    Option<&mut i64>,
    std::os::fd::BorrowedFd,
    Option<&mut i64>,
    usize,
    u32,
) -> Result<u64, Errno>;

fn copy_with(
    task: &Task,
    copy: HostCopy,
    source: (Fd, Ptr<i64>),
    sink: (Fd, Ptr<i64>),
    len: u64,
    flags: Flags,
) -> Outcome {
    let (from, to) = (task.file(source.0)?, task.file(sink.0)?);
    with_position(task, source.1, |from_at| {
        with_position(task, sink.1, |to_at| {
            task.blocking(|| copy(from.as_fd(), from_at.as_mut(), to.as_fd(), to_at.as_mut(), len as usize, flags.0))
        })
    })
}

fn copy_file_range(
    task: &mut Task,
    from: Fd,
    at: Ptr<i64>,
    to: Fd,
    to_at: Ptr<i64>,
    len: u64,
    flags: Flags,
) -> Outcome {
    copy_with(task, host::copy_file_range, (from, at), (to, to_at), len, flags)
}

fn splice(task: &mut Task, from: Fd, at: Ptr<i64>, to: Fd, to_at: Ptr<i64>, len: u64, flags: Flags) -> Outcome {
    copy_with(task, host::splice, (from, at), (to, to_at), len, flags)
}

fn tee(task: &mut Task, from: Fd, to: Fd, len: u64, flags: Flags) -> Outcome {
    let tee: HostCopy = |from, _, to, _, len, flags| host::tee(from, to, len, flags);
    copy_with(task, tee, (from, Ptr::NULL), (to, Ptr::NULL), len, flags)
}

fn fsync(task: &mut Task, fd: Fd) -> Outcome<()> {
    Ok(rustix::fs::fsync(&*task.file(fd)?)?)
}

fn fdatasync(task: &mut Task, fd: Fd) -> Outcome<()> {
    Ok(rustix::fs::fdatasync(&*task.file(fd)?)?)
}

fn fadvise64(task: &mut Task, fd: Fd, offset: Offset, len: u64, advice: i32) -> Outcome {
    fadvise64_64(task, fd, offset, Offset(len as i64), advice)
}

fn fadvise64_64(task: &mut Task, fd: Fd, offset: Offset, len: Offset, advice: i32) -> Outcome {
    Ok(host::fadvise(task.file(fd)?.as_fd(), offset.0, len.0, advice)?)
}

fn readahead(task: &mut Task, fd: Fd, offset: Offset, len: u64) -> Outcome {
    fadvise64(task, fd, offset, len, libc::POSIX_FADV_WILLNEED)
}
