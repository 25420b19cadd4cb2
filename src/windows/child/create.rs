//! `CreateProcess`: what a child gets from its parent.

use std::sync::Arc;

use super::attributes::{self, AttributeList, HANDLE_LIST, JOB_LIST};
use super::{control_event, job, program};
use crate::guest_struct;
use crate::machine::Stop;
use crate::memory::Ptr;
use crate::windows::api::{Char, Failure, Family, KERNEL32, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::environment::{self, StartupInfo, Variables};
use crate::windows::io::{self, Inheritance, path};
use crate::windows::library::{self, Start};
use crate::windows::object::{Handle, SecurityAttributes};
use crate::windows::{Process, Thread, shell, thread};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    CreateProcessA / CreateProcessW = create_process, partial("no debugging");
};

const ADVAPI32: &[&str] = &["advapi32", "kernel32"];

pub const ADVAPI: Family = exports! { stdcall in ADVAPI32:
    CreateProcessAsUserA / CreateProcessAsUserW = create_process_as_user, partial("as CreateProcess; there is one user");
};

const DEBUG_PROCESS: u32 = 0x1;
const DEBUG_ONLY_THIS_PROCESS: u32 = 0x2;
const CREATE_SUSPENDED: u32 = 0x4;
const DETACHED_PROCESS: u32 = 0x8;
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const CREATE_UNICODE_ENVIRONMENT: u32 = 0x400;
const EXTENDED_STARTUPINFO_PRESENT: u32 = 0x8_0000;
const CREATE_BREAKAWAY_FROM_JOB: u32 = 0x100_0000;
const STARTF_USESTDHANDLES: u32 = 0x100;
const HANDLE_FLAG_INHERIT: u32 = 0x1;
const LONGEST_COMMAND_LINE: usize = 32766;

/// What to start. Whatever is `None` is as in the parent.
#[derive(Default)]
pub struct Spawn {
    /// Otherwise the program is the start of the command line.
    pub application: Option<String>,
    pub command_line: Vec<u16>,
    pub environment: Option<Variables>,
    pub current_directory: Option<String>,
    pub inherit_handles: bool,
    /// Limits `inherit_handles`.
    pub only_handles: Option<Vec<Handle>>,
    /// For the window fields and the standard handles.
    pub startup: Option<StartupInfo>,
    pub jobs: Vec<Handle>,
    /// For the child's C runtime: `lpReserved2`.
    pub runtime_data: Vec<u8>,
    /// `CREATE_*`.
    pub flags: u32,
}

guest_struct! {
    /// `PROCESS_INFORMATION`.
    pub struct Spawned {
        pub process: Handle,
        pub thread: Handle,
        pub process_id: u32,
        pub thread_id: u32,
    }

    struct ExtendedStartupInfo {
        plain: StartupInfo,
        attributes: Ptr<AttributeList>,
    }
}

impl Spawn {
    /// Without handles of its own, a child gets copies of its parent's, whether or not those can be inherited.
    fn give_handles(&self, parent: &Process, child: &Process) -> Result<[Handle; 3]> {
        if self.inherit_handles {
            child.handles().inherit_from(parent.handles(), self.only_handles.as_deref());
        }
        if let Some(startup) = self.startup.as_ref().filter(|startup| startup.flags & STARTF_USESTDHANDLES != 0) {
            return Ok(startup.standard_handles);
        }
        let mut handles = [Handle::NULL; 3];
        for (index, slot) in handles.iter_mut().enumerate().filter(|_| self.flags & DETACHED_PROCESS == 0) {
            let handle = io::standard_handle(parent, index)?;
            if let Ok(file) = io::file(parent, handle) {
                let inherited = io::file(child, handle).is_ok_and(|its| Arc::ptr_eq(&file, &its));
                *slot = if inherited { handle } else { child.handles().insert(file, true)? };
            }
        }
        Ok(handles)
    }
}

pub fn spawn(thread: &mut Thread, mut spawn: Spawn) -> Result<Spawned> {
    let parent = &thread.process.clone();
    if spawn.flags & (DEBUG_PROCESS | DEBUG_ONLY_THIS_PROCESS) != 0 {
        return Err(Failure::unsupported("debugging a child process"));
    }
    if spawn.command_line.len() > LONGEST_COMMAND_LINE {
        return Err(Error::FILENAME_EXCED_RANGE.into());
    }
    let current_directory = match &spawn.current_directory {
        Some(name) => io::check_directory(parent, name).map_err(|_| Error::DIRECTORY)?,
        None => io::current_directory(parent),
    };
    let line = path::from_units(&spawn.command_line);
    let (program, is_script) = program::find(thread, spawn.application.as_deref(), &line)?;
    if is_script {
        spawn.command_line = path::to_units(&format!("{} /s /c \"{line}\"", shell::path()));
    }
    let start = Start {
        program,
        command_line: std::mem::take(&mut spawn.command_line),
        environment: spawn.environment.take().map_or_else(|| environment::variables(parent), Ok)?,
        current_directory: current_directory.clone(),
        runtime_data: std::mem::take(&mut spawn.runtime_data),
        suspended: spawn.flags & CREATE_SUSPENDED != 0,
    };
    let jobs = job::for_child(parent, &spawn.jobs, spawn.flags & CREATE_BREAKAWAY_FROM_JOB != 0)?;
    let prepare = |child: &Arc<Process>| {
        let standard_handles = spawn.give_handles(parent, child)?;
        io::set_up(child, Inheritance::from_parent(parent, current_directory, standard_handles))?;
        let object = thread::process_object(child);
        object.set_parent(parent.id);
        let machine = child.machine.clone();
        object.on_exit(move |_| {
            // These are the emulator's failures, which no exit code would explain.
            let outcome = machine.check_running().map_err(|stop| stop.after_refusal(machine.memory.limit_reached()));
            if let Err(stop @ (Stop::Unsupported(_) | Stop::Host(_) | Stop::Limit(_))) = outcome {
                machine.world.stop(stop);
            }
        });
        spawn.startup.take().into_iter().for_each(|startup| environment::set_startup_info(child, startup));
        control_event::adopt(parent, child, spawn.flags & CREATE_NEW_PROCESS_GROUP != 0);
        jobs.iter().for_each(|job| job.add(&object));
        Ok(())
    };
    let (child, main) = library::start_child(parent, &start, prepare).map_err(|stop| refusal(thread, stop))?;
    Ok(Spawned {
        process_id: child.id,
        thread_id: main.id,
        process: parent.handles().insert(thread::process_object(&child), false)?,
        thread: parent.handles().insert(main, false)?,
    })
}

