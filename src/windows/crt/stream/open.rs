//! Opening and closing streams.

use super::{File, IN_USE, READING, STANDARD_STREAMS, STDERR, Stream, UPDATING, WRITING, all, section, with};
use crate::memory::{Ptr, Value};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::descriptor::open::{
    O_APPEND, O_CREAT, O_EXCL, O_NOINHERIT, O_RDWR, O_TEMPORARY, O_TRUNC, O_WRONLY, S_IREAD, S_IWRITE, SH_DENYNO,
    SH_SECURE, open_name,
};
use crate::windows::crt::descriptor::{self, O_BINARY, O_TEXT, O_U8TEXT, O_U16TEXT, O_WTEXT};
use crate::windows::crt::errors::{Code, DONE, EINVAL, EMFILE, Nullable, Posix, attempt, errno, invalid, require};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::{CRT, UCRT, allocator, files, locks, text};
use crate::windows::sync::{CriticalSection, initialize_critical_section};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        fopen / _wfopen = open;
        _fsopen / _wfsopen = open_shared;
        fopen_s / _wfopen_s = open_checked;
        freopen / _wfreopen = reopen;
        freopen_s / _wfreopen_s = reopen_checked;
        _fdopen / _wfdopen = open_descriptor;
        tmpfile = open_temporary;
        tmpfile_s = open_temporary_checked;
        fclose = close;
        _fcloseall = close_all;
        _getmaxstdio = limit;
        _setmaxstdio = set_limit;
    },
    exports! { cdecl in UCRT: _fclose_nolock = close; },
];

pub fn initialize(thread: &Thread, crt: &Crt) -> Result<()> {
    for (descriptor, flags) in (0..).zip([READING, WRITING, WRITING]) {
        let file = crt.variables.streams.at(descriptor as u64, thread.width());
        file.write(thread.memory(), File { flags, descriptor, ..File::default() })?;
    }
    Ok(())
}

/// The `_O_*` flags that a mode such as `r+b` or `w, ccs=UTF-8` stands for.
fn parse_mode(mode: &str, is_ucrt: bool) -> Option<u32> {
    let (letters, encoding) = mode.split_once(',').map_or((mode, None), |(letters, rest)| (letters, Some(rest)));
    let mut letters = letters.bytes().filter(|&letter| letter != b' ');
    let mut flags = match letters.next()? {
        b'r' => 0,
        b'w' => O_WRONLY | O_CREAT | O_TRUNC,
        b'a' => O_WRONLY | O_CREAT | O_APPEND,
        _ => return None,
    };
    for letter in letters {
        flags = match letter {
            b'+' => flags & !O_WRONLY | O_RDWR,
            b'b' => flags | O_BINARY,
            b't' => flags | O_TEXT,
            b'x' => flags | O_EXCL,
            b'D' => flags | O_TEMPORARY,
            b'N' => flags | O_NOINHERIT,
            // Hints about caching.
            b'c' | b'n' | b'S' | b'R' | b'T' => flags,
            _ if is_ucrt => return None,
            _ => flags,
        };
    }
    match encoding.map(|encoding| encoding.replace(' ', "").to_ascii_uppercase()).as_deref() {
        None => Some(flags),
        Some("CCS=UTF-8") => Some(flags | O_U8TEXT),
        Some("CCS=UTF-16LE") => Some(flags | O_U16TEXT),
        Some("CCS=UNICODE") => Some(flags | O_WTEXT),
        Some(_) => None,
    }
}

fn read_mode<U: Unit>(thread: &mut Thread, mode: Str<U>) -> Result<u32> {
    let flags = parse_mode(&text::read_name(thread, mode)?, Crt::of(thread)?.is_ucrt);
    flags.map_or_else(|| invalid(thread, EINVAL), Ok)
}

impl Stream<'_> {
    fn attach(&mut self, descriptor: i32, flags: u32) {
        let flags = [READING, WRITING, UPDATING, UPDATING][(flags & (O_WRONLY | O_RDWR)) as usize];
        self.file = File { flags, descriptor, ..File::default() };
    }

    fn close(&mut self) -> Result<()> {
        if !self.has(IN_USE) {
            return errno(EINVAL);
        }
        let (flushed, descriptor) = (self.flush(), self.file.descriptor);
        self.set_buffer(Ptr::NULL, 0, 0)?;
        self.file = File { descriptor: -1, ..File::default() };
        descriptor::close(self.thread, descriptor).and(flushed)
    }
}

fn unused(thread: &mut Thread, crt: &Crt) -> Result<Ptr<File>> {
    let (known, width) = (all(thread, crt), thread.width());
    for &file in &known[STDERR as usize + 1..] {
        if File::flags(file, width).read(thread.memory())? & IN_USE == 0 {
            return Ok(file);
        }
    }
    if known.len() >= limit(thread)? as usize {
        return errno(EMFILE);
    }
    let file = allocator::allocate_zeroed(&thread.process, File::size(width) + CriticalSection::size(width))?;
    initialize_critical_section(thread, section(thread, crt, file))?;
    crt.streams.lock().extra.push(file);
    Ok(file)
}

