//! The loader lock: one thread at a time loads DLLs and runs their `DllMain`.

use std::sync::Arc;

use crate::windows::api::Result;
use crate::windows::sync::RecursiveLock;
use crate::windows::{Process, Thread};

#[derive(Default)]
struct Lock(RecursiveLock);

/// Releases the lock when it is dropped, as it is if the guest leaves a `DllMain` by an exception or ends its thread.
#[must_use]
pub struct LoaderLock {
    process: Arc<Process>,
    owner: u32,
}

pub fn lock_loader(thread: &mut Thread) -> Result<LoaderLock> {
    let process = thread.process.clone();
    process.state::<Lock>().0.lock(thread)?;
    Ok(LoaderLock { process, owner: thread.handle.id() })
}

impl Drop for LoaderLock {
    fn drop(&mut self) {
        self.process.state::<Lock>().0.unlock_as(self.owner);
    }
}
