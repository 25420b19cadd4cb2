//! Event tracing and the event log, on a machine where no session listens: providers register, and are never enabled.

use super::ADVAPI32;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;

pub const FAMILY: Family = exports! { stdcall in ADVAPI32:
    EventRegister = register;
    EventUnregister = unregister;
    EventSetInformation = set_information;
    EventEnabled = is_event_enabled;
    EventProviderEnabled = is_provider_enabled;
    EventWrite = write;
    EventWriteTransfer = write_transfer;
    RegisterEventSourceA / RegisterEventSourceW = register_source;
    DeregisterEventSource = deregister_source;
    CloseEventLog = deregister_source;
    ReportEventA / ReportEventW = report, partial("nothing keeps the log");
};

/// Registrations have no state, so they all get this handle.
const REGISTRATION: u64 = 0xe7e0;

fn check(handle: u64) -> Result<Error> {
    if handle == REGISTRATION { Ok(Error::SUCCESS) } else { Err(Error::INVALID_HANDLE.into()) }
}

fn register(thread: &mut Thread, provider: Ptr, _callback: Ptr, _argument: Ptr, handle: Ptr<u64>) -> Result<Error> {
    if provider.is_null() || handle.is_null() {
        return Err(Error::INVALID_PARAMETER.into());
    }
    handle.write(thread.memory(), REGISTRATION)?;
    Ok(Error::SUCCESS)
}

fn unregister(_: &mut Thread, handle: u64) -> Result<Error> {
    check(handle)
}

fn set_information(_: &mut Thread, handle: u64, _class: u32, _information: Ptr, _size: u32) -> Result<Error> {
    check(handle)
}

fn is_event_enabled(_: &mut Thread, _handle: u64, _event: Ptr) -> Result<bool> {
    Ok(false)
}

fn is_provider_enabled(_: &mut Thread, _handle: u64, _level: u8, _keywords: u64) -> Result<bool> {
    Ok(false)
}

fn write(_: &mut Thread, handle: u64, _event: Ptr, _count: u32, _data: Ptr) -> Result<Error> {
    check(handle)
}

fn write_transfer(
    _: &mut Thread,
    handle: u64,
    _event: Ptr,
    _activity: Ptr,
    _related: Ptr,
    _count: u32,
    _data: Ptr,
) -> Result<Error> {
    check(handle)
}

fn register_source<C: Char>(_: &mut Thread, _server: Str<C>, _source: Str<C>) -> Result<Word> {
    Ok(Word(REGISTRATION))
}

fn deregister_source(_: &mut Thread, log: Word) -> Result<Success> {
    check(log.0).map(|_| Success)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn report<C: Char>(
    _: &mut Thread,
    log: Word,
    _kind: u16,
    _category: u16,
    _event: u32,
    _user: Ptr,
    _string_count: u16,
    _data_size: u32,
    _strings: Ptr<Ptr<C>>,
    _data: Ptr,
) -> Result<Success> {
    check(log.0).map(|_| Success)
}
