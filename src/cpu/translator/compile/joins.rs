//! Forward branches that stay in their trace. What is known on both paths is still known where they join.

use super::super::assembler::displacement;
use super::super::bounds::Bounds;
use super::super::instruction::Instruction;
use super::{Scratch, Trace};

/// A branch to an address that the trace may yet get to. Until then it is an ordinary way out.
pub struct Forward {
    target: u64,
    site: u32,
    bounds: Bounds,
}

impl Trace<'_> {
    pub(super) fn note_forward(&mut self, target: u64, site: u32) {
        if self.at < target && self.source.may_reach(target) && !self.source.volatile {
            self.forwards.push(Forward { target, site, bounds: self.bounds.clone() });
            self.next_join = self.next_join.min(target);
        }
    }

    /// The first place ahead that a branch leads to.
    pub(super) fn find_next_join(&mut self) {
        let ahead = self.forwards.iter().map(|forward| forward.target).filter(|&target| target > self.at);
        self.next_join = ahead.min().unwrap_or(u64::MAX);
    }

    /// Points the branches to the current instruction here. `falls_in` if the previous instruction leads here too.
    pub(super) fn join(&mut self, mut falls_in: bool) {
        let at = self.at;
        if falls_in {
            self.settle_stack();
            self.settle_count(0);
        }
        for Forward { site, bounds, .. } in self.forwards.extract_if(.., |forward| forward.target == at) {
            if std::mem::replace(&mut falls_in, true) {
                self.bounds.weaken_to(&bounds);
            } else {
                self.bounds = bounds;
            }
            let word = displacement(site, self.out.here()).to_le_bytes();
            self.out.bytes()[(site - self.cache.end) as usize..][..word.len()].copy_from_slice(&word);
            self.translation.branches.retain(|branch| branch.site != site);
        }
        (self.scratch, self.x87_noted) = (Scratch::Nothing, false);
        self.find_next_join();
    }

    /// After an instruction that never goes on to the next: where the trace can, if a branch leads there.
    pub(super) fn resume(&mut self, instructions: &[Instruction]) -> Option<usize> {
        self.find_next_join();
        let index = instructions.binary_search_by_key(&self.next_join, |instruction| instruction.ip).ok()?;
        self.at = self.next_join;
        self.join(false);
        Some(index)
    }
}
