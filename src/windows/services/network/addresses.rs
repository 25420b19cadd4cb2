//! Byte order, and IP addresses as text.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::{DONE, Outcome, WS2_32, error, family, read_address, write_address};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, Or, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::services::write_counting_zero;
use crate::windows::text::{Buffer, wide};
use crate::windows::{Thread, heap};

pub const ADDRESSES: Family = exports! { stdcall in WS2_32:
    htons = swap_16;
    ntohs = swap_16;
    htonl = swap_32;
    ntohl = swap_32;
    inet_addr = parse_classic;
    inet_ntoa = format_classic;
    inet_pton / InetPtonW = parse;
    inet_ntop / InetNtopW = format;
    WSAAddressToStringA / WSAAddressToStringW = format_with_port;
    WSAStringToAddressA / WSAStringToAddressW = parse_with_port;
};

const NO_ADDRESS: u32 = u32::MAX;
const LONGEST_IPV4_TEXT: u32 = 16;

fn swap_16(_: &mut Thread, value: u16) -> Result<u16> {
    Ok(value.swap_bytes())
}

fn swap_32(_: &mut Thread, value: u32) -> Result<u32> {
    Ok(value.swap_bytes())
}

/// One to four numbers in C's notation, of which the last fills the rest of the address.
fn classic_address(text: &str) -> Option<u32> {
    let number = |part: &str| match part.strip_prefix("0x").or(part.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(part, if part.starts_with('0') { 8 } else { 10 }).ok(),
    };
    let numbers: Vec<u32> = text.split(' ').next()?.split('.').map(number).collect::<Option<_>>()?;
    let (&last, bytes) = numbers.split_last()?;
    let fits = bytes.len() < 4 && bytes.iter().all(|&byte| byte <= 0xff) && last <= u32::MAX >> (8 * bytes.len());
    fits.then(|| bytes.iter().zip([24, 16, 8]).fold(last, |address, (byte, shift)| address | byte << shift))
}

fn parse_classic(thread: &mut Thread, text: Str<u8>) -> Result<u32> {
    if text.is_null() {
        return Ok(NO_ADDRESS);
    }
    Ok(classic_address(&text.string(thread)?).map_or(NO_ADDRESS, u32::swap_bytes))
}

/// The buffer that `inet_ntoa` returns, each time.
#[derive(Default)]
struct TextBuffer(Option<Ptr>);

fn format_classic(thread: &mut Thread, address: u32) -> Result<Ptr> {
    let buffer = match thread.state::<TextBuffer>().0 {
        Some(buffer) => buffer,
        None => Ptr::new(heap::allocate(&thread.process, LONGEST_IPV4_TEXT.into())?),
    };
    thread.state::<TextBuffer>().0 = Some(buffer);
    Buffer(buffer, LONGEST_IPV4_TEXT).try_write(thread, &wide(&Ipv4Addr::from(address.to_le_bytes()).to_string()))?;
    Ok(buffer)
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

fn parse<C: Char>(thread: &mut Thread, family: i32, text: Str<C>, result: Ptr) -> Result<Or<i32, -1>> {
    let text = text.string(thread)?;
    let address = match family {
        family::IPV4 => text.parse().map(IpAddr::V4),
        family::IPV6 => text.parse().map(IpAddr::V6),
        _ => return Err(error::FAMILY_NOT_SUPPORTED.into()),
    };
    let Ok(address) = address else { return Ok(Or(0)) };
    thread.memory().write_bytes(result.address(), &octets(address))?;
    Ok(Or(1))
}

fn format<C: Char>(thread: &mut Thread, family: i32, address: Ptr, buffer: Ptr<C>, capacity: Word) -> Result<Ptr<C>> {
    let text = match family {
        family::IPV4 => Ipv4Addr::from(thread.memory().read::<[u8; 4]>(address.address())?).to_string(),
        family::IPV6 => Ipv6Addr::from(thread.memory().read::<[u8; 16]>(address.address())?).to_string(),
        _ => return Err(error::FAMILY_NOT_SUPPORTED.into()),
    };
    let (_, fits) = Buffer(buffer, capacity.0.try_into().unwrap_or(u32::MAX)).try_write(thread, &wide(&text))?;
    if fits { Ok(buffer) } else { Err(Error::INVALID_PARAMETER.into()) }
}

fn format_with_port<C: Char>(
    thread: &mut Thread,
    address: Ptr,
    size: u32,
    _: Ptr,
    out: Ptr<C>,
    length: Ptr<u32>,
) -> Result<Outcome> {
    let address = read_address(thread.memory(), address, size)?;
    let text = if address.port() == 0 { address.ip().to_string() } else { address.to_string() };
    write_counting_zero(thread, out, length, &text).map_err(|_| error::FAULT)?;
    Ok(DONE)
}

fn parse_with_port<C: Char>(
    thread: &mut Thread,
    text: Str<C>,
    family: i32,
    _: Ptr,
    out: Ptr,
    size: Ptr<u32>,
) -> Result<Outcome> {
    let text = text.string(thread)?;
    let address = text.parse().or_else(|_| text.trim_matches(['[', ']']).parse().map(|ip| SocketAddr::new(ip, 0))).ok();
    let address = address.filter(|address| address.is_ipv6() == (family == family::IPV6)).ok_or(error::INVALID)?;
    Ok(write_address(thread.memory(), address, out, size).map(|()| DONE)?)
}
