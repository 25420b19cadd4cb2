//! The guest's view of files, shared by both systems.
//!
//! A [`FileView`] is a list of *shares*: host folders or files, each shown at a guest path. Nothing else exists. The
//! host kernel never follows a symbolic link or a `..` on the guest's behalf: a plain path is opened in one call that
//! refuses links, and any other is walked here, one component at a time, in the guest's own namespace.
//!
//! Paths given to the view are absolute guest paths. Current folders belong to the processes that share the view.

mod beneath;
mod defaults;
mod listing;
mod mount;
mod operations;
pub mod pinned;
mod refusals;
mod resolve;
mod share;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use defaults::{ViewError, ViewOptions};
pub use listing::Entry;
pub use mount::Mount;
pub use operations::{OpenFile, made_up_inode};
pub use pinned::descriptor_path;
pub use refusals::Refusal;
pub use resolve::{Follow, Location, Place};
pub use rustix::fs::{FileType, Mode, OFlags, RenameFlags, Stat, Timestamps};
pub use rustix::io::{Errno, Result};

use share::{Share, Source, TemporaryFolder};

/// Where the guest sees its private temporary folder.
pub const TEMPORARY_FOLDER: &str = "/tmp";

/// The error for a path that leads into a Linux guest's `/proc` or `/dev`, which have no host files behind them.
/// [`FileView::locate`] says where it leads.
pub const SIMULATED: Errno = Errno::REMOTE;

/// The files that a guest and its descendants can reach.
#[derive(Debug)]
pub struct FileView {
    /// Longest guest path first, so the first share that contains a path is the innermost. No two have one path.
    shares: Vec<Share>,
    temporary: TemporaryFolder,
    refusals: refusals::Record,
}

impl FileView {
    /// Where the guest sees the host's `path`, if it is shared. A relative path starts at the host's current folder.
    pub fn guest_path(&self, path: &Path) -> Option<PathBuf> {
        self.guest_path_of_canonical(&path.canonicalize().ok()?)
    }

    /// Like [`Self::guest_path`], for a path that is known to be absolute and free of links.
    pub fn guest_path_of_canonical(&self, host: &Path) -> Option<PathBuf> {
        let spellings = self.shares.iter().filter_map(|share| {
            let guest = join(&share.guest, host.strip_prefix(share.host_path(&self.temporary)?).ok()?);
            (self.host_path(&guest)? == host).then_some(guest)
        });
        spellings.min_by_key(|guest| guest != host)
    }

    /// The host path behind a guest path that [`Self::realpath`] returned. For messages and for finding debug
    /// information: opening it on the guest's behalf would bypass the view.
    pub fn host_path(&self, guest: &Path) -> Option<PathBuf> {
        let (share, rest) = self.innermost(guest)?;
        Some(join(&share.host_path(&self.temporary)?, rest))
    }

    /// The host paths that are shared, each with whether it is read only. The temporary folder is not among them.
    pub fn host_shares(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.shares.iter().filter_map(|share| match &share.source {
            Source::Host(path) => Some((path.as_path(), share.read_only)),
            Source::Temporary(_) | Source::Simulated => None,
        })
    }

    /// Makes the temporary folder now, so that a copy of this view in a forked host process shares it.
    pub fn prepare_to_fork(&self) {
        // A failure is kept, and reported to whoever uses the folder.
        let _ = self.temporary.make();
    }

    /// Removes the temporary folder, if it was ever made. Dropping the view does not, because a forked copy of it
    /// may end first.
    pub fn clean_up(&self) {
        self.temporary.remove();
    }

    /// The paths that the guest was refused although the host has them, the latest first.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.refusals.that_a_mount_would_allow()
    }

    /// The innermost share that contains `path`, and the rest of the path.
    fn innermost<'p>(&self, path: &'p Path) -> Option<(&Share, &'p Path)> {
        self.shares.iter().find_map(|share| Some((share, strip_folder(path, &share.guest)?)))
    }

    /// Whether a share lies strictly beneath `path`, which makes `path` a folder whatever the host has there.
    pub fn is_ancestor(&self, path: &Path) -> bool {
        self.shares.iter().any(|share| strip_folder(&share.guest, path).is_some_and(|rest| !is_empty(rest)))
    }

    /// Notes a path that was not found, if that may be for want of a mount.
    fn note_if_missing(&self, path: &Path, error: Errno) {
        let is_private = |(share, _): (&Share, _)| matches!(share.source, Source::Temporary(_));
        if error == Errno::NOENT && self.innermost(path).is_none_or(is_private) {
            self.refusals.note(path, false);
        }
    }
}

fn is_empty(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

/// `Path::join` without the trailing slash that an empty `rest` would leave.
fn join(folder: &Path, rest: &Path) -> PathBuf {
    if is_empty(rest) { folder.to_owned() } else { folder.join(rest) }
}

/// `Path::strip_prefix` for paths in normal form. Every look-up does this for every share, so it compares bytes.
#[inline]
fn strip_folder<'p>(path: &'p Path, folder: &Path) -> Option<&'p Path> {
    use std::os::unix::ffi::OsStrExt;
    let folder = folder.as_os_str().as_bytes();
    let (start, rest) = path.as_os_str().as_bytes().split_at_checked(folder.len())?;
    let rest = match rest {
        [b'/', rest @ ..] => rest,
        rest if rest.is_empty() || folder.len() == 1 => rest,
        _ => return None,
    };
    (start.last() == folder.last() && start == folder).then(|| Path::new(std::ffi::OsStr::from_bytes(rest)))
}
