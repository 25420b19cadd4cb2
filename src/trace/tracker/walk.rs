//! Following the C runtime one instruction at a time.

use iced_x86::{Instruction, OpKind, Register};

use super::tables::Kind;
use super::{Here, Watch, main_call};
use crate::symbols::code::{disassemble, fixed_address, is_call, operand_address};

/// Steps after which a walk gives up. Microsoft's static runtime needs about half, with a large environment.
const STEPS: u64 = 400_000;
/// A DLL's runtime has reached its constructors by then, unless it is a static one.
const LIBRARY_STEPS: u64 = 200_000;
/// Steps within an initializer, after which it is left to run at full speed. Most are shorter.
const INNER_STEPS: u32 = 300;
/// How many recent memory operands are remembered.
const RECENT: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// From the entry point to `main`.
    Main,
    /// Through a DLL's entry point.
    Library,
    /// From `exit` to the end.
    Exit,
}

pub(super) struct Walk {
    pub goal: Goal,
    steps_left: u64,
    /// Where the walk's first function returns.
    end: Return,
    /// The function that is being passed over.
    inner: Option<Inner>,
    /// The instruction that has just been executed.
    previous: Instruction,
    /// The call that has not yet got past thunks to its function.
    call: Option<Transfer>,
    /// The addresses of recent memory operands that depend on a register, the latest first.
    pub operands: [u64; RECENT],
    /// The built-in function that was entered last, unless it has returned.
    pub built_in: Option<String>,
    /// Where the tables of initializers start that have been seen.
    pub tables: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Return {
    address: u64,
    /// As it is on entry.
    stack_pointer: u64,
}

struct Inner {
    end: Return,
    kind: Option<Kind>,
    /// Zero once a stop point is on the return address.
    steps_left: u32,
}

/// How a thread came to the first instruction of a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transfer {
    /// A call of a fixed function, be it an import.
    Call,
    /// A call through a pointer.
    PointerCall { from: u64 },
    /// A jump, which may as well stay within a function.
    Jump,
    /// From a built-in function.
    Callback,
}

impl Return {
    fn is_reached(self, here: Here) -> bool {
        here.cpu.rip == self.address && here.cpu.stack_pointer() > self.stack_pointer
    }
}

impl Walk {
    fn is_stepping(&self) -> bool {
        self.inner.as_ref().is_none_or(|inner| inner.steps_left > 0)
    }

    pub fn is_in_inner_function(&self) -> bool {
        self.inner.is_some()
    }
}

