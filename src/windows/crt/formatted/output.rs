//! The `printf` family.

use smallvec::SmallVec;
use zerocopy::IntoBytes;

use super::{Flags, Legacy, List, Request, Variadic};
use crate::loader::pe::layout::UnicodeString;
use crate::memory::{PageFault, Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, VaList, VarArgs, exports};
use crate::windows::crt::errors::{EILSEQ, EINVAL, ENOMEM, Posix, errno, invalid, require};
use crate::windows::crt::pure::printf::{self, Arguments, Error, Options, Output};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::stream::{self, File, STDOUT};
use crate::windows::crt::text::{self, Capacity, UNLIMITED};
use crate::windows::crt::{MSVCRT, UCRT, console};

pub const FAMILIES: [Family; 4] = [
    exports! { cdecl in UCRT:
        __stdio_common_vfprintf / __stdio_common_vfwprintf | __stdio_common_vfprintf_s / __stdio_common_vfwprintf_s
            | __stdio_common_vfprintf_p / __stdio_common_vfwprintf_p = to_stream<u64, VaList>;
        __stdio_common_vsprintf / __stdio_common_vswprintf = to_buffer<u64, VaList>;
        __stdio_common_vsprintf_s / __stdio_common_vswprintf_s = to_whole_buffer<u64, VaList>;
        __stdio_common_vsprintf_p / __stdio_common_vswprintf_p = to_terminated_buffer<u64, VaList>;
        __stdio_common_vsnprintf_s / __stdio_common_vsnwprintf_s = to_checked_buffer<u64, VaList>;
        __conio_common_vcprintf / __conio_common_vcwprintf | __conio_common_vcprintf_s / __conio_common_vcwprintf_s
            | __conio_common_vcprintf_p / __conio_common_vcwprintf_p = to_console<u64, VaList>;
        _set_printf_count_output = allow_count;
        _get_printf_count_output = count_allowed;
    },
    exports! { cdecl in USER32: wsprintfA / wsprintfW = to_small_buffer<VarArgs>; },
    exports! { stdcall in USER32: wvsprintfA / wvsprintfW = to_small_buffer<VaList>; },
    exports! { cdecl in MSVCRT:
        printf / wprintf | printf_s / wprintf_s | _printf_l / _wprintf_l | _printf_s_l / _wprintf_s_l
            | _printf_p / _wprintf_p | _printf_p_l / _wprintf_p_l = to_standard_output<VarArgs>;
        vprintf / vwprintf | vprintf_s / vwprintf_s | _vprintf_l / _vwprintf_l | _vprintf_s_l / _vwprintf_s_l
            | _vprintf_p / _vwprintf_p | _vprintf_p_l / _vwprintf_p_l = to_standard_output<VaList>;
        fprintf / fwprintf | fprintf_s / fwprintf_s | _fprintf_l / _fwprintf_l | _fprintf_s_l / _fwprintf_s_l
            | _fprintf_p / _fwprintf_p | _fprintf_p_l / _fwprintf_p_l = to_stream<Legacy, VarArgs>;
        vfprintf / vfwprintf | vfprintf_s / vfwprintf_s | _vfprintf_l / _vfwprintf_l | _vfprintf_s_l / _vfwprintf_s_l
            | _vfprintf_p / _vfwprintf_p | _vfprintf_p_l / _vfwprintf_p_l = to_stream<Legacy, VaList>;
        sprintf / swprintf = to_endless_buffer<VarArgs>;
        vsprintf / vswprintf = to_endless_buffer<VaList>;
        _sprintf_l = to_endless_buffer<u8, VarArgs>;
        _vsprintf_l = to_endless_buffer<u8, VaList>;
        _swprintf = to_endless_buffer<u16, VarArgs>;
        _vswprintf = to_endless_buffer<u16, VaList>;
        sprintf_s / swprintf_s | _sprintf_s_l / _swprintf_s_l = to_whole_buffer<Legacy, VarArgs>;
        vsprintf_s / vswprintf_s | _vsprintf_s_l / _vswprintf_s_l = to_whole_buffer<Legacy, VaList>;
        _sprintf_p / _swprintf_p | _sprintf_p_l / _swprintf_p_l = to_terminated_buffer<Legacy, VarArgs>;
        _vsprintf_p / _vswprintf_p | _vsprintf_p_l / _vswprintf_p_l = to_terminated_buffer<Legacy, VaList>;
        _snprintf_c / _swprintf_c | _snprintf_c_l / _swprintf_c_l = to_terminated_buffer<Legacy, VarArgs>;
        _vsnprintf_c / _vswprintf_c | _vsnprintf_c_l / _vswprintf_c_l = to_terminated_buffer<Legacy, VaList>;
        _vswprintf_l = to_terminated_buffer<u16, Legacy, VaList>;
        _snprintf / _snwprintf | _snprintf_l / _snwprintf_l = to_buffer<Legacy, VarArgs>;
        _vsnprintf / _vsnwprintf | _vsnprintf_l / _vsnwprintf_l = to_buffer<Legacy, VaList>;
        vsnprintf = to_buffer<u8, Legacy, VaList>;
        _snprintf_s / _snwprintf_s | _snprintf_s_l / _snwprintf_s_l = to_checked_buffer<Legacy, VarArgs>;
        _vsnprintf_s / _vsnwprintf_s | _vsnprintf_s_l / _vsnwprintf_s_l = to_checked_buffer<Legacy, VaList>;
        _scprintf / _scwprintf | _scprintf_l / _scwprintf_l | _scprintf_p_l / _scwprintf_p_l = measure<VarArgs>;
        _vscprintf / _vscwprintf | _vscprintf_l / _vscwprintf_l | _vscprintf_p_l / _vscwprintf_p_l = measure<VaList>;
        _cprintf / _cwprintf | _cprintf_l / _cwprintf_l | _cprintf_p / _cwprintf_p | _cprintf_p_l / _cwprintf_p_l
            = to_console<Legacy, VarArgs>;
        _vcprintf / _vcwprintf | _vcprintf_l / _vcwprintf_l | _vcprintf_p / _vcwprintf_p
            | _vcprintf_p_l / _vcwprintf_p_l = to_console<Legacy, VaList>;
        _set_output_format = set_exponent_format;
        _get_output_format = exponent_format;
    },
];

