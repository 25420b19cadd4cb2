//! Loads, stores, constants and moves within the stack.

use iced_x86::{ConditionCode, Instruction, MemorySize, Mnemonic, OpKind};

use super::step::{KEEP, POP, Step, indefinite, named_register};
use crate::cpu::float::{Environment, Exceptions, Float, Format, Rounding, constant};
use crate::cpu::interpreter::{Context, Handler, Op};
use crate::cpu::{Fault, X87};
use crate::memory::Access;

/// An 80-bit value in memory: a real, or 18 decimal digits and a sign.
type TenBytes = [u8; 10];

const DECIMAL_DIGITS: u32 = 18;
const SIGN: u128 = Format::EXTENDED.sign_bit();

pub fn select(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    let in_memory = || instruction.op0_kind() == OpKind::Memory;
    Some(match instruction.mnemonic() {
        Fld if !in_memory() => load_register,
        Fld if instruction.memory_size() == MemorySize::Float80 => {
            |context, op| load_ten_bytes(context, op, |bits| bits)
        }
        Fld | Fild => load_number,
        Fbld => |context, op| load_ten_bytes(context, op, from_decimal),
        Fldz => |context, _| load_constant(context, Float::zero(false)),
        Fld1 => |context, _| load_constant(context, Float::ONE),
        Fldpi => |context, _| load_constant(context, constant::PI),
        Fldl2e => |context, _| load_constant(context, constant::LOG2_E),
        Fldl2t => |context, _| load_constant(context, constant::LOG2_10),
        Fldlg2 => |context, _| load_constant(context, constant::LOG10_2),
        Fldln2 => |context, _| load_constant(context, constant::LN_2),

        Fst if !in_memory() => store_register::<KEEP>,
        Fstp if !in_memory() => store_register::<POP>,
        Fstpnce => store_register_unchecked,
        Fst | Fist => |context, op| store(context, op, KEEP, None),
        Fstp | Fistp | Fbstp => |context, op| store(context, op, POP, None),
        Fisttp => |context, op| store(context, op, POP, Some(Rounding::TowardZero)),

        Fxch => exchange,
        Fchs => |context, _| change_sign(context, |bits| bits ^ SIGN),
        Fabs => |context, _| change_sign(context, |bits| bits & !SIGN),
        Fcmovb => |context, op| move_if(context, op, ConditionCode::b),
        Fcmove => |context, op| move_if(context, op, ConditionCode::e),
        Fcmovbe => |context, op| move_if(context, op, ConditionCode::be),
        Fcmovu => |context, op| move_if(context, op, ConditionCode::p),
        Fcmovnb => |context, op| move_if(context, op, ConditionCode::ae),
        Fcmovne => |context, op| move_if(context, op, ConditionCode::ne),
        Fcmovnbe => |context, op| move_if(context, op, ConditionCode::a),
        Fcmovnu => |context, op| move_if(context, op, ConditionCode::np),
        _ => return None,
    })
}

/// Pushes what `produce` gives, unless the stack is full.
#[inline(always)]
fn push(mut step: Step, x87: &mut X87, produce: impl FnOnce(&mut Environment) -> u128) -> Result<(), Fault> {
    step.reserve(x87);
    let bits = if step.has_stack_fault() { indefinite() } else { produce(&mut step.environment) };
    if step.finish(x87) {
        x87.push(bits);
    }
    Ok(())
}

fn load_register(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let mut step = context.begin_x87()?;
    let bits = step.bits(&context.cpu.x87, named_register(op));
    push(step, &mut context.cpu.x87, |_| bits)
}

fn load_number(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let (step, value) = (context.begin_x87()?, context.load_x87_number(op)?);
    push(step, &mut context.cpu.x87, |environment| {
        // A denormal is loaded even if its exception is unmasked.
        environment.masked |= Exceptions::DENORMAL;
        environment.note_denormals(&[value]);
        Format::EXTENDED.encode(environment.propagate_nan(&[value]).unwrap_or(value))
    })
}

fn load_ten_bytes(context: &mut Context, op: &Op, convert: fn(u128) -> u128) -> Result<(), Fault> {
    let (step, mut bytes) = (context.begin_x87()?, [0; 16]);
    bytes[..size_of::<TenBytes>()].copy_from_slice(&context.load::<TenBytes>(context.address(op))?);
    push(step, &mut context.cpu.x87, |_| convert(u128::from_le_bytes(bytes)))
}

/// Constants follow the rounding direction, but never count as inexact.
#[inline(always)]
fn load_constant(context: &mut Context, value: Float) -> Result<(), Fault> {
    push(context.begin_x87()?, &mut context.cpu.x87, |&mut mut scratch| scratch.result(Format::EXTENDED, value))
}

