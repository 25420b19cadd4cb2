//! Making file names: full ones, the current folder, names in parts, and temporary ones.

use super::drive_number;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::errors::{
    Code, DONE, EACCES, EEXIST, EINVAL, ENOENT, ERANGE, Nullable, Posix, attempt, errno, invalid, require,
};
use crate::windows::crt::pure::path::{join, split};
use crate::windows::crt::pure::unit::{Unit, units};
use crate::windows::crt::runtime::{Buffer, Crt};
use crate::windows::crt::text::{self, Capacity, UNLIMITED, read_name};
use crate::windows::crt::{CRT, allocator, environment};
use crate::windows::{Thread, io};

pub const FAMILY: Family = exports! { cdecl in CRT:
    _fullpath / _wfullpath = full_path;
    _getcwd / _wgetcwd = current_folder;
    _getdcwd / _wgetdcwd = current_folder_on;
    _getdrive = current_drive;
    _chdrive = change_drive;
    _splitpath / _wsplitpath = split_path;
    _splitpath_s / _wsplitpath_s = split_path_checked;
    _makepath / _wmakepath = make_path;
    _makepath_s / _wmakepath_s = make_path_checked;
    _searchenv / _wsearchenv = search;
    _searchenv_s / _wsearchenv_s = search_checked;
    tmpnam / _wtmpnam = temporary_name;
    tmpnam_s / _wtmpnam_s = temporary_name_checked;
    _tempnam / _wtempnam = temporary_name_in;
    _mktemp / _wmktemp = fill_template;
    _mktemp_s / _wmktemp_s = fill_template_checked;
};

/// With no destination, the name goes into a new block of at least `capacity` units.
fn deliver<U: Unit>(thread: &mut Thread, name: &str, to: Ptr<U>, capacity: u64) -> Result<Nullable<U>> {
    let name = text::encode_name::<U>(thread, name)?;
    let needed = name.len() as u64 + 1;
    let to = match to.non_null() {
        Some(_) if capacity < needed => return errno(ERANGE),
        Some(to) => to,
        None => Ptr::new(allocator::allocate(thread, capacity.max(needed).saturating_mul(U::SIZE))?),
    };
    Ok(Posix(text::write(thread.memory(), to, &name)?))
}

fn full_path<U: Unit>(thread: &mut Thread, to: Ptr<U>, name: Str<U>, capacity: Capacity) -> Result<Nullable<U>> {
    let name = text::decode_name(thread, &text::read_optional(thread.memory(), name)?)?;
    let full = io::full_path(&thread.process, if name.is_empty() { "." } else { &name })?;
    deliver(thread, &full, to, if to.is_null() { 0 } else { capacity.0 })
}

fn current_folder<U: Unit>(thread: &mut Thread, to: Ptr<U>, capacity: i32) -> Result<Nullable<U>> {
    require(thread, capacity > 0 || capacity == 0 && to.is_null())?;
    deliver(thread, &io::current_directory(&thread.process), to, capacity as u64)
}

/// The current drive is the only one with a current folder.
fn current_folder_on<U: Unit>(thread: &mut Thread, drive: u32, to: Ptr<U>, capacity: i32) -> Result<Nullable<U>> {
    if drive == 0 || drive == current_drive(thread)? { current_folder(thread, to, capacity) } else { errno(EACCES) }
}

fn current_drive(thread: &mut Thread) -> Result<u32> {
    Ok(drive_number(&io::current_directory(&thread.process)))
}

fn change_drive(thread: &mut Thread, drive: u32) -> Result<Posix> {
    if !(1..=26).contains(&drive) {
        return invalid(thread, EACCES);
    }
    io::set_current_directory(thread, &format!("{}:", char::from(b'@' + drive as u8))).map(|()| Posix(0))
}

fn store_parts<U: Unit>(thread: &mut Thread, path: Str<U>, places: [(Ptr<U>, Capacity); 4]) -> Result<Code> {
    require(thread, !path.is_null())?;
    let path = path.units(thread.memory())?;
    let wanted: Vec<_> = places.into_iter().zip(split(&path)).filter(|((to, _), _)| !to.is_null()).collect();
    let fit = wanted.iter().all(|((_, capacity), part)| (part.len() as u64) < capacity.0);
    for ((to, _), part) in wanted {
        text::write(thread.memory(), to, if fit { part } else { &[] })?;
    }
    if fit { DONE } else { errno(ERANGE) }
}

