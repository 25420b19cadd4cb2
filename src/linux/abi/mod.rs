//! How system calls take arguments and return results, and the structures that several families share.

mod arguments;
mod time;

pub use arguments::{Argument, Fd, Flags, Offset, Registers, Text};
pub use linux_raw_sys::general as c;
pub use rustix::io::Errno;
pub use time::{Time, Timespec, Timespec64, Timeval};

use crate::machine::Stop;
use crate::memory::{MapError, PageFault};
pub use crate::memory::{Ptr, SignedWord, Value, Width, Word};

/// Why a system call has no value to return.
#[derive(Debug)]
pub enum Abort {
    /// An error that the guest sees.
    Error(Errno),
    /// A signal handler is due. With `SA_RESTART` the call starts again afterwards; otherwise it fails with `EINTR`.
    Interrupted,
    /// The call had not begun when the thread's attention was needed. It starts again in any case.
    Retry,
    /// The calling thread ends.
    ThreadExit,
    /// The process ends, or its program is being replaced.
    Stop(Stop),
}

pub type Outcome<T = u64> = Result<T, Abort>;

impl From<Errno> for Abort {
    fn from(error: Errno) -> Self {
        Self::Error(error)
    }
}

impl From<Stop> for Abort {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl From<PageFault> for Abort {
    fn from(_: PageFault) -> Self {
        Errno::FAULT.into()
    }
}

impl From<std::io::Error> for Abort {
    fn from(error: std::io::Error) -> Self {
        Errno::from_io_error(&error).unwrap_or(Errno::AGAIN).into()
    }
}

impl From<MapError> for Abort {
    fn from(error: MapError) -> Self {
        match error {
            MapError::Occupied => Errno::EXIST.into(),
            MapError::InvalidRange | MapError::NotMapped | MapError::OutOfMemory => Errno::NOMEM.into(),
            MapError::Host(error) => error.into(),
        }
    }
}

/// Fails with `error` unless `condition` holds.
pub fn require(condition: bool, error: Errno) -> Result<(), Errno> {
    if condition { Ok(()) } else { Err(error) }
}

/// What a handler can return.
pub trait Returned {
    fn value(self) -> u64;
}

impl Returned for u64 {
    fn value(self) -> u64 {
        self
    }
}

impl Returned for () {
    fn value(self) -> u64 {
        0
    }
}
