//! The ways in which a built-in function does not simply return its result.

use crate::machine::{LoadError, Stop};
use crate::memory::PageFault;
use crate::windows::codes::{Error, Status};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The first three are errors that the guest sees; the function's [`Return`](super::Return) type says how.
#[derive(Debug)]
pub enum Failure {
    Error(Error),
    Status(Status),
    /// The C runtime's `errno`.
    Errno(i32),
    /// A bad pointer, which the guest gets as an access violation inside the function.
    Fault(PageFault),
    /// The function has set every register, as `longjmp` does: go on from there.
    Jump,
    ExitThread(u32),
    Stop(Stop),
}

impl Failure {
    pub fn unsupported(what: impl Into<String>) -> Self {
        Self::Stop(Stop::Unsupported(what.into()))
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Failure {
            fn from(cause: $from) -> Self {
                Self::$variant(cause.into())
            }
        }
    )*};
}
conversions!(Error => Error, Status => Status, PageFault => Fault, Stop => Stop, LoadError => Stop);
