//! Watching a Linux guest's own dynamic linker, as a debugger does.
//!
//! The linker keeps a list of modules behind `r_debug`, and calls an empty function whenever that changes.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf;

use super::bindings::Slot;
use super::points::Point;
use super::tables::elf_routines;
use super::{Watch, loader};
use crate::image::{Elf, Image};
use crate::loader::ImageFile;
use crate::machine::{Attempt, Event, Module};
use crate::trace::record::{Hex, Record};

/// The fields of `struct r_debug` and `struct link_map`, each a word apart.
const DEBUG_MAP: u64 = 1;
const DEBUG_STATE: u64 = 3;
const MAP_DELTA: u64 = 0;
const MAP_NAME: u64 = 1;
const MAP_DYNAMIC: u64 = 2;
const MAP_NEXT: u64 = 3;
const RT_CONSISTENT: u32 = 0;

const MAX_MODULES: usize = 4096;
const MAX_PATH: u64 = 4096;
const REMEMBERED_ATTEMPTS: usize = 4096;

#[derive(Default)]
pub(super) struct Linker {
    module: Option<Arc<Module>>,
    /// musl's linker is its C library too.
    is_c_library: bool,
    /// It has loaded the libraries that the program starts with.
    pub has_run: bool,
    /// The modules that it has mapped.
    libraries: Vec<Arc<Module>>,
    /// The paths of libraries that could not be opened, the oldest first.
    absent: VecDeque<PathBuf>,
    /// Modules whose relocations have not been reported.
    pub unreported: Vec<Arc<Module>>,
    /// Slots that are being bound, and how often each has been looked at.
    pub resolving: Vec<(Slot, u32)>,
}

pub(super) fn opens_files(system_call: &str) -> bool {
    matches!(system_call, "open" | "openat")
}

pub(super) fn elf_of(module: &Module) -> Option<&Elf> {
    match &module.image {
        Image::Elf(elf) => Some(elf),
        Image::Pe(_) => None,
    }
}

impl Linker {
    /// Takes a system call as `--calls` shows it.
    pub fn file_opened(&mut self, arguments: &str, result: Option<&str>) {
        let failed = result.is_some_and(|result| !result.starts_with(|c: char| c.is_ascii_digit()));
        if let Some(path) = arguments.split('"').nth(1).filter(|path| failed && path.contains(".so")) {
            self.absent.push_back(path.into());
            self.absent.drain(..self.absent.len().saturating_sub(REMEMBERED_ATTEMPTS));
        }
    }

    /// Whether the code at `address` is the linker's own, which calls through pointers to bind symbols.
    pub fn is_resolver(&self, address: u64) -> bool {
        !self.is_c_library && self.module.as_ref().is_some_and(|module| module.contains(address))
    }
}

