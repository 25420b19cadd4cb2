//! The engine behind every `printf`, narrow and wide.

use smallvec::SmallVec;

use super::float_text::{self, Style};
use super::unit::Unit;
use crate::memory::PageFault;

pub type Output<U> = SmallVec<[U; 256]>;

/// A field width can ask for gigabytes; a longer result is refused.
const MAX_OUTPUT: usize = 1 << 28;

bitflags::bitflags! {
    /// The `_CRT_INTERNAL_PRINTF_*` options that the UCRT's inline functions pass. msvcrt is one choice of them.
    #[derive(Clone, Copy)]
    pub struct Options: u64 {
        const LEGACY_NULL_TERMINATION = 1;
        const STANDARD_SNPRINTF = 2;
        const LEGACY_WIDE_SPECIFIERS = 4;
        const LEGACY_MSVCRT = 8;
        const THREE_DIGIT_EXPONENTS = 0x10;
        const STANDARD_ROUNDING = 0x20;
        /// Not Microsoft's: the `_p` functions, which take `%2$s`.
        const POSITIONAL = 1 << 63;
    }
}

#[derive(Debug)]
pub enum Error {
    Fault(PageFault),
    /// A malformed specification, or `%n` where it is disabled.
    Invalid,
    /// A character that the locale cannot convert.
    Unconvertible,
    TooLong,
}

impl From<PageFault> for Error {
    fn from(fault: PageFault) -> Self {
        Self::Fault(fault)
    }
}

/// The arguments of a call, and what they point to.
pub trait Arguments<U: Unit> {
    fn pointer_size(&self) -> u8;
    fn decimal_point(&self) -> u8;
    /// The next argument, which takes 4 or 8 bytes. Bits beyond that size are arbitrary.
    fn next(&mut self, size: u8) -> Result<u64, PageFault>;
    /// Appends at most `limit` units from the narrow or wide string at `address`.
    fn string(&mut self, address: u64, wide: bool, limit: usize, to: &mut Output<U>) -> Result<(), Error>;
    /// The address and length of the text of an `ANSI_STRING` or `UNICODE_STRING`.
    fn counted_string(&mut self, address: u64, wide: bool) -> Result<(u64, usize), PageFault>;
    /// Converts a character of the other width than `U`.
    fn foreign_character(&mut self, code: u16) -> Result<Vec<U>, Error>;
    fn store_count(&mut self, address: u64, size: u8, count: u64) -> Result<(), Error>;
}

/// What a size prefix says.
#[derive(Clone, Copy, Default)]
pub struct Size {
    /// Of an integer.
    pub bytes: Option<u8>,
    /// Of a character; for `scanf`, `Some(true)` also makes a float a double.
    pub wide: Option<bool>,
}

/// A position in a format string.
pub struct Cursor<'a, U>(pub &'a [U]);

impl<U: Unit> Cursor<'_, U> {
    pub fn next_unit(&mut self) -> Option<U> {
        self.0.split_off_first().copied()
    }

    pub fn eat(&mut self, text: &[u8]) -> bool {
        let found = self.0.len() >= text.len() && self.0.iter().zip(text).all(|(unit, &byte)| unit.is(byte));
        if found {
            self.0 = &self.0[text.len()..];
        }
        found
    }

    pub fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while let Some(digit @ b'0'..=b'9') = self.0.first().map(|unit| unit.ascii()) {
            number = Some(number.unwrap_or(0usize).saturating_mul(10).saturating_add(usize::from(digit - b'0')));
            self.next_unit();
        }
        number
    }

    /// Takes `2$` and returns 1.
    fn position(&mut self) -> Option<usize> {
        let mut ahead = Cursor(self.0);
        let index = ahead.number()?.checked_sub(1).filter(|_| ahead.eat(b"$"))?;
        self.0 = ahead.0;
        Some(index)
    }

    /// In msvcrt, `F` and `N` are the far and near prefixes of 16-bit code, and mean nothing.
    pub fn size(&mut self, pointer_size: u8, legacy: bool) -> Size {
        let mut size = Size::default();
        loop {
            let rest = self.0;
            match self.next_unit().map(Unit::ascii) {
                Some(b'h') => size = Size { bytes: Some(if self.eat(b"h") { 1 } else { 2 }), wide: Some(false) },
                Some(b'l') => size = Size { bytes: self.eat(b"l").then_some(8), wide: Some(true) },
                Some(b'L' | b'w') => size.wide = Some(true),
                Some(b'j') => size.bytes = Some(8),
                Some(b'I') if self.eat(b"64") => size.bytes = Some(8),
                Some(b'I') if self.eat(b"32") => size.bytes = Some(4),
                Some(b'I' | b'z' | b't') => size.bytes = Some(pointer_size),
                Some(b'F' | b'N') if legacy => {}
                _ => {
                    self.0 = rest;
                    return size;
                }
            }
        }
    }
}

