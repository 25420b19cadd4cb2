//! `<time.h>`. A function that is generic over `BYTES` takes a `time_t` of that size.

pub mod clock;
pub mod dates;
pub mod zone;

use crate::memory::{PageFault, Ptr};
use crate::windows::Thread;

/// The `BYTES` of msvcrt's unsuffixed functions, whose `time_t` is as wide as a pointer.
pub const NATIVE: u64 = 0;

pub fn time_size(thread: &Thread, bytes: u64) -> u64 {
    if bytes == NATIVE { thread.width().bytes() } else { bytes }
}

pub fn read_time(thread: &Thread, from: Ptr, bytes: u64) -> Result<i64, PageFault> {
    let memory = thread.memory();
    if time_size(thread, bytes) == 8 {
        from.cast().read(memory)
    } else {
        from.cast::<i32>().read(memory).map(i64::from)
    }
}

/// A C structure whose field sizes depend on the variant of the function: each is appended at its natural alignment.
#[derive(Default)]
pub struct Record(Vec<u8>);

impl Record {
    pub fn field(mut self, value: i64, size: u64) -> Self {
        self.0.resize(self.0.len().next_multiple_of(size as usize), 0);
        self.0.extend(&value.to_le_bytes()[..size as usize]);
        self
    }

    /// Returns the address after it.
    pub fn write(self, thread: &Thread, to: Ptr) -> Result<Ptr, PageFault> {
        thread.memory().write_bytes(to.address(), &self.0).map(|()| to.byte_add(self.0.len() as u64))
    }
}
