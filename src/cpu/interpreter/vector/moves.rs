//! Moves of whole vectors and of single lanes: loads, stores, inserts, extracts, broadcasts and extensions.

use iced_x86::{Instruction, Mnemonic, OpKind};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::form::Upper;
use super::lanes::{Integer, Lane, Vector};
use crate::cpu::Fault;
use crate::cpu::interpreter::{Context, Handler, Op};

pub fn select(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    let stores = instruction.op0_kind() == OpKind::Memory;
    let loads = instruction.op1_kind() == OpKind::Memory;
    Some(match instruction.mnemonic() {
        Movaps | Movapd | Movups | Movupd | Movdqa | Movdqu | Lddqu | Movntps | Movntpd | Movntdq | Movntdqa
        | Vmovaps | Vmovapd | Vmovups | Vmovupd | Vmovdqa | Vmovdqu | Vlddqu | Vmovntps | Vmovntpd | Vmovntdq
        | Vmovntdqa => match instruction.memory_size().size() {
            16 if loads => load::<u128>,
            16 if stores => store::<u128>,
            _ => copy,
        },
        Movd | Vmovd | Movntq => copy,
        Movq | Vmovq | Movq2dq | Movdq2q => kernel!(|_, b, _| Vector::scalar(b.get::<u64>(0))),
        Movss | Vmovss if loads => load::<u32>,
        Movsd | Vmovsd if loads => load::<u64>,
        Movss | Vmovss if stores => store::<u32>,
        Movsd | Vmovsd | Movlps | Movlpd | Vmovlps | Vmovlpd if stores => store::<u64>,
        Movss | Vmovss => merge::<u32>,
        Movsd | Vmovsd | Movlps | Movlpd | Vmovlps | Vmovlpd => merge::<u64>,
        Movhps | Movhpd | Vmovhps | Vmovhpd if stores => kernel!(|_, b, _| Vector::scalar(b.get::<u64>(1))),
        Movhps | Movhpd | Vmovhps | Vmovhpd | Movlhps | Vmovlhps => kernel!(|a, b, _| a.joined(b)),
        Movhlps | Vmovhlps => kernel!(|a, b, _| a.with(0, b.get::<u64>(1))),
        Movddup | Vmovddup => kernel!(|_, b, _| Vector::from_fn(|lane| b.get::<u64>(lane & !1))),
        Movsldup | Vmovsldup => kernel!(|_, b, _| Vector::from_fn(|lane| b.get::<u32>(lane & !1))),
        Movshdup | Vmovshdup => kernel!(|_, b, _| Vector::from_fn(|lane| b.get::<u32>(lane | 1))),

        Pmovmskb | Vpmovmskb => kernel!(sign_mask::<u8>),
        Movmskps | Vmovmskps => kernel!(sign_mask::<u32>),
        Movmskpd | Vmovmskpd => kernel!(sign_mask::<u64>),

        Pextrb | Vpextrb => kernel!(extract::<u8>),
        Pextrw | Vpextrw => kernel!(extract::<u16>),
        Pextrd | Vpextrd | Extractps | Vextractps => kernel!(extract::<u32>),
        Pextrq | Vpextrq => kernel!(extract::<u64>),
        Vextractf128 | Vextracti128 => kernel!(extract::<u128>),
        Pinsrb | Vpinsrb => kernel!(insert::<u8>),
        Pinsrw | Vpinsrw => kernel!(insert::<u16>),
        Pinsrd | Vpinsrd => kernel!(insert::<u32>),
        Pinsrq | Vpinsrq => kernel!(insert::<u64>),
        Vinsertf128 | Vinserti128 => kernel!(insert::<u128>),
        Insertps | Vinsertps => kernel!(insert_and_clear),

        Vpbroadcastb => kernel!(broadcast::<u8>),
        Vpbroadcastw => kernel!(broadcast::<u16>),
        Vpbroadcastd | Vbroadcastss => kernel!(broadcast::<u32>),
        Vpbroadcastq | Vbroadcastsd => kernel!(broadcast::<u64>),
        Vbroadcastf128 | Vbroadcasti128 => kernel!(broadcast::<u128>),

        Pmovsxbw | Vpmovsxbw => kernel!(extend::<i8, i16>),
        Pmovsxbd | Vpmovsxbd => kernel!(extend::<i8, i32>),
        Pmovsxbq | Vpmovsxbq => kernel!(extend::<i8, i64>),
        Pmovsxwd | Vpmovsxwd => kernel!(extend::<i16, i32>),
        Pmovsxwq | Vpmovsxwq => kernel!(extend::<i16, i64>),
        Pmovsxdq | Vpmovsxdq => kernel!(extend::<i32, i64>),
        Pmovzxbw | Vpmovzxbw => kernel!(extend::<u8, u16>),
        Pmovzxbd | Vpmovzxbd => kernel!(extend::<u8, u32>),
        Pmovzxbq | Vpmovzxbq => kernel!(extend::<u8, u64>),
        Pmovzxwd | Vpmovzxwd => kernel!(extend::<u16, u32>),
        Pmovzxwq | Vpmovzxwq => kernel!(extend::<u16, u64>),
        Pmovzxdq | Vpmovzxdq => kernel!(extend::<u32, u64>),
        _ => return None,
    })
}

fn copy(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let value = context.read_place(op, op.form.second)?;
    context.write_result(op, value)
}

/// The commonest cases of [`copy`] have handlers of their own, which know the size.
fn load<T: Lane + FromBytes + IntoBytes>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let value: T = context.load(context.vector_address(op)?)?;
    let upper = if op.form.upper == Upper::Kept { Upper::Kept } else { Upper::Zeroed };
    context.set_vector(op.register(0), upper, Vector::scalar(value));
    Ok(())
}

fn store<T: Lane + IntoBytes + Immutable>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    context.store(context.vector_address(op)?, context.first_scalar::<T>(op))
}

fn merge<T: Lane + FromBytes + IntoBytes>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let value: T = context.read_scalar(op)?;
    context.write_scalar(op, value);
    Ok(())
}

fn sign_mask<T: Lane>(_: Vector, source: Vector, op: &Op) -> Vector {
    let signs = (0..T::PER_VECTOR).fold(0, |signs, lane| signs | u64::from(source.sign::<T>(lane)) << lane);
    Vector::scalar(signs & ((1 << op.form.lanes::<T>()) - 1))
}

fn selected_lane<T>(op: &Op) -> usize {
    op.field(0, 8) & (op.form.lanes::<T>() - 1)
}

fn extract<T: Lane>(_: Vector, source: Vector, op: &Op) -> Vector {
    Vector::scalar(source.get::<T>(selected_lane::<T>(op)))
}

fn insert<T: Lane>(into: Vector, source: Vector, op: &Op) -> Vector {
    into.with(selected_lane::<T>(op), source.get::<T>(0))
}

fn insert_and_clear(into: Vector, source: Vector, op: &Op) -> Vector {
    let from = if op.form.memory_size == 0 { op.field(6, 2) } else { 0 };
    let merged = into.with(op.field(4, 2), source.get::<u32>(from));
    Vector::from_fn(|lane| if op.bit(lane) { 0 } else { merged.get::<u32>(lane) })
}

fn broadcast<T: Lane>(_: Vector, source: Vector, _: &Op) -> Vector {
    Vector::from_fn(|_| source.get::<T>(0))
}

fn extend<From: Integer, To: Integer>(_: Vector, source: Vector, _: &Op) -> Vector {
    Vector::from_fn(|lane| To::wrap(source.get::<From>(lane).extend()))
}
