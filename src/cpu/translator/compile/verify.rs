//! Traces from volatile pages, which compare their guest bytes each time that they are entered.

use super::super::assembler::{Address, RAX, SCRATCH, frame};
use super::super::cache::leave;
use super::super::frame::slot;
use super::super::gate::{Departure, reason};
use super::{Loan, Trace};

/// `lahf; seto al`, and `add al, 0x7f; sahf`.
const FLAGS_TO_RAX: [u8; 4] = [0x9f, 0x0f, 0x90, 0xc0];
const FLAGS_FROM_RAX: [u8; 3] = [0x04, 0x7f, 0x9e];
const DECREMENT: u8 = 1;
const JE: [u8; 2] = [0x0f, 0x84];
const JNE: [u8; 2] = [0x0f, 0x85];

impl Trace<'_> {
    /// Emits the way out for when the bytes differ or a sample is due, and returns its offset.
    pub(super) fn stale_exit(&mut self) -> u32 {
        let exit = self.out.here();
        self.restore_flags();
        leave(self.out, Departure::new(reason::STALE, self.at));
        exit
    }

    pub(super) fn verify_bytes(&mut self, bytes: &[u8], stale: u32) {
        self.out.store(true, frame(slot!(saved)), RAX);
        self.mark_with(Loan::of(RAX));
        self.out.raw(&FLAGS_TO_RAX);
        self.out.load_constant(SCRATCH, self.at);
        let (size, opcode) = if bytes.len() < 4 { (1, 0x80) } else { (4, 0x81) };
        for offset in (0..bytes.len()).step_by(size).map(|offset| offset.min(bytes.len() - size)) {
            self.out.op(false, opcode, 7, self.guest(Address::at(SCRATCH, offset as i32)));
            bytes[offset..offset + size].iter().for_each(|&byte| self.out.raw(&[byte]));
            self.out.branch(JNE, stale);
        }
        self.out.op(false, 0xff, DECREMENT, frame(slot!(until_sample)));
        self.out.branch(JE, stale);
        self.restore_flags();
    }

    fn restore_flags(&mut self) {
        self.out.raw(&FLAGS_FROM_RAX);
        self.out.load(true, RAX, frame(slot!(saved)));
    }
}
