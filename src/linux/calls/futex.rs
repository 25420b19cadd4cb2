//! Futexes. Waiters on private memory queue here and sleep in the scheduler; those on shared memory use the host's.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::guest_struct;
use crate::host::linux::calls as host;
use crate::linux::abi::{Abort, Errno, Flags, Outcome, Ptr, SignedWord, Time, Timespec, Timespec64, Value, c, require};
use crate::linux::signal::TimeBase;
use crate::linux::task::{Task, never_restarted};
use crate::machine::ThreadHandle;

calls! {
    futex = futex::<Timespec>,
        partial "Locks with priority inheritance work, without the inheritance or its requeueing.";
    futex_time64 = futex::<Timespec64>, partial "As `futex`.";
    set_robust_list; get_robust_list, partial "Only of the calling thread.";
}

const ANY: u32 = u32::MAX;

guest_struct! {
    /// Each entry is a pointer to the next, `offset` bytes from its futex. The last points back here.
    struct RobustList { first: Ptr, offset: SignedWord, being_changed: Ptr }
}

struct Waiter {
    address: u64,
    bits: u32,
    thread: Arc<ThreadHandle>,
}

/// A process's waiters, the longest-waiting first. Whoever wakes one removes it.
#[derive(Default)]
pub struct Futexes(Mutex<VecDeque<Waiter>>);

impl Futexes {
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Wakes up to `count` waiters, then moves up to `requeue.0` more to the address `requeue.1`.
    fn wake(&self, address: u64, bits: u32, count: u32, requeue: (u32, u64)) -> u64 {
        let (mut woken, mut moved) = (smallvec::SmallVec::<[_; 4]>::new(), 0);
        self.0.lock().retain_mut(|waiter| {
            let matches = waiter.address == address && waiter.bits & bits != 0;
            if matches && woken.len() < count as usize {
                woken.push(waiter.thread.clone());
                return false;
            }
            if matches && moved < requeue.0 {
                (waiter.address, moved) = (requeue.1, moved + 1);
            }
            true
        });
        woken.iter().for_each(|thread| thread.wake());
        woken.len() as u64 + u64::from(moved)
    }
}

/// A futex word, and whether other processes can see it.
#[derive(Clone, Copy)]
struct Futex<'t> {
    task: &'t Task,
    word: Ptr<u32>,
    shared: bool,
}

impl<'t> Futex<'t> {
    fn new(task: &'t Task, word: Ptr<u32>, private: bool) -> Result<Self, Errno> {
        require(word.address().is_multiple_of(4), Errno::INVAL)?;
        let shared = !private && task.memory().region_at(word.address()).ok_or(Errno::FAULT)?.origin.shared;
        Ok(Self { task, word, shared })
    }

