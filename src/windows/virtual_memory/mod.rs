//! `VirtualAlloc` and its family: a program's direct view of its address space.

mod allocation;
mod query;
mod write_watch;

use std::sync::Arc;

use super::api::{Family, Result};
use super::codes::Status;
use super::object::Handle;
use super::thread::ProcessObject;
use super::{Process, Thread};
use crate::memory::Protection;

pub const FAMILIES: &[Family] =
    &[allocation::WIN32, allocation::NATIVE, query::WIN32, query::NATIVE, write_watch::FAMILY];

pub const PAGE_NOACCESS: u32 = 1;
pub const PAGE_READONLY: u32 = 2;
pub const PAGE_READWRITE: u32 = 4;
pub const PAGE_WRITECOPY: u32 = 8;
pub const PAGE_EXECUTE: u32 = 0x10;
pub const PAGE_EXECUTE_READ: u32 = 0x20;
pub const PAGE_EXECUTE_READWRITE: u32 = 0x40;
pub const PAGE_EXECUTE_WRITECOPY: u32 = 0x80;
pub const PAGE_GUARD: u32 = 0x100;
/// Caching and control-flow guard, which make no difference here.
const PAGE_HINTS: u32 = 0x4000_0600;

const MEM_COMMIT: u32 = 0x1000;
const MEM_RESERVE: u32 = 0x2000;

const EVERYTHING: Protection = Protection::READ_WRITE.union(Protection::EXECUTE);

/// Copy-on-write is a property of the mapping, so those constants come last and are only ever read.
const PROTECTIONS: [(u32, Protection); 8] = [
    (PAGE_NOACCESS, Protection::empty()),
    (PAGE_READONLY, Protection::READ),
    (PAGE_READWRITE, Protection::READ_WRITE),
    (PAGE_EXECUTE, Protection::EXECUTE),
    (PAGE_EXECUTE_READ, Protection::READ_EXECUTE),
    (PAGE_EXECUTE_READWRITE, EVERYTHING),
    (PAGE_WRITECOPY, Protection::READ_WRITE),
    (PAGE_EXECUTE_WRITECOPY, EVERYTHING),
];

pub fn protection_from(constant: u32) -> Result<Protection> {
    let (access, guard) = (constant & !(PAGE_GUARD | PAGE_HINTS), constant & PAGE_GUARD != 0);
    let found = PROTECTIONS.iter().find(|entry| entry.0 == access && !(guard && access == PAGE_NOACCESS));
    let mut protection = found.ok_or(Status::INVALID_PAGE_PROTECTION)?.1;
    protection.set(Protection::GUARD, guard);
    Ok(protection)
}

pub fn page_constant(protection: Protection) -> u32 {
    let mut access = protection - Protection::GUARD;
    access.set(Protection::READ, access.intersects(Protection::READ_WRITE));
    let constant = PROTECTIONS.iter().find(|entry| entry.1 == access).map_or(PAGE_NOACCESS, |entry| entry.0);
    constant | if protection.contains(Protection::GUARD) { PAGE_GUARD } else { 0 }
}

fn process_of(thread: &Thread, handle: Handle) -> Result<Arc<Process>> {
    if handle == Handle::CURRENT_PROCESS {
        return Ok(thread.process.clone());
    }
    thread.object::<ProcessObject>(handle)?.running()
}
