//! A guest process under the control of a Rust program: pausing it, looking inside, hooking and calling it.
//!
//! The guest runs on host threads of its own. A controller observes them, runs the [`Hooks`], and
//! when a thread reaches the goal that [`Process`] set, hands its registers over and waits to get them back.

mod controller;
mod convention;
mod guest;
mod hooks;

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use controller::{Controller, Goal, Notice};
pub use guest::Guest;
pub use hooks::{Action, Hooks};

use crate::cpu::Cpu;
use crate::machine::{Stop, World};
use crate::process::{Capture, Output, Program};
use crate::trace::Phase;

/// A loaded program that is paused whenever none of these methods is running. It dereferences to the paused
/// [`Guest`]. Dropping it ends the program.
///
/// Only the thread that reached the goal is paused. In a deterministic process the others wait for it; otherwise they
/// go on. A method that lets the guest run fails with the [`Stop`] if the process ends first.
pub struct Process {
    guest: Guest,
    capture: Capture,
    link: Link,
}

/// This side of the conversation with the guest's threads.
struct Link {
    controller: Arc<Controller>,
    world: Arc<World>,
    notices: Receiver<Notice>,
    /// `None` once the process has ended.
    resume: Option<Sender<(Cpu, Option<Goal>)>>,
    stop: Option<Stop>,
    runner: Option<JoinHandle<()>>,
}

impl Process {
    /// Loads a program, and pauses it before its first instruction. Its streams are captured as by
    /// [`Program::output`].
    pub fn start(program: &Program, hooks: Hooks) -> Result<Self, Stop> {
        Self::launch(program.clone(), hooks, Goal::FirstInstruction)
    }

    /// Loads a Windows DLL into an otherwise empty process and initializes it, ready for [`call`](Self::call).
    /// [`finish`](Self::finish) detaches it.
    pub fn load_library(dll: &Program, hooks: Hooks) -> Result<Self, Stop> {
        let mut program = dll.clone();
        program.settings.program_is_dll = true;
        Self::launch(program, hooks, Goal::EntryPoint)
    }

    fn launch(mut program: Program, hooks: Hooks, goal: Goal) -> Result<Self, Stop> {
        let host = |error: io::Error| Stop::Host(format!("cannot start the process: {error}"));
        let capture = Capture::attach(&mut program).map_err(host)?;
        let ((notify, notices), (resume, resumptions)) = (channel(), channel());
        let controller = Arc::new(Controller::new(hooks, goal, notify.clone(), resumptions));
        program.observer = Some(controller.clone());
        program.settings.count_instructions = true;
        let prepared = program.prepare()?;
        if program.settings.program_is_dll && !prepared.is_windows {
            return Err(Stop::Unsupported(format!("{} is not a Windows DLL", program.path.display())));
        }
        let world = prepared.world.clone();
        let run = move || drop(notify.send(Notice::Ended(prepared.run())));
        let runner = Some(std::thread::Builder::new().spawn(run).map_err(host)?);
        let mut link = Link { controller, world, notices, resume: Some(resume), stop: None, runner };
        Ok(Self { guest: link.wait()?, capture, link })
    }

    /// Executes one instruction of the paused thread. A built-in function or a system call counts as one.
    pub fn step(&mut self) -> Result<(), Stop> {
        self.run_until(Some(Goal::Step { thread: self.guest.thread, from: self.guest.cpu.instructions }))
    }

    /// Runs until the process is in this phase, or in a later one if it has no such phase.
    pub fn run_to_phase(&mut self, phase: Phase) -> Result<(), Stop> {
        if self.phase() >= phase { Ok(()) } else { self.run_until(Some(Goal::Phase(phase))) }
    }

    /// Runs until a thread is next about to execute the instruction at `address`.
    pub fn run_to_address(&mut self, address: u64) -> Result<(), Stop> {
        self.link.controller.watch(&self.guest.machine, address);
        self.run_until(Some(Goal::Address(address)))
    }

    /// Runs the program to its end.
    pub fn finish(mut self) -> io::Result<Output> {
        loop {
            if let Err(stop) = self.run_until(None) {
                return self.capture.finish(stop);
            }
        }
    }

    /// Calls a function on the paused thread with integer or pointer arguments, in the C convention of its system.
    /// `stdcall` works too. Returns the accumulator, and leaves the registers as they were.
    pub fn call(&mut self, function: u64, arguments: &[u64]) -> Result<u64, Stop> {
        let saved = self.guest.cpu.clone();
        let stack_pointer = self.guest.enter(function, arguments).map_err(|fault| {
            self.guest.cpu = saved.clone();
            Stop::Host(format!("cannot put the arguments on the guest's stack: {fault}"))
        })?;
        self.link.controller.watch(&self.guest.machine, saved.rip);
        self.run_until(Some(Goal::Return { thread: self.guest.thread, address: saved.rip, stack_pointer }))?;
        let result = self.guest.result();
        self.guest.cpu = Cpu { instructions: self.guest.cpu.instructions, ..saved };
        Ok(result)
    }

    /// Runs `hook` whenever a thread is about to execute the instruction at `address`.
    pub fn hook_address(&mut self, address: u64, hook: impl Fn(&mut Guest) -> Action + Send + Sync + 'static) {
        self.link.controller.hook(&self.guest.machine, address, Arc::new(hook));
    }

    /// The address of an export or a symbol, from the first loaded module that has it.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        let modules = self.guest.modules();
        modules.iter().find_map(|module| self.link.controller.find(&self.guest.machine, module, name))
    }

    /// How far the process has come in its life.
    pub fn phase(&self) -> Phase {
        self.link.controller.phase(&self.guest.machine)
    }

    /// What has reached standard output so far. The guest's C runtime may still hold more.
    pub fn stdout(&self) -> io::Result<Vec<u8>> {
        self.capture.stdout()
    }

    fn run_until(&mut self, goal: Option<Goal>) -> Result<(), Stop> {
        if let Some(resume) = &self.link.resume {
            // If nobody is listening, the notice that says why is on its way.
            let _ = resume.send((self.guest.cpu.clone(), goal));
        }
        self.guest = self.link.wait()?;
        Ok(())
    }
}

impl Link {
    fn wait(&mut self) -> Result<Guest, Stop> {
        if let Some(stop) = &self.stop {
            return Err(stop.clone());
        }
        let stop = match self.notices.recv() {
            Ok(Notice::Paused(guest)) => return Ok(*guest),
            Ok(Notice::Ended(stop)) => stop,
            Err(_) => Stop::Cancelled,
        };
        self.resume = None;
        Err(self.stop.insert(stop).clone())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.world.stop(Stop::Cancelled);
        self.resume = None;
        // A panic there has been printed already.
        let _ = self.runner.take().map(JoinHandle::join);
    }
}

impl Deref for Process {
    type Target = Guest;

    fn deref(&self) -> &Guest {
        &self.guest
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Guest {
        &mut self.guest
    }
}
