//! Functions that turn one path into another, or name a well-known folder.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::IntoBytes;

use super::context::{
    context, current_directory, full_path, guest_path, name_units, read_name, set_current_directory, shared, target,
};
use super::create::open;
use super::flags::*;
use super::path::{self, SYSTEM_FOLDER, WINDOWS_FOLDER};
use super::{file, metadata};
use crate::fs::TEMPORARY_FOLDER;
use crate::loader::pe::layout::{ProcessParameters, UnicodeString};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Failure, Family, KERNEL32, NTDLL, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::Handle;
use crate::windows::text::Buffer;
use crate::windows::{Process, Thread, environment, heap, text};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetCurrentDirectoryA / GetCurrentDirectoryW = get_current_directory;
    SetCurrentDirectoryA / SetCurrentDirectoryW = set_current_directory_export;
    GetFullPathNameA / GetFullPathNameW = get_full_path_name;
    GetLongPathNameA / GetLongPathNameW = get_long_path_name;
    GetShortPathNameA / GetShortPathNameW = get_short_path_name;
    GetFinalPathNameByHandleA / GetFinalPathNameByHandleW = get_final_path_name;
    GetTempPathA / GetTempPathW = get_temp_path;
    GetTempPath2A / GetTempPath2W = get_temp_path;
    GetTempFileNameA / GetTempFileNameW = get_temp_file_name;
    GetSystemDirectoryA / GetSystemDirectoryW = get_system_directory;
    GetSystemWow64DirectoryA / GetSystemWow64DirectoryW = get_wow64_directory;
    GetWindowsDirectoryA / GetWindowsDirectoryW = get_windows_directory;
    GetSystemWindowsDirectoryA / GetSystemWindowsDirectoryW = get_windows_directory;
    SearchPathA / SearchPathW = search_path;
    NeedCurrentDirectoryForExePathA / NeedCurrentDirectoryForExePathW = need_current_directory;
    AreFileApisANSI = are_file_apis_ansi;
    SetFileApisToANSI = set_file_apis<false>;
    SetFileApisToOEM = set_file_apis<true>;
    SetSearchPathMode = set_search_path_mode, partial("the current directory always comes before the system's folders");
    Wow64DisableWow64FsRedirection | Wow64EnableWow64FsRedirection | Wow64RevertWow64FsRedirection = change_redirection, partial("System32 goes on showing the 32-bit DLLs");
};

pub const NT: Family = exports! { stdcall in NTDLL:
    RtlAreLongPathsEnabled = rtl_are_long_paths_enabled;
    RtlGetCurrentDirectory_U = rtl_get_current_directory;
    RtlSetCurrentDirectory_U = rtl_set_current_directory;
    RtlGetFullPathName_U = rtl_get_full_path_name;
    RtlDetermineDosPathNameType_U = rtl_determine_path_type;
    RtlIsDosDeviceName_U = rtl_is_device_name;
    RtlDosPathNameToNtPathName_U | RtlDosPathNameToRelativeNtPathName_U = rtl_to_nt_path;
    RtlDosPathNameToNtPathName_U_WithStatus | RtlDosPathNameToRelativeNtPathName_U_WithStatus = rtl_to_nt_path_with_status;
    RtlReleaseRelativeName = rtl_release_relative_name;
};

/// Returns the length, or the capacity needed.
pub(super) fn give<C: Char>(thread: &Thread, buffer: Ptr<C>, capacity: u32, name: &str) -> Result<u32> {
    Ok(Buffer(buffer, capacity).write_or_size(thread, &name_units::<C>(&thread.process, name))?)
}

/// As `give`, and points `last_part` at the name after the folder, if there is one.
fn give_with_part<C: Char>(
    thread: &Thread,
    buffer: Ptr<C>,
    capacity: u32,
    full: &str,
    last_part: Ptr<Ptr<C>>,
) -> Result<u32> {
    let (length, (folder, name)) = (give(thread, buffer, capacity, full)?, path::split_name(full));
    let offset = text::from_wide::<C>(&thread.process, &path::to_units(folder)).len();
    let has_part = length < capacity && !name.is_empty();
    last_part
        .write_optional(thread.memory(), if has_part { buffer.at(offset as u64, thread.width()) } else { Ptr::NULL })?;
    Ok(length)
}

