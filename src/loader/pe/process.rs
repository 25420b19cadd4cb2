//! The process environment block, and the parameters that hang from it.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::arena::{Arena, map_system, taken_away};
use super::layout::{Peb, ProcessParameters, UnicodeString, WINDOWS_VERSION};
use super::lists::Lists;
use super::{Loader, SearchPath, System, pe_of_module};
use crate::loader::file::no_room;
use crate::machine::{Event, LoadError, Machine, Module};
use crate::memory::{MapError, Memory, PageFault, Ptr, Word, page_ceil};

const PLATFORM_NT: u32 = 2;
const INTERACTIVE_SESSION: u32 = 1;
/// The structure's pointers are addresses, not offsets.
const NORMALIZED: u32 = 1;

/// What a new process is told.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    pub command_line: Vec<u16>,
    /// Strings of the form `NAME=value`, each ended by a zero, and then one more zero.
    pub environment: Vec<u16>,
    /// How one C runtime hands its open files to the next.
    pub runtime_data: Vec<u8>,
    pub search: SearchPath,
}

pub(super) fn create_environment(
    machine: &Arc<Machine>,
    system: &'static dyn System,
    program: &Module,
    parameters: &Parameters,
) -> Result<Loader, LoadError> {
    let create = || {
        let (memory, mut arena) = (&machine.memory, Arena::default());
        let peb = Ptr::new(arena.allocate(memory, page_ceil(Peb::size(machine.width())))?);
        let lists = Lists::new(memory, &mut arena)?;
        let block = create_parameters(memory, &system.guest_path(program), parameters)?;
        fill_peb(memory, peb, program, &lists, block, system.processor_count(machine)).map_err(taken_away)?;
        machine.emit(|| Event::ProcessEnvironmentCreated {
            peb: peb.address(),
            loader_data: lists.data.address(),
            parameters: block.address(),
        });
        let (tls, stacks, libraries) = Default::default();
        Ok(Loader { machine: machine.clone(), system, peb, arena, lists, tls, stacks, libraries })
    };
    create().map_err(no_room(&program.path, "the process environment"))
}

fn fill_peb(
    memory: &Memory,
    peb: Ptr<Peb>,
    program: &Module,
    lists: &Lists,
    parameters: Ptr<ProcessParameters>,
    processor_count: u32,
) -> Result<(), PageFault> {
    let (width, pe, (major, minor, build)) = (memory.width(), pe_of_module(program), WINDOWS_VERSION);
    Peb::image_base(peb, width).write(memory, Word(program.base))?;
    Peb::loader_data(peb, width).write(memory, lists.data)?;
    Peb::process_parameters(peb, width).write(memory, parameters)?;
    Peb::processor_count(peb, width).write(memory, processor_count)?;
    Peb::major_version(peb, width).write(memory, major)?;
    Peb::minor_version(peb, width).write(memory, minor)?;
    Peb::build_number(peb, width).write(memory, build as u16)?;
    Peb::platform_id(peb, width).write(memory, PLATFORM_NT)?;
    Peb::subsystem(peb, width).write(memory, pe.subsystem.0.into())?;
    Peb::subsystem_major_version(peb, width).write(memory, pe.subsystem_version.0.into())?;
    Peb::subsystem_minor_version(peb, width).write(memory, pe.subsystem_version.1.into())?;
    Peb::session_id(peb, width).write(memory, INTERACTIVE_SESSION)
}

/// The structure, followed by what it points to. The current folder and the standard handles are filled in later.
fn create_parameters(memory: &Memory, path: &[u16], given: &Parameters) -> Result<Ptr<ProcessParameters>, MapError> {
    let width = memory.width();
    let mut bytes = vec![0; ProcessParameters::size(width) as usize];
    let mut append = |data: &[u8]| {
        let offset = bytes.len();
        bytes.extend(data);
        bytes.resize((bytes.len() + size_of::<u16>()).next_multiple_of(8), 0);
        offset as u64
    };
    let [path_at, command_line_at, runtime_data_at, environment_at] =
        [path.as_bytes(), given.command_line.as_bytes(), &given.runtime_data, given.environment.as_bytes()]
            .map(&mut append);
    let block = Ptr::new(map_system(memory, page_ceil(bytes.len() as u64), "process parameters")?);
    let at = |offset| block.byte_add(offset).cast();
    let fill = || {
        memory.write_bytes(block.address(), &bytes)?;
        ProcessParameters::capacity(block, width).write(memory, environment_at as u32)?;
        ProcessParameters::length(block, width).write(memory, environment_at as u32)?;
        ProcessParameters::flags(block, width).write(memory, NORMALIZED)?;
        let path = UnicodeString::describe(at(path_at), path.len());
        ProcessParameters::image_path(block, width).write(memory, path.clone())?;
        ProcessParameters::window_title(block, width).write(memory, path)?;
        let command_line = UnicodeString::describe(at(command_line_at), given.command_line.len());
        ProcessParameters::command_line(block, width).write(memory, command_line)?;
        if let length @ 1.. = given.runtime_data.len() as u16 {
            let data = UnicodeString { length, capacity: length, buffer: at(runtime_data_at) };
            ProcessParameters::runtime_data(block, width).write(memory, data)?;
        }
        ProcessParameters::environment(block, width).write(memory, at(environment_at))?;
        ProcessParameters::environment_size(block, width).write(memory, Word(given.environment.as_bytes().len() as u64))
    };
    fill().map(|()| block).map_err(taken_away)
}
