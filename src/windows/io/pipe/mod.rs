//! Pipes between the processes of one run. They never involve the host, and an anonymous one is a named one without
//! a name.

mod channel;
pub(super) mod functions;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

pub use channel::Peeked;
use channel::{Channel, Read};

use super::flags::*;
use super::request::{Done, Progress, Queue, Request, Sink};
use crate::windows::codes::Status;

type Result<T> = std::result::Result<T, Status>;

pub const PIPE_NOWAIT: u32 = 0x1;
pub const PIPE_READMODE_MESSAGE: u32 = 0x2;
pub const UNLIMITED_INSTANCES: u32 = u32::MAX;
const DEFAULT_QUOTA: u32 = 4096;
/// The sizes that a program asks for are advice.
const LARGEST_QUOTA: u32 = 16 << 20;

/// The same for every instance of a name.
#[derive(Clone, Copy, Debug)]
pub struct Design {
    pub messages: bool,
    /// What a client may do, as share flags.
    pub client_may: u32,
    pub max_instances: u32,
    pub inbound_quota: u32,
    pub outbound_quota: u32,
    pub timeout: Duration,
}

/// As `FILE_PIPE_LOCAL_INFORMATION` numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Disconnected = 1,
    Listening,
    Connected,
    Closing,
}

struct State {
    phase: Phase,
    /// Counts disconnections, so that an old client does not see its successor's data.
    connection: u64,
    /// What the client reads, and what the server reads.
    channels: [Channel; 2],
    /// The client's and the server's.
    process_ids: [u32; 2],
    listeners: Queue<()>,
}

pub struct Pipe {
    pub name: String,
    pub design: Design,
    names: Arc<Names>,
    state: Mutex<State>,
}

/// The instances of each name.
#[derive(Default)]
pub struct Names {
    instances: Mutex<BTreeMap<String, Vec<Weak<Pipe>>>>,
    /// Those who wait for an instance of a name to listen.
    waiting: Mutex<Queue<String>>,
}

impl Names {
    fn instances(&self, name: &str) -> Vec<Arc<Pipe>> {
        self.instances.lock().get(name).into_iter().flatten().filter_map(Weak::upgrade).collect()
    }

    /// Makes an instance that listens, and returns its server's end. An empty name is not listed.
    pub fn create(
        self: &Arc<Self>,
        name: &str,
        design: Design,
        how: &Open,
        process_id: u32,
    ) -> Result<(PipeEnd, Opened)> {
        let others = self.instances(name);
        match others.first().map(|first| first.design) {
            None if !how.disposition.creates() => return Err(Status::OBJECT_NAME_NOT_FOUND),
            Some(_) if how.disposition == Disposition::Create => return Err(Status::ACCESS_DENIED),
            Some(first) if others.len() >= first.max_instances as usize => return Err(Status::INSTANCE_NOT_AVAILABLE),
            Some(first) if first.client_may != design.client_may => return Err(Status::ACCESS_DENIED),
            _ => {}
        }
        let channel = |quota: u32| Channel::new(quota.clamp(DEFAULT_QUOTA, LARGEST_QUOTA) as usize, design.messages);
        let state = Mutex::new(State {
            phase: Phase::Listening,
            connection: 0,
            channels: [channel(design.outbound_quota), channel(design.inbound_quota)],
            process_ids: [0, process_id],
            listeners: Queue::default(),
        });
        let pipe = Arc::new(Pipe { name: name.into(), design, names: self.clone(), state });
        if !name.is_empty() {
            self.instances.lock().entry(name.into()).or_default().push(Arc::downgrade(&pipe));
            self.announce(name);
        }
        let opened = if others.is_empty() { Opened::Created } else { Opened::Existing };
        Ok((PipeEnd { pipe, is_server: true, connection: 0, mode: AtomicU32::new(0) }, opened))
    }

