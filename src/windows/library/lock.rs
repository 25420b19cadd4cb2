//! The loader lock: one thread at a time loads DLLs and runs their `DllMain`.
//!
//! It is held while guest code runs, so it belongs to a guest thread, which may take it again and waits for it in the
//! scheduler.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::machine::{ThreadHandle, Wake};
use crate::windows::api::Result;
use crate::windows::{Process, Thread, thread};

#[derive(Default)]
struct Lock(Mutex<Holding>);

#[derive(Default)]
struct Holding {
    owner: u32,
    depth: u32,
    waiters: Vec<Arc<ThreadHandle>>,
}

/// Releases the lock when it is dropped, as it is if the guest leaves a `DllMain` by an exception or ends its thread.
#[must_use]
pub struct LoaderLock(Arc<Process>);

pub fn lock_loader(thread: &mut Thread) -> Result<LoaderLock> {
    let process = thread.process.clone();
    loop {
        {
            let mut holding = process.state::<Lock>().0.lock();
            if holding.depth == 0 || holding.owner == thread.handle.id() {
                holding.owner = thread.handle.id();
                holding.depth += 1;
                break;
            }
            holding.waiters.push(thread.handle.clone());
        }
        if matches!(thread.park(None)?, Wake::Interrupted) {
            thread::on_interrupt(thread)?;
        }
    }
    Ok(LoaderLock(process))
}

impl Drop for LoaderLock {
    fn drop(&mut self) {
        let mut holding = self.0.state::<Lock>().0.lock();
        holding.depth -= 1;
        if holding.depth == 0 {
            holding.waiters.drain(..).for_each(|waiter| waiter.wake());
        }
    }
}
