//! The `printf` family. The UCRT's headers reduce it to a few functions; msvcrt's many names are defined by those.

use zerocopy::IntoBytes;

use super::{Variadic, variadic};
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
        __stdio_common_vfprintf / __stdio_common_vfwprintf = to_stream;
        __stdio_common_vfprintf_s / __stdio_common_vfwprintf_s = to_stream;
        __stdio_common_vsprintf / __stdio_common_vswprintf = to_buffer;
        __stdio_common_vsprintf_s / __stdio_common_vswprintf_s = to_whole_buffer;
        __stdio_common_vsnprintf_s / __stdio_common_vsnwprintf_s = to_checked_buffer;
        __stdio_common_vfprintf_p / __stdio_common_vfwprintf_p = to_stream, partial(NO_POSITIONS);
        __stdio_common_vsprintf_p / __stdio_common_vswprintf_p = to_whole_buffer, partial(NO_POSITIONS);
        __conio_common_vcprintf / __conio_common_vcwprintf = to_console;
        _set_printf_count_output = allow_count;
        _get_printf_count_output = count_allowed;
    },
    exports! { cdecl in USER32: wsprintfA / wsprintfW = wsprintf; },
    exports! { stdcall in USER32: wvsprintfA / wvsprintfW = wvsprintf; },
    exports! { cdecl in MSVCRT:
        printf / wprintf = printf;
        printf_s / wprintf_s = printf;
        vprintf / vwprintf = vprintf;
        vprintf_s / vwprintf_s = vprintf;
        fprintf / fwprintf = fprintf;
        fprintf_s / fwprintf_s = fprintf;
        vfprintf / vfwprintf = vfprintf;
        vfprintf_s / vfwprintf_s = vfprintf;
        sprintf / swprintf = sprintf;
        _swprintf = sprintf<u16>;
        vsprintf / vswprintf = vsprintf;
        _vswprintf = vsprintf<u16>;
        sprintf_s / swprintf_s = sprintf_s;
        vsprintf_s / vswprintf_s = vsprintf_s;
        _snprintf / _snwprintf = snprintf;
        _vsnprintf / _vsnwprintf = vsnprintf;
        vsnprintf = vsnprintf<u8>;
        _vsnprintf_l / _vsnwprintf_l = vsnprintf_l;
        _vscprintf_l / _vscwprintf_l = vscprintf_l;
        _snprintf_s / _snwprintf_s = snprintf_s;
        _vsnprintf_s / _vsnwprintf_s = vsnprintf_s;
        _scprintf / _scwprintf = scprintf;
        _vscprintf / _vscwprintf = vscprintf;
        _cprintf / _cwprintf = cprintf;
        _vcprintf / _vcwprintf = vcprintf;
    },
];

const USER32: &[&str] = &["user32"];
const NO_POSITIONS: &str = "positional arguments are not supported";
const MSVCRT_OPTIONS: u64 = Options::LEGACY_NULL_TERMINATION
    .union(Options::LEGACY_WIDE_SPECIFIERS)
    .union(Options::LEGACY_MSVCRT)
    .union(Options::THREE_DIGIT_EXPONENTS)
    .bits();

impl Variadic<'_> {
    fn foreign<From: Unit, To: Unit>(&self, text: &[From]) -> Result<Vec<To>, Error> {
        self.crt.locale.lock().convert(text).ok_or(Error::Unconvertible)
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

    #[inline]
    fn next(&mut self, size: u8) -> Result<u64, PageFault> {
        self.take(size)
    }

    fn string(&mut self, address: u64, wide: bool, limit: usize) -> Result<Vec<U>, Error> {
        match wide {
            _ if wide == U::WIDE => Ok(self.memory.read_string(address, limit as u64)?),
            true => self.foreign_string::<u16, U>(address, limit),
            false => self.foreign_string::<u8, U>(address, limit),
        }
    }

    fn counted_string(&mut self, address: u64, wide: bool) -> Result<Option<Vec<U>>, Error> {
        let counted = Ptr::<UnicodeString>::new(address).read(self.memory)?;
        let length = usize::from(counted.length) >> usize::from(wide);
        counted.buffer.non_null().map(|buffer| self.string(buffer.address(), wide, length)).transpose()
    }

    fn foreign_character(&mut self, code: u16) -> Result<Vec<U>, Error> {
        if U::WIDE { self.foreign(&[code as u8]) } else { self.foreign(&[code]) }
    }

    fn store_count(&mut self, address: u64, size: u8, count: u64) -> Result<(), Error> {
        let allowed = !self.crt.is_ucrt || self.crt.settings.printf_count_output.get() != 0;
        if allowed { Ok(self.store(address, size, count)?) } else { Err(Error::Invalid) }
    }
}

