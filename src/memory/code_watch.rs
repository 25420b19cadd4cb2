//! Noticing when code that an engine has decoded changes.
//!
//! A page that code was fetched from is read-only to the host, so the first write to it comes through the page-fault
//! handler. That logs the change, and the engines drop what they made of the page. A page that keeps being written
//! is no longer watched: it is *volatile*, and the engines compare its bytes before they trust them. A guest's compiler
//! soon stops writing to a page and goes on running it, so one that is run a lot is watched again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use super::{Access, MapError, Memory, PAGE_SIZE, PageFault, Protection, State, page_floor, pages};

const WRITES_UNTIL_VOLATILE: u8 = 8;
const LOG_LENGTH: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Fetched {
    pub len: usize,
    /// The bytes can change without notice.
    pub volatile: bool,
}

#[derive(Default)]
struct PageHistory {
    /// While it was watched.
    writes: u8,
    /// How often it has been watched again, which is how many samples it has to wait for the next time.
    reprieves: u8,
    samples: u8,
}

#[derive(Default)]
pub(super) struct CodeWatch {
    watched: BTreeSet<u64>,
    /// Pages that code was fetched from while they were volatile.
    unwatched: BTreeSet<u64>,
    history: BTreeMap<u64, PageHistory>,
    /// By path, whether a shared file changes only through this memory: see `shared_code`.
    pub own_files: BTreeMap<PathBuf, bool>,
    pub has_shared_code: bool,
    /// The latest changes; the last one made the current epoch.
    log: VecDeque<Range<u64>>,
}

impl CodeWatch {
    pub fn watched(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        self.watched.range(range).copied()
    }

    pub fn is_watched(&self, page: u64) -> bool {
        self.watched.contains(&page)
    }

    /// The parts of `range` between its watched pages.
    pub fn unwatched_runs(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let starts = std::iter::once(range.start).chain(self.watched(range.clone()).map(|page| page + PAGE_SIZE));
        let ends = self.watched(range.clone()).chain([range.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|run| !run.is_empty())
    }

    pub fn forget_history(&mut self, range: &Range<u64>) {
        self.history.extract_if(range.clone(), |_, _| true).for_each(drop);
    }
}

impl Memory {
    /// Copies executable bytes, up to the end of the page, and starts watching the page.
    pub fn fetch_code(&self, address: u64, bytes: &mut [u8]) -> Result<Fetched, PageFault> {
        let page = page_floor(address);
        self.check(address, 1, Access::Execute)?;
        let volatile = !self.watch(&mut self.state.lock(), page);
        let len = bytes.len().min((PAGE_SIZE - (address - page)) as usize);
        self.read_bytes(address, &mut bytes[..len]).map_err(|fault| PageFault { access: Access::Execute, ..fault })?;
        Ok(Fetched { len, volatile })
    }

    fn watch(&self, state: &mut State, page: u64) -> bool {
        if state.code.is_watched(page) {
            return true;
        }
        if state.code.unwatched.contains(&page) {
            return false;
        }
        let Some(region) = state.regions.within(pages(page, 1)).next() else { return false };
        let is_own = state.is_own(&region);
        let is_settled = state.code.history.get(&page).is_none_or(|it| it.writes < WRITES_UNTIL_VOLATILE);
        if is_settled && (is_own || !region.origin.shared) {
            state.code.has_shared_code |= is_own;
            let views = if is_own { state.views_of(&region).collect() } else { vec![region] };
            state.code.watched.extend(views.iter().map(|view| view.start));
            let mut writable = views.iter().filter(|view| view.protection.contains(Protection::WRITE));
            if writable.all(|view| self.mirror(state, view.range()).is_ok()) {
                return true;
            }
            self.stop_watching(state, pages(page, 1));
        }
        state.code.unwatched.insert(page);
        false
    }

