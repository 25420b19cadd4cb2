//! Steps 3 and 5: create the stack, and put on it everything that the program is told.
//!
//! ```text
//! stack pointer -> argc
//!                  argv[0] … NULL
//!                  envp[0] … NULL
//!                  auxiliary vector: (key, value) … (AT_NULL, 0)
//!                  16 random bytes, the platform's name
//!                  the arguments, the variables and the file name, as strings
//! ```

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use object::elf::PT_GNU_STACK;

use super::Invocation;
use super::auxiliary::{self, Entry};
use super::program::ElfFile;
use super::segments::implied_protection;
use crate::loader::file::{no_room, not_loadable};
use crate::machine::{Event, LoadError, Machine};
use crate::memory::{Backing, Origin, Place, Protection, RegionKind, page_ceil};

/// Nothing is placed this close below the stack, so that an overflow faults.
pub(super) const GUARD_GAP: u64 = 1 << 20;
/// The whole stack is mapped at once, so an unlimited one needs a size too.
const SIZES: Range<u64> = 256 << 10..512 << 20;
const ALIGNMENT: u64 = 16;
const RANDOM_BYTES: usize = 16;

/// Where things are on the main thread's stack.
#[derive(Clone, Debug)]
pub struct InitialStack {
    pub pointer: u64,
    /// The strings, which `/proc/self/cmdline` and `environ` show.
    pub arguments: Range<u64>,
    pub environment: Range<u64>,
    /// With its final `AT_NULL`.
    pub auxiliary_vector: Range<u64>,
}

pub(super) fn create(machine: &Machine, executable: &ElfFile, limit: u64) -> Result<Range<u64>, LoadError> {
    let size = page_ceil(limit.clamp(SIZES.start, SIZES.end));
    let requested = executable.elf.segment(PT_GNU_STACK).map_or(implied_protection(executable), |it| it.protection);
    let place = Place::Highest { within: SIZES.end..u64::MAX, alignment: 0 };
    let origin = Origin::new(RegionKind::Stack, "stack");
    let start = machine.memory.map(place, size, Protection::READ_WRITE | requested, Backing::Zeros, origin);
    let start = start.map_err(no_room(&executable.file.path, "the stack"))?;
    machine.emit(|| Event::StackCreated { stack: start..start + size });
    Ok(start..start + size)
}

pub(super) fn fill(
    machine: &Machine,
    executable: &ElfFile,
    stack: &Range<u64>,
    invocation: &Invocation,
    mut auxiliary: Vec<Entry>,
) -> Result<InitialStack, LoadError> {
    let width = machine.width();
    let word = width.bytes();
    let mut data = Data(vec![0; RANDOM_BYTES]);
    machine.world.fill_random(&mut data.0);
    let platform = data.push(width.pick("i686", "x86_64").as_bytes());
    let (argument_strings, arguments) = data.push_all(invocation.arguments);
    let (environment_strings, variables) = data.push_all(invocation.environment);
    let file_name = data.push(invocation.file_name.as_bytes());
    data.push(&[0; 7]);
    let start = stack.end.saturating_sub(data.0.len() as u64);
    auxiliary.extend(auxiliary::conclude(start, start + file_name, start + platform));

    let mut words = vec![arguments.len() as u64];
    for strings in [&arguments, &variables] {
        words.extend(strings.iter().map(|offset| start + offset).chain([0]));
    }
    let vector_offset = words.len() as u64 * word;
    words.extend(auxiliary.iter().flat_map(|entry| [entry.key.into(), entry.value]));
    let table: Vec<u8> = words.iter().flat_map(|value| value.to_le_bytes().into_iter().take(word as usize)).collect();
    let pointer = start.saturating_sub(table.len() as u64) & !(ALIGNMENT - 1);

    let write = |address, bytes| machine.memory.write_bytes(address, bytes).is_ok();
    if !(pointer >= stack.start && write(start, &data.0) && write(pointer, &table)) {
        return Err(not_loadable(&executable.file.path, "the arguments and environment do not fit on the stack"));
    }
    machine.emit(|| Event::ArgumentsPlaced {
        stack_pointer: pointer,
        arguments: arguments.len(),
        variables: variables.len(),
        auxiliary: auxiliary.iter().map(|entry| (entry.name, entry.value)).collect(),
    });
    Ok(InitialStack {
        pointer,
        arguments: start + argument_strings.start..start + argument_strings.end,
        environment: start + environment_strings.start..start + environment_strings.end,
        auxiliary_vector: pointer + vector_offset..pointer + table.len() as u64,
    })
}

/// The bytes at the top of the stack. Their address is known only when all are there, so these give offsets.
struct Data(Vec<u8>);

impl Data {
    fn push(&mut self, string: &[u8]) -> u64 {
        let offset = self.0.len() as u64;
        self.0.extend(string);
        self.0.push(0);
        offset
    }

    /// Returns the extent of all the strings, and the start of each.
    fn push_all(&mut self, strings: &[OsString]) -> (Range<u64>, Vec<u64>) {
        let start = self.0.len() as u64;
        let offsets = strings.iter().map(|string| self.push(string.as_bytes())).collect();
        (start..self.0.len() as u64, offsets)
    }
}
