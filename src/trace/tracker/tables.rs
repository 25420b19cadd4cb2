//! The tables of functions that run before and after `main`.
//!
//! An ELF file declares them. In a PE file they are ordinary data, which only the C runtime's use gives away.

use object::elf::{self, DynamicTag};
use object::{Object, ObjectSection};

use super::points::Point;
use super::walk::{Goal, Transfer, Walk};
use super::{Here, Watch};
use crate::image::Elf;
use crate::machine::Module;
use crate::symbols::code::call_before;
use crate::trace::Phase;
use crate::trace::record::Record;

/// Longer than any real table.
const MAX_ENTRIES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Preinitializer,
    InitFunction,
    CInitializer,
    Constructor,
    Destructor,
    FiniFunction,
    Terminator,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Preinitializer => "preinitializer",
            Self::InitFunction => "init function",
            Self::CInitializer => "C initializer",
            Self::Constructor => "constructor",
            Self::Destructor => "destructor",
            Self::FiniFunction => "fini function",
            Self::Terminator => "C terminator",
        }
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Destructor | Self::FiniFunction | Self::Terminator)
    }
}

/// Each kind with its section, its dynamic tag, and that of its size if it is an array.
const ELF_TABLES: [(Kind, &str, DynamicTag, Option<DynamicTag>); 5] = [
    (Kind::Preinitializer, ".preinit_array", elf::DT_PREINIT_ARRAY, Some(elf::DT_PREINIT_ARRAYSZ)),
    (Kind::InitFunction, ".init", elf::DT_INIT, None),
    (Kind::Constructor, ".init_array", elf::DT_INIT_ARRAY, Some(elf::DT_INIT_ARRAYSZ)),
    (Kind::Destructor, ".fini_array", elf::DT_FINI_ARRAY, Some(elf::DT_FINI_ARRAYSZ)),
    (Kind::FiniFunction, ".fini", elf::DT_FINI, None),
];

/// The number that a file has at an address.
pub(super) fn file_word(elf: &Elf, address: u64) -> Option<u64> {
    let (mut word, size) = ([0; 8], elf.width.bytes() as usize);
    word[..size].copy_from_slice(elf.data().get(elf.file_offset(address)? as usize..)?.get(..size)?);
    Some(u64::from_le_bytes(word))
}

/// The functions that an ELF module lists. They come from the file, since the module may not be relocated yet.
pub fn elf_routines(module: &Module, elf: &Elf) -> Vec<(Kind, u64)> {
    let dynamic = elf.dynamic();
    let file = dynamic.is_none().then(|| object::File::parse(elf.data()).ok()).flatten();
    let mut routines = Vec::new();
    let mut slots = rustc_hash::FxHashMap::default();
    for (kind, section, tag, size_tag) in ELF_TABLES {
        let extent = match &dynamic {
            Some(dynamic) => dynamic.value(tag).map(|at| (at, size_tag.and_then(|it| dynamic.value(it)).unwrap_or(0))),
            None => file.as_ref().and_then(|file| file.section_by_name(section)).map(|it| (it.address(), it.size())),
        };
        let Some((start, size)) = extent else { continue };
        if size_tag.is_none() {
            routines.push((kind, start));
            continue;
        }
        for index in 0..MAX_ENTRIES.min(size / elf.width.bytes()) {
            let slot = start.wrapping_add(index * elf.width.bytes());
            slots.insert(slot, routines.len());
            routines.push((kind, file_word(elf, slot).unwrap_or(0)));
        }
    }
    if let Some(dynamic) = dynamic.filter(|_| !slots.is_empty()) {
        for relocation in dynamic.relocations() {
            let Some(&index) = slots.get(&relocation.address) else { continue };
            let symbol = dynamic.symbol(relocation.symbol).map_or(0, |symbol| symbol.address);
            routines[index].1 = symbol.wrapping_add(relocation.addend.map_or(routines[index].1, |it| it as u64));
        }
    }
    let placed = routines.into_iter().filter(|&(_, address)| address != 0);
    let placed = placed.map(|(kind, address)| (kind, elf.width.truncate(address.wrapping_add(module.delta()))));
    placed.filter(|&(_, address)| module.contains(address)).collect()
}

