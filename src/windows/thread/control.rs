//! A thread as other threads see it.
//!
//! Nobody touches another thread's registers. A request is noted in its object and the thread is interrupted; it then
//! ends itself, or puts its registers in the object and sleeps until it is resumed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::process::Times;
use super::{ProcessObject, current, process_object};
use crate::cpu::Cpu;
use crate::machine::ThreadHandle;
use crate::windows::api::{Failure, Result, Task};
use crate::windows::codes::Status;
use crate::windows::object::{Object, Signal, session};
use crate::windows::sync::WaitQueue;
use crate::windows::{Process, Thread};

const MAXIMUM_SUSPEND_COUNT: u32 = 127;
const MAX_QUEUED_APCS: usize = 1 << 20;

/// An asynchronous procedure call: a guest function that a thread runs in its next alertable wait.
#[derive(Clone, Debug)]
pub struct Apc {
    pub function: u64,
    pub arguments: Vec<u64>,
}

pub struct ThreadObject {
    pub id: u32,
    pub process: Arc<ProcessObject>,
    pub(super) signal: Signal,
    pub(super) control: Mutex<Control>,
    /// Those who wait for the thread to come to rest or to end.
    pub(super) watchers: WaitQueue,
}

#[derive(Default)]
pub(super) struct Control {
    /// Present while the thread runs.
    pub handle: Option<Arc<ThreadHandle>>,
    pub teb: u64,
    /// It has begun `ExitThread`.
    pub leaving: bool,
    pub exit_code: Option<u32>,
    pub times: Times,
    pub priority: i32,
    pub description: Vec<u16>,
    pub alerted: bool,
    suspensions: u32,
    /// The registers, while the thread is at rest.
    resting: Option<Box<Cpu>>,
    termination: Option<u32>,
    apcs: VecDeque<Apc>,
}

impl Control {
    pub fn wake(&self) {
        self.handle.iter().for_each(|handle| handle.wake());
    }

    fn interrupt(&self) {
        self.handle.iter().for_each(|handle| handle.interrupt());
    }
}

impl Object for ThreadObject {
    fn type_name(&self) -> &'static str {
        "Thread"
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }
}

impl ThreadObject {
    pub(super) fn new(process: &Arc<Process>) -> Arc<Self> {
        let thread = Arc::new(Self {
            id: session(process).next_id(),
            process: process_object(process),
            signal: Signal::event(true, false),
            control: Mutex::new(Control { times: Times::starting(process), ..Control::default() }),
            watchers: WaitQueue::default(),
        });
        session(process).register(thread.id, &thread);
        thread
    }

    /// Returns false if the thread has ended, or has too many queued already.
    pub fn queue_apc(&self, apc: Apc) -> bool {
        let mut control = self.control.lock();
        let accepted = control.exit_code.is_none() && control.apcs.len() < MAX_QUEUED_APCS;
        if accepted {
            control.apcs.push_back(apc);
            control.wake();
        }
        accepted
    }

    pub fn has_apcs(&self) -> bool {
        !self.control.lock().apcs.is_empty()
    }

    /// Asks the thread to come to rest. Returns the count before, as `resume` does.
    pub fn suspend(&self) -> Result<u32, Status> {
        let mut control = self.control.lock();
        if control.exit_code.is_some() {
            return Err(Status::THREAD_IS_TERMINATING);
        }
        if control.suspensions == MAXIMUM_SUSPEND_COUNT {
            return Err(Status::SUSPEND_COUNT_EXCEEDED);
        }
        control.suspensions += 1;
        control.interrupt();
        Ok(control.suspensions - 1)
    }

    pub fn resume(&self) -> u32 {
        let mut control = self.control.lock();
        let before = control.suspensions;
        control.suspensions = before.saturating_sub(1);
        control.wake();
        before
    }

    pub fn terminate(&self, code: u32) {
        let mut control = self.control.lock();
        control.termination.get_or_insert(code);
        control.interrupt();
    }

    /// Waits until `reached`. The interrupt is repeated, since a host call that was already returning may absorb one.
    fn wait_until(&self, caller: &mut Thread, reached: impl Fn(&Control) -> bool) -> Result<()> {
        const REMINDER: Duration = Duration::from_millis(10);
        let check =
            || Some(self.control.lock()).filter(|control| control.exit_code.is_some() || reached(control)).map(drop);
        loop {
            let deadline = caller.machine.world.clock.deadline_in(REMINDER);
            if self.watchers.wait_until(caller, Some(deadline), false, check)?.is_ok() {
                return Ok(());
            }
            self.control.lock().interrupt();
        }
    }

    pub(super) fn wait_until_at_rest(&self, caller: &mut Thread) -> Result<()> {
        self.wait_until(caller, |control| control.resting.is_some() || control.suspensions == 0)
    }

    pub(super) fn wait_until_ended(&self, caller: &mut Thread) -> Result<()> {
        self.wait_until(caller, |_| false)
    }

    /// Lets `access` see or change another thread's registers, suspending it meanwhile.
    pub(super) fn with_registers<T>(
        &self,
        caller: &mut Thread,
        access: impl FnOnce(&Thread, &mut Cpu) -> T,
    ) -> Result<T> {
        self.suspend()?;
        let rested = self.wait_until_at_rest(caller);
        let result = rested.map(|()| self.control.lock().resting.as_mut().map(|cpu| access(caller, cpu)));
        self.resume();
        Ok(result?.ok_or(Status::THREAD_IS_TERMINATING)?)
    }
}

/// Does what other threads have asked for. Call it after every interrupt, holding no lock.
pub fn on_interrupt(thread: &mut Thread) -> Result<()> {
    let object = current(thread);
    loop {
        let mut control = object.control.lock();
        if let Some(code) = control.termination {
            return Err(Failure::ExitThread(code));
        }
        if control.suspensions == 0 {
            if let Some(cpu) = control.resting.take() {
                thread.cpu = *cpu;
            }
            return Ok(());
        }
        control.resting.get_or_insert_with(|| Box::new(thread.cpu.clone()));
        drop(control);
        object.watchers.notify_all();
        thread.park(None)?;
    }
}

/// Runs the thread's APCs, including any that they queue.
pub async fn run_apcs(task: &mut Task) -> Result<()> {
    let object = current(task);
    let next = || object.control.lock().apcs.pop_front();
    while let Some(apc) = next() {
        // One without a function only ends the wait.
        if apc.function != 0 {
            task.call(apc.function, &apc.arguments).await?;
        }
    }
    Ok(())
}
