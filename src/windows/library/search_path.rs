//! Which folders `LoadLibrary` searches, and the functions that change them.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::loader;
use crate::loader::pe::SearchPath;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::io::path::{self, Target};
use crate::windows::text::Buffer;
use crate::windows::{Process, Thread, environment, io};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    AddDllDirectory = add_dll_directory;
    GetDllDirectoryA / GetDllDirectoryW = get_dll_directory;
    RemoveDllDirectory = remove_dll_directory;
    SetDefaultDllDirectories = set_default_dll_directories;
    SetDllDirectoryA / SetDllDirectoryW = set_dll_directory;
};

bitflags::bitflags! {
    /// The flags of `LoadLibraryEx`.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct LoadFlags: u32 {
        const DONT_RESOLVE_REFERENCES = 0x1;
        const AS_DATA_FILE = 0x2;
        const ALTERED_SEARCH_PATH = 0x8;
        const AS_IMAGE_RESOURCE = 0x20;
        const AS_EXCLUSIVE_DATA_FILE = 0x40;
        const SEARCH_DLL_FOLDER = 0x100;
        const SEARCH_PROGRAM_FOLDER = 0x200;
        const SEARCH_USER_FOLDERS = 0x400;
        const SEARCH_SYSTEM = 0x800;
        const SEARCH_DEFAULT = 0x1000;
        const SEARCH_ANY = 0x1f00;
        const FOR_READING = 0x62;
    }
}

#[derive(Default)]
struct Folders(Mutex<Choices>);

#[derive(Default)]
struct Choices {
    /// From `SetDllDirectory`. It takes the current folder out of the search, even if it is empty.
    dll_directory: Option<String>,
    /// From `AddDllDirectory`, with their cookies.
    added: Vec<(u64, PathBuf)>,
    last_cookie: u64,
    default_flags: LoadFlags,
}

/// The standard order, for a process that has changed nothing. `variable` is the value of `PATH`.
pub fn standard(program: &Path, current: &str, variable: &str) -> SearchPath {
    let listed = variable.split(';').map(|entry| entry.trim_matches('"'));
    SearchPath {
        before_system: program.parent().map(Path::to_owned).into_iter().collect(),
        system: true,
        after_system: [current].into_iter().chain(listed).filter_map(|entry| folder(entry, current)).collect(),
    }
}

/// The order for loading a DLL and its dependencies. `dll` is its path, if it was asked for by an absolute one.
pub fn for_load(process: &Process, flags: LoadFlags, dll: Option<&Path>) -> Result<SearchPath> {
    let altered = flags.contains(LoadFlags::ALTERED_SEARCH_PATH);
    if altered && flags.intersects(LoadFlags::SEARCH_ANY)
        || flags.contains(LoadFlags::SEARCH_DLL_FOLDER) && dll.is_none()
    {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let (program, current) = (loader(process).program().path.clone(), io::current_directory(process));
    let choices = process.state::<Folders>().0.lock();
    let dll_directory = choices.dll_directory.as_ref().and_then(|name| folder(name, &current));
    let flags = if flags.intersects(LoadFlags::SEARCH_ANY) { flags } else { flags | choices.default_flags };

    if !flags.intersects(LoadFlags::SEARCH_ANY) {
        let variable = path::from_units(&environment::get(process, &path::to_units("PATH"))?.unwrap_or_default());
        let mut search = standard(dll.filter(|_| altered).unwrap_or(&program), &current, &variable);
        if choices.dll_directory.is_some() {
            search.before_system.extend(dll_directory);
            search.after_system.drain(..folder(&current, &current).iter().count());
        }
        return Ok(search);
    }
    let searches = |flag: LoadFlags| flags.intersects(flag | LoadFlags::SEARCH_DEFAULT);
    let beside_dll = dll.filter(|_| altered || flags.contains(LoadFlags::SEARCH_DLL_FOLDER));
    let beside_program = searches(LoadFlags::SEARCH_PROGRAM_FOLDER).then_some(&*program);
    let mut folders: Vec<_> =
        beside_dll.into_iter().chain(beside_program).flat_map(Path::parent).map(Into::into).collect();
    if searches(LoadFlags::SEARCH_USER_FOLDERS) {
        folders.extend(choices.added.iter().rev().map(|(_, folder)| folder.clone()).chain(dll_directory));
    }
    Ok(SearchPath { before_system: folders, system: searches(LoadFlags::SEARCH_SYSTEM), after_system: Vec::new() })
}

/// The folder of the view that a Windows path names, if it names one.
fn folder(name: &str, current: &str) -> Option<PathBuf> {
    match path::target(name, current) {
        Ok(Target::File { path, .. }) if !name.is_empty() => Some(path),
        _ => None,
    }
}

fn set_dll_directory<C: Char>(thread: &mut Thread, name: Str<C>) -> Result<Success> {
    let name = name.optional(thread)?.map(|name| path::from_units(&name));
    thread.process.state::<Folders>().0.lock().dll_directory = name;
    Ok(Success)
}

fn get_dll_directory<C: Char>(thread: &mut Thread, capacity: u32, buffer: Ptr<C>) -> Result<u32> {
    let name = thread.process.state::<Folders>().0.lock().dll_directory.clone().unwrap_or_default();
    Ok(Buffer(buffer, capacity).write_or_size(thread, &path::to_units(&name))?)
}

fn add_dll_directory(thread: &mut Thread, name: Str<u16>) -> Result<Word> {
    let name = io::read_name(thread, name)?;
    if path::form(&name) == path::Form::Relative {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let files = &thread.machine.world.files;
    let folder = folder(&name, &io::current_directory(&thread.process)).map(|folder| files.match_case(&folder));
    // The system folders exist, but hold no files.
    if folder.as_ref().is_some_and(|folder| files.realpath(folder).is_err()) {
        return Err(Error::FILE_NOT_FOUND.into());
    }
    let choices = &mut *thread.process.state::<Folders>().0.lock();
    choices.last_cookie += 1;
    choices.added.extend(folder.map(|folder| (choices.last_cookie, folder)));
    Ok(Word(choices.last_cookie))
}

fn remove_dll_directory(thread: &mut Thread, cookie: Word) -> Result<Success> {
    let mut choices = thread.process.state::<Folders>().0.lock();
    choices.added.retain(|&(other, _)| other != cookie.0);
    if (1..=choices.last_cookie).contains(&cookie.0) { Ok(Success) } else { Err(Error::INVALID_PARAMETER.into()) }
}

fn set_default_dll_directories(thread: &mut Thread, flags: u32) -> Result<Success> {
    let flags = LoadFlags::from_bits_retain(flags);
    if flags.is_empty() || !(LoadFlags::SEARCH_ANY - LoadFlags::SEARCH_DLL_FOLDER).contains(flags) {
        return Err(Error::INVALID_PARAMETER.into());
    }
    thread.process.state::<Folders>().0.lock().default_flags = flags;
    Ok(Success)
}
