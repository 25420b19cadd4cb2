//! Reading and writing through a descriptor's translation mode.

use std::io::SeekFrom;

use zerocopy::IntoBytes;

use super::{Descriptor, Mode, get};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Failure, Family, Result, exports};
use crate::windows::codes::Error;
use crate::windows::crt::CRT;
use crate::windows::crt::errors::{EBADF, Posix, require, windows_error};
use crate::windows::crt::pure::text_mode::{END_OF_TEXT, collapse, expand};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::io::{File, FileKind};
use crate::windows::text::CodePage;

pub const FAMILY: Family = exports! { cdecl in CRT:
    _read = read;
    _write = write;
};

/// The most that is held in host memory at a time.
pub const STEP: u64 = 1 << 17;

/// A file that is not open for this direction is a bad descriptor.
fn as_bad_descriptor(failure: Failure) -> Failure {
    if windows_error(&failure) == Some(Error::ACCESS_DENIED) { Failure::Errno(EBADF) } else { failure }
}

pub fn wide_units(bytes: &[u8]) -> Vec<u16> {
    bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect()
}

impl Descriptor {
    /// Writes all of the bytes.
    pub fn write(&self, thread: &mut Thread, bytes: &[u8]) -> Result<()> {
        let file = self.file(thread)?;
        if self.appends && file.kind() == FileKind::Disk {
            file.seek(SeekFrom::End(0))?;
        }
        let written = match self.mode() {
            Mode::Binary => file.write(thread, bytes),
            Mode::Text => file.write(thread, &expand(bytes)),
            _ if file.is_console() => return file.write_console(thread, &expand(&wide_units(bytes))),
            Mode::Utf16 => file.write(thread, expand(&wide_units(bytes)).as_bytes()),
            Mode::Utf8 => file.write(thread, &CodePage::UTF8.encode(&expand(&wide_units(bytes)))),
        };
        written.map(drop).map_err(as_bad_descriptor)
    }

    pub fn write_from(&self, thread: &mut Thread, from: Ptr, size: u64) -> Result<()> {
        (0..size).step_by(STEP as usize).try_for_each(|done| {
            let bytes = thread.memory().read_vec(from.byte_add(done).address(), STEP.min(size - done))?;
            self.write(thread, &bytes)
        })
    }

    /// One read of at most `size` bytes into guest memory. Zero is the end of the file.
    pub fn read_into(&self, thread: &mut Thread, to: Ptr, size: u64) -> Result<u64> {
        let (file, size) = (self.file(thread)?, size.min(STEP) as usize);
        let bytes = match self.mode() {
            Mode::Binary => self.read_raw(thread, &file, size)?,
            Mode::Text => self.read_text::<u8>(thread, &file, size)?,
            Mode::Utf16 if !file.is_console() => self.read_text::<u16>(thread, &file, size)?,
            Mode::Utf16 | Mode::Utf8 => self.read_utf8(thread, &file, size)?,
        };
        thread.memory().write_bytes(to.address(), &bytes)?;
        Ok(bytes.len() as u64)
    }

