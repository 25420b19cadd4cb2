//! Open files, the descriptor table, guest paths, and the simulated `/proc` and `/dev`.

mod descriptors;
mod paths;
mod proc_text;
mod simulated;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

pub use descriptors::Descriptors;
use parking_lot::Mutex;
pub use paths::Target;
pub use proc_text::HOST_NAME;
pub use simulated::Node;

use super::abi::Errno;
use super::signal::{Signal, SignalSet};
use crate::fs::{self, Entry, FileType, FileView, Mode, OFlags};

/// What one guest descriptor refers to. Each has a host descriptor to itself, so that `epoll` and record locks, which
/// care about descriptors rather than files, behave as they do natively.
pub struct OpenFile {
    fd: OwnedFd,
    /// Its contents and attributes must not change, not even by way of `/proc/self/fd`.
    pub read_only: bool,
    /// Common to all duplicates.
    pub description: Arc<Description>,
}

pub struct Description {
    pub kind: Kind,
    /// The guest path, with the family's count of moves when it was last known to be right.
    path: Mutex<Option<(PathBuf, u64)>>,
    /// A folder's entries as they were when reading began, and the index of the next one.
    pub listing: Mutex<(Option<Vec<Entry>>, usize)>,
    /// This process made the file, and has changed it only through mappings, so code in it can be watched.
    pub is_own: AtomicBool,
}

pub enum Kind {
    Host,
    /// A device, or a snapshot of a file in `/proc`. Its path says nothing about the host's.
    Simulated,
    /// A simulated folder or a mount's ancestor. The host descriptor is only a placeholder.
    MadeUpFolder,
    Random,
    Signals(Arc<SignalQueue>),
}

/// Behind a `signalfd`: an event counter that is readable while one of the signals may be pending.
pub struct SignalQueue {
    pub mask: AtomicU64,
    pub event: OwnedFd,
}

impl SignalQueue {
    pub fn announce(&self, signal: Signal) {
        if SignalSet(self.mask.load(Relaxed)).contains(signal) {
            // The counter cannot fill up one at a time.
            let _ = rustix::io::write(&self.event, &1u64.to_ne_bytes());
        }
    }
}

impl OpenFile {
    pub fn new(fd: OwnedFd, kind: Kind, path: Option<PathBuf>, read_only: bool) -> Self {
        let path = Mutex::new(path.map(|path| (path, 0)));
        let description = Description { kind, path, listing: Mutex::default(), is_own: false.into() };
        Self { fd, read_only, description: Arc::new(description) }
    }

    /// Something with no name that the guest made: a pipe, a socket, an event.
    pub fn anonymous(fd: OwnedFd) -> Self {
        Self::new(fd, Kind::Host, None, false)
    }

    /// A descriptor from the launcher or from another process, which is good for no more than it was opened for.
    pub fn received(fd: OwnedFd) -> Self {
        let writable = rustix::fs::fcntl_getfl(&fd).is_ok_and(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR));
        Self::new(fd, Kind::Host, None, !writable)
    }

    pub fn from_view(file: fs::OpenFile) -> Result<Self, Errno> {
        match file.fd {
            Some(fd) => Ok(Self::new(fd, Kind::Host, Some(file.path), file.read_only)),
            None => Self::made_up_folder(file.path),
        }
    }

    pub fn made_up_folder(path: PathBuf) -> Result<Self, Errno> {
        let placeholder = rustix::fs::open("/dev/null", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self::new(placeholder, Kind::MadeUpFolder, Some(path), true))
    }

    pub fn folder(view: &FileView, path: &Path) -> Result<Self, Errno> {
        match view.open(path, OFlags::PATH | OFlags::DIRECTORY, Mode::empty()) {
            Err(fs::SIMULATED) => Self::made_up_folder(path.into()),
            opened => Self::from_view(opened?),
        }
    }

    pub fn duplicate(&self) -> Result<Self, Errno> {
        let fd = rustix::io::fcntl_dupfd_cloexec(&self.fd, 0)?;
        Ok(Self { fd, read_only: self.read_only, description: self.description.clone() })
    }

    pub fn kind(&self) -> &Kind {
        &self.description.kind
    }

    pub fn came_from_view(&self) -> bool {
        matches!(self.kind(), Kind::Host) && self.description.path.lock().is_some()
    }

    pub fn file_type(&self) -> Result<FileType, Errno> {
        match self.kind() {
            Kind::MadeUpFolder => Ok(FileType::Directory),
            _ => Ok(FileType::from_raw_mode(rustix::fs::fstat(self)?.st_mode)),
        }
    }

    /// The descriptor, for a call that changes the file's attributes.
    pub fn to_change(&self) -> Result<BorrowedFd<'_>, Errno> {
        if self.read_only { Err(Errno::ROFS) } else { Ok(self.as_fd()) }
    }

    /// What the host calls the file now: a path, or something like `pipe:[7]`.
    fn host_name(&self) -> Option<PathBuf> {
        std::fs::read_link(fs::descriptor_path(self)).ok()
    }
}

impl AsFd for OpenFile {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
