//! Conversions among integers and half, single and double precision.

use iced_x86::Mnemonic;

use super::floating::{RealLane, immediate_rounding};
use super::form::Place;
use super::lanes::{Lane, Vector};
use crate::cpu::Fault;
use crate::cpu::float::{Format, Real, Sse};
use crate::cpu::interpreter::{Context, Handler, Op};
use crate::memory::Access;

const TRUNCATE: bool = true;
const ROUND: bool = false;

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Cvtss2sd | Vcvtss2sd => scalar_to_real::<f32, f64>,
        Cvtsd2ss | Vcvtsd2ss => scalar_to_real::<f64, f32>,
        Cvtsi2ss | Vcvtsi2ss => scalar_from_integer::<f32>,
        Cvtsi2sd | Vcvtsi2sd => scalar_from_integer::<f64>,
        Cvtss2si | Vcvtss2si => scalar_to_integer::<f32, ROUND>,
        Cvtsd2si | Vcvtsd2si => scalar_to_integer::<f64, ROUND>,
        Cvttss2si | Vcvttss2si => scalar_to_integer::<f32, TRUNCATE>,
        Cvttsd2si | Vcvttsd2si => scalar_to_integer::<f64, TRUNCATE>,

        Cvtps2pd | Vcvtps2pd => |context, op| packed(context, op, Sse::convert::<f32, f64>),
        Cvtpd2ps | Vcvtpd2ps => |context, op| packed(context, op, Sse::convert::<f64, f32>),
        Cvtdq2ps | Vcvtdq2ps => |context, op| packed(context, op, from_integer::<f32>),
        Cvtdq2pd | Vcvtdq2pd | Cvtpi2pd => |context, op| packed(context, op, from_integer::<f64>),
        Cvtps2dq | Vcvtps2dq | Cvtps2pi => |context, op| packed(context, op, to_integer::<f32, ROUND>),
        Cvtpd2dq | Vcvtpd2dq | Cvtpd2pi => |context, op| packed(context, op, to_integer::<f64, ROUND>),
        Cvttps2dq | Vcvttps2dq | Cvttps2pi => |context, op| packed(context, op, to_integer::<f32, TRUNCATE>),
        Cvttpd2dq | Vcvttpd2dq | Cvttpd2pi => |context, op| packed(context, op, to_integer::<f64, TRUNCATE>),
        Cvtpi2ps => pair_from_integers,
        Vcvtph2ps => |context, op| packed(context, op, from_half),
        Vcvtps2ph => |context, op| packed(context, op, |sse, value| to_half(sse, value, op)),
        _ => return None,
    })
}

fn scalar_to_real<From: RealLane, To: RealLane>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let value = context.read_scalar(op)?;
    let result = context.under_mxcsr(|sse| sse.convert::<From, To>(value))?;
    context.write_scalar(op, result);
    Ok(())
}

fn scalar_from_integer<T: RealLane>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let source = context.read_place(op, op.form.second)?;
    let is_wide = matches!(op.form.second, Place::General64(_)) || op.form.memory_size == 8;
    let value = if is_wide { source.get(0) } else { source.get::<i32>(0).into() };
    let result = context.under_mxcsr(|sse| sse.real_from_integer::<T>(value))?;
    context.write_scalar(op, result);
    Ok(())
}

fn scalar_to_integer<T: RealLane, const TRUNCATES: bool>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let value: T = context.read_scalar(op)?;
    context.cpu.gpr[op.register(0)] = context.under_mxcsr(|sse| match op.form.destination {
        Place::General64(_) => sse.integer_from_real(value, 8, TRUNCATES) as u64,
        _ => (sse.integer_from_real(value, 4, TRUNCATES) as u32).into(),
    })?;
    Ok(())
}

/// The wider of the two lane types fills its operand, and the rest of the result is zero.
fn packed<From: Lane, To: Lane>(
    context: &mut Context,
    op: &Op,
    convert: impl Fn(&mut Sse, From) -> To,
) -> Result<(), Fault> {
    let source = context.read_place(op, op.form.second)?;
    let count = if op.form.uses_mmx { 2 } else { op.form.lanes::<From>().min(op.form.lanes::<To>()) };
    context.check_mmx(&op.form)?;
    context.claim_mmx(&op.form);
    if op.form.destination == Place::Memory {
        // A page fault comes before any floating-point exception.
        context.memory().check(context.address(op), op.form.memory_size.into(), Access::Write)?;
    }
    let result = context.real_lanes(Vector::default(), count, |sse, lane| convert(sse, source.get(lane)))?;
    context.write_result(op, result)
}

/// Unlike the other packed conversions, this one keeps the rest of its destination.
fn pair_from_integers(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let (kept, source) = context.sources(op)?;
    context.claim_mmx(&op.form);
    let result = context.real_lanes(kept, 2, |sse, lane| from_integer::<f32>(sse, source.get(lane)))?;
    context.write_result(op, result)
}

fn from_integer<T: Real>(sse: &mut Sse, value: i32) -> T {
    sse.real_from_integer(value.into())
}

fn to_integer<T: Real, const TRUNCATES: bool>(sse: &mut Sse, value: T) -> i32 {
    sse.integer_from_real(value, 4, TRUNCATES) as i32
}

/// Denormal halves are converted whatever MXCSR says, and raise nothing.
fn from_half(sse: &mut Sse, half: u16) -> u32 {
    sse.soft(|environment| {
        environment.denormals_are_zero = false;
        environment.convert(half.into(), Format::HALF, Format::SINGLE) as u32
    })
}

/// Tiny halves are never flushed to zero.
fn to_half(sse: &mut Sse, single: u32, op: &Op) -> u16 {
    sse.soft(|environment| {
        environment.flush_to_zero = false;
        environment.rounding = immediate_rounding(op).unwrap_or(environment.rounding);
        environment.note_denormals(&[environment.operand(Format::SINGLE, single.into())]);
        environment.convert(single.into(), Format::SINGLE, Format::HALF) as u16
    })
}
