//! iphlpapi's list of network interfaces, which is empty: not even the loopback one is listed.

use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::services::{allocate, free};

const IPHLPAPI: &[&str] = &["iphlpapi"];

pub const INTERFACES: Family = exports! { stdcall in IPHLPAPI:
    GetAdaptersAddresses = adapter_addresses;
    GetAdaptersInfo = no_data;
    GetNetworkParams = no_data;
    GetIfTable2 = interface_table;
    GetIfTable2Ex = interface_table_at_level;
    FreeMibTable = free;
    if_nametoindex = index_of;
    if_indextoname = name_of;
};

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

fn interface_table_at_level(thread: &mut Thread, _level: u32, result: Ptr<Ptr>) -> Result<Error> {
    interface_table(thread, result)
}

fn index_of(_: &mut Thread, _name: Str<u8>) -> Result<u32> {
    Ok(0)
}

fn name_of(_: &mut Thread, _index: u32, _buffer: Ptr) -> Result<Ptr> {
    Ok(Ptr::NULL)
}
