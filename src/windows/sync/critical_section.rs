//! Critical sections: recursive locks whose whole state is in guest memory.

use super::address::{update, wait_for_owner, wake};
use crate::guest_struct;
use crate::loader::pe::layout::Peb;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, Success, exports};
use crate::windows::codes::Status;
use crate::windows::{Process, Thread, heap, system};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    DeleteCriticalSection = delete;
    EnterCriticalSection = enter;
    InitializeCriticalSection = initialize_critical_section;
    InitializeCriticalSectionAndSpinCount = initialize_with_spin_count;
    InitializeCriticalSectionEx = initialize_ex;
    LeaveCriticalSection = leave;
    SetCriticalSectionSpinCount = set_spin_count;
    TryEnterCriticalSection = try_enter;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlAcquirePebLock = use_peb_lock<true>;
    RtlReleasePebLock = use_peb_lock<false>;
    RtlDeleteCriticalSection = delete;
    RtlEnterCriticalSection = enter;
    RtlInitializeCriticalSection = initialize_critical_section;
    RtlLeaveCriticalSection = leave;
    RtlTryEnterCriticalSection = try_enter;
};

// The values of `lock_count` that Windows uses for no owner, an owner, and an owner with a waiter.
const FREE: u32 = -1i32 as u32;
const HELD: u32 = -2i32 as u32;
const CONTENDED: u32 = -6i32 as u32;

guest_struct! {
    pub struct CriticalSection {
        debug_info: Word,
        lock_count: u32,
        depth: u32,
        owner: Word,
        semaphore: Word,
        spin_count: Word,
    }
}

type Section = Ptr<CriticalSection>;

pub fn initialize_critical_section(thread: &mut Thread, section: Section) -> Result<Status> {
    initialize_with_spin_count(thread, section, 0).map(|_| Status::SUCCESS)
}

impl CriticalSection {
    fn new(spin_count: u32) -> Self {
        const NO_DEBUG_INFO: Word = Word(u64::MAX);
        const FLAG_BITS: u32 = 0xff00_0000;
        let spin_count = Word((spin_count & !FLAG_BITS).into());
        Self { debug_info: NO_DEBUG_INFO, lock_count: FREE, spin_count, ..Self::default() }
    }
}

fn initialize_with_spin_count(thread: &mut Thread, section: Section, spin_count: u32) -> Result<Success> {
    section.write(thread.memory(), CriticalSection::new(spin_count))?;
    Ok(Success)
}

/// Programs that read their own PEB take these first, as Zig's do. The built-in functions have locks of their own.
pub fn create_peb_locks(process: &Process) -> Result<()> {
    let (memory, width) = (&process.machine.memory, process.machine.width());
    for field in [Peb::lock, Peb::loader_lock] {
        let section = heap::allocate_bytes(process, &system::encode(&CriticalSection::new(0), width))?;
        field(Ptr::new(process.peb), width).write(memory, Word(section))?;
    }
    Ok(())
}

fn use_peb_lock<const ENTERS: bool>(thread: &mut Thread) -> Result<()> {
    let section = Peb::lock(Ptr::new(thread.process.peb), thread.width()).cast().read(thread.memory())?;
    if ENTERS { enter_critical_section(thread, section) } else { leave_critical_section(thread, section) }
}

fn initialize_ex(thread: &mut Thread, section: Section, spin_count: u32, _flags: u32) -> Result<Success> {
    initialize_with_spin_count(thread, section, spin_count)
}

fn delete(thread: &mut Thread, section: Section) -> Result<Status> {
    section.write(thread.memory(), CriticalSection { lock_count: FREE, ..Default::default() })?;
    Ok(Status::SUCCESS)
}

fn set_spin_count(thread: &mut Thread, section: Section, count: u32) -> Result<u32> {
    let field = CriticalSection::spin_count(section, thread.width());
    let before = field.read(thread.memory())?;
    field.write(thread.memory(), Word(count.into()))?;
    Ok(before.0 as u32)
}

#[inline]
fn record_owner(thread: &Thread, section: Section, owner: u32, depth: u32) -> Result<()> {
    CriticalSection::owner(section, thread.width()).write(thread.memory(), Word(owner.into()))?;
    Ok(CriticalSection::depth(section, thread.width()).write(thread.memory(), depth)?)
}

#[inline]
fn try_enter(thread: &mut Thread, section: Section) -> Result<bool> {
    let (memory, width, id) = (thread.memory(), thread.width(), thread.handle.id());
    let lock = CriticalSection::lock_count(section, width).address();
    let depth = if update(memory, lock, |state| (state == FREE).then_some(HELD))? == FREE {
        0
    } else if CriticalSection::owner(section, width).read(memory)?.0 == u64::from(id) {
        CriticalSection::depth(section, width).read(memory)?
    } else {
        return Ok(false);
    };
    record_owner(thread, section, id, depth.wrapping_add(1)).map(|()| true)
}

#[inline]
pub fn enter_critical_section(thread: &mut Thread, section: Section) -> Result<()> {
    if try_enter(thread, section)? {
        return Ok(());
    }
    let lock = CriticalSection::lock_count(section, thread.width()).address();
    while update(thread.memory(), lock, |_| Some(CONTENDED))? != FREE {
        wait_for_owner(thread, lock, CONTENDED)?;
    }
    record_owner(thread, section, thread.handle.id(), 1)
}

#[inline]
pub fn leave_critical_section(thread: &mut Thread, section: Section) -> Result<()> {
    let (memory, width) = (thread.memory(), thread.width());
    let depth = CriticalSection::depth(section, width);
    match depth.read(memory)? {
        0 => {}
        1 => {
            record_owner(thread, section, 0, 0)?;
            let lock = CriticalSection::lock_count(section, width).address();
            if update(memory, lock, |_| Some(FREE))? != HELD {
                wake(thread, lock, false);
            }
        }
        more => depth.write(memory, more - 1)?,
    }
    Ok(())
}

fn enter(thread: &mut Thread, section: Section) -> Result<Status> {
    enter_critical_section(thread, section).map(|()| Status::SUCCESS)
}

fn leave(thread: &mut Thread, section: Section) -> Result<Status> {
    leave_critical_section(thread, section).map(|()| Status::SUCCESS)
}
