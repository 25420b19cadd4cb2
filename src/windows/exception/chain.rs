//! 32-bit frames: each function with a handler links a registration into the list at `fs:[0]`.

use super::dispatch::Search;
use super::link::{Link, chain_head, kind, push, push_context};
use super::record::{Exception, Record, code, disposition, flag};
use super::stack::Stack;
use super::unhandled::abandon;
use super::{KERNEL32_AND_NTDLL, cxx};
use crate::cpu::reg;
use crate::guest_struct;
use crate::image::pe::{Directory, LoadConfig};
use crate::loader::pe::pe_of_module;
use crate::machine::Module;
use crate::memory::{Memory, Ptr, Width, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Task, exports};

pub const UNWIND: Family = exports! { stdcall in KERNEL32_AND_NTDLL:
    RtlUnwind = rtl_unwind, only(Width::Bits32);
};

const END_OF_CHAIN: u64 = 0xffff_ffff;

guest_struct! {
    /// `EXCEPTION_REGISTRATION_RECORD`.
    pub struct Registration {
        pub next: Ptr<Registration>,
        pub handler: Word,
    }
}

fn first(thread: &Thread) -> Result<Ptr<Registration>> {
    Ok(Ptr::new(chain_head(thread).read(thread.memory())?.0))
}

/// Windows accepts only registrations that are on the thread's stack.
fn is_on_stack(thread: &Thread, frame: Ptr<Registration>) -> Result<bool> {
    thread.machine.check_running()?;
    Ok(Stack::of(thread)?.usable.contains(&frame.address()) && frame.address().is_multiple_of(4))
}

/// SafeSEH: an image that lists its handlers may use no others.
fn is_permitted(thread: &Thread, handler: u64) -> bool {
    thread.machine.module_at(handler).is_none_or(|module| {
        listed_handlers(thread.memory(), &module).is_none_or(|rvas| rvas.contains(&((handler - module.base) as u32)))
    })
}

fn listed_handlers(memory: &Memory, module: &Module) -> Option<Vec<u32>> {
    let directory = pe_of_module(module).directory(Directory::LoadConfig)?;
    let config = Ptr::<LoadConfig>::new(module.base + directory.start).read(memory).ok()?;
    let has_field = u64::from(config.size) > LoadConfig::handler_count(Ptr::NULL, Width::Bits32).address();
    let table = config.handler_table.non_null().filter(|_| has_field && config.handler_count.0 != 0)?;
    memory.read_vec(table.address(), config.handler_count.0).ok()
}

/// Returns the handler's disposition, and the registration that goes with the two that name one.
async fn call_handler(
    task: &mut Task,
    kind: u32,
    frame: Ptr<Registration>,
    exception: Exception,
    named: Ptr<Ptr<Registration>>,
) -> Result<(u32, Ptr<Registration>)> {
    let handler = frame.read(task.memory())?.handler.0;
    let arguments = [exception.record.address(), frame.address(), exception.context.address(), named.address()];
    let disposition = Link::new(kind, frame.address(), Ptr::NULL).call(task, handler, &arguments).await?;
    Ok((disposition as u32, named.read(task.memory())?))
}

/// Offers an exception to each registered handler, newest first.
pub async fn search(task: &mut Task, exception: Exception) -> Result<Search> {
    let named = push(task, Ptr::NULL)?;
    let mut frame = first(task)?;
    let mut nested_until = 0;
    while frame.address() != END_OF_CHAIN {
        if !is_on_stack(task, frame)? || !is_permitted(task, frame.read(task.memory())?.handler.0) {
            return Ok(Search::Blocked);
        }
        let (answer, interrupted) = match Link::at(task, frame.address())? {
            Some(Link { kind: kind::SEARCH, subject, .. }) => (disposition::NESTED_EXCEPTION, Ptr::new(subject.0)),
            Some(Link { kind: kind::TOP_FILTER, .. }) => return Ok(Search::Blocked),
            Some(link) => {
                cxx::on_search(task, frame.address(), &link, exception).await?;
                (disposition::CONTINUE_SEARCH, Ptr::NULL)
            }
            None => call_handler(task, kind::SEARCH, frame, exception, named).await?,
        };
        if frame.address() == nested_until {
            Record::change_flags(exception.record, task.memory(), 0, flag::NESTED_CALL)?;
        }
        match answer {
            disposition::CONTINUE_EXECUTION => return Ok(Search::Continue),
            disposition::CONTINUE_SEARCH => {}
            disposition::NESTED_EXCEPTION => {
                Record::change_flags(exception.record, task.memory(), flag::NESTED_CALL, 0)?;
                nested_until = nested_until.max(interrupted.address());
            }
            _ => return Ok(Search::InvalidDisposition),
        }
        frame = frame.read(task.memory())?.next;
    }
    Ok(Search::Exhausted)
}

/// Calls and unlinks the handlers that are newer than `target`; all of them if it is null.
pub async fn unwind(task: &mut Task, target: u64, record: Ptr<Record>) -> Result<()> {
    let origin = task.cpu.clone();
    let record = match record.non_null() {
        Some(record) => record,
        None => push(task, Record::new(code::UNWIND, 0, origin.rip, &[]))?,
    };
    let flags = flag::UNWINDING | if target == 0 { flag::EXIT_UNWIND } else { 0 };
    Record::change_flags(record, task.memory(), flags, 0)?;
    let exception = Exception { record, context: push_context(task, &origin)? };
    let named = push(task, Ptr::NULL)?;
    let mut in_cleanup = false;
    loop {
        let mut frame = first(task)?;
        if frame.address() == target || (frame.address() == END_OF_CHAIN && target == 0) {
            task.cpu.gpr[reg::RSP] = origin.stack_pointer();
            return Ok(());
        }
        if target != 0 && frame.address() > target {
            return Err(abandon(task, code::INVALID_UNWIND_TARGET));
        }
        if !is_on_stack(task, frame)? {
            return Err(abandon(task, code::BAD_STACK));
        }
        let link = Link::at(task, frame.address())?;
        let is_cleanup = matches!(link, Some(Link { kind: kind::FINALLY | kind::NO_THROW, .. }));
        let left_cleanup = std::mem::replace(&mut in_cleanup, is_cleanup);
        match link {
            // An earlier unwind got as far as this frame, whose handler has had its turn. The built-in handlers keep
            // their progress in the frame, and are called again for the rest.
            Some(Link { kind: kind::UNWIND, subject, .. }) if subject.0 != target && !left_cleanup => {
                frame = Ptr::new(subject.0);
            }
            Some(link) => cxx::on_unwind(task, &link).await?,
            None => match call_handler(task, kind::UNWIND, frame, exception, named).await? {
                (disposition::CONTINUE_SEARCH, _) => {}
                (disposition::COLLIDED_UNWIND, interrupted) => frame = interrupted,
                _ => return Err(abandon(task, code::INVALID_DISPOSITION)),
            },
        }
        chain_head(task).write(task.memory(), Word(frame.read(task.memory())?.next.address()))?;
    }
}

/// On x86 it returns to its caller, whatever address it is given to continue at.
async fn rtl_unwind(
    task: &mut Task,
    target: Ptr,
    _continuation: Ptr,
    record: Ptr<Record>,
    result: Word,
) -> Result<Word> {
    unwind(task, target.address(), record).await?;
    Ok(result)
}
