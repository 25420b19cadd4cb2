//! The `printf` and `scanf` families: the engines in [`pure`](super::pure), bound to guest arguments and streams.

pub mod input;
pub mod output;

use std::rc::Rc;

use super::runtime::Crt;
use crate::memory::{Memory, PageFault};
use crate::windows::api::VaList;

/// A call's variable arguments.
struct Variadic<'a> {
    memory: &'a Memory,
    crt: Rc<Crt>,
    list: VaList,
}

impl Variadic<'_> {
    #[inline]
    fn take(&mut self, size: u8) -> Result<u64, PageFault> {
        if size == 8 { self.list.next(self.memory) } else { self.list.next::<u32>(self.memory).map(u64::from) }
    }

    fn word_size(&self) -> u8 {
        self.memory.width().bytes() as u8
    }

    fn store(&self, address: u64, size: u8, bits: u64) -> Result<(), PageFault> {
        self.memory.write_bytes(address, &bits.to_le_bytes()[..size.into()])
    }
}

/// Defines the form of each function that takes `...` instead of a `va_list`.
macro_rules! variadic {
    ($($name:ident = $with_list:ident $(<$flag:ident>)? ($($argument:ident: $type:ty),*);)*) => {$(
        fn $name<U: Unit $(, const $flag: bool)?>(thread: &mut Thread, $($argument: $type,)* rest: VarArgs) -> Result<Posix> {
            $with_list::<U $(, $flag)?>(thread, $($argument,)* rest.0)
        }
    )*};
}
use variadic;
