//! The functions that take any handle.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::names::OBJ_INHERIT;
use super::table::{INHERIT, PROTECT_FROM_CLOSE};
use super::{Handle, access, downcast, session};
use crate::loader::pe::layout::UnicodeString;
use crate::memory::{Ptr, Value, Width};
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::io::File;
use crate::windows::thread::ProcessObject;
use crate::windows::{Process, Thread, system, text};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    CloseHandle = close_handle;
    CompareObjectHandles = compare_object_handles;
    DuplicateHandle = duplicate_handle;
    GetHandleInformation = get_handle_information;
    GetProcessHandleCount = get_process_handle_count;
    SetHandleCount = set_handle_count;
    SetHandleInformation = set_handle_information;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtClose = nt_close;
    NtCompareObjects = nt_compare_objects;
    NtDuplicateObject = nt_duplicate_object;
    NtQueryObject = nt_query_object, partial("basic, name and type information");
    NtSetInformationObject = nt_set_information;
};

const DUPLICATE_CLOSE_SOURCE: u32 = 1;
const DUPLICATE_SAME_ACCESS: u32 = 2;
const DUPLICATE_SAME_ATTRIBUTES: u32 = 4;

fn is_pseudo(handle: Handle) -> bool {
    /// The current process and thread, and their tokens.
    const LOWEST: i64 = -6;
    (LOWEST..0).contains(&(handle.0 as i64))
}

fn nt_close(thread: &mut Thread, handle: Handle) -> Result<Status> {
    if !is_pseudo(handle) {
        thread.process.handles().close(handle)?;
    }
    Ok(Status::SUCCESS)
}

fn close_handle(thread: &mut Thread, handle: Handle) -> Result<Success> {
    nt_close(thread, handle).map(|_| Success)
}

fn nt_compare_objects(thread: &mut Thread, first: Handle, second: Handle) -> Result<Status> {
    const NOT_SAME_OBJECT: Status = Status(0xc000_01ac);
    let same = Arc::ptr_eq(&thread.any_object(first)?, &thread.any_object(second)?);
    Ok(if same { Status::SUCCESS } else { NOT_SAME_OBJECT })
}

fn compare_object_handles(thread: &mut Thread, first: Handle, second: Handle) -> Result<Success> {
    const ERROR_NOT_SAME_OBJECT: Error = Error(1656);
    let same = nt_compare_objects(thread, first, second)? == Status::SUCCESS;
    Ok(same.then_some(Success).ok_or(ERROR_NOT_SAME_OBJECT)?)
}

