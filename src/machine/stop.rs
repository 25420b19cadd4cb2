//! Why a process ended.

use std::fmt;
use std::sync::Arc;

use super::{GuestThread, LoadError, Module};
use crate::cpu::{Cpu, Fault};
use crate::memory::Memory;

/// Why a process ended.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Stop {
    /// With all 32 bits of a Windows exit code.
    #[error("exited with code {0}")]
    Exited(u32),
    /// By a signal that no instruction of its own raised.
    #[error("killed by signal {0}")]
    Signaled(u8),
    #[error("{0}")]
    Crashed(Arc<Crash>),
    #[error(transparent)]
    Load(Arc<LoadError>),
    /// The guest needs something that premain does not implement.
    #[error("unsupported: {0}")]
    Unsupported(String),
    #[error(transparent)]
    Limit(#[from] Limit),
    /// The host refused something that the emulator needs.
    #[error("{0}")]
    Host(String),
    /// By whoever runs the process, or because it is being replaced.
    #[error("cancelled")]
    Cancelled,
}

impl From<LoadError> for Stop {
    fn from(error: LoadError) -> Self {
        Self::Load(Arc::new(error))
    }
}

impl Stop {
    /// A guest that is refused memory sees an ordinary error. If it then fails, the limit is the reason.
    pub(crate) fn after_refusal(self, was_refused: bool) -> Self {
        if was_refused && !matches!(self, Self::Exited(0) | Self::Limit(_)) { Limit::Memory.into() } else { self }
    }

    /// The status with which the `premain` command exits.
    pub fn exit_status(&self) -> u8 {
        match self {
            &Self::Exited(code) if code != 0 && code as u8 == 0 => 1,
            &Self::Exited(code) => code as u8,
            Self::Signaled(signal) => 128 | signal,
            Self::Crashed(crash) => 128 | crash.signal,
            Self::Load(error) => error.exit_status(),
            Self::Limit(_) => 124,
            Self::Unsupported(_) | Self::Host(_) | Self::Cancelled => 125,
        }
    }
}

/// Which of the limits in the [`Settings`](super::Settings) ended the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("the time limit was reached")]
    Time,
    #[error("the instruction limit was reached")]
    Instructions,
    #[error("the memory limit was reached")]
    Memory,
    #[error("the thread limit was reached")]
    Threads,
    #[error("the process limit was reached")]
    Processes,
}

impl Limit {
    pub(crate) const ALL: [Self; 5] = [Self::Time, Self::Instructions, Self::Memory, Self::Threads, Self::Processes];
}

/// A fault or exception that the guest did not handle, with what is needed to explain it afterwards.
pub struct Crash {
    /// In the system's terms: "access violation (0xc0000005)", "SIGSEGV".
    pub description: String,
    pub fault: Option<Fault>,
    /// The signal that stands for it in the exit status.
    pub signal: u8,
    /// The exception code, which a Windows parent sees as the exit code.
    pub windows_code: Option<u32>,
    pub thread: u32,
    pub cpu: Cpu,
    pub memory: Arc<Memory>,
    pub modules: Vec<Arc<Module>>,
}

impl Crash {
    /// A crash in the thread's present state.
    pub fn new(thread: &GuestThread, description: impl Into<String>, fault: Option<Fault>, signal: u8) -> Self {
        Self {
            description: description.into(),
            fault,
            signal,
            windows_code: None,
            thread: thread.handle.id(),
            cpu: thread.cpu.clone(),
            memory: thread.machine.memory.clone(),
            modules: thread.machine.modules.read().clone(),
        }
    }
}

impl From<Crash> for Stop {
    fn from(crash: Crash) -> Self {
        Self::Crashed(Arc::new(crash))
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at {:#x}", self.description, self.cpu.rip)?;
        self.fault.map_or(Ok(()), |fault| write!(f, ": {fault}"))
    }
}

impl fmt::Debug for Crash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
