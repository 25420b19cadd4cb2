//! `<complex.h>`. To Microsoft's compiler a complex number is a structure of two reals, and is passed like one.

use std::marker::PhantomData;

use num_complex::Complex64;

use crate::memory::{Memory, PageFault, Ptr, Width};
use crate::windows::Thread;
use crate::windows::api::{Argument, Arguments, Family, Result, exports};
use crate::windows::crt::UCRT;
use crate::windows::crt::pure::number::Real;

const PLAIN: &str = "by the textbook formula, so infinities and signed zeros may not follow C's Annex G";

pub const FAMILY: Family = exports! { cdecl in UCRT:
    _Cbuild | _LCbuild = build<f64>;
    _FCbuild = build<f32>;
    _Cmulcc | _LCmulcc = binary<Multiply, f64>;
    _FCmulcc = binary<Multiply, f32>;
    _Cmulcr | _LCmulcr = scale<f64>;
    _FCmulcr = scale<f32>;
    creal | creall = to_real<RealPart, f64>;
    crealf = to_real<RealPart, f32>;
    cimag | cimagl = to_real<ImaginaryPart, f64>;
    cimagf = to_real<ImaginaryPart, f32>;
    cabs | cabsl = to_real<Magnitude, f64>;
    cabsf = to_real<Magnitude, f32>;
    carg | cargl = to_real<Angle, f64>;
    cargf = to_real<Angle, f32>;
    norm | norml = to_real<Norm, f64>;
    normf = to_real<Norm, f32>;
    conj | conjl = unary<Conjugate, f64>;
    conjf = unary<Conjugate, f32>;
    cproj | cprojl = unary<Project, f64>;
    cprojf = unary<Project, f32>;
    cpow | cpowl = binary<Pow, f64>, partial(PLAIN);
    cpowf = binary<Pow, f32>, partial(PLAIN);
    cacos | cacosl = unary<Acos, f64>, partial(PLAIN);
    cacosf = unary<Acos, f32>, partial(PLAIN);
    cacosh | cacoshl = unary<Acosh, f64>, partial(PLAIN);
    cacoshf = unary<Acosh, f32>, partial(PLAIN);
    casin | casinl = unary<Asin, f64>, partial(PLAIN);
    casinf = unary<Asin, f32>, partial(PLAIN);
    casinh | casinhl = unary<Asinh, f64>, partial(PLAIN);
    casinhf = unary<Asinh, f32>, partial(PLAIN);
    catan | catanl = unary<Atan, f64>, partial(PLAIN);
    catanf = unary<Atan, f32>, partial(PLAIN);
    catanh | catanhl = unary<Atanh, f64>, partial(PLAIN);
    catanhf = unary<Atanh, f32>, partial(PLAIN);
    ccos | ccosl = unary<Cos, f64>, partial(PLAIN);
    ccosf = unary<Cos, f32>, partial(PLAIN);
    ccosh | ccoshl = unary<Cosh, f64>, partial(PLAIN);
    ccoshf = unary<Cosh, f32>, partial(PLAIN);
    cexp | cexpl = unary<Exp, f64>, partial(PLAIN);
    cexpf = unary<Exp, f32>, partial(PLAIN);
    clog | clogl = unary<Log, f64>, partial(PLAIN);
    clogf = unary<Log, f32>, partial(PLAIN);
    clog10 | clog10l = unary<Log10, f64>, partial(PLAIN);
    clog10f = unary<Log10, f32>, partial(PLAIN);
    csin | csinl = unary<Sin, f64>, partial(PLAIN);
    csinf = unary<Sin, f32>, partial(PLAIN);
    csinh | csinhl = unary<Sinh, f64>, partial(PLAIN);
    csinhf = unary<Sinh, f32>, partial(PLAIN);
    csqrt | csqrtl = unary<Sqrt, f64>, partial(PLAIN);
    csqrtf = unary<Sqrt, f32>, partial(PLAIN);
    ctan | ctanl = unary<Tan, f64>, partial(PLAIN);
    ctanf = unary<Tan, f32>, partial(PLAIN);
    ctanh | ctanhl = unary<Tanh, f64>, partial(PLAIN);
    ctanhf = unary<Tanh, f32>, partial(PLAIN);
};

trait Operation {
    /// A unary operation ignores `w`.
    fn apply(z: Complex64, w: Complex64) -> Complex64;
}

macro_rules! operations {
    ($($name:ident($z:pat, $w:pat) = $result:expr;)*) => {$(
        struct $name;

        impl Operation for $name {
            fn apply($z: Complex64, $w: Complex64) -> Complex64 {
                $result.into()
            }
        }
    )*};
}