fn variable(process: &Process, name: &str) -> Option<String> {
    environment::get(process, &text::wide(name)).ok().flatten().map(|value| path::from_units(&value))
}

fn get_current_directory<C: Char>(thread: &mut Thread, capacity: u32, buffer: Ptr<C>) -> Result<u32> {
    give(thread, buffer, capacity, &current_directory(&thread.process))
}

fn set_current_directory_export<C: Char>(thread: &mut Thread, name: Str<C>) -> Result<Success> {
    set_current_directory(thread, &read_name(thread, name)?).map(|()| Success)
}

fn get_full_path_name<C: Char>(
    thread: &mut Thread,
    name: Str<C>,
    capacity: u32,
    buffer: Ptr<C>,
    part: Ptr<Ptr<C>>,
) -> Result<u32> {
    give_with_part(thread, buffer, capacity, &full_path(&thread.process, &read_name(thread, name)?)?, part)
}

/// There are no 8.3 names, so this only checks that the file exists and corrects the letter case.
fn get_long_path_name<C: Char>(thread: &mut Thread, name: Str<C>, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    let (process, name) = (&thread.process, read_name(thread, name)?);
    metadata(process, &name)?;
    let mut long = String::new();
    for part in name.split_inclusive(path::is_separator) {
        let plain = part.trim_end_matches(path::is_separator);
        let found = guest_path(process, &format!("{long}{plain}")).ok();
        let found = found.as_deref().and_then(Path::file_name).map(path::from_host);
        let found = found.filter(|found| found.chars().map(path::fold).eq(plain.chars().map(path::fold)));
        long.extend([found.as_deref().unwrap_or(plain), &part[plain.len()..]]);
    }
    give(thread, buffer, capacity, &long)
}

/// As on a volume where 8.3 names are turned off.
fn get_short_path_name<C: Char>(thread: &mut Thread, name: Str<C>, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    let name = read_name(thread, name)?;
    metadata(&thread.process, &name)?;
    give(thread, buffer, capacity, &name)
}

fn get_final_path_name<C: Char>(
    thread: &mut Thread,
    handle: Handle,
    buffer: Ptr<C>,
    capacity: u32,
    flags: u32,
) -> Result<u32> {
    const FILE_NAME_OPENED: u32 = 0x8;
    const VOLUME_NAME_DOS: u32 = 0x0;
    const VOLUME_NAME_GUID: u32 = 0x1;
    const VOLUME_NAME_NT: u32 = 0x2;
    const VOLUME_NAME_NONE: u32 = 0x4;
    let full = file(&thread.process, handle)?.disk()?.windows_path()?;
    let drive = path::Drive::of(&full).ok_or(Error::PATH_NOT_FOUND)?;
    let volume = match flags & !FILE_NAME_OPENED {
        VOLUME_NAME_DOS => format!("{}{}", path::VERBATIM, drive.letter),
        VOLUME_NAME_GUID => format!("{}{}", path::VERBATIM, drive.volume),
        VOLUME_NAME_NT => drive.device.into(),
        VOLUME_NAME_NONE => String::new(),
        _ => return Err(Error::INVALID_PARAMETER.into()),
    };
    give(thread, buffer, capacity, &(volume + &full[drive.letter.len()..]))
}

/// With a separator at its end.
pub fn temporary_folder(thread: &Thread) -> Result<String> {
    let set = ["TMP", "TEMP", "USERPROFILE"]
        .into_iter()
        .find_map(|name| variable(&thread.process, name).filter(|it| !it.is_empty()));
    Ok(path::join(
        &full_path(&thread.process, &set.unwrap_or_else(|| path::to_windows(TEMPORARY_FOLDER.as_ref())))?,
        "",
    ))
}

fn get_temp_path<C: Char>(thread: &mut Thread, capacity: u32, buffer: Ptr<C>) -> Result<u32> {
    give(thread, buffer, capacity, &temporary_folder(thread)?)
}

