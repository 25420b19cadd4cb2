//! Counting instructions exactly.
//!
//! Each basic block takes its length off the budget in the frame. The budget is only *checked* at entries and at
//! the top of a loop, so the dispatcher keeps [`MAX_UNCHECKED`] instructions back for the interpreter to finish.

use super::super::assembler::{Address, SCRATCH, frame};
use super::super::decode::MAX_INSTRUCTIONS;
use super::super::form::Class;
use super::super::frame::slot;
use super::super::instruction::Instruction;
use super::{Scratch, Trace};

/// The most instructions that can run between two checks of the budget.
pub const MAX_UNCHECKED: u64 = 2 * MAX_INSTRUCTIONS as u64;

#[derive(Clone, Copy, Default)]
pub struct Count {
    /// Instructions that have run and are not charged; negative if charged ahead.
    pub uncharged: i8,
}

impl Trace<'_> {
    pub(super) fn check_budget(&mut self) {
        if self.count.is_some() {
            self.probe(frame(slot!(budget)));
        }
    }

    /// Where the guest is about to overwrite every flag, one subtraction can charge the whole block.
    pub(super) fn before_counted(&mut self, rest: &[Instruction]) {
        let Some(Count { uncharged: done @ 0.. }) = self.count else { return };
        if !rest[0].form.replaces_flags || rest[0].has_memory() {
            return;
        }
        let last = rest.iter().position(|instruction| instruction.class.ends_block());
        // A call is an entry of its own, so it is charged by itself.
        let ahead = last.map_or(rest.len(), |last| {
            last + usize::from(!matches!(rest[last].class, Class::Interpret | Class::Call | Class::IndirectCall))
        }) as i8;
        self.out.op(true, 0x83, 5, frame(slot!(budget)));
        self.out.raw(&[(done + ahead) as u8]);
        self.count = Some(Count { uncharged: -ahead });
    }

    pub(super) fn after_counted(&mut self, instruction: &Instruction) {
        if let Some(count) = self.count.as_mut().filter(|_| !instruction.class.ends_block()) {
            count.uncharged += 1;
        }
    }

    /// Makes the budget exact for when `more` further instructions have run. Nothing may fault in between.
    pub(super) fn settle_count(&mut self, more: i8) {
        self.settle_count_with(SCRATCH, more);
    }

    pub(super) fn settle_count_with(&mut self, spare: u8, more: i8) {
        let Some(count) = &mut self.count else { return };
        let due = std::mem::take(&mut count.uncharged) + more;
        if due != 0 {
            self.out.load(true, spare, frame(slot!(budget)));
            self.out.lea(true, spare, Address::at(spare, -i32::from(due)));
            self.out.store(true, frame(slot!(budget)), spare);
            self.scratch = Scratch::Nothing;
        }
    }
}
