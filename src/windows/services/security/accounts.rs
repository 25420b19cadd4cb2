//! The one user, as secur32 and netapi32 describe them. The computer is in a workgroup, not a domain.

use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::services::{USER_NAME, allocate, allocate_text, free};
use crate::windows::system::COMPUTER_NAME;
use crate::windows::text::{wide, write_sized, write_terminated};

const SECUR32: &[&str] = &["secur32"];
const NETAPI32: &[&str] = &["netapi32"];

pub const ACCOUNTS: Family = exports! { stdcall in SECUR32:
    GetUserNameExA / GetUserNameExW = user_name;
};

pub const NETWORK_ACCOUNTS: Family = exports! { stdcall in NETAPI32:
    NetApiBufferFree = free_buffer;
    NetGetJoinInformation = membership;
    NetUserGetInfo = user_information, partial("levels 0 and 10, which hold only names");
};

fn user_name<C: Char>(thread: &mut Thread, format: u32, buffer: Ptr<C>, size: Ptr<u32>) -> Result<Success> {
    const WITH_DOMAIN: u32 = 2;
    if format != WITH_DOMAIN {
        return Err(Error::NONE_MAPPED.into());
    }
    write_sized(thread, buffer, size, &wide(&format!("{COMPUTER_NAME}\\{USER_NAME}")), Error::MORE_DATA)
        .map(|()| Success)
}

fn free_buffer(thread: &mut Thread, buffer: Ptr) -> Result<Error> {
    free(thread, buffer).map(|()| Error::SUCCESS)
}

fn membership(thread: &mut Thread, _server: Str<u16>, name: Ptr<Ptr<u16>>, status: Ptr<u32>) -> Result<Error> {
    const IN_WORKGROUP: u32 = 2;
    name.write(thread.memory(), allocate_text(thread, "WORKGROUP")?)?;
    status.write(thread.memory(), IN_WORKGROUP)?;
    Ok(Error::SUCCESS)
}

/// One block has the name, two comments and the full name, and then the text. All but the first are empty.
fn user_information(
    thread: &mut Thread,
    _server: Str<u16>,
    name: Str<u16>,
    level: u32,
    result: Ptr<Ptr>,
) -> Result<Error> {
    const USER_NOT_FOUND: Error = Error(2221);
    if !name.string(thread)?.eq_ignore_ascii_case(USER_NAME) {
        return Ok(USER_NOT_FOUND);
    }
    if !matches!(level, 0 | 10) {
        return Ok(Error::INVALID_LEVEL);
    }
    let (width, name) = (thread.width(), wide(USER_NAME));
    let block = allocate::<[Word; 4]>(thread, &vec![0; 4 * width.bytes() as usize + 2 * (name.len() + 1)])?;
    let text = block.at(1, width).cast::<u16>();
    let empty = text.at(name.len() as u64, width);
    write_terminated(thread.memory(), text, &name)?;
    block.write(thread.memory(), [text, empty, empty, empty].map(|it| Word(it.address())))?;
    result.write(thread.memory(), block.cast())?;
    Ok(Error::SUCCESS)
}
