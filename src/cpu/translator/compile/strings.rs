//! String instructions. They move one element at a time, so if they start near the window they fault in its guard.

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::super::assembler::{Address, OPERAND_SIZE_PREFIX, RAX, RCX, RDI, RSI, SCRATCH};
use super::{Loan, Scratch, Trace};

impl Trace<'_> {
    pub(super) fn string(&mut self, instruction: &Instruction) -> Option<()> {
        use Mnemonic::*;
        const REX_W: u8 = 0x48;
        let byte_opcode = match instruction.mnemonic() {
            Movsb | Movsw | Movsd | Movsq => 0xa4,
            Cmpsb | Cmpsw | Cmpsd | Cmpsq => 0xa6,
            Stosb | Stosw | Stosd | Stosq => 0xaa,
            Lodsb | Lodsw | Lodsd | Lodsq => 0xac,
            Scasb | Scasw | Scasd | Scasq => 0xae,
            _ => return None,
        };
        self.mark();
        for kind in instruction.op_kinds() {
            match kind {
                OpKind::MemorySegRSI => self.confine(Address::at(RSI, 0)),
                OpKind::MemoryESRDI => self.confine(Address::at(RDI, 0)),
                _ => {}
            }
        }
        // ES cannot be overridden, so the pointers themselves move to where the window is.
        let base = self.code.memory.window().base() as u64;
        self.shift_string_pointers(base);
        self.mark_with(Loan::STRING);
        if instruction.has_rep_prefix() || instruction.has_repne_prefix() {
            self.out.raw(&[if instruction.has_rep_prefix() { 0xf3 } else { 0xf2 }]);
        }
        match instruction.memory_size().size() {
            1 => self.out.raw(&[byte_opcode]),
            2 => self.out.raw(&[OPERAND_SIZE_PREFIX, byte_opcode + 1]),
            4 => self.out.raw(&[byte_opcode + 1]),
            _ => self.out.raw(&[REX_W, byte_opcode + 1]),
        }
        self.shift_string_pointers(base.wrapping_neg());
        [RAX, RCX, RSI, RDI].into_iter().for_each(|register| self.bounds.forget(register));
        Some(())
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
