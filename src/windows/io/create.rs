//! Getting a handle to a file: `CreateFile` and its Nt forms.

use super::console::Side;
use super::context::{read_name, shared, target};
use super::disk::SystemEntry;
use super::file::{Device, File};
use super::flags::*;
use super::path::{self, Target};
use super::request::{Done, IoStatusBlock};
use super::{add_handle, file};
use crate::guest_struct;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Failure, Family, KERNEL32, NTDLL, Or, Result, Str, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{Handle, ObjectAttributes, SecurityAttributes};
use crate::windows::{Process, Thread};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    CreateFileA / CreateFileW = create_file_export;
    CreateFile2 = create_file_2;
    ReOpenFile = reopen_file;
};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtCreateFile = nt_create_file;
    NtOpenFile = nt_open_file;
};

pub(super) fn open(process: &Process, target: &Target, how: &Open) -> Result<(File, Opened), Status> {
    if how.has(FILE_DELETE_ON_CLOSE) && how.access & DELETE == 0 {
        return Err(Status::INVALID_PARAMETER);
    }
    let (shared, width) = (shared(process), process.machine.width());
    let system = |entry| shared.volume.open_system_entry(entry, how).map(Device::Disk);
    let console = |side| match shared.console.has_side(side) {
        true => Ok(Device::Console(shared.console.clone(), side)),
        false => Err(Status::INVALID_HANDLE),
    };
    let device = match target {
        Target::File { path, folder } => {
            return shared.volume.open(path, *folder, how).map(|(device, opened)| (File::new(device, how), opened));
        }
        Target::SystemFolder(folder) => system(SystemEntry::folder(folder, width))?,
        Target::InSystemFolder(folder, name) => match SystemEntry::folder(folder, width).child(name) {
            Err(_) if how.disposition.creates() => return Err(Status::ACCESS_DENIED),
            entry => system(entry?)?,
        },
        Target::MountManager => Device::MountManager,
        Target::SocketDriver => Device::SocketDriver,
        Target::Null => Device::Null,
        Target::Console if how.access & ANY_WRITE != 0 => console(Side::Output)?,
        Target::Console | Target::ConsoleInput => console(Side::Input)?,
        Target::ConsoleOutput => console(Side::Output)?,
        Target::Pipe(name) if name.is_empty() => Device::PipeFolder,
        Target::Pipe(name) => Device::Pipe(shared.pipes.connect(name, how.access, process.id)?),
    };
    Ok((File::new(device, how), Opened::Existing))
}

pub(super) fn win32_open(access: u32, share: u32, creation: u32, flags: u32) -> Result<Open> {
    let when = |flag: u32, set, clear| if flags & flag != 0 { set } else { clear };
    Ok(Open {
        access: specific_rights(access)
            | SYNCHRONIZE
            | FILE_READ_ATTRIBUTES
            | when(FILE_FLAG_DELETE_ON_CLOSE, DELETE, 0),
        share,
        disposition: Disposition::from_win32(creation).ok_or(Error::INVALID_PARAMETER)?,
        options: when(FILE_FLAG_OVERLAPPED, 0, FILE_SYNCHRONOUS_IO_NONALERT)
            | when(FILE_FLAG_BACKUP_SEMANTICS, 0, FILE_NON_DIRECTORY_FILE)
            | when(FILE_FLAG_DELETE_ON_CLOSE, FILE_DELETE_ON_CLOSE, 0)
            | when(FILE_FLAG_OPEN_REPARSE_POINT, FILE_OPEN_REPARSE_POINT, 0),
        attributes: flags & u32::from(u16::MAX),
    })
}

/// Win32 has two errors for a name that is taken, and uses this one where a file was to be made.
pub(super) fn file_exists(status: Status) -> Failure {
    if status == Status::OBJECT_NAME_COLLISION { Error::FILE_EXISTS.into() } else { status.into() }
}

