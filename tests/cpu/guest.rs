//! Running a case in one of premain's engines.

use std::sync::Arc;

use premain::cpu::{CodeSpace, Cpu, Engine, EngineKind, Executor, Exit, Fault};
use premain::host::Interrupt;
use premain::memory::{Backing, Memory, Origin, PAGE_SIZE, Place, Protection, RegionKind, Width};

use crate::state::{CODE, DATA, Outcome, Page, READ_ONLY, State, Trap};

/// One thread in an address space of its own, or in that of another.
pub struct Guest {
    pub name: &'static str,
    /// Whether the engine counts instructions.
    pub counts: bool,
    pub code: Arc<CodeSpace>,
    pub interrupt: Arc<Interrupt>,
    engine: Arc<Engine>,
    executor: Executor,
}

impl Guest {
    /// One for each engine. A translator comes first, so that it gets the window at host address zero if that is free.
    pub fn all(width: Width) -> [Self; 3] {
        Self::in_mode(width, false)
    }

    pub fn in_mode(width: Width, deterministic: bool) -> [Self; 3] {
        let engines = [
            ("translator", EngineKind::Translate, false),
            ("counting translator", EngineKind::Translate, true),
            ("interpreter", EngineKind::Interpret, true),
        ];
        engines.map(|(name, kind, counts)| {
            let code = Arc::new(CodeSpace::new(Arc::new(Memory::new(width, u64::MAX, None).unwrap()), deterministic));
            let guest = Self::new(name, counts, &code, &Arc::new(Engine::new(code.clone(), kind, counts).unwrap()));
            guest.map(CODE, Protection::READ_EXECUTE);
            guest.map(READ_ONLY, Protection::READ);
            guest.map(DATA, Protection::READ_WRITE);
            guest
        })
    }

    fn new(name: &'static str, counts: bool, code: &Arc<CodeSpace>, engine: &Arc<Engine>) -> Self {
        let interrupt = Arc::new(Interrupt::default());
        interrupt.attach();
        let executor = engine.executor(interrupt.clone());
        Self { name, counts, code: code.clone(), interrupt, engine: engine.clone(), executor }
    }

    /// A function that makes another guest in the same address space, for the thread that calls it.
    pub fn sibling(&self) -> impl FnOnce() -> Self + Send {
        let Self { name, counts, code, engine, .. } = self;
        || Self::new(name, *counts, code, engine)
    }

    pub fn memory(&self) -> &Memory {
        &self.code.memory
    }

    pub fn map(&self, page: u64, protection: Protection) {
        let origin = Origin::new(RegionKind::Private, "");
        self.memory().map(Place::Over(page), PAGE_SIZE, protection, Backing::Zeros, origin).unwrap();
    }

    pub fn load(&self, code: &Page) {
        self.memory().patch(CODE, code).unwrap();
    }

    pub fn resume(&mut self, cpu: &mut Cpu, until: u64) -> Exit {
        self.executor.run(cpu, until)
    }

    pub fn run(&mut self, start: &State) -> Outcome {
        let mut state = start.clone();
        self.memory().write_bytes(DATA, &*state.data).unwrap();
        let exit = self.resume(&mut state.cpu, u64::MAX);
        self.memory().read_bytes(DATA, &mut *state.data).unwrap();
        Outcome { state, trap: trap(exit) }
    }
}

fn trap(exit: Exit) -> Trap {
    let Exit::Fault(fault) = exit else { panic!("a case ended with {exit:?}") };
    match fault {
        Fault::Page(page) => Trap::Page(page.address, page.access),
        Fault::Protection | Fault::Privileged => Trap::Protection,
        Fault::DivideByZero | Fault::DivideOverflow => Trap::Divide,
        Fault::InvalidOpcode => Trap::InvalidOpcode,
        Fault::Breakpoint => Trap::Breakpoint,
        Fault::SingleStep => Trap::Debug,
        Fault::Overflow => Trap::Overflow,
        Fault::BoundRange => Trap::BoundRange,
        Fault::X87 => Trap::X87,
        Fault::Simd => Trap::Simd,
    }
}
