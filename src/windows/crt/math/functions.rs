//! Functions from reals to a real, in each of the ways that compilers call them.

use super::handler;
use crate::memory::{Ptr, Value, Width};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::crt::errors::{EDOM, ERANGE, set_errno};
use crate::windows::crt::pure::number::Real;
use crate::windows::crt::{CRT, UCRT};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        sin = unary<Sin, f64>;
        sinf = unary<Sin, f32>;
        _CIsin = on_x87<Sin>, only(Width::Bits32);
        cos = unary<Cos, f64>;
        cosf = unary<Cos, f32>;
        _CIcos = on_x87<Cos>, only(Width::Bits32);
        tan = unary<Tan, f64>;
        tanf = unary<Tan, f32>;
        _CItan = on_x87<Tan>, only(Width::Bits32);
        asin = unary<Asin, f64>;
        asinf = unary<Asin, f32>;
        _CIasin = on_x87<Asin>, only(Width::Bits32);
        acos = unary<Acos, f64>;
        acosf = unary<Acos, f32>;
        _CIacos = on_x87<Acos>, only(Width::Bits32);
        atan = unary<Atan, f64>;
        atanf = unary<Atan, f32>;
        _CIatan = on_x87<Atan>, only(Width::Bits32);
        sinh = unary<Sinh, f64>;
        sinhf = unary<Sinh, f32>;
        _CIsinh = on_x87<Sinh>, only(Width::Bits32);
        cosh = unary<Cosh, f64>;
        coshf = unary<Cosh, f32>;
        _CIcosh = on_x87<Cosh>, only(Width::Bits32);
        tanh = unary<Tanh, f64>;
        tanhf = unary<Tanh, f32>;
        _CItanh = on_x87<Tanh>, only(Width::Bits32);
        exp = unary<Exp, f64>;
        expf = unary<Exp, f32>;
        _CIexp = on_x87<Exp>, only(Width::Bits32);
        log = unary<Log, f64>;
        logf = unary<Log, f32>;
        _CIlog = on_x87<Log>, only(Width::Bits32);
        log10 = unary<Log10, f64>;
        log10f = unary<Log10, f32>;
        _CIlog10 = on_x87<Log10>, only(Width::Bits32);
        sqrt = unary<Sqrt, f64>;
        sqrtf = unary<Sqrt, f32>;
        _CIsqrt = on_x87<Sqrt>, only(Width::Bits32);
        ceil = unary<Ceil, f64>;
        ceilf = unary<Ceil, f32>;
        floor = unary<Floor, f64>;
        floorf = unary<Floor, f32>;
        pow = binary<Pow, f64>;
        powf = binary<Pow, f32>;
        _CIpow = on_x87<Pow>, only(Width::Bits32);
        fmod = binary<Fmod, f64>;
        fmodf = binary<Fmod, f32>;
        _CIfmod = on_x87<Fmod>, only(Width::Bits32);
        atan2 = binary<Atan2, f64>;
        atan2f = binary<Atan2, f32>;
        _CIatan2 = on_x87<Atan2>, only(Width::Bits32);
        fabs = unary<Fabs, f64>;
        _chgsign = unary<Negate, f64>;
        _chgsignf = unary<Negate, f32>;
        _logb = unary<Logb, f64>;
        _logbf = unary<Logb, f32>;
        _copysign = binary<Copysign, f64>;
        _copysignf = binary<Copysign, f32>;
        _hypot = binary<Hypot, f64>;
        _hypotf = binary<Hypot, f32>;
        _cabs = binary<Hypot, f64>, only(Width::Bits32);
        _cabs = complex_magnitude, only(Width::Bits64);
        _j0 = unary<J0, f64>;
        _j1 = unary<J1, f64>;
        _y0 = unary<Y0, f64>;
        _y1 = unary<Y1, f64>;
        _jn = bessel<true>;
        _yn = bessel<false>;
        __libm_sse2_acos = in_vectors<Acos, f64>, only(Width::Bits32);
        __libm_sse2_acosf = in_vectors<Acos, f32>, only(Width::Bits32);
        __libm_sse2_asin = in_vectors<Asin, f64>, only(Width::Bits32);
        __libm_sse2_asinf = in_vectors<Asin, f32>, only(Width::Bits32);
        __libm_sse2_atan = in_vectors<Atan, f64>, only(Width::Bits32);
        __libm_sse2_atanf = in_vectors<Atan, f32>, only(Width::Bits32);
        __libm_sse2_cos = in_vectors<Cos, f64>, only(Width::Bits32);
        __libm_sse2_cosf = in_vectors<Cos, f32>, only(Width::Bits32);
        __libm_sse2_exp = in_vectors<Exp, f64>, only(Width::Bits32);
        __libm_sse2_expf = in_vectors<Exp, f32>, only(Width::Bits32);
        __libm_sse2_log = in_vectors<Log, f64>, only(Width::Bits32);
        __libm_sse2_logf = in_vectors<Log, f32>, only(Width::Bits32);
        __libm_sse2_log10 = in_vectors<Log10, f64>, only(Width::Bits32);
        __libm_sse2_log10f = in_vectors<Log10, f32>, only(Width::Bits32);
        __libm_sse2_pow = in_vectors<Pow, f64>, only(Width::Bits32);
        __libm_sse2_powf = in_vectors<Pow, f32>, only(Width::Bits32);
        __libm_sse2_sin = in_vectors<Sin, f64>, only(Width::Bits32);
        __libm_sse2_sinf = in_vectors<Sin, f32>, only(Width::Bits32);
        __libm_sse2_tan = in_vectors<Tan, f64>, only(Width::Bits32);
        __libm_sse2_tanf = in_vectors<Tan, f32>, only(Width::Bits32);
        __libm_sse2_atan2 = in_vectors<Atan2, f64>, only(Width::Bits32);
    },
    exports! { cdecl in UCRT:
        acosh | acoshl = unary<Acosh, f64>;
        acoshf = unary<Acosh, f32>;
        asinh | asinhl = unary<Asinh, f64>;
        asinhf = unary<Asinh, f32>;
        atanh | atanhl = unary<Atanh, f64>;
        atanhf = unary<Atanh, f32>;
        cbrt | cbrtl = unary<Cbrt, f64>;
        cbrtf = unary<Cbrt, f32>;
        erf | erfl = unary<Erf, f64>;
        erff = unary<Erf, f32>;
        erfc | erfcl = unary<Erfc, f64>;
        erfcf = unary<Erfc, f32>;
        exp2 | exp2l = unary<Exp2, f64>;
        exp2f = unary<Exp2, f32>;
        expm1 | expm1l = unary<Expm1, f64>;
        expm1f = unary<Expm1, f32>;
        lgamma | lgammal = unary<Lgamma, f64>;
        lgammaf = unary<Lgamma, f32>;
        tgamma | tgammal = unary<Tgamma, f64>;
        tgammaf = unary<Tgamma, f32>;
        log1p | log1pl = unary<Log1p, f64>;
        log1pf = unary<Log1p, f32>;
        log2 | log2l = unary<Log2, f64>;
        log2f = unary<Log2, f32>;
        logb | logbl = unary<Logb, f64>;
        logbf = unary<Logb, f32>;
        round | roundl = unary<Round, f64>;
        roundf = unary<Round, f32>;
        trunc | truncl = unary<Trunc, f64>;
        truncf = unary<Trunc, f32>;
        copysign | copysignl = binary<Copysign, f64>;
        copysignf = binary<Copysign, f32>;
        fdim | fdiml = binary<Fdim, f64>;
        fdimf = binary<Fdim, f32>;
        fmax | fmaxl = binary<Fmax, f64>;
        fmaxf = binary<Fmax, f32>;
        fmin | fminl = binary<Fmin, f64>;
        fminf = binary<Fmin, f32>;
        remainder | remainderl = binary<Remainder, f64>;
        remainderf = binary<Remainder, f32>;
        hypot = binary<Hypot, f64>;
        fma | fmal = multiply_add;
        fmaf = multiply_add_float;
        _libm_sse2_acos_precise = in_vectors<Acos, f64>, only(Width::Bits32);
        _libm_sse2_asin_precise = in_vectors<Asin, f64>, only(Width::Bits32);
        _libm_sse2_atan_precise = in_vectors<Atan, f64>, only(Width::Bits32);
        _libm_sse2_cos_precise = in_vectors<Cos, f64>, only(Width::Bits32);
        _libm_sse2_exp_precise = in_vectors<Exp, f64>, only(Width::Bits32);
        _libm_sse2_log_precise = in_vectors<Log, f64>, only(Width::Bits32);
        _libm_sse2_log10_precise = in_vectors<Log10, f64>, only(Width::Bits32);
        _libm_sse2_pow_precise = in_vectors<Pow, f64>, only(Width::Bits32);
        _libm_sse2_sin_precise = in_vectors<Sin, f64>, only(Width::Bits32);
        _libm_sse2_sqrt_precise = in_vectors<Sqrt, f64>, only(Width::Bits32);
        _libm_sse2_tan_precise = in_vectors<Tan, f64>, only(Width::Bits32);
    },
];

