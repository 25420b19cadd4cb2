//! Signals that come from outside a guest process: from the terminal, from children, from other processes.
//!
//! Dispositions belong to the whole host process, so only a guest that owns it holds the [`Receiver`]. Its handler
//! only queues each signal and calls a waker; what the signal means is decided outside the handler.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

/// Must be safe to call from a signal handler.
pub type Waker = Box<dyn Fn() + Send + Sync>;

/// The start of a 64-bit `siginfo_t`, which holds all that a signal from outside can say.
pub type RawInfo = [u64; 4];

const QUEUE_LENGTH: usize = 128;
const FREE: u64 = 0;
const FILLING: u64 = u64::MAX;

struct Slot {
    /// `FREE`, `FILLING`, or the signal's place in the order of arrival.
    state: AtomicU64,
    info: [AtomicU64; 4],
}

static CLAIMED: AtomicBool = AtomicBool::new(false);
static QUEUE: [Slot; QUEUE_LENGTH] =
    [const { Slot { state: AtomicU64::new(FREE), info: [const { AtomicU64::new(0) }; 4] } }; QUEUE_LENGTH];
static ARRIVALS: AtomicU64 = AtomicU64::new(0);
static WAKER: AtomicPtr<Waker> = AtomicPtr::new(null_mut());
static HANDLERS_RUNNING: AtomicU32 = AtomicU32::new(0);

/// The right to the host process's signals. Dropping it puts the earlier dispositions back.
pub struct Receiver {
    previous: Vec<(c_int, libc::sigaction)>,
}

/// The others are the emulator's own, the C library's, or not for any process to handle.
fn is_relayed(signal: c_int) -> bool {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGTRAP};
    !matches!(signal, SIGKILL | SIGSTOP | SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGTRAP | 32 | 33)
        && signal != crate::host::signals::INTERRUPT_SIGNAL
}

/// Stands in for the signals that are not relayed. `si_errno` says which one is meant, and how it was sent.
const CARRIER: c_int = 63;
const SENT_BY_KILL: u64 = 1 << 8;

/// Sends a signal to another process that holds a [`Receiver`]. Its code must be `SI_USER` or `SI_QUEUE`-like.
pub fn send(process: i32, [signal, code, source, value]: RawInfo) -> rustix::io::Result<u64> {
    let (number, by_kill) = (signal as c_int, matches!(code as c_int, libc::SI_USER | libc::SI_TKILL));
    let is_direct = is_relayed(number) || matches!(number, libc::SIGKILL | libc::SIGSTOP);
    let (sent, first_words) = match (is_direct, by_kill) {
        (true, true) => return super::calls::kill(process, number),
        (true, false) => (number, [signal, code]),
        (false, true) => (CARRIER, [(signal | SENT_BY_KILL) << 32, u64::from(libc::SI_QUEUE as u32)]),
        (false, false) => (CARRIER, [signal << 32, code]),
    };
    let mut info = [0; 16];
    info[..4].copy_from_slice(&[first_words[0], first_words[1], source, value]);
    super::calls::queue_signal(process, sent, &mut info)
}

fn unwrap_carried([first, code, source, value]: RawInfo) -> RawInfo {
    match (first as c_int, first >> 32) {
        (CARRIER, meant @ 1..) if meant & SENT_BY_KILL != 0 => [meant & !SENT_BY_KILL, 0, source, value],
        (CARRIER, meant @ 1..) => [meant, code, source, value],
        _ => [first, code, source, value],
    }
}

fn set_handler(signal: c_int, handler: usize) -> libc::sigaction {
    // SAFETY: zero is a valid `sigaction`; `handler` is SIG_DFL, SIG_IGN or `enqueue`, which suits SA_SIGINFO.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, _) = std::mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, &mut previous);
        previous
    }
}

impl Receiver {
    /// `None` if another guest in this host process has it.
    pub fn claim() -> Option<Self> {
        let catch = |signal| (signal, set_handler(signal, enqueue as *const () as usize));
        let signals = (1..=64).filter(|&signal| is_relayed(signal));
        (!CLAIMED.swap(true, SeqCst)).then(|| Self { previous: signals.map(catch).collect() })
    }

    /// For a newly forked child, whichever guest held the right in its parent. Call it with signals blocked.
    pub fn claim_in_child() -> Self {
        HANDLERS_RUNNING.store(0, SeqCst);
        QUEUE.iter().for_each(|slot| slot.state.store(FREE, SeqCst));
        Self::claim().unwrap_or_else(|| Self { previous: Vec::new() })
    }

