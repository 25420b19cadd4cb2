//! Control codes, and Microsoft's extension functions, whose addresses one of them gives.

use std::io::SeekFrom;

use super::transfer::{Completion, Piece, Reception};
use super::{DONE, Outcome, WS2_32, Wsa, error, read_address, socket};
use crate::memory::{Memory, Ptr, Word};
use crate::windows::api::{Family, Result, Success, exports};
use crate::windows::codes::Status;
use crate::windows::io::socket::{Endpoint, decode_address, encode_address};
use crate::windows::io::{self, Done, Overlapped};
use crate::windows::object::Handle;
use crate::windows::{Thread, library};

pub const CONTROLS: Family = exports! { stdcall in WS2_32:
    ioctlsocket = control;
    WSAIoctl = control_with_buffers, partial("the extension functions, the base handle, and settings with no effect");
};

/// ws2_32 hands out their addresses, so they are in its image too.
const EXTENSION_DLLS: &[&str] = &["mswsock", "ws2_32"];

pub const EXTENSIONS: Family = exports! { stdcall in EXTENSION_DLLS:
    AcceptEx = accept;
    ConnectEx = connect;
    DisconnectEx = disconnect, partial("the socket cannot be used again");
    GetAcceptExSockaddrs = find_addresses;
    TransmitFile = transmit_file, partial("the file only, without a head or a tail");
};

/// The first field of each extension function's GUID.
const EXTENSION_IDS: [(u32, &str); 5] = [
    (0xb536_7df1, "AcceptEx"),
    (0x25a2_07b9, "ConnectEx"),
    (0x7fda_2e11, "DisconnectEx"),
    (0xb536_7df2, "GetAcceptExSockaddrs"),
    (0xb536_7df0, "TransmitFile"),
];

const SET_NONBLOCKING: u32 = 0x8004_667e;
const BYTES_READABLE: u32 = 0x4004_667f;
const GET_EXTENSION_FUNCTION: u32 = 0xc800_0006;
/// `SIO_BASE_HANDLE` and the three `SIO_BSP_HANDLE` codes.
const GET_BASE_HANDLE: [u32; 4] = [0x4800_0022, 0x4800_001b, 0x4800_001c, 0x4800_001d];
/// Keep-alive times, the two kinds of ICMP report, the fast loopback path and the time to retransmit.
const WITHOUT_EFFECT: [u32; 5] = [0x9800_0004, 0x9800_000c, 0x9800_000f, 0x9800_0010, 0x9800_0011];

fn control(thread: &mut Thread, handle: Handle, command: u32, argument: Ptr<u32>) -> Result<Outcome> {
    let (socket, memory) = (socket(thread, handle)?, thread.memory());
    match command {
        SET_NONBLOCKING => argument.read(memory).map(|on| socket.with(|socket| socket.is_nonblocking = on != 0))??,
        BYTES_READABLE => argument.write(memory, socket.with(|socket| socket.unread())? as u32)?,
        _ => return Err(error::OPERATION_NOT_SUPPORTED.into()),
    }
    Ok(DONE)
}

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
    _routine: Ptr,
) -> Result<Outcome> {
    socket(thread, handle)?;
    written.write_optional(thread.memory(), 0)?;
    let answer = match command {
        GET_EXTENSION_FUNCTION => {
            let wanted = input.read(thread.memory())?;
            let &(_, name) = EXTENSION_IDS.iter().find(|&&(id, _)| id == wanted).ok_or(error::INVALID)?;
            library::builtin_export(&thread.process, WS2_32[0], name).ok_or(error::INVALID)?
        }
        _ if GET_BASE_HANDLE.contains(&command) => handle.0,
        _ if WITHOUT_EFFECT.contains(&command) => return Ok(DONE),
        _ => return control(thread, handle, command, if command == BYTES_READABLE { output.cast() } else { input }),
    };
    output.write(thread.memory(), Word(answer))?;
    written.write_optional(thread.memory(), thread.width().bytes() as u32)?;
    Ok(DONE)
}

/// The room for the local and the remote address, which follows the room for data.
fn address_slots(buffer: Ptr, data_size: u32, local_size: u32) -> [Ptr; 2] {
    [0, local_size].map(|offset| buffer.byte_add(u64::from(data_size) + u64::from(offset)))
}

