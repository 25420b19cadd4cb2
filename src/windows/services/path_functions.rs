//! shlwapi's path functions, and their `PathCch` successors, which know the size of the buffer.

use super::hresult::Hresult;
use super::{SHLWAPI, allocate_text, path_text};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::io::path::{from_units, to_units};
use crate::windows::text::{Buffer, from_wide};
use crate::windows::{Thread, io};

pub const CLASSIC: Family = exports! { stdcall in SHLWAPI:
    PathCombineA / PathCombineW = combine;
    PathAppendA / PathAppendW = append;
    PathCanonicalizeA / PathCanonicalizeW = canonicalize;
    PathAddBackslashA / PathAddBackslashW = add_backslash;
    PathRemoveBackslashA / PathRemoveBackslashW = remove_backslash;
    PathRemoveFileSpecA / PathRemoveFileSpecW = remove_file_name;
    PathRemoveExtensionA / PathRemoveExtensionW = remove_extension;
    PathStripPathA / PathStripPathW = strip_folders;
    PathUnquoteSpacesA / PathUnquoteSpacesW = unquote;
    PathFindFileNameA / PathFindFileNameW = find_file_name;
    PathFindExtensionA / PathFindExtensionW = find_extension;
    PathIsRelativeA / PathIsRelativeW = is_relative;
    PathIsUNCA / PathIsUNCW = is_network;
    PathIsRootA / PathIsRootW = is_root;
    PathIsPrefixA / PathIsPrefixW = is_prefix;
    PathSkipRootA / PathSkipRootW = after_root;
    PathStripToRootA / PathStripToRootW = strip_to_root;
    PathAddExtensionA / PathAddExtensionW = change_extension<false>;
    PathRenameExtensionA / PathRenameExtensionW = change_extension<true>;
    PathQuoteSpacesA / PathQuoteSpacesW = quote;
    PathGetDriveNumberA / PathGetDriveNumberW = drive_number;
    PathMatchSpecA / PathMatchSpecW = matches_any;
    PathIsDirectoryEmptyA / PathIsDirectoryEmptyW = is_empty_directory;
    PathFileExistsA / PathFileExistsW = exists;
    PathIsDirectoryA / PathIsDirectoryW = is_directory;
};

const KERNELBASE: &[&str] = &["kernelbase"];

pub const CHECKED: Family = exports! { stdcall in KERNELBASE:
    PathAllocCanonicalize = allocate_canonical;
    PathAllocCombine = allocate_combined;
    PathCchIsRoot = is_root<u16>;
    PathCchFindExtension = checked_find_extension;
    PathCchRemoveExtension = checked_remove_extension;
    PathCchStripToRoot = checked_strip_to_root;
    PathCchCombine = checked_combine;
    PathCchCombineEx = checked_combine_with;
    PathCchAppend = checked_append;
    PathCchAppendEx = checked_append_with;
    PathCchCanonicalize = checked_canonicalize;
    PathCchCanonicalizeEx = checked_canonicalize_with;
    PathCchSkipRoot = skip_root;
    PathCchAddBackslash = checked_add_backslash;
    PathCchRemoveBackslash = checked_remove_backslash;
    PathCchRemoveFileSpec = checked_remove_file_name;
    PathCchStripPrefix = checked_strip_prefix;
};

const MAX_PATH: u32 = 260;
const MAX_LONG_PATH: u64 = 0x8000;
const ALLOW_LONG_PATHS: u32 = 1;
const ATTRIBUTE_DIRECTORY: u32 = 0x10;

/// Null is empty.
fn read<C: Char>(thread: &Thread, path: Str<C>) -> Result<String> {
    Ok(from_units(&path.optional(thread)?.unwrap_or_default()))
}

