//! The debugger's presence in the live process: it records, and holds the guest's threads still when told to.

mod live;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};

use live::EXECUTING;
pub use live::Live;

use super::journal::Note;
use super::lookout::{Goal, Lookout, Reason};
use crate::cpu::{Cpu, Executor, Exit, reg};
use crate::machine::{Driver, Event, GuestThread, Machine, Observer, Stop};
use crate::memory::Memory;
use crate::symbols::disassemble;
use crate::trace::{Detail, Record, Tracker};

/// How often the front end is asked whether the user wants to break in.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LINUX_SYSTEM_CALL: u8 = 0x80;

enum State {
    Starting,
    /// The program was refused before it had an address space.
    Refused(Stop),
    Attached(Box<Live>),
    Detached,
}

type Guard<'a> = MutexGuard<'a, State>;

/// Follows the first process of a world; any other runs freely.
pub struct Recorder {
    state: Mutex<State>,
    changed: Condvar,
    tracker: Tracker,
    /// In the child of a fork there is no front end, and the lock must not be touched.
    forked: AtomicBool,
    this: Weak<Self>,
}

impl State {
    fn live(&mut self) -> Option<&mut Live> {
        if let Self::Attached(live) = self { Some(live) } else { None }
    }
}

/// The front end's side.
impl Recorder {
    pub fn new() -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            state: Mutex::new(State::Starting),
            changed: Condvar::new(),
            tracker: Tracker::new(Detail::Bindings),
            forked: AtomicBool::new(false),
            this: this.clone(),
        })
    }

    pub fn wait_for_beginning(&self) -> Result<(), Stop> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| matches!(state, State::Starting));
        if let State::Refused(stop) = &*state { Err(stop.clone()) } else { Ok(()) }
    }

    /// Only between the beginning and [`detach`](Self::detach).
    pub fn live(&self) -> MappedMutexGuard<'_, Live> {
        MutexGuard::map(self.state.lock(), |state| state.live().expect("the debugger is attached"))
    }

    /// Lets the process run until the lookout stops it, or `wants_to_stop` does.
    pub fn resume(&self, mut lookout: Lookout, wants_to_stop: &mut dyn FnMut() -> bool) -> Reason {
        /// How many polls to wait for an instruction to stop at, before concluding that every thread is waiting.
        const PATIENCE: u32 = 4;
        let mut polls_since_request = 0;
        lookout.forget_modules();
        let mut state = self.state.lock();
        let Some(live) = state.live() else { return Reason::End };
        live.lookout = Some(lookout);
        self.changed.notify_all();
        loop {
            let timed_out = self.changed.wait_for(&mut state, POLL_INTERVAL).timed_out();
            let requested =
                timed_out && (polls_since_request > 0 || MutexGuard::unlocked(&mut state, &mut *wants_to_stop));
            let Some(live) = state.live() else { return Reason::End };
            let Some(lookout) = &mut live.lookout else { return live.reason.clone() };
            if requested {
                (lookout.goal, polls_since_request) = (Goal::Anywhere, polls_since_request + 1);
            }
            if polls_since_request > PATIENCE {
                live.add_note(None, Note::Waiting);
                return live.reason.clone();
            }
        }
    }

    /// Lets the process go on by itself.
    pub fn detach(&self) {
        if let State::Attached(mut live) = std::mem::replace(&mut *self.state.lock(), State::Detached) {
            live.stop_points.set([].into());
            // If the pages stay armed, the page-fault handler still lets every write through.
            let _ = live.machine.memory.end_history();
        }
        self.changed.notify_all();
    }
}

/// The guest's side.
impl Recorder {
    pub fn is_in_forked_child(&self) -> bool {
        self.forked.load(Relaxed)
    }

    pub fn finish(&self, stop: &Stop) {
        let mut state = self.running();
        match &mut *state {
            State::Starting => *state = State::Refused(stop.clone()),
            State::Attached(live) => {
                live.add_note(None, Note::End(Arc::new(stop.clone())));
                live.stop_for(live.lookout.is_some().then_some(Reason::End));
            }
            State::Refused(_) | State::Detached => {}
        }
        self.changed.notify_all();
    }

    fn follows(&self, machine: &Machine) -> bool {
        machine.number == 0 && !self.is_in_forked_child()
    }