const USER32: &[&str] = &["user32"];
const TWO_DIGIT_EXPONENT: u64 = 1;

/// The options that were passed, or msvcrt's.
#[inline]
fn options(flags: impl Flags, crt: &Crt) -> Options {
    flags.given().map_or_else(
        || {
            let mut options =
                Options::LEGACY_NULL_TERMINATION | Options::LEGACY_WIDE_SPECIFIERS | Options::LEGACY_MSVCRT;
            options.set(Options::THREE_DIGIT_EXPONENTS, crt.settings.output_format.get() != TWO_DIGIT_EXPONENT);
            options
        },
        Options::from_bits_retain,
    )
}

impl Variadic<'_> {
    fn foreign<From: Unit, To: Unit>(&self, text: &[From]) -> Result<Vec<To>, Error> {
        self.values.locale.convert(text).ok_or(Error::Unconvertible)
    }

    fn foreign_string<From: Unit, To: Unit>(&self, address: u64, limit: usize) -> Result<Vec<To>, Error> {
        let mut text = self.foreign(&self.memory.read_string::<From>(address, limit as u64)?)?;
        text.truncate(limit);
        Ok(text)
    }
}

impl<U: Unit> Arguments<U> for Variadic<'_> {
    fn pointer_size(&self) -> u8 {
        self.word_size()
    }

    fn decimal_point(&self) -> u8 {
        self.values.locale.decimal_point
    }

    #[inline]
    fn next(&mut self, size: u8) -> Result<u64, PageFault> {
        self.take(size)
    }

    fn string(&mut self, address: u64, wide: bool, limit: usize, to: &mut Output<U>) -> Result<(), Error> {
        match wide {
            _ if wide == U::WIDE => text::append(self.memory, Str(Ptr::new(address)), limit as u64, to)?,
            true => to.extend(self.foreign_string::<u16, U>(address, limit)?),
            false => to.extend(self.foreign_string::<u8, U>(address, limit)?),
        }
        Ok(())
    }

    fn counted_string(&mut self, address: u64, wide: bool) -> Result<(u64, usize), PageFault> {
        let counted = Ptr::<UnicodeString>::new(address).read(self.memory)?;
        Ok((counted.buffer.address(), usize::from(counted.length) >> usize::from(wide)))
    }

    fn foreign_character(&mut self, code: u16) -> Result<Vec<U>, Error> {
        if U::WIDE { self.foreign(&[code as u8]) } else { self.foreign(&[code]) }
    }

    fn store_count(&mut self, address: u64, size: u8, count: u64) -> Result<(), Error> {
        let allowed = !self.values.crt.is_ucrt || self.values.crt.settings.printf_count_output.get() != 0;
        if allowed { Ok(self.store(address, size, count)?) } else { Err(Error::Invalid) }
    }
}

