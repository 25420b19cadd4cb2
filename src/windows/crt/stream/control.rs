//! A stream's position, buffer, indicators and lock.

use std::io::SeekFrom;

use super::{
    AT_END, FAILED, File, IN_USE, READING, STANDARD_STREAMS, WRITING, all, section, standard, with, without_lock,
};
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::crt::descriptor::{destination, short_position};
use crate::windows::crt::errors::{Code, DONE, EINVAL, Posix, attempt, errno, require};
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::{CRT, UCRT, locks};
use crate::windows::sync::{enter_critical_section, leave_critical_section};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        fflush = flush;
        _flushall = flush_all;
        fseek = seek_32;
        _fseeki64 = seek;
        ftell = tell_32;
        _ftelli64 = tell;
        fgetpos = get_position;
        fsetpos = set_position;
        rewind = rewind;
        setvbuf = set_buffering;
        setbuf = set_buffer;
        feof = indicator<AT_END>;
        ferror = indicator<FAILED>;
        clearerr = clear_indicators;
        clearerr_s = clear_indicators;
        _fileno = descriptor_of;
        _lock_file = lock;
        _unlock_file = unlock;
    },
    exports! { cdecl in UCRT:
        __acrt_iob_func = standard_stream;
        _fflush_nolock = flush;
        _fseek_nolock = seek_32;
        _fseeki64_nolock = seek;
        _ftell_nolock = tell_32;
        _ftelli64_nolock = tell;
        _get_stream_buffer_pointers = buffer_fields;
    },
];

const IONBF: u32 = 4;
/// It means full buffering on Windows.
const IOLBF: u32 = 0x40;

fn standard_stream(thread: &mut Thread, index: u32) -> Result<Ptr<File>> {
    standard(thread, u64::from(index) % STANDARD_STREAMS)
}

/// Returns how many streams are open, and whether all that were being written could be flushed.
///
/// Only those are locked: another thread may hold stdin for as long as nobody types.
pub fn flush_everything(thread: &mut Thread, crt: &Crt, locking: bool) -> Result<(i32, bool)> {
    let (mut open, mut flushed) = (0, true);
    for file in all(thread, crt) {
        let flags = File::flags(file, thread.width()).read(thread.memory())?;
        open += i32::from(flags & IN_USE != 0);
        if flags & WRITING != 0 {
            let flush = |thread: &mut Thread| without_lock(thread, crt, file, |stream| stream.flush());
            let result =
                if locking { locks::holding(thread, section(thread, crt, file), flush) } else { flush(thread) };
            flushed &= attempt(result)?.is_some();
        }
    }
    Ok((open, flushed))
}

fn flush_all(thread: &mut Thread) -> Result<i32> {
    let crt = Crt::of(thread)?;
    Ok(flush_everything(thread, &crt, true)?.0)
}

/// msvcrt also throws away what has been read ahead, which programs use on stdin.
fn flush(thread: &mut Thread, file: Ptr<File>) -> Result<Posix> {
    let crt = Crt::of(thread)?;
    if file.is_null() {
        return Ok(Posix(if flush_everything(thread, &crt, true)?.1 { 0 } else { -1 }));
    }
    with(thread, file, |stream| {
        if !crt.is_ucrt && stream.has(READING) {
            stream.discard();
        }
        stream.flush().map(|()| Posix(0))
    })
}

fn seek(thread: &mut Thread, file: Ptr<File>, offset: i64, origin: u32) -> Result<Posix> {
    require(thread, origin <= 2)?;
    with(thread, file, |stream| {
        let to = match destination(offset, origin)? {
            SeekFrom::Current(offset) => {
                SeekFrom::Start(stream.position()?.checked_add_signed(offset).map_or(errno(EINVAL), Ok)?)
            }
            to => to,
        };
        stream.flush()?;
        stream.descriptor()?.seek(stream.thread, to)?;
        stream.discard();
        stream.file.flags &= !AT_END;
        Ok(Posix(0))
    })
}