    /// Tells of volatile code that was found running, once in so long that translating its page again costs less.
    pub fn sample_volatile_code(&self, address: u64) {
        let (state, page) = (&mut *self.state.lock(), pages(address, 1));
        let Some(history) = state.code.history.get_mut(&page.start) else { return };
        if history.samples < history.reprieves {
            history.samples += 1;
        } else if state.code.unwatched.contains(&page.start) {
            let reprieves = history.reprieves.saturating_add(1);
            *history = PageHistory { writes: WRITES_UNTIL_VOLATILE - 1, reprieves, samples: 0 };
            self.unwatch_code(state, &page);
        }
    }

    /// Watches pages as if they held code, so that the next write to one counts as a change. Returns false if a write
    /// could go unnoticed.
    pub fn watch_writes(&self, range: Range<u64>) -> bool {
        let state = &mut *self.state.lock();
        let regions: Vec<_> = state.regions.within(range).collect();
        regions.iter().all(|region| {
            if region.origin.shared {
                return false;
            }
            let mut added = false;
            region.range().step_by(PAGE_SIZE as usize).for_each(|page| added |= state.code.watched.insert(page));
            if !added {
                return true;
            }
            let range = region.range();
            let protected = self.produce_deferred(state, &range).and_then(|()| self.mirror(state, range.clone()));
            protected.inspect_err(|_| self.unwatch_code(state, &range)).is_ok()
        })
    }

    /// Counts the changes to code so far.
    #[inline]
    pub fn code_epoch(&self) -> u64 {
        self.code_epoch.load(Ordering::SeqCst)
    }

    /// The current epoch and the ranges changed since `epoch`, or `None` if that is too long ago to tell.
    pub fn code_changes_since(&self, epoch: u64) -> (u64, Option<Vec<Range<u64>>>) {
        let state = self.state.lock();
        let (now, log) = (self.code_epoch(), &state.code.log);
        (now, log.len().checked_sub((now - epoch) as usize).map(|seen| log.range(seen..).cloned().collect()))
    }

    /// Makes the engines drop what they decoded from `range`.
    pub fn invalidate_code(&self, range: Range<u64>) {
        self.log_code_change(&mut self.state.lock(), range);
    }

    /// `notify` is called after each change, with the memory locked. Takes effect once.
    pub fn on_code_change(&self, notify: impl Fn() + Send + Sync + 'static) {
        let _ = self.on_code_change.set(Box::new(notify));
    }

    fn log_code_change(&self, state: &mut State, range: Range<u64>) {
        if state.code.log.len() == LOG_LENGTH {
            state.code.log.pop_front();
        }
        state.code.log.push_back(range);
        self.code_epoch.fetch_add(1, Ordering::SeqCst);
        if let Some(notify) = self.on_code_change.get() {
            notify();
        }
    }

    /// The caller mirrors the range afterwards.
    pub(super) fn unwatch_code(&self, state: &mut State, range: &Range<u64>) {
        let twins = state.watched_twins(range);
        self.unwatch_only(state, range);
        for twin in twins.into_iter().map(|twin| pages(twin, 1)) {
            self.unwatch_only(state, &twin);
            // If the host has no mapping to spare, a write there fails as if it had no memory.
            let _ = self.mirror(state, twin);
        }
    }

    pub(super) fn stop_watching(&self, state: &mut State, range: Range<u64>) {
        self.unwatch_code(state, &range);
        let _ = self.mirror(state, range);
    }

    fn unwatch_only(&self, state: &mut State, range: &Range<u64>) {
        let sets = [&mut state.code.watched, &mut state.code.unwatched];
        if sets.map(|set| set.extract_if(range.clone(), |_| true).count()) != [0, 0] {
            self.log_code_change(state, range.clone());
        }
    }

    pub(super) fn prepare_code_write(&self, state: &mut State, page: Range<u64>) -> Result<(), MapError> {
        if !state.code.is_watched(page.start) {
            return Ok(());
        }
        for written in state.watched_twins(&page).into_iter().chain([page.start]) {
            let writes = &mut state.code.history.entry(written).or_default().writes;
            *writes = writes.saturating_add(1);
        }
        self.unwatch_code(state, &page);
        self.mirror(state, page)
    }
}
