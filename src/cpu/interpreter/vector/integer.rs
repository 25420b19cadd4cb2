//! Integer arithmetic, logic, comparisons and shifts on lanes.

use iced_x86::{Mnemonic, OpKind};

use super::lanes::{Integer, Lane, Vector};
use crate::cpu::interpreter::{Context, Handler, Op};
use crate::cpu::{Fault, flag};

/// The handler that applies a function to each pair of corresponding lanes.
macro_rules! lanewise {
    ($function:expr) => {
        kernel!(|a, b, _| a.zip(b, $function))
    };
}

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    arithmetic(mnemonic).or_else(|| multiplication(mnemonic)).or_else(|| logic(mnemonic))
}

fn arithmetic(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Paddb | Vpaddb => lanewise!(u8::wrapping_add),
        Paddw | Vpaddw => lanewise!(u16::wrapping_add),
        Paddd | Vpaddd => lanewise!(u32::wrapping_add),
        Paddq | Vpaddq => lanewise!(u64::wrapping_add),
        Paddsb | Vpaddsb => lanewise!(i8::saturating_add),
        Paddsw | Vpaddsw => lanewise!(i16::saturating_add),
        Paddusb | Vpaddusb => lanewise!(u8::saturating_add),
        Paddusw | Vpaddusw => lanewise!(u16::saturating_add),
        Psubb | Vpsubb => lanewise!(u8::wrapping_sub),
        Psubw | Vpsubw => lanewise!(u16::wrapping_sub),
        Psubd | Vpsubd => lanewise!(u32::wrapping_sub),
        Psubq | Vpsubq => lanewise!(u64::wrapping_sub),
        Psubsb | Vpsubsb => lanewise!(i8::saturating_sub),
        Psubsw | Vpsubsw => lanewise!(i16::saturating_sub),
        Psubusb | Vpsubusb => lanewise!(u8::saturating_sub),
        Psubusw | Vpsubusw => lanewise!(u16::saturating_sub),

        Phaddw | Vphaddw => kernel!(horizontal(i16::wrapping_add)),
        Phaddd | Vphaddd => kernel!(horizontal(i32::wrapping_add)),
        Phaddsw | Vphaddsw => kernel!(horizontal(i16::saturating_add)),
        Phsubw | Vphsubw => kernel!(horizontal(i16::wrapping_sub)),
        Phsubd | Vphsubd => kernel!(horizontal(i32::wrapping_sub)),
        Phsubsw | Vphsubsw => kernel!(horizontal(i16::saturating_sub)),

        Pminub | Vpminub => lanewise!(u8::min),
        Pminuw | Vpminuw => lanewise!(u16::min),
        Pminud | Vpminud => lanewise!(u32::min),
        Pminsb | Vpminsb => lanewise!(i8::min),
        Pminsw | Vpminsw => lanewise!(i16::min),
        Pminsd | Vpminsd => lanewise!(i32::min),
        Pmaxub | Vpmaxub => lanewise!(u8::max),
        Pmaxuw | Vpmaxuw => lanewise!(u16::max),
        Pmaxud | Vpmaxud => lanewise!(u32::max),
        Pmaxsb | Vpmaxsb => lanewise!(i8::max),
        Pmaxsw | Vpmaxsw => lanewise!(i16::max),
        Pmaxsd | Vpmaxsd => lanewise!(i32::max),
        Phminposuw | Vphminposuw => kernel!(minimum_and_position),

        Pavgb | Vpavgb => lanewise!(average::<u8>),
        Pavgw | Vpavgw => lanewise!(average::<u16>),
        Pabsb | Vpabsb => kernel!(|_, b, _| b.map(i8::wrapping_abs)),
        Pabsw | Vpabsw => kernel!(|_, b, _| b.map(i16::wrapping_abs)),
        Pabsd | Vpabsd => kernel!(|_, b, _| b.map(i32::wrapping_abs)),
        Psignb | Vpsignb => lanewise!(apply_sign::<i8>),
        Psignw | Vpsignw => lanewise!(apply_sign::<i16>),
        Psignd | Vpsignd => lanewise!(apply_sign::<i32>),
        Psadbw | Vpsadbw => kernel!(|a, b, _| Vector::from_fn(|lane| distance(&a, 8 * lane, &b, 8 * lane, 8))),
        Mpsadbw | Vmpsadbw => kernel!(sliding_distances),
        _ => return None,
    })
}

