//! The small machine on which every case runs, natively and emulated.

use premain::cpu::Cpu;
use premain::memory::{Access, PAGE_SIZE};

pub const PAGE: usize = PAGE_SIZE as usize;
/// One executable page. It is filled with `int3`, which ends a case wherever it jumps.
pub const CODE: u64 = 0x2345_0000;
/// One page of zeros that cannot be written.
pub const READ_ONLY: u64 = DATA - PAGE_SIZE;
/// One writable page, with nothing after it.
pub const DATA: u64 = 0x3456_1000;

const INT3: u8 = 0xcc;

pub type Page = [u8; PAGE];

pub fn code_page(offset: usize, code: &[u8]) -> Box<Page> {
    let mut page = Box::new([INT3; PAGE]);
    page[offset..][..code.len()].copy_from_slice(code);
    page
}

#[derive(Clone)]
pub struct State {
    pub cpu: Cpu,
    pub data: Box<Page>,
}

/// The exception that ended a case, as the hardware tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    Divide,
    Debug,
    Breakpoint,
    Overflow,
    BoundRange,
    InvalidOpcode,
    Protection,
    Page(u64, Access),
    X87,
    Simd,
}

impl Trap {
    /// Whether the instruction finished.
    pub fn follows_instruction(self) -> bool {
        matches!(self, Self::Debug | Self::Breakpoint | Self::Overflow | Self::Page(_, Access::Execute))
    }
}

#[derive(Clone)]
pub struct Outcome {
    pub state: State,
    pub trap: Trap,
}
