//! Acting on signals: turning faults into them, taking default actions, and entering handlers.

use std::cell::Cell;

use parking_lot::MutexGuard;

use super::info::DefaultAction;
use super::{Action, Info, Signal, SignalSet, Signals};
use crate::cpu::{Cpu, Fault};
use crate::linux::abi::{Abort, Errno, Outcome, c, require};
use crate::linux::task::Task;
use crate::machine::{Crash, Stop};
use crate::memory::{Access, FaultCause};

/// What `sigaltstack` sets. A size of zero means none.
#[derive(Clone, Copy, Debug, Default)]
pub struct AlternateStack {
    pub base: u64,
    pub size: u64,
    pub disarms: bool,
}

impl AlternateStack {
    pub(super) fn holds(&self, stack_pointer: u64) -> bool {
        stack_pointer > self.base && stack_pointer - self.base <= self.size
    }

    /// `ss_flags` for a thread whose stack pointer is this.
    pub fn flags(&self, stack_pointer: u64) -> u32 {
        let state = if self.size == 0 { c::SS_DISABLE } else { u32::from(self.holds(stack_pointer)) * c::SS_ONSTACK };
        state | if self.disarms { c::SS_AUTODISARM } else { 0 }
    }

    pub fn change(&mut self, base: u64, flags: u32, size: u64, stack_pointer: u64) -> Result<(), Errno> {
        require(self.disarms || !self.holds(stack_pointer), Errno::PERM)?;
        *self = match flags & !c::SS_AUTODISARM {
            c::SS_DISABLE => Self::default(),
            0 | c::SS_ONSTACK if size < c::MINSIGSTKSZ.into() => return Err(Errno::NOMEM),
            0 | c::SS_ONSTACK => Self { base, size, disarms: flags & c::SS_AUTODISARM != 0 },
            _ => return Err(Errno::INVAL),
        };
        Ok(())
    }
}

/// The signal state that only the thread itself uses.
#[derive(Default)]
pub struct ThreadSignals {
    pub alternate_stack: AlternateStack,
    /// A signal that this thread has taken, and whose handler runs as soon as the system call returns.
    due: Cell<Option<(Info, Action)>>,
    /// The mask to go back to after a call that waits under another.
    saved_mask: Cell<Option<SignalSet>>,
    attention: Cell<bool>,
}

impl ThreadSignals {
    #[inline]
    pub fn need_attention(&self) -> bool {
        self.attention.get()
    }

    /// Makes the thread look for signals before it runs again.
    pub fn look_after_call(&self) {
        self.attention.set(true);
    }

    pub fn due_handler_restarts(&self) -> bool {
        self.due.get().is_none_or(|(_, action)| action.flags & c::SA_RESTART != 0)
    }
}

/// What the processor said about a fault, which handlers find in their context.
#[derive(Clone, Copy, Default)]
pub(super) struct Exception {
    pub vector: u64,
    pub error_code: u64,
    pub address: u64,
}

impl Task {
    pub fn blocked(&self) -> SignalSet {
        self.process.signals.lock().blocked(self.tid)
    }

    pub fn set_blocked(&self, blocked: SignalSet) {
        if self.process.signals.lock().set_blocked(self.tid, blocked) {
            self.signals.look_after_call();
        }
    }

    /// Waits under `mask`. If a handler ends the wait, the old mask comes back only when that handler returns.
    pub fn with_mask<T>(&self, mask: Option<SignalSet>, wait: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let Some(mask) = mask else { return wait() };
        let old = self.blocked();
        self.set_blocked(mask);
        let result = self.check_signals().and_then(|()| wait());
        match self.signals.due.get() {
            Some(_) => self.signals.saved_mask.set(Some(old)),
            None => self.set_blocked(old),
        }
        result
    }

    /// Sends a signal to one of this process's threads, or to any.
    pub fn post(&self, target: Option<i32>, info: Info) -> Result<(), Errno> {
        self.signals.look_after_call();
        self.process.signals.lock().post(target, info)
    }

