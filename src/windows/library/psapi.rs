//! psapi's view of a process and its modules. kernel32 has the same functions, with `K32` before their names.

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
use crate::windows::text::{self, Buffer};
use crate::windows::thread::ProcessObject;
use crate::windows::{Process, Thread, system};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    K32EnumProcessModules = enum_modules;
    K32EnumProcessModulesEx = enum_modules_ex;
    K32GetMappedFileNameA / K32GetMappedFileNameW = get_mapped_file_name;
    K32GetModuleBaseNameA / K32GetModuleBaseNameW = get_base_name;
    K32GetModuleFileNameExA / K32GetModuleFileNameExW = get_file_name;
    K32GetModuleInformation = get_information;
    K32GetProcessImageFileNameA / K32GetProcessImageFileNameW = get_image_file_name;
    K32GetProcessMemoryInfo = get_memory_info, partial(MEMORY_COUNTERS);
    QueryFullProcessImageNameA / QueryFullProcessImageNameW = query_image_name;
};

const MEMORY_COUNTERS: &str = "gives the writable memory for every size and peak, and counts no faults";
const PSAPI_DLL: &[&str] = &["psapi"];

pub const OWN_NAMES: Family = exports! { stdcall in PSAPI_DLL:
    EnumProcessModules = enum_modules;
    EnumProcessModulesEx = enum_modules_ex;
    GetMappedFileNameA / GetMappedFileNameW = get_mapped_file_name;
    GetModuleBaseNameA / GetModuleBaseNameW = get_base_name;
    GetModuleFileNameExA / GetModuleFileNameExW = get_file_name;
    GetModuleInformation = get_information;
    GetProcessImageFileNameA / GetProcessImageFileNameW = get_image_file_name;
    GetProcessMemoryInfo = get_memory_info, partial(MEMORY_COUNTERS);
};

guest_struct! {
    struct ModuleInformation { base: Word, image_size: u32, entry: Word }

    /// The extended form has `private` too.
    struct MemoryCounters { length: u32, faults: u32, working_set: [Word; 2], pools: [Word; 4], commit: [Word; 2], private: Word }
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

/// A path with the device in place of the drive letter.
fn native_path(module: &Module) -> Vec<u16> {
    on_device(&path::from_units(&Windows.guest_path(module)))
}

/// `native` puts the device in place of the drive letter.
pub fn program_path(process: &Process, native: bool) -> Vec<u16> {
    let program = loader(process).program().clone();
    if native { native_path(&program) } else { Windows.guest_path(&program) }
}

fn on_device(name: &str) -> Vec<u16> {
    path::to_units(
        &path::Drive::of(name).map_or(name.into(), |drive| format!("{}{}", drive.device, &name[drive.letter.len()..])),
    )
}

fn get_image_file_name<C: Char>(thread: &mut Thread, process: Handle, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    match Buffer(buffer, capacity).try_write(thread, &native_path(&*find(thread, process, Ptr::NULL)?))? {
        (length, true) => Ok(length),
        (_, false) => Err(Error::INSUFFICIENT_BUFFER.into()),
    }
}

fn query_image_name<C: Char>(
    thread: &mut Thread,
    process: Handle,
    native: bool,
    buffer: Ptr<C>,
    size: Ptr<u32>,
) -> Result<Success> {
    let name = program_path(&*process_of(thread, process)?, native);
    text::write_sized(thread, buffer, size, &name, Error::INSUFFICIENT_BUFFER).map(|()| Success)
}

fn get_mapped_file_name<C: Char>(
    thread: &mut Thread,
    process: Handle,
    address: Ptr,
    buffer: Ptr<C>,
    capacity: u32,
) -> Result<u32> {
    let machine = &process_of(thread, process)?.machine;
    let view =
        || Some(on_device(&path::to_windows(&machine.memory.region_at(address.address())?.origin.file.as_ref()?.path)));
    let name = machine.module_at(address.address()).map(|module| native_path(&module)).or_else(view);
    Ok(Buffer(buffer, capacity).write_truncated(thread, &name.ok_or(Error::INVALID_ADDRESS)?)?.0)
}

fn get_memory_info(
    thread: &mut Thread,
    process: Handle,
    counters: Ptr<MemoryCounters>,
    capacity: u32,
) -> Result<Success> {
    let (width, used) = (thread.width(), Word(process_of(thread, process)?.machine.memory.charged()));
    let sizes = [MemoryCounters::size(width), MemoryCounters::private(Ptr::NULL, width).address()];
    let length = sizes.into_iter().find(|&size| size <= capacity.into()).ok_or(Error::INSUFFICIENT_BUFFER)? as u32;
    let value = MemoryCounters { length, working_set: [used; 2], commit: [used; 2], private: used, ..<_>::default() };
    thread.memory().write_bytes(counters.address(), &system::encode(&value, width)[..length as usize])?;
    Ok(Success)
}
