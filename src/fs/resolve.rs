//! Finds where a guest path leads, following links and `..` in the guest's namespace.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, readlinkat, statat};

use super::share::{Root, Source};
use super::{Errno, FileType, FileView, Mode, Result, SIMULATED, beneath, is_empty};

/// Linux's limit on the links followed in one look-up.
const MAX_LINKS: usize = 40;

/// Whether a link in a path's last component is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follow {
    Yes,
    No,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Look,
    Open,
}

/// Where a path leads. Every path in here is a guest path.
#[derive(Debug)]
pub enum Location<'v> {
    Host(Place<'v>),
    /// A folder that exists only because shares lie beneath it.
    Ancestor(PathBuf),
    /// A path in `/proc` or `/dev`, in which no link of that tree has been followed.
    Simulated(PathBuf),
}

/// A name in a host folder, which need not exist. Calls made on it must not follow a link of that name.
#[derive(Debug)]
pub struct Place<'v> {
    folder: Folder<'v>,
    name: OsString,
    /// The guest path, free of links and dots.
    pub path: PathBuf,
    pub read_only: bool,
    /// It is a share's root or lies above one, so it cannot be removed or renamed.
    pub(super) pinned: bool,
}

#[derive(Debug)]
enum Folder<'v> {
    Root(BorrowedFd<'v>),
    Opened(OwnedFd),
}

impl Place<'_> {
    pub fn folder(&self) -> BorrowedFd<'_> {
        match &self.folder {
            Folder::Root(folder) => *folder,
            Folder::Opened(folder) => folder.as_fd(),
        }
    }

    /// One component, without any slash.
    pub fn name(&self) -> &Path {
        Path::new(&self.name)
    }

    pub fn stat(&self) -> Result<super::Stat> {
        statat(self.folder(), self.name(), AtFlags::SYMLINK_NOFOLLOW)
    }

    pub(super) fn file_type(&self) -> Result<FileType> {
        Ok(FileType::from_raw_mode(self.stat()?.st_mode))
    }

    pub(super) fn link_target(&self) -> Result<PathBuf> {
        Ok(OsString::from_vec(readlinkat(self.folder(), self.name(), Vec::new())?.into_bytes()).into())
    }
}

impl Location<'_> {
    pub fn path(&self) -> &Path {
        match self {
            Self::Host(place) => &place.path,
            Self::Ancestor(path) | Self::Simulated(path) => path,
        }
    }
}

/// Whether `path` is absolute and has no empty, `.` or `..` component.
pub(super) fn is_plain(path: &Path) -> bool {
    let mut names = path.as_os_str().as_bytes().split(|&byte| byte == b'/');
    names.next() == Some(b"") && !is_empty(path) && names.all(|name| !matches!(name, b"" | b"." | b".."))
}

/// Adds the components of `path` to a stack whose top is the next one to visit. A trailing slash counts as `.`, which
/// makes the name before it a folder to be entered.
fn push_components(pending: &mut Vec<OsString>, path: &Path) {
    let bytes = path.as_os_str().as_bytes();
    if bytes.ends_with(b"/") {
        pending.push(".".into());
    }
    let names = bytes.rsplit(|&byte| byte == b'/').filter(|name| !name.is_empty());
    pending.extend(names.map(|name| OsStr::from_bytes(name).to_owned()));
}

