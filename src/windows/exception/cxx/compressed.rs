//! The compact form of a function's tables, which `__CxxFrameHandler4` reads: optional fields are left out, numbers
//! take one to five bytes, and each catch block has tables of its own.

use super::Base;
use super::function::{Catch, Clauses, Cleanup, Function, NO_STATE, State, Try};
use crate::memory::{Memory, PageFault};

/// No compiler emits longer lists; a corrupt count must not exhaust the host's memory.
const MAX_ENTRIES: u32 = 1 << 20;

mod function_flag {
    pub const IS_CATCH: u8 = 1;
    /// The code is in several parts, each with its own transitions.
    pub const IS_SEPARATED: u8 = 2;
    pub const HAS_OPTIMIZER_FLAGS: u8 = 4;
    pub const HAS_STATES: u8 = 8;
    pub const HAS_TRIES: u8 = 0x10;
    pub const SYNCHRONOUS: u8 = 0x20;
    pub const NOEXCEPT: u8 = 0x40;
}

mod catch_flag {
    pub const HAS_ADJECTIVES: u8 = 1;
    pub const HAS_TYPE: u8 = 2;
    pub const HAS_VARIABLE: u8 = 4;
    pub const CONTINUATIONS_ARE_RVAS: u8 = 8;
    pub const CONTINUATIONS_SHIFT: u8 = 4;
}

struct Cursor<'a> {
    memory: &'a Memory,
    base: Base,
    at: u64,
}

/// The length of the number that starts with this byte, whose low bits count in unary.
fn number_length(first: u8) -> usize {
    first.trailing_ones().min(4) as usize + 1
}

fn decode_number(bytes: &[u8]) -> u32 {
    let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    (value >> if bytes.len() == 5 { 8 } else { bytes.len() }) as u32
}

impl Cursor<'_> {
    fn take(&mut self, bytes: &mut [u8]) -> Result<(), PageFault> {
        self.memory.read_bytes(self.at, bytes)?;
        self.at += bytes.len() as u64;
        Ok(())
    }

    fn byte(&mut self) -> Result<u8, PageFault> {
        let mut byte = [0];
        self.take(&mut byte).map(|()| byte[0])
    }

    fn number(&mut self) -> Result<u32, PageFault> {
        let bytes = &mut [0; 5][..number_length(self.memory.read(self.at)?)];
        self.take(bytes).map(|()| decode_number(bytes))
    }

    /// An RVA, which always takes four bytes.
    fn address(&mut self) -> Result<u64, PageFault> {
        let mut bytes = [0; 4];
        self.take(&mut bytes).map(|()| self.base.address(u32::from_le_bytes(bytes)))
    }

    /// The counted list at `address`; empty if that is null.
    fn list<T>(
        &self,
        address: u64,
        mut entry: impl FnMut(&mut Self) -> Result<T, PageFault>,
    ) -> Result<Vec<T>, PageFault> {
        let mut cursor = Self { at: address, ..*self };
        let count = if address == 0 { 0 } else { cursor.number()?.min(MAX_ENTRIES) };
        (0..count).map(|_| entry(&mut cursor)).collect()
    }

    fn states(&self, address: u64) -> Result<Vec<State>, PageFault> {
        let mut starts = Vec::new();
        self.list(address, |cursor| {
            let start = cursor.at;
            let head = cursor.number()?;
            // An entry names the state before it by the distance back to that one's entry.
            let previous =
                starts.binary_search(&start.wrapping_sub((head >> 2).into())).map_or(NO_STATE, |index| index as i32);
            starts.push(start);
            let cleanup = match head & 3 {
                0 => None,
                1 => Some(Cleanup::Destroy { destructor: cursor.address()?, offset: cursor.number()? }),
                2 => Some(Cleanup::DestroyThroughPointer { destructor: cursor.address()?, offset: cursor.number()? }),
                _ => Some(Cleanup::Funclet(cursor.address()?)),
            };
            Ok(State { previous, cleanup })
        })
    }
}

/// The tables at `address`, for the part of the function that starts at `start`.
pub fn function(memory: &Memory, base: Base, address: u64, start: u64) -> Result<Function, PageFault> {
    use function_flag::*;
    let mut cursor = Cursor { memory, base, at: address };
    let flags = cursor.byte()?;
    let has = |flag| flags & flag != 0;
    if has(HAS_OPTIMIZER_FLAGS) {
        cursor.number()?;
    }
    let states = if has(HAS_STATES) { cursor.address()? } else { 0 };
    let tries = if has(HAS_TRIES) { cursor.address()? } else { 0 };
    let mut transitions = cursor.address()?;
    if has(IS_SEPARATED) {
        let parts = cursor.list(transitions, |cursor| Ok((cursor.address()?, cursor.address()?)))?;
        transitions = parts.into_iter().find(|&(part, _)| part == start).map_or(0, |(_, transitions)| transitions);
    }
    let mut pc = start;
    Ok(Function {
        parent_slot: has(IS_CATCH).then(|| cursor.number()).transpose()?,
        states: cursor.states(states)?,
        tries: cursor.list(tries, |cursor| {
            Ok(Try {
                low: cursor.number()? as i32,
                high: cursor.number()? as i32,
                catch_high: cursor.number()? as i32,
                clauses: Clauses::Compressed { base, address: cursor.address()?, function: start },
            })
        })?,
        transitions: cursor.list(transitions, |cursor| {
            pc = pc.wrapping_add(cursor.number()?.into());
            Ok((pc, cursor.number()?.wrapping_sub(1) as i32))
        })?,
        synchronous: has(SYNCHRONOUS),
        noexcept: has(NOEXCEPT),
    })
}

pub fn catches(memory: &Memory, base: Base, address: u64, function: u64) -> Result<Vec<Catch>, PageFault> {
    use catch_flag::*;
    Cursor { memory, base, at: address }.list(address, |cursor| {
        let flags = cursor.byte()?;
        let has = |flag| flags & flag != 0;
        let mut catch = Catch {
            adjectives: if has(HAS_ADJECTIVES) { cursor.number()? } else { 0 },
            caught: crate::memory::Ptr::new(if has(HAS_TYPE) { cursor.address()? } else { 0 }),
            offset: if has(HAS_VARIABLE) { cursor.number()? as i32 } else { 0 },
            block: cursor.address()?,
            ..Catch::default()
        };
        for _ in 0..flags >> CONTINUATIONS_SHIFT & 3 {
            let is_rva = has(CONTINUATIONS_ARE_RVAS);
            catch.continuations.push(if is_rva {
                cursor.address()?
            } else {
                function.wrapping_add(cursor.number()?.into())
            });
        }
        Ok(catch)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_decode() {
        let cases: [(&[u8], u32); 5] = [
            (&[0xfe], 0x7f),
            (&[0x01, 0x02], 0x80),
            (&[0x03, 0x00, 0x02], 0x4000),
            (&[0xf7, 0xff, 0xff, 0xff], 0x0fff_ffff),
            (&[0x0f, 0x78, 0x56, 0x34, 0xf2], 0xf234_5678),
        ];
        for (bytes, value) in cases {
            assert_eq!((number_length(bytes[0]), decode_number(bytes)), (bytes.len(), value));
        }
    }
}
