//! The functions on environment variables.

use zerocopy::IntoBytes;

use super::{Variables, change, get, set, variables};
use crate::memory::Ptr;
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::text::{Buffer, from_wide};
use crate::windows::{Thread, heap};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    ExpandEnvironmentStringsA / ExpandEnvironmentStringsW = expand;
    FreeEnvironmentStringsA = free_strings;
    FreeEnvironmentStringsW = free_strings;
    GetEnvironmentStrings = get_strings<u8>;
    GetEnvironmentStringsA / GetEnvironmentStringsW = get_strings;
    GetEnvironmentVariableA / GetEnvironmentVariableW = get_variable;
    SetEnvironmentStringsW = set_strings;
    SetEnvironmentVariableA / SetEnvironmentVariableW = set_variable;
};

fn get_variable<C: Char>(thread: &mut Thread, name: Str<C>, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    let value = get(&thread.process, &name.optional(thread)?.unwrap_or_default())?.ok_or(Error::ENVVAR_NOT_FOUND)?;
    if value.is_empty() {
        // The result is 0 as for a failure, so only this tells them apart.
        thread.set_last_error(Error::SUCCESS)?;
    }
    Ok(Buffer(buffer, capacity).write_or_size(thread, &value)?)
}

fn set_variable<C: Char>(thread: &mut Thread, name: Str<C>, value: Str<C>) -> Result<Success> {
    let name = name.optional(thread)?.ok_or(Error::ENVVAR_NOT_FOUND)?;
    if name.split_first().is_none_or(|(_, rest)| rest.contains(&b'='.into())) {
        return Err(Error::INVALID_PARAMETER.into());
    }
    set(&thread.process, &name, value.optional(thread)?.as_deref()).map(|()| Success)
}

fn get_strings<C: Char>(thread: &mut Thread) -> Result<Ptr<C>> {
    let block = from_wide::<C>(&thread.process, &variables(&thread.process)?.to_block());
    heap::allocate_bytes(&thread.process, block.as_bytes()).map(Ptr::new)
}

fn free_strings(thread: &mut Thread, block: Ptr) -> Result<Success> {
    heap::free(&thread.process, block.address()).map(|()| Success)
}

fn set_strings(thread: &mut Thread, block: Ptr<u16>) -> Result<Success> {
    let new = Variables::read(&thread.process, block)?;
    change(&thread.process, |variables| *variables = new).map(|()| Success)
}

fn expand<C: Char>(thread: &mut Thread, text: Str<C>, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    let expanded = variables(&thread.process)?.expand(&text.optional(thread)?.unwrap_or_default());
    Ok(Buffer(buffer, capacity).try_write(thread, &expanded)?.0 + 1)
}
