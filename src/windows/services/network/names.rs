//! Resolving names. Only numbers and this machine's own names have an answer.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::addresses::octets;
use super::startup::check_started;
use super::{DONE, Outcome, WS2_32, error, family};
use crate::guest_struct;
use crate::memory::{Ptr, Value, Word};
use crate::windows::api::{Char, Failure, Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::services::{allocate, free};
use crate::windows::system::COMPUTER_NAME;
use crate::windows::text::{Buffer, wide};
use crate::windows::{Thread, heap};

pub const NAMES: Family = exports! { stdcall in WS2_32:
    gethostname / GetHostNameW = host_name;
    getaddrinfo / GetAddrInfoW = resolve, partial("gives no canonical name");
    freeaddrinfo = free_list;
    FreeAddrInfoW = free_list;
    gethostbyname = no_host, partial("finds nothing");
    gethostbyaddr = no_host_at, partial("finds nothing");
    getservbyname = no_service, partial("finds nothing");
    getservbyport = no_service, partial("finds nothing");
    getprotobyname = no_protocol, partial("finds nothing");
};

const PASSIVE: u32 = 1;
const NUMERIC_HOST: u32 = 4;
const SERVICES: [(&str, u16); 6] =
    [("ftp", 21), ("ssh", 22), ("smtp", 25), ("domain", 53), ("http", 80), ("https", 443)];

guest_struct! {
    struct AddressInfo {
        flags: u32,
        family: i32,
        socket_type: i32,
        protocol: i32,
        address_size: Word,
        canonical_name: Ptr,
        address: Ptr,
        next: Ptr<AddressInfo>,
    }
}

fn host_name<C: Char>(thread: &mut Thread, buffer: Ptr<C>, capacity: i32) -> Result<Outcome> {
    check_started(thread)?;
    let (_, fits) = Buffer(buffer, capacity.max(0) as u32).try_write(thread, &wide(COMPUTER_NAME))?;
    if fits { Ok(DONE) } else { Err(error::FAULT.into()) }
}

fn family_of(address: IpAddr) -> i32 {
    if address.is_ipv4() { family::IPV4 } else { family::IPV6 }
}

/// `sockaddr_in` or `sockaddr_in6`.
fn socket_address(address: IpAddr, port: u16) -> Vec<u8> {
    let (before, after) = if address.is_ipv4() { (0, 8) } else { (4, 4) };
    let family = (family_of(address) as u16).to_le_bytes();
    [&family, &port.to_be_bytes(), &[0; 8][..before], &octets(address), &[0; 8][..after]].concat()
}

fn addresses_of(host: Option<&str>, flags: u32) -> Vec<IpAddr> {
    let is_own = |name: &str| ["", "localhost", COMPUTER_NAME].iter().any(|own| own.eq_ignore_ascii_case(name));
    match host {
        None if flags & PASSIVE != 0 => vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        Some(host) if flags & NUMERIC_HOST != 0 || !is_own(host) => host.parse().into_iter().collect(),
        _ => vec![Ipv6Addr::LOCALHOST.into(), Ipv4Addr::LOCALHOST.into()],
    }
}

fn look_up(
    thread: &Thread,
    host: Option<String>,
    service: Option<String>,
    hints: &AddressInfo,
) -> Result<Ptr<AddressInfo>> {
    check_started(thread)?;
    let port = match service.as_deref() {
        None if host.is_none() => return Err(error::HOST_NOT_FOUND.into()),
        None | Some("") => 0,
        Some(name) => {
            let named = SERVICES.iter().find(|service| service.0 == name).map(|service| service.1);
            named.or(name.parse().ok()).ok_or(error::SERVICE_NOT_FOUND)?
        }
    };
    let mut list = Ptr::NULL;
    for address in addresses_of(host.as_deref(), hints.flags).into_iter().rev() {
        if [family::UNSPECIFIED, family_of(address)].contains(&hints.family) {
            let bytes = socket_address(address, port);
            let entry = Ptr::new(heap::allocate(&thread.process, AddressInfo::size(thread.width()))?);
            let info = AddressInfo {
                flags: 0,
                family: family_of(address),
                address_size: Word(bytes.len() as u64),
                canonical_name: Ptr::NULL,
                address: allocate(thread, &bytes)?,
                next: list,
                ..*hints
            };
            entry.write(thread.memory(), info)?;
            list = entry;
        }
    }
    Ok(list.non_null().ok_or(error::HOST_NOT_FOUND)?)
}

/// The error is both returned and left as the last one.
fn resolve<C: Char>(
    thread: &mut Thread,
    host: Str<C>,
    service: Str<C>,
    hints: Ptr<AddressInfo>,
    result: Ptr<Ptr<AddressInfo>>,
) -> Result<Error> {
    let string = |text: Str<C>| (!text.is_null()).then(|| text.string(thread)).transpose();
    let hints = hints.read_optional(thread.memory())?.unwrap_or_default();
    let (list, error) = match look_up(thread, string(host)?, string(service)?, &hints) {
        Ok(list) => (list, Error::SUCCESS),
        Err(Failure::Error(error)) => (Ptr::NULL, error),
        Err(other) => return Err(other),
    };
    result.write(thread.memory(), list)?;
    thread.set_last_error(error)?;
    Ok(error)
}

fn free_list(thread: &mut Thread, mut list: Ptr<AddressInfo>) -> Result<()> {
    while let Some(entry) = list.read_optional(thread.memory())? {
        thread.machine.check_running()?;
        free(thread, entry.address)?;
        free(thread, list.cast())?;
        list = entry.next;
    }
    Ok(())
}

fn no_host(thread: &mut Thread, _name: Str<u8>) -> Result<Ptr> {
    check_started(thread).and(Err(error::HOST_NOT_FOUND.into()))
}

fn no_host_at(thread: &mut Thread, _address: Ptr, _size: i32, _family: i32) -> Result<Ptr> {
    check_started(thread).and(Err(error::HOST_NOT_FOUND.into()))
}

fn no_service(thread: &mut Thread, _name_or_port: Word, _protocol: Str<u8>) -> Result<Ptr> {
    check_started(thread).and(Err(error::NO_DATA.into()))
}

fn no_protocol(thread: &mut Thread, _name: Str<u8>) -> Result<Ptr> {
    check_started(thread).and(Err(error::NO_DATA.into()))
}
