//! Handling, blocking, sending and waiting for signals.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::event::{EventfdFlags, PollFd, PollFlags};

use crate::fs::OFlags;
use crate::guest_struct;
use crate::host::linux::calls as host;
use crate::linux::abi::{Errno, Fd, Flags, Outcome, Ptr, Time, Timespec, Timespec64, Value, Word, c, require};
use crate::linux::files::{Kind, OpenFile, SignalQueue};
use crate::linux::signal::{Action, INFO_SIZE, Info, Signal, SignalSet, StackDescription};
use crate::linux::task::{Task, never_restarted};

calls! {
    rt_sigaction; rt_sigprocmask; rt_sigpending; sigaltstack; rt_sigreturn; sigreturn;
    pause; rt_sigsuspend; rt_sigtimedwait = rt_sigtimedwait::<Timespec>;
    rt_sigtimedwait_time64 = rt_sigtimedwait::<Timespec64>;
    kill, partial "Reaches only the first process and its descendants.";
    tkill, partial "In another process, only the main thread."; tgkill, partial "As `tkill`.";
    rt_sigqueueinfo, partial "As `kill`."; rt_tgsigqueueinfo, partial "As `tkill`.";
    pidfd_send_signal; signalfd; signalfd4;
}

type InfoBytes = [u8; INFO_SIZE];

guest_struct! {
    struct GuestAction { handler: Word, flags: Word, restorer: Word, mask: [u8; 8] }
    /// `struct signalfd_siginfo`.
    struct QueuedSignal {
        signal: u32, error: i32, code: i32, sender: [u32; 2], fd: i32, timer: u32, band: u32, overruns: u32,
        vector: u32, status: u32, integer: u32, pointer: u64, unused: [u64; 9],
    }
}

fn check_set_size(size: u64) -> Result<(), Errno> {
    require(size == size_of::<SignalSet>() as u64, Errno::INVAL)
}

impl Task {
    pub(super) fn optional_signal_set(&self, set: Ptr<u64>, size: u64) -> Outcome<Option<SignalSet>> {
        set.non_null().map(|set| self.signal_set(set, size)).transpose()
    }

    fn signal_set(&self, set: Ptr<u64>, size: u64) -> Outcome<SignalSet> {
        check_set_size(size)?;
        Ok(SignalSet(self.get(set)?) & !SignalSet::UNBLOCKABLE)
    }

    /// Reads from a `signalfd`.
    pub(super) fn read_signals(&self, queue: &SignalQueue, buffer: &mut [u8]) -> Outcome<usize> {
        require(buffer.len() >= INFO_SIZE, Errno::INVAL)?;
        let mut event = [PollFd::new(&queue.event, PollFlags::IN)];
        loop {
            let (mut signals, mask, mut length) = (self.current_signals(), SignalSet(queue.mask.load(Relaxed)), 0);
            for (record, info) in
                buffer.chunks_exact_mut(INFO_SIZE).zip(std::iter::from_fn(|| signals.take(self.tid, mask)))
            {
                QueuedSignal::from(info).encode(record, self.width());
                length += INFO_SIZE;
            }
            let is_drained = signals.pending(self.tid) & mask == SignalSet::default();
            if is_drained && rustix::event::poll(&mut event, Some(&Default::default())) == Ok(1) {
                rustix::io::read(&queue.event, &mut [0; 8])?;
            }
            drop(signals);
            if length > 0 {
                return Ok(length);
            }
            require(!rustix::fs::fcntl_getfl(&queue.event)?.contains(OFlags::NONBLOCK), Errno::AGAIN)?;
            self.poll(&mut event, None)?;
        }
    }
}

impl From<Info> for QueuedSignal {
    fn from(Info { signal, code, source, value }: Info) -> Self {
        let record = Self { signal: signal.number(), code, ..Self::default() };
        match code {
            c::SI_TIMER => {
                Self { timer: source[0], overruns: source[1], integer: value as u32, pointer: value, ..record }
            }
            ..0 => Self { sender: source, integer: value as u32, pointer: value, ..record },
            _ => Self { sender: source, status: value as u32, ..record },
        }
    }
}

