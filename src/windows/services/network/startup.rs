//! Starting and stopping Winsock, and its last error, which is the thread's.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use zerocopy::IntoBytes;

use super::sockets::{DATAGRAM, STREAM};
use super::{DONE, Outcome, WS2_32, Wsa, error, family};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Or, Result, exports};
use crate::windows::codes::Error;
use crate::windows::io::socket::Endpoint;
use crate::windows::services::guid::Guid;

pub const STARTUP: Family = exports! { stdcall in WS2_32:
    WSAStartup = start;
    WSACleanup = clean_up;
    WSAGetLastError = last_error;
    WSASetLastError = set_last_error;
    WSAEnumProtocolsA / WSAEnumProtocolsW = list_protocols;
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

/// `WSAPROTOCOL_INFO`. Its provider is the usual one, which tells libraries that handles work with completion ports.
pub fn describe_protocol(socket: &Endpoint, wide: bool) -> Vec<u8> {
    /// The service flags, the protocol's number and the largest message.
    const TCP: [u32; 3] = [0x2_0066, 6, 0];
    const UDP: [u32; 3] = [0x2_0609, 17, 65_527];
    /// The provider, the family and the size of an address.
    const IPV4: (u128, i32, u32) = (0xe70f1aa0_ab8b_11cf_8ca3_00805f48a192, family::IPV4, 16);
    const IPV6: (u128, i32, u32) = (0xf9eab0c0_26d4_11d0_bbbf_00aa006c34e4, family::IPV6, 28);
    const NAME_UNITS: usize = 256;
    let ([flags, protocol, largest], kind) = if socket.is_datagram { (UDP, DATAGRAM) } else { (TCP, STREAM) };
    let (provider, family, size) = if socket.is_ipv6 { IPV6 } else { IPV4 };
    let (services, catalogue) = ([flags, 0, 0, 0, 0], [0u32, 1, 0, 0, 0, 0, 0, 0, 0]);
    let details = [2, family as u32, size, size, kind as u32, protocol, 0, 0, 0, largest, 0];
    let name = vec![0; if wide { 2 * NAME_UNITS } else { NAME_UNITS }];
    [services.as_bytes(), &Guid(provider).to_bytes(), catalogue.as_bytes(), details.as_bytes(), &name].concat()
}

/// `wanted` is a list of protocol numbers that ends with zero.
fn list_protocols<C: Char>(thread: &mut Thread, wanted: Ptr<u32>, buffer: Ptr<C>, size: Ptr<u32>) -> Result<Outcome> {
    const PROTOCOLS: [(u32, bool); 2] = [(6, false), (17, true)];
    check_started(thread)?;
    let numbers =
        (0..).map_while(|index| wanted.at(index, thread.width()).read(thread.memory()).ok().filter(|&it| it != 0));
    let chosen = PROTOCOLS.into_iter().filter(|it| wanted.is_null() || numbers.clone().any(|number| number == it.0));
    let sockets = chosen.flat_map(|(_, is_datagram)| [false, true].map(|is_ipv6| Endpoint::new(is_datagram, is_ipv6)));
    let records: Vec<_> = sockets.map(|socket| describe_protocol(&socket, C::WIDE)).collect();
    let bytes = records.concat();
    if buffer.is_null() || bytes.len() > size.read(thread.memory())? as usize {
        size.write(thread.memory(), bytes.len() as u32)?;
        return Err(error::NO_BUFFER_SPACE.into());
    }
    thread.memory().write_bytes(buffer.address(), &bytes)?;
    Ok(Wsa(Or(records.len() as i32)))
}
