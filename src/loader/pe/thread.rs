//! What a thread needs before its first instruction: a stack, a TEB, its static TLS, and registers that lead to them.

use super::arena::taken_away;
use super::layout::Teb;
use super::{Loader, Stack, create_stack, pe_of_module};
use crate::cpu::{Cpu, reg, segment};
use crate::loader::file::asks_too_much;
use crate::machine::{Event, LoadError};
use crate::memory::{MapError, PageFault, Ptr, Word, page_ceil};

/// The selector through which a 32-bit thread reaches its TEB on 64-bit Windows.
const TEB_SELECTOR: u16 = 0x53;
/// Exceptions masked, round to nearest, and 53 bits of precision where the hardware starts with 64.
const X87_CONTROL: u16 = 0x027f;
const ENGLISH_US: u32 = 0x409;
/// Programs read a little way above their first frame.
const STACK_SLACK: u64 = 0x100;

#[derive(Clone, Debug)]
pub struct ThreadEnvironment {
    pub teb: u64,
    pub stack: Stack,
    /// All but the instruction pointer.
    pub cpu: Cpu,
}

impl Loader {
    pub fn create_main_thread(&mut self, process: u32, id: u32) -> Result<ThreadEnvironment, LoadError> {
        let program = self.program().clone();
        let no_room = asks_too_much(&program.path, "the main thread's stack", pe_of_module(&program).optional_header());
        self.create_thread(process, id, 0).map_err(no_room)
    }

    /// A `stack_reserve` of zero means the size in the program's header.
    pub fn create_thread(&mut self, process: u32, id: u32, stack_reserve: u64) -> Result<ThreadEnvironment, MapError> {
        let machine = self.machine.clone();
        let width = machine.width();
        let reserve = if stack_reserve == 0 { pe_of_module(self.program()).stack_reserve } else { stack_reserve };
        let stack = create_stack(&machine, reserve)?;
        let teb = self.arena.allocate(&machine.memory, page_ceil(Teb::size(width)));
        let teb = Ptr::new(teb.inspect_err(|_| stack.release(&machine.memory))?);
        machine.emit(|| Event::ThreadEnvironmentCreated { thread: id, teb: teb.address() });
        self.stacks.insert(teb.address(), stack);
        self.fill_teb(teb, process, id, &stack)
            .map_err(taken_away)
            .and_then(|()| self.tls.add_thread(&machine, &mut self.arena, id, teb))
            .inspect_err(|_| self.release_thread(teb.address()))?;

        let mut cpu = Cpu::new(width);
        cpu.set_gpr(reg::RSP, stack.base - STACK_SLACK);
        cpu.x87.control = X87_CONTROL;
        cpu.selectors[segment::FS] = TEB_SELECTOR;
        cpu.descriptors[usize::from(TEB_SELECTOR >> 3)] = Some(width.pick(teb.address() as u32, 0));
        *width.pick(&mut cpu.fs_base, &mut cpu.gs_base) = teb.address();
        Ok(ThreadEnvironment { teb: teb.address(), stack, cpu })
    }

    /// Frees what [`Self::create_thread`] made.
    pub fn release_thread(&mut self, teb: u64) {
        let Some(stack) = self.stacks.remove(&teb) else { return };
        self.tls.remove_thread(&mut self.arena, Ptr::new(teb));
        self.arena.free(teb);
        stack.release(&self.machine.memory);
    }

    fn fill_teb(&self, teb: Ptr<Teb>, process: u32, id: u32, stack: &Stack) -> Result<(), PageFault> {
        let (memory, width) = (&self.machine.memory, self.machine.width());
        // All ones ends a 32-bit thread's chain of exception handlers.
        Teb::exception_list(teb, width).write(memory, Word(width.pick(u32::MAX.into(), 0)))?;
        stack.publish(memory, teb)?;
        Teb::this(teb, width).write(memory, teb)?;
        Teb::process_id(teb, width).write(memory, Word(process.into()))?;
        Teb::thread_id(teb, width).write(memory, Word(id.into()))?;
        Teb::peb(teb, width).write(memory, self.peb)?;
        Teb::locale(teb, width).write(memory, ENGLISH_US)
    }
}
