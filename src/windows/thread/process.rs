//! A process as an object, and the functions that take its handle.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::settings::CONSOLE_SESSION;
use super::{exit_process, is_sole_survivor};
use crate::machine::Stop;
use crate::memory::{Memory, Ptr, Width, Word};
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, Success, Task, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{FIRST_PROCESS_ID, Handle, Object, Signal, access, session};
use crate::windows::system::affinity_mask;
use crate::windows::time::FileTime;
use crate::windows::{Process, Thread};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    ExitProcess = exit;
    GetCurrentProcess = get_current_process;
    GetCurrentProcessId = get_current_process_id;
    GetExitCodeProcess = get_exit_code;
    GetPriorityClass = get_priority_class;
    GetProcessAffinityMask = get_affinity_mask;
    GetProcessId = get_process_id;
    GetProcessTimes = get_times, partial("counts all the guest's processes together, as user time");
    IsWow64Process = is_wow64;
    IsWow64Process2 = is_wow64_2;
    OpenProcess = open;
    ProcessIdToSessionId = get_session_id;
    SetPriorityClass = set_priority_class, partial("has no effect on scheduling");
    SetProcessAffinityMask = set_affinity_mask, partial("has no effect on scheduling");
    SetProcessPriorityBoost = set_priority_boost, partial("has no effect on scheduling");
    TerminateProcess = terminate;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtTerminateProcess = nt_terminate;
    RtlDllShutdownInProgress = is_exiting;
    RtlExitUserProcess = exit;
    RtlGetCurrentPeb = get_current_peb;
};

/// The exit code of a thread or process that has not ended.
pub const STILL_ACTIVE: u32 = Status::PENDING.0;
const NORMAL_PRIORITY_CLASS: u32 = 0x20;

#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    created: FileTime,
    /// When it ended, and the processor time that it had used.
    ended: Option<(FileTime, Duration)>,
}

impl Times {
    pub fn starting(process: &Process) -> Self {
        Self { created: FileTime::from_unix(process.machine.world.clock.real()), ended: None }
    }

    pub fn end(&mut self, process: &Process, used: Duration) {
        self.ended = Some((Self::starting(process).created, used));
    }

    /// Writes the creation, exit, kernel and user times.
    pub fn report(self, memory: &Memory, used_so_far: Duration, places: [Ptr<FileTime>; 4]) -> Result<Success> {
        let (exit, used) = self.ended.unwrap_or((FileTime(0), used_so_far));
        for (place, time) in places.into_iter().zip([self.created, exit, FileTime(0), FileTime::from_duration(used)]) {
            place.write_optional(memory, time)?;
        }
        Ok(Success)
    }
}

pub struct ProcessObject {
    pub id: u32,
    process: Weak<Process>,
    pub width: Width,
    signal: Signal,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    parent_id: Option<u32>,
    times: Times,
    exit_code: Option<u32>,
    priority_class: Option<u32>,
    affinity: Option<u64>,
    on_exit: Vec<Box<dyn FnOnce(u32) + Send>>,
}

impl Object for ProcessObject {
    fn type_name(&self) -> &'static str {
        "Process"
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }
}

pub fn process_object(process: &Arc<Process>) -> Arc<ProcessObject> {
    let create = || {
        let object = Arc::new(ProcessObject {
            id: process.id,
            process: Arc::downgrade(process),
            width: process.machine.width(),
            signal: Signal::event(true, false),
            state: Mutex::new(State { times: Times::starting(process), ..State::default() }),
        });
        session(process).register(process.id, &object);
        object
    };
    process.state_or(create).clone()
}

/// Those of the run that have not ended.
pub fn processes(member: &Process) -> Vec<Arc<Process>> {
    session(member).all::<ProcessObject>().iter().filter_map(|object| object.running().ok()).collect()
}

/// What a parent sees of the way that its child ended.
pub(super) fn exit_code_of(stop: &Stop) -> u32 {
    match stop {
        Stop::Exited(code) => *code,
        Stop::Crashed(crash) => crash.windows_code.unwrap_or(Status::UNSUCCESSFUL.0),
        Stop::Load(_) => Status::DLL_NOT_FOUND.0,
        _ => Status::UNSUCCESSFUL.0,
    }
}

impl ProcessObject {
    pub fn running(&self) -> Result<Arc<Process>> {
        Ok(self.process.upgrade().filter(|_| self.exit_code().is_none()).ok_or(Status::PROCESS_IS_TERMINATING)?)
    }

    pub fn exit_code(&self) -> Option<u32> {
        self.state.lock().exit_code
    }

    pub fn parent_id(&self) -> u32 {
        /// Stands for whatever started the first process.
        const OUTSIDE_PARENT: u32 = FIRST_PROCESS_ID / 2;
        self.state.lock().parent_id.unwrap_or(OUTSIDE_PARENT)
    }

    pub fn set_parent(&self, id: u32) {
        self.state.lock().parent_id = Some(id);
    }

    /// Returns false if the process had ended already.
    pub fn terminate(&self, code: u32) -> bool {
        self.running().map(|process| process.machine.stop(Stop::Exited(code))).is_ok()
    }

    /// Calls `action` with the exit code when the process ends, or now if it has.
    pub fn on_exit(&self, action: impl FnOnce(u32) + Send + 'static) {
        let mut state = self.state.lock();
        let Some(code) = state.exit_code else { return state.on_exit.push(Box::new(action)) };
        drop(state);
        action(code);
    }

