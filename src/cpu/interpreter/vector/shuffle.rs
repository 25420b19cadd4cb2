//! Rearranging lanes: packs, interleaves, shuffles, permutes and blends.

use iced_x86::Mnemonic;

use super::form::Upper;
use super::lanes::{BLOCK, Integer, Lane, Vector};
use crate::cpu::Fault;
use crate::cpu::interpreter::{Context, Handler, Op};

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Packsswb | Vpacksswb => kernel!(pack::<i16, i8>),
        Packssdw | Vpackssdw => kernel!(pack::<i32, i16>),
        Packuswb | Vpackuswb => kernel!(pack::<i16, u8>),
        Packusdw | Vpackusdw => kernel!(pack::<i32, u16>),

        Punpcklbw | Vpunpcklbw => kernel!(interleave_low::<u8>),
        Punpcklwd | Vpunpcklwd => kernel!(interleave_low::<u16>),
        Punpckldq | Vpunpckldq | Unpcklps | Vunpcklps => kernel!(interleave_low::<u32>),
        Punpcklqdq | Vpunpcklqdq | Unpcklpd | Vunpcklpd => kernel!(interleave_low::<u64>),
        Punpckhbw | Vpunpckhbw => kernel!(interleave_high::<u8>),
        Punpckhwd | Vpunpckhwd => kernel!(interleave_high::<u16>),
        Punpckhdq | Vpunpckhdq | Unpckhps | Vunpckhps => kernel!(interleave_high::<u32>),
        Punpckhqdq | Vpunpckhqdq | Unpckhpd | Vunpckhpd => kernel!(interleave_high::<u64>),

        Pshufb | Vpshufb => kernel!(shuffle_bytes),
        Pshufw | Pshuflw | Vpshuflw => kernel!(shuffle_words::<0>),
        Pshufhw | Vpshufhw => kernel!(shuffle_words::<4>),
        Pshufd | Vpshufd => kernel!(|_, b, op| shuffle_singles(b, b, op)),
        Shufps | Vshufps => kernel!(shuffle_singles),
        Shufpd | Vshufpd => kernel!(shuffle_doubles),
        Palignr | Vpalignr => kernel!(align_right),

        Vpermilps => kernel!(|a, b, op| match has_control_vector(op) {
            true => Vector::by_block(|first, at| a.get::<u32>(first + b.get::<u32>(first + at) as usize % 4)),
            false => shuffle_singles(b, b, op),
        }),
        Vpermilpd => kernel!(|a, b, op| match has_control_vector(op) {
            true => Vector::by_block(|first, at| a.get::<u64>(first + b.get::<u64>(first + at) as usize / 2 % 2)),
            false => shuffle_doubles(b, b, op),
        }),
        Vpermd | Vpermps => kernel!(|a, b, _| a.map(|index: u32| b.get(index as usize))),
        Vpermq | Vpermpd => kernel!(|_, b, op| Vector::from_fn(|lane| b.get::<u64>(op.field(2 * lane, 2)))),
        Vperm2f128 | Vperm2i128 => kernel!(permute_blocks),

        Pblendw | Vpblendw => kernel!(blend::<u16>),
        Blendps | Vblendps | Vpblendd => kernel!(blend::<u32>),
        Blendpd | Vblendpd => kernel!(blend::<u64>),
        Pblendvb | Vpblendvb => blend_by_signs::<u8>,
        Blendvps | Vblendvps => blend_by_signs::<u32>,
        Blendvpd | Vblendvpd => blend_by_signs::<u64>,
        _ => return None,
    })
}

fn has_control_vector(op: &Op) -> bool {
    op.instruction.op2_kind() != iced_x86::OpKind::Immediate8
}

fn pack<Wide: Integer, Narrow: Integer>(a: Vector, b: Vector, op: &Op) -> Vector {
    let a = if op.form.uses_mmx { a.joined(b) } else { a };
    Vector::by_block(|first, at| {
        let source = if at < Wide::PER_BLOCK { &a } else { &b };
        Narrow::saturate(source.get::<Wide>(first / 2 + at % Wide::PER_BLOCK).extend())
    })
}

fn interleave_low<T: Lane>(a: Vector, b: Vector, _: &Op) -> Vector {
    Vector::by_block(|first, at| if at % 2 == 0 { &a } else { &b }.get::<T>(first + at / 2))
}

fn interleave_high<T: Lane>(a: Vector, b: Vector, op: &Op) -> Vector {
    let high_half = |vector: Vector| match op.form.uses_mmx {
        true => Vector::scalar(vector.get::<u32>(1)),
        false => Vector::from_fn(|lane| vector.get::<u64>(lane | 1)),
    };
    interleave_low::<T>(high_half(a), high_half(b), op)
}

fn shuffle_bytes(table: Vector, selectors: Vector, op: &Op) -> Vector {
    let table = if op.form.uses_mmx { table.joined(table) } else { table };
    Vector::by_block(|first, at| {
        let selector: i8 = selectors.get(first + at);
        table.get::<u8>(first + selector as usize % BLOCK) & u8::mask(selector >= 0)
    })
}

/// Shuffles the four words from `START` in each block.
fn shuffle_words<const START: usize>(_: Vector, source: Vector, op: &Op) -> Vector {
    Vector::by_block(|first, at| {
        source.get::<u16>(first + if at & 4 == START { START + op.field(2 * (at % 4), 2) } else { at })
    })
}

fn shuffle_singles(a: Vector, b: Vector, op: &Op) -> Vector {
    Vector::by_block(|first, at| if at < 2 { &a } else { &b }.get::<u32>(first + op.field(2 * at, 2)))
}

fn shuffle_doubles(a: Vector, b: Vector, op: &Op) -> Vector {
    Vector::by_block(|first, at| if at == 0 { &a } else { &b }.get::<u64>(first + op.field(first + at, 1)))
}

fn align_right(high: Vector, low: Vector, op: &Op) -> Vector {
    let (high, low) = if op.form.uses_mmx { (Vector::default(), low.joined(high)) } else { (high, low) };
    let shift = 8 * op.field(0, 8) as u32;
    high.zip(low, |high: u128, low| match shift.checked_sub(u128::BITS) {
        Some(excess) => high.unbounded_shr(excess),
        None => low >> shift | high.unbounded_shl(u128::BITS - shift),
    })
}

fn permute_blocks(a: Vector, b: Vector, op: &Op) -> Vector {
    Vector::from_fn(|block| {
        let source = if op.bit(4 * block + 1) { &b } else { &a };
        if op.bit(4 * block + 3) { 0 } else { source.get::<u128>(op.field(4 * block, 1)) }
    })
}

fn blend<T: Lane>(a: Vector, b: Vector, op: &Op) -> Vector {
    Vector::from_fn(|lane| if op.bit(lane % 8) { &b } else { &a }.get::<T>(lane))
}

fn blend_by_signs<T: Lane>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    // SSE has no room to name the mask, and uses XMM0.
    let mask = context.vector(if op.form.upper == Upper::Kept { 0 } else { op.register(3) });
    context.compute(op, |a, b, _| Vector::from_fn(|lane| if mask.sign::<T>(lane) { &b } else { &a }.get::<T>(lane)))
}
