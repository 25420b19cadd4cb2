//! Functions that act on a file by its name: attributes, deleting, moving, linking and making folders.
//!
//! As on Windows, each opens the file and changes it through the handle, so share modes apply to all of them.

use std::path::PathBuf;

use super::context::{full_path, read_name, shared, target};
use super::copy::{self, COPY_FILE_FAIL_IF_EXISTS};
use super::create::{NtName, open};
use super::disk::Metadata;
use super::file::File;
use super::flags::*;
use super::layout::{AttributeData, BasicInformation, NetworkOpenInformation};
use super::path::{self, Target};
use super::reparse;
use crate::memory::Ptr;
use crate::windows::api::{Char, Failure, Family, KERNEL32, NTDLL, Or, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::ObjectAttributes;
use crate::windows::{Process, Thread};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetFileAttributesA / GetFileAttributesW = get_file_attributes;
    GetFileAttributesExA / GetFileAttributesExW = get_file_attributes_ex;
    GetCompressedFileSizeA / GetCompressedFileSizeW = get_compressed_file_size;
    SetFileAttributesA / SetFileAttributesW = set_file_attributes;
    DeleteFileA / DeleteFileW = delete_file_export;
    CreateDirectoryA / CreateDirectoryW = create_directory_export;
    CreateDirectoryExA / CreateDirectoryExW = create_directory_ex;
    RemoveDirectoryA / RemoveDirectoryW = remove_directory_export;
    MoveFileA / MoveFileW = move_file_export;
    MoveFileExA / MoveFileExW = move_file_ex;
    MoveFileWithProgressA / MoveFileWithProgressW = move_file_with_progress, partial("never reports progress");
    ReplaceFileA / ReplaceFileW = replace_file;
    CreateHardLinkA / CreateHardLinkW = create_hard_link;
    CreateSymbolicLinkA / CreateSymbolicLinkW = create_symbolic_link;
};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtQueryAttributesFile = nt_query_attributes_file;
    NtQueryFullAttributesFile = nt_query_full_attributes_file;
    NtDeleteFile = nt_delete_file;
};

/// Describes a link itself, rather than what it leads to.
pub fn metadata(process: &Process, name: &str) -> Result<Metadata> {
    match target(process, name)? {
        Target::Null => Ok(Metadata { attributes: FILE_ATTRIBUTE_ARCHIVE, ..Default::default() }),
        target => Ok(shared(process).volume.metadata(&target, process.machine.width())?),
    }
}

/// Opens a file, folder or link itself.
fn open_itself(process: &Process, name: &str, access: u32, options: u32) -> Result<File> {
    Ok(open(process, &target(process, name)?, &Open::existing(access, options | FILE_OPEN_REPARSE_POINT))?.0)
}

/// The path of a name that is to be made.
pub(super) fn new_path(target: Target) -> Result<PathBuf, Status> {
    if let Target::File { path, .. } = target { Ok(path) } else { Err(Status::ACCESS_DENIED) }
}

pub fn set_attributes(process: &Process, name: &str, attributes: u32) -> Result<()> {
    Ok(open_itself(process, name, FILE_WRITE_ATTRIBUTES, 0)?.disk()?.set_attributes(attributes)?)
}

pub fn delete_file(process: &Process, name: &str) -> Result<()> {
    Ok(open_itself(process, name, DELETE, FILE_NON_DIRECTORY_FILE)?.disk()?.unlink(false)?)
}

pub fn create_directory(process: &Process, name: &str) -> Result<()> {
    let how = Open { disposition: Disposition::Create, ..Open::existing(0, FILE_DIRECTORY_FILE) };
    Ok(open(process, &target(process, name)?, &how)?.0.disk().map(drop)?)
}

pub fn remove_directory(process: &Process, name: &str) -> Result<()> {
    Ok(open_itself(process, name, DELETE, FILE_DIRECTORY_FILE)?.disk()?.unlink(false)?)
}

/// `flags` are `MOVEFILE_*`.
pub fn move_file(process: &Process, from: &str, to: &str, flags: u32) -> Result<()> {
    if flags & MOVEFILE_DELAY_UNTIL_REBOOT != 0 {
        return Err(Error::ACCESS_DENIED.into());
    }
    let (file, replace) = (open_itself(process, from, DELETE, 0)?, flags & MOVEFILE_REPLACE_EXISTING != 0);
    let file = file.disk()?;
    match file.rename(&new_path(target(process, to)?)?, replace, false) {
        // The guest sees one drive where the host has several, so it cannot know that it must allow a copy.
        Err(Status::NOT_SAME_DEVICE) if !file.is_directory => {
            copy::copy_file(process, from, to, if replace { 0 } else { COPY_FILE_FAIL_IF_EXISTS })?;
            Ok(file.unlink(true)?)
        }
        result => Ok(result?),
    }
}

fn get_file_attributes<C: Char>(thread: &mut Thread, name: Str<C>) -> Result<Or<u32, -1>> {
    Ok(Or(metadata(&thread.process, &read_name(thread, name)?)?.attributes))
}

fn get_file_attributes_ex<C: Char>(
    thread: &mut Thread,
    name: Str<C>,
    level: u32,
    data: Ptr<AttributeData>,
) -> Result<Success> {
    let name = read_name(thread, name)?;
    // Go takes this failure as the sign of a device.
    if level != 0 || target(&thread.process, &name)? == Target::Null {
        return Err(Error::INVALID_PARAMETER.into());
    }
    data.write(thread.memory(), metadata(&thread.process, &name)?.into())?;
    Ok(Success)
}

