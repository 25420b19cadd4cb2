//! Winsock and iphlpapi on a machine with only a loopback interface, which [`io::socket`](crate::windows::io::socket)
//! provides. Nothing here ever touches a socket of the host.

mod addresses;
mod extensions;
mod interfaces;
mod names;
mod readiness;
mod sockets;
mod startup;
mod transfer;

pub use addresses::ADDRESSES;
pub use extensions::{CONTROLS, EXTENSIONS};
pub use interfaces::INTERFACES;
pub use names::NAMES;
pub use readiness::READINESS;
pub use sockets::SOCKETS;
pub use startup::STARTUP;
pub use transfer::TRANSFERS;

use std::net::SocketAddr;

use crate::cpu::Cpu;
use crate::memory::{Memory, Ptr};
use crate::windows::Thread;
use crate::windows::api::{Failure, Or, Result, Return};
use crate::windows::codes::{Error, Status};
use crate::windows::io::socket::{Socket, decode_address, encode_address};
use crate::windows::object::Handle;

const WS2_32: &[&str] = &["ws2_32"];

/// A result whose failures are reported with Winsock's own errors.
#[derive(Clone, Copy)]
struct Wsa<T>(T);

impl<T: Return> Return for Wsa<T> {
    fn put(self, cpu: &mut Cpu) {
        self.0.put(cpu);
    }

    fn describe(&self) -> String {
        self.0.describe()
    }

    fn fail(thread: &mut Thread, failure: Failure) -> Result<()> {
        T::fail(
            thread,
            match failure {
                Failure::Status(status) => error::of(status).into(),
                Failure::Fault(_) => error::FAULT.into(),
                other => other,
            },
        )
    }
}

/// Zero or a count, or `SOCKET_ERROR`. That must leave the upper half of RAX clear, since Go compares all of it.
type Outcome = Wsa<Or<i32, 0xffff_ffff>>;
const DONE: Outcome = Wsa(Or(0));

mod family {
    pub use crate::windows::io::socket::{IPV4, IPV6};

    pub const UNSPECIFIED: i32 = 0;
}

mod error {
    use super::{Error, Status};

    pub const FAULT: Error = Error(10014);
    pub const INVALID: Error = Error(10022);
    pub const WOULD_BLOCK: Error = Error(10035);
    pub const NOT_A_SOCKET: Error = Error(10038);
    pub const NO_SUCH_OPTION: Error = Error(10042);
    pub const TYPE_NOT_SUPPORTED: Error = Error(10044);
    pub const OPERATION_NOT_SUPPORTED: Error = Error(10045);
    pub const FAMILY_NOT_SUPPORTED: Error = Error(10047);
    pub const NO_BUFFER_SPACE: Error = Error(10055);
    pub const VERSION_NOT_SUPPORTED: Error = Error(10092);
    pub const NOT_INITIALISED: Error = Error(10093);
    pub const SERVICE_NOT_FOUND: Error = Error(10109);
    pub const HOST_NOT_FOUND: Error = Error(11001);
    pub const NO_DATA: Error = Error(11004);

    pub fn of(status: Status) -> Error {
        match status {
            Status::ACCESS_VIOLATION => FAULT,
            Status::INVALID_PARAMETER => INVALID,
            Status::DEVICE_NOT_READY => WOULD_BLOCK,
            Status::BUFFER_OVERFLOW => Error(10040),
            Status::NOT_SUPPORTED => OPERATION_NOT_SUPPORTED,
            Status::ADDRESS_ALREADY_EXISTS => Error(10048),
            Status::INVALID_ADDRESS_COMPONENT => Error(10049),
            Status::NETWORK_UNREACHABLE => Error(10051),
            Status::CONNECTION_RESET => Error(10054),
            Status::INSUFFICIENT_RESOURCES => NO_BUFFER_SPACE,
            Status::CONNECTION_ACTIVE => Error(10056),
            Status::INVALID_CONNECTION => Error(10057),
            Status::PIPE_DISCONNECTED => Error(10058),
            Status::IO_TIMEOUT => Error(10060),
            Status::CONNECTION_REFUSED => Error(10061),
            other => other.into(),
        }
    }
}

fn socket(thread: &Thread, handle: Handle) -> Result<Socket> {
    startup::check_started(thread)?;
    Ok(Socket::from_handle(&thread.process, handle).ok_or(error::NOT_A_SOCKET)?)
}

fn read_address(memory: &Memory, address: Ptr, size: u32) -> Result<SocketAddr> {
    const LARGEST: u32 = 28;
    Ok(decode_address(&memory.read_vec(address.address(), size.min(LARGEST).into())?).ok_or(error::FAULT)?)
}

/// `size` holds the capacity, and gets the size. The buffer may be null.
fn write_address(memory: &Memory, address: SocketAddr, buffer: Ptr, size: Ptr<u32>) -> Result<(), Status> {
    let bytes = encode_address(address);
    let write = || {
        size.read(memory).ok().filter(|&capacity| capacity as usize >= bytes.len())?;
        size.write(memory, bytes.len() as u32).and(memory.write_bytes(buffer.address(), &bytes)).ok()
    };
    if buffer.is_null() { Ok(()) } else { write().ok_or(Status::ACCESS_VIOLATION) }
}
