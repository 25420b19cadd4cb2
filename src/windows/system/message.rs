//! `FormatMessage`.

use zerocopy::IntoBytes;

use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::text::{Buffer, from_wide, wide};
use crate::windows::{Thread, heap, library};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    FormatMessageA / FormatMessageW = format_message, partial("the system's messages are in premain's own words");
};

const ALLOCATE_BUFFER: u32 = 0x100;
const IGNORE_INSERTS: u32 = 0x200;
const FROM_STRING: u32 = 0x400;
const FROM_HMODULE: u32 = 0x800;
const FROM_SYSTEM: u32 = 0x1000;
const ARGUMENT_ARRAY: u32 = 0x2000;
/// A line width; all ones joins the lines without breaking any.
const WIDTH: u32 = 0xff;
const MAX_LENGTH: usize = 1 << 16;

fn system_message(flags: u32, id: u32) -> Option<String> {
    const WIN32_HRESULT: u32 = 0x8007;
    let error = Error(if id >> 16 == WIN32_HRESULT { id & 0xffff } else { id });
    // The only module that programs commonly ask is ntdll, for the text of a status.
    let status = (flags & FROM_HMODULE != 0).then(|| Status(id).message()).flatten();
    Some(status.or_else(|| error.message().filter(|_| flags & FROM_SYSTEM != 0))? + "\r\n")
}

/// The arguments, which each take one word in a `va_list` as in an array.
struct Inserts<'a> {
    thread: &'a Thread,
    first: Ptr<Word>,
    wide: bool,
}

impl Inserts<'_> {
    fn word(&self, index: u64) -> Result<u64> {
        let first = self.first.non_null().ok_or(Error::INVALID_PARAMETER)?;
        Ok(first.at(index, self.thread.width()).read(self.thread.memory())?.0)
    }

    /// Formats the argument `index` by a printf specification without its `%`.
    fn format(&self, mut index: u64, specification: &str) -> Result<String> {
        let mut next = || {
            index += 1;
            self.word(index - 1)
        };
        let rest = specification.trim_start_matches(['-', '+', '#', ' ', '0']);
        let flags = &specification[..specification.len() - rest.len()];
        let (sizes, conversion) = rest.split_at(rest.find(|it: char| it.is_ascii_alphabetic()).unwrap_or(rest.len()));
        let mut size = |text: &str| -> Result<usize> {
            Ok(if text == "*" { next()? as u32 as usize } else { text.parse().unwrap_or(0) }.min(MAX_LENGTH / 2))
        };
        let (width, precision) =
            sizes.split_once('.').map_or((sizes, None), |(width, precision)| (width, Some(precision)));
        let (width, precision) = (size(width)?, precision.map(size).transpose()?);
        let (value, long) = (next()?, conversion.starts_with("I") || conversion.starts_with("ll"));
        let (signed, unsigned) =
            if long { (value as i64, value) } else { ((value as i32).into(), (value as u32).into()) };
        let digits = precision.unwrap_or(if flags.contains('0') && !flags.contains('-') { width } else { 0 });
        let text = match conversion.chars().last() {
            Some('s' | 'S') => self.string(value, conversion)?.chars().take(precision.unwrap_or(usize::MAX)).collect(),
            Some('c' | 'C') => String::from_utf16_lossy(&[value as u16]),
            Some('d' | 'i') if flags.contains('+') => format!("{signed:+0digits$}"),
            Some('d' | 'i') => format!("{signed:0digits$}"),
            Some('u') => format!("{unsigned:0digits$}"),
            Some('o') => format!("{unsigned:0digits$o}"),
            Some('x') if flags.contains('#') => format!("{unsigned:#0digits$x}"),
            Some('x') => format!("{unsigned:0digits$x}"),
            Some('X') => format!("{unsigned:0digits$X}"),
            Some('p') => format!("{value:00$X}", 2 * self.thread.width().bytes() as usize),
            _ => return Err(Error::INVALID_PARAMETER.into()),
        };
        Ok(if flags.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") })
    }

    fn string(&self, address: u64, conversion: &str) -> Result<String> {
        let wide =
            conversion.starts_with(['l', 'w']) || !conversion.starts_with('h') && self.wide == (conversion == "s");
        Ok(match address {
            0 => "(null)".into(),
            _ if wide => Str::<u16>(Ptr::new(address)).string(self.thread)?,
            _ => Str::<u8>(Ptr::new(address)).string(self.thread)?,
        })
    }
}

