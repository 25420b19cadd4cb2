//! `fork`, which is the host's, and `vfork`, which is a `fork` that hands its stack back.
//!
//! A child of `vfork` is meant to share its parent's memory, and `posix_spawn` relies on that to report a failed
//! `execve` through a variable on the parent's stack. So the child remembers the top frames of that stack and, when it
//! lets the parent go on, sends it the bytes that changed.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use rustix::pipe::{PipeFlags, pipe_with};

use crate::host::linux::calls::sever;
use crate::host::linux::signals::{Receiver, unblock_all, with_blocked};
use crate::linux::abi::{Errno, Outcome};
use crate::linux::signal::Timers;
use crate::linux::task::Task;
use crate::machine::Stop;

/// How much of the parent's stack, from its stack pointer up, a child of `vfork` can change.
const SHARED_STACK: u64 = 32 << 10;

/// The part of the parent's stack that a child of `vfork` has, as it was at first.
pub struct Borrowed {
    address: u64,
    bytes: Vec<u8>,
    /// Takes an offset of two bytes and the new value for each byte that changed. Closing it frees the parent.
    changes: OwnedFd,
}

impl Task {
    /// Returns the child's id in the parent, and `None` in the child.
    pub fn fork(&mut self) -> Outcome<Option<i32>> {
        let process = self.process.clone();
        process.world.files.prepare_to_fork();
        process.descriptors.all().iter().for_each(|(_, file)| self.disown(file));
        self.memory().disown_files();
        let has_host_signals = process.owns_host_process();
        if !has_host_signals {
            process.signals.lock().mailbox.open()?;
        }
        let slot = process.family.reserve()?;
        process.world.check_processes(|| process.family.size()).inspect_err(|_| process.family.cancel(slot))?;
        // A signal for the child must not be queued before the child has dropped its parent's.
        let child = with_blocked(u64::MAX, || {
            let child = self.thread.fork();
            if let Ok(None) = child {
                self.become_child(process.family.become_child(slot));
            }
            child
        });
        let child = child.inspect_err(|_| process.family.cancel(slot))?;
        let Some(pid) = child else {
            unblock_all();
            return Ok(None);
        };
        process.family.record(slot, pid);
        process.children.lock().push(pid);
        if !has_host_signals && let Err(error) = process.signals.lock().mailbox.announce_end_of(pid) {
            return Err(Stop::Host(format!("cannot watch a child: {error}")).into());
        }
        Ok(Some(pid))
    }

    fn become_child(&mut self, pid: i32) {
        let process = &self.process;
        if !process.is_forked() {
            // Standard error stays, for the trace and for the emulator's own messages.
            let own = [rustix::stdio::stdin(), rustix::stdio::stdout()];
            process.launcher_streams.iter().map(AsFd::as_fd).chain(own).for_each(sever);
        }
        process.pid.store(pid, Relaxed);
        process.children.lock().clear();
        process.descriptors.disown_other_threads();
        *process.timers.lock() = Timers::default();
        *process.borrowed.lock() = None;
        self.space.futexes.clear();
        self.thread.handle.set_id(pid as u32);
        process.signals.lock().become_child(self.tid, pid, Receiver::claim_in_child());
        rustix::process::umask(crate::fs::Mode::from_raw_mode(process.umask.load(Relaxed)));
        (self.tid, self.robust_list) = (pid, 0);
    }

    /// As [`fork`](Self::fork), but the parent waits until the child ends or replaces its program.
    pub fn vfork(&mut self) -> Outcome<Option<i32>> {
        let (reader, changes) = pipe_with(PipeFlags::CLOEXEC)?;
        let address = self.thread.cpu.stack_pointer();
        let Some(child) = self.fork()? else {
            let size = self.memory().region_at(address).map_or(0, |stack| SHARED_STACK.min(stack.end - address));
            let bytes = self.memory().read_vec(address, size).unwrap_or_default();
            *self.process.borrowed.lock() = Some(Borrowed { address, bytes, changes });
            return Ok(None);
        };
        drop(changes);
        let (mut received, mut buffer) = (Vec::new(), [0; 4096]);
        // The end is marked, because a child that another thread forks meanwhile keeps the pipe open.
        while received.len() % 3 != 0 || !received.ends_with(&END_OF_CHANGES) {
            match self.thread.blocking(|| rustix::io::read(&reader, &mut buffer))? {
                Err(Errno::INTR) => self.signals.look_after_call(),
                Ok(0) | Err(_) => break,
                Ok(count) => received.extend_from_slice(&buffer[..count]),
            }
        }
        for &[low, high, value] in received.as_chunks().0.iter().filter(|&&change| change != END_OF_CHANGES) {
            let _ = self.memory().write(address + u64::from(u16::from_le_bytes([low, high])), value);
        }
        Ok(Some(child))
    }

    /// Lets a parent that is waiting in `vfork` go on.
    pub(super) fn release_parent(&self) {
        let Some(Borrowed { address, bytes, changes }) = self.process.borrowed.lock().take() else { return };
        let now: Vec<u8> = self.memory().read_vec(address, bytes.len() as u64).unwrap_or_default();
        let changed = (0u16..).zip(bytes.iter().zip(now)).filter(|&(_, (&old, new))| old != new);
        let records = changed.map(|(offset, (_, new))| [offset as u8, (offset >> 8) as u8, new]);
        // A parent that has gone needs nothing.
        let _ = File::from(changes).write_all(records.chain([END_OF_CHANGES]).collect::<Vec<_>>().as_flattened());
    }
}

const END_OF_CHANGES: [u8; 3] = [0xff; 3];
