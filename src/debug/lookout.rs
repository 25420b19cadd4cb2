//! Deciding where to stop, in the same way for the live process and for a replay.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::breakpoint::{Breakpoint, Trigger, names_module};
use super::journal::{Note, Scene, Time};
use crate::cpu::{CodeSpace, Cpu};
use crate::machine::Module;
use crate::memory::{Memory, pages};
use crate::symbols::Symbols;
use crate::trace::{Phase, Record};

/// Where to go, unless a breakpoint comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    End,
    /// The instruction that has this many steps before it.
    Steps(u64),
    /// The next instruction of this thread.
    Thread(u32),
    /// The thread is at this address, with its stack no deeper than this.
    Return {
        thread: u32,
        address: u64,
        stack_pointer: u64,
    },
    /// The next step of loading, start-up or exit.
    NextStep,
    /// This phase, or the first later one if the program has none.
    Phase(Phase),
    /// The next place of any kind, for a user who has broken in.
    Anywhere,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Arrived,
    Breakpoint(u32),
    /// The values are in the order of time, and `None` where nothing is mapped.
    Watchpoint {
        number: u32,
        address: u64,
        old: Option<Vec<u8>>,
        new: Option<Vec<u8>>,
    },
    Interrupted,
    /// There is nothing earlier to go back to.
    Beginning,
    End,
}

struct Watch {
    number: u32,
    address: u64,
    len: usize,
    value: Option<Vec<u8>>,
}

impl Watch {
    fn read(&self, memory: &Memory, bytes: &mut Vec<u8>) -> bool {
        bytes.resize(self.len, 0);
        memory.peek(self.address, bytes) == self.len
    }
}

pub struct Lookout {
    pub goal: Goal,
    breakpoints: Vec<Breakpoint>,
    symbols: Arc<Symbols>,
    /// The first note and the first instruction that count: it is not news to be where one started.
    first: Time,
    /// The breakpoint at each address, for these modules, and the breakpoints that have no address.
    sites: BTreeMap<u64, u32>,
    unplaced: BTreeSet<u32>,
    modules: Option<Arc<[Arc<Module>]>>,
    watches: Vec<Watch>,
    /// The step at which their pages were last trapped.
    last_trap: Option<u64>,
    scratch: Vec<u8>,
}

impl Lookout {
    /// Watchpoints compare with what `memory` holds now.
    pub fn new(goal: Goal, breakpoints: &[Breakpoint], symbols: &Arc<Symbols>, first: Time, memory: &Memory) -> Self {
        let watch = |breakpoint: &Breakpoint| {
            let Trigger::Watch { address, len } = breakpoint.trigger else { return None };
            let (mut watch, mut bytes) = (Watch { number: breakpoint.number, address, len, value: None }, Vec::new());
            watch.value = watch.read(memory, &mut bytes).then_some(bytes);
            Some(watch)
        };
        Self {
            goal,
            breakpoints: breakpoints.to_vec(),
            symbols: symbols.clone(),
            first,
            sites: BTreeMap::new(),
            unplaced: BTreeSet::new(),
            modules: None,
            watches: breakpoints.iter().filter_map(watch).collect(),
            last_trap: None,
            scratch: Vec::new(),
        }
    }

    /// Makes the next [`follow`](Self::follow) set the stop points again, as in another address space it must.
    pub fn forget_modules(&mut self) {
        self.modules = None;
    }

    /// Places the breakpoints in the modules that are loaded.
    pub fn follow(&mut self, scene: &Scene, stop_points: &mut StopPoints) {
        if self.modules.as_ref().is_some_and(|known| Arc::ptr_eq(known, &scene.modules)) {
            return;
        }
        self.modules = Some(scene.modules.clone());
        self.sites.clear();
        self.unplaced.clear();
        for Breakpoint { number, trigger } in self.breakpoints.iter().rev() {
            let addresses = trigger.addresses(&self.symbols, &scene.modules);
            self.unplaced.extend(addresses.is_empty().then_some(number));
            self.sites.extend(addresses.into_iter().map(|address| (address, *number)));
        }
        let returning = if let Goal::Return { address, .. } = self.goal { Some(address) } else { None };
        stop_points.set(self.sites.keys().copied().chain(returning).collect());
    }

    /// How many instructions may run before the next question, apart from stop points.
    pub fn allowance(&mut self, time: Time, thread: u32, code: &CodeSpace) -> u64 {
        if !self.watches.is_empty() && !self.trap_writes(time.steps, code) {
            return 1;
        }
        match self.goal {
            Goal::Steps(steps) => steps.saturating_sub(time.steps).max(1),
            Goal::Thread(wanted) if wanted == thread => 1,
            Goal::Anywhere => 1,
            _ => u64::MAX,
        }
    }

