//! `errno`: how functions report it, what Windows errors become, its messages, and the invalid-parameter handler.

use super::exposed::PerThread;
use super::pure::unit::{Unit, units};
use super::runtime::{Buffer, Crt};
use super::text::{self, Capacity};
use super::{CRT, MSVCRT, UCRT, allocator, descriptor};
use crate::cpu::Cpu;
use crate::machine::{Crash, Stop};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Failure, Family, Result, Return, Str, Task, exports};
use crate::windows::codes::Error;

pub const ENOENT: i32 = 2;
pub const E2BIG: i32 = 7;
pub const ENOEXEC: i32 = 8;
pub const EBADF: i32 = 9;
pub const ECHILD: i32 = 10;
pub const EAGAIN: i32 = 11;
pub const ENOMEM: i32 = 12;
pub const EACCES: i32 = 13;
pub const EEXIST: i32 = 17;
pub const EXDEV: i32 = 18;
pub const EINVAL: i32 = 22;
pub const EMFILE: i32 = 24;
pub const ENOSPC: i32 = 28;
pub const EPIPE: i32 = 32;
pub const EDOM: i32 = 33;
pub const ERANGE: i32 = 34;
pub const ENOTEMPTY: i32 = 41;
pub const EILSEQ: i32 = 42;
/// Not an error: a `_s` function was allowed to truncate, and did.
pub const STRUNCATE: i32 = 80;

const UNKNOWN: &str = "Unknown error";

pub const MESSAGES: [&str; 44] = [
    "No error",
    "Operation not permitted",
    "No such file or directory",
    "No such process",
    "Interrupted function call",
    "Input/output error",
    "No such device or address",
    "Arg list too long",
    "Exec format error",
    "Bad file descriptor",
    "No child processes",
    "Resource temporarily unavailable",
    "Not enough space",
    "Permission denied",
    "Bad address",
    UNKNOWN,
    "Resource device",
    "File exists",
    "Improper link",
    "No such device",
    "Not a directory",
    "Is a directory",
    "Invalid argument",
    "Too many open files in system",
    "Too many open files",
    "Inappropriate I/O control operation",
    UNKNOWN,
    "File too large",
    "No space left on device",
    "Invalid seek",
    "Read-only file system",
    "Too many links",
    "Broken pipe",
    "Domain error",
    "Result too large",
    UNKNOWN,
    "Resource deadlock avoided",
    UNKNOWN,
    "Filename too long",
    "No locks available",
    "Function not implemented",
    "Directory not empty",
    "Illegal byte sequence",
    UNKNOWN,
];

pub const FAMILIES: [Family; 3] = [
    exports! { cdecl in CRT:
        _errno = address<0>;
        __doserrno = address<1>;
        _get_errno = get<0>;
        _get_doserrno = get<1>;
        _set_errno = set<0>;
        _set_doserrno = set<1>;
        strerror / _wcserror = describe;
        strerror_s / _wcserror_s = describe_into;
        _strerror / __wcserror = describe_latest;
        _strerror_s / __wcserror_s = describe_latest_into;
        perror / _wperror = print_latest;
    },
    exports! { cdecl in MSVCRT: _invalid_parameter = call_handler_and_stop; },
    exports! { cdecl in UCRT:
        __sys_errlist = message_list;
        _set_invalid_parameter_handler = set_handler;
        _get_invalid_parameter_handler = get_handler;
        _set_thread_local_invalid_parameter_handler = set_thread_handler;
        _get_thread_local_invalid_parameter_handler = get_thread_handler;
        _invalid_parameter_noinfo = call_handler;
        _invalid_parameter_noinfo_noreturn = call_handler_and_stop;
        _invoke_watson = stop;
    },
];

/// The Windows error behind a failure, if there is one.
pub fn windows_error(failure: &Failure) -> Option<Error> {
    match *failure {
        Failure::Error(error) => Some(error),
        Failure::Status(status) => Some(status.into()),
        _ => None,
    }
}

