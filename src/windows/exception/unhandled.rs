//! What becomes of an exception that no frame takes: the process's filter, the C runtime's signals, a crash.

use std::sync::atomic::{AtomicU64, Ordering};

use super::link::{Link, kind};
use super::record::{Exception, Record, code, describe, verdict};
use super::{Context, cxx};
use crate::cpu::{Cpu, Fault};
use crate::machine::{Crash, Stop};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Failure, Family, KERNEL32, Result, Task, exports};
use crate::windows::crt;

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    SetUnhandledExceptionFilter = set_filter;
    UnhandledExceptionFilter = unhandled_exception_filter, partial("ends the process where Windows would show a report");
    RaiseFailFastException = fail_fast;
};

pub const RUNTIME: Family = exports! { cdecl in crt::CRT:
    _XcptFilter = signal_filter<true>;
    _seh_filter_exe = signal_filter<false>;
    _seh_filter_dll = cxx_filter<false>;
    __CppXcptFilter = cxx_filter<true>;
    __report_gsfailure = report_overrun;
};

const SIGILL: i32 = 4;
const SIGFPE: i32 = 8;
const SIGSEGV: i32 = 11;
const SIG_IGN: u64 = 1;

/// The process's top-level filter, or 0.
#[derive(Default)]
struct Filter(AtomicU64);

/// Ends the process because of an exception that happened in the state `cpu`.
pub fn crash(thread: &Thread, cpu: Cpu, record: &Record, fault: Option<Fault>) -> Failure {
    let (name, signal) = describe(record.code);
    let detail = match (record.code, record.parameter(0)) {
        (code::STACK_BUFFER_OVERRUN, Some(reason)) => format!(" with reason {}", reason as u32),
        _ => cxx::thrown_type(thread.memory(), record).map(|name| format!(" of type {name}")).unwrap_or_default(),
    };
    let crash = Crash::new(thread, format!("{name}{detail} ({:#010x})", record.code), fault, signal);
    Stop::from(Crash { cpu, windows_code: Some(record.code), ..crash }).into()
}

/// As [`crash`], for an error in exception handling itself.
pub fn abandon(thread: &Thread, code: u32) -> Failure {
    crash(thread, thread.cpu.clone(), &Record::new(code, 0, thread.cpu.rip, &[]), None)
}

fn crash_in_context(thread: &Thread, record: &Record, context: Ptr<Context>) -> Failure {
    let mut cpu = thread.cpu.clone();
    match context.non_null().map(|context| Context::load(context, thread.memory(), &mut cpu)) {
        Some(Err(fault)) => fault.into(),
        _ => crash(thread, cpu, record, super::trap::page_fault_of(thread.memory(), record)),
    }
}

/// The verdict of the top-level filter.
pub async fn call_filter(task: &mut Task, pointers: Ptr<Exception>) -> Result<i32> {
    let filter = task.process.state::<Filter>().0.load(Ordering::Relaxed);
    if filter == 0 {
        return Ok(verdict::CONTINUE_SEARCH);
    }
    let context = pointers.read(task.memory())?.context;
    Ok(Link::new(kind::TOP_FILTER, 0, context).call(task, filter, &[pointers.address()]).await? as i32)
}

fn report_overrun(thread: &mut Thread) -> Result<()> {
    Err(abandon(thread, code::STACK_BUFFER_OVERRUN))
}

fn set_filter(thread: &mut Thread, filter: Ptr) -> Result<Ptr> {
    Ok(Ptr::new(thread.process.state::<Filter>().0.swap(filter.address(), Ordering::Relaxed)))
}

async fn unhandled_exception_filter(task: &mut Task, pointers: Ptr<Exception>) -> Result<i32> {
    match call_filter(task, pointers).await? {
        verdict::CONTINUE_SEARCH => {
            let exception = pointers.read(task.memory())?;
            Err(crash_in_context(task, &exception.record.read(task.memory())?, exception.context))
        }
        verdict => Ok(verdict),
    }
}

fn fail_fast(thread: &mut Thread, record: Ptr<Record>, context: Ptr<Context>, _flags: u32) -> Result<()> {
    let record = record.read_optional(thread.memory())?;
    Err(crash_in_context(thread, &record.unwrap_or_else(|| Record::new(code::FAIL_FAST, 0, 0, &[])), context))
}

/// The C signal for an exception, with the `_FPE_*` value that a `SIGFPE` handler gets too.
fn signal_for(code: u32) -> Option<(i32, u32)> {
    Some(match code {
        code::ACCESS_VIOLATION => (SIGSEGV, 0),
        code::ILLEGAL_INSTRUCTION | code::PRIVILEGED_INSTRUCTION => (SIGILL, 0),
        code::FLOAT_INVALID_OPERATION => (SIGFPE, 0x81),
        code::FLOAT_DENORMAL_OPERAND => (SIGFPE, 0x82),
        code::FLOAT_DIVIDE_BY_ZERO => (SIGFPE, 0x83),
        code::FLOAT_OVERFLOW => (SIGFPE, 0x84),
        code::FLOAT_UNDERFLOW => (SIGFPE, 0x85),
        code::FLOAT_INEXACT_RESULT => (SIGFPE, 0x86),
        code::FLOAT_STACK_CHECK => (SIGFPE, 0x8a),
        code::FLOAT_MULTIPLE_TRAPS => (SIGFPE, 0x8d),
        _ => return None,
    })
}

/// The filter that start-up code puts around `main`. Without a signal handler, msvcrt's goes straight to the
/// top-level filter.
async fn signal_filter<const MSVCRT: bool>(task: &mut Task, code: u32, pointers: Ptr<Exception>) -> Result<i32> {
    let handler =
        signal_for(code).and_then(|(signal, detail)| Some((crt::take_signal_handler(task, signal)?, signal, detail)));
    match handler {
        None if MSVCRT => return unhandled_exception_filter(task, pointers).await,
        None => return Ok(verdict::CONTINUE_SEARCH),
        Some((SIG_IGN, ..)) => {}
        Some((handler, signal, detail)) => {
            crt::call_signal_handler(task, handler, signal, detail, pointers.cast()).await?
        }
    }
    Ok(verdict::CONTINUE_EXECUTION)
}

/// The filter around a DLL's initializers, which looks at C++ exceptions only.
async fn cxx_filter<const MSVCRT: bool>(task: &mut Task, code: u32, pointers: Ptr<Exception>) -> Result<i32> {
    if code == code::CXX { signal_filter::<MSVCRT>(task, code, pointers).await } else { Ok(verdict::CONTINUE_SEARCH) }
}
