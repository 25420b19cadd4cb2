//! `__try`, `__except` and `__finally`: the frame handlers that read a C function's table of scopes.

use std::cmp::Ordering;

use super::capture::jump;
use super::chain::{self, Registration};
use super::frames::{self, DispatcherContext};
use super::link::{Link, chain_head, kind, push};
use super::record::{Exception, Record, code, disposition, flag};
use super::{Context, VCRUNTIME, VCRUNTIME_AND_NTDLL, cxx};
use crate::cpu::reg::{RBP, RCX, RSP};
use crate::guest_struct;
use crate::memory::{Ptr, Value, Width, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Task, exports};

pub const HANDLERS: Family = exports! { cdecl in VCRUNTIME_AND_NTDLL:
    __C_specific_handler = table_handler, only(Width::Bits64);
    _local_unwind = unwind_to_label, only(Width::Bits64);
    _except_handler4_common = encoded_handler, only(Width::Bits32);
};

pub const HELPERS: Family = exports! { cdecl in VCRUNTIME:
    __C_specific_handler_noexcept = table_handler_noexcept, only(Width::Bits64);
    _except_handler2 = plain_handler, only(Width::Bits32);
    _except_handler3 = plain_handler, only(Width::Bits32);
    _global_unwind2 = global_unwind, only(Width::Bits32);
    _local_unwind2 = local_unwind_plain, only(Width::Bits32);
    _local_unwind4 = local_unwind_encoded, only(Width::Bits32);
    _abnormal_termination = abnormal_termination, only(Width::Bits32);
};

/// In place of a filter: `__except (EXCEPTION_EXECUTE_HANDLER)`.
const ALWAYS_HANDLE: u32 = 1;

guest_struct! {
    /// A range of 64-bit code, innermost first. Addresses are RVAs.
    struct CodeScope {
        begin: u32,
        end: u32,
        /// The filter, or the `__finally` block.
        function: u32,
        /// The `__except` block; 0 for a `__finally`.
        target: u32,
    }

    /// The registration of a 32-bit function, whose EBP points just past it.
    pub struct ScopeFrame {
        pub registration: Registration,
        pub table: u32,
        /// The index of the innermost scope that is open; negative if none is.
        pub level: i32,
    }

    struct NestedScope {
        enclosing: i32,
        /// 0 for a `__finally`.
        filter: u32,
        block: u32,
    }

    /// Starts a table whose address is stored encoded: where the frame has copies of the security cookie.
    struct CookieOffsets {
        buffers: [i32; 2],
        registration: [i32; 2],
    }
}

/// As the offset of the cookie that guards a frame's buffers: it has none.
const NO_COOKIE: i32 = -2;

async fn table_handler(
    task: &mut Task,
    record: Ptr<Record>,
    frame: Word,
    context: Ptr<Context>,
    dispatcher: Ptr<DispatcherContext>,
) -> Result<u32> {
    let (exception, state) = (record.read(task.memory())?, dispatcher.read(task.memory())?);
    let absolute = |rva: u32| state.image_base.wrapping_add(rva.into());
    let scopes = Ptr::<CodeScope>::new(state.handler_data.wrapping_add(4));
    let count: u32 = task.memory().read(state.handler_data)?;
    let read = |index: u32| scopes.at(index.into(), Width::Bits64).read(task.memory());
    let scopes = (0..count).map(read).collect::<Result<Vec<_>, _>>()?;
    let covers = |scope: &CodeScope, address| (absolute(scope.begin)..absolute(scope.end)).contains(&address);
    for (index, scope) in (0..).zip(&scopes).skip(state.scope_index as usize) {
        if !covers(scope, state.pc) {
            continue;
        }
        if exception.is_unwinding() {
            // One `__try` block can be several ranges.
            let mut ranges =
                scopes.iter().filter(|other| (other.function, other.target) == (scope.function, scope.target));
            let arrived = ranges.any(|range| covers(range, state.target_ip))
                || (scope.target != 0 && absolute(scope.target) == state.target_ip);
            if arrived && exception.flags & flag::TARGET_UNWIND != 0 {
                break;
            }
            if scope.target == 0 {
                DispatcherContext::scope_index(dispatcher, Width::Bits64).write(task.memory(), index + 1)?;
                task.call(absolute(scope.function), &[true.into(), frame.0]).await?;
            }
        } else if scope.target != 0 {
            let mut verdict = 1;
            if scope.function != ALWAYS_HANDLE {
                // The slots that the caller leaves for the register arguments belong to this function.
                let pointers = Ptr::new(task.cpu.stack_pointer() + 8);
                pointers.write(task.memory(), Exception { record, context })?;
                verdict = task.call(absolute(scope.function), &[pointers.address(), frame.0]).await? as i32;
            }
            match verdict.cmp(&0) {
                Ordering::Less => return Ok(disposition::CONTINUE_EXECUTION),
                Ordering::Equal => {}
                Ordering::Greater => {
                    cxx::destroy_exception(task, record).await?;
                    let code = exception.code.into();
                    frames::unwind_and_jump(task, frame.0, absolute(scope.target), exception.clone(), code).await?;
                }
            }
        }
    }
    Ok(disposition::CONTINUE_SEARCH)
}

