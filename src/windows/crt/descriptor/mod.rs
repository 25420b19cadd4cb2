//! File descriptors: small numbers for handles, each with a translation mode.

pub mod mirror;
pub mod open;
pub mod transfer;

use std::io::SeekFrom;
use std::sync::Arc;

use parking_lot::Mutex;

use super::errors::{Code, DONE, EBADF, EINVAL, EMFILE, Posix, attempt, errno, invalid, require};
use super::runtime::Crt;
use super::{CRT, text, threads};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::io::{self, File, FileKind};
use crate::windows::object::Handle;

pub const FAMILY: Family = exports! { cdecl in CRT:
    _close = close;
    _dup = duplicate;
    _dup2 = duplicate_onto;
    _get_osfhandle = handle_of;
    _isatty = is_terminal;
    _setmode = set_mode;
    _get_fmode = default_mode;
    _set_fmode = set_default_mode;
    _lseek = seek_32;
    _lseeki64 = seek;
    _tell = tell;
    _telli64 = tell;
    _eof = at_end;
    _filelength = length;
    _filelengthi64 = length;
    _chsize = resize_32;
    _chsize_s = resize;
    _commit = commit;
    _locking = lock_range;
};

pub const O_TEXT: u32 = 0x4000;
pub const O_BINARY: u32 = 0x8000;
pub const O_WTEXT: u32 = 0x1_0000;
pub const O_U16TEXT: u32 = 0x2_0000;
pub const O_U8TEXT: u32 = 0x4_0000;

const MAX_DESCRIPTORS: usize = 8192;
const STANDARD: usize = 3;

/// The flags with which a parent describes a descriptor to its child.
const INHERITED_OPEN: u8 = 1;
const INHERITED_PIPE: u8 = 8;
const INHERITED_APPEND: u8 = 0x20;
const INHERITED_DEVICE: u8 = 0x40;
const INHERITED_TEXT: u8 = 0x80;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Binary,
    Text,
    /// In these two the program reads and writes UTF-16, and the name is the encoding of the file.
    Utf16,
    Utf8,
}

impl Mode {
    fn from_flags(flags: u32) -> Option<Self> {
        match flags & (O_TEXT | O_BINARY | O_WTEXT | O_U16TEXT | O_U8TEXT) {
            0 => None,
            O_TEXT => Some(Self::Text),
            flags if flags & O_BINARY != 0 => Some(Self::Binary),
            flags if flags & O_U8TEXT != 0 => Some(Self::Utf8),
            _ => Some(Self::Utf16),
        }
    }

    pub fn is_unicode(self) -> bool {
        matches!(self, Self::Utf16 | Self::Utf8)
    }
}

pub struct Descriptor {
    handle: Handle,
    pub appends: bool,
    inherited: bool,
    state: Mutex<State>,
}

struct State {
    mode: Mode,
    /// What was read from a pipe or a console, but not yet returned.
    read_ahead: Vec<u8>,
    /// The latest read from a disk file before translation, from which a stream works out its position.
    latest_read: Vec<u8>,
}

#[derive(Default)]
pub struct Table(Vec<Option<Arc<Descriptor>>>);

impl Table {
    fn put(&mut self, number: usize, descriptor: Descriptor) -> Option<Arc<Descriptor>> {
        self.0.resize(self.0.len().max(number + 1), None);
        self.0[number].replace(Arc::new(descriptor))
    }

    pub fn get(&self, number: i32) -> Option<Arc<Descriptor>> {
        self.0.get(number as usize)?.clone()
    }
}

impl Descriptor {
    fn new(handle: Handle, mode: Mode, appends: bool, inherited: bool) -> Self {
        Self {
            handle,
            appends,
            inherited,
            state: Mutex::new(State { mode, read_ahead: Vec::new(), latest_read: Vec::new() }),
        }
    }

    pub fn mode(&self) -> Mode {
        self.state.lock().mode
    }

    /// Looked up each time, because the program may close the handle behind the runtime's back.
    pub fn file(&self, thread: &Thread) -> Result<Arc<File>> {
        io::file(&thread.process, self.handle)
    }

