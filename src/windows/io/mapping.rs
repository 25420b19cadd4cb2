//! File mappings and their views. Each is a host file, mapped shared, so all views of it stay coherent.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};

use super::disk::{Node, status};
use super::flags::*;
use super::{file, object};
use crate::image::Image;
use crate::loader::ImageFile;
use crate::loader::pe::layout::ALLOCATION_GRANULARITY;
use crate::loader::pe::map_for_reading;
use crate::memory::{Backing, Origin, Place, Protection, Ptr, RegionKind, Word, page_ceil, pages};
use crate::windows::api::{Char, Failure, Family, KERNEL32, NTDLL, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{
    Handle, Object, ObjectAttributes, SecurityAttributes, create_named, nt_create_named, nt_open_named, open_named,
};
use crate::windows::thread::{ProcessObject, process_object};
use crate::windows::{Process, Thread, virtual_memory};

const IMAGES: &str = "a SEC_IMAGE view is read-only and not relocated";

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    CreateFileMappingA / CreateFileMappingW = create_file_mapping, partial(IMAGES);
    CreateFileMappingFromApp = create_file_mapping_from_app, partial(IMAGES);
    OpenFileMappingA / OpenFileMappingW = open_named<Section>;
    MapViewOfFile = map_view_of_file;
    MapViewOfFileEx = map_view_of_file_ex;
    MapViewOfFileFromApp = map_view_of_file_from_app;
    UnmapViewOfFileEx = unmap_view_of_file_ex;
    UnmapViewOfFile = unmap_view_of_file;
    FlushViewOfFile = flush_view_of_file;
};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtCreateSection = nt_create_section, partial(IMAGES);
    NtOpenSection = nt_open_named<Section>;
    NtMapViewOfSection = nt_map_view_of_section, partial("only into the calling process");
    NtUnmapViewOfSection = nt_unmap_view_of_section, partial("only from the calling process");
};

const PAGE_WRITECOPY: u32 = 0x08;
const PAGE_EXECUTE_WRITECOPY: u32 = 0x80;
const PAGE_MASK: u32 = 0xff;
const SEC_IMAGE: u32 = 0x100_0000;
const SEC_RESERVE: u32 = 0x400_0000;
const FILE_MAP_COPY: u32 = 0x1;
const FILE_MAP_WRITE: u32 = 0x2;
const FILE_MAP_READ: u32 = 0x4;
const FILE_MAP_EXECUTE: u32 = 0x20;

/// What a view's pages allow.
#[derive(Clone, Copy)]
struct Rights {
    protection: Protection,
    /// Writes stay in the view.
    copy: bool,
}

impl Rights {
    fn from_page_constant(constant: u32) -> Result<Self> {
        let (copy, execute) =
            (matches!(constant, PAGE_WRITECOPY | PAGE_EXECUTE_WRITECOPY), constant == PAGE_EXECUTE_WRITECOPY);
        let protection = match copy {
            true if execute => Protection::READ_WRITE | Protection::EXECUTE,
            true => Protection::READ_WRITE,
            false => virtual_memory::protection_from(constant)?,
        };
        Ok(Self { protection, copy })
    }

    fn from_access(access: u32) -> Self {
        let mut protection = Protection::empty();
        protection.set(Protection::READ, access & (FILE_MAP_COPY | FILE_MAP_WRITE | FILE_MAP_READ) != 0);
        protection.set(Protection::WRITE, access & (FILE_MAP_COPY | FILE_MAP_WRITE) != 0);
        protection.set(Protection::EXECUTE, access & FILE_MAP_EXECUTE != 0);
        Self { protection, copy: access & (FILE_MAP_COPY | FILE_MAP_WRITE) == FILE_MAP_COPY }
    }

    /// What they do to the file.
    fn on_file(self) -> Protection {
        if self.copy { self.protection - Protection::WRITE } else { self.protection }
    }
}

struct Section {
    contents: Arc<OwnedFd>,
    size: u64,
    allows: Protection,
    /// Its pages cannot be used until they are committed.
    reserved: bool,
    /// Both absent without a file.
    node: Option<Arc<Node>>,
    path: PathBuf,
    /// With `SEC_IMAGE`, a view has the sections where the loader would put them.
    image: Option<ImageFile>,
}

impl Object for Section {
    fn type_name(&self) -> &'static str {
        "Section"
    }
}