async fn table_handler_noexcept(
    task: &mut Task,
    record: Ptr<Record>,
    frame: Word,
    context: Ptr<Context>,
    dispatcher: Ptr<DispatcherContext>,
) -> Result<u32> {
    let answer = table_handler(task, record, frame, context, dispatcher).await?;
    let thrown = record.read(task.memory())?;
    if answer == disposition::CONTINUE_SEARCH && thrown.code == code::CXX && !thrown.is_unwinding() {
        cxx::terminate_with(task, Exception { record, context }).await?;
    }
    Ok(answer)
}

/// Leaves `__try` blocks by `goto` or `return`.
async fn unwind_to_label(task: &mut Task, frame: Word, label: Word) -> Result<()> {
    frames::unwind_and_jump(task, frame.0, label.0, Record::new(code::UNWIND, 0, task.cpu.rip, &[]), 0).await
}

impl ScopeFrame {
    fn base_pointer(this: Ptr<Self>) -> u64 {
        this.address() + Self::size(Width::Bits32)
    }

    /// `cookie` is what the table's address is encoded with, if it is.
    fn scope(this: Ptr<Self>, thread: &Thread, cookie: Option<u32>, level: i32) -> Result<NestedScope> {
        thread.machine.check_running()?;
        let table = u64::from(this.read(thread.memory())?.table ^ cookie.unwrap_or(0));
        let scopes = Ptr::<NestedScope>::new(table + cookie.map_or(0, |_| CookieOffsets::size(Width::Bits32)));
        Ok(scopes.at(level as u64, Width::Bits32).read(thread.memory())?)
    }
}

/// Whether a registration's handler is `_except_handler3`, directly or through an import's `jmp [slot]`.
pub fn is_scope_frame(thread: &Thread, frame: Ptr<ScopeFrame>) -> bool {
    const JUMP_THROUGH_SLOT: u16 = 0x25ff;
    let memory = thread.memory();
    let host_call = || {
        let mut handler = frame.read(memory).ok()?.registration.handler.0;
        if memory.read::<u16>(handler).ok()? == JUMP_THROUGH_SLOT {
            handler = memory.read_word(memory.read_word(handler + 2).ok()?).ok()?;
        }
        let [opcode @ .., a, b, c, d] = memory.read::<[u8; 7]>(handler).ok()?;
        (opcode == crate::cpu::HOST_CALL_OPCODE).then_some(u32::from_le_bytes([a, b, c, d]))
    };
    let export = host_call().and_then(|number| crate::windows::api::all_exports().get(number as usize));
    export.is_some_and(|(_, export)| matches!(export.name, "_except_handler2" | "_except_handler3"))
}

/// Runs the `__finally` blocks of the open scopes, until the scope `stop` is the innermost.
pub async fn local_unwind(task: &mut Task, frame: Ptr<ScopeFrame>, cookie: Option<u32>, stop: i32) -> Result<()> {
    let level_field = ScopeFrame::level(frame, Width::Bits32);
    while let level @ 0.. = level_field.read(task.memory())?
        && level > stop
    {
        let scope = ScopeFrame::scope(frame, task, cookie, level)?;
        level_field.write(task.memory(), scope.enclosing)?;
        if scope.filter == 0 {
            let enter = |cpu: &mut crate::cpu::Cpu| cpu.gpr[RBP] = ScopeFrame::base_pointer(frame);
            Link::of_kind(kind::FINALLY).call_with(task, scope.block.into(), &[], enter).await?;
        }
    }
    Ok(())
}

