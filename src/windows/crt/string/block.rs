//! Functions on blocks of bytes.

use super::compare;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::crt::errors::require;
use crate::windows::crt::{CRT, INTRINSICS, text};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in INTRINSICS:
        memcpy = copy;
        memmove = copy;
        memset = fill;
        memcmp = order;
        memchr = find;
    },
    exports! { cdecl in CRT:
        _memccpy = copy_through;
        _swab = swap_pairs;
    },
];

/// Microsoft's `memcpy` allows overlap too, and programs rely on it.
fn copy(thread: &mut Thread, to: Ptr, from: Ptr, size: Word) -> Result<Ptr> {
    thread.memory().copy(to.address(), from.address(), size.0)?;
    Ok(to)
}

fn fill(thread: &mut Thread, to: Ptr, byte: u8, size: Word) -> Result<Ptr> {
    thread.memory().fill(to.address(), byte, size.0)?;
    Ok(to)
}

fn order(thread: &mut Thread, left: Ptr, right: Ptr, size: Word) -> Result<i32> {
    let mismatch = |left: &[u8], right: &[u8]| {
        if left == right { None } else { left.iter().zip(right).position(|(left, right)| left != right) }
    };
    let (left, right) = compare::first_difference(thread.memory(), left, right, size.0, mismatch)?;
    Ok(left.cmp(&right) as i32)
}

fn find(thread: &mut Thread, block: Ptr, byte: u8, size: Word) -> Result<Ptr> {
    let offset = text::scan(thread.memory(), block, size.0, |chunk| memchr::memchr(byte, chunk))?;
    Ok(if offset < size.0 { block.byte_add(offset) } else { Ptr::NULL })
}

fn copy_through(thread: &mut Thread, to: Ptr, from: Ptr, byte: u8, size: Word) -> Result<Ptr> {
    let through = find(thread, from, byte, size)?.non_null().map(|found| found.address() - from.address() + 1);
    copy(thread, to, from, through.map_or(size, Word))?;
    Ok(through.map_or(Ptr::NULL, |size| to.byte_add(size)))
}

fn swap_pairs(thread: &mut Thread, from: Ptr<u16>, to: Ptr<u16>, size: i32) -> Result<()> {
    require(thread, !from.is_null() && !to.is_null() && size >= 0)?;
    for offset in (0..size as u64 & !1).step_by(2) {
        to.byte_add(offset).write(thread.memory(), from.byte_add(offset).read(thread.memory())?.swap_bytes())?;
    }
    Ok(())
}