impl FileView {
    /// Resolves all of `path` but its last component, which need not exist, and that too if it is a link to follow.
    pub fn locate(&self, path: &Path, follow: Follow) -> Result<Location<'_>> {
        self.locate_for(Purpose::Look, path, follow)
    }

    pub(super) fn locate_for(&self, purpose: Purpose, path: &Path, follow: Follow) -> Result<Location<'_>> {
        if is_plain(path) {
            match self.locate_plain(path) {
                Ok(Location::Host(place)) if follow == Follow::Yes && place.link_target().is_ok() => {}
                Err(Errno::LOOP | Errno::NOTDIR) => {}
                result => return result.inspect_err(|&error| self.note_if_missing(path, error)),
            }
        }
        self.walk(purpose, path, follow)
    }

    /// Locates a path in normal form, and fails with `ELOOP` or `ENOTDIR` if a link is on the way.
    pub(super) fn locate_plain(&self, path: &Path) -> Result<Location<'_>> {
        let is_ancestor = self.is_ancestor(path);
        match self.place(path, is_ancestor) {
            Err(SIMULATED) => Ok(Location::Simulated(path.to_owned())),
            Ok(place) if !is_ancestor || place.file_type() == Ok(FileType::Directory) => Ok(Location::Host(place)),
            Err(error) if !is_ancestor => Err(error),
            _ => Ok(Location::Ancestor(path.to_owned())),
        }
    }

    fn place(&self, path: &Path, is_ancestor: bool) -> Result<Place<'_>> {
        let (share, rest) = self.innermost(path).ok_or(Errno::NOENT)?;
        let (folder, name) = match share.root_for(rest, &self.temporary)? {
            Root::Entry { folder, name } if is_empty(rest) => (Folder::Root(folder.as_fd()), name.as_os_str()),
            Root::Entry { .. } => return Err(Errno::NOTDIR),
            Root::Folder(root) => {
                let rest = rest.as_os_str().as_bytes();
                match memchr::memrchr(b'/', rest) {
                    Some(slash) => {
                        let parent = Path::new(OsStr::from_bytes(&rest[..slash]));
                        let folder = beneath::open(root.as_fd(), parent, beneath::FOLDER, Mode::empty())?;
                        (Folder::Opened(folder), OsStr::from_bytes(&rest[slash + 1..]))
                    }
                    None => (Folder::Root(root.as_fd()), OsStr::from_bytes(if rest.is_empty() { b"." } else { rest })),
                }
            }
        };
        let pinned = is_ancestor || is_empty(rest);
        Ok(Place { folder, name: name.to_owned(), path: path.to_owned(), read_only: share.read_only, pinned })
    }

    /// Takes the names up to the next dot in one stride, or one at a time while a link is among them. `reached` is
    /// always free of links, and each step starts again from a share's root, so a folder that is moved meanwhile cannot
    /// carry the walk outside.
    fn walk(&self, purpose: Purpose, path: &Path, follow: Follow) -> Result<Location<'_>> {
        if !path.is_absolute() {
            return Err(Errno::NOENT);
        }
        let mut reached = PathBuf::from("/");
        let mut pending = Vec::new();
        push_components(&mut pending, path);
        let (mut links, mut through_system_link, mut link_ahead) = (0, false, false);
        while let Some(name) = pending.last() {
            let names = pending.iter().rev().take_while(|name| *name != "." && *name != "..");
            let stride = names.take(if link_ahead { 1 } else { usize::MAX }).count();
            if stride == 0 {
                if name == ".." {
                    reached.pop();
                }
                pending.pop();
                continue;
            }
            let mut next = reached.clone();
            next.extend(pending.iter().rev().take(stride));
            let is_known_folder = self.is_ancestor(&next) || self.is_temporary_root(&next);
            let location = (!is_known_folder).then(|| self.locate_plain(&next));
            if stride > 1 && matches!(location, Some(Err(Errno::LOOP | Errno::NOTDIR))) {
                link_ahead = true;
                continue;
            }
            reached = next;
            pending.truncate(pending.len() - stride);
            let Some(location) = location else { continue };
            let whole = |reached: &Path| pending.iter().rev().fold(reached.to_owned(), |path, name| path.join(name));
            // Looking along the system's own links for an optional setting, as Python does, deserves no hint.
            let note = |error: Errno| {
                if !through_system_link || purpose == Purpose::Open {
                    self.note_if_missing(&whole(&reached), error);
                }
                error
            };
            let place = match location.map_err(note) {
                Ok(Location::Host(place)) if !pending.is_empty() || follow == Follow::Yes => place,
                Ok(Location::Simulated(path)) => return Ok(Location::Simulated(whole(&path))),
                result => return result,
            };
            match place.file_type() {
                Ok(FileType::Symlink) => {
                    (links, link_ahead) = (links + 1, false);
                    if links > MAX_LINKS {
                        return Err(Errno::LOOP);
                    }
                    through_system_link |= reached.starts_with("/usr/lib");
                    let target = place.link_target()?;
                    push_components(&mut pending, &target);
                    reached = reached.parent().filter(|_| target.is_relative()).unwrap_or(Path::new("/")).to_owned();
                }
                _ if pending.is_empty() => return Ok(Location::Host(place)),
                Ok(FileType::Directory) if pending == ["."] => return Ok(Location::Host(place)),
                Ok(FileType::Directory) => {}
                Ok(_) => return Err(Errno::NOTDIR),
                Err(error) => return Err(note(error)),
            }
        }
        self.locate_plain(&reached)
    }

    /// Passing through `/tmp` is no reason to create it.
    fn is_temporary_root(&self, path: &Path) -> bool {
        self.innermost(path).is_some_and(|(share, rest)| is_empty(rest) && matches!(share.source, Source::Temporary(_)))
    }
}