impl Section {
    /// `flags` has a `PAGE_*` constant and `SEC_*` bits. A size of zero is the file's.
    fn new(process: &Process, handle: Handle, size: u64, flags: u32) -> Result<Self> {
        let allows = Rights::from_page_constant(flags & PAGE_MASK)?.on_file();
        if handle == Handle::INVALID || handle == Handle::NULL {
            if size == 0 {
                return Err(Status::INVALID_PARAMETER.into());
            }
            let contents = memfd_create("section", MemfdFlags::CLOEXEC).map_err(status)?;
            ftruncate(&contents, page_ceil(size)).map_err(|_| Status::SECTION_TOO_BIG)?;
            let (contents, reserved) = (Arc::new(contents), flags & SEC_RESERVE != 0);
            return Ok(Self {
                contents,
                size: page_ceil(size),
                allows,
                reserved,
                node: None,
                path: PathBuf::new(),
                image: None,
            });
        }
        let (file, writable) = (file(process, handle)?, allows.contains(Protection::WRITE));
        file.require(FILE_READ_DATA)?.require(if writable { FILE_WRITE_DATA } else { FILE_READ_DATA })?;
        let disk = file.disk().map_err(|_| Error::INVALID_HANDLE)?;
        let (contents, length) = (disk.contents()?.clone(), disk.size()?);
        match size {
            0 if length == 0 => return Err(Status::MAPPED_FILE_SIZE_ZERO.into()),
            _ if size > length && !writable => return Err(Status::SECTION_TOO_BIG.into()),
            _ if size > length => disk.set_len(size)?,
            _ => {}
        }
        let image = (flags & SEC_IMAGE != 0).then(|| read_image(process, &disk.path()?)).transpose()?;
        disk.node.mappings.fetch_add(1, Relaxed);
        let (size, node) = (if size == 0 { length } else { size }, Some(disk.node.clone()));
        Ok(Self { contents, size, allows, reserved: false, node, path: disk.path().unwrap_or_default(), image })
    }
}

fn read_image(process: &Process, path: &Path) -> Result<ImageFile, Status> {
    let file = ImageFile::open(&process.machine.world.files, path).ok();
    file.filter(|file| matches!(file.image, Image::Pe(_))).ok_or(Status::INVALID_IMAGE_NOT_MZ)
}

impl Drop for Section {
    fn drop(&mut self) {
        self.node.iter().for_each(|node| _ = node.mappings.fetch_sub(1, Relaxed));
    }
}

/// The size and section of each of a process's views, by address.
#[derive(Default)]
struct Views(Mutex<BTreeMap<u64, (u64, Arc<Section>)>>);

impl Views {
    /// They are let go when the process ends, so that their files can shrink again.
    fn of(thread: &Thread) -> &Self {
        thread.process.state_or(|| {
            let (views, at_exit) = (Arc::<Self>::default(), process_object(&thread.process));
            let own = views.clone();
            at_exit.on_exit(move |_| own.0.lock().clear());
            views
        })
    }

    fn containing(&self, address: u64) -> Result<std::ops::Range<u64>, Status> {
        let view = self.0.lock().range(..=address).next_back().map(|(&start, &(size, _))| start..start + size);
        view.filter(|view| view.contains(&address)).ok_or(Status::NOT_MAPPED_VIEW)
    }
}

/// Returns the view's address and size. A size of zero reaches to the section's end.
fn map(thread: &Thread, handle: Handle, rights: Rights, offset: u64, size: u64, address: u64) -> Result<(u64, u64)> {
    let section = object::<Section>(&thread.process, handle)?;
    if !(offset | address).is_multiple_of(ALLOCATION_GRANULARITY) {
        return Err(Status::MAPPED_ALIGNMENT.into());
    }
    let may_write = thread.process.handles().access(handle)? & FILE_MAP_WRITE != 0;
    if !section.allows.contains(rights.on_file()) || (rights.on_file().contains(Protection::WRITE) && !may_write) {
        return Err(Status::ACCESS_DENIED.into());
    }
    if let Some(image) = &section.image {
        let module = map_for_reading(thread.memory(), image).map_err(|_| Status::NO_MEMORY)?;
        Views::of(thread).0.lock().insert(module.base, (module.size, section));
        return Ok((module.base, module.size));
    }
    let rest =
        section.size.checked_sub(offset).filter(|&rest| rest > 0 && rest >= size).ok_or(Status::INVALID_VIEW_SIZE)?;
    let size = page_ceil(if size == 0 { rest } else { size });
    let name = section.path.file_name().map_or("shared memory".into(), |name| name.to_string_lossy());
    let place = if address == 0 { Place::anywhere(ALLOCATION_GRANULARITY) } else { Place::At(address) };
    let backing = Backing::File { file: section.contents.as_fd(), path: &section.path, offset, shared: !rights.copy };
    let protection = if section.reserved { Protection::empty() } else { rights.protection };
    let address = thread.memory().map(place, size, protection, backing, Origin::new(RegionKind::Mapped, name));
    let address = address.map_err(Status::from)?;
    Views::of(thread).0.lock().insert(address, (size, section));
    Ok((address, size))
}

