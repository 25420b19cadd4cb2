//! What the host's signals mean to a Windows guest. Ctrl+C is a control event; a request to end stops the run in
//! order, so that the terminal is restored and the temporary folder removed.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use libc::{SIGHUP, SIGINT, SIGPIPE, SIGTERM};

use super::control_event;
use crate::host::linux::signals::Receiver;
use crate::machine::Stop;
use crate::windows::{Process, thread};

/// Serves the signals until the first process ends, unless another run in this host process has them.
pub fn listen(process: &Arc<Process>) {
    let Some(receiver) = Receiver::claim() else { return };
    let (ended, first) = (Arc::new(AtomicBool::new(false)), process.clone());
    let should_end = ended.clone();
    let listener = std::thread::Builder::new().spawn(move || {
        let own = std::thread::current();
        receiver.set_waker(Some(Box::new(move || own.unpark())));
        receiver.inherited_ignores().chain([SIGPIPE]).for_each(|signal| receiver.set_ignored(signal, true));
        while !should_end.load(SeqCst) {
            match receiver.take().map(|info| info[0] as i32) {
                Some(SIGINT) => control_event::interrupt(&first),
                Some(signal @ (SIGTERM | SIGHUP)) => drop(first.machine.world.stop(Stop::Signaled(signal as u8))),
                Some(signal) => receiver.take_default_action(signal),
                None => std::thread::park(),
            }
        }
    });
    match listener {
        Ok(listener) => thread::process_object(process).on_exit(move |_| {
            ended.store(true, SeqCst);
            listener.thread().unpark();
        }),
        Err(error) => log::warn!("Ctrl+C will end the emulator at once: {error}"),
    }
}
