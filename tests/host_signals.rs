//! Signals that are not a guest's reach the handlers that the host had. This has a process to itself, since the
//! handlers must be there before the first guest.
#![allow(unsafe_code, reason = "the test plays a host that handles signals")]

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use libc::{SIGBUS, SIGFPE, SIGILL, SIGINT, SIGSEGV, SIGTERM, SIGTRAP};
use premain::{Hooks, Phase, Process, Program};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};

const PAGE: usize = 4096;
const HIGHEST_SIGNAL: c_int = 64;

static RECEIVED: AtomicU32 = AtomicU32::new(0);

extern "C" fn count(_: c_int) {
    RECEIVED.fetch_add(1, SeqCst);
}

/// Puts a page of sevens where the fault was.
extern "C" fn repair(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the only faults that should arrive are in the test's own page.
    unsafe {
        let (page, flags) = ((*info).si_addr(), MapFlags::PRIVATE | MapFlags::FIXED);
        mmap_anonymous(page, PAGE, ProtFlags::READ | ProtFlags::WRITE, flags).unwrap().write_bytes(7, PAGE);
    }
    RECEIVED.fetch_add(1, SeqCst);
}

fn install(signal: c_int, handler: *const (), flags: c_int) {
    // SAFETY: zero is a valid `sigaction`, and each caller's flags suit its handler.
    unsafe {
        let action = libc::sigaction { sa_sigaction: handler as usize, sa_flags: flags, ..std::mem::zeroed() };
        assert_eq!(libc::sigaction(signal, &action, std::ptr::null_mut()), 0);
    }
}

/// Reads a page that faults: for want of permission, or of a file behind it.
fn read_bad_page(protection: ProtFlags) -> u8 {
    let empty = tempfile::tempfile().unwrap();
    // SAFETY: a new mapping, which `repair` makes readable.
    unsafe {
        mmap(std::ptr::null_mut(), PAGE, protection, MapFlags::PRIVATE, empty, 0).unwrap().cast::<u8>().read_volatile()
    }
}

#[test]
fn the_host_keeps_its_handlers_and_the_guests_keep_their_faults() {
    let plain = [SIGINT, SIGTERM, SIGILL, SIGFPE, SIGTRAP, HIGHEST_SIGNAL];
    plain.iter().for_each(|&signal| install(signal, count as _, 0));
    [SIGSEGV, SIGBUS].iter().for_each(|&signal| install(signal, repair as _, libc::SA_SIGINFO));

    for name in ["mingw32/null_in_constructor.exe", "mingw64/null_in_constructor.exe", "musl64/null_in_constructor"] {
        let program = Program::new(format!("{}/fixtures/common/{name}", env!("CARGO_MANIFEST_DIR")));
        let mut process = Process::start(&program, Hooks::new()).unwrap();
        process.run_to_phase(Phase::Entry).unwrap();
        for signal in plain {
            // SAFETY: the signal has a handler.
            unsafe { libc::raise(signal) };
            assert_eq!(RECEIVED.swap(0, SeqCst), 1, "signal {signal}");
        }
        assert_eq!([ProtFlags::empty(), ProtFlags::READ].map(read_bad_page), [7, 7]);
        assert_eq!(process.finish().unwrap().stop.exit_status(), 139, "{name}");
        assert_eq!(RECEIVED.swap(0, SeqCst), 2);
    }
}
