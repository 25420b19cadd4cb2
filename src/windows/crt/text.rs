//! C strings in guest memory: scanning them in place, storing them, and turning them into names.

use smallvec::SmallVec;
use zerocopy::IntoBytes;

use super::errors::{ERANGE, invalid, require};
use super::locale;
use super::pure::number::Source;
use super::pure::unit::{Unit, recast};
use super::runtime::{Buffer, Crt};
use crate::memory::{Memory, PAGE_SIZE, PageFault, Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Result, Str};
use crate::windows::io::path;
use crate::windows::text::{CodePage, ansi_code_page};

/// The size of a destination, in units.
pub type Capacity = Word;

pub const UNLIMITED: u64 = u64::MAX;
/// Units that are copied out at a time.
pub const CHUNK: usize = 128;
/// Most strings end within this many.
const FIRST_CHUNK: u64 = 48;

pub fn advance<U: Unit>(text: Ptr<U>, units: u64) -> Ptr<U> {
    text.byte_add(units.wrapping_mul(U::SIZE))
}

/// Whether a count is `_TRUNCATE`.
pub fn is_truncate(thread: &Thread, count: Word) -> bool {
    count.0 == thread.width().truncate(u64::MAX)
}

/// How many units, up to `limit` and `CHUNK`, can be read without touching a page that the first does not.
#[inline]
pub fn safe_count<U: Unit>(text: Ptr<U>, limit: u64) -> usize {
    ((PAGE_SIZE - text.address() % PAGE_SIZE) / U::SIZE).clamp(1, CHUNK as u64).min(limit) as usize
}

/// Shows the units to `find`, a chunk at a time, until it gives an index. Returns that unit's offset, or `limit`.
#[inline]
pub fn scan<U: Unit>(
    memory: &Memory,
    text: Ptr<U>,
    limit: u64,
    mut find: impl FnMut(&[U]) -> Option<usize>,
) -> Result<u64, PageFault> {
    let (mut buffer, mut done) = ([U::NUL; CHUNK], 0);
    while done < limit {
        let at = advance(text, done);
        let chunk = &mut buffer[..safe_count(at, (limit - done).min(done + FIRST_CHUNK))];
        memory.read_bytes(at.address(), chunk.as_mut_bytes())?;
        if let Some(index) = find(chunk) {
            return Ok(done + index as u64);
        }
        done += chunk.len() as u64;
    }
    Ok(limit)
}

#[inline]
pub fn length<U: Unit>(memory: &Memory, text: Ptr<U>, limit: u64) -> Result<u64, PageFault> {
    scan(memory, text, limit, |chunk| U::find(chunk, U::NUL))
}

/// Reads a string that is usually short without allocating.
#[inline]
pub fn read_short<U: Unit>(memory: &Memory, text: Str<U>) -> Result<SmallVec<[U; CHUNK]>, PageFault> {
    let mut units = SmallVec::new();
    append(memory, text, UNLIMITED, &mut units).map(|()| units)
}

/// Appends at most `limit` units of a string.
#[inline]
pub fn append<U: Unit>(
    memory: &Memory,
    text: Str<U>,
    limit: u64,
    to: &mut SmallVec<impl smallvec::Array<Item = U>>,
) -> Result<(), PageFault> {
    let take = |chunk: &[U]| {
        let end = U::find(chunk, U::NUL);
        to.extend(chunk[..end.unwrap_or(chunk.len())].iter().copied());
        end
    };
    scan(memory, text.0, limit, take).map(drop)
}

/// Null reads as empty.
pub fn read_optional<U: Unit>(memory: &Memory, text: Str<U>) -> Result<Vec<U>, PageFault> {
    if text.is_null() { Ok(Vec::new()) } else { text.units(memory) }
}

