//! Making descriptors: from names, from handles, and as pipes.

use std::io::SeekFrom;

use super::{Descriptor, Mode, O_WTEXT, insert};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::errors::{Code, DONE, EINVAL, Posix, attempt, invalid, require};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::{CRT, text};
use crate::windows::io::{self, FileKind, flags::*};
use crate::windows::object::Handle;

pub const FAMILY: Family = exports! { cdecl in CRT:
    _open / _wopen = open;
    _sopen / _wsopen = open_shared;
    _sopen_s / _wsopen_s = open_checked;
    _sopen_dispatch / _wsopen_dispatch = open_dispatch;
    _creat / _wcreat = create;
    _open_osfhandle = adopt;
    _pipe = pipe;
    _umask = set_umask;
    _umask_s = set_umask_checked;
};

pub const O_WRONLY: u32 = 1;
pub const O_RDWR: u32 = 2;
pub const O_APPEND: u32 = 8;
pub const O_TEMPORARY: u32 = 0x40;
pub const O_NOINHERIT: u32 = 0x80;
pub const O_CREAT: u32 = 0x100;
pub const O_TRUNC: u32 = 0x200;
pub const O_EXCL: u32 = 0x400;
const O_OBTAIN_DIR: u32 = 0x2000;

pub const SH_DENYNO: u32 = 0x40;
pub const SH_SECURE: u32 = 0x80;
pub const S_IWRITE: u32 = 0x80;
pub const S_IREAD: u32 = 0x100;

fn mode_or_default(thread: &mut Thread, flags: u32) -> Result<Mode> {
    let default = Crt::of(thread)?.variables.file_mode.read(thread.memory())? as u32;
    Ok(Mode::from_flags(flags).or(Mode::from_flags(default)).unwrap_or(Mode::Text))
}

fn describe(handle: Handle, mode: Mode, flags: u32) -> Descriptor {
    Descriptor::new(handle, mode, flags & O_APPEND != 0, flags & O_NOINHERIT == 0)
}

pub fn open_name(thread: &mut Thread, name: &str, flags: u32, sharing: u32, permissions: u32) -> Result<i32> {
    let (has, mode) = (|flag: u32| flags & flag != 0, mode_or_default(thread, flags)?);
    let mut access = match flags & (O_WRONLY | O_RDWR) {
        0 => GENERIC_READ,
        // Appending to Unicode text needs a look at its byte order mark.
        O_WRONLY if !(has(O_APPEND) && mode.is_unicode()) => GENERIC_WRITE,
        O_WRONLY | O_RDWR => GENERIC_READ | GENERIC_WRITE,
        _ => return invalid(thread, EINVAL),
    };
    let mut share = match sharing {
        0x10 => 0,
        0x20 => FILE_SHARE_READ,
        0x30 => FILE_SHARE_WRITE,
        SH_DENYNO => FILE_SHARE_READ | FILE_SHARE_WRITE,
        SH_SECURE if access == GENERIC_READ => FILE_SHARE_READ,
        SH_SECURE => 0,
        _ => return invalid(thread, EINVAL),
    };
    let creation = match (has(O_CREAT), has(O_TRUNC)) {
        (true, _) if has(O_EXCL) => CREATE_NEW,
        (true, true) => CREATE_ALWAYS,
        (true, false) => OPEN_ALWAYS,
        (false, true) => TRUNCATE_EXISTING,
        (false, false) => OPEN_EXISTING,
    };
    let read_only = has(O_CREAT) && permissions & !(Crt::of(thread)?.settings.umask.get() as u32) & S_IWRITE == 0;
    let mut options = if read_only { FILE_ATTRIBUTE_READONLY } else { FILE_ATTRIBUTE_NORMAL };
    if has(O_TEMPORARY) {
        (options, access, share) = (options | FILE_FLAG_DELETE_ON_CLOSE, access | DELETE, share | FILE_SHARE_DELETE);
    }
    if has(O_OBTAIN_DIR) {
        options |= FILE_FLAG_BACKUP_SEMANTICS;
    }
    let descriptor =
        describe(io::create_file(thread, name, access, share, creation, options, !has(O_NOINHERIT))?, mode, flags);
    if mode.is_unicode() {
        attempt(settle_encoding(thread, &descriptor, flags))?;
    }
    insert(thread, descriptor)
}