impl Watch<'_> {
    /// The thread is at a function's first instruction. `extra_steps` adds to the usual limit.
    pub(super) fn begin_walk(&mut self, here: Here, goal: Goal, extra_steps: u64) {
        let mut walk = Walk {
            goal,
            steps_left: extra_steps + if goal == Goal::Library { LIBRARY_STEPS } else { STEPS },
            end: self.return_of(here),
            inner: None,
            previous: Instruction::default(),
            call: None,
            operands: [0; RECENT],
            built_in: self.built_in_function(here.cpu.rip),
            tables: Vec::new(),
        };
        self.note_instruction(&mut walk, here);
        self.process.walks.entry(here.thread).or_default().push(walk);
    }

    pub(super) fn end_walks(&mut self, thread: u32) {
        for walk in self.process.walks.remove(&thread).unwrap_or_default() {
            self.release(&walk);
        }
    }

    pub(super) fn current_walk(&self, thread: u32) -> Option<&Walk> {
        self.process.walks.get(&thread)?.last()
    }

    pub(super) fn is_stepping(&self, thread: u32) -> bool {
        self.current_walk(thread).is_some_and(Walk::is_stepping)
    }

    /// Makes the thread's walk, if it has one, ignore the function at whose first instruction it is.
    pub(super) fn step_over(&mut self, here: Here, kind: Option<Kind>) {
        let inner = self.inner(here, kind);
        if let Some(walk) = self.process.walks.get_mut(&here.thread).and_then(|walks| walks.last_mut()) {
            walk.inner.get_or_insert(inner);
        }
    }

    pub(super) fn walk(&mut self, here: Here) {
        while let Some(mut walk) = self.process.walks.get_mut(&here.thread).and_then(Vec::pop) {
            if walk.goal == Goal::Library && walk.end.is_reached(here) {
                // The walk around it was passing over this very function.
                self.release(&walk);
                continue;
            }
            match self.step(&mut walk, here) {
                true => self.process.walks.entry(here.thread).or_default().push(walk),
                false => self.release(&walk),
            }
            return;
        }
    }

    /// Looks at one instruction, and says whether to go on.
    fn step(&mut self, walk: &mut Walk, here: Here) -> bool {
        if walk.inner.as_ref().is_some_and(|inner| inner.end.is_reached(here)) {
            self.release(walk);
            (walk.inner, walk.previous, walk.call) = (None, Instruction::default(), None);
        }
        if !walk.is_stepping() {
            return true;
        }
        let transfer = self.transfer(walk, here);
        self.note_instruction(walk, here);
        if let Some(inner) = &mut walk.inner {
            inner.steps_left -= 1;
            if inner.steps_left == 0 {
                self.machine.code.add_stop_point(inner.end.address);
            }
            if walk.goal != Goal::Library
                && transfer.is_some()
                && let Some(function) = self.built_in_function(here.cpu.rip)
            {
                self.note_function(&function, inner.kind);
            }
            return true;
        }
        walk.steps_left -= 1;
        if walk.steps_left == 0 {
            if walk.goal == Goal::Main {
                self.main_out_of_reach();
            }
            return false;
        }
        match walk.goal {
            Goal::Main => self.note_stage(&walk.previous, here),
            Goal::Exit if self.is_exit_system_call(&walk.previous, here) => return false,
            _ => {}
        }
        transfer.is_none_or(|transfer| self.arrive(walk, transfer, here))
    }

    /// The thread is at what may be a function's first instruction. Says whether to go on.
    fn arrive(&mut self, walk: &mut Walk, transfer: Transfer, here: Here) -> bool {
        let built_in = self.built_in_function(here.cpu.rip);
        if let Some(function) = built_in.as_ref().filter(|_| walk.goal != Goal::Library) {
            self.note_function(function, None);
        }
        if self.is_windows() {
            self.find_table(walk, transfer, built_in.as_deref(), here);
        }
        if built_in.is_some() {
            walk.built_in = built_in;
            return true;
        }
        if walk.goal == Goal::Main {
            self.check_for_main(transfer, here);
        } else if self.check_for_exit_handler(walk, transfer, here) {
            walk.inner = Some(self.inner(here, None));
        }
        true
    }

    fn transfer(&self, walk: &mut Walk, here: Here) -> Option<Transfer> {
        let previous = walk.previous;
        let transfer = if is_call(&previous) {
            let fixed = previous.is_call_near() || fixed_address(&previous).is_some() || previous.has_segment_prefix();
            if fixed { Transfer::Call } else { Transfer::PointerCall { from: previous.ip() } }
        } else if previous.is_jmp_short_or_near() || previous.is_jmp_near_indirect() {
            match walk.call.take() {
                Some(_) if is_register_jump(&previous) => Transfer::PointerCall { from: previous.ip() },
                Some(call) => call,
                None => Transfer::Jump,
            }
        } else if previous.mnemonic() == iced_x86::Mnemonic::Ud1 && here.cpu.rip != previous.next_ip() {
            // A host call leaves for a callback, or goes on in the stub that was waiting for one.
            return self.machine.module_at(here.cpu.rip).is_some_and(|it| !it.built_in).then_some(Transfer::Callback);
        } else {
            return None;
        };
        // Control-flow guard dispatches through a lone jump to a register, and incremental linking through a table.
        let dispatches = || disassemble(self.peek.0, here.cpu.rip).is_some_and(|it| is_register_jump(&it));
        let is_thunk = main_call::behind_link_thunk(self.peek, here.cpu.rip) != here.cpu.rip;
        if transfer != Transfer::Jump && self.is_windows() && ((is_thunk && transfer == Transfer::Call) || dispatches())
        {
            walk.call = Some(transfer);
            return None;
        }
        Some(transfer)
    }

    fn note_instruction(&self, walk: &mut Walk, here: Here) {
        walk.previous = disassemble(self.peek.0, here.cpu.rip).unwrap_or_default();
        let on_stack = walk.previous.memory_base().full_register() == Register::RSP;
        if !on_stack
            && fixed_address(&walk.previous).is_none()
            && let Some(address) = operand_address(&walk.previous, here.cpu)
        {
            walk.operands.rotate_right(1);
            walk.operands[0] = address;
        }
    }

    fn built_in_function(&self, address: u64) -> Option<String> {
        self.symbols.name_at(&self.machine.module_at(address).filter(|module| module.built_in)?, address)
    }

    fn inner(&self, here: Here, kind: Option<Kind>) -> Inner {
        Inner { end: self.return_of(here), kind, steps_left: INNER_STEPS }
    }

    fn return_of(&self, here: Here) -> Return {
        let stack_pointer = here.cpu.stack_pointer();
        Return { address: self.peek.word(stack_pointer).unwrap_or(0), stack_pointer }
    }

    fn release(&self, walk: &Walk) {
        if let Some(Inner { end, steps_left: 0, .. }) = walk.inner {
            self.machine.code.remove_stop_point(end.address);
        }
    }
}

fn is_register_jump(instruction: &Instruction) -> bool {
    instruction.is_jmp_near_indirect() && instruction.op0_kind() == OpKind::Register
}
