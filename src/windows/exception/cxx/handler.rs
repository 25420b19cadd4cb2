//! `__CxxFrameHandler`: finds the clause of a frame that takes an exception, and runs the frame's destructors.

use super::super::chain::Registration;
use super::super::frames::DispatcherContext;
use super::super::jump::JumpBuffer32;
use super::super::link::{Link, kind, push};
use super::super::record::{Exception, Record, code, disposition, flag};
use super::super::{Context, VCRUNTIME};
use super::function::{Cleanup, Function, Header, NO_STATE, adjective};
use super::rtti::TypeDescriptor;
use super::state::{Current, terminate_with};
use super::thrown::{Thrown, call_method, throw};
use super::{Base, catch, compressed};
use crate::cpu::reg::{RAX, RBP, RSP};
use crate::guest_struct;
use crate::memory::{Memory, Ptr, Value, Width, Word};
use crate::windows::api::{Family, Result, Task, exports};

pub const HANDLERS: Family = exports! { cdecl in VCRUNTIME:
    __CxxFrameHandler = frame_handler<false>;
    __CxxFrameHandler2 = frame_handler<false>;
    __CxxFrameHandler3 = frame_handler<false>;
};

const VCRUNTIME_1: &[&str] = &["vcruntime140_1", "ucrtbase", "msvcrt"];

pub const HANDLER_4: Family = exports! { cdecl in VCRUNTIME_1:
    __CxxFrameHandler4 = frame_handler<true>, only(Width::Bits64);
};

pub const STDCALL: Family = exports! { stdcall in VCRUNTIME:
    _CxxThrowException = throw;
    __CxxLongjmpUnwind = unwind_for_longjmp, only(Width::Bits32);
};

/// The parameter of a consolidation record that holds the state to unwind the target frame to.
pub const TARGET_STATE: usize = 3;

/// A 64-bit frame's state follows from its address, until an unwind changes it. These bits of the dispatcher's scope
/// index say what the rest of it holds instead.
pub mod progress {
    /// The index of the `try` block, one of whose catch blocks is running.
    pub const IN_CATCH: u32 = 1 << 30;
    /// The state plus one.
    pub const UNWOUND: u32 = 1 << 31;
    pub const VALUE: u32 = IN_CATCH - 1;
}

guest_struct! {
    /// The registration of a 32-bit function, whose EBP points just past it.
    pub struct StateFrame {
        pub registration: Registration,
        pub state: i32,
    }
}

/// One activation of a function, or on x64 of one of its catch blocks.
pub struct Frame {
    pub function: Function,
    /// The address of the function's tables.
    pub tables: u64,
    /// What the unwinder knows the frame by.
    pub establisher: u64,
    /// What the function's variables are relative to.
    pub locals: u64,
    /// For choosing a `try` block.
    search_state: i32,
    /// For choosing destructors.
    unwind_state: i32,
    /// The states up to this one are the business of the function, rather than of this catch block.
    floor: Option<i32>,
    /// Where the state is stored on x86, and the scope index on x64.
    progress: Ptr<u32>,
}

impl Frame {
    /// With `catching`, the part of the frame that belongs to a running catch block of that `try` block.
    pub fn registered(
        memory: &Memory,
        frame: Ptr<StateFrame>,
        tables: Ptr<Header>,
        catching: Option<u32>,
    ) -> Result<Self> {
        let function = Function::read(memory, Base(0), tables)?;
        let mut state = frame.read(memory)?.state;
        // The compiler stores only the low byte when there are few enough states.
        if function.states.len() <= 128 {
            state = (state as i8).into();
        }
        Ok(Self {
            floor: catching.and_then(|index| function.tries.get(index as usize)).map(|block| block.high),
            function,
            tables: tables.address(),
            establisher: frame.address(),
            locals: frame.address() + StateFrame::size(Width::Bits32),
            search_state: state,
            unwind_state: state,
            progress: StateFrame::state(frame, Width::Bits32).cast(),
        })
    }

