//! `FILE` and its buffering. The structure is msvcrt's, whose fields old programs reach through macros.

pub mod characters;
pub mod control;
pub mod open;

use std::io::SeekFrom;
use std::sync::Arc;

use zerocopy::IntoBytes;

use super::descriptor::{Descriptor, Mode};
use super::errors::{EBADF, EILSEQ, errno, record, require};
use super::pure::number::Source;
use super::pure::unit::Unit;
use super::runtime::Crt;
use super::{allocator, locale, locks};
use crate::memory::{Ptr, Value};
use crate::windows::Thread;
use crate::windows::api::{Failure, Result};
use crate::windows::object::Handle;
use crate::windows::sync::CriticalSection;

/// The size of `_iob`. Any further stream is on the heap, with its lock right after it.
pub const STANDARD_STREAMS: u64 = 20;
pub const STDIN: u64 = 0;
pub const STDOUT: u64 = 1;
const STDERR: u64 = 2;
const BUFFER_SIZE: i32 = 4096;

const READING: u32 = 1;
const WRITING: u32 = 2;
const UNBUFFERED: u32 = 4;
const OWN_BUFFER: u32 = 8;
const AT_END: u32 = 0x10;
const FAILED: u32 = 0x20;
/// Open for both directions. `READING` or `WRITING` then says which the buffer is being used for.
const UPDATING: u32 = 0x80;
const IN_USE: u32 = READING | WRITING | UPDATING;

crate::guest_struct! {
    pub struct File {
        next: Ptr,
        /// The bytes left to read at `next`, or the room left to write.
        count: i32,
        base: Ptr,
        flags: u32,
        descriptor: i32,
        /// The buffer of an unbuffered stream.
        spare: i32,
        capacity: i32,
        temporary_name: Ptr,
    }
}

#[derive(Default)]
pub struct List {
    /// The streams beyond `_iob`. They are reused, never freed.
    extra: Vec<Ptr<File>>,
    /// What `_setmaxstdio` set.
    limit: Option<usize>,
    /// The processes at the other end of `_popen`'s streams.
    pub children: Vec<(Ptr<File>, Handle)>,
}

pub fn standard(thread: &mut Thread, index: u64) -> Result<Ptr<File>> {
    Ok(Crt::of(thread)?.variables.streams.at(index, thread.width()))
}

fn all(thread: &Thread, crt: &Crt) -> Vec<Ptr<File>> {
    let standard = (0..STANDARD_STREAMS).map(|index| crt.variables.streams.at(index, thread.width()));
    standard.chain(crt.streams.lock().extra.iter().copied()).collect()
}

fn index_in_iob(thread: &Thread, crt: &Crt, file: Ptr<File>) -> u64 {
    file.address().wrapping_sub(crt.variables.streams.address()) / File::size(thread.width())
}

fn section(thread: &Thread, crt: &Crt, file: Ptr<File>) -> Ptr<CriticalSection> {
    match index_in_iob(thread, crt, file) {
        index @ ..STANDARD_STREAMS => locks::section(thread, crt, locks::FIRST_STREAM + index as u32),
        _ => file.at(1, thread.width()).cast(),
    }
}

/// A copy of a `FILE` that is being worked on.
pub struct Stream<'a> {
    pub thread: &'a mut Thread,
    crt: &'a Crt,
    address: Ptr<File>,
    file: File,
}

/// Locks a stream for one operation.
#[inline]
pub fn with<T>(thread: &mut Thread, file: Ptr<File>, body: impl FnOnce(&mut Stream) -> Result<T>) -> Result<T> {
    require(thread, !file.is_null())?;
    let crt = Crt::of(thread)?;
    locks::holding(thread, section(thread, &crt, file), |thread| without_lock(thread, &crt, file, body))
}

