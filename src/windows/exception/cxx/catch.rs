//! Running a catch block, and what happens when another exception passes through one.

use super::super::capture::{jump, resume};
use super::super::link::{Link, kind, push};
use super::super::record::{Exception, Record, code, flag};
use super::super::{Context, chain, frames};
use super::function::Catch;
use super::handler::{Frame, TARGET_STATE, progress};
use super::state::{Current, Holder, hold, is_unheld, release, terminate_with};
use super::thrown::Thrown;
use crate::cpu::reg::{RBP, RSP};
use crate::guest_struct;
use crate::memory::{Memory, Ptr, Width, Word};
use crate::windows::api::{Result, Task};

guest_struct! {
    /// A catch block that is running.
    struct ActiveCatch {
        holder: Holder,
        caught: Ptr<Record>,
        /// The current exception from before.
        outer: Exception,
        /// The object has been thrown out of the block again, and lives on.
        rethrown: u32,
        try_index: u32,
        establisher: Word,
        tables: Word,
        /// x86: the stack pointer that the function keeps below its registration. The block overwrites it.
        stack_pointer: Word,
    }
}

fn stack_pointer_slot(establisher: u64) -> Ptr<Word> {
    Ptr::new(establisher.wrapping_sub(4))
}

/// Unwinds to `target` and to the start of a `try` block of `frame`, runs a catch block, and jumps to where that says.
pub async fn run(
    task: &mut Task,
    frame: &Frame,
    try_index: usize,
    clause: &Catch,
    exception: Exception,
    target: u64,
) -> Result<()> {
    let (block, width) = (frame.function.tries[try_index], task.width());
    let mut active = ActiveCatch {
        caught: exception.record,
        try_index: try_index as u32,
        establisher: Word(frame.establisher),
        tables: Word(frame.tables),
        ..ActiveCatch::default()
    };
    let mut context = Ptr::NULL;
    if width.is_64() {
        let mut parameters = [0; TARGET_STATE + 1];
        parameters[TARGET_STATE] = block.low as u64;
        let record = Record::new(code::UNWIND_CONSOLIDATE, flag::NONCONTINUABLE, 0, &parameters);
        context = frames::unwind(task, target, 0, record, 0).await?.context;
    } else {
        let record = exception.record.read(task.memory())?;
        chain::unwind(task, target, exception.record).await?;
        exception.record.write(task.memory(), record)?;
        frame.unwind_to(task, block.low).await?;
        frame.set_state(task.memory(), block.high.wrapping_add(1))?;
        active.stack_pointer = stack_pointer_slot(frame.establisher).read(task.memory())?;
    }

    let thrown = Thrown::of(&exception.record.read(task.memory())?);
    active.outer = Current::update(task, |current| std::mem::replace(&mut current.exception, exception))?;
    let pointer = push(task, active.clone())?;
    hold(task, ActiveCatch::holder(pointer, width), Word(thrown.map_or(0, |thrown| thrown.object)))?;
    let result = frame.call_funclet(task, Link::new(kind::CATCH, pointer.address(), context), clause.block).await?;
    ActiveCatch::rethrown(pointer, width).write(task.memory(), 0)?;
    leave(task, pointer, context).await?;

    let continuation = clause.continuations.get(result as usize).copied().unwrap_or(result);
    if width.is_64() {
        Context::instruction_pointer(context, width).write(task.memory(), Word(continuation))?;
        return Err(resume(task, context));
    }
    let cpu = &mut task.cpu;
    (cpu.rip, cpu.gpr[RSP], cpu.gpr[RBP]) = (continuation, active.stack_pointer.0, frame.locals);
    Err(jump(task))
}

/// Ends a catch block, and with it the object unless that is still in use.
async fn leave(task: &mut Task, pointer: Ptr<ActiveCatch>, context: Ptr<Context>) -> Result<()> {
    let (active, width) = (pointer.read(task.memory())?, task.width());
    if !width.is_64() {
        stack_pointer_slot(active.establisher.0).write(task.memory(), active.stack_pointer)?;
    }
    release(task, ActiveCatch::holder(pointer, width))?;
    Current::update(task, |current| current.exception = active.outer)?;
    match Thrown::of(&active.caught.read(task.memory())?) {
        Some(thrown) if active.rethrown == 0 && is_unheld(task, active.holder.object)? => {
            thrown.destroy(task, context).await
        }
        _ => Ok(()),
    }
}

/// A search has come to `link`, which on x86 is at `address`.
pub async fn on_search(task: &mut Task, address: u64, link: &Link, exception: Exception) -> Result<()> {
    let thrown = Thrown::of(&exception.record.read(task.memory())?);
    match link.kind {
        kind::NO_THROW if thrown.is_some() => terminate_with(task, exception).await,
        kind::CATCH => {
            let pointer = Ptr::<ActiveCatch>::new(link.subject.0);
            let active = pointer.read(task.memory())?;
            // A 32-bit catch block shares its function's registration. A `try` inside it must not unwind past here.
            if task.width() == Width::Bits32 {
                let (frame, tables) = (Ptr::new(active.establisher.0), Ptr::new(active.tables.0));
                Frame::registered(task.memory(), frame, tables, Some(active.try_index))?
                    .search(task, exception, address)
                    .await?;
            }
            let rethrown = thrown.is_some_and(|thrown| thrown.object == active.holder.object.0);
            Ok(ActiveCatch::rethrown(pointer, task.width()).write(task.memory(), rethrown.into())?)
        }
        _ => Ok(()),
    }
}

/// An unwind has come to `link`.
pub async fn on_unwind(task: &mut Task, link: &Link) -> Result<()> {
    if link.kind == kind::CATCH { leave(task, Ptr::new(link.subject.0), link.resume).await } else { Ok(()) }
}

/// The scope index of the 64-bit frame whose catch block runs above `link`.
pub fn scope_index_under(memory: &Memory, link: &Link) -> Result<u32> {
    Ok(progress::IN_CATCH | Ptr::<ActiveCatch>::new(link.subject.0).read(memory)?.try_index & progress::VALUE)
}