    fn dispatched(memory: &Memory, pointer: Ptr<DispatcherContext>, is_compressed: bool) -> Result<Self> {
        let dispatcher = pointer.read(memory)?;
        let base = Base(dispatcher.image_base);
        let tables = base.address(memory.read(dispatcher.handler_data)?);
        let start = base.address(memory.read(dispatcher.function_entry)?);
        let function = if is_compressed {
            compressed::function(memory, base, tables, start)?
        } else {
            Function::read(memory, base, Ptr::new(tables))?
        };
        let state = function.state_at(dispatcher.pc);
        let mut parent = function.parent_slot.map(|slot| (slot, NO_STATE));
        for block in
            function.tries.iter().filter(|block| !is_compressed && block.high < state && state <= block.catch_high)
        {
            let catch = block.catches(memory)?.into_iter().find(|catch| catch.block == start);
            parent = parent.or(catch.map(|catch| (catch.parent_slot, block.high)));
        }
        let value = dispatcher.scope_index & progress::VALUE;
        let (search_state, unwind_state) = match (dispatcher.scope_index - value, function.tries.get(value as usize)) {
            (progress::IN_CATCH, Some(block)) => (block.catch_high, block.low),
            (progress::UNWOUND, _) => (value as i32 - 1, value as i32 - 1),
            _ => (state, state),
        };
        let establisher = dispatcher.establisher;
        Ok(Self {
            function,
            tables,
            establisher,
            locals: parent.map_or(Ok(establisher), |(slot, _)| memory.read(establisher.wrapping_add(slot.into())))?,
            search_state,
            unwind_state,
            floor: parent.map(|(_, floor)| floor),
            progress: DispatcherContext::scope_index(pointer, Width::Bits64),
        })
    }

    pub fn set_state(&self, memory: &Memory, state: i32) -> Result<()> {
        let stored =
            memory.width().pick(state as u32, progress::UNWOUND | state.wrapping_add(1) as u32 & progress::VALUE);
        Ok(self.progress.write(memory, stored)?)
    }

    /// Calls a piece of the function that the compiler has split off, and that uses the function's variables.
    pub async fn call_funclet(&self, task: &mut Task, link: Link, funclet: u64) -> Result<u64> {
        if task.width().is_64() {
            link.call(task, funclet, &[funclet, self.locals]).await
        } else {
            link.call_with(task, funclet, &[], |cpu| cpu.gpr[RBP] = self.locals).await
        }
    }

    /// Runs the destructors of the states above `target`.
    pub async fn unwind_to(&self, task: &mut Task, target: i32) -> Result<()> {
        Current::update(task, |current| current.unwinds = current.unwinds.wrapping_add(1))?;
        let mut state = self.unwind_state;
        while state > target
            && let Some(&step) = self.function.states.get(state as usize)
        {
            // States only go down, whatever corrupt tables say.
            state = step.previous.min(state - 1);
            self.set_state(task.memory(), state)?;
            let local = |offset: u32| self.locals.wrapping_add(offset.into());
            match step.cleanup {
                None => {}
                Some(Cleanup::Funclet(funclet)) => {
                    _ = self.call_funclet(task, Link::of_kind(kind::NO_THROW), funclet).await?
                }
                Some(Cleanup::Destroy { destructor, offset }) => {
                    call_method(task, destructor, [local(offset)], Ptr::NULL).await?
                }
                Some(Cleanup::DestroyThroughPointer { destructor, offset }) => {
                    let object = task.memory().read(local(offset))?;
                    call_method(task, destructor, [object], Ptr::NULL).await?;
                }
            }
        }
        Ok(Current::update(task, |current| current.unwinds = current.unwinds.wrapping_sub(1))?)
    }

    fn ignores(&self, record: &Record) -> bool {
        self.function.synchronous && !matches!(record.code, code::CXX | code::LONGJUMP | code::UNWIND_CONSOLIDATE)
    }