/// Formats, and delivers the text even if an error cut it short.
#[inline]
fn print<U: Unit>(
    thread: &mut Thread,
    flags: impl Flags,
    request: Request<U, impl List>,
    deliver: impl FnOnce(&mut Thread, &[U]) -> Result<i32>,
) -> Result<Posix> {
    let mut format = SmallVec::new();
    let values = request.open(thread, &mut format)?;
    let (mut options, mut output) = (options(flags, &values.crt), Output::new());
    options.set(Options::POSITIONAL, request.name.ends_with("_p"));
    match printf::format(&mut output, &format, &mut Variadic { memory: thread.memory(), values }, options) {
        Ok(()) => deliver(thread, &output).map(Posix),
        Err(Error::Fault(fault)) => Err(fault.into()),
        Err(Error::Invalid) => deliver(thread, &output).and_then(|_| invalid(thread, EINVAL)),
        Err(Error::Unconvertible) => deliver(thread, &output).and(errno(EILSEQ)),
        Err(Error::TooLong) => deliver(thread, &output).and(errno(ENOMEM)),
    }
}

fn to_stream<U: Unit, F: Flags, L: List>(
    thread: &mut Thread,
    flags: F,
    file: Ptr<File>,
    request: Request<U, L>,
) -> Result<Posix> {
    print(thread, flags, request, |thread, text| {
        stream::with(thread, file, |stream| stream.write_text(text)).map(|()| text.len() as i32)
    })
}

fn to_standard_output<U: Unit, L: List>(thread: &mut Thread, request: Request<U, L>) -> Result<Posix> {
    stream::standard(thread, STDOUT).and_then(|file| to_stream(thread, Legacy, file, request))
}

fn to_console<U: Unit, F: Flags, L: List>(thread: &mut Thread, flags: F, request: Request<U, L>) -> Result<Posix> {
    print(thread, flags, request, |thread, text| console::write(thread, text).map(|()| text.len() as i32))
}

/// The options choose among three ways of running out of room.
fn to_buffer<U: Unit, F: Flags, L: List>(
    thread: &mut Thread,
    flags: F,
    to: Ptr<U>,
    capacity: Capacity,
    request: Request<U, L>,
) -> Result<Posix> {
    require(thread, !to.is_null() || capacity.0 == 0)?;
    let (chosen, room) =
        (flags.given().map_or(Options::LEGACY_NULL_TERMINATION, Options::from_bits_retain), capacity.0 as usize);
    print(thread, flags, request, |thread, text| {
        let (memory, length) = (thread.memory(), text.len() as i32);
        if to.is_null() {
            return Ok(length);
        } else if text.len() < room {
            text::write(memory, to, text)?;
            return Ok(length);
        } else if chosen.contains(Options::LEGACY_NULL_TERMINATION) {
            memory.write_bytes(to.address(), text[..room].as_bytes())?;
            return Ok(if text.len() == room { length } else { -1 });
        } else if room > 0 {
            text::write(memory, to, &text[..room - 1])?;
        }
        Ok(if chosen.contains(Options::STANDARD_SNPRINTF) { length } else { -1 - i32::from(room > 0) })
    })
}

