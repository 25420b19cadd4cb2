//! A heap in guest memory, with constant-time allocation, release and size.
//!
//! Sizes are rounded up to a class. Each class has a free list; fresh blocks are cut from the end of the newest
//! segment, or mapped one by one if they are large. The eight bytes before a block are its header: its size, class and a
//! check while it is in use, the next free block otherwise. So the host keeps nothing for each small block, and a
//! write to freed memory harms no list.

use std::ops::Range;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::loader::pe::layout::ALLOCATION_GRANULARITY;
use crate::memory::{Backing, Memory, Origin, Place, Protection, RegionKind, page_ceil};
use crate::windows::api::Result;
use crate::windows::codes::Status;

const HEADER: u64 = 8;
const ALIGNMENT: u64 = 16;
/// Classes are `ALIGNMENT` apart up to here, and then four to each doubling.
const LINEAR_LIMIT: u64 = 1024;
const LINEAR_CLASSES: u64 = LINEAR_LIMIT / ALIGNMENT;
/// Blocks above this get a mapping of their own.
const SMALL_LIMIT: u64 = 512 << 10;
const SMALL_CLASSES: usize = class_of(SMALL_LIMIT - HEADER) + 1;
const LARGEST: u64 = 1 << 40;
const FIRST_SEGMENT: u64 = 256 << 10;
const LARGEST_SEGMENT: u64 = 16 << 20;
/// Freed large blocks are kept up to this total, since mapping and touching them again is slow.
const SPARE_LIMIT: u64 = 32 << 20;
/// Programs read the start of a heap as its control block; it holds zeros.
const CONTROL_BLOCK: u64 = 0x100;

#[inline]
const fn class_of(size: u64) -> usize {
    let last = size + HEADER - 1;
    if last < LINEAR_LIMIT {
        return (last / ALIGNMENT) as usize;
    }
    let doublings = (last.ilog2() - LINEAR_LIMIT.ilog2()) as u64;
    (LINEAR_CLASSES + doublings * 4 + (last >> (last.ilog2() - 2) & 3)) as usize
}

/// The distance between blocks of a class.
#[inline]
fn stride(class: usize) -> u64 {
    match (class as u64).checked_sub(LINEAR_CLASSES) {
        None => (class as u64 + 1) * ALIGNMENT,
        Some(step) => (LINEAR_LIMIT / 4 * (5 + step % 4)) << (step / 4),
    }
}

pub struct Heap {
    /// The start of the first segment, which is the heap's handle.
    pub base: u64,
    protection: Protection,
    /// The most that it may map.
    limit: u64,
    state: Mutex<State>,
}

struct State {
    free: [u64; SMALL_CLASSES],
    /// The part of the newest segment that has never been handed out, from a header on.
    fresh: Range<u64>,
    segments: Vec<Range<u64>>,
    /// The size of each large block in use.
    large: FxHashMap<u64, u64>,
    /// Freed large blocks with their classes, oldest first.
    spare: Vec<(u64, usize)>,
    mapped: u64,
}

struct Block {
    size: u64,
    class: usize,
}

fn large_range(address: u64, class: usize) -> Range<u64> {
    address - ALIGNMENT..page_ceil(address + stride(class))
}

fn map(memory: &Memory, size: u64, protection: Protection) -> Result<u64, Status> {
    let (place, origin) = (Place::anywhere(ALLOCATION_GRANULARITY), Origin::new(RegionKind::Heap, "heap"));
    memory.map(place, size, protection, Backing::Zeros, origin).map_err(|_| Status::NO_MEMORY)
}

impl Heap {
    pub fn new(memory: &Memory, protection: Protection, limit: Option<u64>) -> Result<Self, Status> {
        let limit = limit.map_or(u64::MAX, page_ceil);
        let size = FIRST_SEGMENT.min(limit);
        let base = map(memory, size, protection)?;
        let state = State {
            free: [0; SMALL_CLASSES],
            fresh: base + CONTROL_BLOCK + HEADER..base + size,
            segments: std::iter::once(base..base + size).collect(),
            large: FxHashMap::default(),
            spare: Vec::new(),
            mapped: size,
        };
        Ok(Self { base, protection, limit, state: Mutex::new(state) })
    }

    /// The top 24 bits of a header in use. The highest is set, as it is in no address.
    #[inline]
    fn check(&self, address: u64) -> u64 {
        (address >> 4 ^ self.base >> 16) & 0x7f_ffff | 0x80_0000
    }

    #[inline]
    fn write_header(&self, memory: &Memory, address: u64, block: Block) -> Result<()> {
        let header = self.check(address) << 40 | (block.class as u64) << 32 | u64::from(block.size as u32);
        Ok(memory.write(address.wrapping_sub(HEADER), header)?)
    }

