//! Files and folders with Windows' rules, on top of the confined view of the host's.
//!
//! The host knows nothing of share modes, pending deletion or mandatory locks. Those are kept here, for each file that
//! is open, and hold among all the processes of one run.

mod change;
mod file;
mod locks;
mod metadata;
mod node;
mod open;
mod search;
mod system;
mod wildcard;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

pub use file::DiskFile;
pub use locks::Lock;
pub use metadata::{CLUSTER_SIZE, Metadata};
pub use node::{Name, Node};
pub use search::Search;
pub use system::{SystemEntry, in_memory};
pub use wildcard::Pattern;

use super::path::Target;
use crate::fs::{Errno, FileType, FileView, Follow, Stat};
use crate::memory::Width;
use crate::windows::codes::Status;

type Result<T> = std::result::Result<T, Status>;

/// The host's device and inode numbers.
type Identity = (u64, u64);

fn identity(stat: &Stat) -> Identity {
    (stat.st_dev, stat.st_ino)
}

pub struct Volume {
    pub files: Arc<FileView>,
    nodes: Mutex<FxHashMap<Identity, Weak<Node>>>,
    remembered: RwLock<FxHashMap<Identity, metadata::Remembered>>,
}

impl Volume {
    pub fn new(files: Arc<FileView>) -> Arc<Self> {
        Arc::new(Self { files, nodes: Mutex::default(), remembered: RwLock::default() })
    }

    /// Describes a link itself, rather than what it leads to.
    pub fn metadata(&self, target: &Target, viewer: Width) -> Result<Metadata> {
        match target {
            Target::File { path, folder } => {
                let (stat, path) = self.in_any_case(path, |path| self.files.stat(path, Follow::No));
                let metadata = self.describe(&stat.map_err(|error| self.status_at(&path, error))?, Some(&path));
                if *folder && !metadata.is_directory() { Err(Status::OBJECT_NAME_INVALID) } else { Ok(metadata) }
            }
            Target::SystemFolder(folder) => Ok(self.describe(&SystemEntry::folder(folder, viewer).stat()?, None)),
            Target::InSystemFolder(folder, name) => {
                Ok(self.describe(&SystemEntry::folder(folder, viewer).child(name)?.stat()?, None))
            }
            _ => Err(Status::INVALID_PARAMETER),
        }
    }

    /// Tries `path` as it is spelled, which is usually right, and then in the letter case that the host has.
    fn in_any_case<T>(
        &self,
        path: &Path,
        attempt: impl Fn(&Path) -> crate::fs::Result<T>,
    ) -> (crate::fs::Result<T>, PathBuf) {
        match attempt(path) {
            Err(Errno::NOENT) => {
                let matched = self.files.match_case(path);
                (attempt(&matched), matched)
            }
            result => (result, path.to_owned()),
        }
    }

    /// Windows tells a missing file from a missing folder on the way to it.
    fn status_at(&self, path: &Path, error: Errno) -> Status {
        let is_folder =
            |path| self.files.stat(path, Follow::Yes).is_ok_and(|it| metadata::kind(&it) == FileType::Directory);
        match error {
            Errno::NOENT if !path.parent().is_some_and(is_folder) => Status::OBJECT_PATH_NOT_FOUND,
            error => status(error),
        }
    }
}

/// The nearest status to a host error.
pub fn status(error: Errno) -> Status {
    match error {
        Errno::NOENT => Status::OBJECT_NAME_NOT_FOUND,
        Errno::NOTDIR => Status::OBJECT_PATH_NOT_FOUND,
        Errno::EXIST => Status::OBJECT_NAME_COLLISION,
        Errno::ACCESS | Errno::PERM | Errno::ROFS | Errno::BADF | Errno::BUSY => Status::ACCESS_DENIED,
        Errno::ISDIR => Status::FILE_IS_A_DIRECTORY,
        Errno::NOTEMPTY => Status::DIRECTORY_NOT_EMPTY,
        Errno::NAMETOOLONG => Status::OBJECT_NAME_INVALID,
        Errno::LOOP => Status::REPARSE_POINT_NOT_RESOLVED,
        Errno::XDEV => Status::NOT_SAME_DEVICE,
        Errno::NOSPC | Errno::DQUOT | Errno::FBIG => Status::DISK_FULL,
        Errno::MFILE | Errno::NFILE => Status::TOO_MANY_OPENED_FILES,
        Errno::MLINK => Status::TOO_MANY_LINKS,
        Errno::NOMEM => Status::NO_MEMORY,
        Errno::FAULT => Status::ACCESS_VIOLATION,
        Errno::PIPE | Errno::CONNRESET => Status::PIPE_CLOSING,
        Errno::TXTBSY => Status::SHARING_VIOLATION,
        Errno::INVAL | Errno::OVERFLOW => Status::INVALID_PARAMETER,
        _ => Status::UNSUCCESSFUL,
    }
}
