//! The record that exception handling leaves on the guest's stack under each piece of guest code that it calls.
//!
//! On Windows the dispatcher, the unwinder and the C++ runtime are ordinary code with frames and handlers of their own,
//! so a search or an unwind that starts inside a handler passes through them. Here they have no frames. A link stands
//! in: a 32-bit thread has it in its handler chain, and a 64-bit stack walk finds it behind the callback's return.

use super::Context;
use crate::cpu::{Cpu, reg};
use crate::guest_struct;
use crate::loader::pe::layout::Teb;
use crate::memory::{PageFault, Ptr, Value, Word};
use crate::windows::Thread;
use crate::windows::api::{Result, Task};

/// Starts a 64-bit link. It is not canonical, so no return address can be mistaken for it.
const SIGNATURE: u64 = u64::from_le_bytes(*b"SEH link");

/// What the called code is.
pub mod kind {
    /// A vectored handler or a consolidation callback.
    pub const PLAIN: u32 = 0;
    /// A frame's handler during a search. The subject is its registration (x86) or dispatcher context (x64).
    pub const SEARCH: u32 = 1;
    /// A frame's handler during an unwind, with the same subject.
    pub const UNWIND: u32 = 2;
    /// A C++ catch block. The subject is its `ActiveCatch`.
    pub const CATCH: u32 = 3;
    /// A destructor or copy constructor, from which no C++ exception may escape.
    pub const NO_THROW: u32 = 4;
    /// A 32-bit `__finally` block during an unwind.
    pub const FINALLY: u32 = 5;
    /// The unhandled-exception filter. An exception that escapes from it is not offered to it again.
    pub const TOP_FILTER: u32 = 6;
}

guest_struct! {
    /// Begins as a 32-bit handler registration does.
    pub struct Link {
        pub next: Word,
        pub handler: Word,
        pub kind: u32,
        pub subject: Word,
        /// Where a 64-bit stack walk goes on. If null, at the built-in function's own frame.
        pub resume: Ptr<Context>,
        /// The built-in function's stack pointer.
        pub stack_pointer: Word,
    }
}

impl Link {
    pub fn new(kind: u32, subject: u64, resume: Ptr<Context>) -> Self {
        Self { next: Word(SIGNATURE), handler: Word(0), kind, subject: Word(subject), resume, stack_pointer: Word(0) }
    }

    pub fn of_kind(kind: u32) -> Self {
        Self::new(kind, 0, Ptr::NULL)
    }

    /// The link at `address`, if what is there is one.
    pub fn at(thread: &Thread, address: u64) -> Result<Option<Self>, PageFault> {
        let (link, memory, width) = (Ptr::new(address), thread.memory(), thread.width());
        let (field, expected) = width
            .pick((Self::handler(link, width), thread.process.callback_return()), (Self::next(link, width), SIGNATURE));
        (field.read(memory)?.0 == expected).then(|| link.read(memory)).transpose()
    }

    /// Calls guest code with this link beneath it.
    pub async fn call(self, task: &mut Task, function: u64, arguments: &[u64]) -> Result<u64> {
        self.call_with(task, function, arguments, |_| {}).await
    }

    pub async fn call_with(
        mut self,
        task: &mut Task,
        function: u64,
        arguments: &[u64],
        prepare: impl FnOnce(&mut Cpu),
    ) -> Result<u64> {
        self.stack_pointer = Word(task.cpu.stack_pointer());
        let head = (!task.width().is_64()).then(|| chain_head(task));
        if let Some(head) = head {
            (self.next, self.handler) = (head.read(task.memory())?, Word(task.process.callback_return()));
        }
        let link = push(task, self.clone())?;
        if let Some(head) = head {
            head.write(task.memory(), Word(link.address()))?;
        }
        let result = task.call_with(function, arguments, prepare).await;
        task.cpu.gpr[reg::RSP] = self.stack_pointer.0;
        // A handler that has unwound has taken the link out of the chain already.
        if let Some(head) = head
            && head.read(task.memory())?.0 == link.address()
        {
            head.write(task.memory(), link.read(task.memory())?.next)?;
        }
        result
    }
}

/// `fs:[0]`: the newest handler registration of a 32-bit thread.
pub fn chain_head(thread: &Thread) -> Ptr<Word> {
    Teb::exception_list(Ptr::new(thread.teb), thread.width())
}

/// Lowers the stack pointer past `size` bytes.
pub fn reserve<T>(cpu: &mut Cpu, size: u64) -> Ptr<T> {
    const ALIGNMENT: u64 = 16;
    cpu.set_gpr(reg::RSP, cpu.stack_pointer().wrapping_sub(size) & !(ALIGNMENT - 1));
    Ptr::new(cpu.stack_pointer())
}

pub fn push<T: Value>(thread: &mut Thread, value: T) -> Result<Ptr<T>, PageFault> {
    let size = T::size(thread.width());
    let pointer = reserve(&mut thread.cpu, size);
    pointer.write(thread.memory(), value).map(|()| pointer)
}

pub fn push_context(thread: &mut Thread, cpu: &Cpu) -> Result<Ptr<Context>, PageFault> {
    let context = reserve(&mut thread.cpu, Context::size(cpu.width));
    Context::capture(context, thread.memory(), cpu).map(|()| context)
}