fn from_windows(error: Error) -> i32 {
    match error.0 {
        2 | 3 | 15 | 18 | 53 | 67 | 161 | 206 => ENOENT,
        4 => EMFILE,
        5 | 16 | 19..=36 | 65 | 82 | 83 | 108 | 132 | 158 | 167 => EACCES,
        6 | 114 | 130 => EBADF,
        7..=9 | 14 | 1816 => ENOMEM,
        10 => E2BIG,
        11 | 188..=202 => ENOEXEC,
        17 => EXDEV,
        80 | 183 => EEXIST,
        89 | 164 | 215 => EAGAIN,
        109 => EPIPE,
        112 => ENOSPC,
        128 | 129 => ECHILD,
        145 => ENOTEMPTY,
        1113 => EILSEQ,
        _ => EINVAL,
    }
}

pub fn errno<T>(code: i32) -> Result<T> {
    Err(Failure::Errno(code))
}

pub fn set_errno(thread: &mut Thread, code: i32) -> Result<()> {
    set::<0>(thread, code).map(drop)
}

/// Stores an error that the guest sees in `errno`, and returns it. Any other failure passes through.
pub fn record(thread: &mut Thread, failure: Failure) -> Result<i32> {
    let code = match (windows_error(&failure), failure) {
        (_, Failure::Errno(code)) => code,
        (Some(error), _) => {
            thread.set_last_error(error)?;
            set::<1>(thread, error.0 as i32)?;
            from_windows(error)
        }
        (_, other) => return Err(other),
    };
    set_errno(thread, code).map(|()| code)
}

