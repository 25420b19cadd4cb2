//! A guest thread: running it, making it wait, and getting its attention.

use std::io;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::event::{PollFd, Timespec, poll};
use rustix::io::Errno;

use super::turns::Turns;
use super::{Driver, Limit, Machine, Stop};
use crate::cpu::{Cpu, Executor, Exit, Fault};
use crate::host::{self, Interrupt};
use crate::memory::{Memory, Width};

/// Guest threads that a world may have at once.
const MAX_THREADS: u32 = 4096;
/// Instructions in a deterministic turn, and between checks of the instruction limit. Ending one exactly takes as long
/// as running the shortest, so they grow with the work that the thread has done.
const SLICE: RangeInclusive<u64> = 100_000..=4_000_000;

fn slice_end(instructions: u64) -> u64 {
    instructions + (instructions / 64).clamp(*SLICE.start(), *SLICE.end())
}

/// Something that the thread's system has to handle. See [`Exit`] for where `rip` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    HostCall(u32),
    SystemCall,
    SoftwareInterrupt(u8),
    Fault(Fault),
    /// Someone called [`ThreadHandle::interrupt`]. It may be spurious.
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// It may be spurious: check the condition again.
    Woken,
    TimedOut,
    /// As [`Trap::Interrupted`], which it replaces.
    Interrupted,
}

/// How other threads reach a guest thread.
pub struct ThreadHandle {
    id: AtomicU32,
    interrupt: Arc<Interrupt>,
    woken: AtomicBool,
    /// It holds no lock, and will not go on while the process is frozen.
    parked: AtomicBool,
    host: OnceLock<std::thread::Thread>,
    turns: Option<Arc<Turns>>,
}

impl ThreadHandle {
    /// The id that its system gave it.
    pub fn id(&self) -> u32 {
        self.id.load(Relaxed)
    }

    pub fn set_id(&self, id: u32) {
        self.id.store(id, Relaxed);
    }

    /// Ends the thread's current `park`, or its next one.
    pub fn wake(&self) {
        self.woken.store(true, SeqCst);
        self.resume();
    }

    /// Ends the thread's current `run`, `park`, `poll` or `blocking`, or its next one.
    pub fn interrupt(&self) {
        // A thread that gets here is neither in generated code nor asleep, so it needs no signal.
        match self.host.get().is_some_and(|host| host.id() == std::thread::current().id()) {
            true => self.interrupt.flag().store(true, SeqCst),
            false => self.interrupt.raise(),
        }
        self.resume();
    }

    /// As `interrupt`, but safe in a host signal handler.
    pub fn interrupt_from_handler(&self) {
        self.interrupt.raise();
        self.unpark();
    }

    fn resume(&self) {
        match &self.turns {
            Some(turns) => turns.wake(self),
            None => self.unpark(),
        }
    }

    pub(super) fn unpark(&self) {
        if let Some(host) = self.host.get() {
            host.unpark();
        }
    }

    pub(super) fn has_reason_to_wake(&self) -> bool {
        self.woken.load(SeqCst) || self.interrupt.is_raised()
    }
}

/// A place in the process's list of threads and in the order of turns, given up on drop.
struct Membership(Arc<Machine>, Arc<ThreadHandle>);

impl Membership {
    fn new(machine: &Arc<Machine>, id: u32) -> Self {
        let world = &machine.world;
        let handle = Arc::new(ThreadHandle {
            id: AtomicU32::new(id),
            interrupt: Arc::default(),
            woken: AtomicBool::new(false),
            parked: AtomicBool::new(false),
            host: OnceLock::new(),
            turns: world.turns.clone(),
        });
        world.thread_count.fetch_add(1, Relaxed);
        machine.threads.lock().push(handle.clone());
        world.turns.iter().for_each(|turns| turns.join(&handle));
        Self(machine.clone(), handle)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let Self(machine, handle) = self;
        handle.interrupt.detach();
        machine.threads.lock().retain(|other| !Arc::ptr_eq(other, handle));
        machine.world.thread_count.fetch_sub(1, Relaxed);
        machine.world.turns.iter().for_each(|turns| turns.leave(handle));
    }
}

/// A guest thread, owned by the host thread that runs it.
pub struct GuestThread {
    pub cpu: Cpu,
    pub machine: Arc<Machine>,
    pub handle: Arc<ThreadHandle>,
    /// The value of `cpu.instructions` at which to call the observer's `paused`.
    pub pause_at: u64,
    slice_end: u64,
    counting: bool,
    executor: Executor,
    driver: Option<Arc<dyn Driver>>,
    _membership: Membership,
}

impl GuestThread {
    /// Makes the calling host thread run a guest thread. It must have dropped any that it ran before.
    pub fn new(machine: &Arc<Machine>, id: u32, cpu: Cpu) -> Self {
        Self::start(Membership::new(machine, id), cpu)
    }

