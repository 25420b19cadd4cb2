//! Signals, which Windows only simulates, and the ways of ending abnormally.

use super::errors::{EINVAL, Posix, errno, invalid};
use super::exit::exit_at_once;
use super::pure::unit::Unit;
use super::runtime::{Buffer, Crt};
use super::{CRT, INTRINSICS, UCRT, descriptor, text};
use crate::memory::{Ptr, Value, Word};
use crate::windows::api::{Family, Result, Str, Task, exports};
use crate::windows::{Thread, child};

pub const FAMILIES: [Family; 4] = [
    exports! { cdecl in CRT:
        signal = set_handler;
        raise = raise;
        abort = abort;
        _assert / _wassert = assertion_failed;
        __pxcptinfoptrs = cause_record;
        __fpecode = cause_detail;
        _set_error_mode = set_error_mode;
    },
    exports! { stdcall in CRT: _console_signal = on_console_event; },
    exports! { cdecl in UCRT: _set_abort_behavior = set_abort_behavior; },
    exports! { cdecl in INTRINSICS:
        _purecall = pure_call;
        _set_purecall_handler = set_pure_call_handler;
        _get_purecall_handler = pure_call_handler;
    },
];

const SIGINT: i32 = 2;
const SIGILL: i32 = 4;
const SIGABRT_COMPAT: i32 = 6;
const SIGFPE: i32 = 8;
const SIGSEGV: i32 = 11;
const SIGTERM: i32 = 15;
const SIGBREAK: i32 = 21;
const SIGABRT: i32 = 22;
const SIG_DFL: u64 = 0;
const SIG_IGN: u64 = 1;
/// The exit code after a signal with no handler.
const KILLED: u32 = 3;

fn index(signal: i32) -> Option<usize> {
    match signal {
        SIGABRT_COMPAT => Some(SIGABRT as usize),
        SIGINT | SIGILL | SIGFPE | SIGSEGV | SIGTERM | SIGBREAK | SIGABRT => Some(signal as usize),
        _ => None,
    }
}

fn set_handler(thread: &mut Thread, signal: i32, handler: Word) -> Result<Posix<Word>> {
    /// SIGHUP, SIGQUIT, SIGPIPE and two more that ported programs ask for: refused without the handler's fuss.
    const FROM_UNIX: [i32; 5] = [1, 3, 13, 16, 17];
    let crt = Crt::of(thread)?;
    if matches!(signal, SIGINT | SIGBREAK) && crt.settings.console_hooked.replace(1) == 0 {
        let hook = crt.export(&thread.process, "_console_signal").unwrap_or_default();
        child::set_control_handler(thread, Ptr::new(hook), true)?;
    }
    match index(signal) {
        Some(index) => Ok(Posix(Word(crt.settings.signal_handlers[index].replace(handler.0)))),
        None if FROM_UNIX.contains(&signal) => errno(EINVAL),
        None => invalid(thread, EINVAL),
    }
}

/// The handler for a signal that is being delivered, which is reset as it is taken; or `SIG_IGN`, which is 1.
pub fn take_signal_handler(thread: &mut Thread, signal: i32) -> Option<u64> {
    let slot = &Crt::of(thread).ok()?.settings.signal_handlers[index(signal)?];
    Some(if slot.get() == SIG_IGN { SIG_IGN } else { slot.replace(SIG_DFL) }).filter(|&handler| handler != SIG_DFL)
}

crate::guest_struct! {
    /// What a handler can learn about the exception behind its signal.
    struct Cause { pointers: Ptr, detail: u32 }
}

fn cause(thread: &mut Thread) -> Result<Ptr<Cause>> {
    Crt::of(thread)?.buffer(Buffer::SignalCause, Cause::size(thread.width()))
}

fn cause_record(thread: &mut Thread) -> Result<Ptr<Ptr>> {
    Ok(Cause::pointers(cause(thread)?, thread.width()))
}