    pub fn seek(&self, thread: &Thread, to: SeekFrom) -> Result<u64> {
        self.file(thread)?.seek(to)
    }

    /// As a child's runtime takes them. Zero if the handle has been closed.
    fn flags(&self, thread: &Thread) -> u8 {
        let bit = |present: bool, bit: u8| if present { bit } else { 0 };
        self.file(thread).map_or(0, |file| {
            INHERITED_OPEN
                | bit(file.kind() == FileKind::Pipe, INHERITED_PIPE)
                | bit(file.kind() == FileKind::Char, INHERITED_DEVICE)
                | bit(self.appends, INHERITED_APPEND)
                | bit(self.mode() != Mode::Binary, INHERITED_TEXT)
        })
    }

    fn duplicate(&self, thread: &Thread) -> Result<Self> {
        Ok(Self::new(inheritable_copy(thread, self.handle)?, self.mode(), self.appends, true))
    }
}

pub fn inheritable_copy(thread: &Thread, handle: Handle) -> Result<Handle> {
    let handles = thread.process.handles();
    handles.insert_with(thread.any_object(handle)?, handles.access(handle)?, true)
}

pub fn get(thread: &mut Thread, number: i32) -> Result<Arc<Descriptor>> {
    let found = Crt::of(thread)?.descriptors.lock().get(number);
    found.map_or_else(|| invalid(thread, EBADF), Ok)
}

pub fn file(thread: &mut Thread, number: i32) -> Result<Arc<File>> {
    get(thread, number)?.file(thread)
}

/// A console program's first three descriptors are its standard handles too.
fn announce(thread: &Thread, crt: &Crt, number: usize, handle: Handle) -> Result<()> {
    const CONSOLE_APP: u64 = 1;
    let standard = number < STANDARD && crt.settings.app_type.get() == CONSOLE_APP;
    if standard { io::set_standard_handle(&thread.process, number, handle) } else { Ok(()) }
}

/// Gives the descriptor the lowest free number. It owns its handle even if that fails.
fn insert(thread: &mut Thread, descriptor: Descriptor) -> Result<i32> {
    let (crt, handle) = (Crt::of(thread)?, descriptor.handle);
    let mut table = crt.descriptors.lock();
    let number = table.0.iter().position(Option::is_none).unwrap_or(table.0.len());
    if number == MAX_DESCRIPTORS {
        thread.process.handles().close(handle)?;
        return errno(EMFILE);
    }
    table.put(number, descriptor);
    mirror::update(thread, &crt, &table, number)?;
    announce(thread, &crt, number, handle).map(|()| number as i32)
}

/// Takes the descriptors that a parent's runtime passed in `lpReserved2`, and the standard handles for the rest.
pub fn inherit(thread: &Thread, crt: &Crt, data: &[u8]) -> Result<()> {
    let mut table = crt.descriptors.lock();
    if let Some((count, rest)) = data.split_first_chunk()
        && let count @ 1..MAX_DESCRIPTORS = u32::from_le_bytes(*count) as usize
        && let Some((flags, handles)) = rest.split_at_checked(count)
        // The parent may be of the other width.
        && let size @ (4 | 8) = handles.len() / count
    {
        for (number, (&flags, handle)) in flags.iter().zip(handles.chunks_exact(size)).enumerate() {
            let handle = Handle(u32::from_le_bytes(std::array::from_fn(|byte| handle[byte])).into());
            if flags & INHERITED_OPEN != 0 && io::file(&thread.process, handle).is_ok() {
                let mode = if flags & INHERITED_TEXT == 0 && number >= STANDARD { Mode::Binary } else { Mode::Text };
                table.put(number, Descriptor::new(handle, mode, flags & INHERITED_APPEND != 0, true));
            }
        }
    }
    for number in 0..STANDARD {
        if table.get(number as i32).is_none() {
            table.put(number, Descriptor::new(io::standard_handle(&thread.process, number)?, Mode::Text, false, true));
        }
    }
    (0..table.0.len()).try_for_each(|number| mirror::update(thread, crt, &table, number))
}

