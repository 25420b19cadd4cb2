//! The first process and its descendants: the only processes that a guest can see or signal.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::time::{ClockId, clock_gettime};

use crate::host::linux::{SharedWords, calls as host};
use crate::linux::abi::{Errno, c};
use crate::machine::Limit;

/// Live descendants that a guest may have at once.
const MAX_DESCENDANTS: usize = 1022;
/// The host's process ids fit in this many bits. Larger numbers are free for ids that are made up.
const PID_BITS: u32 = 22;
const PID_MASK: u64 = (1 << PID_BITS) - 1;
/// Each process numbers its threads within a range of its own, so that ids differ across the family.
const THREAD_ID_BITS: u32 = 18;
const DETERMINISTIC_PID: i32 = 1 << PID_BITS;

const LIMIT_REACHED: usize = 1 + MAX_DESCENDANTS;
const COMMANDS: usize = LIMIT_REACHED + 1;
const COMMAND_WORDS: usize = 32;

const FREE: u64 = 0;
/// No process has id zero.
const RESERVED: u64 = 1 << PID_BITS;

pub struct Family {
    /// The count of moves, then one word for each descendant: its id, and above that a time at which it existed.
    /// Then the limit that was reached. Last, for each process: the length of its command line, and as much as fits.
    shared: SharedWords,
    first_host_pid: i32,
    first_pid: i32,
    /// Whether the host process passes signals on to the first process, rather than taking them itself.
    first_takes_signals: bool,
    /// Random bytes that keep the family's socket names apart from everyone else's.
    pub tag: [u8; 16],
    /// This process's index in `shared`; zero for the first process.
    own_slot: AtomicU32,
    threads_made: AtomicU32,
}

/// A place for a child that is about to be forked.
#[derive(Clone, Copy)]
pub struct Slot(usize);

impl Family {
    pub(super) fn new(deterministic: bool, first_takes_signals: bool) -> Result<Self, Errno> {
        let first_host_pid = rustix::process::getpid().as_raw_pid();
        let first_pid = if deterministic { DETERMINISTIC_PID } else { first_host_pid };
        let shared = SharedWords::new(COMMANDS + (1 + MAX_DESCENDANTS) * COMMAND_WORDS)?;
        let mut tag = [0; 16];
        rustix::rand::getrandom(&mut tag, rustix::rand::GetRandomFlags::empty())?;
        Ok(Self {
            shared,
            first_host_pid,
            first_pid,
            first_takes_signals,
            tag,
            own_slot: 0.into(),
            threads_made: 0.into(),
        })
    }

    pub fn first_pid(&self) -> i32 {
        self.first_pid
    }

    pub fn to_guest(&self, host_pid: i32) -> i32 {
        if host_pid == self.first_host_pid { self.first_pid } else { host_pid }
    }

    pub fn to_host(&self, pid: i32) -> i32 {
        if pid == self.first_pid { self.first_host_pid } else { pid }
    }

    /// The host's id for a process that the guest may know about.
    pub fn member(&self, pid: i32) -> Result<i32, Errno> {
        let is_it = |entry: u64| pid_in(entry) == pid && is_current(entry);
        let known = pid == self.first_pid || self.slots().any(|slot| is_it(slot.load(SeqCst)));
        known.then(|| self.to_host(pid)).ok_or(Errno::SRCH)
    }

    /// Whether this is a first process whose host process keeps its signals for itself.
    pub(super) fn shares_host_process(&self, pid: i32) -> bool {
        pid == self.first_pid && !self.first_takes_signals
    }

    /// Records that a member has reached a limit, which ends them all.
    pub(super) fn report_limit(&self, limit: Limit) {
        self.shared[LIMIT_REACHED].store(1 + limit as u64, SeqCst);
    }

    pub fn limit_reached(&self) -> Option<Limit> {
        let reported = self.shared[LIMIT_REACHED].load(SeqCst);
        Limit::ALL.into_iter().find(|&limit| 1 + limit as u64 == reported)
    }

    /// The processes that have not ended, and those that are being forked.
    pub(super) fn size(&self) -> usize {
        let is_running =
            |entry| host_status(pid_in(entry)).is_some_and(|fields| fields.first().is_some_and(|it| it != "Z"));
        let entries = self.slots().map(|slot| slot.load(SeqCst));
        1 + entries.filter(|&entry| entry == RESERVED || (is_current(entry) && is_running(entry))).count()
    }

    /// The host's ids for all of them, the first process first.
    pub fn members(&self) -> Vec<i32> {
        let descendants = self.slots().map(|slot| slot.load(SeqCst)).filter(|&entry| is_current(entry)).map(pid_in);
        std::iter::once(self.first_host_pid).chain(descendants).collect()
    }