#[inline]
fn without_lock<T>(
    thread: &mut Thread,
    crt: &Crt,
    address: Ptr<File>,
    body: impl FnOnce(&mut Stream) -> Result<T>,
) -> Result<T> {
    let mut stream = Stream { file: address.read(thread.memory())?, thread, crt, address };
    let result = body(&mut stream);
    address.write(stream.thread.memory(), stream.file)?;
    result
}

impl Stream<'_> {
    fn has(&self, flags: u32) -> bool {
        self.file.flags & flags != 0
    }

    fn descriptor(&self) -> Result<Arc<Descriptor>> {
        self.crt.descriptors.lock().get(self.file.descriptor).ok_or(Failure::Errno(EBADF))
    }

    /// Sets the error indicator if the operation failed.
    fn noting<T>(&mut self, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.file.flags |= FAILED)
    }

    fn available(&self) -> u64 {
        self.file.count.max(0) as u64
    }

    fn consume(&mut self, bytes: u64) {
        (self.file.next, self.file.count) =
            (self.file.next.byte_add(bytes), self.file.count.wrapping_sub(bytes as i32));
    }

    /// The bytes before `next`.
    fn used(&self) -> u64 {
        self.file.next.address().saturating_sub(self.file.base.address()).min(self.file.capacity.max(0) as u64)
    }

    fn discard(&mut self) {
        (self.file.next, self.file.count) = (self.file.base, 0);
        if self.has(UPDATING) {
            self.file.flags &= !(READING | WRITING);
        }
    }

    fn set_buffer(&mut self, base: Ptr, capacity: i32, kind: u32) -> Result<()> {
        if self.has(OWN_BUFFER) {
            allocator::free(self.thread, self.file.base)?;
        }
        let flags = self.file.flags & !(OWN_BUFFER | UNBUFFERED) | kind;
        self.file = File { base, next: base, count: 0, capacity, flags, ..self.file };
        Ok(())
    }

    fn allocate_buffer(&mut self, capacity: i32) -> Result<()> {
        let base = Ptr::new(allocator::allocate(self.thread, capacity as u64)?);
        self.set_buffer(base, capacity, OWN_BUFFER)
    }

    fn make_unbuffered(&mut self) -> Result<()> {
        self.set_buffer(File::spare(self.address, self.thread.width()).cast(), 2, UNBUFFERED)
    }

    /// Readies the buffer for `READING` or `WRITING`.
    #[inline]
    fn turn_to(&mut self, direction: u32) -> Result<()> {
        if !self.has(direction) {
            let settled = if self.has(UPDATING) { self.settle() } else { errno(EBADF) };
            self.noting(settled)?;
            self.file.flags |= direction;
        }
        Ok(())
    }

    /// Empties the buffer, leaving the descriptor at the stream's position.
    fn settle(&mut self) -> Result<()> {
        if self.has(READING) && self.available() > 0 {
            let position = self.position()?;
            self.descriptor()?.seek(self.thread, SeekFrom::Start(position))?;
        }
        self.flush().map(|()| self.discard())
    }

    fn flush(&mut self) -> Result<()> {
        if !self.has(WRITING) {
            return Ok(());
        }
        let (base, used) = (self.file.base, self.used());
        self.discard();
        let written =
            if used == 0 { Ok(()) } else { self.descriptor().and_then(|to| to.write_from(self.thread, base, used)) };
        self.noting(written)
    }

    fn position(&mut self) -> Result<u64> {
        let (descriptor, memory) = (self.descriptor()?, self.thread.memory());
        if self.has(WRITING) && self.used() > 0 {
            if descriptor.mode() == Mode::Binary && !descriptor.appends {
                return Ok(descriptor.seek(self.thread, SeekFrom::Current(0))? + self.used());
            }
            self.flush()?;
            return self.position();
        }
        let unread = memory.read_vec(self.file.next.address(), if self.has(READING) { self.available() } else { 0 })?;
        Ok(descriptor.seek(self.thread, SeekFrom::Current(0))?.saturating_sub(descriptor.size_when_read(&unread)))
    }

    /// Makes room to write, and returns whether `size` bytes are worth buffering.
    ///
    /// stderr, and stdout on a console, are written at the end of each call unless the program gives them a buffer.
    #[cold]
    fn make_room(&mut self, size: u64) -> Result<bool> {
        self.flush()?;
        self.file.flags = self.file.flags & !AT_END | WRITING;
        if self.file.base.is_null() {
            let is_console = || self.descriptor().and_then(|it| it.file(self.thread)).is_ok_and(|it| it.is_console());
            match index_in_iob(self.thread, self.crt, self.address) {
                STDERR => return Ok(false),
                STDOUT if is_console() => return Ok(false),
                _ => self.allocate_buffer(BUFFER_SIZE)?,
            }
        }
        self.file.count = if self.has(UNBUFFERED) { 0 } else { self.file.capacity };
        Ok(size < self.available())
    }

    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.turn_to(WRITING)?;
        if bytes.len() as u64 > self.available() && !self.make_room(bytes.len() as u64)? {
            let written = self.descriptor().and_then(|to| to.write(self.thread, bytes));
            return self.noting(written);
        }
        self.thread.memory().write_bytes(self.file.next.address(), bytes)?;
        self.consume(bytes.len() as u64);
        Ok(())
    }

    fn write_from(&mut self, from: Ptr, size: u64) -> Result<()> {
        self.turn_to(WRITING)?;
        if size > self.available() && !self.make_room(size)? {
            let written = self.descriptor().and_then(|to| to.write_from(self.thread, from, size));
            return self.noting(written);
        }
        self.thread.memory().copy(self.file.next.address(), from.address(), size)?;
        self.consume(size);
        Ok(())
    }

    /// Wide text goes out as UTF-16, except in ordinary text mode, where it becomes the locale's multibyte text.
    #[inline]
    pub fn write_text<U: Unit>(&mut self, text: &[U]) -> Result<()> {
        if !U::WIDE || self.descriptor()?.mode() != Mode::Text {
            return self.write(text.as_bytes());
        }
        let locale = locale::current(self.thread)?;
        if let Some(bytes) = locale.convert::<U, u8>(text) {
            return self.write(&bytes);
        }
        let convertible: Vec<u8> = text.iter().map_while(|&unit| locale.convert::<U, u8>(&[unit])).flatten().collect();
        self.write(&convertible).and(errno(EILSEQ))
    }

    /// Reads from the descriptor. An error sets `errno` and the indicator, and reads as the end.
    fn read_directly(&mut self, to: Ptr, size: u64) -> Result<u64> {
        match self.descriptor().and_then(|from| from.read_into(self.thread, to, size)) {
            Ok(0) => self.file.flags |= AT_END,
            Ok(count) => return Ok(count),
            Err(failure) => record(self.thread, failure).map(|_| self.file.flags |= FAILED)?,
        }
        Ok(0)
    }

    fn prepare_to_read(&mut self) -> Result<()> {
        self.turn_to(READING)?;
        if self.file.base.is_null() { self.allocate_buffer(BUFFER_SIZE) } else { Ok(()) }
    }

    /// Returns whether there is something to read at `next`.
    #[inline]
    fn fill(&mut self) -> Result<bool> {
        self.prepare_to_read()?;
        if self.available() == 0 {
            let unit = 1 + u64::from(self.descriptor().is_ok_and(|it| it.mode().is_unicode()));
            let size = if self.has(UNBUFFERED) { unit } else { self.file.capacity as u64 };
            let count = self.read_directly(self.file.base, size)?;
            (self.file.next, self.file.count) = (self.file.base, count as i32);
            self.reload_spare()?;
        }
        Ok(self.available() > 0)
    }

    /// Keeps this copy from undoing a write to the buffer inside the `FILE`.
    fn reload_spare(&mut self) -> Result<()> {
        self.file.spare = File::spare(self.address, self.thread.width()).read(self.thread.memory())?;
        Ok(())
    }

    /// Returns how many bytes there were.
    fn read_into(&mut self, to: Ptr, size: u64) -> Result<u64> {
        self.prepare_to_read()?;
        let mut done = 0;
        while done < size {
            let (to, rest) = (to.byte_add(done), size - done);
            let count = if self.available() == 0 && rest >= self.file.capacity as u64 {
                self.file.next = self.file.base;
                self.read_directly(to, rest)?
            } else {
                let count = if self.fill()? { rest.min(self.available()) } else { 0 };
                self.thread.memory().copy(to.address(), self.file.next.address(), count)?;
                self.consume(count);
                count
            };
            if count == 0 {
                break;
            }
            done += count;
        }
        Ok(done)
    }

    #[inline]
    fn read_byte(&mut self) -> Result<Option<u8>> {
        if !self.fill()? {
            return Ok(None);
        }
        let byte = self.file.next.read(self.thread.memory())?;
        self.consume(1);
        Ok(Some(byte))
    }

    /// The reverse of [`Self::write_text`].
    #[inline]
    fn read_unit<U: Unit>(&mut self) -> Result<Option<U>> {
        let Some(first) = self.read_byte()? else { return Ok(None) };
        if !U::WIDE {
            return Ok(Some(first.into()));
        } else if self.descriptor()?.mode() != Mode::Text {
            return Ok(self.read_byte()?.map(|second| U::from_unit(u16::from_le_bytes([first, second]))));
        }
        let (locale, mut bytes) = (locale::current(self.thread)?, vec![first]);
        for _ in 1..locale.sequence_length(first) {
            bytes.extend(self.read_byte()?);
        }
        locale.convert::<u8, U>(&bytes).map_or(errno(EILSEQ), |units| Ok(units.first().copied()))
    }

    /// Returns whether there was room.
    fn unread<U: Unit>(&mut self, unit: U) -> Result<bool> {
        let multibyte = U::WIDE && self.descriptor()?.mode() == Mode::Text;
        let bytes =
            if multibyte { locale::current(self.thread)?.convert(&[unit]) } else { Some(unit.as_bytes().to_vec()) };
        let Some(bytes) = bytes.filter(|_| self.has(READING) || self.has(UPDATING) && !self.has(WRITING)) else {
            return Ok(false);
        };
        self.prepare_to_read()?;
        if self.available() == 0 {
            (self.file.next, self.file.count) = (self.file.base.byte_add(self.file.capacity as u64), 0);
        }
        if self.used() < bytes.len() as u64 {
            return Ok(false);
        }
        self.consume((bytes.len() as u64).wrapping_neg());
        self.thread.memory().write_bytes(self.file.next.address(), &bytes)?;
        self.file.flags &= !AT_END;
        self.reload_spare().map(|()| true)
    }
}

/// A stream as a [`Source`].
pub struct Reader<'a, 'b, U> {
    stream: &'a mut Stream<'b>,
    /// What `peek` found, once it has looked.
    ahead: Option<Result<Option<U>>>,
}

impl<'a, 'b, U: Unit> Reader<'a, 'b, U> {
    pub fn new(stream: &'a mut Stream<'b>) -> Self {
        Self { stream, ahead: None }
    }

    /// Puts the look-ahead back.
    pub fn finish(self) -> Result<()> {
        self.ahead.transpose()?.flatten().map_or(Ok(()), |unit| self.stream.unread(unit).map(drop))
    }
}

impl<U: Unit> Source for Reader<'_, '_, U> {
    fn peek(&mut self) -> Option<u32> {
        self.ahead.get_or_insert_with(|| self.stream.read_unit()).as_ref().ok()?.map(Unit::code)
    }

    fn advance(&mut self) {
        self.ahead = None;
    }
}
