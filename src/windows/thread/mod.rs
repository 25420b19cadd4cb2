//! To come.

use super::Thread;
use super::api::{Char, Family, KERNEL32, Or, Result, Str, Task, exports};

pub const FAMILIES: &[Family] = &[exports! { stdcall in KERNEL32:
    GetLastError = get_last_error, partial("example");
    lstrlenA / lstrlenW = length;
    "ExampleCallback" = callback;
}];

fn get_last_error(thread: &mut Thread) -> Result<u32> {
    Ok(thread.last_error()?.0)
}

fn length<C: Char>(thread: &mut Thread, text: Str<C>) -> Result<Or<i32, -1>> {
    Ok(Or(text.units(thread.memory())?.len() as i32))
}

async fn callback(task: &mut Task, function: crate::memory::Ptr, argument: u32) -> Result<u32> {
    Ok(task.call(function.address(), &[argument.into()]).await? as u32)
}

/// Handles suspension and termination after `ThreadHandle::interrupt`.
pub fn on_interrupt(_: &mut Thread) -> Result<()> {
    Ok(())
}
