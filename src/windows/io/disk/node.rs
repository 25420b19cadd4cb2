//! What all the openings of one file share: share modes, its names, and whether it is to be deleted.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use super::locks::Locks;
use super::metadata::kind;
use super::{Identity, Result, SystemEntry, Volume, identity, status};
use crate::fs::{FileType, Follow};
use crate::windows::codes::Status;
use crate::windows::io::flags::*;

/// By which name a file was opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Name {
    Path(PathBuf),
    System(SystemEntry),
    /// The host opened it, or its name has been removed.
    Unknown,
}

pub struct Node {
    pub(super) volume: Arc<Volume>,
    pub(super) identity: Identity,
    pub(super) state: Mutex<State>,
    /// Spares reads and writes the mutex, for the many files that are never locked.
    pub(super) was_locked: AtomicBool,
    /// The mappings of the file, which cannot shrink while there are any.
    pub mappings: AtomicUsize,
}

#[derive(Default)]
pub(super) struct State {
    openings: Vec<Opening>,
    next_id: u64,
    /// The name to remove when the last opening closes.
    pub doomed: Option<PathBuf>,
    pub locks: Locks,
}

struct Opening {
    id: u64,
    name: Name,
    /// As share flags.
    uses: u32,
    share: u32,
}

/// The share flags that other openings must have for this access.
fn uses(access: u32) -> u32 {
    [(FILE_READ_DATA | FILE_EXECUTE, FILE_SHARE_READ), (ANY_WRITE, FILE_SHARE_WRITE), (DELETE, FILE_SHARE_DELETE)]
        .into_iter()
        .filter(|(rights, _)| access & rights != 0)
        .fold(0, |uses, (_, share)| uses | share)
}

impl Volume {
    pub(super) fn node(self: &Arc<Self>, identity: Identity) -> Arc<Node> {
        let mut nodes = self.nodes.lock();
        nodes.get(&identity).and_then(std::sync::Weak::upgrade).unwrap_or_else(|| {
            let node = Arc::new(Node {
                volume: self.clone(),
                identity,
                state: Mutex::default(),
                was_locked: AtomicBool::new(false),
                mappings: AtomicUsize::new(0),
            });
            nodes.insert(identity, Arc::downgrade(&node));
            node
        })
    }
}

impl Node {
    /// Adds an opening if the others allow it, and returns its id.
    pub(super) fn join(&self, name: Name, access: u32, share: u32) -> Result<u64> {
        let (mut state, uses) = (self.state.lock(), uses(access));
        if state.doomed.is_some() {
            return Err(Status::DELETE_PENDING);
        }
        let conflicts = |other: &Opening| other.uses != 0 && (uses & !other.share != 0 || other.uses & !share != 0);
        if uses != 0 && state.openings.iter().any(conflicts) {
            return Err(Status::SHARING_VIOLATION);
        }
        state.next_id += 1;
        let id = state.next_id;
        state.openings.push(Opening { id, name, uses, share });
        Ok(id)
    }

    pub(super) fn leave(&self, id: u64, delete: bool) {
        let name = self.name(id);
        let mut state = self.state.lock();
        if let (true, Name::Path(path)) = (delete, name) {
            state.doomed = Some(path);
        }
        state.openings.retain(|opening| opening.id != id);
        state.locks.release_all(id);
        if state.openings.is_empty()
            && let Some(path) = state.doomed.take()
            && let Err(status) = self.remove(&path)
        {
            log::debug!("{} was not deleted on closing: {status:?}", path.display());
        }
    }

    pub(super) fn name(&self, id: u64) -> Name {
        let state = self.state.lock();
        state.openings.iter().find(|opening| opening.id == id).map_or(Name::Unknown, |opening| opening.name.clone())
    }

    pub(super) fn openings(&self) -> usize {
        self.state.lock().openings.len()
    }

    pub(super) fn renamed(&self, old: &Path, new: &Name) {
        let mut state = self.state.lock();
        for opening in state.openings.iter_mut().filter(|it| matches!(&it.name, Name::Path(path) if path == old)) {
            opening.name = new.clone();
        }
    }

    /// Removes one of the file's names, unless it has come to mean another file.
    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        let files = &self.volume.files;
        let stat = files.stat(path, Follow::No).map_err(status)?;
        if identity(&stat) != self.identity {
            return Err(Status::FILE_DELETED);
        }
        let is_folder = kind(&stat) == FileType::Directory;
        if is_folder { files.rmdir(path) } else { files.unlink(path) }.map_err(status)?;
        if is_folder || stat.st_nlink == 1 {
            self.volume.remembered.write().remove(&self.identity);
        }
        Ok(())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let mut nodes = self.volume.nodes.lock();
        if nodes.get(&self.identity).is_some_and(|node| node.strong_count() == 0) {
            nodes.remove(&self.identity);
        }
    }
}
