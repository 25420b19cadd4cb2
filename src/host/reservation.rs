//! A range of host addresses that is inaccessible until parts of it are given contents.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, MsyncFlags, ProtFlags};

const ANONYMOUS: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

/// Rust holds no reference into a reservation, so its pages can be replaced at any time.
/// Methods take host addresses, and refuse those outside the reservation.
#[derive(Debug)]
pub struct Reservation {
    range: Range<usize>,
}

impl Reservation {
    pub fn anywhere(len: usize) -> io::Result<Self> {
        Self::reserve(0, len, MapFlags::empty())
    }

    /// Fails if any part of the range is in use.
    pub fn exactly(range: Range<usize>) -> io::Result<Self> {
        Self::reserve(range.start, range.len(), MapFlags::FIXED_NOREPLACE)
    }

    fn reserve(at: usize, len: usize, flags: MapFlags) -> io::Result<Self> {
        // SAFETY: without MAP_FIXED no existing mapping is replaced.
        let start = unsafe { mm::mmap_anonymous(at as _, len, ProtFlags::empty(), ANONYMOUS | flags)? } as usize;
        Ok(Self { range: start..start + len })
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    fn inside(&self, part: &Range<usize>) -> io::Result<*mut c_void> {
        if self.range.start <= part.start && part.start <= part.end && part.end <= self.range.end {
            Ok(part.start as _)
        } else {
            Err(io::ErrorKind::InvalidInput.into())
        }
    }

    /// Replaces the pages with zeros.
    pub fn map_zeros(&self, part: Range<usize>, protection: ProtFlags, shared: bool) -> io::Result<()> {
        let flags = if shared { MapFlags::SHARED | MapFlags::NORESERVE } else { ANONYMOUS };
        // SAFETY: the range is inside the reservation.
        unsafe { mm::mmap_anonymous(self.inside(&part)?, part.len(), protection, flags | MapFlags::FIXED)? };
        Ok(())
    }

    pub fn map_file(
        &self,
        part: Range<usize>,
        protection: ProtFlags,
        shared: bool,
        file: BorrowedFd,
        offset: u64,
    ) -> io::Result<()> {
        let flags = if shared { MapFlags::SHARED } else { ANONYMOUS };
        // SAFETY: the range is inside the reservation.
        unsafe { mm::mmap(self.inside(&part)?, part.len(), protection, flags | MapFlags::FIXED, file, offset)? };
        Ok(())
    }

    /// Replaces the pages with inaccessible ones whose contents `fill` wrote. No thread can see them half written.
    pub fn map_filled(&self, part: Range<usize>, fill: impl FnOnce(&mut [u8])) -> io::Result<()> {
        let (target, len) = (self.inside(&part)?, part.len());
        let flags = MapFlags::PRIVATE | MapFlags::POPULATE;
        // SAFETY: the staging pages are fresh and ours alone until they move into the reservation.
        unsafe {
            let staging = mm::mmap_anonymous(std::ptr::null_mut(), len, ProtFlags::READ | ProtFlags::WRITE, flags)?;
            fill(std::slice::from_raw_parts_mut(staging.cast(), len));
            mm::mprotect(staging, len, MprotectFlags::empty())?;
            mm::mremap_fixed(staging, len, len, MremapFlags::MAYMOVE, target)?;
        }
        Ok(())
    }

    pub fn protect(&self, part: Range<usize>, protection: ProtFlags) -> io::Result<()> {
        let flags = MprotectFlags::from_bits_retain(protection.bits());
        // SAFETY: the range is inside the reservation.
        Ok(unsafe { mm::mprotect(self.inside(&part)?, part.len(), flags) }?)
    }

    /// Moves one host mapping without copying it. The old pages stay mapped, and empty.
    pub fn move_pages(&self, from: Range<usize>, to: Range<usize>) -> io::Result<()> {
        let (source, target) = (self.inside(&from)?, self.inside(&to)?);
        // Leaving the source mapped keeps the kernel from ever placing something of the host's in the gap.
        let flags = MremapFlags::MAYMOVE | MremapFlags::DONTUNMAP;
        // SAFETY: both ranges are inside the reservation.
        unsafe { mm::mremap_fixed(source, from.len(), to.len(), flags, target)? };
        Ok(())
    }

    pub fn advise(&self, part: Range<usize>, advice: Advice) -> io::Result<()> {
        // SAFETY: the range is inside the reservation.
        Ok(unsafe { mm::madvise(self.inside(&part)?, part.len(), advice) }?)
    }

    pub fn flush(&self, part: Range<usize>) -> io::Result<()> {
        // SAFETY: the range is inside the reservation.
        Ok(unsafe { mm::msync(self.inside(&part)?, part.len(), MsyncFlags::SYNC) }?)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and nothing refers into it.
        let _ = unsafe { mm::munmap(self.range.start as _, self.range.len()) };
    }
}
