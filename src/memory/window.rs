//! The window: the host reservation that holds a guest's bytes.

use std::io;
use std::ops::Range;

use super::Width;
use crate::host::Reservation;

/// No guest page lies below this, as on Linux and Windows.
pub const LOWEST_ADDRESS: u64 = 0x1_0000;

pub struct Window {
    pub(super) reservation: Reservation,
    /// The host address of guest address zero.
    base: usize,
    size: u64,
}

impl Window {
    /// The inaccessible bytes on each side of a 64-bit window. Translated code leaves an access unchecked when it
    /// can miss the window by less than this: a checked base plus a scaled 32-bit index and a displacement.
    pub const GUARD: u64 = 1 << 36;

    /// No instruction reaches farther from its operand's address. `bt` comes closest, with an offset of 2^32 bits.
    /// A 32-bit window has this much on each side.
    pub const FARTHEST_BIT: u64 = 1 << 30;

    pub const fn size_for(width: Width) -> u64 {
        if width.is_64() { 1 << 40 } else { 1 << 32 }
    }

    /// The first window of a host process starts at host address zero, so that its addresses need no base added.
    /// Negative addresses belong to the kernel and serve as its lower guard.
    pub(super) fn new(width: Width) -> io::Result<Self> {
        let size = Self::size_for(width);
        let guard = width.pick(Self::FARTHEST_BIT, Self::GUARD) as usize;
        if let Ok(reservation) = Reservation::exactly(LOWEST_ADDRESS as usize..size as usize + guard) {
            return Ok(Self { reservation, base: 0, size });
        }
        let reservation = Reservation::anywhere(size as usize + 2 * guard)?;
        Ok(Self { base: reservation.range().start + guard, reservation, size })
    }

    pub fn base(&self) -> usize {
        self.base
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The host address of `len` guest bytes, if they all lie in the window.
    #[inline(always)]
    pub(super) fn host(&self, address: u64, len: u64) -> Option<usize> {
        (address < self.size && len <= self.size - address).then(|| self.base + address as usize)
    }

    pub(super) fn host_range(&self, range: &Range<u64>) -> Range<usize> {
        self.base + range.start as usize..self.base + range.end as usize
    }
}
