//! Calling guest code from a built-in function without holding the host stack.
//!
//! Such a function is a future. [`Task::call`] sets the registers up for the call and suspends it; the thread's loop
//! runs the guest, and resumes the future when the guest returns to the stub. If the guest leaves by `longjmp` or an
//! exception instead, the future is dropped, so anything it must undo belongs in a value's `Drop`.

use std::cell::Cell;
use std::future::poll_fn;
use std::ops::{Deref, DerefMut, Range};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::{Failure, Result};
use crate::cpu::Cpu;
use crate::cpu::reg::{R8, R9, RAX, RCX, RDX, RSP};
use crate::memory::PageFault;
use crate::windows::Thread;

/// Where the thread lies while it passes between the loop and a future.
type Handover = Rc<Cell<Option<Box<Thread>>>>;

/// A [`Thread`] that can call guest code.
pub struct Task {
    /// Absent only while suspended.
    thread: Option<Box<Thread>>,
    handover: Handover,
}

/// The registers from which a built-in function called guest code. An unwinder goes on from these.
#[derive(Clone, Debug)]
pub struct CallerState {
    pub gpr: [u64; 16],
    pub rip: u64,
}

/// A future that borrows the thread each time that it is polled.
pub struct Job {
    future: Pin<Box<dyn Future<Output = Result<()>>>>,
}

/// The jobs of one thread that wait for guest code to return, oldest first.
#[derive(Default)]
pub struct Suspended {
    handover: Handover,
    calls: Vec<Call>,
    /// RAX of the call that returned last.
    result: u64,
}

struct Call {
    /// The callee returns with its stack pointer here, whether or not it pops the arguments.
    arguments: Range<u64>,
    caller: CallerState,
    /// The callee is the routine after the function's stub, which has no frame of its own.
    is_routine: bool,
    job: Option<Job>,
}

impl Call {
    fn returns_with(&self, stack_pointer: u64) -> bool {
        (self.arguments.start..=self.arguments.end).contains(&stack_pointer)
    }
}

impl Task {
    /// Calls a guest function of either convention with pointer-sized arguments, and returns RAX.
    /// The general registers are as before afterwards.
    #[inline]
    pub fn call(&mut self, function: u64, arguments: &[u64]) -> impl Future<Output = Result<u64>> {
        self.call_with(function, arguments, |_| {})
    }

    /// As `call`; `prepare` may set more registers, other than the stack pointer.
    #[inline]
    pub fn call_with(
        &mut self,
        function: u64,
        arguments: &[u64],
        prepare: impl FnOnce(&mut Cpu),
    ) -> impl Future<Output = Result<u64>> {
        let mut entered = Some(self.enter_guest(function, arguments).map(|()| prepare(&mut self.cpu)));
        poll_fn(move |_| match entered.take() {
            Some(Err(fault)) => Poll::Ready(Err(fault.into())),
            Some(Ok(())) => {
                self.handover.set(self.thread.take());
                Poll::Pending
            }
            None => {
                self.thread = self.handover.take();
                Poll::Ready(Ok(self.suspended.result))
            }
        })
    }
}

impl Deref for Task {
    type Target = Thread;

    #[inline]
    fn deref(&self) -> &Thread {
        self.thread.as_ref().expect("a running task has its thread")
    }
}

impl DerefMut for Task {
    #[inline]
    fn deref_mut(&mut self) -> &mut Thread {
        self.thread.as_mut().expect("a running task has its thread")
    }
}

impl Job {
    pub fn new(thread: &Thread, body: impl AsyncFnOnce(&mut Task) -> Result<()> + 'static) -> Self {
        let handover = thread.suspended.handover.clone();
        let future = Box::pin(async move {
            let mut task = Task { thread: handover.take(), handover };
            let result = body(&mut task).await;
            task.handover.set(task.thread.take());
            result
        });
        Self { future }
    }