/// What [`inherit`] reads in a child: a count, a byte of flags for each descriptor, then their handles.
pub fn bequest(thread: &Thread, crt: &Crt, replaced: Option<(usize, Handle)>) -> Vec<u8> {
    let table = crt.descriptors.lock();
    let (mut flags, mut handles) = (Vec::new(), Vec::new());
    for (number, slot) in table.0.iter().enumerate().take(usize::from(u16::MAX) / 10) {
        let stand_in = replaced.filter(|it| it.0 == number).map(|(_, it)| Descriptor::new(it, Mode::Text, false, true));
        let slot = stand_in.as_ref().or(slot.as_deref());
        let open = slot.filter(|it| it.inherited && it.file(thread).is_ok());
        flags.push(open.map_or(0, |descriptor| descriptor.flags(thread)));
        let handle = open.map_or(u64::MAX, |descriptor| descriptor.handle.0);
        handles.extend_from_slice(&handle.to_le_bytes()[..thread.width().bytes() as usize]);
    }
    [&(flags.len() as u32).to_le_bytes()[..], &flags, &handles].concat()
}

/// Writes a message of the runtime's to descriptor 2, if that can be done.
pub fn report(thread: &mut Thread, message: &str) -> Result<()> {
    let Some(error) = Crt::of(thread)?.descriptors.lock().get(2) else { return Ok(()) };
    let bytes = match error.mode().is_unicode() {
        true => message.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        false => text::encode_name(thread, message)?,
    };
    attempt(error.write(thread, &bytes)).map(drop)
}

/// stdout and stderr often start as one handle, which the first to be closed must leave open.
fn release(thread: &Thread, crt: &Crt, descriptor: &Descriptor) -> Result<()> {
    let shared =
        crt.descriptors.lock().0.iter().take(STANDARD).flatten().any(|other| other.handle == descriptor.handle);
    if shared { Ok(()) } else { Ok(thread.process.handles().close(descriptor.handle)?) }
}

pub fn close(thread: &mut Thread, number: i32) -> Result<Posix> {
    let crt = Crt::of(thread)?;
    let taken = crt.descriptors.lock().0.get_mut(number as usize).and_then(Option::take);
    let Some(descriptor) = taken else { return invalid(thread, EBADF) };
    mirror::update(thread, &crt, &crt.descriptors.lock(), number as usize)?;
    announce(thread, &crt, number as usize, Handle::NULL)?;
    release(thread, &crt, &descriptor).map(|()| Posix(0))
}

fn duplicate(thread: &mut Thread, number: i32) -> Result<Posix> {
    let copy = get(thread, number)?.duplicate(thread)?;
    insert(thread, copy).map(Posix)
}

fn duplicate_onto(thread: &mut Thread, from: i32, to: i32) -> Result<Posix> {
    let (crt, original) = (Crt::of(thread)?, get(thread, from)?);
    if to as usize >= MAX_DESCRIPTORS {
        return invalid(thread, EBADF);
    } else if from != to {
        let copy = original.duplicate(thread)?;
        announce(thread, &crt, to as usize, copy.handle)?;
        let replaced = crt.descriptors.lock().put(to as usize, copy);
        mirror::update(thread, &crt, &crt.descriptors.lock(), to as usize)?;
        attempt(replaced.map_or(Ok(()), |old| release(thread, &crt, &old)))?;
    }
    Ok(Posix(0))
}

pub fn handle_of(thread: &mut Thread, number: i32) -> Result<Posix<Handle>> {
    Ok(Posix(get(thread, number)?.handle))
}

/// True of every character device, `NUL` included.
fn is_terminal(thread: &mut Thread, number: i32) -> Result<Posix<u8, 0>> {
    Ok(Posix(if file(thread, number)?.kind() == FileKind::Char { INHERITED_DEVICE } else { 0 }))
}

