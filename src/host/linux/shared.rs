//! Memory that stays shared across `fork`.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// Atomic words, initially zero, that a host process shares with all its forked descendants.
pub struct SharedWords {
    address: usize,
    count: usize,
}

impl SharedWords {
    pub fn new(count: usize) -> rustix::io::Result<Self> {
        let (size, protection) = (count * size_of::<u64>(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping, at an address that the kernel chooses.
        let address = unsafe { mmap_anonymous(std::ptr::null_mut(), size, protection, MapFlags::SHARED) }?;
        Ok(Self { address: address as usize, count })
    }
}

impl Deref for SharedWords {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned, lives as long as `self`, and is only ever accessed atomically.
        unsafe { std::slice::from_raw_parts(self.address as *const AtomicU64, self.count) }
    }
}

impl Drop for SharedWords {
    fn drop(&mut self) {
        // SAFETY: `new` mapped this range, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.address as _, self.count * size_of::<u64>()) };
    }
}
