//! Vectored handlers, which see every exception of the process, whatever is on the stack.

use parking_lot::Mutex;

use super::link::{Link, kind};
use super::record::{Exception, verdict};
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, Task, exports};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    AddVectoredExceptionHandler = add<false>;
    RemoveVectoredExceptionHandler = remove<false>;
    AddVectoredContinueHandler = add<true>;
    RemoveVectoredContinueHandler = remove<true>;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlAddVectoredExceptionHandler = add<false>;
    RtlRemoveVectoredExceptionHandler = remove<false>;
    RtlAddVectoredContinueHandler = add<true>;
    RtlRemoveVectoredContinueHandler = remove<true>;
};

/// Registration fails beyond this many, as it would on Windows for lack of memory.
const MAX_HANDLERS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Before the stack frames.
    Exception,
    /// After them.
    Continue,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Handler {
    stage: Stage,
    function: u64,
    handle: Word,
}

#[derive(Default)]
struct Handlers {
    in_order: Vec<Handler>,
    registered: u32,
}

fn handlers(thread: &Thread) -> &Mutex<Handlers> {
    thread.process.state()
}

const fn stage(continuing: bool) -> Stage {
    if continuing { Stage::Continue } else { Stage::Exception }
}

/// Calls one stage's handlers until one asks to continue execution, and returns whether one did.
pub async fn call(task: &mut Task, stage: Stage, pointers: Ptr<Exception>) -> Result<bool> {
    let context = pointers.read(task.memory())?.context;
    let listed = handlers(task).lock().in_order.clone();
    for handler in listed.iter().filter(|handler| handler.stage == stage) {
        // An earlier handler may have removed this one.
        if !handlers(task).lock().in_order.contains(handler) {
            continue;
        }
        let answer = Link::new(kind::PLAIN, 0, context).call(task, handler.function, &[pointers.address()]).await?;
        if answer as i32 == verdict::CONTINUE_EXECUTION {
            return Ok(true);
        }
    }
    Ok(false)
}

fn add<const CONTINUE: bool>(thread: &mut Thread, first: bool, function: Ptr) -> Result<Word> {
    let mut handlers = handlers(thread).lock();
    if handlers.in_order.len() >= MAX_HANDLERS {
        return Ok(Word(0));
    }
    handlers.registered = handlers.registered.checked_add(1).unwrap_or(1);
    let handle = Word(handlers.registered.into());
    let place = if first { 0 } else { handlers.in_order.len() };
    handlers.in_order.insert(place, Handler { stage: stage(CONTINUE), function: function.address(), handle });
    Ok(handle)
}

fn remove<const CONTINUE: bool>(thread: &mut Thread, handle: Word) -> Result<bool> {
    let list = &mut handlers(thread).lock().in_order;
    let place = list.iter().position(|handler| handler.handle == handle && handler.stage == stage(CONTINUE));
    Ok(place.map(|place| list.remove(place)).is_some())
}
