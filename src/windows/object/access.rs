//! The rights that a handle grants, other than a file's.

pub const SYNCHRONIZE: u32 = 0x10_0000;
/// Every standard and specific right.
pub const ALL: u32 = 0x1f_ffff;

/// To set or reset an event, release a semaphore or set a timer.
pub const MODIFY_STATE: u32 = 0x2;
/// To end a process or a thread.
pub const TERMINATE: u32 = 0x1;
/// Either of the rights to ask about a process, or about a thread.
pub const QUERY_PROCESS: u32 = 0x1400;
pub const QUERY_THREAD: u32 = 0x840;
pub const SUSPEND_THREAD: u32 = 0x2;

pub const MAXIMUM_ALLOWED: u32 = 0x200_0000;
const GENERIC_ALL: u32 = 0x1000_0000;
const GENERIC_EXECUTE: u32 = 0x2000_0000;
const GENERIC_WRITE: u32 = 0x4000_0000;
const GENERIC_READ: u32 = 0x8000_0000;

/// Replaces the generic rights by those that they stand for. `meanings` is a `GENERIC_MAPPING`.
pub fn specific(rights: u32, meanings: [u32; 4]) -> u32 {
    let generic = [GENERIC_READ, GENERIC_WRITE, GENERIC_EXECUTE, GENERIC_ALL];
    let replace = |rights, (bit, meaning): (u32, u32)| if rights & bit != 0 { rights & !bit | meaning } else { rights };
    generic.into_iter().zip(meanings).fold(rights, replace)
}

/// What a request for `rights` to an object of this type gets. The one user may have anything that they ask for.
pub fn granted(type_name: &str, rights: u32) -> u32 {
    const READ_CONTROL: u32 = 0x2_0000;
    let [read, write, execute] = match type_name {
        "Process" => [0x1410, 0xbea, SYNCHRONIZE | 0x1001],
        "Thread" => [0x848, 0x437, SYNCHRONIZE | 0x1800],
        "Section" => [0x5, 0x2, 0x8],
        _ => [0x1, MODIFY_STATE, SYNCHRONIZE],
    };
    let rights = if rights & MAXIMUM_ALLOWED != 0 { GENERIC_ALL } else { rights };
    specific(rights, [READ_CONTROL | read, READ_CONTROL | write, READ_CONTROL | execute, ALL])
}