fn get_compressed_file_size<C: Char>(thread: &mut Thread, name: Str<C>, high: Ptr<u32>) -> Result<Or<u32, -1>> {
    super::information::split(thread, metadata(&thread.process, &read_name(thread, name)?)?.size, high)
}

fn set_file_attributes<C: Char>(thread: &mut Thread, name: Str<C>, attributes: u32) -> Result<Success> {
    set_attributes(&thread.process, &read_name(thread, name)?, attributes).map(|()| Success)
}

fn delete_file_export<C: Char>(thread: &mut Thread, name: Str<C>) -> Result<Success> {
    delete_file(&thread.process, &read_name(thread, name)?).map(|()| Success)
}

fn create_directory_export<C: Char>(thread: &mut Thread, name: Str<C>, _security: Ptr) -> Result<Success> {
    create_directory(&thread.process, &read_name(thread, name)?).map(|()| Success)
}

fn create_directory_ex<C: Char>(
    thread: &mut Thread,
    template: Str<C>,
    name: Str<C>,
    _security: Ptr,
) -> Result<Success> {
    let (process, name) = (&thread.process, read_name(thread, name)?);
    let template = open_itself(process, &read_name(thread, template)?, 0, FILE_DIRECTORY_FILE)?.metadata()?;
    create_directory(process, &name)?;
    set_attributes(process, &name, template.attributes).map(|()| Success)
}

fn remove_directory_export<C: Char>(thread: &mut Thread, name: Str<C>) -> Result<Success> {
    remove_directory(&thread.process, &read_name(thread, name)?).map(|()| Success)
}

fn move_file_export<C: Char>(thread: &mut Thread, from: Str<C>, to: Str<C>) -> Result<Success> {
    move_file_ex(thread, from, to, MOVEFILE_COPY_ALLOWED)
}

fn move_file_ex<C: Char>(thread: &mut Thread, from: Str<C>, to: Str<C>, flags: u32) -> Result<Success> {
    move_file(&thread.process, &read_name(thread, from)?, &read_name(thread, to)?, flags).map(|()| Success)
}

fn move_file_with_progress<C: Char>(
    thread: &mut Thread,
    from: Str<C>,
    to: Str<C>,
    _routine: Ptr,
    _data: Ptr,
    flags: u32,
) -> Result<Success> {
    move_file_ex(thread, from, to, flags)
}

fn replace_file<C: Char>(
    thread: &mut Thread,
    replaced: Str<C>,
    replacement: Str<C>,
    backup: Str<C>,
    _flags: u32,
    _exclude: Ptr,
    _reserved: Ptr,
) -> Result<Success> {
    let process = &thread.process;
    let old = open_itself(process, &read_name(thread, replaced)?, DELETE, FILE_NON_DIRECTORY_FILE)?;
    let new = open_itself(process, &read_name(thread, replacement)?, DELETE, FILE_NON_DIRECTORY_FILE)?;
    let (path, kept) = (old.disk()?.path()?, old.metadata()?);
    if kept.is_read_only() {
        return Err(Error::ACCESS_DENIED.into());
    }
    if !backup.is_null() {
        old.disk()?.rename(&new_path(target(process, &read_name(thread, backup)?)?)?, true, false)?;
    }
    new.disk()?.rename(&path, true, true)?;
    new.disk()?.set_times(Some(kept.created), None, None)?;
    Ok(Success)
}

fn create_hard_link<C: Char>(thread: &mut Thread, name: Str<C>, existing: Str<C>, _security: Ptr) -> Result<Success> {
    let file = open_itself(&thread.process, &read_name(thread, existing)?, 0, 0)?;
    file.disk()?.link(&new_path(target(&thread.process, &read_name(thread, name)?)?)?, false)?;
    Ok(Success)
}

/// The host's links do not record whether they are meant for a folder.
fn create_symbolic_link<C: Char>(thread: &mut Thread, name: Str<C>, to: Str<C>, _flags: u32) -> Result<Success> {
    let (process, to) = (&thread.process, read_name(thread, to)?);
    let relative = path::form(&to) == path::Form::Relative;
    let to = if relative { to } else { full_path(process, &to)? };
    let how = Open { disposition: Disposition::Create, ..Open::existing(DELETE, 0) };
    let (file, _) = open(process, &target(process, &read_name(thread, name)?)?, &how)?;
    reparse::make_link(process, file.disk()?, &to).map(|()| Success)
}

fn nt_metadata(thread: &Thread, object: Ptr<ObjectAttributes>) -> Result<Metadata> {
    shared(&thread.process)
        .volume
        .metadata(&NtName::read(thread, object)?.target()?, thread.width())
        .map_err(Failure::from)
}

fn nt_query_attributes_file(
    thread: &mut Thread,
    object: Ptr<ObjectAttributes>,
    out: Ptr<BasicInformation>,
) -> Result<Status> {
    out.write(thread.memory(), nt_metadata(thread, object)?.into())?;
    Ok(Status::SUCCESS)
}

fn nt_query_full_attributes_file(
    thread: &mut Thread,
    object: Ptr<ObjectAttributes>,
    out: Ptr<NetworkOpenInformation>,
) -> Result<Status> {
    out.write(thread.memory(), nt_metadata(thread, object)?.into())?;
    Ok(Status::SUCCESS)
}

fn nt_delete_file(thread: &mut Thread, object: Ptr<ObjectAttributes>) -> Result<Status> {
    let how = Open::existing(DELETE, FILE_OPEN_REPARSE_POINT);
    open(&thread.process, &NtName::read(thread, object)?.target()?, &how)?.0.disk()?.doom(false)?;
    Ok(Status::SUCCESS)
}