trait Operation {
    const NAME: &str;
    const BINARY: bool;
    /// A unary operation ignores `y`.
    fn apply(x: f64, y: f64) -> f64;
}

macro_rules! operations {
    (unary { $($unary:ident = $of_one:path;)* } binary { $($binary:ident = $of_two:path;)* }) => {
        $(operations!($unary, false, |x, _| $of_one(x));)*
        $(operations!($binary, true, $of_two);)*
    };
    ($name:ident, $binary:literal, $apply:expr) => {
        struct $name;

        impl Operation for $name {
            const NAME: &str = stringify!($name);
            const BINARY: bool = $binary;

            fn apply(x: f64, y: f64) -> f64 {
                $apply(x, y)
            }
        }
    };
}

// The host's exponentials and logarithms are both faster and closer to correctly rounded than `libm`'s.
operations! {
    unary {
        Sin = libm::sin;
        Cos = libm::cos;
        Tan = libm::tan;
        Asin = libm::asin;
        Acos = libm::acos;
        Atan = libm::atan;
        Sinh = libm::sinh;
        Cosh = libm::cosh;
        Tanh = libm::tanh;
        Exp = f64::exp;
        Log = f64::ln;
        Log10 = f64::log10;
        Sqrt = f64::sqrt;
        Ceil = f64::ceil;
        Floor = f64::floor;
        Acosh = libm::acosh;
        Asinh = libm::asinh;
        Atanh = libm::atanh;
        Cbrt = libm::cbrt;
        Erf = libm::erf;
        Erfc = libm::erfc;
        Exp2 = f64::exp2;
        Expm1 = libm::expm1;
        Lgamma = libm::lgamma;
        Tgamma = libm::tgamma;
        Log1p = libm::log1p;
        Log2 = f64::log2;
        Logb = logb;
        Round = f64::round;
        Trunc = f64::trunc;
        Fabs = f64::abs;
        Negate = std::ops::Neg::neg;
        J0 = libm::j0;
        J1 = libm::j1;
        Y0 = libm::y0;
        Y1 = libm::y1;
    }
    binary {
        Pow = f64::powf;
        Fmod = libm::fmod;
        Atan2 = libm::atan2;
        Copysign = f64::copysign;
        Fdim = libm::fdim;
        Fmax = f64::max;
        Fmin = f64::min;
        Remainder = libm::remainder;
        Hypot = libm::hypot;
    }
}

