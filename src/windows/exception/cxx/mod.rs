//! Microsoft's C++ runtime: throwing, catching and run-time type information. Rust's panics use it too.
//!
//! `throw` raises a structured exception whose parameters point to the object and to the types that can catch it. The
//! compiler numbers the states of a function, each with the destructor that leads to the state before, and gives each
//! `try` block a range of them. A catch block runs while the thrower's stack, and so the object, still exists.

mod catch;
mod classes;
mod compressed;
mod function;
mod handler;
mod metadata;
mod rtti;
mod standard;
mod state;
mod thrown;

pub use catch::{on_search, on_unwind, scope_index_under};
pub use classes::CLASSES;
pub use handler::{HANDLER_4, HANDLERS, STDCALL};
pub use rtti::RTTI;
pub use standard::STD_EXCEPTION;
pub use state::{STATE, TERMINATION, terminate_with};
pub use thrown::{destroy_exception, thrown_type};

use crate::memory::Ptr;
use crate::windows::Thread;

/// What the 32-bit fields of the compiler's tables are relative to: the image on x64, nothing on x86.
#[derive(Clone, Copy)]
struct Base(u64);

impl Base {
    fn of_image(thread: &Thread, address: u64) -> Self {
        let module = thread.machine.module_at(address).filter(|_| thread.width().is_64());
        Self(module.map_or(0, |module| module.base))
    }

    /// 0 stays null.
    fn pointer<T>(self, field: u32) -> Ptr<T> {
        Ptr::new(self.address(field))
    }

    fn address(self, field: u32) -> u64 {
        if field == 0 { 0 } else { self.0.wrapping_add(field.into()) }
    }
}
