//! The memory that translated code, its stubs, its tables and its marks live in.
//!
//! Threads execute and read it without a lock. It is only appended to, or patched a word at a time, unless every
//! thread is out of it.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::mm::{Advice, ProtFlags};

use super::assembler::Reg;
use crate::host::{HUGE_PAGE, Reservation, access};

/// Offsets in the arena. The tables come first, so that they share a huge page with the first code.
pub const CODE: Range<u32> = 2 * TABLE_BYTES as u32..40 << 20;
pub const STUBS: Range<u32> = CODE.end..CODE.end + (16 << 20);
const MARKS: usize = STUBS.end as usize;
const ORIGINS: usize = MARKS + MAX_MARKS * size_of::<Mark>();
const SIZE: usize = ORIGINS + MAX_TRACES * size_of::<Origin>();

const MAX_MARKS: usize = 4 << 20;
const MAX_TRACES: usize = 1 << 20;
const BUCKETS: usize = 1 << u16::BITS;
const TABLE_BYTES: usize = BUCKETS * size_of::<usize>();

/// How to get the guest's state back from the host's, at a place in translated code. From the place itself the guest
/// instruction can be started again, and so it can after a fault anywhere up to the next mark.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// Both are relative to the start of the trace.
    pub guest: u16,
    pub host: u16,
    /// What is still to be added to the guest's stack pointer.
    pub stack_delta: i16,
    /// Instructions that have run but are not yet off the budget; negative if they were charged in advance.
    pub uncharged: i8,
    pub loan: Loan,
}

/// Where a trace starts, and where its marks end.
#[derive(Clone, Copy)]
struct Origin {
    guest: u64,
    host: u32,
    marks_end: u32,
}

/// A mark, with the absolute places that it stands for.
pub struct Located {
    pub mark: Mark,
    pub guest: u64,
    pub host: u32,
}

/// Guest registers that do not hold their values at a mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loan(u8);

impl Loan {
    const SAVED: u8 = 0x10;
    const BIASED: u8 = 0x20;
    /// RSI and RDI have the window's base added.
    pub const STRING: Self = Self(Self::BIASED);

    /// The register's value is in the frame's `saved`.
    pub const fn of(register: Reg) -> Self {
        Self(Self::SAVED | register)
    }

    pub fn saved(self) -> Option<Reg> {
        (self.0 & Self::SAVED != 0).then_some(self.0 & 15)
    }
}

/// The hash tables of indirect branches. Calls have their own, since they arrive with a return address pushed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Jumps,
    Calls,
}

pub struct Arena {
    reservation: Reservation,
    base: usize,
    traces: AtomicUsize,
}

impl Arena {
    pub fn new() -> io::Result<Self> {
        let reservation = Reservation::anywhere(SIZE + HUGE_PAGE)?;
        let base = reservation.range().start.next_multiple_of(HUGE_PAGE);
        let data = ProtFlags::READ | ProtFlags::WRITE;
        reservation.protect(base..base + MARKS, data | ProtFlags::EXEC)?;
        reservation.protect(base + MARKS..base + SIZE, data)?;
        // Clearing a huge page costs less than faulting in the tables alone. The hint may be refused.
        let _ = reservation.advise(base..base + CODE.end as usize, Advice::LinuxHugepage);
        Ok(Self { reservation, base, traces: AtomicUsize::new(0) })
    }

    pub fn address(&self, offset: u32) -> usize {
        self.base + offset as usize
    }

    /// The offset of a host address, if it is in translated code or a stub.
    pub fn offset(&self, address: usize) -> Option<u32> {
        u32::try_from(address.wrapping_sub(self.base)).ok().filter(|&offset| offset < STUBS.end)
    }

    pub fn write(&self, offset: u32, bytes: &[u8]) {
        assert!(offset as usize + bytes.len() <= STUBS.end as usize);
        // SAFETY: the range is in the writable part, and no reference to it exists.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), self.address(offset) as *mut u8, bytes.len()) };
    }

