//! Modules as a running process has them: the built-in DLLs, start-up, `DllMain`, `LoadLibrary` and resources.
//!
//! The steps that need no guest code are [`loader::pe`](crate::loader::pe)'s. This is the part that calls the guest,
//! and that the guest calls.

mod built_in;
mod data_files;
mod delay_load;
mod execution;
mod handles;
mod headers;
mod image_writer;
mod known;
mod load;
mod lock;
mod name;
mod notifications;
mod psapi;
mod resources;
mod search_path;
mod start;
mod toolhelp;
mod version;

use std::ops::Range;
use std::sync::Arc;

pub use built_in::{Windows, system_file, system_file_names, unimplemented_name};
pub use execution::allow_execution;
pub use load::free_library;
pub use lock::{LoaderLock, lock_loader};
pub use notifications::{attach_thread, detach_process, detach_thread};
use parking_lot::{Mutex, MutexGuard};
pub use psapi::program_path;
pub use resources::message;
pub use start::{Start, open_program, start, start_child, survey};

use super::Process;
use super::api::{Family, Result};
use super::codes::Error;
use crate::image::pe::{Export, Symbol};
use crate::loader::pe::{Loader, ThreadEnvironment};
use crate::machine::Module;
use crate::memory::Ptr;

pub const FAMILIES: &[Family] = &[
    delay_load::FAMILY,
    delay_load::NATIVE,
    handles::FAMILY,
    handles::NATIVE,
    headers::HELPERS,
    headers::NATIVE,
    load::FAMILY,
    load::NATIVE,
    psapi::FAMILY,
    psapi::OWN_NAMES,
    resources::FAMILY,
    resources::STRINGS,
    search_path::FAMILY,
    toolhelp::FAMILY,
    version::FAMILY,
];

/// An `HMODULE`: the module's base address.
type Handle = Ptr;

/// The process's loader. This is a host lock: it is never held while the guest runs or waits.
fn loader(process: &Process) -> MutexGuard<'_, Loader> {
    process.state_or::<Mutex<Loader>>(|| unreachable!("a process is given its loader when it is made")).lock()
}

/// The null handle means the program.
fn module_of(process: &Process, handle: Handle) -> Result<Arc<Module>> {
    let loader = loader(process);
    let base = if handle.is_null() { loader.program().base } else { handle.address() };
    Ok(loader.library(base).ok_or(Error::MOD_NOT_FOUND)?.module.clone())
}

/// A new thread's stack, TEB and static TLS. A `stack_size` of zero means the program's default.
pub fn create_thread_environment(process: &Process, id: u32, stack_size: u64) -> Result<ThreadEnvironment> {
    Ok(loader(process).create_thread(process.id, id, stack_size).map_err(|_| Error::NOT_ENOUGH_MEMORY)?)
}

pub fn release_thread_environment(process: &Process, teb: u64) {
    loader(process).release_thread(teb);
}

fn built_in_module(process: &Process, dll: &str) -> Option<Arc<Module>> {
    process.machine.modules.read().iter().find(|module| module.built_in && built_in::stem(&module.name) == dll).cloned()
}

/// Where a built-in DLL is, if it is loaded. `dll` is named as in declarations.
pub fn builtin_range(process: &Process, dll: &str) -> Option<Range<u64>> {
    built_in_module(process, dll).map(|module| module.base..module.base + module.size)
}

/// The address of an export of a built-in DLL, if that is loaded.
pub fn builtin_export(process: &Process, dll: &str, name: &str) -> Option<u64> {
    let module = built_in_module(process, dll)?;
    match loader(process).export(&module, &Symbol::Name(name.into()))? {
        Export::At(rva) => Some(module.base + rva),
        Export::Forwarded { .. } => None,
    }
}
