//! Starting a process: load the program, give it a heap and a main thread, initialize its modules, and enter it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::built_in::{CALLBACK_RETURN_RVA, Windows};
use super::notifications::{self, Occasion};
use super::{builtin_export, builtin_range, image_writer, loader, lock_loader, search_path};
use crate::image::Pe;
use crate::image::pe::ResourceId;
use crate::loader::ImageFile;
use crate::loader::pe::layout::Peb;
use crate::loader::pe::{self, Loader, Parameters, ThreadEnvironment, pe_of_module};
use crate::machine::{Event, GuestThread, Launch, LoadError, Missing, Stop, World};
use crate::memory::{Ptr, Width, Word};
use crate::windows::api::{Failure, Result, Task};
use crate::windows::codes::Status;
use crate::windows::environment::{self, Variables};
use crate::windows::io::{self, path};
use crate::windows::thread::ThreadObject;
use crate::windows::{Process, Thread, heap, object, shell, sync, text, thread};

/// What `CreateProcess` passes on.
pub struct Start {
    pub program: PathBuf,
    pub command_line: Vec<u16>,
    pub environment: Variables,
    /// As the guest spells it.
    pub current_directory: String,
    pub runtime_data: Vec<u8>,
    pub suspended: bool,
}

/// Runs the first process, with its main thread on the calling host thread, until it ends.
pub fn start(world: &Arc<World>, launch: &Launch) -> Stop {
    let prepare = |process: &Arc<Process>| io::set_up(process, io::Inheritance::from_launch(launch));
    match create(world, object::FIRST_PROCESS_ID, &Start::from_launch(launch), prepare) {
        Ok((process, main, ThreadEnvironment { teb, cpu, .. })) => {
            let stop = run(GuestThread::new(&process.machine, main.id, cpu), process.clone(), teb);
            if matches!(stop, Stop::Signaled(signal) if i32::from(signal) == libc::SIGINT) {
                crate::windows::child::wait_for_interrupted(world);
            }
            stop
        }
        Err(stop) => stop,
    }
}

/// Starts a process on a new host thread. `prepare` gives it its handles before any of its code runs.
pub fn start_child(
    parent: &Process,
    start: &Start,
    prepare: impl FnOnce(&Arc<Process>) -> Result<()>,
) -> Result<(Arc<Process>, Arc<ThreadObject>), Stop> {
    let world = &parent.machine.world;
    world.check_processes(|| 1 + world.machines().iter().filter(|machine| machine.check_running().is_ok()).count())?;
    let adopt = |process: &Arc<Process>| {
        object::adopt_child(parent, process);
        prepare(process)
    };
    let (process, main, ThreadEnvironment { teb, cpu, .. }) =
        create(world, object::session(parent).next_id(), start, adopt)?;
    if start.suspended {
        main.suspend().map_err(|status| Stop::Host(format!("cannot suspend a new thread: {status:?}")))?;
    }
    let child = process.clone();
    GuestThread::spawn(&process.machine, main.id, cpu, move |guest| drop(run(guest, child, teb)))
        .map_err(|error| Stop::Host(format!("cannot start a thread: {error}")))?;
    Ok((process, main))
}

/// Loads a program or a DLL as far as that goes without running it. Returns what is missing too.
pub fn survey(world: &Arc<World>, launch: &Launch, file: &ImageFile) -> Result<(Loader, Vec<Missing>), Stop> {
    pe::survey(world, &Windows, file, &Start::from_launch(launch).parameters())
}

impl Start {
    fn from_launch(launch: &Launch) -> Self {
        let rest = launch.arguments.iter().skip(1).map(|argument| path::from_host(argument));
        let arguments: Vec<_> = [path::to_windows(&launch.program)].into_iter().chain(rest).collect();
        Self {
            program: launch.program.clone(),
            command_line: path::to_units(&environment::join_arguments(arguments.iter().map(String::as_str))),
            environment: Variables::from_launch(launch),
            current_directory: path::to_windows(&launch.current_folder),
            runtime_data: Vec::new(),
            suspended: false,
        }
    }

    fn parameters(&self) -> Parameters {
        let variable = path::from_units(self.environment.get(&text::wide("PATH")).unwrap_or_default());
        Parameters {
            command_line: self.command_line.clone(),
            environment: self.environment.to_block(),
            runtime_data: self.runtime_data.clone(),
            search: search_path::standard(&self.program, &self.current_directory, &variable),
        }
    }
}