/// What the parent is told when its child cannot start. Where Windows would show a box, it goes to standard error.
fn refusal(thread: &mut Thread, stop: Stop) -> Failure {
    const NOT_FOUND: u8 = 127;
    const STANDARD_ERROR: usize = 2;
    match stop {
        Stop::Load(_) if stop.exit_status() == NOT_FOUND => {
            let errors =
                io::standard_handle(&thread.process, STANDARD_ERROR).and_then(|it| io::file(&thread.process, it));
            // The parent learns of the failure whether or not there is anywhere to write to.
            let _ = errors.and_then(|errors| errors.write(thread, format!("premain: {stop}\n").as_bytes()));
            Error::MOD_NOT_FOUND.into()
        }
        Stop::Load(_) => Error::BAD_EXE_FORMAT.into(),
        Stop::Host(_) => Status::NO_MEMORY.into(),
        stop => stop.into(),
    }
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn create_process<C: Char>(
    thread: &mut Thread,
    application: Str<C>,
    command_line: Str<C>,
    process_security: Ptr<SecurityAttributes>,
    thread_security: Ptr<SecurityAttributes>,
    inherit_handles: bool,
    flags: u32,
    block: Ptr,
    current_directory: Str<C>,
    startup: Ptr<StartupInfo>,
    out: Ptr<Spawned>,
) -> Result<Success> {
    let (memory, process) = (thread.memory(), &thread.process);
    let name = |name: Str<C>| (!name.is_null()).then(|| io::read_name(thread, name)).transpose();
    let application = name(application)?;
    let quoted = || application.as_ref().map(|name| path::to_units(&format!("\"{name}\"")));
    let list = match flags & EXTENDED_STARTUPINFO_PRESENT {
        0 => Ptr::NULL,
        _ => startup.cast::<ExtendedStartupInfo>().read(memory)?.attributes,
    };
    let startup = startup.read(memory)?;
    let runtime_size = if startup.runtime_data.is_null() { 0 } else { startup.runtime_data_size };
    let request = Spawn {
        command_line: command_line
            .optional(thread)?
            .filter(|it| !it.is_empty())
            .or_else(quoted)
            .ok_or(Error::INVALID_PARAMETER)?,
        application,
        environment: match flags & CREATE_UNICODE_ENVIRONMENT {
            _ if block.is_null() => None,
            0 => Some(Variables::read::<u8>(process, block)?),
            _ => Some(Variables::read::<u16>(process, block.cast())?),
        },
        current_directory: name(current_directory)?,
        inherit_handles,
        only_handles: attributes::handles(memory, list, HANDLE_LIST)?,
        jobs: attributes::handles(memory, list, JOB_LIST)?.unwrap_or_default(),
        runtime_data: memory.read_vec(startup.runtime_data.address(), runtime_size.into())?,
        startup: Some(startup),
        flags,
    };
    let inheritable =
        |&handle: &Handle| process.handles().flags(handle).is_ok_and(|flags| flags & HANDLE_FLAG_INHERIT != 0);
    if request.only_handles.as_ref().is_some_and(|listed| !inherit_handles || !listed.iter().all(inheritable)) {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let spawned = spawn(thread, request)?;
    let (memory, process) = (thread.memory(), &thread.process);
    for (handle, security) in [(spawned.process, process_security), (spawned.thread, thread_security)] {
        process.handles().set_flags(handle, HANDLE_FLAG_INHERIT, security.inherits(memory)?.into())?;
    }
    out.write(memory, spawned)?;
    Ok(Success)
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn create_process_as_user<C: Char>(
    thread: &mut Thread,
    _token: Handle,
    application: Str<C>,
    line: Str<C>,
    for_process: Ptr<SecurityAttributes>,
    for_thread: Ptr<SecurityAttributes>,
    inherit: bool,
    flags: u32,
    block: Ptr,
    directory: Str<C>,
    startup: Ptr<StartupInfo>,
    out: Ptr<Spawned>,
) -> Result<Success> {
    create_process(thread, application, line, for_process, for_thread, inherit, flags, block, directory, startup, out)
}
