//! Records from the events of the loader and the system.

use std::path::Path;
use std::sync::Arc;

use object::pe;

use super::points::Point;
use super::{Detail, Process, Watch, linker, unpacker};
use crate::image::pe::{Directory, Export, ExportTable, Mapped, Symbol, View};
use crate::image::{Image, Pe};
use crate::machine::{Attempt, Event, InitializerKind, Module, Notification, Stop};
use crate::trace::Phase;
use crate::trace::record::{Binding, Call, Hex, Record, Routine};
use crate::trace::wording::size;

pub(super) fn starts_thread_or_process(function: &str) -> bool {
    matches!(
        function,
        "CreateThread"
            | "_beginthread"
            | "_beginthreadex"
            | "CreateProcessA"
            | "CreateProcessW"
            | "clone"
            | "clone3"
            | "fork"
            | "vfork"
            | "execve"
            | "execveat"
    )
}

impl Watch<'_> {
    pub(super) fn event(&mut self, event: &Event) {
        let record = match event {
            Event::AddressSpaceCreated { width, user } => {
                self.enter(Phase::Load, 0);
                Record::AddressSpace { bits: width.bits(), user_start: Hex(user.start), user_end: Hex(user.end) }
            }
            Event::HeadersRead { path, image } => headers(path, image, self.process.program.is_none()),
            Event::ModuleMapped { module, reason } => {
                return match linker::elf_of(module) {
                    Some(elf) if self.process.linker.has_started => self.library_mapped(module, elf),
                    _ => self.module_mapped(module, reason.clone()),
                };
            }
            &Event::SectionMapped { ref module, ref name, address, size, file_offset, file_size, protection } => {
                let (module, name, protection) = (module.name.clone(), name.clone(), protection.to_string());
                let (address, file_offset) = (Hex(address), Hex(file_offset));
                Record::SectionMapped { module, name, address, size, file_offset, file_size, protection }
            }
            Event::Relocated { module, count, delta } => return self.relocated(module, *count, *delta),
            Event::LibrarySearched { name, importer, attempts } => searched(name, importer.as_deref(), attempts),
            Event::ImportBound { module, symbol, provider, slot, address, via } => Record::ImportBound(Binding {
                module: module.name.clone(),
                symbol: symbol.to_string(),
                provider: provider.name.clone(),
                slot: Hex(*slot),
                old: Hex(pe_of(module).and_then(|pe| pe.word(slot.wrapping_sub(module.base))).unwrap_or(0)),
                address: Hex(*address),
                via: via.clone(),
                lazy: false,
            }),
            Event::LoadConfigApplied { module, what, address } => {
                Record::LoadConfig { module: module.name.clone(), what, address: Hex(*address) }
            }
            Event::TlsRegistered { module, index, template, size } => Record::TlsRegistered {
                module: module.name.clone(),
                index: Some(*index),
                template: Hex(template.start),
                template_size: template.end.saturating_sub(template.start),
                size: *size,
            },
            &Event::ProcessEnvironmentCreated { peb, loader_data, parameters } => {
                self.process.start.parameters = parameters;
                Record::ProcessEnvironment { peb: Hex(peb), loader_data: Hex(loader_data), parameters: Hex(parameters) }
            }
            Event::StackCreated { stack } => Record::Stack { address: Hex(stack.start), size: stack.end - stack.start },
            &Event::HeapCreated { address } => Record::Heap { address: Hex(address) },
            &Event::ArgumentsPlaced { stack_pointer, arguments, variables, ref auxiliary } => {
                self.process.start.stack_pointer = stack_pointer;
                let auxiliary = auxiliary.iter().map(|&(name, value)| (name, Hex(value))).collect();
                Record::Arguments { stack_pointer: Hex(stack_pointer), arguments, variables, auxiliary }
            }
            &Event::ThreadEnvironmentCreated { thread, teb } => Record::ThreadEnvironment { thread, teb: Hex(teb) },
            &Event::TlsCopied { thread, ref module, address } => {
                Record::TlsCopied { thread, module: module.name.clone(), address: Hex(address) }
            }
            &Event::Initializer { kind, ref module, address, reason, thread } => {
                return self.notified(kind, module, address, reason, thread);
            }
            Event::EntryPoint { module, address } => return self.loaded(module, *address),
            Event::LoadFailed { error } => Record::LoadFailed { error: error.to_string() },
            Event::ModuleUnmapped { module } => return self.module_unmapped(module),
            Event::StreamsFlushed => return self.stage(super::runtime::FLUSH, "the C runtime writes what it buffered"),
            Event::ProcessEnded { stop } => return self.ended(stop),
            &Event::Call { thread, name, ref arguments, ref result } => {
                if linker::opens_files(name) {
                    self.process.linker.file_opened(arguments, result.as_deref());
                }
                if unpacker::may_end_unpacking(name) {
                    self.check_for_unpacked_entry();
                }
                if !starts_thread_or_process(name) {
                    return;
                }
                Record::Spawn(Call { thread, name, arguments: arguments.clone(), result: result.clone() })
            }
        };
        self.records.push(record);
    }

    pub(super) fn module_mapped(&mut self, module: &Arc<Module>, reason: Option<String>) {
        self.symbols.note_mapping(module, &self.machine.memory);
        if !module.built_in {
            self.process.program.get_or_insert_with(|| module.clone());
        }
        self.records.push(Record::ModuleMapped {
            module: module.name.clone(),
            path: module.path.display().to_string(),
            base: Hex(module.base),
            preferred_base: Hex(module.preferred_base),
            size: module.size,
            file_size: module.image.data().len() as u64,
            built_in: module.built_in,
            reason,
        });
        match &module.image {
            Image::Elf(elf) => self.elf_mapped(module, elf),
            Image::Pe(pe) if !module.built_in || has_exit(&module.name) => {
                let view = Mapped { memory: &self.machine.memory, base: module.base };
                for (name, point) in
                    [("exit", Point::Exit), ("_cexit", Point::Exit), ("ExitProcess", Point::ExitProcess)]
                {
                    if let Some(rva) = if module.built_in { export(pe, &view, name) } else { export(pe, &**pe, name) } {
                        self.set_point(module.base.wrapping_add(rva), point);
                    }
                }
            }
            Image::Pe(_) => {}
        }
    }

    fn module_unmapped(&mut self, module: &Arc<Module>) {
        self.clear_points(|address, _| module.contains(address));
        self.process.linker.unreported.retain(|other| !Arc::ptr_eq(other, module));
        self.symbols.forget(module);
        self.records.push(Record::ModuleUnmapped { module: module.name.clone(), base: Hex(module.base) });
    }

    fn relocated(&mut self, module: &Module, count: u64, delta: u64) {
        self.records.push(Record::Relocated { module: module.name.clone(), count, delta: Hex(delta) });
        let Some(pe) = pe_of(module).filter(|_| self.detail == Detail::Full) else { return };
        let Ok(relocations) = pe.relocations() else { return };
        self.records.extend(relocations.within(pe, 0..pe.size).map(|place| {
            let old = pe.number(place.rva, place.size).unwrap_or(0);
            let (address, new) = (Hex(module.base.wrapping_add(place.rva)), Hex(place.apply(old, delta)));
            Record::Relocation { module: module.name.clone(), kind: place.kind_name(), address, old: Hex(old), new }
        }));
    }

    /// Windows is about to call a module.
    fn notified(
        &mut self,
        kind: InitializerKind,
        module: &Arc<Module>,
        address: u64,
        reason: Notification,
        thread: u32,
    ) {
        if reason == Notification::ProcessAttach {
            self.enter(Phase::ModuleInit, address);
        } else if reason == Notification::ProcessDetach && self.is_exiting_in_built_in(thread) {
            self.enter_exit(address, thread);
        }
        let for_process = matches!(reason, Notification::ProcessAttach | Notification::ProcessDetach);
        let (name, has_runtime) = match kind {
            InitializerKind::TlsCallback => ("TLS callback", false),
            InitializerKind::DllMain => ("DllMain", for_process),
        };
        if has_runtime || self.is_stepping(thread) {
            self.set_point(address, Point::Notified { thread, has_runtime });
        }
        let routine = Routine { reason: Some(reason.to_string()), ..self.routine(name, module, address, thread) };
        self.records.push(match reason {
            Notification::ProcessAttach | Notification::ThreadAttach => Record::Initializer(routine),
            Notification::ProcessDetach | Notification::ThreadDetach => Record::Finalizer(routine),
        });
    }

    /// The loader has finished, and goes to `address`.
    fn loaded(&mut self, module: &Arc<Module>, address: u64) {
        let program_entry = self.process.program.as_ref().and_then(|program| program.entry);
        self.set_point(program_entry.unwrap_or(address), Point::Entry);
        self.process.linker.has_started = true;
        if !self.in_program(address) {
            self.records.push(Record::Interpreter { module: module.name.clone(), address: Hex(address) });
            self.watch_linker(module);
        }
    }

    fn ended(&mut self, stop: &Stop) {
        if let Stop::Exited(_) = stop {
            self.report_linking();
            self.poll_lazy_bindings(false);
            self.give_up_on_main("the program ended before anything was called with its arguments");
            self.enter(Phase::Exit, 0);
        }
        if !matches!(stop, Stop::Cancelled) {
            self.records.push(Record::ended(stop, self.phase()));
        }
        *self.process = Process { phase: self.process.phase, ended: true, ..Process::default() };
        self.machine.modules.read().iter().for_each(|module| self.symbols.forget(module));
    }
}

