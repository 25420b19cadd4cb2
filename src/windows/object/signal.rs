//! The state of an object that threads wait for.
//!
//! Whoever signals an object hands it to the waiting threads at once, as the kernel does, so a `SetEvent` that is
//! followed by `ResetEvent` is never lost. A wait for *all* of several objects is only woken, and takes their locks
//! in address order to look at them together. A timer has no thread: its waiters sleep until it is due.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::machine::{Clock, ThreadHandle};
use crate::windows::codes::Status;

pub struct Signal(Mutex<Inner>);

struct Inner {
    state: State,
    /// Each with the object's index in its wait.
    waiters: VecDeque<(Arc<Waiter>, u32)>,
    /// When a timer is next due, and its period.
    schedule: Option<(Duration, Duration)>,
}

enum State {
    Event { manual: bool, set: bool },
    Semaphore { count: u32, maximum: u32 },
    Mutex { owner: u32, depth: u32, abandoned: bool },
}

impl State {
    fn is_ready_for(&self, thread: u32) -> bool {
        match *self {
            Self::Event { set, .. } => set,
            Self::Semaphore { count, .. } => count > 0,
            Self::Mutex { owner, depth, .. } => depth == 0 || owner == thread && depth < u32::MAX,
        }
    }

    /// What the wait returns if this is its first object, should `thread` take it.
    fn outcome(&self) -> u32 {
        if matches!(self, Self::Mutex { abandoned: true, .. }) { Status::ABANDONED.0 } else { Status::SUCCESS.0 }
    }

    fn take(&mut self, thread: u32) {
        match self {
            Self::Event { manual, set } => *set = *manual,
            Self::Semaphore { count, .. } => *count -= 1,
            Self::Mutex { owner, depth, abandoned } => (*owner, *depth, *abandoned) = (thread, *depth + 1, false),
        }
    }
}

struct Waiter {
    thread: Arc<ThreadHandle>,
    all: bool,
    /// `PENDING` until one party decides how the wait ends.
    outcome: AtomicU32,
}

impl Waiter {
    fn decide(&self, outcome: u32) -> bool {
        self.outcome.compare_exchange(Status::PENDING.0, outcome, SeqCst, SeqCst).is_ok()
    }
}

impl Inner {
    fn hand_over(&mut self) {
        for (waiter, index) in &self.waiters {
            if !self.state.is_ready_for(waiter.thread.id()) {
                continue;
            }
            if !waiter.all && waiter.decide(self.state.outcome() + index) {
                self.state.take(waiter.thread.id());
            }
            waiter.thread.wake();
        }
    }

    fn set_event(&mut self, value: bool) -> bool {
        let State::Event { set, .. } = &mut self.state else { return false };
        let before = std::mem::replace(set, value);
        self.hand_over();
        before
    }

    /// Fires the timer if it is due. Returns when it next will be.
    fn tick(&mut self, clock: &Clock) -> Option<Duration> {
        let (due, period) = self.schedule?;
        let now = clock.monotonic();
        if due <= now {
            self.schedule = (!period.is_zero()).then(|| (due.saturating_add(period).max(now), period));
            self.set_event(true);
        }
        self.schedule.map(|(due, _)| due)
    }
}

impl Signal {
    fn new(state: State) -> Self {
        Self(Mutex::new(Inner { state, waiters: VecDeque::new(), schedule: None }))
    }

    /// A `manual` event stays set when a wait takes it. Threads, processes and files are signalled this way too.
    pub fn event(manual: bool, set: bool) -> Self {
        Self::new(State::Event { manual, set })
    }

    pub fn semaphore(count: u32, maximum: u32) -> Self {
        Self::new(State::Semaphore { count, maximum })
    }

    pub fn mutex(owner: Option<u32>) -> Self {
        Self::new(State::Mutex { owner: owner.unwrap_or_default(), depth: owner.is_some().into(), abandoned: false })
    }

    /// Returns whether the event was set before, as `reset` and `pulse` do.
    pub fn set(&self) -> bool {
        self.0.lock().set_event(true)
    }

    pub fn reset(&self) -> bool {
        self.0.lock().set_event(false)
    }

    pub fn pulse(&self) -> bool {
        let mut inner = self.0.lock();
        let before = inner.set_event(true);
        inner.set_event(false);
        before
    }

    pub fn is_set(&self) -> bool {
        matches!(self.0.lock().state, State::Event { set: true, .. })
    }

