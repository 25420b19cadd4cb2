//! One entry of the view, and the private temporary folder. Neither touches the host until it is used.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::CWD;

use super::{Errno, Mode, Result, SIMULATED, beneath};

#[derive(Debug)]
pub(super) enum Source {
    /// An absolute host path in which only the last component may be a link.
    Host(PathBuf),
    /// The named folder inside the private temporary folder.
    Temporary(&'static str),
    Simulated,
}

#[derive(Debug)]
pub(super) enum Root {
    Folder(OwnedFd),
    /// A file, or a link such as `/lib`, which the guest sees as a link.
    Entry {
        folder: OwnedFd,
        name: OsString,
    },
}

#[derive(Debug)]
pub(super) struct Share {
    /// Absolute and in normal form.
    pub guest: PathBuf,
    pub source: Source,
    pub read_only: bool,
    root: OnceLock<Root>,
}

impl Share {
    pub fn new(guest: PathBuf, source: Source, read_only: bool) -> Self {
        Self { guest, source, read_only, root: OnceLock::new() }
    }

    pub fn host_path(&self, temporary: &TemporaryFolder) -> Option<PathBuf> {
        match &self.source {
            Source::Host(path) => Some(path.clone()),
            Source::Temporary(name) => Some(temporary.path.get()?.as_ref().ok()?.join(name)),
            Source::Simulated => None,
        }
    }

    /// The root from which `rest` is to be opened.
    pub fn root_for(&self, rest: &Path, temporary: &TemporaryFolder) -> Result<&Root> {
        // The host's /proc would hand over the emulator's own memory and descriptors.
        if matches!(&self.source, Source::Host(host) if host.as_os_str() == "/") && rest.starts_with("proc") {
            return Err(Errno::NOENT);
        }
        if let Some(root) = self.root.get() {
            return Ok(root);
        }
        let root = match &self.source {
            Source::Host(path) => open_root(path)?,
            Source::Temporary(name) => open_root(&temporary.make_child(name)?)?,
            Source::Simulated => return Err(SIMULATED),
        };
        Ok(self.root.get_or_init(|| root))
    }
}

/// Follows no link: by now the guest may have put one on the way, through another share.
fn open_root(path: &Path) -> Result<Root> {
    let open_folder = |path| beneath::open(CWD, path, beneath::FOLDER, Mode::empty());
    match (open_folder(path), path.parent().zip(path.file_name())) {
        (Err(Errno::NOTDIR | Errno::LOOP), Some((parent, name))) => {
            Ok(Root::Entry { folder: open_folder(parent)?, name: name.to_owned() })
        }
        (result, _) => result.map(Root::Folder),
    }
}

#[derive(Debug, Default)]
pub(super) struct TemporaryFolder {
    path: OnceLock<Result<PathBuf>>,
}

impl TemporaryFolder {
    pub fn make(&self) -> Result<&Path> {
        let make = || {
            let private = Permissions::from_mode(0o700);
            tempfile::Builder::new().prefix("premain-").permissions(private).tempdir()?.keep().canonicalize()
        };
        let made = self.path.get_or_init(|| make().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO)));
        made.as_deref().map_err(|&error| error)
    }

    fn make_child(&self, name: &str) -> Result<PathBuf> {
        let path = self.make()?.join(name);
        match rustix::fs::mkdir(&path, Mode::RWXU) {
            Ok(()) => rustix::fs::chmod(&path, Mode::from_raw_mode(0o1777))?,
            Err(Errno::EXIST) => {}
            Err(error) => return Err(error),
        }
        Ok(path)
    }

    pub fn remove(&self) {
        let Some(Ok(path)) = self.path.get() else { return };
        if std::fs::remove_dir_all(path).is_err() {
            unlock_folders(path);
            if let Err(error) = std::fs::remove_dir_all(path) {
                log::debug!("cannot remove {}: {error}", path.display());
            }
        }
    }
}

/// Gives back the permissions that the guest took from its own folders, so that they can be emptied.
fn unlock_folders(top: &Path) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        // Descendants of the guest may still be running, and swapping folders for links.
        let Ok(handle) = beneath::open(CWD, &folder, beneath::FOLDER, Mode::empty()) else { continue };
        let _ = rustix::fs::chmod(super::descriptor_path(&handle), Mode::RWXU);
        let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path()));
    }
}
