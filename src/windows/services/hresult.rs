//! `HRESULT`, as a function's result.

use crate::cpu::Cpu;
use crate::windows::Thread;
use crate::windows::api::{Failure, Result, Return};
use crate::windows::codes::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hresult(pub u32);

impl Hresult {
    pub const OK: Self = Self(0);
    /// Success, but there was nothing to do.
    pub const FALSE: Self = Self(1);
    pub const CHANGED_MODE: Self = Self(0x8001_0106);
    pub const BAD_VARIANT_TYPE: Self = Self(0x8002_0008);
    pub const CLASS_NOT_REGISTERED: Self = Self(0x8004_0154);
    pub const NOT_INITIALIZED: Self = Self(0x8004_01f0);
    pub const BAD_CLASS_STRING: Self = Self(0x8004_01f3);
    pub const INVALID_ARGUMENT: Self = Self(0x8007_0057);
}

impl Return for Hresult {
    fn put(self, cpu: &mut Cpu) {
        self.0.put(cpu);
    }

    fn describe(&self) -> String {
        format!("{:#x}", self.0)
    }

    fn fail(thread: &mut Thread, failure: Failure) -> Result<()> {
        let error = match failure {
            Failure::Error(error) => error,
            Failure::Status(status) => Error::from(status),
            other => return Err(other),
        };
        error.hresult().put(&mut thread.cpu);
        Ok(())
    }
}
