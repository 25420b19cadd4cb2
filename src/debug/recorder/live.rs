//! Writing the journal of the live process.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::cpu::{Cpu, Exit, Fault};
use crate::debug::journal::{Checkpoint, Content, Effect, Entry, Journal, Note, Registers, Scene, Threads};
use crate::debug::lookout::{Lookout, Reason, StopPoints};
use crate::machine::{Machine, Stop};
use crate::memory::{Layout, MapError, MemoryObserver};
use crate::symbols::Symbols;
use crate::trace::{Phase, Record};

/// The oldest history is dropped to stay within this.
const HISTORY_BYTES: u64 = 1 << 30;
/// The work between two checkpoints, in instructions. It is what going back may have to replay, and grows with what
/// a checkpoint costs, which is to save again every page that is being written.
const CHECKPOINT_SPACING: Range<u64> = 10_000_000..600_000_000;
const SPACING_PER_DIRTY_BYTE: u64 = 96;
const WORK_PER_ENTRY: u64 = 500;

thread_local! {
    /// Whether this host thread is executing guest instructions, whose writes a replay makes by itself.
    pub static EXECUTING: Cell<bool> = const { Cell::new(false) };
}

/// What the system has written since the last entry.
#[derive(Default)]
struct Writes(Mutex<Vec<Range<u64>>>);

impl MemoryObserver for Writes {
    fn before_host_write(&self, range: Range<u64>) {
        if EXECUTING.get() {
            return;
        }
        let mut ranges = self.0.lock();
        match ranges.last_mut() {
            Some(last) if range.start <= last.end && last.start <= range.end => {
                *last = last.start.min(range.start)..last.end.max(range.end);
            }
            _ => ranges.push(range),
        }
    }
}

pub struct Live {
    pub machine: Arc<Machine>,
    pub symbols: Arc<Symbols>,
    pub journal: Journal,
    /// As the journal leaves them.
    pub threads: Threads,
    /// `None` while the process is stopped.
    pub lookout: Option<Lookout>,
    /// Why it last stopped.
    pub reason: Reason,
    pub stop_points: StopPoints,
    /// Whether the last entry is a run that did not end in a trap, and so can be extended.
    run_is_open: bool,
    scene: Arc<Scene>,
    writes: Arc<Writes>,
}

