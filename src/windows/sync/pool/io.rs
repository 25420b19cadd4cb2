//! Callbacks for finished I/O. Their files share one completion port, from which a thread feeds the pools.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::modern::{Environment, callback};
use super::{Callback, Item, Registry, SeqCst, Style};
use crate::memory::Ptr;
use crate::windows::api::{Family, KERNEL32, Result, Success, exports};
use crate::windows::io::{self, Packet, Port};
use crate::windows::object::Handle;
use crate::windows::{Process, Thread, thread};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    BindIoCompletionCallback = bind_legacy;
    CancelThreadpoolIo = cancel;
    CreateThreadpoolIo = create;
    StartThreadpoolIo = start;
};

#[derive(Default)]
struct Completions {
    port: Mutex<Option<Arc<Port>>>,
    /// The items that requests have been announced for, with their number. They may have been closed since.
    expected: Mutex<FxHashMap<u64, (Arc<Item>, usize)>>,
}

impl Completions {
    fn port(&self, process: &Arc<Process>) -> Result<Arc<Port>> {
        let mut slot = self.port.lock();
        if let Some(port) = &*slot {
            return Ok(port.clone());
        }
        let port = Arc::<Port>::default();
        let own = port.clone();
        thread::spawn_with(process, 0, false, async move |task| {
            while let Ok(packets) = own.take(task, 1, None, false)? {
                packets.into_iter().for_each(|packet| deliver(&task.process, packet));
            }
            Ok(0)
        })?;
        Ok(slot.insert(port).clone())
    }

    fn take_expected(&self, key: u64) -> Option<Arc<Item>> {
        let mut expected = self.expected.lock();
        let (item, count) = expected.remove(&key)?;
        expected.extend((count > 1).then(|| (key, (item.clone(), count - 1))));
        Some(item)
    }
}

/// There is nobody to tell if the call cannot be queued.
fn deliver(process: &Arc<Process>, packet: Packet) {
    if let Some(item) = process.state::<Completions>().take_expected(packet.key) {
        let _ = item.submit_packet(process, packet);
        item.finish(1);
    } else if let Ok(item) = Registry::<Item>::get(process, Ptr::new(packet.key))
        && item.callback.style == Style::LegacyIo
    {
        let _ = item.submit_packet(process, packet);
    }
}

fn bind(thread: &Thread, handle: Handle, callback: Callback) -> Result<Ptr> {
    let process = &thread.process;
    let (file, port) = (io::file(process, handle)?, process.state::<Completions>().port(process)?);
    let key = callback.register(process)?.0;
    file.report_to(Some((port, key.address())), false)
        .map(|()| key)
        .or_else(|error| Item::close(process, key).and(Err(error)))
}

fn create(
    thread: &mut Thread,
    file: Handle,
    function: Ptr,
    context: Ptr,
    environment: Ptr<Environment>,
) -> Result<Ptr> {
    bind(thread, file, Callback { style: Style::Io, ..callback(thread, function, context, environment)? })
}

fn bind_legacy(thread: &mut Thread, file: Handle, function: Ptr, _flags: u32) -> Result<Success> {
    let plain = Callback::legacy(&thread.process, function, Ptr::NULL, Ptr::NULL);
    bind(thread, file, Callback { style: Style::LegacyIo, ..plain }).map(|_| Success)
}

fn start(thread: &mut Thread, key: Ptr) -> Result<()> {
    let item = Registry::<Item>::get(&thread.process, key)?;
    item.outstanding.fetch_add(1, SeqCst);
    thread.process.state::<Completions>().expected.lock().entry(key.address()).or_insert((item, 0)).1 += 1;
    Ok(())
}

fn cancel(thread: &mut Thread, key: Ptr) -> Result<()> {
    thread.process.state::<Completions>().take_expected(key.address()).inspect(|item| item.finish(1));
    Ok(())
}
