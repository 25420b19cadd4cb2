//! The socket driver's poll request, on which libuv, Rust's mio and Java's selectors build their event loops.

use super::{Socket, Table, event};
use crate::guest_struct;
use crate::memory::{Memory, Ptr, Value};
use crate::windows::Thread;
use crate::windows::api::Result;
use crate::windows::codes::Status;
use crate::windows::io::file::File;
use crate::windows::io::request::{Done, Notice};
use crate::windows::object::Handle;

/// Each of the driver's bits, after the condition that it reports.
const EVENTS: [(u32, u32); 6] = [
    (event::READ, 0x1),
    (event::WRITE, 0x4),
    (event::CLOSE, 0x8),
    (event::CONNECT, 0x40),
    (event::ACCEPT, 0x80),
    (event::FAILED, 0x100),
];
const CLOSED_HERE: u32 = 0x20;
const MOST_SOCKETS: u32 = 1024;

guest_struct! {
    /// Its entries follow.
    pub struct Header { timeout: i64, count: u32, exclusive: u32 }
    struct Entry { handle: Handle, events: u32, status: u32 }
}

fn events_of(table: &Table, id: u64) -> u32 {
    let translate = |ready: u32| EVENTS.iter().filter(|it| ready & it.0 != 0).fold(0, |events, it| events | it.1);
    table.readiness(id).map_or(CLOSED_HERE, translate)
}

fn report(memory: &Memory, output: Ptr<Header>, header: Header, ready: Vec<Entry>) -> Result<Done> {
    let (width, count) = (memory.width(), ready.len() as u64);
    output.write(memory, Header { count: count as u32, ..header })?;
    (0..).zip(ready).try_for_each(|(index, entry)| output.at(1, width).cast().at(index, width).write(memory, entry))?;
    Ok(Done::ok((Header::size(width) + count * Entry::size(width)) as usize))
}

/// A timeout other than zero is taken to be for ever.
pub fn start_poll(
    thread: &mut Thread,
    file: &File,
    notice: &Notice,
    input: Ptr<Header>,
    output: Ptr<Header>,
) -> Result<Done> {
    let (memory, width) = (thread.memory(), thread.width());
    let header =
        Some(input.read(memory)?).filter(|header| header.count <= MOST_SOCKETS).ok_or(Status::INVALID_PARAMETER)?;
    let mut watched = Vec::new();
    for index in 0..header.count.into() {
        let entry: Entry = input.at(1, width).cast().at(index, width).read(memory)?;
        watched.push((Socket::from_handle(&thread.process, entry.handle).ok_or(Status::INVALID_HANDLE)?.id, entry));
    }
    file.start_on_network(thread, notice, move |table, memory| {
        let now = watched.iter().map(|(id, entry)| Entry {
            events: events_of(table, *id) & (entry.events | CLOSED_HERE),
            status: 0,
            ..*entry
        });
        let ready: Vec<_> = now.filter(|entry| entry.events != 0).collect();
        if ready.is_empty() && header.timeout != 0 {
            return Ok(None);
        }
        report(memory, output, header.clone(), ready).map(Some).map_err(|_| Status::ACCESS_VIOLATION)
    })
}