/// Returns where the text ends. If it does not fit, the buffer is left empty.
fn write<C: Char>(thread: &Thread, buffer: Ptr<C>, capacity: u32, path: &str) -> Result<Ptr<C>> {
    if buffer.is_null() || capacity == 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let (length, fits) = Buffer(buffer, capacity).try_write(thread, &to_units(path))?;
    if !fits {
        buffer.write(thread.memory(), C::from(0))?;
        return Err(if length < MAX_PATH { Error::INSUFFICIENT_BUFFER } else { Error::FILENAME_EXCED_RANGE }.into());
    }
    Ok(buffer.at(length.into(), thread.width()))
}

/// Replaces a path by part of itself, and returns whether that changed it.
fn shorten<C: Char>(thread: &Thread, path: Str<C>, part: fn(&str) -> &str) -> Result<bool> {
    let old = read(thread, path)?;
    let changed = part(&old) != old;
    if changed {
        write(thread, path.0, u32::MAX, part(&old))?;
    }
    Ok(changed)
}

/// Where in the guest's text the part starts that `tail` picks from its end.
fn find<C: Char>(thread: &Thread, path: Str<C>, tail: fn(&str) -> &str) -> Result<Ptr<C>> {
    let text = read(thread, path)?;
    let head = from_wide::<C>(&thread.process, &to_units(&text[..text.len() - tail(&text).len()]));
    Ok(path.0.at(head.len() as u64, thread.width()))
}

fn combine<C: Char>(thread: &mut Thread, buffer: Ptr<C>, folder: Str<C>, more: Str<C>) -> Result<Ptr<C>> {
    write(thread, buffer, MAX_PATH, &path_text::combine(&read(thread, folder)?, &read(thread, more)?)).map(|_| buffer)
}

fn append<C: Char>(thread: &mut Thread, path: Str<C>, more: Str<C>) -> Result<Success> {
    write(thread, path.0, MAX_PATH, &path_text::append(&read(thread, path)?, &read(thread, more)?)).map(|_| Success)
}

fn canonicalize<C: Char>(thread: &mut Thread, buffer: Ptr<C>, path: Str<C>) -> Result<Success> {
    write(thread, buffer, MAX_PATH, &path_text::canonical(&read(thread, path)?)).map(|_| Success)
}

fn add_backslash<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<Ptr<C>> {
    write(thread, path.0, MAX_PATH, &path_text::add_separator(&read(thread, path)?))
}

/// Returns the address of what was the last character.
fn remove_backslash<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<Ptr<C>> {
    let last = find(thread, path, |path| path.char_indices().last().map_or(path, |(at, _)| &path[at..]))?;
    shorten(thread, path, path_text::remove_separator).map(|_| last)
}

fn remove_file_name<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<bool> {
    shorten(thread, path, path_text::parent)
}

fn remove_extension<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<bool> {
    shorten(thread, path, path_text::without_extension)
}

fn strip_folders<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<bool> {
    shorten(thread, path, path_text::file_name)
}

fn unquote<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<bool> {
    shorten(thread, path, |path| path.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(path))
}

fn find_file_name<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<Ptr<C>> {
    find(thread, path, path_text::file_name)
}

fn find_extension<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<Ptr<C>> {
    find(thread, path, path_text::extension)
}

fn is_relative<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<bool> {
    Ok(path_text::is_relative(&read(thread, path)?))
}

fn is_network<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<bool> {
    Ok(path_text::is_network(&read(thread, path)?))
}

fn is_root<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<bool> {
    Ok(path_text::is_root(&read(thread, path)?))
}

fn is_prefix<C: Char>(thread: &mut Thread, prefix: Str<C>, path: Str<C>) -> Result<bool> {
    let [prefix, path] =
        [read(thread, prefix)?, read(thread, path)?].map(|it| path_text::add_separator(&it.to_uppercase()));
    Ok(path.starts_with(&prefix))
}

fn after_root<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<Ptr<C>> {
    let rest = find(thread, path, |path| &path[path_text::root(path).len()..])?;
    Ok(if rest == path.0 { Ptr::NULL } else { rest })
}

fn strip_to_root<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<bool> {
    shorten(thread, path, path_text::bare_root)?;
    is_root(thread, path)
}

