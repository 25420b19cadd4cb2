//! From a name or an address to a loaded module, and from a module to its name and headers.

use super::built_in::Windows;
use super::name::DllName;
use super::{Handle, loader, module_of};
use crate::loader::pe::System;
use crate::loader::pe::layout::UnicodeString;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, NTDLL, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::io::{self, path};
use crate::windows::text::Buffer;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GetModuleFileNameA / GetModuleFileNameW = get_module_file_name;
    GetModuleHandleA / GetModuleHandleW = get_module_handle;
    GetModuleHandleExA / GetModuleHandleExW = get_module_handle_ex;
    RtlPcToFileHeader = pc_to_file_header;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    LdrAddRefDll = ldr_add_ref_dll;
    LdrGetDllHandle = ldr_get_dll_handle;
    RtlPcToFileHeader = pc_to_file_header;
};

const PIN: u32 = 1;
const UNCHANGED_REFERENCE_COUNT: u32 = 2;
const FROM_ADDRESS: u32 = 4;

fn get_module_handle<C: Char>(thread: &mut Thread, name: Str<C>) -> Result<Handle> {
    let module = match name.is_null() {
        true => module_of(&thread.process, Ptr::NULL)?,
        false => DllName::parse(&thread.process, &io::read_name(thread, name)?)?.loaded(&thread.process)?,
    };
    Ok(Ptr::new(module.base))
}

fn get_module_handle_ex<C: Char>(
    thread: &mut Thread,
    flags: u32,
    name: Str<C>,
    result: Ptr<Handle>,
) -> Result<Success> {
    result.write_optional(thread.memory(), Ptr::NULL)?;
    if result.is_null() || flags & !FROM_ADDRESS > UNCHANGED_REFERENCE_COUNT {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let handle = match flags & FROM_ADDRESS != 0 && !name.is_null() {
        true => Ptr::new(thread.machine.module_at(name.0.address()).ok_or(Error::MOD_NOT_FOUND)?.base),
        false => get_module_handle(thread, name)?,
    };
    if flags & UNCHANGED_REFERENCE_COUNT == 0 {
        ldr_add_ref_dll(thread, flags, handle)?;
    }
    result.write(thread.memory(), handle)?;
    Ok(Success)
}

fn ldr_add_ref_dll(thread: &mut Thread, flags: u32, handle: Handle) -> Result<Status> {
    let mut loader = loader(&thread.process);
    loader.library_mut(handle.address()).ok_or(Status::DLL_NOT_FOUND)?.pinned |= flags & PIN != 0;
    loader.retain(handle.address());
    Ok(Status::SUCCESS)
}

fn ldr_get_dll_handle(
    thread: &mut Thread,
    _search: Word,
    _characteristics: Ptr<u32>,
    name: Ptr<UnicodeString>,
    result: Ptr<Handle>,
) -> Result<Status> {
    let name = path::from_units(&name.read(thread.memory())?.text(thread.memory())?);
    let module = DllName::parse(&thread.process, &name)?.loaded(&thread.process)?;
    result.write(thread.memory(), Ptr::new(module.base))?;
    Ok(Status::SUCCESS)
}

/// A path that does not fit is cut short, and the result is then the capacity.
fn get_module_file_name<C: Char>(thread: &mut Thread, handle: Handle, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    let module = module_of(&thread.process, handle)?;
    let (length, whole) = Buffer(buffer, capacity).write_truncated(thread, &Windows.guest_path(&module))?;
    thread.set_last_error(if whole { Error::SUCCESS } else { Error::INSUFFICIENT_BUFFER })?;
    Ok(if whole { length } else { capacity })
}

fn pc_to_file_header(thread: &mut Thread, address: Ptr, result: Ptr<Handle>) -> Result<Handle> {
    let handle = Ptr::new(thread.machine.module_at(address.address()).map_or(0, |module| module.base));
    result.write(thread.memory(), handle)?;
    Ok(handle)
}
