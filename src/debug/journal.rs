//! The record of a run: everything that the guest's own instructions do not determine.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::cpu::Cpu;
use crate::machine::{Module, Stop};
use crate::memory::Layout;
use crate::trace::{Phase, Record};

/// A place in the run, just before something happens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Time {
    /// The steps and notes before it.
    pub tick: u64,
    /// The instructions before it, in all threads. One that faulted counts too.
    pub steps: u64,
}

impl Time {
    pub(super) fn after_steps(self, steps: u64) -> Self {
        Self { tick: self.tick + steps, steps: self.steps + steps }
    }
}

/// A place to stop that is not an instruction. What it describes has just been done.
#[derive(Clone, Debug)]
pub enum Note {
    /// The address space exists, and is empty.
    Beginning,
    /// A step of loading, start-up or exit. With `at_instruction`, it is about the instruction that is next.
    Step {
        record: Arc<Record>,
        at_instruction: bool,
    },
    /// The instruction has run, and the system has not acted yet.
    SystemCall(&'static str),
    /// The user broke in while every thread was waiting.
    Waiting,
    End(Arc<Stop>),
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Beginning => f.write_str("Nothing is loaded yet."),
            Self::Step { record, .. } => record.fmt(f),
            Self::SystemCall(name) => write!(f, "system call {name}"),
            Self::Waiting => f.write_str("The program is waiting in a call to the system."),
            Self::End(stop) => match &**stop {
                Stop::Exited(_) => write!(f, "The program {stop}."),
                _ => write!(f, "The program stopped: {stop}"),
            },
        }
    }
}

/// What changes seldom, shared by the entries between changes.
#[derive(Clone)]
pub struct Scene {
    pub modules: Arc<[Arc<Module>]>,
    /// Those that have not ended.
    pub threads: Vec<u32>,
    pub phase: Phase,
}

/// Something that the system did to memory.
pub enum Effect {
    Layout(Box<Layout>),
    Write { address: u64, bytes: Box<[u8]> },
}

/// How a thread's registers differ from where its last instruction left them.
pub enum Registers {
    /// The flags are always given, since the engines may differ in those that are undefined.
    Few {
        rip: u64,
        rflags: u64,
        gpr: SmallVec<[(u8, u64); 2]>,
    },
    All(Box<Cpu>),
}

impl Registers {
    /// Makes `old` equal to `new`, and returns the difference if there was any.
    pub fn update(old: &mut Cpu, new: &Cpu) -> Option<Self> {
        if old == new {
            return None;
        }
        let gpr = (0..).zip(new.gpr).filter(|&(index, value)| old.gpr[usize::from(index)] != value).collect();
        let few = Self::Few { rip: new.rip, rflags: new.rflags, gpr };
        few.apply(old);
        if old == new {
            return Some(few);
        }
        old.clone_from(new);
        Some(Self::All(Box::new(new.clone())))
    }

    pub fn apply(&self, cpu: &mut Cpu) {
        match self {
            Self::Few { rip, rflags, gpr } => {
                (cpu.rip, cpu.rflags) = (*rip, *rflags);
                gpr.iter().for_each(|&(index, value)| cpu.gpr[usize::from(index)] = value);
            }
            Self::All(all) => cpu.clone_from(all),
        }
    }
}

pub enum Content {
    /// The thread executed this many instructions, and then perhaps tried one that faulted.
    Run {
        instructions: u64,
        faulted: bool,
    },
    Note(Note),
}

/// First the effects and the registers apply, then the content happens.
pub struct Entry {
    pub start: Time,
    pub thread: Option<u32>,
    pub scene: Arc<Scene>,
    pub effects: Box<[Effect]>,
    pub registers: Option<Registers>,
    pub content: Content,
}

impl Entry {
    pub fn end(&self) -> Time {
        match self.content {
            Content::Run { instructions, faulted } => self.start.after_steps(instructions + u64::from(faulted)),
            Content::Note(_) => Time { tick: self.start.tick + 1, ..self.start },
        }
    }

