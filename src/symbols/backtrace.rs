//! Walking a thread's stack: by unwind tables where there are any, then by frame pointers, and last by searching.

use std::fmt;
use std::sync::Arc;

use iced_x86::{Code, Register};

use super::code::{Peek, behind_import_thunk, call_before, disassemble, fixed_target};
use super::{Location, SourceLine, Symbols, eh_frame};
use crate::cpu::reg::{RBP, RSP};
use crate::cpu::{Cpu, HOST_CALL_OPCODE};
use crate::image::Image;
use crate::image::unwind_x64::{self, Reader, Registers};
use crate::machine::Module;
use crate::memory::Memory;

const MAX_FRAMES: usize = 256;
/// How many words of the stack are searched for one return address.
const SEARCH_WORDS: u64 = 2048;
/// A built-in function that calls the guest leaves room for at least this many arguments.
const CALLBACK_ARGUMENTS: u64 = 4;

#[derive(Clone, Debug)]
pub struct Frame {
    /// Where the function is stopped: in all but the innermost frame, a return address.
    pub location: Location,
    pub line: Option<SourceLine>,
    pub stack_pointer: u64,
    /// Found by searching the stack, so it may be left over from an earlier call.
    pub guessed: bool,
}

/// The frames of a thread, the innermost first.
pub fn backtrace(symbols: &Symbols, memory: &Memory, modules: &[Arc<Module>], cpu: &Cpu) -> Vec<Frame> {
    let walk = Walk { symbols, peek: Peek(memory), modules, word: cpu.width.bytes() };
    let (mut registers, mut guessed) = (Registers::of(cpu), false);
    let mut frames = Vec::new();
    while frames.len() < MAX_FRAMES {
        let innermost = frames.is_empty();
        let mut frame = walk.frame(&registers, innermost, guessed);
        let in_built_in = frame.location.module.as_ref().is_some_and(|module| module.built_in);
        let caller = if in_built_in && !innermost {
            // The guest was called back. The function that did so is the one that the next frame called.
            let Some((caller, function)) = walk.leave_callback(&registers) else { break };
            frame.location = symbols.locate(modules, function);
            Some((caller, false))
        } else {
            walk.caller(&frame, &registers, innermost)
        };
        frames.push(frame);
        match caller {
            Some((caller, guess))
                if caller.stack_pointer() != registers.stack_pointer() && walk.peek.is_code(caller.rip) =>
            {
                (registers, guessed) = (caller, guess);
            }
            _ => break,
        }
    }
    frames
}

struct Walk<'a> {
    symbols: &'a Symbols,
    peek: Peek<'a>,
    modules: &'a [Arc<Module>],
    word: u64,
}

