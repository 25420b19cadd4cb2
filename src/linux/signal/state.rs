//! A process's dispositions, its threads' masks, and everything that is pending.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::info::DefaultAction;
use super::{Info, Signal, SignalSet};
use crate::host::linux::Mailbox;
use crate::host::linux::signals::Receiver;
use crate::linux::abi::{Errno, c, require};
use crate::linux::files::SignalQueue;
use crate::machine::ThreadHandle;

/// Signals that may wait in one queue.
const MAX_PENDING: usize = 4096;
const MAX_NAME: usize = 15;

#[derive(Clone, Copy, Debug, Default)]
pub struct Action {
    pub handler: u64,
    pub flags: u32,
    pub restorer: u64,
    pub mask: SignalSet,
}

impl Action {
    pub const DEFAULT: u64 = 0;
    pub const IGNORE: u64 = 1;

    pub(super) fn discards(&self, signal: Signal) -> bool {
        self.handler == Self::IGNORE
            || (self.handler == Self::DEFAULT && signal.default_action() == DefaultAction::Ignore)
    }
}

/// What other threads need to know about a thread.
pub struct Member {
    handle: Arc<ThreadHandle>,
    name: Vec<u8>,
    blocked: SignalSet,
    /// Blocked signals for which it is waiting.
    pub awaited: SignalSet,
    pending: Vec<Info>,
}

impl Member {
    fn new(handle: &Arc<ThreadHandle>, blocked: SignalSet, name: &[u8]) -> Self {
        let name = name[..name.len().min(MAX_NAME)].to_vec();
        Self { handle: handle.clone(), name, blocked, awaited: SignalSet::default(), pending: Vec::new() }
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn rename(&mut self, name: &[u8]) {
        self.name = name[..name.len().min(MAX_NAME)].to_vec();
    }

    fn wants(&self, signal: Signal) -> bool {
        (!self.blocked | self.awaited).contains(signal)
    }
}

pub struct Signals {
    actions: [Action; Signal::COUNT],
    /// Signals for whichever thread will take them.
    pending: Vec<Info>,
    /// The threads that have not ended, by id. The main thread's is the lowest.
    pub threads: BTreeMap<i32, Member>,
    /// `None` if the host process keeps its signals. Those from the family then come through the mailbox.
    pub receiver: Option<Receiver>,
    pub mailbox: Mailbox,
    /// Descriptors from `signalfd`.
    pub queues: Vec<Weak<SignalQueue>>,
}

impl Signals {
    pub fn new(receiver: Option<Receiver>) -> Self {
        let ignored: Vec<_> = receiver.iter().flat_map(Receiver::inherited_ignores).collect();
        let actions = [Action::default(); Signal::COUNT];
        let mut signals = Self {
            actions,
            pending: Vec::new(),
            threads: BTreeMap::new(),
            receiver,
            mailbox: Mailbox::default(),
            queues: Vec::new(),
        };
        for signal in ignored.into_iter().flat_map(Signal::new) {
            signals.set_action(signal, Action { handler: Action::IGNORE, ..Action::default() });
        }
        signals
    }

    /// Handlers belong to the old program; ignored and pending signals stay.
    pub fn begin_program(&mut self, main: &Arc<ThreadHandle>, blocked: SignalSet, name: &[u8]) {
        for action in &mut self.actions {
            let handler = if action.handler == Action::IGNORE { Action::IGNORE } else { Action::DEFAULT };
            *action = Action { handler, ..Action::default() };
        }
        self.threads = [(main.id() as i32, Member::new(main, blocked, name))].into();
        self.listen_on(main.clone());
    }

    pub fn keep_pending_of(&mut self, tid: i32) {
        self.pending.extend(self.threads.get_mut(&tid).into_iter().flat_map(|thread| thread.pending.drain(..)));
    }

    pub fn become_child(&mut self, forking_thread: i32, pid: i32, receiver: Receiver) {
        // The parent's receiver must not put the host's dispositions back.
        std::mem::forget(self.receiver.replace(receiver));
        self.pending.clear();
        let Some(thread) = self.threads.remove(&forking_thread) else { return };
        self.threads = [(pid, Member::new(&thread.handle, thread.blocked, &thread.name))].into();
        self.listen_on(thread.handle);
    }

    fn listen_on(&self, main: Arc<ThreadHandle>) {
        let waker = Box::new(move || main.interrupt_from_handler());
        match &self.receiver {
            Some(receiver) => receiver.set_waker(Some(waker)),
            None => self.mailbox.set_waker(waker),
        }
    }

    /// The oldest signal from another process that has not been taken.
    pub(super) fn take_arrival(&self) -> Option<Info> {
        self.receiver.as_ref().map_or_else(|| self.mailbox.take(), Receiver::take).and_then(Info::from_host)
    }

    /// A new thread starts with its creator's mask and name.
    pub fn add_thread(&mut self, creator: i32, handle: &Arc<ThreadHandle>) {
        let name = self.threads.get(&creator).map_or(&[][..], Member::name);
        self.threads.insert(handle.id() as i32, Member::new(handle, self.blocked(creator), name));
    }