/// Whether `%s`, `%c` or their capitals take wide characters. Microsoft's `wprintf` swaps the two by default.
pub fn takes_wide<U: Unit>(conversion: u8, size: Size, legacy_wide: bool) -> bool {
    size.wide.unwrap_or((U::WIDE && legacy_wide) != conversion.is_ascii_uppercase())
}

#[derive(Default)]
struct Field {
    left: bool,
    sign: &'static [u8],
    alternate: bool,
    zero: bool,
    width: usize,
    precision: Option<usize>,
    size: Size,
}

struct Printer<'a, U: Unit, A> {
    output: &'a mut Output<U>,
    arguments: &'a mut A,
    options: Options,
    /// Every argument, if the format numbers them.
    numbered: Vec<u64>,
    /// The number that the specification gives its value.
    position: Option<usize>,
}

/// Appends the formatted text to `output`. After an error, `output` holds what came before it.
pub fn format<U: Unit>(
    output: &mut Output<U>,
    format: &[U],
    arguments: &mut impl Arguments<U>,
    options: Options,
) -> Result<(), Error> {
    let sizes = match options.contains(Options::POSITIONAL) {
        true => numbered_sizes(format, arguments.pointer_size(), options)?,
        false => Vec::new(),
    };
    let numbered = sizes.into_iter().map(|size| arguments.next(size)).collect::<Result<_, _>>()?;
    let (mut printer, mut cursor) = (Printer { output, arguments, options, numbered, position: None }, Cursor(format));
    while let Some(percent) = cursor.0.iter().position(|unit| unit.is(b'%')) {
        printer.put(&cursor.0[..percent]);
        cursor.0 = &cursor.0[percent + 1..];
        let field = printer.parse(&mut cursor)?;
        if let Some(conversion) = cursor.next_unit() {
            printer.convert(conversion, field)?;
        }
    }
    printer.put(cursor.0);
    Ok(())
}

/// The sizes of the arguments that a format refers to by number. All must be known, to find each on the stack.
fn numbered_sizes<U: Unit>(format: &[U], pointer_size: u8, options: Options) -> Result<Vec<u8>, Error> {
    const MAX_ARGUMENTS: usize = 100;
    let (mut cursor, mut sizes) = (Cursor(format), Vec::new());
    let mut note = |position: Option<usize>, size| match position {
        Some(MAX_ARGUMENTS..) => Err(Error::Invalid),
        Some(index) => {
            sizes.resize(sizes.len().max(index + 1), None);
            sizes[index] = Some(size);
            Ok(())
        }
        None => Ok(()),
    };
    while let Some(unit) = cursor.next_unit() {
        if !unit.is(b'%') || cursor.eat(b"%") {
            continue;
        }
        let position = cursor.position();
        while let Some(modifier @ (b'-' | b'+' | b' ' | b'#' | b'.' | b'*' | b'0'..=b'9')) =
            cursor.0.first().map(|it| it.ascii())
        {
            cursor.next_unit();
            if modifier == b'*' {
                note(cursor.position(), 4)?;
            }
        }
        let integer = cursor.size(pointer_size, options.contains(Options::LEGACY_MSVCRT)).bytes.unwrap_or(4).max(4);
        let size = match cursor.next_unit().map(|unit| unit.ascii().to_ascii_lowercase()) {
            Some(b'e' | b'f' | b'g' | b'a') => 8,
            Some(b's' | b'z' | b'p' | b'n') => pointer_size,
            _ => integer,
        };
        note(position, size)?;
    }
    sizes.into_iter().collect::<Option<_>>().ok_or(Error::Invalid)
}

