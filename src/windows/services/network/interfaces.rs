//! iphlpapi's list of network interfaces, which is empty: not even the loopback one is listed.

use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::services::{allocate, declined, free};

const IPHLPAPI: &[&str] = &["iphlpapi"];

pub const INTERFACES: Family = exports! { stdcall in IPHLPAPI:
    GetAdaptersAddresses = adapter_addresses;
    GetAdaptersInfo = no_data;
    GetNetworkParams = no_data;
    GetIfTable2 = interface_table;
    GetIfTable2Ex | GetAnycastIpAddressTable | GetIpForwardTable2 | GetIpInterfaceTable | GetUnicastIpAddressTable = filtered_table;
    ConvertInterfaceIndexToLuid | ConvertInterfaceLuidToIndex | ConvertInterfaceNameToLuidW = convert;
    ConvertInterfaceLuidToNameW | ConvertInterfaceLuidToAlias = convert_to_text;
    GetBestRoute2 = best_route;
    NotifyIpInterfaceChange | NotifyRouteChange2 | NotifyUnicastIpAddressChange = watch, partial("never calls back");
    CancelMibChangeNotify2 = stop_watching;
    FreeMibTable = free;
    if_nametoindex = index_of;
    if_indextoname = name_of;
};

declined! {
    convert(Word, Ptr) -> Error = Error::FILE_NOT_FOUND;
    convert_to_text(Ptr, Ptr, Word) -> Error = Error::INVALID_PARAMETER;
    best_route(Ptr, u32, Ptr, Ptr, u32, Ptr, Ptr) -> Error = Error::NETWORK_UNREACHABLE;
}

/// Nothing ever changes. The handle is a block of the heap.
fn watch(
    thread: &mut Thread,
    _family: u16,
    _callback: Ptr,
    _context: Ptr,
    _at_once: u8,
    handle: Ptr<Ptr>,
) -> Result<Error> {
    handle.write(thread.memory(), allocate(thread, &[])?)?;
    Ok(Error::SUCCESS)
}

fn stop_watching(thread: &mut Thread, handle: Ptr) -> Result<Error> {
    free(thread, handle).map(|()| Error::SUCCESS)
}

fn no_data(_: &mut Thread, _buffer: Ptr, _size: Ptr<u32>) -> Result<Error> {
    Ok(Error::NO_DATA)
}

fn adapter_addresses(
    thread: &mut Thread,
    _family: u32,
    _flags: u32,
    _reserved: Ptr,
    buffer: Ptr,
    size: Ptr<u32>,
) -> Result<Error> {
    no_data(thread, buffer, size)
}

fn interface_table(thread: &mut Thread, result: Ptr<Ptr>) -> Result<Error> {
    let no_rows = 0u64.to_le_bytes();
    result.write(thread.memory(), allocate(thread, &no_rows)?)?;
    Ok(Error::SUCCESS)
}

fn filtered_table(thread: &mut Thread, _which: u32, result: Ptr<Ptr>) -> Result<Error> {
    interface_table(thread, result)
}

fn index_of(_: &mut Thread, _name: Str<u8>) -> Result<u32> {
    Ok(0)
}

fn name_of(_: &mut Thread, _index: u32, _buffer: Ptr) -> Result<Ptr> {
    Ok(Ptr::NULL)
}
