//! Numbers from text, and text from numbers, outside `printf` and `scanf`.

use std::num::FpCategory;

use super::errors::{Code, DONE, ERANGE, invalid, require, set_errno};
use super::locale::{self, Choice};
use super::pure::float_text::{self, Style};
use super::pure::number::{Integer, Notation, Real, Source, parse_float};
use super::pure::printf::digits;
use super::pure::unit::{Unit, units};
use super::runtime::{Buffer, Crt};
use super::text::{self, Capacity, Reader, UNLIMITED};
use super::{CRT, UCRT};
use crate::memory::{Ptr, Value, Word};
use crate::windows::Thread;
use crate::windows::api::{Argument, Family, Result, Return, Str, exports};

// Every locale writes integers alike, so their `_l` variants need not look at theirs.
pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        strtol / wcstol | _strtol_l / _wcstol_l = to_integer<i32>;
        strtoul / wcstoul | _strtoul_l / _wcstoul_l = to_integer<u32>;
        _strtoi64 / _wcstoi64 | _strtoi64_l / _wcstoi64_l = to_integer<i64>;
        _strtoui64 / _wcstoui64 | _strtoui64_l / _wcstoui64_l = to_integer<u64>;
        atoi / _wtoi | _atoi_l / _wtoi_l | atol / _wtol | _atol_l / _wtol_l = to_decimal<i32>;
        _atoi64 / _wtoi64 | _atoi64_l / _wtoi64_l = to_decimal<i64>;
        strtod / wcstod | _strtod_l / _wcstod_l = to_real<f64>;
        atof / _wtof | _atof_l / _wtof_l = to_double;
        _atodbl | _atodbl_l = store_real<f64>;
        _atoflt | _atoflt_l = store_real<f32>;
        _itoa / _itow = from_integer<i32>;
        _ltoa / _ltow = from_integer<i32>;
        _ultoa / _ultow = from_integer<u32>;
        _i64toa / _i64tow = from_integer<i64>;
        _ui64toa / _ui64tow = from_integer<u64>;
        _itoa_s / _itow_s = from_integer_checked<i32>;
        _ltoa_s / _ltow_s = from_integer_checked<i32>;
        _ultoa_s / _ultow_s = from_integer_checked<u32>;
        _i64toa_s / _i64tow_s = from_integer_checked<i64>;
        _ui64toa_s / _ui64tow_s = from_integer_checked<u64>;
        _ecvt = bare_digits<false>;
        _fcvt = bare_digits<true>;
        _ecvt_s = bare_digits_checked<false>;
        _fcvt_s = bare_digits_checked<true>;
        _gcvt = general;
        _gcvt_s = general_checked;
    },
    exports! { cdecl in UCRT:
        strtoll / wcstoll | _strtoll_l / _wcstoll_l | strtoimax / wcstoimax | _strtoimax_l / _wcstoimax_l = to_integer<i64>;
        strtoull / wcstoull | _strtoull_l / _wcstoull_l = to_integer<u64>;
        strtoumax / wcstoumax | _strtoumax_l / _wcstoumax_l = to_integer<u64>;
        atoll / _wtoll | _atoll_l / _wtoll_l = to_decimal<i64>;
        strtof / wcstof | _strtof_l / _wcstof_l = to_real<f32>;
        strtold / wcstold | _strtold_l / _wcstold_l = to_real<f64>;
    },
];

/// No double has more digits than this, so asking for more only adds zeros.
const MAX_DIGITS: i32 = 1400;

trait Int: Argument + Return + Copy + Into<i128> {
    const BITS: u32 = 8 * size_of::<Self>() as u32;
    const SIGNED: bool;
}

macro_rules! ints {
    ($($type:ty)*) => {$(impl Int for $type { const SIGNED: bool = <$type>::MIN != 0; })*};
}
ints!(i32 u32 i64 u64);

fn parse<U: Unit, T>(
    thread: &mut Thread,
    text: Str<U>,
    end: Ptr<Ptr<U>>,
    parser: impl FnOnce(&mut Reader<U>) -> T,
) -> Result<T> {
    let mut reader = Reader::new(thread.memory(), text, UNLIMITED);
    reader.skip_space(U::WIDE);
    let parsed = parser(&mut reader);
    end.write_optional(thread.memory(), reader.finish()?)?;
    Ok(parsed)
}

fn to_integer<U: Unit, T: Int>(thread: &mut Thread, text: Str<U>, end: Ptr<Ptr<U>>, radix: u32) -> Result<T> {
    end.write_optional(thread.memory(), text.0)?;
    require(thread, !text.is_null() && matches!(radix, 0 | 2..=36))?;
    let number = parse(thread, text, end, |reader| Integer::parse(reader, radix))?.unwrap_or_default();
    let bits = number.checked(T::BITS, T::SIGNED).or_else(|limit| set_errno(thread, ERANGE).map(|()| limit))?;
    Ok(T::from_bits(bits, thread.width()))
}

/// msvcrt's `atoi` wraps around where the UCRT's stops at the limit.
fn to_decimal<U: Unit, T: Int>(thread: &mut Thread, text: Str<U>) -> Result<T> {
    if Crt::of(thread)?.is_ucrt {
        return to_integer(thread, text, Ptr::NULL, 10);
    }
    require(thread, !text.is_null())?;
    let number = parse(thread, text, Ptr::NULL, |reader| Integer::parse(reader, 10))?.unwrap_or_default();
    Ok(T::from_bits(number.wrapped(), thread.width()))
}

