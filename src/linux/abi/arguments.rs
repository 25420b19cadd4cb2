//! The types of system-call arguments. Each knows how to come out of registers and how to appear in a trace.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::{Errno, Outcome, Ptr, Width, c, require};
use crate::cpu::{Cpu, reg};
use crate::memory::Memory;

/// The six argument registers of one call.
#[derive(Clone, Copy)]
pub struct Registers {
    values: [u64; 6],
    next: usize,
    abi: Width,
}

impl Registers {
    #[inline]
    pub fn of(cpu: &Cpu, abi: Width) -> Self {
        use reg::{R8, R9, R10, RBP, RBX, RCX, RDI, RDX, RSI};
        let word = |for_32: usize, for_64: usize| abi.pick(cpu.gpr[for_32] as u32 as u64, cpu.gpr[for_64]);
        Self::new([word(RBX, RDI), word(RCX, RSI), word(RDX, RDX), word(RSI, R10), word(RDI, R8), word(RBP, R9)], abi)
    }

    pub fn new(values: [u64; 6], abi: Width) -> Self {
        Self { values, next: 0, abi }
    }

    #[inline]
    fn word(&mut self) -> u64 {
        self.next += 1;
        self.values[self.next - 1]
    }

    fn double_word(&mut self) -> u64 {
        self.word() | if self.abi.is_64() { 0 } else { self.word() << 32 }
    }
}

pub trait Argument: Copy {
    fn take(registers: &mut Registers) -> Self;
    fn show(self, memory: &Memory) -> String;
}

/// A descriptor, or `AT_FDCWD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fd(pub i32);

impl Fd {
    pub const CURRENT_FOLDER: Self = Self(c::AT_FDCWD);
}

/// Bits, shown in hexadecimal.
#[derive(Clone, Copy, Debug)]
pub struct Flags(pub u32);

impl Flags {
    pub const NONE: Self = Self(0);

    pub fn has(self, bits: u32) -> bool {
        self.0 & bits != 0
    }

    pub fn allow_only(self, known: u32) -> Result<(), Errno> {
        require(!self.has(!known), Errno::INVAL)
    }
}

/// A 64-bit file offset, which takes two registers on i386.
#[derive(Clone, Copy, Debug)]
pub struct Offset(pub i64);

/// The address of a string, usually a path.
#[derive(Clone, Copy, Debug)]
pub struct Text(pub u64);

impl Text {
    pub fn read(self, memory: &Memory) -> Outcome<OsString> {
        let bytes: Vec<u8> = memory.read_string(self.0, c::PATH_MAX.into())?;
        require(bytes.len() < c::PATH_MAX as usize, Errno::NAMETOOLONG)?;
        Ok(OsString::from_vec(bytes))
    }
}

macro_rules! arguments {
    ($($type:ty: |$registers:ident| $take:expr, |$value:ident, $memory:pat_param| $show:expr;)*) => {$(
        impl Argument for $type {
            #[inline]
            fn take($registers: &mut Registers) -> Self {
                $take
            }
            fn show(self, $memory: &Memory) -> String {
                let $value = self;
                $show
            }
        }
    )*};
}

// `u64` and `i64` stand for C's `unsigned long` and `long`.
arguments! {
    i32: |registers| registers.word() as i32, |value, _| value.to_string();
    u32: |registers| registers.word() as u32, |value, _| value.to_string();
    u64: |registers| registers.word(), |value, _| value.to_string();
    i64: |registers| registers.abi.sign_extend(registers.word()), |value, _| value.to_string();
    Flags: |registers| Self(registers.word() as u32), |flags, _| format!("{:#x}", flags.0);
    Fd: |registers| Self(registers.word() as i32),
        |fd, _| if fd == Self::CURRENT_FOLDER { "AT_FDCWD".into() } else { fd.0.to_string() };
    Offset: |registers| Self(registers.double_word() as i64),
        |offset, _| offset.0.to_string();
    Text: |registers| Self(registers.word()),
        |text, memory| text.read(memory).map_or_else(|_| format!("{:#x}", text.0), |text| format!("{text:?}"));
}

impl<T> Argument for Ptr<T> {
    #[inline]
    fn take(registers: &mut Registers) -> Self {
        Self::new(registers.word())
    }

    fn show(self, _: &Memory) -> String {
        if self.is_null() { "NULL".into() } else { format!("{self:?}") }
    }
}
