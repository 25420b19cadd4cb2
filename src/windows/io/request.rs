//! An I/O request from its start to the news of its end.
//!
//! A device either finishes a [`Request`] at once or keeps it in a [`Queue`] as an [`Operation`]. Whichever thread, of
//! whichever process, makes an operation possible also carries it out, so overlapped I/O needs no threads of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use super::port::{Packet, Port};
use crate::guest_struct;
use crate::machine::Machine;
use crate::memory::{Memory, Ptr, Word};
use crate::windows::api::{Result, Success};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{Handle, Signal};
use crate::windows::sync::{Event, WaitQueue};
use crate::windows::thread::{Apc, ThreadObject};
use crate::windows::{Thread, thread};

pub const FILE_SKIP_COMPLETION_PORT_ON_SUCCESS: u32 = 0x1;
pub const FILE_SKIP_SET_EVENT_ON_HANDLE: u32 = 0x2;

guest_struct! {
    pub struct IoStatusBlock {
        pub status: Word,
        pub information: Word,
    }

    pub struct Overlapped {
        pub result: IoStatusBlock,
        pub offset: [u32; 2],
        pub event: Handle,
    }
}

/// How a request ended.
#[derive(Clone, Debug)]
pub struct Done {
    pub status: Status,
    pub count: usize,
    /// What a read into [`Sink::Kept`] got.
    pub kept: Vec<u8>,
}

impl Done {
    pub fn new(status: Status, count: usize) -> Self {
        Self { status, count, kept: Vec::new() }
    }

    pub fn ok(count: usize) -> Self {
        Self::new(Status::SUCCESS, count)
    }

    /// The status goes last, since a program may be polling it.
    pub fn report(&self, memory: &Memory, block: Ptr<IoStatusBlock>) -> Result<Status> {
        if !block.is_null() {
            IoStatusBlock::information(block, memory.width()).write(memory, Word(self.count as u64))?;
            IoStatusBlock::status(block, memory.width()).write(memory, Word(self.status.0.into()))?;
        }
        Ok(self.status)
    }

    pub fn into_win32(self) -> Result<Success> {
        match self.status {
            Status::PENDING => Err(Error::IO_PENDING.into()),
            status if status.is_success() => Ok(Success),
            status => Err(status.into()),
        }
    }
}

impl From<Status> for Done {
    fn from(status: Status) -> Self {
        Self::new(status, 0)
    }
}

pub enum Progress {
    Done(Done),
    Pending(Arc<Operation>),
}

impl<T: Into<Done>> From<T> for Progress {
    fn from(done: T) -> Self {
        Self::Done(done.into())
    }
}

/// Where the bytes of a read go.
#[derive(Clone, Copy)]
pub enum Sink {
    Guest(u64),
    Kept,
}

impl Sink {
    pub fn deliver(self, memory: &Memory, status: Status, bytes: Vec<u8>) -> Done {
        match self {
            Self::Guest(address) if memory.write_bytes(address, &bytes).is_err() => Status::ACCESS_VIOLATION.into(),
            Self::Guest(_) => Done::new(status, bytes.len()),
            Self::Kept => Done { status, count: bytes.len(), kept: bytes },
        }
    }
}

/// A function to queue to the thread that made a request.
#[derive(Clone)]
struct Routine {
    thread: Arc<ThreadObject>,
    function: u64,
    /// As `ReadFileEx` calls it, rather than `NtReadFile`.
    win32: bool,
}

/// How the caller wants to hear of the end of a request.
#[derive(Clone, Default)]
pub struct Notice {
    status_block: Ptr<IoStatusBlock>,
    event: Option<Arc<Event>>,
    routine: Option<Routine>,
    /// For the routine or the file's completion port. With zero, the port is not told.
    context: u64,
}

fn optional_event(thread: &Thread, handle: Handle) -> Result<Option<Arc<Event>>> {
    (handle != Handle::NULL).then(|| thread.object(handle)).transpose()
}

