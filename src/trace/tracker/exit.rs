//! Finding `exit`, and the handlers that it runs.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::points::Point;
use super::runtime::{FLUSH, system_call};
use super::walk::{Goal, Transfer, Walk};
use super::{Here, Watch};
use crate::symbols::code::{behind_import_thunk, instructions, is_call};
use crate::trace::Phase;
use crate::trace::record::Record;

/// How many instructions after `main`'s return are searched for the call of `exit`.
const SEARCH_LENGTH: usize = 64;
/// A stream's methods, or the pointer to their table, lie within this many bytes of its start.
const OBJECT_SIZE: u64 = 0x100;
/// The built-in functions that call exit handlers.
const HANDLER_RUNNERS: [&str; 4] = ["exit", "_cexit", "quick_exit", "_execute_onexit_table"];

impl Watch<'_> {
    /// `main` will return to `address`. If `exit` cannot be found from there, its return has to stand for it.
    pub(super) fn expect_exit(&mut self, address: u64) {
        match self.receiver_of_result(address) {
            Some(exit) if self.is_windows() => self.set_point(behind_import_thunk(self.peek.0, exit), Point::Exit),
            exit => self.set_point(exit.unwrap_or(address), Point::Exit),
        }
    }

    /// The first function that the code at `start` calls with the value that it was returned.
    fn receiver_of_result(&self, start: u64) -> Option<u64> {
        let argument =
            self.machine.width().is_64().then(|| if self.is_windows() { Register::RCX } else { Register::RDI });
        let mut paths = std::collections::VecDeque::from([(start, Holders::new())]);
        let mut budget = 0..SEARCH_LENGTH;
        while let Some((address, mut holders)) = paths.pop_front() {
            for (instruction, _) in instructions(self.peek.0, address).zip(&mut budget) {
                match instruction.flow_control() {
                    _ if is_call(&instruction) && holders.has(argument) => {
                        return crate::symbols::code::fixed_target(self.peek.0, &instruction);
                    }
                    FlowControl::ConditionalBranch => paths.push_back((instruction.near_branch_target(), holders)),
                    FlowControl::UnconditionalBranch => {
                        paths.push_back((instruction.near_branch_target(), holders));
                        break;
                    }
                    FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => holders.follow(&instruction),
                    _ => break,
                }
            }
        }
        None
    }

    pub(super) fn exit_called(&mut self, here: Here) {
        if self.phase() < Phase::ExitHandlers {
            self.end_walks(here.thread);
            self.give_up_on_main("exit was called before anything was called with the program's arguments");
            self.enter(Phase::ExitHandlers, here.cpu.rip);
            self.begin_walk(here, Goal::Exit, 0);
        }
    }

    pub(super) fn enter_exit(&mut self, address: u64, thread: u32) {
        self.end_walks(thread);
        self.give_up_on_main("the program ended before anything was called with its arguments");
        self.enter(Phase::Exit, address);
    }

    /// A built-in `exit` goes on to end the process without calling `ExitProcess` through its export.
    pub(super) fn is_exiting_in_built_in(&self, thread: u32) -> bool {
        let in_exit = |walk: &Walk| walk.goal == Goal::Exit && walk.built_in.as_deref() == Some("exit");
        self.current_walk(thread).is_some_and(|walk| in_exit(walk) && !walk.is_in_inner_function())
    }

    pub(super) fn is_exit_system_call(&mut self, instruction: &Instruction, here: Here) -> bool {
        match system_call(instruction, here.cpu) {
            Some("exit" | "exit_group") => {
                self.enter_exit(here.cpu.rip, here.thread);
                return true;
            }
            Some(name @ ("write" | "writev")) => self.stage(FLUSH, name),
            _ => {}
        }
        false
    }

    /// Reports the function that has just been entered if it is an exit handler, and says whether to pass over it.
    pub(super) fn check_for_exit_handler(&mut self, walk: &Walk, transfer: Transfer, here: Here) -> bool {
        let (mut address, [argument, ..]) = (here.cpu.rip, self.arguments(here.cpu));
        let is_handler = match transfer {
            Transfer::Callback => walk.built_in.as_deref().is_some_and(|name| HANDLER_RUNNERS.contains(&name)),
            Transfer::PointerCall { from } if walk.goal == Goal::Exit => {
                !self.process.linker.is_resolver(from) && !self.is_method(walk, argument, address)
            }
            _ => false,
        };
        if !is_handler || self.is_listed(address) {
            return false;
        }
        // musl registers a function of its own, which only calls its argument.
        let first_branch = instructions(self.peek.0, address).take(8).find(|it| it.flow_control() != FlowControl::Next);
        let forwards = first_branch.is_some_and(|it| it.is_jmp_near_indirect() || it.is_call_near_indirect());
        if forwards && !self.is_windows() && self.peek.is_code(argument) {
            address = argument;
        }
        let Some(module) = self.machine.module_at(address) else { return false };
        self.records.push(Record::Finalizer(self.routine("exit handler", &module, address, here.thread)));
        true
    }

    /// Whether the pointer to `function` came from its argument or a table that this points to, as when the
    /// runtime flushes a stream.
    fn is_method(&self, walk: &Walk, object: u64, function: u64) -> bool {
        let Some(slot) = walk.operands.into_iter().find(|&slot| self.peek.word(slot) == Some(function)) else {
            return false;
        };
        let fields = (0..OBJECT_SIZE / self.word_size()).map_while(|index| self.peek.element(object, index));
        let mut tables = std::iter::once(object).chain(fields);
        !self.is_windows() && !self.peek.is_code(object) && tables.any(|table| slot.wrapping_sub(table) < OBJECT_SIZE)
    }
}

/// Where copies of a function's result are.
#[derive(Clone, Copy)]
struct Holders {
    /// One bit for each general register.
    registers: u16,
    /// The displacement of the variable to which it was last stored.
    variable: Option<u64>,
    top_of_stack: bool,
}

impl Holders {
    fn new() -> Self {
        Self { registers: bit(Register::RAX), variable: None, top_of_stack: false }
    }

    /// `None` is the top of the stack.
    fn has(self, place: Option<Register>) -> bool {
        place.map_or(self.top_of_stack, |register| self.registers & bit(register) != 0)
    }

    fn follow(&mut self, instruction: &Instruction) {
        let holds = |operand| match instruction.op_kind(operand) {
            OpKind::Register => self.has(Some(instruction.op_register(operand))),
            OpKind::Memory => self.variable == Some(instruction.memory_displacement64()),
            _ => false,
        };
        let (first, second) = (holds(0), instruction.op_count() > 1 && holds(1));
        match (instruction.mnemonic(), instruction.op0_kind()) {
            (Mnemonic::Push, _) => self.top_of_stack = first,
            (Mnemonic::Call, _) => self.registers &= !(bit(Register::RAX) | bit(Register::RCX) | bit(Register::RDX)),
            (Mnemonic::Mov, OpKind::Register) if second => self.registers |= bit(instruction.op0_register()),
            (Mnemonic::Mov, OpKind::Memory) => match (instruction.memory_base(), instruction.memory_displacement64()) {
                (Register::ESP, 0) => self.top_of_stack = second,
                (_, displacement) if second => self.variable = Some(displacement),
                _ => {}
            },
            (Mnemonic::Cmp | Mnemonic::Test, _) => {}
            (_, OpKind::Register) => self.registers &= !bit(instruction.op0_register()),
            _ => {}
        }
    }
}

fn bit(register: Register) -> u16 {
    if register.is_gpr() { 1 << register.full_register().number() } else { 0 }
}
