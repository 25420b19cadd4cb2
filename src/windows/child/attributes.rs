//! The attribute list of an extended `STARTUPINFO`. It lives in the caller's memory and points at the caller's values.

use crate::guest_struct;
use crate::memory::{Memory, Ptr, Value, Width, Word};
use crate::windows::Thread;
use crate::windows::api::{Failure, Family, KERNEL32, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::object::Handle;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    InitializeProcThreadAttributeList = initialize_list;
    UpdateProcThreadAttribute = update_attribute, partial("only the handle and job lists have an effect");
    DeleteProcThreadAttributeList = delete_list;
};

pub const HANDLE_LIST: u64 = 0x2_0002;
pub const JOB_LIST: u64 = 0x2_000d;
const PSEUDOCONSOLE: u64 = 0x2_0016;
/// Each kind of attribute has a bit in [`AttributeList::present`].
const KINDS: u32 = u32::BITS;

guest_struct! {
    /// The attributes follow it.
    pub struct AttributeList {
        present: u32,
        capacity: u32,
        count: u32,
        reserved: u32,
        extra: Word,
    }

    struct Attribute {
        kind: Word,
        size: Word,
        value: Ptr,
    }
}

fn slot(list: Ptr<AttributeList>, index: u32, width: Width) -> Ptr<Attribute> {
    list.byte_add(AttributeList::size(width)).cast().at(index.into(), width)
}

/// The value of an attribute that is an array of handles.
pub fn handles(memory: &Memory, list: Ptr<AttributeList>, kind: u64) -> Result<Option<Vec<Handle>>> {
    let width = memory.width();
    for index in 0..list.read_optional(memory)?.map_or(0, |list| list.count.min(KINDS)) {
        let attribute = slot(list, index, width).read(memory)?;
        if attribute.kind.0 == kind {
            let read = |index| attribute.value.cast::<Handle>().at(index, width).read(memory);
            return Ok(Some((0..attribute.size.0 / width.bytes()).map(read).collect::<Result<_, _>>()?));
        }
    }
    Ok(None)
}

fn initialize_list(
    thread: &mut Thread,
    list: Ptr<AttributeList>,
    capacity: u32,
    flags: u32,
    size: Ptr<Word>,
) -> Result<Success> {
    let memory = thread.memory();
    if flags != 0 || capacity > KINDS {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let (given, needed) = (size.read(memory)?.0, slot(Ptr::NULL, capacity, thread.width()).address());
    size.write(memory, Word(needed))?;
    if list.is_null() || given < needed {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    list.write(memory, AttributeList { capacity, ..Default::default() })?;
    Ok(Success)
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn update_attribute(
    thread: &mut Thread,
    list: Ptr<AttributeList>,
    _flags: u32,
    kind: Word,
    value: Ptr,
    size: Word,
    _previous: Ptr,
    _previous_size: Ptr,
) -> Result<Success> {
    let (memory, width) = (thread.memory(), thread.width());
    let (header, bit) = (list.read(memory)?, 1u32.checked_shl((kind.0 as u16).into()).ok_or(Error::NOT_SUPPORTED)?);
    match kind.0 {
        _ if header.count >= header.capacity => return Err(Error::GEN_FAILURE.into()),
        _ if header.present & bit != 0 => return Err(Error::OBJECT_NAME_EXISTS.into()),
        HANDLE_LIST | JOB_LIST if size.0 == 0 || !size.0.is_multiple_of(width.bytes()) => {
            return Err(Error::BAD_LENGTH.into());
        }
        PSEUDOCONSOLE => return Err(Failure::unsupported("a pseudoconsole")),
        _ => {}
    }
    slot(list, header.count, width).write(memory, Attribute { kind, size, value })?;
    list.write(memory, AttributeList { present: header.present | bit, count: header.count + 1, ..header })?;
    Ok(Success)
}

/// The list owns nothing.
fn delete_list(_: &mut Thread, _list: Ptr) -> Result<()> {
    Ok(())
}
