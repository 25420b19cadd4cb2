//! Choosing between the two engines.

use std::io;
use std::sync::Arc;

use super::interpreter::Interpreter;
use super::translator::{Dispatcher, Translator, host_is_supported};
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
    translator: Option<Arc<Translator>>,
}

impl Engine {
    /// With `counting`, `Cpu::instructions` is exact and `run` stops exactly at its limit.
    pub fn new(code: Arc<CodeSpace>, kind: EngineKind, counting: bool) -> io::Result<Self> {
        let translator = match (kind, host_is_supported()) {
            (EngineKind::Interpret, _) | (EngineKind::Auto, false) => None,
            (EngineKind::Translate, false) => return Err(io::Error::other("the translator needs AVX2 and BMI2")),
            (_, true) => Some(Arc::new(Translator::new(code.clone(), counting)?)),
        };
        Ok(Self { code, translator })
    }

    /// How many traces have been translated.
    pub fn traces(&self) -> u64 {
        self.translator.as_ref().map_or(0, |translator| translator.traces.load(std::sync::atomic::Ordering::Relaxed))
    }

    /// For the calling thread, to which `interrupt` is attached.
    pub fn executor(&self, interrupt: Arc<Interrupt>) -> Executor {
        // A thread for which the host has no more mappings can still run, slowly.
        let dispatcher = self.translator.clone().and_then(|shared| Dispatcher::new(shared, interrupt.clone()).ok());
        Executor { dispatcher, interpreter: Interpreter::new(self.code.clone()), interrupt }
    }
}

/// One thread's engine.
pub struct Executor {
    dispatcher: Option<Dispatcher>,
    interpreter: Interpreter,
    interrupt: Arc<Interrupt>,
}

impl Executor {
    /// Executes until `cpu.instructions` reaches `until`, or something else ends the run.
    #[inline(always)]
    pub fn run(&mut self, cpu: &mut Cpu, until: u64) -> Exit {
        match &mut self.dispatcher {
            Some(dispatcher) => dispatcher.run(cpu, until, &mut self.interpreter),
            None => self.interpreter.run(cpu, until, self.interrupt.flag()),
        }
    }

    /// Executes one instruction, even at a stop point.
    pub fn step(&mut self, cpu: &mut Cpu) -> Option<Exit> {
        self.interpreter.step(cpu)
    }

    /// For the child of a fork.
    pub fn forget_other_threads(&mut self) {
        self.dispatcher.iter().for_each(Dispatcher::forget_other_threads);
    }
}