fn change_extension<C: Char, const REPLACES: bool>(
    thread: &mut Thread,
    path: Str<C>,
    extension: Str<C>,
) -> Result<bool> {
    let (old, extension) =
        (read(thread, path)?, if extension.is_null() { ".exe".into() } else { read(thread, extension)? });
    if !REPLACES && !path_text::extension(&old).is_empty() {
        return Ok(false);
    }
    write(thread, path.0, MAX_PATH, &[path_text::without_extension(&old), &extension].concat()).map(|_| true)
}

fn quote<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<bool> {
    let old = read(thread, path)?;
    Ok(old.contains(' ') && write(thread, path.0, MAX_PATH, &format!("\"{old}\"")).map(|_| true)?)
}

fn drive_number<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<i32> {
    Ok(match path_text::strip_prefix(&read(thread, path)?).to_ascii_uppercase().as_bytes() {
        [letter @ b'A'..=b'Z', b':', ..] => (letter - b'A').into(),
        _ => -1,
    })
}

fn matches_any<C: Char>(thread: &mut Thread, path: Str<C>, patterns: Str<C>) -> Result<bool> {
    let (path, patterns) = (read(thread, path)?, read(thread, patterns)?);
    Ok(patterns == "*.*" || patterns.split(';').any(|pattern| io::Pattern::new(pattern.trim_start()).matches(&path)))
}

fn is_empty_directory<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<bool> {
    let mut entries = io::Search::new(&thread.process, &io::path::join(&read(thread, path)?, "*"))?;
    Ok(entries.all(|(name, _)| name == "." || name == ".."))
}

fn exists<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<Success> {
    io::metadata(&thread.process, &read(thread, path)?).map(|_| Success)
}

fn is_directory<C: Char>(thread: &mut Thread, path: Str<C>) -> Result<u32> {
    Ok(io::metadata(&thread.process, &read(thread, path)?)?.attributes & ATTRIBUTE_DIRECTORY)
}

fn write_checked(thread: &Thread, buffer: Ptr<u16>, capacity: Word, flags: u32, path: &str) -> Result<Hresult> {
    if capacity.0 > MAX_LONG_PATH {
        return Err(Error::INVALID_PARAMETER.into());
    }
    if flags & ALLOW_LONG_PATHS != 0 && path.encode_utf16().count() >= MAX_PATH as usize {
        write(thread, buffer, capacity.0 as u32, &path_text::add_prefix(path))?;
    } else {
        write(thread, buffer, MAX_PATH.min(capacity.0 as u32), path)?;
    }
    Ok(Hresult::OK)
}

fn checked_combine_with(
    thread: &mut Thread,
    buffer: Ptr<u16>,
    capacity: Word,
    folder: Str<u16>,
    more: Str<u16>,
    flags: u32,
) -> Result<Hresult> {
    write_checked(thread, buffer, capacity, flags, &path_text::combine(&read(thread, folder)?, &read(thread, more)?))
}

fn checked_combine(
    thread: &mut Thread,
    buffer: Ptr<u16>,
    capacity: Word,
    folder: Str<u16>,
    more: Str<u16>,
) -> Result<Hresult> {
    checked_combine_with(thread, buffer, capacity, folder, more, 0)
}

fn checked_append_with(
    thread: &mut Thread,
    path: Str<u16>,
    capacity: Word,
    more: Str<u16>,
    flags: u32,
) -> Result<Hresult> {
    write_checked(thread, path.0, capacity, flags, &path_text::append(&read(thread, path)?, &read(thread, more)?))
}

fn checked_append(thread: &mut Thread, path: Str<u16>, capacity: Word, more: Str<u16>) -> Result<Hresult> {
    checked_append_with(thread, path, capacity, more, 0)
}

fn checked_canonicalize_with(
    thread: &mut Thread,
    buffer: Ptr<u16>,
    capacity: Word,
    path: Str<u16>,
    flags: u32,
) -> Result<Hresult> {
    write_checked(thread, buffer, capacity, flags, &path_text::canonical(&read(thread, path)?))
}

