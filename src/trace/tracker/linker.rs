//! Watching a Linux guest's own dynamic linker: the paths that it tries, and the libraries that it maps.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf;

use super::bindings::Slot;
use super::points::Point;
use super::tables::elf_routines;
use super::{Watch, loader};
use crate::image::{Elf, Image};
use crate::machine::{Attempt, Event, Module};
use crate::trace::record::{Hex, Record};

const REMEMBERED_ATTEMPTS: usize = 256;

#[derive(Default)]
pub(super) struct Linker {
    pub module: Option<Arc<Module>>,
    /// musl's linker is its C library too.
    is_c_library: bool,
    /// The kernel's part of loading is over, so whatever is mapped now is a library.
    pub has_started: bool,
    /// The paths of libraries that could not be opened, the oldest first.
    absent: VecDeque<PathBuf>,
    last_opened: PathBuf,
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
        let Some((path, result)) = arguments.split('"').nth(1).zip(result) else { return };
        if !result.starts_with('-') {
            self.last_opened = path.into();
        } else if path.contains(".so") {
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
    pub(super) fn elf_mapped(&mut self, module: &Arc<Module>, elf: &Elf) {
        for (kind, address) in elf_routines(module, elf) {
            self.set_point(address, Point::Listed(kind));
        }
        self.process.linker.unreported.push(module.clone());
    }

    pub(super) fn watch_linker(&mut self, linker: &Arc<Module>) {
        self.process.linker.module = Some(linker.clone());
        self.process.linker.is_c_library = self.symbols.address_of(linker, "__libc_start_main").is_some();
    }

    /// The linker has mapped a library's whole extent. Its segments go over that next.
    pub(super) fn library_mapped(&mut self, mapped: &Arc<Module>, elf: &Elf) {
        let module = self.as_opened(mapped);
        self.report_search(&module.name, &module.path);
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
    }

    /// A library is known by the name that was opened, which is usually a link to the file that was mapped.
    fn as_opened(&self, mapped: &Arc<Module>) -> Arc<Module> {
        let opened = &self.process.linker.last_opened;
        if !opened.is_absolute() || self.machine.world.files.realpath(opened).ok().as_ref() != Some(&mapped.path) {
            return mapped.clone();
        }
        let renamed = Arc::new(Module::new(opened, mapped.image.clone(), mapped.base));
        let mut modules = self.machine.modules.write();
        modules.iter_mut().filter(|module| Arc::ptr_eq(module, mapped)).for_each(|module| *module = renamed.clone());
        renamed
    }

    fn report_search(&mut self, name: &str, found: &Path) {
        let absent = self.process.linker.absent.drain(..).filter(|path| path.file_name() == found.file_name());
        let attempts: Vec<_> = absent.map(Attempt::Absent).chain([Attempt::Found(found.into())]).collect();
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
