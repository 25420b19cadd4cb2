//! Listing folders: `FindFirstFile`, and the records of `NtQueryDirectoryFile`.

use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::context::{full_path, name_units, read_name, target};
use super::create::open;
use super::disk::{Metadata, Search};
use super::file::File;
use super::flags::*;
use super::layout::{Answer, AttributeData};
use super::request::{Done, IoStatusBlock, Notice};
use super::{file, manage, path};
use crate::guest_struct;
use crate::loader::pe::layout::UnicodeString;
use crate::memory::{Memory, Ptr, Value, Word};
use crate::windows::api::{Char, Failure, Family, KERNEL32, NTDLL, Or, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{Handle, Object};
use crate::windows::text::Buffer;
use crate::windows::{Process, Thread};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    FindFirstFileA / FindFirstFileW = find_first_file;
    FindFirstFileExA / FindFirstFileExW = find_first_file_ex;
    FindNextFileA / FindNextFileW = find_next_file;
    FindFirstStreamW = find_first_stream;
    FindNextStreamW = find_next_stream;
    FindClose = find_close;
};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtQueryDirectoryFile = nt_query_directory_file;
};

impl Search {
    /// The files that match a path whose last part may have wildcards.
    pub fn new(process: &Process, pattern: &str) -> Result<Self> {
        let (folder, name) = match path::split_name(pattern) {
            _ if pattern.is_empty() => return Err(Error::PATH_NOT_FOUND.into()),
            (_, "") => return Err(Error::FILE_NOT_FOUND.into()),
            (folder, name) if Self::has_wildcards(name) || pattern.starts_with(path::VERBATIM) => {
                (folder.into(), name.into())
            }
            _ => full_path(process, pattern)
                .map(|full| <[&str; 2]>::from(path::split_name(&full)).map(String::from))?
                .into(),
        };
        let folder = target(process, if folder.is_empty() { "." } else { &folder })?;
        match open(process, &folder, &Open::existing(0, FILE_DIRECTORY_FILE)) {
            Ok((folder, _)) => Ok(folder.disk()?.search(&name, true)?),
            Err(Status::OBJECT_NAME_NOT_FOUND) => Err(Error::PATH_NOT_FOUND.into()),
            Err(status) => Err(status.into()),
        }
    }
}

/// What a handle from `FindFirstFile` stands for.
struct Finder(Mutex<Option<Search>>);

impl Object for Finder {
    fn type_name(&self) -> &'static str {
        "FindFile"
    }
}

guest_struct! {
    /// What comes before the names in a `WIN32_FIND_DATA`.
    struct FindData {
        data: AttributeData,
        reparse_tag: u32,
        reserved: u32,
    }
}

fn write_found<C: Char>(thread: &Thread, out: Ptr<FindData>, (name, metadata): (String, Metadata)) -> Result<()> {
    out.write(thread.memory(), FindData { data: metadata.into(), reparse_tag: metadata.reparse_tag(), reserved: 0 })?;
    let long_name = out.byte_add(FindData::size(thread.width())).cast::<C>();
    Buffer(long_name, MAX_PATH as u32).write_truncated(thread, &name_units::<C>(&thread.process, &name))?;
    // There are no 8.3 names.
    Ok(long_name.at(MAX_PATH as u64, thread.width()).write(thread.memory(), C::from(0))?)
}

fn find_first_file<C: Char>(thread: &mut Thread, pattern: Str<C>, out: Ptr<FindData>) -> Result<Or<Handle, -1>> {
    let (process, pattern) = (&thread.process, read_name(thread, pattern)?);
    let (first, search) = match path::reserved_device(&pattern) {
        Some(device) => ((device.into(), manage::metadata(process, "NUL")?), None),
        None => {
            let mut search = Search::new(process, &pattern)?;
            (search.next().ok_or(Error::FILE_NOT_FOUND)?, Some(search))
        }
    };
    write_found::<C>(thread, out, first)?;
    super::add_handle(process, Finder(Mutex::new(search)), false).map(Or)
}

/// A file has only its unnamed stream, and a folder has none. `out` is its size, which its name follows.
fn find_first_stream(
    thread: &mut Thread,
    name: Str<u16>,
    _level: u32,
    out: Ptr<u64>,
    _: u32,
) -> Result<Or<Handle, -1>> {
    let file = manage::metadata(&thread.process, &read_name(thread, name)?)?;
    if file.is_directory() {
        return Err(Error::HANDLE_EOF.into());
    }
    out.write(thread.memory(), file.size)?;
    Buffer::<u16>(out.at(1, thread.width()).cast(), MAX_PATH as u32).try_write(thread, &path::to_units("::$DATA"))?;
    super::add_handle(&thread.process, Finder(Mutex::default()), false).map(Or)
}

fn find_next_stream(thread: &mut Thread, handle: Handle, _out: Ptr) -> Result<Success> {
    thread.object::<Finder>(handle).and(Err(Error::HANDLE_EOF.into()))
}

/// Asking for folders only is advice, which NTFS ignores too.
fn find_first_file_ex<C: Char>(
    thread: &mut Thread,
    pattern: Str<C>,
    level: u32,
    out: Ptr<FindData>,
    operation: u32,
    _filter: Ptr,
    _flags: u32,
) -> Result<Or<Handle, -1>> {
    if level > 1 || operation > 1 {
        Err(Error::INVALID_PARAMETER.into())
    } else {
        find_first_file(thread, pattern, out)
    }
}