/// Formats, and delivers the text even if an error cut it short.
#[inline]
fn print<U: Unit>(
    thread: &mut Thread,
    options: u64,
    format: Str<U>,
    list: VaList,
    deliver: impl FnOnce(&mut Thread, &[U]) -> Result<i32>,
) -> Result<Posix> {
    require(thread, !format.is_null())?;
    let mut arguments = Variadic { crt: Crt::of(thread)?, memory: thread.memory(), list };
    let (format, mut output) = (text::read_short(thread.memory(), format)?, Output::new());
    let outcome = printf::format(&mut output, &format, &mut arguments, Options::from_bits_retain(options));
    match outcome {
        Ok(()) => deliver(thread, &output).map(Posix),
        Err(Error::Fault(fault)) => Err(fault.into()),
        Err(Error::Invalid) => deliver(thread, &output).and_then(|_| invalid(thread, EINVAL)),
        Err(Error::Unconvertible) => deliver(thread, &output).and(errno(EILSEQ)),
        Err(Error::TooLong) => deliver(thread, &output).and(errno(ENOMEM)),
    }
}

fn to_stream<U: Unit>(
    thread: &mut Thread,
    options: u64,
    file: Ptr<File>,
    format: Str<U>,
    _locale: Ptr,
    list: VaList,
) -> Result<Posix> {
    print(thread, options, format, list, |thread, text| {
        stream::with(thread, file, |stream| stream.write_text(text)).map(|()| text.len() as i32)
    })
}

fn to_console<U: Unit>(thread: &mut Thread, options: u64, format: Str<U>, _locale: Ptr, list: VaList) -> Result<Posix> {
    print(thread, options, format, list, |thread, text| console::write(thread, text).map(|()| text.len() as i32))
}

