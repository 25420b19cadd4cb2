//! What a process starts with: its standard handles and current directory, and what it shares with its relatives.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;
use zerocopy::IntoBytes;

use super::add_handle;
use super::console::{Console, Side};
use super::create::open;
use super::disk::{Volume, status};
use super::file::{Device, File};
use super::flags::*;
use super::path::{self, BadPath, Target};
use super::pipe::Names;
use super::request::Operation;
use super::socket::Network;
use super::stream::Stream;
use crate::fs::FileType;
use crate::loader::pe::layout::{Peb, ProcessParameters, UnicodeString};
use crate::machine::Launch;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Result, Str};
use crate::windows::codes::{Error, Status};
use crate::windows::object::Handle;
use crate::windows::{Process, Thread, child, heap, text, thread};

/// The longest path that Windows takes, in UTF-16 units.
const LONGEST_PATH: usize = 32767;

/// One for all the processes of a run.
pub struct Shared {
    pub volume: Arc<Volume>,
    pub pipes: Arc<Names>,
    pub network: Arc<Network>,
    pub console: Arc<Console>,
    /// What each thread is waiting for, by its id.
    pub blocked: Arc<Mutex<FxHashMap<u32, Arc<Operation>>>>,
}

pub(super) struct Context {
    pub shared: Arc<Shared>,
    /// Only a root ends with a separator.
    current_directory: RwLock<String>,
    /// The A functions take and give names in the OEM code page.
    pub oem_names: AtomicBool,
}

/// What a process gets from whoever starts it.
pub struct Inheritance {
    current_directory: String,
    source: Source,
}

enum Source {
    Host([Option<Arc<OwnedFd>>; 3]),
    Parent(Arc<Shared>, [Handle; 3]),
}

impl Inheritance {
    pub fn from_launch(launch: &Launch) -> Self {
        Self { current_directory: path::to_windows(&launch.current_folder), source: Source::Host(launch.stdio.clone()) }
    }

    /// The handles are the child's.
    pub fn from_parent(parent: &Process, current_directory: String, standard_handles: [Handle; 3]) -> Self {
        Self { current_directory, source: Source::Parent(context(parent).shared.clone(), standard_handles) }
    }
}

impl Context {
    fn new(process: &Process, stdio: &[Option<Arc<OwnedFd>>; 3]) -> Self {
        let volume = Volume::new(process.machine.world.files.clone());
        Self::sharing(Arc::new(Shared {
            volume,
            pipes: Arc::default(),
            network: Arc::default(),
            console: Arc::new(Console::new(stdio)),
            blocked: Arc::default(),
        }))
    }

    fn sharing(shared: Arc<Shared>) -> Self {
        Self { shared, current_directory: RwLock::new(path::VIEW_ROOT.into()), oem_names: false.into() }
    }
}

pub(super) fn context(process: &Process) -> &Context {
    process.state_or(|| Context::new(process, &Default::default()))
}

pub fn shared(process: &Process) -> &Shared {
    &context(process).shared
}

/// Fills in the process parameters. It must come before any other use of this module.
pub fn set_up(process: &Arc<Process>, inheritance: Inheritance) -> Result<()> {
    match inheritance.source {
        Source::Host(stdio) => {
            let console = process.state_or(|| Context::new(process, &stdio)).shared.console.clone();
            thread::process_object(process).on_exit(move |_| console.restore());
            child::listen_for_host_signals(process);
            for (index, fd) in stdio.into_iter().enumerate() {
                let Some(fd) = fd else { continue };
                set_standard_handle(process, index, add_handle(process, adopt(process, fd, index)?, true)?)?;
            }
        }
        Source::Parent(shared, handles) => {
            process.state_or(|| Context::sharing(shared));
            handles
                .into_iter()
                .enumerate()
                .try_for_each(|(index, handle)| set_standard_handle(process, index, handle))?;
        }
    }
    let (memory, has_console) = (&*process.machine.memory, shared(process).console.has_terminal());
    ProcessParameters::console(parameters(process)?, memory.width()).write(memory, Word(has_console.into()))?;
    let folder = open_folder(process, &inheritance.current_directory).ok();
    enter(process, inheritance.current_directory, folder)
}

fn adopt(process: &Process, fd: Arc<OwnedFd>, index: usize) -> Result<File> {
    let stat = rustix::fs::fstat(&fd).map_err(status)?;
    let access = match rustix::fs::fcntl_getfl(&fd).map_err(status)? & OFlags::ACCMODE {
        OFlags::RDONLY => GENERIC_READ,
        OFlags::WRONLY => GENERIC_WRITE,
        _ => GENERIC_READ | GENERIC_WRITE,
    };
    let shared = shared(process);
    let device = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Device::Disk(shared.volume.adopt(fd, &stat)?),
        FileType::CharacterDevice if rustix::termios::isatty(&fd) => {
            Device::Console(shared.console.clone(), if index == 0 { Side::Input } else { Side::Output })
        }
        _ => Device::Stream(Stream::new(fd, &stat)),
    };
    Ok(File::new(device, &Open::existing(access, 0)))
}

pub(super) fn parameters(process: &Process) -> Result<Ptr<ProcessParameters>> {
    let memory = &process.machine.memory;
    Ok(Peb::process_parameters(Ptr::new(process.peb), memory.width()).read(memory)?)
}

