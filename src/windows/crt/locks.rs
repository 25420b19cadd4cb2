//! The runtime's numbered locks. MinGW's libraries take msvcrt's by number, those of the standard streams among them.

use super::MSVCRT;
use super::errors::require;
use super::runtime::{Crt, Runtime};
use crate::memory::{Ptr, Value};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::sync::{
    CriticalSection, enter_critical_section, initialize_critical_section, leave_critical_section,
};

pub const FAMILY: Family = exports! { cdecl in MSVCRT:
    _lock = lock;
    _unlock = unlock;
};

pub const STREAM_LIST: u32 = 1;
pub const ENVIRONMENT: u32 = 7;
pub const LOCALE: u32 = 12;
pub const FIRST_STREAM: u32 = 16;
pub const COUNT: u32 = 36;

pub fn section(thread: &Thread, crt: &Runtime, number: u32) -> Ptr<CriticalSection> {
    crt.variables.locks.byte_add(u64::from(number) * CriticalSection::size(thread.width())).cast()
}

pub fn initialize(thread: &mut Thread, crt: &Runtime) -> Result<()> {
    (0..COUNT).try_for_each(|number| initialize_critical_section(thread, section(thread, crt, number)).map(drop))
}

fn checked_section(thread: &mut Thread, number: u32) -> Result<Ptr<CriticalSection>> {
    require(thread, number < COUNT)?;
    Crt::of(thread).map(|crt| section(thread, &crt, number))
}

pub fn lock(thread: &mut Thread, number: u32) -> Result<()> {
    checked_section(thread, number).and_then(|section| enter_critical_section(thread, section))
}

pub fn unlock(thread: &mut Thread, number: u32) -> Result<()> {
    checked_section(thread, number).and_then(|section| leave_critical_section(thread, section))
}

#[inline]
pub fn holding<T>(
    thread: &mut Thread,
    section: Ptr<CriticalSection>,
    body: impl FnOnce(&mut Thread) -> Result<T>,
) -> Result<T> {
    enter_critical_section(thread, section)?;
    let result = body(thread);
    leave_critical_section(thread, section).and(result)
}
