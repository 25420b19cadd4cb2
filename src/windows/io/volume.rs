//! The two drives, and what a program can ask about them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::context::{full_path, read_name, target};
use super::create::open;
use super::disk::CLUSTER_SIZE;
use super::file::{Device, File, FileKind};
use super::flags::*;
use super::layout::Answer;
use super::path::{self, DRIVES, Drive};
use super::request::IoStatusBlock;
use super::{file, metadata, object};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, NTDLL, Or, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{Handle, Object};
use crate::windows::text::Buffer;

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetLogicalDrives = get_logical_drives;
    GetLogicalDriveStringsA / GetLogicalDriveStringsW = get_logical_drive_strings;
    GetDriveTypeA / GetDriveTypeW = get_drive_type;
    GetDiskFreeSpaceA / GetDiskFreeSpaceW = get_disk_free_space;
    GetDiskFreeSpaceExA / GetDiskFreeSpaceExW = get_disk_free_space_ex;
    GetVolumeInformationA / GetVolumeInformationW = get_volume_information;
    GetVolumeInformationByHandleW = get_volume_information_by_handle;
    GetVolumePathNameA / GetVolumePathNameW = get_volume_path_name;
    GetVolumeNameForVolumeMountPointA / GetVolumeNameForVolumeMountPointW = get_volume_name;
    GetVolumePathNamesForVolumeNameA / GetVolumePathNamesForVolumeNameW = get_volume_path_names;
    FindFirstVolumeA / FindFirstVolumeW = find_first_volume;
    FindNextVolumeA / FindNextVolumeW = find_next_volume;
    FindVolumeClose = find_volume_close;
    QueryDosDeviceA / QueryDosDeviceW = query_dos_device;
};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtQueryVolumeInformationFile = nt_query_volume_information_file;
};

const SECTOR_SIZE: u32 = 512;
const SECTORS_PER_CLUSTER: u32 = CLUSTER_SIZE as u32 / SECTOR_SIZE;
const FILE_SYSTEM: &str = "NTFS";
const LONGEST_NAME: u32 = 255;
/// Names keep their case and are Unicode; there are reparse points, POSIX unlinking and hard links.
const FEATURES: u32 = 0x2 | 0x4 | 0x80 | 0x400 | 0x40_0000;

/// Names that each end with a zero. Writing it adds the last one.
fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> Vec<u16> {
    names.into_iter().flat_map(|name| path::to_units(name.as_ref()).into_iter().chain([0])).collect()
}

fn give<C: Char>(thread: &Thread, buffer: Buffer<C>, name: &str, too_small: Error) -> Result<Success> {
    if buffer.try_write(thread, &path::to_units(name))?.1 { Ok(Success) } else { Err(too_small.into()) }
}

/// A null name is the current directory.
fn folder_name<C: Char>(thread: &Thread, name: Str<C>) -> Result<String> {
    if name.is_null() { Ok(".".into()) } else { read_name(thread, name) }
}

fn open_folder<C: Char>(thread: &Thread, name: Str<C>) -> Result<File> {
    match open(
        &thread.process,
        &target(&thread.process, &folder_name(thread, name)?)?,
        &Open::existing(0, FILE_DIRECTORY_FILE),
    ) {
        Err(Status::OBJECT_NAME_NOT_FOUND) => Err(Error::PATH_NOT_FOUND.into()),
        opened => Ok(opened?.0),
    }
}

/// Clusters in all, free for this user, and free. A folder that is only made up lies on the disk of the temporary one.
fn clusters(thread: &Thread, file: &File) -> Result<[u64; 3]> {
    let temporary = || {
        open(
            &thread.process,
            &path::Target::File { path: crate::fs::TEMPORARY_FOLDER.into(), folder: true },
            &Open::existing(0, 0),
        )
    };
    let bytes = file.disk()?.space().or_else(|_| temporary()?.0.disk()?.space())?;
    Ok(bytes.map(|bytes| bytes / CLUSTER_SIZE))
}

fn get_logical_drives(_: &mut Thread) -> Result<u32> {
    Ok(DRIVES.iter().map(|drive| 1 << (drive.letter.as_bytes()[0] - b'A')).sum())
}

fn get_logical_drive_strings<C: Char>(thread: &mut Thread, capacity: u32, buffer: Ptr<C>) -> Result<u32> {
    Ok(Buffer(buffer, capacity).write_or_size(thread, &list(DRIVES.iter().map(Drive::root)))?)
}

