//! What the system says about itself, and small services that belong to no larger family.

mod activation;
mod atoms;
mod information;
mod message;
mod miscellany;
mod native;
mod processors;
mod statistics;
mod strings;
mod version;

pub use atoms::look_up as look_up_atom;
pub use statistics::{BASE_PRIORITY, MemoryUse, NO_IO, NOMINAL_MEGAHERTZ};

use super::Thread;
use super::api::{Family, Result};
use super::codes::Status;
use crate::machine::Machine;
use crate::memory::{Memory, Ptr, Value, Width};

pub const FAMILIES: &[Family] = &[
    activation::NATIVE,
    activation::WIN32,
    atoms::FAMILY,
    information::WIN32,
    message::FAMILY,
    miscellany::FAMILY,
    native::FAMILY,
    processors::FAMILY,
    statistics::NATIVE,
    statistics::POWER,
    statistics::PSAPI,
    statistics::WIN32,
    strings::FAMILY,
    version::WIN32,
    version::NATIVE,
];

pub const COMPUTER_NAME: &str = "PREMAIN";

/// The host's, up to what an affinity mask can hold; a fixed number in deterministic mode.
pub fn processor_count(machine: &Machine) -> u32 {
    const DETERMINISTIC: u32 = 2;
    if machine.world.settings.deterministic {
        return DETERMINISTIC;
    }
    rustix::thread::sched_getaffinity(None).map_or(1, |set| set.count()).clamp(1, machine.width().bits())
}

/// A bit for each processor.
pub fn affinity_mask(thread: &Thread) -> u64 {
    u64::MAX >> (u64::BITS - processor_count(&thread.machine))
}

pub fn encode<T: Value>(value: &T, width: Width) -> Vec<u8> {
    let mut bytes = vec![0; T::size(width) as usize];
    value.encode(&mut bytes, width);
    bytes
}

/// How the `NtQuery*` functions answer: the length always, and the bytes if they fit.
pub fn return_information(
    memory: &Memory,
    bytes: &[u8],
    buffer: Ptr,
    capacity: u32,
    length: Ptr<u32>,
) -> Result<Status> {
    length.write_optional(memory, bytes.len() as u32)?;
    if bytes.len() > capacity as usize {
        return Err(Status::INFO_LENGTH_MISMATCH.into());
    }
    memory.write_bytes(buffer.address(), bytes)?;
    Ok(Status::SUCCESS)
}
