//! Sending and receiving, which either waits or, with an `OVERLAPPED`, reports its end later.

use std::net::SocketAddr;

use super::{DONE, Outcome, WS2_32, Wsa, error, read_address, socket, write_address};
use crate::guest_struct;
use crate::memory::{Memory, Ptr};
use crate::windows::api::{Family, Or, Result, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::io::socket::{Attempt, Table};
use crate::windows::io::{self, Done, Notice, Overlapped};
use crate::windows::object::Handle;
use crate::windows::{Thread, sync};

pub const TRANSFERS: Family = exports! { stdcall in WS2_32:
    send = send;
    sendto = send_to;
    recv = receive, partial(FLAGS);
    recvfrom = receive_from, partial(FLAGS);
    WSASend = send_buffers;
    WSASendTo = send_buffers_to;
    WSARecv = receive_buffers, partial(FLAGS);
    WSARecvFrom = receive_buffers_from, partial(FLAGS);
    WSAGetOverlappedResult = overlapped_result;
};

const FLAGS: &str = "no urgent data";
const PEEK: u32 = 0x2;
const WAIT_ALL: u32 = 0x8;
const MOST_BUFFERS: u32 = 1 << 16;

guest_struct! {
    /// `WSABUF`.
    pub struct Piece { pub size: u32, pub bytes: Ptr }
}

/// How the caller wants to hear of the end of a call. Without an `OVERLAPPED` it waits.
#[derive(Clone, Copy, Default)]
pub struct Completion {
    pub count: Ptr<u32>,
    pub overlapped: Ptr<Overlapped>,
    pub routine: Ptr,
}

impl Completion {
    /// Returns the count of bytes.
    pub fn run(
        self,
        thread: &mut Thread,
        handle: Handle,
        sends: bool,
        mut attempt: impl FnMut(&mut Table, u64, &Memory) -> Attempt<Done> + Send + 'static,
    ) -> Result<usize> {
        let (socket, machine) = (socket(thread, handle)?, thread.machine.clone());
        let done = if self.overlapped.is_null() {
            socket.block(thread, sends, |table| attempt(table, socket.id, &machine.memory))?
        } else {
            let (file, (notice, _)) =
                (io::file(&thread.process, handle)?, Notice::win32(thread, self.overlapped, self.routine)?);
            notice.begin();
            file.start_on_network(thread, &notice, move |table, memory| attempt(table, socket.id, memory))?
        };
        if done.status == Status::PENDING {
            return Err(Error::IO_PENDING.into());
        }
        self.count.write_optional(thread.memory(), done.count as u32)?;
        if done.status == Status::SUCCESS { Ok(done.count) } else { Err(done.status.into()) }
    }
}

fn read_pieces(thread: &Thread, pieces: Ptr<Piece>, count: u32) -> Result<Vec<Piece>> {
    if count > MOST_BUFFERS {
        return Err(error::NO_BUFFER_SPACE.into());
    }
    (0..count.into()).map(|index| Ok(pieces.at(index, thread.width()).read(thread.memory())?)).collect()
}

fn send_pieces(
    thread: &mut Thread,
    handle: Handle,
    pieces: &[Piece],
    to: Option<SocketAddr>,
    completion: Completion,
) -> Result<usize> {
    let mut bytes = Vec::new();
    if pieces.iter().map(|piece| u64::from(piece.size)).sum::<u64>() > i32::MAX as u64 {
        return Err(error::NO_BUFFER_SPACE.into());
    }
    for piece in pieces {
        bytes.extend(thread.memory().read_vec::<u8>(piece.bytes.address(), piece.size.into())?);
    }
    completion.run(thread, handle, true, move |table, id, _| Ok(table.send(id, &bytes, to)?.map(Done::ok)))
}

/// A request to receive, which may take several steps if it wants its buffers full.
pub struct Reception {
    pieces: Vec<Piece>,
    flags: u32,
    sender: (Ptr, Ptr<u32>),
    received: Vec<u8>,
}

impl Reception {
    pub fn new(pieces: Vec<Piece>, flags: u32, sender: (Ptr, Ptr<u32>)) -> Self {
        Self { pieces, flags, sender, received: Vec::new() }
    }

    pub fn attempt(&mut self, table: &mut Table, id: u64, memory: &Memory) -> Attempt<Done> {
        let capacity: usize = self.pieces.iter().map(|piece| piece.size as usize).sum();
        let status = loop {
            let Some(part) = table.receive(id, capacity - self.received.len(), self.flags & PEEK != 0)? else {
                return Ok(None);
            };
            self.received.extend(&part.bytes);
            part.sender.map_or(Ok(()), |sender| write_address(memory, sender, self.sender.0, self.sender.1))?;
            if self.flags & (WAIT_ALL | PEEK) != WAIT_ALL || part.bytes.is_empty() || self.received.len() == capacity {
                break if part.is_truncated { Status::BUFFER_OVERFLOW } else { Status::SUCCESS };
            }
        };
        let mut rest = &self.received[..];
        for piece in &self.pieces {
            let part;
            (part, rest) = rest.split_at(rest.len().min(piece.size as usize));
            memory.write_bytes(piece.bytes.address(), part).map_err(|_| Status::ACCESS_VIOLATION)?;
        }
        Ok(Some(Done::new(status, self.received.len())))
    }

    fn run(mut self, thread: &mut Thread, handle: Handle, completion: Completion) -> Result<usize> {
        completion.run(thread, handle, false, move |table, id, memory| self.attempt(table, id, memory))
    }
}

fn optional_address(thread: &Thread, address: Ptr, size: u32) -> Result<Option<SocketAddr>> {
    address.non_null().map(|address| read_address(thread.memory(), address, size)).transpose()
}

fn send(thread: &mut Thread, handle: Handle, bytes: Ptr, size: u32, flags: u32) -> Result<Outcome> {
    send_to(thread, handle, bytes, size, flags, Ptr::NULL, 0)
}

fn send_to(
    thread: &mut Thread,
    handle: Handle,
    bytes: Ptr,
    size: u32,
    _flags: u32,
    to: Ptr,
    to_size: u32,
) -> Result<Outcome> {
    let to = optional_address(thread, to, to_size)?;
    send_pieces(thread, handle, &[Piece { size, bytes }], to, Completion::default()).map(|count| Wsa(Or(count as i32)))
}

fn receive(thread: &mut Thread, handle: Handle, bytes: Ptr, size: u32, flags: u32) -> Result<Outcome> {
    receive_from(thread, handle, bytes, size, flags, Ptr::NULL, Ptr::NULL)
}

fn receive_from(
    thread: &mut Thread,
    handle: Handle,
    bytes: Ptr,
    size: u32,
    flags: u32,
    from: Ptr,
    from_size: Ptr<u32>,
) -> Result<Outcome> {
    let reception = Reception::new(vec![Piece { size, bytes }], flags, (from, from_size));
    reception.run(thread, handle, Completion::default()).map(|count| Wsa(Or(count as i32)))
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn send_buffers(
    thread: &mut Thread,
    handle: Handle,
    pieces: Ptr<Piece>,
    number: u32,
    count: Ptr<u32>,
    flags: u32,
    overlapped: Ptr<Overlapped>,
    routine: Ptr,
) -> Result<Outcome> {
    send_buffers_to(thread, handle, pieces, number, count, flags, Ptr::NULL, 0, overlapped, routine)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn send_buffers_to(
    thread: &mut Thread,
    handle: Handle,
    pieces: Ptr<Piece>,
    number: u32,
    count: Ptr<u32>,
    _flags: u32,
    to: Ptr,
    to_size: u32,
    overlapped: Ptr<Overlapped>,
    routine: Ptr,
) -> Result<Outcome> {
    let (pieces, to) = (read_pieces(thread, pieces, number)?, optional_address(thread, to, to_size)?);
    send_pieces(thread, handle, &pieces, to, Completion { count, overlapped, routine }).map(|_| DONE)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn receive_buffers(
    thread: &mut Thread,
    handle: Handle,
    pieces: Ptr<Piece>,
    number: u32,
    count: Ptr<u32>,
    flags: Ptr<u32>,
    overlapped: Ptr<Overlapped>,
    routine: Ptr,
) -> Result<Outcome> {
    receive_buffers_from(thread, handle, pieces, number, count, flags, Ptr::NULL, Ptr::NULL, overlapped, routine)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn receive_buffers_from(
    thread: &mut Thread,
    handle: Handle,
    pieces: Ptr<Piece>,
    number: u32,
    count: Ptr<u32>,
    flags: Ptr<u32>,
    from: Ptr,
    from_size: Ptr<u32>,
    overlapped: Ptr<Overlapped>,
    routine: Ptr,
) -> Result<Outcome> {
    let reception =
        Reception::new(read_pieces(thread, pieces, number)?, flags.read(thread.memory())?, (from, from_size));
    flags.write(thread.memory(), 0)?;
    reception.run(thread, handle, Completion { count, overlapped, routine }).map(|_| DONE)
}

fn overlapped_result(
    thread: &mut Thread,
    handle: Handle,
    overlapped: Ptr<Overlapped>,
    count: Ptr<u32>,
    wait: bool,
    flags: Ptr<u32>,
) -> Result<Wsa<Success>> {
    flags.write(thread.memory(), 0)?;
    io::overlapped_result(thread, handle, overlapped, count, if wait { sync::INFINITE } else { 0 }, false).map(Wsa)
}
