//! Waiting until sockets are ready: `select`, `WSAPoll` and events.

use std::sync::Arc;
use std::time::Duration;

use super::startup::check_started;
use super::{DONE, Outcome, WS2_32, Wsa, error, socket};
use crate::guest_struct;
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Or, Result, Success, exports};
use crate::windows::io::socket::{Network, Selection, Socket, event};
use crate::windows::object::Handle;
use crate::windows::sync::{self, Event, wait_for_multiple_ex};

pub const READINESS: Family = exports! { stdcall in WS2_32:
    select = select;
    __WSAFDIsSet = is_in_set;
    WSAPoll = poll;
    WSAEventSelect = select_events;
    WSAEnumNetworkEvents = take_events;
    WSACreateEvent = create_event;
    WSACloseEvent = close_event;
    WSASetEvent = change_event<true>;
    WSAResetEvent = change_event<false>;
    WSAWaitForMultipleEvents = wait_for_multiple_ex;
};

const MOST_SOCKETS: u32 = 1 << 16;

guest_struct! {
    struct PollEntry { handle: Handle, wanted: u16, found: u16 }

    /// `WSANETWORKEVENTS`, which has an error for each bit.
    struct Recorded { events: u32, errors: [u32; 10] }
}

/// Waits until one of the sockets has one of the events beside it. Returns which each has.
fn wait(thread: &mut Thread, watched: &[(u64, u32)], deadline: Option<Duration>) -> Result<Vec<u32>> {
    let found = Network::of(&thread.process).clone().wait(thread, deadline, |table| {
        let found =
            watched.iter().map(|&(id, wanted)| Ok(table.readiness(id)? & wanted)).collect::<Result<Vec<_>, _>>();
        found.map(|found| Some(found).filter(|found| found.iter().any(|&events| events != 0)))
    })?;
    Ok(found.unwrap_or_else(|| vec![0; watched.len()]))
}

/// The sockets of an `fd_set`, which follow their count.
fn members(thread: &Thread, set: Ptr<u32>) -> Result<Vec<Handle>> {
    let count = set.read_optional(thread.memory())?.unwrap_or(0).min(MOST_SOCKETS);
    (1..=count.into()).map(|index| Ok(set.cast::<Handle>().at(index, thread.width()).read(thread.memory())?)).collect()
}

fn select(
    thread: &mut Thread,
    _count: i32,
    read: Ptr<u32>,
    write: Ptr<u32>,
    failed: Ptr<u32>,
    timeout: Ptr<[u32; 2]>,
) -> Result<Outcome> {
    check_started(thread)?;
    let sets = [(read, event::READ | event::ACCEPT | event::CLOSE), (write, event::WRITE), (failed, event::FAILED)];
    let (mut places, mut watched) = (Vec::new(), Vec::new());
    for (set, events) in sets {
        for handle in members(thread, set)? {
            places.push((set, handle));
            watched.push((socket(thread, handle)?.id, events));
        }
    }
    if watched.is_empty() {
        return Err(error::INVALID.into());
    }
    let length =
        |[seconds, micros]: [u32; 2]| Duration::from_secs(seconds.into()) + Duration::from_micros(micros.into());
    let deadline = timeout.read_optional(thread.memory())?.map(|it| thread.machine.world.clock.deadline_in(length(it)));
    let found = wait(thread, &watched, deadline)?;
    let ready: Vec<_> = places.into_iter().zip(found).filter(|it| it.1 != 0).map(|it| it.0).collect();
    for (set, _) in sets {
        let kept: Vec<Handle> = ready.iter().filter(|it| it.0 == set).map(|it| it.1).collect();
        set.write_optional(thread.memory(), kept.len() as u32)?;
        (1..)
            .zip(kept)
            .try_for_each(|(index, handle)| set.cast().at(index, thread.width()).write(thread.memory(), handle))?;
    }
    Ok(Wsa(Or(ready.len() as i32)))
}

fn is_in_set(thread: &mut Thread, handle: Handle, set: Ptr<u32>) -> Result<bool> {
    Ok(members(thread, set)?.contains(&handle))
}

