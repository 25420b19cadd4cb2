//! Reading the registry through the Nt functions.

use zerocopy::IntoBytes;

use super::keys::{open_current_user, open_path};
use super::store::Path;
use super::{path_of, with_key};
use crate::loader::pe::layout::UnicodeString;
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Failure, Family, NTDLL, Result, exports};
use crate::windows::codes::Status;
use crate::windows::object::{Handle, ObjectAttributes};
use crate::windows::text::{equal_ignoring_case, wide};

pub(super) const NO_CHANGES: &str = "never reports a change, and cannot wait";

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtNotifyChangeKey = watch, partial(NO_CHANGES);
    NtNotifyChangeMultipleKeys = watch_several, partial(NO_CHANGES);
    NtOpenKey = open;
    NtOpenKeyEx = open_with_options;
    NtQueryValueKey = query, partial("the type and the data, without the name");
    RtlOpenCurrentUser = open_user;
};

/// Every failure of the store that matters here is that something is missing.
fn found<T>(result: Result<T>) -> Result<T> {
    result
        .map_err(|failure| if let Failure::Error(_) = failure { Status::OBJECT_NAME_NOT_FOUND.into() } else { failure })
}

fn open(thread: &mut Thread, result: Ptr<Handle>, _access: u32, attributes: Ptr<ObjectAttributes>) -> Result<Status> {
    let (attributes, top) = (attributes.read(thread.memory())?, wide(r"\Registry\"));
    let name = attributes.text(thread.memory())?;
    let path = match name.split_at_checked(top.len()) {
        _ if !attributes.root.is_null() => path_of(thread, attributes.root)?.join(&name)?,
        Some((start, rest)) if equal_ignoring_case(start, &top) => Path::default().join(rest)?,
        _ => return Err(Status::OBJECT_PATH_NOT_FOUND.into()),
    };
    found(open_path(thread, path, result)).map(|_| Status::SUCCESS)
}

fn open_with_options(
    thread: &mut Thread,
    result: Ptr<Handle>,
    access: u32,
    name: Ptr<ObjectAttributes>,
    _: u32,
) -> Result<Status> {
    open(thread, result, access, name)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn watch(
    thread: &mut Thread,
    key: Handle,
    _event: Handle,
    _routine: Ptr,
    _context: Ptr,
    _status_block: Ptr,
    _filter: u32,
    _subtree: u8,
    _buffer: Ptr,
    _size: u32,
    returns_at_once: u8,
) -> Result<Status> {
    with_key(thread, key, |_| Ok(if returns_at_once != 0 { Status::PENDING } else { Status::NOT_SUPPORTED }))
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn watch_several(
    thread: &mut Thread,
    key: Handle,
    _other_count: u32,
    _others: Ptr,
    event: Handle,
    routine: Ptr,
    context: Ptr,
    status_block: Ptr,
    filter: u32,
    subtree: u8,
    buffer: Ptr,
    size: u32,
    returns_at_once: u8,
) -> Result<Status> {
    watch(thread, key, event, routine, context, status_block, filter, subtree, buffer, size, returns_at_once)
}

fn open_user(thread: &mut Thread, access: u32, result: Ptr<Handle>) -> Result<Status> {
    open_current_user(thread, access, result).map(|_| Status::SUCCESS)
}

fn query(
    thread: &mut Thread,
    key: Handle,
    name: Ptr<UnicodeString>,
    class: u32,
    buffer: Ptr,
    capacity: u32,
    length: Ptr<u32>,
) -> Result<Status> {
    const PARTIAL: u32 = 2;
    if class != PARTIAL {
        return Err(Status::INVALID_INFO_CLASS.into());
    }
    let (memory, name) = (thread.memory(), name.read(thread.memory())?.text(thread.memory())?);
    let value = found(with_key(thread, key, |key| Ok(key.value(&name)?.clone())))?;
    let header = [0, value.kind, value.data.len() as u32];
    let bytes = [header.as_bytes(), &value.data].concat();
    length.write(memory, bytes.len() as u32)?;
    let fitting = Some(bytes.len().min(capacity as usize)).filter(|&count| count >= size_of_val(&header));
    memory.write_bytes(buffer.address(), &bytes[..fitting.ok_or(Status::BUFFER_TOO_SMALL)?])?;
    Ok(if fitting == Some(bytes.len()) { Status::SUCCESS } else { Status::BUFFER_OVERFLOW })
}
