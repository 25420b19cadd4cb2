//! Winsock and iphlpapi on a machine with no network interface, not even a loopback one.
//!
//! Start-up, address conversion and creating sockets work, because language runtimes do those whether or not the
//! program uses the network. Nothing here ever touches a socket of the host.

mod addresses;
mod interfaces;
mod names;
mod sockets;
mod startup;

pub use addresses::ADDRESSES;
pub use interfaces::INTERFACES;
pub use names::NAMES;
pub use sockets::{EXTENSIONS, SOCKETS};
pub use startup::STARTUP;

use crate::windows::api::Or;

const WS2_32: &[&str] = &["ws2_32"];

/// Zero, or `SOCKET_ERROR`.
type Outcome = Or<i32, -1>;
const DONE: Outcome = Or(0);

mod family {
    pub const UNSPECIFIED: i32 = 0;
    pub const IPV4: i32 = 2;
    pub const IPV6: i32 = 23;
}

mod error {
    use crate::windows::codes::Error;

    pub const FAULT: Error = Error(10014);
    pub const INVALID: Error = Error(10022);
    pub const NOT_A_SOCKET: Error = Error(10038);
    pub const NO_SUCH_OPTION: Error = Error(10042);
    pub const TYPE_NOT_SUPPORTED: Error = Error(10044);
    pub const OPERATION_NOT_SUPPORTED: Error = Error(10045);
    pub const FAMILY_NOT_SUPPORTED: Error = Error(10047);
    pub const NETWORK_DOWN: Error = Error(10050);
    pub const NETWORK_UNREACHABLE: Error = Error(10051);
    pub const NOT_CONNECTED: Error = Error(10057);
    pub const VERSION_NOT_SUPPORTED: Error = Error(10092);
    pub const NOT_INITIALISED: Error = Error(10093);
    pub const SERVICE_NOT_FOUND: Error = Error(10109);
    pub const HOST_NOT_FOUND: Error = Error(11001);
    pub const NO_DATA: Error = Error(11004);
}
