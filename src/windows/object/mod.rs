//! Kernel objects, and the handles and names by which processes reach them.
//!
//! An object lives as long as a handle or a call holds its `Arc`, so closing it is its `Drop`.

pub mod access;
mod functions;
mod names;
mod session;
mod signal;
mod table;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

pub use functions::counted_string;
pub use names::{ObjectAttributes, create_named, create_named_with, nt_create_named, nt_open_named, open_named};
pub use session::{FIRST_PROCESS_ID, Session, adopt_child, session};
pub use signal::{Signal, Wait};
pub use table::HandleTable;

use super::api::{Argument, Family, Result, Return};
use super::codes::Status;
use super::{Process, Thread, thread};
use crate::cpu::Cpu;
use crate::memory::{Memory, PageFault, Ptr, Width, Word};
use crate::{guest_struct, word_value};

pub const FAMILIES: &[Family] = &[functions::WIN32, functions::NATIVE];

pub trait Object: Any + Send + Sync {
    /// As `NtQueryObject` gives it: "Event", "File".
    fn type_name(&self) -> &'static str;

    /// `None` if the object cannot be waited for.
    fn signal(&self) -> Option<&Signal> {
        None
    }

    /// For a state that nobody announces, such as console input: updates the signal, and says how soon to ask again.
    fn refresh(&self) -> Option<Duration> {
        None
    }
}

/// Makes each type an [`Object`] of its own name that cannot be waited for.
macro_rules! object_types {
    ($($type:ident),*) => {$(
        impl $crate::windows::object::Object for $type {
            fn type_name(&self) -> &'static str {
                stringify!($type)
            }
        }
    )*};
}
pub(crate) use object_types;

/// `object` as a `T`, if it is one.
pub fn downcast<T: Object>(object: Arc<dyn Object>) -> Option<Arc<T>> {
    (object as Arc<dyn Any + Send + Sync>).downcast().ok()
}

/// Only the low 32 bits count, in both widths; they are kept sign-extended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handle(pub u64);

impl Handle {
    pub const NULL: Self = Self(0);
    pub const INVALID: Self = Self(u64::MAX);
    pub const CURRENT_PROCESS: Self = Self::INVALID;
    pub const CURRENT_THREAD: Self = Self(u64::MAX - 1);

    pub const fn new(bits: u64) -> Self {
        Self(bits as i32 as u64)
    }

    pub fn is_null(self) -> bool {
        self == Self::NULL
    }
}

word_value!(for Handle, |bits, _| Handle::new(bits), |handle: &Handle| handle.0);

impl Argument for Handle {
    #[inline]
    fn from_bits(bits: u64, _: Width) -> Self {
        Self::new(bits)
    }

    fn describe(&self, _: &Memory) -> String {
        Return::describe(self)
    }
}

impl Return for Handle {
    #[inline]
    fn put(self, cpu: &mut Cpu) {
        Word(self.0).put(cpu);
    }

    fn describe(&self) -> String {
        if (self.0 as i64) < 0 { (self.0 as i64).to_string() } else { format!("{:#x}", self.0) }
    }
}

guest_struct! {
    pub struct SecurityAttributes { length: u32, descriptor: Word, inherit: u32 }
}

impl Ptr<SecurityAttributes> {
    /// Whether a child process may inherit the new handle. The pointer may be null.
    pub fn inherits(self, memory: &Memory) -> Result<bool, PageFault> {
        Ok(self.read_optional(memory)?.is_some_and(|attributes| attributes.inherit != 0))
    }
}

impl Process {
    pub fn handles(&self) -> &HandleTable {
        self.state()
    }
}

impl Thread {
    /// The object behind a handle or pseudo-handle.
    pub fn any_object(&self, handle: Handle) -> Result<Arc<dyn Object>> {
        match handle {
            Handle::CURRENT_PROCESS => Ok(thread::process_object(&self.process)),
            Handle::CURRENT_THREAD => Ok(thread::current(self)),
            _ => self.process.handles().get(handle),
        }
    }

    /// As `any_object`, if the handle grants one of these rights.
    pub fn any_object_with(&self, handle: Handle, rights: u32) -> Result<Arc<dyn Object>> {
        match handle {
            Handle::CURRENT_PROCESS | Handle::CURRENT_THREAD => self.any_object(handle),
            _ => self.process.handles().get_with(handle, rights),
        }
    }

    pub fn object_with<T: Object>(&self, handle: Handle, rights: u32) -> Result<Arc<T>> {
        Ok(downcast(self.any_object_with(handle, rights)?).ok_or(Status::OBJECT_TYPE_MISMATCH)?)
    }

    pub fn object<T: Object>(&self, handle: Handle) -> Result<Arc<T>> {
        Ok(downcast(self.any_object(handle)?).ok_or(Status::OBJECT_TYPE_MISMATCH)?)
    }
}
