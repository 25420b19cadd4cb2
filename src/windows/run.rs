//! A Windows thread's life: run guest code, serve its calls, turn its faults into exceptions.

use super::api::{Body, CALLBACK_RETURN, Failure, Job, NOT_IMPLEMENTED, Outcome, Result, Task, all_exports};
use super::{Thread, exception, thread};
use crate::cpu::{Fault, HOST_CALL_LENGTH};
use crate::machine::{Stop, Trap};

impl Thread {
    /// Runs `start`, and whatever guest code that calls, until something fails with [`Failure::ExitThread`] or the
    /// process stops. `start` must end with one of the two. Returns the thread and its exit code.
    pub fn run(
        self: Box<Self>,
        start: impl AsyncFnOnce(&mut Task) -> Result<()> + 'static,
    ) -> (Box<Self>, Result<u32, Stop>) {
        let mut thread = self;
        let mut outcome = Ok(Some(Job::new(&thread, start)));
        loop {
            outcome = match outcome {
                Ok(None) | Err(Failure::Jump) => match thread.guest.run() {
                    Ok(Trap::HostCall(number)) => thread.host_call(number),
                    Ok(Trap::Interrupted) => thread::on_interrupt(&mut thread).map(|()| None),
                    Ok(trap) => thread.raise(trap),
                    Err(stop) => Err(stop.into()),
                },
                Ok(Some(job)) => {
                    let result;
                    (thread, result) = job.advance(thread);
                    result.map(|()| None)
                }
                Err(Failure::Fault(fault)) => thread.fault_in_call(fault.into()),
                Err(Failure::ExitThread(code)) => return (thread, Ok(code)),
                Err(Failure::Stop(stop)) => {
                    let stop = thread.machine.stop(stop);
                    return (thread, Err(stop));
                }
                Err(error) => Err(Stop::Host(format!("an error reached no function: {error:?}")).into()),
            };
        }
    }

    #[inline(always)]
    fn host_call(&mut self, number: u32) -> Outcome {
        match (all_exports().get(number as usize), number) {
            (Some((_, export)), _) if let Body::Function { call, .. } = export.body => call(self, export),
            (_, CALLBACK_RETURN) => self.returning_job().map(Some),
            (_, NOT_IMPLEMENTED) => {
                const LONGEST_NAME: u64 = 1024;
                let name = self.memory().read_string(self.cpu.rip, LONGEST_NAME)?;
                Err(Failure::unsupported(format!("{} is not implemented", String::from_utf8_lossy(&name))))
            }
            _ => self.fault_in_call(Fault::InvalidOpcode),
        }
    }

    /// The fault appears at the host call, so a handler that continues makes the call again.
    fn fault_in_call(&mut self, fault: Fault) -> Outcome {
        self.cpu.rip = self.cpu.rip.wrapping_sub(HOST_CALL_LENGTH);
        self.raise(Trap::Fault(fault))
    }

    fn raise(&mut self, trap: Trap) -> Outcome {
        Ok(Some(Job::new(self, async move |task| exception::on_trap(task, trap).await)))
    }
}