fn from_decimal(bits: u128) -> u128 {
    let magnitude = (0..DECIMAL_DIGITS).rev().fold(0, |value, digit| 10 * value + (bits >> (4 * digit) & 0xf) as i64);
    Format::EXTENDED.encode(Float::from_integer(magnitude)) | bits & SIGN
}

fn to_decimal(environment: &mut Environment, value: Float) -> u128 {
    const LARGEST: i64 = 10i64.pow(DECIMAL_DIGITS) - 1;
    let Some(integer) = environment.round_to_integer(value, -LARGEST..=LARGEST) else { return indefinite() };
    let digit = |place| u128::from(integer.unsigned_abs() / 10u64.pow(place) % 10) << (4 * place);
    (0..DECIMAL_DIGITS).map(digit).sum::<u128>() | if value.negative { SIGN } else { 0 }
}

fn store_register<const POPS: bool>(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let (mut step, x87) = (context.begin_x87()?, &mut context.cpu.x87);
    let bits = step.bits(x87, 0);
    step.deliver(x87, named_register(op), bits, POPS)
}

/// An undocumented encoding of FSTP, which only pops if the top of the stack is empty.
fn store_register_unchecked(context: &mut Context, op: &Op) -> Result<(), Fault> {
    if context.cpu.x87.get(0).is_some() {
        return store_register::<POP>(context, op);
    }
    context.begin_x87()?.finish(&mut context.cpu.x87);
    context.cpu.x87.pop();
    Ok(())
}

#[inline(always)]
fn store(context: &mut Context, op: &Op, pop: bool, rounding: Option<Rounding>) -> Result<(), Fault> {
    let mut step = context.begin_x87()?;
    let bits = step.bits(&context.cpu.x87, 0);
    let (environment, size) = (&mut step.environment, op.instruction.memory_size());
    environment.rounding = rounding.unwrap_or(environment.rounding);
    let converted = match size {
        MemorySize::Float32 => environment.convert(bits, Format::EXTENDED, Format::SINGLE),
        MemorySize::Float64 => environment.convert(bits, Format::EXTENDED, Format::DOUBLE),
        MemorySize::Float80 => bits,
        MemorySize::Bcd => to_decimal(environment, Format::EXTENDED.decode(bits)),
        _ => environment.round_to_signed(Format::EXTENDED.decode(bits), size.size()) as u128,
    };
    // Memory has no room for a wrapped exponent, so an unmasked overflow or underflow stores nothing either.
    let delivers = (environment.unmasked() - Exceptions::INEXACT).is_empty();
    if delivers {
        store_bytes(context, context.address(op), converted, size.size())?;
    } else {
        context.memory().check(context.address(op), size.size() as u64, Access::Write)?;
        environment.raised -= Exceptions::INEXACT;
        environment.rounded_up = false;
    }
    step.finish(&mut context.cpu.x87);
    if delivers && pop {
        context.cpu.x87.pop();
    }
    Ok(())
}

#[inline(always)]
fn store_bytes(context: &mut Context, address: u64, bits: u128, size: usize) -> Result<(), Fault> {
    match size {
        2 => context.store(address, bits as u16),
        4 => context.store(address, bits as u32),
        8 => context.store(address, bits as u64),
        _ => context.store::<TenBytes>(address, std::array::from_fn(|byte| bits.to_le_bytes()[byte])),
    }
}

fn exchange(context: &mut Context, op: &Op) -> Result<(), Fault> {
    let (mut step, x87, depth) = (context.begin_x87()?, &mut context.cpu.x87, named_register(op));
    let (top, other) = (step.bits(x87, 0), step.bits(x87, depth));
    if step.finish(x87) {
        x87.set(0, other);
        x87.set(depth, top);
    }
    Ok(())
}

fn change_sign(context: &mut Context, change: impl Fn(u128) -> u128) -> Result<(), Fault> {
    let (mut step, x87) = (context.begin_x87()?, &mut context.cpu.x87);
    let bits = step.bits(x87, 0);
    step.deliver(x87, 0, if step.has_stack_fault() { bits } else { change(bits) }, KEEP)
}

fn move_if(context: &mut Context, op: &Op, condition: ConditionCode) -> Result<(), Fault> {
    let (mut step, x87) = (context.begin_x87()?, &mut context.cpu.x87);
    let (_, source) = (step.bits(x87, 0), step.bits(x87, named_register(op)));
    if step.has_stack_fault() {
        return step.deliver(x87, 0, indefinite(), KEEP);
    }
    if context.flags.satisfy(condition) {
        x87.set(0, source);
    }
    Ok(())
}