fn store_addresses(memory: &Memory, socket: &Endpoint, slots: [Ptr; 2]) -> Result<(), Status> {
    let mut addresses = [socket.local, socket.peer].into_iter().flatten().zip(slots);
    let stored = addresses.try_for_each(|(address, slot)| memory.write_bytes(slot.address(), &encode_address(address)));
    stored.map_err(|_| Status::ACCESS_VIOLATION)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn accept(
    thread: &mut Thread,
    listener: Handle,
    target: Handle,
    buffer: Ptr,
    data_size: u32,
    local_size: u32,
    _remote_size: u32,
    count: Ptr<u32>,
    overlapped: Ptr<Overlapped>,
) -> Result<Wsa<Success>> {
    let (target, slots, mut is_connected) =
        (socket(thread, target)?.id, address_slots(buffer, data_size, local_size), false);
    let mut reception = Reception::new(vec![Piece { size: data_size, bytes: buffer }], 0, Default::default());
    Completion { count, overlapped, routine: Ptr::NULL }.run(
        thread,
        listener,
        false,
        move |table, listener, memory| {
            if !is_connected {
                let Some(()) = table.accept_as(listener, target)? else { return Ok(None) };
                store_addresses(memory, table.get(target)?, slots)?;
                is_connected = true;
            }
            if data_size == 0 { Ok(Some(Done::ok(0))) } else { reception.attempt(table, target, memory) }
        },
    )?;
    Ok(Wsa(Success))
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn find_addresses(
    thread: &mut Thread,
    buffer: Ptr,
    data_size: u32,
    local_size: u32,
    _remote_size: u32,
    local: Ptr<Ptr>,
    local_length: Ptr<u32>,
    remote: Ptr<Ptr>,
    remote_length: Ptr<u32>,
) -> Result<()> {
    let memory = thread.memory();
    let results = [(local, local_length), (remote, remote_length)];
    for (slot, (start, length)) in address_slots(buffer, data_size, local_size).into_iter().zip(results) {
        let address = decode_address(&memory.read::<[u8; 28]>(slot.address())?);
        start.write_optional(memory, slot)?;
        length.write_optional(memory, address.map_or(0, |address| encode_address(address).len() as u32))?;
    }
    Ok(())
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn connect(
    thread: &mut Thread,
    handle: Handle,
    address: Ptr,
    address_size: u32,
    data: Ptr,
    size: u32,
    count: Ptr<u32>,
    overlapped: Ptr<Overlapped>,
) -> Result<Wsa<Success>> {
    let address = read_address(thread.memory(), address, address_size)?;
    let data = thread.memory().read_vec(data.address(), if data.is_null() { 0 } else { size.into() })?;
    Completion { count, overlapped, routine: Ptr::NULL }.run(thread, handle, true, move |table, id, _| {
        table.get(id)?.local.ok_or(Status::INVALID_PARAMETER)?;
        table.connect(id, address)?;
        Ok(table.send(id, &data, None)?.map(Done::ok))
    })?;
    Ok(Wsa(Success))
}

fn disconnect(
    thread: &mut Thread,
    handle: Handle,
    overlapped: Ptr<Overlapped>,
    _flags: u32,
    _: u32,
) -> Result<Wsa<Success>> {
    let completion = Completion { overlapped, ..Completion::default() };
    completion.run(thread, handle, true, |table, id, _| table.shut_down(id, true, true).map(|()| Some(Done::ok(0))))?;
    Ok(Wsa(Success))
}

/// A size of zero means the rest of the file.
#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn transmit_file(
    thread: &mut Thread,
    handle: Handle,
    file: Handle,
    size: u32,
    _packet_size: u32,
    overlapped: Ptr<Overlapped>,
    ends: Ptr,
    _flags: u32,
) -> Result<Wsa<Success>> {
    const PART: u64 = 64 << 10;
    if !ends.is_null() {
        return Err(error::OPERATION_NOT_SUPPORTED.into());
    }
    let file = io::file(&thread.process, file)?;
    let start = match overlapped.read_optional(thread.memory())? {
        Some(Overlapped { offset: [low, high], .. }) => u64::from(high) << 32 | u64::from(low),
        None => file.seek(SeekFrom::Current(0))?,
    };
    let (most, mut sent) = (if size == 0 { u32::MAX } else { size }, 0);
    Completion { overlapped, ..Completion::default() }.run(thread, handle, true, move |table, id, _| {
        loop {
            let mut part = vec![0; (u64::from(most) - sent).min(PART) as usize];
            let count = file.read_at(&mut part, start.saturating_add(sent))?;
            match table.send(id, &part[..count], None)? {
                Some(0) => return Ok(Some(Done::ok(sent as usize))),
                Some(count) => sent += count as u64,
                None => return Ok(None),
            }
        }
    })?;
    Ok(Wsa(Success))
}
