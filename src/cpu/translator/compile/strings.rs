//! String instructions. They move one element at a time, so if they start near the window they fault in its guard.

use super::super::assembler::{Address, Encoding, Operand, RDI, RSI, SCRATCH};
use super::super::instruction::Instruction;
use super::{Loan, Scratch, Trace};

impl Trace<'_> {
    pub(super) fn string(&mut self, instruction: &Instruction) {
        let (Instruction { form, opcode, .. }, space) = (*instruction, instruction.space());
        self.mark();
        for pointer in [RSI, RDI].into_iter().filter(|pointer| form.also_writes & 1 << pointer != 0) {
            self.confine(Address::at(pointer, 0));
        }
        // ES cannot be overridden, so the pointers themselves move to where the window is.
        let base = self.code.memory.window().base() as u64;
        self.shift_string_pointers(base);
        self.mark_with(Loan::STRING);
        let rm = Operand::Reg(0);
        self.out.encode(Encoding { space, opcode, locked: false, has_rex: false, modrm: false, reg: 0, vvvv: 0, rm });
        self.shift_string_pointers(base.wrapping_neg());
        self.bounds.forget_all(form.also_writes.into());
    }

    fn shift_string_pointers(&mut self, by: u64) {
        if by != 0 {
            self.out.load_constant(SCRATCH, by);
            self.out.lea(true, RSI, Address::sum(RSI, SCRATCH));
            self.out.lea(true, RDI, Address::sum(RDI, SCRATCH));
            self.scratch = Scratch::Nothing;
        }
    }
}