    /// Resets the event, and has it set at `due` and every `period` after, unless that is zero.
    pub fn schedule(&self, due: Duration, period: Duration) {
        let mut inner = self.0.lock();
        inner.set_event(false);
        inner.schedule = Some((due, period));
        inner.waiters.iter().for_each(|(waiter, _)| waiter.thread.wake());
    }

    pub fn cancel_schedule(&self, clock: &Clock) {
        let mut inner = self.0.lock();
        inner.tick(clock);
        inner.schedule = None;
    }

    /// Adds to a semaphore, and returns its count before.
    pub fn post(&self, amount: u32) -> Result<u32, Status> {
        let mut inner = self.0.lock();
        let State::Semaphore { count, maximum } = &mut inner.state else { return Err(Status::OBJECT_TYPE_MISMATCH) };
        let before = *count;
        *count = before.checked_add(amount).filter(|sum| sum <= maximum).ok_or(Status::SEMAPHORE_LIMIT_EXCEEDED)?;
        inner.hand_over();
        Ok(before)
    }

    /// Releases a mutex once, or wholly if its owner has `ended`. Returns whether `thread` still owns it.
    pub fn release(&self, thread: u32, ended: bool) -> Result<bool, Status> {
        let mut inner = self.0.lock();
        let State::Mutex { owner, depth, abandoned } = &mut inner.state else {
            return Err(Status::OBJECT_TYPE_MISMATCH);
        };
        if *owner != thread || *depth == 0 {
            return Err(Status::MUTANT_NOT_OWNED);
        }
        (*depth, *abandoned) = (if ended { 0 } else { *depth - 1 }, ended);
        let owned = *depth > 0;
        inner.hand_over();
        Ok(owned)
    }
}

/// One thread's wait for some signals. It leaves their queues when dropped.
pub struct Wait<'a> {
    signals: &'a [&'a Signal],
    waiter: Arc<Waiter>,
    /// How many of `signals` have the waiter in their queue.
    queued: usize,
}

impl<'a> Wait<'a> {
    /// Fails if a wait for `all` names an object twice.
    pub fn new(thread: &Arc<ThreadHandle>, signals: &'a [&'a Signal], all: bool) -> Result<Self, Status> {
        let repeats = |index: usize| signals[..index].iter().any(|&other| std::ptr::eq(other, signals[index]));
        if all && (0..signals.len()).any(repeats) {
            return Err(Status::INVALID_PARAMETER);
        }
        let waiter =
            Waiter { thread: thread.clone(), all: all && signals.len() > 1, outcome: Status::PENDING.0.into() };
        Ok(Self { signals, waiter: Arc::new(waiter), queued: 0 })
    }

    /// Returns the outcome, or else the time at which a timer among the signals is due.
    pub fn poll(&mut self, clock: &Clock) -> Result<Status, Option<Duration>> {
        let (waiter, mut due) = (&self.waiter, None::<Duration>);
        for (index, signal) in self.signals.iter().enumerate() {
            let mut inner = signal.0.lock();
            due = due.into_iter().chain(inner.tick(clock)).min();
            if index < self.queued {
                continue;
            }
            let thread = waiter.thread.id();
            if !waiter.all && inner.state.is_ready_for(thread) {
                if waiter.decide(inner.state.outcome() + index as u32) {
                    inner.state.take(thread);
                }
                break;
            }
            inner.waiters.push_back((waiter.clone(), index as u32));
            self.queued += 1;
        }
        if waiter.all {
            self.take_all();
        }
        Some(Status(waiter.outcome.load(SeqCst))).filter(|&outcome| outcome != Status::PENDING).ok_or(due)
    }

    fn take_all(&self) {
        let thread = self.waiter.thread.id();
        let mut signals = SmallVec::<[&Signal; 8]>::from_slice(self.signals);
        signals.sort_by_key(|&signal| std::ptr::from_ref(signal));
        let mut locked: SmallVec<[_; 8]> = signals.iter().map(|signal| signal.0.lock()).collect();
        if locked.iter().all(|inner| inner.state.is_ready_for(thread)) {
            self.waiter.decide(locked.iter().map(|inner| inner.state.outcome()).max().unwrap_or_default());
            locked.iter_mut().for_each(|inner| inner.state.take(thread));
        }
    }

    /// Ends the wait with `reason`, unless an object has been handed over meanwhile.
    pub fn give_up(self, reason: Status) -> Status {
        self.waiter.decide(reason.0);
        Status(self.waiter.outcome.load(SeqCst))
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        for signal in &self.signals[..self.queued] {
            signal.0.lock().waiters.retain(|(other, _)| !Arc::ptr_eq(other, &self.waiter));
        }
    }
}