impl Watch<'_> {
    /// Reports the function at which the thread is, unless the program itself has called it.
    pub(super) fn listed_function_called(&mut self, kind: Kind, here: Here) -> bool {
        let (address, memory) = (here.cpu.rip, self.peek.0);
        let call = self.peek.word(here.cpu.stack_pointer()).and_then(|to| call_before(memory, to));
        let by_name = matches!(kind, Kind::InitFunction | Kind::FiniFunction);
        let direct = call.is_some_and(|call| call.is_call_near() && call.near_branch_target() == address);
        let Some(module) = self.machine.module_at(address).filter(|_| by_name || !direct) else { return false };
        let routine = self.routine(kind.name(), &module, address, here.thread);
        if kind.is_final() {
            self.records.push(Record::Finalizer(routine));
        } else {
            if self.phase() < Phase::Entry {
                self.enter(Phase::ModuleInit, address);
            } else if self.in_program(address) || !self.is_windows() {
                self.enter(if kind == Kind::CInitializer { Phase::CrtInit } else { Phase::Constructors }, address);
            }
            self.records.push(Record::Initializer(routine));
        }
        self.step_over(here, Some(kind));
        true
    }

    /// Looks for a table behind the call that has just been made in a Windows process.
    pub(super) fn find_table(&mut self, walk: &mut Walk, transfer: Transfer, built_in: Option<&str>, here: Here) {
        let [first, last, ..] = self.arguments(here.cpu);
        let is_initterm = built_in.is_some_and(|name| name.starts_with("_initterm"));
        if is_initterm || (built_in.is_none() && transfer == Transfer::Call) {
            // Any two zeroed variables look like an empty table.
            let entries = self.bounded_table(first, last).filter(|entries| is_initterm || !entries.is_empty());
            if let Some(entries) = entries.filter(|_| self.peek.word(first) == Some(0)) {
                self.adopt_table(walk, first, entries, here);
            }
        } else if matches!(transfer, Transfer::PointerCall { .. }) && !self.is_listed(here.cpu.rip) {
            let slot = walk.operands.into_iter().find(|&slot| self.peek.word(slot) == Some(here.cpu.rip));
            let Some(slot) = slot.filter(|_| walk.goal != Goal::Exit && built_in.is_none()) else { return };
            if !self.find_gnu_lists(slot) && walk.tables.len() == 1 {
                // Up to Visual C++ 2013 the loop over the constructors is inlined. A register holds its end.
                let entries =
                    here.cpu.gpr.into_iter().filter_map(|end| self.bounded_table(slot, end)).max_by_key(Vec::len);
                entries.into_iter().for_each(|entries| self.adopt_table(walk, slot, entries, here));
            }
        }
    }

    /// The functions from `first` to the null at `last`, if there is nothing else but nulls.
    fn bounded_table(&self, first: u64, last: u64) -> Option<Vec<u64>> {
        let (word, length) = (self.word_size(), last.checked_sub(first)?);
        let aligned = first.is_multiple_of(word) && length.is_multiple_of(word);
        (aligned && (1..MAX_ENTRIES).contains(&(length / word))).then_some(())?;
        let module = self.machine.module_at(first).filter(|module| module.contains(last))?;
        (self.peek.word(last)? == 0).then_some(())?;
        let entries = (0..length / word).map(|index| self.peek.element(first, index)).filter(|&entry| entry != Some(0));
        entries.map(|entry| entry.filter(|&entry| module.contains(entry) && self.peek.is_code(entry))).collect()
    }

    /// Microsoft's runtime and MinGW's both run the table of C initializers first, and that of constructors second.
    fn adopt_table(&mut self, walk: &mut Walk, start: u64, entries: Vec<u64>, here: Here) {
        if walk.tables.contains(&start) {
            return;
        }
        let kind = match walk.goal {
            Goal::Exit => Kind::Terminator,
            Goal::Library if self.phase() >= Phase::ExitHandlers => Kind::Terminator,
            _ if walk.tables.is_empty() => Kind::CInitializer,
            _ => Kind::Constructor,
        };
        walk.tables.push(start);
        if walk.goal == Goal::Main {
            self.enter(Phase::CrtInit, here.cpu.rip);
            self.process.evidence.tables = true;
        }
        entries.into_iter().for_each(|entry| self.set_point(entry, Point::Listed(kind)));
    }

    /// GNU ld's list of constructors begins with -1 and ends with 0, and that of destructors follows. The
    /// constructors run backwards, so `slot` would be the last.
    fn find_gnu_lists(&mut self, slot: u64) -> bool {
        let (peek, marker) = (self.peek, Some(self.machine.width().truncate(u64::MAX)));
        let functions = |indices: &mut dyn Iterator<Item = u64>| -> Vec<u64> {
            indices.map_while(|index| peek.element(slot, index).filter(|&entry| peek.is_code(entry))).collect()
        };
        if peek.element(slot, 1) != Some(0) {
            return false;
        }
        let constructors = functions(&mut (0..MAX_ENTRIES).map(u64::wrapping_neg));
        if peek.element(slot, (constructors.len() as u64).wrapping_neg()) != marker {
            return false;
        }
        let destructors = if peek.element(slot, 2) == marker { functions(&mut (3..MAX_ENTRIES)) } else { Vec::new() };
        constructors.into_iter().for_each(|entry| self.set_point(entry, Point::Listed(Kind::Constructor)));
        destructors.into_iter().for_each(|entry| self.set_point(entry, Point::Listed(Kind::Destructor)));
        self.process.evidence.gnu_lists |= self.in_program(slot);
        true
    }
}
