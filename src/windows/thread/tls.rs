//! What a thread keeps in its TEB: `TlsAlloc` slots and the last error.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::threads;
use crate::loader::pe::layout::{TLS_SLOTS, Teb};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, KERNEL32, NTDLL, Or, Result, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::{Thread, heap};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetLastError = get_last_error;
    SetLastError = set_last_error;
    TlsAlloc = allocate;
    TlsFree = free;
    TlsGetValue = get;
    TlsSetValue = set;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlGetLastNtStatus = get_last_status, partial("is derived from the last error");
    RtlGetLastWin32Error = get_last_error;
    RtlNtStatusToDosError = status_to_error;
    RtlNtStatusToDosErrorNoTeb = status_to_error;
    RtlRestoreLastWin32Error = set_last_error;
    RtlSetLastWin32Error = set_last_error;
};

/// The slots after those in the TEB, in a block that a thread gets when it first sets one.
const EXPANSION_SLOTS: u32 = 1024;
const ALL_SLOTS: u32 = TLS_SLOTS as u32 + EXPANSION_SLOTS;

/// Programs take index 0 to mean none, and never get it on Windows, where the system has taken it.
#[derive(Default)]
struct Taken(Mutex<BTreeSet<u32>>);

fn get_last_error(thread: &mut Thread) -> Result<u32> {
    Ok(thread.last_error()?.0)
}

fn get_last_status(thread: &mut Thread) -> Result<Status> {
    Ok(thread.last_error()?.into())
}

fn set_last_error(thread: &mut Thread, code: u32) -> Result<()> {
    Ok(thread.set_last_error(Error(code))?)
}

fn status_to_error(_: &mut Thread, status: u32) -> Result<Error> {
    Ok(Status(status).into())
}

/// Null for an expansion slot in a thread that has none.
#[inline]
fn slot(thread: &Thread, teb: u64, index: u32) -> Result<Ptr<Word>> {
    let (teb, width) = (Ptr::new(teb), thread.width());
    match index.checked_sub(TLS_SLOTS as u32) {
        None => Ok(Teb::tls_slots(teb, width).at(index.into(), width)),
        Some(EXPANSION_SLOTS..) => Err(Error::INVALID_PARAMETER.into()),
        Some(index) => {
            let block = Teb::tls_expansion_slots(teb, width).read(thread.memory())?;
            Ok(block.non_null().map_or(block, |block| block.at(index.into(), width)))
        }
    }
}

fn allocate(thread: &mut Thread) -> Result<Or<u32, -1>> {
    let mut taken = thread.process.state::<Taken>().0.lock();
    let index = (1..ALL_SLOTS).find(|&index| taken.insert(index)).ok_or(Error::NO_MORE_ITEMS)?;
    slot(thread, thread.teb, index)?.write_optional(thread.memory(), Word(0))?;
    Ok(Or(index))
}

fn free(thread: &mut Thread, index: u32) -> Result<Success> {
    let mut taken = thread.process.state::<Taken>().0.lock();
    if !taken.remove(&index) {
        return Err(Error::INVALID_PARAMETER.into());
    }
    for other in threads(&thread.process) {
        // The lock keeps the TEB from being released.
        let control = other.control.lock();
        if control.teb != 0 {
            slot(thread, control.teb, index)?.write_optional(thread.memory(), Word(0))?;
        }
    }
    Ok(Success)
}

fn get(thread: &mut Thread, index: u32) -> Result<Word> {
    let value = slot(thread, thread.teb, index)?.read_optional(thread.memory())?;
    thread.set_last_error(Error::SUCCESS)?;
    Ok(value.unwrap_or_default())
}

fn set(thread: &mut Thread, index: u32, value: Word) -> Result<Success> {
    if slot(thread, thread.teb, index)?.is_null() {
        let block = heap::allocate_zeroed(&thread.process, u64::from(EXPANSION_SLOTS) * thread.width().bytes())?;
        Teb::tls_expansion_slots(Ptr::new(thread.teb), thread.width()).write(thread.memory(), Ptr::new(block))?;
    }
    slot(thread, thread.teb, index)?.write(thread.memory(), value)?;
    Ok(Success)
}

/// Frees an ending thread's expansion slots.
pub(super) fn release(thread: &Thread) {
    if let Ok(block) = slot(thread, thread.teb, TLS_SLOTS as u32) {
        let _ = heap::free(&thread.process, block.address());
    }
}
