//! `char` and `wchar_t` under one name, so that `strlen` and `wcslen` are one function.

use crate::windows::api::Char;

/// An element of a C string.
pub trait Unit: Char {
    const SIZE: u64 = size_of::<Self>() as u64;
    const NUL: Self;

    fn truncate(code: u32) -> Self {
        Self::from_unit(code as u16)
    }

    fn find(units: &[Self], wanted: Self) -> Option<usize>;

    fn code(self) -> u32 {
        Into::<u16>::into(self).into()
    }

    /// The unit as a byte to match on. Everything outside ASCII stays outside it.
    fn ascii(self) -> u8 {
        self.code().min(0xff) as u8
    }

    fn is(self, character: u8) -> bool {
        self == character.into()
    }
}

impl Unit for u8 {
    const NUL: Self = 0;

    #[inline]
    fn find(units: &[Self], wanted: Self) -> Option<usize> {
        // The units were just stored 16 bytes at a time, and a wider load would have to wait for that.
        memchr::arch::x86_64::sse2::memchr::One::new(wanted)?.find(units)
    }
}

impl Unit for u16 {
    const NUL: Self = 0;

    fn find(units: &[Self], wanted: Self) -> Option<usize> {
        units.iter().position(|&unit| unit == wanted)
    }
}

/// ASCII text as units.
pub fn units<U: Unit>(text: impl AsRef<[u8]>) -> Vec<U> {
    text.as_ref().iter().map(|&byte| byte.into()).collect()
}

/// Converts unit by unit, as the "C" locale does.
pub fn recast<From: Unit, To: Unit>(text: &[From]) -> Vec<To> {
    text.iter().map(|unit| To::truncate(unit.code())).collect()
}

pub fn is_separator<U: Unit>(unit: U) -> bool {
    matches!(unit.ascii(), b'\\' | b'/')
}