/// The options choose among three ways of running out of room.
fn to_buffer<U: Unit>(
    thread: &mut Thread,
    options: u64,
    to: Ptr<U>,
    capacity: Capacity,
    format: Str<U>,
    _locale: Ptr,
    list: VaList,
) -> Result<Posix> {
    require(thread, !to.is_null() || capacity.0 == 0)?;
    let (chosen, room) = (Options::from_bits_retain(options), capacity.0 as usize);
    print(thread, options, format, list, |thread, text| {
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

fn to_whole_buffer<U: Unit>(
    thread: &mut Thread,
    options: u64,
    to: Ptr<U>,
    capacity: Capacity,
    format: Str<U>,
    _locale: Ptr,
    list: VaList,
) -> Result<Posix> {
    print(thread, options, format, list, |thread, text| {
        text::write_checked(thread, to, capacity, text).map(|()| text.len() as i32)
    })
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn to_checked_buffer<U: Unit>(
    thread: &mut Thread,
    options: u64,
    to: Ptr<U>,
    capacity: Capacity,
    limit: Word,
    format: Str<U>,
    _locale: Ptr,
    list: VaList,
) -> Result<Posix> {
    if to.is_null() && capacity.0 == 0 && limit.0 == 0 {
        return Ok(Posix(0));
    }
    let limit = if text::is_truncate(thread, limit) { capacity.0.saturating_sub(1) } else { limit.0 } as usize;
    print(thread, options, format, list, |thread, text| {
        text::write_checked(thread, to, capacity, &text[..text.len().min(limit)])?;
        Ok(if text.len() <= limit { text.len() as i32 } else { -1 })
    })
}

fn allow_count(thread: &mut Thread, allowed: bool) -> Result<bool> {
    Ok(Crt::of(thread)?.settings.printf_count_output.replace(allowed.into()) != 0)
}

fn count_allowed(thread: &mut Thread) -> Result<bool> {
    Ok(Crt::of(thread)?.settings.printf_count_output.get() != 0)
}

fn vfprintf<U: Unit>(thread: &mut Thread, file: Ptr<File>, format: Str<U>, list: VaList) -> Result<Posix> {
    to_stream(thread, MSVCRT_OPTIONS, file, format, Ptr::NULL, list)
}

fn vprintf<U: Unit>(thread: &mut Thread, format: Str<U>, list: VaList) -> Result<Posix> {
    stream::standard(thread, STDOUT).and_then(|file| vfprintf(thread, file, format, list))
}

fn vsnprintf<U: Unit>(
    thread: &mut Thread,
    to: Ptr<U>,
    capacity: Capacity,
    format: Str<U>,
    list: VaList,
) -> Result<Posix> {
    to_buffer(thread, MSVCRT_OPTIONS, to, capacity, format, Ptr::NULL, list)
}

fn vsprintf<U: Unit>(thread: &mut Thread, to: Ptr<U>, format: Str<U>, list: VaList) -> Result<Posix> {
    vsnprintf(thread, to, Word(UNLIMITED), format, list)
}

fn vscprintf<U: Unit>(thread: &mut Thread, format: Str<U>, list: VaList) -> Result<Posix> {
    vsnprintf(thread, Ptr::NULL, Word(0), format, list)
}

fn vsnprintf_l<U: Unit>(
    thread: &mut Thread,
    to: Ptr<U>,
    capacity: Capacity,
    format: Str<U>,
    locale: Ptr,
    list: VaList,
) -> Result<Posix> {
    to_buffer(thread, MSVCRT_OPTIONS, to, capacity, format, locale, list)
}

fn vscprintf_l<U: Unit>(thread: &mut Thread, format: Str<U>, locale: Ptr, list: VaList) -> Result<Posix> {
    vsnprintf_l(thread, Ptr::NULL, Word(0), format, locale, list)
}

fn vsprintf_s<U: Unit>(
    thread: &mut Thread,
    to: Ptr<U>,
    capacity: Capacity,
    format: Str<U>,
    list: VaList,
) -> Result<Posix> {
    to_whole_buffer(thread, MSVCRT_OPTIONS, to, capacity, format, Ptr::NULL, list)
}

fn vsnprintf_s<U: Unit>(
    thread: &mut Thread,
    to: Ptr<U>,
    capacity: Capacity,
    limit: Word,
    format: Str<U>,
    list: VaList,
) -> Result<Posix> {
    to_checked_buffer(thread, MSVCRT_OPTIONS, to, capacity, limit, format, Ptr::NULL, list)
}

fn vcprintf<U: Unit>(thread: &mut Thread, format: Str<U>, list: VaList) -> Result<Posix> {
    to_console(thread, MSVCRT_OPTIONS, format, Ptr::NULL, list)
}

/// user32's, which assumes room for 1,024 units.
fn wvsprintf<U: Unit>(thread: &mut Thread, to: Ptr<U>, format: Str<U>, list: VaList) -> Result<Posix> {
    const LONGEST: usize = 1023;
    print(thread, MSVCRT_OPTIONS, format, list, |thread, text| {
        text::write(thread.memory(), to, &text[..text.len().min(LONGEST)])?;
        Ok(text.len().min(LONGEST + 1) as i32)
    })
}

variadic! {
    cprintf = vcprintf(format: Str<U>);
    wsprintf = wvsprintf(to: Ptr<U>, format: Str<U>);
    printf = vprintf(format: Str<U>);
    fprintf = vfprintf(file: Ptr<File>, format: Str<U>);
    sprintf = vsprintf(to: Ptr<U>, format: Str<U>);
    snprintf = vsnprintf(to: Ptr<U>, capacity: Capacity, format: Str<U>);
    scprintf = vscprintf(format: Str<U>);
    sprintf_s = vsprintf_s(to: Ptr<U>, capacity: Capacity, format: Str<U>);
    snprintf_s = vsnprintf_s(to: Ptr<U>, capacity: Capacity, limit: Word, format: Str<U>);
}
