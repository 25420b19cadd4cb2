//! Resolving names. Only numbers and this machine's own names have an answer.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::startup::check_started;
use super::{DONE, Outcome, WS2_32, error, family, read_address};
use crate::guest_struct;
use crate::memory::{Ptr, Value, Word};
use crate::windows::api::{Char, Failure, Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::io::socket::encode_address;
use crate::windows::services::{allocate, free};
use crate::windows::system::COMPUTER_NAME;
use crate::windows::text::{Buffer, wide};
use crate::windows::{Thread, heap};

pub const NAMES: Family = exports! { stdcall in WS2_32:
    gethostname / GetHostNameW = host_name;
    getaddrinfo / GetAddrInfoW = resolve, partial("gives no canonical name");
    freeaddrinfo = free_list;
    FreeAddrInfoW = free_list;
    getnameinfo / GetNameInfoW = name_of;
    gethostbyname = host_named;
    gethostbyaddr = host_at;
    getservbyname = service_named, partial("knows a few services");
    getservbyport = service_at, partial("knows a few services");
    getprotobyname = protocol_named;
    getprotobynumber = protocol_numbered;
};

const PASSIVE: u32 = 1;
const NUMERIC_HOST: u32 = 4;
const SERVICES: [(&str, u16); 6] =
    [("ftp", 21), ("ssh", 22), ("smtp", 25), ("domain", 53), ("http", 80), ("https", 443)];
const PROTOCOLS: [(&str, u16); 5] = [("ip", 0), ("icmp", 1), ("tcp", 6), ("udp", 17), ("ipv6", 41)];
const LOCAL_HOST: &str = "localhost";

guest_struct! {
    /// A `hostent`, `servent` or `protoent`, and after its `fields` what it points to.
    struct Entry {
        name: Ptr,
        aliases: Ptr,
        fields: [Word; 2],
        list: Ptr,
        list_end: Word,
        address: [u8; 4],
        protocol: [u8; 4],
        text: [u8; 31],
        text_end: u8,
    }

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

fn addresses_of(host: Option<&str>, flags: u32) -> Vec<IpAddr> {
    let is_own = |name: &str| ["", LOCAL_HOST, COMPUTER_NAME].iter().any(|own| own.eq_ignore_ascii_case(name));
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
            let bytes = encode_address((address, port).into());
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

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn name_of<C: Char>(
    thread: &mut Thread,
    address: Ptr,
    size: u32,
    host: Ptr<C>,
    host_capacity: u32,
    service: Ptr<C>,
    service_capacity: u32,
    flags: u32,
) -> Result<Error> {
    const HOST_AS_NUMBER: u32 = 2;
    const NAME_REQUIRED: u32 = 4;
    const SERVICE_AS_NUMBER: u32 = 8;
    check_started(thread)?;
    let address = read_address(thread.memory(), address, size)?;
    let host_name = match address.ip() {
        ip if ip.is_loopback() && flags & HOST_AS_NUMBER == 0 => LOCAL_HOST.into(),
        _ if flags & NAME_REQUIRED != 0 => return Ok(error::HOST_NOT_FOUND),
        ip => ip.to_string(),
    };
    let known = SERVICES.iter().find(|service| service.1 == address.port() && flags & SERVICE_AS_NUMBER == 0);
    let service_name = known.map_or(address.port().to_string(), |service| service.0.into());
    for (buffer, name) in [(Buffer(host, host_capacity), host_name), (Buffer(service, service_capacity), service_name)]
    {
        buffer.write_or_fail(thread, &wide(&name))?;
    }
    Ok(Error::SUCCESS)
}

/// The memory that a thread's `hostent`, `servent` or `protoent` is returned in, each time.
#[derive(Default)]
struct Scratch(Option<Ptr<Entry>>);

/// `fields` gives the two words after the name and the aliases, from the address of a list that has only `address`.
fn give_entry(
    thread: &mut Thread,
    name: &str,
    address: Ipv4Addr,
    fields: impl FnOnce(Ptr<Entry>) -> [Word; 2],
) -> Result<Ptr<Entry>> {
    check_started(thread)?;
    let (width, kept) = (thread.width(), thread.state::<Scratch>().0);
    let entry = kept.map_or_else(|| heap::allocate(&thread.process, Entry::size(width)).map(Ptr::new), Ok)?;
    thread.state::<Scratch>().0 = Some(entry);
    let mut value = Entry {
        name: Entry::text(entry, width).cast(),
        aliases: Entry::list_end(entry, width).cast(),
        fields: fields(entry),
        list: Entry::address(entry, width).cast(),
        address: address.octets(),
        protocol: *b"tcp\0",
        ..Entry::default()
    };
    value.text.iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte);
    entry.write(thread.memory(), value)?;
    Ok(entry)
}

fn give_host(thread: &mut Thread, name: &str, address: Ipv4Addr) -> Result<Ptr<Entry>> {
    const FAMILY_AND_SIZE: Word = Word(4 << 16 | family::IPV4 as u64);
    let width = thread.width();
    give_entry(thread, name, address, |entry| [FAMILY_AND_SIZE, Word(Entry::list(entry, width).address())])
}

fn host_named(thread: &mut Thread, name: Str<u8>) -> Result<Ptr<Entry>> {
    let name = if name.is_null() { COMPUTER_NAME.into() } else { name.string(thread)? };
    let Some(IpAddr::V4(address)) = addresses_of(Some(&name), 0).pop() else {
        return Err(error::HOST_NOT_FOUND.into());
    };
    give_host(thread, &name, address)
}

fn host_at(thread: &mut Thread, address: Ptr<[u8; 4]>, _size: i32, family: i32) -> Result<Ptr<Entry>> {
    let address =
        Some(Ipv4Addr::from(address.read(thread.memory())?)).filter(|it| family == family::IPV4 && it.is_loopback());
    give_host(thread, LOCAL_HOST, address.ok_or(error::HOST_NOT_FOUND)?)
}

/// The two widths have the port and the protocol in opposite orders.
fn give_service(thread: &mut Thread, wanted: impl Fn(&(&str, u16)) -> bool) -> Result<Ptr<Entry>> {
    let ((name, port), width) = (SERVICES.into_iter().find(wanted).ok_or(error::NO_DATA)?, thread.width());
    give_entry(thread, name, Ipv4Addr::UNSPECIFIED, |entry| {
        let (port, protocol) = (Word(port.swap_bytes().into()), Word(Entry::protocol(entry, width).address()));
        width.pick([port, protocol], [protocol, port])
    })
}

fn service_named(thread: &mut Thread, name: Str<u8>, _protocol: Str<u8>) -> Result<Ptr<Entry>> {
    let name = name.string(thread)?;
    give_service(thread, |service| service.0.eq_ignore_ascii_case(&name))
}

fn service_at(thread: &mut Thread, port: u16, _protocol: Str<u8>) -> Result<Ptr<Entry>> {
    give_service(thread, |service| service.1 == port.swap_bytes())
}

fn give_protocol(thread: &mut Thread, wanted: impl Fn(&(&str, u16)) -> bool) -> Result<Ptr<Entry>> {
    let (name, number) = PROTOCOLS.into_iter().find(wanted).ok_or(error::NO_DATA)?;
    give_entry(thread, name, Ipv4Addr::UNSPECIFIED, |_| [Word(number.into()), Word(0)])
}

fn protocol_named(thread: &mut Thread, name: Str<u8>) -> Result<Ptr<Entry>> {
    let name = name.string(thread)?;
    give_protocol(thread, |protocol| protocol.0.eq_ignore_ascii_case(&name))
}

fn protocol_numbered(thread: &mut Thread, number: u16) -> Result<Ptr<Entry>> {
    give_protocol(thread, |protocol| protocol.1 == number)
}
