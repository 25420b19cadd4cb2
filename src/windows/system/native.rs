//! ntdll's helpers for counted strings and memory.

use zerocopy::IntoBytes;

use crate::loader::pe::layout::UnicodeString;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, NTDLL, Result, Str, exports};
use crate::windows::codes::Status;
use crate::windows::text::{self, from_wide, to_wide, write_terminated};
use crate::windows::{Thread, heap};

pub const FAMILY: Family = exports! { stdcall in NTDLL:
    RtlAnsiStringToUnicodeString = convert<u8, u16>;
    RtlCompareMemory = count_equal_bytes;
    RtlCompareUnicodeString = compare;
    RtlDowncaseUnicodeChar = lower;
    RtlEqualUnicodeString = equal;
    RtlFillMemory = fill;
    RtlFreeAnsiString = free;
    RtlFreeUnicodeString = free;
    RtlInitAnsiString / RtlInitUnicodeString = initialize;
    RtlInitAnsiStringEx / RtlInitUnicodeStringEx = initialize;
    RtlInitString = initialize<u8>;
    RtlMoveMemory = copy;
    RtlUnicodeStringToAnsiString = convert<u16, u8>;
    RtlUpcaseUnicodeChar = upper;
    RtlZeroMemory = zero;
};

/// `ANSI_STRING` has the same layout.
type Counted = Ptr<UnicodeString>;

/// The length of some text in bytes, and with its zero.
fn lengths<C: Char>(units: &[C]) -> Result<(u16, u16)> {
    let capacity = u16::try_from(size_of_val(units) + size_of::<C>()).map_err(|_| Status::NAME_TOO_LONG)?;
    Ok((units.as_bytes().len() as u16, capacity))
}

fn initialize<C: Char>(thread: &mut Thread, string: Counted, text: Str<C>) -> Result<Status> {
    let (length, capacity) = if text.is_null() { (0, 0) } else { lengths(&text.units(thread.memory())?)? };
    string.write(thread.memory(), UnicodeString { length, capacity, buffer: text.0.cast() })?;
    Ok(Status::SUCCESS)
}

fn convert<From: Char, To: Char>(thread: &mut Thread, to: Counted, from: Counted, allocate: u8) -> Result<Status> {
    let (memory, process) = (thread.memory(), &thread.process);
    let source = from.read(memory)?;
    let units =
        memory.read_vec::<From>(source.buffer.address(), u64::from(source.length) / size_of::<From>() as u64)?;
    let units = from_wide::<To>(process, &to_wide(process, &units));
    let (length, capacity) = lengths(&units)?;
    let target = match allocate {
        0 => UnicodeString { length, ..to.read(memory)? },
        _ => UnicodeString { length, capacity, buffer: Ptr::new(heap::allocate(process, capacity.into())?) },
    };
    if target.capacity < capacity {
        return Err(Status::BUFFER_OVERFLOW.into());
    }
    write_terminated(memory, target.buffer.cast(), &units)?;
    to.write(memory, target)?;
    Ok(Status::SUCCESS)
}

fn free(thread: &mut Thread, string: Counted) -> Result<()> {
    heap::free(&thread.process, string.read(thread.memory())?.buffer.address())?;
    Ok(string.write(thread.memory(), UnicodeString::default())?)
}

fn compare(thread: &mut Thread, left: Counted, right: Counted, ignore_case: u8) -> Result<i32> {
    let (left, right) =
        (left.read(thread.memory())?.text(thread.memory())?, right.read(thread.memory())?.text(thread.memory())?);
    let value = |&unit: &u16| i32::from(if ignore_case != 0 { text::upper(unit) } else { unit });
    let difference = left.iter().zip(&right).map(|(a, b)| value(a) - value(b)).find(|&difference| difference != 0);
    Ok(difference.unwrap_or(left.len() as i32 - right.len() as i32))
}

fn equal(thread: &mut Thread, left: Counted, right: Counted, ignore_case: u8) -> Result<bool> {
    Ok(compare(thread, left, right, ignore_case)? == 0)
}

fn upper(_: &mut Thread, unit: u16) -> Result<u16> {
    Ok(text::upper(unit))
}

fn lower(_: &mut Thread, unit: u16) -> Result<u16> {
    Ok(text::lower(unit))
}

fn copy(thread: &mut Thread, to: Ptr, from: Ptr, size: Word) -> Result<()> {
    Ok(thread.memory().copy(to.address(), from.address(), size.0)?)
}

fn fill(thread: &mut Thread, to: Ptr, size: Word, byte: u8) -> Result<()> {
    Ok(thread.memory().fill(to.address(), byte, size.0)?)
}

fn zero(thread: &mut Thread, to: Ptr, size: Word) -> Result<()> {
    fill(thread, to, size, 0)
}

fn count_equal_bytes(thread: &mut Thread, left: Ptr, right: Ptr, size: Word) -> Result<Word> {
    let mut count = 0;
    while count < size.0
        && left.byte_add(count).read(thread.memory())? == right.byte_add(count).read(thread.memory())?
    {
        count += 1;
    }
    Ok(Word(count))
}
