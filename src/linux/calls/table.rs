//! From a call's number to its handler, and from a handler's signature to its marshalling.

use std::sync::OnceLock;

use super::FAMILIES;
use crate::linux::abi::{Abort, Argument, Errno, Outcome, Registers, Returned, Width};
use crate::linux::task::Task;
use crate::machine::Event;
use crate::memory::Memory;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Full,
    Partial,
    /// It always fails, as it would for a user without the privilege or on a machine without the feature.
    Refused,
}

pub struct Call {
    pub name: &'static str,
    only_bits: Option<u32>,
    pub support: Support,
    pub note: &'static str,
    invoke: fn(&mut Task, Registers) -> Outcome,
    show: fn(&Memory, Registers) -> String,
}

impl Call {
    pub const fn new(
        name: &'static str,
        invoke: fn(&mut Task, Registers) -> Outcome,
        show: fn(&Memory, Registers) -> String,
    ) -> Self {
        Self { name, only_bits: None, support: Support::Full, note: "", invoke, show }
    }

    pub const fn only(self, bits: u32) -> Self {
        Self { only_bits: Some(bits), ..self }
    }

    pub const fn partial(self, note: &'static str) -> Self {
        Self { support: Support::Partial, note, ..self }
    }

    pub const fn refused(self, note: &'static str) -> Self {
        Self { support: Support::Refused, note, ..self }
    }

    pub fn serves(&self, abi: Width) -> bool {
        self.only_bits.is_none_or(|bits| bits == abi.bits())
    }
}

/// A function of a task and up to six [`Argument`]s.
pub trait Handler<Arguments> {
    fn invoke(self, task: &mut Task, registers: Registers) -> Outcome;
    fn show(self, memory: &Memory, registers: Registers) -> String;
}

macro_rules! handlers {
    ($(($($argument:ident)*))*) => {$(
        #[allow(unused_mut, unused_variables, reason = "one form has no arguments")]
        impl<R: Returned, $($argument: Argument,)* T: Fn(&mut Task $(, $argument)*) -> Outcome<R>>
            Handler<(R, $($argument,)*)> for T
        {
            #[inline]
            fn invoke(self, task: &mut Task, mut registers: Registers) -> Outcome {
                self(task $(, $argument::take(&mut registers))*).map(R::value)
            }

            fn show(self, memory: &Memory, mut registers: Registers) -> String {
                <[String]>::join(&[$($argument::take(&mut registers).show(memory)),*], ", ")
            }
        }
    )*};
}
handlers! { () (A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E F) }

/// Above every call's number in either ABI.
pub const NUMBERS: usize = 512;

pub fn name_of(abi: Width, number: usize) -> Option<&'static str> {
    match abi {
        Width::Bits32 => syscalls::x86::Sysno::new(number).map(|call| call.name()),
        Width::Bits64 => syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
    }
}

pub fn find(abi: Width, name: &str) -> Option<&'static Call> {
    FAMILIES.iter().flat_map(|(_, calls)| *calls).find(|call| call.name == name && call.serves(abi))
}

/// The handler for each number, looked up by name the first time that the number is used.
static HANDLERS: [[OnceLock<Option<&Call>>; NUMBERS]; 2] = [const { [const { OnceLock::new() }; NUMBERS] }; 2];

#[inline]
pub fn dispatch(task: &mut Task, abi: Width, number: u32) -> Outcome {
    let slot = HANDLERS[usize::from(abi.is_64())].get(number as usize);
    let call = slot.and_then(|slot| *slot.get_or_init(|| find(abi, name_of(abi, number as usize)?)));
    let registers = |task: &Task| Registers::of(&task.thread.cpu, abi);
    match call {
        Some(call) if !task.process.world.wants_call(call.name) => (call.invoke)(task, registers(task)),
        _ if let Some(result) = intercept(task, abi, number) => Ok(result),
        Some(call) => invoke_and_report(task, call, registers(task)),
        None => unimplemented_call(task, abi, number),
    }
}

/// Lets whoever runs the process answer in the kernel's place.
#[cold]
fn intercept(task: &mut Task, abi: Width, number: u32) -> Option<u64> {
    let observer = task.process.world.observer.clone()?;
    observer.intercept_system_call(&mut task.thread, name_of(abi, number as usize)?)
}

#[cold]
fn invoke_and_report(task: &mut Task, call: &Call, registers: Registers) -> Outcome {
    let arguments = (call.show)(task.memory(), registers);
    let outcome = (call.invoke)(task, registers);
    let result = match &outcome {
        Ok(address @ 0x10_0000..) => Some(format!("{address:#x}")),
        Ok(value) => Some(value.to_string()),
        Err(Abort::Error(error)) => Some(describe(*error)),
        Err(Abort::Interrupted | Abort::Retry) => Some("? (interrupted by a signal)".into()),
        Err(Abort::ThreadExit | Abort::Stop(_)) => None,
    };
    task.thread.machine.emit(|| Event::Call { thread: task.tid as u32, name: call.name, arguments, result });
    outcome
}

#[cold]
fn unimplemented_call(task: &Task, abi: Width, number: u32) -> Outcome {
    let name = name_of(abi, number as usize).unwrap_or("unknown");
    log::info!("system call {number} ({name}) is not implemented");
    if task.process.world.wants_call(name) {
        let (arguments, result) = (format!("number {number}, not implemented"), Some(describe(Errno::NOSYS)));
        task.thread.machine.emit(|| Event::Call { thread: task.tid as u32, name, arguments, result });
    }
    Err(Errno::NOSYS.into())
}

fn describe(error: Errno) -> String {
    let name = syscalls::Errno::new(error.raw_os_error()).name_and_description();
    name.map_or_else(|| format!("-{}", error.raw_os_error()), |(name, meaning)| format!("-1 {name} ({meaning})"))
}