fn process_of(thread: &Thread, handle: Handle) -> Result<Arc<Process>> {
    thread.object::<ProcessObject>(handle)?.running()
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn nt_duplicate_object(
    thread: &mut Thread,
    source_process: Handle,
    source: Handle,
    target_process: Handle,
    target: Ptr<Handle>,
    access: u32,
    attributes: u32,
    options: u32,
) -> Result<Status> {
    let from = process_of(thread, source_process)?;
    let (object, granted, flags) = match source {
        Handle::CURRENT_PROCESS => (thread.any_object(source_process)?, access::ALL, 0),
        Handle::CURRENT_THREAD => (thread.any_object(source)?, access::ALL, 0),
        _ => (from.handles().get(source)?, from.handles().access(source)?, from.handles().flags(source)?),
    };
    let closes = options & DUPLICATE_CLOSE_SOURCE != 0;
    if closes && !is_pseudo(source) {
        from.handles().close(source)?;
    }
    if closes && target_process.is_null() {
        return Ok(Status::SUCCESS);
    }
    let access = if options & DUPLICATE_SAME_ACCESS != 0 { granted } else { access };
    let inherit = if options & DUPLICATE_SAME_ATTRIBUTES != 0 { flags & INHERIT } else { attributes & OBJ_INHERIT };
    let handle = process_of(thread, target_process)?.handles().insert_with(object, access, inherit != 0)?;
    target.write_optional(thread.memory(), handle)?;
    Ok(Status::SUCCESS)
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn duplicate_handle(
    thread: &mut Thread,
    source_process: Handle,
    source: Handle,
    target_process: Handle,
    target: Ptr<Handle>,
    access: u32,
    inherit: bool,
    options: u32,
) -> Result<Success> {
    let attributes = if inherit { OBJ_INHERIT } else { 0 };
    nt_duplicate_object(thread, source_process, source, target_process, target, access, attributes, options)?;
    Ok(Success)
}

fn get_handle_information(thread: &mut Thread, handle: Handle, flags: Ptr<u32>) -> Result<Success> {
    let value = if is_pseudo(handle) { 0 } else { thread.process.handles().flags(handle)? };
    flags.write_optional(thread.memory(), value)?;
    Ok(Success)
}

fn set_handle_information(thread: &mut Thread, handle: Handle, mask: u32, flags: u32) -> Result<Success> {
    thread.process.handles().set_flags(handle, mask, flags).map(|()| Success)
}

fn nt_set_information(thread: &mut Thread, handle: Handle, class: u32, value: Ptr<[u8; 2]>, _: u32) -> Result<Status> {
    const HANDLE_FLAGS: u32 = 4;
    if class != HANDLE_FLAGS {
        return Err(Status::INVALID_INFO_CLASS.into());
    }
    let [inherit, protect] = value.read(thread.memory())?.map(|flag| u32::from(flag != 0));
    thread.process.handles().set_flags(handle, u32::MAX, (inherit * INHERIT) | (protect * PROTECT_FROM_CLOSE))?;
    Ok(Status::SUCCESS)
}

fn get_process_handle_count(thread: &mut Thread, process: Handle, count: Ptr<u32>) -> Result<Success> {
    count.write(thread.memory(), process_of(thread, process)?.handles().count() as u32)?;
    Ok(Success)
}

/// A relic of 16-bit Windows, which has always just returned its argument.
fn set_handle_count(_: &mut Thread, count: u32) -> Result<u32> {
    Ok(count)
}

fn nt_query_object(
    thread: &mut Thread,
    handle: Handle,
    class: u32,
    buffer: Ptr,
    capacity: u32,
    length: Ptr<u32>,
) -> Result<Status> {
    const BASIC_INFORMATION: u32 = 0;
    const NAME_INFORMATION: u32 = 1;
    const TYPE_INFORMATION: u32 = 2;
    /// What follows the name in `PUBLIC_OBJECT_TYPE_INFORMATION`.
    const TYPE_RESERVED: u64 = 88;
    let (object, handles, width) = (thread.any_object(handle)?, thread.process.handles(), thread.width());
    let bytes = match class {
        BASIC_INFORMATION => {
            let mut fields = [0u32; 14];
            let attributes = if handles.flags(handle).unwrap_or(0) & INHERIT != 0 { OBJ_INHERIT } else { 0 };
            let references = Arc::strong_count(&object) as u32;
            let access = handles.access(handle).unwrap_or(access::ALL);
            fields[..4].copy_from_slice(&[attributes, access, references - 1, references]);
            fields.as_bytes().to_vec()
        }
        NAME_INFORMATION => {
            let name = session(&thread.process).name_of(&object).or_else(|| downcast::<File>(object)?.nt_name());
            counted_string(&text::wide(&name.unwrap_or_default()), 0, buffer, width)
        }
        TYPE_INFORMATION => counted_string(&text::wide(object.type_name()), TYPE_RESERVED, buffer, width),
        _ => return Err(Status::INVALID_INFO_CLASS.into()),
    };
    system::return_information(thread.memory(), &bytes, buffer, capacity, length)
}

/// A `UNICODE_STRING` for the address `at`, then `gap` zeros, then its text.
pub fn counted_string(text: &[u16], gap: u64, at: Ptr, width: Width) -> Vec<u8> {
    let offset = UnicodeString::size(width) + gap;
    let length = text.as_bytes().len() as u16;
    let string = UnicodeString { length, capacity: length.saturating_add(2), buffer: at.byte_add(offset).cast() };
    [&system::encode(&string, width), &vec![0; gap as usize], text.as_bytes(), &[0, 0]].concat()
}
