//! Classifying reals, taking them apart, and rounding them to integers.

use std::cmp::Ordering;
use std::num::FpCategory;

use super::environment::round_in_current_mode;
use super::functions::checked;
use crate::memory::{Ptr, Value, Width};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::crt::errors::{EDOM, ERANGE, set_errno};
use crate::windows::crt::pure::number::Real;
use crate::windows::crt::{CRT, UCRT};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        frexp = fraction_and_exponent;
        ldexp = scale<f64>;
        _scalb = scale<f64>;
        _scalbf = scale<f32>;
        modf = whole_and_fraction<f64>;
        modff = whole_and_fraction<f32>;
        _nextafter = next_double;
        _nextafterf = next_float;
        _finite = is_finite<f64>;
        _finitef = is_finite<f32>;
        _isnan = is_nan<f64>;
        _isnanf = is_nan<f32>;
        _fpclass = detailed_class;
        _ftol = truncate_x87, only(Width::Bits32);
        _ftol2 = truncate_x87, only(Width::Bits32);
        _ftol2_sse = truncate_x87, only(Width::Bits32);
    },
    exports! { cdecl in UCRT:
        scalbn | scalbnl | scalbln | scalblnl = scale<f64>;
        scalbnf | scalblnf = scale<f32>;
        ilogbl = exponent<f64>;
        nextafterl = next_double;
        rintl = to_integral<f64>;
        nearbyintl = to_integral<f64>;
        lrintl = to_integer<f64, i32, false>;
        llrintl = to_integer<f64, i64, false>;
        lroundl = to_integer<f64, i32, true>;
        llroundl = to_integer<f64, i64, true>;
        _ldpcomp = compare<f64>;
        remquof = remainder_and_quotient<f32>;
        ilogb = exponent<f64>;
        ilogbf = exponent<f32>;
        nextafter = next_double;
        nexttoward | nexttowardl = next_double;
        nexttowardf = next_float_toward;
        nextafterf = next_float;
        remquo | remquol = remainder_and_quotient<f64>;
        nan | nanl = quiet_nan<f64>;
        nanf = quiet_nan<f32>;
        rint = to_integral<f64>;
        rintf = to_integral<f32>;
        nearbyint = to_integral<f64>;
        nearbyintf = to_integral<f32>;
        lrint = to_integer<f64, i32, false>;
        lrintf = to_integer<f32, i32, false>;
        llrint = to_integer<f64, i64, false>;
        llrintf = to_integer<f32, i64, false>;
        lround = to_integer<f64, i32, true>;
        lroundf = to_integer<f32, i32, true>;
        llround = to_integer<f64, i64, true>;
        llroundf = to_integer<f32, i64, true>;
        _dclass = class<f64>;
        _ldclass = class<f64>;
        _fdclass = class<f32>;
        _dtest = class_at<f64>;
        _ldtest = class_at<f64>;
        _fdtest = class_at<f32>;
        _dsign = sign<f64>;
        _ldsign = sign<f64>;
        _fdsign = sign<f32>;
        _dpcomp = compare<f64>;
        _fdpcomp = compare<f32>;
    },
];

fn fraction_and_exponent(thread: &mut Thread, x: f64, exponent: Ptr<i32>) -> Result<f64> {
    let (fraction, power) = libm::frexp(x);
    exponent.write(thread.memory(), power)?;
    Ok(fraction)
}

fn scale<R: Real>(thread: &mut Thread, x: R, exponent: i32) -> Result<R> {
    checked(thread, libm::scalbn(x.into(), exponent), &[x.into()])
}

fn exponent<R: Real>(_: &mut Thread, x: R) -> Result<i32> {
    Ok(if x.into().is_nan() { i32::MAX } else { libm::ilogb(x.into()) })
}

fn whole_and_fraction<R: Real + Value>(thread: &mut Thread, x: R, whole: Ptr<R>) -> Result<R> {
    let (fraction, integral) = libm::modf(x.into());
    whole.write(thread.memory(), R::from_double(integral))?;
    Ok(R::from_double(fraction))
}

/// Stepping into the subnormal numbers is a range error too.
fn stepped<R: Real>(thread: &mut Thread, result: R, from: f64, toward: f64) -> Result<R> {
    if from != toward && matches!(result.category(), FpCategory::Subnormal | FpCategory::Zero) {
        set_errno(thread, ERANGE)?;
    }
    checked(thread, result.into(), &[from, toward])
}

