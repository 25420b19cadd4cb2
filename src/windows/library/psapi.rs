//! psapi's view of a process's modules. kernel32 has the same functions, with `K32` before their names.

use std::sync::Arc;

use super::built_in::Windows;
use super::{Handle as ModuleHandle, loader, module_of};
use crate::guest_struct;
use crate::loader::pe::System;
use crate::machine::Module;
use crate::memory::{Ptr, Value, Word};
use crate::windows::api::{Char, Family, KERNEL32, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::io::path;
use crate::windows::object::Handle;
use crate::windows::text::Buffer;
use crate::windows::thread::ProcessObject;
use crate::windows::{Process, Thread};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    K32EnumProcessModules = enum_modules;
    K32EnumProcessModulesEx = enum_modules_ex;
    K32GetModuleBaseNameA / K32GetModuleBaseNameW = get_base_name;
    K32GetModuleFileNameExA / K32GetModuleFileNameExW = get_file_name;
    K32GetModuleInformation = get_information;
};

const PSAPI_DLL: &[&str] = &["psapi"];

pub const OWN_NAMES: Family = exports! { stdcall in PSAPI_DLL:
    EnumProcessModules = enum_modules;
    EnumProcessModulesEx = enum_modules_ex;
    GetModuleBaseNameA / GetModuleBaseNameW = get_base_name;
    GetModuleFileNameExA / GetModuleFileNameExW = get_file_name;
    GetModuleInformation = get_information;
};

guest_struct! {
    struct ModuleInformation { base: Word, image_size: u32, entry: Word }
}

fn process_of(thread: &Thread, process: Handle) -> Result<Arc<Process>> {
    thread.object::<ProcessObject>(process)?.running()
}

fn find(thread: &Thread, process: Handle, module: ModuleHandle) -> Result<Arc<Module>> {
    Ok(module_of(&*process_of(thread, process)?, module).map_err(|_| Error::INVALID_HANDLE)?)
}

fn enum_modules(
    thread: &mut Thread,
    process: Handle,
    handles: Ptr<Word>,
    capacity: u32,
    needed: Ptr<u32>,
) -> Result<Success> {
    let (process, width) = (process_of(thread, process)?, thread.width());
    let bases: Vec<_> = loader(&process).libraries().iter().map(|library| library.module.base).collect();
    for (index, &base) in (0..u64::from(capacity) / width.bytes()).zip(&bases) {
        handles.at(index, width).write(thread.memory(), Word(base))?;
    }
    needed.write(thread.memory(), bases.len() as u32 * width.bytes() as u32)?;
    Ok(Success)
}

/// The filter chooses among widths, and a process here has modules of only one.
fn enum_modules_ex(
    thread: &mut Thread,
    process: Handle,
    handles: Ptr<Word>,
    capacity: u32,
    needed: Ptr<u32>,
    _filter: u32,
) -> Result<Success> {
    enum_modules(thread, process, handles, capacity, needed)
}

fn get_base_name<C: Char>(
    thread: &mut Thread,
    process: Handle,
    module: ModuleHandle,
    buffer: Ptr<C>,
    capacity: u32,
) -> Result<u32> {
    let name = path::to_units(&find(thread, process, module)?.name);
    Ok(Buffer(buffer, capacity).write_truncated(thread, &name)?.0)
}

fn get_file_name<C: Char>(
    thread: &mut Thread,
    process: Handle,
    module: ModuleHandle,
    buffer: Ptr<C>,
    capacity: u32,
) -> Result<u32> {
    let path = Windows.guest_path(&*find(thread, process, module)?);
    Ok(Buffer(buffer, capacity).write_truncated(thread, &path)?.0)
}

fn get_information(
    thread: &mut Thread,
    process: Handle,
    module: ModuleHandle,
    information: Ptr<ModuleInformation>,
    capacity: u32,
) -> Result<Success> {
    if u64::from(capacity) < ModuleInformation::size(thread.width()) {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    let module = find(thread, process, module)?;
    let (base, entry) = (Word(module.base), Word(module.entry.unwrap_or(0)));
    information.write(thread.memory(), ModuleInformation { base, image_size: module.size as u32, entry })?;
    Ok(Success)
}