/// `CreateFile`, which sets the last error on success too.
pub fn create_file(
    thread: &Thread,
    name: &str,
    access: u32,
    share: u32,
    creation: u32,
    flags_and_attributes: u32,
    inherit: bool,
) -> Result<Handle> {
    let (process, how) = (&thread.process, win32_open(access, share, creation, flags_and_attributes)?);
    if creation == TRUNCATE_EXISTING && how.access & FILE_WRITE_DATA == 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let (file, opened) = open(process, &target(process, name)?, &how).map_err(file_exists)?;
    let existed = how.disposition.creates() && opened != Opened::Created && file.disk().is_ok();
    thread.set_last_error(if existed { Error::ALREADY_EXISTS } else { Error::SUCCESS })?;
    add_handle(process, file, inherit)
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn create_file_export<C: Char>(
    thread: &mut Thread,
    name: Str<C>,
    access: u32,
    share: u32,
    security: Ptr<SecurityAttributes>,
    creation: u32,
    flags: u32,
    _template: Handle,
) -> Result<Or<Handle, -1>> {
    let inherit = security.inherits(thread.memory())?;
    create_file(thread, &read_name(thread, name)?, access, share, creation, flags, inherit).map(Or)
}

guest_struct! {
    struct CreateFile2Parameters {
        size: u32,
        attributes: u32,
        flags: u32,
        quality_of_service: u32,
        security: Ptr<SecurityAttributes>,
        template: Word,
    }
}

fn create_file_2(
    thread: &mut Thread,
    name: Str<u16>,
    access: u32,
    share: u32,
    creation: u32,
    more: Ptr<CreateFile2Parameters>,
) -> Result<Or<Handle, -1>> {
    let more = more.read_optional(thread.memory())?.unwrap_or_default();
    create_file_export(thread, name, access, share, more.security, creation, more.flags | more.attributes, Handle::NULL)
}

fn reopen_file(thread: &mut Thread, original: Handle, access: u32, share: u32, flags: u32) -> Result<Or<Handle, -1>> {
    let (process, how) = (&thread.process, win32_open(access, share, OPEN_EXISTING, flags)?);
    let (file, _) = open(process, &relative_target(&*file(process, original)?, "")?, &how)?;
    add_handle(process, file, false).map(Or)
}

/// What a name means below an open folder. An empty one is the file itself.
pub(super) fn relative_target(root: &File, name: &str) -> Result<Target, Status> {
    let root = match &root.device {
        Device::PipeFolder => r"\??\PIPE".into(),
        _ if name.starts_with('\\') => return Err(Status::INVALID_PARAMETER),
        _ => format!("{}{}", path::NT_PREFIX, root.disk()?.windows_path()?),
    };
    Ok(path::nt_target(&if name.is_empty() { root } else { path::join(&root, name) })?)
}

/// The parts of an `OBJECT_ATTRIBUTES` that matter to a file.
pub(super) struct NtName {
    root: Option<std::sync::Arc<File>>,
    name: String,
    pub inherit: bool,
    refuses_links: bool,
}

impl NtName {
    pub fn read(thread: &Thread, attributes: Ptr<ObjectAttributes>) -> Result<Self> {
        let memory = thread.memory();
        let attributes = attributes.read(memory)?;
        Ok(Self {
            root: (attributes.root != Handle::NULL).then(|| file(&thread.process, attributes.root)).transpose()?,
            name: path::from_units(&attributes.text(memory)?),
            inherit: attributes.inherits(),
            refuses_links: attributes.refuses_links(),
        })
    }

    pub fn target(&self) -> Result<Target, Status> {
        self.target_of(&self.name)
    }

    fn target_of(&self, name: &str) -> Result<Target, Status> {
        match &self.root {
            Some(root) => relative_target(root, name),
            None if name.starts_with('\\') => Ok(path::nt_target(name)?),
            None => Err(Status::OBJECT_PATH_SYNTAX_BAD),
        }
    }

    /// Programs that remove a tree rely on this to keep from following a link out of it.
    fn check_links(&self, process: &Process, how: &Open) -> Result<(), Status> {
        let name = self.name.trim_end_matches('\\');
        let last = (!name.is_empty() && !how.has(FILE_OPEN_REPARSE_POINT)).then_some(name);
        let mut followed = name.match_indices('\\').map(|(end, _)| &name[..end]).chain(last);
        let is_link = |name| {
            let metadata =
                self.target_of(name).and_then(|it| shared(process).volume.metadata(&it, process.machine.width()));
            metadata.is_ok_and(|it| it.is_link())
        };
        if self.refuses_links && followed.any(is_link) { Err(Status::REPARSE_POINT_ENCOUNTERED) } else { Ok(()) }
    }

    /// Hands a newly opened file to the guest.
    pub fn deliver(
        &self,
        thread: &Thread,
        (file, opened): (File, Opened),
        handle: Ptr<Handle>,
        status_block: Ptr<IoStatusBlock>,
    ) -> Result<Status> {
        handle.write(thread.memory(), add_handle(&thread.process, file, self.inherit)?)?;
        Done::ok(opened as usize).report(thread.memory(), status_block)
    }
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn nt_create_file(
    thread: &mut Thread,
    handle: Ptr<Handle>,
    access: u32,
    object: Ptr<ObjectAttributes>,
    status_block: Ptr<IoStatusBlock>,
    _allocation_size: Ptr<i64>,
    attributes: u32,
    share: u32,
    disposition: u32,
    options: u32,
    _extended_attributes: Ptr,
    _extended_length: u32,
) -> Result<Status> {
    let disposition = Disposition::from_nt(disposition).ok_or(Status::INVALID_PARAMETER)?;
    let how = Open { access: specific_rights(access), share, disposition, options, attributes };
    if how.has(FILE_DIRECTORY_FILE) && (how.has(FILE_NON_DIRECTORY_FILE) || disposition.truncates()) {
        return Err(Status::INVALID_PARAMETER.into());
    }
    let name = NtName::read(thread, object)?;
    name.check_links(&thread.process, &how)?;
    let opened = match name.root.as_ref().map(|root| root.pipe()) {
        // The only way to reach a pipe that has no name.
        Some(Ok(server)) if name.name.is_empty() => {
            (File::new(Device::Pipe(server.pipe.connect(how.access, thread.process.id)?), &how), Opened::Existing)
        }
        _ => open(&thread.process, &name.target()?, &how)?,
    };
    name.deliver(thread, opened, handle, status_block)
}

fn nt_open_file(
    thread: &mut Thread,
    handle: Ptr<Handle>,
    access: u32,
    object: Ptr<ObjectAttributes>,
    status_block: Ptr<IoStatusBlock>,
    share: u32,
    options: u32,
) -> Result<Status> {
    let existing = Disposition::Open as u32;
    nt_create_file(thread, handle, access, object, status_block, Ptr::NULL, 0, share, existing, options, Ptr::NULL, 0)
}