fn rt_sigaction(task: &mut Task, signal: i32, new: Ptr<GuestAction>, old: Ptr<GuestAction>, size: u64) -> Outcome<()> {
    check_set_size(size)?;
    let (signal, new) = (Signal::new(signal)?, task.get_optional(new)?);
    let mut signals = task.process.signals.lock();
    let Action { handler, flags, restorer, mask } = signals.action(signal);
    if let Some(new) = new {
        require(!SignalSet::UNBLOCKABLE.contains(signal), Errno::INVAL)?;
        let mask = SignalSet(u64::from_le_bytes(new.mask)) & !SignalSet::UNBLOCKABLE;
        signals.set_action(
            signal,
            Action { handler: new.handler.0, flags: new.flags.0 as u32, restorer: new.restorer.0, mask },
        );
    }
    let [handler, flags, restorer] = [handler, flags.into(), restorer].map(Word);
    task.put_optional(old, GuestAction { handler, flags, restorer, mask: mask.0.to_le_bytes() })
}

fn rt_sigprocmask(task: &mut Task, how: u32, set: Ptr<u64>, old: Ptr<u64>, size: u64) -> Outcome<()> {
    check_set_size(size)?;
    let blocked = task.blocked();
    if let Some(set) = task.optional_signal_set(set, size)? {
        task.set_blocked(match how {
            c::SIG_BLOCK => blocked | set,
            c::SIG_UNBLOCK => blocked & !set,
            c::SIG_SETMASK => set,
            _ => return Err(Errno::INVAL.into()),
        });
    }
    task.put_optional(old, blocked.0)
}

fn rt_sigpending(task: &mut Task, set: Ptr, size: u64) -> Outcome<()> {
    require(size <= size_of::<SignalSet>() as u64, Errno::INVAL)?;
    let pending = task.current_signals().pending(task.tid);
    task.put_bytes(set, size, &(pending & task.blocked()).0.to_le_bytes()).map(drop)
}

fn sigaltstack(task: &mut Task, new: Ptr<StackDescription>, old: Ptr<StackDescription>) -> Outcome<()> {
    let stack_pointer = task.thread.cpu.stack_pointer();
    let previous = task.signals.alternate_stack.describe(stack_pointer);
    if let Some(new) = task.get_optional(new)? {
        task.signals.alternate_stack.change(new.base.0, new.flags, new.size.0, stack_pointer)?;
    }
    task.put_optional(old, previous)
}

fn rt_sigreturn(task: &mut Task) -> Outcome {
    task.pop_frame(true)
}

fn sigreturn(task: &mut Task) -> Outcome {
    task.pop_frame(false)
}

fn suspend(task: &Task, mask: Option<SignalSet>) -> Outcome<()> {
    let wait = || {
        while task.park(None)? {}
        Ok(())
    };
    task.with_mask(mask, wait).map_err(never_restarted)
}

fn pause(task: &mut Task) -> Outcome<()> {
    suspend(task, None)
}

fn rt_sigsuspend(task: &mut Task, mask: Ptr<u64>, size: u64) -> Outcome<()> {
    suspend(task, Some(task.signal_set(mask, size)?))
}

fn rt_sigtimedwait<T: Time>(
    task: &mut Task,
    set: Ptr<u64>,
    result: Ptr<InfoBytes>,
    timeout: Ptr<T>,
    size: u64,
) -> Outcome {
    let (set, deadline, blocked) = (task.signal_set(set, size)?, task.deadline(timeout)?, task.blocked());
    let await_signals = |set| task.process.signals.lock().threads.get_mut(&task.tid).map(|me| me.awaited = set);
    let wait = || {
        loop {
            if let Some(info) = task.current_signals().take(task.tid, set) {
                return Outcome::Ok(info);
            }
            require(task.park(deadline)?, Errno::AGAIN)?;
        }
    };
    // Blocking them keeps their handlers and default actions from getting there first.
    await_signals(set);
    task.set_blocked(blocked | set);
    let info = wait();
    await_signals(SignalSet::default());
    task.set_blocked(blocked);
    let info = info.map_err(never_restarted)?;
    task.put_optional(result, info.encode(task.width()))?;
    Ok(info.signal.number().into())
}

/// Sends to one process of the family, or to one of its threads. No information means signal 0, which only probes.
fn send(task: &Task, pid: i32, thread: Option<i32>, info: Option<Info>) -> Outcome<()> {
    if pid == task.process.pid() {
        let is_known = thread.is_none_or(|tid| task.process.signals.lock().threads.contains_key(&tid));
        require(is_known, Errno::SRCH)?;
        return Ok(info.map_or(Ok(()), |info| task.post(thread, info))?);
    }
    require(thread.is_none_or(|tid| tid == pid), Errno::SRCH)?;
    Ok(task.process.signal_other(pid, info)?)
}