fn get_temp_file_name<C: Char>(
    thread: &mut Thread,
    folder: Str<C>,
    prefix: Str<C>,
    unique: u32,
    buffer: Ptr<C>,
) -> Result<u32> {
    const PREFIX_LENGTH: usize = 3;
    let (process, folder) = (&thread.process, read_name(thread, folder)?);
    if !metadata(process, &folder).is_ok_and(|folder| folder.is_directory()) {
        return Err(Error::DIRECTORY.into());
    }
    let prefix: String = read_name(thread, prefix)?.chars().take(PREFIX_LENGTH).collect();
    let name = |number: u16| path::join(&folder, &format!("{prefix}{number:X}.tmp"));
    let mut number = unique as u16;
    if number == 0 {
        let start = thread.machine.world.clock.monotonic().as_micros() as u16;
        let how = Open { disposition: Disposition::Create, ..Open::existing(GENERIC_WRITE, FILE_NON_DIRECTORY_FILE) };
        let create = |number| target(process, &name(number)).and_then(|it| open(process, &it, &how)).map(|_| number);
        let mut attempts = (start..=u16::MAX).chain(0..start).filter(|&number| number != 0).map(create);
        number = attempts.find(|it| *it != Err(Status::OBJECT_NAME_COLLISION)).ok_or(Error::FILE_EXISTS)??;
    }
    match Buffer(buffer, MAX_PATH as u32).try_write(thread, &name_units::<C>(process, &name(number)))? {
        (_, true) => Ok(number.into()),
        _ => Err(Error::BUFFER_OVERFLOW.into()),
    }
}

fn get_system_directory<C: Char>(thread: &mut Thread, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    give(thread, buffer, capacity, SYSTEM_FOLDER)
}

fn get_wow64_directory<C: Char>(thread: &mut Thread, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    give(thread, buffer, capacity, path::WOW64_FOLDER)
}

fn get_windows_directory<C: Char>(thread: &mut Thread, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    give(thread, buffer, capacity, WINDOWS_FOLDER)
}

/// Whether a program named without a folder may be taken from the current one.
pub fn searches_current_directory(process: &Process) -> bool {
    variable(process, "NoDefaultCurrentDirectoryInExePath").is_none()
}

/// The program's folder, perhaps the current one, the system's folders, and `PATH`.
pub fn standard_search_path(thread: &Thread, with_current: bool) -> Result<String> {
    let memory = thread.memory();
    let program = ProcessParameters::image_path(super::context::parameters(&thread.process)?, memory.width());
    let program = path::from_units(&program.read(memory)?.text(memory)?);
    let (current, listed) =
        (if with_current { "." } else { "" }, variable(&thread.process, "PATH").unwrap_or_default());
    Ok([path::split_name(&program).0, current, SYSTEM_FOLDER, WINDOWS_FOLDER, &listed].join(";"))
}

/// The full path of the first file called `name` in a list of folders. `extension` is added if it has none.
pub fn search(process: &Process, folders: &str, name: &str, extension: &str, accept_folder: bool) -> Option<String> {
    let name = format!("{name}{}", if path::split_name(name).1.contains('.') { "" } else { extension });
    let anchored =
        path::form(&name) != path::Form::Relative || matches!(name.split(path::is_separator).next(), Some("." | ".."));
    let exists = |name: &String| {
        let metadata =
            target(process, name).and_then(|target| shared(process).volume.metadata(&target, process.machine.width()));
        metadata.is_ok_and(|it| accept_folder || !it.is_directory())
    };
    let mut candidates =
        folders.split(';').filter(|it| !it.is_empty()).map(|it| path::join(it.trim_matches('"'), &name));
    let found = if anchored { Some(name.clone()).filter(exists) } else { candidates.find(exists) };
    full_path(process, &found?).ok()
}

fn search_path<C: Char>(
    thread: &mut Thread,
    folders: Str<C>,
    name: Str<C>,
    extension: Str<C>,
    capacity: u32,
    buffer: Ptr<C>,
    part: Ptr<Ptr<C>>,
) -> Result<u32> {
    let folders = if folders.is_null() { standard_search_path(thread, true)? } else { read_name(thread, folders)? };
    let name = Some(read_name(thread, name)?).filter(|name| !name.trim().is_empty()).ok_or(Error::INVALID_PARAMETER)?;
    let found = search(&thread.process, &folders, &name, &read_name(thread, extension)?, true);
    give_with_part(thread, buffer, capacity, &found.ok_or(Error::FILE_NOT_FOUND)?, part)
}

fn need_current_directory<C: Char>(thread: &mut Thread, name: Str<C>) -> Result<bool> {
    Ok(read_name(thread, name)?.contains('\\') || searches_current_directory(&thread.process))
}

