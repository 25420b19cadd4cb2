//! I/O completion ports.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use std::time::Duration;

use parking_lot::Mutex;

use super::file::File;
use super::request::{FILE_SKIP_COMPLETION_PORT_ON_SUCCESS, FILE_SKIP_SET_EVENT_ON_HANDLE, IoStatusBlock};
use super::{file, object};
use crate::guest_struct;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, KERNEL32, Result, Success, Task, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{Handle, Object, Signal};
use crate::windows::{Process, Thread, sync, thread};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    CreateIoCompletionPort = create_port, partial("does not limit the number of running threads");
    PostQueuedCompletionStatus = post_status;
    GetQueuedCompletionStatus = get_status;
    GetQueuedCompletionStatusEx = get_statuses;
    SetFileCompletionNotificationModes = set_modes;
};

/// Bounds what a program can make the emulator hold.
const MOST_POSTED: usize = 1 << 22;

#[derive(Clone, Copy)]
pub struct Packet {
    pub key: u64,
    pub context: u64,
    pub status: Status,
    pub count: u64,
}

/// A packet to be delivered when an object is signalled.
pub(super) struct Standing {
    pub object: Arc<dyn Object>,
    pub packet: Packet,
}

pub struct Port {
    packets: Mutex<VecDeque<Packet>>,
    standing: Mutex<Vec<Arc<Standing>>>,
    /// Set while there are packets, when there is a new object to wait for, and once the port is closed.
    signal: Signal,
    closed: std::sync::atomic::AtomicBool,
}

/// What handles refer to. Files and waiting threads hold the [`Port`], so they do not keep it open.
#[derive(Default)]
pub(super) struct OpenPort(Arc<Port>);

impl Default for Port {
    fn default() -> Self {
        let signal = Signal::event(true, false);
        Self { packets: Mutex::default(), standing: Mutex::default(), signal, closed: false.into() }
    }
}

impl Object for Port {
    fn type_name(&self) -> &'static str {
        "IoCompletion"
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }
}

impl Object for OpenPort {
    fn type_name(&self) -> &'static str {
        self.0.type_name()
    }

    fn signal(&self) -> Option<&Signal> {
        self.0.signal()
    }
}

impl Drop for OpenPort {
    fn drop(&mut self) {
        let _packets = self.0.packets.lock();
        self.0.closed.store(true, Relaxed);
        self.0.signal.set();
    }
}

impl Port {
    pub fn from_handle(process: &Process, handle: Handle) -> Result<Arc<Self>> {
        Ok(object::<OpenPort>(process, handle)?.0.clone())
    }

    /// Returns false if the port is full.
    pub fn post(&self, packet: Packet) -> bool {
        let mut packets = self.packets.lock();
        let has_room = packets.len() < MOST_POSTED;
        packets.extend(has_room.then_some(packet));
        if packets.len() == 1 {
            self.signal.set();
        }
        has_room
    }

    pub(super) fn watch(&self, wait: Arc<Standing>) {
        self.standing.lock().push(wait);
        self.signal.set();
    }

    /// Returns false if the wait is over already.
    pub(super) fn withdraw(&self, wait: &Arc<Standing>) -> bool {
        self.standing.lock().extract_if(.., |other| Arc::ptr_eq(other, wait)).count() > 0
    }

    /// Waits for at least one packet, or says why there is none.
    pub fn take(
        self: &Arc<Self>,
        thread: &mut Thread,
        most: usize,
        deadline: Option<Duration>,
        alertable: bool,
    ) -> Result<Result<Vec<Packet>, Status>> {
        loop {
            let mut packets = self.packets.lock();
            if self.closed.load(Relaxed) {
                return Ok(Err(Status::ABANDONED));
            }
            let count = most.min(packets.len());
            if count == packets.len() {
                self.signal.reset();
            }
            if count > 0 {
                return Ok(Ok(packets.drain(..count).collect()));
            }
            drop(packets);
            let standing = self.standing.lock().clone();
            let mut objects: Vec<_> = standing.iter().map(|wait| wait.object.clone()).collect();
            objects.push(self.clone());
            match sync::wait_for(thread, &objects, false, deadline, alertable)? {
                index if let Some(wait) = standing.get(index.0 as usize) => {
                    _ = self.withdraw(wait) && self.post(wait.packet)
                }
                reason @ (Status::TIMEOUT | Status::USER_APC) => return Ok(Err(reason)),
                _ => {}
            }
        }
    }
}

/// Why a wait ended without its result, as the Win32 functions report it.
pub(super) fn wait_error(reason: Status) -> Error {
    if reason == Status::ABANDONED { Error::ABANDONED_WAIT_0 } else { Error(reason.0) }
}