fn next_double(thread: &mut Thread, from: f64, toward: f64) -> Result<f64> {
    stepped(thread, libm::nextafter(from, toward), from, toward)
}

fn next_float(thread: &mut Thread, from: f32, toward: f32) -> Result<f32> {
    stepped(thread, libm::nextafterf(from, toward), from.into(), toward.into())
}

fn next_float_toward(thread: &mut Thread, from: f32, toward: f64) -> Result<f32> {
    let direction = if toward == f64::from(from) { toward } else { (toward - f64::from(from)) * f64::INFINITY };
    stepped(thread, libm::nextafterf(from, direction as f32), from.into(), toward)
}

fn remainder_and_quotient<R: Real>(thread: &mut Thread, x: R, y: R, quotient: Ptr<i32>) -> Result<R> {
    let (x, y) = (x.into(), y.into());
    let (remainder, low_bits) = libm::remquo(x, y);
    quotient.write(thread.memory(), low_bits)?;
    checked(thread, remainder, &[x, y])
}

fn quiet_nan<R: Real>(_: &mut Thread, _payload: Ptr) -> Result<R> {
    Ok(R::from_double(f64::NAN))
}

fn to_integral<R: Real>(thread: &mut Thread, x: R) -> Result<R> {
    Ok(R::from_double(round_in_current_mode(&thread.cpu, x.into())))
}

/// A result that does not fit is zero, and a domain error.
fn to_integer<R: Real, T: TryFrom<i128> + Default, const TIES_AWAY: bool>(thread: &mut Thread, x: R) -> Result<T> {
    let rounded = if TIES_AWAY { x.into().round() } else { round_in_current_mode(&thread.cpu, x.into()) };
    match T::try_from(rounded as i128) {
        Ok(integer) if !rounded.is_nan() => Ok(integer),
        _ => set_errno(thread, EDOM).map(|()| T::default()),
    }
}

/// The cast to an integer of compilers that predate SSE2. It keeps all 64 bits of the operand.
fn truncate_x87(thread: &mut Thread) -> Result<i64> {
    use rustc_apfloat::Float;
    let converted = rustc_apfloat::ieee::X87DoubleExtended::from_bits(thread.cpu.x87.pop()).to_i128(64);
    Ok(if converted.status.contains(rustc_apfloat::Status::INVALID_OP) { i64::MIN } else { converted.value as i64 })
}

fn is_finite<R: Real>(_: &mut Thread, x: R) -> Result<bool> {
    Ok(x.into().is_finite())
}

fn is_nan<R: Real>(_: &mut Thread, x: R) -> Result<bool> {
    Ok(x.into().is_nan())
}

/// One of the `_FPCLASS_*` bits: two for NaNs, then one for each class from -∞ up to +∞.
fn detailed_class(_: &mut Thread, x: f64) -> Result<u32> {
    const QUIET_BIT: u64 = 1 << 51;
    let from_zero = match x.classify() {
        FpCategory::Nan => return Ok(if x.to_bits() & QUIET_BIT == 0 { 1 } else { 2 }),
        FpCategory::Zero => 0,
        FpCategory::Subnormal => 1,
        FpCategory::Normal => 2,
        FpCategory::Infinite => 3,
    };
    Ok(if x.is_sign_negative() { 0x20 >> from_zero } else { 0x40 << from_zero })
}

/// The `FP_*` value of `fpclassify`.
fn class<R: Real>(_: &mut Thread, x: R) -> Result<i16> {
    Ok(match x.category() {
        FpCategory::Subnormal => -2,
        FpCategory::Normal => -1,
        FpCategory::Zero => 0,
        FpCategory::Infinite => 1,
        FpCategory::Nan => 2,
    })
}

fn class_at<R: Real + Value>(thread: &mut Thread, x: Ptr<R>) -> Result<i16> {
    class(thread, x.read(thread.memory())?)
}

fn sign<R: Real>(_: &mut Thread, x: R) -> Result<u16> {
    Ok(u16::from(x.into().is_sign_negative()) << 15)
}

/// `_FP_LT`, `_FP_EQ`, `_FP_GT`, or none of them.
fn compare<R: Real>(_: &mut Thread, x: R, y: R) -> Result<u32> {
    Ok(match x.into().partial_cmp(&y.into()) {
        Some(Ordering::Less) => 1,
        Some(Ordering::Equal) => 2,
        Some(Ordering::Greater) => 4,
        None => 0,
    })
}
