//! `CreateThreadpoolWork` and its family.

use std::sync::Arc;
use std::time::Duration;

use super::{Afterwards, Callback, Item, Pool, Registry, Style, Trigger};
use crate::guest_struct;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, Result, Success, Task, exports};
use crate::windows::codes::Status;
use crate::windows::object::Handle;
use crate::windows::sync::objects::{release_semaphore, signal_any};
use crate::windows::sync::{CriticalSection, leave_critical_section, nt_deadline};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    CallbackMayRunLong = may_run_long;
    CloseThreadpool = close_pool;
    CloseThreadpoolCleanupGroup = close_group;
    CloseThreadpoolCleanupGroupMembers = close_members;
    CloseThreadpoolIo = close;
    CloseThreadpoolTimer = close;
    CloseThreadpoolWait = close;
    CloseThreadpoolWork = close;
    CreateThreadpool = create_pool;
    CreateThreadpoolCleanupGroup = create_group;
    CreateThreadpoolTimer = create;
    CreateThreadpoolWait = create;
    CreateThreadpoolWork = create;
    DisassociateCurrentThreadFromCallback = disassociate;
    FreeLibraryWhenCallbackReturns = free_afterwards;
    IsThreadpoolTimerSet = is_set;
    LeaveCriticalSectionWhenCallbackReturns = leave_afterwards;
    ReleaseMutexWhenCallbackReturns = signal_afterwards;
    ReleaseSemaphoreWhenCallbackReturns = release_afterwards;
    SetEventWhenCallbackReturns = signal_afterwards;
    SetThreadpoolThreadMaximum = set_maximum;
    SetThreadpoolThreadMinimum = set_minimum, partial("threads still start on demand");
    SetThreadpoolTimer | SetThreadpoolTimerEx = set_timer;
    SetThreadpoolWait = set_wait;
    SetThreadpoolWaitEx = set_wait_ex;
    SubmitThreadpoolWork = submit;
    TrySubmitThreadpoolCallback = submit_once;
    WaitForThreadpoolIoCallbacks = wait_for_callbacks;
    WaitForThreadpoolTimerCallbacks = wait_for_callbacks;
    WaitForThreadpoolWaitCallbacks = wait_for_callbacks;
    WaitForThreadpoolWorkCallbacks = wait_for_callbacks;
};

guest_struct! {
    /// The start of `TP_CALLBACK_ENVIRON`.
    pub(super) struct Environment { version: u32, pool: Ptr, group: Ptr, on_cancel: Word }
}

/// Its members know it by its address.
struct CleanupGroup;

pub(super) fn callback(
    thread: &Thread,
    function: Ptr,
    context: Ptr,
    environment: Ptr<Environment>,
) -> Result<Callback> {
    let environment = environment.read_optional(thread.memory())?.unwrap_or_default();
    let plain = Callback::legacy(&thread.process, function, context, environment.group);
    let pool = environment.pool.non_null().map_or(Ok(plain.pool.clone()), |key| Registry::get(&thread.process, key))?;
    Ok(Callback { style: Style::Modern, pool, on_cancel: environment.on_cancel.0, ..plain })
}

fn item(thread: &Thread, key: Ptr) -> Result<Arc<Item>> {
    Registry::get(&thread.process, key)
}

fn create(thread: &mut Thread, function: Ptr, context: Ptr, environment: Ptr<Environment>) -> Result<Ptr> {
    Ok(callback(thread, function, context, environment)?.register(&thread.process)?.0)
}

fn close(thread: &mut Thread, key: Ptr) -> Result<()> {
    Item::close(&thread.process, key).map(drop)
}

fn submit(thread: &mut Thread, key: Ptr) -> Result<()> {
    item(thread, key)?.submit(&thread.process, Status::SUCCESS)
}

fn submit_once(thread: &mut Thread, function: Ptr, context: Ptr, environment: Ptr<Environment>) -> Result<Success> {
    let item = match callback(thread, function, context, environment)? {
        callback @ Callback { group: 0, .. } => Arc::new(callback.into_item(0)),
        callback => callback.register(&thread.process)?.1,
    };
    item.submit(&thread.process, Status::SUCCESS).map(|()| Success)
}

fn set_timer(thread: &mut Thread, key: Ptr, due: Ptr<i64>, period: u32, _window: u32) -> Result<bool> {
    let repeat = (period != 0).then_some(Some(Duration::from_millis(period.into())));
    let trigger = nt_deadline(thread, due)?.map(|due| Trigger { object: None, deadline: Some(due), repeat });
    item(thread, key)?.watch(&thread.process, trigger)
}

