//! 64-bit frames: the search for a handler and the unwind, both driven by the functions' unwind tables.

use super::dispatch::Search;
use super::link::{Link, kind, push, push_context, reserve};
use super::record::{Exception, Record, code, disposition, flag};
use super::unhandled::abandon;
use super::walk::{StackFrame, Step, Walk};
use super::{Context, KERNEL32_AND_NTDLL, capture, cxx};
use crate::cpu::reg;
use crate::guest_struct;
use crate::image::unwind_x64::{EXCEPTION_HANDLER, TERMINATION_HANDLER};
use crate::memory::{Ptr, Width, Word};
use crate::windows::api::{Family, Result, Task, exports};

pub const UNWIND: Family = exports! { stdcall in KERNEL32_AND_NTDLL:
    RtlUnwind = rtl_unwind, only(Width::Bits64);
    RtlUnwindEx = rtl_unwind, only(Width::Bits64);
};

guest_struct! {
    /// What a frame's handler is told about its frame.
    pub struct DispatcherContext {
        pub pc: u64,
        pub image_base: u64,
        pub function_entry: u64,
        pub establisher: u64,
        pub target_ip: u64,
        pub context: Ptr<Context>,
        pub handler: u64,
        pub handler_data: u64,
        pub history: u64,
        pub scope_index: u32,
    }
}

/// `UNWIND_HISTORY_TABLE` is a cache of look-ups. Handlers only pass it on, but some want it to be there.
const HISTORY_SIZE: u64 = 216;

/// One pass over the stack, with the structures that it lends to each handler.
struct Pass {
    /// [`kind::SEARCH`] or [`kind::UNWIND`].
    kind: u32,
    exception: Exception,
    /// Changes with every frame.
    context: Ptr<Context>,
    dispatcher: Ptr<DispatcherContext>,
    history: Ptr,
    target_ip: u64,
}

impl Pass {
    fn new(task: &mut Task, kind: u32, mut exception: Exception, target_ip: u64) -> Result<Self> {
        let cpu = task.cpu.clone();
        let context = push_context(task, &cpu)?;
        exception.context = exception.context.non_null().unwrap_or(context);
        let (dispatcher, history) = (push(task, DispatcherContext::default())?, reserve(&mut task.cpu, HISTORY_SIZE));
        task.memory().write(history.address(), [0u8; HISTORY_SIZE as usize])?;
        Ok(Self { kind, exception, context, dispatcher, history, target_ip })
    }

    fn concerns(&self, frame: &StackFrame) -> bool {
        let wanted = if self.kind == kind::SEARCH { EXCEPTION_HANDLER } else { TERMINATION_HANDLER };
        frame.handler.is_some_and(|(_, handler)| handler.kinds & wanted != 0)
    }

    /// Returns the handler's disposition.
    async fn call_handler(&self, task: &mut Task, frame: &StackFrame) -> Result<u32> {
        let Some((function, handler)) = frame.handler else { return Ok(disposition::CONTINUE_SEARCH) };
        let dispatcher = DispatcherContext {
            pc: frame.registers.rip,
            image_base: function.base,
            function_entry: function.entry,
            establisher: frame.establisher,
            target_ip: self.target_ip,
            context: self.context,
            handler: handler.address,
            handler_data: handler.data,
            history: self.history.address(),
            scope_index: frame.scope_index,
        };
        self.dispatcher.write(task.memory(), dispatcher)?;
        let Exception { record, context } = self.exception;
        let arguments = [record.address(), frame.establisher, context.address(), self.dispatcher.address()];
        let link = Link::new(self.kind, self.dispatcher.address(), context);
        Ok(link.call(task, handler.address, &arguments).await? as u32)
    }
}

