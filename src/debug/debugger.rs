//! The core that every front end drives: moving through a run, forwards and backwards.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use super::journal::{Journal, Note, Time};
use super::lookout::{Goal, Lookout, Reason};
use super::recorder::{POLL_INTERVAL, Recorder};
use super::replay::Replay;
use super::{Breakpoint, Error, Trigger, View, refuse};
use crate::cpu::Cpu;
use crate::machine::{Stop, World};
use crate::process::Program;
use crate::symbols::Symbols;
use crate::trace::Record;

/// The ticks of a replay between two looks at the clock.
const REPLAY_SLICE: u64 = 1 << 20;

pub struct Debugger {
    pub world: Arc<World>,
    pub symbols: Arc<Symbols>,
    pub is_windows: bool,
    /// Called now and then during a long move. It returns whether the user wants to break in.
    pub wants_to_stop: Box<dyn FnMut() -> bool>,
    view: View,
    breakpoints: Vec<Breakpoint>,
    breakpoints_made: u32,
    recorder: Arc<Recorder>,
    replay: Option<Replay>,
    guest: Option<JoinHandle<Stop>>,
    last_poll: Instant,
}

impl Debugger {
    /// Starts a program deterministically, and stops before the loader's first step. `confine` runs first on the
    /// guest's host thread, where it can take away access that the front end still needs.
    pub fn start(program: &Program, confine: fn(&World)) -> Result<Self, Stop> {
        let (recorder, mut program) = (Recorder::new(), program.clone());
        program.settings.deterministic = true;
        program.observer = Some(recorder.clone());
        let prepared = program.prepare()?;
        let (world, is_windows, observer) = (prepared.world.clone(), prepared.is_windows, recorder.clone());
        let run = move || {
            confine(&prepared.world);
            let stop = prepared.run();
            if observer.is_in_forked_child() {
                std::process::exit(stop.exit_status().into());
            }
            observer.finish(&stop);
            stop
        };
        let guest = std::thread::Builder::new().stack_size(8 << 20).spawn(run);
        let guest = guest.map_err(|error| Stop::Host(format!("cannot start a thread: {error}")))?;
        recorder.wait_for_beginning()?;
        let symbols = recorder.live().symbols.clone();
        Ok(Self {
            symbols,
            world,
            is_windows,
            wants_to_stop: Box::new(|| false),
            view: present(&recorder),
            breakpoints: Vec::new(),
            breakpoints_made: 0,
            recorder,
            replay: None,
            guest: Some(guest),
            last_poll: Instant::now(),
        })
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// The steps of loading, start-up and exit up to here.
    pub fn story(&self) -> Vec<Arc<Record>> {
        let live = self.recorder.live();
        let told = live.journal.story.iter().take_while(|&&(tick, _)| tick <= self.view.time.tick);
        told.map(|(_, record)| record.clone()).collect()
    }

    /// How the program ended, if the live process has got that far.
    pub fn outcome(&self) -> Option<Stop> {
        present(&self.recorder).end().cloned()
    }

    pub fn breakpoints(&self) -> &[Breakpoint] {
        &self.breakpoints
    }

    pub fn add_breakpoint(&mut self, trigger: Trigger) -> u32 {
        self.breakpoints_made += 1;
        self.breakpoints.push(Breakpoint { number: self.breakpoints_made, trigger });
        self.breakpoints_made
    }

    /// Says whether there was one with this number.
    pub fn remove_breakpoint(&mut self, number: u32) -> bool {
        self.breakpoints.extract_if(.., |breakpoint| breakpoint.number == number).count() > 0
    }

    /// The goal that is `count` instructions ahead, in whichever threads run.
    pub fn steps_ahead(&self, count: u64) -> Goal {
        Goal::Steps(self.next().steps.saturating_add(count).saturating_sub(1))
    }

    /// The first note and the first instruction after this place.
    fn next(&self) -> Time {
        let Time { tick, steps } = self.view.time;
        Time { tick: tick + 1, steps: steps + u64::from(self.view.is_at_instruction()) }
    }

    /// Goes forwards: through what is recorded, and then on with the live process.
    pub fn run(&mut self, goal: Goal) -> Result<Reason, Error> {
        if self.view.end().is_some() {
            return Ok(Reason::End);
        }
        let mut lookout = Lookout::new(goal, &self.breakpoints, &self.symbols, self.next(), &self.view.memory);
        if self.view.is_past {
            let frontier = self.recorder.live().journal.frontier().tick;
            let reason = self.search(frontier, &mut lookout);
            self.look_at_replay();
            if let Some(reason) = reason? {
                return Ok(reason);
            }
        }
        let reason = self.recorder.resume(lookout, &mut self.wants_to_stop);
        self.view = present(&self.recorder);
        Ok(reason)
    }

    /// Goes back `count` instructions, in whichever threads ran.
    pub fn step_back(&mut self, count: u64) -> Result<Reason, Error> {
        let steps = self.view.time.steps.checked_sub(count);
        self.go_back_to(|journal| journal.tick_of_step(steps?))
    }

    /// Goes back to before the last instruction that a thread executed.
    pub fn step_thread_back(&mut self, thread: u32) -> Result<Reason, Error> {
        let tick = self.view.time.tick;
        self.go_back_to(|journal| journal.last_step_of(thread, tick))
    }

    /// Goes back to the last place where going forwards would have stopped for a breakpoint.
    pub fn run_back(&mut self) -> Result<Reason, Error> {
        let now = self.view.time;
        let mut end = now.tick;
        while end > self.recorder.live().journal.beginning().tick {
            let start = self.recorder.live().journal.checkpoint_for(end - 1).time.tick;
            self.go_to(start)?;
            let mut lookout =
                Lookout::new(Goal::End, &self.breakpoints, &self.symbols, Time::default(), &self.view.memory);
            let mut last = None;
            while let Some(reason) = self.search(end, &mut lookout)? {
                if reason == Reason::Interrupted {
                    return self.go_to(end).map(|()| reason);
                }
                last = self.cause(&reason).filter(|&tick| tick < now.tick).map(|tick| (tick, reason)).or(last);
            }
            if let Some((tick, reason)) = last {
                return self.go_to(tick).map(|()| reason);
            }
            end = start;
        }
        self.go_to(end).map(|()| Reason::Beginning)
    }

    /// Where to show what the replay has just stopped for. A write is shown before the instruction or call that made
    /// it, but one of the loader's is shown at the step that describes it.
    fn cause(&self, reason: &Reason) -> Option<u64> {
        let (tick, live) = (self.replay.as_ref()?.time.tick, self.recorder.live());
        let by_loader = matches!(live.journal.entry_at(tick).note(), Some(Note::Step { at_instruction: false, .. }));
        Some(if matches!(reason, Reason::Watchpoint { .. }) && !by_loader { tick - 1 } else { tick })
    }

    fn go_back_to(&mut self, find: impl FnOnce(&Journal) -> Option<u64>) -> Result<Reason, Error> {
        let live = self.recorder.live();
        let beginning = (live.journal.beginning().tick, Reason::Beginning);
        let (tick, reason) = find(&live.journal).map_or(beginning, |tick| (tick, Reason::Arrived));
        drop(live);
        self.go_to(tick.min(self.view.time.tick)).map(|()| reason)
    }

    fn go_to(&mut self, tick: u64) -> Result<(), Error> {
        let live = self.recorder.live();
        let replay = match &mut self.replay {
            Some(replay) => replay,
            none => none.insert(Replay::new(&live.machine)?),
        };
        let result = replay.seek(&live.journal, tick);
        drop(live);
        self.replay.take_if(|_| result.is_err());
        self.look_at_replay();
        result
    }

    /// Replays up to the next stop, or to the tick `limit`. If that fails, the debugger is back in the present.
    fn search(&mut self, limit: u64, lookout: &mut Lookout) -> Result<Option<Reason>, Error> {
        while let Some(replay) = self.replay.as_mut().filter(|replay| replay.time.tick < limit) {
            let slice_end = limit.min(replay.time.tick + REPLAY_SLICE);
            let result = replay.advance(&self.recorder.live().journal, slice_end, Some(lookout));
            if result.is_err() {
                (self.replay, self.view) = (None, present(&self.recorder));
            }
            if let Some(reason) = result? {
                return Ok(Some(reason));
            }
            if self.is_asked_to_stop() {
                return Ok(Some(Reason::Interrupted));
            }
        }
        Ok(None)
    }

    /// Asks the front end, unless it has just been asked.
    pub fn is_asked_to_stop(&mut self) -> bool {
        if self.last_poll.elapsed() < POLL_INTERVAL {
            return false;
        }
        self.last_poll = Instant::now();
        (self.wants_to_stop)()
    }

    fn look_at_replay(&mut self) {
        let live = self.recorder.live();
        let past = self.replay.as_ref().filter(|replay| replay.time != live.journal.frontier()).map(|replay| {
            View::new(replay.time, true, live.journal.entry_at(replay.time.tick), &replay.memory, &replay.threads)
        });
        drop(live);
        self.view = past.unwrap_or_else(|| present(&self.recorder));
    }

    /// Changes the registers of the thread that runs next, or memory. The change becomes part of the record.
    pub fn change(&mut self, registers: Option<&Cpu>, memory: Option<(u64, &[u8])>) -> Result<(), Error> {
        if self.view.is_past || self.view.end().is_some() {
            return refuse("the past cannot be changed");
        }
        if self.view.note.is_some() && self.view.is_at_instruction() {
            let View { time, memory, .. } = &self.view;
            let lookout = Lookout::new(Goal::Steps(time.steps), &[], &self.symbols, *time, memory);
            self.recorder.resume(lookout, &mut || false);
            self.view = present(&self.recorder);
        }
        let (None, Some(thread), Some(cpu)) = (&self.view.note, self.view.thread, self.view.cpu()) else {
            return refuse("the system is at work here; `stepi` goes to an instruction, where changes are possible");
        };
        let written = memory.map_or(Ok(()), |(address, bytes)| self.view.memory.patch(address, bytes));
        self.recorder.live().begin_run(thread, registers.unwrap_or(cpu));
        self.view = present(&self.recorder);
        written.or_else(|fault| refuse(fault.to_string()))
    }

    /// Lets the live process run to its end by itself.
    pub fn detach(mut self) -> Stop {
        self.release()
    }

    fn release(&mut self) -> Stop {
        self.recorder.detach();
        self.guest.take().and_then(|guest| guest.join().ok()).unwrap_or(Stop::Cancelled)
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        self.world.stop(Stop::Cancelled);
        self.release();
    }
}

fn present(recorder: &Recorder) -> View {
    let live = recorder.live();
    let time = live.journal.frontier();
    View::new(time, false, live.journal.entry_at(time.tick), &live.machine.memory, &live.threads)
}