/// Applies the `%` sequences of a message. Without `inserts`, those that stand for arguments or characters stay.
fn expand(mut message: &str, inserts: Option<&Inserts>, joins_lines: bool) -> Result<String> {
    let mut text = String::new();
    while let Some(start) = message.find(['%', '\r', '\n']) {
        text += &message[..start];
        message = &message[start..];
        let Some(sequence) = message.strip_prefix('%') else {
            text += if joins_lines { " " } else { "\r\n" };
            message = message.strip_prefix("\r\n").unwrap_or(&message[1..]);
            continue;
        };
        let first = sequence.chars().next().ok_or(Error::INVALID_PARAMETER)?;
        message = &sequence[first.len_utf8()..];
        match (first, inserts) {
            ('0', _) => return Ok(text),
            ('n', _) => text += "\r\n",
            ('r', _) => text += "\r",
            ('t', _) => text += "\t",
            (_, None) => text.extend(['%', first]),
            ('1'..='9', Some(inserts)) => {
                let number;
                (number, message) = sequence.split_at(sequence.bytes().take(2).take_while(u8::is_ascii_digit).count());
                let mut specification = "s";
                if let Some(rest) = message.strip_prefix('!') {
                    (specification, message) = rest.split_once('!').ok_or(Error::INVALID_PARAMETER)?;
                }
                text += &inserts.format(number.parse::<u64>().unwrap_or(1) - 1, specification)?;
            }
            _ => text.push(first),
        }
        if text.len() > MAX_LENGTH {
            return Err(Error::MORE_DATA.into());
        }
    }
    Ok(text + message)
}

/// Breaks lines at spaces, so that they are shorter than `width` where they can be.
fn wrap(text: &str, width: usize) -> String {
    let mut wrapped = String::new();
    for line in text.split_inclusive('\n') {
        let mut column = 0;
        for (index, word) in line.split(' ').enumerate() {
            let length = word.trim_end().chars().count();
            if index > 0 {
                let breaks = column + 1 + length >= width;
                wrapped += if breaks { "\r\n" } else { " " };
                column = if breaks { 0 } else { column + 1 };
            }
            wrapped += word;
            column += length;
        }
    }
    wrapped
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn format_message<C: Char>(
    thread: &mut Thread,
    flags: u32,
    source: Ptr<C>,
    id: u32,
    language: u32,
    buffer: Ptr<C>,
    capacity: u32,
    arguments: Ptr<Word>,
) -> Result<u32> {
    let (memory, allocates) = (thread.memory(), flags & ALLOCATE_BUFFER != 0);
    if buffer.is_null() || flags & (FROM_STRING | FROM_HMODULE | FROM_SYSTEM) == 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    if allocates {
        buffer.cast().write(memory, Word(0))?;
    }
    let message = match flags & FROM_STRING {
        0 => match (flags & FROM_HMODULE != 0).then(|| library::message(thread, source.cast(), id, language as u16)) {
            Some(Ok(text)) => String::from_utf16_lossy(&text),
            _ => system_message(flags, id).ok_or(Error::MR_MID_NOT_FOUND)?,
        },
        _ => Str(source).string(thread)?,
    };
    let first = match flags & (ARGUMENT_ARRAY | IGNORE_INSERTS) {
        0 => arguments.cast().read_optional(memory)?.unwrap_or_default(),
        _ => arguments,
    };
    let inserts = Inserts { thread, first, wide: C::WIDE };
    let text = expand(&message, (flags & IGNORE_INSERTS == 0).then_some(&inserts), flags & WIDTH != 0)?;
    let text = wide(&match flags & WIDTH {
        0 | WIDTH => text,
        width => wrap(&text, width as usize),
    });
    let mut target = Buffer(buffer, capacity);
    if allocates {
        let needed = from_wide::<C>(&thread.process, &text).as_bytes().len() + size_of::<C>();
        let size = needed.max(capacity as usize * size_of::<C>());
        target = Buffer(Ptr::new(heap::allocate(&thread.process, size as u64)?), u32::MAX);
        buffer.cast().write(memory, target.0)?;
    }
    let (length, fits) = target.try_write(thread, &text)?;
    Ok(fits.then_some(length).ok_or(Error::INSUFFICIENT_BUFFER)?)
}
