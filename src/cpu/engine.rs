//! Choosing between the two engines.

use std::io;
use std::sync::Arc;

use super::interpreter::Interpreter;
use super::{CodeSpace, Cpu, Exit};
use crate::host::Interrupt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum EngineKind {
    /// The fastest that the host allows
    #[default]
    Auto,
    /// Run the guest's own instructions on the host processor
    Translate,
    /// Execute each instruction in software
    Interpret,
}

/// One process's engine.
pub struct Engine {
    code: Arc<CodeSpace>,
}

impl Engine {
    /// With `counting`, `Cpu::instructions` is exact and `run` stops exactly at its limit.
    pub fn new(code: Arc<CodeSpace>, _kind: EngineKind, _counting: bool) -> io::Result<Self> {
        Ok(Self { code })
    }

    /// For the calling thread, to which `interrupt` is attached.
    pub fn executor(&self, interrupt: Arc<Interrupt>) -> Executor {
        Executor { interpreter: Interpreter::new(self.code.clone()), interrupt }
    }
}

/// One thread's engine.
pub struct Executor {
    interpreter: Interpreter,
    interrupt: Arc<Interrupt>,
}

impl Executor {
    /// Executes until `cpu.instructions` reaches `until`, or something else ends the run.
    pub fn run(&mut self, cpu: &mut Cpu, until: u64) -> Exit {
        self.interpreter.run(cpu, until, self.interrupt.flag())
    }

    /// Executes one instruction, even at a stop point.
    pub fn step(&mut self, cpu: &mut Cpu) -> Option<Exit> {
        self.interpreter.step(cpu)
    }

    /// For the child of a fork.
    pub fn forget_other_threads(&mut self) {}
}
