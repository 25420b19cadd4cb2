//! Raising an exception, and the order in which handlers get it.

use super::link::{push, push_context};
use super::record::{Exception, MAX_PARAMETERS, Record, code, flag, verdict};
use super::vectored::{self, Stage};
use super::{Context, chain, frames, unhandled};
use crate::cpu::{self, Cpu, Fault};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Failure, Family, KERNEL32, NTDLL, Result, Task, exports};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    RaiseException = raise_with_arguments;
    DebugBreak = debug_break;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlRaiseException = raise_record;
    RtlRaiseStatus = raise_status;
    NtRaiseException = raise_in_context;
    DbgBreakPoint = debug_break;
};

/// The bits of the x87 status word that `fnclex` keeps.
const X87_CONDITIONS_AND_TOP: u16 = 0x7f00;

/// How the search through the stack frames ended, if no handler unwound.
pub enum Search {
    Continue,
    /// Every frame declined.
    Exhausted,
    /// The search cannot reach the thread's start, and with it the unhandled-exception filter.
    Blocked,
    InvalidDisposition,
}

/// Raises an exception in a built-in function, and returns if a handler continues it.
pub async fn raise_exception(task: &mut Task, code: u32, continuable: bool, parameters: &[u64]) -> Result<()> {
    let record = Record::new(code, if continuable { 0 } else { flag::NONCONTINUABLE }, task.cpu.rip, parameters);
    let origin = task.cpu.clone();
    dispatch(task, origin, record, None).await
}

/// Offers an exception that happened in the state `origin`. On return the registers are those to continue with.
pub async fn dispatch(task: &mut Task, origin: Cpu, record: Record, fault: Option<Fault>) -> Result<()> {
    task.cpu.rflags &= !(cpu::flag::TRAP | cpu::flag::DIRECTION | cpu::flag::ALIGNMENT_CHECK);
    task.cpu.x87.status &= X87_CONDITIONS_AND_TOP;
    let mut last = record.clone();
    match offer(task, &origin, &mut last).await {
        Ok(Some(context)) => {
            // A context has no room for the upper halves of the YMM registers.
            task.cpu.vectors = origin.vectors;
            let guest = &mut task.guest;
            Context::load(context, &guest.machine.memory, &mut guest.cpu)
                .map_err(|_| unhandled::crash(task, origin, &record, fault))
        }
        // A fault here means that the stack has no room for the records, or that the handlers' tables are bad.
        Ok(None) | Err(Failure::Fault(_)) => Err(unhandled::crash(task, origin, &last, fault)),
        Err(failure) => Err(failure),
    }
}

/// The context to continue with, if a handler asks for that. A handler's misbehaviour replaces `record`.
async fn offer(task: &mut Task, origin: &Cpu, record: &mut Record) -> Result<Option<Ptr<Context>>> {
    loop {
        let exception = Exception { context: push_context(task, origin)?, record: push(task, record.clone())? };
        let pointers = push(task, exception)?;
        let mut search = Search::Continue;
        if !vectored::call(task, Stage::Exception, pointers).await? {
            search = search_frames(task, pointers).await?;
            let complaint = match search {
                Search::Continue if record.flags & flag::NONCONTINUABLE != 0 => Some(code::NONCONTINUABLE_EXCEPTION),
                Search::InvalidDisposition => Some(code::INVALID_DISPOSITION),
                _ => None,
            };
            if let Some(code) = complaint {
                *record =
                    Record { cause: exception.record, ..Record::new(code, flag::NONCONTINUABLE, origin.rip, &[]) };
                continue;
            }
        }
        // The filter's refusal ends the process at once. A blocked search does not, and Go relies on that.
        if !matches!(search, Search::Exhausted) {
            vectored::call(task, Stage::Continue, pointers).await?;
        }
        return Ok(matches!(search, Search::Continue).then_some(exception.context));
    }
}

async fn search_frames(task: &mut Task, pointers: Ptr<Exception>) -> Result<Search> {
    let exception = pointers.read(task.memory())?;
    let search = if task.width().is_64() {
        frames::search(task, exception).await?
    } else {
        chain::search(task, exception).await?
    };
    match search {
        Search::Exhausted if unhandled::call_filter(task, pointers).await? == verdict::CONTINUE_EXECUTION => {
            return Ok(Search::Continue);
        }
        Search::Blocked => Record::change_flags(exception.record, task.memory(), flag::STACK_INVALID, 0)?,
        _ => {}
    }
    Ok(search)
}

/// Dispatches, then goes on with every register as the handler left it.
async fn raise_and_resume(task: &mut Task, origin: Cpu, record: Record) -> Result<()> {
    dispatch(task, origin, record, None).await?;
    Err(Failure::Jump)
}

async fn raise_with_arguments(task: &mut Task, code: u32, flags: u32, count: u32, arguments: Ptr<Word>) -> Result<()> {
    let count = if arguments.is_null() { 0 } else { count.min(MAX_PARAMETERS as u32) };
    let read = |index| task.memory().read_word(arguments.at(index, task.width()).address());
    let parameters = (0..count.into()).map(read).collect::<Result<Vec<_>, _>>()?;
    raise_exception(task, code, flags & flag::NONCONTINUABLE == 0, &parameters).await
}

async fn raise_record(task: &mut Task, record: Ptr<Record>) -> Result<()> {
    let caller = task.memory().read_word(task.cpu.stack_pointer())?;
    let record = Record { address: Word(caller), ..record.read(task.memory())? };
    let origin = task.cpu.clone();
    raise_and_resume(task, origin, record).await
}

async fn raise_status(task: &mut Task, status: u32) -> Result<()> {
    raise_exception(task, status, false, &[]).await
}

async fn raise_in_context(task: &mut Task, record: Ptr<Record>, context: Ptr<Context>, first_chance: u8) -> Result<()> {
    let (record, mut origin) = (record.read(task.memory())?, task.cpu.clone());
    Context::load(context, task.memory(), &mut origin)?;
    if first_chance == 0 {
        return Err(unhandled::crash(task, origin, &record, None));
    }
    raise_and_resume(task, origin, record).await
}

/// A handler steps over the one-byte `int3` that it expects here, which brings it to the stub's `ret`.
async fn debug_break(task: &mut Task) -> Result<()> {
    let origin = Cpu { rip: task.cpu.rip - 1, ..task.cpu.clone() };
    let record = Record::new(code::BREAKPOINT, 0, origin.rip, &[0]);
    loop {
        dispatch(task, origin.clone(), record.clone(), None).await?;
        if task.cpu.rip != origin.rip {
            return Err(Failure::Jump);
        }
    }
}
