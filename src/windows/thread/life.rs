//! How threads start and end, and how the last one ends its process.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{ThreadObject, fls, on_interrupt, process_object, run_apcs, tls};
use crate::loader::pe::layout::Peb;
use crate::machine::{GuestThread, Stop};
use crate::memory::Ptr;
use crate::windows::api::{Failure, Result, Task};
use crate::windows::codes::Status;
use crate::windows::{Process, Thread, library, sync, time};

#[derive(Default)]
struct Threads {
    /// Those that have not ended, by id.
    living: Mutex<BTreeMap<u32, Arc<ThreadObject>>>,
    main: OnceLock<Arc<ThreadObject>>,
    /// The id of the thread that is running `ExitProcess`, and the code. Set with `living` locked.
    exit: OnceLock<(u32, u32)>,
    /// Set when the last thread has ended.
    end: OnceLock<Stop>,
}

/// What a new thread runs.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub function: u64,
    pub argument: u64,
    /// 0 for the size in the program's header.
    pub stack_size: u64,
    pub suspended: bool,
}

/// The threads of a process that have not ended.
pub fn threads(process: &Process) -> Vec<Arc<ThreadObject>> {
    process.state::<Threads>().living.lock().values().cloned().collect()
}

pub fn current(thread: &Thread) -> Arc<ThreadObject> {
    let object = thread.process.state::<Threads>().living.lock().get(&thread.handle.id()).cloned();
    object.unwrap_or_else(|| main_thread(&thread.process))
}

/// The object, and so the id, of a process's first thread. It exists before the thread does.
pub fn main_thread(process: &Arc<Process>) -> Arc<ThreadObject> {
    let threads = process.state::<Threads>();
    let create = || {
        let object = ThreadObject::new(process);
        threads.living.lock().insert(object.id, object.clone());
        object
    };
    threads.main.get_or_init(create).clone()
}

/// Runs a process's first thread, then waits until its other threads have ended too.
pub fn run_main(thread: Box<Thread>, start: impl AsyncFnOnce(&mut Task) -> Result<()> + 'static) -> Stop {
    let process = thread.process.clone();
    time::keep_shared_clocks(&process.machine);
    live(thread, &main_thread(&process), start);
    process.state::<Threads>().end.wait().clone()
}

pub fn spawn(parent: &Thread, start: Start) -> Result<Arc<ThreadObject>> {
    start.spawn_in(&parent.process)
}

impl Start {
    pub(super) fn spawn_in(self, process: &Arc<Process>) -> Result<Arc<ThreadObject>> {
        spawn_with(process, self.stack_size, self.suspended, async move |task| {
            Ok(task.call(self.function, &[self.argument]).await? as u32)
        })
    }
}

/// Starts a thread whose body is built in. The body returns the exit code.
pub fn spawn_with(
    parent: &Arc<Process>,
    stack_size: u64,
    suspended: bool,
    body: impl AsyncFnOnce(&mut Task) -> Result<u32> + Send + 'static,
) -> Result<Arc<ThreadObject>> {
    let process = parent.clone();
    let object = ThreadObject::new(&process);
    // From now on the C runtime's shortcuts leave streams to the functions that lock them.
    Peb::has_had_threads(Ptr::new(process.peb), process.machine.width()).write(&process.machine.memory, 1)?;
    let environment = library::create_thread_environment(&process, object.id, stack_size)?;
    let (teb, threads) = (environment.teb, parent.state::<Threads>());
    object.control.lock().teb = teb;
    if suspended {
        object.suspend()?;
    }
    let own = object.clone();
    let run = move |guest| {
        live(Thread::new(guest, process, teb), &own, async move |task| {
            library::attach_thread(task).await?;
            run_apcs(task).await?;
            let code = body(task).await?;
            exit_thread(task, code).await
        });
    };
    let mut living = threads.living.lock();
    if let Some(&(_, code)) = threads.exit.get() {
        object.terminate(code);
    }
    if GuestThread::spawn(&parent.machine, object.id, environment.cpu, run).is_err() {
        drop(living);
        library::release_thread_environment(parent, teb);
        return Err(Status::NO_MEMORY.into());
    }
    living.insert(object.id, object.clone());
    Ok(object)
}

