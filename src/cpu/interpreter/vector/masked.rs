//! Masked moves and gathers, which touch memory, and so can fault, only in the lanes that a mask selects.

use iced_x86::Mnemonic;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::form::Place;
use super::lanes::{Integer, Lane, Vector};
use crate::cpu::interpreter::{Context, Handler, Op};
use crate::cpu::{Fault, flag, reg};
use crate::memory::Access;

trait Element: Lane + FromBytes + IntoBytes + Immutable {}

impl<T: Lane + FromBytes + IntoBytes + Immutable> Element for T {}

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Vmaskmovps | Vpmaskmovd => masked_move::<u32>,
        Vmaskmovpd | Vpmaskmovq => masked_move::<u64>,
        Maskmovq | Maskmovdqu | Vmaskmovdqu => store_bytes,
        Vpgatherdd | Vgatherdps => gather::<i32, u32>,
        Vpgatherdq | Vgatherdpd => gather::<i32, u64>,
        Vpgatherqd | Vgatherqps => gather::<i64, u32>,
        Vpgatherqq | Vgatherqpd => gather::<i64, u64>,
        _ => return None,
    })
}

/// The index and address of each lane that the mask selects.
fn selected<T: Lane>(
    context: &Context,
    op: &Op,
    start: u64,
    mask: Vector,
) -> impl Iterator<Item = (usize, u64)> + use<T> {
    let width = context.cpu.width;
    (0..op.form.lanes::<T>())
        .filter(move |&lane| mask.sign::<T>(lane))
        .map(move |lane| (lane, width.truncate(start.wrapping_add((lane * size_of::<T>()) as u64))))
}

fn masked_move<T: Element>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let (start, mask) = (context.address(op), context.vector(op.register(1)));
    if op.form.destination == Place::Memory {
        return store_selected::<T>(context, op, start, mask, context.vector(op.register(2)));
    }
    let mut result = Vector::default();
    for (lane, address) in selected::<T>(context, op, start, mask) {
        result.set(lane, context.load::<T>(address)?);
    }
    context.write_result(op, result)
}

fn store_bytes(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let (value, mask) = context.sources(op)?;
    let start = context.in_segment(op, context.cpu.gpr[reg::RDI]);
    context.claim_mmx(&op.form);
    // Unlike the AVX moves, these fault on bytes that they leave alone.
    context.memory().check(start, op.form.size.into(), Access::Write)?;
    store_selected::<u8>(context, op, start, mask, value)
}

/// Stores all of the selected lanes or none.
fn store_selected<T: Element>(
    context: &mut Context,
    op: &Op,
    start: u64,
    mask: Vector,
    value: Vector,
) -> Result<(), Fault> {
    for (_, address) in selected::<T>(context, op, start, mask) {
        context.memory().check(address, size_of::<T>() as u64, Access::Write)?;
    }
    selected::<T>(context, op, start, mask).try_for_each(|(lane, address)| context.store(address, value.get::<T>(lane)))
}

/// Each lane's mask is cleared as it is loaded, so that the instruction can resume after a fault.
fn gather<Index: Integer, T: Element>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let (destination, mask, index) = (op.register(0), op.register(2), op.instruction.memory_index());
    let count = (index.size() / size_of::<Index>()).min(op.instruction.op0_register().size() / size_of::<T>());
    let (indices, scale) = (context.vector(index.number()), i64::from(op.instruction.memory_index_scale()));
    // A single-step trap that a loaded lane has made due is taken in place of a later lane's fault.
    let mut trap = None;
    for lane in 0..count {
        if context.vector(mask).sign::<T>(lane) {
            let offset =
                context.offset(op).wrapping_add_signed(indices.get::<Index>(lane).extend().wrapping_mul(scale));
            let element: T = context.load(context.in_segment(op, offset)).map_err(|fault| trap.unwrap_or(fault))?;
            element.write(&mut context.cpu.vectors[destination], lane);
            trap = (context.cpu.rflags & flag::TRAP != 0).then_some(Fault::SingleStep);
        }
        T::mask(false).write(&mut context.cpu.vectors[mask], lane);
    }
    context.cpu.vectors[destination][count * size_of::<T>()..].fill(0);
    context.cpu.vectors[mask].fill(0);
    Ok(())
}
