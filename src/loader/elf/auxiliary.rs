//! Step 4: the auxiliary vector, in which the kernel tells the C library about the program and the machine.

use linux_raw_sys::auxvec as at;
use rustix::process::{getegid, geteuid, getgid, getuid};

use crate::cpu::model;
use crate::image::Elf;
use crate::machine::Module;
use crate::memory::PAGE_SIZE;

const CLOCK_TICKS_PER_SECOND: u64 = 100;

pub(super) struct Entry {
    pub name: &'static str,
    pub key: u32,
    pub value: u64,
}

macro_rules! entries {
    ($($key:ident: $value:expr,)*) => {
        vec![$(Entry { name: stringify!($key), key: at::$key, value: $value }),*]
    };
}

pub(super) fn describe(elf: &Elf, executable: &Module, interpreter: Option<&Module>) -> Vec<Entry> {
    let relocate = |address: u64| elf.width.truncate(address.wrapping_add(executable.delta()));
    entries! {
        AT_HWCAP: model::cpuid(1, 0)[3].into(),
        AT_PAGESZ: PAGE_SIZE,
        AT_CLKTCK: CLOCK_TICKS_PER_SECOND,
        AT_PHDR: relocate(elf.address_of(elf.header_table).unwrap_or(0)),
        AT_PHENT: elf.header_size,
        AT_PHNUM: elf.segments.len() as u64,
        AT_BASE: interpreter.map_or(0, Module::delta),
        AT_FLAGS: 0,
        AT_ENTRY: relocate(elf.entry),
        AT_UID: getuid().as_raw().into(),
        AT_EUID: geteuid().as_raw().into(),
        AT_GID: getgid().as_raw().into(),
        AT_EGID: getegid().as_raw().into(),
        AT_SECURE: 0,
        AT_HWCAP2: 0,
    }
}

/// The entries that point to data on the stack, and the one that ends the vector.
pub(super) fn conclude(random: u64, file_name: u64, platform: u64) -> Vec<Entry> {
    entries! {
        AT_RANDOM: random,
        AT_EXECFN: file_name,
        AT_PLATFORM: platform,
        AT_NULL: 0,
    }
}