operations! {
    RealPart(z, _) = z.re;
    ImaginaryPart(z, _) = z.im;
    Magnitude(z, _) = z.norm();
    Angle(z, _) = z.arg();
    Norm(z, _) = z.norm_sqr();
    Conjugate(z, _) = z.conj();
    Project(z, _) = if z.re.is_infinite() || z.im.is_infinite() { Complex64::new(f64::INFINITY, 0f64.copysign(z.im)) } else { z };
    Multiply(z, w) = z * w;
    Pow(z, w) = z.powc(w);
    Acos(z, _) = z.acos();
    Acosh(z, _) = z.acosh();
    Asin(z, _) = z.asin();
    Asinh(z, _) = z.asinh();
    Atan(z, _) = z.atan();
    Atanh(z, _) = z.atanh();
    Cos(z, _) = z.cos();
    Cosh(z, _) = z.cosh();
    Exp(z, _) = z.exp();
    Log(z, _) = z.ln();
    Log10(z, _) = z.log10();
    Sin(z, _) = z.sin();
    Sinh(z, _) = z.sinh();
    Sqrt(z, _) = z.sqrt();
    Tan(z, _) = hyperbolic_tangent(z * Complex64::I) * -Complex64::I;
    Tanh(z, _) = hyperbolic_tangent(z);
}

/// Far from the imaginary axis the usual quotient is of two infinities.
fn hyperbolic_tangent(z: Complex64) -> Complex64 {
    const SATURATED: f64 = 20.0;
    if z.re.abs() < SATURATED {
        return z.tanh();
    }
    Complex64::new(z.re.signum(), 2.0 * (2.0 * z.im).sin() * (-2.0 * z.re.abs()).exp())
}

/// Two floats travel as one 64-bit integer. Two doubles are too big for that.
fn is_packed<R>() -> bool {
    size_of::<R>() == size_of::<f32>()
}

/// An argument whose parts are `R`s.
struct Number<R>(Complex64, PhantomData<R>);

impl<R: Real> Argument for Number<R> {
    fn from_bits(bits: u64, _: Width) -> Self {
        let [re, im] = [bits as u32, (bits >> 32) as u32].map(|part| f32::from_bits(part).into());
        Self(Complex64::new(re, im), PhantomData)
    }

    fn describe(&self, _: &Memory) -> String {
        self.0.to_string()
    }

    fn take(arguments: &mut Arguments) -> Result<Self, PageFault> {
        let [re, im] = match arguments.memory().width() {
            width if is_packed::<R>() => return Ok(Self::from_bits(u64::take(arguments)?, width)),
            Width::Bits32 => [f64::take(arguments)?, f64::take(arguments)?],
            Width::Bits64 => Ptr::<[f64; 2]>::take(arguments)?.read(arguments.memory())?,
        };
        Ok(Self(Complex64::new(re, im), PhantomData))
    }
}

/// Where a complex result goes: for doubles, the caller passes an address before the other arguments.
struct Destination<R>(Ptr<[f64; 2]>, PhantomData<R>);

impl<R: Real> Argument for Destination<R> {
    fn from_bits(bits: u64, _: Width) -> Self {
        Self(Ptr::new(bits), PhantomData)
    }

    fn describe(&self, memory: &Memory) -> String {
        self.0.describe(memory)
    }

    fn take(arguments: &mut Arguments) -> Result<Self, PageFault> {
        Ok(Self(if is_packed::<R>() { Ptr::NULL } else { Ptr::take(arguments)? }, PhantomData))
    }
}

impl<R> Destination<R> {
    fn deliver(self, thread: &Thread, z: Complex64) -> Result<u64> {
        if is_packed::<R>() {
            return Ok(u64::from((z.re as f32).to_bits()) | u64::from((z.im as f32).to_bits()) << 32);
        }
        self.0.write(thread.memory(), [z.re, z.im])?;
        Ok(self.0.address())
    }
}

fn build<R: Real>(thread: &mut Thread, out: Destination<R>, re: R, im: R) -> Result<u64> {
    out.deliver(thread, Complex64::new(re.into(), im.into()))
}

fn scale<R: Real>(thread: &mut Thread, out: Destination<R>, z: Number<R>, factor: R) -> Result<u64> {
    out.deliver(thread, z.0.scale(factor.into()))
}

fn to_real<Op: Operation, R: Real>(_: &mut Thread, z: Number<R>) -> Result<R> {
    Ok(R::from_double(Op::apply(z.0, z.0).re))
}

fn unary<Op: Operation, R: Real>(thread: &mut Thread, out: Destination<R>, z: Number<R>) -> Result<u64> {
    out.deliver(thread, Op::apply(z.0, z.0))
}

fn binary<Op: Operation, R: Real>(thread: &mut Thread, out: Destination<R>, z: Number<R>, w: Number<R>) -> Result<u64> {
    out.deliver(thread, Op::apply(z.0, w.0))
}
