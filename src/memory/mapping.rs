//! Changing what is mapped: reserve, commit, protect, move and release.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::mm::{Advice, ProtFlags};

use super::{FileOrigin, MapError, Memory, Origin, PAGE_SIZE, Protection, Region, State};

/// Where a new mapping goes.
#[derive(Clone, Debug)]
pub enum Place {
    /// Here, or fail with [`MapError::Occupied`].
    At(u64),
    /// Here, replacing whatever was there.
    Over(u64),
    Lowest {
        within: Range<u64>,
        alignment: u64,
    },
    Highest {
        within: Range<u64>,
        alignment: u64,
    },
}

impl Place {
    /// The lowest free address with this alignment.
    pub fn anywhere(alignment: u64) -> Self {
        Self::Lowest { within: 0..u64::MAX, alignment }
    }
}

/// What a new mapping holds.
#[derive(Clone, Copy, Debug)]
pub enum Backing<'a> {
    /// Nothing, until [`Memory::commit`].
    Reserved,
    Zeros,
    /// Zeros that a forked child shares.
    SharedZeros,
    /// Pages of a file from a page-aligned offset; copy-on-write unless `shared`.
    File {
        file: BorrowedFd<'a>,
        path: &'a Path,
        offset: u64,
        shared: bool,
    },
}

/// Addresses, sizes and ranges are whole pages.
impl Memory {
    /// Maps `size` bytes and returns their address.
    pub fn map(
        &self,
        place: Place,
        size: u64,
        protection: Protection,
        backing: Backing,
        mut origin: Origin,
    ) -> Result<u64, MapError> {
        let state = &mut *self.state.lock();
        let range = self.choose(state, place, size)?;
        let committed = !matches!(backing, Backing::Reserved);
        origin.initial_protection = protection;
        origin.base = range.start;
        let protection = if committed { protection } else { Protection::empty() };
        self.check_limit(state, &range, protection)?;
        self.before_renewal(state, &range);
        let (host, flags) = (self.window.host_range(&range), host_protection(protection));
        let reservation = &self.window.reservation;
        match backing {
            Backing::File { file, path, offset, shared } => {
                reservation.map_file(host, flags, shared, file, offset)?;
                origin.shared = shared;
                origin.file = Some(FileOrigin { path: path.into(), offset, address: range.start });
            }
            _ => {
                origin.shared = matches!(backing, Backing::SharedZeros);
                reservation.map_zeros(host, flags, origin.shared)?;
            }
        }
        self.forget_contents(state, &range);
        let region = Region { start: range.start, end: range.end, protection, committed, origin: origin.into() };
        state.regions.insert(region.clone());
        self.note_view(state, &region)?;
        Ok(range.start)
    }

    /// Where [`map`](Self::map) would put `size` bytes now.
    pub fn find_room(&self, place: Place, size: u64) -> Result<u64, MapError> {
        Ok(self.choose(&self.state.lock(), place, size)?.start)
    }

    /// Releases whatever is mapped in `range`.
    pub fn unmap(&self, range: Range<u64>) -> Result<(), MapError> {
        let range = self.valid(range)?;
        let state = &mut *self.state.lock();
        self.clear(state, &range)?;
        state.regions.remove(range);
        Ok(())
    }

    /// Sets the protection of mapped pages, committing those that were only reserved.
    pub fn commit(&self, range: Range<u64>, protection: Protection) -> Result<(), MapError> {
        self.set_protection(&mut self.state.lock(), range, protection)
    }

    /// Sets the protection of committed pages.
    pub fn protect(&self, range: Range<u64>, protection: Protection) -> Result<(), MapError> {
        let state = &mut *self.state.lock();
        if state.regions.within(range.clone()).any(|region| !region.committed) {
            return Err(MapError::NotMapped);
        }
        self.set_protection(state, range, protection)
    }

    /// Drops the contents of mapped pages, and leaves them reserved.
    pub fn decommit(&self, range: Range<u64>) -> Result<(), MapError> {
        let state = &mut *self.state.lock();
        let regions = self.mapped(state, &range)?;
        self.clear(state, &range)?;
        for region in regions {
            state.regions.insert(Region { protection: Protection::empty(), committed: false, ..region });
        }
        Ok(())
    }

