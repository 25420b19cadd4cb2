//! Job objects: groups of processes that can be counted, watched and ended together.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::guest_struct;
use crate::memory::{Ptr, Value, Word};
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::io::{self, Packet, Port};
use crate::windows::object::{self, Handle, Object, SecurityAttributes, Signal, open_named};
use crate::windows::thread::ProcessObject;
use crate::windows::{Process, Thread};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    CreateJobObjectA / CreateJobObjectW = create_job;
    OpenJobObjectA / OpenJobObjectW = open_named<OpenJob>;
    AssignProcessToJobObject = assign_process;
    IsProcessInJob = is_process_in_job;
    TerminateJobObject = terminate_job;
    SetInformationJobObject = set_information, partial("time and scheduling are not limited, and the job's memory limit binds each process alone");
    QueryInformationJobObject = query_information, partial("times and I/O are not accounted");
};

const LIMIT_ACTIVE_PROCESS: u32 = 0x8;
const LIMIT_PROCESS_MEMORY: u32 = 0x100;
const LIMIT_JOB_MEMORY: u32 = 0x200;
const LIMIT_BREAKAWAY_OK: u32 = 0x800;
const LIMIT_SILENT_BREAKAWAY_OK: u32 = 0x1000;
const LIMIT_KILL_ON_JOB_CLOSE: u32 = 0x2000;

const MESSAGE_ACTIVE_PROCESS_ZERO: u64 = 4;
const MESSAGE_NEW_PROCESS: u64 = 6;
const MESSAGE_EXIT_PROCESS: u64 = 7;
const MESSAGE_ABNORMAL_EXIT_PROCESS: u64 = 8;

const CLASS_ACCOUNTING: u32 = 1;
const CLASS_BASIC_LIMITS: u32 = 2;
const CLASS_PROCESS_IDS: u32 = 3;
const CLASS_UI_RESTRICTIONS: u32 = 4;
const CLASS_COMPLETION_PORT: u32 = 7;
const CLASS_ACCOUNTING_AND_IO: u32 = 8;
const CLASS_EXTENDED_LIMITS: u32 = 9;

guest_struct! {
    struct BasicLimits {
        times: [i64; 2],
        flags: u32,
        working_set: [Word; 2],
        active_processes: u32,
        affinity: Word,
        priority_class: u32,
        scheduling_class: u32,
    }

    struct ExtendedLimits {
        basic: BasicLimits,
        io: [u64; 6],
        memory: [Word; 4],
    }

    struct Accounting {
        times: [i64; 4],
        page_faults: u32,
        total: u32,
        active: u32,
        terminated: u32,
    }

    struct AccountingAndIo {
        basic: Accounting,
        io: [u64; 6],
    }

    struct PortAssociation {
        key: Word,
        port: Handle,
    }
}

#[derive(Default)]
struct State {
    members: Vec<Arc<ProcessObject>>,
    total: u32,
    limits: ExtendedLimits,
    ui_restrictions: u32,
    port: Option<(Arc<Port>, u64)>,
}

impl State {
    fn has(&self, limits: u32) -> bool {
        self.limits.basic.flags & limits != 0
    }

    fn contains(&self, process_id: u32) -> bool {
        self.members.iter().any(|member| member.id == process_id)
    }

    fn check_room(&self) -> Result<()> {
        let full = self.has(LIMIT_ACTIVE_PROCESS) && self.members.len() >= self.limits.basic.active_processes as usize;
        if full { Err(Error::NOT_ENOUGH_QUOTA.into()) } else { Ok(()) }
    }

    fn limit_memory(&self, member: &ProcessObject) {
        let limits = [LIMIT_PROCESS_MEMORY, LIMIT_JOB_MEMORY].into_iter().zip(self.limits.memory);
        let limit = limits.filter(|&(flag, _)| self.has(flag)).map(|(_, bytes)| bytes.0).min();
        if let (Some(limit), Ok(process)) = (limit, member.running()) {
            process.machine.memory.set_own_limit(limit);
        }
    }

    fn post(&self, message: u64, process_id: u32) {
        if let Some((port, key)) = &self.port {
            port.post(Packet { key: *key, context: process_id.into(), status: Status::SUCCESS, count: message });
        }
    }
}

pub struct Job {
    state: Mutex<State>,
    /// Set when it is terminated.
    signal: Signal,
}

