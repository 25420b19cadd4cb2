//! The host's fault signals, and the one that interrupts a thread. The handler claims only what is ours, and
//! passes the rest to the one that was there before.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use super::mapped_file::zero_lost_page;
use super::{access, interrupt};

/// Interrupts one of our threads. It is the highest real-time signal, which programs rarely use.
pub const INTERRUPT_SIGNAL: c_int = 64;
const SIGNALS: [c_int; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, INTERRUPT_SIGNAL];

/// Offered each signal first. Returns whether the interrupted code was its own.
pub type Claim = fn(signal: c_int, registers: &mut libc::mcontext_t) -> bool;

thread_local!(static CLAIM: Cell<Option<Claim>> = const { Cell::new(None) });
static PREVIOUS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

/// Lets `claim` handle the signals that this thread receives in generated code.
pub fn set_claim(claim: Claim) {
    CLAIM.set(Some(claim));
}

/// Installs the handler, once.
pub fn install() {
    PREVIOUS.get_or_init(|| {
        SIGNALS.map(|signal| {
            // SAFETY: zero is a valid `sigaction`, and `handle` has the signature that SA_SIGINFO asks for.
            unsafe {
                let (mut action, mut previous): (libc::sigaction, _) = std::mem::zeroed();
                action.sa_sigaction = handle as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigfillset(&mut action.sa_mask);
                libc::sigaction(signal, &action, &mut previous);
                previous
            }
        })
    });
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid structures that only this handler uses.
    let (details, registers) = unsafe { (&*info, &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext) };
    let raised_by_instruction = details.si_code > 0;
    let is_interrupt = signal == INTERRUPT_SIGNAL && interrupt::on_signal(details.si_code);
    if (raised_by_instruction || is_interrupt) && CLAIM.get().is_some_and(|claim| claim(signal, registers)) {
        return;
    }
    let pc = registers.gregs[libc::REG_RIP as usize] as usize;
    match (signal, access::resume_address(pc)) {
        _ if is_interrupt => {}
        (libc::SIGSEGV | libc::SIGBUS, Some(resume)) if raised_by_instruction => {
            registers.gregs[libc::REG_RIP as usize] = resume as i64;
            registers.gregs[libc::REG_R8 as usize] = 1;
        }
        // SAFETY: a SIGBUS with this code has an address.
        (libc::SIGBUS, None) if details.si_code == libc::BUS_ADRERR && zero_lost_page(unsafe { details.si_addr() }) => {
        }
        _ => pass_on(signal, raised_by_instruction, info, context),
    }
}

/// Does what would have happened without our handler.
fn pass_on(signal: c_int, raised_by_instruction: bool, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Plain = extern "C" fn(c_int);
    type Detailed = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    let index = SIGNALS.iter().position(|&ours| ours == signal);
    let Some(previous) = PREVIOUS.get().zip(index).map(|(actions, index)| &actions[index]) else { return };
    // SAFETY: the earlier handler is called with the signature that it was registered with.
    unsafe {
        match previous.sa_sigaction {
            // An interrupt may arrive after the thread that it was meant for has ended.
            libc::SIG_DFL if signal == INTERRUPT_SIGNAL => {}
            libc::SIG_IGN if !raised_by_instruction => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, Detailed>(handler)(signal, info, context)
            }
            handler => std::mem::transmute::<usize, Plain>(handler)(signal),
        }
    }
}
