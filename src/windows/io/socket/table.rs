//! All the sockets of a run, and what they do to each other.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::Attempt;
use super::endpoint::{Endpoint, event};
use crate::windows::codes::Status;

type Result<T> = std::result::Result<T, Status>;

/// A sender waits while its peer has this much unread. As on Windows, one send is taken whole.
const WINDOW: usize = 256 << 10;
const LARGEST_DATAGRAM: usize = 65_507;
const FIRST_DYNAMIC_PORT: u16 = 49_152;
/// These bound what programs can make the emulator hold.
const MOST_SOCKETS: usize = 8192;
const MOST_UNREAD: usize = 256 << 20;

#[derive(Default)]
pub struct Table {
    sockets: BTreeMap<u64, Endpoint>,
    created: u64,
    last_port: u16,
    /// Something has happened that a waiting call may care about.
    pub(super) has_changed: bool,
}

pub struct Received {
    pub bytes: Vec<u8>,
    pub sender: Option<SocketAddr>,
    /// The rest of the datagram is lost.
    pub is_truncated: bool,
}

/// The address that sending to `address` reaches.
fn destination(address: SocketAddr) -> Result<SocketAddr> {
    match address.ip().to_canonical() {
        ip if ip.is_unspecified() || address.port() == 0 => Err(Status::INVALID_ADDRESS_COMPONENT),
        ip if ip.is_loopback() => Ok(SocketAddr::new(ip, address.port())),
        _ => Err(Status::NETWORK_UNREACHABLE),
    }
}

impl Table {
    pub fn add(&mut self, socket: Endpoint) -> Result<u64> {
        if self.sockets.len() == MOST_SOCKETS {
            return Err(Status::INSUFFICIENT_RESOURCES);
        }
        self.created += 1;
        self.sockets.insert(self.created, socket);
        Ok(self.created)
    }

    /// A socket that is missing has been closed while a call waited on it.
    pub fn get(&mut self, id: u64) -> Result<&mut Endpoint> {
        self.sockets.get_mut(&id).ok_or(Status::CANCELLED)
    }

    /// As `get`, for a change that others must hear of.
    pub fn alter(&mut self, id: u64) -> Result<&mut Endpoint> {
        self.has_changed = true;
        self.get(id)
    }

    pub(super) fn close(&mut self, id: u64) {
        let Some(socket) = self.sockets.remove(&id) else { return };
        self.has_changed = true;
        if let Some(peer) = socket.link.and_then(|link| self.sockets.get_mut(&link)) {
            peer.peer_has_finished = true;
            peer.failure = (!socket.unread.is_empty()).then_some(Status::CONNECTION_RESET);
        }
        socket.backlog.into_iter().flatten().for_each(|waiting| self.close(waiting));
    }

    pub fn bind(&mut self, id: u64, mut address: SocketAddr) -> Result<SocketAddr> {
        let (socket, ip) = (self.sockets.get(&id).ok_or(Status::CANCELLED)?, address.ip().to_canonical());
        match socket.local {
            Some(_) => return Err(Status::INVALID_PARAMETER),
            _ if socket.is_ipv6 != address.is_ipv6() => return Err(Status::ACCESS_VIOLATION),
            _ if !ip.is_loopback() && !ip.is_unspecified() => return Err(Status::INVALID_ADDRESS_COMPONENT),
            _ => {}
        }
        let rivals = self.sockets.values().filter(|other| other.is_datagram == socket.is_datagram);
        let taken: Vec<SocketAddr> = rivals.filter_map(|other| other.local).collect();
        if address.port() == 0 {
            let (earlier, later) =
                (FIRST_DYNAMIC_PORT..=self.last_port, self.last_port.max(FIRST_DYNAMIC_PORT - 1)..=u16::MAX);
            let free = later.skip(1).chain(earlier).find(|&port| taken.iter().all(|other| other.port() != port));
            self.last_port = free.ok_or(Status::INSUFFICIENT_RESOURCES)?;
            address.set_port(self.last_port);
        } else if taken.contains(&address) && !socket.reuses_address() {
            return Err(Status::ADDRESS_ALREADY_EXISTS);
        }
        Ok(*self.get(id)?.local.insert(address))
    }

    /// The socket's address as `to` sees it. A socket that has none gets one.
    fn source(&mut self, id: u64, to: SocketAddr) -> Result<SocketAddr> {
        let any =
            if self.get(id)?.is_ipv6 { IpAddr::from(Ipv6Addr::UNSPECIFIED) } else { Ipv4Addr::UNSPECIFIED.into() };
        let local = self.get(id)?.local.map_or_else(|| self.bind(id, (any, 0).into()), Ok)?;
        Ok((Some(local.ip().to_canonical()).filter(|ip| !ip.is_unspecified()).unwrap_or(to.ip()), local.port()).into())
    }