fn set_mode(thread: &mut Thread, number: i32, flags: u32) -> Result<Posix<u32>> {
    let Some(mode) = Mode::from_flags(flags).filter(|_| flags.is_power_of_two()) else {
        return invalid(thread, EINVAL);
    };
    Ok(Posix(match std::mem::replace(&mut get(thread, number)?.state.lock().mode, mode) {
        Mode::Binary => O_BINARY,
        Mode::Text => O_TEXT,
        Mode::Utf16 => O_WTEXT,
        Mode::Utf8 => O_U8TEXT,
    }))
}

fn default_mode(thread: &mut Thread, out: Ptr<i32>) -> Result<Code> {
    require(thread, !out.is_null())?;
    let mode = Crt::of(thread)?.variables.file_mode.read(thread.memory())?;
    out.write(thread.memory(), if mode == 0 { O_TEXT as i32 } else { mode })?;
    DONE
}

fn set_default_mode(thread: &mut Thread, mode: u32) -> Result<Code> {
    require(thread, matches!(mode, O_TEXT | O_BINARY | O_WTEXT))?;
    Crt::of(thread)?.variables.file_mode.write(thread.memory(), mode as i32)?;
    DONE
}

pub fn destination(offset: i64, origin: u32) -> Result<SeekFrom> {
    match origin {
        0 if offset >= 0 => Ok(SeekFrom::Start(offset as u64)),
        1 => Ok(SeekFrom::Current(offset)),
        2 => Ok(SeekFrom::End(offset)),
        _ => errno(EINVAL),
    }
}

/// A position, for the functions that return a `long`.
pub fn short_position(position: i64) -> Result<Posix> {
    i32::try_from(position).map_or(errno(EINVAL), |position| Ok(Posix(position)))
}

fn seek(thread: &mut Thread, number: i32, offset: i64, origin: u32) -> Result<Posix<i64>> {
    Ok(Posix(get(thread, number)?.seek(thread, destination(offset, origin)?)? as i64))
}

fn seek_32(thread: &mut Thread, number: i32, offset: i32, origin: u32) -> Result<Posix> {
    short_position(seek(thread, number, offset.into(), origin)?.0)
}

fn tell(thread: &mut Thread, number: i32) -> Result<Posix<i64>> {
    seek(thread, number, 0, 1)
}

fn length(thread: &mut Thread, number: i32) -> Result<Posix<i64>> {
    Ok(Posix(file(thread, number)?.metadata()?.size as i64))
}

fn at_end(thread: &mut Thread, number: i32) -> Result<Posix<bool>> {
    Ok(Posix(tell(thread, number)?.0 >= length(thread, number)?.0))
}

fn resize(thread: &mut Thread, number: i32, size: i64) -> Result<Code> {
    require(thread, size >= 0)?;
    file(thread, number)?.set_len(size as u64).and(DONE)
}

fn resize_32(thread: &mut Thread, number: i32, size: i32) -> Result<Posix> {
    resize(thread, number, size.into()).map(|_| Posix(0))
}

fn commit(thread: &mut Thread, number: i32) -> Result<Posix> {
    attempt(file(thread, number)?.flush())?.map_or(errno(EBADF), |()| Ok(Posix(0)))
}

/// The blocking modes try ten times, a second apart.
fn lock_range(thread: &mut Thread, number: i32, mode: u32, size: i32) -> Result<Posix> {
    const UNLOCK: u32 = 0;
    const BLOCKING: [u32; 2] = [1, 3];
    const EDEADLOCK: i32 = 36;
    require(thread, mode <= 4 && size >= 0)?;
    let (handle, start) = (get(thread, number)?.handle, tell(thread, number)?.0 as u64);
    if mode == UNLOCK {
        return io::unlock_range(thread, handle, start, size as u64).map(|()| Posix(0));
    } else if !BLOCKING.contains(&mode) {
        return io::lock_range(thread, handle, start, size as u64).map(|()| Posix(0));
    }
    for _ in 0..10 {
        if attempt(io::lock_range(thread, handle, start, size as u64))?.is_some() {
            return Ok(Posix(0));
        }
        threads::sleep(thread, 1000)?;
    }
    errno(EDEADLOCK)
}
