//! Reading and writing characters, lines and blocks.

use super::{File, STDIN, STDOUT, Stream, standard, with};
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::errors::{ERANGE, Nullable, Posix, invalid, require};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::text::{self, Capacity, UNLIMITED};
use crate::windows::crt::{CRT, MSVCRT, UCRT};

// The locks are recursive, so the `_nolock` variants may as well take them.
pub const FAMILIES: [Family; 3] = [
    exports! { cdecl in CRT:
        fgetc / fgetwc = get;
        getc / getwc = get;
        getchar / getwchar = get_standard;
        _fgetchar / _fgetwchar = get_standard;
        fputc / fputwc = put;
        putc / putwc = put;
        putchar / putwchar = put_standard;
        _fputchar / _fputwchar = put_standard;
        ungetc / ungetwc = unget;
        fgets / fgetws = get_line;
        gets / _getws = get_standard_line_unchecked;
        fputs / fputws = put_string;
        puts / _putws = put_standard_line;
        fread = read;
        fwrite = write;
        _getw = get_word;
        _putw = put_word;
    },
    exports! { cdecl in MSVCRT:
        _filbuf = get<u8>;
        _flsbuf = put<u8>;
    },
    exports! { cdecl in UCRT:
        _fgetc_nolock / _fgetwc_nolock = get;
        _getc_nolock / _getwc_nolock = get;
        _fputc_nolock / _fputwc_nolock = put;
        _putc_nolock / _putwc_nolock = put;
        _ungetc_nolock / _ungetwc_nolock = unget;
        gets_s / _getws_s = get_standard_line;
        _fread_nolock = read;
        _fwrite_nolock = write;
        fread_s = read_checked;
        _fread_nolock_s = read_checked;
    },
];

/// Its low half is `WEOF`.
const EOF: i32 = -1;

fn get<U: Unit>(thread: &mut Thread, file: Ptr<File>) -> Result<Posix> {
    Ok(Posix(with(thread, file, |stream| stream.read_unit::<U>())?.map_or(EOF, |unit| unit.code() as i32)))
}

fn get_standard<U: Unit>(thread: &mut Thread) -> Result<Posix> {
    standard(thread, STDIN).and_then(|file| get::<U>(thread, file))
}

fn put<U: Unit>(thread: &mut Thread, unit: U, file: Ptr<File>) -> Result<Posix> {
    with(thread, file, |stream| stream.write_text(&[unit])).map(|()| Posix(unit.code() as i32))
}

fn put_standard<U: Unit>(thread: &mut Thread, unit: U) -> Result<Posix> {
    standard(thread, STDOUT).and_then(|file| put(thread, unit, file))
}

fn unget<U: Unit>(thread: &mut Thread, code: i32, file: Ptr<File>) -> Result<Posix> {
    let (unit, is_end) = (U::truncate(code as u32), if U::WIDE { code as i16 == -1 } else { code == EOF });
    let accepted = !is_end && with(thread, file, |stream| stream.unread(unit))?;
    Ok(Posix(if accepted { unit.code() as i32 } else { EOF }))
}

impl Stream<'_> {
    /// Copies up to `limit` units, through a newline. Returns their number.
    fn read_line<U: Unit>(&mut self, to: Ptr<U>, limit: u64) -> Result<u64> {
        let (mut done, mut ended) = (0, false);
        while done < limit && !ended {
            let to = text::advance(to, done);
            if U::WIDE {
                let Some(unit) = self.read_unit::<U>()? else { break };
                to.write(self.thread.memory(), unit)?;
                (done, ended) = (done + 1, unit.is(b'\n'));
            } else if self.fill()? {
                let (memory, span) = (self.thread.memory(), self.available().min(limit - done));
                let newline = text::scan(memory, self.file.next, span, |chunk| u8::find(chunk, b'\n'))?;
                let count = span.min(newline + 1);
                memory.copy(to.address(), self.file.next.address(), count)?;
                self.consume(count);
                (done, ended) = (done + count, newline < span);
            } else {
                break;
            }
        }
        Ok(done)
    }
}