impl Notice {
    pub fn nt(
        thread: &Thread,
        event: Handle,
        routine: Ptr,
        context: Word,
        status_block: Ptr<IoStatusBlock>,
    ) -> Result<Self> {
        let routine = routine.non_null().map(|it| Routine {
            thread: thread::current(thread),
            function: it.address(),
            win32: false,
        });
        Ok(Self { status_block, event: optional_event(thread, event)?, routine, context: context.0 })
    }

    /// Also returns the offset in the `OVERLAPPED`, which may be null. With a routine, its event is not used.
    pub fn win32(thread: &Thread, overlapped: Ptr<Overlapped>, routine: Ptr) -> Result<(Self, Option<u64>)> {
        /// Set in the event handle to keep the completion port out of it.
        const NO_PORT: u64 = 1;
        let Some(Overlapped { offset: [low, high], event, .. }) = overlapped.read_optional(thread.memory())? else {
            return Ok(Default::default());
        };
        let event = if routine.is_null() { event.0 } else { 0 };
        let context = Word(if event & NO_PORT == 0 { overlapped.address() } else { 0 });
        let mut notice = Self::nt(thread, Handle(event & !NO_PORT), routine, context, overlapped.cast())?;
        notice.routine.iter_mut().for_each(|routine| routine.win32 = true);
        Done::from(Status::PENDING).report(thread.memory(), notice.status_block)?;
        Ok((notice, Some(u64::from(high) << 32 | u64::from(low))))
    }

    pub fn begin(&self) {
        self.event.iter().for_each(|event| _ = event.signal.reset());
    }
}

/// The part of a file that announces the ends of its requests.
pub struct Notifier {
    pub signal: Signal,
    pub port: Mutex<Option<(Arc<Port>, u64)>>,
    pub modes: AtomicU32,
    outstanding: Mutex<Vec<Arc<Operation>>>,
}

impl Default for Notifier {
    fn default() -> Self {
        Self {
            signal: Signal::event(true, true),
            port: Mutex::default(),
            modes: 0.into(),
            outstanding: Mutex::default(),
        }
    }
}

impl Notifier {
    pub fn modes(&self) -> u32 {
        self.modes.load(Relaxed)
    }

    fn announce(&self, memory: &Memory, notice: &Notice, done: &Done, at_once: bool) {
        // There is no one to tell if the program has freed the block.
        let _ = done.report(memory, notice.status_block);
        if let Some(event) = &notice.event {
            event.signal.set();
        }
        let count = done.count as u64;
        if let Some(Routine { thread, function, win32 }) = &notice.routine {
            let error = Error::from(if done.status.is_error() { done.status } else { Status::SUCCESS }).0.into();
            let arguments = if *win32 {
                // Winsock's routines take flags too.
                [error, count, notice.context, 0]
            } else {
                [notice.context, notice.status_block.address(), 0, 0]
            };
            thread.queue_apc(Apc { function: *function, arguments: arguments.into() });
        } else if notice.context != 0
            && !(at_once && self.modes() & FILE_SKIP_COMPLETION_PORT_ON_SUCCESS != 0 && done.status.is_success())
            && let Some((port, key)) = self.port.lock().clone()
        {
            port.post(Packet { key, context: notice.context, status: done.status, count });
        }
    }

    /// Bounds what a program can make the emulator hold.
    pub fn check_room(&self) -> Result<(), Status> {
        const MOST_OUTSTANDING: usize = 4096;
        if self.outstanding.lock().len() < MOST_OUTSTANDING { Ok(()) } else { Err(Status::INSUFFICIENT_RESOURCES) }
    }

    /// Returns whether there was anything to cancel.
    pub fn cancel(&self, wanted: impl Fn(&Operation) -> bool) -> bool {
        let chosen: Vec<_> = self.outstanding.lock().iter().filter(|it| wanted(it)).cloned().collect();
        chosen.iter().for_each(|operation| operation.complete(Status::CANCELLED.into()));
        !chosen.is_empty()
    }
}

/// A request while its function is still running.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    thread: &'a Thread,
    notifier: &'a Arc<Notifier>,
    notice: Option<&'a Notice>,
}

impl<'a> Request<'a> {
    pub fn new(thread: &'a Thread, notifier: &'a Arc<Notifier>, notice: &'a Notice) -> Self {
        Self { thread, notifier, notice: Some(notice) }
    }

