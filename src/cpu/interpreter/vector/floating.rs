//! Floating-point arithmetic and comparisons, packed and scalar.

use std::cmp::Ordering;

use iced_x86::Mnemonic;
use zerocopy::{FromBytes, IntoBytes};

use super::form::Upper;
use super::lanes::{Lane, Vector};
use crate::cpu::Fault;
use crate::cpu::float::{Operation, Real, Rounding, Sse};
use crate::cpu::interpreter::{Context, Handler, Op};

pub trait RealLane: Real + Lane + FromBytes + IntoBytes {}

impl RealLane for f32 {}
impl RealLane for f64 {}

impl Context<'_> {
    /// Runs arithmetic under MXCSR and records its exceptions there. Faults if one of them is unmasked.
    #[inline(always)]
    pub(super) fn under_mxcsr<R>(&mut self, compute: impl FnOnce(&mut Sse) -> R) -> Result<R, Fault> {
        let mut sse = Sse::new(self.cpu.mxcsr);
        let result = compute(&mut sse);
        if sse.report(&mut self.cpu.mxcsr) { Ok(result) } else { Err(Fault::Simd) }
    }

    /// Computes the first `count` lanes of `into`. Lanes that an instruction ignores must not raise exceptions.
    #[inline(always)]
    pub(super) fn real_lanes<T: Lane>(
        &mut self,
        mut into: Vector,
        count: usize,
        lane: impl Fn(&mut Sse, usize) -> T,
    ) -> Result<Vector, Fault> {
        self.under_mxcsr(|sse| (0..count).for_each(|index| into.set(index, lane(sse, index))))?;
        Ok(into)
    }
}

/// The handler that applies a function of two lanes to all of them, or to the lowest.
macro_rules! real {
    ($shape:ident, $real:ty, $function:expr) => {
        |context, op| $shape::<$real>(context, op, $function)
    };
}

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Addps | Vaddps => real!(packed, f32, add),
        Addpd | Vaddpd => real!(packed, f64, add),
        Addss | Vaddss => real!(scalar, f32, add),
        Addsd | Vaddsd => real!(scalar, f64, add),
        Subps | Vsubps => real!(packed, f32, subtract),
        Subpd | Vsubpd => real!(packed, f64, subtract),
        Subss | Vsubss => real!(scalar, f32, subtract),
        Subsd | Vsubsd => real!(scalar, f64, subtract),
        Mulps | Vmulps => real!(packed, f32, multiply),
        Mulpd | Vmulpd => real!(packed, f64, multiply),
        Mulss | Vmulss => real!(scalar, f32, multiply),
        Mulsd | Vmulsd => real!(scalar, f64, multiply),
        Divps | Vdivps => real!(packed, f32, divide),
        Divpd | Vdivpd => real!(packed, f64, divide),
        Divss | Vdivss => real!(scalar, f32, divide),
        Divsd | Vdivsd => real!(scalar, f64, divide),
        Sqrtps | Vsqrtps => real!(packed, f32, square_root),
        Sqrtpd | Vsqrtpd => real!(packed, f64, square_root),
        Sqrtss | Vsqrtss => real!(scalar, f32, square_root),
        Sqrtsd | Vsqrtsd => real!(scalar, f64, square_root),
        Minps | Vminps => real!(packed, f32, minimum),
        Minpd | Vminpd => real!(packed, f64, minimum),
        Minss | Vminss => real!(scalar, f32, minimum),
        Minsd | Vminsd => real!(scalar, f64, minimum),
        Maxps | Vmaxps => real!(packed, f32, maximum),
        Maxpd | Vmaxpd => real!(packed, f64, maximum),
        Maxss | Vmaxss => real!(scalar, f32, maximum),
        Maxsd | Vmaxsd => real!(scalar, f64, maximum),
        Roundps | Vroundps => real!(packed, f32, round),
        Roundpd | Vroundpd => real!(packed, f64, round),
        Roundss | Vroundss => real!(scalar, f32, round),
        Roundsd | Vroundsd => real!(scalar, f64, round),
        Cmpps | Vcmpps => real!(packed, f32, predicate),
        Cmppd | Vcmppd => real!(packed, f64, predicate),
        Cmpss | Vcmpss => real!(scalar, f32, predicate),
        Cmpsd | Vcmpsd => real!(scalar, f64, predicate),
        Rcpps | Vrcpps => real!(packed, f32, |_, _, b, _| reciprocal_of(b, |value| value)),
        Rcpss | Vrcpss => real!(scalar, f32, |_, _, b, _| reciprocal_of(b, |value| value)),
        Rsqrtps | Vrsqrtps => real!(packed, f32, |_, _, b, _| reciprocal_of(b, f64::sqrt)),
        Rsqrtss | Vrsqrtss => real!(scalar, f32, |_, _, b, _| reciprocal_of(b, f64::sqrt)),

        Haddps | Vhaddps => real!(horizontal, f32, Operation::Add),
        Haddpd | Vhaddpd => real!(horizontal, f64, Operation::Add),
        Hsubps | Vhsubps => real!(horizontal, f32, Operation::Subtract),
        Hsubpd | Vhsubpd => real!(horizontal, f64, Operation::Subtract),
        Addsubps | Vaddsubps => alternate::<f32>,
        Addsubpd | Vaddsubpd => alternate::<f64>,
        Dpps | Vdpps => dot_product::<f32>,
        Dppd | Vdppd => dot_product::<f64>,

        Comiss | Vcomiss => compare_to_flags::<f32, true>,
        Comisd | Vcomisd => compare_to_flags::<f64, true>,
        Ucomiss | Vucomiss => compare_to_flags::<f32, false>,
        Ucomisd | Vucomisd => compare_to_flags::<f64, false>,
        _ => return None,
    })
}