fn get_line<U: Unit>(thread: &mut Thread, to: Ptr<U>, capacity: i32, file: Ptr<File>) -> Result<Nullable<U>> {
    require(thread, capacity == 0 || capacity > 0 && !to.is_null())?;
    let length = with(thread, file, |stream| stream.read_line(to, (capacity as u64).saturating_sub(1)))?;
    if length == 0 && capacity != 1 {
        return Ok(Posix(Ptr::NULL));
    }
    text::advance(to, length).write(thread.memory(), U::NUL)?;
    Ok(Posix(to))
}

/// Drops the newline.
fn get_standard_line<U: Unit>(thread: &mut Thread, to: Ptr<U>, capacity: Capacity) -> Result<Nullable<U>> {
    require(thread, !to.is_null() && capacity.0 > 0)?;
    let file = standard(thread, STDIN)?;
    let read = with(thread, file, |stream| stream.read_line(to, capacity.0))?;
    let Some(last) = read.checked_sub(1) else { return Ok(Posix(Ptr::NULL)) };
    let length = if text::advance(to, last).read(thread.memory())?.is(b'\n') { last } else { read };
    text::advance(to, if length < capacity.0 { length } else { 0 }).write(thread.memory(), U::NUL)?;
    if length < capacity.0 { Ok(Posix(to)) } else { invalid(thread, ERANGE) }
}

fn get_standard_line_unchecked<U: Unit>(thread: &mut Thread, to: Ptr<U>) -> Result<Nullable<U>> {
    get_standard_line(thread, to, Word(UNLIMITED))
}

fn put_string<U: Unit>(thread: &mut Thread, string: Str<U>, file: Ptr<File>) -> Result<Posix> {
    require(thread, !string.is_null())?;
    let units = text::read_short(thread.memory(), string)?;
    with(thread, file, |stream| stream.write_text(&units)).map(|()| Posix(0))
}

fn put_standard_line<U: Unit>(thread: &mut Thread, string: Str<U>) -> Result<Posix> {
    require(thread, !string.is_null())?;
    let (mut units, file) = (text::read_short(thread.memory(), string)?, standard(thread, STDOUT)?);
    units.push(b'\n'.into());
    with(thread, file, |stream| stream.write_text(&units)).map(|()| Posix(0))
}

fn total_size(thread: &mut Thread, block: Ptr, size: Word, count: Word) -> Result<u64> {
    let total = size.0.saturating_mul(count.0);
    require(thread, total == 0 || !block.is_null() && total < thread.width().truncate(u64::MAX)).map(|()| total)
}

fn read(thread: &mut Thread, to: Ptr, size: Word, count: Word, file: Ptr<File>) -> Result<Posix<Word, 0>> {
    Ok(Posix(Word(match total_size(thread, to, size, count)? {
        0 => 0,
        total => with(thread, file, |stream| stream.read_into(to, total))? / size.0,
    })))
}

fn read_checked(
    thread: &mut Thread,
    to: Ptr,
    capacity: Capacity,
    size: Word,
    count: Word,
    file: Ptr<File>,
) -> Result<Posix<Word, 0>> {
    if total_size(thread, to, size, count)? <= capacity.0 {
        return read(thread, to, size, count, file);
    }
    // Asking for too much is only an error if there is that much.
    let (done, more) = with(thread, file, |stream| Ok((stream.read_into(to, capacity.0)?, stream.fill()?)))?;
    if more { invalid(thread, ERANGE) } else { Ok(Posix(Word(done / size.0))) }
}

fn write(thread: &mut Thread, from: Ptr, size: Word, count: Word, file: Ptr<File>) -> Result<Posix<Word, 0>> {
    match total_size(thread, from, size, count)? {
        0 => Ok(Posix(Word(0))),
        total => with(thread, file, |stream| stream.write_from(from, total)).map(|()| Posix(count)),
    }
}

fn get_word(thread: &mut Thread, file: Ptr<File>) -> Result<Posix> {
    let bytes: Option<Vec<u8>> = with(thread, file, |stream| (0..4).map(|_| stream.read_byte()).collect())?;
    Ok(Posix(bytes.and_then(|bytes| bytes.try_into().ok()).map_or(EOF, i32::from_le_bytes)))
}

fn put_word(thread: &mut Thread, word: i32, file: Ptr<File>) -> Result<Posix> {
    with(thread, file, |stream| stream.write(&word.to_le_bytes())).map(|()| Posix(word))
}
