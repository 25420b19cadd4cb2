//! What to run, and how.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::cpu::EngineKind;

/// The program of the first process. Paths are absolute, in the guest's view, with host spelling.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub program: PathBuf,
    /// Starts with the program's name as the user gave it.
    pub arguments: Vec<OsString>,
    /// What the user passes. Each system adds its own defaults, such as `PATH`, where these have none.
    pub environment: Vec<(OsString, OsString)>,
    pub current_folder: PathBuf,
    /// Standard input, output and error; `None` is closed.
    pub stdio: [Option<Arc<OwnedFd>>; 3],
}

/// Options that hold for a process and all its descendants.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub engine: EngineKind,
    /// The same instructions, addresses, clock, random bytes and thread order on every run.
    pub deterministic: bool,
    /// Treat every relocatable image's preferred base as taken.
    pub force_rebase: bool,
    /// Keep an exact instruction count even though no limit needs it.
    pub count_instructions: bool,
    /// Guest folders in which to look for DLLs. The launcher fills it in.
    #[doc(hidden)]
    pub dll_paths: Vec<PathBuf>,
    /// The first program is a DLL, to be initialized in a process that then exits.
    #[doc(hidden)]
    pub program_is_dll: bool,
    /// The host process exists to run this guest, as the command's does. The guest then gets its signals, such as
    /// Ctrl+C, and a Linux guest can change its umask, limits and session. One guest at a time can have them.
    pub owns_host_process: bool,
    /// The host process exits after this run, so nothing need be freed or put back.
    #[doc(hidden)]
    pub ends_host_process: bool,
    pub timeout: Option<Duration>,
    pub max_instructions: Option<u64>,
    /// Bytes of writable pages in each process.
    pub max_memory: Option<u64>,
    /// Threads at once: in all the processes of a Windows guest, or in each of a Linux guest.
    pub max_threads: Option<u32>,
    /// Processes at once, counting the first.
    pub max_processes: Option<u32>,
}

impl Settings {
    pub fn counts_instructions(&self) -> bool {
        self.count_instructions || self.needs_slices()
    }

    /// Whether threads have to come back regularly, to take turns or to share the instruction limit.
    pub(super) fn needs_slices(&self) -> bool {
        self.deterministic || self.max_instructions.is_some()
    }
}