fn multiplication(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Pmullw | Vpmullw => lanewise!(u16::wrapping_mul),
        Pmulld | Vpmulld => lanewise!(u32::wrapping_mul),
        Pmulhw | Vpmulhw => lanewise!(high_product::<i16>),
        Pmulhuw | Vpmulhuw => lanewise!(high_product::<u16>),
        Pmulhrsw | Vpmulhrsw => lanewise!(|a: i16, b| i16::wrap((a.extend() * b.extend() + (1 << 14)) >> 15)),
        Pmuldq | Vpmuldq => lanewise!(low_half_product::<i32>),
        Pmuludq | Vpmuludq => lanewise!(low_half_product::<u32>),
        Pmaddwd | Vpmaddwd => kernel!(|a, b, _| Vector::from_fn(|lane| i32::wrap(dot::<i16, i16>(&a, &b, lane)))),
        Pmaddubsw | Vpmaddubsw => kernel!(|a, b, _| Vector::from_fn(|lane| i16::saturate(dot::<u8, i8>(&a, &b, lane)))),
        Pclmulqdq | Vpclmulqdq => {
            kernel!(|a, b, op| Vector::scalar(carryless_product(a.get(op.field(0, 1)), b.get(op.field(4, 1)))))
        }
        _ => return None,
    })
}

fn logic(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Pand | Vpand | Andps | Vandps | Andpd | Vandpd => lanewise!(|a: u64, b| a & b),
        Pandn | Vpandn | Andnps | Vandnps | Andnpd | Vandnpd => lanewise!(|a: u64, b| !a & b),
        Por | Vpor | Orps | Vorps | Orpd | Vorpd => lanewise!(|a: u64, b| a | b),
        Pxor | Vpxor | Xorps | Vxorps | Xorpd | Vxorpd => lanewise!(|a: u64, b| a ^ b),
        Ptest | Vptest => |context, op| test(context, op, u64::MAX),
        Vtestps => |context, op| test(context, op, 1 << 63 | 1 << 31),
        Vtestpd => |context, op| test(context, op, 1 << 63),

        Pcmpeqb | Vpcmpeqb => lanewise!(equal::<i8>),
        Pcmpeqw | Vpcmpeqw => lanewise!(equal::<i16>),
        Pcmpeqd | Vpcmpeqd => lanewise!(equal::<i32>),
        Pcmpeqq | Vpcmpeqq => lanewise!(equal::<i64>),
        Pcmpgtb | Vpcmpgtb => lanewise!(greater::<i8>),
        Pcmpgtw | Vpcmpgtw => lanewise!(greater::<i16>),
        Pcmpgtd | Vpcmpgtd => lanewise!(greater::<i32>),
        Pcmpgtq | Vpcmpgtq => lanewise!(greater::<i64>),

        Psllw | Vpsllw => kernel!(shift_all(u16::unbounded_shl)),
        Pslld | Vpslld => kernel!(shift_all(u32::unbounded_shl)),
        Psllq | Vpsllq => kernel!(shift_all(u64::unbounded_shl)),
        Psrlw | Vpsrlw => kernel!(shift_all(u16::unbounded_shr)),
        Psrld | Vpsrld => kernel!(shift_all(u32::unbounded_shr)),
        Psrlq | Vpsrlq => kernel!(shift_all(u64::unbounded_shr)),
        Psraw | Vpsraw => kernel!(shift_all(i16::unbounded_shr)),
        Psrad | Vpsrad => kernel!(shift_all(i32::unbounded_shr)),
        Vpsllvd => lanewise!(u32::unbounded_shl),
        Vpsrlvd => lanewise!(u32::unbounded_shr),
        Vpsravd => lanewise!(|a: i32, b| a.unbounded_shr(b.cast_unsigned())),
        Vpsllvq => lanewise!(|a: u64, b| a.unbounded_shl(shift_count(b))),
        Vpsrlvq => lanewise!(|a: u64, b| a.unbounded_shr(shift_count(b))),
        Pslldq | Vpslldq => kernel!(|_, b, op| b.map(|block: u128| block.unbounded_shl(8 * op.field(0, 8) as u32))),
        Psrldq | Vpsrldq => kernel!(|_, b, op| b.map(|block: u128| block.unbounded_shr(8 * op.field(0, 8) as u32))),
        _ => return None,
    })
}