/// An empty file gets a byte order mark. In any other, a mark is skipped and overrides the mode.
fn settle_encoding(thread: &mut Thread, descriptor: &Descriptor, flags: u32) -> Result<()> {
    const MARKS: [(Mode, &[u8]); 2] = [(Mode::Utf8, b"\xef\xbb\xbf"), (Mode::Utf16, b"\xff\xfe")];
    let (file, wanted) = (descriptor.file(thread)?, descriptor.mode());
    if file.kind() != FileKind::Disk {
        return Ok(());
    } else if file.metadata()?.size == 0 {
        return file.write(thread, MARKS[usize::from(wanted == Mode::Utf16)].1).map(drop);
    }
    let mut start = [0; 3];
    file.read(thread, &mut start)?;
    let unmarked = if flags & O_WTEXT != 0 { Mode::Text } else { wanted };
    let (mode, mark) = MARKS.into_iter().find(|(_, mark)| start.starts_with(mark)).unwrap_or((unmarked, b""));
    descriptor.state.lock().mode = mode;
    file.seek(SeekFrom::Start(mark.len() as u64)).map(drop)
}

/// `permissions` is only passed, and only used, with `_O_CREAT`.
fn open_shared<U: Unit>(
    thread: &mut Thread,
    name: Str<U>,
    flags: u32,
    sharing: u32,
    permissions: u32,
) -> Result<Posix> {
    let name = text::read_name(thread, name)?;
    open_name(thread, &name, flags, sharing, permissions).map(Posix)
}

fn open<U: Unit>(thread: &mut Thread, name: Str<U>, flags: u32, permissions: u32) -> Result<Posix> {
    open_shared(thread, name, flags, SH_DENYNO, permissions)
}

fn create<U: Unit>(thread: &mut Thread, name: Str<U>, permissions: u32) -> Result<Posix> {
    open(thread, name, O_CREAT | O_TRUNC | O_RDWR, permissions)
}

fn open_checked<U: Unit>(
    thread: &mut Thread,
    out: Ptr<i32>,
    name: Str<U>,
    flags: u32,
    sharing: u32,
    permissions: u32,
) -> Result<Code> {
    open_dispatch(thread, name, flags, sharing, permissions, out)
}

fn open_dispatch<U: Unit>(
    thread: &mut Thread,
    name: Str<U>,
    flags: u32,
    sharing: u32,
    permissions: u32,
    out: Ptr<i32>,
) -> Result<Code> {
    require(thread, !out.is_null())?;
    out.write(thread.memory(), -1)?;
    let number = open_shared(thread, name, flags, sharing, permissions)?.0;
    out.write(thread.memory(), number)?;
    DONE
}

pub fn adopt(thread: &mut Thread, handle: Handle, flags: u32) -> Result<Posix> {
    io::file(&thread.process, handle)?;
    insert(thread, describe(handle, Mode::from_flags(flags).unwrap_or(Mode::Binary), flags)).map(Posix)
}

fn pipe(thread: &mut Thread, out: Ptr<[i32; 2]>, size: u32, flags: u32) -> Result<Posix> {
    require(thread, !out.is_null())?;
    let mode = mode_or_default(thread, flags)?;
    let (reader, writer) = io::create_pipe(&thread.process, size, flags & O_NOINHERIT == 0)?;
    let [reader, writer] = [reader, writer].map(|end| insert(thread, describe(end, mode, flags & O_NOINHERIT)));
    out.write(thread.memory(), [reader?, writer?])?;
    Ok(Posix(0))
}

fn set_umask(thread: &mut Thread, mask: u32) -> Result<u32> {
    Ok(Crt::of(thread)?.settings.umask.replace((mask & (S_IREAD | S_IWRITE)).into()) as u32)
}

fn set_umask_checked(thread: &mut Thread, mask: u32, before: Ptr<u32>) -> Result<Code> {
    require(thread, !before.is_null() && mask & !(S_IREAD | S_IWRITE) == 0)?;
    let old = set_umask(thread, mask)?;
    before.write(thread.memory(), old)?;
    DONE
}
