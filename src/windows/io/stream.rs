//! A pipe, socket, terminal or other device of the host's, which the host may make a thread wait for.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::disk::status;
use crate::fs::{Errno, FileType, Stat};
use crate::machine::Wake;
use crate::windows::api::Result;
use crate::windows::codes::Status;
use crate::windows::{Thread, thread};

/// The most that is read ahead, which is what a host pipe holds.
const READ_AHEAD: usize = 64 << 10;

pub struct Stream {
    pub fd: Arc<OwnedFd>,
    pub is_pipe: bool,
    /// What was taken from the host only to be looked at.
    ahead: Mutex<VecDeque<u8>>,
}

impl Stream {
    pub fn new(fd: Arc<OwnedFd>, stat: &Stat) -> Self {
        Self { is_pipe: FileType::from_raw_mode(stat.st_mode) != FileType::CharacterDevice, ..Self::device(fd) }
    }

    pub fn device(fd: Arc<OwnedFd>) -> Self {
        Self { fd, is_pipe: false, ahead: Mutex::default() }
    }

    /// Waits for some bytes. Returns 0 at the end.
    pub fn read(&self, thread: &mut Thread, bytes: &mut [u8]) -> Result<usize> {
        match std::io::Read::read(&mut *self.ahead.lock(), bytes) {
            Ok(count @ 1..) => return Ok(count),
            _ => self.wait(thread, PollFlags::IN)?,
        }
        self.call(thread, PollFlags::IN, || rustix::io::read(&self.fd, &mut *bytes))
    }

    pub fn write_all(&self, thread: &mut Thread, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.call(thread, PollFlags::OUT, || rustix::io::write(&self.fd, bytes))?..];
        }
        Ok(())
    }

    /// Whether a read would return at once.
    pub fn is_ready(&self) -> bool {
        poll(&mut [PollFd::new(&self.fd, PollFlags::IN)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    /// What can be read without waiting; `None` at the end.
    pub fn peek(&self) -> Option<Vec<u8>> {
        let mut ahead = self.ahead.lock();
        if ahead.len() < READ_AHEAD && self.is_ready() {
            let mut bytes = vec![0; READ_AHEAD];
            let count = rustix::io::read(&self.fd, &mut bytes[..]).unwrap_or_default();
            ahead.extend(&bytes[..count]);
            if ahead.is_empty() {
                return None;
            }
        }
        Some(ahead.iter().copied().collect())
    }

    pub fn wait(&self, thread: &mut Thread, until: PollFlags) -> Result<()> {
        while thread.poll(&mut [PollFd::new(&self.fd, until)], None)? == Wake::Interrupted {
            thread::on_interrupt(thread)?;
        }
        Ok(())
    }

    fn call(
        &self,
        thread: &mut Thread,
        ready: PollFlags,
        mut call: impl FnMut() -> Result<usize, Errno>,
    ) -> Result<usize> {
        loop {
            // Leaving the order of turns for the call would let the host's timing decide who runs next.
            let result =
                if thread.machine.world.settings.deterministic { call() } else { thread.blocking(&mut call)? };
            match result {
                Err(Errno::INTR) => thread::on_interrupt(thread)?,
                Err(Errno::AGAIN) => self.wait(thread, ready)?,
                Err(Errno::IO) => return Err(Status::PIPE_BROKEN.into()),
                result => return Ok(result.map_err(status)?),
            }
            thread.machine.check_running()?;
        }
    }
}