    /// Runs the first clause that takes the exception, after unwinding to `target`. Returns only if none does.
    pub async fn search(&self, task: &mut Task, exception: Exception, target: u64) -> Result<()> {
        let record = exception.record.read(task.memory())?;
        let thrown = Thrown::of(&record).filter(|thrown| !thrown.info.is_null());
        if self.ignores(&record) || record.code == code::BREAKPOINT {
            return Ok(());
        }
        if record.code != code::CXX && !self.function.tries.is_empty() {
            translate(task, exception, record.code).await?;
        }
        for (index, block) in self.function.tries.iter().enumerate() {
            if !(block.low..=block.high).contains(&self.search_state) || block.low <= self.floor.unwrap_or(NO_STATE) {
                continue;
            }
            for clause in block.catches(task.memory())? {
                if clause.caught.is_null() || TypeDescriptor::name(clause.caught, task.memory())?.is_empty() {
                    if thrown.is_none() && clause.adjectives & adjective::STANDARD_ELLIPSIS != 0 {
                        continue;
                    }
                } else if let Some(thrown) = thrown
                    && let Some(view) = thrown.conversion(task.memory(), &clause)?
                {
                    if clause.offset != 0 {
                        thrown
                            .copy_to(task, self.locals.wrapping_add_signed(clause.offset.into()), &clause, &view)
                            .await?;
                    }
                } else {
                    continue;
                }
                return catch::run(task, self, index, &clause, exception, target).await;
            }
        }
        if self.function.noexcept && self.floor.is_none() && thrown.is_some() {
            terminate_with(task, exception).await?;
        }
        Ok(())
    }
}

/// Gives the thread's `_set_se_translator` function the chance to throw a C++ exception in place of another.
async fn translate(task: &mut Task, exception: Exception, code: u32) -> Result<()> {
    let Some(translator) = Current::read(task)?.translator.non_null() else { return Ok(()) };
    let stack_pointer = task.cpu.stack_pointer();
    let pointers = push(task, exception)?;
    let link = Link::new(kind::PLAIN, 0, exception.context);
    link.call(task, translator.address(), &[code.into(), pointers.address()]).await?;
    task.cpu.gpr[RSP] = stack_pointer;
    Ok(())
}

/// On x86 the function's own stub jumps here with its tables in EAX.
async fn frame_handler<const COMPRESSED: bool>(
    task: &mut Task,
    record: Ptr<Record>,
    establisher: Word,
    context: Ptr<Context>,
    dispatcher: Ptr<DispatcherContext>,
) -> Result<u32> {
    let memory = task.memory();
    let frame = match task.width() {
        Width::Bits32 => Frame::registered(memory, Ptr::new(establisher.0), Ptr::new(task.cpu.gpr[RAX]), None)?,
        Width::Bits64 => Frame::dispatched(memory, dispatcher, COMPRESSED)?,
    };
    let exception = record.read(memory)?;
    if !exception.is_unwinding() {
        frame.search(task, Exception { record, context }, frame.establisher).await?;
    } else if !frame.ignores(&exception) {
        let target = match exception.parameter(TARGET_STATE) {
            _ if exception.flags & flag::TARGET_UNWIND == 0 => frame.floor.unwrap_or(NO_STATE),
            Some(state) if exception.code == code::UNWIND_CONSOLIDATE => state as i32,
            _ => frame.function.state_at(dispatcher.read(memory)?.target_ip),
        };
        frame.unwind_to(task, target).await?;
    }
    Ok(disposition::CONTINUE_SEARCH)
}

async fn unwind_for_longjmp(task: &mut Task, buffer: Ptr<JumpBuffer32>) -> Result<()> {
    let buffer = buffer.read(task.memory())?;
    let (frame, tables) = (Ptr::new(buffer.registration.into()), Ptr::new(buffer.unwinder_data[0].into()));
    Frame::registered(task.memory(), frame, tables, None)?.unwind_to(task, buffer.try_level).await
}