fn cause_detail(thread: &mut Thread) -> Result<Ptr<u32>> {
    Ok(Cause::detail(cause(thread)?, thread.width()))
}

/// Calls the handler of a signal that an exception caused.
pub async fn call_signal_handler(task: &mut Task, handler: u64, signal: i32, detail: u32, pointers: Ptr) -> Result<()> {
    let place = cause(task)?;
    let outer = place.read(task.memory())?;
    place.write(task.memory(), Cause { pointers, detail })?;
    task.call(handler, &[signal as u64, detail.into()]).await?;
    Ok(place.write(task.memory(), outer)?)
}

/// Returns whether the signal was handled or ignored.
async fn deliver(task: &mut Task, signal: i32) -> Result<bool> {
    const FPE_EXPLICITGEN: u64 = 0x8c;
    match take_signal_handler(task, signal) {
        Some(SIG_IGN) => Ok(true),
        Some(handler) => task.call(handler, &[signal as u64, FPE_EXPLICITGEN]).await.map(|_| true),
        None => Ok(false),
    }
}

/// The runtime's console control handler. Windows does not export its own; this one is, to give it an address.
async fn on_console_event(task: &mut Task, event: u32) -> Result<bool> {
    const CTRL_C_EVENT: u32 = 0;
    deliver(task, if event == CTRL_C_EVENT { SIGINT } else { SIGBREAK }).await
}

async fn raise(task: &mut Task, signal: i32) -> Result<Posix> {
    if index(signal).is_none() {
        return invalid(task, EINVAL);
    }
    if !deliver(task, signal).await? {
        exit_at_once(task, KILLED).await?;
    }
    Ok(Posix(0))
}

pub async fn abort(task: &mut Task) -> Result<()> {
    if !Crt::of(task)?.is_ucrt {
        descriptor::report(task, "\nabnormal program termination\n")?;
    }
    deliver(task, SIGABRT).await?;
    exit_at_once(task, KILLED).await
}

/// The bits choose a message in debug builds and a report to Microsoft, so they are only remembered.
fn set_abort_behavior(thread: &mut Thread, flags: u32, mask: u32) -> Result<u32> {
    const CALL_REPORTFAULT: u32 = 2;
    let changed = &Crt::of(thread)?.settings.abort_behavior_changes;
    let before = changed.get() as u32 ^ CALL_REPORTFAULT;
    changed.replace(((before & !mask | flags & mask) ^ CALL_REPORTFAULT).into());
    Ok(before)
}

/// It chooses between stderr and a message box, and a message box is shown on stderr too.
fn set_error_mode(thread: &mut Thread, mode: u32) -> Result<Posix> {
    const REPORT: u32 = 3;
    let current = &Crt::of(thread)?.settings.error_mode;
    match mode {
        ..REPORT => Ok(Posix(current.replace(mode.into()) as i32)),
        REPORT => Ok(Posix(current.get() as i32)),
        _ => invalid(thread, EINVAL),
    }
}

async fn assertion_failed<U: Unit>(task: &mut Task, expression: Str<U>, file: Str<U>, line: u32) -> Result<()> {
    let (expression, file) = (text::read_name(task, expression)?, text::read_name(task, file)?);
    descriptor::report(task, &format!("Assertion failed: {expression}, file {file}, line {line}\n"))?;
    abort(task).await
}

fn set_pure_call_handler(thread: &mut Thread, handler: Word) -> Result<Word> {
    Ok(Word(Crt::of(thread)?.settings.pure_call_handler.replace(handler.0)))
}

fn pure_call_handler(thread: &mut Thread) -> Result<Word> {
    Ok(Word(Crt::of(thread)?.settings.pure_call_handler.get()))
}

async fn pure_call(task: &mut Task) -> Result<()> {
    if let handler @ 1.. = pure_call_handler(task)?.0 {
        task.call(handler, &[]).await?;
    }
    abort(task).await
}
