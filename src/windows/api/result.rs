//! Returning results, and errors, by their Rust types.

use super::argument::describe_number;
use super::{Failure, Result};
use crate::cpu::Cpu;
use crate::cpu::reg::{RAX, RDX};
use crate::memory::{Ptr, SignedWord, Word};
use crate::windows::codes::{Error, Status};
use crate::windows::{Thread, crt};

/// A type that a built-in function can return.
pub trait Return: Sized + 'static {
    /// What the function returns after an error.
    const FAILED: i64 = 0;

    fn put(self, cpu: &mut Cpu);

    /// For the trace.
    fn describe(&self) -> String;

    /// Reports an error that the guest sees; any other failure passes through.
    fn fail(thread: &mut Thread, failure: Failure) -> Result<()> {
        match failure {
            Failure::Error(error) => thread.set_last_error(error)?,
            Failure::Status(status) => thread.set_last_error(status.into())?,
            Failure::Errno(errno) => crt::set_errno(thread, errno)?,
            other => return Err(other),
        }
        Self::FAILED.put(&mut thread.cpu);
        Ok(())
    }
}

impl Return for () {
    fn put(self, _: &mut Cpu) {}

    fn describe(&self) -> String {
        "void".into()
    }
}

macro_rules! integers {
    ($($type:ty, $value:expr;)*) => {$(
        impl Return for $type {
            #[inline]
            fn put(self, cpu: &mut Cpu) {
                cpu.set_gpr(RAX, $value(self) as u64);
            }
            fn describe(&self) -> String {
                describe_number($value(*self).into())
            }
        }
    )*};
}
integers! {
    bool, u32::from;
    u8, u32::from;
    u16, u32::from;
    i16, i32::from;
    u32, u64::from;
    i32, i64::from;
    Word, |it: Word| it.0;
    SignedWord, |it: SignedWord| it.0;
    Success, |_| 1u32;
}

/// A `BOOL` that is true unless the function fails.
#[derive(Clone, Copy, Debug)]
pub struct Success;

impl<T: 'static> Return for Ptr<T> {
    #[inline]
    fn put(self, cpu: &mut Cpu) {
        cpu.set_gpr(RAX, self.address());
    }

    fn describe(&self) -> String {
        format!("{self:?}")
    }
}

impl Return for u64 {
    #[inline]
    fn put(self, cpu: &mut Cpu) {
        cpu.set_gpr(RAX, self);
        if !cpu.width.is_64() {
            cpu.gpr[RDX] = self >> 32;
        }
    }

    fn describe(&self) -> String {
        describe_number((*self).into())
    }
}

impl Return for i64 {
    #[inline]
    fn put(self, cpu: &mut Cpu) {
        (self as u64).put(cpu);
    }

    fn describe(&self) -> String {
        self.to_string()
    }
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Return for $type {
            fn put(self, cpu: &mut Cpu) {
                if cpu.width.is_64() {
                    cpu.vectors[0][..16].copy_from_slice(&u128::from(self.to_bits()).to_le_bytes());
                } else {
                    cpu.x87.push_f64(self.into());
                }
            }
            fn describe(&self) -> String {
                self.to_string()
            }
        }
    )*};
}
floats!(f32, f64);

/// A result for which failure is `FAILED` rather than zero: `Or<Handle, -1>`, `Or<i32, -1>`.
#[derive(Clone, Copy, Debug)]
pub struct Or<T, const FAILED: i64>(pub T);

impl<T: Return, const FAILED: i64> Return for Or<T, FAILED> {
    const FAILED: i64 = FAILED;

    #[inline]
    fn put(self, cpu: &mut Cpu) {
        self.0.put(cpu);
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}

/// Functions that return the code itself, as the Nt and registry ones do.
macro_rules! codes {
    ($($type:ident or $other:ident),*) => {$(
        impl Return for $type {
            fn put(self, cpu: &mut Cpu) {
                self.0.put(cpu);
            }
            fn describe(&self) -> String {
                format!("{self:?}")
            }
            fn fail(thread: &mut Thread, failure: Failure) -> Result<()> {
                match failure {
                    Failure::$type(code) => code.put(&mut thread.cpu),
                    Failure::$other(code) => Self::from(code).put(&mut thread.cpu),
                    other => return Err(other),
                }
                Ok(())
            }
        }
    )*};
}
codes!(Status or Error, Error or Status);