fn logb(x: f64) -> f64 {
    match x {
        0.0 => f64::NEG_INFINITY,
        _ if !x.is_finite() => x.abs(),
        _ => libm::ilogb(x).into(),
    }
}

/// The NaN that x86 makes, which prints as `-nan(ind)`.
const INDEFINITE: f64 = f64::from_bits(0xfff8 << 48);

/// Rounds a result to its type. One that is not finite, although the operands were, is an error.
#[inline]
pub fn checked<R: Real>(thread: &mut Thread, result: f64, operands: &[f64]) -> Result<R> {
    let rounded = R::from_double(result);
    if result.is_nan() && !operands.iter().any(|operand| operand.is_nan()) {
        return set_errno(thread, EDOM).map(|()| R::from_double(INDEFINITE));
    }
    if rounded.into().is_infinite() && operands.iter().all(|operand| operand.is_finite()) {
        set_errno(thread, ERANGE)?;
    }
    Ok(rounded)
}

fn unary<Op: Operation, R: Real>(thread: &mut Thread, x: R) -> Result<R> {
    binary::<Op, R>(thread, x, x)
}

fn binary<Op: Operation, R: Real>(thread: &mut Thread, x: R, y: R) -> Result<R> {
    let (x, y) = (x.into(), y.into());
    let result = Op::apply(x, y);
    let rounded = R::from_double(if result.is_nan() { INDEFINITE } else { result });
    let failed = !rounded.into().is_finite() && x.is_finite() && y.is_finite();
    if failed && handler::defer::<R>(thread, Op::NAME, [x, if Op::BINARY { y } else { 0.0 }], rounded.into())? {
        return Ok(rounded);
    }
    checked(thread, result, &[x, y])
}

/// The operands are on the x87 stack, with the last on top.
fn on_x87<Op: Operation>(thread: &mut Thread) -> Result<f64> {
    let y = thread.cpu.x87.pop_f64();
    let x = if Op::BINARY { thread.cpu.x87.pop_f64() } else { y };
    binary::<Op, f64>(thread, x, y)
}

/// The operands are in XMM0 and XMM1, and the result goes to XMM0.
fn in_vectors<Op: Operation, R: Real + Value>(thread: &mut Thread) -> Result<()> {
    let (size, width) = (size_of::<R>(), thread.width());
    let [x, y] = [0, Op::BINARY.into()].map(|index: usize| R::decode(&thread.cpu.vectors[index][..size], width).into());
    checked::<R>(thread, Op::apply(x, y), &[x, y])?.encode(&mut thread.cpu.vectors[0][..size], width);
    Ok(())
}

fn complex_magnitude(thread: &mut Thread, number: Ptr<[f64; 2]>) -> Result<f64> {
    let [real, imaginary] = number.read(thread.memory())?;
    binary::<Hypot, f64>(thread, real, imaginary)
}

fn bessel<const FIRST_KIND: bool>(thread: &mut Thread, order: i32, x: f64) -> Result<f64> {
    let order = order.max(-i32::MAX);
    checked(thread, if FIRST_KIND { libm::jn(order, x) } else { libm::yn(order, x) }, &[x])
}

fn multiply_add(_: &mut Thread, x: f64, y: f64, z: f64) -> Result<f64> {
    Ok(x.mul_add(y, z))
}

fn multiply_add_float(_: &mut Thread, x: f32, y: f32, z: f32) -> Result<f32> {
    Ok(x.mul_add(y, z))
}
