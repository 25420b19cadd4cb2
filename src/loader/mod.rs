//! Turns a file into a process that is ready to run.
//!
//! The two systems divide this work differently. Linux's kernel only maps the program and its dynamic linker and
//! builds a stack; the linker, which is guest code, does the rest. On Windows it is all the system's. Read
//! [`elf::load`] and [`pe::load`] first: each is a list of steps, and each step reports what it did as an
//! [`Event`].

pub mod elf;
mod file;
pub mod pe;

use std::sync::Arc;

pub use file::{ImageFile, map_whole};

use crate::machine::{Event, Machine, Stop, World};
use crate::memory::Width;

/// The first step on both systems: an empty address space, whose addresses from `user_end` up are the system's.
fn create_address_space(world: &Arc<World>, width: Width, user_end: u64) -> Result<Arc<Machine>, Stop> {
    let machine = Machine::new(world, width, user_end)?;
    machine.emit(|| Event::AddressSpaceCreated { width, user: machine.memory.user_range() });
    Ok(machine)
}
