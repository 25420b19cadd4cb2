//! The state of one socket.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::windows::codes::Status;
use crate::windows::sync::Event;

/// What a socket is ready for. All but the last are the `FD_*` bits.
pub mod event {
    pub const READ: u32 = 0x1;
    pub const WRITE: u32 = 0x2;
    pub const ACCEPT: u32 = 0x8;
    /// A connection has been made, or has failed.
    pub const CONNECT: u32 = 0x10;
    /// The peer has finished sending, or has reset the connection.
    pub const CLOSE: u32 = 0x20;
    pub const FAILED: u32 = 0x1000;
}

/// What `WSAEventSelect` asked for.
pub struct Selection {
    pub event: Arc<Event>,
    pub wanted: u32,
    /// Those that are not recorded again until the program has acted on them.
    pub disabled: u32,
    pub recorded: u32,
}

#[derive(Default)]
pub struct Endpoint {
    pub is_datagram: bool,
    pub is_ipv6: bool,
    pub is_nonblocking: bool,
    pub local: Option<SocketAddr>,
    pub peer: Option<SocketAddr>,
    /// Why its connection was refused or has ended.
    pub failure: Option<Status>,
    /// By level and name.
    pub options: BTreeMap<(u16, u16), i32>,
    pub selection: Option<Selection>,
    /// The other end of its connection.
    pub(super) link: Option<u64>,
    /// Present while it listens.
    pub(super) backlog: Option<VecDeque<u64>>,
    pub(super) unread: VecDeque<u8>,
    /// The size and the sender of each datagram in `unread`.
    pub(super) datagrams: VecDeque<(usize, SocketAddr)>,
    pub(super) has_finished: bool,
    pub(super) peer_has_finished: bool,
    pub(super) has_stopped_receiving: bool,
}

impl Endpoint {
    pub const SOCKET_LEVEL: u16 = 0xffff;

    pub fn new(is_datagram: bool, is_ipv6: bool) -> Self {
        Self { is_datagram, is_ipv6, ..Self::default() }
    }

    pub fn is_listening(&self) -> bool {
        self.backlog.is_some()
    }

    pub fn unread(&self) -> usize {
        self.unread.len()
    }

    pub(super) fn timeout(&self, sends: bool) -> Option<Duration> {
        const SEND_TIMEOUT: u16 = 0x1005;
        const RECEIVE_TIMEOUT: u16 = 0x1006;
        let option = self.options.get(&(Self::SOCKET_LEVEL, if sends { SEND_TIMEOUT } else { RECEIVE_TIMEOUT }))?;
        Some(Duration::from_millis((*option as u32).into())).filter(|timeout| !timeout.is_zero())
    }

    pub(super) fn reuses_address(&self) -> bool {
        const REUSE_ADDRESS: u16 = 4;
        self.options.get(&(Self::SOCKET_LEVEL, REUSE_ADDRESS)).is_some_and(|&value| value != 0)
    }

    /// Whether what is sent to `address` comes here.
    pub(super) fn answers_at(&self, address: SocketAddr) -> bool {
        const IPV6_ONLY: (u16, u16) = (41, 27);
        let takes_family =
            self.is_ipv6 == address.is_ipv6() || self.is_ipv6 && self.options.get(&IPV6_ONLY) == Some(&0);
        self.local.is_some_and(|local| {
            local.port() == address.port()
                && (local.ip().to_canonical() == address.ip() || local.ip().is_unspecified() && takes_family)
        })
    }

    /// An IPv6 socket sees IPv4 addresses in their mapped form.
    pub(super) fn in_own_family(&self, address: SocketAddr) -> SocketAddr {
        match address {
            SocketAddr::V4(address) if self.is_ipv6 => (address.ip().to_ipv6_mapped(), address.port()).into(),
            _ => address,
        }
    }

    pub(super) fn enable(&mut self, events: u32) {
        self.selection.iter_mut().for_each(|selection| selection.disabled &= !events);
    }
}
