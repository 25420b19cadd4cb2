//! Loading a Windows program, as the kernel and `ntdll` do between them.
//!
//! [`load`] does everything that needs no guest code. What is left, calling each module's TLS callbacks and `DllMain`
//! and then the program's entry point, is in [`windows::library`](crate::windows::library). The [`Loader`] lives as
//! long as the process: `LoadLibrary` takes the same steps for one more DLL.

mod arena;
mod exports;
mod imports;
pub mod layout;
mod libraries;
mod lists;
mod load_config;
mod mapping;
mod process;
mod search;
mod shared_data;
mod stack;
mod system;
mod thread;
mod tls;

use std::sync::Arc;

pub use exports::Resolved;
pub use libraries::{Library, State};
pub use mapping::{map_for_reading, unmap};
use object::pe::IMAGE_FILE_LARGE_ADDRESS_AWARE;
pub use process::Parameters;
use rustc_hash::FxHashMap;
pub use search::{Request, SearchPath};
pub use shared_data::PROCESSOR_FEATURES;
pub use stack::{Stack, create_stack};
pub use system::{BuiltIn, Precedence, System};
pub use thread::ThreadEnvironment;

use super::ImageFile;
use super::file::{bad_image, no_room, not_loadable};
use crate::image::{Image, Pe};
use crate::machine::{LoadError, Machine, Missing, Module, Stop, World};
use crate::memory::{Memory, Ptr};

/// A 32-bit process has the lower two gigabytes, unless its program declares that it can handle larger addresses.
const USER_END_32: u64 = 0x7fff_0000;

/// Every process has these, in this order after the program. Some programs count on it when they walk the lists.
const ALWAYS_LOADED: [&str; 3] = ["ntdll.dll", "kernel32.dll", "kernelbase.dll"];

/// The modules of one process, and the structures in which the guest sees them.
pub struct Loader {
    machine: Arc<Machine>,
    system: &'static dyn System,
    peb: Ptr<layout::Peb>,
    arena: arena::Arena,
    lists: lists::Lists,
    tls: tls::StaticTls,
    /// Each thread's first stack, by the address of its TEB.
    stacks: FxHashMap<u64, Stack>,
    /// In load order, the program first.
    libraries: Vec<Library>,
}

/// What one load could not find. It goes on regardless, to report all of it at once.
type Shortfall = Vec<Missing>;

/// Builds a process around a program, and stops before any of its code runs.
pub fn load(
    world: &Arc<World>,
    system: &'static dyn System,
    program: &ImageFile,
    parameters: &Parameters,
) -> Result<Loader, Stop> {
    let (pe, wants_dll) = (pe_of(program)?, world.settings.program_is_dll && world.machines().is_empty());
    if !wants_dll {
        pe.check_is_program().map_err(bad_image(&program.path))?;
    } else if !pe.is_dll() {
        return Err(not_loadable(&program.path, "it is not a DLL").into());
    }
    let (loader, missing) = survey(world, system, program, parameters)?;
    if !missing.is_empty() {
        return Err(LoadError::Missing { path: program.path.clone(), missing }.into());
    }
    Ok(loader)
}

/// The steps of [`load`], for a program or a DLL. Returns the process even if it is incomplete, with what it lacks.
pub fn survey(
    world: &Arc<World>,
    system: &'static dyn System,
    program: &ImageFile,
    parameters: &Parameters,
) -> Result<(Loader, Vec<Missing>), Stop> {
    let pe = pe_of(program)?;
    let machine = super::create_address_space(world, pe.width, user_end(pe))?;
    shared_data::map(&machine.memory, system.processor_count(&machine))
        .map_err(no_room(&program.path, "the shared data page"))?;

    // The program comes first, so that nothing else can take its base address.
    let executable = mapping::map_file(&machine, program)?;
    let mut loader = process::create_environment(&machine, system, &executable, parameters)?;
    loader.add(executable, None, None)?;

    let mut missing = Shortfall::new();
    for name in ALWAYS_LOADED {
        loader.find_or_map(Request::Name(name), None, &SearchPath::SYSTEM, &mut missing)?;
    }
    loader.link(0, &parameters.search, &mut missing)?;
    loader.pin_all();
    Ok((loader, missing))
}

impl Loader {
    /// Loads a DLL and what it needs into the running process, and counts one reference to it. Without `link`, it is
    /// only mapped. After a failure nothing of it remains.
    pub fn load_library(
        &mut self,
        request: Request,
        search: &SearchPath,
        link: bool,
    ) -> Result<Arc<Module>, LoadError> {
        let module = self.atomically(request.path(), |loader, first_new, missing| {
            let module = loader.find_or_map(request, None, search, missing)?;
            if link && module.as_ref().is_some_and(|module| pe_of_module(module).is_dll()) {
                loader.link(first_new, search, missing)?;
            }
            Ok(module)
        })?;
        self.retain(module.base);
        Ok(module)
    }

    /// Makes the libraries from this index on ready to run. Binding one's imports can add more.
    fn link(&mut self, first: usize, search: &SearchPath, missing: &mut Shortfall) -> Result<(), LoadError> {
        let mut index = first;
        while let Some(module) = self.libraries.get(index).map(|library| library.module.clone()) {
            self.bind_imports(&module, search, missing)?;
            load_config::apply(&self.machine, &module);
            self.tls.register(&self.machine, &mut self.arena, &module)?;
            self.libraries[index].state = State::Linked;
            index += 1;
        }
        Ok(())
    }

    pub fn machine(&self) -> &Arc<Machine> {
        &self.machine
    }

    pub fn peb(&self) -> Ptr<layout::Peb> {
        self.peb
    }
}

fn user_end(pe: &Pe) -> u64 {
    let large = pe.width.is_64() || pe.flags.contains(IMAGE_FILE_LARGE_ADDRESS_AWARE);
    if large { Memory::max_user_end(pe.width) } else { USER_END_32 }
}

fn pe_of(file: &ImageFile) -> Result<&Arc<Pe>, LoadError> {
    match &file.image {
        Image::Pe(pe) => Ok(pe),
        Image::Elf(_) => Err(not_loadable(&file.path, "an ELF file cannot be part of a Windows process")),
    }
}

/// The headers of a module that this loader mapped.
pub fn pe_of_module(module: &Module) -> &Arc<Pe> {
    match &module.image {
        Image::Pe(pe) => pe,
        Image::Elf(_) => unreachable!("`pe_of` admits no ELF file to a Windows process"),
    }
}