fn are_file_apis_ansi(thread: &mut Thread) -> Result<bool> {
    Ok(!context(&thread.process).oem_names.load(Relaxed))
}

fn set_file_apis<const OEM: bool>(thread: &mut Thread) -> Result<()> {
    context(&thread.process).oem_names.store(OEM, Relaxed);
    Ok(())
}

fn set_search_path_mode(_: &mut Thread, flags: u32) -> Result<Success> {
    const ENABLE: u32 = 0x1;
    const ENABLE_PERMANENTLY: u32 = 0x8001;
    const DISABLE: u32 = 0x1_0000;
    if !matches!(flags, ENABLE | ENABLE_PERMANENTLY | DISABLE) {
        return Err(Error::INVALID_PARAMETER.into());
    }
    Ok(Success)
}

/// Only a 32-bit process has the switch.
fn change_redirection(thread: &mut Thread, _previous: Word) -> Result<Success> {
    thread.width().pick(Ok(Success), Err(Error::INVALID_FUNCTION.into()))
}

fn rtl_are_long_paths_enabled(_: &mut Thread) -> Result<bool> {
    Ok(true)
}

/// The Rtl functions count bytes.
fn rtl_get_current_directory(thread: &mut Thread, size: u32, buffer: Ptr<u16>) -> Result<u32> {
    Ok(2 * get_current_directory(thread, size / 2, buffer)?)
}

fn rtl_set_current_directory(thread: &mut Thread, name: Ptr<UnicodeString>) -> Result<Status> {
    set_current_directory(thread, &path::from_units(&name.read(thread.memory())?.text(thread.memory())?))?;
    Ok(Status::SUCCESS)
}

fn rtl_get_full_path_name(
    thread: &mut Thread,
    name: Str<u16>,
    size: u32,
    buffer: Ptr<u16>,
    part: Ptr<Ptr<u16>>,
) -> Result<u32> {
    Ok(2 * get_full_path_name(thread, name, size / 2, buffer, part)?)
}

fn rtl_determine_path_type(thread: &mut Thread, name: Str<u16>) -> Result<u32> {
    Ok(path::form(&read_name(thread, name)?) as u32)
}

/// The device name's offset in the high half and its size in the low one.
fn rtl_is_device_name(thread: &mut Thread, name: Str<u16>) -> Result<u32> {
    let name = read_name(thread, name)?;
    let size = |text| path::to_units(text).as_bytes().len() as u32;
    Ok(path::reserved_device(&name).map_or(0, |device| size(path::split_name(&name).0) << 16 | size(device)))
}

/// The caller frees the result. `relative` is left empty, which says that there is no shorter form.
fn rtl_to_nt_path_with_status(
    thread: &mut Thread,
    name: Str<u16>,
    out: Ptr<UnicodeString>,
    part: Ptr<Ptr<u16>>,
    relative: Ptr<[Word; 4]>,
) -> Result<Status> {
    let nt = path::to_nt(&read_name(thread, name)?, &current_directory(&thread.process))
        .ok_or(Status::OBJECT_NAME_INVALID)?;
    let units = path::to_units(&nt).len() as u32 + 1;
    let capacity = u16::try_from(2 * units).map_err(|_| Status::NAME_TOO_LONG)?;
    let buffer = Ptr::new(heap::allocate(&thread.process, capacity.into())?);
    give_with_part(thread, buffer, units, &nt, part)?;
    out.write(thread.memory(), UnicodeString { length: capacity - 2, capacity, buffer })?;
    relative.write_optional(thread.memory(), Default::default())?;
    Ok(Status::SUCCESS)
}

/// A relative name is always empty here, so it holds nothing.
fn rtl_release_relative_name(_: &mut Thread, _relative: Ptr) -> Result<()> {
    Ok(())
}

fn rtl_to_nt_path(
    thread: &mut Thread,
    name: Str<u16>,
    out: Ptr<UnicodeString>,
    part: Ptr<Ptr<u16>>,
    relative: Ptr<[Word; 4]>,
) -> Result<bool> {
    match rtl_to_nt_path_with_status(thread, name, out, part, relative) {
        Err(Failure::Status(_)) => Ok(false),
        result => result.map(|_| true),
    }
}
