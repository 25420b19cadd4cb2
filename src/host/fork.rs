//! Copying and ending the host process.

use std::io;

/// Forks the host process. Returns the child's id in the parent, and `None` in the child.
///
/// Only the calling thread lives on in the child, so every other thread must hold no lock that the child needs.
pub fn fork() -> io::Result<Option<i32>> {
    // SAFETY: the C library keeps its allocator usable in the child; a lock of ours can only deadlock, not corrupt.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        child => Ok(Some(child)),
    }
}

/// Ends the host process without running destructors.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}
