//! What a process shares with its descendants: settings, files, time, randomness and whoever is watching.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;
use std::time::Instant;

use parking_lot::Mutex;

use super::turns::Turns;
use super::{Clock, Event, GuestThread, Limit, Machine, Settings, Stop};
use crate::cpu::{Cpu, Executor, Exit};
use crate::fs::FileView;
use crate::image::pe::Symbol;

/// Watches a run. Each method is called on the guest thread concerned, which waits until it returns.
pub trait Observer: Send + Sync {
    /// A process exists, with an empty address space.
    fn machine_created(&self, _machine: &Arc<Machine>) {}

    fn event(&self, _machine: &Machine, _event: &Event) {}

    /// Whether to report calls of this API function or system call.
    fn wants_call(&self, _name: &str) -> bool {
        false
    }

    /// Whether even the calls that built-in functions answer in guest code have to reach `wants_call`.
    fn watches_every_call(&self) -> bool {
        false
    }

    /// The thread is about to execute the instruction at a stop point, or has reached its `pause_at`.
    fn paused(&self, _thread: &mut GuestThread) {}

    /// A system call that [`wants_call`](Self::wants_call) chose is about to be made. A result replaces the call.
    fn intercept_system_call(&self, _thread: &mut GuestThread, _name: &str) -> Option<u64> {
        None
    }

    /// An address to bind a Windows import to, in place of the DLL's export.
    fn supply_import(&self, _machine: &Machine, _library: &str, _symbol: &Symbol) -> Option<u64> {
        None
    }

    /// What runs this process's instructions, if its threads are not to run them directly.
    fn driver(&self, _machine: &Machine) -> Option<Arc<dyn Driver>> {
        None
    }
}

/// Stands between the threads of a deterministic process and their engine, so it sees every instruction.
pub trait Driver: Send + Sync {
    /// As [`Executor::run`].
    fn run(&self, thread: u32, executor: &mut Executor, cpu: &mut Cpu, until: u64) -> Exit;

    /// As [`Executor::step`].
    fn step(&self, thread: u32, executor: &mut Executor, cpu: &mut Cpu) -> Option<Exit>;

    /// This is now the child of a fork, in which no other host thread exists.
    fn forked(&self);
}

pub struct World {
    pub settings: Settings,
    pub files: Arc<FileView>,
    pub clock: Clock,
    pub observer: Option<Arc<dyn Observer>>,
    pub(super) turns: Option<Arc<Turns>>,
    pub(super) instructions: AtomicU64,
    pub(super) thread_count: AtomicU32,
    /// What the processes that are gone have left on record.
    traces: AtomicU64,
    memory_refused: AtomicBool,
    random: Option<Mutex<fastrand::Rng>>,
    machine_count: AtomicU32,
    machines: Mutex<Vec<Weak<Machine>>>,
    stop: OnceLock<Stop>,
    started: Instant,
    watchdog: Mutex<Option<Thread>>,
}

impl World {
    pub fn new(settings: Settings, files: Arc<FileView>, observer: Option<Arc<dyn Observer>>) -> Arc<Self> {
        let deterministic = settings.deterministic;
        let world = Arc::new(Self {
            settings,
            files,
            clock: Clock::new(deterministic),
            observer,
            turns: deterministic.then(Arc::default),
            instructions: AtomicU64::new(0),
            thread_count: AtomicU32::new(0),
            traces: AtomicU64::new(0),
            memory_refused: AtomicBool::new(false),
            random: deterministic.then(|| Mutex::new(fastrand::Rng::with_seed(1))),
            machine_count: AtomicU32::new(0),
            machines: Mutex::default(),
            stop: OnceLock::new(),
            started: Instant::now(),
            watchdog: Mutex::default(),
        });
        world.enforce_timeout();
        world
    }

    #[inline]
    pub fn wants_call(&self, name: &str) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.wants_call(name))
    }

    /// Instructions executed so far by all threads, if the settings count them.
    pub fn instructions(&self) -> u64 {
        self.instructions.load(Ordering::Relaxed)
    }

    /// How many traces the translator has made.
    pub fn traces(&self) -> u64 {
        let live: u64 = self.machines().iter().map(|machine| machine.engine.traces()).sum();
        live + self.traces.load(Ordering::Relaxed)
    }

    /// As [`Stop::after_refusal`], for a refusal in any process.
    pub fn blame_memory_limit(&self, stop: Stop) -> Stop {
        let refused = self.machines().iter().any(|machine| machine.memory.limit_reached());
        stop.after_refusal(refused || self.memory_refused.load(Ordering::Relaxed))
    }

    /// Ends the run if `count` processes are more than the limit allows.
    pub fn check_processes(&self, count: impl FnOnce() -> usize) -> Result<(), Stop> {
        let too_many = self.settings.max_processes.is_some_and(|max| count() > max as usize);
        if too_many { Err(self.stop(Limit::Processes.into())) } else { Ok(()) }
    }

    pub(super) fn record_end(&self, machine: &Machine) {
        self.traces.fetch_add(machine.engine.traces(), Ordering::Relaxed);
        self.memory_refused.fetch_or(machine.memory.limit_reached(), Ordering::Relaxed);
    }

    /// The host's secure random bytes, or a fixed sequence in deterministic mode.
    pub fn fill_random(&self, mut bytes: &mut [u8]) {
        if let Some(random) = &self.random {
            return random.lock().fill(bytes);
        }
        while !bytes.is_empty() {
            let filled = rustix::io::retry_on_intr(|| {
                rustix::rand::getrandom(&mut *bytes, rustix::rand::GetRandomFlags::empty())
            });
            bytes = &mut bytes[filled.expect("every supported kernel has getrandom")..];
        }
    }

    /// The processes that still exist.
    pub fn machines(&self) -> Vec<Arc<Machine>> {
        self.machines.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Ends every process, and any that starts later.
    pub fn stop(&self, reason: Stop) -> Stop {
        let reason = self.stop.get_or_init(|| reason);
        for machine in self.machines() {
            machine.stop(reason.clone());
        }
        reason.clone()
    }

    pub(super) fn adopt(&self, build: impl FnOnce(u32) -> Machine) -> Arc<Machine> {
        let machine = Arc::new(build(self.machine_count.fetch_add(1, Ordering::Relaxed)));
        {
            let mut machines = self.machines.lock();
            machines.retain(|machine| machine.strong_count() > 0);
            machines.push(Arc::downgrade(&machine));
        }
        if let Some(reason) = self.stop.get() {
            machine.stop(reason.clone());
        }
        if let Some(observer) = &self.observer {
            observer.machine_created(&machine);
        }
        machine
    }

    pub(super) fn enforce_timeout(self: &Arc<Self>) {
        let Some(timeout) = self.settings.timeout else { return };
        let (world, started) = (Arc::downgrade(self), self.started);
        let watchdog = std::thread::Builder::new().spawn(move || {
            while world.strong_count() > 0 && started.elapsed() < timeout {
                std::thread::park_timeout(timeout.saturating_sub(started.elapsed()));
            }
            world.upgrade().map(|world| world.stop(Limit::Time.into()))
        });
        match watchdog {
            Ok(watchdog) => *self.watchdog.lock() = Some(watchdog.thread().clone()),
            Err(error) => _ = self.stop(Stop::Host(format!("cannot start the timer: {error}"))),
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.watchdog.get_mut().iter().for_each(Thread::unpark);
    }
}
