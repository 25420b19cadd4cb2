//! Running a case in one of premain's engines.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use premain::cpu::interpreter::Interpreter;
use premain::cpu::{CodeSpace, Cpu, Exit, Fault};
use premain::memory::{Backing, Memory, Origin, PAGE_SIZE, Place, Protection, RegionKind, Width};

use crate::state::{CODE, DATA, Outcome, Page, READ_ONLY, State, Trap};

pub struct Guest {
    pub name: &'static str,
    pub code: Arc<CodeSpace>,
    /// Whether the engine counts instructions.
    pub counts: bool,
    pub executor: Interpreter,
}

impl Guest {
    pub fn all(width: Width) -> Vec<Self> {
        let memory = Arc::new(Memory::new(width, u64::MAX, None).unwrap());
        let code = Arc::new(CodeSpace::new(memory, false));
        let guest = Self { name: "interpreter", counts: true, executor: Interpreter::new(code.clone()), code };
        guest.map(CODE, Protection::READ_EXECUTE);
        guest.map(READ_ONLY, Protection::READ);
        guest.map(DATA, Protection::READ_WRITE);
        vec![guest]
    }

    pub fn another_thread(&self) -> Self {
        Self { code: self.code.clone(), executor: Interpreter::new(self.code.clone()), ..*self }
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
        self.executor.run(cpu, until, &AtomicBool::new(false))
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
