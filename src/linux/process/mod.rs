//! A guest process: what its threads share, and its life from the first program to the exit status.

mod exec;
mod family;
mod fork;
mod limits;

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32};

pub use exec::Successor;
pub use family::{Family, host_status};
pub use fork::Borrowed;
pub use limits::Limits;
use parking_lot::Mutex;

use super::abi::{Abort, Errno, c};
use super::calls::Futexes;
use super::files::{Descriptors, OpenFile};
use super::signal::{Info, Signal, Signals, Timers};
use super::task::Task;
use crate::fs::Mode;
use crate::host::linux::calls as host;
use crate::host::linux::signals::{self, Receiver};
use crate::loader::elf::InitialStack;
use crate::machine::{Launch, Stop, World};

/// What outlives `execve`. After `fork` each host process has its own copy.
pub struct Process {
    pub world: Arc<World>,
    pub family: Family,
    pid: AtomicI32,
    pub descriptors: Descriptors,
    pub current_folder: Mutex<Arc<OpenFile>>,
    pub umask: AtomicU32,
    pub limits: Limits,
    pub signals: Mutex<Signals>,
    pub timers: Mutex<Timers>,
    /// Host ids of the children that have not been waited for.
    pub children: Mutex<Vec<i32>>,
    /// The `prctl` and scheduling settings that are only remembered.
    pub preferences: Mutex<rustc_hash::FxHashMap<u32, u64>>,
    /// The program that `execve` has chosen, while the old one's threads end.
    successor: Mutex<Option<Successor>>,
    /// In a child of `vfork` whose parent is still waiting.
    borrowed: Mutex<Option<Borrowed>>,
    /// The launcher's handles on the standard streams, which a child must not keep open.
    launcher_streams: Vec<Arc<OwnedFd>>,
}

/// What belongs to one program's address space.
pub struct Space {
    pub executable: PathBuf,
    /// From the initial program break to the current one.
    pub heap: Mutex<Range<u64>>,
    pub mappings_end: u64,
    pub libraries: Range<u64>,
    pub stack: Range<u64>,
    pub initial_stack: InitialStack,
    pub futexes: Futexes,
}

impl Process {
    pub fn first(world: &Arc<World>, launch: &Launch) -> Result<Arc<Self>, Errno> {
        let receiver = world.settings.owns_host_process.then(Receiver::claim).flatten();
        let family = Family::new(world.settings.deterministic, receiver.is_some())?;
        let folder = OpenFile::folder(&world.files, &launch.current_folder)?;
        // The mask can only be read by replacing it, which would affect the files of a host that embeds the guest.
        let mut umask = Mode::from_raw_mode(0o022);
        if receiver.is_some() {
            umask = rustix::process::umask(umask);
            rustix::process::umask(umask);
        }
        Ok(Arc::new(Self {
            world: world.clone(),
            pid: family.first_pid().into(),
            family,
            limits: Limits::new(receiver.is_some()),
            descriptors: Descriptors::inherit(&launch.stdio)?,
            current_folder: Mutex::new(Arc::new(folder)),
            umask: umask.bits().into(),
            signals: Mutex::new(Signals::new(receiver)),
            timers: Mutex::default(),
            children: Mutex::default(),
            preferences: Mutex::default(),
            successor: Mutex::default(),
            borrowed: Mutex::default(),
            launcher_streams: launch.stdio.iter().flatten().cloned().collect(),
        }))
    }

    pub fn pid(&self) -> i32 {
        self.pid.load(Relaxed)
    }

    /// Whether the host process exists only for this guest, so that its limits and credentials may be changed.
    pub fn is_forked(&self) -> bool {
        self.pid() != self.family.first_pid()
    }

    /// Whether this guest has the use of what a host process has only one of: signals, the umask, its process group.
    pub fn owns_host_process(&self) -> bool {
        self.signals.lock().receiver.is_some()
    }

