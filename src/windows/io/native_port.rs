//! The Nt functions of completion ports, and the wait packets by which Go's scheduler hears of a timer through one.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::port::{OpenPort, OverlappedEntry, Packet, Port, Standing, take_into};
use super::request::{Done, IoStatusBlock};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, NTDLL, Result, Task, exports};
use crate::windows::codes::Status;
use crate::windows::object::{Handle, Object, ObjectAttributes, nt_create_named};
use crate::windows::{Thread, sync};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtCreateIoCompletion = create_port, partial("no limit on running threads");
    NtSetIoCompletion = post_packet;
    NtRemoveIoCompletion = remove_packet;
    NtRemoveIoCompletionEx = remove_packets;
    NtCreateWaitCompletionPacket = create_wait_packet;
    NtAssociateWaitCompletionPacket = associate_wait_packet, partial("the wait only happens while a thread asks the port");
    NtCancelWaitCompletionPacket = cancel_wait_packet;
};

fn create_port(
    thread: &mut Thread,
    out: Ptr<Handle>,
    access: u32,
    attributes: Ptr<ObjectAttributes>,
    _threads: u32,
) -> Result<Status> {
    nt_create_named(thread, out, access, attributes, || Ok(OpenPort::default()))
}

fn post_packet(
    thread: &mut Thread,
    port: Handle,
    key: Word,
    context: Word,
    status: u32,
    count: Word,
) -> Result<Status> {
    let packet = Packet { key: key.0, context: context.0, status: Status(status), count: count.0 };
    Ok(if Port::from_handle(&thread.process, port)?.post(packet) {
        Status::SUCCESS
    } else {
        Status::INSUFFICIENT_RESOURCES
    })
}

fn remove_packet(
    thread: &mut Thread,
    port: Handle,
    key: Ptr<Word>,
    context: Ptr<Word>,
    status_block: Ptr<IoStatusBlock>,
    timeout: Ptr<i64>,
) -> Result<Status> {
    let deadline = sync::nt_deadline(thread, timeout)?;
    let packet = Port::from_handle(&thread.process, port)?.take(thread, 1, deadline, false)??[0];
    key.write(thread.memory(), Word(packet.key))?;
    context.write(thread.memory(), Word(packet.context))?;
    Done::new(packet.status, packet.count as usize).report(thread.memory(), status_block).map(|_| Status::SUCCESS)
}

async fn remove_packets(
    task: &mut Task,
    port: Handle,
    entries: Ptr<OverlappedEntry>,
    capacity: u32,
    removed: Ptr<u32>,
    timeout: Ptr<i64>,
    alertable: u8,
) -> Result<Status> {
    let deadline = sync::nt_deadline(task, timeout)?;
    take_into(task, port, (entries, capacity), removed, deadline, alertable != 0).await
}

/// The wait that it was last armed with. The port owns that until it is over.
#[derive(Default)]
struct WaitPacket(Mutex<(Weak<Port>, Weak<Standing>)>);

impl Object for WaitPacket {
    fn type_name(&self) -> &'static str {
        "WaitCompletionPacket"
    }
}

impl WaitPacket {
    fn cancel(&self) -> bool {
        let (port, wait) = std::mem::take(&mut *self.0.lock());
        port.upgrade().zip(wait.upgrade()).is_some_and(|(port, wait)| port.withdraw(&wait))
    }
}

impl Drop for WaitPacket {
    fn drop(&mut self) {
        self.cancel();
    }
}

fn create_wait_packet(
    thread: &mut Thread,
    out: Ptr<Handle>,
    access: u32,
    attributes: Ptr<ObjectAttributes>,
) -> Result<Status> {
    nt_create_named(thread, out, access, attributes, || Ok(WaitPacket::default()))
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn associate_wait_packet(
    thread: &mut Thread,
    handle: Handle,
    port: Handle,
    target: Handle,
    key: Word,
    context: Word,
    status: u32,
    count: Word,
    already_signalled: Ptr<u8>,
) -> Result<Status> {
    let (port, object) = (Port::from_handle(&thread.process, port)?, thread.any_object(target)?);
    let is_set = object.signal().ok_or(Status::INVALID_PARAMETER_3)?.is_set();
    let wait = Arc::new(Standing {
        object,
        packet: Packet { key: key.0, context: context.0, status: Status(status), count: count.0 },
    });
    let packet = thread.object::<WaitPacket>(handle)?;
    packet.cancel();
    *packet.0.lock() = (Arc::downgrade(&port), Arc::downgrade(&wait));
    port.watch(wait);
    already_signalled.write_optional(thread.memory(), is_set.into())?;
    Ok(Status::SUCCESS)
}

fn cancel_wait_packet(thread: &mut Thread, handle: Handle, _remove_queued: u8) -> Result<Status> {
    Ok(if thread.object::<WaitPacket>(handle)?.cancel() { Status::SUCCESS } else { Status::CANCELLED })
}