/// Computes each lane of the result from both sources and its index.
#[inline(always)]
fn each_lane<T: RealLane>(
    context: &mut Context,
    op: &Op,
    lane: impl Fn(&mut Sse, &Vector, &Vector, usize) -> T,
) -> Result<(), Fault> {
    let (a, b) = context.sources(op)?;
    let result = context.real_lanes(a, op.form.lanes::<T>(), |sse, index| lane(sse, &a, &b, index))?;
    context.write_result(op, result)
}

#[inline(always)]
fn packed<T: RealLane>(
    context: &mut Context,
    op: &Op,
    function: impl Fn(&mut Sse, T, T, &Op) -> T,
) -> Result<(), Fault> {
    each_lane(context, op, |sse, a, b, lane| function(sse, a.get(lane), b.get(lane), op))
}

#[inline(always)]
fn scalar<T: RealLane>(
    context: &mut Context,
    op: &Op,
    function: impl Fn(&mut Sse, T, T, &Op) -> T,
) -> Result<(), Fault> {
    let (a, b) = (context.first_scalar(op), context.read_scalar(op)?);
    let result = context.under_mxcsr(|sse| function(sse, a, b, op))?;
    context.write_scalar(op, result);
    Ok(())
}

#[inline(always)]
fn add<T: Real>(sse: &mut Sse, a: T, b: T, _: &Op) -> T {
    sse.apply(Operation::Add, a, b)
}

#[inline(always)]
fn subtract<T: Real>(sse: &mut Sse, a: T, b: T, _: &Op) -> T {
    sse.apply(Operation::Subtract, a, b)
}

#[inline(always)]
fn multiply<T: Real>(sse: &mut Sse, a: T, b: T, _: &Op) -> T {
    sse.apply(Operation::Multiply, a, b)
}

#[inline(always)]
fn divide<T: Real>(sse: &mut Sse, a: T, b: T, _: &Op) -> T {
    sse.apply(Operation::Divide, a, b)
}

fn square_root<T: Real>(sse: &mut Sse, _: T, b: T, _: &Op) -> T {
    sse.square_root(b)
}

fn minimum<T: Real>(sse: &mut Sse, a: T, b: T, _: &Op) -> T {
    sse.extreme(Ordering::Less, a, b)
}

fn maximum<T: Real>(sse: &mut Sse, a: T, b: T, _: &Op) -> T {
    sse.extreme(Ordering::Greater, a, b)
}

