//! Walking a 64-bit stack, through the places where built-in functions have called guest code.

use std::ops::Range;

use super::Context;
use super::frames::DispatcherContext;
use super::link::{Link, kind};
use super::stack::Stack;
use super::{cxx, tables};
use crate::cpu::reg;
use crate::image::unwind_x64::{Function, Handler, Registers};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Result, Task};

pub struct Walk {
    /// Those of the next frame.
    pub registers: Registers,
    stack: Range<u64>,
    /// What a link has just said about the next frame.
    scope_index: u32,
    collided: bool,
}

pub struct StackFrame {
    /// As they are in the frame itself.
    pub registers: Registers,
    pub establisher: u64,
    pub handler: Option<(Function, Handler)>,
    /// How far the frame's handler got in an unwind that did not finish. Only the handler knows what it means.
    pub scope_index: u32,
    pub collided: bool,
}

#[expect(clippy::large_enum_variant, reason = "nearly every step is a frame, and none is stored")]
pub enum Step {
    Frame(StackFrame),
    Link(Link),
    /// The thread's start.
    End,
    /// The walk has left the thread's stack, or met tables that make no sense.
    Lost,
}

impl Walk {
    pub fn new(thread: &Thread, registers: Registers) -> Result<Self> {
        Ok(Self { registers, stack: Stack::of(thread)?.usable, scope_index: 0, collided: false })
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
        self.leave_frame(task).await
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

    async fn leave_frame(&mut self, task: &mut Task) -> Result<Step> {
        let mut frame = StackFrame {
            registers: self.registers.clone(),
            establisher: self.registers.stack_pointer(),
            handler: None,
            scope_index: std::mem::take(&mut self.scope_index),
            collided: std::mem::take(&mut self.collided),
        };
        let function = tables::find_function(task, self.registers.rip).await?;
        let left = match function {
            Some(function) => function.unwind(task.memory(), self.registers.rip, &mut self.registers).map(|unwound| {
                frame.establisher = unwound.establisher;
                frame.handler = unwound.handler.map(|handler| (function, handler));
            }),
            None => self.registers.leave_leaf(task.memory()),
        };
        Ok(if left.is_some() { Step::Frame(frame) } else { Step::Lost })
    }
}