fn get_drive_type<C: Char>(thread: &mut Thread, root: Str<C>) -> Result<u32> {
    const DRIVE_NO_ROOT_DIR: u32 = 1;
    const DRIVE_FIXED: u32 = 3;
    let exists = metadata(&thread.process, &folder_name(thread, root)?).is_ok_and(|it| it.is_directory());
    Ok(if exists { DRIVE_FIXED } else { DRIVE_NO_ROOT_DIR })
}

fn get_disk_free_space<C: Char>(
    thread: &mut Thread,
    root: Str<C>,
    sectors: Ptr<u32>,
    sector_size: Ptr<u32>,
    free: Ptr<u32>,
    total: Ptr<u32>,
) -> Result<Success> {
    let [all, available, _] =
        clusters(thread, &open_folder(thread, root)?)?.map(|it| u32::try_from(it).unwrap_or(u32::MAX));
    for (out, value) in [(sectors, SECTORS_PER_CLUSTER), (sector_size, SECTOR_SIZE), (free, available), (total, all)] {
        out.write_optional(thread.memory(), value)?;
    }
    Ok(Success)
}

fn get_disk_free_space_ex<C: Char>(
    thread: &mut Thread,
    folder: Str<C>,
    available: Ptr<u64>,
    total: Ptr<u64>,
    free: Ptr<u64>,
) -> Result<Success> {
    for (out, count) in [total, available, free].into_iter().zip(clusters(thread, &open_folder(thread, folder)?)?) {
        out.write_optional(thread.memory(), count * CLUSTER_SIZE)?;
    }
    Ok(Success)
}