    pub fn listen(&mut self, id: u64) -> Result<()> {
        match self.get(id)? {
            Endpoint { is_datagram: true, .. } => Err(Status::NOT_SUPPORTED),
            Endpoint { peer: Some(_), .. } => Err(Status::CONNECTION_ACTIVE),
            Endpoint { local: None, .. } => Err(Status::INVALID_PARAMETER),
            socket => Ok(_ = socket.backlog.get_or_insert_default()),
        }
    }

    fn find(&self, wanted: impl Fn(&Endpoint) -> bool) -> Option<u64> {
        self.sockets.iter().find(|(_, socket)| wanted(socket)).map(|(&id, _)| id)
    }

    /// It never waits: the other end is made at once, and stays in the listener's backlog until it is accepted.
    pub fn connect(&mut self, id: u64, address: SocketAddr) -> Result<()> {
        let is_datagram = match self.get(id)? {
            Endpoint { backlog: Some(_), .. } => return Err(Status::INVALID_PARAMETER),
            Endpoint { link: Some(_), .. } => return Err(Status::CONNECTION_ACTIVE),
            socket => socket.is_datagram,
        };
        let to = destination(address)?;
        let from = self.source(id, to)?;
        let link = (!is_datagram).then(|| self.answer(id, from, to)).transpose()?;
        let socket = self.alter(id)?;
        (socket.local, socket.peer) = (Some(socket.in_own_family(from)), Some(socket.in_own_family(to)));
        (socket.link, socket.failure) = (link, None);
        Ok(())
    }

    fn answer(&mut self, caller: u64, from: SocketAddr, to: SocketAddr) -> Result<u64> {
        let id =
            self.find(|socket| socket.is_listening() && socket.answers_at(to)).ok_or(Status::CONNECTION_REFUSED)?;
        let listener = self.get(id)?;
        let other_end = Endpoint {
            local: Some(listener.in_own_family(to)),
            peer: Some(listener.in_own_family(from)),
            link: Some(caller),
            is_nonblocking: listener.is_nonblocking,
            options: listener.options.clone(),
            ..Endpoint::new(false, listener.is_ipv6)
        };
        let other_end = self.add(other_end)?;
        self.get(id)?.backlog.iter_mut().for_each(|backlog| backlog.push_back(other_end));
        Ok(other_end)
    }

    pub fn accept(&mut self, id: u64) -> Attempt<u64> {
        let listener = self.get(id)?;
        listener.enable(event::ACCEPT);
        let accepted = listener.backlog.as_mut().ok_or(Status::INVALID_PARAMETER)?.pop_front();
        self.has_changed |= accepted.is_some();
        Ok(accepted)
    }

    /// Accepts a connection as a socket that the program has made for it.
    pub fn accept_as(&mut self, listener: u64, id: u64) -> Attempt<()> {
        let is_nonblocking = self.get(id)?.is_nonblocking;
        let Some(accepted) = self.accept(listener)?.and_then(|accepted| self.sockets.remove(&accepted)) else {
            return Ok(None);
        };
        if let Some(peer) = accepted.link.and_then(|link| self.sockets.get_mut(&link)) {
            peer.link = Some(id);
        }
        self.sockets.insert(id, Endpoint { is_nonblocking, ..accepted });
        Ok(Some(()))
    }

    /// Closes either direction, or both.
    pub fn shut_down(&mut self, id: u64, sends: bool, receives: bool) -> Result<()> {
        let socket = self.alter(id)?;
        if socket.peer.is_none() && !socket.is_datagram {
            return Err(Status::INVALID_CONNECTION);
        }
        socket.has_finished |= sends;
        socket.has_stopped_receiving |= receives;
        if let Some(peer) = socket.link.filter(|_| sends).and_then(|link| self.sockets.get_mut(&link)) {
            peer.peer_has_finished = true;
        }
        Ok(())
    }

