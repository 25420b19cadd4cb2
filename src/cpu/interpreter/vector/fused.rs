//! Fused multiply-add.
//!
//! The three digits of a mnemonic name the operands that are the two factors and the addend.

use iced_x86::Mnemonic;

use super::floating::RealLane;
use super::form::Upper;
use super::lanes::Vector;
use crate::cpu::Fault;
use crate::cpu::interpreter::{Context, Handler, Op};

/// Which terms are negated.
#[derive(Clone, Copy)]
struct Signs {
    product: bool,
    /// In even lanes and in odd ones.
    addend: [bool; 2],
}

const ADD: Signs = Signs { product: false, addend: [false, false] };
const SUBTRACT: Signs = Signs { product: false, addend: [true, true] };
const NEGATE_ADD: Signs = Signs { product: true, ..ADD };
const NEGATE_SUBTRACT: Signs = Signs { product: true, ..SUBTRACT };
const ADD_ODD: Signs = Signs { product: false, addend: [true, false] };
const ADD_EVEN: Signs = Signs { product: false, addend: [false, true] };

/// The operands that are the two factors and the addend, counted from zero.
type Order = [usize; 3];

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    macro_rules! table {
        ($($signs:ident: $([$m132:ident $m213:ident $m231:ident] $shape:ident $real:ty),*;)*) => {
            Some(match mnemonic {
                $($(
                    Mnemonic::$m132 => |context, op| $shape::<$real>(context, op, [0, 2, 1], $signs),
                    Mnemonic::$m213 => |context, op| $shape::<$real>(context, op, [1, 0, 2], $signs),
                    Mnemonic::$m231 => |context, op| $shape::<$real>(context, op, [1, 2, 0], $signs),
                )*)*
                _ => return None,
            })
        };
    }
    table! {
        ADD: [Vfmadd132ps Vfmadd213ps Vfmadd231ps] packed f32,
            [Vfmadd132pd Vfmadd213pd Vfmadd231pd] packed f64,
            [Vfmadd132ss Vfmadd213ss Vfmadd231ss] scalar f32,
            [Vfmadd132sd Vfmadd213sd Vfmadd231sd] scalar f64;
        SUBTRACT: [Vfmsub132ps Vfmsub213ps Vfmsub231ps] packed f32,
            [Vfmsub132pd Vfmsub213pd Vfmsub231pd] packed f64,
            [Vfmsub132ss Vfmsub213ss Vfmsub231ss] scalar f32,
            [Vfmsub132sd Vfmsub213sd Vfmsub231sd] scalar f64;
        NEGATE_ADD: [Vfnmadd132ps Vfnmadd213ps Vfnmadd231ps] packed f32,
            [Vfnmadd132pd Vfnmadd213pd Vfnmadd231pd] packed f64,
            [Vfnmadd132ss Vfnmadd213ss Vfnmadd231ss] scalar f32,
            [Vfnmadd132sd Vfnmadd213sd Vfnmadd231sd] scalar f64;
        NEGATE_SUBTRACT: [Vfnmsub132ps Vfnmsub213ps Vfnmsub231ps] packed f32,
            [Vfnmsub132pd Vfnmsub213pd Vfnmsub231pd] packed f64,
            [Vfnmsub132ss Vfnmsub213ss Vfnmsub231ss] scalar f32,
            [Vfnmsub132sd Vfnmsub213sd Vfnmsub231sd] scalar f64;
        ADD_ODD: [Vfmaddsub132ps Vfmaddsub213ps Vfmaddsub231ps] packed f32,
            [Vfmaddsub132pd Vfmaddsub213pd Vfmaddsub231pd] packed f64;
        ADD_EVEN: [Vfmsubadd132ps Vfmsubadd213ps Vfmsubadd231ps] packed f32,
            [Vfmsubadd132pd Vfmsubadd213pd Vfmsubadd231pd] packed f64;
    }
}

#[inline(never)]
fn packed<T: RealLane>(context: &mut Context, op: &Op, order: Order, signs: Signs) -> Result<(), Fault> {
    let (first, second) = context.sources(op)?;
    let operands = [context.vector(op.register(0)), first, second];
    let result = context.real_lanes(Vector::default(), op.form.lanes::<T>(), |sse, lane| {
        sse.multiply_add(order.map(|operand| operands[operand].get::<T>(lane)), signs.product, signs.addend[lane % 2])
    })?;
    context.write_result(op, result)
}

/// Unlike other scalar AVX instructions, these keep the destination's own upper lanes.
#[inline(never)]
fn scalar<T: RealLane>(context: &mut Context, op: &Op, order: Order, signs: Signs) -> Result<(), Fault> {
    let destination = context.vector(op.register(0));
    let operands: [T; 3] = [destination.get(0), context.first_scalar(op), context.read_scalar(op)?];
    let terms = order.map(|operand| operands[operand]);
    let result = context.under_mxcsr(|sse| sse.multiply_add(terms, signs.product, signs.addend[0]))?;
    context.set_vector(op.register(0), Upper::Zeroed, destination.with(0, result));
    Ok(())
}