    /// An id that no other process uses, though one of this process's older threads may.
    pub fn next_thread_id(&self) -> i32 {
        let serial = self.threads_made.fetch_add(1, SeqCst) % ((1 << THREAD_ID_BITS) - 1) + 1;
        DETERMINISTIC_PID + (self.own_slot.load(SeqCst) << THREAD_ID_BITS | serial) as i32
    }

    /// Grows whenever a member renames something or removes a folder, which may leave remembered paths stale.
    pub fn moves(&self) -> &AtomicU64 {
        &self.shared[0]
    }

    fn command_words(&self, index: usize) -> &[AtomicU64] {
        &self.shared[COMMANDS + index * COMMAND_WORDS..][..COMMAND_WORDS]
    }

    /// Makes this process's arguments, each with its terminator, known to the others.
    pub(super) fn publish_command(&self, command: impl Iterator<Item = u8>) {
        let mut bytes: Vec<_> = command.take((COMMAND_WORDS - 1) * size_of::<u64>()).collect();
        let (length, words) = (bytes.len(), self.command_words(self.own_slot.load(SeqCst) as usize));
        bytes.resize(length.next_multiple_of(size_of::<u64>()), 0);
        let values = bytes.as_chunks().0.iter().map(|&chunk| u64::from_le_bytes(chunk));
        words.iter().zip([length as u64].into_iter().chain(values)).for_each(|(word, value)| word.store(value, SeqCst));
    }

    pub fn command_of(&self, pid: i32) -> Vec<u8> {
        let index = self.slots().position(|slot| pid_in(slot.load(SeqCst)) == pid).map_or(0, |index| index + 1);
        let mut words = self.command_words(index).iter().map(|word| word.load(SeqCst));
        let length = words.next().unwrap_or(0);
        words.flat_map(u64::to_le_bytes).take(length as usize).collect()
    }

    fn slots(&self) -> impl Iterator<Item = &AtomicU64> {
        self.shared[1..=MAX_DESCENDANTS].iter()
    }

    pub(super) fn reserve(&self) -> Result<Slot, Errno> {
        let claim = |usable: fn(u64) -> bool| {
            let take = |entry| usable(entry).then_some(RESERVED);
            self.slots().position(|slot| slot.fetch_update(SeqCst, SeqCst, take).is_ok())
        };
        // Nobody in the family waits for an orphan, so its slot is only reclaimed here.
        let index = claim(|entry| entry == FREE).or_else(|| claim(|entry| entry != RESERVED && !is_current(entry)));
        let slot = Slot(index.ok_or(Errno::AGAIN)? + 1);
        let own = self.command_words(self.own_slot.load(SeqCst) as usize);
        self.command_words(slot.0).iter().zip(own).for_each(|(word, from)| word.store(from.load(SeqCst), SeqCst));
        Ok(slot)
    }

    /// Both sides of a fork call this, so that neither runs before the child is known.
    pub(super) fn record(&self, slot: Slot, child: i32) {
        let now = clock_gettime(ClockId::Boottime);
        let ticks = now.tv_sec as u64 * 100 + now.tv_nsec as u64 / 10_000_000;
        self.shared[slot.0].store(ticks << PID_BITS | child as u64, SeqCst);
    }

    pub(super) fn become_child(&self, slot: Slot) -> i32 {
        let pid = rustix::process::getpid().as_raw_pid();
        self.own_slot.store(slot.0 as u32, SeqCst);
        self.record(slot, pid);
        pid
    }

    pub(super) fn cancel(&self, slot: Slot) {
        self.shared[slot.0].store(FREE, SeqCst);
    }

    pub fn forget(&self, child: i32) {
        if let Some(slot) = self.slots().find(|slot| pid_in(slot.load(SeqCst)) == child) {
            slot.store(FREE, SeqCst);
        }
    }

    pub(super) fn kill_descendants(&self) {
        let mut killed = vec![self.first_host_pid];
        // One may fork while the others are being killed.
        while let Some(pid) = self.members().into_iter().find(|pid| !killed.contains(pid)) {
            let _ = host::kill(pid, c::SIGKILL as i32);
            let _ = host::waitid(c::P_PID, pid, &mut [0; 16], c::WEXITED, &mut [0; 18]);
            self.forget(pid);
            killed.push(pid);
        }
    }
}

fn pid_in(entry: u64) -> i32 {
    (entry & PID_MASK) as i32
}

/// Whether the entry's process still exists. One that started after the entry was made has only inherited its id.
fn is_current(entry: u64) -> bool {
    /// Counted from the field after the command name.
    const START_TIME: usize = 19;
    let started = || host_status(pid_in(entry))?.get(START_TIME)?.parse::<u64>().ok();
    pid_in(entry) != 0 && started().is_some_and(|ticks| ticks <= entry >> PID_BITS)
}

/// The fields of the host's `/proc/PID/stat` that follow the command name.
pub fn host_status(pid: i32) -> Option<Vec<String>> {
    let status = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    Some(String::from_utf8_lossy(&status).rsplit(')').next()?.split_whitespace().map(Into::into).collect())
}