/// What handles refer to. A job lives on without them for as long as it has members.
struct OpenJob(Arc<Job>);

/// The jobs of a run that have handles or members.
#[derive(Default)]
struct Jobs(Mutex<Vec<Arc<Job>>>);

fn jobs_of(process: &Process, process_id: u32) -> Vec<Arc<Job>> {
    let jobs = object::session(process).state::<Jobs>();
    let mut jobs = jobs.0.lock();
    jobs.retain(|job| Arc::strong_count(job) > 1);
    jobs.iter().filter(|job| job.state.lock().contains(process_id)).cloned().collect()
}

impl Object for OpenJob {
    fn type_name(&self) -> &'static str {
        "Job"
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.0.signal)
    }
}

impl Drop for OpenJob {
    fn drop(&mut self) {
        if self.0.state.lock().has(LIMIT_KILL_ON_JOB_CLOSE) {
            self.0.terminate(0);
        }
    }
}

impl Job {
    pub fn add(self: &Arc<Self>, process: &Arc<ProcessObject>) {
        let (mut state, job, id) = (self.state.lock(), self.clone(), process.id);
        if !state.contains(id) {
            state.post(MESSAGE_NEW_PROCESS, id);
            state.limit_memory(process);
            state.total += 1;
            state.members.push(process.clone());
            drop(state);
            process.on_exit(move |exit_code| job.remove(id, Status(exit_code)));
        }
    }

    fn remove(&self, process_id: u32, exit_code: Status) {
        let (mut state, crashed) = (self.state.lock(), exit_code.is_error() && exit_code.name().is_some());
        state.members.retain(|member| member.id != process_id);
        state.post(if crashed { MESSAGE_ABNORMAL_EXIT_PROCESS } else { MESSAGE_EXIT_PROCESS }, process_id);
        if state.members.is_empty() {
            state.post(MESSAGE_ACTIVE_PROCESS_ZERO, 0);
        }
    }

    fn terminate(&self, exit_code: u32) {
        let members = self.state.lock().members.clone();
        members.iter().for_each(|member| _ = member.terminate(exit_code));
        self.signal.set();
    }
}

/// The jobs that a new child belongs to: those of its parent that it does not break away from, and those listed.
pub fn for_child(parent: &Process, listed: &[Handle], break_away: bool) -> Result<Vec<Arc<Job>>> {
    let mut jobs = jobs_of(parent, parent.id);
    jobs.retain(|job| {
        !job.state.lock().has(LIMIT_SILENT_BREAKAWAY_OK | if break_away { LIMIT_BREAKAWAY_OK } else { 0 })
    });
    if break_away && !jobs.is_empty() {
        return Err(Error::ACCESS_DENIED.into());
    }
    for &handle in listed {
        jobs.push(io::object::<OpenJob>(parent, handle)?.0.clone());
    }
    jobs.iter().try_for_each(|job| job.state.lock().check_room())?;
    Ok(jobs)
}

/// A null handle is the caller's innermost job.
fn job(thread: &Thread, handle: Handle) -> Result<Arc<Job>> {
    match handle {
        Handle::NULL => Ok(jobs_of(&thread.process, thread.process.id).pop().ok_or(Error::ACCESS_DENIED)?),
        _ => Ok(thread.object::<OpenJob>(handle)?.0.clone()),
    }
}

fn create_job<C: Char>(thread: &mut Thread, security: Ptr<SecurityAttributes>, name: Str<C>) -> Result<Handle> {
    let jobs = object::session(&thread.process).state::<Jobs>();
    object::create_named(thread, security, name, || {
        let job = Arc::new(Job { state: Mutex::default(), signal: Signal::event(true, false) });
        jobs.0.lock().push(job.clone());
        Ok(OpenJob(job))
    })
}

fn assign_process(thread: &mut Thread, handle: Handle, process: Handle) -> Result<Success> {
    let (job, process) = (thread.object::<OpenJob>(handle)?, thread.object::<ProcessObject>(process)?);
    job.0.state.lock().check_room()?;
    job.0.add(&process);
    Ok(Success)
}