    /// Makes the next run end after a write to a watched page, unless single steps are better for now.
    fn trap_writes(&mut self, steps: u64, code: &CodeSpace) -> bool {
        /// A trap takes as long as this many single steps, so it is set no more often.
        const STEPS_PER_TRAP: u64 = 200;
        if self.last_trap.is_some_and(|last| steps.abs_diff(last) < STEPS_PER_TRAP) {
            return false;
        }
        self.last_trap = Some(steps);
        code.ends_at_changes.store(true, Relaxed);
        self.watches.iter().all(|watch| code.memory.watch_writes(pages(watch.address, watch.len as u64)))
    }

    pub fn at_instruction(&mut self, time: Time, thread: u32, cpu: &Cpu, memory: &Memory) -> Option<Reason> {
        if let Some(change) = self.changed_watch(memory) {
            return Some(change);
        }
        if time.steps < self.first.steps {
            return None;
        }
        if let Some(&number) = self.sites.get(&cpu.rip) {
            return Some(Reason::Breakpoint(number));
        }
        let arrived = match self.goal {
            Goal::Steps(steps) => time.steps >= steps,
            Goal::Thread(wanted) => thread == wanted,
            Goal::Return { thread: wanted, address, stack_pointer } => {
                (thread, cpu.rip) == (wanted, address) && cpu.stack_pointer() >= stack_pointer
            }
            Goal::Anywhere => return Some(Reason::Interrupted),
            Goal::End | Goal::NextStep | Goal::Phase(_) => false,
        };
        arrived.then_some(Reason::Arrived)
    }

    pub fn at_note(&mut self, time: Time, note: &Note, memory: &Memory) -> Option<Reason> {
        if let Some(change) = self.changed_watch(memory) {
            return Some(change);
        }
        if time.tick < self.first.tick {
            return None;
        }
        if let Some(breakpoint) = self.breakpoints.iter().find(|breakpoint| self.is_hit_by(breakpoint, note)) {
            return Some(Reason::Breakpoint(breakpoint.number));
        }
        match (note, self.goal) {
            (Note::End(_), _) => Some(Reason::End),
            (_, Goal::Anywhere) => Some(Reason::Interrupted),
            (Note::Step { .. }, Goal::NextStep) => Some(Reason::Arrived),
            (Note::Step { record, .. }, Goal::Phase(wanted)) => {
                matches!(**record, Record::Phase { name, .. } if name >= wanted).then_some(Reason::Arrived)
            }
            _ => None,
        }
    }

    fn is_hit_by(&self, breakpoint: &Breakpoint, note: &Note) -> bool {
        match (&breakpoint.trigger, note) {
            (Trigger::SystemCall(wanted), Note::SystemCall(name)) => {
                wanted.as_ref().is_none_or(|wanted| wanted == name)
            }
            (Trigger::Symbol { module: None, name: wanted }, Note::SystemCall(name)) => {
                wanted == name && self.unplaced.contains(&breakpoint.number)
            }
            (Trigger::Load(wanted), Note::Step { record, .. }) => match &**record {
                Record::ModuleMapped { module, .. } => wanted.as_ref().is_none_or(|name| names_module(name, module)),
                _ => false,
            },
            _ => false,
        }
    }

    /// Updates every watch, and reports the first that changed. Being unmapped, or mapped as zeros, is no change.
    fn changed_watch(&mut self, memory: &Memory) -> Option<Reason> {
        let mut first = None;
        for watch in &mut self.watches {
            let now = watch.read(memory, &mut self.scratch).then_some(&self.scratch);
            if now != watch.value.as_ref() {
                let (old, new) = (std::mem::replace(&mut watch.value, now.cloned()), now.cloned());
                let is_news = new.as_ref().is_some_and(|new| old.is_some() || new.iter().any(|&byte| byte != 0));
                let Watch { number, address, .. } = *watch;
                first = first.or(is_news.then_some(Reason::Watchpoint { number, address, old, new }));
            }
        }
        first
    }
}

/// The stop points that the debugger has set in one address space.
pub struct StopPoints {
    pub code: Arc<CodeSpace>,
    addresses: BTreeSet<u64>,
}

impl StopPoints {
    pub fn new(code: Arc<CodeSpace>) -> Self {
        Self { code, addresses: BTreeSet::new() }
    }

    pub fn set(&mut self, addresses: BTreeSet<u64>) {
        self.addresses.difference(&addresses).for_each(|&address| self.code.remove_stop_point(address));
        addresses.difference(&self.addresses).for_each(|&address| self.code.add_stop_point(address));
        self.addresses = addresses;
    }
}