    pub fn send(&mut self, id: u64, bytes: &[u8], to: Option<SocketAddr>) -> Attempt<usize> {
        if self.sockets.values().map(Endpoint::unread).sum::<usize>() + bytes.len() > MOST_UNREAD {
            return Err(Status::INSUFFICIENT_RESOURCES);
        }
        let link = match *self.get(id)? {
            Endpoint { has_finished: true, .. } => return Err(Status::PIPE_DISCONNECTED),
            Endpoint { is_datagram: true, peer, .. } => {
                return self.send_datagram(id, bytes, to.or(peer).ok_or(Status::INVALID_CONNECTION)?).map(Some);
            }
            Endpoint { link: None, .. } => return Err(Status::INVALID_CONNECTION),
            Endpoint { failure: Some(failure), .. } => return Err(failure),
            Endpoint { link: Some(link), .. } => link,
        };
        match self.sockets.get_mut(&link) {
            Some(peer) if peer.unread() >= WINDOW => {
                return self.get(id).map(|socket| socket.enable(event::WRITE)).map(|()| None);
            }
            Some(peer) => peer.unread.extend(bytes),
            // The sender only learns afterwards that nobody was there.
            None => self.get(id)?.failure = Some(Status::CONNECTION_RESET),
        }
        self.has_changed = true;
        Ok(Some(bytes.len()))
    }

    /// It is lost if no socket is there, or that has no room.
    fn send_datagram(&mut self, id: u64, bytes: &[u8], address: SocketAddr) -> Result<usize> {
        if bytes.len() > LARGEST_DATAGRAM {
            return Err(Status::BUFFER_OVERFLOW);
        }
        let to = destination(address)?;
        let from = self.source(id, to)?;
        let receiver = self.find(|socket| {
            let has_room = socket.unread() + socket.datagrams.len() < WINDOW;
            socket.is_datagram
                && socket.answers_at(to)
                && has_room
                && socket.peer.is_none_or(|peer| peer == socket.in_own_family(from))
        });
        if let Some(receiver) = receiver {
            let receiver = self.alter(receiver)?;
            receiver.unread.extend(bytes);
            receiver.datagrams.push_back((bytes.len(), receiver.in_own_family(from)));
        }
        Ok(bytes.len())
    }

    pub fn receive(&mut self, id: u64, most: usize, peeks: bool) -> Attempt<Received> {
        let socket = self.get(id)?;
        socket.enable(event::READ);
        let (size, sender) = match socket {
            Endpoint { has_stopped_receiving: true, .. } => return Err(Status::PIPE_DISCONNECTED),
            Endpoint { is_datagram: true, local: None, .. } => return Err(Status::INVALID_PARAMETER),
            Endpoint { is_datagram: true, datagrams, .. } => match datagrams.front() {
                Some(&(size, sender)) => (size, Some(sender)),
                None => return Ok(None),
            },
            Endpoint { link: None, .. } => return Err(Status::INVALID_CONNECTION),
            Endpoint { failure: Some(failure), .. } => return Err(*failure),
            Endpoint { peer_has_finished: false, unread, .. } if unread.is_empty() => return Ok(None),
            _ => (socket.unread().min(most), None),
        };
        let bytes = socket.unread.iter().take(size.min(most)).copied().collect();
        if !peeks {
            socket.unread.drain(..size);
            socket.datagrams.pop_front();
            self.has_changed = true;
        }
        Ok(Some(Received { bytes, sender, is_truncated: size > most }))
    }

    /// The [`event`] bits that hold now.
    pub fn readiness(&self, id: u64) -> Result<u32> {
        let socket = self.sockets.get(&id).ok_or(Status::CANCELLED)?;
        let has_room = |link| self.sockets.get(&link).is_none_or(|peer| peer.unread() < WINDOW);
        let conditions = [
            (event::READ, !socket.unread.is_empty() || !socket.datagrams.is_empty()),
            (event::WRITE, socket.is_datagram || socket.link.is_some_and(has_room)),
            (event::ACCEPT, socket.backlog.as_ref().is_some_and(|backlog| !VecDeque::is_empty(backlog))),
            (event::CONNECT, socket.link.is_some() || socket.failure.is_some()),
            (event::CLOSE, socket.peer_has_finished),
            (event::FAILED, socket.link.is_none() && socket.failure.is_some()),
        ];
        Ok(conditions.into_iter().filter(|condition| condition.1).fold(0, |events, (event, _)| events | event))
    }

    pub(super) fn record_events(&mut self) {
        let selected = self.sockets.iter().filter(|(_, socket)| socket.selection.is_some());
        for (id, ready) in selected.map(|(&id, _)| (id, self.readiness(id).unwrap_or(0))).collect::<Vec<_>>() {
            let Ok(Endpoint { selection: Some(selection), .. }) = self.get(id) else { continue };
            let new = ready & selection.wanted & !selection.disabled;
            if new != 0 {
                selection.recorded |= new;
                selection.disabled |= new;
                selection.event.signal.set();
            }
        }
    }
}
