//! Error modes, pointer encoding, debugging output and other small things.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::loader::pe::layout::Teb;
use crate::machine::Stop;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::object::Handle;
use crate::windows::thread::ProcessObject;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    AppPolicyGetProcessTerminationMethod = desktop_policy<0>;
    AppPolicyGetShowDeveloperDiagnostic = desktop_policy<1>;
    AppPolicyGetThreadInitializationType = desktop_policy<0>;
    AppPolicyGetWindowingModel = desktop_policy<2>;
    Beep = beep, partial("makes no sound");
    CheckRemoteDebuggerPresent = check_remote_debugger;
    DecodePointer = scramble;
    DecodeSystemPointer = scramble;
    EncodePointer = scramble;
    EncodeSystemPointer = scramble;
    FlushProcessWriteBuffers = flush_write_buffers;
    GetCurrentPackageFullName = no_package;
    GetCurrentPackageId = no_package;
    GetErrorMode = get_error_mode;
    GetThreadErrorMode = get_thread_error_mode;
    IsDebuggerPresent = is_debugger_present;
    MulDiv = multiply_and_divide;
    OutputDebugStringA / OutputDebugStringW = output_debug_string;
    SetErrorMode = set_error_mode;
    SetThreadErrorMode = set_thread_error_mode;
    SetThreadExecutionState = set_execution_state, partial("does not keep the host awake");
    WerGetFlags = get_report_flags;
    WerSetFlags = set_report_flags;
};

/// These only decide which dialogs Windows shows, and there are none here.
#[derive(Default)]
struct Modes {
    error: AtomicU32,
    report: AtomicU32,
}

fn get_error_mode(thread: &mut Thread) -> Result<u32> {
    Ok(thread.process.state::<Modes>().error.load(Ordering::Relaxed))
}

fn set_error_mode(thread: &mut Thread, mode: u32) -> Result<u32> {
    Ok(thread.process.state::<Modes>().error.swap(mode, Ordering::Relaxed))
}

fn thread_mode(thread: &Thread) -> Ptr<u32> {
    Teb::hard_error_mode(Ptr::new(thread.teb), thread.width())
}

fn get_thread_error_mode(thread: &mut Thread) -> Result<u32> {
    Ok(thread_mode(thread).read(thread.memory())?)
}

fn set_thread_error_mode(thread: &mut Thread, mode: u32, before: Ptr<u32>) -> Result<Success> {
    const THREAD_MODES: u32 = 0x8003;
    if mode & !THREAD_MODES != 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let old = get_thread_error_mode(thread)?;
    before.write_optional(thread.memory(), old)?;
    Ok(thread_mode(thread).write(thread.memory(), mode).map(|()| Success)?)
}

fn get_report_flags(thread: &mut Thread, _process: Handle, flags: Ptr<u32>) -> Result<Error> {
    flags.write(thread.memory(), thread.process.state::<Modes>().report.load(Ordering::Relaxed))?;
    Ok(Error::SUCCESS)
}

fn set_report_flags(thread: &mut Thread, flags: u32) -> Result<Error> {
    thread.process.state::<Modes>().report.store(flags, Ordering::Relaxed);
    Ok(Error::SUCCESS)
}

/// Its own inverse. The key is fixed, so that runs are repeatable.
fn scramble(_: &mut Thread, pointer: Word) -> Result<Word> {
    const KEY: u64 = 0x5bd1_e995;
    Ok(Word(pointer.0 ^ KEY))
}

/// premain's own debugger works outside the guest, which cannot see it.
fn is_debugger_present(_: &mut Thread) -> Result<bool> {
    Ok(false)
}

fn check_remote_debugger(thread: &mut Thread, process: Handle, present: Ptr<u32>) -> Result<Success> {
    thread.object::<ProcessObject>(process)?;
    Ok(present.write(thread.memory(), 0).map(|()| Success)?)
}

fn output_debug_string<C: Char>(thread: &mut Thread, text: Str<C>) -> Result<()> {
    log::debug!("the guest's debugging output: {:?}", text.string(thread));
    Ok(())
}

/// The answer that a program which is not packaged gets.
fn desktop_policy<const POLICY: u32>(thread: &mut Thread, _token: Handle, policy: Ptr<u32>) -> Result<Error> {
    policy.write(thread.memory(), POLICY)?;
    Ok(Error::SUCCESS)
}

fn no_package(_: &mut Thread, _size: Ptr, _buffer: Ptr) -> Result<Error> {
    const APPMODEL_ERROR_NO_PACKAGE: Error = Error(15700);
    Ok(APPMODEL_ERROR_NO_PACKAGE)
}

fn beep(_: &mut Thread, _frequency: u32, _milliseconds: u32) -> Result<Success> {
    Ok(Success)
}

fn set_execution_state(_: &mut Thread, _state: u32) -> Result<u32> {
    const ES_CONTINUOUS: u32 = 0x8000_0000;
    Ok(ES_CONTINUOUS)
}

fn flush_write_buffers(_: &mut Thread) -> Result<()> {
    use rustix::thread::{MembarrierCommand, membarrier};
    let flushed =
        membarrier(MembarrierCommand::RegisterPrivateExpedited).and(membarrier(MembarrierCommand::PrivateExpedited));
    flushed.map_err(|error| Stop::Host(format!("the host has no process-wide memory barrier: {error}")).into())
}

/// Rounds half away from zero, and gives -1 where there is no result.
fn multiply_and_divide(_: &mut Thread, number: i32, numerator: i32, denominator: i32) -> Result<i32> {
    let (product, denominator) = (i64::from(number) * i64::from(numerator), i64::from(denominator));
    let rounded = product + product.signum() * (denominator.abs() / 2);
    Ok(rounded.checked_div(denominator).and_then(|quotient| quotient.try_into().ok()).unwrap_or(-1))
}