/// The rounding direction in an immediate, unless that defers to MXCSR.
pub fn immediate_rounding(op: &Op) -> Option<Rounding> {
    (!op.bit(2)).then(|| Rounding::from_field(op.field(0, 2) as u32))
}

fn round<T: Real>(sse: &mut Sse, _: T, b: T, op: &Op) -> T {
    sse.round(b, immediate_rounding(op), !op.bit(3))
}

/// The low two bits of the predicate choose a relation. The next ones negate it, invert its answer for unordered
/// operands, and invert whether a quiet NaN is invalid. SSE has only the first three.
fn predicate<T: RealLane>(sse: &mut Sse, a: T, b: T, op: &Op) -> T {
    const EQUAL: usize = 0;
    const LESS: usize = 1;
    const LESS_OR_EQUAL: usize = 2;
    const UNORDERED: usize = 3;
    let (relation, extended) = (op.field(0, 2), op.form.upper != Upper::Kept);
    let signalling = matches!(relation, LESS | LESS_OR_EQUAL) != (extended && op.bit(4));
    let holds = match sse.compare(a, b, signalling) {
        Some(Ordering::Less) => matches!(relation, LESS | LESS_OR_EQUAL),
        Some(Ordering::Equal) => matches!(relation, EQUAL | LESS_OR_EQUAL),
        Some(Ordering::Greater) => false,
        None => (relation == UNORDERED) != (extended && op.bit(3)),
    };
    T::mask(holds != op.bit(2))
}

/// Processors give differing estimates, good to 12 bits; this is the rounded value. Like them it ignores MXCSR,
/// raises nothing and treats denormals as zero.
fn reciprocal_of(value: f32, function: impl Fn(f64) -> f64) -> f32 {
    const QUIET: u32 = 1 << 22;
    const INDEFINITE: u32 = 0xffc0_0000;
    let flush_if = |tiny: bool, value: f32| if tiny { 0f32.copysign(value) } else { value };
    if value.is_nan() {
        return f32::from_bits(value.to_bits() | QUIET);
    }
    let result = function(flush_if(value.is_subnormal(), value).into()).recip() as f32;
    if result.is_nan() { f32::from_bits(INDEFINITE) } else { flush_if(result.abs() <= f32::MIN_POSITIVE, result) }
}

fn horizontal<T: RealLane>(context: &mut Context, op: &Op, operation: Operation) -> Result<(), Fault> {
    each_lane(context, op, |sse, a, b, lane| {
        let (left, right) = a.pair::<T>(b, lane);
        sse.apply(operation, left, right)
    })
}

fn alternate<T: RealLane>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    each_lane(context, op, |sse, a, b, lane| {
        sse.apply::<T>(if lane % 2 == 0 { Operation::Subtract } else { Operation::Add }, a.get(lane), b.get(lane))
    })
}

/// The products and each level of sums are separate steps, any of which can fault.
fn dot_product<T: RealLane>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let ((a, b), count) = (context.sources(op)?, op.form.lanes::<T>());
    let mut sums = context.real_lanes(a, count, |sse, lane| match op.bit(4 + lane % T::PER_BLOCK) {
        true => sse.apply(Operation::Multiply, a.get(lane), b.get(lane)),
        false => T::ZERO,
    })?;
    for level in 0..T::PER_BLOCK.ilog2() {
        let (terms, step) = (sums, 1 << level);
        sums = context.real_lanes(a, count, |sse, lane| {
            sse.apply::<T>(Operation::Add, terms.get(lane & !step), terms.get(lane | step))
        })?;
    }
    context.write_result(op, Vector::by_block(|first, at| if op.bit(at) { sums.get(first + at) } else { T::ZERO }))
}

fn compare_to_flags<T: RealLane, const SIGNALLING: bool>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let (a, b) = (context.first_scalar::<T>(op), context.read_scalar(op)?);
    let order = context.under_mxcsr(|sse| sse.compare(a, b, SIGNALLING))?;
    context.set_comparison_flags(order);
    Ok(())
}
