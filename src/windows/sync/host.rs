//! Waits and locks for built-in functions' own state. Unlike the host's, they let a thread be suspended, terminated
//! and scheduled deterministically while it waits.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;

use super::wait::wait_loop;
use crate::machine::ThreadHandle;
use crate::windows::Thread;
use crate::windows::api::Result;
use crate::windows::codes::Status;
use crate::windows::thread::is_sole_survivor;

/// The threads that wait for some state to change.
#[derive(Default)]
pub struct WaitQueue {
    threads: Mutex<Vec<Arc<ThreadHandle>>>,
    /// The length of `threads`, so that a notification that nobody awaits takes no lock.
    count: AtomicUsize,
}

impl WaitQueue {
    /// Call this after changing the state.
    #[inline]
    pub fn notify_all(&self) {
        if self.count.load(SeqCst) > 0 {
            self.threads.lock().iter().for_each(|thread| thread.wake());
        }
    }

    /// Waits until `check` gives a value. The inner error is `TIMEOUT` or, if `alertable`, `USER_APC`.
    pub fn wait_until<T>(
        &self,
        thread: &mut Thread,
        deadline: Option<Duration>,
        alertable: bool,
        mut check: impl FnMut() -> Option<T>,
    ) -> Result<Result<T, Status>> {
        if let Some(value) = check() {
            return Ok(Ok(value));
        }
        self.threads.lock().push(thread.handle.clone());
        self.count.fetch_add(1, SeqCst);
        let result = wait_loop(thread, deadline, alertable, |_| check().ok_or(None));
        self.count.fetch_sub(1, SeqCst);
        let mut threads = self.threads.lock();
        if let Some(index) = threads.iter().position(|other| Arc::ptr_eq(other, &thread.handle)) {
            threads.remove(index);
        }
        result
    }

    /// Waits, for as long as it takes, until `condition` holds.
    pub fn wait_for(&self, thread: &mut Thread, mut condition: impl FnMut() -> bool) -> Result<()> {
        self.wait_until(thread, None, false, || condition().then_some(())).map(drop)
    }
}

/// A lock that its owner may take again, and may hold while guest code runs.
#[derive(Default)]
pub struct RecursiveLock {
    /// A thread id, or 0.
    owner: AtomicU32,
    /// Only the owner touches it.
    depth: AtomicU32,
    waiters: WaitQueue,
}

impl RecursiveLock {
    #[inline]
    fn try_lock_as(&self, id: u32) -> bool {
        let owned = self.owner.load(Relaxed) == id || self.owner.compare_exchange(0, id, SeqCst, SeqCst).is_ok();
        if owned {
            self.depth.store(self.depth.load(Relaxed).wrapping_add(1), Relaxed);
        }
        owned
    }

    #[inline]
    pub fn lock(&self, thread: &mut Thread) -> Result<()> {
        let id = thread.handle.id();
        if self.try_lock_as(id) {
            return Ok(());
        }
        if is_sole_survivor(thread) {
            // The owner has been terminated, and what the lock guards is still needed, to flush a stream say.
            self.owner.store(id, SeqCst);
            self.depth.store(1, Relaxed);
            return Ok(());
        }
        self.waiters.wait_for(thread, || self.try_lock_as(id))
    }

    #[inline]
    pub fn unlock(&self, thread: &Thread) {
        self.unlock_as(thread.handle.id());
    }

    /// For a guard's `Drop`. Does nothing unless the thread with this id owns the lock.
    #[inline]
    pub fn unlock_as(&self, id: u32) {
        if self.owner.load(Relaxed) != id {
            return;
        }
        let depth = self.depth.load(Relaxed).wrapping_sub(1);
        self.depth.store(depth, Relaxed);
        if depth == 0 {
            self.owner.store(0, SeqCst);
            self.waiters.notify_all();
        }
    }
}
