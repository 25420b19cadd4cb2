//! Loading and freeing DLLs at run time, and finding their exports.

use std::sync::Arc;

use super::name::DllName;
use super::notifications::{self, Occasion};
use super::search_path::{self, LoadFlags};
use super::{Handle, data_files, loader, lock_loader, module_of, unimplemented_name};
use crate::image::pe::{Directory, Export, Symbol};
use crate::loader::pe::layout::UnicodeString;
use crate::loader::pe::{SearchPath, pe_of_module};
use crate::machine::{Attempt, Event, LoadError, Missing, Module};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Failure, Family, KERNEL32, NTDLL, Result, Str, Success, Task, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::io::{self, path};
use crate::windows::{Thread, thread};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    DisableThreadLibraryCalls = disable_thread_library_calls;
    FreeLibrary = free_library;
    FreeLibraryAndExitThread = free_library_and_exit_thread;
    GetProcAddress = get_proc_address;
    LoadLibraryA / LoadLibraryW = load_library;
    LoadLibraryExA / LoadLibraryExW = load_library_ex;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    LdrGetProcedureAddress = ldr_get_procedure_address;
    LdrLoadDll = ldr_load_dll, partial("takes search flags, but not a list of folders");
    LdrUnloadDll = ldr_unload_dll;
};

/// Programs ask `GetProcAddress` for these to learn whether this Windows has them, and do without if not. Any that is
/// not implemented is therefore reported as absent, where others get a trap.
#[rustfmt::skip]
const OPTIONAL: &[&str] = &[
    "AppPolicyGetProcessTerminationMethod", "AppPolicyGetShowDeveloperDiagnostic",
    "AppPolicyGetThreadInitializationType", "AppPolicyGetWindowingModel", "CreatePseudoConsole",
    "DiscardVirtualMemory", "GetCurrentPackageId", "GetFileInformationByName", "GetSystemCpuSetInformation",
    "GetTempPath2A", "GetTempPath2W", "GetThreadDescription", "IsWow64Process2", "MapViewOfFile3",
    "NtAllocateVirtualMemoryEx", "NtAssociateWaitCompletionPacket", "NtCancelWaitCompletionPacket",
    "NtCreateWaitCompletionPacket", "OfferVirtualMemory", "PowerRegisterSuspendResumeNotification",
    "PrefetchVirtualMemory", "RtlAddGrowableFunctionTable", "SetProcessMitigationPolicy", "SetThreadDescription",
    "SetThreadInformation", "SetWinEventHook", "UnmapViewOfFile2", "VirtualAlloc2", "VirtualAlloc2FromApp",
];

