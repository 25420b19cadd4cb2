//! The interpreter's cache of page-table translations.

use std::sync::Arc;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::access::{load, store};
use super::{Access, Memory, PAGE_SIZE, PageFault, page_floor};

const ENTRIES: usize = 1024;

/// Remembers the pages that have been translated. It never needs flushing: the host refuses a stale entry's access,
/// and that counts as a miss.
pub struct Tlb {
    memory: Arc<Memory>,
    base: usize,
    /// Page addresses with the lowest bit set, so that zero is no page.
    readable: [u64; ENTRIES],
    writable: [u64; ENTRIES],
}

fn slot(address: u64) -> usize {
    (address / PAGE_SIZE) as usize % ENTRIES
}

/// An access that crosses into the next page has another tag, and misses.
fn tag<T>(address: u64) -> u64 {
    page_floor(address.wrapping_add(size_of::<T>() as u64 - 1)) | 1
}

impl Tlb {
    pub fn new(memory: Arc<Memory>) -> Self {
        Self { base: memory.window.base(), memory, readable: [0; ENTRIES], writable: [0; ENTRIES] }
    }

    #[inline]
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    #[inline(always)]
    pub fn load<T: FromBytes + IntoBytes>(&mut self, address: u64) -> Result<T, PageFault> {
        if self.readable[slot(address)] == tag::<T>(address)
            // SAFETY: only pages in the window are entered.
            && let Some(value) = unsafe { load(self.base + address as usize) }
        {
            return Ok(value);
        }
        self.load_slowly(address)
    }

    /// Stores all of the value or none of it.
    #[inline(always)]
    pub fn store<T: IntoBytes + Immutable>(&mut self, address: u64, value: T) -> Result<(), PageFault> {
        if self.writable[slot(address)] == tag::<T>(address)
            // SAFETY: only pages in the window are entered.
            && unsafe { store(self.base + address as usize, &value) }.is_some()
        {
            return Ok(());
        }
        self.store_slowly(address, value)
    }

    #[cold]
    fn load_slowly<T: FromBytes + IntoBytes>(&mut self, address: u64) -> Result<T, PageFault> {
        self.memory.check(address, size_of::<T>() as u64, Access::Read)?;
        self.readable[slot(address)] = tag::<u8>(address);
        self.memory.read(address)
    }

    #[cold]
    fn store_slowly<T: IntoBytes + Immutable>(&mut self, address: u64, value: T) -> Result<(), PageFault> {
        self.memory.check(address, size_of::<T>() as u64, Access::Write)?;
        self.writable[slot(address)] = tag::<u8>(address);
        self.memory.write(address, value)
    }
}