fn split_path<U: Unit>(
    thread: &mut Thread,
    path: Str<U>,
    drive: Ptr<U>,
    folder: Ptr<U>,
    name: Ptr<U>,
    extension: Ptr<U>,
) -> Result<Code> {
    store_parts(thread, path, [drive, folder, name, extension].map(|to| (to, Word(UNLIMITED))))
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn split_path_checked<U: Unit>(
    thread: &mut Thread,
    path: Str<U>,
    drive: Ptr<U>,
    drive_size: Capacity,
    folder: Ptr<U>,
    folder_size: Capacity,
    name: Ptr<U>,
    name_size: Capacity,
    extension: Ptr<U>,
    extension_size: Capacity,
) -> Result<Code> {
    let places = [(drive, drive_size), (folder, folder_size), (name, name_size), (extension, extension_size)];
    require(thread, places.iter().all(|(to, capacity)| to.is_null() == (capacity.0 == 0)))?;
    store_parts(thread, path, places)
}

fn make_path<U: Unit>(
    thread: &mut Thread,
    to: Ptr<U>,
    drive: Str<U>,
    folder: Str<U>,
    name: Str<U>,
    extension: Str<U>,
) -> Result<Code> {
    make_path_checked(thread, to, Word(UNLIMITED), drive, folder, name, extension)
}

fn make_path_checked<U: Unit>(
    thread: &mut Thread,
    to: Ptr<U>,
    capacity: Capacity,
    drive: Str<U>,
    folder: Str<U>,
    name: Str<U>,
    extension: Str<U>,
) -> Result<Code> {
    let [drive, folder, name, extension] =
        [drive, folder, name, extension].map(|it| text::read_optional(thread.memory(), it));
    text::write_checked(thread, to, capacity, &join([&drive?, &folder?, &name?, &extension?])).and(DONE)
}

fn search<U: Unit>(thread: &mut Thread, name: Str<U>, variable: Str<U>, to: Ptr<U>) -> Result<Code> {
    search_checked(thread, name, variable, to, Word(io::flags::MAX_PATH as u64))
}

/// Looks in the current folder, then in those that an environment variable lists.
fn search_checked<U: Unit>(
    thread: &mut Thread,
    name: Str<U>,
    variable: Str<U>,
    to: Ptr<U>,
    capacity: Capacity,
) -> Result<Code> {
    text::write_checked(thread, to, capacity, &[])?;
    let (name, variable) = (read_name(thread, name)?, read_name(thread, variable)?);
    let folders = format!(".;{}", environment::value(thread, &variable)?.unwrap_or_default());
    let Some(found) = io::search(&thread.process, &folders, &name, "", true) else { return errno(ENOENT) };
    deliver(thread, &found, to, capacity.0).and(DONE)
}

fn exists(thread: &Thread, name: &str) -> Result<bool> {
    Ok(attempt(io::metadata(&thread.process, name))?.is_some())
}

/// A name that no file has, in the first of these folders that exists: `%TMP%`, the given one, the system's.
pub fn unused_temporary(thread: &mut Thread, folder: Option<String>, prefix: &str) -> Result<String> {
    let candidates = [environment::value(thread, "TMP")?, folder, Some(io::temporary_folder(thread)?)];
    let folder = candidates.into_iter().flatten().find(|folder| io::check_directory(&thread.process, folder).is_ok());
    let crt = Crt::of(thread)?;
    loop {
        let own = format!("{prefix}{:x}.{}", thread.process.id, crt.settings.temporary_names.increment());
        let name = io::path::join(folder.as_deref().unwrap_or("."), &own);
        if !exists(thread, &name)? {
            return Ok(name);
        }
    }
}

/// msvcrt's `L_tmpnam` leaves no room for a folder, so its names are in the current one.
fn temporary_units<U: Unit>(thread: &mut Thread) -> Result<Vec<U>> {
    let (name, is_ucrt) = (unused_temporary(thread, None, "s")?, Crt::of(thread)?.is_ucrt);
    text::encode_name(thread, if is_ucrt { &name } else { io::path::split_name(&name).1 })
}

fn temporary_name<U: Unit>(thread: &mut Thread, to: Ptr<U>) -> Result<Ptr<U>> {
    let name = temporary_units(thread)?;
    if to.is_null() {
        text::in_buffer(thread, Buffer::TemporaryName, &name)
    } else {
        Ok(text::write(thread.memory(), to, &name)?)
    }
}

fn temporary_name_checked<U: Unit>(thread: &mut Thread, to: Ptr<U>, capacity: Capacity) -> Result<Code> {
    temporary_units(thread).and_then(|name| text::write_checked(thread, to, capacity, &name)).and(DONE)
}

fn temporary_name_in<U: Unit>(thread: &mut Thread, folder: Str<U>, prefix: Str<U>) -> Result<Nullable<U>> {
    let folder = folder.0.non_null().map(|_| read_name(thread, folder)).transpose()?;
    let prefix = text::decode_name(thread, &text::read_optional(thread.memory(), prefix)?)?;
    unused_temporary(thread, folder, &prefix).and_then(|name| deliver(thread, &name, Ptr::NULL, 0))
}

/// Replaces the last six `X`s by a letter and five digits of the thread's number.
fn fill_template<U: Unit>(thread: &mut Thread, template: Str<U>) -> Result<Nullable<U>> {
    require(thread, !template.is_null())?;
    let whole = template.units(thread.memory())?;
    let Some(stem) = whole.strip_suffix(&units("XXXXXX")[..]) else { return invalid(thread, EINVAL) };
    for letter in 'a'..='z' {
        let name = [stem, &units(format!("{letter}{:05}", thread.handle.id() % 100_000))].concat();
        if !text::decode_name(thread, &name).and_then(|name| exists(thread, &name))? {
            return Ok(Posix(text::write(thread.memory(), template.0, &name)?));
        }
    }
    errno(EEXIST)
}

fn fill_template_checked<U: Unit>(thread: &mut Thread, template: Str<U>, capacity: Capacity) -> Result<Code> {
    require(thread, !template.is_null() && text::length(thread.memory(), template.0, capacity.0)? < capacity.0)?;
    fill_template(thread, template).and(DONE)
}