/// Reads a null-terminated array of strings.
pub fn read_list<U: Unit>(memory: &Memory, mut list: Ptr<Ptr<U>>) -> Result<Vec<Vec<U>>, PageFault> {
    /// Far more than a command line or an environment can hold.
    const MAX_UNITS: usize = 1 << 24;
    let (mut strings, mut total) = (Vec::new(), 0);
    while let Some(string) = list.read(memory)?.non_null().filter(|_| total < MAX_UNITS) {
        let string = Str(string).units(memory)?;
        total += string.len() + 1;
        strings.push(string);
        list = list.at(1, memory.width());
    }
    Ok(strings)
}

/// Stores the text and a terminator.
#[inline]
pub fn write<U: Unit>(memory: &Memory, to: Ptr<U>, text: &[U]) -> Result<Ptr<U>, PageFault> {
    memory.write_bytes(to.address(), text.as_bytes())?;
    advance(to, text.len() as u64).write(memory, U::NUL).map(|()| to)
}

/// Stores the text as the `_s` functions do: if it does not fit, the destination is emptied.
pub fn write_checked<U: Unit>(thread: &mut Thread, to: Ptr<U>, capacity: Capacity, text: &[U]) -> Result<()> {
    require(thread, !to.is_null() && capacity.0 > 0)?;
    let fits = (text.len() as u64) < capacity.0;
    write(thread.memory(), to, if fits { text } else { &[] })?;
    if fits { Ok(()) } else { invalid(thread, ERANGE) }
}

pub fn in_buffer<U: Unit>(thread: &mut Thread, buffer: Buffer, text: &[U]) -> Result<Ptr<U>> {
    let to = Crt::of(thread)?.buffer(buffer, (text.len() as u64 + 1) * U::SIZE)?;
    Ok(write(thread.memory(), to, text)?)
}

/// The code page of narrow file names: UTF-8 in a UTF-8 locale, otherwise the ANSI one.
fn name_code_page(thread: &mut Thread) -> Result<CodePage> {
    let own = locale::current(thread)?.code_page().filter(|&page| page == CodePage::UTF8);
    Ok(own.unwrap_or_else(|| ansi_code_page(&thread.process)))
}

/// A file name, command or variable, as the system takes it.
pub fn decode_name<U: Unit>(thread: &mut Thread, name: &[U]) -> Result<String> {
    Ok(path::from_units(&if U::WIDE { recast(name) } else { name_code_page(thread)?.decode(name.as_bytes()) }))
}

pub fn encode_name<U: Unit>(thread: &mut Thread, name: &str) -> Result<Vec<U>> {
    let name = path::to_units(name);
    Ok(if U::WIDE { recast(&name) } else { recast(&name_code_page(thread)?.encode(&name)) })
}

/// A name that must not be null.
pub fn read_name<U: Unit>(thread: &mut Thread, name: Str<U>) -> Result<String> {
    require(thread, !name.is_null())?;
    decode_name(thread, &name.units(thread.memory())?)
}

/// A string as a [`Source`]. It is read only as far as it is parsed, since it may be a whole file.
pub struct Reader<'a, U> {
    memory: &'a Memory,
    next: Ptr<U>,
    remaining: u64,
    marked: Ptr<U>,
    fault: Option<PageFault>,
}

impl<'a, U: Unit> Reader<'a, U> {
    pub fn new(memory: &'a Memory, text: Str<U>, limit: u64) -> Self {
        Self { memory, next: text.0, remaining: limit, marked: text.0, fault: None }
    }

    /// The last mark, or the fault that cut the text short.
    pub fn finish(self) -> Result<Ptr<U>, PageFault> {
        self.fault.map_or(Ok(self.marked), Err)
    }
}

impl<U: Unit> Source for Reader<'_, U> {
    #[inline]
    fn peek(&mut self) -> Option<u32> {
        let unit = (self.remaining > 0).then(|| self.next.read(self.memory))?;
        unit.map_err(|fault| self.fault = Some(fault)).ok().map(Unit::code).filter(|&code| code != 0)
    }

    fn advance(&mut self) {
        (self.next, self.remaining) = (advance(self.next, 1), self.remaining - 1);
    }

    fn mark(&mut self) {
        self.marked = self.next;
    }
}