fn poll(thread: &mut Thread, entries: Ptr<PollEntry>, count: u32, timeout: i32) -> Result<Outcome> {
    const NOT_A_SOCKET: u16 = 0x4;
    /// Each `POLL*` bit after its events. The last two, error and hang-up, need not be asked for.
    const BITS: [(u32, u16); 4] = [
        (event::READ | event::ACCEPT, 0x100),
        (event::WRITE, 0x10),
        (event::FAILED, 0x1),
        (event::CLOSE | event::FAILED, 0x2),
    ];
    const ALWAYS: u16 = 0x3;
    check_started(thread)?;
    let (mut places, mut watched, mut invalid, width) = (Vec::new(), Vec::new(), 0, thread.width());
    for place in (0..count.min(MOST_SOCKETS).into()).map(|index| entries.at(index, width)) {
        let PollEntry { handle, wanted, .. } = place.read(thread.memory())?;
        let socket = Socket::from_handle(&thread.process, handle);
        let is_invalid = socket.is_none() && handle.0 as i64 >= 0;
        PollEntry::found(place, width).write(thread.memory(), if is_invalid { NOT_A_SOCKET } else { 0 })?;
        invalid += i32::from(is_invalid);
        let events = BITS.iter().filter(|bit| (wanted | ALWAYS) & bit.1 != 0).fold(0, |events, bit| events | bit.0);
        places.extend(socket.is_some().then_some(place));
        watched.extend(socket.map(|socket| (socket.id, events)));
    }
    let deadline = sync::deadline(thread, if invalid > 0 { 0 } else { timeout.try_into().unwrap_or(sync::INFINITE) });
    let found = wait(thread, &watched, deadline)?;
    for (place, events) in places.into_iter().zip(&found) {
        let bits = BITS.iter().filter(|bit| events & bit.0 != 0).fold(0, |bits, bit| bits | bit.1);
        PollEntry::found(place, width).write(thread.memory(), bits)?;
    }
    Ok(Wsa(Or(invalid + found.iter().filter(|&&events| events != 0).count() as i32)))
}

fn select_events(thread: &mut Thread, handle: Handle, event: Handle, wanted: u32) -> Result<Outcome> {
    let Socket { network, id } = socket(thread, handle)?;
    let event = (wanted != 0).then(|| thread.object::<Event>(event).map_err(|_| error::INVALID)).transpose()?;
    network.change(|table| {
        let socket = table.alter(id)?;
        socket.selection = event.map(|event| Selection { event, wanted, disabled: 0, recorded: 0 });
        socket.is_nonblocking = true;
        Ok(DONE)
    })
}

fn take_events(thread: &mut Thread, handle: Handle, event: Handle, result: Ptr<Recorded>) -> Result<Outcome> {
    let event = (!event.is_null()).then(|| thread.object::<Event>(event)).transpose()?;
    let recorded = socket(thread, handle)?.with(|socket| {
        event.inspect(|event| _ = event.signal.reset());
        let events = socket.selection.as_mut().map_or(0, |selection| std::mem::take(&mut selection.recorded));
        let mut errors = [0; 10];
        let failed = if socket.peer.is_some() { event::CLOSE } else { event::CONNECT };
        errors[failed.ilog2() as usize] = socket.failure.map_or(0, |failure| error::of(failure).0);
        Recorded { events, errors }
    })?;
    result.write(thread.memory(), recorded)?;
    Ok(DONE)
}

fn create_event(thread: &mut Thread) -> Result<Handle> {
    thread.process.handles().insert(Arc::new(Event::new(true, false)), false)
}

fn close_event(thread: &mut Thread, event: Handle) -> Result<Success> {
    thread.process.handles().close(event).map(|()| Success)
}

fn change_event<const SETS: bool>(thread: &mut Thread, event: Handle) -> Result<Success> {
    let signal = &thread.object::<Event>(event)?.signal;
    let _was_set = if SETS { signal.set() } else { signal.reset() };
    Ok(Success)
}
