//! Making, configuring, connecting and closing sockets.

use super::startup::{check_started, describe_protocol};
use super::{DONE, Outcome, WS2_32, Wsa, error, family, read_address, socket, write_address};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Or, Result, exports};
use crate::windows::codes::Status;
use crate::windows::io::socket::{Endpoint, Network, Socket, Table};
use crate::windows::object::{Handle, session};
use crate::windows::thread::ProcessObject;

pub const SOCKETS: Family = exports! { stdcall in WS2_32:
    socket = create;
    WSASocketA | WSASocketW = create_with_flags;
    WSADuplicateSocketA / WSADuplicateSocketW = duplicate;
    closesocket = close;
    setsockopt = set_option, partial("keeps numeric options; only timeouts, address reuse and IPv6-only have an effect");
    getsockopt = get_option, partial("numeric options and the protocol's description");
    bind = bind;
    listen = listen;
    accept = accept;
    connect = connect;
    WSAConnect = connect_with_data;
    getsockname = address_of<false>;
    getpeername = address_of<true>;
    shutdown = shut_down;
};

pub const STREAM: i32 = 1;
pub const DATAGRAM: i32 = 2;
/// The 32-bit fields of a `WSAPROTOCOL_INFO` before its name. The last is the provider's own.
const DESCRIPTION_FIELDS: u64 = 29;
const MAX_OPTIONS: usize = 256;

mod option {
    pub const IS_LISTENING: u16 = 0x2;
    pub const SEND_BUFFER: u16 = 0x1001;
    pub const RECEIVE_BUFFER: u16 = 0x1002;
    pub const ERROR: u16 = 0x1007;
    pub const TYPE: u16 = 0x1008;
    pub const NARROW_PROTOCOL: u16 = 0x2004;
    pub const WIDE_PROTOCOL: u16 = 0x2005;
}

type NewSocket = Wsa<Or<Handle, -1>>;

fn create(thread: &mut Thread, family: i32, kind: i32, protocol: i32) -> Result<NewSocket> {
    create_with_flags(thread, family, kind, protocol, Ptr::NULL, 0, 0)
}

fn create_with_flags(
    thread: &mut Thread,
    family: i32,
    kind: i32,
    _protocol: i32,
    like: Ptr<u32>,
    _group: u32,
    flags: u32,
) -> Result<NewSocket> {
    const NOT_INHERITED: u32 = 0x80;
    check_started(thread)?;
    let (family, kind) =
        match like.non_null().map(|like| thread.memory().read_vec::<u32>(like.address(), DESCRIPTION_FIELDS)) {
            None => (family, kind),
            Some(fields) => match fields?[..] {
                [.., handle @ (1..)] => {
                    return socket(thread, Handle::new(handle.into())).map(|_| Wsa(Or(Handle::new(handle.into()))));
                }
                [.., family, _, _, kind, _, _, _, _, _, _] => (family as i32, kind as i32),
                _ => return Err(error::INVALID.into()),
            },
        };
    let endpoint = match (family, kind) {
        (family::IPV4 | family::IPV6, STREAM | DATAGRAM) => Endpoint::new(kind == DATAGRAM, family == family::IPV6),
        (family::IPV4 | family::IPV6, _) => return Err(error::TYPE_NOT_SUPPORTED.into()),
        _ => return Err(error::FAMILY_NOT_SUPPORTED.into()),
    };
    let network = Network::of(&thread.process).clone();
    let id = network.change(|table| table.add(endpoint))?;
    Socket { network, id }.into_handle(&thread.process, flags & NOT_INHERITED == 0).map(|handle| Wsa(Or(handle)))
}

/// The other process gets its handle at once, and finds it in the description.
fn duplicate<C: Char>(thread: &mut Thread, handle: Handle, process_id: u32, description: Ptr<u32>) -> Result<Outcome> {
    let bytes = socket(thread, handle)?.with(|socket| describe_protocol(socket, C::WIDE))?;
    let other = session(&thread.process).find::<ProcessObject>(process_id).ok_or(error::INVALID)?.running()?;
    let copy = other.handles().insert(thread.any_object(handle)?, false)?;
    thread.memory().write_bytes(description.address(), &bytes)?;
    description.at(DESCRIPTION_FIELDS - 1, thread.width()).write(thread.memory(), copy.0 as u32)?;
    Ok(DONE)
}

fn close(thread: &mut Thread, handle: Handle) -> Result<Outcome> {
    socket(thread, handle)?;
    thread.process.handles().close(handle).map(|()| DONE)
}

