//! The past: a second address space that runs the guest's instructions again, with the journal for a system.

use std::sync::Arc;

use super::Error;
use super::journal::{Content, Effect, Entry, Journal, Threads, Time};
use super::lookout::{Lookout, Reason, StopPoints};
use crate::cpu::{CodeSpace, Cpu, Engine, Executor, Exit};
use crate::host::Interrupt;
use crate::machine::Machine;
use crate::memory::Memory;

pub struct Replay {
    pub memory: Arc<Memory>,
    pub threads: Threads,
    pub time: Time,
    /// The entry that `time` is in, whose effects have applied. `None` until a checkpoint is restored.
    entry: Option<usize>,
    original: Arc<Memory>,
    stop_points: StopPoints,
    executor: Executor,
}

impl Replay {
    pub fn new(machine: &Machine) -> Result<Self, Error> {
        let failed = |error: std::io::Error| Error::Replay(error.to_string());
        let original = machine.memory.clone();
        let memory = Arc::new(Memory::new(original.width(), original.user_range().end, None).map_err(failed)?);
        let code = Arc::new(CodeSpace::new(memory.clone(), true));
        let engine = Engine::new(code.clone(), machine.world.settings.engine, true).map_err(failed)?;
        let interrupt = Arc::new(Interrupt::default());
        interrupt.attach();
        let (executor, stop_points) = (engine.executor(interrupt), StopPoints::new(code));
        Ok(Self {
            memory,
            threads: Threads::new(),
            time: Time::default(),
            entry: None,
            original,
            stop_points,
            executor,
        })
    }

    /// Goes to a tick, from where it is if that is on the way and otherwise from the nearest checkpoint.
    pub fn seek(&mut self, journal: &Journal, tick: u64) -> Result<(), Error> {
        let checkpoint = journal.checkpoint_for(tick);
        if self.entry.is_none_or(|entry| entry < checkpoint.entry || self.time.tick > tick) {
            self.entry = None;
            self.memory.imitate(&self.original, &checkpoint.layout)?;
            (self.entry, self.time) = (Some(checkpoint.entry), checkpoint.time);
            self.threads.clone_from(&checkpoint.threads);
        }
        self.stop_points.set([].into());
        self.advance(journal, tick, None).map(drop)
    }

    /// Goes forwards to the first place after this one where the lookout stops, or else to the tick `limit`.
    pub fn advance(
        &mut self,
        journal: &Journal,
        limit: u64,
        mut lookout: Option<&mut Lookout>,
    ) -> Result<Option<Reason>, Error> {
        let origin = self.time.tick;
        let Some(mut number) = self.entry.take() else { return Err(Error::Replay("no checkpoint".into())) };
        let reason = loop {
            while number + 1 < journal.next_number() && journal.entry(number).end() == self.time {
                number += 1;
                self.apply(journal.entry(number))?;
            }
            let entry = journal.entry(number);
            if let Some(lookout) = lookout.as_deref_mut() {
                lookout.follow(&entry.scene, &mut self.stop_points);
                if let Some(reason) = (self.time.tick > origin).then(|| self.ask(lookout, entry)).flatten() {
                    break Some(reason);
                }
            }
            if self.time.tick >= limit {
                break None;
            }
            match (&entry.content, entry.thread) {
                (&Content::Run { instructions, .. }, Some(thread)) => {
                    let code = &self.stop_points.code;
                    let allowance = lookout.as_mut().map_or(u64::MAX, |it| it.allowance(self.time, thread, code));
                    let left = instructions - (self.time.steps - entry.start.steps);
                    self.execute(thread, left, allowance.min(limit - self.time.tick))?;
                }
                _ => self.time.tick += 1,
            }
        };
        self.entry = Some(number);
        Ok(reason)
    }

    fn ask(&self, lookout: &mut Lookout, entry: &Entry) -> Option<Reason> {
        match entry.note() {
            Some(note) => lookout.at_note(self.time, note, &self.memory),
            None => lookout.at_instruction(self.time, entry.thread?, self.threads.get(&entry.thread?)?, &self.memory),
        }
    }

    fn apply(&mut self, entry: &Entry) -> Result<(), Error> {
        for effect in &entry.effects {
            match effect {
                Effect::Layout(layout) => self.memory.imitate(&self.original, layout)?,
                Effect::Write { address, bytes } => {
                    self.memory.patch(*address, bytes).map_err(|fault| Error::Replay(fault.to_string()))?;
                }
            }
        }
        if let (Some(thread), Some(registers)) = (entry.thread, &entry.registers) {
            registers.apply(self.threads.entry(thread).or_insert_with(|| Cpu::new(self.memory.width())));
        }
        if self.threads.len() != entry.scene.threads.len() {
            self.threads.retain(|id, _| entry.scene.threads.contains(id));
        }
        Ok(())
    }

    /// Takes at most `allowance` steps of a run that has `left` instructions to go. With none left, the step is the
    /// one that faulted, which may have done part of its work.
    fn execute(&mut self, thread: u32, left: u64, allowance: u64) -> Result<(), Error> {
        let Some(cpu) = self.threads.get_mut(&thread) else { return Err(Error::Replay("a thread is missing".into())) };
        let (before, steps) = (cpu.instructions, allowance.min(left));
        let exit = if steps <= 1 || self.stop_points.code.is_stop_point(cpu.rip) {
            self.executor.step(cpu).unwrap_or(Exit::Budget)
        } else {
            self.executor.run(cpu, before + steps)
        };
        let executed = cpu.instructions - before;
        let as_recorded = match exit {
            Exit::Budget | Exit::StopPoint => left > 0,
            _ => executed == left,
        };
        if !as_recorded {
            return Err(Error::Replay(format!("the program took another path, to {:#x}", cpu.rip)));
        }
        self.time = self.time.after_steps(executed.max(1));
        Ok(())
    }
}
