//! Functions that only give a kernel32 function another name or convention.

use super::errors::require;
use super::{CRT, VCRUNTIME, allocator};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Failure, Family, Result, Task, exports};
use crate::windows::codes::Error;
use crate::windows::library;

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        _beep = forward<BEEP>;
        _getdrives = forward<DRIVES>;
        _loaddll = forward<LOAD>;
        _seterrormode = forward<ERROR_MODE>;
        __threadhandle = forward<THREAD>;
        _getdllprocaddr = find_export;
        _unloaddll = unload;
        _getdiskfree = free_space;
    },
    exports! { cdecl in VCRUNTIME:
        __vcrt_GetModuleFileNameW = forward<MODULE_NAME>;
        __vcrt_GetModuleHandleW = forward<MODULE>;
        __vcrt_InitializeCriticalSectionEx = forward<SECTION>;
        __vcrt_LoadLibraryExW = forward<LOAD_EX>;
    },
];

macro_rules! targets {
    ($($index:literal $constant:ident $name:ident)*) => {
        $(const $constant: usize = $index;)*
        const TARGETS: &[&str] = &[$(stringify!($name)),*];
    };
}

targets! {
    0 BEEP Beep
    1 DRIVES GetLogicalDrives
    2 LOAD LoadLibraryA
    3 ERROR_MODE SetErrorMode
    4 THREAD GetCurrentThread
    5 MODULE_NAME GetModuleFileNameW
    6 MODULE GetModuleHandleW
    7 SECTION InitializeCriticalSectionEx
    8 LOAD_EX LoadLibraryExW
}

async fn call(task: &mut Task, name: &str, arguments: &[u64]) -> Result<u64> {
    let function = library::builtin_export(&task.process, "kernel32", name).ok_or(Error::PROC_NOT_FOUND)?;
    task.call(function, arguments).await
}

/// For a function that returns a `BOOL`.
async fn call_checked(task: &mut Task, name: &str, arguments: &[u64]) -> Result<()> {
    if call(task, name, arguments).await? as u32 == 0 { Err(Failure::Error(task.last_error()?)) } else { Ok(()) }
}

/// None takes more than three arguments, and passing too many does no harm.
async fn forward<const TARGET: usize>(task: &mut Task, first: Word, second: Word, third: Word) -> Result<Word> {
    call(task, TARGETS[TARGET], &[first.0, second.0, third.0]).await.map(Word)
}

async fn find_export(task: &mut Task, module: Word, name: Ptr, ordinal: u16) -> Result<Word> {
    let symbol = name.non_null().map_or(ordinal.into(), Ptr::address);
    call(task, "GetProcAddress", &[module.0, symbol]).await.map(Word)
}

async fn unload(task: &mut Task, module: Word) -> Result<Error> {
    call_checked(task, "FreeLibrary", &[module.0]).await.map(|()| Error::SUCCESS)
}

/// `out` gets the clusters in all, those that are free, the sectors in a cluster and the bytes in a sector.
async fn free_space(task: &mut Task, drive: u32, out: Ptr) -> Result<Error> {
    const LAST_DRIVE: u32 = 26;
    require(task, !out.is_null() && drive <= LAST_DRIVE).or(Err(Error::INVALID_PARAMETER))?;
    let root = match drive {
        0 => Ptr::NULL,
        _ => allocator::duplicate::<u8>(task, &[b'@' + drive as u8, b':', b'\\'])?,
    };
    let [total, free, sectors, bytes] = [0, 4, 8, 12].map(|offset| out.byte_add(offset).address());
    let result = call_checked(task, "GetDiskFreeSpaceA", &[root.address(), sectors, bytes, free, total]).await;
    allocator::free(task, root).and(result).map(|()| Error::SUCCESS)
}