fn set_option(thread: &mut Thread, handle: Handle, level: u16, name: u16, value: Ptr, size: u32) -> Result<Outcome> {
    let (socket, mut bytes) = (socket(thread, handle)?, [0; 4]);
    if size > 0 {
        thread.memory().read_bytes(value.address(), &mut bytes[..size.min(4) as usize])?;
    }
    socket.with(|socket| {
        if socket.options.len() >= MAX_OPTIONS || (level, name) == (Endpoint::SOCKET_LEVEL, option::TYPE) {
            return Err(error::NO_SUCH_OPTION.into());
        }
        socket.options.insert((level, name), i32::from_le_bytes(bytes));
        Ok(DONE)
    })?
}

fn get_option(
    thread: &mut Thread,
    handle: Handle,
    level: u16,
    name: u16,
    value: Ptr,
    size: Ptr<u32>,
) -> Result<Outcome> {
    const USUAL_BUFFER: i32 = 64 << 10;
    let bytes = socket(thread, handle)?.with(|socket| {
        let number = match (level == Endpoint::SOCKET_LEVEL).then_some(name) {
            _ if let Some(&number) = socket.options.get(&(level, name)) => number,
            Some(option::NARROW_PROTOCOL | option::WIDE_PROTOCOL) => {
                return describe_protocol(socket, name == option::WIDE_PROTOCOL);
            }
            Some(option::IS_LISTENING) => socket.is_listening().into(),
            Some(option::SEND_BUFFER | option::RECEIVE_BUFFER) => USUAL_BUFFER,
            Some(option::ERROR) => socket.failure.map_or(0, |failure| error::of(failure).0 as i32),
            Some(option::TYPE) if socket.is_datagram => DATAGRAM,
            Some(option::TYPE) => STREAM,
            _ => 0,
        };
        number.to_le_bytes().to_vec()
    })?;
    if (size.read(thread.memory())? as usize) < bytes.len() {
        return Err(error::FAULT.into());
    }
    thread.memory().write_bytes(value.address(), &bytes)?;
    size.write(thread.memory(), bytes.len() as u32)?;
    Ok(DONE)
}

fn change<T>(
    thread: &Thread,
    handle: Handle,
    action: impl FnOnce(&mut Table, u64) -> Result<T, Status>,
) -> Result<Outcome> {
    let Socket { network, id } = socket(thread, handle)?;
    Ok(network.change(|table| action(table, id)).map(|_| DONE)?)
}

fn bind(thread: &mut Thread, handle: Handle, address: Ptr, size: u32) -> Result<Outcome> {
    let address = read_address(thread.memory(), address, size)?;
    change(thread, handle, |table, id| table.bind(id, address))
}

fn listen(thread: &mut Thread, handle: Handle, _backlog: i32) -> Result<Outcome> {
    change(thread, handle, Table::listen)
}

fn accept(thread: &mut Thread, handle: Handle, address: Ptr, size: Ptr<u32>) -> Result<NewSocket> {
    let listener = socket(thread, handle)?;
    let accepted = Socket { id: listener.block(thread, false, |table| table.accept(listener.id))?, ..listener };
    let peer = accepted.with(|socket| socket.peer)?;
    let handle = accepted.into_handle(&thread.process, true)?;
    peer.map_or(Ok(()), |peer| write_address(thread.memory(), peer, address, size))?;
    Ok(Wsa(Or(handle)))
}

/// A non-blocking socket is told to wait for the outcome, as on Windows, although that is known already.
fn connect(thread: &mut Thread, handle: Handle, address: Ptr, size: u32) -> Result<Outcome> {
    let address = read_address(thread.memory(), address, size)?;
    change(thread, handle, |table, id| {
        let (outcome, socket) = (table.connect(id, address), table.alter(id)?);
        match outcome {
            Ok(()) | Err(Status::CONNECTION_REFUSED) if socket.is_nonblocking && !socket.is_datagram => {
                socket.failure = outcome.err();
                Err(Status::DEVICE_NOT_READY)
            }
            _ => outcome,
        }
    })
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn connect_with_data(
    thread: &mut Thread,
    handle: Handle,
    address: Ptr,
    size: u32,
    _: Ptr,
    _: Ptr,
    _: Ptr,
    _: Ptr,
) -> Result<Outcome> {
    connect(thread, handle, address, size)
}

fn address_of<const PEER: bool>(thread: &mut Thread, handle: Handle, buffer: Ptr, size: Ptr<u32>) -> Result<Outcome> {
    let address = socket(thread, handle)?.with(|socket| if PEER { socket.peer } else { socket.local })?;
    let address = address.ok_or(if PEER { Status::INVALID_CONNECTION } else { Status::INVALID_PARAMETER })?;
    Ok(write_address(thread.memory(), address, buffer, size).map(|()| DONE)?)
}

fn shut_down(thread: &mut Thread, handle: Handle, direction: u32) -> Result<Outcome> {
    const RECEIVING: u32 = 0;
    const SENDING: u32 = 1;
    change(thread, handle, |table, id| table.shut_down(id, direction != RECEIVING, direction != SENDING))
}
