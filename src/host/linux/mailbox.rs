//! Signals for a guest that shares its host process, and so cannot have the [`Receiver`](super::signals::Receiver).
//!
//! Its descendants are host processes of their own. They write their signals for it to a pipe, and a thread waits for
//! each child's end in place of SIGCHLD.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::{Errno, retry_on_intr};
use rustix::pipe::{PipeFlags, pipe_with};
use zerocopy::IntoBytes;

use super::calls::waitid;
use super::signals::{RawInfo, Waker};

/// Further signals are lost, as they are when the kernel's queue is full.
const CAPACITY: usize = 4096;

/// A forked copy may only [`send`](Self::send), since the threads that hold its locks are not copied.
#[derive(Default)]
pub struct Mailbox {
    inbox: Arc<Mutex<Inbox>>,
    pipe: Option<File>,
}

#[derive(Default)]
struct Inbox {
    signals: VecDeque<RawInfo>,
    waker: Option<Waker>,
}

impl Inbox {
    fn add(&mut self, info: RawInfo) {
        if self.signals.len() < CAPACITY {
            self.signals.push_back(info);
        }
        self.waker.iter().for_each(|wake| wake());
    }
}

impl Mailbox {
    pub fn set_waker(&self, waker: Waker) {
        self.inbox.lock().waker = Some(waker);
    }

    /// The oldest signal that has not been taken.
    pub fn take(&self) -> Option<RawInfo> {
        self.inbox.lock().signals.pop_front()
    }

    /// Lets the processes that are forked from now on send.
    pub fn open(&mut self) -> io::Result<()> {
        if self.pipe.is_none() {
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
            let (mut reader, inbox, mut info) = (File::from(reader), self.inbox.clone(), RawInfo::default());
            std::thread::Builder::new().spawn(move || {
                while reader.read_exact(info.as_mut_bytes()).is_ok() {
                    inbox.lock().add(info);
                }
            })?;
            self.pipe = Some(writer.into());
        }
        Ok(())
    }

    /// One write is never mixed with another, since it is shorter than `PIPE_BUF`.
    pub fn send(&self, info: RawInfo) -> Result<(), Errno> {
        self.pipe.as_ref().ok_or(Errno::SRCH)?.write_all(info.as_bytes()).map_err(|_| Errno::SRCH)
    }

    /// Adds SIGCHLD when this child ends, and leaves it to be waited for.
    pub fn announce_end_of(&self, child: i32) -> io::Result<()> {
        let inbox = self.inbox.clone();
        let watch = move || {
            let (mut info, options) = ([0; 16], (libc::WEXITED | libc::WNOWAIT) as u32);
            let waited = retry_on_intr(|| waitid(libc::P_PID, child, &mut info, options, &mut [0; 18]));
            // If the guest has waited for it first, it knows the status already.
            let bare = [libc::SIGCHLD as u64, libc::CLD_EXITED as u64, child as u64, 0];
            inbox.lock().add(waited.map_or(bare, |_| std::array::from_fn(|index| info[index])));
        };
        std::thread::Builder::new().spawn(watch).map(drop)
    }
}
