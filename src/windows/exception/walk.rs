//! Walking a 64-bit stack, through the places where built-in functions have called guest code.

use std::ops::Range;
use std::sync::Arc;

use super::Context;
use super::frames::DispatcherContext;
use super::link::{Link, kind};
use super::stack::Stack;
use super::{cxx, tables};
use crate::cpu::reg;
use crate::image::unwind_x64::{Function, FunctionTable, Handler, Registers};
use crate::machine::Module;
use crate::memory::{Memory, Ptr};
use crate::windows::Thread;
use crate::windows::api::{Result, Task};

pub struct Walk {
    /// Those of the next frame.
    pub registers: Registers,
    /// The frame that the last step left.
    pub frame: StackFrame,
    stack: Range<u64>,
    /// The image and function of an earlier frame, which are often those of the next one too.
    image: Option<(Arc<Module>, FunctionTable)>,
    function: Option<Function>,
    /// What a link has just said about the next frame.
    scope_index: u32,
    collided: bool,
}

#[derive(Default)]
pub struct StackFrame {
    /// As they are in the frame itself.
    pub registers: Registers,
    pub establisher: u64,
    pub handler: Option<(Function, Handler)>,
    /// How far the frame's handler got in an unwind that did not finish. Only the handler knows what it means.
    pub scope_index: u32,
    pub collided: bool,
}

pub enum Step {
    Frame,
    Link(Link),
    /// The thread's start.
    End,
    /// The walk has left the thread's stack, or met tables that make no sense.
    Lost,
}

impl Walk {
    pub fn new(thread: &Thread, registers: Registers) -> Result<Self> {
        let (frame, stack) = (StackFrame::default(), Stack::of(thread)?.usable);
        Ok(Self { registers, frame, stack, image: None, function: None, scope_index: 0, collided: false })
    }

    /// Starts at the caller of the built-in function that is running.
    pub fn from_caller(thread: &Thread) -> Result<Self> {
        let mut registers = Registers::of(&thread.cpu);
        registers.rip = thread.memory().read(registers.stack_pointer())?;
        registers.gpr[reg::RSP] += 8;
        Self::new(thread, registers)
    }

    pub async fn step(&mut self, task: &mut Task) -> Result<Step> {
        task.machine.check_running()?;
        let stack_pointer = self.registers.stack_pointer();
        if stack_pointer == self.stack.end {
            return Ok(Step::End);
        }
        if !self.stack.contains(&stack_pointer) {
            return Ok(Step::Lost);
        }
        let built_in = task.caller_state(self.registers.rip, stack_pointer);
        if built_in.is_some() || self.registers.rip == task.process.callback_return() {
            let Some(caller) = built_in else { return Ok(Step::Lost) };
            (self.registers.gpr, self.registers.rip) = (caller.gpr, caller.rip);
            if !self.stack.contains(&self.registers.stack_pointer()) || task.machine.module_at(caller.rip).is_none() {
                return Ok(Step::End);
            }
            if let Some(link) = Link::at(task, self.registers.stack_pointer())? {
                self.follow(task, &link)?;
                return Ok(Step::Link(link));
            }
        }
        let function = match self.function_in_image(task, self.registers.rip) {
            None => tables::find_function(task, self.registers.rip).await?,
            found => found,
        };
        Ok(self.leave_frame(task.memory(), function).map_or(Step::Lost, |()| Step::Frame))
    }

    fn follow(&mut self, thread: &Thread, link: &Link) -> Result<()> {
        let memory = thread.memory();
        match link.resume.non_null() {
            Some(context) => self.registers = Context::registers(context, memory)?,
            None => self.registers.gpr[reg::RSP] = link.stack_pointer.0,
        }
        self.collided = link.kind == kind::UNWIND;
        self.scope_index = match link.kind {
            kind::UNWIND => Ptr::<DispatcherContext>::new(link.subject.0).read(memory)?.scope_index,
            kind::CATCH => cxx::scope_index_under(memory, link)?,
            _ => 0,
        };
        Ok(())
    }

    fn function_in_image(&mut self, thread: &Thread, address: u64) -> Option<Function> {
        if self.function.is_none_or(|function| !(function.begin..function.end).contains(&address)) {
            if self.image.as_ref().is_none_or(|(module, _)| !module.contains(address)) {
                let module = thread.machine.module_at(address)?;
                self.image = FunctionTable::of_image(thread.memory(), module.base).map(|table| (module, table));
            }
            self.function = self.image.as_ref()?.1.find(thread.memory(), address);
        }
        self.function
    }

    fn leave_frame(&mut self, memory: &Memory, function: Option<Function>) -> Option<()> {
        let Self { frame, registers, .. } = self;
        frame.registers.clone_from(registers);
        (frame.establisher, frame.handler) = (registers.stack_pointer(), None);
        (frame.scope_index, frame.collided) =
            (std::mem::take(&mut self.scope_index), std::mem::take(&mut self.collided));
        let Some(function) = function else { return registers.leave_leaf(memory) };
        let unwound = function.unwind(memory, registers.rip, registers)?;
        (frame.establisher, frame.handler) = (unwound.establisher, unwound.handler.map(|handler| (function, handler)));
        Some(())
    }
}