    fn read_raw(&self, thread: &mut Thread, file: &File, size: usize) -> Result<Vec<u8>> {
        let mut state = self.state.lock();
        if let held @ 1.. = state.read_ahead.len() {
            return Ok(state.read_ahead.drain(..held.min(size)).collect());
        }
        drop(state);
        let mut bytes = vec![0; size];
        let count = file.read(thread, &mut bytes).map_err(as_bad_descriptor)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    fn unread(&self, file: &File, bytes: &[u8]) -> Result<()> {
        match file.kind() {
            FileKind::Disk => drop(file.seek(SeekFrom::Current(-(bytes.len() as i64)))?),
            _ => drop(self.state.lock().read_ahead.splice(..0, bytes.iter().copied())),
        }
        Ok(())
    }

    fn read_text<U: Unit>(&self, thread: &mut Thread, file: &File, size: usize) -> Result<Vec<u8>> {
        let mut raw = self.read_raw(thread, file, size)?;
        if raw.len() % size_of::<U>() != 0 {
            raw.extend(self.read_raw(thread, file, 1)?);
        }
        let mut text = vec![U::NUL; raw.len() / size_of::<U>()];
        raw.truncate(text.as_bytes().len());
        text.as_mut_bytes().copy_from_slice(&raw);
        if let Some(end) = U::find(&text, END_OF_TEXT.into()) {
            // It is put back so that every later read ends there too. A console can be read on.
            if file.kind() != FileKind::Char {
                self.unread(file, text[end..].as_bytes())?;
            }
            text.truncate(end);
        } else if text.last().is_some_and(|last| last.is(b'\r')) {
            match self.read_raw(thread, file, size_of::<U>())? {
                next if next == U::from(b'\n').as_bytes() => text.push(b'\n'.into()),
                next => self.unread(file, &next)?,
            }
        }
        self.state.lock().latest_read = text.as_bytes().to_vec();
        collapse(&mut text);
        Ok(text.as_bytes().to_vec())
    }

    /// Each byte gives at most one unit, and only whole characters are taken.
    fn read_utf8(&self, thread: &mut Thread, file: &File, size: usize) -> Result<Vec<u8>> {
        let mut text = self.read_text::<u8>(thread, file, size / 2)?;
        while let Some(error) = str::from_utf8(&text).err().filter(|error| error.error_len().is_none()) {
            if error.valid_up_to() > 0 {
                let rest = text.split_off(error.valid_up_to());
                let latest = self.state.lock().latest_read.len();
                self.state.lock().latest_read.truncate(latest.saturating_sub(rest.len()));
                self.unread(file, &rest)?;
            } else if let [next] = self.read_raw(thread, file, 1)?[..] {
                text.push(next);
            } else {
                break;
            }
        }
        let units = CodePage::UTF8.decode(&text);
        Ok(units[..units.len().min(size / 2)].as_bytes().to_vec())
    }

    /// How many bytes of the file lie behind these, which end the latest read.
    pub fn size_when_read(&self, translated: &[u8]) -> u64 {
        let state = self.state.lock();
        let (size, newline): (usize, &[u8]) = match state.mode {
            Mode::Binary => return translated.len() as u64,
            Mode::Text => (translated.len(), b"\r\n"),
            Mode::Utf16 => (translated.len(), b"\r\0\n\0"),
            Mode::Utf8 => (CodePage::UTF8.encode(&wide_units(translated)).len(), b"\r\n"),
        };
        let (unit, mut rest, mut dropped) = (newline.len() / 2, &state.latest_read[..], 0);
        for _ in 0..size / unit {
            let skipped = if rest.ends_with(newline) { unit } else { 0 };
            (rest, dropped) = (&rest[..rest.len().saturating_sub(unit + skipped)], dropped + skipped);
        }
        (size + dropped) as u64
    }
}

fn read(thread: &mut Thread, number: i32, to: Ptr, size: u32) -> Result<Posix> {
    let (descriptor, size) = (get(thread, number)?, u64::from(size));
    let whole_units = !descriptor.mode().is_unicode() || size.is_multiple_of(2);
    require(thread, size <= i32::MAX as u64 && (size == 0 || !to.is_null()) && whole_units)?;
    let (mut done, is_disk) = (0, descriptor.file(thread)?.kind() == FileKind::Disk);
    while done < size {
        let (last, count) = (size - done <= STEP, descriptor.read_into(thread, to.byte_add(done), size - done)?);
        done += count;
        if last || count == 0 || !is_disk {
            break;
        }
    }
    Ok(Posix(done as i32))
}

fn write(thread: &mut Thread, number: i32, from: Ptr, size: u32) -> Result<Posix<u32>> {
    let descriptor = get(thread, number)?;
    require(thread, (size == 0 || !from.is_null()) && (!descriptor.mode().is_unicode() || size.is_multiple_of(2)))?;
    descriptor.write_from(thread, from, size.into()).map(|()| Posix(size))
}
