//! Pushes and pops. They become moves, and the stack pointer is brought up to date only when something needs it.

use super::super::assembler::{Address, GUEST_STACK, Operand, RAX, RBP, RCX, RSI, RSP, Reg, SCRATCH, frame};
use super::super::form::Field;
use super::super::frame::slot;
use super::super::instruction::Instruction;
use super::operands::is_evicted;
use super::{Loan, Scratch, Trace};

impl Trace<'_> {
    pub(super) fn word(&self) -> i32 {
        self.width.bytes() as i32
    }

    /// The checked stack slot at this offset from the guest's stack pointer. May clobber the scratch register.
    pub(super) fn stack_slot(&mut self, offset: i32) -> Operand {
        self.confine(Address::at(RSP, offset));
        self.bounds.learn(Address::at(RSP, offset));
        self.guest(Address::at(GUEST_STACK, self.stack_delta + offset))
    }

    pub(super) fn move_stack(&mut self, by: i32) {
        self.stack_delta += by;
        self.bounds.drift(RSP, by.unsigned_abs().into());
    }

    pub(super) fn apply_stack_delta(&mut self) {
        let delta = std::mem::take(&mut self.stack_delta);
        if delta != 0 {
            self.out.lea(self.width.is_64(), GUEST_STACK, Address::at(GUEST_STACK, delta));
        }
    }

    /// Brings the stack pointer to the state that every trace expects, before the current instruction.
    pub(super) fn settle_stack(&mut self) {
        self.apply_stack_delta();
        if self.width.is_64() && !self.bounds.stack_is_near() {
            self.mark();
            self.probe(Operand::Reg(GUEST_STACK));
            self.bounds.learn(Address::at(RSP, 0));
        }
    }

    /// Stores a value that may not fit an immediate, with the help of `spare`.
    pub(super) fn store_value(&mut self, slot: Operand, value: u64, spare: Reg) {
        let wide = self.width.is_64();
        if !wide || i32::try_from(value as i64).is_ok() {
            return self.out.store_constant(wide, slot, value as i32);
        }
        self.out.load_constant(spare, value);
        self.out.store(true, slot, spare);
        self.scratch = Scratch::Nothing;
    }

    pub(super) fn push(&mut self, instruction: &Instruction) -> Option<()> {
        self.mark();
        let slot = self.next_stack_slot();
        if instruction.form.immediate != 0 {
            self.store_value(slot, instruction.immediate() as u64, SCRATCH);
        } else {
            let register = self.only_operand(instruction)?;
            self.out.store(self.width.is_64(), slot, register);
        }
        self.bounds.learn(Address::at(RSP, -self.word()));
        self.move_stack(-self.word());
        Some(())
    }

    /// The slot that a push or call will write, checked first because a check clobbers the scratch register.
    /// Nothing is learnt from it yet, since the instruction's own operand is read before the slot is written.
    pub(super) fn next_stack_slot(&mut self) -> Operand {
        self.confine(Address::at(RSP, -self.word()));
        self.guest(Address::at(GUEST_STACK, self.stack_delta - self.word()))
    }

    pub(super) fn pop(&mut self, instruction: &Instruction) -> Option<()> {
        if instruction.has_memory() {
            return self.pop_to_memory(instruction);
        }
        let register = Some(instruction.field(Field::Rm)).filter(|&register| register != RSP)?;
        self.mark();
        let slot = self.stack_slot(0);
        if is_evicted(register) {
            self.out.load(true, SCRATCH, slot);
            self.write_back(register, SCRATCH);
        } else {
            self.out.load(self.width.is_64(), register, slot);
        }
        self.bounds.forget(register);
        self.move_stack(self.word());
        Some(())
    }

    fn pop_to_memory(&mut self, instruction: &Instruction) -> Option<()> {
        let (memory, wide) = (instruction.memory(), self.width.is_64());
        let uses = instruction.uses(memory);
        let carrier = [RAX, RCX, RSI].into_iter().find(|register| uses.read & 1 << register == 0)?;
        self.mark();
        let slot = self.stack_slot(0);
        let temporaries = self.prepare(memory, uses, true).filter(|temporaries| temporaries.borrowed.is_none())?;
        self.out.store(true, frame(slot!(saved)), carrier);
        self.mark_with(Loan::of(carrier));
        self.out.load(wide, carrier, slot);
        // The address counts from where the stack pointer is afterwards.
        self.move_stack(self.word());
        self.out.store(wide, self.memory_operand(instruction, &temporaries)?, carrier);
        self.out.load(true, carrier, frame(slot!(saved)));
        Some(())
    }

    pub(super) fn leave_frame(&mut self) -> Option<()> {
        let (wide, saved, above) = (self.width.is_64(), Address::at(RBP, 0), Address::at(RBP, self.word()));
        self.mark();
        self.confine(saved);
        self.out.load(wide, SCRATCH, self.guest(saved));
        self.out.lea(wide, GUEST_STACK, above);
        self.out.load(wide, RBP, Operand::Reg(SCRATCH));
        self.bounds.learn(saved);
        self.bounds.assign_address(RSP, above);
        self.bounds.forget(RBP);
        (self.stack_delta, self.scratch) = (0, Scratch::Nothing);
        Some(())
    }
}
