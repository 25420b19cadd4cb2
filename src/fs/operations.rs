//! What a guest can do to a path. Each operation fails as its Linux system call would.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self as host, AtFlags};

use super::resolve::{Purpose, is_plain};
use super::share::Root;
use super::{
    Errno, FileType, FileView, Follow, Location, Mode, OFlags, Place, RenameFlags, Result, SIMULATED, Stat, Timestamps,
    beneath, pinned,
};

/// A file or folder that the guest has opened.
#[derive(Debug)]
pub struct OpenFile {
    /// `None` for a folder that exists only as the ancestor of a mount.
    pub fd: Option<OwnedFd>,
    /// The guest path, free of links and dots.
    pub path: PathBuf,
    /// The host would let a descriptor that is open for reading change the file's mode and times. The holder must not.
    pub read_only: bool,
}

impl OpenFile {
    /// The host file, for callers that have no use for a folder.
    pub fn into_file(self) -> Result<std::fs::File> {
        self.fd.map(Into::into).ok_or(Errno::ISDIR)
    }
}

/// `mkdir a/` and its kin act on the name `a`.
fn without_trailing_slashes(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    let end = bytes.iter().rposition(|&byte| byte != b'/').map_or(bytes.len(), |last| last + 1);
    Path::new(std::ffi::OsStr::from_bytes(&bytes[..end]))
}

fn ends_with(path: &Path, suffix: &str) -> bool {
    path.as_os_str().as_bytes().ends_with(suffix.as_bytes())
}

impl FileView {
    /// Opens or creates `path`. The host descriptor is always close-on-exec.
    pub fn open(&self, path: &Path, flags: OFlags, mode: Mode) -> Result<OpenFile> {
        let only_names = flags.contains(OFlags::PATH);
        let writes = !only_names && flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
        let creates = !only_names && flags.contains(OFlags::CREATE);
        if creates {
            // If it looked for the file first, it has no need of the host's.
            self.refusals.forget_read(path);
        }
        if let Some(file) = self.open_in_one_call(path, flags, mode, writes || creates) {
            return file.inspect_err(|&error| self.note_if_missing(path, error));
        }
        if creates && ends_with(path, "/") {
            return Err(Errno::ISDIR);
        }
        let exclusive = creates && flags.contains(OFlags::EXCL);
        let follow = if exclusive || flags.contains(OFlags::NOFOLLOW) { Follow::No } else { Follow::Yes };
        let location =
            if creates { self.locate_to_write(path, follow) } else { self.locate_for(Purpose::Open, path, follow) };
        let place = match location? {
            Location::Host(place) => place,
            Location::Simulated(_) => return Err(SIMULATED),
            Location::Ancestor(_) if exclusive => return Err(Errno::EXIST),
            Location::Ancestor(_) if writes || creates => return Err(Errno::ISDIR),
            Location::Ancestor(path) => return Ok(OpenFile { fd: None, path, read_only: true }),
        };
        let mut flags = flags | OFlags::NOFOLLOW;
        if place.read_only && (writes || creates) {
            match place.file_type() {
                Ok(_) if exclusive => return Err(Errno::EXIST),
                Ok(FileType::Directory) if !flags.contains(OFlags::TMPFILE) => return Err(Errno::ISDIR),
                Ok(_) if !writes => flags.remove(OFlags::CREATE),
                Err(error) if !creates => return Err(error),
                _ => return Err(self.refuse_write(&place.path)),
            }
        }
        let fd = beneath::open(place.folder(), place.name(), flags, mode)
            .inspect_err(|&error| self.note_if_missing(&place.path, error))?;
        Ok(OpenFile { fd: Some(fd), read_only: place.read_only, path: place.path })
    }

    /// The common case: a plain path without links inside one share. `None` if the path needs a closer look.
    fn open_in_one_call(&self, path: &Path, flags: OFlags, mode: Mode, changes: bool) -> Option<Result<OpenFile>> {
        if !is_plain(path) || self.is_ancestor(path) {
            return None;
        }
        let (share, rest) = self.innermost(path).filter(|(share, _)| !(changes && share.read_only))?;
        let Ok(Root::Folder(root)) = share.root_for(rest, &self.temporary) else { return None };
        match beneath::open(root.as_fd(), rest, flags, mode) {
            Err(Errno::LOOP | Errno::NOTDIR) => None,
            Err(Errno::NOENT) if changes => None,
            fd => Some(fd.map(|fd| OpenFile { fd: Some(fd), path: path.to_owned(), read_only: share.read_only })),
        }
    }

    pub fn stat(&self, path: &Path, follow: Follow) -> Result<Stat> {
        // Most paths do not end in a link, and the first answer says so.
        let stat = self.stat_location(&self.locate(path, Follow::No)?)?;
        if follow == Follow::Yes && FileType::from_raw_mode(stat.st_mode) == FileType::Symlink {
            return self.stat_location(&self.locate(path, follow)?);
        }
        Ok(stat)
    }

    pub fn stat_location(&self, location: &Location) -> Result<Stat> {
        match location {
            Location::Host(place) => place.stat().inspect_err(|&error| self.note_if_missing(&place.path, error)),
            Location::Ancestor(path) => Self::stat_of_made_up_folder(path),
            Location::Simulated(_) => Err(SIMULATED),
        }
    }

    /// The status of a folder with no host folder behind it: owned by root, dated like the host's `/`.
    pub fn stat_of_made_up_folder(path: &Path) -> Result<Stat> {
        let mut stat = host::stat("/")?;
        stat.st_mode = FileType::Directory.as_raw_mode() | 0o755;
        (stat.st_dev, stat.st_nlink, stat.st_uid, stat.st_gid) = (1, 1, 0, 0);
        stat.st_ino = made_up_inode(path);
        Ok(stat)
    }