impl Live {
    pub fn new(machine: &Arc<Machine>) -> Self {
        let writes = Arc::new(Writes::default());
        machine.memory.set_observer(writes.clone());
        let mut live = Self {
            machine: machine.clone(),
            symbols: Arc::new(Symbols::new(machine.world.files.clone())),
            journal: Journal::default(),
            threads: Threads::new(),
            lookout: None,
            reason: Reason::Beginning,
            stop_points: StopPoints::new(machine.code.clone()),
            scene: Arc::new(Scene { modules: Arc::new([]), threads: Vec::new(), phase: Phase::Load }),
            run_is_open: false,
            writes,
        };
        live.add_note(None, Note::Beginning);
        live
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.journal.last().and_then(Entry::note), Some(Note::End(_)))
    }

    /// Stops the process, if there is a reason.
    pub fn stop_for(&mut self, reason: Option<Reason>) {
        if let Some(reason) = reason {
            (self.lookout, self.reason) = (None, reason);
        }
    }

    /// Adds a note about the given thread, or the one that ran last, and stops there if the lookout says so.
    pub fn add_note(&mut self, thread: Option<(u32, &Cpu)>, note: Note) {
        if let Note::Step { record, .. } = &note
            && let Record::Phase { name, .. } = **record
        {
            Arc::make_mut(&mut self.scene).phase = name;
        }
        self.add(thread, Content::Note(note.clone()));
        let (time, memory) = (self.journal.frontier(), &self.machine.memory);
        let reason = self.lookout.as_mut().and_then(|lookout| lookout.at_note(time, &note, memory));
        self.stop_for(reason);
    }

    /// Makes the last entry a run of this thread from these registers.
    pub fn begin_run(&mut self, thread: u32, cpu: &Cpu) {
        self.add(Some((thread, cpu)), Content::Run { instructions: 0, faulted: false });
    }

    pub fn extend_run(&mut self, executed: u64, exit: Exit) {
        self.run_is_open = matches!(exit, Exit::Budget | Exit::StopPoint | Exit::Interrupted);
        let then_faulted = match exit {
            Exit::Fault(Fault::Breakpoint | Fault::Overflow | Fault::SingleStep) => executed == 0,
            exit => matches!(exit, Exit::Fault(_)),
        };
        if let Some(Entry { content: Content::Run { instructions, faulted }, .. }) = self.journal.last_mut() {
            (*instructions, *faulted) = (*instructions + executed, then_faulted);
        }
    }

    fn add(&mut self, thread: Option<(u32, &Cpu)>, content: Content) {
        if let Err(error) = self.try_add(thread, content) {
            self.machine.world.stop(Stop::Host(format!("cannot record the program's memory: {error}")));
        }
    }

    /// The entry is added even if this fails.
    fn try_add(&mut self, thread: Option<(u32, &Cpu)>, content: Content) -> Result<(), MapError> {
        let (effects, recorded) = match self.machine.memory.next_moment() {
            Ok(layouts) => (self.effects(layouts), Ok(())),
            Err(error) => (Box::default(), Err(error)),
        };
        let registers = thread.and_then(|(id, cpu)| match self.threads.get_mut(&id) {
            Some(known) => Registers::update(known, cpu),
            None => Some(Registers::All(Box::new(self.threads.entry(id).or_insert(cpu.clone()).clone()))),
        });
        let last_thread = self.journal.last().and_then(|last| last.thread);
        let thread = thread.map(|(id, _)| id).or(last_thread);
        self.update_scene(thread);
        if let Some(lookout) = &mut self.lookout {
            lookout.follow(&self.scene, &mut self.stop_points);
        }
        let (last, checkpoint) = (self.journal.last(), self.is_checkpoint_due());
        let is_run = matches!(content, Content::Run { .. });
        let was_open = std::mem::replace(&mut self.run_is_open, is_run);
        let goes_on = was_open && is_run && last.is_some_and(|last| Arc::ptr_eq(&last.scene, &self.scene));
        let nothing_new = thread == last_thread && effects.is_empty() && registers.is_none();
        if goes_on && nothing_new && !checkpoint {
            return recorded;
        }
        let (start, entry) = (last.map(Entry::end).unwrap_or_default(), self.journal.next_number());
        self.journal.push(Entry { start, thread, scene: self.scene.clone(), effects, registers, content });
        if checkpoint {
            let (layout, threads) = (self.machine.memory.checkpoint()?, self.threads.clone());
            self.journal.checkpoints.push_back(Checkpoint { entry, time: start, layout, threads });
            self.limit_history();
        }
        recorded
    }

    fn effects(&self, layouts: Vec<Layout>) -> Box<[Effect]> {
        let written = std::mem::take(&mut *self.writes.0.lock());
        let covers = |layout: &Layout, range: &Range<u64>| {
            layout.includes_contents() && layout.range.start <= range.start && range.end <= layout.range.end
        };
        let write = |range: Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            let len = self.machine.memory.peek(range.start, &mut bytes);
            bytes.truncate(len);
            Effect::Write { address: range.start, bytes: bytes.into() }
        };
        let writes = written.into_iter().filter(|range| !layouts.iter().any(|layout| covers(layout, range)));
        let writes: Vec<_> = writes.map(write).collect();
        layouts.into_iter().map(|layout| Effect::Layout(Box::new(layout))).chain(writes).collect()
    }

    fn update_scene(&mut self, current: Option<u32>) {
        let modules = self.machine.modules.read();
        if !modules.iter().map(Arc::as_ptr).eq(self.scene.modules.iter().map(Arc::as_ptr)) {
            Arc::make_mut(&mut self.scene).modules = modules.as_slice().into();
            modules.iter().for_each(|module| self.symbols.note_mapping(module, &self.machine.memory));
        }
        // The thread that ran last stays, so that there is one to look at when the program has ended.
        if self.threads.len() > 1 {
            let alive = self.machine.threads();
            self.threads.retain(|&id, _| Some(id) == current || alive.iter().any(|thread| thread.id() == id));
        }
        if !self.threads.keys().eq(&self.scene.threads) {
            Arc::make_mut(&mut self.scene).threads = self.threads.keys().copied().collect();
        }
    }

    fn is_checkpoint_due(&self) -> bool {
        let Some(last) = self.journal.checkpoints.back() else { return true };
        let entries = (self.journal.next_number() - last.entry) as u64;
        let work = self.journal.frontier().steps - last.time.steps + entries * WORK_PER_ENTRY;
        let dirty_bytes = || self.machine.memory.history_size().0;
        // Start-up is where people step the most, so there they stay close together.
        let longest = last.time.steps.min(CHECKPOINT_SPACING.end);
        work >= CHECKPOINT_SPACING.start && work >= (dirty_bytes() * SPACING_PER_DIRTY_BYTE).min(longest)
    }

    fn limit_history(&mut self) {
        let memory = &self.machine.memory;
        while self.journal.bytes() + memory.history_size().1 > HISTORY_BYTES
            && let Some(oldest) = self.journal.drop_oldest()
        {
            memory.forget_before(&oldest.layout);
        }
    }
}
