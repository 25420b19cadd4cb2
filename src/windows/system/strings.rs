//! kernel32's own string functions. They return 0 for a bad pointer instead of faulting.

use std::cmp::Ordering;

use crate::memory::{PageFault, Ptr};
use crate::windows::api::{Char, Failure, Family, KERNEL32, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::text::write_terminated;
use crate::windows::{Thread, locale};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    lstrcatA / lstrcatW = append;
    lstrcmpA / lstrcmpW = compare<false>;
    lstrcmpiA / lstrcmpiW = compare<true>;
    lstrcpyA / lstrcpyW = copy;
    lstrcpynA / lstrcpynW = copy_at_most;
    lstrlenA / lstrlenW = length;
    lstrcat = append<u8>;
    lstrcmp = compare<u8, false>;
    lstrcmpi = compare<u8, true>;
    lstrcpy = copy<u8>;
    lstrcpyn = copy_at_most<u8>;
    lstrlen = length<u8>;
};

fn caught(_: PageFault) -> Failure {
    Error::INVALID_PARAMETER.into()
}

fn length<C: Char>(thread: &mut Thread, text: Str<C>) -> Result<u32> {
    Ok(if text.is_null() { 0 } else { text.units(thread.memory()).map_err(caught)?.len() as u32 })
}

fn copy<C: Char>(thread: &mut Thread, to: Ptr<C>, from: Str<C>) -> Result<Ptr<C>> {
    copy_at_most(thread, to, from, u32::MAX)
}

fn copy_at_most<C: Char>(thread: &mut Thread, to: Ptr<C>, from: Str<C>, capacity: u32) -> Result<Ptr<C>> {
    if let Some(limit) = capacity.checked_sub(1) {
        let units = thread.memory().read_string(from.0.address(), limit.into()).map_err(caught)?;
        write_terminated(thread.memory(), to, &units).map_err(caught)?;
    }
    Ok(to)
}

fn append<C: Char>(thread: &mut Thread, to: Ptr<C>, from: Str<C>) -> Result<Ptr<C>> {
    let end = to.at(length(thread, Str(to))?.into(), thread.width());
    copy(thread, end, from).map(|_| to)
}

fn compare<C: Char, const IGNORE_CASE: bool>(thread: &mut Thread, left: Str<C>, right: Str<C>) -> Result<i32> {
    let flags = if IGNORE_CASE { locale::NORM_IGNORECASE } else { 0 };
    let ordering: Ordering = match (left.optional(thread)?, right.optional(thread)?) {
        (Some(left), Some(right)) => locale::collate(&left, &right, flags),
        (left, right) => left.cmp(&right),
    };
    Ok(ordering as i32)
}
