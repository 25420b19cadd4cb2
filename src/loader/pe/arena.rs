//! Guest memory for the loader's own small structures. It is apart from the heap, which comes later.

use rustc_hash::FxHashMap;

use super::layout::{ALLOCATION_GRANULARITY, SHARED_DATA};
use crate::memory::{Backing, MapError, Memory, Origin, PageFault, Place, Protection, RegionKind};

const SMALLEST_BLOCK: u64 = 16;

/// Blocks are a power of two in size and aligned to it, up to the allocation granularity.
#[derive(Default)]
pub(super) struct Arena {
    next: u64,
    end: u64,
    sizes: FxHashMap<u64, u64>,
    free: FxHashMap<u64, Vec<u64>>,
}

impl Arena {
    /// Returns `size` zero bytes.
    pub fn allocate(&mut self, memory: &Memory, size: u64) -> Result<u64, MapError> {
        let block = size.max(SMALLEST_BLOCK).checked_next_power_of_two().ok_or(MapError::OutOfMemory)?;
        let address = match self.free.get_mut(&block).and_then(Vec::pop) {
            Some(address) => memory.fill(address, 0, block).map(|()| address).map_err(taken_away)?,
            None if block >= ALLOCATION_GRANULARITY => map_system(memory, block, "loader data")?,
            None => {
                if self.next.next_multiple_of(block) + block > self.end {
                    self.next = map_system(memory, ALLOCATION_GRANULARITY, "loader data")?;
                    self.end = self.next + ALLOCATION_GRANULARITY;
                }
                self.next = self.next.next_multiple_of(block) + block;
                self.next - block
            }
        };
        self.sizes.insert(address, block);
        Ok(address)
    }

    pub fn free(&mut self, address: u64) {
        if let Some(block) = self.sizes.remove(&address) {
            self.free.entry(block).or_default().push(address);
        }
    }
}

/// Maps writable zeros where Windows keeps such things: downwards from the shared data page.
pub(super) fn map_system(memory: &Memory, size: u64, name: &str) -> Result<u64, MapError> {
    let map = |end| {
        let place = Place::Highest { within: 0..end, alignment: ALLOCATION_GRANULARITY };
        memory.map(place, size, Protection::READ_WRITE, Backing::Zeros, Origin::new(RegionKind::System, name))
    };
    map(SHARED_DATA).or_else(|_| map(u64::MAX))
}

/// The loader's own memory faults only if the guest has freed or protected it.
pub(super) fn taken_away(_: PageFault) -> MapError {
    MapError::NotMapped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Width;

    #[test]
    fn blocks_are_aligned_apart_and_zero_when_reused() {
        let (memory, mut arena) = (Memory::new(Width::Bits32, 0x7fff_0000, None).unwrap(), Arena::default());
        let sizes = [1u64, 100, 5000, 24, 40_000, 30_000, 30_000, 200_000];
        let mut blocks = sizes.map(|size| (arena.allocate(&memory, size).unwrap(), size));
        blocks.sort();
        assert!(blocks.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0));
        for (address, size) in blocks {
            assert_eq!(address % size.next_power_of_two().min(ALLOCATION_GRANULARITY), 0);
            memory.fill(address, 0xff, size).unwrap();
            arena.free(address);
            assert_eq!(arena.allocate(&memory, size).unwrap(), address);
            assert_eq!(memory.read::<u8>(address + size - 1), Ok(0));
        }
    }
}