/// Forgets an error that the guest would see. Any other failure passes through.
pub fn attempt<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Failure::Errno(_) | Failure::Error(_) | Failure::Status(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// Fails with `code` because of a parameter that Microsoft's runtime validates.
///
/// The UCRT also calls the invalid-parameter handler. Rather than make every function asynchronous for that, the
/// failing one returns through `_invalid_parameter_noinfo`, which keeps the result registers.
pub fn invalid<T>(thread: &mut Thread, code: i32) -> Result<T> {
    if let Some(handler) = Crt::of(thread)?.export(&thread.process, "_invalid_parameter_noinfo") {
        thread.cpu.rip = handler;
    }
    errno(code)
}

/// Fails with `EINVAL`, as an invalid parameter, unless the condition holds.
#[inline]
pub fn require(thread: &mut Thread, condition: bool) -> Result<()> {
    if condition { Ok(()) } else { invalid(thread, EINVAL) }
}

/// The result of a function that fails with -1, or with `FAILED`, and the reason in `errno`.
pub struct Posix<T = i32, const FAILED: i64 = -1>(pub T);

pub type Nullable<T = u8> = Posix<Ptr<T>, 0>;

impl<T: Return, const FAILED: i64> Return for Posix<T, FAILED> {
    #[inline]
    fn put(self, cpu: &mut Cpu) {
        self.0.put(cpu);
    }

    fn describe(&self) -> String {
        self.0.describe()
    }

    fn fail(thread: &mut Thread, failure: Failure) -> Result<()> {
        record(thread, failure).map(|_| FAILED.put(&mut thread.cpu))
    }
}

/// An `errno_t`: the function returns its error as well as storing it.
pub struct Code(pub i32);

pub const DONE: Result<Code> = Ok(Code(0));

impl Return for Code {
    fn put(self, cpu: &mut Cpu) {
        self.0.put(cpu);
    }

    fn describe(&self) -> String {
        self.0.describe()
    }

    fn fail(thread: &mut Thread, failure: Failure) -> Result<()> {
        record(thread, failure).map(|code| code.put(&mut thread.cpu))
    }
}

fn address<const INDEX: u64>(thread: &mut Thread) -> Result<Ptr<i32>> {
    Ok(PerThread::errors(Crt::of(thread)?.per_thread(thread), thread.width()).byte_add(4 * INDEX).cast())
}

fn get<const INDEX: u64>(thread: &mut Thread, out: Ptr<i32>) -> Result<Code> {
    require(thread, !out.is_null())?;
    let code = address::<INDEX>(thread)?.read(thread.memory())?;
    out.write(thread.memory(), code)?;
    DONE
}

fn set<const INDEX: u64>(thread: &mut Thread, code: i32) -> Result<Code> {
    address::<INDEX>(thread)?.write(thread.memory(), code)?;
    DONE
}

fn message<U: Unit>(code: i32) -> Vec<U> {
    units(MESSAGES.get(code as usize).unwrap_or(&UNKNOWN))
}

fn describe<U: Unit>(thread: &mut Thread, code: i32) -> Result<Ptr<U>> {
    text::in_buffer(thread, Buffer::ErrorText, &message(code))
}

fn describe_into<U: Unit>(thread: &mut Thread, buffer: Ptr<U>, capacity: Capacity, code: i32) -> Result<Code> {
    require(thread, !buffer.is_null() && capacity.0 > 0)?;
    let message = message(code);
    text::write(thread.memory(), buffer, &message[..(capacity.0 - 1).min(message.len() as u64) as usize])?;
    DONE
}

fn latest_line<U: Unit>(thread: &mut Thread, prefix: Str<U>) -> Result<Vec<U>> {
    let mut line = text::read_optional(thread.memory(), prefix)?;
    if !line.is_empty() {
        line.extend(units::<U>(": "));
    }
    line.extend(message::<U>(address::<0>(thread)?.read(thread.memory())?));
    line.push(b'\n'.into());
    Ok(line)
}

fn describe_latest<U: Unit>(thread: &mut Thread, prefix: Str<U>) -> Result<Ptr<U>> {
    let line = latest_line(thread, prefix)?;
    text::in_buffer(thread, Buffer::ErrorText, &line)
}

fn describe_latest_into<U: Unit>(thread: &mut Thread, to: Ptr<U>, capacity: Capacity, prefix: Str<U>) -> Result<Code> {
    latest_line(thread, prefix).and_then(|line| text::write_checked(thread, to, capacity, &line)).and(DONE)
}

fn print_latest<U: Unit>(thread: &mut Thread, prefix: Str<U>) -> Result<()> {
    let line = latest_line(thread, prefix)?;
    let line = text::decode_name(thread, &line)?;
    descriptor::report(thread, &line)
}

/// Fills `_sys_errlist`.
pub fn publish_messages(thread: &Thread, crt: &Crt) -> Result<()> {
    let mut next = allocator::duplicate(thread, MESSAGES.join("\0").as_bytes())?;
    for (index, message) in (0..).zip(MESSAGES) {
        crt.variables.error_texts.at(index, thread.width()).write(thread.memory(), next)?;
        next = next.byte_add(message.len() as u64 + 1);
    }
    Ok(())
}

fn message_list(thread: &mut Thread) -> Result<Ptr<Ptr>> {
    let crt = Crt::of(thread)?;
    if crt.variables.error_texts.read(thread.memory())?.is_null() {
        publish_messages(thread, &crt)?;
    }
    Ok(crt.variables.error_texts)
}

fn set_handler(thread: &mut Thread, handler: Ptr) -> Result<Ptr> {
    Ok(Ptr::new(Crt::of(thread)?.settings.invalid_parameter_handler.replace(handler.address())))
}

fn get_handler(thread: &mut Thread) -> Result<Ptr> {
    Ok(Ptr::new(Crt::of(thread)?.settings.invalid_parameter_handler.get()))
}

fn set_thread_handler(thread: &mut Thread, handler: Ptr) -> Result<Ptr> {
    Ok(Ptr::new(Crt::of(thread)?.invalid_parameter_handler.replace(handler.address())))
}

fn get_thread_handler(thread: &mut Thread) -> Result<Ptr> {
    Ok(Ptr::new(Crt::of(thread)?.invalid_parameter_handler.get()))
}

async fn call_handler(task: &mut Task) -> Result<()> {
    match get_thread_handler(task)?.non_null().or(get_handler(task)?.non_null()) {
        // A release build has no expression, function, file or line to pass.
        Some(handler) => task.call(handler.address(), &[0; 5]).await.map(drop),
        None => stop(task),
    }
}

async fn call_handler_and_stop(task: &mut Task) -> Result<()> {
    call_handler(task).await?;
    stop(task)
}

fn stop(thread: &mut Thread) -> Result<()> {
    const SIGABRT: u8 = 6;
    Err(Stop::from(Crash::new(thread, "an invalid parameter was passed to the C runtime", None, SIGABRT)).into())
}