fn checked_canonicalize(thread: &mut Thread, buffer: Ptr<u16>, capacity: Word, path: Str<u16>) -> Result<Hresult> {
    checked_canonicalize_with(thread, buffer, capacity, path, 0)
}

fn allocate_canonical(thread: &mut Thread, path: Str<u16>, flags: u32, result: Ptr<Ptr<u16>>) -> Result<Hresult> {
    allocate_combined(thread, path, Str(Ptr::NULL), flags, result)
}

fn allocate_combined(
    thread: &mut Thread,
    folder: Str<u16>,
    more: Str<u16>,
    flags: u32,
    result: Ptr<Ptr<u16>>,
) -> Result<Hresult> {
    const ALWAYS_PREFIX: u32 = 0x10;
    const ENSURE_TRAILING_SEPARATOR: u32 = 0x20;
    result.write(thread.memory(), Ptr::NULL)?;
    let mut path = path_text::combine(&read(thread, folder)?, &read(thread, more)?);
    let is_long = path.encode_utf16().count() >= MAX_PATH as usize;
    if is_long && flags & (ALLOW_LONG_PATHS | ALWAYS_PREFIX) == 0 {
        return Err(Error::FILENAME_EXCED_RANGE.into());
    }
    if is_long || flags & ALWAYS_PREFIX != 0 {
        path = path_text::add_prefix(&path);
    }
    if flags & ENSURE_TRAILING_SEPARATOR != 0 {
        path = path_text::add_separator(&path);
    }
    result.write(thread.memory(), allocate_text(thread, &path)?)?;
    Ok(Hresult::OK)
}

fn checked_find_extension(
    thread: &mut Thread,
    path: Str<u16>,
    _capacity: Word,
    result: Ptr<Ptr<u16>>,
) -> Result<Hresult> {
    let extension = find_extension(thread, path)?;
    result.write(thread.memory(), extension)?;
    Ok(Hresult::OK)
}

fn checked_remove_extension(thread: &mut Thread, path: Str<u16>, capacity: Word) -> Result<Hresult> {
    change_checked(thread, path, capacity, |path| path_text::without_extension(path).into())
}

fn checked_strip_to_root(thread: &mut Thread, path: Str<u16>, capacity: Word) -> Result<Hresult> {
    change_checked(thread, path, capacity, |path| path_text::bare_root(path).into())
}

fn skip_root(thread: &mut Thread, path: Str<u16>, result: Ptr<Ptr<u16>>) -> Result<Hresult> {
    let rest = after_root(thread, path)?;
    if rest.is_null() {
        return Ok(Hresult::INVALID_ARGUMENT);
    }
    result.write(thread.memory(), rest)?;
    Ok(Hresult::OK)
}

fn change_checked(thread: &Thread, path: Str<u16>, capacity: Word, change: fn(&str) -> String) -> Result<Hresult> {
    let old = read(thread, path)?;
    let new = change(&old);
    if new == old {
        return Ok(Hresult::FALSE);
    }
    Buffer(path.0, capacity.0.clamp(1, MAX_LONG_PATH) as u32)
        .write_or_fail(thread, &to_units(&new))
        .map(|_| Hresult::OK)
}

fn checked_add_backslash(thread: &mut Thread, path: Str<u16>, capacity: Word) -> Result<Hresult> {
    change_checked(thread, path, capacity, path_text::add_separator)
}

fn checked_remove_backslash(thread: &mut Thread, path: Str<u16>, capacity: Word) -> Result<Hresult> {
    change_checked(thread, path, capacity, |path| path_text::remove_separator(path).into())
}

fn checked_remove_file_name(thread: &mut Thread, path: Str<u16>, capacity: Word) -> Result<Hresult> {
    change_checked(thread, path, capacity, |path| path_text::parent(path).into())
}

fn checked_strip_prefix(thread: &mut Thread, path: Str<u16>, capacity: Word) -> Result<Hresult> {
    change_checked(thread, path, capacity, path_text::strip_prefix)
}