    pub fn read_word(&self, offset: u32) -> u32 {
        assert!(offset <= STUBS.end - 4);
        // SAFETY: the word is in the readable part.
        unsafe { (self.address(offset) as *const u32).read_unaligned() }
    }

    /// Points the branch whose displacement is at `site` to `target`, in one store.
    pub fn patch(&self, site: u32, target: u32) {
        assert!(site <= STUBS.end - 4);
        // SAFETY: the word is in the reservation.
        unsafe { access::store(self.address(site), 4, super::assembler::displacement(site, target).into()) };
    }

    /// Aligned to its own size, so that a bucket's address is made by replacing bits.
    pub fn table_address(&self, table: Table) -> usize {
        self.base + table as usize * TABLE_BYTES
    }

    fn table(&self, table: Table) -> &[AtomicUsize; BUCKETS] {
        // SAFETY: the table is mapped and aligned for as long as `self` lives, and only accessed atomically.
        unsafe { &*(self.table_address(table) as *const _) }
    }

    /// Holds the host address of the first landing pad to try for a guest address.
    #[inline(always)]
    pub fn bucket(&self, table: Table, guest: u64) -> &AtomicUsize {
        &self.table(table)[usize::from(guest as u16)]
    }

    /// Points every bucket at `miss`.
    ///
    /// # Safety
    /// No other thread is using the arena.
    pub unsafe fn clear_table(&self, table: Table, miss: u32) {
        // SAFETY: the table is mapped, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.table_address(table) as *mut usize, BUCKETS) }
            .fill(self.address(miss));
    }

    /// In order of host offset.
    fn origins(&self) -> &[Origin] {
        // SAFETY: this many have been written, and they only change while no thread runs translated code.
        unsafe { std::slice::from_raw_parts((self.base + ORIGINS) as _, self.traces.load(Ordering::Acquire)) }
    }

    fn marks_after(&self, origins: &[Origin]) -> (usize, *mut Mark) {
        let count = origins.last().map_or(0, |origin| origin.marks_end as usize);
        (count, ((self.base + MARKS) as *mut Mark).wrapping_add(count))
    }

    /// The last mark at or before a host offset in the same trace.
    pub fn mark_at(&self, offset: u32) -> Option<Located> {
        let origins = self.origins();
        let (origin, earlier) = origins[..origins.partition_point(|origin| origin.host <= offset)].split_last()?;
        let (first, start) = self.marks_after(earlier);
        // SAFETY: a trace's marks are written before its origin is.
        let marks = unsafe { std::slice::from_raw_parts(start, origin.marks_end as usize - first) };
        let &mark = marks.iter().rfind(|mark| origin.host + u32::from(mark.host) <= offset)?;
        Some(Located { mark, guest: origin.guest + u64::from(mark.guest), host: origin.host + u32::from(mark.host) })
    }

    pub fn has_room_for_marks(&self, count: usize) -> bool {
        self.origins().len() < MAX_TRACES && self.marks_after(self.origins()).0 + count <= MAX_MARKS
    }

    /// Records a trace's marks. Only the holder of the cache's lock does this.
    pub fn add_marks(&self, guest: u64, host: u32, marks: &[Mark]) {
        let origins = self.origins();
        let (count, end) = self.marks_after(origins);
        let marks_end = count + marks.len();
        assert!(self.has_room_for_marks(marks.len()));
        // SAFETY: the space after the published marks and origins is mapped and unused.
        unsafe {
            end.copy_from(marks.as_ptr(), marks.len());
            let origin = Origin { guest, host, marks_end: marks_end as u32 };
            ((self.base + ORIGINS) as *mut Origin).add(origins.len()).write(origin);
        }
        self.traces.store(origins.len() + 1, Ordering::Release);
    }

    pub fn clear_marks(&self) {
        if self.traces.swap(0, Ordering::Release) != 0 {
            let _ = self.reservation.advise(self.base + MARKS..self.base + SIZE, Advice::LinuxDontNeed);
        }
    }
}
