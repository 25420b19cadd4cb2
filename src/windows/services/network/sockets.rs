//! Sockets, which can be made, configured and closed, but never bound or connected.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::startup::check_started;
use super::{DONE, Outcome, WS2_32, error, family};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, Or, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::object::{Handle, Object};
use crate::windows::{Thread, library};

pub const SOCKETS: Family = exports! { stdcall in WS2_32:
    socket = create;
    WSASocketA / WSASocketW = create_with_flags;
    closesocket = close;
    setsockopt = set_option, partial("keeps numeric options, which have no effect");
    getsockopt = get_option, partial("numeric options only");
    ioctlsocket = control;
    WSAIoctl = control_with_buffers, partial("only gives the extension functions");
    bind = bind;
    listen = listen;
    accept = unbound;
    getsockname = unbound;
    connect = connect;
    WSAConnect = connect_with_data;
    sendto = send_to;
    recvfrom = receive_from;
    getpeername = peer_name;
    shutdown = shut_down;
    send = transfer;
    recv = transfer;
    WSASend = transfer_buffers;
    WSARecv = transfer_buffers;
    select = select;
    __WSAFDIsSet = is_in_set;
};

/// ws2_32 hands out their addresses, so they are in its image too.
const EXTENSION_DLLS: &[&str] = &["mswsock", "ws2_32"];

pub const EXTENSIONS: Family = exports! { stdcall in EXTENSION_DLLS:
    AcceptEx = accept_extended;
    ConnectEx = connect_extended;
    DisconnectEx = disconnect_extended;
    TransmitFile = transmit_file;
};

/// The first field of each extension function's GUID.
const EXTENSION_IDS: [(u32, &str); 4] = [
    (0xb536_7df1, "AcceptEx"),
    (0x25a2_07b9, "ConnectEx"),
    (0x7fda_2e11, "DisconnectEx"),
    (0xb536_7df0, "TransmitFile"),
];
const GET_EXTENSION_FUNCTION: u32 = 0xc800_0006;

const STREAM: i32 = 1;
const DATAGRAM: i32 = 2;
const SOCKET_LEVEL: u16 = 0xffff;
const OPTION_TYPE: u16 = 0x1008;
const MAX_OPTIONS: usize = 256;
const SET_NONBLOCKING: u32 = 0x8004_667e;
const BYTES_READABLE: u32 = 0x4004_667f;

/// Its options, by level and name.
struct Socket(Mutex<BTreeMap<(u16, u16), i32>>);

impl Object for Socket {
    fn type_name(&self) -> &'static str {
        "Socket"
    }
}

fn socket(thread: &Thread, handle: Handle) -> Result<Arc<Socket>> {
    check_started(thread)?;
    thread.object(handle).map_err(|_| error::NOT_A_SOCKET.into())
}

/// Fails with `error`, unless something is wrong with the socket itself.
fn refuse<T>(thread: &Thread, handle: Handle, error: Error) -> Result<T> {
    socket(thread, handle).and(Err(error.into()))
}

fn create(thread: &mut Thread, family: i32, kind: i32, _protocol: i32) -> Result<Or<Handle, -1>> {
    check_started(thread)?;
    match (family, kind) {
        (family::IPV4 | family::IPV6, STREAM | DATAGRAM) => {
            let socket = Socket(Mutex::new([((SOCKET_LEVEL, OPTION_TYPE), kind)].into()));
            thread.process.handles().insert(Arc::new(socket), false).map(Or)
        }
        (family::IPV4 | family::IPV6, _) => Err(error::TYPE_NOT_SUPPORTED.into()),
        _ => Err(error::FAMILY_NOT_SUPPORTED.into()),
    }
}

fn create_with_flags<C: Char>(
    thread: &mut Thread,
    family: i32,
    kind: i32,
    protocol: i32,
    _like: Ptr<C>,
    _group: u32,
    _flags: u32,
) -> Result<Or<Handle, -1>> {
    create(thread, family, kind, protocol)
}

fn close(thread: &mut Thread, handle: Handle) -> Result<Outcome> {
    socket(thread, handle)?;
    thread.process.handles().close(handle).map(|()| DONE)
}

fn set_option(thread: &mut Thread, handle: Handle, level: u16, name: u16, value: Ptr, size: u32) -> Result<Outcome> {
    let socket = socket(thread, handle)?;
    let mut bytes = [0; 4];
    thread.memory().read_bytes(value.address(), &mut bytes[..size.min(4) as usize]).map_err(|_| error::FAULT)?;
    let mut options = socket.0.lock();
    if options.len() >= MAX_OPTIONS || (level, name) == (SOCKET_LEVEL, OPTION_TYPE) {
        return Err(error::NO_SUCH_OPTION.into());
    }
    options.insert((level, name), i32::from_le_bytes(bytes));
    Ok(DONE)
}

