//! The record behind the hint that names the `--mount` which a failed run lacked.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

const REMEMBERED: usize = 64;

/// A host path that the guest was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub path: PathBuf,
    /// The guest wanted to change or create it, not just to read it.
    pub for_writing: bool,
}

impl Refusal {
    /// What `--mount` would have to name: the path itself, or the folder in which it was to be created.
    pub fn mount(&self) -> Option<&Path> {
        if self.path.exists() {
            return Some(&self.path);
        }
        self.path.parent().filter(|folder| self.for_writing && folder.is_dir())
    }
}

/// The latest misses. Whether the host has them is asked only if someone wants the hint.
#[derive(Debug, Default)]
pub(super) struct Record(Mutex<VecDeque<Refusal>>);

impl Record {
    pub fn note(&self, path: &Path, for_writing: bool) {
        let mut latest = self.0.lock();
        latest.retain(|earlier| earlier.path.as_os_str() != path.as_os_str());
        latest.truncate(REMEMBERED - 1);
        latest.push_front(Refusal { path: path.to_owned(), for_writing });
    }

    pub fn forget_read(&self, path: &Path) {
        self.0.lock().retain(|earlier| earlier.for_writing || earlier.path.as_os_str() != path.as_os_str());
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub fn that_a_mount_would_allow(&self) -> Vec<Refusal> {
        // Runtimes probe the kernel's own trees as a matter of course, and carry on without them.
        let is_probe = |path: &Path| path.starts_with("/sys") || path.starts_with("/proc");
        self.0.lock().iter().filter(|refusal| !is_probe(&refusal.path) && refusal.mount().is_some()).cloned().collect()
    }
}