fn is_set(thread: &mut Thread, key: Ptr) -> Result<bool> {
    Ok(item(thread, key)?.watch.lock().is_some())
}

fn set_wait(thread: &mut Thread, key: Ptr, handle: Handle, timeout: Ptr<i64>) -> Result<()> {
    set_wait_ex(thread, key, handle, timeout, Ptr::NULL).map(drop)
}

fn set_wait_ex(thread: &mut Thread, key: Ptr, handle: Handle, timeout: Ptr<i64>, _reserved: Ptr) -> Result<bool> {
    let object = (!handle.is_null()).then(|| thread.any_object(handle)).transpose()?;
    let (object, deadline) = (object.filter(|object| object.signal().is_some()), nt_deadline(thread, timeout)?);
    let trigger = object.is_some().then_some(Trigger { object, deadline, repeat: None });
    item(thread, key)?.watch(&thread.process, trigger)
}

fn wait_for_callbacks(thread: &mut Thread, key: Ptr, cancel: bool) -> Result<()> {
    let item = item(thread, key)?;
    if cancel {
        item.cancel();
    }
    item.drain(thread)
}

fn create_pool(thread: &mut Thread, _reserved: Ptr) -> Result<Ptr> {
    Ok(Registry::add(&thread.process, |_| Pool::default())?.0)
}

fn close_pool(thread: &mut Thread, key: Ptr) -> Result<()> {
    Registry::<Pool>::remove(&thread.process, key).map(drop)
}

fn set_maximum(thread: &mut Thread, key: Ptr, count: u32) -> Result<()> {
    Registry::<Pool>::get(&thread.process, key)?.state.lock().maximum = Some(count.max(1) as usize);
    Ok(())
}

fn set_minimum(thread: &mut Thread, key: Ptr, _count: u32) -> Result<Success> {
    Registry::<Pool>::get(&thread.process, key).map(|_| Success)
}

fn create_group(thread: &mut Thread) -> Result<Ptr> {
    Ok(Registry::add(&thread.process, |_| CleanupGroup)?.0)
}

fn close_group(thread: &mut Thread, key: Ptr) -> Result<()> {
    Registry::<CleanupGroup>::remove(&thread.process, key).map(drop)
}

async fn close_members(task: &mut Task, group: Ptr, cancel: bool, context: Word) -> Result<()> {
    Registry::<CleanupGroup>::get(&task.process, group)?;
    for item in Item::members_of(&task.process, group) {
        item.watch(&task.process, None)?;
        let key = Ptr::new(item.address);
        wait_for_callbacks(task, key, cancel)?;
        if cancel && item.callback.on_cancel != 0 {
            task.call(item.callback.on_cancel, &[item.callback.context, context.0]).await?;
        }
        close(task, key)?;
    }
    Ok(())
}

/// Another worker starts whenever one is needed.
fn may_run_long(_: &mut Thread, _instance: Ptr) -> Result<Success> {
    Ok(Success)
}

fn disassociate(thread: &mut Thread, _instance: Ptr) -> Result<()> {
    thread.state::<Afterwards>().item.take().inspect(|item| item.finish(1));
    Ok(())
}

fn free_afterwards(thread: &mut Thread, _instance: Ptr, library: Ptr) -> Result<()> {
    thread.state::<Afterwards>().library = Some(library);
    Ok(())
}

fn afterwards<T>(thread: &mut Thread, action: impl FnOnce(&mut Thread) -> Result<T> + 'static) -> Result<()> {
    /// Windows keeps one of each kind.
    const LIMIT: usize = 16;
    let actions = &mut thread.state::<Afterwards>().actions;
    actions.truncate(LIMIT - 1);
    actions.push(Box::new(|thread| action(thread).map(drop)));
    Ok(())
}

fn signal_afterwards(thread: &mut Thread, _instance: Ptr, handle: Handle) -> Result<()> {
    afterwards(thread, move |thread| signal_any(thread, handle))
}

fn release_afterwards(thread: &mut Thread, _instance: Ptr, handle: Handle, amount: i32) -> Result<()> {
    afterwards(thread, move |thread| release_semaphore(thread, handle, amount, Ptr::NULL))
}

fn leave_afterwards(thread: &mut Thread, _instance: Ptr, section: Ptr<CriticalSection>) -> Result<()> {
    afterwards(thread, move |thread| leave_critical_section(thread, section))
}
