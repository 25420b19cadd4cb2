//! Structured exception handling, and the language runtimes that are built on it.
//!
//! A fault (`trap`) or `RaiseException` puts a record and a context on the thread's stack, and `dispatch` offers them
//! to the vectored handlers, to each stack frame's handler, and last to the unhandled-exception filter. A handler that
//! takes the exception starts a second pass, the unwind, which lets the frames in between clean up. The widths find
//! their frames differently: 32-bit code links them into a `chain`, and 64-bit code describes its `frames` in tables.
//!
//! All of this calls guest code, which can raise again in the middle. What was going on is kept where Windows keeps
//! it, on the guest's stack, in a `link`; so nothing here has to be undone when the guest jumps out of a handler.

mod capture;
mod chain;
mod context;
mod cxx;
mod dispatch;
mod frames;
mod jump;
mod link;
mod record;
mod scopes;
mod stack;
mod tables;
mod trap;
mod unhandled;
mod vectored;
mod walk;

pub use context::Context;
pub use dispatch::raise_exception;
pub use trap::on_trap;

use super::api::Family;

/// Where the functions that kernel32 forwards to ntdll can be imported from.
const KERNEL32_AND_NTDLL: &[&str] = &["kernel32", "ntdll"];
/// The DLLs that have the compiler's support routines.
const VCRUNTIME: &[&str] = &["msvcrt", "ucrtbase", "vcruntime140"];
/// The DLLs that have the support routines for C, of which ntdll needs its own copy.
const VCRUNTIME_AND_NTDLL: &[&str] = &["msvcrt", "ucrtbase", "vcruntime140", "ntdll"];

pub const FAMILIES: &[Family] = &[
    capture::RTL,
    capture::NATIVE,
    capture::RESTORE,
    chain::UNWIND,
    cxx::HANDLERS,
    cxx::HANDLER_4,
    cxx::STDCALL,
    cxx::STATE,
    cxx::TERMINATION,
    cxx::RTTI,
    cxx::STD_EXCEPTION,
    cxx::CLASSES,
    dispatch::WIN32,
    dispatch::NATIVE,
    frames::UNWIND,
    jump::SETJMP,
    jump::LONGJMP_UNWIND,
    scopes::HANDLERS,
    scopes::HELPERS,
    stack::PROBES,
    stack::RUNTIME,
    tables::LOOKUP,
    tables::GROWABLE,
    unhandled::WIN32,
    unhandled::RUNTIME,
    vectored::WIN32,
    vectored::NATIVE,
];
