//! Getting a thread's attention, whether it runs generated code or sleeps in a host call.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

use super::signals::{self, INTERRUPT_SIGNAL};

thread_local! {
    static RUNS_GUEST: Cell<bool> = const { Cell::new(false) };
    static BLOCKING: Cell<bool> = const { Cell::new(false) };
    /// The kernel's id for the timer that repeats the signal.
    static REPEATER: Cell<Option<i32>> = const { Cell::new(None) };
}

/// A flag that one thread polls and any thread raises.
#[derive(Debug, Default)]
pub struct Interrupt {
    raised: AtomicBool,
    /// The host thread to signal, or zero.
    thread: AtomicI32,
}

impl Interrupt {
    /// Makes the calling thread the one that is interrupted.
    pub fn attach(&self) {
        signals::install();
        RUNS_GUEST.set(true);
        self.thread.store(rustix::thread::gettid().as_raw_nonzero().get(), SeqCst);
    }

    pub fn detach(&self) {
        self.thread.store(0, SeqCst);
    }

    /// Safe to call from a signal handler.
    pub fn raise(&self) {
        if !self.raised.swap(true, SeqCst) {
            self.signal();
        }
    }

    /// Brings the thread out of generated code without raising the flag.
    pub fn signal(&self) {
        let thread = self.thread.load(SeqCst);
        if thread != 0 {
            // SAFETY: the signal goes to a thread of this process, whose handler `attach` installed.
            unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, INTERRUPT_SIGNAL) };
        }
    }

    pub fn flag(&self) -> &AtomicBool {
        &self.raised
    }

    pub fn is_raised(&self) -> bool {
        self.raised.load(SeqCst)
    }

    /// Lowers the flag, and says whether it was raised.
    pub fn take(&self) -> bool {
        self.is_raised() && self.raised.swap(false, SeqCst)
    }

    /// Runs a host call that may sleep, so that it fails with EINTR when the flag is raised.
    /// Returns `None` without calling if the flag is up already.
    #[inline(always)]
    pub fn blocking<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        BLOCKING.set(true);
        let result = (!self.is_raised()).then(call);
        BLOCKING.set(false);
        std::sync::atomic::compiler_fence(SeqCst);
        if let Some(timer) = REPEATER.take() {
            // SAFETY: `on_signal` created this timer.
            unsafe { libc::syscall(libc::SYS_timer_delete, timer) };
        }
        result
    }
}

/// Returns whether the signal, which has this `si_code`, is one of ours.
pub(super) fn on_signal(code: i32) -> bool {
    let is_ours = RUNS_GUEST.get() && matches!(code, libc::SI_TKILL | libc::SI_TIMER);
    if is_ours && BLOCKING.get() && REPEATER.get().is_none() {
        repeat();
    }
    is_ours
}

/// The signal may land just before the host call starts to sleep, so it repeats until the call returns.
fn repeat() {
    let millisecond = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
    let period = libc::itimerspec { it_interval: millisecond, it_value: millisecond };
    let mut timer = 0i32;
    // SAFETY: raw system calls on local structures, which is allowed in a signal handler.
    unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = INTERRUPT_SIGNAL;
        event.sigev_notify_thread_id = libc::gettid();
        if libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &mut timer) == 0 {
            libc::syscall(libc::SYS_timer_settime, timer, 0, &period, 0);
            REPEATER.set(Some(timer));
        }
    }
}