fn find_next_file<C: Char>(thread: &mut Thread, handle: Handle, out: Ptr<FindData>) -> Result<Success> {
    let next = super::object::<Finder>(&thread.process, handle)?.0.lock().as_mut().and_then(Search::next);
    write_found::<C>(thread, out, next.ok_or(Error::NO_MORE_FILES)?).map(|()| Success)
}

fn find_close(thread: &mut Thread, handle: Handle) -> Result<Success> {
    super::close::<Finder>(&thread.process, handle)
}

/// The directory classes of `FILE_INFORMATION_CLASS`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Record {
    Plain = 1,
    Full = 2,
    Both = 3,
    Names = 12,
    IdBoth = 37,
    IdFull = 38,
    IdExtended = 60,
}

impl Record {
    const ALIGNMENT: usize = 8;

    fn from_class(class: u32) -> Option<Self> {
        use Record::*;
        [Plain, Full, Both, Names, IdBoth, IdFull, IdExtended].into_iter().find(|&record| record as u32 == class)
    }

    /// It starts with the offset of the next record, left as 0.
    fn describe(self, (name, file): &(String, Metadata)) -> Answer {
        const NO_SHORT_NAME: [u16; 13] = [0; 13];
        let (name, start) = (path::to_units(name), Answer::of([0u32; 2]));
        let length = name.as_bytes().len() as u32;
        let plain =
            |start: Answer| start.and(file.times()).and([file.size, file.allocated()]).and([file.attributes, length]);
        match self {
            Self::Names => start.and(length),
            Self::Plain => plain(start),
            Self::Full => plain(start).and(file.reparse_tag()),
            Self::Both => plain(start).and(file.reparse_tag()).and(NO_SHORT_NAME),
            Self::IdBoth => plain(start).and(file.reparse_tag()).and(NO_SHORT_NAME).and(0u16).and(file.index),
            Self::IdFull => plain(start).and([file.reparse_tag(), 0]).and(file.index),
            Self::IdExtended => plain(start).and([0, file.reparse_tag()]).and([file.index, 0]),
        }
        .and_tail(name.as_bytes())
    }
}

/// One request for the next entries of an open folder.
pub(super) struct Listing {
    record: Record,
    restart: bool,
    single: bool,
    pattern: Option<String>,
}

impl Listing {
    /// For a `FILE_INFO_BY_HANDLE_CLASS`, where the class that restarts follows the one that does not.
    pub fn from_win32(class: u32) -> Option<Self> {
        let classes = [(10, Record::IdBoth), (14, Record::Full), (19, Record::IdExtended)];
        let (first, record) = classes.into_iter().find(|(first, _)| (*first..=first + 1).contains(&class))?;
        Some(Self { record, restart: class != first, single: false, pattern: None })
    }

    pub fn next(self, memory: &Memory, file: &File, buffer: Ptr, capacity: u32) -> Result<Done> {
        let folder = file.require(FILE_READ_DATA)?.disk()?;
        let mut listing = folder.listing.lock();
        let at_end = if listing.is_none() { Status::NO_SUCH_FILE } else { Status::NO_MORE_FILES };
        let search = match listing.take() {
            Some(search) if !self.restart => search,
            old => folder.search(&self.pattern.or(old.map(|old| old.pattern)).unwrap_or_else(|| "*".into()), false)?,
        };
        let search = listing.insert(search);
        let first = search.next().ok_or(at_end)?;
        let mut answer = self.record.describe(&first);
        if answer.bytes.len() > capacity as usize {
            search.put_back(first);
            return answer.write(memory, buffer, capacity);
        }
        let mut last = 0;
        while !self.single
            && let Some(entry) = search.next()
        {
            let (start, record) =
                (answer.bytes.len().next_multiple_of(Record::ALIGNMENT), self.record.describe(&entry));
            if start + record.bytes.len() > capacity as usize {
                search.put_back(entry);
                break;
            }
            answer.bytes[last..][..size_of::<u32>()].copy_from_slice(((start - last) as u32).as_bytes());
            answer.bytes.resize(start, 0);
            answer.bytes.extend(record.bytes);
            last = start;
        }
        answer.write(memory, buffer, capacity)
    }
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn nt_query_directory_file(
    thread: &mut Thread,
    handle: Handle,
    event: Handle,
    routine: Ptr,
    context: Word,
    status_block: Ptr<IoStatusBlock>,
    buffer: Ptr,
    capacity: u32,
    class: u32,
    single: u8,
    pattern: Ptr<UnicodeString>,
    restart: u8,
) -> Result<Status> {
    let (file, memory) = (file(&thread.process, handle)?, thread.memory());
    let pattern = pattern.read_optional(memory)?.map(|it| it.text(memory)).transpose()?.filter(|it| !it.is_empty());
    let record = Record::from_class(class).ok_or(Status::INVALID_INFO_CLASS)?;
    let listing = Listing {
        record,
        restart: restart != 0,
        single: single != 0,
        pattern: pattern.map(|it| path::from_units(&it)),
    };
    let done = match listing.next(memory, &file, buffer, capacity) {
        Err(Failure::Status(Status::NO_MORE_FILES)) => Status::NO_MORE_FILES.into(),
        done => done?,
    };
    let notice = Notice::nt(thread, event, routine, context, status_block)?;
    Ok(file.run(thread, &notice, |_| Ok(done.into()))?.status)
}