    #[inline]
    fn block(&self, memory: &Memory, address: u64) -> Result<Block, Status> {
        let header: u64 = memory.read(address.wrapping_sub(HEADER)).map_err(|_| Status::INVALID_PARAMETER)?;
        let (size, class) = (u64::from(header as u32), usize::from((header >> 32) as u8));
        if header >> 40 != self.check(address) {
            return Err(Status::INVALID_PARAMETER);
        }
        if class < SMALL_CLASSES {
            return Ok(Block { size, class });
        }
        let size = *self.state.lock().large.get(&address).ok_or(Status::INVALID_PARAMETER)?;
        Ok(Block { size, class: class_of(size) })
    }

    pub fn size(&self, memory: &Memory, address: u64) -> Result<u64> {
        Ok(self.block(memory, address)?.size)
    }

    #[inline]
    pub fn allocate(&self, memory: &Memory, size: u64, zeroed: bool) -> Result<u64> {
        if size > LARGEST {
            return Err(Status::NO_MEMORY.into());
        }
        let class = class_of(size);
        let mut state = self.state.lock();
        let (address, used) = match state.free.get(class) {
            Some(0) => (self.cut(memory, &mut state, stride(class))?, false),
            Some(&address) => {
                state.free[class] = memory.read(address.wrapping_sub(HEADER))?;
                (address, true)
            }
            None => self.allocate_large(memory, &mut state, size)?,
        };
        drop(state);
        self.write_header(memory, address, Block { size, class })?;
        if zeroed && used {
            memory.fill(address, 0, size)?;
        }
        Ok(address)
    }

    fn cut(&self, memory: &Memory, state: &mut State, stride: u64) -> Result<u64, Status> {
        if state.fresh.end - state.fresh.start < stride {
            let needed = page_ceil(stride + HEADER);
            let size = state.mapped.min(LARGEST_SEGMENT).min(self.limit - state.mapped).max(needed);
            let segment = self.grow(memory, state, size).or_else(|_| self.grow(memory, state, needed))?;
            state.fresh = segment.start + HEADER..segment.end;
            state.segments.push(segment);
        }
        state.fresh.start += stride;
        Ok(state.fresh.start - stride + HEADER)
    }

    fn grow(&self, memory: &Memory, state: &mut State, size: u64) -> Result<Range<u64>, Status> {
        if size > self.limit - state.mapped {
            return Err(Status::NO_MEMORY);
        }
        let start = map(memory, size, self.protection).or_else(|_| {
            state.trim(memory, 0);
            map(memory, size, self.protection)
        })?;
        state.mapped += size;
        Ok(start..start + size)
    }

    /// Also tells whether the block has been used before.
    #[cold]
    fn allocate_large(&self, memory: &Memory, state: &mut State, size: u64) -> Result<(u64, bool), Status> {
        let class = class_of(size);
        let spare = state.spare.iter().rposition(|spare| spare.1 == class).map(|index| state.spare.remove(index).0);
        let address = match spare {
            Some(address) => address,
            None => self.grow(memory, state, large_range(ALIGNMENT, class).end)?.start + ALIGNMENT,
        };
        state.large.insert(address, size);
        Ok((address, spare.is_some()))
    }

    #[inline]
    pub fn free(&self, memory: &Memory, address: u64) -> Result<()> {
        let class = self.block(memory, address)?.class;
        let mut state = self.state.lock();
        if let Some(first) = state.free.get_mut(class) {
            memory.write(address - HEADER, *first)?;
            *first = address;
        } else if state.large.remove(&address).is_some() {
            state.spare.push((address, class));
            state.trim(memory, SPARE_LIMIT);
        }
        Ok(())
    }

    pub fn reallocate(&self, memory: &Memory, address: u64, size: u64, zeroed: bool, in_place: bool) -> Result<u64> {
        let old = self.block(memory, address)?;
        let (class, small) = (class_of(size.min(LARGEST + 1)), old.class < SMALL_CLASSES);
        let shrinks = class < old.class && (in_place || small && size >= stride(old.class) / 2);
        if class != old.class && !shrinks {
            if in_place {
                return Err(Status::NO_MEMORY.into());
            }
            let moved = self.allocate(memory, size, zeroed)?;
            memory.copy(moved, address, old.size.min(size))?;
            return self.free(memory, address).map(|()| moved);
        }
        if !small {
            self.resize_large(memory, address, old.class, size);
        }
        self.write_header(memory, address, Block { size, class: if small { old.class } else { class } })?;
        if zeroed && size > old.size {
            memory.fill(address + old.size, 0, size - old.size)?;
        }
        Ok(address)
    }