    /// Signals another process of the family. No information means signal 0, which only probes.
    pub fn signal_other(&self, pid: i32, info: Option<Info>) -> Result<(), Errno> {
        let target = self.family.member(pid)?;
        match info {
            None => host::kill(target, 0).map(drop),
            Some(info) if self.family.shares_host_process(pid) => self.signals.lock().mailbox.send(info.to_host()),
            Some(info) => signals::send(target, info.to_host()).map(drop),
        }
    }
}

/// Runs a thread that `clone` made. If it forks, it leads the child.
pub fn follow(mut task: Task) {
    task.run();
    if task.tid == task.process.pid() {
        let process = task.process.clone();
        let stop = outlive_other_threads(task);
        lead(&process, Err(stop));
    }
}

/// Runs the process's main thread, through every `execve`, until the process ends. Only the first process returns.
pub fn lead(process: &Arc<Process>, mut main: Result<Task, Stop>) -> Stop {
    let host_umask = Mode::from_raw_mode(process.umask.load(Relaxed));
    loop {
        let machine = main.as_ref().ok().map(|task| task.thread.machine.clone());
        let stop = match main {
            Ok(mut task) => {
                task.run();
                outlive_other_threads(task)
            }
            Err(stop) => stop,
        };
        let successor = process.successor.lock().take();
        match successor.filter(|_| matches!(stop, Stop::Cancelled)) {
            Some(successor) => {
                drop(machine);
                main = successor.load(process);
            }
            None if process.is_forked() => end_host_process(process, &process.world.blame_memory_limit(stop)),
            None => {
                process.family.kill_descendants();
                let World { settings, observer, .. } = &*process.world;
                if settings.ends_host_process && observer.is_none() && matches!(stop, Stop::Exited(_)) {
                    // Nothing is left to report, and the kernel frees everything sooner, in one go.
                    std::mem::forget((machine, process.clone()));
                    return stop;
                }
                process.descriptors.close_all();
                if process.signals.lock().receiver.take().is_some() {
                    rustix::process::umask(host_umask);
                }
                return stop;
            }
        }
    }
}

/// The main thread stays, even after its own `exit`, to pass on signals from outside.
fn outlive_other_threads(task: Task) -> Stop {
    let stop = loop {
        if let Err(Abort::Stop(stop)) = task.park(None) {
            break task.thread.machine.stop(stop);
        }
    };
    task.release_parent();
    task.release_robust_mutexes();
    let (machine, process) = (task.thread.machine.clone(), task.process.clone());
    drop(task);
    if process.successor.lock().is_some() {
        while !machine.threads().is_empty() {
            std::thread::yield_now();
        }
    }
    stop
}

/// Ends a forked host process so that its parent's `wait` reports what happened to the guest.
fn end_host_process(process: &Process, stop: &Stop) -> ! {
    if let Stop::Limit(limit) = stop {
        process.family.report_limit(*limit);
        // The first process looks at the report before any signal, and this one also wakes it if it is stopped.
        let wake = Info::from_kernel(Signal::known(c::SIGCONT));
        let _ = process.signal_other(process.family.first_pid(), Some(wake));
    }
    let signal = match stop {
        Stop::Signaled(signal) => Some(*signal),
        Stop::Crashed(crash) => Some(crash.signal),
        Stop::Exited(_) | Stop::Limit(_) | Stop::Cancelled => None,
        Stop::Load(_) | Stop::Unsupported(_) | Stop::Host(_) => {
            log::error!("process {}: {stop}", process.pid());
            None
        }
    };
    if let Some((signal, receiver)) = signal.zip(process.signals.lock().receiver.as_ref()) {
        // A core file would be the emulator's.
        let _ = host::setrlimit(c::RLIMIT_CORE, &mut [0, 0]);
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        receiver.take_default_action(signal.into());
    }
    crate::host::exit_now(stop.exit_status())
}
