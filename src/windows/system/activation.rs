//! Activation contexts, which on Windows redirect DLLs and classes to side-by-side assemblies. There are none here, so
//! contexts are made, stacked and released, and redirect nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::guest_struct;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, KERNEL32, NTDLL, Or, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{Handle, object_types};
use crate::windows::{Thread, io};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    CreateActCtxA / CreateActCtxW = create, partial("the manifest is not read");
    ActivateActCtx = activate;
    DeactivateActCtx = deactivate;
    GetCurrentActCtx = current;
    AddRefActCtx = add_reference;
    ReleaseActCtx = release;
    FindActCtxSectionStringA / FindActCtxSectionStringW = find_redirection, partial("finds nothing");
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlActivateActivationContextEx = rtl_activate, partial("on the calling thread only");
    RtlGetActiveActivationContext = rtl_current;
    RtlReleaseActivationContext = release;
};

const KEY_NOT_FOUND: Error = Error(14007);
const INVALID_DEACTIVATION: Error = Error(14085);
const DEEPEST: usize = 1 << 16;

guest_struct! {
    /// The start of an `ACTCTX`.
    struct Request { size: u32, flags: u32, source: Ptr }
}

/// Its count of references.
struct ActivationContext(AtomicU32);

object_types!(ActivationContext);

/// A thread's active contexts. An activation's cookie is the depth that it makes.
#[derive(Default)]
struct Stack(Vec<Handle>);

fn create<C: Char>(thread: &mut Thread, request: Ptr<Request>) -> Result<Or<Handle, -1>> {
    const FROM_MODULE: u32 = 0x80;
    let request = request.read_optional(thread.memory())?.ok_or(Error::INVALID_PARAMETER)?;
    if request.flags & FROM_MODULE == 0 {
        io::metadata(&thread.process, &io::read_name(thread, Str::<C>(request.source.cast()))?)?;
    }
    thread.process.handles().insert(Arc::new(ActivationContext(1.into())), false).map(Or)
}

/// The null context is the process's own, which is not counted.
fn add_reference(thread: &mut Thread, handle: Handle) -> Result<()> {
    if let Ok(context) = thread.object::<ActivationContext>(handle) {
        context.0.fetch_add(1, Relaxed);
    }
    Ok(())
}

fn release(thread: &mut Thread, handle: Handle) -> Result<()> {
    match thread.object::<ActivationContext>(handle) {
        Ok(context) if context.0.fetch_sub(1, Relaxed) == 1 => thread.process.handles().close(handle),
        _ => Ok(()),
    }
}

fn activate(thread: &mut Thread, handle: Handle, cookie: Ptr<Word>) -> Result<Success> {
    let depth = Some(thread.state::<Stack>().0.len() + 1).filter(|&depth| depth <= DEEPEST).ok_or(Status::NO_MEMORY)?;
    cookie.write_optional(thread.memory(), Word(depth as u64))?;
    thread.state::<Stack>().0.push(handle);
    add_reference(thread, handle).map(|()| Success)
}

fn deactivate(thread: &mut Thread, _flags: u32, cookie: Word) -> Result<Success> {
    let stack = &mut thread.state::<Stack>().0;
    let kept = (cookie.0 as usize).checked_sub(1).filter(|&kept| kept < stack.len()).ok_or(INVALID_DEACTIVATION)?;
    stack.split_off(kept).into_iter().try_for_each(|handle| release(thread, handle)).map(|()| Success)
}

fn current(thread: &mut Thread, result: Ptr<Handle>) -> Result<Success> {
    let handle = thread.state::<Stack>().0.last().copied().unwrap_or_default();
    result.write(thread.memory(), handle)?;
    add_reference(thread, handle).map(|()| Success)
}

fn rtl_current(thread: &mut Thread, result: Ptr<Handle>) -> Result<Status> {
    current(thread, result).map(|_| Status::SUCCESS)
}

fn rtl_activate(thread: &mut Thread, _flags: u32, teb: Word, handle: Handle, cookie: Ptr<Word>) -> Result<Status> {
    if teb.0 != thread.teb {
        return Err(Status::NOT_SUPPORTED.into());
    }
    activate(thread, handle, cookie).map(|_| Status::SUCCESS)
}

fn find_redirection<C: Char>(_: &mut Thread, _: u32, _: Ptr, _section: u32, _name: Str<C>, _: Ptr) -> Result<Success> {
    Err(KEY_NOT_FOUND.into())
}