fn is_process_in_job(thread: &mut Thread, process: Handle, handle: Handle, answer: Ptr<u32>) -> Result<Success> {
    let id = thread.object::<ProcessObject>(process)?.id;
    let inside = match handle {
        Handle::NULL => !jobs_of(&thread.process, id).is_empty(),
        _ => job(thread, handle)?.state.lock().contains(id),
    };
    answer.write(thread.memory(), inside.into())?;
    Ok(Success)
}

fn terminate_job(thread: &mut Thread, handle: Handle, exit_code: u32) -> Result<Success> {
    thread.object::<OpenJob>(handle)?.0.terminate(exit_code);
    thread.machine.check_running()?;
    Ok(Success)
}

/// The caller's buffer as a structure that it must fit exactly.
fn exactly<T: Value>(thread: &Thread, buffer: Ptr, length: u32) -> Result<Ptr<T>> {
    if u64::from(length) == T::size(thread.width()) { Ok(buffer.cast()) } else { Err(Error::BAD_LENGTH.into()) }
}

fn set_information(thread: &mut Thread, handle: Handle, class: u32, buffer: Ptr, length: u32) -> Result<Success> {
    let (job, memory) = (thread.object::<OpenJob>(handle)?, thread.memory());
    let mut state = job.0.state.lock();
    match class {
        CLASS_BASIC_LIMITS => state.limits.basic = exactly(thread, buffer, length)?.read(memory)?,
        CLASS_EXTENDED_LIMITS => state.limits = exactly(thread, buffer, length)?.read(memory)?,
        CLASS_UI_RESTRICTIONS => state.ui_restrictions = exactly(thread, buffer, length)?.read(memory)?,
        CLASS_COMPLETION_PORT => {
            let PortAssociation { key, port } = exactly(thread, buffer, length)?.read(memory)?;
            state.port = (port != Handle::NULL)
                .then(|| Port::from_handle(&thread.process, port))
                .transpose()?
                .map(|it| (it, key.0));
            state.members.iter().for_each(|member| state.post(MESSAGE_NEW_PROCESS, member.id));
        }
        _ => return Err(Error::INVALID_PARAMETER.into()),
    }
    state.members.iter().for_each(|member| state.limit_memory(member));
    Ok(Success)
}

fn query_information(
    thread: &mut Thread,
    handle: Handle,
    class: u32,
    buffer: Ptr,
    length: u32,
    used: Ptr<u32>,
) -> Result<Success> {
    let (job, memory) = (job(thread, handle)?, thread.memory());
    let state = job.state.lock();
    let basic = Accounting { total: state.total, active: state.members.len() as u32, ..Default::default() };
    match class {
        CLASS_ACCOUNTING => exactly(thread, buffer, length)?.write(memory, basic)?,
        CLASS_ACCOUNTING_AND_IO => {
            exactly(thread, buffer, length)?.write(memory, AccountingAndIo { basic, io: [0; 6] })?
        }
        CLASS_BASIC_LIMITS => exactly(thread, buffer, length)?.write(memory, state.limits.basic.clone())?,
        CLASS_EXTENDED_LIMITS => exactly(thread, buffer, length)?.write(memory, state.limits.clone())?,
        CLASS_UI_RESTRICTIONS => exactly(thread, buffer, length)?.write(memory, state.ui_restrictions)?,
        CLASS_PROCESS_IDS => return list_members(thread, &state.members, buffer.cast(), length, used),
        _ => return Err(Error::INVALID_PARAMETER.into()),
    }
    used.write_optional(memory, length)?;
    Ok(Success)
}

/// The number of members and the number listed, then their ids.
fn list_members(
    thread: &Thread,
    members: &[Arc<ProcessObject>],
    counts: Ptr<[u32; 2]>,
    length: u32,
    used: Ptr<u32>,
) -> Result<Success> {
    let (memory, width, header) = (thread.memory(), thread.width(), size_of::<[u32; 2]>() as u64);
    let room = u64::from(length).checked_sub(header).ok_or(Error::BAD_LENGTH)? / width.bytes();
    let listed = room.min(members.len() as u64);
    counts.write(memory, [members.len() as u32, listed as u32])?;
    for (index, member) in (0..listed).zip(members) {
        counts.byte_add(header).cast().at(index, width).write(memory, Word(member.id.into()))?;
    }
    used.write_optional(memory, (header + listed * width.bytes()) as u32)?;
    if listed == members.len() as u64 { Ok(Success) } else { Err(Error::MORE_DATA.into()) }
}