    /// Gives back the pages that the new size's class does not need. A block that becomes small lives on in a segment.
    fn resize_large(&self, memory: &Memory, address: u64, old_class: usize, size: u64) {
        let mut state = self.state.lock();
        let kept = large_range(address, class_of(size));
        state.unmap(memory, kept.end..large_range(address, old_class).end);
        if class_of(size) < SMALL_CLASSES {
            state.large.remove(&address);
            state.segments.push(kept);
        } else {
            state.large.insert(address, size);
        }
    }

    /// The address and size of each block in use, in order. A free block does not keep its size, so the search steps
    /// through it.
    pub fn blocks(&self, memory: &Memory) -> Vec<(u64, u64)> {
        let state = self.state.lock();
        let (segments, fresh) = (state.segments.clone(), state.fresh.clone());
        let mut blocks: Vec<_> = state.large.iter().map(|(&address, &size)| (address, size)).collect();
        drop(state);
        for segment in segments {
            let mut address = segment.start + ALIGNMENT;
            while address < segment.end && address != fresh.start + HEADER {
                let block = self.block(memory, address).ok();
                blocks.extend(block.as_ref().map(|block| (address, block.size)));
                address += block.map_or(ALIGNMENT, |block| stride(block.class));
            }
        }
        blocks.sort_unstable();
        blocks
    }

    /// Unmaps the freed large blocks.
    pub fn compact(&self, memory: &Memory) -> u64 {
        let mut state = self.state.lock();
        state.trim(memory, 0);
        state.fresh.end - state.fresh.start
    }

    pub fn destroy(&self, memory: &Memory) {
        let state = &mut *self.state.lock();
        state.trim(memory, 0);
        let mut ranges = std::mem::take(&mut state.segments);
        ranges.extend(state.large.drain().map(|(address, size)| large_range(address, class_of(size))));
        ranges.into_iter().for_each(|range| state.unmap(memory, range));
        (state.free, state.fresh) = ([0; SMALL_CLASSES], 0..0);
    }
}

impl State {
    fn trim(&mut self, memory: &Memory, limit: u64) {
        while self.spare.iter().map(|&(_, class)| stride(class)).sum::<u64>() > limit {
            let (address, class) = self.spare.remove(0);
            self.unmap(memory, large_range(address, class));
        }
    }

    fn unmap(&mut self, memory: &Memory, range: Range<u64>) {
        if memory.unmap(range.clone()).is_ok() {
            self.mapped = self.mapped.saturating_sub(range.end - range.start);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::memory::Width;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn a_class_is_the_smallest_that_fits(bits in 0..40u32, fraction: u64) {
            let size = fraction % (1 << bits);
            let class = class_of(size);
            prop_assert!(stride(class) >= size + HEADER && stride(class).is_multiple_of(ALIGNMENT));
            prop_assert!(class == 0 || stride(class - 1) < size + HEADER);
        }

        #[test]
        fn blocks_keep_their_contents_and_sizes(steps in prop::collection::vec((0..8usize, 0..22u32, any::<u64>()), 1..60)) {
            let memory = Memory::new(Width::Bits32, 1 << 31, None).unwrap();
            let heap = Heap::new(&memory, Protection::READ_WRITE, None).unwrap();
            let mut blocks = [None::<(u64, u64)>; 8];
            for (slot, bits, random) in steps {
                let (size, byte) = (random % (1 << bits), slot as u8 + 1);
                let (address, kept) = match blocks[slot].take() {
                    None => (heap.allocate(&memory, size, true).unwrap(), 0),
                    Some((address, _)) if random >> 62 == 0 => {
                        heap.free(&memory, address).unwrap();
                        prop_assert!(heap.free(&memory, address).is_err());
                        continue;
                    }
                    Some((address, old)) => {
                        let in_place = size < old && random >> 63 == 1;
                        (heap.reallocate(&memory, address, size, true, in_place).unwrap(), old.min(size))
                    }
                };
                let mut expected = vec![byte; kept as usize];
                expected.resize(size as usize, 0);
                prop_assert!(memory.read_vec::<u8>(address, size).unwrap() == expected);
                prop_assert_eq!((heap.size(&memory, address).unwrap(), address % ALIGNMENT), (size, 0));
                memory.fill(address, byte, size).unwrap();
                blocks[slot] = Some((address, size));
            }
            let mut expected: Vec<_> = blocks.into_iter().flatten().collect();
            expected.sort_unstable();
            prop_assert_eq!(heap.blocks(&memory), expected);
            heap.destroy(&memory);
            prop_assert_eq!(memory.charged(), 0);
        }
    }
}