impl Record {
    pub(in crate::trace) fn ended(stop: &Stop, phase: Phase) -> Self {
        match stop {
            &Stop::Exited(code) => Self::Exit { code, phase, reason: None },
            _ => Self::Exit { code: stop.exit_status().into(), phase, reason: Some(stop.to_string()) },
        }
    }
}

fn pe_of(module: &Module) -> Option<&Pe> {
    match &module.image {
        Image::Pe(pe) => Some(pe),
        Image::Elf(_) => None,
    }
}

/// Reading a built-in DLL's exports makes it generate them.
fn has_exit(built_in_dll: &str) -> bool {
    ["kernel32", "msvcr", "ucrtbase"].iter().any(|prefix| built_in_dll.starts_with(prefix))
}

fn export(pe: &Pe, view: &impl View, name: &str) -> Option<u64> {
    match ExportTable::new(view, pe.directory(Directory::Export)?)?.find(&Symbol::Name(name.into()))? {
        Export::At(rva) => Some(rva),
        Export::Forwarded { .. } => None,
    }
}

pub(super) fn searched(name: &str, importer: Option<&Module>, attempts: &[Attempt]) -> Record {
    Record::LibrarySearched {
        name: name.into(),
        importer: importer.map(|importer| importer.name.clone()),
        attempts: attempts.iter().map(Attempt::to_string).collect(),
        api_set_host: attempts.iter().find_map(|attempt| match attempt {
            Attempt::ApiSet { host } => Some(host.clone()),
            _ => None,
        }),
        built_in: attempts.last() == Some(&Attempt::BuiltIn),
    }
}

fn headers(path: &Path, image: &Image, is_program: bool) -> Record {
    let facts = match image {
        Image::Pe(pe) if pe.is_dll() => vec!["DLL".into()],
        Image::Pe(pe) => vec![
            match pe.subsystem {
                pe::IMAGE_SUBSYSTEM_WINDOWS_CUI => "console subsystem".into(),
                pe::IMAGE_SUBSYSTEM_WINDOWS_GUI => "GUI subsystem".into(),
                other => format!("subsystem {}", other.0),
            },
            format!("stack {} ({} committed)", size(pe.stack_reserve), size(pe.stack_commit)),
            format!("heap {} ({} committed)", size(pe.heap_reserve), size(pe.heap_commit)),
        ],
        Image::Elf(elf) => vec![
            if elf.position_independent { "position-independent" } else { "at fixed addresses" }.into(),
            match &elf.interpreter {
                Some(interpreter) => format!("to be linked by {}", String::from_utf8_lossy(interpreter)),
                None => "no interpreter".into(),
            },
        ],
    };
    let module = path.file_name().unwrap_or_default().to_string_lossy().into();
    Record::Headers { module, format: image.format().name(image.width()), is_program, facts }
}