    /// Gives private pages back to the host: they read as zeros, or as their file, again.
    pub fn discard(&self, range: Range<u64>) -> Result<(), MapError> {
        let state = &mut *self.state.lock();
        self.mapped(state, &range)?;
        self.before_renewal(state, &range);
        self.window.reservation.advise(self.window.host_range(&range), Advice::LinuxDontNeed)?;
        self.forget_contents(state, &range);
        self.mirror(state, range)
    }

    /// Writes shared pages to their file.
    pub fn flush(&self, range: Range<u64>) -> Result<(), MapError> {
        self.mapped(&self.state.lock(), &range)?;
        Ok(self.window.reservation.flush(self.window.host_range(&range))?)
    }

    /// Renames mapped pages: a section within its image, or pages that extend an earlier allocation.
    pub fn set_origin(&self, range: Range<u64>, origin: Arc<Origin>) -> Result<(), MapError> {
        let state = &mut *self.state.lock();
        for region in self.mapped(state, &range)? {
            state.regions.insert(Region { origin: origin.clone(), ..region });
        }
        state.note_alteration(&range);
        Ok(())
    }

    /// Moves mapped pages, without copying them, over whatever is at `to`. The ranges must not overlap.
    pub fn relocate(&self, from: Range<u64>, to: u64) -> Result<(), MapError> {
        let state = &mut *self.state.lock();
        let regions = self.mapped(state, &from)?;
        let target = self.valid(to..to.saturating_add(from.end - from.start))?;
        self.produce_deferred(state, &from)?;
        self.before_renewal(state, &from);
        self.before_renewal(state, &target);
        self.forget_contents(state, &from);
        self.forget_contents(state, &target);
        let shift = |address: u64| address.wrapping_sub(from.start).wrapping_add(to);
        for region in regions {
            let moved = shift(region.start)..shift(region.end);
            // Watched code may have split the host's mapping, and the host moves only one at a time.
            self.mirror(state, region.range())?;
            let (source, destination) = (self.window.host_range(&region.range()), self.window.host_range(&moved));
            self.window.reservation.move_pages(source, destination)?;
            self.clear(state, &region.range())?;
            state.regions.remove(region.range());
            let mut origin = Origin { base: to, ..Origin::clone(&region.origin) };
            if let Some(file) = &mut origin.file {
                file.address = shift(file.address);
            }
            state.regions.insert(Region { start: moved.start, end: moved.end, origin: origin.into(), ..region });
        }
        Ok(())
    }

    pub(super) fn set_protection(
        &self,
        state: &mut State,
        range: Range<u64>,
        protection: Protection,
    ) -> Result<(), MapError> {
        let before = self.mapped(state, &range)?;
        self.check_limit(state, &range, protection)?;
        state.note_alteration(&range);
        if !protection.contains(Protection::EXECUTE) || protection.contains(Protection::GUARD) {
            self.unwatch_code(state, &range);
        }
        let after = || before.iter().map(|region| Region { protection, committed: true, ..region.clone() });
        after().try_for_each(|region| self.note_view(state, &region))?;
        after().for_each(|region| state.regions.insert(region));
        state.tables.protect(range.clone(), protection);
        self.mirror(state, range.clone()).inspect_err(|_| {
            state.tables.protect(range.clone(), Protection::empty());
            before.into_iter().for_each(|region| state.regions.insert(region));
            let _ = self.mirror(state, range);
        })
    }

