//! One direction of a pipe: what has been written and not read, and who waits.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::windows::codes::Status;
use crate::windows::io::request::{Done, Operation, Progress, Queue, Request, Sink};

/// Bounds the bytes of the writes that wait.
const MOST_WAITING: usize = 256 << 20;

struct Message {
    bytes: Vec<u8>,
    taken: usize,
    /// The write, while it waits for the message to fit within the quota.
    writer: Option<Arc<Operation>>,
}

impl Message {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Read {
    pub sink: Sink,
    pub length: usize,
    /// Stop at the end of a message.
    pub by_message: bool,
}

/// What is in a channel.
#[derive(Default)]
pub struct Peeked {
    pub bytes: Vec<u8>,
    pub available: usize,
    pub messages: usize,
    /// The unread length of the first message, on a message pipe.
    pub message_length: usize,
}

#[derive(Default)]
pub(super) struct Channel {
    /// The bytes that it takes before a writer has to wait.
    pub quota: usize,
    keeps_boundaries: bool,
    messages: VecDeque<Message>,
    readers: Queue<Read>,
    flushers: Queue<()>,
}

impl Channel {
    pub fn new(quota: usize, keeps_boundaries: bool) -> Self {
        Self { quota, keeps_boundaries, ..Self::default() }
    }

    pub fn is_empty(&mut self) -> bool {
        self.messages.retain(|message| !message.writer.as_ref().is_some_and(|write| write.is_over()));
        self.messages.is_empty()
    }

    /// An empty message counts too, so that their number has a bound.
    pub fn used(&self) -> usize {
        self.messages.iter().map(|message| message.rest().len().max(1)).sum()
    }

    pub fn peek(&self, length: usize) -> Peeked {
        let shown = self.messages.iter().take(if self.keeps_boundaries { 1 } else { usize::MAX });
        let first = self.messages.front().filter(|_| self.keeps_boundaries);
        Peeked {
            bytes: shown.flat_map(Message::rest).take(length).copied().collect(),
            available: self.messages.iter().map(|message| message.rest().len()).sum(),
            messages: if self.keeps_boundaries { self.messages.len() } else { 0 },
            message_length: first.map_or(0, |message| message.rest().len()),
        }
    }

    /// The channel must not be empty.
    fn take(messages: &mut VecDeque<Message>, read: &Read) -> (Status, Vec<u8>) {
        let mut bytes = Vec::new();
        while let Some(message) = messages.front_mut() {
            let count = message.rest().len().min(read.length - bytes.len());
            bytes.extend_from_slice(&message.rest()[..count]);
            message.taken += count;
            if !message.rest().is_empty() {
                return (if read.by_message { Status::BUFFER_OVERFLOW } else { Status::SUCCESS }, bytes);
            }
            if let Some(write) = &message.writer {
                write.complete(Done::ok(message.bytes.len()));
            }
            messages.pop_front();
            if read.by_message || bytes.len() == read.length {
                break;
            }
        }
        (Status::SUCCESS, bytes)
    }

    /// Completes whatever has become possible.
    fn advance(&mut self) {
        self.readers.complete_where(|memory, read| {
            let (status, bytes) = (!self.messages.is_empty()).then(|| Self::take(&mut self.messages, read))?;
            Some(read.sink.deliver(memory, status, bytes))
        });
        let mut used = 0;
        for message in &mut self.messages {
            used += message.rest().len().max(1);
            if let Some(write) = message.writer.take_if(|_| used <= self.quota) {
                write.complete(Done::ok(message.bytes.len()));
            }
        }
        if self.messages.is_empty() {
            self.flushers.complete_all(Status::SUCCESS);
        }
    }

    pub fn read(&mut self, request: &Request, read: Read) -> Progress {
        if self.is_empty() {
            return self.readers.push(request, read);
        }
        let (status, bytes) = Self::take(&mut self.messages, &read);
        self.advance();
        read.sink.deliver(request.memory(), status, bytes).into()
    }

    /// Without `wait`, writes only what there is room for.
    pub fn write(&mut self, request: &Request, mut bytes: Vec<u8>, wait: bool) -> Progress {
        let was_empty = self.is_empty();
        if !wait && bytes.len() > self.quota.saturating_sub(self.used()) {
            bytes.truncate(if self.keeps_boundaries { 0 } else { self.quota.saturating_sub(self.used()) });
            if bytes.is_empty() {
                return Done::ok(0).into();
            }
        }
        let length = bytes.len();
        if self.used() > MOST_WAITING {
            return Status::INSUFFICIENT_RESOURCES.into();
        }
        if length == 0 && !self.keeps_boundaries {
            return Done::ok(0).into();
        }
        match self.messages.back_mut() {
            Some(last)
                if !self.keeps_boundaries && last.writer.is_none() && last.bytes.len() + length <= self.quota =>
            {
                last.bytes.extend(bytes);
            }
            _ => self.messages.push_back(Message { bytes, taken: 0, writer: None }),
        }
        if was_empty {
            self.advance();
        }
        let over_quota = wait && self.used() > self.quota;
        match self.messages.back_mut() {
            Some(last) if over_quota && last.bytes.len() == length => {
                Progress::Pending(last.writer.insert(request.defer()).clone())
            }
            _ => Done::ok(length).into(),
        }
    }

    pub fn flush(&mut self, request: &Request) -> Progress {
        if self.is_empty() { Done::ok(0).into() } else { self.flushers.push(request, ()) }
    }

    /// Ends everything that waits. What was written in full can still be read.
    pub fn fail(&mut self, status: Status) {
        self.messages
            .iter()
            .filter_map(|message| message.writer.as_ref())
            .for_each(|write| write.complete(status.into()));
        self.messages.retain(|message| message.writer.is_none());
        self.readers.complete_all(status);
        self.flushers.complete_all(status);
    }

    pub fn clear(&mut self) {
        self.messages.clear();
    }
}
