//! The control and status words, the tags, and saving and restoring the unit.

use iced_x86::Mnemonic;

use super::step::named_register;
use crate::cpu::float::Exceptions;
use crate::cpu::float::stack::status;
use crate::cpu::fpu_image::{self, ENVIRONMENT_SIZE, FSAVE_SIZE};
use crate::cpu::interpreter::{Context, Handler, Op};
use crate::cpu::{Fault, X87, reg};
use crate::memory::Access;

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Wait | Fnop => |context, _| context.wait_for_x87(),
        // These meant something only to the 8087 and the 80287.
        Fneni | Fndisi | Fnsetpm => |_, _| Ok(()),
        Fninit => |context, _| {
            initialise(&mut context.cpu.x87);
            Ok(())
        },
        Fnclex => clear_exceptions,
        Fldcw => load_control,
        Fnstcw => |context, op| context.store(context.address(op), context.cpu.x87.control),
        Fnstsw => store_status,
        Fincstp => |context, _| adjust_stack(context, |x87| x87.rotate(1)),
        Fdecstp => |context, _| adjust_stack(context, |x87| x87.rotate(7)),
        Ffree => |context, op| adjust_stack(context, |x87| x87.free(named_register(op))),
        Ffreep => |context, op| {
            adjust_stack(context, |x87| {
                x87.free(named_register(op));
                x87.pop();
            })
        },
        Fnstenv => |context, op| save(context, op, |x87| x87.set_control(x87.control | ALL_EXCEPTIONS)),
        Fnsave => |context, op| save(context, op, initialise),
        Fldenv => |context, op| restore(context, op, fpu_image::fldenv),
        Frstor => |context, op| restore(context, op, fpu_image::frstor),
        _ => return None,
    })
}

const ALL_EXCEPTIONS: u16 = Exceptions::all().bits() as u16;

fn initialise(x87: &mut X87) {
    *x87 = X87 { registers: x87.registers, ..X87::default() };
}

fn clear_exceptions(context: &mut Context, _: &Op) -> Result<(), Fault> {
    context.cpu.x87.status &= !(ALL_EXCEPTIONS | status::STACK_FAULT | status::ERROR_SUMMARY | status::BUSY);
    Ok(())
}

fn load_control(context: &mut Context, op: &Op) -> Result<(), Fault> {
    context.wait_for_x87()?;
    let control = context.load(context.address(op))?;
    context.cpu.x87.set_control(control);
    Ok(())
}

fn store_status(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let status = context.cpu.x87.status;
    if op.is_memory(0) {
        return context.store(context.address(op), status);
    }
    context.cpu.gpr[reg::RAX] = context.cpu.gpr[reg::RAX] & !0xffff | u64::from(status);
    Ok(())
}

fn adjust_stack(context: &mut Context, adjust: impl FnOnce(&mut X87)) -> Result<(), Fault> {
    context.wait_for_x87()?;
    context.cpu.x87.status &= !status::C1;
    adjust(&mut context.cpu.x87);
    Ok(())
}

/// For each byte of the memory operand, its place in the 32-bit FSAVE image. With a 16-bit operand size, the
/// environment has only the low half of each field.
fn image_offsets(op: &Op) -> impl Iterator<Item = usize> {
    let size = op.instruction.memory_size().size();
    let is_full = size == ENVIRONMENT_SIZE || size == FSAVE_SIZE;
    (0..FSAVE_SIZE).filter(move |&offset| is_full || offset >= ENVIRONMENT_SIZE || offset % 4 < 2).take(size)
}

fn save(context: &mut Context, op: &Op, afterwards: fn(&mut X87)) -> Result<(), Fault> {
    let (address, size) = (context.address(op), op.instruction.memory_size().size());
    let (image, mut bytes) = (fpu_image::fsave(&context.cpu.x87), [0; FSAVE_SIZE]);
    bytes.iter_mut().zip(image_offsets(op)).for_each(|(byte, offset)| *byte = image[offset]);
    context.memory().check(address, size as u64, Access::Write)?;
    context.memory().write_bytes(address, &bytes[..size])?;
    afterwards(&mut context.cpu.x87);
    Ok(())
}

fn restore(context: &mut Context, op: &Op, load: fn(&mut X87, &[u8; FSAVE_SIZE])) -> Result<(), Fault> {
    context.wait_for_x87()?;
    let (mut image, mut bytes) = ([0; FSAVE_SIZE], [0; FSAVE_SIZE]);
    context.memory().read_bytes(context.address(op), &mut bytes[..op.instruction.memory_size().size()])?;
    bytes.into_iter().zip(image_offsets(op)).for_each(|(byte, offset)| image[offset] = byte);
    load(&mut context.cpu.x87, &image);
    Ok(())
}