async fn nested_handler(
    task: &mut Task,
    exception: Exception,
    frame: Ptr<ScopeFrame>,
    cookie: Option<u32>,
) -> Result<u32> {
    if exception.record.read(task.memory())?.is_unwinding() {
        local_unwind(task, frame, cookie, -1).await?;
        return Ok(disposition::CONTINUE_SEARCH);
    }
    let (stack_pointer, base_pointer) = (task.cpu.stack_pointer(), ScopeFrame::base_pointer(frame));
    // `GetExceptionInformation()` reads the word before the registration.
    let pointers = push(task, exception)?;
    task.memory().write_word(frame.address().wrapping_sub(4), pointers.address())?;
    let mut level = frame.read(task.memory())?.level;
    let mut verdict = 0;
    while level >= 0 && verdict == 0 {
        let scope = ScopeFrame::scope(frame, task, cookie, level)?;
        if scope.filter != 0 {
            verdict = task.call_with(scope.filter.into(), &[], |cpu| cpu.gpr[RBP] = base_pointer).await? as i32;
        }
        if verdict > 0 {
            cxx::destroy_exception(task, exception.record).await?;
            chain::unwind(task, frame.address(), Ptr::NULL).await?;
            local_unwind(task, frame, cookie, level).await?;
            ScopeFrame::level(frame, Width::Bits32).write(task.memory(), scope.enclosing)?;
            // The block starts by reloading ESP from its frame.
            (task.cpu.rip, task.cpu.gpr[RBP]) = (scope.block.into(), base_pointer);
            return Err(jump(task));
        }
        level = scope.enclosing;
    }
    task.cpu.gpr[RSP] = stack_pointer;
    Ok(if verdict < 0 { disposition::CONTINUE_EXECUTION } else { disposition::CONTINUE_SEARCH })
}

async fn plain_handler(
    task: &mut Task,
    record: Ptr<Record>,
    frame: Ptr<ScopeFrame>,
    context: Ptr<Context>,
) -> Result<u32> {
    nested_handler(task, Exception { record, context }, frame, None).await
}

/// The program's `_except_handler4` passes its own security cookie, and the function that checks one.
async fn encoded_handler(
    task: &mut Task,
    cookie: Ptr<u32>,
    check: Ptr,
    record: Ptr<Record>,
    frame: Ptr<ScopeFrame>,
    context: Ptr<Context>,
) -> Result<u32> {
    let cookie = cookie.read(task.memory())?;
    let offsets = Ptr::<CookieOffsets>::new((frame.read(task.memory())?.table ^ cookie).into()).read(task.memory())?;
    let local = |offset: i32| (ScopeFrame::base_pointer(frame) as u32).wrapping_add_signed(offset);
    for [slot, mask] in [offsets.buffers, offsets.registration] {
        if slot != NO_COOKIE {
            let found = task.memory().read::<u32>(local(slot).into())? ^ local(mask);
            task.call_with(check.address(), &[], |cpu| cpu.gpr[RCX] = found.into()).await?;
        }
    }
    nested_handler(task, Exception { record, context }, frame, Some(cookie)).await
}

async fn global_unwind(task: &mut Task, frame: Ptr) -> Result<()> {
    chain::unwind(task, frame.address(), Ptr::NULL).await
}

async fn local_unwind_plain(task: &mut Task, frame: Ptr<ScopeFrame>, stop: i32) -> Result<()> {
    local_unwind(task, frame, None, stop).await
}

async fn local_unwind_encoded(task: &mut Task, cookie: Ptr<u32>, frame: Ptr<ScopeFrame>, stop: i32) -> Result<()> {
    let cookie = cookie.read(task.memory())?;
    local_unwind(task, frame, Some(cookie), stop).await
}

fn abnormal_termination(thread: &mut Thread) -> Result<bool> {
    let newest = chain_head(thread).read(thread.memory())?.0;
    Ok(matches!(Link::at(thread, newest), Ok(Some(Link { kind: kind::FINALLY, .. }))))
}