fn horizontal<T: Lane>(combine: impl Fn(T, T) -> T) -> impl Fn(Vector, Vector, &Op) -> Vector {
    move |a, b, op| {
        let a = if op.form.uses_mmx { a.joined(b) } else { a };
        Vector::from_fn(|lane| {
            let (left, right) = a.pair(&b, lane);
            combine(left, right)
        })
    }
}

fn minimum_and_position(_: Vector, source: Vector, _: &Op) -> Vector {
    let (minimum, position) = (0..8).map(|lane| (source.get(lane), lane as u16)).fold((u16::MAX, 0), Ord::min);
    Vector::scalar(minimum).with(1, position)
}

fn average<T: Integer>(a: T, b: T) -> T {
    T::wrap((a.extend() + b.extend() + 1) >> 1)
}

fn apply_sign<T: Integer>(value: T, sign: T) -> T {
    T::wrap(value.extend() * sign.extend().signum())
}

/// The sum of the absolute differences between two runs of bytes.
fn distance(a: &Vector, a_start: usize, b: &Vector, b_start: usize, length: usize) -> u64 {
    (0..length).map(|byte| u64::from(a.get::<u8>(a_start + byte).abs_diff(b.get(b_start + byte)))).sum()
}

fn sliding_distances(a: Vector, b: Vector, op: &Op) -> Vector {
    Vector::by_block(|first, position| {
        let (block, control) = (2 * first, if first == 0 { 0 } else { 3 });
        distance(&a, block + 4 * op.field(control + 2, 1) + position, &b, block + 4 * op.field(control, 2), 4) as u16
    })
}

fn high_product<T: Integer>(a: T, b: T) -> T {
    T::wrap((a.extend() * b.extend()) >> T::BITS)
}

fn low_half_product<Half: Integer>(a: i64, b: i64) -> i64 {
    Half::wrap(a).extend().wrapping_mul(Half::wrap(b).extend())
}

/// The dot product of the `pair`th two lanes.
fn dot<A: Integer, B: Integer>(a: &Vector, b: &Vector, pair: usize) -> i64 {
    let product = |lane| a.get::<A>(lane).extend() * b.get::<B>(lane).extend();
    product(2 * pair) + product(2 * pair + 1)
}

fn carryless_product(a: u64, b: u64) -> u128 {
    let multiples: [u128; 16] =
        std::array::from_fn(|digit| (0..4).fold(0, |sum, bit| sum ^ (u128::from(a) * (digit as u128 & 1 << bit))));
    (0..16).rev().fold(0, |product, digit| product << 4 ^ multiples[(b >> (4 * digit)) as usize & 15])
}

/// Sets ZF and CF from the bits of each 64-bit lane that are in `tested`.
fn test(context: &mut Context, op: &Op, tested: u64) -> Result<(), Fault> {
    let (a, b) = context.sources(op)?;
    let none = |invert: u64| {
        (0..op.form.lanes::<u64>()).all(|lane| (a.get::<u64>(lane) ^ invert) & b.get::<u64>(lane) & tested == 0)
    };
    context.set_arithmetic_flags((u64::from(none(0)) * flag::ZERO) | (u64::from(none(u64::MAX)) * flag::CARRY));
    Ok(())
}

fn equal<T: Integer>(a: T, b: T) -> T {
    T::mask(a == b)
}

fn greater<T: Integer>(a: T, b: T) -> T {
    T::mask(a > b)
}

fn shift_count(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// Shifts every lane by one count, which is the immediate or else the second source.
fn shift_all<T: Lane>(shift: impl Fn(T, u32) -> T) -> impl Fn(Vector, Vector, &Op) -> Vector {
    move |a, b, op| {
        let immediate = [op.instruction.op1_kind(), op.instruction.op2_kind()].contains(&OpKind::Immediate8);
        let (value, count) = if immediate { (b, op.field(0, 8) as u32) } else { (a, shift_count(b.get(0))) };
        value.map(|lane| shift(lane, count))
    }
}
