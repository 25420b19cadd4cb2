//! Deterministic scheduling: guest threads keep their host threads, but only one runs at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Clock, ThreadHandle};

#[derive(Default)]
pub(super) struct Turns(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    /// The first one is running.
    ready: VecDeque<Arc<ThreadHandle>>,
    sleeping: Vec<(Arc<ThreadHandle>, Option<Duration>)>,
    /// Threads in host calls, for which time must really pass.
    outside: usize,
}

impl Queues {
    fn wake(&mut self, mut chosen: impl FnMut(&ThreadHandle, Option<Duration>) -> bool) {
        let woken = self.sleeping.extract_if(.., |(thread, deadline)| chosen(thread, *deadline));
        self.ready.extend(woken.map(|(thread, _)| thread));
    }

    fn earliest_sleeper(&self) -> Option<(&Arc<ThreadHandle>, Duration)> {
        let timed = self.sleeping.iter().filter_map(|(thread, deadline)| Some((thread, (*deadline)?)));
        timed.min_by_key(|&(_, deadline)| deadline)
    }

    fn notify_next(&self) {
        if let Some(next) = self.ready.front().or_else(|| Some(self.earliest_sleeper()?.0)) {
            next.unpark();
        }
    }
}

impl Turns {
    fn change(&self, change: impl FnOnce(&mut Queues)) {
        let mut queues = self.0.lock();
        change(&mut queues);
        queues.notify_next();
    }

    pub fn join(&self, thread: &Arc<ThreadHandle>) {
        self.change(|queues| queues.ready.push_back(thread.clone()));
    }

    pub fn leave(&self, thread: &Arc<ThreadHandle>) {
        self.change(|queues| queues.ready.retain(|other| !Arc::ptr_eq(other, thread)));
    }

    pub fn keep_only(&self, thread: &Arc<ThreadHandle>) {
        self.change(|queues| *queues = Queues { ready: [thread.clone()].into(), ..Queues::default() });
    }

    pub fn wake(&self, thread: &ThreadHandle) {
        self.change(|queues| queues.wake(|other, _| std::ptr::eq(other, thread)));
    }

    /// Sends the running thread to the back of the queue.
    pub fn rotate(&self, clock: &Clock) {
        self.change(|queues| {
            let now = clock.monotonic();
            queues.wake(|_, deadline| deadline.is_some_and(|deadline| deadline <= now));
            queues.ready.rotate_left(1);
        });
    }

    pub fn sleep(&self, deadline: Option<Duration>) {
        self.change(|queues| queues.sleeping.extend(queues.ready.pop_front().map(|thread| (thread, deadline))));
    }

    /// Lets the others run during a host call.
    pub fn outside<T>(&self, thread: &Arc<ThreadHandle>, call: impl FnOnce() -> T) -> T {
        self.change(|queues| {
            queues.ready.pop_front();
            queues.outside += 1;
        });
        let result = call();
        self.change(|queues| {
            queues.outside -= 1;
            queues.ready.push_back(thread.clone());
        });
        result
    }

    /// Returns when it is this thread's turn. When every thread sleeps, the clock skips to the first deadline.
    pub fn wait(&self, thread: &Arc<ThreadHandle>, clock: &Clock) {
        let (start, start_time) = (Instant::now(), clock.monotonic());
        loop {
            let mut queues = self.0.lock();
            let mut timeout = Duration::MAX;
            if thread.has_reason_to_wake() {
                queues.wake(|other, _| std::ptr::eq(other, &**thread));
            }
            if let Some((first, deadline)) = queues.earliest_sleeper().filter(|_| queues.ready.is_empty())
                && Arc::ptr_eq(first, thread)
            {
                timeout = deadline.saturating_sub(start_time + start.elapsed());
                if queues.outside == 0 || timeout.is_zero() {
                    clock.skip_to(deadline);
                    queues.wake(|other, _| std::ptr::eq(other, &**thread));
                }
            }
            if queues.ready.front().is_some_and(|first| Arc::ptr_eq(first, thread)) {
                return;
            }
            drop(queues);
            std::thread::park_timeout(timeout);
        }
    }
}
