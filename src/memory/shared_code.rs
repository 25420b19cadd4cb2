//! Code in a file that is mapped shared.
//!
//! It is volatile, since another process or a `write` can change it unnoticed. But a compiler that never lets memory be
//! writable and executable at once, as .NET's, keeps its code in a file of its *own*, which only its views reach. The
//! pages that show the same bytes of such a file are watched together, and a new writable view counts as a write.

use std::ops::Range;
use std::path::Path;

use super::{MapError, Memory, PAGE_SIZE, Protection, Region, State, pages};

impl Memory {
    /// Says whether a file changes only through this memory's views. Once any file with this path does not, none does.
    pub fn set_file_is_own(&self, path: &Path, is_own: bool) {
        let state = &mut *self.state.lock();
        if *state.code.own_files.entry(path.into()).or_insert(is_own) && !is_own {
            state.code.own_files.insert(path.into(), false);
            let views = state.regions.all().filter(|region| shared_file(region) == Some(path));
            views.map(Region::range).collect::<Vec<_>>().into_iter().for_each(|view| self.stop_watching(state, view));
        }
    }

    /// For when another process gets a copy of every view.
    pub fn disown_files(&self) {
        let paths: Vec<_> = self.state.lock().code.own_files.keys().cloned().collect();
        paths.iter().for_each(|path| self.set_file_is_own(path, false));
    }

    /// Drops the code that a region, which is about to be made or changed, could write.
    pub(super) fn note_view(&self, state: &mut State, view: &Region) -> Result<(), MapError> {
        if !view.protection.contains(Protection::WRITE) || !state.code.has_shared_code {
            return Ok(());
        }
        let code: Vec<_> = state.views_of(view).flat_map(|other| state.code.watched(other.range())).collect();
        code.into_iter().try_for_each(|page| self.prepare_code_write(state, pages(page, 1)))
    }
}

fn shared_file(region: &Region) -> Option<&Path> {
    region.origin.file.as_ref().filter(|_| region.origin.shared).map(|file| file.path.as_path())
}

impl State {
    pub(super) fn is_own(&self, region: &Region) -> bool {
        shared_file(region).and_then(|path| self.code.own_files.get(path)) == Some(&true)
    }

    /// The parts of regions that show any of the same bytes of an own file, itself included.
    pub(super) fn views_of(&self, view: &Region) -> impl Iterator<Item = Region> {
        let offsets = |region: &Region| region.file_offset(region.start).map(|start| start..start + region.size());
        self.is_own(view).then(|| self.regions.all()).into_iter().flatten().filter_map(move |other| {
            let (wanted, shown) = (offsets(view)?, offsets(other)?);
            let common = wanted.start.max(shown.start)..wanted.end.min(shown.end);
            (!common.is_empty() && shared_file(other) == shared_file(view)).then(|| {
                let address = |offset| other.start + (offset - shown.start);
                Region { start: address(common.start), end: address(common.end), ..other.clone() }
            })
        })
    }

    /// The watched pages outside `range` that show the same bytes as one inside it.
    pub(super) fn watched_twins(&self, range: &Range<u64>) -> Vec<u64> {
        if !self.code.has_shared_code {
            return Vec::new();
        }
        let watched = self.code.watched(range.clone()).flat_map(|page| self.regions.within(page..page + PAGE_SIZE));
        let twins = watched.flat_map(|page| self.views_of(&page).map(|twin| twin.start).collect::<Vec<_>>());
        twins.filter(|twin| !range.contains(twin) && self.code.is_watched(*twin)).collect()
    }
}
