//! Waitable timers.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::deadline_from_nt;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::object::{Handle, Object, SecurityAttributes, Signal, create_named, open_named};
use crate::windows::thread::{self, Apc};
use crate::windows::{Thread, time};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    CancelWaitableTimer = cancel;
    CreateWaitableTimerA / CreateWaitableTimerW = create;
    CreateWaitableTimerExA / CreateWaitableTimerExW = create_ex;
    OpenWaitableTimerA / OpenWaitableTimerW = open_named<Timer>;
    SetWaitableTimer = set;
    SetWaitableTimerEx = set_ex;
};

struct Timer {
    signal: Signal,
    /// Counts the times that it has been set or cancelled.
    setting: AtomicU64,
}

impl Object for Timer {
    fn type_name(&self) -> &'static str {
        "Timer"
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }
}

/// A completion routine. It can only run in an alertable wait of the thread that set it, so that is who keeps time.
struct Routine {
    timer: Weak<Timer>,
    setting: u64,
    due: Duration,
    period: Duration,
    function: u64,
    argument: u64,
}

#[derive(Default)]
struct Routines(Vec<Routine>);

impl Routine {
    fn is_current(&self) -> bool {
        self.timer.upgrade().is_some_and(|timer| timer.setting.load(SeqCst) == self.setting)
    }
}

/// Queues an APC for each of the thread's routines that is due. Returns when the next one will be.
pub(super) fn queue_due_routines(thread: &mut Thread) -> Option<Duration> {
    let mut routines = std::mem::take(&mut thread.state::<Routines>().0);
    routines.retain(Routine::is_current);
    routines.retain_mut(|routine| {
        let now = thread.machine.world.clock.monotonic();
        if now < routine.due {
            return true;
        }
        let time = time::now(thread).0;
        let arguments = vec![routine.argument, time & u64::from(u32::MAX), time >> 32];
        thread::current(thread).queue_apc(Apc { function: routine.function, arguments });
        routine.due = routine.due.saturating_add(routine.period).max(now);
        !routine.period.is_zero()
    });
    let next = routines.iter().map(|routine| routine.due).min();
    thread.state::<Routines>().0 = routines;
    next
}

fn create<C: Char>(
    thread: &mut Thread,
    attributes: Ptr<SecurityAttributes>,
    manual: bool,
    name: Str<C>,
) -> Result<Handle> {
    create_named(thread, attributes, name, || Ok(Timer { signal: Signal::event(manual, false), setting: 0.into() }))
}

fn create_ex<C: Char>(
    thread: &mut Thread,
    attributes: Ptr<SecurityAttributes>,
    name: Str<C>,
    flags: u32,
    _access: u32,
) -> Result<Handle> {
    const MANUAL_RESET: u32 = 1;
    create(thread, attributes, flags & MANUAL_RESET != 0, name)
}

fn set(
    thread: &mut Thread,
    handle: Handle,
    due: Ptr<i64>,
    period: i32,
    routine: Ptr,
    argument: Word,
    _resume_system: bool,
) -> Result<Success> {
    let timer = thread.object::<Timer>(handle)?;
    let period = Duration::from_millis(period.try_into().map_err(|_| Error::INVALID_PARAMETER)?);
    let due = deadline_from_nt(thread, due.read(thread.memory())?);
    let setting = timer.setting.fetch_add(1, SeqCst) + 1;
    timer.signal.schedule(due, period);
    if !routine.is_null() {
        let routines = &mut thread.state::<Routines>().0;
        routines.retain(Routine::is_current);
        let (function, argument) = (routine.address(), argument.0);
        routines.push(Routine { timer: Arc::downgrade(&timer), setting, due, period, function, argument });
    }
    Ok(Success)
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn set_ex(
    thread: &mut Thread,
    handle: Handle,
    due: Ptr<i64>,
    period: i32,
    routine: Ptr,
    argument: Word,
    _wake_context: Ptr,
    _tolerable_delay: u32,
) -> Result<Success> {
    set(thread, handle, due, period, routine, argument, false)
}

fn cancel(thread: &mut Thread, handle: Handle) -> Result<Success> {
    let timer = thread.object::<Timer>(handle)?;
    timer.setting.fetch_add(1, SeqCst);
    timer.signal.cancel_schedule(&thread.machine.world.clock);
    Ok(Success)
}