fn to_endless_buffer<U: Unit, L: List>(thread: &mut Thread, to: Ptr<U>, request: Request<U, L>) -> Result<Posix> {
    to_buffer(thread, Legacy, to, Word(UNLIMITED), request)
}

fn measure<U: Unit, L: List>(thread: &mut Thread, request: Request<U, L>) -> Result<Posix> {
    to_buffer(thread, Legacy, Ptr::NULL, Word(0), request)
}

/// Stores at most `limit` units and a terminator, which must fit. Returns -1 if that is not all.
fn store_checked<U: Unit>(thread: &mut Thread, to: Ptr<U>, capacity: Capacity, limit: u64, text: &[U]) -> Result<i32> {
    let kept = &text[..text.len().min(limit as usize)];
    text::write_checked(thread, to, capacity, kept)?;
    Ok(if kept.len() == text.len() { text.len() as i32 } else { -1 })
}

fn to_whole_buffer<U: Unit, F: Flags, L: List>(
    thread: &mut Thread,
    flags: F,
    to: Ptr<U>,
    size: Capacity,
    request: Request<U, L>,
) -> Result<Posix> {
    print(thread, flags, request, |thread, text| store_checked(thread, to, size, UNLIMITED, text))
}

/// Cuts the text short if it must. With no buffer, measures it.
fn to_terminated_buffer<U: Unit, F: Flags, L: List>(
    thread: &mut Thread,
    flags: F,
    to: Ptr<U>,
    room: Capacity,
    request: Request<U, L>,
) -> Result<Posix> {
    print(thread, flags, request, |thread, text| match room.0.checked_sub(1) {
        Some(limit) => store_checked(thread, to, room, limit, text),
        None => Ok(if to.is_null() { text.len() as i32 } else { -1 }),
    })
}

fn to_checked_buffer<U: Unit, F: Flags, L: List>(
    thread: &mut Thread,
    flags: F,
    to: Ptr<U>,
    capacity: Capacity,
    limit: Word,
    request: Request<U, L>,
) -> Result<Posix> {
    if to.is_null() && capacity.0 == 0 && limit.0 == 0 {
        return Ok(Posix(0));
    }
    let limit = if text::is_truncate(thread, limit) { capacity.0.saturating_sub(1) } else { limit.0 };
    print(thread, flags, request, |thread, text| store_checked(thread, to, capacity, limit, text))
}

/// user32's, which assumes room for 1,024 units.
fn to_small_buffer<U: Unit, L: List>(thread: &mut Thread, to: Ptr<U>, request: Request<U, L>) -> Result<Posix> {
    const LONGEST: usize = 1023;
    print(thread, Legacy, request, |thread, text| {
        text::write(thread.memory(), to, &text[..text.len().min(LONGEST)])?;
        Ok(text.len().min(LONGEST + 1) as i32)
    })
}

fn allow_count(thread: &mut Thread, allowed: bool) -> Result<bool> {
    Ok(Crt::of(thread)?.settings.printf_count_output.replace(allowed.into()) != 0)
}

fn count_allowed(thread: &mut Thread) -> Result<bool> {
    Ok(Crt::of(thread)?.settings.printf_count_output.get() != 0)
}

fn set_exponent_format(thread: &mut Thread, format: u32) -> Result<u32> {
    require(thread, u64::from(format) <= TWO_DIGIT_EXPONENT)?;
    Ok(Crt::of(thread)?.settings.output_format.replace(format.into()) as u32)
}

fn exponent_format(thread: &mut Thread) -> Result<u32> {
    Ok(Crt::of(thread)?.settings.output_format.get() as u32)
}