fn live(thread: Box<Thread>, object: &ThreadObject, body: impl AsyncFnOnce(&mut Task) -> Result<()> + 'static) {
    let mut control = object.control.lock();
    (control.handle, control.teb) = (Some(thread.handle.clone()), thread.teb);
    drop(control);
    let (mut thread, outcome) = thread.run(async move |task| {
        on_interrupt(task)?;
        body(task).await
    });
    let process = thread.process.clone();
    let code = outcome.as_ref().map_or_else(super::process::exit_code_of, |&code| code);
    sync::abandon_mutexes(&mut thread);
    // The jobs that it leaves unfinished may hold locks.
    drop(std::mem::take(&mut thread.suspended));

    let threads = process.state::<Threads>();
    let mut living = threads.living.lock();
    living.remove(&object.id);
    let last = living.is_empty();
    drop(living);
    object.control.lock().teb = 0;
    // After a crash, its report needs the stack. While the process exits, others may still use data on it.
    if outcome.is_ok() && !last && threads.exit.get().is_none() {
        tls::release(&thread);
        fls::release(&thread);
        library::release_thread_environment(&process, thread.teb);
    }
    let mut control = object.control.lock();
    (control.handle, control.exit_code) = (None, Some(code));
    control.times.end(&process, process.machine.world.clock.thread_time());
    drop(control);
    let stop = last.then(|| process.machine.stop(Stop::Exited(code)));
    stop.iter().for_each(|stop| process_object(&process).end(&process, stop));
    object.signal.set();
    object.watchers.notify_all();
    if let Some(stop) = stop {
        let _ = threads.end.set(stop);
    }
}

/// `ExitThread`. It never returns `Ok`.
pub async fn exit_thread<T>(task: &mut Task, code: u32) -> Result<T> {
    current(task).control.lock().leaving = true;
    if threads(&task.process).iter().all(|thread| thread.control.lock().leaving) {
        return exit_process(task, code).await;
    }
    fls::run_callbacks(task).await?;
    library::detach_thread(task).await?;
    Err(Failure::ExitThread(code))
}

/// `ExitProcess`. It never returns `Ok`.
pub async fn exit_process<T>(task: &mut Task, code: u32) -> Result<T> {
    shut_down(task, code, Stop::Exited(code)).await
}

/// Ends the other threads with `code`, tells the DLLs, and then stops the process.
pub async fn shut_down<T>(task: &mut Task, code: u32, stop: Stop) -> Result<T> {
    let _loader = library::lock_loader(task)?;
    let (process, id) = (task.process.clone(), task.handle.id());
    let state = process.state::<Threads>();
    let (first, others) = {
        let living = state.living.lock();
        let others: Vec<_> = living.values().filter(|other| other.id != id).cloned().collect();
        (state.exit.set((id, code)).is_ok(), others)
    };
    if first {
        others.iter().for_each(|other| other.terminate(code));
        others.iter().try_for_each(|other| other.wait_until_ended(task))?;
        fls::run_callbacks(task).await?;
        library::detach_process(task).await?;
    }
    Err(task.machine.stop(stop).into())
}

/// Ends the calling process at once.
pub fn terminate_process(thread: &Thread, code: u32) -> Failure {
    thread.machine.stop(Stop::Exited(code)).into()
}

/// Whether the thread is in `ExitProcess` with the others gone, so that a lock which they held stays held.
pub fn is_sole_survivor(thread: &Thread) -> bool {
    thread.process.state::<Threads>().exit.get().is_some_and(|&(id, _)| id == thread.handle.id())
}

/// Ends the process rather than let its last thread wait for ever.
pub fn end_if_sole_survivor(thread: &Thread) -> Result<()> {
    match thread.process.state::<Threads>().exit.get() {
        Some(&(id, code)) if id == thread.handle.id() => Err(terminate_process(thread, code)),
        _ => Ok(()),
    }
}