    /// Runs `body` with a new guest thread, on a new host thread.
    pub fn spawn(
        machine: &Arc<Machine>,
        id: u32,
        cpu: Cpu,
        body: impl FnOnce(Self) + Send + 'static,
    ) -> io::Result<Arc<ThreadHandle>> {
        let (world, count) = (&machine.world, machine.world.thread_count.load(Relaxed));
        if world.settings.max_threads.is_some_and(|max| count >= max) {
            return Err(io::Error::other(world.stop(Limit::Threads.into())));
        }
        if count >= MAX_THREADS {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let membership = Membership::new(machine, id);
        let handle = membership.1.clone();
        std::thread::Builder::new().spawn(move || body(Self::start(membership, cpu)))?;
        Ok(handle)
    }

    fn start(membership: Membership, cpu: Cpu) -> Self {
        let (machine, handle) = (membership.0.clone(), membership.1.clone());
        handle.host.get_or_init(std::thread::current);
        handle.interrupt.attach();
        if machine.check_running().is_err() {
            handle.interrupt.raise();
        }
        let thread = Self {
            executor: machine.engine.executor(handle.interrupt.clone()),
            driver: machine.world.observer.as_ref().and_then(|observer| observer.driver(&machine)),
            counting: machine.world.settings.counts_instructions(),
            slice_end: if machine.world.settings.needs_slices() { slice_end(cpu.instructions) } else { u64::MAX },
            pause_at: u64::MAX,
            cpu,
            machine,
            handle,
            _membership: membership,
        };
        thread.parked(|| ());
        thread
    }

    #[inline]
    pub fn memory(&self) -> &Memory {
        &self.machine.memory
    }

    #[inline]
    pub fn width(&self) -> Width {
        self.cpu.width
    }

    /// Executes instructions until the system is needed.
    ///
    /// Inlined so that no host `ret` comes between the guest's `call` and its `ret`, which keeps both predicted.
    #[inline(always)]
    pub fn run(&mut self) -> Result<Trap, Stop> {
        let mut exit = None;
        loop {
            let found = if let Some(exit) = exit.take() {
                exit
            } else if self.cpu.instructions >= self.pause_at && !self.counting {
                // An engine that does not count would not stop, but single steps need no engine.
                Exit::Budget
            } else {
                let (before, until) = (self.cpu.instructions, self.budget());
                let exit = match &self.driver {
                    None => self.executor.run(&mut self.cpu, until),
                    Some(driver) => driver.run(self.handle.id(), &mut self.executor, &mut self.cpu, until),
                };
                self.count_since(before);
                exit
            };
            match found {
                Exit::HostCall(number) => return Ok(Trap::HostCall(number)),
                Exit::SystemCall => return Ok(Trap::SystemCall),
                Exit::SoftwareInterrupt(vector) => return Ok(Trap::SoftwareInterrupt(vector)),
                Exit::Fault(fault) => return Ok(Trap::Fault(fault)),
                Exit::Interrupted => return self.take_interrupt().map(|_| Trap::Interrupted),
                Exit::StopPoint => exit = self.pause()?,
                Exit::Budget => exit = self.budget_spent()?,
            }
        }
    }

    #[inline]
    fn budget(&self) -> u64 {
        if !self.counting {
            return u64::MAX;
        }
        let world = &self.machine.world;
        let allowed = world.settings.max_instructions.map_or(u64::MAX, |max| max.saturating_sub(world.instructions()));
        self.cpu.instructions.saturating_add(allowed).min(self.slice_end).min(self.pause_at)
    }

    #[inline]
    fn count_since(&self, before: u64) {
        if self.counting {
            let (world, executed) = (&self.machine.world, self.cpu.instructions - before);
            world.instructions.fetch_add(executed, Relaxed);
            world.clock.count(executed);
        }
    }

    fn budget_spent(&mut self) -> Result<Option<Exit>, Stop> {
        let world = &self.machine.world;
        if world.settings.max_instructions.is_some_and(|max| world.instructions() >= max) {
            return Err(world.stop(Limit::Instructions.into()));
        }
        if self.cpu.instructions >= self.slice_end {
            self.slice_end = slice_end(self.cpu.instructions);
            self.pass_turn();
        }
        if self.cpu.instructions >= self.pause_at { self.pause() } else { Ok(None) }
    }

    /// Hands the thread to the observer, then executes the instruction that it stopped before.
    fn pause(&mut self) -> Result<Option<Exit>, Stop> {
        if self.cpu.instructions >= self.pause_at {
            self.pause_at = u64::MAX;
        }
        if let Some(observer) = self.machine.world.observer.clone() {
            observer.paused(self);
        }
        self.machine.check_running()?;
        let before = self.cpu.instructions;
        let exit = match &self.driver {
            None => self.executor.step(&mut self.cpu),
            Some(driver) => driver.step(self.handle.id(), &mut self.executor, &mut self.cpu),
        };
        self.count_since(before);
        // Single steps need not enter the engine.
        Ok(exit.or((self.cpu.instructions >= self.pause_at).then_some(Exit::Budget)))
    }

    fn take_interrupt(&self) -> Result<bool, Stop> {
        let raised = self.handle.interrupt.take();
        if raised {
            self.parked(|| ());
        }
        // The flag stays up once the process has stopped, so that every later wait fails at once too.
        self.machine.check_running().inspect_err(|_| self.handle.interrupt.raise())?;
        Ok(raised)
    }

    /// Runs `wait` as a place where the thread can be frozen, then waits for its turn.
    #[inline(always)]
    fn parked<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.handle.parked.store(true, SeqCst);
        let result = wait();
        loop {
            if let Some(turns) = &self.handle.turns {
                turns.wait(&self.handle, &self.machine.world.clock);
            }
            self.handle.parked.store(false, SeqCst);
            if !self.machine.frozen.load(SeqCst) {
                return result;
            }
            self.handle.parked.store(true, SeqCst);
            std::thread::park();
        }
    }

