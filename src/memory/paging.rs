//! The page-fault handler, and the contents that it produces on demand.

use std::ops::Range;
use std::sync::Arc;

use super::{
    Access, FaultCause, MapError, Memory, PAGE_SIZE, PageFault, Protection, Region, State, WalkStep, page_floor, pages,
};

/// Produces the contents of deferred pages. It must not call back into the memory.
pub trait PageSource: Send + Sync {
    /// `bytes` are zero, and will appear at `address`.
    fn fill(&self, address: u64, bytes: &mut [u8]);
}

/// Told of what happens in an address space. Setting one sends every host-side access through the page tables.
pub trait MemoryObserver: Send + Sync {
    /// A page entered the page tables.
    fn page_touched(&self, _address: u64, _access: Access, _region: &Region) {}

    /// Something other than a plain guest store is about to write these bytes.
    fn before_host_write(&self, _range: Range<u64>) {}
}

#[derive(Clone)]
pub(super) struct Deferred {
    end: u64,
    source: Arc<dyn PageSource>,
}

/// Large enough to keep faults and host mappings few, small enough that unused parts of an image cost nothing.
const CHUNK: u64 = 128 << 10;

impl Memory {
    /// Replaces the contents of mapped pages with what `source` produces when they are first touched.
    pub fn defer(&self, range: Range<u64>, source: Arc<dyn PageSource>) -> Result<(), MapError> {
        let state = &mut *self.state.lock();
        self.mapped(state, &range)?;
        self.before_renewal(state, &range);
        self.unwatch_code(state, &range);
        state.cancel_deferred(&range);
        state.tables.protect(range.clone(), Protection::empty());
        for start in range.clone().step_by(CHUNK as usize) {
            state.deferred.insert(start, Deferred { end: range.end.min(start + CHUNK), source: source.clone() });
        }
        Ok(self.window.reservation.protect(self.window.host_range(&range), rustix::mm::ProtFlags::empty())?)
    }

    /// Takes effect once; later calls are ignored.
    pub fn set_observer(&self, observer: Arc<dyn MemoryObserver>) {
        let _ = self.observer.set(observer);
    }

    /// The page-table walk for `address`, after paging it in if it can be read.
    pub fn walk(&self, address: u64) -> Vec<WalkStep> {
        let state = &mut *self.state.lock();
        if !state.regions.at(address).is_some_and(|region| region.protection.contains(Protection::GUARD)) {
            let _ = self.page_in(state, address, Access::Read);
        }
        state.tables.walk(address).collect()
    }

    /// Translates every page of the range, and returns the fault that accessing it would raise.
    pub fn check(&self, address: u64, len: u64, access: Access) -> Result<(), PageFault> {
        if len == 0 {
            return Ok(());
        }
        let mut touched = Vec::new();
        let mut state = self.state.lock();
        let mut page = page_floor(address);
        let result = loop {
            let first_byte = page.max(address);
            match self.page_in(&mut state, first_byte, access) {
                Ok(true) if self.observer.get().is_some() => {
                    touched.extend(state.regions.at(page).map(|region| (first_byte, region.clone())));
                }
                Ok(_) => {}
                Err(cause) => break Err(PageFault { address: first_byte, access, cause }),
            }
            page += PAGE_SIZE;
            if page - address >= len {
                break Ok(());
            }
        };
        drop(state);
        if let Some(observer) = self.observer.get() {
            touched.iter().for_each(|(address, region)| observer.page_touched(*address, access, region));
        }
        result
    }

    /// Makes one page accessible to the host for `access`. Says whether this was its first touch.
    fn page_in(&self, state: &mut State, address: u64, access: Access) -> Result<bool, FaultCause> {
        let page = pages(address, 1);
        let mut first_touch = false;
        if address >= self.user.end || !state.tables.allow(address, access) {
            let &Region { protection, committed, .. } = state.regions.at(address).ok_or(FaultCause::Unmapped)?;
            if !committed {
                return Err(FaultCause::Reserved);
            }
            if protection.contains(Protection::GUARD) {
                self.set_protection(state, page, protection - Protection::GUARD).map_err(|_| FaultCause::Backing)?;
                return Err(FaultCause::Guard);
            }
            if !protection.allows(access) {
                return Err(FaultCause::Protection);
            }
            self.produce_deferred(state, &page).map_err(|_| FaultCause::Backing)?;
            first_touch = state.tables.fill(address, protection, access);
        }
        if access == Access::Write {
            self.disarm(state, page.start).map_err(|_| FaultCause::Backing)?;
            self.prepare_code_write(state, page).map_err(|_| FaultCause::Backing)?;
        }
        Ok(first_touch)
    }

    pub(super) fn produce_deferred(&self, state: &mut State, range: &Range<u64>) -> Result<(), MapError> {
        for chunk in state.deferred_in(range.clone()).collect::<Vec<_>>() {
            let source = &state.deferred[&chunk.start].source;
            let host = self.window.host_range(&chunk);
            self.window.reservation.map_filled(host, |bytes| source.fill(chunk.start, bytes))?;
            state.deferred.remove(&chunk.start);
            self.mirror(state, chunk)?;
        }
        Ok(())
    }
}

impl State {
    /// The whole chunks that overlap `range`.
    pub fn deferred_in(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let candidates = self.deferred.range(range.start.saturating_sub(CHUNK)..range.end);
        candidates.map(|(&start, chunk)| start..chunk.end).filter(move |chunk| range.start < chunk.end)
    }

    pub fn cancel_deferred(&mut self, range: &Range<u64>) {
        for chunk in self.deferred_in(range.clone()).collect::<Vec<_>>() {
            let Some(Deferred { source, .. }) = self.deferred.remove(&chunk.start) else { continue };
            for rest in [chunk.start..range.start, range.end..chunk.end].into_iter().filter(|rest| !rest.is_empty()) {
                self.deferred.insert(rest.start, Deferred { end: rest.end, source: source.clone() });
            }
        }
    }
}
