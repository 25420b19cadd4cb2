//! The `printf` and `scanf` families: the engines in [`pure`](super::pure), bound to guest arguments and streams.
//!
//! The UCRT's headers reduce each family to a few functions. msvcrt's many names are the same functions with other
//! parameter types: [`Legacy`] in the place of the options, and `...` or a `va_list` at the end of the [`Request`].

pub mod input;
pub mod output;

use std::marker::PhantomData;
use std::rc::Rc;

use smallvec::SmallVec;

use super::errors::require;
use super::locale::{Choice, Locale};
use super::pure::unit::Unit;
use super::runtime::Crt;
use super::text::{self, CHUNK, UNLIMITED};
use crate::memory::{Memory, PageFault, Ptr, Width};
use crate::windows::Thread;
use crate::windows::api::{Argument, Arguments, Result, Str, VaList, VarArgs};

/// Where a function's options come from: `u64` is the UCRT's first parameter.
trait Flags: Argument + Copy {
    /// `None` for msvcrt's.
    fn given(self) -> Option<u64>;
}

impl Flags for u64 {
    fn given(self) -> Option<u64> {
        Some(self)
    }
}

/// Stands for the options in a function that takes none.
#[derive(Clone, Copy)]
struct Legacy;

impl Argument for Legacy {
    const STACK_BYTES: u16 = 0;

    fn from_bits(_: u64, _: Width) -> Self {
        Self
    }

    fn describe(&self, _: &Memory) -> String {
        "msvcrt's options".into()
    }

    fn take(_: &mut Arguments) -> Result<Self, PageFault> {
        Ok(Self)
    }
}

impl Flags for Legacy {
    fn given(self) -> Option<u64> {
        None
    }
}

/// `...` or a `va_list`.
trait List: Argument {
    fn list(self) -> VaList;
}

impl List for VaList {
    fn list(self) -> VaList {
        self
    }
}

impl List for VarArgs {
    fn list(self) -> VaList {
        self.0
    }
}

/// The parameters that every function ends with: the format, for some names a locale, and the values.
struct Request<U, L> {
    format: Str<U>,
    choice: Choice,
    list: VaList,
    /// The function's name without any `_l`, which may end in `_s` or `_p`.
    name: &'static str,
    passing: PhantomData<L>,
}

impl<U: Unit, L: List> Argument for Request<U, L> {
    const STACK_BYTES: u16 = Str::<U>::STACK_BYTES + L::STACK_BYTES;

    fn from_bits(bits: u64, _: Width) -> Self {
        Self { format: Str(Ptr::new(bits)), choice: Choice::CURRENT, list: VaList(0), name: "", passing: PhantomData }
    }

    fn describe(&self, memory: &Memory) -> String {
        format!("{}, …", self.format.describe(memory))
    }

    #[inline]
    fn take(arguments: &mut Arguments) -> Result<Self, PageFault> {
        let (name, format) = (arguments.function, Str::take(arguments)?);
        // The UCRT's, which are all called `__stdio_common_…` or `__conio_common_…`, always take a locale.
        let choice = if name.starts_with("__") { Choice(Ptr::take(arguments)?) } else { Choice::take(arguments)? };
        let name = name.strip_suffix("_l").unwrap_or(name);
        Ok(Self { format, choice, list: L::take(arguments)?.list(), name, passing: PhantomData })
    }
}

impl<U: Unit, L> Request<U, L> {
    /// Reads the text of the format, and returns the values.
    #[inline]
    fn open(&self, thread: &mut Thread, format: &mut SmallVec<[U; CHUNK]>) -> Result<Values> {
        require(thread, !self.format.is_null())?;
        let values = Values { crt: Crt::of(thread)?, locale: self.choice.locale(thread)?, list: self.list };
        text::append(thread.memory(), self.format, UNLIMITED, format)?;
        Ok(values)
    }
}

/// A call's variable arguments, and what decides their meaning.
struct Values {
    crt: Rc<Crt>,
    locale: Rc<Locale>,
    list: VaList,
}

/// [`Values`] with the memory that they are in.
struct Variadic<'a> {
    memory: &'a Memory,
    values: Values,
}

impl Variadic<'_> {
    #[inline]
    fn take(&mut self, size: u8) -> Result<u64, PageFault> {
        let (memory, list) = (self.memory, &mut self.values.list);
        if size == 8 { list.next(memory) } else { list.next::<u32>(memory).map(u64::from) }
    }

    fn word_size(&self) -> u8 {
        self.memory.width().bytes() as u8
    }

    fn store(&self, address: u64, size: u8, bits: u64) -> Result<(), PageFault> {
        self.memory.write_bytes(address, &bits.to_le_bytes()[..size.into()])
    }
}
