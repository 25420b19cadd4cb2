//! A guest thread with what the kernel keeps for it, its main loop, and the ways in which it waits.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::PollFd;

use super::abi::{Abort, Errno, Outcome, Ptr, Time, Value, Width};
use super::calls;
use super::process::{Process, Space};
use super::signal::ThreadSignals;
use crate::cpu::{Fault, reg};
use crate::fs::FileView;
use crate::machine::{Clock, GuestThread, Trap, Wake};
use crate::memory::Memory;

/// `syscall` and `int 0x80` are equally long.
const CALL_INSTRUCTION_LENGTH: u64 = 2;
const SYSTEM_CALL_VECTOR: u8 = 0x80;

pub struct Task {
    pub thread: GuestThread,
    pub process: Arc<Process>,
    pub space: Arc<Space>,
    pub tid: i32,
    pub signals: ThreadSignals,
    /// Zeroed, and woken as a futex, when the thread ends: this is how `pthread_join` works.
    pub clear_on_exit: Ptr<u32>,
    /// The head of the list of robust mutexes that the thread holds.
    pub robust_list: u64,
}

impl Task {
    pub fn new(thread: GuestThread, process: Arc<Process>, space: Arc<Space>) -> Self {
        let (tid, signals) = (thread.handle.id() as i32, ThreadSignals::default());
        Self { thread, process, space, tid, signals, clear_on_exit: Ptr::NULL, robust_list: 0 }
    }

    /// Runs the thread until it or its process ends. In the second case the machine holds the reason.
    pub fn run(&mut self) {
        if let Err(Abort::Stop(stop)) = self.serve_traps() {
            self.thread.machine.stop(stop);
        }
    }

    fn serve_traps(&mut self) -> Outcome<Infallible> {
        self.deliver_signals()?;
        loop {
            match self.thread.run()? {
                Trap::SystemCall => self.system_call(Width::Bits64)?,
                Trap::SoftwareInterrupt(SYSTEM_CALL_VECTOR) => self.system_call(Width::Bits32)?,
                Trap::SoftwareInterrupt(_) => self.fault_before(CALL_INSTRUCTION_LENGTH, Fault::Protection)?,
                Trap::HostCall(_) => self.fault_before(crate::cpu::HOST_CALL_LENGTH, Fault::InvalidOpcode)?,
                Trap::Fault(fault) => self.deliver_fault(fault)?,
                Trap::Interrupted => self.deliver_signals()?,
            }
        }
    }

    /// Faults at the instruction, `length` bytes long, that the engine has just stepped over.
    fn fault_before(&mut self, length: u64, fault: Fault) -> Outcome<()> {
        self.thread.cpu.rip = self.thread.cpu.rip.wrapping_sub(length);
        self.deliver_fault(fault)
    }

    #[inline(always)]
    fn system_call(&mut self, abi: Width) -> Outcome<()> {
        let number = self.thread.cpu.gpr[reg::RAX] as u32;
        let error = |error: Errno| Some(-error.raw_os_error() as u64);
        let result = match calls::dispatch(self, abi, number) {
            Ok(value) => Some(value),
            Err(Abort::Error(errno)) => error(errno),
            Err(Abort::Interrupted) if !self.signals.due_handler_restarts() => error(Errno::INTR),
            Err(Abort::Interrupted | Abort::Retry) => None,
            Err(end) => return Err(end),
        };
        match result {
            Some(value) => self.thread.cpu.set_gpr(reg::RAX, value),
            None => self.thread.cpu.rip = self.thread.cpu.rip.wrapping_sub(CALL_INSTRUCTION_LENGTH),
        }
        if self.signals.need_attention() { self.deliver_signals() } else { Ok(()) }
    }

    #[inline]
    pub fn memory(&self) -> &Memory {
        self.thread.memory()
    }

    #[inline]
    pub fn width(&self) -> Width {
        self.thread.width()
    }

    pub fn view(&self) -> &FileView {
        &self.process.world.files
    }

    pub fn clock(&self) -> &Clock {
        &self.process.world.clock
    }

    pub fn get<T: Value>(&self, pointer: Ptr<T>) -> Outcome<T> {
        Ok(pointer.read(self.memory())?)
    }

    pub fn put<T: Value>(&self, pointer: Ptr<T>, value: T) -> Outcome<()> {
        Ok(pointer.write(self.memory(), value)?)
    }

    pub fn get_optional<T: Value>(&self, pointer: Ptr<T>) -> Outcome<Option<T>> {
        Ok(pointer.read_optional(self.memory())?)
    }

    pub fn put_optional<T: Value>(&self, pointer: Ptr<T>, value: T) -> Outcome<()> {
        Ok(pointer.write_optional(self.memory(), value)?)
    }

    /// Writes as much of `bytes` as fits in `capacity`, and returns how much that was.
    pub fn put_bytes(&self, buffer: Ptr, capacity: u64, bytes: &[u8]) -> Outcome {
        let bytes = &bytes[..bytes.len().min(capacity as usize)];
        self.memory().write_bytes(buffer.address(), bytes)?;
        Ok(bytes.len() as u64)
    }

    /// The deadline for an optional relative timeout.
    pub fn deadline<T: Time>(&self, timeout: Ptr<T>) -> Outcome<Option<Duration>> {
        let timeout = self.get_optional(timeout)?.map(|time| time.duration()).transpose()?;
        Ok(timeout.map(|timeout| self.clock().deadline_in(timeout)))
    }

    /// Sleeps until woken, which may be spurious. Returns false at the deadline, and `Interrupted` for a handler.
    pub fn park(&self, deadline: Option<Duration>) -> Outcome<bool> {
        self.after_wait(self.thread.park(deadline)?)
    }

    /// As [`park`](Self::park), but woken by host descriptors.
    pub fn poll(&self, descriptors: &mut [PollFd], deadline: Option<Duration>) -> Outcome<bool> {
        self.after_wait(self.thread.poll(descriptors, deadline)?)
    }

    fn after_wait(&self, wake: Wake) -> Outcome<bool> {
        if wake == Wake::Interrupted {
            self.check_signals()?;
        }
        Ok(wake != Wake::TimedOut)
    }

    /// Makes a host call that may sleep, again and again until it ends for a reason that the guest should see.
    ///
    /// Inlined, as is all that it calls: a system call empties the processor's return predictor, so each frame costs.
    #[inline(always)]
    pub fn blocking<T>(&self, mut call: impl FnMut() -> Result<T, Errno>) -> Outcome<T> {
        let mut begun = false;
        loop {
            let result = self.thread.blocking(|| {
                begun = true;
                call()
            })?;
            match result {
                Err(Errno::INTR) => match self.check_signals() {
                    // The call might not have slept at all, in which case it must not fail with EINTR.
                    Err(Abort::Interrupted) if !begun => return Err(Abort::Retry),
                    other => other?,
                },
                result => return Ok(result?),
            }
        }
    }
}

/// For the calls that fail with `EINTR` even if the handler has `SA_RESTART`.
pub fn never_restarted(abort: Abort) -> Abort {
    if matches!(abort, Abort::Interrupted) { Errno::INTR.into() } else { abort }
}
