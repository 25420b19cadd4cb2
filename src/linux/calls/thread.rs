//! A thread's own state: its id, its thread-local storage, its end, and how it is scheduled.

use std::ops::Range;

use crate::cpu::{Cpu, segment};
use crate::guest_struct;
use crate::host::linux::calls as host;
use crate::linux::abi::{Abort, Errno, Flags, Outcome, Ptr, Timespec, c, require};
use crate::linux::task::Task;
use crate::machine::Stop;

calls! {
    gettid; set_tid_address; exit;
    arch_prctl(64), partial "The FS and GS bases.";
    set_thread_area(32), partial "Segments have a base but no limit."; get_thread_area(32);
    sched_yield; sched_getaffinity; sched_setaffinity, partial "Only of the calling thread."; getcpu;
    sched_getscheduler, partial "Always `SCHED_OTHER`."; sched_setscheduler, partial "Only `SCHED_OTHER`.";
    sched_getparam; sched_setparam; sched_get_priority_min; sched_get_priority_max;
    sched_rr_get_interval, partial "Always zero.";
}

/// The entries of the global descriptor table that a 64-bit kernel lets threads set.
const TLS_ENTRIES: Range<u32> = 12..15;
/// `read_exec_only` and `seg_not_present`, with nothing else set, ask for an entry to be emptied.
const EMPTY_SEGMENT: u32 = 0x28;
/// `seg_32bit`, `limit_in_pages` and `useable`.
const FLAT_SEGMENT: u32 = 0x51;
const MAX_PROCESSORS: usize = 1024;

guest_struct! {
    /// `struct user_desc`.
    pub struct SegmentDescription { entry: u32, base: u32, limit: u32, flags: u32 }
}

fn gettid(task: &mut Task) -> Outcome {
    Ok(task.tid as u64)
}

fn set_tid_address(task: &mut Task, address: Ptr<u32>) -> Outcome {
    task.clear_on_exit = address;
    gettid(task)
}

fn exit(task: &mut Task, status: i32) -> Outcome {
    let mut signals = task.process.signals.lock();
    signals.remove_thread(task.tid);
    if signals.threads.is_empty() {
        return Err(Stop::Exited(status as u32 & 0xff).into());
    }
    drop(signals);
    task.release_robust_mutexes();
    // The address is usually null or good; as in Linux, a bad one is ignored.
    let _ = task.clear_thread_id();
    Err(Abort::ThreadExit)
}

fn arch_prctl(task: &mut Task, code: Flags, address: Ptr<u64>) -> Outcome<()> {
    const SET_GS: u32 = 0x1001;
    const GET_FS: u32 = 0x1003;
    const GET_GS: u32 = 0x1004;
    const CANONICAL_END: u64 = 1 << 47;
    match code.0 {
        c::ARCH_SET_FS | SET_GS if address.address() >= CANONICAL_END => return Err(Errno::PERM.into()),
        c::ARCH_SET_FS => task.thread.cpu.fs_base = address.address(),
        SET_GS => task.thread.cpu.gs_base = address.address(),
        GET_FS => task.put(address, task.thread.cpu.fs_base)?,
        GET_GS => task.put(address, task.thread.cpu.gs_base)?,
        _ => return Err(Errno::INVAL.into()),
    }
    Ok(())
}

/// Makes FS and GS follow the descriptor table, as returning from the kernel does for a 32-bit thread.
pub fn reload_segments(cpu: &mut Cpu) {
    let base = |register: usize| cpu.descriptors.get(usize::from(cpu.selectors[register] >> 3)).copied().flatten();
    (cpu.fs_base, cpu.gs_base) = (base(segment::FS).unwrap_or(0).into(), base(segment::GS).unwrap_or(0).into());
}

impl SegmentDescription {
    pub(super) fn install(&self, cpu: &mut Cpu) -> Result<(), Errno> {
        require(TLS_ENTRIES.contains(&self.entry), Errno::INVAL)?;
        let is_empty = (self.base, self.limit) == (0, 0) && matches!(self.flags, 0 | EMPTY_SEGMENT);
        cpu.descriptors[self.entry as usize] = (!is_empty).then_some(self.base);
        reload_segments(cpu);
        Ok(())
    }
}

fn set_thread_area(task: &mut Task, description: Ptr<SegmentDescription>) -> Outcome<()> {
    let mut wanted = task.get(description)?;
    if wanted.entry == u32::MAX {
        let is_free = |&entry: &u32| task.thread.cpu.descriptors[entry as usize].is_none();
        wanted.entry = TLS_ENTRIES.clone().find(is_free).ok_or(Errno::SRCH)?;
        task.put(description.cast(), wanted.entry)?;
    }
    Ok(wanted.install(&mut task.thread.cpu)?)
}

