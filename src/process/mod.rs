//! Ties the layers together: from a program's path to the reason it stopped.

mod builder;

use std::ffi::OsString;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use builder::Capture;
pub use builder::Output;
use tempfile::TempDir;

use crate::fs::{FileView, Mount, ViewOptions};
use crate::machine::{Launch, Observer, Settings, Stop, World};

/// What a guest inherits from the host's environment by default, besides `LC_*`.
const PASSED_VARIABLES: [&str; 6] = ["PATH", "LANG", "LANGUAGE", "TERM", "COLORTERM", "TZ"];

/// What a host's main thread usually has.
const HOST_STACK: usize = 8 << 20;

/// A program, and everything about how to run it. Paths are the host's.
#[derive(Clone, Default)]
pub struct Program {
    /// The executable.
    pub path: PathBuf,
    /// Without the program's own name.
    pub arguments: Vec<OsString>,
    /// Added to the minimal environment.
    pub environment: Vec<(OsString, OsString)>,
    /// Passes all of the host's environment too.
    pub inherit_environment: bool,
    /// The guest's current folder, which it can read and write. By default it is the host's.
    pub current_folder: Option<PathBuf>,
    /// Shared besides the current folder and the program's own.
    pub mounts: Vec<Mount>,
    /// More folders in which to look for DLLs.
    pub dll_paths: Vec<PathBuf>,
    /// Where a Linux guest's `/lib` and `/usr` come from.
    pub sysroot: Option<PathBuf>,
    /// Standard input, output and error, where they are not the host's own.
    pub stdio: [Option<Arc<OwnedFd>>; 3],
    /// The engine, determinism and limits.
    pub settings: Settings,
    #[doc(hidden)]
    pub observer: Option<Arc<dyn Observer>>,
    /// Keeps the file of a program that was made from bytes.
    #[doc(hidden)]
    pub own_folder: Option<Arc<TempDir>>,
}

/// A program that is ready to load.
pub struct Prepared {
    pub world: Arc<World>,
    pub launch: Launch,
    pub is_windows: bool,
    _own_folder: Option<Arc<TempDir>>,
}

impl Program {
    /// The program in a file, which needs no execute bit and no particular suffix.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Sets up the guest's view of files and its environment.
    #[doc(hidden)]
    pub fn prepare(&self) -> Result<Prepared, Stop> {
        let is_windows = looks_like_pe(&self.path);
        let current_folder = match &self.current_folder {
            Some(folder) if !folder.is_dir() => {
                return Err(Stop::Host(format!("{} is not a folder", folder.display())));
            }
            chosen => chosen.clone().or_else(|| std::env::current_dir().ok()),
        };
        let options = ViewOptions {
            mounts: self.mounts.clone(),
            current_folder: current_folder.clone(),
            program: Some(self.path.clone()),
            system_folders: !is_windows,
            sysroot: self.sysroot.clone(),
            library_folders: self.dll_paths.clone(),
        };
        let files = FileView::new(&options).map_err(|error| Stop::Host(error.to_string()))?;
        let in_guest = |path: &Path| files.guest_path(path).or_else(|| std::path::absolute(path).ok());
        let own_stdio = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()]
            .map(|stream| stream.try_clone_to_owned().ok().map(Arc::new));
        let launch = Launch {
            program: in_guest(&self.path).unwrap_or_default(),
            arguments: std::iter::once(self.path.clone().into()).chain(self.arguments.iter().cloned()).collect(),
            environment: self.guest_environment(),
            current_folder: current_folder.and_then(|folder| files.guest_path(&folder)).unwrap_or_else(|| "/".into()),
            stdio: std::array::from_fn(|index| self.stdio[index].clone().or_else(|| own_stdio[index].clone())),
        };
        let dll_paths = self.dll_paths.iter().filter_map(|folder| in_guest(folder)).collect();
        let settings = Settings { dll_paths, ..self.settings.clone() };
        let world = World::new(settings, Arc::new(files), self.observer.clone());
        Ok(Prepared { world, launch, is_windows, _own_folder: self.own_folder.clone() })
    }

    fn guest_environment(&self) -> Vec<(OsString, OsString)> {
        let passed = |name: &str| PASSED_VARIABLES.contains(&name) || name.starts_with("LC_");
        let mut variables: Vec<_> = std::env::vars_os()
            .filter(|(name, _)| self.inherit_environment || name.to_str().is_some_and(passed))
            .collect();
        for (name, value) in &self.environment {
            variables.retain(|(other, _)| other != name);
            variables.push((name.clone(), value.clone()));
        }
        variables
    }
}

impl Prepared {
    /// Loads the program and runs it to its end. Its descendants end with it.
    pub fn run(&self) -> Stop {
        let stop = if self.world.settings.owns_host_process { self.run_here() } else { self.run_apart() };
        self.world.stop(Stop::Cancelled);
        self.world.files.clean_up();
        self.world.blame_memory_limit(stop)
    }

    fn run_here(&self) -> Stop {
        let start = if self.is_windows { crate::windows::library::start } else { crate::linux::start };
        start(&self.world, &self.launch)
    }

    /// On a thread of its own, so that the caller keeps its signal mask and goes on receiving the host's signals.
    fn run_apart(&self) -> Stop {
        let run = || {
            crate::host::linux::signals::leave_to_other_threads();
            self.run_here()
        };
        std::thread::scope(|scope| match std::thread::Builder::new().stack_size(HOST_STACK).spawn_scoped(scope, run) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(error) => Stop::Host(format!("cannot start a thread: {error}")),
        })
    }
}

/// Anything else goes to the Linux loader, which also runs scripts, and explains a file that it cannot load.
fn looks_like_pe(path: &Path) -> bool {
    let mut magic = [0; 2];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"MZ"
}
