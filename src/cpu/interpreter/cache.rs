//! The blocks that one interpreter has decoded.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::block::Block;
use crate::cpu::{CodeSpace, Fault};
use crate::memory::{Memory, page_floor};

/// The cache starts afresh after decoding this many instructions, which take about 50 MB.
const MAX_OPS: usize = 1 << 19;

/// A block's place in the cache. It is only ever a hint: the block may have been dropped since.
#[derive(Clone, Copy, Default)]
pub struct BlockId(u32);

struct Entry {
    block: Block,
    /// The blocks that last came next: without a branch, and with one.
    successors: [BlockId; 2],
}

pub struct Cache {
    entries: Vec<Option<Entry>>,
    by_start: FxHashMap<u64, BlockId>,
    by_page: BTreeMap<u64, Vec<BlockId>>,
    ops: usize,
    max_block_ops: usize,
    /// The memory's code epoch up to which changes have been applied.
    epoch: u64,
}

impl Cache {
    pub fn new(max_block_ops: usize, epoch: u64) -> Self {
        Self {
            entries: Vec::new(),
            by_start: FxHashMap::default(),
            by_page: BTreeMap::new(),
            ops: 0,
            max_block_ops,
            epoch,
        }
    }

    /// The block at `address`, and the code epoch for which it holds. `last` is the block that ran before it, and
    /// becomes this one.
    #[inline(always)]
    pub fn next(&mut self, code: &CodeSpace, last: &mut BlockId, address: u64) -> Result<(&Block, u64), Fault> {
        if code.memory.code_epoch() != self.epoch {
            self.drop_changed(&code.memory);
        }
        let linked = self.entry(*last).map(|entry| entry.successors[usize::from(address != entry.block.next)]);
        *last = match linked {
            Some(id) if self.is_current_at(id, &code.memory, address) => id,
            _ => self.link(code, *last, address)?,
        };
        let entry = self.entry(*last).expect("the block has just been found or made");
        Ok((&entry.block, self.epoch))
    }

    #[inline(always)]
    fn entry(&self, id: BlockId) -> Option<&Entry> {
        self.entries.get(id.0 as usize)?.as_ref()
    }

    #[inline(always)]
    fn is_current_at(&self, id: BlockId, memory: &Memory, address: u64) -> bool {
        self.entry(id).is_some_and(|entry| entry.block.bytes.start == address && entry.block.is_current(memory))
    }

    #[inline(never)]
    fn link(&mut self, code: &CodeSpace, from: BlockId, address: u64) -> Result<BlockId, Fault> {
        let id = match self.by_start.get(&address) {
            Some(&id) if self.is_current_at(id, &code.memory, address) => id,
            _ => self.insert(Block::decode(code, address, self.max_block_ops)?),
        };
        if let Some(Some(entry)) = self.entries.get_mut(from.0 as usize) {
            entry.successors[usize::from(address != entry.block.next)] = id;
        }
        Ok(id)
    }

    fn insert(&mut self, block: Block) -> BlockId {
        if self.ops >= MAX_OPS {
            self.clear();
        }
        let id = BlockId(self.entries.len() as u32);
        let (first_page, last_page) = (page_floor(block.bytes.start), page_floor(block.bytes.end - 1));
        self.by_page.entry(first_page).or_default().push(id);
        if last_page != first_page {
            self.by_page.entry(last_page).or_default().push(id);
        }
        if let Some(stale) = self.by_start.insert(block.bytes.start, id) {
            self.entries[stale.0 as usize] = None;
        }
        self.ops += block.ops.len();
        self.entries.push(Some(Entry { block, successors: Default::default() }));
        id
    }

    fn clear(&mut self) {
        *self = Self::new(self.max_block_ops, self.epoch);
    }

    #[cold]
    fn drop_changed(&mut self, memory: &Memory) {
        let (epoch, changes) = memory.code_changes_since(self.epoch);
        self.epoch = epoch;
        match changes {
            Some(ranges) => ranges.into_iter().for_each(|range| self.drop_pages(range)),
            None => self.clear(),
        }
    }

    fn drop_pages(&mut self, range: Range<u64>) {
        for id in self.by_page.extract_if(page_floor(range.start)..range.end, |_, _| true).flat_map(|(_, ids)| ids) {
            if let Some(entry) = self.entries[id.0 as usize].take() {
                self.by_start.remove(&entry.block.bytes.start);
            }
        }
    }
}
