//! Instructions on the vector state as a whole: MXCSR, EMMS, VZEROUPPER, and saving and restoring it.

use std::ops::Range;

use iced_x86::Mnemonic;

use super::lanes::BLOCK;
use crate::cpu::float::stack::status;
use crate::cpu::fpu_image::{self, FXSAVE_SIZE, XSAVE_SIZE, component, layout};
use crate::cpu::interpreter::{Context, Handler, Op};
use crate::cpu::{Cpu, Fault, reg};
use crate::memory::Access;

const FXSAVE_ALIGNMENT: u64 = 16;
const XSAVE_ALIGNMENT: u64 = 64;

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Ldmxcsr | Vldmxcsr => load_mxcsr,
        Stmxcsr | Vstmxcsr => |context, op| context.store(context.address(op), context.cpu.mxcsr),
        Emms => empty_mmx_state,
        Vzeroupper => zero_from::<BLOCK>,
        Vzeroall => zero_from::<0>,
        Fxsave | Fxsave64 => fxsave,
        Fxrstor | Fxrstor64 => fxrstor,
        Xsave | Xsave64 => xsave,
        Xrstor | Xrstor64 => xrstor,
        _ => return None,
    })
}

fn load_mxcsr(context: &mut Context, op: &Op) -> Result<(), Fault> {
    context.cpu.mxcsr = fpu_image::checked_mxcsr(context.load(context.address(op))?)?;
    Ok(())
}

fn empty_mmx_state(context: &mut Context, _: &Op) -> Result<(), Fault> {
    context.wait_for_x87()?;
    context.cpu.x87.status &= !status::TOP;
    context.cpu.x87.tags = 0;
    Ok(())
}

fn zero_from<const BYTE: usize>(context: &mut Context, _: &Op) -> Result<(), Fault> {
    let count = fpu_image::vector_count(context.cpu);
    context.cpu.vectors[..count].iter_mut().for_each(|vector| vector[BYTE..].fill(0));
    Ok(())
}

/// The parts of an image that hold the given components in this mode.
fn parts(cpu: &Cpu, components: u64) -> impl Iterator<Item = Range<usize>> + Clone + use<> {
    let vectors = |slots: Range<usize>| slots.start..slots.start + BLOCK * fpu_image::vector_count(cpu);
    let parts = [
        (component::X87, layout::X87_ENVIRONMENT),
        (component::SSE | component::AVX, layout::MXCSR.start..layout::MXCSR_MASK.end),
        (component::X87, layout::X87_REGISTERS),
        (component::SSE, vectors(layout::XMM)),
        (component::AVX, vectors(layout::YMM_HIGH)),
    ];
    parts.into_iter().filter(move |(owners, _)| owners & components != 0).map(|(_, part)| part)
}

/// Stores all of these parts of an image, or none.
fn store_parts(
    context: &mut Context,
    address: u64,
    image: &[u8],
    mut parts: impl Iterator<Item = Range<usize>> + Clone,
) -> Result<(), Fault> {
    let start = |part: &Range<usize>| address.wrapping_add(part.start as u64);
    parts.clone().try_for_each(|part| context.memory().check(start(&part), part.len() as u64, Access::Write))?;
    Ok(parts.try_for_each(|part| context.memory().write_bytes(start(&part), &image[part]))?)
}

fn fxsave(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let address = context.aligned_address(op, FXSAVE_ALIGNMENT)?;
    context.memory().check(address, FXSAVE_SIZE as u64, Access::Write)?;
    store_parts(context, address, &fpu_image::fxsave(context.cpu), parts(context.cpu, component::X87 | component::SSE))
}

fn fxrstor(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let image = context.load(context.aligned_address(op, FXSAVE_ALIGNMENT)?)?;
    fpu_image::fxrstor(context.cpu, &image)
}

/// The components that EDX:EAX asks for and that exist.
fn requested(cpu: &Cpu) -> u64 {
    cpu.gpr[reg::RAX] & component::ALL
}

fn xsave(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let (address, requested) = (context.aligned_address(op, XSAVE_ALIGNMENT)?, requested(context.cpu));
    let header = address.wrapping_add(layout::PRESENT.start as u64);
    // The start of the area must be writable even if nothing there is requested.
    context.memory().check(address, 1, Access::Write)?;
    context.memory().check(header, layout::PRESENT.len() as u64, Access::Write)?;
    let present = context.load::<u64>(header)? | requested;
    store_parts(context, address, &fpu_image::xsave(context.cpu), parts(context.cpu, requested))?;
    context.store(header, present)
}

fn xrstor(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let (address, requested) = (context.aligned_address(op, XSAVE_ALIGNMENT)?, requested(context.cpu));
    let mut image = [0; XSAVE_SIZE];
    let header = layout::PRESENT.start..layout::HEADER_RESERVED.end;
    for part in std::iter::once(header).chain(parts(context.cpu, requested)) {
        context.memory().read_bytes(address.wrapping_add(part.start as u64), &mut image[part])?;
    }
    fpu_image::xrstor(context.cpu, &image, requested)
}
