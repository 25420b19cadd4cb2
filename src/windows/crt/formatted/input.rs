//! The `scanf` family.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::{Variadic, variadic};
use crate::memory::{PageFault, Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, VaList, VarArgs, exports};
use crate::windows::crt::errors::{Posix, require};
use crate::windows::crt::pure::scanf::{Options, Targets, scan};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::stream::{self, File, STDIN};
use crate::windows::crt::text::{self, UNLIMITED};
use crate::windows::crt::{MSVCRT, UCRT};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in UCRT:
        __stdio_common_vfscanf / __stdio_common_vfwscanf = from_stream;
        __stdio_common_vsscanf / __stdio_common_vswscanf = from_string;
    },
    exports! { cdecl in MSVCRT:
        scanf / wscanf = scanf<false>;
        scanf_s / wscanf_s = scanf<true>;
        fscanf / fwscanf = fscanf<false>;
        fscanf_s / fwscanf_s = fscanf<true>;
        sscanf / swscanf = sscanf<false>;
        sscanf_s / swscanf_s = sscanf<true>;
        _snscanf / _snwscanf = snscanf<false>;
        _snscanf_s / _snwscanf_s = snscanf<true>;
    },
];

fn msvcrt_options(secure: bool) -> u64 {
    let mut options = Options::LEGACY_WIDE_SPECIFIERS | Options::LEGACY_MSVCRT;
    options.set(Options::SECURE, secure);
    options.bits()
}

impl Variadic<'_> {
    fn store_as<From: Unit, To: Unit>(
        &mut self,
        text: &[From],
        terminated: bool,
        secure: bool,
    ) -> Result<bool, PageFault> {
        let to = Ptr::<To>::new(self.take(self.word_size())?);
        let capacity = if secure { self.take(4)? } else { UNLIMITED };
        let Some(mut text) = self.crt.locale.lock().convert::<From, To>(text) else { return Ok(false) };
        text.extend(terminated.then_some(To::NUL));
        if text.len() as u64 <= capacity {
            return self.memory.write_bytes(to.address(), text.as_bytes()).map(|()| true);
        } else if capacity > 0 {
            to.write(self.memory, To::NUL)?;
        }
        Ok(false)
    }
}

impl<U: Unit> Targets<U> for Variadic<'_> {
    fn pointer_size(&self) -> u8 {
        self.word_size()
    }

    fn store_number(&mut self, bits: u64, size: u8) -> Result<(), PageFault> {
        let address = self.take(self.word_size())?;
        self.store(address, size, bits)
    }

    fn store_text(&mut self, text: &[U], wide: bool, terminated: bool, secure: bool) -> Result<bool, PageFault> {
        if wide {
            self.store_as::<U, u16>(text, terminated, secure)
        } else {
            self.store_as::<U, u8>(text, terminated, secure)
        }
    }
}

fn from_stream<U: Unit>(
    thread: &mut Thread,
    options: u64,
    file: Ptr<File>,
    format: Str<U>,
    _locale: Ptr,
    list: VaList,
) -> Result<Posix> {
    require(thread, !format.is_null())?;
    let (format, machine) = (text::read_short(thread.memory(), format)?, Arc::clone(&thread.machine));
    let mut targets = Variadic { crt: Crt::of(thread)?, memory: &machine.memory, list };
    stream::with(thread, file, |stream| {
        let mut reader = stream::Reader::<U>::new(stream);
        let assigned = scan(&mut reader, &format, &mut targets, Options::from_bits_retain(options))?;
        reader.finish().map(|()| Posix(assigned))
    })
}

fn from_string<U: Unit>(
    thread: &mut Thread,
    options: u64,
    input: Str<U>,
    limit: Word,
    format: Str<U>,
    _locale: Ptr,
    list: VaList,
) -> Result<Posix> {
    require(thread, !input.is_null() && !format.is_null())?;
    let mut targets = Variadic { crt: Crt::of(thread)?, memory: thread.memory(), list };
    let (mut reader, format) =
        (text::Reader::new(thread.memory(), input, limit.0), text::read_short(thread.memory(), format)?);
    let assigned = scan(&mut reader, &format, &mut targets, Options::from_bits_retain(options))?;
    reader.finish()?;
    Ok(Posix(assigned))
}

fn vfscanf<U: Unit, const SECURE: bool>(
    thread: &mut Thread,
    file: Ptr<File>,
    format: Str<U>,
    list: VaList,
) -> Result<Posix> {
    from_stream(thread, msvcrt_options(SECURE), file, format, Ptr::NULL, list)
}

fn vscanf<U: Unit, const SECURE: bool>(thread: &mut Thread, format: Str<U>, list: VaList) -> Result<Posix> {
    stream::standard(thread, STDIN).and_then(|file| vfscanf::<U, SECURE>(thread, file, format, list))
}

fn vsnscanf<U: Unit, const SECURE: bool>(
    thread: &mut Thread,
    input: Str<U>,
    limit: Word,
    format: Str<U>,
    list: VaList,
) -> Result<Posix> {
    from_string(thread, msvcrt_options(SECURE), input, limit, format, Ptr::NULL, list)
}

fn vsscanf<U: Unit, const SECURE: bool>(
    thread: &mut Thread,
    input: Str<U>,
    format: Str<U>,
    list: VaList,
) -> Result<Posix> {
    vsnscanf::<U, SECURE>(thread, input, Word(UNLIMITED), format, list)
}

variadic! {
    scanf = vscanf<SECURE>(format: Str<U>);
    fscanf = vfscanf<SECURE>(file: Ptr<File>, format: Str<U>);
    sscanf = vsscanf<SECURE>(input: Str<U>, format: Str<U>);
    snscanf = vsnscanf<SECURE>(input: Str<U>, limit: Word, format: Str<U>);
}