impl Watch<'_> {
    pub(super) fn elf_mapped(&mut self, module: &Arc<Module>) {
        let Some(elf) = elf_of(module) else { return };
        for (kind, address) in elf_routines(module, elf) {
            self.set_point(address, Point::Listed(kind));
        }
        self.process.linker.unreported.push(module.clone());
    }

    pub(super) fn watch_linker(&mut self, linker: &Arc<Module>) {
        self.process.linker.module = Some(linker.clone());
        self.process.linker.is_c_library = self.symbols.address_of(linker, "__libc_start_main").is_some();
        match self.symbols.address_of(linker, "_dl_debug_state") {
            Some(hook) => self.set_point(hook, Point::LinkerHook),
            None => {
                let reason = "the dynamic linker has no _dl_debug_state";
                self.records.push(Record::NotIdentified { what: "libraries", reason });
            }
        }
    }

    /// Compares the linker's list with the modules that are known.
    pub(super) fn read_link_map(&mut self) -> Option<()> {
        let (peek, debug) = (self.peek, self.debug_structure()?);
        (peek.element(debug, DEBUG_STATE)? as u32 == RT_CONSISTENT).then_some(())?;
        let next = |&entry: &u64| peek.element(entry, MAP_NEXT).filter(|&next| next != 0);
        let entries = std::iter::successors(peek.element(debug, DEBUG_MAP), next).take(MAX_MODULES);
        let entries: Vec<_> = entries.filter_map(|entry| Some((entry, peek.element(entry, MAP_DYNAMIC)?))).collect();

        let is_gone = |module: &mut Arc<Module>| !entries.iter().any(|&(_, dynamic)| module.contains(dynamic));
        for module in self.process.linker.libraries.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.machine.modules.write().retain(|other| !Arc::ptr_eq(other, &module));
            self.module_unmapped(&module);
        }
        for (entry, dynamic) in entries {
            if self.machine.module_at(dynamic).is_none() {
                self.adopt_library(entry, dynamic);
            }
        }
        self.process.linker.absent.clear();
        self.process.linker.has_run = true;
        Some(())
    }

    /// The linker writes its address into the program's dynamic section.
    fn debug_structure(&self) -> Option<u64> {
        let program = self.process.program.as_ref()?;
        let segment = elf_of(program)?.segment(elf::PT_DYNAMIC)?;
        let table = segment.address.wrapping_add(program.delta());
        let tags = (0..segment.file_size / self.word_size()).step_by(2);
        let mut entries =
            tags.map_while(|index| Some((self.peek.element(table, index)?, self.peek.element(table, index + 1)?)));
        let from_program = entries.find(|&(tag, value)| tag == elf::DT_DEBUG.0 as u64 && value != 0);
        from_program
            .map(|(_, value)| value)
            .or_else(|| self.symbols.address_of(self.process.linker.module.as_ref()?, "_r_debug"))
    }

    fn adopt_library(&mut self, entry: u64, dynamic: u64) -> Option<()> {
        let mapped = self.machine.memory.region_at(dynamic)?.origin.file.clone()?.path;
        let image = ImageFile::open(&self.machine.world.files, &mapped).ok()?.image;
        let Image::Elf(elf) = image.clone() else { return None };
        // The name that was asked for is usually a link to the file that was mapped.
        let name = self.peek.string(self.peek.element(entry, MAP_NAME)?, 1, MAX_PATH)?;
        let name = PathBuf::from(OsString::from_vec(name.into_iter().map(|unit| unit as u8).collect()));
        let path = if name.is_absolute() { name } else { mapped.with_file_name(name.file_name()?) };
        let base = elf.extent().start.wrapping_add(self.peek.element(entry, MAP_DELTA)?);
        let module = Arc::new(Module::new(&path, image, base));
        module.contains(dynamic).then_some(())?;

        self.report_search(&module.name, &path);
        self.machine.modules.write().push(module.clone());
        self.process.linker.libraries.push(module.clone());
        self.module_mapped(&module, (module.delta() != 0).then(|| "the dynamic linker let the system choose".into()));
        for (index, segment) in elf.loadable().enumerate() {
            self.event(&Event::SectionMapped {
                module: module.clone(),
                name: format!("segment {index}"),
                address: segment.address.wrapping_add(module.delta()),
                size: segment.memory_size,
                file_offset: segment.offset,
                file_size: segment.file_size,
                protection: segment.protection,
            });
        }
        Some(())
    }

    fn report_search(&mut self, name: &str, found: &Path) {
        let absent = self.process.linker.absent.iter().filter(|path| path.file_name() == found.file_name());
        let attempts: Vec<_> = absent.cloned().map(Attempt::Absent).chain([Attempt::Found(found.into())]).collect();
        let needs_it = |module: &&Arc<Module>| {
            let dynamic = elf_of(module).and_then(Elf::dynamic);
            dynamic.is_some_and(|it| it.strings(elf::DT_NEEDED).any(|needed| needed == name.as_bytes()))
        };
        let importer = self.machine.modules.read().iter().find(needs_it).cloned();
        self.records.push(loader::searched(name, importer.as_deref(), &attempts));
    }

    pub(super) fn report_tls(&mut self, module: &Module, elf: &Elf) {
        self.records.extend(elf.segment(elf::PT_TLS).map(|tls| Record::TlsRegistered {
            module: module.name.clone(),
            index: None,
            template: Hex(tls.address.wrapping_add(module.delta())),
            template_size: tls.file_size,
            size: tls.memory_size,
        }));
    }
}
