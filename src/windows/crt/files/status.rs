//! `_stat` and `_findfirst`. Each comes in a variant for every size of `TIME` and of file `SIZE`.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{EPOCH_DIFFERENCE, TICKS_PER_SECOND, drive_number};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::crt::calendar::{NATIVE, Record, time_size};
use crate::windows::crt::descriptor::open::{S_IREAD, S_IWRITE};
use crate::windows::crt::errors::{EINVAL, ENOENT, Posix, attempt, errno, require};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::{CRT, MSVCRT, UCRT, descriptor, text};
use crate::windows::io::flags::{
    FILE_ATTRIBUTE_NORMAL, FILE_FLAG_BACKUP_SEMANTICS, FILE_READ_ATTRIBUTES, MAX_PATH, OPEN_EXISTING, SHARE_ALL,
};
use crate::windows::io::{self, File, FileKind, Search};
use crate::windows::object::{Handle, Object};

pub const FAMILIES: [Family; 3] = [
    exports! { cdecl in CRT:
        _stat32 / _wstat32 = status<4, 4>;
        _stat64 / _wstat64 = status<8, 8>;
        _fstat32 = status_of_open<4, 4>;
        _fstat64 = status_of_open<8, 8>;
        _findfirst32 / _wfindfirst32 = find_first<4, 4>;
        _findfirst64 / _wfindfirst64 = find_first<8, 8>;
        _findnext32 / _wfindnext32 = find_next<4, 4>;
        _findnext64 / _wfindnext64 = find_next<8, 8>;
        _findfirst64i32 / _wfindfirst64i32 = find_first<8, 4>;
        _findnext64i32 / _wfindnext64i32 = find_next<8, 4>;
        _findclose = find_close;
    },
    exports! { cdecl in MSVCRT:
        _stat / _wstat = status<NATIVE, 4>;
        _stati64 / _wstati64 = status<NATIVE, 8>;
        _fstat = status_of_open<NATIVE, 4>;
        _fstati64 = status_of_open<NATIVE, 8>;
        _findfirst / _wfindfirst = find_first<NATIVE, 4>;
        _findfirsti64 / _wfindfirsti64 = find_first<NATIVE, 8>;
        _findnext / _wfindnext = find_next<NATIVE, 4>;
        _findnexti64 / _wfindnexti64 = find_next<NATIVE, 8>;
    },
    exports! { cdecl in UCRT:
        _stat32i64 / _wstat32i64 = status<4, 8>;
        _stat64i32 / _wstat64i32 = status<8, 4>;
        _fstat32i64 = status_of_open<4, 8>;
        _fstat64i32 = status_of_open<8, 4>;
        _findfirst32i64 / _wfindfirst32i64 = find_first<4, 8>;
        _findnext32i64 / _wfindnext32i64 = find_next<4, 8>;
    },
];

const S_IFIFO: u32 = 0x1000;
const S_IFCHR: u32 = 0x2000;
const S_IFDIR: u32 = 0x4000;
const S_IFREG: u32 = 0x8000;
const S_IEXEC: u32 = 0x40;

fn with_times(record: Record, times: [i64; 3], size: u64) -> Record {
    times
        .into_iter()
        .fold(record, |record, ticks| record.field((ticks / TICKS_PER_SECOND - EPOCH_DIFFERENCE).max(0), size))
}

/// Only a name makes a file executable. A device's `st_dev` is its descriptor.
fn describe(file: &File, name: &str, device: i64, time: u64, size: u64) -> Result<Record> {
    let (mode, device, length, times) = match file.kind() {
        FileKind::Char => (S_IFCHR, device, 0, [0; 3]),
        FileKind::Pipe => (S_IFIFO, device, 0, [0; 3]),
        FileKind::Disk => {
            let (metadata, name) = (file.metadata()?, name.to_ascii_lowercase());
            let is_folder = metadata.is_directory();
            let runs = is_folder || [".exe", ".com", ".bat", ".cmd"].iter().any(|suffix| name.ends_with(suffix));
            let owner = S_IREAD | if metadata.is_read_only() { 0 } else { S_IWRITE } | if runs { S_IEXEC } else { 0 };
            let mode = if is_folder { S_IFDIR } else { S_IFREG } | owner | owner >> 3 | owner >> 6;
            let drive = drive_number(&name).saturating_sub(1).into();
            (mode, drive, metadata.size as i64, [metadata.accessed, metadata.written, metadata.created])
        }
    };
    let (inode, links, user, group) = (0, 1, 0, 0);
    let record = [inode, mode.into(), links, user, group]
        .into_iter()
        .fold(Record::default().field(device, 4), |it, value| it.field(value, 2));
    Ok(with_times(record.field(device, 4).field(length, size), times, time))
}