    pub fn connect(&self, name: &str, access: u32, process_id: u32) -> Result<PipeEnd> {
        let mut outcome = Err(Status::OBJECT_NAME_NOT_FOUND);
        for pipe in self.instances(name) {
            outcome = pipe.connect(access, process_id);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    pub fn default_timeout(&self, name: &str) -> Result<Duration> {
        self.instances(name).first().map(|pipe| pipe.design.timeout).ok_or(Status::OBJECT_NAME_NOT_FOUND)
    }

    pub fn wait_for_listener(&self, request: &Request, name: &str) -> Progress {
        let instances = self.instances(name);
        let mut waiting = self.waiting.lock();
        if instances.iter().any(|pipe| pipe.state.lock().phase == Phase::Listening) {
            return Done::ok(0).into();
        }
        waiting.push(request, name.into())
    }

    fn announce(&self, name: &str) {
        self.waiting.lock().complete_where(|_, wanted| (wanted == name).then_some(Done::ok(0)));
    }
}

impl Pipe {
    pub fn connect(self: &Arc<Self>, access: u32, process_id: u32) -> Result<PipeEnd> {
        let lacks = |right, share| access & right != 0 && self.design.client_may & share == 0;
        if lacks(FILE_READ_DATA, FILE_SHARE_READ) || lacks(FILE_WRITE_DATA, FILE_SHARE_WRITE) {
            return Err(Status::ACCESS_DENIED);
        }
        let mut state = self.state.lock();
        if state.phase != Phase::Listening {
            return Err(Status::PIPE_NOT_AVAILABLE);
        }
        (state.phase, state.process_ids[0]) = (Phase::Connected, process_id);
        state.listeners.complete_all(Status::SUCCESS);
        Ok(PipeEnd { pipe: self.clone(), is_server: false, connection: state.connection, mode: AtomicU32::new(0) })
    }

    pub fn instance_count(&self) -> u32 {
        self.names.instances(&self.name).len().max(1) as u32
    }

    pub fn process_id(&self, of_server: bool) -> u32 {
        self.state.lock().process_ids[usize::from(of_server)]
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let mut names = self.names.instances.lock();
        if let Some(instances) = names.get_mut(&self.name) {
            instances.retain(|pipe| pipe.strong_count() > 0);
            if instances.is_empty() {
                names.remove(&self.name);
            }
        }
    }
}

pub struct PipeEnd {
    pub pipe: Arc<Pipe>,
    pub is_server: bool,
    connection: u64,
    /// `PIPE_NOWAIT` and `PIPE_READMODE_MESSAGE`.
    mode: AtomicU32,
}

impl PipeEnd {
    pub fn mode(&self) -> u32 {
        self.mode.load(Relaxed)
    }

    pub fn set_mode(&self, mode: u32) -> Result<()> {
        let allowed = PIPE_NOWAIT | if self.pipe.design.messages { PIPE_READMODE_MESSAGE } else { 0 };
        (mode & !allowed == 0).then(|| self.mode.store(mode, Relaxed)).ok_or(Status::INVALID_PARAMETER)
    }

    fn waits(&self) -> bool {
        self.mode() & PIPE_NOWAIT == 0
    }

    fn phase_in(&self, state: &State) -> Phase {
        if self.is_server || self.connection == state.connection { state.phase } else { Phase::Disconnected }
    }

    pub fn phase(&self) -> Phase {
        self.phase_in(&self.pipe.state.lock())
    }

    /// Runs `body` with the channel that this end reads or writes, and whether the other end has closed.
    fn with<T>(&self, reading: bool, body: impl FnOnce(&mut Channel, bool) -> Result<T>) -> Result<T> {
        let mut state = self.pipe.state.lock();
        match self.phase_in(&state) {
            Phase::Disconnected => Err(Status::PIPE_DISCONNECTED),
            Phase::Listening => Err(Status::PIPE_LISTENING),
            phase => body(&mut state.channels[usize::from(self.is_server == reading)], phase == Phase::Closing),
        }
    }

    pub fn read(&self, request: &Request, sink: Sink, length: usize) -> Result<Progress> {
        let read = Read { sink, length, by_message: self.mode() & PIPE_READMODE_MESSAGE != 0 };
        self.with(true, |channel, closing| match channel.is_empty() {
            true if closing => Err(Status::PIPE_BROKEN),
            true if !self.waits() => Err(Status::PIPE_EMPTY),
            _ => Ok(channel.read(request, read)),
        })
    }

    pub fn write(&self, request: &Request, bytes: Vec<u8>) -> Result<Progress> {
        self.with(false, |channel, closing| {
            if closing { Err(Status::PIPE_CLOSING) } else { Ok(channel.write(request, bytes, self.waits())) }
        })
    }

    /// Completes when the other end has read everything.
    pub fn flush(&self, request: &Request) -> Result<Progress> {
        self.with(false, |channel, closing| if closing { Err(Status::PIPE_BROKEN) } else { Ok(channel.flush(request)) })
    }

    pub fn peek(&self, length: usize) -> Result<Peeked> {
        let peeked = self.with(true, |channel, closing| match channel.is_empty() {
            true if closing => Err(Status::PIPE_BROKEN),
            _ => Ok(channel.peek(length)),
        });
        peeked.map_err(|status| if status == Status::PIPE_LISTENING { Status::INVALID_PIPE_STATE } else { status })
    }

    /// The bytes that can be written without waiting.
    pub fn room(&self) -> usize {
        self.with(false, |channel, _| Ok(channel.quota.saturating_sub(channel.used()))).unwrap_or_default()
    }

    /// Writes a message and reads the answer.
    pub fn transact(&self, request: &Request, bytes: Vec<u8>, sink: Sink, length: usize) -> Result<Progress> {
        if self.mode() & PIPE_READMODE_MESSAGE == 0 {
            return Err(Status::INVALID_READ_MODE);
        }
        if self.peek(0)?.messages > 0 {
            return Err(Status::PIPE_BUSY);
        }
        self.write(&request.unobserved(), bytes)?;
        self.read(request, sink, length)
    }

    /// Completes when a client connects.
    pub fn listen(&self, request: &Request) -> Result<Progress> {
        let mut state = self.pipe.state.lock();
        let progress = match state.phase {
            _ if !self.is_server => return Err(Status::ILLEGAL_FUNCTION),
            Phase::Connected => return Err(Status::PIPE_CONNECTED),
            Phase::Closing => return Err(Status::PIPE_CLOSING),
            _ if self.waits() => state.listeners.push(request, ()),
            Phase::Listening => return Err(Status::PIPE_LISTENING),
            Phase::Disconnected => Done::ok(0).into(),
        };
        state.phase = Phase::Listening;
        drop(state);
        self.pipe.names.announce(&self.pipe.name);
        Ok(progress)
    }

    /// Drops the client, and all that has not been read.
    pub fn disconnect(&self) -> Result<()> {
        let state = &mut *self.pipe.state.lock();
        match state.phase {
            _ if !self.is_server => return Err(Status::ILLEGAL_FUNCTION),
            Phase::Disconnected => return Err(Status::PIPE_DISCONNECTED),
            _ => (state.phase, state.connection) = (Phase::Disconnected, state.connection + 1),
        }
        state.fail(Status::PIPE_DISCONNECTED);
        state.channels.iter_mut().for_each(Channel::clear);
        Ok(())
    }
}

impl State {
    fn fail(&mut self, status: Status) {
        self.listeners.complete_all(status);
        self.channels.iter_mut().for_each(|channel| channel.fail(status));
    }
}

impl Drop for PipeEnd {
    fn drop(&mut self) {
        let state = &mut *self.pipe.state.lock();
        if self.phase_in(state) != Phase::Disconnected {
            state.phase = Phase::Closing;
            state.fail(Status::PIPE_BROKEN);
        }
    }
}
