//! Creating, changing and removing files and folders.

use super::{EPOCH_DIFFERENCE, TICKS_PER_SECOND};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Failure, Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::crt::calendar::{NATIVE, clock, read_time, time_size};
use crate::windows::crt::descriptor::open::{O_RDWR, S_IWRITE, SH_DENYNO, open_name};
use crate::windows::crt::errors::{Code, DONE, Posix, require};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::text::read_name;
use crate::windows::crt::{CRT, descriptor};
use crate::windows::io;
use crate::windows::io::flags::{FILE_ATTRIBUTE_READONLY, MOVEFILE_COPY_ALLOWED};

pub const FAMILY: Family = exports! { cdecl in CRT:
    _access / _waccess = access;
    _access_s / _waccess_s = access_checked;
    _chmod / _wchmod = set_permissions;
    remove / _wremove = remove;
    _unlink / _wunlink = remove;
    rename / _wrename = rename;
    _mkdir / _wmkdir = make_folder;
    _rmdir / _wrmdir = remove_folder;
    _chdir / _wchdir = change_folder;
    _utime / _wutime = touch<NATIVE>;
    _utime32 / _wutime32 = touch<4>;
    _utime64 / _wutime64 = touch<8>;
    _futime = touch_open<NATIVE>;
    _futime32 = touch_open<4>;
    _futime64 = touch_open<8>;
};

/// msvcrt lets `X_OK` pass; the UCRT does not.
fn access<U: Unit>(thread: &mut Thread, name: Str<U>, mode: u32) -> Result<Posix> {
    const WRITE: u32 = 2;
    const READ: u32 = 4;
    let (name, lenient) = (read_name(thread, name)?, !Crt::of(thread)?.is_ucrt);
    require(thread, lenient || mode & !(READ | WRITE) == 0)?;
    let metadata = io::metadata(&thread.process, &name)?;
    let refused = mode & WRITE != 0 && metadata.is_read_only() && !metadata.is_directory();
    if refused { Err(Failure::Error(Error::ACCESS_DENIED)) } else { Ok(Posix(0)) }
}

fn access_checked<U: Unit>(thread: &mut Thread, name: Str<U>, mode: u32) -> Result<Code> {
    access(thread, name, mode).and(DONE)
}

fn on_name<U: Unit>(thread: &mut Thread, name: Str<U>, act: impl FnOnce(&Thread, &str) -> Result<()>) -> Result<Posix> {
    read_name(thread, name).and_then(|name| act(thread, &name)).map(|()| Posix(0))
}

fn set_permissions<U: Unit>(thread: &mut Thread, name: Str<U>, permissions: u32) -> Result<Posix> {
    on_name(thread, name, |thread, name| {
        let others = io::metadata(&thread.process, name)?.attributes & !FILE_ATTRIBUTE_READONLY;
        let read_only = if permissions & S_IWRITE == 0 { FILE_ATTRIBUTE_READONLY } else { 0 };
        io::set_attributes(&thread.process, name, others | read_only)
    })
}

fn remove<U: Unit>(thread: &mut Thread, name: Str<U>) -> Result<Posix> {
    on_name(thread, name, |thread, name| io::delete_file(&thread.process, name))
}

/// Unlike POSIX's, it does not replace an existing file.
fn rename<U: Unit>(thread: &mut Thread, from: Str<U>, to: Str<U>) -> Result<Posix> {
    let from = read_name(thread, from)?;
    on_name(thread, to, |thread, to| io::move_file(&thread.process, &from, to, MOVEFILE_COPY_ALLOWED))
}

fn make_folder<U: Unit>(thread: &mut Thread, name: Str<U>) -> Result<Posix> {
    on_name(thread, name, |thread, name| io::create_directory(&thread.process, name))
}

fn remove_folder<U: Unit>(thread: &mut Thread, name: Str<U>) -> Result<Posix> {
    on_name(thread, name, |thread, name| io::remove_directory(&thread.process, name))
}

fn change_folder<U: Unit>(thread: &mut Thread, name: Str<U>) -> Result<Posix> {
    on_name(thread, name, io::set_current_directory)
}

/// `times` holds the last access and the last change; null means now.
fn touch_open<const BYTES: u64>(thread: &mut Thread, number: i32, times: Ptr) -> Result<Posix> {
    let [accessed, written] = [0, time_size(thread, BYTES)].map(|offset| {
        let seconds =
            if times.is_null() { Ok(clock::now(thread)) } else { read_time(thread, times.byte_add(offset), BYTES) };
        seconds.map(|seconds| seconds.saturating_add(EPOCH_DIFFERENCE).saturating_mul(TICKS_PER_SECOND))
    });
    descriptor::file(thread, number)?.set_times(Some(accessed?), Some(written?)).map(|()| Posix(0))
}

fn touch<U: Unit, const BYTES: u64>(thread: &mut Thread, name: Str<U>, times: Ptr) -> Result<Posix> {
    let name = read_name(thread, name)?;
    let number = open_name(thread, &name, O_RDWR, SH_DENYNO, 0)?;
    let result = touch_open::<BYTES>(thread, number, times);
    descriptor::close(thread, number).and(result)
}