    /// The signals that were ignored when premain started, which a program inherits. Rust's runtime ignores SIGPIPE.
    pub fn inherited_ignores(&self) -> impl Iterator<Item = i32> {
        let ignored = self.previous.iter().filter(|(_, action)| action.sa_sigaction == libc::SIG_IGN);
        ignored.map(|&(signal, _)| signal).filter(|&signal| signal != libc::SIGPIPE)
    }

    pub fn set_waker(&self, waker: Option<Waker>) {
        let old = WAKER.swap(waker.map_or(null_mut(), |waker| Box::into_raw(Box::new(waker))), SeqCst);
        while HANDLERS_RUNNING.load(SeqCst) != 0 {
            std::thread::yield_now();
        }
        if !old.is_null() {
            // SAFETY: it came from `Box::into_raw`, and every handler that could have loaded it has finished.
            drop(unsafe { Box::from_raw(old) });
        }
    }

    /// The terminal driver and `wait` behave differently for a process that ignores certain signals.
    pub fn set_ignored(&self, signal: i32, ignored: bool) {
        if matches!(signal, libc::SIGTTIN | libc::SIGTTOU | libc::SIGCHLD) {
            set_handler(signal, if ignored { libc::SIG_IGN } else { enqueue as *const () as usize });
        }
    }

    /// The oldest signal that has not been taken. One thread at a time may call this.
    pub fn take(&self) -> Option<RawInfo> {
        let filled = QUEUE.iter().filter(|slot| !matches!(slot.state.load(SeqCst), FREE | FILLING));
        let slot = filled.min_by_key(|slot| slot.state.load(SeqCst))?;
        let info = slot.info.each_ref().map(|word| word.load(SeqCst));
        slot.state.store(FREE, SeqCst);
        Some(unwrap_carried(info))
    }

    /// Lets the host take the signal's default action: end the process, or stop it until it is continued.
    pub fn take_default_action(&self, signal: i32) {
        let previous = set_handler(signal, libc::SIG_DFL);
        // SAFETY: plain calls; the second puts back the action that was just replaced.
        unsafe {
            libc::kill(libc::getpid(), signal);
            libc::sigaction(signal, &previous, null_mut());
        }
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        for (signal, action) in &self.previous {
            // SAFETY: this is the action that `claim` replaced.
            unsafe { libc::sigaction(*signal, action, null_mut()) };
        }
        self.set_waker(None);
        while self.take().is_some() {}
        CLAIMED.store(false, SeqCst);
    }
}

extern "C" fn enqueue(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes an aligned `siginfo_t` of 128 bytes, and a sender's id is readable for any signal.
    let (info, from_self) = unsafe { (info.cast::<RawInfo>().read(), (*info).si_pid() == libc::getpid()) };
    // A broken pipe may be the emulator's own. The guest's are reported by the call that met them.
    if signal == libc::SIGPIPE && from_self {
        return;
    }
    HANDLERS_RUNNING.fetch_add(1, SeqCst);
    if let Some(slot) = QUEUE.iter().find(|slot| slot.state.compare_exchange(FREE, FILLING, SeqCst, SeqCst).is_ok()) {
        slot.info.iter().zip(info).for_each(|(word, value)| word.store(value, SeqCst));
        slot.state.store(ARRIVALS.fetch_add(1, SeqCst) + 1, SeqCst);
    }
    // SAFETY: `set_waker` does not free a waker while a handler is running.
    if let Some(wake) = unsafe { WAKER.load(SeqCst).as_ref() } {
        wake();
    }
    HANDLERS_RUNNING.fetch_sub(1, SeqCst);
}

/// Changes the calling thread's mask of relayed signals, and returns the whole earlier mask. Bit 0 is signal 1.
fn change_mask(how: c_int, signals: u64) -> u64 {
    let relayed = (1..=64).filter(|&signal| is_relayed(signal)).fold(0u64, |set, signal| set | 1 << (signal - 1));
    let mut previous = 0u64;
    // SAFETY: both sets have the eight bytes that are declared.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &(signals & relayed), &mut previous, 8) };
    previous
}

/// Runs `body` with these signals blocked in the calling thread.
pub fn with_blocked<T>(signals: u64, body: impl FnOnce() -> T) -> T {
    let previous = change_mask(libc::SIG_BLOCK, signals);
    let result = body();
    change_mask(libc::SIG_UNBLOCK, !previous);
    result
}

/// Unblocks every relayed signal in the calling thread, and returns its earlier mask.
pub fn unblock_all() -> u64 {
    change_mask(libc::SIG_UNBLOCK, u64::MAX)
}

/// Leaves the relayed signals to other threads, and lets the emulator's own reach this one and those that it starts.
pub fn leave_to_other_threads() {
    change_mask(libc::SIG_SETMASK, u64::MAX);
}
