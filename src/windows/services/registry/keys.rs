//! Opening, creating, listing and deleting keys. Every key allows every access, and both widths see the same ones.

use std::sync::Arc;

use super::native::NO_CHANGES;
use super::store::Path;
use super::{OpenKey, path_below, path_of, predefined, store, with_key};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::object::Handle;
use crate::windows::services::ADVAPI32;
use crate::windows::text::{Buffer, write_sized};

pub const KEYS: Family = exports! { stdcall in ADVAPI32:
    RegOpenKeyA / RegOpenKeyW = open_simply;
    RegOpenKeyExA / RegOpenKeyExW = open;
    RegCreateKeyA / RegCreateKeyW = create_simply;
    RegCreateKeyExA / RegCreateKeyExW = create;
    RegConnectRegistryA / RegConnectRegistryW = connect;
    RegOpenCurrentUser = open_current_user;
    RegNotifyChangeKeyValue = watch, partial(NO_CHANGES);
    RegCloseKey = close;
    RegFlushKey = flush;
    RegEnumKeyA / RegEnumKeyW = child_name_simply;
    RegEnumKeyExA / RegEnumKeyExW = child_name;
    RegQueryInfoKeyA / RegQueryInfoKeyW = describe, partial("keys have no class, security or time");
    RegDeleteKeyA / RegDeleteKeyW = delete;
    RegDeleteKeyExA / RegDeleteKeyExW = delete_in_view;
    RegDeleteTreeA / RegDeleteTreeW = delete_tree;
};

const CREATED_NEW_KEY: u32 = 1;
const OPENED_EXISTING_KEY: u32 = 2;

pub(super) fn open_path(thread: &Thread, path: Path, result: Ptr<Handle>) -> Result<Error> {
    result.non_null().ok_or(Error::INVALID_PARAMETER)?.write(thread.memory(), Handle::NULL)?;
    store(thread).lock().get(&path).ok_or(Error::FILE_NOT_FOUND)?;
    result.write(thread.memory(), thread.process.handles().insert(Arc::new(OpenKey(path)), false)?)?;
    Ok(Error::SUCCESS)
}

fn open_simply<C: Char>(thread: &mut Thread, key: Handle, name: Str<C>, result: Ptr<Handle>) -> Result<Error> {
    open_path(thread, path_below(thread, key, name)?, result)
}