    /// The path of an existing file, free of links and dots.
    pub fn realpath(&self, path: &Path) -> Result<PathBuf> {
        let location = self.locate(path, Follow::Yes)?;
        self.stat_location(&location)?;
        Ok(location.path().to_owned())
    }

    pub fn readlink(&self, path: &Path) -> Result<PathBuf> {
        match self.locate(path, Follow::No)? {
            Location::Host(place) => place.link_target(),
            Location::Ancestor(_) => Err(Errno::INVAL),
            Location::Simulated(_) => Err(SIMULATED),
        }
    }

    pub fn mkdir(&self, path: &Path, mode: Mode) -> Result<()> {
        let place = self.place_to_create(without_trailing_slashes(path))?;
        host::mkdirat(place.folder(), place.name(), mode)
    }

    pub fn symlink(&self, target: &Path, path: &Path) -> Result<()> {
        let place = self.place_to_create(path)?;
        host::symlinkat(target, place.folder(), place.name())
    }

    /// Gives the file at `existing` a second name.
    pub fn link(&self, existing: &Path, new: &Path, follow: Follow) -> Result<()> {
        let Location::Host(from) = self.locate(existing, follow)? else { return Err(Errno::PERM) };
        from.stat()?;
        let to = self.place_to_create(new)?;
        if from.read_only {
            // The new name would be a way to write to it.
            return Err(Errno::XDEV);
        }
        host::linkat(from.folder(), from.name(), to.folder(), to.name(), AtFlags::empty())
    }

    /// Removes a name that is not a folder's.
    pub fn unlink(&self, path: &Path) -> Result<()> {
        if ends_with(path, "/") || ends_with(path, "/.") || ends_with(path, "/..") {
            return self.stat(path, Follow::Yes).and(Err(Errno::ISDIR));
        }
        let place = self.place_to_remove(path)?;
        host::unlinkat(place.folder(), place.name(), AtFlags::empty())
    }

    pub fn rmdir(&self, path: &Path) -> Result<()> {
        let place = self.place_to_remove(path)?;
        host::unlinkat(place.folder(), place.name(), AtFlags::REMOVEDIR)
    }

    pub fn rename(&self, old: &Path, new: &Path, flags: RenameFlags) -> Result<()> {
        let (from, to) = (self.place_to_remove(old)?, self.place_to_remove(new)?);
        if (ends_with(old, "/") || ends_with(new, "/")) && from.file_type()? != FileType::Directory {
            return Err(Errno::NOTDIR);
        }
        host::renameat_with(from.folder(), from.name(), to.folder(), to.name(), flags)
    }

    pub fn chmod(&self, path: &Path, mode: Mode) -> Result<()> {
        pinned::set_mode(self.pin_to_change(path, Follow::Yes)?.as_fd(), mode)
    }

    pub fn utimes(&self, path: &Path, times: &Timestamps, follow: Follow) -> Result<()> {
        let place = self.place_to_change(path, follow)?;
        host::utimensat(place.folder(), place.name(), times, AtFlags::SYMLINK_NOFOLLOW)
    }

    /// An `O_PATH` descriptor of a file that the guest may change, for host calls that would follow a link.
    pub fn pin_to_change(&self, path: &Path, follow: Follow) -> Result<OwnedFd> {
        let flags = if follow == Follow::Yes { OFlags::PATH } else { OFlags::PATH | OFlags::NOFOLLOW };
        let file = self.open(path, flags, Mode::empty())?;
        file.fd.filter(|_| !file.read_only).ok_or_else(|| self.refuse_write(&file.path))
    }

    /// The place of an existing file whose contents or attributes are to change.
    pub fn place_to_change(&self, path: &Path, follow: Follow) -> Result<Place<'_>> {
        match self.locate(path, follow)? {
            Location::Host(place) if !place.read_only => Ok(place),
            location => self.stat_location(&location).and_then(|_| Err(self.refuse_write(location.path()))),
        }
    }

    /// The place for a new name.
    pub fn place_to_create(&self, path: &Path) -> Result<Place<'_>> {
        match self.locate_to_write(path, Follow::No)? {
            Location::Host(place) if !place.read_only => Ok(place),
            Location::Host(place) if place.stat().is_err() => Err(self.refuse_write(&place.path)),
            Location::Simulated(_) => Err(SIMULATED),
            _ => Err(Errno::EXIST),
        }
    }

    fn place_to_remove(&self, path: &Path) -> Result<Place<'_>> {
        let path = without_trailing_slashes(path);
        if ends_with(path, "/.") || ends_with(path, "/..") {
            return Err(if ends_with(path, "/.") { Errno::INVAL } else { Errno::NOTEMPTY });
        }
        match self.locate_to_write(path, Follow::No)? {
            Location::Host(place) if place.read_only => Err(self.refuse_write(&place.path)),
            Location::Host(place) if !place.pinned => Ok(place),
            Location::Simulated(_) => Err(SIMULATED),
            _ => Err(Errno::BUSY),
        }
    }

    fn locate_to_write(&self, path: &Path, follow: Follow) -> Result<Location<'_>> {
        self.locate(path, follow).inspect_err(|&error| {
            if error == Errno::NOENT {
                self.refusals.note(path, true);
            }
        })
    }

    fn refuse_write(&self, path: &Path) -> Errno {
        self.refusals.note(path, true);
        Errno::ROFS
    }
}

/// An inode number that is the same in every run and fits a 32-bit `stat`.
pub fn made_up_inode(path: &Path) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(path) >> 33 | 1
}