fn get_thread_area(task: &mut Task, description: Ptr<SegmentDescription>) -> Outcome<()> {
    let entry = task.get(description)?.entry;
    require(TLS_ENTRIES.contains(&entry), Errno::INVAL)?;
    let (base, limit, flags) =
        task.thread.cpu.descriptors[entry as usize].map_or((0, 0, EMPTY_SEGMENT), |base| (base, 0xfffff, FLAT_SEGMENT));
    task.put(description, SegmentDescription { entry, base, limit, flags })
}

fn sched_yield(task: &mut Task) -> Outcome<()> {
    task.thread.yield_now();
    Ok(())
}

impl Task {
    /// The processors that the thread may use, as a bit mask. A deterministic run has one.
    fn affinity(&self) -> Vec<u8> {
        let mut mask = vec![0; MAX_PROCESSORS / 8];
        if self.process.world.settings.deterministic || host::sched_getaffinity(&mut mask).is_err() {
            mask[0] = 1;
        }
        mask.truncate(mask.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        mask
    }

    pub fn processor_count(&self) -> u32 {
        self.affinity().iter().map(|byte| byte.count_ones()).sum()
    }

    /// Checks that `id` is zero, a thread of this process, or another process of the family.
    pub(super) fn check_known(&self, id: i32) -> Result<(), Errno> {
        let is_own = id == 0 || self.process.signals.lock().threads.contains_key(&id);
        if is_own { Ok(()) } else { self.process.family.member(id).map(drop) }
    }
}

fn sched_getaffinity(task: &mut Task, id: i32, size: u32, result: Ptr) -> Outcome {
    task.check_known(id)?;
    let (mut mask, word) = (task.affinity(), task.width().bytes() as usize);
    require(size as usize >= mask.len() && (size as usize).is_multiple_of(word), Errno::INVAL)?;
    mask.resize(mask.len().next_multiple_of(size_of::<u64>()), 0);
    task.put_bytes(result, size.into(), &mask)
}

fn sched_setaffinity(task: &mut Task, id: i32, size: u32, mask: Ptr) -> Outcome {
    task.check_known(id)?;
    require(id == 0 || id == task.tid, Errno::PERM)?;
    Ok(host::sched_setaffinity(
        &task.memory().read_vec(mask.address(), u64::from(size).min(MAX_PROCESSORS as u64 / 8))?,
    )?)
}

fn getcpu(task: &mut Task, processor: Ptr<u32>, node: Ptr<u32>) -> Outcome<()> {
    let current = if task.process.world.settings.deterministic { 0 } else { rustix::thread::sched_getcpu() };
    task.put_optional(processor, current as u32)?;
    task.put_optional(node, 0)
}

fn sched_getscheduler(task: &mut Task, id: i32) -> Outcome {
    require(id >= 0, Errno::INVAL)?;
    task.check_known(id)?;
    Ok(libc::SCHED_OTHER as u64)
}

fn sched_setscheduler(task: &mut Task, id: i32, policy: i32, priority: Ptr<i32>) -> Outcome<()> {
    sched_getscheduler(task, id)?;
    let priority = task.get(priority)?;
    require(priorities(policy)?.contains(&priority), Errno::INVAL)?;
    Ok(require(policy == libc::SCHED_OTHER, Errno::PERM)?)
}

fn sched_getparam(task: &mut Task, id: i32, priority: Ptr<i32>) -> Outcome<()> {
    sched_getscheduler(task, id)?;
    task.put(priority, 0)
}

fn sched_setparam(task: &mut Task, id: i32, priority: Ptr<i32>) -> Outcome<()> {
    sched_setscheduler(task, id, libc::SCHED_OTHER, priority)
}

fn sched_rr_get_interval(task: &mut Task, id: i32, interval: Ptr<Timespec>) -> Outcome<()> {
    sched_getscheduler(task, id)?;
    task.put(interval, Timespec::default())
}

fn priorities(policy: i32) -> Result<std::ops::RangeInclusive<i32>, Errno> {
    match policy {
        libc::SCHED_FIFO | libc::SCHED_RR => Ok(1..=99),
        libc::SCHED_OTHER | libc::SCHED_BATCH | libc::SCHED_IDLE => Ok(0..=0),
        _ => Err(Errno::INVAL),
    }
}

fn sched_get_priority_min(_: &mut Task, policy: i32) -> Outcome {
    Ok(*priorities(policy)?.start() as u64)
}

fn sched_get_priority_max(_: &mut Task, policy: i32) -> Outcome {
    Ok(*priorities(policy)?.end() as u64)
}
