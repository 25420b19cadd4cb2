//! Remembering what an address space used to hold, so that another can be made to look as it did.
//!
//! Nothing is copied in advance. A page is *armed* by making it read-only to the host, and its contents are saved just
//! before they first change. So what a page held at a moment when it was armed is the first version saved since, or
//! else what it holds now. Every page is armed at a checkpoint, and a range is armed when it gets new contents.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use rustix::mm::ProtFlags;

use super::{MapError, Memory, PAGE_SIZE, PageSource, Protection, Region, State, pages};
use crate::host::access;

/// The pages of an aligned group of this size are saved together, which keeps faults and host mappings few.
const GROUP: u64 = 64 << 10;

/// Counts the calls of [`Memory::next_moment`].
type Moment = u64;

/// How a range was laid out at the start of a moment.
#[derive(Clone)]
pub struct Layout {
    pub range: Range<u64>,
    regions: Vec<Region>,
    /// The moment at which the range was armed, if it has new contents.
    contents: Option<Moment>,
}

impl Layout {
    pub fn includes_contents(&self) -> bool {
        self.contents.is_some()
    }
}

/// What a page held when a moment began; `None` is zeros.
type Version = (Moment, Option<Box<[u8]>>);

#[derive(Default)]
pub(super) struct History {
    moment: Moment,
    /// The pages that are not armed.
    dirty: BTreeSet<u64>,
    versions: BTreeMap<u64, Vec<Version>>,
    /// Ranges that lost their contents. Their pages that have no version for that moment held zeros.
    emptied: Vec<(Moment, Range<u64>)>,
    /// What has new contents, and what has only a new protection or name, since this moment began.
    renewed: Vec<Range<u64>>,
    altered: Vec<Range<u64>>,
    saved_bytes: u64,
}

impl History {
    /// The runs of pages in `range` that the host may write.
    pub fn dirty_runs(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for &page in self.dirty.range(range) {
            match runs.last_mut() {
                Some(run) if run.end == page => run.end += PAGE_SIZE,
                _ => runs.push(pages(page, 1)),
            }
        }
        runs
    }

    fn needs_saving(&self, page: u64) -> bool {
        !self.dirty.contains(&page) && !self.renewed.iter().any(|range| range.contains(&page))
    }
}

impl State {
    pub fn note_alteration(&mut self, range: &Range<u64>) {
        self.history.iter_mut().for_each(|history| history.altered.push(range.clone()));
    }
}

impl Memory {
    /// Begins a moment, and returns how the layout changed during the last. The first call starts the history.
    pub fn next_moment(&self) -> Result<Vec<Layout>, MapError> {
        let state = &mut *self.state.lock();
        let history = state.history.get_or_insert_default();
        history.moment += 1;
        let moment = history.moment;
        let renewed = std::mem::take(&mut history.renewed).into_iter().map(|range| (range, Some(moment)));
        let altered = std::mem::take(&mut history.altered).into_iter().map(|range| (range, None));
        renewed.chain(altered).map(|(range, contents)| self.layout(state, range, contents)).collect()
    }

    /// Arms every page, and returns the whole layout. Call it at the start of a moment.
    pub fn checkpoint(&self) -> Result<Layout, MapError> {
        let state = &mut *self.state.lock();
        let moment = state.history.get_or_insert_default().moment;
        self.layout(state, self.user_range(), Some(moment))
    }

    fn layout(&self, state: &mut State, range: Range<u64>, contents: Option<Moment>) -> Result<Layout, MapError> {
        if let Some(history) = state.history.as_mut().filter(|_| contents.is_some()) {
            history.dirty.extract_if(range.clone(), |_| true).for_each(drop);
            self.mirror(state, range.clone())?;
        }
        Ok(Layout { regions: state.regions.within(range.clone()).collect(), range, contents })
    }

    /// The bytes written since they were armed, and the bytes that the history holds.
    pub fn history_size(&self) -> (u64, u64) {
        let size = |history: &History| (history.dirty.len() as u64 * PAGE_SIZE, history.saved_bytes);
        self.state.lock().history.as_ref().map_or((0, 0), size)
    }

    /// Drops what is needed only to go back before this checkpoint.
    pub fn forget_before(&self, checkpoint: &Layout) {
        let mut state = self.state.lock();
        let (Some(history), Some(oldest)) = (&mut state.history, checkpoint.contents) else { return };
        history.emptied.retain(|&(moment, _)| moment >= oldest);
        for versions in history.versions.values_mut() {
            let stale = versions.partition_point(|&(moment, _)| moment < oldest);
            history.saved_bytes -= versions.drain(..stale).flat_map(|(_, bytes)| bytes).count() as u64 * PAGE_SIZE;
        }
    }

    /// Stops saving anything, and lets the host write everywhere again.
    pub fn end_history(&self) -> Result<(), MapError> {
        let state = &mut *self.state.lock();
        state.history = None;
        self.mirror(state, self.user_range())
    }

    /// Makes a range of this address space look as it did in `original`, which gave the layout.
    pub fn imitate(&self, original: &Arc<Self>, layout: &Layout) -> Result<(), MapError> {
        if layout.includes_contents() {
            self.unmap(layout.range.clone())?;
        }
        for region in &layout.regions {
            self.state.lock().regions.insert(region.clone());
            match layout.contents {
                _ if !region.committed => {}
                Some(moment) => self.defer(region.range(), Arc::new(Past { memory: original.clone(), moment }))?,
                None => self.protect(region.range(), region.protection)?,
            }
        }
        Ok(())
    }