    pub(super) fn end(&self, process: &Process, stop: &Stop) {
        process.handles().close_all();
        let (mut state, code) = (self.state.lock(), exit_code_of(stop));
        state.exit_code = Some(code);
        state.times.end(process, process.machine.world.clock.process_time());
        let actions = std::mem::take(&mut state.on_exit);
        drop(state);
        actions.into_iter().for_each(|action| action(code));
        self.signal.set();
    }
}

async fn exit(task: &mut Task, code: u32) -> Result<()> {
    exit_process(task, code).await
}

fn terminate(thread: &mut Thread, handle: Handle, code: u32) -> Result<Success> {
    let terminated = thread.object_with::<ProcessObject>(handle, access::TERMINATE)?.terminate(code);
    thread.machine.check_running()?;
    Ok(terminated.then_some(Success).ok_or(Status::PROCESS_IS_TERMINATING)?)
}

fn nt_terminate(thread: &mut Thread, handle: Handle, code: u32) -> Result<Status> {
    terminate(thread, handle, code).map(|_| Status::SUCCESS)
}

fn is_exiting(thread: &mut Thread) -> Result<bool> {
    Ok(is_sole_survivor(thread))
}

fn get_current_process(_: &mut Thread) -> Result<Handle> {
    Ok(Handle::CURRENT_PROCESS)
}

fn get_current_process_id(thread: &mut Thread) -> Result<u32> {
    Ok(thread.process.id)
}

fn get_current_peb(thread: &mut Thread) -> Result<Ptr> {
    Ok(Ptr::new(thread.process.peb))
}

fn get_process_id(thread: &mut Thread, handle: Handle) -> Result<u32> {
    Ok(thread.object::<ProcessObject>(handle)?.id)
}

fn find(thread: &Thread, id: u32) -> Result<Arc<ProcessObject>> {
    Ok(session(&thread.process).find(id).ok_or(Status::INVALID_CID)?)
}

pub(super) fn open(thread: &mut Thread, access: u32, inherit: bool, id: u32) -> Result<Handle> {
    thread.process.handles().insert_with(find(thread, id)?, access, inherit)
}

fn get_session_id(thread: &mut Thread, id: u32, session: Ptr<u32>) -> Result<Success> {
    find(thread, id)?;
    session.write(thread.memory(), CONSOLE_SESSION)?;
    Ok(Success)
}

fn get_exit_code(thread: &mut Thread, handle: Handle, code: Ptr<u32>) -> Result<Success> {
    let process = thread.object_with::<ProcessObject>(handle, access::QUERY_PROCESS)?;
    code.write_optional(thread.memory(), process.exit_code().unwrap_or(STILL_ACTIVE))?;
    Ok(Success)
}

pub(super) fn get_times(
    thread: &mut Thread,
    handle: Handle,
    creation: Ptr<FileTime>,
    exit: Ptr<FileTime>,
    kernel: Ptr<FileTime>,
    user: Ptr<FileTime>,
) -> Result<Success> {
    let times = thread.object::<ProcessObject>(handle)?.state.lock().times;
    times.report(thread.memory(), thread.machine.world.clock.process_time(), [creation, exit, kernel, user])
}

fn get_priority_class(thread: &mut Thread, handle: Handle) -> Result<u32> {
    Ok(thread.object::<ProcessObject>(handle)?.state.lock().priority_class.unwrap_or(NORMAL_PRIORITY_CLASS))
}

fn set_priority_class(thread: &mut Thread, handle: Handle, class: u32) -> Result<Success> {
    const CLASSES: u32 = 0xc1e0;
    const BACKGROUND_MODES: u32 = 0x30_0000;
    if !class.is_power_of_two() || class & (CLASSES | BACKGROUND_MODES) == 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let process = thread.object::<ProcessObject>(handle)?;
    if class & CLASSES != 0 {
        process.state.lock().priority_class = Some(class);
    }
    Ok(Success)
}

fn set_priority_boost(thread: &mut Thread, handle: Handle, _disable: bool) -> Result<Success> {
    thread.object::<ProcessObject>(handle).map(|_| Success)
}

fn get_affinity_mask(thread: &mut Thread, handle: Handle, own: Ptr<Word>, system: Ptr<Word>) -> Result<Success> {
    let (chosen, all) = (thread.object::<ProcessObject>(handle)?.state.lock().affinity, affinity_mask(thread));
    own.write_optional(thread.memory(), Word(chosen.unwrap_or(all)))?;
    system.write_optional(thread.memory(), Word(all))?;
    Ok(Success)
}

fn set_affinity_mask(thread: &mut Thread, handle: Handle, mask: Word) -> Result<Success> {
    if mask.0 == 0 || mask.0 & !affinity_mask(thread) != 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    thread.object::<ProcessObject>(handle)?.state.lock().affinity = Some(mask.0);
    Ok(Success)
}

fn is_wow64(thread: &mut Thread, handle: Handle, result: Ptr<u32>) -> Result<Success> {
    result.write(thread.memory(), thread.object::<ProcessObject>(handle)?.width.pick(1, 0))?;
    Ok(Success)
}

fn is_wow64_2(thread: &mut Thread, handle: Handle, own: Ptr<u16>, native: Ptr<u16>) -> Result<Success> {
    const MACHINE_I386: u16 = 0x14c;
    const MACHINE_AMD64: u16 = 0x8664;
    own.write(thread.memory(), thread.object::<ProcessObject>(handle)?.width.pick(MACHINE_I386, 0))?;
    native.write_optional(thread.memory(), MACHINE_AMD64)?;
    Ok(Success)
}
