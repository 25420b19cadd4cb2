//! Turns what a process does into records: the loader's events, and what only execution shows.
//!
//! The tracker needs no symbols. It sets *points*, where a thread stops without the guest noticing: on the entry
//! point, on the functions that tables list, on `exit`. From some of them it *walks*: it follows the C runtime one
//! instruction at a time, and recognises calls by their arguments. The program's own code runs at full speed.

mod bindings;
mod exit;
mod linker;
mod loader;
mod main_call;
mod points;
mod runtime;
mod tables;
mod unpacker;
mod walk;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub(super) use tables::elf_routines;

use super::Phase;
use super::record::{Hex, Record, Routine};
use crate::cpu::Cpu;
use crate::cpu::reg::{R8, R9, RCX, RDI, RDX, RSI};
use crate::image::Image;
use crate::machine::{Event, GuestThread, Machine, Module};
use crate::symbols::Symbols;
use crate::symbols::code::Peek;

/// How much work to spend on linking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Summary,
    /// Also functions that are bound on their first call.
    Bindings,
    /// Also every relocation.
    Full,
}

/// Follows every process of one world. An observer passes its calls on to this.
///
/// Any detail beyond the summary needs a world that counts instructions.
pub struct Tracker {
    detail: Detail,
    symbols: OnceLock<Symbols>,
    processes: Mutex<FxHashMap<u32, Process>>,
}

/// What is known about one process.
#[derive(Default)]
struct Process {
    phase: Option<Phase>,
    program: Option<Arc<Module>>,
    start: main_call::Start,
    points: points::Points,
    /// By thread. The last is the innermost.
    walks: FxHashMap<u32, Vec<walk::Walk>>,
    evidence: runtime::Evidence,
    linker: linker::Linker,
    is_unpacking: bool,
    /// Its other threads may still be running.
    ended: bool,
}

/// One process while it is being looked at.
struct Watch<'a> {
    detail: Detail,
    symbols: &'a Symbols,
    machine: &'a Machine,
    peek: Peek<'a>,
    process: &'a mut Process,
    records: Vec<Record>,
}

/// A thread that is stopped before an instruction.
#[derive(Clone, Copy)]
struct Here<'a> {
    thread: u32,
    cpu: &'a Cpu,
}

impl Tracker {
    pub fn new(detail: Detail) -> Self {
        Self { detail, symbols: OnceLock::new(), processes: Mutex::default() }
    }

    pub fn symbols(&self, machine: &Machine) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::new(machine.world.files.clone()))
    }

    pub fn phase(&self, machine: &Machine) -> Phase {
        self.processes.lock().get(&machine.number).and_then(|process| process.phase).unwrap_or(Phase::Load)
    }

    /// Whether the tracker learns something from [`Event::Call`]s of this function.
    pub fn wants_call(name: &str) -> bool {
        loader::starts_thread_or_process(name) || linker::opens_files(name) || unpacker::may_end_unpacking(name)
    }

    pub fn event(&self, machine: &Machine, event: &Event) -> Vec<Record> {
        self.watch(machine, |watch| watch.event(event))
    }

    /// May lower the thread's `pause_at`.
    pub fn paused(&self, thread: &mut GuestThread) -> Vec<Record> {
        let here = Here { thread: thread.handle.id(), cpu: &thread.cpu };
        let mut next = None;
        let records = self.watch(&thread.machine, |watch| {
            watch.walk(here);
            watch.reach_points(here);
            let stepping = watch.is_stepping(here.thread);
            let poll = watch.poll_lazy_bindings(stepping);
            next = if stepping { Some(1) } else { poll };
        });
        if let Some(distance) = next {
            thread.pause_at = thread.pause_at.min(thread.cpu.instructions + distance);
        }
        records
    }

    fn watch(&self, machine: &Machine, look: impl FnOnce(&mut Watch)) -> Vec<Record> {
        let mut processes = self.processes.lock();
        let process = processes.entry(machine.number).or_default();
        if process.ended {
            return Vec::new();
        }
        let (symbols, peek) = (self.symbols(machine), Peek(&machine.memory));
        let mut watch = Watch { detail: self.detail, symbols, machine, peek, process, records: Vec::new() };
        look(&mut watch);
        watch.records
    }
}

impl Watch<'_> {
    fn phase(&self) -> Phase {
        self.process.phase.unwrap_or(Phase::Load)
    }

    /// Begins a phase, unless the process is past it. `address` is zero if no guest code stands for it.
    fn enter(&mut self, name: Phase, address: u64) {
        if self.process.phase >= Some(name) {
            return;
        }
        self.process.phase = Some(name);
        let named = matches!(name, Phase::Entry | Phase::Main);
        let location = named.then(|| self.symbols.locate(&self.machine.modules.read(), address).to_string());
        let instructions = self.machine.world.instructions();
        self.records.push(Record::Phase { name, address: Hex(address), instructions, location });
    }

    fn routine(&self, kind: &'static str, module: &Arc<Module>, address: u64, thread: u32) -> Routine {
        let symbol = self.symbols.name_at(module, main_call::behind_link_thunk(self.peek, address));
        Routine { kind, module: module.name.clone(), address: Hex(address), symbol, reason: None, thread }
    }

    fn is_windows(&self) -> bool {
        self.process.program.as_ref().is_some_and(|program| matches!(program.image, Image::Pe(_)))
    }

    fn in_program(&self, address: u64) -> bool {
        self.process.program.as_ref().is_some_and(|program| program.contains(address))
    }

    /// The first arguments of the function at whose first instruction the thread is.
    fn arguments(&self, cpu: &Cpu) -> [u64; 4] {
        match (cpu.width.is_64(), self.is_windows()) {
            (true, true) => [RCX, RDX, R8, R9].map(|register| cpu.gpr[register]),
            (true, false) => [RDI, RSI, RDX, RCX].map(|register| cpu.gpr[register]),
            (false, _) => [1, 2, 3, 4].map(|index| self.peek.element(cpu.stack_pointer(), index).unwrap_or(0)),
        }
    }

    fn word_size(&self) -> u64 {
        self.machine.width().bytes()
    }
}
