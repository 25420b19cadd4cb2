//! The engine behind every `scanf`, narrow and wide.

use super::classes::is_space;
use super::number::{Integer, Notation, Source, parse_float};
use super::printf::{Cursor, Size, takes_wide};
use super::unit::Unit;
use crate::memory::PageFault;

const EOF: i32 = -1;

bitflags::bitflags! {
    /// The `_CRT_INTERNAL_SCANF_*` options.
    #[derive(Clone, Copy)]
    pub struct Options: u64 {
        /// The `_s` functions: a capacity follows each pointer to characters.
        const SECURE = 1;
        const LEGACY_WIDE_SPECIFIERS = 2;
        const LEGACY_MSVCRT = 4;
    }
}

/// Where the fields go. Each call takes the next pointer of the argument list.
pub trait Targets<U> {
    fn pointer_size(&self) -> u8;
    fn decimal_point(&self) -> u8;
    fn store_number(&mut self, bits: u64, size: u8) -> Result<(), PageFault>;
    /// Stores narrow or wide characters. Returns whether they fit.
    fn store_text(&mut self, text: &[U], wide: bool, terminated: bool, secure: bool) -> Result<bool, PageFault>;
}

/// Counts what is read, and ends where the field width does.
struct Input<'a, S> {
    source: &'a mut S,
    consumed: usize,
    end: usize,
}

impl<S: Source> Source for Input<'_, S> {
    fn peek(&mut self) -> Option<u32> {
        if self.consumed < self.end { self.source.peek() } else { None }
    }

    fn advance(&mut self) {
        self.consumed += 1;
        self.source.advance();
    }
}

struct Field<'a, U> {
    conversion: u8,
    assigns: bool,
    size: Size,
    /// What stands between the brackets of `%[`.
    set: &'a [U],
}

/// Returns the number of fields assigned, or EOF if the input ended before the first.
pub fn scan<U: Unit>(
    source: &mut impl Source,
    format: &[U],
    targets: &mut impl Targets<U>,
    options: Options,
) -> Result<i32, PageFault> {
    let (mut input, mut cursor) = (Input { source, consumed: 0, end: usize::MAX }, Cursor(format));
    let (mut assigned, mut converted) = (0, false);
    while let Some(unit) = cursor.next_unit() {
        input.end = usize::MAX;
        if is_space(unit.code(), U::WIDE) {
            input.skip_space(U::WIDE);
            continue;
        }
        let at_end = if converted { assigned } else { EOF };
        if !unit.is(b'%') || cursor.eat(b"%") {
            if unit.is(b'%') {
                input.skip_space(U::WIDE);
            }
            match input.peek() {
                Some(next) if next == unit.code() => input.advance(),
                Some(_) => break,
                None => return Ok(at_end),
            }
            continue;
        }
        let (assigns, width) = (!cursor.eat(b"*"), cursor.number().filter(|&width| width > 0));
        let size = cursor.size(targets.pointer_size(), options.contains(Options::LEGACY_MSVCRT));
        let Some(conversion) = cursor.next_unit().map(Unit::ascii) else { break };
        let set = if conversion == b'[' { take_set(&mut cursor) } else { &[] };
        if conversion == b'n' {
            if assigns {
                targets.store_number(input.consumed as u64, size.bytes.unwrap_or(4))?;
            }
            continue;
        }
        let single = matches!(conversion, b'c' | b'C');
        if !single && conversion != b'[' {
            input.skip_space(U::WIDE);
        }
        if input.peek().is_none() {
            return Ok(at_end);
        }
        input.end = input.consumed.saturating_add(width.unwrap_or(if single { 1 } else { usize::MAX }));
        if !convert(&mut input, &Field { conversion, assigns, size, set }, targets, options)? {
            break;
        }
        (assigned, converted) = (assigned + i32::from(assigns), true);
    }
    Ok(assigned)
}

fn take_set<'a, U: Unit>(cursor: &mut Cursor<'a, U>) -> &'a [U] {
    let start = cursor.0;
    cursor.eat(b"^");
    cursor.eat(b"]");
    while cursor.0.first().is_some_and(|unit| !unit.is(b']')) {
        cursor.next_unit();
    }
    let set = &start[..start.len() - cursor.0.len()];
    cursor.next_unit();
    set
}

/// A range may be written in either order.
fn in_set<U: Unit>(set: &[U], unit: U) -> bool {
    let mut members = Cursor(set);
    let negated = members.eat(b"^");
    while let Some(first) = members.next_unit() {
        let last = if members.0.len() > 1 && members.eat(b"-") { members.next_unit().unwrap_or(first) } else { first };
        if (first.min(last)..=first.max(last)).contains(&unit) {
            return !negated;
        }
    }
    negated
}

/// Returns whether the input matched.
fn convert<U: Unit>(
    input: &mut impl Source,
    field: &Field<U>,
    targets: &mut impl Targets<U>,
    options: Options,
) -> Result<bool, PageFault> {
    let mut integer = |radix, size| Integer::parse(input, radix).map(|number| (number.wrapped(), size));
    let size = field.size.bytes.unwrap_or(4);
    let notation = Notation { c99: !options.contains(Options::LEGACY_MSVCRT), point: targets.decimal_point() };
    let number = match field.conversion {
        b'd' | b'u' => integer(10, size),
        b'i' => integer(0, size),
        b'o' => integer(8, size),
        b'x' | b'X' => integer(16, size),
        b'p' => integer(16, targets.pointer_size()),
        b'e' | b'f' | b'g' | b'a' | b'E' | b'F' | b'G' | b'A' => match field.size.wide {
            Some(true) => parse_float::<f64>(input, notation).map(|(value, _)| (value.to_bits(), 8)),
            _ => parse_float::<f32>(input, notation).map(|(value, _)| (value.to_bits().into(), 4)),
        },
        b's' | b'S' | b'c' | b'C' | b'[' => return characters(input, field, targets, options),
        _ => None,
    };
    if let Some((bits, size)) = number.filter(|_| field.assigns) {
        targets.store_number(bits, size)?;
    }
    Ok(number.is_some())
}

fn characters<U: Unit>(
    input: &mut impl Source,
    field: &Field<U>,
    targets: &mut impl Targets<U>,
    options: Options,
) -> Result<bool, PageFault> {
    /// Input may be endless, and no guest buffer is this long.
    const MAX_TEXT: usize = 1 << 30;
    let kind = field.conversion.to_ascii_lowercase();
    let accepts = |unit: &U| match kind {
        b's' => !is_space(unit.code(), U::WIDE),
        b'[' => in_set(field.set, *unit),
        _ => true,
    };
    let mut text = Vec::new();
    while let Some(unit) = input.peek().map(U::truncate).filter(|unit| accepts(unit) && text.len() < MAX_TEXT) {
        text.push(unit);
        input.advance();
    }
    let wide = takes_wide::<U>(field.conversion, field.size, options.contains(Options::LEGACY_WIDE_SPECIFIERS));
    Ok(!text.is_empty()
        && (!field.assigns || targets.store_text(&text, wide, kind != b'c', options.contains(Options::SECURE))?))
}