fn create_file_mapping<C: Char>(
    thread: &mut Thread,
    file: Handle,
    security: Ptr<SecurityAttributes>,
    flags: u32,
    size_high: u32,
    size_low: u32,
    name: Str<C>,
) -> Result<Handle> {
    let process = thread.process.clone();
    create_named(thread, security, name, || {
        Section::new(&process, file, u64::from(size_high) << 32 | u64::from(size_low), flags)
    })
}

fn create_file_mapping_from_app(
    thread: &mut Thread,
    file: Handle,
    security: Ptr<SecurityAttributes>,
    flags: u32,
    size: u64,
    name: Str<u16>,
) -> Result<Handle> {
    create_file_mapping(thread, file, security, flags, (size >> 32) as u32, size as u32, name)
}

fn map_view_of_file(thread: &mut Thread, section: Handle, access: u32, high: u32, low: u32, size: Word) -> Result<Ptr> {
    map_view_of_file_ex(thread, section, access, high, low, size, Ptr::NULL)
}

fn map_view_of_file_from_app(
    thread: &mut Thread,
    section: Handle,
    access: u32,
    offset: u64,
    size: Word,
) -> Result<Ptr> {
    map_view_of_file(thread, section, access, (offset >> 32) as u32, offset as u32, size)
}

fn map_view_of_file_ex(
    thread: &mut Thread,
    section: Handle,
    access: u32,
    high: u32,
    low: u32,
    size: Word,
    address: Ptr,
) -> Result<Ptr> {
    let offset = u64::from(high) << 32 | u64::from(low);
    Ok(Ptr::new(map(thread, section, Rights::from_access(access), offset, size.0, address.address())?.0))
}

fn unmap_view_of_file(thread: &mut Thread, address: Ptr) -> Result<Success> {
    let views = Views::of(thread);
    let view = views.containing(address.address())?;
    views.0.lock().remove(&view.start).ok_or(Status::NOT_MAPPED_VIEW)?;
    thread.memory().unmap(view).map_err(Status::from)?;
    Ok(Success)
}

fn unmap_view_of_file_ex(thread: &mut Thread, address: Ptr, _flags: u32) -> Result<Success> {
    unmap_view_of_file(thread, address)
}

fn flush_view_of_file(thread: &mut Thread, address: Ptr, size: Word) -> Result<Success> {
    let view = Views::of(thread).containing(address.address())?;
    let rest = view.end - address.address();
    if size.0 > rest {
        return Err(Status::NOT_MAPPED_VIEW.into());
    }
    thread.memory().flush(pages(address.address(), if size.0 == 0 { rest } else { size.0 })).map_err(Status::from)?;
    Ok(Success)
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn nt_create_section(
    thread: &mut Thread,
    handle: Ptr<Handle>,
    access: u32,
    object: Ptr<ObjectAttributes>,
    size: Ptr<u64>,
    protection: u32,
    flags: u32,
    file: Handle,
) -> Result<Status> {
    let size = size.read_optional(thread.memory())?.unwrap_or_default();
    nt_create_named(thread, handle, access, object, || Section::new(&thread.process, file, size, protection | flags))
}

fn check_own_process(thread: &Thread, process: Handle) -> Result<()> {
    match thread.object::<ProcessObject>(process)?.id == thread.process.id {
        true => Ok(()),
        false => Err(Failure::unsupported("a view in another process")),
    }
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn nt_map_view_of_section(
    thread: &mut Thread,
    section: Handle,
    process: Handle,
    address: Ptr<Word>,
    _zero_bits: Word,
    _commit_size: Word,
    offset: Ptr<u64>,
    size: Ptr<Word>,
    _inheritance: u32,
    _allocation_type: u32,
    protection: u32,
) -> Result<Status> {
    check_own_process(thread, process)?;
    let (memory, rights) = (thread.memory(), Rights::from_page_constant(protection)?);
    let offset = offset.read_optional(memory)?.unwrap_or_default();
    let view = map(thread, section, rights, offset, size.read(memory)?.0, address.read(memory)?.0)?;
    address.write(memory, Word(view.0))?;
    size.write(memory, Word(view.1))?;
    Ok(Status::SUCCESS)
}

fn nt_unmap_view_of_section(thread: &mut Thread, process: Handle, address: Ptr) -> Result<Status> {
    check_own_process(thread, process)?;
    unmap_view_of_file(thread, address).map(|_| Status::SUCCESS)
}
