//! TCP and UDP on the loopback interface, among the processes of one run. No socket of the host is ever involved, and
//! every other address is unreachable.
//!
//! One lock covers the whole [`Network`]. A call that may have to wait is an [`Attempt`], which is repeated after each
//! change until it has a result: by its own thread if that blocks, or else by whichever thread made the change.

mod address;
mod endpoint;
mod poll;
mod table;

use std::sync::Arc;
use std::time::Duration;

pub use address::{IPV4, IPV6, decode_address, encode_address};
pub use endpoint::{Endpoint, Selection, event};
use parking_lot::Mutex;
pub(super) use poll::start_poll;
pub use table::{Received, Table};

use super::context::shared;
use super::file::{Device, File};
use super::flags::*;
use super::request::{Done, Notice, Progress, Queue, Request};
use crate::memory::Memory;
use crate::windows::api::Result;
use crate::windows::codes::Status;
use crate::windows::object::Handle;
use crate::windows::sync::WaitQueue;
use crate::windows::{Process, Thread};

/// Its result, or `None` if it has to wait.
pub type Attempt<T> = Result<Option<T>, Status>;

type Waiting = Box<dyn FnMut(&mut Table, &Memory) -> Attempt<Done> + Send>;

#[derive(Default)]
pub struct Network {
    state: Mutex<(Table, Queue<Waiting>)>,
    blocked: WaitQueue,
}

impl Network {
    pub fn of(process: &Process) -> &Arc<Self> {
        &shared(process).network
    }

    /// Changes the sockets, and carries out whatever that makes possible.
    pub fn change<T>(&self, action: impl FnOnce(&mut Table) -> T) -> T {
        let mut state = self.state.lock();
        let result = action(&mut state.0);
        self.settle(&mut state);
        result
    }

    fn settle(&self, (table, waiting): &mut (Table, Queue<Waiting>)) {
        while std::mem::take(&mut table.has_changed) {
            waiting
                .complete_where(|memory, attempt| attempt(table, memory).unwrap_or_else(|status| Some(status.into())));
            table.record_events();
            self.blocked.notify_all();
        }
    }

    /// Waits for a result. `None` if the deadline comes first.
    pub fn wait<T>(
        &self,
        thread: &mut Thread,
        deadline: Option<Duration>,
        mut attempt: impl FnMut(&mut Table) -> Attempt<T>,
    ) -> Result<Option<T>> {
        let result = self.blocked.wait_until(thread, deadline, false, || self.change(&mut attempt).transpose())?;
        Ok(result.ok().transpose()?)
    }

    fn start(&self, request: &Request, mut attempt: Waiting) -> Result<Progress, Status> {
        let mut state = self.state.lock();
        let progress = match attempt(&mut state.0, request.memory())? {
            Some(done) => done.into(),
            None => state.1.push(request, attempt),
        };
        self.settle(&mut state);
        Ok(progress)
    }
}

/// Names a socket without keeping it open, so that closing it ends the calls that wait on it.
#[derive(Clone)]
pub struct Socket {
    pub network: Arc<Network>,
    pub id: u64,
}

pub struct OpenSocket(pub Socket);

impl Drop for OpenSocket {
    fn drop(&mut self) {
        self.0.network.change(|table| table.close(self.0.id));
    }
}

impl Socket {
    /// Makes the handle that keeps it open.
    pub fn into_handle(self, process: &Process, inherit: bool) -> Result<Handle> {
        let how = Open { options: 0, ..Open::existing(GENERIC_READ | GENERIC_WRITE, 0) };
        super::add_handle(process, File::new(Device::Socket(OpenSocket(self)), &how), inherit)
    }

    pub fn from_handle(process: &Process, handle: Handle) -> Option<Self> {
        let Device::Socket(open) = &super::object::<File>(process, handle).ok()?.device else { return None };
        Some(open.0.clone())
    }

    /// For what is nobody else's concern.
    pub fn with<T>(&self, action: impl FnOnce(&mut Endpoint) -> T) -> Result<T, Status> {
        self.network.change(|table| table.get(self.id).map(action))
    }

    /// Waits, unless the socket is non-blocking or its timeout for this direction passes.
    pub fn block<T>(
        &self,
        thread: &mut Thread,
        sends: bool,
        attempt: impl FnMut(&mut Table) -> Attempt<T>,
    ) -> Result<T> {
        let (nonblocking, timeout) = self.with(|socket| (socket.is_nonblocking, socket.timeout(sends)))?;
        let deadline = timeout.map(|timeout| thread.machine.world.clock.deadline_in(timeout));
        let result = self.network.wait(thread, if nonblocking { Some(Duration::ZERO) } else { deadline }, attempt)?;
        Ok(result.ok_or(if nonblocking { Status::DEVICE_NOT_READY } else { Status::IO_TIMEOUT })?)
    }

    pub(super) fn read(&self, thread: &mut Thread, bytes: &mut [u8]) -> Result<usize> {
        let received = self.block(thread, false, |table| table.receive(self.id, bytes.len(), false))?.bytes;
        bytes[..received.len()].copy_from_slice(&received);
        Ok(received.len())
    }

    pub(super) fn write(&self, thread: &mut Thread, bytes: &[u8]) -> Result<usize> {
        self.block(thread, true, |table| table.send(self.id, bytes, None))
    }
}

impl File {
    /// An overlapped request, whose end is reported as `notice` asks.
    pub fn start_on_network(
        &self,
        thread: &mut Thread,
        notice: &Notice,
        attempt: impl FnMut(&mut Table, &Memory) -> Attempt<Done> + Send + 'static,
    ) -> Result<Done> {
        let network = Network::of(&thread.process).clone();
        // A datagram that is cut short at once is only returned, as an error is: programs then expect no other notice.
        let mut warning = None;
        let result = self.run(thread, notice, |request| match network.start(request, Box::new(attempt))? {
            Progress::Done(done) if !done.status.is_success() => Err(warning.insert(done).status),
            progress => Ok(progress),
        });
        warning.map_or(result, Ok)
    }
}
