//! The one way in which the view opens host files: without following any symbolic link.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{ResolveFlags, openat, openat2};

use super::{Errno, Mode, OFlags, Result};

/// Opens a folder only to name things in it.
pub(super) const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);

/// Opens `path`, which holds no `..`, from `folder`. A link on the way fails with `ELOOP` or `ENOTDIR`.
pub(super) fn open(folder: BorrowedFd, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    let path = if super::is_empty(path) { Path::new(".") } else { path };
    // Unlike `openat`, `openat2` rejects flags and modes that have no effect.
    let flags = if flags.contains(OFlags::PATH) { flags & (FOLDER | OFlags::NOFOLLOW) } else { flags | OFlags::NOCTTY };
    let flags = flags | OFlags::CLOEXEC;
    let mode = if flags.contains(OFlags::CREATE) || flags.contains(OFlags::TMPFILE) { mode } else { Mode::empty() };
    match openat2(folder, path, flags, mode, ResolveFlags::NO_SYMLINKS) {
        // Linux before 5.6, or a container's filter that does not know the call.
        Err(Errno::NOSYS | Errno::PERM) => open_stepwise(folder, path, flags, mode),
        result => result,
    }
}

pub(super) fn open_stepwise(folder: BorrowedFd, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    let mut names = path.iter();
    let last = names.next_back().ok_or(Errno::NOENT)?;
    let mut reached: Option<OwnedFd> = None;
    for name in names {
        let from = reached.as_ref().map_or(folder, AsFd::as_fd);
        reached = Some(openat(from, name, FOLDER | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?);
    }
    let file = openat(reached.as_ref().map_or(folder, AsFd::as_fd), last, flags | OFlags::NOFOLLOW, mode)?;
    let opened_a_link = || rustix::fs::readlinkat(&file, "", Vec::new()).is_ok();
    if flags.contains(OFlags::PATH) && !flags.contains(OFlags::NOFOLLOW) && opened_a_link() {
        return Err(Errno::LOOP);
    }
    Ok(file)
}