    pub fn remove_thread(&mut self, tid: i32) {
        self.threads.remove(&tid);
        self.find_takers();
    }

    pub fn action(&self, signal: Signal) -> Action {
        self.actions[signal.index()]
    }

    pub fn set_action(&mut self, signal: Signal, action: Action) {
        let old = std::mem::replace(&mut self.actions[signal.index()], action);
        if action.discards(signal) {
            let queues = self.threads.values_mut().map(|thread| &mut thread.pending).chain([&mut self.pending]);
            queues.for_each(|queue| queue.retain(|info| info.signal != signal));
        }
        // Asking not to have zombies is the same to `wait` as ignoring the children's signal.
        let ignores = |action: Action| {
            action.handler == Action::IGNORE || (signal.number() == c::SIGCHLD && action.flags & c::SA_NOCLDWAIT != 0)
        };
        if let Some(receiver) = self.receiver.as_ref().filter(|_| ignores(old) != ignores(action)) {
            receiver.set_ignored(signal.number() as i32, ignores(action));
        }
    }

    /// The signals whose handler satisfies `test`.
    pub fn handled(&self, test: fn(u64) -> bool) -> SignalSet {
        SignalSet(self.actions.iter().rev().fold(0, |set, action| set << 1 | u64::from(test(action.handler))))
    }

    pub fn blocked(&self, tid: i32) -> SignalSet {
        self.threads.get(&tid).map_or(SignalSet(u64::MAX), |thread| thread.blocked)
    }

    /// Returns whether a pending signal has become deliverable to the thread.
    pub(super) fn set_blocked(&mut self, tid: i32, blocked: SignalSet) -> bool {
        let Some(thread) = self.threads.get_mut(&tid) else { return false };
        thread.blocked = blocked & !SignalSet::UNBLOCKABLE;
        if self.pending.iter().any(|info| blocked.contains(info.signal)) {
            self.find_takers();
        }
        self.pending(tid) & !blocked != SignalSet::default()
    }

    pub fn pending(&self, tid: i32) -> SignalSet {
        let own = self.threads.get(&tid).into_iter().flat_map(|thread| &thread.pending);
        own.chain(&self.pending).fold(SignalSet::default(), |set, info| set | SignalSet::of(info.signal))
    }

    /// Makes a signal pending for one thread, or for any, and gets that thread's attention.
    pub fn post(&mut self, target: Option<i32>, info: Info) -> Result<(), Errno> {
        let (signal, action) = (info.signal, self.action(info.signal));
        let addressee = match target {
            Some(tid) => self.threads.get(&tid).ok_or(Errno::SRCH)?,
            None => self.threads.values().next().ok_or(Errno::SRCH)?,
        };
        // A blocked signal is kept, since its disposition may change before it is unblocked.
        if action.discards(signal) && !addressee.blocked.contains(signal) {
            return Ok(());
        }
        let thread = target.and_then(|tid| self.threads.get_mut(&tid));
        let queue = thread.map_or(&mut self.pending, |thread| &mut thread.pending);
        if !signal.queues() && queue.iter().any(|other| other.signal == signal) {
            return Ok(());
        }
        require(!signal.queues() || queue.len() < MAX_PENDING, Errno::AGAIN)?;
        queue.push(info);
        self.alert(target, signal);
        self.queues.retain(|queue| queue.upgrade().inspect(|queue| queue.announce(signal)).is_some());
        Ok(())
    }

    fn alert(&self, target: Option<i32>, signal: Signal) {
        let mut candidates = self.threads.iter().filter(|&(&tid, _)| target.is_none_or(|target| target == tid));
        if let Some((_, thread)) = candidates.find(|(_, thread)| thread.wants(signal)) {
            thread.handle.interrupt();
        }
    }

    /// The thread that was meant to take a signal may have blocked it, or ended.
    fn find_takers(&self) {
        self.pending.iter().for_each(|info| self.alert(None, info.signal));
    }

    /// A timer's signal that is still pending, which counts further expiries instead of being queued again.
    pub(super) fn pending_from_timer(&mut self, id: u32) -> Option<&mut Info> {
        let mut all = self.threads.values_mut().flat_map(|thread| &mut thread.pending).chain(&mut self.pending);
        all.find(|info| info.code == c::SI_TIMER && info.source[0] == id)
    }

    /// Takes the lowest of `among`, preferring those that were sent to the thread itself.
    pub fn take(&mut self, tid: i32, among: SignalSet) -> Option<Info> {
        let own = &mut self.threads.get_mut(&tid)?.pending;
        [own, &mut self.pending].into_iter().find_map(|queue| {
            let candidates = queue.iter().enumerate().filter(|(_, info)| among.contains(info.signal));
            let (index, _) = candidates.min_by_key(|(_, info)| info.signal)?;
            Some(queue.remove(index))
        })
    }
}
