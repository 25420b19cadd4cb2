//! The vocabulary of the address space.

use std::fmt;
use std::ops::Range;

pub const PAGE_SIZE: u64 = 4096;

pub const fn page_floor(address: u64) -> u64 {
    address & !(PAGE_SIZE - 1)
}

/// Rounds up to a page, saturating at the last one.
pub const fn page_ceil(address: u64) -> u64 {
    page_floor(address.saturating_add(PAGE_SIZE - 1))
}

/// The whole pages that `len` bytes at `address` touch.
pub const fn pages(address: u64, len: u64) -> Range<u64> {
    page_floor(address)..page_ceil(address.saturating_add(len))
}

/// The size of a guest pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    Bits32,
    Bits64,
}

impl Width {
    #[inline]
    pub fn pick<T>(self, for_32: T, for_64: T) -> T {
        if self.is_64() { for_64 } else { for_32 }
    }

    #[inline]
    pub const fn is_64(self) -> bool {
        matches!(self, Self::Bits64)
    }

    #[inline]
    pub const fn bytes(self) -> u64 {
        if self.is_64() { 8 } else { 4 }
    }

    pub const fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    #[inline]
    pub const fn truncate(self, value: u64) -> u64 {
        if self.is_64() { value } else { value as u32 as u64 }
    }

    #[inline]
    pub const fn sign_extend(self, value: u64) -> i64 {
        if self.is_64() { value as i64 } else { value as i32 as i64 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Execute,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Execute => "execution",
        })
    }
}

bitflags::bitflags! {
    /// The first three bits have the values of `PROT_*`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Protection: u8 {
        const READ = 1;
        const WRITE = 2;
        const EXECUTE = 4;
        /// The first access faults with [`FaultCause::Guard`], and clears this bit for that page.
        const GUARD = 8;
        const READ_WRITE = 3;
        const READ_EXECUTE = 5;
    }
}

impl Protection {
    /// On x86 a page that can be accessed at all can be read.
    pub fn allows(self, access: Access) -> bool {
        self.intersects(match access {
            Access::Read => Self::READ | Self::WRITE | Self::EXECUTE,
            Access::Write => Self::WRITE,
            Access::Execute => Self::EXECUTE,
        })
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let letter = |bit, letter| if self.contains(bit) { letter } else { '-' };
        write!(f, "{}{}{}", letter(Self::READ, 'r'), letter(Self::WRITE, 'w'), letter(Self::EXECUTE, 'x'))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultCause {
    #[error("nothing is mapped there")]
    Unmapped,
    #[error("the page is reserved but not committed")]
    Reserved,
    #[error("the page's protection forbids it")]
    Protection,
    #[error("it is a guard page")]
    Guard,
    /// The page lies past the end of its file, or the host has no room for it.
    #[error("the page has no contents")]
    Backing,
}

/// An access that the address space refuses. `address` is the first byte that could not be accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid {access} at {address:#x}: {cause}")]
pub struct PageFault {
    pub address: u64,
    pub access: Access,
    pub cause: FaultCause,
}

#[derive(Debug, thiserror::Error)]
pub enum MapError {
    #[error("the range is empty, not page-aligned or outside user space")]
    InvalidRange,
    #[error("the range is in use")]
    Occupied,
    #[error("part of the range is not mapped")]
    NotMapped,
    /// No gap is large enough, the memory limit is reached, or the host has run out of mappings.
    #[error("out of memory")]
    OutOfMemory,
    #[error(transparent)]
    Host(std::io::Error),
}

impl From<std::io::Error> for MapError {
    fn from(error: std::io::Error) -> Self {
        if error.kind() == std::io::ErrorKind::OutOfMemory { Self::OutOfMemory } else { Self::Host(error) }
    }
}
