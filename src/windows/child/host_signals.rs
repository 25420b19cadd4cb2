//! What the host's signals mean to a Windows guest. Ctrl+C is a control event; a request to end stops the run in
//! order, so that the terminal is restored and the temporary folder removed.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use libc::{SIGCHLD, SIGCONT, SIGINT, SIGPIPE, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH, SIGXFSZ};

use super::control_event;
use crate::host::linux::signals::Receiver;
use crate::machine::Stop;
use crate::windows::{Process, thread};

/// Serves the signals until the first process ends, if the host process is the guest's.
pub fn listen(process: &Arc<Process>) {
    let Some(receiver) = process.machine.world.settings.owns_host_process.then(Receiver::claim).flatten() else {
        return;
    };
    let (ended, first) = (Arc::new(AtomicBool::new(false)), process.clone());
    let should_end = ended.clone();
    let listener = std::thread::Builder::new().spawn(move || {
        let own = std::thread::current();
        receiver.set_waker(Some(Box::new(move || own.unpark())));
        // Windows reports a broken pipe and a file that is too large as errors.
        let ignored: Vec<_> = receiver.inherited_ignores().chain([SIGPIPE, SIGXFSZ]).collect();
        ignored.iter().for_each(|&signal| receiver.set_ignored(signal, true));
        while !should_end.load(SeqCst) {
            match receiver.take().map(|info| info[0] as i32) {
                Some(signal) if ignored.contains(&signal) => {}
                Some(SIGCHLD | SIGCONT | SIGURG | SIGWINCH) => {}
                Some(SIGINT) => control_event::interrupt(&first),
                Some(signal @ (SIGTSTP | SIGTTIN | SIGTTOU)) => receiver.take_default_action(signal),
                Some(signal) => drop(first.machine.world.stop(Stop::Signaled(signal as u8))),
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