    fn wait(self, expected: u32, bits: u32, deadline: Option<Duration>) -> Outcome<()> {
        let Self { task, word, shared } = self;
        if shared {
            let wait = |word: &[u8]| {
                let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_sub(task.clock().monotonic()));
                host::futex_wait(word, expected, &mut Timespec::of(left).parts().into()).map(drop)
            };
            return task.memory().lend(word.address(), 4, |word| task.blocking(|| wait(word)))?;
        }
        let (waiters, me) = (&task.space.futexes.0, &task.thread.handle);
        {
            let mut waiters = waiters.lock();
            require(task.get(word)? == expected, Errno::AGAIN)?;
            waiters.push_back(Waiter { address: word.address(), bits, thread: me.clone() });
        }
        loop {
            let woken = task.park(deadline);
            let mut waiters = waiters.lock();
            match (waiters.iter().position(|waiter| Arc::ptr_eq(&waiter.thread, me)), woken) {
                (None, Err(Abort::Stop(stop))) => return Err(stop.into()),
                (None, _) => return Ok(()),
                (Some(_), Ok(true)) => {}
                (Some(index), ended) => {
                    waiters.remove(index);
                    return ended.and(Err(Errno::TIMEDOUT.into()));
                }
            }
        }
    }

    fn wake(self, count: u32, bits: u32) -> Outcome {
        let count = (count as i32).max(1);
        if self.shared {
            return Ok(self.task.memory().lend(self.word.address(), 4, |word| host::futex_wake(word, count))??);
        }
        Ok(self.task.space.futexes.wake(self.word.address(), bits, count as u32, (0, 0)))
    }

    fn requeue(self, wake: u32, requeue: u32, to: Self) -> Outcome {
        require(wake as i32 >= 0 && requeue as i32 >= 0, Errno::INVAL)?;
        if self.shared || to.shared {
            // Waking a waiter too early is always allowed.
            return self.wake(wake.saturating_add(requeue).min(i32::MAX as u32), ANY);
        }
        Ok(self.task.space.futexes.wake(self.word.address(), ANY, wake, (requeue, to.word.address())))
    }

    /// Changes the word atomically, unless `change` declines. Returns what it was.
    fn update(self, change: impl Fn(u32) -> Option<u32>) -> Outcome<u32> {
        loop {
            let old = self.task.get(self.word)?;
            let Some(new) = change(old) else { return Ok(old) };
            if self.task.memory().compare_exchange(self.word.address(), 4, old.into(), new.into())? == old.into() {
                return Ok(old);
            }
        }
    }

    /// `FUTEX_WAKE_OP`: changes `other`, and wakes its waiters too if its old value passes a test.
    fn wake_with_operation(self, count: u32, other: Self, other_count: u32, encoded: u32) -> Outcome {
        let field = |shift: u32| (encoded << (20 - shift)) as i32 >> 20;
        let (operation, test, operand, bound) = (encoded >> 28, encoded >> 24 & 0xf, field(12), field(0));
        let operand = if operation & c::FUTEX_OP_OPARG_SHIFT != 0 { 1 << (operand & 31) } else { operand as u32 };
        let apply = |old: u32| {
            [operand, old.wrapping_add(operand), old | operand, old & !operand, old ^ operand]
                .get(operation as usize & 7)
                .copied()
        };
        apply(0).ok_or(Errno::NOSYS)?;
        let old = other.update(apply)? as i32;
        let passed = [old == bound, old != bound, old < bound, old <= bound, old > bound, old >= bound];
        let more = if *passed.get(test as usize).ok_or(Errno::NOSYS)? { other.wake(other_count, ANY)? } else { 0 };
        Ok(self.wake(count, ANY)? + more)
    }

    /// The word holds its owner's id. Whoever has waited sets the waiters bit, since others may be waiting still.
    fn lock(self, may_wait: bool, deadline: Option<Duration>) -> Outcome<()> {
        let mut mine = self.task.tid as u32;
        loop {
            let claim = |old| match old & c::FUTEX_TID_MASK {
                0 => Some(old | mine),
                _ => may_wait.then_some(old | c::FUTEX_WAITERS),
            };
            let old = self.update(claim)?;
            match old & c::FUTEX_TID_MASK {
                0 => return Ok(()),
                owner if owner == self.task.tid as u32 => return Err(Errno::DEADLK.into()),
                _ => require(may_wait, Errno::AGAIN)?,
            }
            match self.wait(old | c::FUTEX_WAITERS, ANY, deadline) {
                Ok(()) | Err(Abort::Error(Errno::AGAIN)) => mine |= c::FUTEX_WAITERS,
                Err(Abort::Interrupted) => return Err(Abort::Retry),
                failure => return failure,
            }
        }
    }

    /// Replaces the calling thread's id by `released`, and wakes the waiters.
    fn unlock(self, released: impl Fn(u32) -> u32) -> Outcome<()> {
        let is_mine = |word| word & c::FUTEX_TID_MASK == self.task.tid as u32;
        require(is_mine(self.update(|old| is_mine(old).then(|| released(old)))?), Errno::PERM)?;
        self.wake(i32::MAX as u32, ANY).map(drop)
    }
}