    pub fn memory(&self) -> &Memory {
        self.thread.memory()
    }

    /// For a step of this request whose end is no news.
    pub fn unobserved(&self) -> Self {
        Self { notice: None, ..*self }
    }

    /// An error that comes at once is only returned.
    pub fn finish_at_once(&self, done: Done) -> Done {
        if let Some(notice) = self.notice.filter(|_| !done.status.is_error()) {
            self.notifier.announce(self.memory(), notice, &done, true);
        }
        done
    }

    pub fn defer(&self) -> Arc<Operation> {
        let operation = Arc::new(Operation {
            machine: self.thread.machine.clone(),
            notifier: self.notifier.clone(),
            notice: self.notice.cloned().unwrap_or_default(),
            thread_id: self.thread.handle.id(),
            outcome: Mutex::default(),
            waiters: WaitQueue::default(),
        });
        operation.notice.begin();
        self.notifier.signal.reset();
        self.notifier.outstanding.lock().push(operation.clone());
        operation
    }
}

/// A request that has to wait.
pub struct Operation {
    pub machine: Arc<Machine>,
    notifier: Arc<Notifier>,
    notice: Notice,
    pub thread_id: u32,
    outcome: Mutex<Option<Done>>,
    waiters: WaitQueue,
}

impl Operation {
    pub fn status_block(&self) -> Ptr<IoStatusBlock> {
        self.notice.status_block
    }

    pub fn is_over(&self) -> bool {
        self.outcome.lock().is_some()
    }

    pub fn complete(&self, done: Done) {
        self.attempt(|| Some(done));
    }

    /// Tries to carry it out, with cancellation held off. Returns whether it is over.
    fn attempt(&self, carry_out: impl FnOnce() -> Option<Done>) -> bool {
        let mut outcome = self.outcome.lock();
        if outcome.is_some() {
            return true;
        }
        // A process that has ended must not take data from one that shares its handle.
        let done = if self.machine.check_running().is_ok() { carry_out() } else { Some(Status::CANCELLED.into()) };
        let Some(done) = done else { return false };
        self.notifier.outstanding.lock().retain(|other| !std::ptr::eq(&**other, self));
        self.notifier.announce(&self.machine.memory, &self.notice, &done, false);
        if self.notifier.modes() & FILE_SKIP_SET_EVENT_ON_HANDLE == 0 {
            self.notifier.signal.set();
        }
        *outcome = Some(done);
        drop(outcome);
        self.waiters.notify_all();
        true
    }

    /// At the deadline, it ends with `IO_TIMEOUT`.
    pub fn wait(self: &Arc<Self>, thread: &mut Thread, deadline: Option<Duration>) -> Result<Done> {
        let blocked = super::context::shared(&thread.process).blocked.clone();
        blocked.lock().insert(self.thread_id, self.clone());
        let waited = self.waiters.wait_until(thread, deadline, false, || self.is_over().then_some(()));
        blocked.lock().remove(&self.thread_id);
        self.complete(if waited.is_ok() { Status::IO_TIMEOUT } else { Status::CANCELLED }.into());
        waited.map(|_| self.outcome.lock().clone().unwrap_or(Status::CANCELLED.into()))
    }
}

/// Operations in the order in which they were started, each with what its device needs to know.
pub struct Queue<T>(VecDeque<(Arc<Operation>, T)>);

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Queue<T> {
    pub fn push(&mut self, request: &Request, details: T) -> Progress {
        self.0.retain(|(operation, _)| !operation.is_over());
        let operation = request.defer();
        self.0.push_back((operation.clone(), details));
        Progress::Pending(operation)
    }

    /// Offers each operation to `carry_out`, with the memory of its process.
    pub fn complete_where(&mut self, mut carry_out: impl FnMut(&Memory, &mut T) -> Option<Done>) {
        self.0.retain_mut(|(operation, details)| !operation.attempt(|| carry_out(&operation.machine.memory, details)));
    }

    pub fn complete_all(&mut self, status: Status) {
        self.complete_where(|_, _| Some(status.into()));
    }
}
