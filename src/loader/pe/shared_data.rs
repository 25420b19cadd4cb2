//! `KUSER_SHARED_DATA`: a read-only page at one address in every process, where the kernel publishes facts that would
//! otherwise cost a system call. These are the ones that never change; the clocks are kept by `windows::time`.

use zerocopy::IntoBytes;

use super::arena::taken_away;
use super::layout::{ALLOCATION_GRANULARITY, SHARED_DATA, WINDOWS_VERSION};
use crate::memory::{Backing, MapError, Memory, Origin, PAGE_SIZE, Place, Protection, RegionKind};

/// The offsets of the fields, which are the same at both widths.
mod field {
    pub const TICK_COUNT_MULTIPLIER: usize = 0x4;
    pub const IMAGE_NUMBERS: usize = 0x2c;
    pub const SYSTEM_ROOT: usize = 0x30;
    pub const BUILD_NUMBER: usize = 0x260;
    pub const PRODUCT_TYPE: usize = 0x264;
    pub const PRODUCT_TYPE_IS_VALID: usize = 0x268;
    pub const NATIVE_ARCHITECTURE: usize = 0x26a;
    pub const VERSION: usize = 0x26c;
    pub const PROCESSOR_FEATURES: usize = 0x274;
    pub const PROCESSOR_COUNT: usize = 0x3c0;
}

/// Fixed point with 24 fractional bits: a tick is a millisecond.
const TICK_COUNT_MULTIPLIER: u32 = 1 << 24;
const WORKSTATION: u32 = 1;
const ARCHITECTURE_AMD64: u16 = 9;

/// The `PF_*` numbers of what the emulated processor has: CMPXCHG8B, MMX, SSE, RDTSC, PAE, SSE2, NX, SSE3,
/// CMPXCHG16B, XSAVE, fast fail, RDRAND, RDTSCP, SSSE3, SSE4.1, SSE4.2, AVX and AVX2.
pub const PROCESSOR_FEATURES: [usize; 18] = [2, 3, 6, 8, 9, 10, 12, 13, 14, 17, 23, 28, 32, 36, 37, 38, 39, 40];

pub(super) fn map(memory: &Memory, processor_count: u32) -> Result<(), MapError> {
    let mut page = [0u8; PAGE_SIZE as usize];
    let mut set = |offset: usize, bytes: &[u8]| page[offset..][..bytes.len()].copy_from_slice(bytes);
    let (major, minor, build) = WINDOWS_VERSION;
    set(field::TICK_COUNT_MULTIPLIER, TICK_COUNT_MULTIPLIER.as_bytes());
    set(field::IMAGE_NUMBERS, [object::pe::IMAGE_FILE_MACHINE_AMD64.0; 2].as_bytes());
    set(field::SYSTEM_ROOT, r"C:\Windows".encode_utf16().collect::<Vec<_>>().as_bytes());
    set(field::BUILD_NUMBER, build.as_bytes());
    set(field::PRODUCT_TYPE, WORKSTATION.as_bytes());
    set(field::PRODUCT_TYPE_IS_VALID, &[1]);
    set(field::NATIVE_ARCHITECTURE, ARCHITECTURE_AMD64.as_bytes());
    set(field::VERSION, [major, minor].as_bytes());
    PROCESSOR_FEATURES.iter().for_each(|feature| set(field::PROCESSOR_FEATURES + feature, &[1]));
    set(field::PROCESSOR_COUNT, processor_count.as_bytes());

    let origin = Origin::new(RegionKind::System, "KUSER_SHARED_DATA");
    memory.map(Place::At(SHARED_DATA), ALLOCATION_GRANULARITY, Protection::READ, Backing::Reserved, origin)?;
    memory.commit(SHARED_DATA..SHARED_DATA + PAGE_SIZE, Protection::READ)?;
    memory.patch(SHARED_DATA, &page).map_err(taken_away)
}
