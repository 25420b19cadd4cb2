//! Taking and returning text in functions that have an A and a W form. Inside, text is always UTF-16.

use zerocopy::IntoBytes;

use super::ansi_code_page;
use crate::memory::{Memory, PageFault, Ptr};
use crate::windows::api::{Char, Result, Str};
use crate::windows::codes::Error;
use crate::windows::{Process, Thread};

pub fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().collect()
}

pub fn to_wide<C: Char>(process: &Process, units: &[C]) -> Vec<u16> {
    if C::WIDE {
        units.iter().map(|&unit| unit.into()).collect()
    } else {
        ansi_code_page(process).decode(units.as_bytes())
    }
}

pub fn from_wide<C: Char>(process: &Process, text: &[u16]) -> Vec<C> {
    if C::WIDE {
        text.iter().copied().map(C::from_unit).collect()
    } else {
        ansi_code_page(process).encode(text).into_iter().map(C::from).collect()
    }
}

/// The upper case by which Windows compares names: one unit for one.
#[inline]
pub fn upper(unit: u16) -> u16 {
    change_case(unit, u8::to_ascii_uppercase, char::to_uppercase, char::to_lowercase)
}

#[inline]
pub fn lower(unit: u16) -> u16 {
    change_case(unit, u8::to_ascii_lowercase, char::to_lowercase, char::to_uppercase)
}

/// Only pairs that map to each other count, which leaves the likes of `ß`, `ı` and `µ` alone.
#[inline]
fn change_case<To: ExactSizeIterator<Item = char>, Back: Iterator<Item = char>>(
    unit: u16,
    ascii: fn(&u8) -> u8,
    to: fn(char) -> To,
    back: fn(char) -> Back,
) -> u16 {
    if unit < 0x80 {
        return ascii(&(unit as u8)).into();
    }
    let Some(character) = char::from_u32(unit.into()) else { return unit };
    let changed = Some(to(character)).filter(|changed| changed.len() == 1).and_then(|mut changed| changed.next());
    changed.filter(|&changed| back(changed).eq([character])).map_or(unit, |changed| changed as u16)
}

pub fn equal_ignoring_case(left: &[u16], right: &[u16]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(&a, &b)| a == b || upper(a) == upper(b))
}

impl<C: Char> Str<C> {
    pub fn wide(self, thread: &Thread) -> Result<Vec<u16>, PageFault> {
        Ok(to_wide(&thread.process, &self.units(thread.memory())?))
    }

    /// Unpaired surrogates become U+FFFD.
    pub fn string(self, thread: &Thread) -> Result<String, PageFault> {
        Ok(String::from_utf16_lossy(&self.wide(thread)?))
    }

    /// `None` if the pointer is null.
    pub fn optional(self, thread: &Thread) -> Result<Option<Vec<u16>>, PageFault> {
        (!self.is_null()).then(|| self.wide(thread)).transpose()
    }
}

/// Reads `count` units, or up to the zero if `count` is negative.
pub fn read_counted<C: Char>(memory: &Memory, text: Ptr<C>, count: i32) -> Result<Vec<C>, PageFault> {
    u64::try_from(count).map_or_else(|_| Str(text).units(memory), |count| memory.read_vec(text.address(), count))
}

/// Writes units and a zero.
pub fn write_terminated<C: Char>(memory: &Memory, buffer: Ptr<C>, units: &[C]) -> Result<(), PageFault> {
    memory.write_bytes(buffer.address(), units.as_bytes())?;
    buffer.byte_add(size_of_val(units) as u64).write(memory, C::from(0))
}

/// A caller's buffer with its capacity in units. Its methods are Windows' conventions for returning text.
#[derive(Clone, Copy, Debug)]
pub struct Buffer<C>(pub Ptr<C>, pub u32);

impl<C: Char> Buffer<C> {
    /// Writes the text and a zero if they fit. Returns the text's length in units, and whether they did.
    pub fn try_write(self, thread: &Thread, text: &[u16]) -> Result<(u32, bool), PageFault> {
        let units = from_wide::<C>(&thread.process, text);
        let fits = !self.0.is_null() && units.len() < self.1 as usize;
        if fits {
            write_terminated(thread.memory(), self.0, &units)?;
        }
        Ok((units.len() as u32, fits))
    }

    /// As `GetCurrentDirectory`: the length, or if the text does not fit, the capacity that it needs.
    pub fn write_or_size(self, thread: &Thread, text: &[u16]) -> Result<u32, PageFault> {
        self.try_write(thread, text).map(|(length, fits)| length + u32::from(!fits))
    }

    /// As `GetLocaleInfo`: the length with the zero. A capacity of 0 asks for that; any other must be enough.
    pub fn write_or_fail(self, thread: &Thread, text: &[u16]) -> Result<u32> {
        match self.try_write(thread, text)? {
            (_, false) if self.1 != 0 => Err(Error::INSUFFICIENT_BUFFER.into()),
            (length, _) => Ok(length + 1),
        }
    }

    /// As `GetModuleFileName`: writes what fits and a zero. Returns the units before the zero, and whether that is all.
    pub fn write_truncated(self, thread: &Thread, text: &[u16]) -> Result<(u32, bool), PageFault> {
        let Some(room) = (self.1 as usize).checked_sub(1) else { return Ok((0, false)) };
        let units = from_wide::<C>(&thread.process, text);
        let written = &units[..units.len().min(room)];
        write_terminated(thread.memory(), self.0, written)?;
        Ok((written.len() as u32, written.len() == units.len()))
    }
}

/// As `GetComputerName`: `size` holds the capacity. It gets the length, or with `too_small` the capacity needed.
pub fn write_sized<C: Char>(
    thread: &Thread,
    buffer: Ptr<C>,
    size: Ptr<u32>,
    text: &[u16],
    too_small: Error,
) -> Result<()> {
    let (length, fits) = Buffer(buffer, size.read(thread.memory())?).try_write(thread, text)?;
    size.write(thread.memory(), length + u32::from(!fits))?;
    if fits { Ok(()) } else { Err(too_small.into()) }
}
