//! Thread pools, under both the Vista functions and the older ones.
//!
//! An [`Item`] is a callback that can be queued: by hand if it is work, or by a watching thread of its own if it is a
//! timer or a wait. A pool starts a worker whenever none is idle, and workers leave when they have nothing to do.

mod io;
mod legacy;
mod modern;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

pub use io::FAMILY as IO;
pub use legacy::FAMILY as LEGACY;
pub use modern::FAMILY as MODERN;
use parking_lot::Mutex;

use super::{Event, WaitQueue, wait_for};
use crate::memory::Ptr;
use crate::windows::api::{Result, Task};
use crate::windows::codes::{Error, Status};
use crate::windows::io::Packet;
use crate::windows::object::Object;
use crate::windows::{Process, Thread, heap, library, thread};

const DEFAULT_MAXIMUM: usize = 500;
const MAX_QUEUED: usize = 1 << 22;
const IDLE_LIMIT: Duration = Duration::from_secs(10);

/// Things that the guest knows by the address of a small heap block.
struct Registry<T>(Mutex<BTreeMap<u64, Arc<T>>>);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Send + Sync + 'static> Registry<T> {
    fn add(process: &Process, create: impl FnOnce(u64) -> T) -> Result<(Ptr, Arc<T>)> {
        let address = heap::allocate(process, 0)?;
        let value = Arc::new(create(address));
        process.state::<Self>().0.lock().insert(address, value.clone());
        Ok((Ptr::new(address), value))
    }

    fn get(process: &Process, key: Ptr) -> Result<Arc<T>> {
        Ok(process.state::<Self>().0.lock().get(&key.address()).cloned().ok_or(Error::INVALID_HANDLE)?)
    }

    fn remove(process: &Process, key: Ptr) -> Result<Arc<T>> {
        let value = process.state::<Self>().0.lock().remove(&key.address()).ok_or(Error::INVALID_HANDLE)?;
        heap::free(process, key.address()).map(|()| value)
    }
}

#[derive(Default)]
struct Pool {
    state: Mutex<PoolState>,
    work: WaitQueue,
}

#[derive(Default)]
struct PoolState {
    queue: VecDeque<(Arc<Item>, Packet)>,
    workers: usize,
    busy: usize,
    maximum: Option<usize>,
}

/// Which arguments a callback takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// The instance, the context, the item and the wait's result, of which it may take fewer.
    Modern,
    /// The context, and whether the time ran out.
    Legacy,
    /// The instance, the context, the `OVERLAPPED`, the error, the count of bytes and the item.
    Io,
    /// The error, the count of bytes and the `OVERLAPPED`.
    LegacyIo,
}

#[derive(Clone)]
struct Callback {
    style: Style,
    function: u64,
    context: u64,
    pool: Arc<Pool>,
    /// The cleanup group or timer queue, or 0.
    group: u64,
    /// Called with the context if the group cancels the item.
    on_cancel: u64,
}

struct Item {
    address: u64,
    callback: Callback,
    /// The calls that are queued or running.
    outstanding: AtomicUsize,
    finished: WaitQueue,
    /// Setting this stops the watching thread. It is locked while that thread queues a call.
    watch: Mutex<Option<Arc<Event>>>,
}

/// What a watching thread waits for.
struct Trigger {
    object: Option<Arc<dyn Object>>,
    deadline: Option<Duration>,
    /// `None` to fire once. Otherwise the next timeout, which may be for ever.
    repeat: Option<Option<Duration>>,
}

/// What a callback has asked to be done when it returns.
#[derive(Default)]
struct Afterwards {
    actions: Vec<Deferred>,
    library: Option<Ptr>,
    /// Whose call it is, unless that has been declared over.
    item: Option<Arc<Item>>,
}

type Deferred = Box<dyn FnOnce(&mut Thread) -> Result<()>>;

impl Callback {
    fn legacy(process: &Process, function: Ptr, context: Ptr, group: Ptr) -> Self {
        let (function, context, group) = (function.address(), context.address(), group.address());
        Self {
            style: Style::Legacy,
            function,
            context,
            pool: process.state::<Arc<Pool>>().clone(),
            group,
            on_cancel: 0,
        }
    }

    fn into_item(self, address: u64) -> Item {
        Item { address, callback: self, outstanding: 0.into(), finished: WaitQueue::default(), watch: Mutex::default() }
    }

    fn register(self, process: &Process) -> Result<(Ptr, Arc<Item>)> {
        Registry::add(process, |address| self.into_item(address))
    }
}

impl Item {
    fn submit(self: &Arc<Self>, process: &Arc<Process>, status: Status) -> Result<()> {
        self.submit_packet(process, Packet { key: 0, context: 0, status, count: 0 })
    }