    pub fn note(&self) -> Option<&Note> {
        match &self.content {
            Content::Note(note) => Some(note),
            Content::Run { .. } => None,
        }
    }

    fn size(&self) -> u64 {
        let effect = |effect: &Effect| match effect {
            Effect::Layout(_) => 4 * size_of::<Layout>(),
            Effect::Write { bytes, .. } => size_of::<Effect>() + bytes.len(),
        };
        let registers = if let Some(Registers::All(_)) = self.registers { size_of::<Cpu>() } else { 0 };
        (size_of::<Self>() + registers + self.effects.iter().map(effect).sum::<usize>()) as u64
    }
}

/// The registers of each thread that has run, by its id.
pub type Threads = BTreeMap<u32, Cpu>;

/// Everything as it was once an entry's effects and registers had applied.
pub struct Checkpoint {
    pub entry: usize,
    pub time: Time,
    pub layout: Layout,
    pub threads: Threads,
}

/// Entries keep their numbers when the oldest are dropped.
#[derive(Default)]
pub struct Journal {
    entries: VecDeque<Entry>,
    dropped: usize,
    bytes: u64,
    pub checkpoints: VecDeque<Checkpoint>,
    /// The record of each [`Note::Step`], with its tick. These are never dropped.
    pub story: Vec<(u64, Arc<Record>)>,
}

impl Journal {
    pub fn push(&mut self, entry: Entry) {
        if let Some(Note::Step { record, .. }) = entry.note() {
            self.story.push((entry.start.tick, record.clone()));
        }
        self.bytes += entry.size();
        self.entries.push_back(entry);
    }

    /// The number that the next entry will get.
    pub fn next_number(&self) -> usize {
        self.dropped + self.entries.len()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn entry(&self, number: usize) -> &Entry {
        &self.entries[number - self.dropped]
    }

    pub fn last(&self) -> Option<&Entry> {
        self.entries.back()
    }

    pub fn last_mut(&mut self) -> Option<&mut Entry> {
        self.entries.back_mut()
    }

    /// The earliest place that can be gone back to.
    pub fn beginning(&self) -> Time {
        self.entries.front().map_or_else(Time::default, |entry| entry.start)
    }

    /// Where the live process is.
    pub fn frontier(&self) -> Time {
        self.last().map_or_else(Time::default, |entry| if entry.note().is_some() { entry.start } else { entry.end() })
    }

    pub fn entry_at(&self, tick: u64) -> &Entry {
        &self.entries[self.entries.partition_point(|entry| entry.start.tick <= tick).saturating_sub(1)]
    }

    /// The tick just before a step, unless the journal no longer has it.
    pub fn tick_of_step(&self, steps: u64) -> Option<u64> {
        let entry = &self.entries[self.entries.partition_point(|entry| entry.start.steps <= steps).checked_sub(1)?];
        Some(entry.start.tick + (steps - entry.start.steps))
    }

    /// The tick just before the last step that a thread took before `tick`.
    pub fn last_step_of(&self, thread: u32, tick: u64) -> Option<u64> {
        let earlier = self.entries.range(..self.entries.partition_point(|entry| entry.start.tick < tick));
        let mut runs = earlier.filter(|entry| entry.thread == Some(thread) && entry.end().steps > entry.start.steps);
        runs.next_back().map(|entry| entry.end().tick.min(tick) - 1)
    }

    /// The last checkpoint at or before a tick, or else the first.
    pub fn checkpoint_for(&self, tick: u64) -> &Checkpoint {
        &self.checkpoints[self.checkpoints.partition_point(|checkpoint| checkpoint.time.tick <= tick).saturating_sub(1)]
    }

    /// Drops everything before the second checkpoint, and returns that.
    pub fn drop_oldest(&mut self) -> Option<&Checkpoint> {
        let first_kept = self.checkpoints.get(1)?.entry;
        self.bytes -= self.entries.drain(..first_kept - self.dropped).map(|entry| entry.size()).sum::<u64>();
        self.dropped = first_kept;
        self.checkpoints.pop_front();
        self.checkpoints.front()
    }
}
