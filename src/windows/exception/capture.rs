//! Taking and restoring a thread's own context, and listing its callers.

use super::jump::JumpBuffer64;
use super::link::{Link, kind};
use super::record::{Record, code};
use super::stack::Stack;
use super::walk::{Step, Walk};
use super::{Context, KERNEL32_AND_NTDLL};
use crate::cpu::reg::{RBP, RSP};
use crate::memory::{Ptr, Width, Word};
use crate::windows::Thread;
use crate::windows::api::{Failure, Family, NTDLL, Result, Task, exports};

pub const RTL: Family = exports! { stdcall in KERNEL32_AND_NTDLL:
    RtlCaptureContext = capture_context;
    RtlCaptureStackBackTrace = capture_backtrace;
};

pub const RESTORE: Family = exports! { cdecl in KERNEL32_AND_NTDLL:
    RtlRestoreContext = restore_context, only(Width::Bits64);
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtContinue = nt_continue, partial("does not run pending APCs");
    RtlWalkFrameChain = walk_frame_chain;
};

/// Goes on with the registers as they are now, for good: the built-in functions below the stack pointer are over.
pub fn jump(thread: &mut Thread) -> Failure {
    thread.drop_abandoned_calls(thread.cpu.stack_pointer());
    Failure::Jump
}

pub fn resume(thread: &mut Thread, context: Ptr<Context>) -> Failure {
    match Context::load(context, &thread.guest.machine.memory, &mut thread.guest.cpu) {
        Ok(()) => jump(thread),
        Err(fault) => fault.into(),
    }
}

fn nt_continue(thread: &mut Thread, context: Ptr<Context>, _test_alert: u8) -> Result<()> {
    Err(resume(thread, context))
}

/// Two kinds of record change where it goes on.
pub async fn restore_context(task: &mut Task, context: Ptr<Context>, record: Ptr<Record>) -> Result<()> {
    match record.read_optional(task.memory())?.and_then(|record| Some((record.code, record.parameter(0)?))) {
        Some((code::LONGJUMP, buffer)) => {
            let buffer = Ptr::<JumpBuffer64>::new(buffer).read(task.memory())?;
            Context::load(context, &task.machine.memory.clone(), &mut task.cpu)?;
            buffer.restore(&mut task.cpu);
            return Err(jump(task));
        }
        // This is how a catch block runs: the frames below the target still exist, but no stack walk sees them.
        Some((code::UNWIND_CONSOLIDATE, callback)) => {
            let continuation = Link::new(kind::PLAIN, 0, context).call(task, callback, &[record.address()]).await?;
            Context::instruction_pointer(context, Width::Bits64).write(task.memory(), Word(continuation))?;
        }
        _ => {}
    }
    Err(resume(task, context))
}

/// On x64 the context is the caller's. On x86 it is that of the caller's caller, found through EBP.
fn capture_context(thread: &mut Thread, context: Ptr<Context>) -> Result<()> {
    let (memory, mut cpu) = (thread.memory(), thread.cpu.clone());
    let mut return_slot = cpu.stack_pointer();
    if !cpu.width.is_64()
        && let Ok([saved_frame, _]) = memory.read::<[u32; 2]>(cpu.gpr[RBP])
    {
        (return_slot, cpu.gpr[RBP]) = (cpu.gpr[RBP] + 4, saved_frame.into());
    }
    cpu.rip = memory.read_word(return_slot)?;
    cpu.set_gpr(RSP, return_slot + cpu.width.bytes());
    Ok(Context::capture(context, memory, &cpu)?)
}

/// Up to `limit` return addresses, starting with that of the running built-in function.
async fn return_addresses(task: &mut Task, limit: usize) -> Result<Vec<u64>> {
    let mut addresses = Vec::new();
    if task.width().is_64() {
        let mut walk = Walk::from_caller(task)?;
        while addresses.len() < limit {
            match walk.step(task).await? {
                Step::Frame => addresses.push(walk.frame.registers.rip),
                Step::Link(_) => {}
                Step::End | Step::Lost => break,
            }
        }
    } else {
        let (mut stack, mut frame) = (Stack::of(task)?.usable, task.cpu.gpr[RBP]);
        addresses.push(task.memory().read_word(task.cpu.stack_pointer())?);
        while addresses.len() < limit
            && stack.contains(&frame)
            && let Ok([next, address @ (1..)]) = task.memory().read::<[u32; 2]>(frame)
        {
            addresses.push(address.into());
            (stack.start, frame) = (frame + 1, next.into());
        }
    }
    addresses.truncate(limit);
    Ok(addresses)
}

async fn capture_backtrace(task: &mut Task, skip: u16, count: u32, buffer: Ptr<Word>, hash: Ptr<u32>) -> Result<u16> {
    let (skip, count) = (usize::from(skip), count.min(u16::MAX.into()) as usize);
    let addresses = return_addresses(task, skip + count).await?;
    let addresses = addresses.get(skip..).unwrap_or_default();
    for (index, &address) in addresses.iter().enumerate() {
        buffer.at(index as u64, task.width()).write(task.memory(), Word(address))?;
    }
    hash.write_optional(
        task.memory(),
        addresses.iter().fold(0, |sum: u32, &address| sum.wrapping_add(address as u32)),
    )?;
    Ok(addresses.len() as u16)
}

async fn walk_frame_chain(task: &mut Task, buffer: Ptr<Word>, count: u32, flags: u32) -> Result<u16> {
    const SKIP_SHIFT: u32 = 8;
    let skip = (flags >> SKIP_SHIFT) as u16;
    capture_backtrace(task, skip, count.saturating_sub(skip.into()), buffer, Ptr::NULL).await
}