/// Offers an exception to the handler of each frame, newest first.
pub async fn search(task: &mut Task, exception: Exception) -> Result<Search> {
    let mut walk = Walk::new(task, Context::registers(exception.context, task.memory())?)?;
    let pass = Pass::new(task, kind::SEARCH, exception, 0)?;
    let mut nested_until = 0;
    loop {
        match walk.step(task).await? {
            Step::End => return Ok(Search::Exhausted),
            Step::Lost | Step::Link(Link { kind: kind::TOP_FILTER, .. }) => return Ok(Search::Blocked),
            Step::Link(Link { kind: kind::SEARCH, subject, .. }) => {
                let interrupted = Ptr::<DispatcherContext>::new(subject.0).read(task.memory())?;
                nested_until = nested_until.max(interrupted.establisher);
                Record::change_flags(exception.record, task.memory(), flag::NESTED_CALL, 0)?;
            }
            Step::Link(link) => cxx::on_search(task, 0, &link, exception).await?,
            Step::Frame if pass.concerns(&walk.frame) => {
                Context::set_registers(pass.context, task.memory(), &walk.registers)?;
                let answer = pass.call_handler(task, &walk.frame).await?;
                if walk.frame.establisher == nested_until {
                    Record::change_flags(exception.record, task.memory(), 0, flag::NESTED_CALL)?;
                }
                match answer {
                    disposition::CONTINUE_EXECUTION => return Ok(Search::Continue),
                    disposition::CONTINUE_SEARCH => {}
                    _ => return Ok(Search::InvalidDisposition),
                }
            }
            Step::Frame => {}
        }
    }
}

/// Calls the termination handlers from the running built-in function's caller up to the frame `target`. Returns the
/// record, and that frame's context with `result` in RAX; both stay on the stack.
pub async fn unwind(task: &mut Task, target: u64, target_ip: u64, record: Record, result: u64) -> Result<Exception> {
    let mut walk = Walk::from_caller(task)?;
    let flags = record.flags & flag::NONCONTINUABLE | flag::UNWINDING | if target == 0 { flag::EXIT_UNWIND } else { 0 };
    let is_longjmp = record.code == code::LONGJUMP;
    let record = push(task, record)?;
    let pass = Pass::new(task, kind::UNWIND, Exception { record, context: Ptr::NULL }, target_ip)?;
    loop {
        let frame = match walk.step(task).await? {
            Step::Frame => &mut walk.frame,
            Step::Link(link) => {
                cxx::on_unwind(task, &link).await?;
                continue;
            }
            Step::End | Step::Lost => return Err(abandon(task, code::BAD_STACK)),
        };
        if target != 0 && frame.establisher > target {
            // MinGW's setjmp names its frame only roughly. The buffer has every register that matters.
            return if is_longjmp { Ok(pass.exception) } else { Err(abandon(task, code::BAD_STACK)) };
        }
        let is_target = frame.establisher == target;
        if is_target || pass.concerns(frame) {
            frame.registers.gpr[reg::RAX] = result;
            Context::set_registers(pass.context, task.memory(), &frame.registers)?;
        }
        if pass.concerns(frame) {
            let extra = if is_target { flag::TARGET_UNWIND } else { 0 }
                | if frame.collided { flag::COLLIDED_UNWIND } else { 0 };
            Record::change_flags(record, task.memory(), flags | extra, u32::MAX)?;
            if pass.call_handler(task, frame).await? != disposition::CONTINUE_SEARCH {
                return Err(abandon(task, code::INVALID_DISPOSITION));
            }
        }
        if is_target {
            Context::register(pass.context, reg::RAX, Width::Bits64).write(task.memory(), Word(result))?;
            return Ok(pass.exception);
        }
    }
}

/// Unwinds to `target`, and goes on at `target_ip` or as the record says.
pub async fn unwind_and_jump(task: &mut Task, target: u64, target_ip: u64, record: Record, result: u64) -> Result<()> {
    let consolidates = record.code == code::UNWIND_CONSOLIDATE;
    let Exception { record, context } = unwind(task, target, target_ip, record, result).await?;
    if !consolidates {
        Context::instruction_pointer(context, Width::Bits64).write(task.memory(), Word(target_ip))?;
    }
    capture::restore_context(task, context, record).await
}

/// `RtlUnwindEx` also takes scratch space and a cache, for which there is no use here.
async fn rtl_unwind(task: &mut Task, target: Ptr, target_ip: Ptr, record: Ptr<Record>, result: Word) -> Result<()> {
    let record =
        record.read_optional(task.memory())?.unwrap_or_else(|| Record::new(code::UNWIND, 0, task.cpu.rip, &[]));
    unwind_and_jump(task, target.address(), target_ip.address(), record, result.0).await
}
