//! Reading numbers one character at a time, for `strtol`, `strtod` and `scanf` alike.

use std::num::FpCategory;
use std::ops::Neg;
use std::str::FromStr;

use rustc_apfloat::Float as _;
use rustc_apfloat::ieee::{Double, Single};
use smallvec::SmallVec;

use super::classes;
use crate::windows::api::{Argument, Return};

/// Characters with one of look-ahead.
pub trait Source {
    /// The next character, or `None` at the end.
    fn peek(&mut self) -> Option<u32>;
    fn advance(&mut self);
    /// Notes that what has been read so far is a whole number. A string's end pointer goes back to the last mark.
    fn mark(&mut self) {}

    /// Takes the next character if it is one of these, in either case.
    fn take(&mut self, choices: &[u8]) -> Option<u8> {
        let next = u8::try_from(self.peek()?).ok()?.to_ascii_lowercase();
        choices.contains(&next).then(|| self.advance()).map(|()| next)
    }

    fn take_word(&mut self, word: &[u8]) -> bool {
        word.iter().all(|&letter| self.take(&[letter]).is_some())
    }

    fn take_digit(&mut self, radix: u32) -> Option<u32> {
        let digit = char::from_u32(self.peek()?)?.to_digit(radix)?;
        self.advance();
        Some(digit)
    }