    fn submit_packet(self: &Arc<Self>, process: &Arc<Process>, result: Packet) -> Result<()> {
        let pool = self.callback.pool.clone();
        let mut state = pool.state.lock();
        if state.queue.len() == MAX_QUEUED {
            return Err(Status::NO_MEMORY.into());
        }
        self.outstanding.fetch_add(1, SeqCst);
        state.queue.push_back((self.clone(), result));
        if state.workers < (state.busy + state.queue.len()).min(state.maximum.unwrap_or(DEFAULT_MAXIMUM)) {
            let own = pool.clone();
            let started = thread::spawn_with(process, 0, false, async move |task| own.serve(task).await.map(|()| 0));
            match started {
                Err(error) if state.workers == 0 => return Err(error),
                _ => state.workers += usize::from(started.is_ok()),
            }
        }
        drop(state);
        pool.work.notify_all();
        Ok(())
    }

    /// Replaces what the item waits for. Returns whether it was waiting.
    fn watch(self: &Arc<Self>, process: &Arc<Process>, trigger: Option<Trigger>) -> Result<bool> {
        let mut watch = self.watch.lock();
        let was_watching = watch.take().is_some_and(|stop| !stop.signal.set());
        if let Some(trigger) = trigger {
            let (item, stop) = (self.clone(), watch.insert(Arc::new(Event::new(true, false))).clone());
            thread::spawn_with(process, 0, false, async move |task| item.keep_watch(task, trigger, stop).map(|()| 0))?;
        }
        Ok(was_watching)
    }

    fn keep_watch(self: Arc<Self>, thread: &mut Thread, mut trigger: Trigger, stop: Arc<Event>) -> Result<()> {
        let objects: Vec<Arc<dyn Object>> = [stop.clone() as _].into_iter().chain(trigger.object).collect();
        loop {
            let timed_out = wait_for(thread, &objects, false, trigger.deadline, false)? == Status::TIMEOUT;
            let watch = self.watch.lock();
            if stop.signal.is_set() {
                return Ok(());
            }
            // There is nobody to tell if the call cannot be queued.
            let _ = self.submit(&thread.process, if timed_out { Status::TIMEOUT } else { Status::SUCCESS });
            let Some(timeout) = trigger.repeat else {
                stop.signal.set();
                return Ok(());
            };
            drop(watch);
            trigger.deadline = timeout.map(|timeout| thread.machine.world.clock.deadline_in(timeout));
            // An object that stays signalled would otherwise flood the queue.
            if !timed_out {
                self.drain(thread)?;
            }
        }
    }

    /// Drops the calls that have not started.
    fn cancel(self: &Arc<Self>) {
        let queue = &mut self.callback.pool.state.lock().queue;
        let before = queue.len();
        queue.retain(|(item, _)| !Arc::ptr_eq(item, self));
        self.finish(before - queue.len());
    }

    fn finish(&self, calls: usize) {
        self.outstanding.fetch_sub(calls, SeqCst);
        self.finished.notify_all();
    }

    fn is_idle(&self) -> bool {
        self.outstanding.load(SeqCst) == 0
    }

    fn drain(&self, thread: &mut Thread) -> Result<()> {
        self.finished.wait_for(thread, || self.is_idle())
    }

    fn members_of(process: &Process, group: Ptr) -> Vec<Arc<Self>> {
        let items = process.state::<Registry<Self>>().0.lock();
        items.values().filter(|item| item.callback.group == group.address()).cloned().collect()
    }

    /// Forgets the item. Calls that are queued still run.
    fn close(process: &Arc<Process>, key: Ptr) -> Result<Arc<Self>> {
        let item = Registry::<Self>::remove(process, key)?;
        item.watch(process, None).map(|_| item)
    }
}

impl Pool {
    async fn serve(&self, task: &mut Task) -> Result<()> {
        loop {
            let deadline = task.machine.world.clock.deadline_in(IDLE_LIMIT);
            let take = || {
                let state = &mut *self.state.lock();
                state.queue.pop_front().inspect(|_| state.busy += 1)
            };
            let Ok((item, result)) = self.work.wait_until(task, Some(deadline), false, take)? else {
                let mut state = self.state.lock();
                if state.queue.is_empty() {
                    state.workers -= 1;
                    return Ok(());
                }
                continue;
            };
            let Callback { style, function, context, .. } = item.callback;
            // A thread runs one callback at a time, so anything of its own can name the instance.
            let instance = task.teb;
            let (Packet { status, context: request, count, .. }, error) = (result, Error::from(result.status).0.into());
            let arguments: &[u64] = match style {
                Style::Modern => &[instance, context, item.address, status.0.into()],
                Style::Legacy => &[context, (status == Status::TIMEOUT).into()],
                Style::Io => &[instance, context, request, error, count, item.address],
                Style::LegacyIo => &[error, count, request],
            };
            task.state::<Afterwards>().item = Some(item);
            task.call(function, arguments).await?;
            let Afterwards { actions, library, item } = std::mem::take(task.state());
            for action in actions {
                let _ = action(task);
            }
            if let Some(library) = library {
                let _ = library::free_library(task, library).await;
            }
            self.state.lock().busy -= 1;
            item.inspect(|item| item.finish(1));
        }
    }
}