    /// Runs the job until it ends, or calls guest code.
    pub fn advance(mut self, thread: Box<Thread>) -> (Box<Thread>, Result<()>) {
        let handover = thread.suspended.handover.clone();
        handover.set(Some(thread));
        let poll = self.future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let mut thread = handover.take().expect("a job hands the thread back");
        let Poll::Ready(result) = poll else {
            thread.suspended.calls.last_mut().expect("a job only waits for its call").job = Some(self);
            return (thread, Ok(()));
        };
        (thread, result)
    }
}

impl Thread {
    fn enter_guest(&mut self, function: u64, arguments: &[u64]) -> Result<(), PageFault> {
        const REGISTERS: [usize; 4] = [RCX, RDX, R8, R9];
        const ALIGNMENT: u64 = 16;
        let (width, word, top) = (self.width(), self.width().bytes(), self.cpu.stack_pointer());
        self.drop_abandoned_calls(top);
        let size = arguments.len().max(REGISTERS.len()) as u64 * word;
        let start = width.truncate(top.wrapping_sub(size + word) & !(ALIGNMENT - 1));
        self.memory().write_word(start.wrapping_sub(word), self.process.callback_return())?;
        let in_registers = &REGISTERS[..width.pick(0, REGISTERS.len())];
        for (index, &argument) in arguments.iter().enumerate().skip(in_registers.len()) {
            self.memory().write_word(start + index as u64 * word, argument)?;
        }
        let caller = CallerState { gpr: self.cpu.gpr, rip: self.cpu.rip };
        self.suspended.calls.push(Call {
            arguments: start..start + size,
            caller,
            is_routine: function == self.guest.cpu.rip + 1,
            job: None,
        });
        in_registers.iter().zip(arguments).for_each(|(&register, &argument)| self.cpu.gpr[register] = argument);
        self.cpu.set_gpr(RSP, start - word);
        self.cpu.rip = width.truncate(function);
        Ok(())
    }

    /// Drops the jobs whose frames the guest has unwound: those below `stack_pointer` on the same stack.
    pub fn drop_abandoned_calls(&mut self, stack_pointer: u64) {
        let memory = &self.guest.machine.memory;
        let stack = |address| memory.region_at(address).map(|region| region.origin.base);
        let calls = &mut self.suspended.calls;
        while calls.last().is_some_and(|call| {
            call.arguments.start < stack_pointer && stack(call.arguments.start) == stack(stack_pointer)
        }) {
            calls.pop();
        }
    }

    /// If a frame that returns to this address with this stack pointer was called by a built-in function, or by the
    /// routine that follows its stub, the registers of that function.
    pub fn caller_state(&self, address: u64, stack_pointer: u64) -> Option<&CallerState> {
        const LONGEST_ROUTINE: u64 = 1024;
        let Call { caller, is_routine, .. } =
            self.suspended.calls.iter().rev().find(|call| call.returns_with(stack_pointer))?;
        let in_routine = *is_routine && address.wrapping_sub(caller.rip) < LONGEST_ROUTINE;
        (in_routine || address == self.process.callback_return()).then_some(caller)
    }

    /// The job whose call has just returned, with the registers put back as they were before it.
    pub(in crate::windows) fn returning_job(&mut self) -> Result<Job> {
        let stack_pointer = self.cpu.stack_pointer();
        let (cpu, Suspended { calls, result, .. }) = (&mut self.guest.cpu, &mut self.suspended);
        let index = calls.iter().rposition(|call| call.returns_with(stack_pointer));
        let Some((index, job)) = index.and_then(|index| Some((index, calls[index].job.take()?))) else {
            return Err(Failure::unsupported("a callback returned on another stack or thread than it was called on"));
        };
        *result = cpu.gpr[RAX];
        (cpu.gpr, cpu.rip) = (calls[index].caller.gpr, calls[index].caller.rip);
        calls.drain(index..=index);
        Ok(job)
    }
}
