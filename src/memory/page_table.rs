//! The page tables: two levels over 4 GB, or four levels, filled from the regions as pages are touched.

use std::ops::Range;

use super::{Access, PAGE_SIZE, Protection, Width};

const PRESENT: u64 = 1;
const WRITABLE: u64 = 1 << 1;
const USER: u64 = 1 << 2;
const ACCESSED: u64 = 1 << 5;
const DIRTY: u64 = 1 << 6;
/// Two-level tables have no such bit on hardware; here they keep it too, so that 32-bit guests get DEP.
const NO_EXECUTE: u64 = 1 << 63;
const FRAME: u64 = 0x000f_ffff_ffff_f000;

/// One level of a translation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WalkStep {
    pub level: &'static str,
    /// The simulated physical address of the table.
    pub table: u64,
    pub index: usize,
    /// In the hardware's format. Zero if nothing is present.
    pub entry: u64,
}

impl WalkStep {
    /// The simulated physical address that the entry leads to.
    pub fn frame(&self) -> Option<u64> {
        (self.entry & PRESENT != 0).then_some(self.entry & FRAME)
    }
}

pub(super) struct PageTables {
    levels: &'static [&'static str],
    index_bits: u32,
    /// Tables take the first simulated frames, so a table's frame number is its index here. The root is first.
    tables: Vec<Box<[u64]>>,
    next_data_frame: u64,
}

impl PageTables {
    pub fn new(width: Width) -> Self {
        const FIRST_DATA_FRAME: u64 = 0x4000_0000;
        let (levels, index_bits): (&[_], _) = match width {
            Width::Bits32 => (&["page directory", "page table"], 10),
            Width::Bits64 => (&["PML4", "page-directory pointers", "page directory", "page table"], 9),
        };
        Self { levels, index_bits, tables: vec![vec![0; 1 << index_bits].into()], next_data_frame: FIRST_DATA_FRAME }
    }

    /// log2 of the bytes that one entry at this depth covers.
    fn shift(&self, depth: usize) -> u32 {
        PAGE_SIZE.ilog2() + self.index_bits * (self.levels.len() - 1 - depth) as u32
    }

    fn index(&self, address: u64, depth: usize) -> usize {
        (address >> self.shift(depth)) as usize & ((1 << self.index_bits) - 1)
    }

    /// The steps of the translation, up to the first entry that is not present.
    pub fn walk(&self, address: u64) -> impl Iterator<Item = WalkStep> {
        let mut next = Some(0);
        self.levels.iter().enumerate().map_while(move |(depth, &level)| {
            let (table, index) = (next?, self.index(address, depth));
            let step = WalkStep { level, table, index, entry: self.tables[(table / PAGE_SIZE) as usize][index] };
            next = step.frame();
            Some(step)
        })
    }

    /// Whether the tables allow the access as they stand. A first write has to set the dirty bit, so it misses.
    pub fn allow(&self, address: u64, access: Access) -> bool {
        let entry = self.walk(address).last().map_or(0, |step| step.entry);
        match access {
            Access::Read => entry & PRESENT != 0,
            Access::Write => entry & (WRITABLE | DIRTY) == WRITABLE | DIRTY,
            Access::Execute => entry & (PRESENT | NO_EXECUTE) == PRESENT,
        }
    }

    /// Enters a page, and says whether it was absent.
    pub fn fill(&mut self, address: u64, protection: Protection, access: Access) -> bool {
        let (mut table, last) = (0, self.levels.len() - 1);
        for depth in 0..last {
            let index = self.index(address, depth);
            if self.tables[table][index] == 0 {
                self.tables[table][index] = (self.tables.len() as u64 * PAGE_SIZE) | PRESENT | WRITABLE | USER;
                self.tables.push(vec![0; 1 << self.index_bits].into());
            }
            table = ((self.tables[table][index] & FRAME) / PAGE_SIZE) as usize;
        }
        let index = self.index(address, last);
        let entry = &mut self.tables[table][index];
        let absent = *entry == 0;
        if absent {
            *entry = self.next_data_frame | PRESENT | USER | ACCESSED;
            self.next_data_frame = (self.next_data_frame + PAGE_SIZE) & FRAME;
        }
        *entry = with_protection(*entry, protection) | if access == Access::Write { DIRTY } else { 0 };
        absent
    }

    /// Gives the present pages of `range` a new protection; an inaccessible page leaves the tables.
    pub fn protect(&mut self, range: Range<u64>, protection: Protection) {
        self.protect_below(0, 0, 0, &range, protection);
    }

    fn protect_below(&mut self, table: usize, depth: usize, base: u64, range: &Range<u64>, protection: Protection) {
        let shift = self.shift(depth);
        let first = range.start.saturating_sub(base) >> shift;
        let last = ((range.end - 1 - base) >> shift).min((1 << self.index_bits) - 1);
        for index in first..=last {
            match &mut self.tables[table][index as usize] {
                0 => {}
                entry if depth == self.levels.len() - 1 => *entry = with_protection(*entry, protection),
                &mut entry => {
                    let child = ((entry & FRAME) / PAGE_SIZE) as usize;
                    self.protect_below(child, depth + 1, base + (index << shift), range, protection);
                }
            }
        }
    }
}

fn with_protection(entry: u64, protection: Protection) -> u64 {
    if !protection.allows(Access::Read) || protection.contains(Protection::GUARD) {
        return 0;
    }
    let writable = if protection.allows(Access::Write) { WRITABLE } else { 0 };
    let no_execute = if protection.allows(Access::Execute) { 0 } else { NO_EXECUTE };
    (entry & !(WRITABLE | NO_EXECUTE)) | writable | no_execute
}
