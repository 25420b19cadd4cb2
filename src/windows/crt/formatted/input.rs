//! The `scanf` family.

use std::sync::Arc;

use zerocopy::IntoBytes;

use smallvec::SmallVec;

use super::{Flags, Legacy, List, Request, Variadic};
use crate::memory::{PageFault, Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, VaList, VarArgs, exports};
use crate::windows::crt::errors::{Posix, require};
use crate::windows::crt::pure::scanf::{Options, Targets, scan};
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::stream::{self, File, STDIN};
use crate::windows::crt::text::{self, UNLIMITED};
use crate::windows::crt::{MSVCRT, UCRT};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in UCRT:
        __stdio_common_vfscanf / __stdio_common_vfwscanf = from_stream<u64, VaList>;
        __stdio_common_vsscanf / __stdio_common_vswscanf = from_counted_string<u64, VaList>;
    },
    exports! { cdecl in MSVCRT:
        scanf / wscanf | scanf_s / wscanf_s | _scanf_l / _wscanf_l | _scanf_s_l / _wscanf_s_l = from_standard_input;
        fscanf / fwscanf | fscanf_s / fwscanf_s | _fscanf_l / _fwscanf_l | _fscanf_s_l / _fwscanf_s_l
            = from_stream<Legacy, VarArgs>;
        sscanf / swscanf | sscanf_s / swscanf_s | _sscanf_l / _swscanf_l | _sscanf_s_l / _swscanf_s_l = from_string;
        _snscanf / _snwscanf | _snscanf_s / _snwscanf_s | _snscanf_l / _snwscanf_l | _snscanf_s_l / _snwscanf_s_l
            = from_counted_string<Legacy, VarArgs>;
    },
];

fn options(flags: impl Flags, name: &str) -> Options {
    let mut legacy = Options::LEGACY_WIDE_SPECIFIERS | Options::LEGACY_MSVCRT;
    legacy.set(Options::SECURE, name.ends_with("_s"));
    flags.given().map_or(legacy, Options::from_bits_retain)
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
        let Some(mut text) = self.values.locale.convert::<From, To>(text) else { return Ok(false) };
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

    fn decimal_point(&self) -> u8 {
        self.values.locale.decimal_point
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

fn from_stream<U: Unit, F: Flags, L: List>(
    thread: &mut Thread,
    flags: F,
    file: Ptr<File>,
    request: Request<U, L>,
) -> Result<Posix> {
    let mut format = SmallVec::new();
    let (values, machine) = (request.open(thread, &mut format)?, Arc::clone(&thread.machine));
    let mut targets = Variadic { memory: &machine.memory, values };
    stream::with(thread, file, |stream| {
        let mut reader = stream::Reader::<U>::new(stream);
        let assigned = scan(&mut reader, &format, &mut targets, options(flags, request.name))?;
        reader.finish().map(|()| Posix(assigned))
    })
}

fn from_standard_input<U: Unit>(thread: &mut Thread, request: Request<U, VarArgs>) -> Result<Posix> {
    stream::standard(thread, STDIN).and_then(|file| from_stream(thread, Legacy, file, request))
}

fn from_counted_string<U: Unit, F: Flags, L: List>(
    thread: &mut Thread,
    flags: F,
    input: Str<U>,
    limit: Word,
    request: Request<U, L>,
) -> Result<Posix> {
    require(thread, !input.is_null())?;
    let mut format = SmallVec::new();
    let (values, memory) = (request.open(thread, &mut format)?, thread.memory());
    let mut reader = text::Reader::new(memory, input, limit.0);
    let assigned = scan(&mut reader, &format, &mut Variadic { memory, values }, options(flags, request.name))?;
    reader.finish()?;
    Ok(Posix(assigned))
}

fn from_string<U: Unit>(thread: &mut Thread, input: Str<U>, request: Request<U, VarArgs>) -> Result<Posix> {
    from_counted_string(thread, Legacy, input, Word(UNLIMITED), request)
}
