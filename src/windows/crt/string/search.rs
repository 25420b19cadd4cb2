//! Measuring strings, finding things in them, and cutting them into tokens.

use std::cell::Cell;

use zerocopy::IntoBytes;

use crate::memory::{Memory, PageFault, Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::errors::require;
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::text::{self, UNLIMITED};
use crate::windows::crt::{CRT, INTRINSICS, MSVCRT, UCRT};

pub const FAMILIES: [Family; 4] = [
    exports! { cdecl in INTRINSICS:
        strchr / wcschr = first;
        strrchr / wcsrchr = last;
        strstr / wcsstr = substring;
    },
    exports! { cdecl in CRT:
        strlen / wcslen = length;
        strnlen / wcsnlen = bounded_length;
        strspn / wcsspn = span<true>;
        strcspn / wcscspn = span<false>;
        strpbrk / wcspbrk = first_of;
        strtok = token<u8>;
        strtok_s / wcstok_s = token_with_context;
        __strncnt / __wcsncnt = bounded_length;
    },
    exports! { cdecl in MSVCRT: wcstok = token<u16>; },
    exports! { cdecl in UCRT: wcstok = token_with_optional_context; },
];

fn length<U: Unit>(thread: &mut Thread, text: Str<U>) -> Result<Word> {
    bounded_length(thread, text, Word(UNLIMITED))
}

fn bounded_length<U: Unit>(thread: &mut Thread, text: Str<U>, limit: Word) -> Result<Word> {
    Ok(Word(text::length(thread.memory(), text.0, limit.0)?))
}

/// The first unit that is `wanted`, or else the terminator.
#[inline]
fn seek<U: Unit>(memory: &Memory, text: Ptr<U>, wanted: impl Fn(U) -> bool) -> Result<Ptr<U>, PageFault> {
    let find = |chunk: &[U]| chunk.iter().position(|&unit| unit == U::NUL || wanted(unit));
    Ok(text::advance(text, text::scan(memory, text, UNLIMITED, find)?))
}

/// `contains` calls `memchr`, which takes longer to start than these sets take to go through.
#[inline]
fn is_among<U: Unit>(unit: U, set: &[U]) -> bool {
    set.iter().any(|member| member.code() == unit.code())
}

fn first<U: Unit>(thread: &mut Thread, text: Str<U>, wanted: U) -> Result<Ptr<U>> {
    let found = seek(thread.memory(), text.0, |unit| unit == wanted)?;
    Ok(if found.read(thread.memory())? == wanted { found } else { Ptr::NULL })
}

fn last<U: Unit>(thread: &mut Thread, text: Str<U>, wanted: U) -> Result<Ptr<U>> {
    let mut units = text::read_short(thread.memory(), text)?;
    units.push(U::NUL);
    let index = units.iter().rposition(|&unit| unit == wanted);
    Ok(index.map_or(Ptr::NULL, |index| text::advance(text.0, index as u64)))
}

/// Reads the text in growing windows, so that an early match in a long text costs little.
fn substring<U: Unit>(thread: &mut Thread, text: Str<U>, wanted: Str<U>) -> Result<Ptr<U>> {
    const LARGEST_STEP: u64 = 1 << 16;
    let wanted = text::read_short(thread.memory(), wanted)?;
    let (mut start, mut step) = (text.0, 128 + wanted.len() as u64);
    loop {
        let window = thread.memory().read_string::<U>(start.address(), step + wanted.len() as u64)?;
        let found = match U::WIDE && !wanted.is_empty() {
            true => window.windows(wanted.len()).position(|candidate| *candidate == *wanted),
            false => memchr::memmem::find(window.as_bytes(), wanted.as_bytes()),
        };
        match found {
            Some(index) => return Ok(text::advance(start, index as u64)),
            None if (window.len() as u64) < step + wanted.len() as u64 => return Ok(Ptr::NULL),
            None => (start, step) = (text::advance(start, step), step.max(LARGEST_STEP.min(step * 2))),
        }
    }
}

/// Counts the leading units that are `INSIDE` the set, or outside it.
fn span<U: Unit, const INSIDE: bool>(thread: &mut Thread, text: Str<U>, set: Str<U>) -> Result<Word> {
    let set = text::read_short(thread.memory(), set)?;
    let end = seek(thread.memory(), text.0, |unit| is_among(unit, &set) != INSIDE)?;
    Ok(Word((end.address() - text.0.address()) / U::SIZE))
}

fn first_of<U: Unit>(thread: &mut Thread, text: Str<U>, set: Str<U>) -> Result<Ptr<U>> {
    let found = text::advance(text.0, span::<U, false>(thread, text, set)?.0);
    Ok(if found.read(thread.memory())? == U::NUL { Ptr::NULL } else { found })
}

/// Cuts the next token out of `text`, or out of `rest` if that is null, and moves `rest` past it.
fn cut<U: Unit>(memory: &Memory, text: Str<U>, separators: Str<U>, rest: &Cell<u64>) -> Result<Ptr<U>> {
    let Some(text) = text.0.non_null().or(Ptr::new(rest.get()).non_null()) else { return Ok(Ptr::NULL) };
    let separators = text::read_short(memory, separators)?;
    let start = seek(memory, text, |unit| !is_among(unit, &separators))?;
    let end = seek(memory, start, |unit| is_among(unit, &separators))?;
    let more = end.read(memory)? != U::NUL;
    if more {
        end.write(memory, U::NUL)?;
    }
    rest.set(text::advance(end, more.into()).address());
    Ok(if start == end { Ptr::NULL } else { start })
}

fn token<U: Unit>(thread: &mut Thread, text: Str<U>, separators: Str<U>) -> Result<Ptr<U>> {
    let crt = Crt::of(thread)?;
    cut(thread.memory(), text, separators, &crt.tokens[usize::from(U::WIDE)])
}

fn token_with_context<U: Unit>(
    thread: &mut Thread,
    text: Str<U>,
    separators: Str<U>,
    context: Ptr<Word>,
) -> Result<Ptr<U>> {
    require(thread, !context.is_null() && !separators.is_null())?;
    let rest = Cell::new(context.read(thread.memory())?.0);
    let token = cut(thread.memory(), text, separators, &rest)?;
    context.write(thread.memory(), Word(rest.get()))?;
    Ok(token)
}

fn token_with_optional_context(
    thread: &mut Thread,
    text: Str<u16>,
    separators: Str<u16>,
    context: Ptr<Word>,
) -> Result<Ptr<u16>> {
    if context.is_null() {
        token(thread, text, separators)
    } else {
        token_with_context(thread, text, separators, context)
    }
}
