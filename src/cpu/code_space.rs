//! What both engines, in every thread of a process, execute from.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::memory::Memory;

pub struct CodeSpace {
    pub memory: Arc<Memory>,
    /// RDTSC and RDRAND derive from the instruction count, and the engines agree to the bit.
    pub deterministic: bool,
    /// A run ends, as if its budget were spent, after an instruction that changes the code epoch.
    pub ends_at_changes: AtomicBool,
    /// Code that is expected to run about once, so that little of it is worth translating ahead.
    pub start_up_code: OnceLock<Range<u64>>,
    /// How many times each has been added.
    stop_points: RwLock<BTreeMap<u64, u32>>,
}

impl CodeSpace {
    pub fn new(memory: Arc<Memory>, deterministic: bool) -> Self {
        Self {
            memory,
            deterministic,
            ends_at_changes: false.into(),
            start_up_code: OnceLock::new(),
            stop_points: RwLock::default(),
        }
    }

    /// Whether a run that has seen this epoch has to end.
    #[inline(always)]
    pub fn ends_run_since(&self, epoch: u64) -> bool {
        self.memory.code_epoch() != epoch && self.ends_at_changes.load(Ordering::Relaxed)
    }

    /// Makes the engines stop before the instruction at `address`. The guest's bytes do not change.
    pub fn add_stop_point(&self, address: u64) {
        if *self.stop_points.write().entry(address).and_modify(|count| *count += 1).or_insert(1) == 1 {
            self.memory.invalidate_code(address..address.saturating_add(1));
        }
    }

    /// Undoes one `add_stop_point`.
    pub fn remove_stop_point(&self, address: u64) {
        let mut points = self.stop_points.write();
        let Some(count) = points.get_mut(&address) else { return };
        *count -= 1;
        if *count == 0 {
            points.remove(&address);
            drop(points);
            self.memory.invalidate_code(address..address.saturating_add(1));
        }
    }

    pub fn is_stop_point(&self, address: u64) -> bool {
        self.stop_points.read().contains_key(&address)
    }

    pub fn first_stop_point(&self, within: Range<u64>) -> Option<u64> {
        self.stop_points.read().range(within).next().map(|(&address, _)| address)
    }
}