impl<U: Unit, A: Arguments<U>> Printer<'_, U, A> {
    #[inline]
    fn position(&self, cursor: &mut Cursor<U>) -> Option<usize> {
        if self.numbered.is_empty() { None } else { cursor.position() }
    }

    /// Either every argument of a format has a number, or none has.
    #[inline]
    fn argument(&mut self, position: Option<usize>, size: u8) -> Result<u64, Error> {
        if self.numbered.is_empty() {
            return Ok(self.arguments.next(size)?);
        }
        position.and_then(|index| self.numbered.get(index).copied()).ok_or(Error::Invalid)
    }

    #[inline]
    fn value(&mut self, size: u8) -> Result<u64, Error> {
        self.argument(self.position, size)
    }

    fn parse(&mut self, cursor: &mut Cursor<U>) -> Result<Field, Error> {
        self.position = self.position(cursor);
        let mut field = Field::default();
        while let Some(flag) = cursor.0.first() {
            match flag.ascii() {
                b'-' => field.left = true,
                b'+' => field.sign = b"+",
                b' ' => field.sign = field.sign.max(b" "),
                b'#' => field.alternate = true,
                b'0' => field.zero = true,
                _ => break,
            }
            cursor.next_unit();
        }
        if cursor.eat(b"*") {
            let width = self.argument(self.position(cursor), 4)? as i32;
            (field.width, field.left) = (width.unsigned_abs() as usize, field.left || width < 0);
        }
        field.width = cursor.number().unwrap_or(field.width);
        if cursor.eat(b".*") {
            field.precision = usize::try_from(self.argument(self.position(cursor), 4)? as i32).ok();
        } else if cursor.eat(b".") {
            field.precision = Some(cursor.number().unwrap_or(0));
        }
        field.size = cursor.size(self.arguments.pointer_size(), self.options.contains(Options::LEGACY_MSVCRT));
        Ok(field)
    }

    fn convert(&mut self, conversion: U, mut field: Field) -> Result<(), Error> {
        let (letter, pointer_size) = (conversion.ascii(), self.arguments.pointer_size());
        let wide = takes_wide::<U>(letter, field.size, self.options.contains(Options::LEGACY_WIDE_SPECIFIERS));
        match letter {
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => self.integer(letter, field),
            b'p' => {
                (field.size.bytes, field.precision) = (Some(pointer_size), Some(2 * usize::from(pointer_size)));
                self.integer(b'X', field)
            }
            b'e' | b'f' | b'g' | b'a' | b'E' | b'F' | b'G' | b'A' => self.float(letter, field),
            b'c' | b'C' => {
                let code = self.value(4)?;
                if wide == U::WIDE {
                    return self.pad(&field, b"", 0, &[U::truncate(code as u32)]);
                }
                let text = self.arguments.foreign_character(code as u16)?;
                self.pad(&field, b"", 0, &text)
            }
            b's' | b'S' | b'Z' => {
                let limit = field.precision.unwrap_or(usize::MAX);
                let wide = if letter == b'Z' { field.size.wide == Some(true) } else { wide };
                let (address, length) = match self.value(pointer_size)? {
                    address @ 1.. if letter == b'Z' => self.arguments.counted_string(address, wide)?,
                    address => (address, limit),
                };
                if address == 0 {
                    return self.pad(&field, b"", 0, &b"(null)"[..limit.min(6)]);
                }
                let mut text = Output::new();
                self.arguments.string(address, wide, length, &mut text)?;
                self.pad(&field, b"", 0, &text)
            }
            b'n' => {
                let address = self.value(pointer_size)?;
                self.arguments.store_count(address, field.size.bytes.unwrap_or(4), self.output.len() as u64)
            }
            // An unknown conversion stands for itself, as `%` does.
            _ => self.pad(&Field::default(), b"", 0, &[conversion]),
        }
    }

    fn integer(&mut self, letter: u8, mut field: Field) -> Result<(), Error> {
        let bytes = field.size.bytes.unwrap_or(4);
        let unused = 64 - 8 * u32::from(bytes);
        let bits = self.value(bytes.max(4))? << unused;
        let (magnitude, prefix): (u64, &[u8]) = match letter {
            b'd' | b'i' => ((bits as i64 >> unused).unsigned_abs(), if (bits as i64) < 0 { b"-" } else { field.sign }),
            b'x' if field.alternate && bits != 0 => (bits >> unused, b"0x"),
            b'X' if field.alternate && bits != 0 => (bits >> unused, b"0X"),
            _ => (bits >> unused, b""),
        };
        let mut buffer = [0; 64];
        let digits = match letter {
            b'o' => digits(magnitude, 8, &mut buffer),
            b'x' | b'X' => digits(magnitude, 16, &mut buffer),
            _ => digits(magnitude, 10, &mut buffer),
        };
        if letter == b'X' {
            digits.make_ascii_uppercase();
        }
        let zeros = field.precision.unwrap_or(1).saturating_sub(digits.len());
        field.zero &= field.precision.is_none();
        self.pad(&field, prefix, zeros.max(usize::from(letter == b'o' && field.alternate)), digits)
    }

    fn float(&mut self, letter: u8, mut field: Field) -> Result<(), Error> {
        let value = f64::from_bits(self.value(8)?);
        if field.precision.is_some_and(|precision| precision > MAX_OUTPUT) {
            return Err(Error::TooLong);
        }
        let style = Style {
            conversion: letter.to_ascii_lowercase(),
            precision: field.precision,
            alternate: field.alternate,
            exponent_digits: if self.options.contains(Options::THREE_DIGIT_EXPONENTS) { 3 } else { 2 },
            ties_to_even: self.options.contains(Options::STANDARD_ROUNDING),
        };
        let mut prefix = SmallVec::<[u8; 4]>::from_slice(if value.is_sign_negative() { b"-" } else { field.sign });
        let named = !value.is_finite() && !self.options.contains(Options::LEGACY_MSVCRT);
        let mut text = match value.is_finite() {
            true => float_text::finite(value, style),
            false if named => float_text::special_names(value).0.as_bytes().into(),
            false => float_text::legacy_special(value, style),
        };
        float_text::localize(&mut text, self.arguments.decimal_point());
        field.zero &= !named;
        if style.conversion == b'a' && !named {
            prefix.extend_from_slice(b"0x");
        }
        if letter.is_ascii_uppercase() {
            prefix.make_ascii_uppercase();
            text.make_ascii_uppercase();
        }
        self.pad(&field, &prefix, 0, &text)
    }

    fn pad<T: Unit>(&mut self, field: &Field, prefix: &[u8], zeros: usize, body: &[T]) -> Result<(), Error> {
        let len = zeros.saturating_add(prefix.len() + body.len());
        if len.max(field.width).saturating_add(self.output.len()) > MAX_OUTPUT {
            return Err(Error::TooLong);
        }
        let padding = field.width.saturating_sub(len);
        let (before, zeros, after) = match (field.left, field.zero) {
            (true, _) => (0, zeros, padding),
            (false, true) => (0, zeros + padding, 0),
            (false, false) => (padding, zeros, 0),
        };
        self.repeat(b' ', before);
        self.put(prefix);
        self.repeat(b'0', zeros);
        self.put(body);
        self.repeat(b' ', after);
        Ok(())
    }

    /// Most pieces are empty or a few units long, which a call of `memcpy` does not pay for.
    #[inline]
    fn put<T: Unit>(&mut self, text: &[T]) {
        if !text.is_empty() {
            self.output.extend(text.iter().map(|unit| U::truncate(unit.code())));
        }
    }

    #[inline]
    fn repeat(&mut self, character: u8, count: usize) {
        if count > 0 {
            self.output.resize(self.output.len() + count, character.into());
        }
    }
}

/// The lower-case digits of `value` in a radix from 2 to 36. Zero has none.
#[inline(always)]
pub fn digits(mut value: u64, radix: u64, buffer: &mut [u8; 64]) -> &mut [u8] {
    let mut start = buffer.len();
    while value != 0 {
        start -= 1;
        buffer[start] = b"0123456789abcdefghijklmnopqrstuvwxyz"[(value % radix) as usize];
        value /= radix;
    }
    &mut buffer[start..]
}
