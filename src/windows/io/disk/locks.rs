//! Byte-range locks, which on Windows also stop other handles from reading and writing.

use std::sync::atomic::Ordering::Relaxed;

use super::{DiskFile, Result};
use crate::windows::codes::Status;
use crate::windows::io::request::{Done, Progress, Queue, Request};

/// Bounds what a program can make the emulator hold for one file.
const MOST_LOCKS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lock {
    pub start: u64,
    pub length: u64,
    pub exclusive: bool,
}

impl Lock {
    fn overlaps(&self, other: &Self) -> bool {
        let ends_after = |a: &Self, b: &Self| u128::from(a.start) + u128::from(a.length) > u128::from(b.start);
        ends_after(self, other) && ends_after(other, self)
    }
}

/// Each lock goes with the id of the opening that owns it.
#[derive(Default)]
pub(super) struct Locks {
    held: Vec<(u64, Lock)>,
    wanted: Queue<(u64, Lock)>,
}

impl Locks {
    /// An owner may put a shared lock over its own exclusive one, but nothing exclusive over anything.
    fn take(held: &mut Vec<(u64, Lock)>, owner: u64, lock: Lock) -> bool {
        let blocks =
            |(other, it): &(u64, Lock)| it.overlaps(&lock) && (lock.exclusive || (it.exclusive && *other != owner));
        let free = !held.iter().any(blocks);
        held.extend(free.then_some((owner, lock)));
        free
    }

    fn grant_wanted(&mut self) {
        self.wanted
            .complete_where(|_, &mut (owner, lock)| Self::take(&mut self.held, owner, lock).then_some(Done::ok(0)));
    }

    pub fn release_all(&mut self, owner: u64) {
        self.held.retain(|&(other, _)| other != owner);
        self.wanted.complete_where(|_, (other, _)| (*other == owner).then_some(Status::RANGE_NOT_LOCKED.into()));
        self.grant_wanted();
    }
}

impl DiskFile {
    pub fn lock(&self, request: &Request, lock: Lock, wait: bool) -> Progress {
        if lock.length > 0 && lock.start.checked_add(lock.length - 1).is_none() {
            return Status::INVALID_LOCK_RANGE.into();
        }
        self.node.was_locked.store(true, Relaxed);
        let locks = &mut self.node.state.lock().locks;
        if locks.held.len() >= MOST_LOCKS {
            return Status::INSUFFICIENT_RESOURCES.into();
        }
        match Locks::take(&mut locks.held, self.id, lock) {
            true => Done::ok(0).into(),
            false if wait => locks.wanted.push(request, (self.id, lock)),
            false => Status::LOCK_NOT_GRANTED.into(),
        }
    }

    /// The range must be exactly one that was locked. An exclusive lock goes before a shared one.
    pub fn unlock(&self, start: u64, length: u64) -> Result<()> {
        let locks = &mut self.node.state.lock().locks;
        let position = |exclusive| locks.held.iter().position(|it| *it == (self.id, Lock { start, length, exclusive }));
        let index = position(true).or_else(|| position(false)).ok_or(Status::RANGE_NOT_LOCKED)?;
        locks.held.remove(index);
        locks.grant_wanted();
        Ok(())
    }

    #[inline]
    pub(super) fn check_locks(&self, start: u64, length: usize, writing: bool) -> Result<()> {
        let range = Lock { start, length: length as u64, exclusive: writing };
        let forbids =
            |(owner, it): &(u64, Lock)| it.overlaps(&range) && if it.exclusive { *owner != self.id } else { writing };
        if self.node.was_locked.load(Relaxed) && length > 0 && self.node.state.lock().locks.held.iter().any(forbids) {
            return Err(Status::FILE_LOCK_CONFLICT);
        }
        Ok(())
    }
}