fn seek_32(thread: &mut Thread, file: Ptr<File>, offset: i32, origin: u32) -> Result<Posix> {
    seek(thread, file, offset.into(), origin)
}

fn tell(thread: &mut Thread, file: Ptr<File>) -> Result<Posix<i64>> {
    Ok(Posix(with(thread, file, |stream| stream.position())? as i64))
}

fn tell_32(thread: &mut Thread, file: Ptr<File>) -> Result<Posix> {
    short_position(tell(thread, file)?.0)
}

fn get_position(thread: &mut Thread, file: Ptr<File>, out: Ptr<i64>) -> Result<Posix> {
    let position = tell(thread, file)?.0;
    out.write(thread.memory(), position)?;
    Ok(Posix(0))
}

fn set_position(thread: &mut Thread, file: Ptr<File>, position: Ptr<i64>) -> Result<Posix> {
    seek(thread, file, position.read(thread.memory())?, 0)
}

fn rewind(thread: &mut Thread, file: Ptr<File>) -> Result<Posix> {
    clear_indicators(thread, file)?;
    seek(thread, file, 0, 0)
}

fn set_buffering(thread: &mut Thread, file: Ptr<File>, buffer: Ptr, mode: u32, size: Word) -> Result<Posix> {
    require(thread, mode == IONBF || matches!(mode, 0 | IOLBF) && (2..=i32::MAX as u64).contains(&size.0))?;
    let capacity = size.0 as i32 & !1;
    with(thread, file, |stream| {
        attempt(stream.settle())?;
        match buffer.non_null() {
            _ if mode == IONBF => stream.make_unbuffered(),
            Some(buffer) => stream.set_buffer(buffer, capacity, 0),
            None => stream.allocate_buffer(capacity),
        }
    })?;
    Ok(Posix(0))
}

fn set_buffer(thread: &mut Thread, file: Ptr<File>, buffer: Ptr) -> Result<Posix> {
    const BUFSIZ: Word = Word(512);
    set_buffering(thread, file, buffer, if buffer.is_null() { IONBF } else { 0 }, BUFSIZ)
}

fn indicator<const FLAG: u32>(thread: &mut Thread, file: Ptr<File>) -> Result<u32> {
    require(thread, !file.is_null())?;
    let is_set = File::flags(file, thread.width()).read(thread.memory())? & FLAG != 0;
    Ok(if is_set && !Crt::of(thread)?.is_ucrt { FLAG } else { is_set.into() })
}

fn clear_indicators(thread: &mut Thread, file: Ptr<File>) -> Result<Code> {
    with(thread, file, |stream| {
        stream.file.flags &= !(AT_END | FAILED);
        DONE
    })
}

fn descriptor_of(thread: &mut Thread, file: Ptr<File>) -> Result<Posix> {
    require(thread, !file.is_null())?;
    Ok(Posix(File::descriptor(file, thread.width()).read(thread.memory())?))
}

fn lock(thread: &mut Thread, file: Ptr<File>) -> Result<()> {
    let crt = Crt::of(thread)?;
    enter_critical_section(thread, section(thread, &crt, file))
}

fn unlock(thread: &mut Thread, file: Ptr<File>) -> Result<()> {
    let crt = Crt::of(thread)?;
    leave_critical_section(thread, section(thread, &crt, file))
}

/// Microsoft's `std::filebuf` works on the `FILE`'s buffer directly.
fn buffer_fields(
    thread: &mut Thread,
    file: Ptr<File>,
    base: Ptr<Ptr<Ptr>>,
    next: Ptr<Ptr<Ptr>>,
    count: Ptr<Ptr<i32>>,
) -> Result<Code> {
    require(thread, !file.is_null())?;
    let (memory, width) = (thread.memory(), thread.width());
    base.write_optional(memory, File::base(file, width))?;
    next.write_optional(memory, File::next(file, width))?;
    count.write_optional(memory, File::count(file, width))?;
    DONE
}
