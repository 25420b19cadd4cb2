//! The exception that a thread is handling, the objects that its catch blocks hold, and `terminate`.

use super::super::VCRUNTIME;
use super::super::record::Exception;
use super::thrown::destroy_exception;
use crate::guest_struct;
use crate::loader::pe::layout::Teb;
use crate::memory::{PageFault, Ptr, Width, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Task, exports};
use crate::windows::crt;

pub const STATE: Family = exports! { cdecl in VCRUNTIME:
    __current_exception = current_record;
    __current_exception_context = current_context;
    __processing_throw = unwind_depth_address;
    __uncaught_exception = is_unwinding;
    __uncaught_exceptions = unwind_depth;
    __DestructExceptionObject = destroy_exception;
    _CreateFrameInfo = hold;
    _FindAndUnlinkFrame = release;
    _IsExceptionObjectToBeDestroyed = is_unheld;
    _set_se_translator = set_translator, partial("if no catch takes the translation, outer frames see it too");
    "?_set_se_translator@@YAP6AXIPAU_EXCEPTION_POINTERS@@@ZP6AXI0@Z@Z" = set_translator, only(Width::Bits32);
    "?_set_se_translator@@YAP6AXIPEAU_EXCEPTION_POINTERS@@@ZP6AXI0@Z@Z" = set_translator, only(Width::Bits64);
};

pub const TERMINATION: Family = exports! { cdecl in VCRUNTIME:
    terminate = terminate;
    __std_terminate = terminate;
    "?terminate@@YAXXZ" = terminate;
    set_terminate = set_terminate;
    "?set_terminate@@YAP6AXXZP6AXXZ@Z" = set_terminate;
    _get_terminate = get_terminate;
    unexpected = unexpected;
    "?unexpected@@YAXXZ" = unexpected;
    set_unexpected = set_unexpected;
    "?set_unexpected@@YAP6AXXZP6AXXZ@Z" = set_unexpected;
    _get_unexpected = get_unexpected;
};

guest_struct! {
    /// A thread's part of the runtime. The C++ library reads and writes it, so it is in guest memory.
    pub struct Current {
        /// That of the innermost catch block.
        pub exception: Exception,
        /// How many unwinds are calling destructors.
        pub unwinds: i32,
        pub holders: Ptr<Holder>,
        pub translator: Ptr,
        pub on_terminate: Ptr,
        pub on_unexpected: Ptr,
    }

    /// `FRAMEINFO`: keeps a thrown object alive while a catch block runs.
    pub struct Holder {
        pub object: Word,
        pub next: Ptr<Holder>,
    }
}

impl Current {
    fn address(thread: &Thread) -> Ptr<Self> {
        Teb::system_reserved(Ptr::new(thread.teb), thread.width()).cast()
    }

    pub fn read(thread: &Thread) -> Result<Self, PageFault> {
        Self::address(thread).read(thread.memory())
    }

    pub fn update<T>(thread: &Thread, change: impl FnOnce(&mut Self) -> T) -> Result<T, PageFault> {
        let mut current = Self::read(thread)?;
        let result = change(&mut current);
        Self::address(thread).write(thread.memory(), current).map(|()| result)
    }
}

pub fn hold(thread: &mut Thread, holder: Ptr<Holder>, object: Word) -> Result<Ptr<Holder>> {
    let next = Current::update(thread, |current| std::mem::replace(&mut current.holders, holder))?;
    holder.write(thread.memory(), Holder { object, next })?;
    Ok(holder)
}

/// Newer holders go too: a jump has left their catch blocks.
pub fn release(thread: &mut Thread, holder: Ptr<Holder>) -> Result<()> {
    let next = holder.read(thread.memory())?.next;
    Ok(Current::update(thread, |current| current.holders = next)?)
}

pub fn is_unheld(thread: &mut Thread, object: Word) -> Result<bool> {
    let mut next = Current::read(thread)?.holders;
    while let Some(holder) = next.read_optional(thread.memory())? {
        thread.machine.check_running()?;
        if holder.object == object {
            return Ok(false);
        }
        next = holder.next;
    }
    Ok(true)
}

fn current_record(thread: &mut Thread) -> Result<Ptr> {
    Ok(Exception::record(Current::exception(Current::address(thread), thread.width()), thread.width()).cast())
}

fn current_context(thread: &mut Thread) -> Result<Ptr> {
    Ok(Exception::context(Current::exception(Current::address(thread), thread.width()), thread.width()).cast())
}

fn unwind_depth_address(thread: &mut Thread) -> Result<Ptr<i32>> {
    Ok(Current::unwinds(Current::address(thread), thread.width()))
}

fn unwind_depth(thread: &mut Thread) -> Result<i32> {
    Ok(Current::read(thread)?.unwinds)
}

fn is_unwinding(thread: &mut Thread) -> Result<bool> {
    Ok(unwind_depth(thread)? != 0)
}

fn set_translator(thread: &mut Thread, translator: Ptr) -> Result<Ptr> {
    Ok(Current::update(thread, |current| std::mem::replace(&mut current.translator, translator))?)
}

fn set_terminate(thread: &mut Thread, handler: Ptr) -> Result<Ptr> {
    Ok(Current::update(thread, |current| std::mem::replace(&mut current.on_terminate, handler))?)
}

fn set_unexpected(thread: &mut Thread, handler: Ptr) -> Result<Ptr> {
    Ok(Current::update(thread, |current| std::mem::replace(&mut current.on_unexpected, handler))?)
}

fn get_terminate(thread: &mut Thread) -> Result<Ptr> {
    Ok(Current::read(thread)?.on_terminate)
}

fn get_unexpected(thread: &mut Thread) -> Result<Ptr> {
    Ok(Current::read(thread)?.on_unexpected)
}

pub async fn terminate(task: &mut Task) -> Result<()> {
    // Taken, so that a handler that throws is not called again.
    if let Some(handler) = set_terminate(task, Ptr::NULL)?.non_null() {
        task.call(handler.address(), &[]).await?;
    }
    crt::abort(task).await
}

/// Terminates because of `exception`, which the handler can then ask for.
pub async fn terminate_with(task: &mut Task, exception: Exception) -> Result<()> {
    Current::update(task, |current| current.exception = exception)?;
    terminate(task).await
}

async fn unexpected(task: &mut Task) -> Result<()> {
    if let Some(handler) = get_unexpected(task)?.non_null() {
        task.call(handler.address(), &[]).await?;
    }
    terminate(task).await
}