impl Walk<'_> {
    fn frame(&self, registers: &Registers, innermost: bool, guessed: bool) -> Frame {
        // A call that never returns may be its function's last instruction.
        let inside = registers.rip.wrapping_sub(u64::from(!innermost));
        let location = Location { address: registers.rip, ..self.symbols.locate(self.modules, inside) };
        let line = location.module.as_ref().and_then(|module| self.symbols.line_at(module, inside));
        Frame { location, line, stack_pointer: registers.stack_pointer(), guessed }
    }

    /// The caller's registers, and whether they are a guess.
    fn caller(&self, frame: &Frame, registers: &Registers, innermost: bool) -> Option<(Registers, bool)> {
        let exact = |caller| (caller, false);
        let without_frame =
            || self.returning(registers, registers.stack_pointer()).filter(|_| innermost && self.has_no_frame(frame));
        self.by_tables(frame, registers, innermost)
            .or_else(without_frame)
            .or_else(|| self.by_frame_pointer(frame, registers))
            .map(exact)
            .or_else(|| Some((self.search(registers, 0, u64::MAX, |_| true)?, true)))
    }

    fn by_tables(&self, frame: &Frame, registers: &Registers, innermost: bool) -> Option<Registers> {
        let module = frame.location.module.as_ref()?;
        if matches!(&module.image, Image::Pe(pe) if pe.width.is_64()) {
            let mut caller = registers.clone();
            return unwind_x64::step(&self.peek, Some(module.base), &mut caller).map(|()| caller);
        }
        eh_frame::unwind(self.peek, module, registers.rip.wrapping_sub(u64::from(!innermost)), registers)
    }

    /// Whether the return address is on top of the stack: at a function's either end, or after a wild call.
    fn has_no_frame(&self, Frame { location, .. }: &Frame) -> bool {
        let at_edge = |instruction: iced_x86::Instruction| match instruction.code() {
            Code::Push_r32 | Code::Push_r64 => instruction.op0_register().full_register() == Register::RBP,
            code => code.mnemonic() == iced_x86::Mnemonic::Ret,
        };
        !self.peek.is_code(location.address)
            || location.module.as_ref().is_some_and(|module| module.built_in)
            || location.symbol.as_ref().is_some_and(|symbol| symbol.address == location.address)
            || disassemble(self.peek.0, location.address).is_some_and(at_edge)
    }

    fn by_frame_pointer(&self, frame: &Frame, registers: &Registers) -> Option<Registers> {
        let (top, pointer) = (registers.stack_pointer(), registers.gpr[RBP]);
        let stack = self.peek.0.region_at(top)?;
        let slot = pointer.wrapping_add(self.word);
        let valid = (top..stack.end).contains(&pointer) && self.peek.word(slot).is_some_and(|it| self.is_return(it));
        // A function without a frame pointer would hide its caller. A call of this very function gives it away.
        let start = frame.location.symbol.as_ref().map(|symbol| symbol.address);
        let own = self
            .search(registers, 0, if valid { pointer } else { u64::MAX }, |target| start.is_some() && target == start);
        own.or_else(|| {
            let mut caller = self.returning(registers, slot).filter(|_| valid)?;
            caller.gpr[RBP] = self.peek.word(pointer)?;
            Some(caller)
        })
    }

    /// The registers of whoever called a built-in function that has called back, and that function.
    fn leave_callback(&self, registers: &Registers) -> Option<(Registers, u64)> {
        let built_in = |address| self.modules.iter().any(|module| module.built_in && module.contains(address));
        // Alignment puts the function's own return address within a few words of the callback's arguments.
        let end = registers.stack_pointer().wrapping_add(4 * CALLBACK_ARGUMENTS * self.word);
        let caller = self.search(registers, CALLBACK_ARGUMENTS, end, |target| target.is_none_or(built_in));
        // A thunk or a tail call may lie between; then the function's name is not known.
        let caller = caller.or_else(|| self.search(registers, CALLBACK_ARGUMENTS, end, |_| true))?;
        let function = self.target_of_call(caller.rip).filter(|&target| built_in(target));
        Some((caller, function.unwrap_or(registers.rip)))
    }

    /// The first return address on the stack, after `skip` words and below `end`, whose call's target is accepted.
    fn search(
        &self,
        registers: &Registers,
        skip: u64,
        end: u64,
        accept: impl Fn(Option<u64>) -> bool,
    ) -> Option<Registers> {
        let slots = (skip..SEARCH_WORDS).map(|index| registers.stack_pointer().wrapping_add(index * self.word));
        let mut words = slots.take_while(|&slot| slot < end).map_while(|slot| Some((slot, self.peek.word(slot)?)));
        let (slot, _) = words.find(|&(_, word)| self.is_return(word) && accept(self.target_of_call(word)))?;
        self.returning(registers, slot)
    }

    fn is_return(&self, address: u64) -> bool {
        let ends_callback = || self.peek.bytes(address) == Some(HOST_CALL_OPCODE);
        let module = self.modules.iter().find(|module| module.contains(address));
        module.is_some_and(|module| {
            let is_export = || self.symbols.name_at(module, address).is_some();
            call_before(self.peek.0, address).is_some() || (module.built_in && ends_callback() && !is_export())
        })
    }

    fn target_of_call(&self, return_address: u64) -> Option<u64> {
        let memory = self.peek.0;
        Some(behind_import_thunk(memory, fixed_target(memory, &call_before(memory, return_address)?)?))
    }

    /// The registers after returning to the address in `slot`.
    fn returning(&self, registers: &Registers, slot: u64) -> Option<Registers> {
        let mut caller = Registers { rip: self.peek.word(slot)?, ..registers.clone() };
        caller.gpr[RSP] = slot.wrapping_add(self.word);
        Some(caller)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#x} in {}", self.location.address, self.location)?;
        if let Some(line) = &self.line {
            write!(f, " at {line}")?;
        }
        if self.guessed { f.write_str(" (a guess)") } else { Ok(()) }
    }
}
