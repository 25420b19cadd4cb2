//! Ctrl+C and Ctrl+Break, from a process or the terminal. Each runs the receiver's handlers on a new thread.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::machine::{Machine, Stop, World};
use crate::memory::Ptr;
use crate::windows::api::{Family, KERNEL32, Result, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::session;
use crate::windows::{Process, Thread, thread};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    SetConsoleCtrlHandler = set_control_handler;
    GenerateConsoleCtrlEvent = generate_event;
};

const CTRL_C_EVENT: u32 = 0;
const CTRL_BREAK_EVENT: u32 = 1;
/// How long a process has to end after a Ctrl+C that it did not handle.
const GRACE: Duration = Duration::from_secs(2);
/// Bounds what a program can make the emulator hold.
const MOST_HANDLERS: usize = 1 << 16;

#[derive(Default)]
struct Receiver {
    /// The last is called first.
    handlers: Mutex<Vec<Ptr>>,
    ignores_ctrl_c: AtomicBool,
}

/// The processes of a run that has more than one, each with the id of its group.
#[derive(Default)]
struct Groups(Mutex<Vec<(Weak<Process>, u32)>>);

/// The living processes and their groups. `own` is among them.
fn members(own: &Arc<Process>) -> Vec<(Arc<Process>, u32)> {
    let groups = session(own).state::<Groups>();
    let mut groups = groups.0.lock();
    if groups.is_empty() {
        groups.push((Arc::downgrade(own), own.id));
    }
    groups.retain(|(process, _)| process.strong_count() > 0);
    groups.iter().filter_map(|(process, group)| Some((process.upgrade()?, *group))).collect()
}

/// The first process of a new group ignores Ctrl+C; any other child does as its parent.
pub fn adopt(parent: &Arc<Process>, child: &Arc<Process>, new_group: bool) {
    let inherited = members(parent).into_iter().find(|(process, _)| !new_group && process.id == parent.id);
    session(parent).state::<Groups>().0.lock().push((Arc::downgrade(child), inherited.map_or(child.id, |it| it.1)));
    let ignores = new_group || parent.state::<Receiver>().ignores_ctrl_c.load(Relaxed);
    child.state::<Receiver>().ignores_ctrl_c.store(ignores, Relaxed);
}

/// `SetConsoleCtrlHandler`.
pub fn set_control_handler(thread: &mut Thread, handler: Ptr, add: bool) -> Result<Success> {
    let receiver = thread.process.state::<Receiver>();
    let mut handlers = receiver.handlers.lock();
    match handlers.iter().rposition(|&it| it == handler) {
        _ if handler.is_null() => receiver.ignores_ctrl_c.store(add, Relaxed),
        _ if add && handlers.len() >= MOST_HANDLERS => return Err(Error::NOT_ENOUGH_MEMORY.into()),
        _ if add => handlers.push(handler),
        index => drop(handlers.remove(index.ok_or(Error::INVALID_PARAMETER)?)),
    }
    Ok(Success)
}

/// If no handler takes the event, the process ends: as `unhandled` says, or else as on Windows.
fn deliver(process: &Arc<Process>, event: u32, unhandled: Option<Stop>) -> Result<()> {
    let receiver = process.state::<Receiver>();
    if process.machine.check_running().is_err() || (event == CTRL_C_EVENT && receiver.ignores_ctrl_c.load(Relaxed)) {
        return Ok(());
    }
    let handlers = receiver.handlers.lock().clone();
    let handling = thread::spawn_with(process, 0, false, async move |task| {
        for handler in handlers.into_iter().rev() {
            if task.call(handler.address(), &[event.into()]).await? as u32 != 0 {
                return Ok(0);
            }
        }
        match unhandled {
            Some(stop) => {
                stop_after_grace(&task.machine, stop.clone());
                thread::shut_down(task, Status::CONTROL_C_EXIT.0, stop).await
            }
            None => thread::exit_process(task, Status::CONTROL_C_EXIT.0).await,
        }
    });
    handling.map(drop)
}

/// A DLL that hangs, or output that nobody reads, must not keep Ctrl+C from ending the program.
fn stop_after_grace(machine: &Arc<Machine>, stop: Stop) {
    let (weak, late) = (Arc::downgrade(machine), stop.clone());
    let timer = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(GRACE);
        weak.upgrade().map(|machine| machine.stop(late))
    });
    if timer.is_err() {
        machine.stop(stop);
    }
}

/// After Ctrl+C has ended the first process, lets the others that are on their way out write what they have buffered.
pub fn wait_for_interrupted(world: &World) {
    let start = Instant::now();
    while start.elapsed() < GRACE && world.machines().iter().any(|machine| machine.check_running().is_ok()) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Ctrl+C at the terminal reaches every process. If the first one does not handle it, the shell must see why it ended.
pub fn interrupt(first: &Arc<Process>) {
    for (process, _) in members(first) {
        let unhandled = Arc::ptr_eq(&process, first).then_some(Stop::Signaled(libc::SIGINT as u8));
        if let Err(failure) = deliver(&process, CTRL_C_EVENT, unhandled.clone()) {
            log::warn!("Ctrl+C did not reach process {}: {failure:?}", process.id);
            unhandled.into_iter().for_each(|stop| drop(process.machine.stop(stop)));
        }
    }
}

/// Group 0 is every process.
fn generate_event(thread: &mut Thread, event: u32, group: u32) -> Result<Success> {
    let mut receivers = members(&thread.process);
    receivers.retain(|(_, its_group)| group == 0 || group == *its_group);
    if event > CTRL_BREAK_EVENT || receivers.is_empty() {
        return Err(Error::INVALID_PARAMETER.into());
    }
    receivers.iter().try_for_each(|(process, _)| deliver(process, event, None)).map(|()| Success)
}