fn open<C: Char>(
    thread: &mut Thread,
    key: Handle,
    name: Str<C>,
    _options: u32,
    _access: u32,
    result: Ptr<Handle>,
) -> Result<Error> {
    open_simply(thread, key, name, result)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn create<C: Char>(
    thread: &mut Thread,
    key: Handle,
    name: Str<C>,
    _reserved: u32,
    _class: Ptr,
    _options: u32,
    _access: u32,
    _security: Ptr,
    result: Ptr<Handle>,
    disposition: Ptr<u32>,
) -> Result<Error> {
    with_key(thread, key, |_| Ok(()))?;
    let path = path_below(thread, key, name)?;
    let is_new = store(thread).lock().create(&path)?;
    disposition.write_optional(thread.memory(), if is_new { CREATED_NEW_KEY } else { OPENED_EXISTING_KEY })?;
    open_path(thread, path, result)
}

fn create_simply<C: Char>(thread: &mut Thread, key: Handle, name: Str<C>, result: Ptr<Handle>) -> Result<Error> {
    create(thread, key, name, 0, Ptr::NULL, 0, 0, Ptr::NULL, result, Ptr::NULL)
}

/// No other machine can be reached.
fn connect<C: Char>(thread: &mut Thread, machine: Str<C>, key: Handle, result: Ptr<Handle>) -> Result<Error> {
    if machine.optional(thread)?.is_some_and(|name| !name.is_empty()) {
        return Ok(Error::BAD_NETPATH);
    }
    open_simply(thread, key, Str::<C>(Ptr::NULL), result)
}

pub(super) fn open_current_user(thread: &mut Thread, _access: u32, result: Ptr<Handle>) -> Result<Error> {
    const CURRENT_USER: Handle = Handle::new(0x8000_0001);
    open_path(thread, path_of(thread, CURRENT_USER)?, result)
}

fn watch(
    thread: &mut Thread,
    key: Handle,
    _subtree: bool,
    _filter: u32,
    _event: Handle,
    by_event: bool,
) -> Result<Error> {
    with_key(thread, key, |_| Ok(if by_event { Error::SUCCESS } else { Error::NOT_SUPPORTED }))
}

fn close(thread: &mut Thread, key: Handle) -> Result<Error> {
    if predefined(key).is_none() {
        thread.object::<OpenKey>(key)?;
        thread.process.handles().close(key)?;
    }
    Ok(Error::SUCCESS)
}

fn flush(thread: &mut Thread, key: Handle) -> Result<Error> {
    with_key(thread, key, |_| Ok(Error::SUCCESS))
}

fn nth_child(thread: &Thread, key: Handle, index: u32) -> Result<Vec<u16>> {
    with_key(thread, key, |key| Ok(key.children.values().nth(index as usize).ok_or(Error::NO_MORE_ITEMS)?.name.clone()))
}

fn child_name_simply<C: Char>(
    thread: &mut Thread,
    key: Handle,
    index: u32,
    name: Ptr<C>,
    capacity: u32,
) -> Result<Error> {
    let (_, fits) = Buffer(name, capacity).try_write(thread, &nth_child(thread, key, index)?)?;
    Ok(if fits { Error::SUCCESS } else { Error::MORE_DATA })
}

fn write_class_and_time<C: Char>(
    thread: &Thread,
    class: Ptr<C>,
    class_size: Ptr<u32>,
    written: Ptr<u64>,
) -> Result<Error> {
    class.write_optional(thread.memory(), C::from(0))?;
    class_size.write_optional(thread.memory(), 0)?;
    written.write_optional(thread.memory(), 0)?;
    Ok(Error::SUCCESS)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn child_name<C: Char>(
    thread: &mut Thread,
    key: Handle,
    index: u32,
    name: Ptr<C>,
    name_size: Ptr<u32>,
    _reserved: Ptr,
    class: Ptr<C>,
    class_size: Ptr<u32>,
    written: Ptr<u64>,
) -> Result<Error> {
    write_sized(thread, name, name_size, &nth_child(thread, key, index)?, Error::MORE_DATA)?;
    write_class_and_time(thread, class, class_size, written)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn describe<C: Char>(
    thread: &mut Thread,
    key: Handle,
    class: Ptr<C>,
    class_size: Ptr<u32>,
    _reserved: Ptr,
    child_count: Ptr<u32>,
    longest_child_name: Ptr<u32>,
    longest_class: Ptr<u32>,
    value_count: Ptr<u32>,
    longest_value_name: Ptr<u32>,
    largest_data: Ptr<u32>,
    security_size: Ptr<u32>,
    written: Ptr<u64>,
) -> Result<Error> {
    let answers = with_key(thread, key, |key| {
        Ok([
            (child_count, Some(key.children.len())),
            (longest_child_name, key.children.keys().map(Vec::len).max()),
            (longest_class, None),
            (value_count, Some(key.values.len())),
            (longest_value_name, key.values.iter().map(|value| value.name.len()).max()),
            (largest_data, key.values.iter().map(|value| value.data.len()).max()),
            (security_size, None),
        ])
    })?;
    for (result, number) in answers {
        result.write_optional(thread.memory(), number.unwrap_or(0) as u32)?;
    }
    write_class_and_time(thread, class, class_size, written)
}

fn delete<C: Char>(thread: &mut Thread, key: Handle, name: Str<C>) -> Result<Error> {
    if name.is_null() {
        return Ok(Error::INVALID_PARAMETER);
    }
    store(thread).lock().delete(&path_below(thread, key, name)?, false)?;
    Ok(Error::SUCCESS)
}

fn delete_in_view<C: Char>(
    thread: &mut Thread,
    key: Handle,
    name: Str<C>,
    _view: u32,
    _reserved: u32,
) -> Result<Error> {
    delete(thread, key, name)
}

/// Without a name, the key itself stays.
fn delete_tree<C: Char>(thread: &mut Thread, key: Handle, name: Str<C>) -> Result<Error> {
    let path = path_below(thread, key, name)?;
    if name.is_null() { store(thread).lock().clear(&path) } else { store(thread).lock().delete(&path, true) }?;
    Ok(Error::SUCCESS)
}
