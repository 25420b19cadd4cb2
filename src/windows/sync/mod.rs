//! Everything that makes a thread wait: kernel objects, and the locks that live in a program's own memory.

mod address;
mod barrier;
mod condition;
mod critical_section;
mod host;
mod interlocked;
mod objects;
mod once;
mod pool;
mod slim;
mod timer;
mod wait;

pub use critical_section::{
    CriticalSection, create_peb_locks, enter_critical_section, initialize_critical_section, leave_critical_section,
};
pub use host::{RecursiveLock, WaitQueue};
pub use objects::{Event, abandon_mutexes};
pub use wait::{INFINITE, deadline, deadline_from_nt, nt_deadline, park, read_objects, wait_for, wait_for_multiple_ex};

use super::api::Family;

pub const FAMILIES: &[Family] = &[
    address::WIN32,
    address::NATIVE,
    barrier::FAMILY,
    condition::WIN32,
    condition::NATIVE,
    critical_section::WIN32,
    critical_section::NATIVE,
    interlocked::WIN32,
    interlocked::NATIVE,
    objects::WIN32,
    objects::NATIVE,
    once::FAMILY,
    pool::IO,
    pool::LEGACY,
    pool::MODERN,
    slim::WIN32,
    slim::NATIVE,
    timer::FAMILY,
    wait::WIN32,
    wait::NATIVE,
];
