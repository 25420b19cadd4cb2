//! Starting and stopping Winsock, and its last error, which is the thread's.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{DONE, Outcome, WS2_32, error};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Or, Result, exports};
use crate::windows::codes::Error;

pub const STARTUP: Family = exports! { stdcall in WS2_32:
    WSAStartup = start;
    WSACleanup = clean_up;
    WSAGetLastError = last_error;
    WSASetLastError = set_last_error;
    WSAEnumProtocolsA / WSAEnumProtocolsW = list_protocols, partial("lists none");
};

/// Minor version in the high byte.
const HIGHEST_VERSION: u16 = 0x0202;
const DESCRIPTION: &[u8] = b"WinSock 2.0";
const STATUS: &[u8] = b"Running";
/// The room for the description in `WSADATA`, which the status follows.
const DESCRIPTION_SIZE: u64 = 257;

#[derive(Default)]
struct Starts(AtomicU32);

pub fn check_started(thread: &Thread) -> Result<()> {
    if thread.process.state::<Starts>().0.load(Relaxed) == 0 { Err(error::NOT_INITIALISED.into()) } else { Ok(()) }
}

fn start(thread: &mut Thread, wanted: u16, data: Ptr) -> Result<Error> {
    if data.is_null() {
        return Ok(error::FAULT);
    }
    let version = match wanted.to_le_bytes() {
        [0, _] => return Ok(error::VERSION_NOT_SUPPORTED),
        [major @ (1 | 2), minor] => u16::from_le_bytes([major, minor.min(major)]),
        _ => HIGHEST_VERSION,
    };
    // The 64-bit structure has its obsolete fields before the texts, and the 32-bit one after them.
    let (size, description) = thread.width().pick((400, 4), (408, 16));
    let memory = thread.memory();
    memory.fill(data.address(), 0, size)?;
    memory.write(data.address(), [version, HIGHEST_VERSION])?;
    memory.write_bytes(data.address() + description, DESCRIPTION)?;
    memory.write_bytes(data.address() + description + DESCRIPTION_SIZE, STATUS)?;
    thread.process.state::<Starts>().0.fetch_add(1, Relaxed);
    Ok(Error::SUCCESS)
}

fn clean_up(thread: &mut Thread) -> Result<Outcome> {
    let counted = thread.process.state::<Starts>().0.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    counted.map(|_| DONE).map_err(|_| error::NOT_INITIALISED.into())
}

fn last_error(thread: &mut Thread) -> Result<u32> {
    Ok(thread.last_error()?.0)
}

fn set_last_error(thread: &mut Thread, code: u32) -> Result<()> {
    Ok(thread.set_last_error(Error(code))?)
}

fn list_protocols<C: Char>(thread: &mut Thread, _wanted: Ptr, _buffer: Ptr<C>, _size: Ptr<u32>) -> Result<Outcome> {
    check_started(thread).map(|()| Or(0))
}