/// A file of the guest's view, or the built-in command interpreter.
pub fn open_program(world: &World, program: &Path) -> Result<ImageFile, LoadError> {
    if !shell::is_at(program) {
        return ImageFile::open(&world.files, program);
    }
    let file = io::in_memory(shell::FILE_NAME, &image_writer::empty_program(Width::Bits64));
    ImageFile::read(program, file.map_err(|error| LoadError::Unreadable { path: program.into(), error })?)
}

fn create(
    world: &Arc<World>,
    id: u32,
    start: &Start,
    prepare: impl FnOnce(&Arc<Process>) -> Result<()>,
) -> Result<(Arc<Process>, Arc<ThreadObject>, ThreadEnvironment), Stop> {
    let file = open_program(world, &start.program)?;
    let process = adopt(pe::load(world, &Windows, &file, &start.parameters())?, id);
    prepare(&process).and_then(|()| create_heap(&process)).map_err(|failure| match failure {
        Failure::Stop(stop) => stop,
        other => Stop::Host(format!("cannot set the process up: {other:?}")),
    })?;
    let main = thread::main_thread(&process);
    let environment = loader(&process).create_main_thread(id, main.id)?;
    Ok((process, main, environment))
}

/// Makes the process that owns a loader.
fn adopt(loader: Loader, id: u32) -> Arc<Process> {
    let process = Process::new(loader.machine().clone(), id, loader.peb().address());
    if asks_for_utf8(pe_of_module(loader.program())) {
        text::use_utf8(&process);
    }
    process.state_or(|| Mutex::new(loader));
    process.set_callback_return(builtin_range(&process, "ntdll").unwrap_or_default().start + CALLBACK_RETURN_RVA);
    process
}

/// Whether the manifest has `<activeCodePage>UTF-8</activeCodePage>`.
fn asks_for_utf8(program: &Pe) -> bool {
    const MANIFEST: ResourceId = ResourceId::Number(24);
    let manifest = String::from_utf8_lossy(program.resource(&MANIFEST, &ResourceId::Number(1), 0).unwrap_or_default());
    let mut elements = manifest.split('<').filter_map(|element| element.split_once('>'));
    elements.any(|(tag, text)| tag.contains("activeCodePage") && text.trim().eq_ignore_ascii_case("UTF-8"))
}

fn create_heap(process: &Process) -> Result<()> {
    let (machine, address) = (&process.machine, heap::process_heap(process)?);
    Peb::process_heap(Ptr::new(process.peb), machine.width()).write(&machine.memory, Word(address))?;
    machine.emit(|| Event::HeapCreated { address });
    sync::create_peb_locks(process)
}

fn run(guest: GuestThread, process: Arc<Process>, teb: u64) -> Stop {
    thread::run_main(Thread::new(guest, process, teb), main_thread)
}

async fn main_thread(task: &mut Task) -> Result<()> {
    let program = loader(&task.process).program().clone();
    if !initialize_modules(task).await? {
        return Err(thread::terminate_process(task, Status::DLL_INIT_FAILED.0));
    }
    if shell::is_at(&program.path) {
        let code = shell::run(task)?;
        return thread::exit_process(task, code).await;
    }
    // A DLL that was loaded by itself has nothing more to do.
    let exit = pe_of_module(&program).is_dll().then(|| builtin_export(&task.process, "kernel32", "ExitProcess"));
    let (address, argument) = match exit.flatten() {
        Some(exit) => (exit, 0),
        None => (program.entry.unwrap_or(program.base), task.process.peb),
    };
    task.machine.emit(|| Event::EntryPoint { module: program, address });
    let code = task.call(address, &[argument]).await?;
    thread::exit_thread(task, code as u32).await
}

/// The system's own DLLs first, then what the program depends on, and last the program's TLS callbacks.
async fn initialize_modules(task: &mut Task) -> Result<bool> {
    let _lock = lock_loader(task)?;
    let system = ["ntdll", "kernelbase", "kernel32"].map(|dll| builtin_range(&task.process, dll));
    let program = loader(&task.process).program().base;
    for base in system.into_iter().flatten().map(|range| range.start).chain([program]) {
        if !notifications::attach(task, base, Occasion::Static).await? {
            return Ok(false);
        }
    }
    Ok(true)
}