    /// The process's signal state, with whatever has come from outside added to it.
    pub fn current_signals(&self) -> MutexGuard<'_, Signals> {
        let mut signals = self.process.signals.lock();
        while let Some(mut info) = signals.take_arrival() {
            info.source[0] = self.process.family.to_guest(info.source[0] as i32) as u32;
            let is_pause = matches!(info.code as u32, c::CLD_STOPPED | c::CLD_CONTINUED);
            let unwanted =
                info.signal.number() == c::SIGCHLD && signals.action(info.signal).flags & c::SA_NOCLDSTOP != 0;
            if !(is_pause && unwanted) {
                // A full queue loses the signal, as the kernel's would.
                let _ = signals.post(None, info);
            }
        }
        signals
    }

    /// Takes the default action of pending signals, until one has a handler: then the result is `Interrupted`.
    pub fn check_signals(&self) -> Outcome<()> {
        if let Some(limit) = self.process.family.limit_reached() {
            return Err(self.process.world.stop(limit.into()).into());
        }
        let mut signals = self.current_signals();
        while self.signals.due.get().is_none() {
            let unblocked = !signals.blocked(self.tid);
            let Some(info) = signals.take(self.tid, unblocked) else { return Ok(()) };
            let (signal, action) = (info.signal, signals.action(info.signal));
            match (action.handler, signal.default_action(), &signals.receiver) {
                _ if action.discards(signal) => {}
                (Action::DEFAULT, DefaultAction::Stop, Some(host)) => host.take_default_action(signal.number() as i32),
                (Action::DEFAULT, DefaultAction::Stop, None) => {}
                (Action::DEFAULT, ..) => return Err(Stop::Signaled(signal.number() as u8).into()),
                _ => self.signals.due.set(Some((info, action))),
            }
        }
        self.signals.look_after_call();
        Err(Abort::Interrupted)
    }

    /// Enters the handler of every signal that is pending and not blocked. The last one entered runs first.
    pub fn deliver_signals(&mut self) -> Outcome<()> {
        loop {
            match self.check_signals() {
                Err(Abort::Interrupted) => {}
                result => {
                    self.signals.attention.set(false);
                    return result;
                }
            }
            if let Some((info, action)) = self.signals.due.take() {
                self.enter_handler(info, action, Exception::default())?;
            }
        }
    }

    /// A fault cannot be blocked or ignored: without a handler to run, it ends the process.
    pub fn deliver_fault(&mut self, fault: Fault) -> Outcome<()> {
        let (info, exception) = describe(fault, &self.thread.cpu);
        let action = self.process.signals.lock().action(info.signal);
        if action.handler <= Action::IGNORE || self.blocked().contains(info.signal) {
            return Err(self.crash(info.signal, Some(fault)));
        }
        self.enter_handler(info, action, exception)
    }

    pub(super) fn crash(&self, signal: Signal, fault: Option<Fault>) -> Abort {
        let name = match signal.number() {
            c::SIGBUS => "SIGBUS",
            c::SIGFPE => "SIGFPE",
            c::SIGILL => "SIGILL",
            c::SIGTRAP => "SIGTRAP",
            _ => "SIGSEGV",
        };
        Stop::from(Crash::new(&self.thread, name, fault, signal.number() as u8)).into()
    }

    fn enter_handler(&mut self, info: Info, action: Action, exception: Exception) -> Outcome<()> {
        let blocked = self.blocked();
        let to_restore = self.signals.saved_mask.take().unwrap_or(blocked);
        if let Err(fault) = self.push_frame(&info, &action, exception, to_restore) {
            // With no room for the frame, only a SIGSEGV handler on another stack can help.
            return match info.signal.number() {
                c::SIGSEGV => Err(self.crash(info.signal, Some(fault.into()))),
                _ => self.deliver_fault(fault.into()),
            };
        }
        if action.flags & c::SA_RESETHAND != 0 {
            self.process.signals.lock().set_action(info.signal, Action { handler: Action::DEFAULT, ..action });
        }
        let itself = if action.flags & c::SA_NODEFER == 0 { SignalSet::of(info.signal) } else { SignalSet::default() };
        self.set_blocked(blocked | action.mask | itself);
        Ok(())
    }
}

/// The signal that Linux raises for a processor exception.
fn describe(fault: Fault, cpu: &Cpu) -> (Info, Exception) {
    const MXCSR_MASKS_SHIFT: u32 = 7;
    let (vector, signal, code, address) = match fault {
        Fault::Page(page) => {
            let (signal, code) = match page.cause {
                FaultCause::Unmapped => (c::SIGSEGV, c::SEGV_MAPERR),
                FaultCause::Backing => (c::SIGBUS, c::BUS_ADRERR),
                _ => (c::SIGSEGV, c::SEGV_ACCERR),
            };
            let (present, write, fetch) = (code != c::SEGV_MAPERR, Access::Write, Access::Execute);
            let bits = [present, page.access == write, true, false, page.access == fetch];
            let error_code = bits.iter().rev().fold(0, |code, &bit| code << 1 | u64::from(bit));
            let exception = Exception { vector: 14, error_code, address: page.address };
            return (Info::of_fault(signal, code, page.address), exception);
        }
        Fault::DivideByZero | Fault::DivideOverflow => (0, c::SIGFPE, c::FPE_INTDIV, cpu.rip),
        Fault::SingleStep => (1, c::SIGTRAP, c::TRAP_TRACE, cpu.rip),
        Fault::Breakpoint => (3, c::SIGTRAP, c::SI_KERNEL, 0),
        Fault::Overflow => (4, c::SIGSEGV, c::SI_KERNEL, 0),
        Fault::BoundRange => (5, c::SIGSEGV, c::SI_KERNEL, 0),
        Fault::InvalidOpcode => (6, c::SIGILL, c::ILL_ILLOPN, cpu.rip),
        Fault::Protection | Fault::Privileged => (13, c::SIGSEGV, c::SI_KERNEL, 0),
        Fault::X87 => (16, c::SIGFPE, float_code((cpu.x87.status & !cpu.x87.control).into()), cpu.rip),
        Fault::Simd => (19, c::SIGFPE, float_code(cpu.mxcsr & !(cpu.mxcsr >> MXCSR_MASKS_SHIFT)), cpu.rip),
    };
    (Info::of_fault(signal, code, address), Exception { vector, ..Exception::default() })
}

/// The code for the most serious of the unmasked exception flags.
fn float_code(flags: u32) -> u32 {
    let codes = [(0x01, c::FPE_FLTINV), (0x04, c::FPE_FLTDIV), (0x08, c::FPE_FLTOVF), (0x12, c::FPE_FLTUND)];
    codes.into_iter().find(|(bits, _)| flags & bits != 0).map_or(c::FPE_FLTRES, |(_, code)| code)
}
