//! Regions: the truth about what may be at an address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::Protection;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionKind {
    Image,
    Stack,
    Heap,
    /// What the guest allocated itself.
    Private,
    /// A view of a file or of shared memory.
    Mapped,
    /// Structures that the system keeps in user space, such as a TEB.
    System,
}

/// Where a region's bytes came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileOrigin {
    pub path: PathBuf,
    /// The file offset of the byte at `address`.
    pub offset: u64,
    pub address: u64,
}

/// What the pieces of one allocation, or one section of an image, have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub kind: RegionKind,
    /// For people: "hello.exe .text", "stack". May be empty.
    pub name: String,
    /// The start of the allocation. `Memory::map` fills this in, and the next two.
    pub base: u64,
    pub initial_protection: Protection,
    pub shared: bool,
    pub file: Option<FileOrigin>,
}

impl Origin {
    pub fn new(kind: RegionKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), base: 0, initial_protection: Protection::empty(), shared: false, file: None }
    }
}

/// A run of pages with one state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    /// Empty unless committed.
    pub protection: Protection,
    pub committed: bool,
    pub origin: Arc<Origin>,
}

impl Region {
    pub fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    pub fn size(&self) -> u64 {
        self.end - self.start
    }

    pub fn file_offset(&self, address: u64) -> Option<u64> {
        self.origin.file.as_ref().map(|file| file.offset.wrapping_add(address.wrapping_sub(file.address)))
    }

    /// What counts against the memory limit.
    fn charge(&self) -> u64 {
        if self.protection.contains(Protection::WRITE) { self.size() } else { 0 }
    }

    fn continues_into(&self, next: &Self) -> bool {
        (self.end, self.protection, self.committed) == (next.start, next.protection, next.committed)
            && Arc::ptr_eq(&self.origin, &next.origin)
    }
}

/// Regions that do not overlap, and the gaps between them.
#[derive(Clone, Debug)]
pub(super) struct Regions {
    by_start: BTreeMap<u64, Region>,
    /// Start to end. Kept apart so that finding room does not visit every region.
    gaps: BTreeMap<u64, u64>,
    charged: u64,
}

impl Regions {
    pub fn new(user: Range<u64>) -> Self {
        Self { by_start: BTreeMap::new(), gaps: BTreeMap::from([(user.start, user.end)]), charged: 0 }
    }

    pub fn charged(&self) -> u64 {
        self.charged
    }

    pub fn at(&self, address: u64) -> Option<&Region> {
        self.by_start.range(..=address).next_back().map(|(_, region)| region).filter(|region| address < region.end)
    }

    pub fn all(&self) -> impl Iterator<Item = &Region> {
        self.by_start.values()
    }

    /// The parts of regions that lie in `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Region> {
        let first = self.at(range.start).map_or(range.start, |region| region.start);
        self.by_start.range(first..range.end.max(first)).map(move |(_, region)| Region {
            start: region.start.max(range.start),
            end: region.end.min(range.end),
            ..region.clone()
        })
    }

    pub fn gap_at(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.gaps.range(..=address).next_back()?;
        (address < end).then_some(start..end)
    }

    pub fn is_free(&self, range: &Range<u64>) -> bool {
        self.gap_at(range.start).is_some_and(|gap| range.end <= gap.end)
    }

    pub fn is_mapped(&self, range: &Range<u64>) -> bool {
        self.within(range.clone()).map(|region| region.size()).sum::<u64>() == range.end - range.start
    }

    /// The lowest or highest aligned start of `size` free bytes in `bounds`.
    pub fn find_room(&self, size: u64, alignment: u64, bounds: Range<u64>, highest: bool) -> Option<u64> {
        let first = self.gap_at(bounds.start).map_or(bounds.start, |gap| gap.start);
        let mut gaps = self.gaps.range(first..bounds.end.max(first));
        let fit = |(&start, &end): (&u64, &u64)| {
            let (low, high) = (start.max(bounds.start), end.min(bounds.end).checked_sub(size)?);
            let start = if highest { high - high % alignment } else { low.checked_next_multiple_of(alignment)? };
            (low..=high).contains(&start).then_some(start)
        };
        if highest { gaps.rev().find_map(fit) } else { gaps.find_map(fit) }
    }

    /// Adds a region, replacing whatever it overlaps.
    pub fn insert(&mut self, mut region: Region) {
        self.remove(region.range());
        if let Some(gap) = self.gap_at(region.start) {
            self.gaps.remove(&gap.start);
            let rest = [(gap.start, region.start), (region.end, gap.end)];
            self.gaps.extend(rest.into_iter().filter(|(start, end)| start < end));
        }
        self.charged += region.charge();
        if let Some(before) = self.at(region.start.wrapping_sub(1)).filter(|before| before.continues_into(&region)) {
            region.start = before.start;
        }
        if let Some(end) = self.at(region.end).filter(|after| region.continues_into(after)).map(|after| after.end) {
            self.by_start.remove(&region.end);
            region.end = end;
        }
        self.by_start.insert(region.start, region);
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if self.is_free(&range) {
            return;
        }
        self.split(range.start);
        self.split(range.end);
        for (_, region) in self.by_start.extract_if(range.clone(), |_, _| true) {
            self.charged -= region.charge();
        }
        let start = self.gap_at(range.start.wrapping_sub(1)).map_or(range.start, |gap| gap.start);
        let end = self.gap_at(range.end).map_or(range.end, |gap| gap.end);
        self.gaps.extract_if(start..end, |_, _| true).for_each(drop);
        self.gaps.insert(start, end);
    }

    fn split(&mut self, address: u64) {
        let Some((_, region)) = self.by_start.range_mut(..address).next_back() else { return };
        if address < region.end {
            let upper = Region { start: address, ..region.clone() };
            region.end = address;
            self.by_start.insert(address, upper);
        }
    }
}