fn describe<C: Char>(
    thread: &Thread,
    file: &File,
    label: Buffer<C>,
    numbers: [Ptr<u32>; 3],
    system: Buffer<C>,
) -> Result<Success> {
    for (out, value) in numbers.into_iter().zip([file.disk()?.metadata()?.volume, LONGEST_NAME, FEATURES]) {
        out.write_optional(thread.memory(), value)?;
    }
    for (buffer, name) in [(label, ""), (system, FILE_SYSTEM)].into_iter().filter(|(buffer, _)| !buffer.0.is_null()) {
        give(thread, buffer, name, Error::BAD_LENGTH)?;
    }
    Ok(Success)
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn get_volume_information<C: Char>(
    thread: &mut Thread,
    root: Str<C>,
    label: Ptr<C>,
    label_capacity: u32,
    serial: Ptr<u32>,
    longest_name: Ptr<u32>,
    features: Ptr<u32>,
    system: Ptr<C>,
    system_capacity: u32,
) -> Result<Success> {
    let file = open_folder(thread, root)?;
    describe(
        thread,
        &file,
        Buffer(label, label_capacity),
        [serial, longest_name, features],
        Buffer(system, system_capacity),
    )
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn get_volume_information_by_handle(
    thread: &mut Thread,
    handle: Handle,
    label: Ptr<u16>,
    label_capacity: u32,
    serial: Ptr<u32>,
    longest_name: Ptr<u32>,
    features: Ptr<u32>,
    system: Ptr<u16>,
    system_capacity: u32,
) -> Result<Success> {
    let file = file(&thread.process, handle)?;
    describe(
        thread,
        &file,
        Buffer(label, label_capacity),
        [serial, longest_name, features],
        Buffer(system, system_capacity),
    )
}

fn get_volume_path_name<C: Char>(thread: &mut Thread, name: Str<C>, buffer: Ptr<C>, capacity: u32) -> Result<Success> {
    let full = full_path(&thread.process, &read_name(thread, name)?)?;
    let (prefix, rest) = full.split_at(if path::form(&full) == path::Form::Device { path::VERBATIM.len() } else { 0 });
    let drive = Drive::of(rest).ok_or(Error::FILE_NOT_FOUND)?;
    let root = format!("{prefix}{}\\", &rest[..drive.letter.len()]);
    give(thread, Buffer(buffer, capacity), &root, Error::FILENAME_EXCED_RANGE)
}

fn volume_name(drive: &Drive) -> String {
    format!("{}{}\\", path::VERBATIM, drive.volume)
}

fn get_volume_name<C: Char>(thread: &mut Thread, root: Str<C>, buffer: Ptr<C>, capacity: u32) -> Result<Success> {
    let root = read_name(thread, root)?;
    let drive =
        DRIVES.iter().find(|drive| drive.root().eq_ignore_ascii_case(&root)).ok_or(Error::NOT_A_REPARSE_POINT)?;
    give(thread, Buffer(buffer, capacity), &volume_name(drive), Error::FILENAME_EXCED_RANGE)
}

fn get_volume_path_names<C: Char>(
    thread: &mut Thread,
    volume: Str<C>,
    buffer: Ptr<C>,
    capacity: u32,
    needed: Ptr<u32>,
) -> Result<Success> {
    let volume = read_name(thread, volume)?;
    let drive =
        DRIVES.iter().find(|drive| volume_name(drive).eq_ignore_ascii_case(&volume)).ok_or(Error::FILE_NOT_FOUND)?;
    let (length, fits) = Buffer(buffer, capacity).try_write(thread, &list([drive.root()]))?;
    needed.write_optional(thread.memory(), length + 1)?;
    if fits { Ok(Success) } else { Err(Error::MORE_DATA.into()) }
}

/// The index of the next drive.
#[derive(Default)]
struct VolumeFinder(AtomicUsize);

impl Object for VolumeFinder {
    fn type_name(&self) -> &'static str {
        "FindVolume"
    }
}

impl VolumeFinder {
    fn next<C: Char>(&self, thread: &Thread, buffer: Buffer<C>) -> Result<Success> {
        let drive = DRIVES.get(self.0.fetch_add(1, Relaxed)).ok_or(Error::NO_MORE_FILES)?;
        give(thread, buffer, &volume_name(drive), Error::FILENAME_EXCED_RANGE)
    }
}

fn find_first_volume<C: Char>(thread: &mut Thread, buffer: Ptr<C>, capacity: u32) -> Result<Or<Handle, -1>> {
    let finder = VolumeFinder::default();
    finder.next(thread, Buffer(buffer, capacity))?;
    super::add_handle(&thread.process, finder, false).map(Or)
}

fn find_next_volume<C: Char>(thread: &mut Thread, handle: Handle, buffer: Ptr<C>, capacity: u32) -> Result<Success> {
    object::<VolumeFinder>(&thread.process, handle)?.next(thread, Buffer(buffer, capacity))
}

fn find_volume_close(thread: &mut Thread, handle: Handle) -> Result<Success> {
    super::close::<VolumeFinder>(&thread.process, handle)
}

fn query_dos_device<C: Char>(thread: &mut Thread, name: Str<C>, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    let wanted = read_name(thread, name)?;
    let answer = match path::devices().find(|(name, _)| name.eq_ignore_ascii_case(&wanted)) {
        _ if name.is_null() => list(path::devices().map(|(name, _)| name)),
        found => list([found.ok_or(Error::FILE_NOT_FOUND)?.1]),
    };
    match Buffer(buffer, capacity).try_write(thread, &answer)? {
        (length, true) => Ok(length + 1),
        _ => Err(Error::INSUFFICIENT_BUFFER.into()),
    }
}

fn nt_query_volume_information_file(
    thread: &mut Thread,
    handle: Handle,
    status_block: Ptr<IoStatusBlock>,
    buffer: Ptr,
    capacity: u32,
    class: u32,
) -> Result<Status> {
    const VOLUME: u32 = 1;
    const SIZE: u32 = 3;
    const DEVICE: u32 = 4;
    const ATTRIBUTES: u32 = 5;
    const FULL_SIZE: u32 = 7;
    let (file, geometry) = (file(&thread.process, handle)?, [SECTORS_PER_CLUSTER, SECTOR_SIZE]);
    let answer = match class {
        // No creation time, no label and no object ids.
        VOLUME => Answer::of(0u64).and([file.disk()?.metadata()?.volume, 0]).and(0u16),
        SIZE => clusters(thread, &file).map(|[all, available, _]| Answer::of([all, available]).and(geometry))?,
        DEVICE => Answer::of([device_type(&file), 0]),
        ATTRIBUTES => file.disk().map(|_| Answer::of([FEATURES, LONGEST_NAME]).and_name(FILE_SYSTEM))?,
        FULL_SIZE => Answer::of(clusters(thread, &file)?).and(geometry),
        _ => return Err(Status::INVALID_INFO_CLASS.into()),
    };
    answer.write(thread.memory(), buffer, capacity)?.report(thread.memory(), status_block)
}

fn device_type(file: &File) -> u32 {
    const FILE_DEVICE_DISK: u32 = 0x7;
    const FILE_DEVICE_NAMED_PIPE: u32 = 0x11;
    const FILE_DEVICE_NULL: u32 = 0x15;
    const FILE_DEVICE_CONSOLE: u32 = 0x50;
    match file.kind() {
        FileKind::Disk => FILE_DEVICE_DISK,
        FileKind::Pipe => FILE_DEVICE_NAMED_PIPE,
        FileKind::Char if matches!(file.device, Device::Console(..)) => FILE_DEVICE_CONSOLE,
        FileKind::Char => FILE_DEVICE_NULL,
    }
}