fn status<U: Unit, const TIME: u64, const SIZE: u64>(thread: &mut Thread, name: Str<U>, out: Ptr) -> Result<Posix> {
    require(thread, !out.is_null())?;
    let name = text::read_name(thread, name)?;
    let opened = io::create_file(
        thread,
        &name,
        FILE_READ_ATTRIBUTES,
        SHARE_ALL,
        OPEN_EXISTING,
        FILE_FLAG_BACKUP_SEMANTICS,
        false,
    );
    let Some(handle) = attempt(opened)? else { return errno(ENOENT) };
    let file = io::file(&thread.process, handle)?;
    thread.process.handles().close(handle)?;
    describe(&file, &io::full_path(&thread.process, &name)?, -1, time_size(thread, TIME), SIZE)?.write(thread, out)?;
    Ok(Posix(0))
}

fn status_of_open<const TIME: u64, const SIZE: u64>(thread: &mut Thread, number: i32, out: Ptr) -> Result<Posix> {
    require(thread, !out.is_null())?;
    describe(&*descriptor::file(thread, number)?, "", number.into(), time_size(thread, TIME), SIZE)?
        .write(thread, out)?;
    Ok(Posix(0))
}

struct Listing(Mutex<Search>);

impl Object for Listing {
    fn type_name(&self) -> &'static str {
        "Search"
    }
}

fn store_next<U: Unit, const TIME: u64, const SIZE: u64>(
    thread: &mut Thread,
    listing: &Listing,
    out: Ptr,
) -> Result<()> {
    require(thread, !out.is_null())?;
    let Some((name, metadata)) = listing.0.lock().next() else {
        // MinGW's `readdir` tells the end from a failure by this.
        thread.set_last_error(Error::NO_MORE_FILES)?;
        return errno(ENOENT);
    };
    let record = Record::default().field((metadata.attributes & !FILE_ATTRIBUTE_NORMAL).into(), 4);
    let record = with_times(record, [metadata.created, metadata.accessed, metadata.written], time_size(thread, TIME));
    let place = record.field(metadata.size as i64, SIZE).write(thread, out)?;
    let mut name = text::encode_name::<U>(thread, &name)?;
    name.truncate(MAX_PATH - 1);
    text::write(thread.memory(), place.cast(), &name)?;
    Ok(())
}

fn find_first<U: Unit, const TIME: u64, const SIZE: u64>(
    thread: &mut Thread,
    pattern: Str<U>,
    out: Ptr,
) -> Result<Posix<Handle>> {
    let pattern = text::read_name(thread, pattern)?;
    let listing = Listing(Mutex::new(Search::new(&thread.process, &pattern)?));
    store_next::<U, TIME, SIZE>(thread, &listing, out)?;
    Ok(Posix(thread.process.handles().insert(Arc::new(listing), false)?))
}

fn listing(thread: &Thread, handle: Handle) -> Result<Arc<Listing>> {
    thread.object(handle).or(errno(EINVAL))
}

fn find_next<U: Unit, const TIME: u64, const SIZE: u64>(
    thread: &mut Thread,
    handle: Handle,
    out: Ptr,
) -> Result<Posix> {
    store_next::<U, TIME, SIZE>(thread, &*listing(thread, handle)?, out).map(|()| Posix(0))
}

fn find_close(thread: &mut Thread, handle: Handle) -> Result<Posix> {
    listing(thread, handle)?;
    thread.process.handles().close(handle)?;
    Ok(Posix(0))
}
