//! iphlpapi's lists of network interfaces. The adapters' has the loopback interface, and the others are empty.

use std::net::Ipv4Addr;

use zerocopy::IntoBytes;

use super::family;
use crate::guest_struct;
use crate::memory::{Ptr, Value, Width, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::io::socket::encode_address;
use crate::windows::services::{allocate, declined, free};
use crate::windows::system::encode;
use crate::windows::text::wide;

const IPHLPAPI: &[&str] = &["iphlpapi"];
const LOOPBACK_INDEX: u32 = 1;

pub const INTERFACES: Family = exports! { stdcall in IPHLPAPI:
    GetAdaptersAddresses = adapter_addresses, partial("gives the IPv4 address only");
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

guest_struct! {
    /// `IP_ADAPTER_ADDRESSES`.
    struct Adapter {
        length_and_index: u64, next: Ptr, name: Ptr, addresses: Ptr, other_addresses: [Word; 3], suffix: Ptr,
        description: Ptr, friendly_name: Ptr, hardware_address: [u32; 3], flags: u32, largest_packet: u32, kind: u32,
        state: u32, ipv6: [u32; 17], prefixes: Ptr, speeds: [u64; 2], servers: [Word; 2], metrics: [u32; 2], luid: u64,
        dhcp: [Word; 2], network: [u32; 7], dhcp6: [Word; 2], client: [[u32; 5]; 7], suffixes: Ptr,
    }

    /// `IP_ADAPTER_UNICAST_ADDRESS`.
    struct Unicast {
        length: u64, next: Ptr, address: Ptr, address_size: Word, origins: [u32; 2], state: u32, lifetimes: [u32; 3],
        prefix_length: u8,
    }
}

/// The loopback adapter and all that it points to, for a buffer at `at`.
fn loopback_adapter(at: Ptr, width: Width, with_address: bool) -> Vec<u8> {
    const SOFTWARE_LOOPBACK: u32 = 24;
    const UP: u32 = 1;
    const WELL_KNOWN: u32 = 2;
    const PREFERRED: u32 = 4;
    let mut rest = Vec::new();
    let mut place = |bytes: &[u8]| {
        rest.extend(bytes);
        at.byte_add(Adapter::size(width) + (rest.len() - bytes.len()) as u64)
    };
    let socket_address = encode_address((Ipv4Addr::LOCALHOST, 0).into());
    let unicast = Unicast {
        length: Unicast::size(width),
        address: place(&socket_address),
        address_size: Word(socket_address.len() as u64),
        origins: [WELL_KNOWN; 2],
        state: PREFERRED,
        lifetimes: [u32::MAX; 3],
        prefix_length: 8,
        ..Unicast::default()
    };
    let (addresses, title) = (place(&encode(&unicast, width)), place(wide("Loopback\0").as_bytes()));
    let adapter = Adapter {
        length_and_index: u64::from(LOOPBACK_INDEX) << 32 | Adapter::size(width),
        addresses: if with_address { addresses } else { Ptr::NULL },
        suffix: place(&[0; 2]),
        name: place(b"{00000000-0000-0000-0000-000000000003}\0"),
        description: title,
        friendly_name: title,
        largest_packet: u32::MAX,
        kind: SOFTWARE_LOOPBACK,
        state: UP,
        luid: u64::from(SOFTWARE_LOOPBACK) << 48,
        ..Adapter::default()
    };
    [encode(&adapter, width), rest].concat()
}

fn no_data(_: &mut Thread, _buffer: Ptr, _size: Ptr<u32>) -> Result<Error> {
    Ok(Error::NO_DATA)
}

fn adapter_addresses(
    thread: &mut Thread,
    wanted_family: i32,
    _flags: u32,
    _reserved: Ptr,
    buffer: Ptr,
    size: Ptr<u32>,
) -> Result<Error> {
    let bytes = loopback_adapter(buffer, thread.width(), wanted_family != family::IPV6);
    if buffer.is_null() || bytes.len() > size.read(thread.memory())? as usize {
        size.write(thread.memory(), bytes.len() as u32)?;
        return Ok(Error::BUFFER_OVERFLOW);
    }
    thread.memory().write_bytes(buffer.address(), &bytes)?;
    Ok(Error::SUCCESS)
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