fn futex<T: Time>(
    task: &mut Task,
    word: Ptr<u32>,
    operation: Flags,
    value: u32,
    timeout: Ptr<T>,
    other: Ptr<u32>,
    extra: u32,
) -> Outcome {
    let private = operation.has(c::FUTEX_PRIVATE_FLAG);
    let (futex, other) = (Futex::new(task, word, private)?, || Futex::new(task, other, private));
    let base = if operation.has(c::FUTEX_CLOCK_REALTIME) { TimeBase::Real } else { TimeBase::Monotonic };
    let absolute = |base: TimeBase| {
        let time = task.get_optional(timeout)?.map(|time| time.duration()).transpose()?;
        Outcome::Ok(time.map(|time| base.deadline(task.clock(), time)))
    };
    let wait = |bits, deadline: Option<Duration>| {
        futex
            .wait(value, bits, deadline)
            .map_err(|abort| if deadline.is_some() { never_restarted(abort) } else { abort })
    };
    // Operations without a timeout have a second count in its place.
    let second_count = timeout.address() as u32;
    match operation.0 & !(c::FUTEX_PRIVATE_FLAG | c::FUTEX_CLOCK_REALTIME) {
        c::FUTEX_WAIT_BITSET | c::FUTEX_WAKE_BITSET if extra == 0 => Err(Errno::INVAL.into()),
        c::FUTEX_WAIT_BITSET => wait(extra, absolute(base)?),
        c::FUTEX_LOCK_PI2 => futex.lock(true, absolute(base)?),
        _ if base == TimeBase::Real => Err(Errno::NOSYS.into()),
        c::FUTEX_WAIT => wait(ANY, task.deadline(timeout)?),
        c::FUTEX_WAKE => return futex.wake(value, ANY),
        c::FUTEX_WAKE_BITSET => return futex.wake(value, extra),
        c::FUTEX_CMP_REQUEUE if task.get(word)? != extra => Err(Errno::AGAIN.into()),
        c::FUTEX_REQUEUE | c::FUTEX_CMP_REQUEUE => return futex.requeue(value, second_count, other()?),
        c::FUTEX_WAKE_OP => return futex.wake_with_operation(value, other()?, second_count, extra),
        c::FUTEX_LOCK_PI => futex.lock(true, absolute(TimeBase::Real)?),
        c::FUTEX_TRYLOCK_PI => futex.lock(false, None),
        c::FUTEX_UNLOCK_PI => futex.unlock(|_| 0),
        _ => Err(Errno::NOSYS.into()),
    }
    .map(|()| 0)
}

fn set_robust_list(task: &mut Task, head: Ptr<RobustList>, size: u64) -> Outcome<()> {
    require(size == RobustList::size(task.width()), Errno::INVAL)?;
    task.robust_list = head.address();
    Ok(())
}

fn get_robust_list(task: &mut Task, tid: i32, head: Ptr<Ptr>, size: Ptr<crate::memory::Word>) -> Outcome<()> {
    require(tid == 0 || tid == task.tid, Errno::PERM)?;
    task.put(head, Ptr::new(task.robust_list))?;
    task.put(size, crate::memory::Word(RobustList::size(task.width())))
}

impl Task {
    /// Marks the robust mutexes that the thread still holds, so that their next owners learn of its death.
    pub fn release_robust_mutexes(&self) {
        let Ok(Some(list)) = self.get_optional(Ptr::<RobustList>::new(self.robust_list)) else { return };
        // The lowest bit of a pointer marks a mutex with priority inheritance.
        let untagged = |entry: Ptr| entry.address() & !1;
        let entries =
            std::iter::successors(Some(untagged(list.first)), |&entry| self.get(Ptr::new(entry)).ok().map(untagged));
        let entries: Vec<_> =
            entries.take_while(|&entry| entry != self.robust_list).take(c::ROBUST_LIST_LIMIT as usize).collect();
        for entry in entries.into_iter().chain(list.being_changed.non_null().map(untagged)) {
            if let Ok(futex) = Futex::new(self, Ptr::new(entry.wrapping_add_signed(list.offset.0)), false) {
                // A mutex that is not this thread's, or not there, is left alone.
                let _ = futex.unlock(|old| old & c::FUTEX_WAITERS | c::FUTEX_OWNER_DIED);
            }
        }
    }

    /// Tells whoever is joining the thread that it has ended.
    pub fn clear_thread_id(&self) -> Outcome {
        self.put(self.clear_on_exit, 0)?;
        Futex::new(self, self.clear_on_exit, false)?.wake(1, ANY)
    }
}
