//! What both engines, in every thread of a process, execute from.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::memory::Memory;

pub struct CodeSpace {
    pub memory: Arc<Memory>,
    /// RDTSC and RDRAND derive from the instruction count, and the engines agree to the bit.
    pub deterministic: bool,
    stop_points: RwLock<BTreeSet<u64>>,
}

impl CodeSpace {
    pub fn new(memory: Arc<Memory>, deterministic: bool) -> Self {
        Self { memory, deterministic, stop_points: RwLock::default() }
    }

    /// Makes the engines stop before the instruction at `address`. The guest's bytes do not change.
    pub fn add_stop_point(&self, address: u64) {
        if self.stop_points.write().insert(address) {
            self.memory.invalidate_code(address..address.saturating_add(1));
        }
    }

    pub fn remove_stop_point(&self, address: u64) {
        if self.stop_points.write().remove(&address) {
            self.memory.invalidate_code(address..address.saturating_add(1));
        }
    }

    pub fn is_stop_point(&self, address: u64) -> bool {
        self.stop_points.read().contains(&address)
    }

    pub fn first_stop_point(&self, within: Range<u64>) -> Option<u64> {
        self.stop_points.read().range(within).next().copied()
    }
}