fn standard_slot(process: &Process, index: usize) -> Result<Ptr<Handle>> {
    let width = process.machine.width();
    Ok(ProcessParameters::standard_handles(parameters(process)?, width).cast().at(index as u64, width))
}

/// `index` is 0 for input, 1 for output and 2 for errors.
pub fn standard_handle(process: &Process, index: usize) -> Result<Handle> {
    Ok(standard_slot(process, index)?.read(&process.machine.memory)?)
}

pub fn set_standard_handle(process: &Process, index: usize, handle: Handle) -> Result<()> {
    Ok(standard_slot(process, index)?.write(&process.machine.memory, handle)?)
}

pub fn current_directory(process: &Process) -> String {
    context(process).current_directory.read().clone()
}

fn open_folder(process: &Process, name: &str) -> Result<File> {
    let how = Open { share: FILE_SHARE_READ | FILE_SHARE_WRITE, ..Open::existing(FILE_EXECUTE, FILE_DIRECTORY_FILE) };
    match open(process, &target(process, name)?, &how)?.0 {
        file if file.disk().is_ok() => Ok(file),
        _ => Err(Status::NOT_A_DIRECTORY.into()),
    }
}

/// The full path of a folder that exists, as a current directory is spelled.
pub fn check_directory(process: &Process, name: &str) -> Result<String> {
    open_folder(process, name)?;
    let full = full_path(process, name)?;
    let trimmed = full.trim_end_matches('\\');
    Ok(if trimmed.ends_with(':') { &full } else { trimmed }.trim_start_matches(path::VERBATIM).into())
}

pub fn set_current_directory(thread: &Thread, name: &str) -> Result<()> {
    let process = &thread.process;
    enter(process, check_directory(process, name)?, Some(open_folder(process, name)?))
}

/// Programs that use the Nt functions read the current directory, and a handle to it, from their parameters.
fn enter(process: &Process, name: String, folder: Option<File>) -> Result<()> {
    let (memory, width, parameters) = (&*process.machine.memory, process.machine.width(), parameters(process)?);
    let mut current = context(process).current_directory.write();
    let units = path::to_units(&path::join(&name, ""));
    let size = u16::try_from(2 * (units.len() + 1)).map_err(|_| Status::NAME_TOO_LONG)?;
    let field = ProcessParameters::current_directory(parameters, width);
    let mut string = field.read(memory)?;
    if string.capacity < size {
        let capacity = size.saturating_mul(2).max(2 * MAX_PATH as u16);
        string = UnicodeString { length: 0, capacity, buffer: Ptr::new(heap::allocate(process, capacity.into())?) };
    }
    text::write_terminated(memory, string.buffer, &units)?;
    field.write(memory, UnicodeString { length: size - 2, ..string })?;
    let field = ProcessParameters::current_directory_handle(parameters, width).cast::<Handle>();
    let old = field.read(memory)?;
    field.write(memory, folder.map_or(Ok(Handle::NULL), |folder| add_handle(process, folder, false))?)?;
    // There is none at first, and the guest may have closed it.
    let _ = process.handles().close(old);
    *current = name;
    Ok(())
}

fn uses_oem<C: Char>(process: &Process) -> bool {
    !C::WIDE && context(process).oem_names.load(Relaxed)
}

/// The units that a [`text::Buffer`], which always uses the ANSI code page, turns into the right spelling of a name.
pub(super) fn name_units<C: Char>(process: &Process, name: &str) -> Vec<u16> {
    let units = path::to_units(name);
    if uses_oem::<C>(process) { text::to_wide(process, &text::oem_code_page(process).encode(&units)) } else { units }
}

/// A file name argument. A null pointer is an empty name.
pub fn read_name<C: Char>(thread: &Thread, name: Str<C>) -> Result<String> {
    let units = match name.is_null() {
        false if uses_oem::<C>(&thread.process) => {
            text::oem_code_page(&thread.process).decode(name.units(thread.memory())?.as_bytes())
        }
        _ => name.optional(thread)?.unwrap_or_default(),
    };
    if units.len() > LONGEST_PATH { Err(Status::NAME_TOO_LONG.into()) } else { Ok(path::from_units(&units)) }
}

pub fn full_path(process: &Process, name: &str) -> Result<String> {
    if name.trim_matches(' ').is_empty() {
        return Err(Error::INVALID_NAME.into());
    }
    Ok(path::absolute(name, &context(process).current_directory.read()))
}

impl From<BadPath> for Status {
    fn from(error: BadPath) -> Self {
        match error {
            BadPath::InvalidName => Self::OBJECT_NAME_INVALID,
            BadPath::NoSuchFolder => Self::OBJECT_PATH_NOT_FOUND,
            BadPath::NoSuchDevice => Self::OBJECT_NAME_NOT_FOUND,
            BadPath::Network => Self::BAD_NETWORK_PATH,
        }
    }
}

pub(super) fn target(process: &Process, name: &str) -> Result<Target, Status> {
    Ok(path::target(name, &context(process).current_directory.read())?)
}

/// The path in the view, in the host's letter case as far as it exists.
pub fn guest_path(process: &Process, name: &str) -> Result<PathBuf> {
    match target(process, name)? {
        Target::File { path, .. } => Ok(process.machine.world.files.match_case(&path)),
        _ => Err(Status::OBJECT_NAME_NOT_FOUND.into()),
    }
}
