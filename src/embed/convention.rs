//! The calling conventions of both systems at both widths, for integers and pointers.

use super::Guest;
use crate::cpu::reg::{R8, R9, R10, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};
use crate::memory::PageFault;

const STACK_ALIGNMENT: u64 = 16;
/// On Linux, a 64-bit function may keep data this far below its stack pointer.
const RED_ZONE: u64 = 128;

impl Guest {
    /// An argument of the function at whose first instruction the thread is, or of the system call that it is making.
    /// Bits above the argument's own size are garbage.
    pub fn argument(&self, index: usize) -> Result<u64, PageFault> {
        match self.argument_registers().get(index) {
            Some(&register) => Ok(self.cpu.gpr[register]),
            None => self.machine.memory.read_word(self.stack_slot(self.cpu.stack_pointer(), index)),
        }
    }

    fn argument_registers(&self) -> &'static [usize] {
        match (self.width().is_64(), self.in_system_call) {
            (true, true) => &[RDI, RSI, RDX, R10, R8, R9],
            (false, true) => &[RBX, RCX, RDX, RSI, RDI, RBP],
            (true, false) if self.is_windows() => &[RCX, RDX, R8, R9],
            (true, false) => &[RDI, RSI, RDX, RCX, R8, R9],
            (false, false) => &[],
        }
    }

    /// Windows leaves slots for the arguments that are in registers too.
    fn stack_slot(&self, stack_pointer: u64, index: usize) -> u64 {
        let slot = if self.is_windows() { index } else { index - self.argument_registers().len() };
        stack_pointer.wrapping_add((1 + slot as u64).wrapping_mul(self.width().bytes()))
    }

    /// Sets up a call that returns to the present instruction. Returns the stack pointer that the callee starts with.
    pub(super) fn enter(&mut self, function: u64, arguments: &[u64]) -> Result<u64, PageFault> {
        let (word, registers) = (self.width().bytes(), self.argument_registers());
        let size = RED_ZONE + (arguments.len() + registers.len()) as u64 * word;
        let stack_pointer = (self.cpu.stack_pointer().wrapping_sub(size) & !(STACK_ALIGNMENT - 1)).wrapping_sub(word);
        self.machine.memory.write_word(stack_pointer, self.cpu.rip)?;
        for (index, &argument) in arguments.iter().enumerate() {
            match registers.get(index) {
                Some(&register) => self.cpu.gpr[register] = argument,
                None => self.machine.memory.write_word(self.stack_slot(stack_pointer, index), argument)?,
            }
        }
        // For a variadic function on Linux, this says that no argument is in a vector register.
        self.cpu.gpr[RAX] = 0;
        (self.cpu.gpr[RSP], self.cpu.rip) = (stack_pointer, function);
        Ok(stack_pointer)
    }

    pub(super) fn result(&self) -> u64 {
        self.cpu.gpr[RAX]
    }

    /// Returns from the function at whose first instruction the thread is. `popped` bytes of arguments go with it, if
    /// this is a 32-bit guest.
    pub(super) fn leave(&mut self, value: u64, popped: u64) -> Result<(), PageFault> {
        let (width, stack_pointer) = (self.width(), self.cpu.stack_pointer());
        self.cpu.rip = self.machine.memory.read_word(stack_pointer)?;
        self.cpu.set_gpr(RSP, stack_pointer.wrapping_add(width.bytes() + width.pick(popped, 0)));
        self.cpu.set_gpr(RAX, value);
        Ok(())
    }
}
