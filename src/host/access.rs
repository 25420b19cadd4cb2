//! Reads and writes that report a host fault instead of crashing, as a kernel's copies from user space do.
//!
//! Each instruction that may fault is listed in a link section with the place to resume. The signal handler looks it
//! up there and sets R8, so an access that succeeds costs nothing extra.
//!
//! # Safety
//! Every function takes addresses that are either inside a [`Reservation`](super::Reservation) or valid Rust memory.

use std::arch::asm;

/// Lists the instruction at local label `$at`, to be resumed at `$resume` with R8 set to 1.
macro_rules! may_fault {
    ($at:literal, $resume:literal) => {
        concat!(
            ".pushsection premain_fixups,\"aR\"\n.balign 4\n.long ",
            $at,
            " - .\n.long ",
            $resume,
            " - .\n.popsection"
        )
    };
}

unsafe extern "C" {
    static __start_premain_fixups: [i32; 2];
    static __stop_premain_fixups: [i32; 2];
}

/// Where to resume after a fault at host address `pc`, if that is one of this module's accesses.
pub(super) fn resume_address(pc: usize) -> Option<usize> {
    let (start, stop) = (&raw const __start_premain_fixups, &raw const __stop_premain_fixups);
    // SAFETY: the linker puts these symbols around the section that `may_fault!` fills with pairs.
    let fixups = unsafe { std::slice::from_raw_parts(start, (stop as usize - start as usize) / 8) };
    let absolute = |offset: &i32| (offset as *const i32 as usize).wrapping_add_signed(*offset as isize);
    fixups.iter().find(|[at, _]| absolute(at) == pc).map(|[_, resume]| absolute(resume))
}

/// Runs one instruction that may fault, and says whether it completed.
macro_rules! attempt {
    ($instruction:literal, $($operands:tt)*) => {{
        let mut failed = 0u32;
        // SAFETY: the caller vouches for the address, and a fault resumes after the instruction.
        unsafe {
            asm!("2:", $instruction, "3:", may_fault!("2b", "3b"), $($operands)*, inout("r8") failed, options(nostack))
        };
        failed == 0
    }};
}

/// Loads 1, 2, 4 or 8 bytes in one access.
///
/// # Safety
/// See the module.
#[inline(always)]
pub unsafe fn load(at: usize, size: usize) -> Option<u64> {
    let value: u64;
    let done = match size {
        1 => attempt!("movzx {0:e}, byte ptr [{1}]", out(reg) value, in(reg) at),
        2 => attempt!("movzx {0:e}, word ptr [{1}]", out(reg) value, in(reg) at),
        4 => attempt!("mov {0:e}, [{1}]", out(reg) value, in(reg) at),
        _ => attempt!("mov {0}, [{1}]", out(reg) value, in(reg) at),
    };
    done.then_some(value)
}

/// Stores 1, 2, 4 or 8 bytes in one access.
///
/// # Safety
/// See the module.
#[inline(always)]
pub unsafe fn store(at: usize, size: usize, value: u64) -> bool {
    match size {
        1 => attempt!("mov [{1}], {0:l}", in(reg) value, in(reg) at),
        2 => attempt!("mov [{1}], {0:x}", in(reg) value, in(reg) at),
        4 => attempt!("mov [{1}], {0:e}", in(reg) value, in(reg) at),
        _ => attempt!("mov [{1}], {0}", in(reg) value, in(reg) at),
    }
}

/// Copies forwards, so ranges may overlap only if `to` is below `from`. On failure a prefix may have been copied.
///
/// # Safety
/// See the module.
#[inline]
pub unsafe fn copy(to: usize, from: usize, len: usize) -> bool {
    /// `rep movsb` takes longer to start than this many bytes take one vector at a time.
    const SHORT: usize = 256;
    const VECTOR: usize = 16;
    if len > SHORT {
        return attempt!("rep movsb", inout("rdi") to => _, inout("rsi") from => _, inout("rcx") len => _);
    }
    let mut done = 0;
    while len - done >= VECTOR {
        let vector: std::arch::x86_64::__m128i;
        if !(attempt!("movups {0}, [{1}]", out(xmm_reg) vector, in(reg) from + done)
            && attempt!("movups [{1}], {0}", in(xmm_reg) vector, in(reg) to + done))
        {
            return false;
        }
        done += VECTOR;
    }
    for size in [8, 4, 2, 1] {
        if len - done >= size {
            // SAFETY: the caller vouches for both ranges.
            if !unsafe { load(from + done, size).is_some_and(|value| store(to + done, size, value)) } {
                return false;
            }
            done += size;
        }
    }
    true
}

/// # Safety
/// See the module.
pub unsafe fn fill(to: usize, byte: u8, len: usize) -> bool {
    attempt!("rep stosb", inout("rdi") to => _, in("al") byte, inout("rcx") len => _)
}

/// Atomically replaces `expected` with `new`, and returns what was there. Sixteen bytes must be aligned.
///
/// # Safety
/// See the module.
#[inline]
pub unsafe fn compare_exchange(at: usize, size: usize, expected: u128, new: u128) -> Option<u128> {
    let (mut low, mut high, new_low) = (expected as u64, (expected >> 64) as u64, new as u64);
    let done = match size {
        1 => attempt!("lock cmpxchg [{1}], {0:l}", in(reg) new_low, in(reg) at, inout("rax") low),
        2 => attempt!("lock cmpxchg [{1}], {0:x}", in(reg) new_low, in(reg) at, inout("rax") low),
        4 => attempt!("lock cmpxchg [{1}], {0:e}", in(reg) new_low, in(reg) at, inout("rax") low),
        8 => attempt!("lock cmpxchg [{1}], {0}", in(reg) new_low, in(reg) at, inout("rax") low),
        _ => {
            let mut failed = 0u32;
            // SAFETY: as in `attempt!`. RBX cannot be an operand, so it is swapped in, and back even after a fault.
            unsafe {
                asm!(
                    "xchg rsi, rbx", "2:", "lock cmpxchg16b [rdi]", "3:", "mov rbx, rsi", may_fault!("2b", "3b"),
                    inout("rsi") new_low => _, in("rcx") (new >> 64) as u64, in("rdi") at,
                    inout("rax") low, inout("rdx") high, inout("r8") failed, options(nostack),
                );
            }
            failed == 0
        }
    };
    done.then_some(u128::from(high) << 64 | u128::from(low))
}