/// Makes a stream for a descriptor that was opened with these flags.
pub fn wrap(thread: &mut Thread, descriptor: i32, flags: u32) -> Result<Ptr<File>> {
    let crt = Crt::of(thread)?;
    locks::holding(thread, locks::section(thread, &crt, locks::STREAM_LIST), |thread| {
        let file = unused(thread, &crt)?;
        with(thread, file, |stream| {
            stream.attach(descriptor, flags);
            Ok(file)
        })
    })
}

fn open_with_flags(thread: &mut Thread, name: &str, flags: u32, sharing: u32) -> Result<Nullable<File>> {
    let descriptor = open_name(thread, name, flags, sharing, S_IREAD | S_IWRITE)?;
    wrap(thread, descriptor, flags)
        .map(Posix)
        .or_else(|failure| descriptor::close(thread, descriptor).and(Err(failure)))
}

fn open_shared<U: Unit>(thread: &mut Thread, name: Str<U>, mode: Str<U>, sharing: u32) -> Result<Nullable<File>> {
    let (name, flags) = (text::read_name(thread, name)?, read_mode(thread, mode)?);
    if name.is_empty() { errno(EINVAL) } else { open_with_flags(thread, &name, flags, sharing) }
}

fn open<U: Unit>(thread: &mut Thread, name: Str<U>, mode: Str<U>) -> Result<Nullable<File>> {
    open_shared(thread, name, mode, SH_DENYNO)
}

/// The `_s` form of a function that returns a stream.
fn store(
    thread: &mut Thread,
    out: Ptr<Ptr<File>>,
    open: impl FnOnce(&mut Thread) -> Result<Nullable<File>>,
) -> Result<Code> {
    require(thread, !out.is_null())?;
    let opened = open(thread);
    out.write(thread.memory(), opened.as_ref().map_or(Ptr::NULL, |file| file.0))?;
    opened.and(DONE)
}

fn open_checked<U: Unit>(thread: &mut Thread, out: Ptr<Ptr<File>>, name: Str<U>, mode: Str<U>) -> Result<Code> {
    store(thread, out, |thread| open_shared(thread, name, mode, SH_SECURE))
}

fn reopen<U: Unit>(thread: &mut Thread, name: Str<U>, mode: Str<U>, file: Ptr<File>) -> Result<Nullable<File>> {
    let (name, flags) = (text::read_name(thread, name)?, read_mode(thread, mode)?);
    with(thread, file, |stream| {
        attempt(stream.close())?;
        let descriptor = open_name(stream.thread, &name, flags, SH_DENYNO, S_IREAD | S_IWRITE)?;
        stream.attach(descriptor, flags);
        Ok(Posix(file))
    })
}

fn reopen_checked<U: Unit>(
    thread: &mut Thread,
    out: Ptr<Ptr<File>>,
    name: Str<U>,
    mode: Str<U>,
    file: Ptr<File>,
) -> Result<Code> {
    store(thread, out, |thread| reopen(thread, name, mode, file))
}

fn open_descriptor<U: Unit>(thread: &mut Thread, descriptor: i32, mode: Str<U>) -> Result<Nullable<File>> {
    descriptor::get(thread, descriptor)?;
    let flags = read_mode(thread, mode)?;
    wrap(thread, descriptor, flags).map(Posix)
}

fn open_temporary(thread: &mut Thread) -> Result<Nullable<File>> {
    let name = files::names::unused_temporary(thread, None, "t")?;
    open_with_flags(thread, &name, O_RDWR | O_CREAT | O_EXCL | O_BINARY | O_TEMPORARY, SH_DENYNO)
}

fn open_temporary_checked(thread: &mut Thread, out: Ptr<Ptr<File>>) -> Result<Code> {
    store(thread, out, open_temporary)
}

pub fn close(thread: &mut Thread, file: Ptr<File>) -> Result<Posix> {
    with(thread, file, |stream| stream.close()).map(|()| Posix(0))
}

/// Spares the three standard streams.
fn close_all(thread: &mut Thread) -> Result<i32> {
    let crt = Crt::of(thread)?;
    let others = all(thread, &crt).into_iter().skip(STDERR as usize + 1);
    others.map(|file| Ok(i32::from(attempt(close(thread, file))?.is_some()))).sum()
}

fn limit(thread: &mut Thread) -> Result<u32> {
    const DEFAULT: usize = 512;
    Ok(Crt::of(thread)?.streams.lock().limit.unwrap_or(DEFAULT) as u32)
}

fn set_limit(thread: &mut Thread, limit: u32) -> Result<Posix<u32>> {
    let crt = Crt::of(thread)?;
    require(thread, (STANDARD_STREAMS as u32..=if crt.is_ucrt { 8192 } else { 2048 }).contains(&limit))?;
    crt.streams.lock().limit = Some(limit as usize);
    Ok(Posix(limit))
}