fn from_caller(task: &Task, signal: i32, code: i32) -> Result<Option<Info>, Errno> {
    (signal != 0).then(|| Ok(Info::from_process(Signal::new(signal)?, code, task.process.pid()))).transpose()
}

fn kill(task: &mut Task, pid: i32, signal: i32) -> Outcome<()> {
    let (info, family, me) = (from_caller(task, signal, c::SI_USER as i32)?, &task.process.family, task.process.pid());
    if pid > 0 {
        return send(task, pid, None, info);
    }
    let group = if pid == 0 { host::getpgid(0)? } else { family.to_host(pid.wrapping_neg()) as u64 };
    let is_target =
        |&member: &i32| if pid == -1 { family.to_guest(member) != me } else { host::getpgid(member) == Ok(group) };
    let targets = family.members().into_iter().filter(is_target).map(|member| family.to_guest(member));
    // It succeeds if any of them does.
    targets.map(|target| send(task, target, None, info)).reduce(Result::or).unwrap_or(Err(Errno::SRCH.into()))
}

fn tkill(task: &mut Task, tid: i32, signal: i32) -> Outcome<()> {
    let is_own = task.process.signals.lock().threads.contains_key(&tid);
    tgkill(task, if is_own { task.process.pid() } else { tid }, tid, signal)
}

fn tgkill(task: &mut Task, pid: i32, tid: i32, signal: i32) -> Outcome<()> {
    require(pid > 0 && tid > 0, Errno::INVAL)?;
    send(task, pid, Some(tid), from_caller(task, signal, c::SI_TKILL)?)
}

fn queue(task: &Task, pid: i32, thread: Option<i32>, signal: i32, details: Ptr<InfoBytes>) -> Outcome<()> {
    let (details, signal) = (task.get(details)?, (signal != 0).then(|| Signal::new(signal)).transpose()?);
    let info = signal.map(|signal| Info::decode(signal, &details, task.width()));
    require(pid == task.process.pid() || info.is_none_or(|info| info.code < 0), Errno::PERM)?;
    send(task, pid, thread, info)
}

fn rt_sigqueueinfo(task: &mut Task, pid: i32, signal: i32, details: Ptr<InfoBytes>) -> Outcome<()> {
    queue(task, pid, None, signal, details)
}

fn rt_tgsigqueueinfo(task: &mut Task, pid: i32, tid: i32, signal: i32, details: Ptr<InfoBytes>) -> Outcome<()> {
    queue(task, pid, Some(tid), signal, details)
}

fn pidfd_send_signal(task: &mut Task, fd: Fd, signal: i32, details: Ptr<InfoBytes>, flags: Flags) -> Outcome<()> {
    flags.allow_only(0)?;
    let pid = task.process.family.to_guest(super::wait::process_behind(task, fd)?);
    require(pid > 0, Errno::SRCH)?;
    if details.is_null() { kill(task, pid, signal) } else { queue(task, pid, None, signal, details) }
}

fn signalfd(task: &mut Task, fd: Fd, mask: Ptr<u64>, size: u64) -> Outcome {
    signalfd4(task, fd, mask, size, Flags::NONE)
}

fn signalfd4(task: &mut Task, fd: Fd, mask: Ptr<u64>, size: u64, flags: Flags) -> Outcome {
    flags.allow_only(c::O_CLOEXEC | c::O_NONBLOCK)?;
    let mask = task.signal_set(mask, size)?;
    let fd = if fd.0 == -1 {
        let event = rustix::event::eventfd(0, EventfdFlags::from_bits_retain(flags.0) | EventfdFlags::CLOEXEC)?;
        let queue = Arc::new(SignalQueue { mask: 0.into(), event: event.try_clone()? });
        task.process.signals.lock().queues.push(Arc::downgrade(&queue));
        Fd(task.install(OpenFile::new(event, Kind::Signals(queue), None, true), flags.has(c::O_CLOEXEC))? as i32)
    } else {
        fd
    };
    let file = task.file(fd)?;
    let Kind::Signals(queue) = file.kind() else { return Err(Errno::INVAL.into()) };
    queue.mask.store(mask.0, Relaxed);
    let pending = task.current_signals().pending(task.tid);
    (1..=Signal::COUNT as u32).map(Signal::known).filter(|&it| pending.contains(it)).for_each(|it| queue.announce(it));
    Ok(fd.0 as u64)
}
