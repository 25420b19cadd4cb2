//! Looking at an address space, and copying between two.

use super::{MEM_COMMIT, MEM_RESERVE, PAGE_EXECUTE_WRITECOPY, PAGE_NOACCESS, page_constant, process_of};
use crate::guest_struct;
use crate::memory::{Access, Memory, PAGE_SIZE, Ptr, Region, RegionKind, Value, Word, page_floor};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, NTDLL, Result, Success, exports};
use crate::windows::codes::Status;
use crate::windows::object::Handle;

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    IsBadCodePtr = is_bad_code_pointer;
    IsBadReadPtr = is_bad_pointer<false>;
    IsBadStringPtrA / IsBadStringPtrW = is_bad_string_pointer;
    IsBadWritePtr = is_bad_pointer<true>;
    ReadProcessMemory = transfer<false>;
    VirtualQuery = virtual_query;
    VirtualQueryEx = virtual_query_ex;
    WriteProcessMemory = transfer<true>;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtQueryVirtualMemory = nt_query, partial("basic information only");
    NtReadVirtualMemory = nt_transfer<false>;
    NtWriteVirtualMemory = nt_transfer<true>;
};

const MEM_FREE: u32 = 0x1_0000;
const MEM_PRIVATE: u32 = 0x2_0000;
const MEM_MAPPED: u32 = 0x4_0000;
const MEM_IMAGE: u32 = 0x100_0000;

guest_struct! {
    struct BasicInformation {
        start: Word,
        allocation_base: Word,
        allocation_protection: u32,
        size: Word,
        state: u32,
        protection: u32,
        kind: u32,
    }
}

fn describe(memory: &Memory, address: u64) -> Result<BasicInformation> {
    let (start, user) = (page_floor(address), memory.user_range());
    if start >= user.end {
        return Err(Status::INVALID_PARAMETER.into());
    }
    let Some(first) = memory.region_at(start) else {
        let end = memory.gap_at(start.max(user.start)).map_or(user.start, |gap| gap.end).max(start + PAGE_SIZE);
        let (start, size) = (Word(start), Word(end - start));
        return Ok(BasicInformation { start, size, state: MEM_FREE, protection: PAGE_NOACCESS, ..Default::default() });
    };
    let key = |region: &Region| (region.origin.base, region.committed, region.protection);
    let next = |region: &Region| memory.region_at(region.end).filter(|next| key(next) == key(region));
    let end = std::iter::successors(next(&first), next).last().map_or(first.end, |last| last.end);
    let (kind, allocation_protection) = match first.origin.kind {
        RegionKind::Image => (MEM_IMAGE, PAGE_EXECUTE_WRITECOPY),
        RegionKind::Mapped => (MEM_MAPPED, page_constant(first.origin.initial_protection)),
        _ => (MEM_PRIVATE, page_constant(first.origin.initial_protection)),
    };
    let (state, protection) =
        if first.committed { (MEM_COMMIT, page_constant(first.protection)) } else { (MEM_RESERVE, 0) };
    let (start, size, allocation_base) = (Word(start), Word(end - start), Word(first.origin.base));
    Ok(BasicInformation { start, allocation_base, allocation_protection, size, state, protection, kind })
}

fn virtual_query(thread: &mut Thread, address: Ptr, buffer: Ptr<BasicInformation>, capacity: Word) -> Result<Word> {
    virtual_query_ex(thread, Handle::CURRENT_PROCESS, address, buffer, capacity)
}

fn virtual_query_ex(
    thread: &mut Thread,
    process: Handle,
    address: Ptr,
    buffer: Ptr<BasicInformation>,
    capacity: Word,
) -> Result<Word> {
    let size = Word(<BasicInformation as Value>::size(thread.width()));
    if capacity < size {
        return Err(Status::INFO_LENGTH_MISMATCH.into());
    }
    let information = describe(&process_of(thread, process)?.machine.memory, address.address())?;
    buffer.write(thread.memory(), information).map_err(|_| Status::ACCESS_VIOLATION)?;
    Ok(size)
}

fn nt_query(
    thread: &mut Thread,
    process: Handle,
    address: Ptr,
    class: u32,
    buffer: Ptr<BasicInformation>,
    capacity: Word,
    length: Ptr<Word>,
) -> Result<Status> {
    const BASIC: u32 = 0;
    if class != BASIC {
        return Err(Status::INVALID_INFO_CLASS.into());
    }
    let size = virtual_query_ex(thread, process, address, buffer, capacity)?;
    length.write_optional(thread.memory(), size)?;
    Ok(Status::SUCCESS)
}

fn is_bad_pointer<const WRITE: bool>(thread: &mut Thread, pointer: Ptr, size: Word) -> Result<bool> {
    let access = if WRITE { Access::Write } else { Access::Read };
    Ok(size.0 != 0 && thread.memory().check(pointer.address(), size.0, access).is_err())
}

fn is_bad_code_pointer(thread: &mut Thread, pointer: Ptr) -> Result<bool> {
    is_bad_pointer::<false>(thread, pointer, Word(1))
}

fn is_bad_string_pointer<C: Char>(thread: &mut Thread, text: Ptr<C>, limit: Word) -> Result<bool> {
    Ok(thread.memory().read_string::<C>(text.address(), limit.0).is_err())
}

fn nt_transfer<const WRITE: bool>(
    thread: &mut Thread,
    process: Handle,
    remote: Ptr,
    local: Ptr,
    size: Word,
    done: Ptr<Word>,
) -> Result<Status> {
    let (own, other) = (thread.memory(), &process_of(thread, process)?.machine.memory);
    let copied = if WRITE {
        // As a debugger needs, this writes to code whatever its protection, but not to read-only data.
        let is_code = other.check(remote.address(), size.0, Access::Execute).is_ok();
        let write = if is_code { Memory::patch } else { Memory::write_bytes };
        own.read_vec(local.address(), size.0).and_then(|bytes| write(other, remote.address(), &bytes))
    } else {
        other.read_vec(remote.address(), size.0).and_then(|bytes| own.write_bytes(local.address(), &bytes))
    };
    done.write_optional(own, if copied.is_ok() { size } else { Word(0) })?;
    Ok(copied.map(|()| Status::SUCCESS).map_err(|_| Status::PARTIAL_COPY)?)
}

fn transfer<const WRITE: bool>(
    thread: &mut Thread,
    process: Handle,
    remote: Ptr,
    local: Ptr,
    size: Word,
    done: Ptr<Word>,
) -> Result<Success> {
    nt_transfer::<WRITE>(thread, process, remote, local, size, done).map(|_| Success)
}