    fn pass_turn(&self) {
        if let Some(turns) = &self.handle.turns {
            self.parked(|| turns.rotate(&self.machine.world.clock));
        }
    }

    /// Lets other threads run.
    pub fn yield_now(&self) {
        self.pass_turn();
        std::thread::yield_now();
    }

    /// Sleeps until woken, interrupted, or `deadline` on the monotonic clock. Hold no lock.
    pub fn park(&self, deadline: Option<Duration>) -> Result<Wake, Stop> {
        loop {
            if self.take_interrupt()? {
                return Ok(Wake::Interrupted);
            }
            if self.handle.woken.swap(false, SeqCst) {
                return Ok(Wake::Woken);
            }
            match (&self.handle.turns, self.time_until(deadline)) {
                (_, Duration::ZERO) => return Ok(Wake::TimedOut),
                (Some(turns), _) => self.parked(|| turns.sleep(deadline)),
                (None, remaining) => self.parked(|| std::thread::park_timeout(remaining)),
            }
        }
    }

    fn time_until(&self, deadline: Option<Duration>) -> Duration {
        deadline.map_or(Duration::MAX, |deadline| deadline.saturating_sub(self.machine.world.clock.monotonic()))
    }

    /// Makes a host call that may sleep: an interrupt ends it with `EINTR`, possibly spuriously. Hold no lock.
    ///
    /// Other threads run meanwhile even in deterministic mode, so calls on regular files do not belong here.
    #[inline(always)]
    pub fn blocking<T>(&self, call: impl FnOnce() -> Result<T, Errno>) -> Result<Result<T, Errno>, Stop> {
        let call = || self.handle.interrupt.blocking(call).unwrap_or(Err(Errno::INTR));
        let result = self.parked(|| match &self.handle.turns {
            Some(turns) => turns.outside(&self.handle, call),
            None => call(),
        });
        if matches!(result, Err(Errno::INTR)) {
            self.take_interrupt()?;
        }
        Ok(result)
    }

    /// Waits for host descriptors; `Woken` means that one is ready. `wake` does not end this wait.
    pub fn poll(&self, descriptors: &mut [PollFd], deadline: Option<Duration>) -> Result<Wake, Stop> {
        /// How often a deterministic thread looks again, so that it keeps its place in the order of turns.
        const RETRY: Duration = Duration::from_millis(1);
        let clock = &self.machine.world.clock;
        let deterministic = self.handle.turns.is_some();
        while deterministic && self.machine.threads.lock().len() > 1 {
            if poll(descriptors, Some(&Timespec::default())) != Ok(0) {
                return Ok(Wake::Woken);
            }
            let pause = self.time_until(deadline).min(RETRY);
            if pause.is_zero() {
                return Ok(Wake::TimedOut);
            }
            std::thread::sleep(pause / 10);
            if self.park(Some(clock.deadline_in(pause)))? == Wake::Interrupted {
                return Ok(Wake::Interrupted);
            }
        }
        let timeout = Timespec::try_from(self.time_until(deadline)).ok();
        Ok(match self.blocking(|| poll(descriptors, timeout.as_ref()))? {
            Ok(0) => {
                clock.skip_to(deadline.unwrap_or_default());
                Wake::TimedOut
            }
            Err(Errno::INTR) => Wake::Interrupted,
            _ => Wake::Woken,
        })
    }

    /// Forks the host process with every other guest thread parked. Hold no lock.
    ///
    /// Returns the child's host process id in the parent. In the child, where this is the only thread, `None`.
    pub fn fork(&mut self) -> io::Result<Option<i32>> {
        let (machine, world) = (&self.machine, &self.machine.world);
        while machine.frozen.swap(true, SeqCst) {
            self.parked(|| ());
        }
        let others = || machine.threads().into_iter().filter(|other| !Arc::ptr_eq(other, &self.handle));
        while others().filter(|other| !other.parked.load(SeqCst)).map(|other| other.interrupt()).count() > 0 {
            std::thread::yield_now();
        }
        let child = host::fork();
        if let Ok(None) = child {
            *machine.threads.lock() = vec![self.handle.clone()];
            world.thread_count.store(1, Relaxed);
            world.turns.iter().for_each(|turns| turns.keep_only(&self.handle));
            world.enforce_timeout();
            self.handle.interrupt.attach();
            self.executor.forget_other_threads();
            self.driver.take().inspect(|driver| driver.forked());
        }
        machine.frozen.store(false, SeqCst);
        others().for_each(|other| other.unpark());
        child
    }
}