    fn skip_space(&mut self, wide: bool) {
        while self.peek().is_some_and(|code| classes::is_space(code, wide)) {
            self.advance();
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Integer {
    negative: bool,
    /// Modulo 2^64.
    magnitude: u64,
    overflowed: bool,
}

impl Integer {
    /// `radix` is 0, for C's prefixes, or from 2 to 36.
    pub fn parse(source: &mut impl Source, mut radix: u32) -> Option<Self> {
        let mut number = Self { negative: source.take(b"+-") == Some(b'-'), ..Self::default() };
        let mut found = matches!(radix, 0 | 16) && source.take(b"0").is_some();
        if found {
            source.mark();
            radix = if source.take(b"x").is_some() { 16 } else { radix.max(8) };
        } else if radix == 0 {
            radix = 10;
        }
        while let Some(digit) = source.take_digit(radix) {
            let next = u128::from(number.magnitude) * u128::from(radix) + u128::from(digit);
            number.magnitude = next as u64;
            number.overflowed |= next >> 64 != 0;
            found = true;
            source.mark();
        }
        found.then_some(number)
    }

    pub fn wrapped(self) -> u64 {
        if self.negative { self.magnitude.wrapping_neg() } else { self.magnitude }
    }

    /// The value as an integer of that many bits, or else the nearest limit as the error.
    pub fn checked(self, bits: u32, signed: bool) -> Result<u64, u64> {
        let limit = (u64::MAX >> (64 - bits + u32::from(signed))) + u64::from(signed && self.negative);
        if self.overflowed || self.magnitude > limit { Err(limit) } else { Ok(self.wrapped()) }
    }
}

/// `float` or `double`.
pub trait Real: Argument + Return + Copy + Default + FromStr + Neg<Output = Self> + Into<f64> {
    /// Rounds C's hexadecimal notation.
    fn from_hexadecimal(text: &str) -> Option<Self>;
    fn from_double(value: f64) -> Self;
    fn category(self) -> FpCategory;
}

impl Real for f64 {
    fn from_hexadecimal(text: &str) -> Option<Self> {
        text.parse::<Double>().ok().map(|value| Self::from_bits(value.to_bits() as u64))
    }

    fn from_double(value: f64) -> Self {
        value
    }

    fn category(self) -> FpCategory {
        self.classify()
    }
}

impl Real for f32 {
    fn from_hexadecimal(text: &str) -> Option<Self> {
        text.parse::<Single>().ok().map(|value| Self::from_bits(value.to_bits() as u32))
    }

    fn from_double(value: f64) -> Self {
        value as f32
    }

    fn category(self) -> FpCategory {
        self.classify()
    }
}

#[derive(Clone, Copy)]
pub struct Notation {
    /// Admits hexadecimal, `inf` and `nan`, which msvcrt predates. It takes Fortran's `d` for `e` instead.
    pub c99: bool,
    pub point: u8,
}

/// The number, and whether it overflowed or underflowed to zero.
pub fn parse_float<R: Real>(source: &mut impl Source, notation: Notation) -> Option<(R, bool)> {
    let negative = source.take(b"+-") == Some(b'-');
    let (magnitude, out_of_range) = match notation.c99.then(|| source.take(b"in")).flatten() {
        Some(initial) => (R::from_double(parse_name(source, initial)?), false),
        None => parse_finite::<R>(source, notation)?,
    };
    Some((if negative { -magnitude } else { magnitude }, out_of_range))
}

fn parse_name(source: &mut impl Source, initial: u8) -> Option<f64> {
    const NAN: f64 = f64::from_bits(u64::MAX >> 1);
    let infinite = initial == b'i';
    source.take_word(if infinite { b"nf" } else { b"an" }).then(|| source.mark())?;
    if infinite && source.take_word(b"inity") {
        source.mark();
    } else if !infinite && source.take(b"(").is_some() {
        while source.take_digit(36).is_some() || source.take(b"_").is_some() {}
        if source.take(b")").is_some() {
            source.mark();
        }
    }
    Some(if infinite { f64::INFINITY } else { NAN })
}

fn parse_finite<R: Real>(source: &mut impl Source, Notation { c99, point }: Notation) -> Option<(R, bool)> {
    /// Later digits only matter in whether any is non-zero.
    const DECISIVE_DIGITS: usize = 800;
    const HUGE_EXPONENT: i64 = 20_000;
    let mut found = source.take(b"0").is_some();
    if found {
        source.mark();
    }
    let hexadecimal = found && c99 && source.take(b"x").is_some();
    let (radix, digit_weight) = if hexadecimal { (16, 4) } else { (10, 1) };
    let (mut digits, mut exponent, mut in_fraction) = (SmallVec::<[u8; 64]>::new(), 0i64, false);
    let mut has_digits = found && !hexadecimal;
    loop {
        if let Some(digit) = source.take_digit(radix) {
            (found, has_digits) = (true, true);
            exponent -= i64::from(in_fraction) * digit_weight;
            if digits.len() == DECISIVE_DIGITS {
                exponent += digit_weight;
                if digit != 0 {
                    digits[DECISIVE_DIGITS - 1] = b'1';
                }
            } else if digit != 0 || !digits.is_empty() {
                digits.push(char::from_digit(digit, radix)? as u8);
            }
        } else if !in_fraction && source.take(&[point]).is_some() {
            in_fraction = true;
        } else {
            break;
        }
        if has_digits {
            source.mark();
        }
    }
    let marks: &[u8] = if hexadecimal { b"p" } else { &b"ed"[..if c99 { 1 } else { 2 }] };
    if has_digits && source.take(marks).is_some() {
        let written = Integer::parse(source, 10).unwrap_or_default().checked(32, true);
        exponent += i64::from(written.unwrap_or_else(|limit| limit) as i32);
    }
    if digits.is_empty() {
        return found.then_some((R::default(), false));
    }
    let (digits, exponent) = (str::from_utf8(&digits).ok()?, exponent.clamp(-HUGE_EXPONENT, HUGE_EXPONENT));
    let value = match hexadecimal {
        true => R::from_hexadecimal(&format!("0x{digits}p{exponent}"))?,
        false => format!("{digits}e{exponent}").parse().ok()?,
    };
    Some((value, value.into() == 0.0 || value.into().is_infinite()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    impl Source for &[u8] {
        fn peek(&mut self) -> Option<u32> {
            self.first().map(|&byte| byte.into())
        }

        fn advance(&mut self) {
            *self = &self[1..];
        }
    }

    fn double(text: &str) -> Option<(f64, bool)> {
        parse_float(&mut text.as_bytes(), Notation { c99: true, point: b'.' })
    }

    #[test]
    fn a_distant_digit_breaks_a_tie() {
        let tie = format!("9007199254740993.{}", "0".repeat(2000));
        assert_eq!(double(&tie), Some((9007199254740992.0, false)));
        assert_eq!(double(&(tie + "1")), Some((9007199254740994.0, false)));
    }

    #[test]
    fn absurd_exponents_are_out_of_range() {
        assert_eq!(double("1e99999999999999999999"), Some((f64::INFINITY, true)));
        assert_eq!(double("0x1p-99999999999999999999"), Some((0.0, true)));
    }

    proptest! {
        #[test]
        fn doubles_survive_printing(value in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL) {
            prop_assert_eq!(double(&value.to_string()), Some((value, false)));
        }

        #[test]
        fn integers_clamp_to_their_type(value in any::<i64>(), shift in 0..64u32) {
            let value: i64 = value >> shift;
            let parsed = Integer::parse(&mut value.to_string().as_bytes(), 10).unwrap().checked(32, true);
            prop_assert_eq!(parsed.is_ok(), i32::try_from(value).is_ok());
            prop_assert_eq!(parsed.unwrap_or_else(|limit| limit) as i32, value.clamp(i32::MIN.into(), i32::MAX.into()) as i32);
        }
    }
}
