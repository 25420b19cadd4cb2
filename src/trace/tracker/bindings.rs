//! What an ELF dynamic linker has bound, read from the slots that it filled.

use std::sync::Arc;

use object::elf::{self, RelocationType};

use super::linker::elf_of;
use super::points::Point;
use super::tables::file_word;
use super::{Detail, Watch};
use crate::image::Elf;
use crate::image::elf::DynamicRelocation;
use crate::machine::Module;
use crate::memory::Width;
use crate::trace::record::{Binding, Hex, Record};

/// Instructions between looks at a slot that is being bound, and how many looks to take.
const POLL_INTERVAL: u64 = 500;
const MAX_POLLS: u32 = 1000;

/// A place that receives a symbol's address.
pub(super) struct Slot {
    module: Arc<Module>,
    symbol: String,
    address: u64,
    old: u64,
}

/// How a slot's value leads to the module that provides its symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    /// It has no symbol, and moves with the module.
    Relative,
    /// It is the symbol's address plus the addend.
    Absolute,
    /// It is the symbol's address.
    Table,
    /// It is the symbol's address, or that of the code that binds it.
    Procedure,
    /// The provider's variable is copied to it.
    Copy,
    /// It does not: a thread-local variable's offset, for one.
    Other,
}

fn classify(kind: RelocationType, width: Width) -> Class {
    let known = width.pick(
        [elf::R_386_RELATIVE, elf::R_386_32, elf::R_386_GLOB_DAT, elf::R_386_JMP_SLOT, elf::R_386_COPY],
        [elf::R_X86_64_RELATIVE, elf::R_X86_64_64, elf::R_X86_64_GLOB_DAT, elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_COPY],
    );
    let classes = [Class::Relative, Class::Absolute, Class::Table, Class::Procedure, Class::Copy];
    known.iter().position(|&known| known == kind).map_or(Class::Other, |index| classes[index])
}

impl Watch<'_> {
    /// Reports the relocations of new modules. The linker has finished with them by the time that anything else runs.
    pub(super) fn report_linking(&mut self) {
        for module in std::mem::take(&mut self.process.linker.unreported) {
            elf_of(&module).into_iter().for_each(|elf| self.report_module(&module, elf));
        }
    }

    fn report_module(&mut self, module: &Arc<Module>, elf: &Elf) {
        self.report_tls(module, elf);
        let Some(dynamic) = elf.dynamic() else { return };
        let relative = |it: &DynamicRelocation| classify(it.kind, elf.width) == Class::Relative;
        let count = dynamic.relocations().filter(relative).count() as u64;
        if count > 0 {
            self.records.push(Record::Relocated { module: module.name.clone(), count, delta: Hex(module.delta()) });
        }
        let names = elf::machine_names(elf.width.pick(elf::EM_386, elf::EM_X86_64)).r;
        let mut deferred = 0;
        for relocation in dynamic.relocations() {
            let address = relocation.address.wrapping_add(module.delta());
            let old = || file_word(elf, relocation.address).unwrap_or(0);
            if relocation.symbol != 0
                && let Some(symbol) = dynamic.symbol(relocation.symbol)
            {
                let symbol = String::from_utf8_lossy(symbol.name).into();
                let slot = Slot { module: module.clone(), symbol, address, old: old() };
                deferred += u64::from(self.report_slot(slot, &relocation));
            } else if self.detail == Detail::Full
                && let Some(new) = self.peek.word(address)
            {
                let (kind, old) = (names.name(relocation.kind).unwrap_or("unknown"), Hex(old()));
                let module = module.name.clone();
                self.records.push(Record::Relocation { module, kind, address: Hex(address), old, new: Hex(new) });
            }
        }
        if deferred > 0 {
            self.records.push(Record::ImportsDeferred { module: module.name.clone(), count: deferred });
        }
    }

    /// Says whether the slot is still waiting for its first call.
    fn report_slot(&mut self, slot: Slot, relocation: &DynamicRelocation) -> bool {
        let (width, value) = (self.machine.width(), self.peek.word(slot.address).unwrap_or(0));
        match classify(relocation.kind, width) {
            Class::Procedure
                if slot.old != 0 && value == width.truncate(slot.old.wrapping_add(slot.module.delta())) =>
            {
                if self.detail >= Detail::Bindings {
                    self.set_point(value, Point::LazyStub(Slot { old: value, ..slot }));
                }
                return true;
            }
            Class::Procedure | Class::Table => self.report_binding(&slot, value, false),
            Class::Absolute => {
                let addend = relocation.addend.map_or(slot.old, |addend| addend as u64);
                self.report_binding(&slot, width.truncate(value.wrapping_sub(addend)), false);
            }
            class => {
                if let Some((provider, address)) = self.definition(&slot, class == Class::Copy) {
                    self.push_binding(&slot, &provider, if class == Class::Copy { address } else { value }, false);
                }
            }
        }
        false
    }

    /// A weak symbol that nothing defines leaves its slot zero, and is no binding.
    fn report_binding(&mut self, slot: &Slot, address: u64, lazy: bool) {
        // A resolver may choose a function outside its module, and a symbol may mark its module's end.
        let by_name = || self.definition(slot, false).filter(|_| address != 0).map(|(provider, _)| provider);
        if let Some(provider) = self.machine.module_at(address).or_else(by_name) {
            self.push_binding(slot, &provider, address, lazy);
        }
    }

    /// The first module in load order that defines the slot's symbol, and the symbol's address.
    fn definition(&self, slot: &Slot, elsewhere: bool) -> Option<(Arc<Module>, u64)> {
        let modules = self.machine.modules.read();
        modules.iter().filter(|module| !(elsewhere && Arc::ptr_eq(module, &slot.module))).find_map(|module| {
            let symbol =
                elf_of(module)?.dynamic()?.symbols().find(|it| it.defined && it.name == slot.symbol.as_bytes())?;
            Some((module.clone(), symbol.address.wrapping_add(module.delta())))
        })
    }

    fn push_binding(&mut self, slot: &Slot, provider: &Module, address: u64, lazy: bool) {
        self.records.push(Record::ImportBound(Binding {
            module: slot.module.name.clone(),
            symbol: slot.symbol.clone(),
            provider: provider.name.clone(),
            slot: Hex(slot.address),
            old: Hex(slot.old),
            address: Hex(address),
            via: Vec::new(),
            lazy,
        }));
    }

    /// Reports the slots that have been bound since their first call. Returns when to look again.
    pub(super) fn poll_lazy_bindings(&mut self, stepping: bool) -> Option<u64> {
        for (slot, polls) in std::mem::take(&mut self.process.linker.resolving) {
            match self.peek.word(slot.address) {
                Some(value) if value != slot.old => self.report_binding(&slot, value, true),
                _ if polls < MAX_POLLS => self.process.linker.resolving.push((slot, polls + u32::from(!stepping))),
                _ => {}
            }
        }
        (!self.process.linker.resolving.is_empty()).then_some(POLL_INTERVAL)
    }
}