/// The number, and whether it is out of range.
fn read_real<U: Unit, R: Real>(
    thread: &mut Thread,
    text: Str<U>,
    end: Ptr<Ptr<U>>,
    choice: Choice,
) -> Result<(R, bool)> {
    let notation = Notation { c99: Crt::of(thread)?.is_ucrt, point: choice.locale(thread)?.decimal_point };
    Ok(parse(thread, text, end, |reader| parse_float(reader, notation))?.unwrap_or_default())
}

fn to_real<U: Unit, R: Real>(thread: &mut Thread, text: Str<U>, end: Ptr<Ptr<U>>, choice: Choice) -> Result<R> {
    let (value, out_of_range) = read_real(thread, text, end, choice)?;
    if out_of_range {
        set_errno(thread, ERANGE)?;
    }
    Ok(value)
}

fn to_double<U: Unit>(thread: &mut Thread, text: Str<U>, choice: Choice) -> Result<f64> {
    to_real(thread, text, Ptr::NULL, choice)
}

fn store_real<R: Real + Value>(thread: &mut Thread, out: Ptr<R>, text: Str<u8>, choice: Choice) -> Result<i32> {
    const OVERFLOW: i32 = 3;
    const UNDERFLOW: i32 = 4;
    let (value, out_of_range) = read_real::<u8, R>(thread, text, Ptr::NULL, choice)?;
    out.write(thread.memory(), value)?;
    Ok(match value.category() {
        FpCategory::Infinite if out_of_range => OVERFLOW,
        category if out_of_range || category == FpCategory::Subnormal => UNDERFLOW,
        _ => 0,
    })
}

/// Only decimal numbers have a sign.
fn integer_text<U: Unit, T: Int>(thread: &mut Thread, value: T, radix: u32) -> Result<Vec<U>> {
    require(thread, (2..=36).contains(&radix))?;
    let value: i128 = value.into();
    let (sign, magnitude): (&[u8], _) = match value {
        0 => (b"0", 0),
        ..0 if radix == 10 => (b"-", -value as u64),
        _ => (b"", value as u64 & u64::MAX >> (64 - T::BITS)),
    };
    Ok(units([sign, digits(magnitude, radix.into(), &mut [0; 64])].concat()))
}

fn from_integer<U: Unit, T: Int>(thread: &mut Thread, value: T, to: Ptr<U>, radix: u32) -> Result<Ptr<U>> {
    let text = integer_text(thread, value, radix)?;
    Ok(text::write(thread.memory(), to, &text)?)
}

fn from_integer_checked<U: Unit, T: Int>(
    thread: &mut Thread,
    value: T,
    to: Ptr<U>,
    capacity: Capacity,
    radix: u32,
) -> Result<Code> {
    text::write_checked(thread, to, capacity, &[])?;
    let text = integer_text(thread, value, radix)?;
    text::write_checked(thread, to, capacity, &text).and(DONE)
}

/// `count` digits in all or, if `fixed`, after the point. Stores the point's position and the sign.
fn digit_text(
    thread: &Thread,
    value: f64,
    count: i32,
    fixed: bool,
    [point, negative]: [Ptr<i32>; 2],
) -> Result<Vec<u8>> {
    let count = count.clamp(0, MAX_DIGITS) as usize;
    let (digits, position) = if !value.is_finite() {
        (float_text::special_names(value).1.into(), 1)
    } else if value == 0.0 {
        (vec![b'0'; count], 0)
    } else if fixed {
        let text = float_text::fixed(value, count, false);
        let digits: Vec<u8> = text.into_iter().filter(u8::is_ascii_digit).skip_while(|&digit| digit == b'0').collect();
        let position = digits.len() as i32 - count as i32;
        (digits, position)
    } else {
        let (digits, exponent) = float_text::significant(value, count, false);
        (digits[..count].to_vec(), exponent + 1)
    };
    point.write(thread.memory(), position)?;
    negative.write(thread.memory(), value.is_sign_negative().into())?;
    Ok(digits)
}

fn bare_digits<const FIXED: bool>(
    thread: &mut Thread,
    value: f64,
    count: i32,
    point: Ptr<i32>,
    negative: Ptr<i32>,
) -> Result<Ptr> {
    let digits = digit_text(thread, value, count, FIXED, [point, negative])?;
    text::in_buffer(thread, Buffer::Digits, &digits)
}

fn bare_digits_checked<const FIXED: bool>(
    thread: &mut Thread,
    to: Ptr,
    capacity: Capacity,
    value: f64,
    count: i32,
    point: Ptr<i32>,
    negative: Ptr<i32>,
) -> Result<Code> {
    require(thread, !point.is_null() && !negative.is_null())?;
    let digits = digit_text(thread, value, count, FIXED, [point, negative])?;
    text::write_checked(thread, to, capacity, &digits).and(DONE)
}

fn general(thread: &mut Thread, value: f64, count: i32, to: Ptr) -> Result<Ptr> {
    general_checked(thread, to, Word(UNLIMITED), value, count).map(|_| to)
}

fn general_checked(thread: &mut Thread, to: Ptr, capacity: Capacity, value: f64, count: i32) -> Result<Code> {
    let Ok(count) = usize::try_from(count.min(MAX_DIGITS)) else { return invalid(thread, ERANGE) };
    let exponent_digits = if Crt::of(thread)?.is_ucrt { 2 } else { 3 };
    let style =
        Style { conversion: b'g', precision: Some(count), alternate: false, exponent_digits, ties_to_even: false };
    let mut text =
        if value.is_finite() { float_text::finite(value, style) } else { float_text::legacy_special(value, style) };
    float_text::localize(&mut text, locale::current(thread)?.decimal_point);
    if value.is_sign_negative() {
        text.insert(0, b'-');
    }
    text::write_checked(thread, to, capacity, &text).and(DONE)
}
