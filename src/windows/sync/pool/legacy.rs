//! `QueueUserWorkItem`, registered waits and timer queues.

use std::sync::Arc;
use std::time::Duration;

use super::{Callback, Item, Registry, Trigger};
use crate::memory::Ptr;
use crate::windows::api::{Family, KERNEL32, Result, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::Handle;
use crate::windows::sync::{Event, INFINITE, deadline};
use crate::windows::{Thread, thread};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    ChangeTimerQueueTimer = change_timer;
    CreateTimerQueue = create_queue;
    CreateTimerQueueTimer = create_timer;
    DeleteTimerQueue = delete_queue;
    DeleteTimerQueueEx = delete_queue_ex;
    DeleteTimerQueueTimer = delete_timer;
    QueueUserWorkItem = queue_work;
    RegisterWaitForSingleObject = register_wait;
    UnregisterWait = unregister_wait;
    UnregisterWaitEx = unregister_wait_ex;
};

const WT_EXECUTEONLYONCE: u32 = 8;

/// Its timers know it by its address.
struct TimerQueue;

fn queue_work(thread: &mut Thread, function: Ptr, context: Ptr, _flags: u32) -> Result<Success> {
    let item = Arc::new(Callback::legacy(&thread.process, function, context, Ptr::NULL).into_item(0));
    item.submit(&thread.process, Status::SUCCESS).map(|()| Success)
}

/// The callback may use the key, so that is stored first.
fn start(thread: &Thread, key: Ptr<Ptr>, callback: Callback, trigger: Trigger) -> Result<Success> {
    let (address, item) = callback.register(&thread.process)?;
    key.write(thread.memory(), address)?;
    item.watch(&thread.process, Some(trigger)).map(|_| Success)
}

/// Closes items. `completion` is an event to set when their calls have ended, null for none, or invalid to wait here.
fn retire(thread: &mut Thread, keys: &[Ptr], completion: Handle) -> Result<Success> {
    let items = keys.iter().map(|&key| Item::close(&thread.process, key)).collect::<Result<Vec<_>>>()?;
    if completion == Handle::INVALID {
        return items.iter().try_for_each(|item| item.drain(thread)).map(|()| Success);
    }
    let idle = items.iter().all(|item| item.is_idle());
    if !completion.is_null() {
        let event = thread.object::<Event>(completion)?;
        if idle {
            event.signal.set();
        } else {
            thread::spawn_with(&thread.process, 0, false, async move |task| {
                items.iter().try_for_each(|item| item.drain(task))?;
                Ok(event.signal.set().into())
            })?;
        }
    }
    Ok(idle.then_some(Success).ok_or(Error::IO_PENDING)?)
}

fn register_wait(
    thread: &mut Thread,
    key: Ptr<Ptr>,
    handle: Handle,
    function: Ptr,
    context: Ptr,
    milliseconds: u32,
    flags: u32,
) -> Result<Success> {
    let object = thread.any_object(handle)?;
    object.signal().ok_or(Status::OBJECT_TYPE_MISMATCH)?;
    let timeout = (milliseconds != INFINITE).then(|| Duration::from_millis(milliseconds.max(1).into()));
    let repeat = (flags & WT_EXECUTEONLYONCE == 0).then_some(timeout);
    let trigger = Trigger { object: Some(object), deadline: deadline(thread, milliseconds), repeat };
    start(thread, key, Callback::legacy(&thread.process, function, context, Ptr::NULL), trigger)
}

fn unregister_wait(thread: &mut Thread, key: Ptr) -> Result<Success> {
    retire(thread, &[key], Handle::NULL)
}

fn unregister_wait_ex(thread: &mut Thread, key: Ptr, completion: Handle) -> Result<Success> {
    retire(thread, &[key], completion)
}

fn create_queue(thread: &mut Thread) -> Result<Ptr> {
    Ok(Registry::add(&thread.process, |_| TimerQueue)?.0)
}

fn delete_queue(thread: &mut Thread, queue: Ptr) -> Result<Success> {
    delete_queue_ex(thread, queue, Handle::NULL)
}

fn delete_queue_ex(thread: &mut Thread, queue: Ptr, completion: Handle) -> Result<Success> {
    let timers: Vec<Ptr> = Item::members_of(&thread.process, queue).iter().map(|item| Ptr::new(item.address)).collect();
    Registry::<TimerQueue>::remove(&thread.process, queue)?;
    retire(thread, &timers, completion)
}

fn schedule(thread: &Thread, due: u32, period: u32) -> Trigger {
    let repeat = (period != 0).then_some(Some(Duration::from_millis(period.into())));
    Trigger { object: None, deadline: deadline(thread, due), repeat }
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn create_timer(
    thread: &mut Thread,
    key: Ptr<Ptr>,
    queue: Ptr,
    function: Ptr,
    context: Ptr,
    due: u32,
    period: u32,
    _flags: u32,
) -> Result<Success> {
    start(thread, key, Callback::legacy(&thread.process, function, context, queue), schedule(thread, due, period))
}

fn change_timer(thread: &mut Thread, _queue: Ptr, key: Ptr, due: u32, period: u32) -> Result<Success> {
    let timer = Registry::<Item>::get(&thread.process, key)?;
    timer.watch(&thread.process, Some(schedule(thread, due, period))).map(|_| Success)
}

fn delete_timer(thread: &mut Thread, _queue: Ptr, key: Ptr, completion: Handle) -> Result<Success> {
    retire(thread, &[key], completion)
}
