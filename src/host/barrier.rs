//! A memory barrier between a side that passes it all the time and a side that seldom does.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{compiler_fence, fence};

use rustix::thread::{MembarrierCommand, membarrier};

/// A `light` side and a `heavy` side are ordered as if both were full fences.
#[derive(Clone, Copy)]
pub struct Barrier {
    /// The kernel can put a fence into the other threads, so they need none of their own.
    lopsided: bool,
}

impl Barrier {
    /// Makes later barriers cheap. It takes microseconds while the process has one thread, and milliseconds after.
    pub fn prepare_process() {
        let _ = membarrier(MembarrierCommand::RegisterPrivateExpedited);
    }

    pub fn cheapest() -> Self {
        Self { lopsided: membarrier(MembarrierCommand::PrivateExpedited).is_ok() }
    }

    #[inline(always)]
    pub fn light(self) {
        if self.lopsided { compiler_fence(SeqCst) } else { fence(SeqCst) }
    }

    pub fn heavy(self) {
        fence(SeqCst);
        if self.lopsided {
            membarrier(MembarrierCommand::PrivateExpedited)
                .expect("the process has registered, and a fork inherits that");
        }
    }
}
