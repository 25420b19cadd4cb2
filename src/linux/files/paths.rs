//! From a system call's folder descriptor and path to the thing that they name.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::{Kind, Node, OpenFile};
use crate::fs::{self, FileType, Follow};
use crate::linux::abi::{Abort, Errno, Fd, Flags, Outcome, Text, c, require};
use crate::linux::task::Task;

/// How often one look-up may pass from the simulated trees back to the view.
const MAX_CROSSINGS: usize = 16;

pub enum Target {
    /// An absolute path for the view to resolve.
    Path(PathBuf),
    File(Arc<OpenFile>),
    Node(PathBuf, Node),
}

impl Flags {
    /// What `AT_SYMLINK_NOFOLLOW` says.
    pub fn follow(self) -> Follow {
        if self.has(c::AT_SYMLINK_NOFOLLOW) { Follow::No } else { Follow::Yes }
    }
}

impl Task {
    /// The file's guest path, if it still has one.
    pub fn path_of(&self, file: &OpenFile) -> Option<PathBuf> {
        let moves = self.process.family.moves().load(SeqCst);
        let mut known = file.description.path.lock();
        let (path, checked_at) = known.as_mut()?;
        if *checked_at != moves && matches!(file.kind(), Kind::Host) {
            let host = file.host_name()?;
            if self.view().host_path(path).as_ref() != Some(&host) {
                rustix::fs::fstat(file).ok().filter(|status| status.st_nlink > 0)?;
                *path = self.view().guest_path_of_canonical(&host)?;
            }
            *checked_at = moves;
        }
        Some(path.clone())
    }

    pub fn current_folder(&self) -> Result<PathBuf, Errno> {
        let folder = self.process.current_folder.lock().clone();
        self.path_of(&folder).ok_or(Errno::NOENT)
    }

    fn file_or_current_folder(&self, fd: Fd) -> Result<Arc<OpenFile>, Errno> {
        if fd == Fd::CURRENT_FOLDER { Ok(self.process.current_folder.lock().clone()) } else { self.file(fd) }
    }

    fn absolute(&self, at: Fd, path: &OsStr) -> Result<PathBuf, Errno> {
        require(!path.is_empty(), Errno::NOENT)?;
        if path.as_bytes().starts_with(b"/") {
            return Ok(path.into());
        }
        let folder = self.file_or_current_folder(at)?;
        let is_folder = || folder.file_type() == Ok(FileType::Directory);
        let mut base = self.path_of(&folder).ok_or_else(|| if is_folder() { Errno::NOENT } else { Errno::NOTDIR })?;
        // The base has no links in it, so leading dots can go at once, which keeps the path on the view's fast route.
        let mut rest = path.as_bytes();
        while rest.starts_with(b".") && (at == Fd::CURRENT_FOLDER || is_folder()) {
            rest = match rest {
                [b'.', b'/', rest @ ..] if rest.first().is_some_and(|&next| next != b'/') => rest,
                [b'.', b'.', b'/', rest @ ..] if rest.first().is_some_and(|&next| next != b'/') => {
                    base.pop();
                    rest
                }
                _ => break,
            };
        }
        base.push(OsStr::from_bytes(rest));
        Ok(base)
    }

    /// Calls `operation` on what `path` names, given `AT_EMPTY_PATH` and `AT_SYMLINK_NOFOLLOW` in `flags`.
    ///
    /// It is tried as an ordinary path first. If that leads into `/proc` or `/dev`, it is called again.
    pub fn on_target<T>(
        &self,
        at: Fd,
        path: Text,
        flags: Flags,
        operation: impl Fn(&Target) -> Outcome<T>,
    ) -> Outcome<T> {
        let may_be_empty = flags.has(c::AT_EMPTY_PATH);
        let path = if may_be_empty && path.0 == 0 { Default::default() } else { path.read(self.memory())? };
        let mut target = match may_be_empty && path.is_empty() {
            true => Target::File(self.file_or_current_folder(at)?),
            false => Target::Path(self.absolute(at, &path)?),
        };
        for _ in 0..MAX_CROSSINGS {
            target = match (operation(&target), &target) {
                (Err(Abort::Error(fs::SIMULATED)), Target::Path(path)) => {
                    self.enter_simulated(self.view().locate(path, flags.follow())?.path(), flags.follow())?
                }
                (result, _) => return result,
            };
        }
        Err(Errno::LOOP.into())
    }

    /// Calls `operation` on the path of a name to be created or removed, which no simulated tree allows.
    pub fn on_name<T>(
        &self,
        at: Fd,
        path: Text,
        if_simulated: Errno,
        operation: impl Fn(&Path) -> fs::Result<T>,
    ) -> Outcome<T> {
        self.on_target(at, path, Flags(c::AT_SYMLINK_NOFOLLOW), |target| match target {
            Target::Path(path) => Ok(operation(path)?),
            _ => Err(if_simulated.into()),
        })
    }

    /// Such a path, outside the simulated trees, for the calls that take two.
    pub fn name_to_change(&self, at: Fd, path: Text, if_simulated: Errno) -> Outcome<PathBuf> {
        self.on_name(at, path, if_simulated, |path| match self.view().locate(path, Follow::No) {
            Ok(fs::Location::Simulated(_)) => Err(fs::SIMULATED),
            _ => Ok(path.to_owned()),
        })
    }
}