/// Loads and initializes a DLL, and counts a reference to it.
pub(super) async fn load(task: &mut Task, name: &str, flags: LoadFlags) -> Result<Handle> {
    if name.trim().is_empty() {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let name = DllName::parse(&task.process, name)?;
    let search = match name {
        DllName::InSystemFolder(_) => SearchPath::SYSTEM,
        _ => search_path::for_load(&task.process, flags, name.absolute())?,
    };
    if flags.intersects(LoadFlags::FOR_READING)
        && let Some(handle) = data_files::load(task, &name, &search, flags)?
    {
        return Ok(handle);
    }
    let _lock = lock_loader(task)?;
    let link = !flags.contains(LoadFlags::DONT_RESOLVE_REFERENCES);
    let loaded = loader(&task.process).load_library(name.request(), &search, link);
    let module = loaded.map_err(|error| refuse(task, error))?;
    if !notifications::attach(task, module.base, Occasion::Dynamic).await? {
        notifications::release(task, module.base).await?;
        return Err(Error::DLL_INIT_FAILED.into());
    }
    Ok(Ptr::new(module.base))
}

/// The address of an export. A forwarder may lead to a DLL that has to be loaded first.
pub(super) async fn find_export(task: &mut Task, module: &Arc<Module>, symbol: &Symbol) -> Result<u64> {
    let export = loader(&task.process).export(module, symbol);
    if let Export::At(rva) = export.ok_or(Error::PROC_NOT_FOUND)? {
        return Ok(module.base + rva);
    }
    let _lock = lock_loader(task)?;
    let search = search_path::for_load(&task.process, LoadFlags::empty(), None)?;
    let resolved = loader(&task.process).find_export(module, symbol, &search);
    let resolved = resolved.map_err(|error| refuse(task, error)).map_err(|_| Error::PROC_NOT_FOUND)?;
    match notifications::attach(task, module.base, Occasion::Dynamic).await? {
        true => Ok(resolved.address),
        false => Err(Error::DLL_INIT_FAILED.into()),
    }
}

/// The guest only gets a code, so the whole story goes to the trace.
pub(super) fn refuse(thread: &Thread, error: LoadError) -> Failure {
    let other_width = |item: &Missing| item.attempts.iter().any(|attempt| matches!(attempt, Attempt::OtherWidth(..)));
    let code = match &error {
        LoadError::Missing { missing, .. } => match missing.iter().find(|item| item.symbol.is_none()) {
            Some(library) if other_width(library) => Error::BAD_EXE_FORMAT,
            Some(_) => Error::MOD_NOT_FOUND,
            None => Error::PROC_NOT_FOUND,
        },
        LoadError::Unreadable { .. } => Error::ACCESS_DENIED,
        LoadError::BadImage { .. } | LoadError::NotLoadable { .. } => Error::BAD_EXE_FORMAT,
        LoadError::NoRoom { .. } => Error::NOT_ENOUGH_MEMORY,
    };
    thread.machine.emit(|| Event::LoadFailed { error: Arc::new(error) });
    code.into()
}

async fn load_library<C: Char>(task: &mut Task, name: Str<C>) -> Result<Handle> {
    load_library_ex(task, name, Word(0), 0).await
}

async fn load_library_ex<C: Char>(task: &mut Task, name: Str<C>, reserved: Word, flags: u32) -> Result<Handle> {
    if name.is_null() || reserved.0 != 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let name = io::read_name(task, name)?;
    load(task, &name, LoadFlags::from_bits_retain(flags)).await
}

pub async fn free_library(task: &mut Task, handle: Handle) -> Result<Success> {
    if handle.is_null() {
        return Err(Error::INVALID_HANDLE.into());
    }
    if !data_files::free(task, handle) {
        let _lock = lock_loader(task)?;
        let module = module_of(&task.process, handle)?;
        notifications::release(task, module.base).await?;
    }
    Ok(Success)
}

async fn free_library_and_exit_thread(task: &mut Task, handle: Handle, code: u32) -> Result<()> {
    match free_library(task, handle).await {
        Ok(_) | Err(Failure::Error(_)) => thread::exit_thread(task, code).await,
        Err(failure) => Err(failure),
    }
}

async fn get_proc_address(task: &mut Task, handle: Handle, name: Str<u8>) -> Result<Ptr> {
    let symbol = match u16::try_from(name.0.address()) {
        Ok(ordinal) => Symbol::Ordinal(ordinal),
        Err(_) => Symbol::Name(name.units(task.memory())?),
    };
    let module = module_of(&task.process, handle)?;
    let address = find_export(task, &module, &symbol).await?;
    let trapped = module.built_in.then(|| unimplemented_name(task.memory(), address, &symbol)).flatten();
    if trapped.is_some_and(|name| OPTIONAL.contains(&name.as_str())) {
        return Err(Error::PROC_NOT_FOUND.into());
    }
    Ok(Ptr::new(address))
}

/// A DLL with static TLS goes on being told, as on Windows.
fn disable_thread_library_calls(thread: &mut Thread, handle: Handle) -> Result<Success> {
    let mut loader = loader(&thread.process);
    let library = loader.library_mut(handle.address()).ok_or(Error::MOD_NOT_FOUND)?;
    library.wants_thread_calls = pe_of_module(&library.module).directory(Directory::Tls).is_some();
    Ok(Success)
}

async fn ldr_load_dll(
    task: &mut Task,
    search: Word,
    _characteristics: Ptr<u32>,
    name: Ptr<UnicodeString>,
    handle: Ptr<Handle>,
) -> Result<Status> {
    // An odd value is not a pointer to a list of folders, but `LoadLibraryEx`'s flags.
    let flags = if search.0 & 1 == 1 { LoadFlags::from_bits_retain(search.0 as u32 - 1) } else { LoadFlags::empty() };
    let name = path::from_units(&name.read(task.memory())?.text(task.memory())?);
    let loaded = load(task, &name, flags).await?;
    handle.write(task.memory(), loaded)?;
    Ok(Status::SUCCESS)
}

async fn ldr_unload_dll(task: &mut Task, handle: Handle) -> Result<Status> {
    free_library(task, handle).await.map(|_| Status::SUCCESS)
}

/// `name` is an `ANSI_STRING`, which is laid out like a `UNICODE_STRING`.
async fn ldr_get_procedure_address(
    task: &mut Task,
    handle: Handle,
    name: Ptr<UnicodeString>,
    ordinal: u16,
    address: Ptr<Word>,
) -> Result<Status> {
    let symbol = match name.read_optional(task.memory())? {
        Some(name) => Symbol::Name(task.memory().read_vec(name.buffer.address(), name.length.into())?),
        None => Symbol::Ordinal(ordinal),
    };
    let module = module_of(&task.process, handle)?;
    let found = find_export(task, &module, &symbol).await?;
    address.write(task.memory(), Word(found))?;
    Ok(Status::SUCCESS)
}