/// With `replace`, the file may have a port already, and a null handle takes it away.
pub(super) fn associate(process: &Process, file: &File, port: Handle, key: Word, replace: bool) -> Result<()> {
    let port = (!replace || port != Handle::NULL).then(|| Port::from_handle(process, port)).transpose()?;
    file.report_to(port.map(|port| (port, key.0)), replace)
}

impl File {
    /// Sets the port that hears of finished requests, and the key that it gets.
    pub fn report_to(&self, port: Option<(Arc<Port>, u64)>, replace: bool) -> Result<()> {
        let mut slot = self.notifier.port.lock();
        if self.is_synchronous() || (slot.is_some() && !replace) {
            return Err(Status::INVALID_PARAMETER.into());
        }
        *slot = port;
        Ok(())
    }
}

/// A mode cannot be turned off again.
pub(super) fn set_notification_modes(file: &File, modes: u32) -> Result<()> {
    if file.is_synchronous() {
        return Err(Status::INVALID_PARAMETER.into());
    }
    file.notifier
        .modes
        .fetch_or(modes & (FILE_SKIP_COMPLETION_PORT_ON_SUCCESS | FILE_SKIP_SET_EVENT_ON_HANDLE), Relaxed);
    Ok(())
}

fn set_modes(thread: &mut Thread, handle: Handle, modes: u8) -> Result<Success> {
    set_notification_modes(&*file(&thread.process, handle)?, modes.into()).map(|()| Success)
}

fn create_port(thread: &mut Thread, handle: Handle, existing: Handle, key: Word, _threads: u32) -> Result<Handle> {
    let process = &thread.process;
    let file = (handle != Handle::INVALID).then(|| file(process, handle)).transpose()?;
    if existing != Handle::NULL {
        return associate(process, &*file.ok_or(Error::INVALID_PARAMETER)?, existing, key, false).map(|()| existing);
    }
    let port = super::add_handle(process, OpenPort::default(), false)?;
    if let Some(Err(failure)) = file.map(|file| associate(process, &file, port, key, false)) {
        process.handles().close(port)?;
        return Err(failure);
    }
    Ok(port)
}

fn post_status(thread: &mut Thread, port: Handle, count: u32, key: Word, context: Word) -> Result<Success> {
    let packet = Packet { key: key.0, context: context.0, status: Status::SUCCESS, count: count.into() };
    Ok(Port::from_handle(&thread.process, port)?
        .post(packet)
        .then_some(Success)
        .ok_or(Status::INSUFFICIENT_RESOURCES)?)
}

fn get_status(
    thread: &mut Thread,
    port: Handle,
    count: Ptr<u32>,
    key: Ptr<Word>,
    context: Ptr<Word>,
    timeout: u32,
) -> Result<Success> {
    context.write(thread.memory(), Word(0))?;
    let deadline = sync::deadline(thread, timeout);
    let packet = Port::from_handle(&thread.process, port)?.take(thread, 1, deadline, false)?.map_err(wait_error)?[0];
    count.write(thread.memory(), packet.count as u32)?;
    key.write(thread.memory(), Word(packet.key))?;
    context.write(thread.memory(), Word(packet.context))?;
    if packet.status.is_success() { Ok(Success) } else { Err(packet.status.into()) }
}

guest_struct! {
    pub struct OverlappedEntry {
        key: Word,
        context: Word,
        result: IoStatusBlock,
    }
}

async fn get_statuses(
    task: &mut Task,
    port: Handle,
    entries: Ptr<OverlappedEntry>,
    capacity: u32,
    removed: Ptr<u32>,
    timeout: u32,
    alertable: bool,
) -> Result<Success> {
    let deadline = sync::deadline(task, timeout);
    match take_into(task, port, (entries, capacity), removed, deadline, alertable).await? {
        Status::SUCCESS => Ok(Success),
        reason => Err(wait_error(reason).into()),
    }
}

/// `NtRemoveIoCompletionEx`.
pub(super) async fn take_into(
    task: &mut Task,
    port: Handle,
    (entries, capacity): (Ptr<OverlappedEntry>, u32),
    removed: Ptr<u32>,
    deadline: Option<Duration>,
    alertable: bool,
) -> Result<Status> {
    if capacity == 0 {
        return Err(Status::INVALID_PARAMETER.into());
    }
    let packets = Port::from_handle(&task.process, port)?.take(task, capacity as usize, deadline, alertable)?;
    removed.write(task.memory(), packets.as_ref().map_or(0, Vec::len) as u32)?;
    for (index, &Packet { key, context, status, count }) in packets.iter().flatten().enumerate() {
        let result = IoStatusBlock { status: Word(status.0.into()), information: Word(count) };
        let entry = OverlappedEntry { key: Word(key), context: Word(context), result };
        entries.at(index as u64, task.width()).write(task.memory(), entry)?;
    }
    let status = packets.err().unwrap_or(Status::SUCCESS);
    if status == Status::USER_APC {
        thread::run_apcs(task).await?;
    }
    Ok(status)
}