    /// Makes the host's protections match the regions, but for deferred chunks, watched code and armed pages.
    pub(super) fn mirror(&self, state: &State, range: Range<u64>) -> Result<(), MapError> {
        let protect = |range: Range<u64>, flags| match range.is_empty() {
            true => Ok(()),
            false => self.window.reservation.protect(self.window.host_range(&range), flags),
        };
        for region in state.regions.within(range) {
            let mut flags = host_protection(region.protection);
            let deferred = state.deferred_in(region.range()).map(|chunk| (chunk, ProtFlags::empty()));
            let mut exceptions: Vec<_> = deferred.collect();
            if flags.contains(ProtFlags::WRITE) {
                exceptions.extend(state.code.watched(region.range()).map(|at| (at..at + PAGE_SIZE, ProtFlags::READ)));
                if let Some(history) = &state.history {
                    // Only dirty pages can be written, and those only if they hold no watched code.
                    let dirty = history.dirty_runs(region.range()).into_iter();
                    exceptions.extend(dirty.flat_map(|run| state.code.unwatched_runs(run)).map(|run| (run, flags)));
                    flags = ProtFlags::READ;
                }
                exceptions.sort_by_key(|(range, _)| range.start);
            }
            let mut next = region.start;
            for (exception, stricter) in exceptions {
                let exception = exception.start.max(next)..exception.end.min(region.end);
                protect(next..exception.start, flags)?;
                next = exception.end;
                protect(exception, stricter)?;
            }
            protect(next..region.end, flags)?;
        }
        Ok(())
    }

    fn choose(&self, state: &State, place: Place, size: u64) -> Result<Range<u64>, MapError> {
        let find = |within, alignment: u64, highest| {
            state.regions.find_room(size, alignment.max(PAGE_SIZE), within, highest).ok_or(MapError::OutOfMemory)
        };
        let start = match place.clone() {
            Place::At(start) | Place::Over(start) => start,
            Place::Lowest { within, alignment } => find(within, alignment, false)?,
            Place::Highest { within, alignment } => find(within, alignment, true)?,
        };
        let range = self.valid(start..start.saturating_add(size))?;
        match place {
            Place::At(_) if !state.regions.is_free(&range) => Err(MapError::Occupied),
            _ => Ok(range),
        }
    }

    fn valid(&self, range: Range<u64>) -> Result<Range<u64>, MapError> {
        let inside = self.user.start <= range.start && range.start < range.end && range.end <= self.user.end;
        let aligned = (range.start | range.end).is_multiple_of(PAGE_SIZE);
        if inside && aligned { Ok(range) } else { Err(MapError::InvalidRange) }
    }

    pub(super) fn mapped(&self, state: &State, range: &Range<u64>) -> Result<Vec<Region>, MapError> {
        if !state.regions.is_mapped(&self.valid(range.clone())?) {
            return Err(MapError::NotMapped);
        }
        Ok(state.regions.within(range.clone()).collect())
    }

    fn check_limit(&self, state: &State, range: &Range<u64>, protection: Protection) -> Result<(), MapError> {
        let limit = self.limit.min(self.own_limit.load(std::sync::atomic::Ordering::Relaxed));
        if limit == u64::MAX || !protection.contains(Protection::WRITE) {
            return Ok(());
        }
        let writable = state.regions.within(range.clone()).filter(|old| old.protection.contains(Protection::WRITE));
        let added = range.end - range.start - writable.map(|old| old.size()).sum::<u64>();
        if state.regions.charged() + added > limit {
            self.limit_reached.fetch_or(limit == self.limit, std::sync::atomic::Ordering::Relaxed);
            return Err(MapError::OutOfMemory);
        }
        Ok(())
    }

    fn clear(&self, state: &mut State, range: &Range<u64>) -> Result<(), MapError> {
        self.before_renewal(state, range);
        self.window.reservation.map_zeros(self.window.host_range(range), ProtFlags::empty(), false)?;
        self.forget_contents(state, range);
        Ok(())
    }

    fn forget_contents(&self, state: &mut State, range: &Range<u64>) {
        self.unwatch_code(state, range);
        state.code.forget_history(range);
        state.cancel_deferred(range);
        state.tables.protect(range.clone(), Protection::empty());
    }
}

/// The host never executes guest pages: it runs translations of them.
fn host_protection(protection: Protection) -> ProtFlags {
    if protection.is_empty() || protection.contains(Protection::GUARD) {
        ProtFlags::empty()
    } else if protection.contains(Protection::WRITE) {
        ProtFlags::READ | ProtFlags::WRITE
    } else {
        ProtFlags::READ
    }
}
