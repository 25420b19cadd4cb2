//! What a process was started with: its variables, command line and start-up information.
//!
//! The process parameters in guest memory are the truth, since programs also read them directly.

mod functions;
mod startup;
mod variables;

use parking_lot::Mutex;
pub use startup::{StartupInfo, command_line, join_arguments, narrow_command_line, set_startup_info};
pub use variables::Variables;
use zerocopy::IntoBytes;

use super::api::{Family, Result};
use super::{Process, heap};
use crate::loader::pe::layout::{Peb, ProcessParameters};
use crate::memory::{PageFault, Ptr, Word};

pub const FAMILIES: &[Family] = &[functions::FAMILY, startup::FAMILY];

/// Held while the block is read or replaced. It holds the block's address once that is on the heap.
#[derive(Default)]
struct BlockLock(Mutex<u64>);

pub fn parameters(process: &Process) -> Result<Ptr<ProcessParameters>, PageFault> {
    Peb::process_parameters(Ptr::new(process.peb), process.machine.width()).read(&process.machine.memory)
}

fn read_block(process: &Process) -> Result<Variables> {
    let block = ProcessParameters::environment(parameters(process)?, process.machine.width());
    Variables::read(process, block.read(&process.machine.memory)?)
}

pub fn variables(process: &Process) -> Result<Variables> {
    let _lock = process.state::<BlockLock>().0.lock();
    read_block(process)
}

pub fn get(process: &Process, name: &[u16]) -> Result<Option<Vec<u16>>> {
    Ok(variables(process)?.get(name).map(<[u16]>::to_vec))
}

/// `None` removes the variable.
pub fn set(process: &Process, name: &[u16], value: Option<&[u16]>) -> Result<()> {
    change(process, |variables| variables.set(name, value))
}

fn change(process: &Process, edit: impl FnOnce(&mut Variables)) -> Result<()> {
    let mut on_heap = process.state::<BlockLock>().0.lock();
    let mut variables = read_block(process)?;
    edit(&mut variables);
    let (memory, width, block) = (&process.machine.memory, process.machine.width(), variables.to_block());
    let address = heap::allocate_bytes(process, block.as_bytes())?;
    ProcessParameters::environment(parameters(process)?, width).write(memory, Ptr::new(address))?;
    ProcessParameters::environment_size(parameters(process)?, width)
        .write(memory, Word(block.as_bytes().len() as u64))?;
    heap::free(process, std::mem::replace(&mut on_heap, address))
}
