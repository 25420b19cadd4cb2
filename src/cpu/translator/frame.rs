//! The per-thread frame at which the host's stack pointer rests while translated code runs.
//!
//! The frame ends where its mapping does, and a large inaccessible range follows. That makes a bounds check two
//! instructions that leave the flags alone: shift the address right by the window's 40 bits, and load from the
//! frame's last word indexed by the result. Anything but zero faults. The shift count has to be in a register, so the
//! frame is placed to make the stack pointer's low six bits 40.

use std::io;
use std::mem::offset_of;

use rustix::mm::{Advice, ProtFlags};

use crate::host::Reservation;
use crate::memory::{Width, Window};

#[repr(C)]
pub struct Frame {
    pub host_stack: usize,
    pub resume: usize,
    pub cpu: usize,
    /// Where `call` puts the host return address that nobody reads.
    pushed: usize,
    /// The guest's R10 and R11. The host's stack pointer points here.
    pub evicted: [u64; 2],
    /// A guest register that is on loan.
    pub saved: u64,
    /// In counting mode, the instructions left; negative stops the run.
    pub budget: i64,
    pub fs_base: u64,
    pub gs_base: u64,
    pub exit_gate: usize,
    /// A host call's number, or the target of an indirect branch that has no translation.
    pub argument: u64,
    pub entry: usize,
    pub x87_used: u8,
    /// An interrupt signal has arrived since this was cleared.
    pub kicked: u8,
    /// Volatile traces that may yet be entered before one leaves, to be [sampled](SAMPLE_PERIOD).
    pub until_sample: u32,
    /// The word that a bounds check loads. It has a second use: see `pad::table_base`.
    pub probe: u64,
}

/// The offset of a field from the host's stack pointer.
macro_rules! slot {
    ($field:ident) => {
        std::mem::offset_of!($crate::cpu::translator::frame::Frame, $field) as i32
            - $crate::cpu::translator::frame::STACK_OFFSET as i32
    };
}
pub(super) use slot;

/// Comparing the bytes of this many traces takes about as long as translating a page.
pub const SAMPLE_PERIOD: u32 = 1 << 14;
pub const STACK_OFFSET: usize = offset_of!(Frame, evicted);
pub const WINDOW_BITS: u32 = Window::size_for(Width::Bits64).ilog2();

const _: () = assert!((size_of::<Frame>() - STACK_OFFSET).wrapping_neg() % 64 == WINDOW_BITS as usize);
const _: () = assert!(offset_of!(Frame, probe) + size_of::<u64>() == size_of::<Frame>());

/// Room for a signal handler on a thread that has no alternate stack.
const STACK: usize = 128 << 10;
/// Entries before the table of returns, for a return to look back by what it has popped.
pub const RETURNS_SLACK: usize = 512;
const RETURNS_TABLE: usize = size_of::<usize>() << u16::BITS;
const RETURNS_SIZE: usize = RETURNS_SLACK * size_of::<usize>() + RETURNS_TABLE;
/// The offset from the host's stack pointer of the thread's table of returns: see `pad`.
pub const RETURNS: i32 = -((RETURNS_TABLE + STACK + STACK_OFFSET - size_of::<Frame>()) as i32);

/// Owns a [`Frame`]. Generated code and the signal handler use it too, so it is only reached through a pointer.
pub struct FrameMemory {
    reservation: Reservation,
    frame: *mut Frame,
}

impl FrameMemory {
    pub fn new() -> io::Result<Self> {
        const PROBE_GUARD: usize = size_of::<u64>() << (u64::BITS - WINDOW_BITS);
        let reservation = Reservation::anywhere(RETURNS_SIZE + STACK + PROBE_GUARD)?;
        let start = reservation.range().start;
        let end = start + RETURNS_SIZE + STACK;
        reservation.protect(start..end, ProtFlags::READ | ProtFlags::WRITE)?;
        Ok(Self { reservation, frame: (end - size_of::<Frame>()) as _ })
    }

    pub fn forget_returns(&self) {
        let start = self.reservation.range().start;
        let cleared = self.reservation.advise(start..start + RETURNS_SIZE, Advice::LinuxDontNeed);
        cleared.expect("private anonymous pages can be discarded");
    }

    #[inline(always)]
    pub fn get(&self) -> *mut Frame {
        self.frame
    }
}
