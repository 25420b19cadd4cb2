//! Loading a Linux program, as the kernel's `execve` does.
//!
//! The kernel knows nothing of libraries, symbols or relocations. If the program names an *interpreter*, the dynamic
//! linker, that is mapped too and runs first; it learns where the program is from the auxiliary vector. A static
//! position-independent program relocates itself.

mod auxiliary;
mod program;
mod segments;
mod stack;

use std::ffi::OsString;
use std::ops::Range;
use std::sync::Arc;

pub use program::Program;
use segments::{LOW_LIBRARIES, Role};
pub use stack::InitialStack;

use crate::cpu::{Cpu, reg};
use crate::machine::{Event, Machine, Module, Stop, World};
use crate::memory::Memory;

/// A 32-bit process has the first three gigabytes.
const USER_END_32: u64 = 0xc000_0000;

/// What the caller of `execve` supplies.
#[derive(Clone, Copy, Debug)]
pub struct Invocation<'a> {
    /// The program's path as the caller wrote it.
    pub file_name: &'a std::ffi::OsStr,
    pub arguments: &'a [OsString],
    /// Each is `NAME=value`.
    pub environment: &'a [OsString],
    /// The soft `RLIMIT_STACK`.
    pub stack_limit: u64,
}

/// A process whose first instruction has yet to run.
pub struct Loaded {
    pub machine: Arc<Machine>,
    /// The main thread's registers.
    pub cpu: Cpu,
    pub executable: Arc<Module>,
    pub interpreter: Option<Arc<Module>>,
    /// The initial program break, on a page boundary.
    pub heap_start: u64,
    /// Mappings at no fixed address go downwards from here.
    pub mappings_end: u64,
    /// Where libraries go instead, while there is room.
    pub libraries: Range<u64>,
    pub stack: Range<u64>,
    pub initial_stack: InitialStack,
}

/// Builds a process. Whatever can be wrong with the files themselves, [`Program::read`] has already found.
pub fn load(world: &Arc<World>, program: &Program, invocation: &Invocation) -> Result<Loaded, Stop> {
    let width = program.width();
    let machine = super::create_address_space(world, width, width.pick(USER_END_32, Memory::max_user_end(width)))?;

    let executable = segments::map(&machine, &program.executable, Role::Executable)?;
    // A program that can be anywhere expects no limit to its heap, so that starts beyond the libraries.
    let roams = width.is_64() && program.executable.elf.position_independent;
    let heap_start = (executable.base + executable.size).max(if roams { LOW_LIBRARIES.end } else { 0 });
    machine.emit(|| Event::HeapCreated { address: heap_start });

    let stack = stack::create(&machine, &program.executable, invocation.stack_limit)?;
    let mappings_end = stack.start - stack::GUARD_GAP;
    let libraries = width.pick(0..mappings_end, LOW_LIBRARIES);
    let role = Role::Interpreter { below: libraries.end };
    let interpreter = program.interpreter.as_ref().map(|file| segments::map(&machine, file, role)).transpose()?;
    // musl's is also its C library, whose hot functions lose a few percent by this.
    if let Some(linker) = &interpreter {
        machine.code.start_up_code.get_or_init(|| linker.base..linker.base + linker.size);
    }

    let auxiliary = auxiliary::describe(&program.executable.elf, &executable, interpreter.as_deref());
    let initial_stack = stack::fill(&machine, &program.executable, &stack, invocation, auxiliary)?;

    let first = interpreter.as_ref().unwrap_or(&executable);
    let mut cpu = Cpu::new(width);
    cpu.rip = first.entry.unwrap_or(first.delta());
    cpu.set_gpr(reg::RSP, initial_stack.pointer);
    machine.emit(|| Event::EntryPoint { module: first.clone(), address: cpu.rip });

    Ok(Loaded { machine, cpu, executable, interpreter, heap_start, mappings_end, libraries, stack, initial_stack })
}