    fn running(&self) -> Guard<'_> {
        let mut state = self.state.lock();
        self.hold(&mut state);
        state
    }

    /// Waits for as long as the process is stopped.
    fn hold(&self, state: &mut Guard) {
        let is_stopped =
            |state: &mut State| state.live().is_some_and(|live| live.lookout.is_none() && !live.has_ended());
        if is_stopped(state) {
            self.changed.notify_all();
            self.changed.wait_while(state, is_stopped);
        }
    }

    fn note(&self, thread: Option<(u32, &Cpu)>, note: Note) {
        let state = &mut self.running();
        if let Some(live) = state.live().filter(|live| !live.has_ended()) {
            live.add_note(thread, note);
        }
        self.hold(state);
    }

    fn note_steps(&self, thread: Option<(u32, &Cpu)>, records: Vec<Record>) {
        for record in records {
            self.note(thread, Note::Step { record: Arc::new(record), at_instruction: thread.is_some() });
        }
    }

    /// Executes instructions up to the count `until`. Only a `single` one may be at a stop point.
    fn execute(&self, thread: u32, executor: &mut Executor, cpu: &mut Cpu, until: u64, single: bool) -> Exit {
        let mut state = self.running();
        loop {
            let Some(live) = state.live().filter(|live| !live.has_ended()) else {
                drop(state);
                return if single { executor.step(cpu).unwrap_or(Exit::Budget) } else { executor.run(cpu, until) };
            };
            live.begin_run(thread, cpu);
            EXECUTING.set(true);
            let exit = run_watched(live, thread, executor, cpu, until, single);
            EXECUTING.set(false);
            live.threads.entry(thread).and_modify(|known| known.clone_from(cpu));
            if let Some(exit) = exit {
                if let Some(name) = system_call_name(exit, cpu) {
                    live.add_note(None, Note::SystemCall(name));
                    self.hold(&mut state);
                }
                return exit;
            }
            self.hold(&mut state);
            // The user may have changed them.
            state.live().and_then(|live| live.threads.get(&thread)).inspect(|&changed| cpu.clone_from(changed));
        }
    }
}

/// Returns `None` if the lookout has stopped the process.
fn run_watched(
    live: &mut Live,
    thread: u32,
    executor: &mut Executor,
    cpu: &mut Cpu,
    until: u64,
    single: bool,
) -> Option<Exit> {
    // Stepping does not look for an interrupt, so the first instruction is run.
    let mut may_step = false;
    while cpu.instructions < until {
        // The tracker hears of a stop point first, so that its notes come before the instruction.
        if !single && live.machine.code.is_stop_point(cpu.rip) {
            return Some(Exit::StopPoint);
        }
        let (time, before, memory) = (live.journal.frontier(), cpu.instructions, &*live.machine.memory);
        let lookout = live.lookout.as_mut()?;
        if let Some(reason) = lookout.at_instruction(time, thread, cpu, memory) {
            live.stop_for(Some(reason));
            return None;
        }
        let allowance = lookout.allowance(time, thread, &live.machine.code).min(until - before);
        let exit = if single || may_step && allowance == 1 {
            executor.step(cpu).unwrap_or(Exit::Budget)
        } else {
            match executor.run(cpu, before + allowance) {
                // A replay cannot stop midway through a `rep`. The interrupt stays raised meanwhile.
                Exit::Interrupted if is_at_string_instruction(memory, cpu) => {
                    executor.step(cpu).unwrap_or(Exit::Budget)
                }
                exit => exit,
            }
        };
        live.extend_run(cpu.instructions - before, exit);
        if exit != Exit::Budget {
            return Some(exit);
        }
        may_step = true;
    }
    Some(Exit::Budget)
}

fn is_at_string_instruction(memory: &Memory, cpu: &Cpu) -> bool {
    disassemble(memory, cpu.rip).is_some_and(|instruction| instruction.is_string_instruction())
}

fn system_call_name(exit: Exit, cpu: &Cpu) -> Option<&'static str> {
    let number = cpu.gpr[reg::RAX] as u32 as usize;
    match exit {
        Exit::SystemCall => syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
        Exit::SoftwareInterrupt(LINUX_SYSTEM_CALL) => syscalls::x86::Sysno::new(number).map(|call| call.name()),
        _ => None,
    }
}

impl Observer for Recorder {
    fn machine_created(&self, machine: &Arc<Machine>) {
        if self.follows(machine) {
            let state = &mut self.state.lock();
            **state = State::Attached(Box::new(Live::new(machine)));
            self.hold(state);
        }
    }

    fn event(&self, machine: &Machine, event: &Event) {
        if self.follows(machine) {
            self.note_steps(None, self.tracker.event(machine, event));
        }
    }

    fn wants_call(&self, name: &str) -> bool {
        Tracker::wants_call(name)
    }

    fn paused(&self, thread: &mut GuestThread) {
        if self.follows(&thread.machine) {
            let records = self.tracker.paused(thread);
            self.note_steps(Some((thread.handle.id(), &thread.cpu)), records);
        }
    }

    fn driver(&self, machine: &Machine) -> Option<Arc<dyn Driver>> {
        self.this.upgrade().filter(|_| self.follows(machine)).map(|this| this as _)
    }
}

impl Driver for Recorder {
    fn run(&self, thread: u32, executor: &mut Executor, cpu: &mut Cpu, until: u64) -> Exit {
        self.execute(thread, executor, cpu, until, false)
    }

    fn step(&self, thread: u32, executor: &mut Executor, cpu: &mut Cpu) -> Option<Exit> {
        Some(self.execute(thread, executor, cpu, cpu.instructions + 1, true)).filter(|&exit| exit != Exit::Budget)
    }

    fn forked(&self) {
        self.forked.store(true, Relaxed);
        // Nothing collects the system's writes here.
        EXECUTING.set(true);
    }
}