fn get_option(
    thread: &mut Thread,
    handle: Handle,
    level: u16,
    name: u16,
    value: Ptr<i32>,
    size: Ptr<i32>,
) -> Result<Outcome> {
    let number = socket(thread, handle)?.0.lock().get(&(level, name)).copied().unwrap_or(0);
    if size.read(thread.memory())? < 4 {
        return Err(error::FAULT.into());
    }
    value.write(thread.memory(), number)?;
    size.write(thread.memory(), 4)?;
    Ok(DONE)
}

/// No call on these sockets blocks, whichever mode they are in.
fn control(thread: &mut Thread, handle: Handle, command: u32, argument: Ptr<u32>) -> Result<Outcome> {
    socket(thread, handle)?;
    match command {
        SET_NONBLOCKING => {}
        BYTES_READABLE => argument.write(thread.memory(), 0)?,
        _ => return Err(error::OPERATION_NOT_SUPPORTED.into()),
    }
    Ok(DONE)
}

/// Declares calls that fail on any socket. Their other parameters only give them their size on the stack.
macro_rules! refusals {
    ($result:ty: $($name:ident($($parameter:ty),*) = $error:ident;)*) => {$(
        #[allow(clippy::too_many_arguments, reason = "Windows defines the signatures")]
        fn $name(thread: &mut Thread, handle: Handle $(, _: $parameter)*) -> Result<$result> {
            refuse(thread, handle, error::$error)
        }
    )*};
}

refusals! { Outcome:
    bind(Ptr, i32) = NETWORK_DOWN;
    listen(i32) = INVALID;
    unbound(Ptr, Ptr) = INVALID;
    connect(Ptr, i32) = NETWORK_UNREACHABLE;
    connect_with_data(Ptr, i32, Ptr, Ptr, Ptr, Ptr) = NETWORK_UNREACHABLE;
    send_to(Ptr, i32, u32, Ptr, i32) = NETWORK_UNREACHABLE;
    receive_from(Ptr, i32, u32, Ptr, Ptr) = INVALID;
    peer_name(Ptr, Ptr) = NOT_CONNECTED;
    shut_down(i32) = NOT_CONNECTED;
    transfer(Ptr, i32, u32) = NOT_CONNECTED;
    transfer_buffers(Ptr, u32, Ptr, Word, Ptr, Ptr) = NOT_CONNECTED;
}

refusals! { Success:
    accept_extended(Handle, Ptr, u32, u32, u32, Ptr, Ptr) = INVALID;
    connect_extended(Ptr, i32, Ptr, u32, Ptr, Ptr) = NETWORK_UNREACHABLE;
    disconnect_extended(Ptr, u32, u32) = NOT_CONNECTED;
    transmit_file(Handle, u32, u32, Ptr, Ptr, u32) = NOT_CONNECTED;
}

/// Libraries fetch the extension functions when they start, and give up if they cannot.
#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn control_with_buffers(
    thread: &mut Thread,
    handle: Handle,
    command: u32,
    input: Ptr<u32>,
    _input_size: u32,
    output: Ptr<Word>,
    _output_size: u32,
    written: Ptr<u32>,
    _overlapped: Ptr,
    _completion: Ptr,
) -> Result<Outcome> {
    socket(thread, handle)?;
    if command != GET_EXTENSION_FUNCTION {
        return Err(error::OPERATION_NOT_SUPPORTED.into());
    }
    let wanted = input.read(thread.memory())?;
    let &(_, name) = EXTENSION_IDS.iter().find(|&&(id, _)| id == wanted).ok_or(error::INVALID)?;
    let function = library::builtin_export(&thread.process, WS2_32[0], name).ok_or(error::INVALID)?;
    output.write(thread.memory(), Word(function))?;
    written.write_optional(thread.memory(), thread.width().bytes() as u32)?;
    Ok(DONE)
}

/// The sockets of an `fd_set`, which follow their count.
fn members(thread: &Thread, set: Ptr<u32>) -> Result<Vec<Handle>> {
    let count = set.read_optional(thread.memory())?.unwrap_or(0);
    (1..=count.into()).map(|index| Ok(set.cast::<Handle>().at(index, thread.width()).read(thread.memory())?)).collect()
}

fn select(
    thread: &mut Thread,
    _count: i32,
    read: Ptr<u32>,
    write: Ptr<u32>,
    failed: Ptr<u32>,
    _timeout: Ptr,
) -> Result<Outcome> {
    check_started(thread)?;
    let handles = [members(thread, read)?, members(thread, write)?, members(thread, failed)?].concat();
    handles.iter().try_for_each(|&handle| socket(thread, handle).map(drop))?;
    Err(if handles.is_empty() { error::INVALID } else { error::NETWORK_DOWN }.into())
}

fn is_in_set(thread: &mut Thread, handle: Handle, set: Ptr<u32>) -> Result<bool> {
    Ok(members(thread, set)?.contains(&handle))
}