    /// Reads whatever the protection is, without touching a guard page. Returns how many bytes are there.
    pub fn peek(&self, address: u64, bytes: &mut [u8]) -> usize {
        self.peek_locked(&mut self.state.lock(), address, bytes)
    }

    fn peek_locked(&self, state: &mut State, address: u64, bytes: &mut [u8]) -> usize {
        let mut done = 0;
        while let Some(at) = address.checked_add(done as u64).filter(|_| done < bytes.len())
            && let Some(&Region { end, protection, committed: true, .. }) = state.regions.at(at)
        {
            let len = (bytes.len() - done).min((end - at) as usize);
            let range = pages(at, len as u64);
            let locked = protection.is_empty() || protection.contains(Protection::GUARD);
            let ready = self.produce_deferred(state, &range).is_ok()
                && (!locked
                    || self.window.reservation.protect(self.window.host_range(&range), ProtFlags::READ).is_ok());
            // SAFETY: a region lies in the window, and the slice has `len` bytes from `done` on.
            let copied = ready
                && unsafe { access::copy(bytes[done..].as_mut_ptr() as usize, self.window.base() + at as usize, len) };
            if locked && self.mirror(state, range).is_err() || !copied {
                break;
            }
            done += len;
        }
        done
    }

    /// Saves an armed page. One of zeros needs no version if its range is about to count as emptied.
    fn save(&self, state: &mut State, page: u64, even_zeros: bool) {
        const ZEROS: [u8; PAGE_SIZE as usize] = [0; _];
        if !state.history.as_ref().is_some_and(|history| history.needs_saving(page)) {
            return;
        }
        let mut bytes = ZEROS;
        self.peek_locked(state, page, &mut bytes);
        let bytes = (bytes != ZEROS).then(|| bytes.into());
        if let Some(history) = state.history.as_mut().filter(|_| even_zeros || bytes.is_some()) {
            history.saved_bytes += if bytes.is_some() { PAGE_SIZE } else { 0 };
            history.versions.entry(page).or_default().push((history.moment, bytes));
        }
    }

    /// Lets the host write a page, once it is saved.
    pub(super) fn disarm(&self, state: &mut State, page: u64) -> Result<(), MapError> {
        let armed = state.history.as_ref().is_some_and(|history| !history.dirty.contains(&page));
        let Some(region) = state.regions.at(page).filter(|_| armed) else { return Ok(()) };
        let start = page - page % GROUP;
        let group = start.max(region.start)..region.end.min(start + GROUP);
        self.produce_deferred(state, &group)?;
        for page in group.clone().step_by(PAGE_SIZE as usize) {
            self.save(state, page, true);
            state.history.iter_mut().for_each(|history| _ = history.dirty.insert(page));
        }
        self.mirror(state, group)
    }

    /// Saves a range that is about to lose its contents.
    pub(super) fn before_renewal(&self, state: &mut State, range: &Range<u64>) {
        let Some(history) = &state.history else { return };
        // Address space that was only set aside can be far too large to look through.
        let never_used = |region: &Region| {
            (region.protection | region.origin.initial_protection).is_empty()
                && region.origin.file.is_none()
                && history.versions.range(region.range()).next().is_none()
        };
        let used = state.regions.within(range.clone()).filter(|region| region.committed && !never_used(region));
        for region in used.collect::<Vec<_>>() {
            region.range().step_by(PAGE_SIZE as usize).for_each(|page| self.save(state, page, false));
        }
        if let Some(history) = &mut state.history {
            history.dirty.extract_if(range.clone(), |_| true).for_each(drop);
            history.emptied.push((history.moment, range.clone()));
            history.renewed.push(range.clone());
        }
    }
}

/// The contents of another address space, at a moment when they were armed.
struct Past {
    memory: Arc<Memory>,
    moment: Moment,
}

impl PageSource for Past {
    fn fill(&self, address: u64, bytes: &mut [u8]) {
        let (state, end) = (&mut *self.memory.state.lock(), address + bytes.len() as u64);
        let Some(history) = &state.history else { return };
        let since = &history.emptied[history.emptied.partition_point(|&(moment, _)| moment < self.moment)..];
        let emptied: Vec<_> = since.iter().filter(|(_, range)| range.start < end && address < range.end).collect();
        let mut unchanged = Vec::new();
        for (page, bytes) in (address..).step_by(PAGE_SIZE as usize).zip(bytes.chunks_mut(PAGE_SIZE as usize)) {
            let emptied_at = emptied.iter().find(|(_, range)| range.contains(&page)).map(|&&(moment, _)| moment);
            let versions = history.versions.get(&page).map_or(&[][..], Vec::as_slice);
            let first = versions.get(versions.partition_point(|&(moment, _)| moment < self.moment));
            match first.filter(|&&(moment, _)| emptied_at.is_none_or(|emptied| moment <= emptied)) {
                Some((_, Some(saved))) => bytes.copy_from_slice(saved),
                None if emptied_at.is_none() => unchanged.push((page, bytes)),
                _ => {}
            }
        }
        for (page, bytes) in unchanged {
            self.memory.peek_locked(state, page, bytes);
        }
    }
}
