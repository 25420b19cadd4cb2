//! Arithmetic and transcendental instructions. Precision control applies only to the basic four and the square root.

use iced_x86::Mnemonic;

use super::step::{KEEP, POP, indefinite};
use crate::cpu::Fault;
use crate::cpu::float::stack::status;
use crate::cpu::float::{Environment, Float, Operation};
use crate::cpu::interpreter::{Context, Handler, Op};

const FORWARD: bool = false;
const REVERSED: bool = true;

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Fadd | Fiadd => |context, op| basic(context, op, Operation::Add, FORWARD, KEEP),
        Faddp => |context, op| basic(context, op, Operation::Add, FORWARD, POP),
        Fmul | Fimul => |context, op| basic(context, op, Operation::Multiply, FORWARD, KEEP),
        Fmulp => |context, op| basic(context, op, Operation::Multiply, FORWARD, POP),
        Fsub | Fisub => |context, op| basic(context, op, Operation::Subtract, FORWARD, KEEP),
        Fsubp => |context, op| basic(context, op, Operation::Subtract, FORWARD, POP),
        Fsubr | Fisubr => |context, op| basic(context, op, Operation::Subtract, REVERSED, KEEP),
        Fsubrp => |context, op| basic(context, op, Operation::Subtract, REVERSED, POP),
        Fdiv | Fidiv => |context, op| basic(context, op, Operation::Divide, FORWARD, KEEP),
        Fdivp => |context, op| basic(context, op, Operation::Divide, FORWARD, POP),
        Fdivr | Fidivr => |context, op| basic(context, op, Operation::Divide, REVERSED, KEEP),
        Fdivrp => |context, op| basic(context, op, Operation::Divide, REVERSED, POP),
        Fsqrt => square_root,
        Frndint => |context, _| replace_top(context, round_to_integral),
        Fscale => scale,
        Fxtract => |context, _| split_top(context, Environment::extract),
        Fprem => remainder::<false>,
        Fprem1 => remainder::<true>,

        F2xm1 => |context, _| replace_top(context, Environment::exp2_minus_one),
        Fyl2x => |context, _| combine_top_two(context, Environment::scaled_log2),
        Fyl2xp1 => |context, _| combine_top_two(context, Environment::scaled_log2_of_one_plus),
        Fpatan => |context, _| combine_top_two(context, Environment::arctangent),
        Fsin => |context, _| if_reducible(context, false, |context| replace_top(context, Environment::sine)),
        Fcos => |context, _| if_reducible(context, false, |context| replace_top(context, Environment::cosine)),
        Fsincos => |context, _| if_reducible(context, true, |context| split_top(context, sine_and_cosine)),
        Fptan => |context, _| if_reducible(context, true, |context| split_top(context, tangent_and_one)),
        _ => return None,
    })
}

#[inline(always)]
fn basic(context: &mut Context, op: &Op, operation: Operation, reversed: bool, pop: bool) -> Result<(), Fault> {
    let mut step = context.begin_x87()?;
    let (depth, source) = match op.is_memory(0) {
        true => (0, context.load_x87_number(op)?),
        false => (op.register(0), step.value(&context.cpu.x87, op.register(1))),
    };
    let x87 = &mut context.cpu.x87;
    let destination = step.value(x87, depth);
    let (a, b) = if reversed { (source, destination) } else { (destination, source) };
    let value = step.environment.apply(operation, a, b);
    let bits = step.environment.result(x87.arithmetic_format(), value);
    step.deliver(x87, depth, bits, pop)
}

fn square_root(context: &mut Context, _: &Op) -> Result<(), Fault> {
    let format = context.cpu.x87.arithmetic_format();
    let (mut step, x87) = (context.begin_x87()?, &mut context.cpu.x87);
    let value = step.value(x87, 0);
    let root = step.environment.square_root(value);
    let bits = step.environment.result(format, root);
    step.deliver(x87, 0, bits, KEEP)
}

fn round_to_integral(environment: &mut Environment, value: Float) -> Float {
    environment.note_denormals(&[value]);
    environment.round_to_integral(value)
}

fn replace_top(context: &mut Context, function: fn(&mut Environment, Float) -> Float) -> Result<(), Fault> {
    let (mut step, x87) = (context.begin_x87()?, &mut context.cpu.x87);
    let value = step.value(x87, 0);
    let result = function(&mut step.environment, value);
    let bits = step.extended(result);
    step.deliver(x87, 0, bits, KEEP)
}

/// Replaces ST(1) and ST(0) with a function of them, in that order.
fn combine_top_two(context: &mut Context, function: fn(&mut Environment, Float, Float) -> Float) -> Result<(), Fault> {
    let (mut step, x87) = (context.begin_x87()?, &mut context.cpu.x87);
    let (y, x) = (step.value(x87, 1), step.value(x87, 0));
    let result = function(&mut step.environment, y, x);
    let bits = step.extended(result);
    step.deliver(x87, 1, bits, POP)
}

/// Replaces ST(0) with the first result and pushes the second.
fn split_top(context: &mut Context, function: fn(&mut Environment, Float) -> (Float, Float)) -> Result<(), Fault> {
    let (mut step, x87) = (context.begin_x87()?, &mut context.cpu.x87);
    let value = step.value(x87, 0);
    step.reserve(x87);
    let (below, top) = if step.has_stack_fault() {
        (indefinite(), indefinite())
    } else {
        let (below, top) = function(&mut step.environment, value);
        (step.extended(below), step.extended(top))
    };
    if step.finish(x87) {
        x87.set(0, below);
        x87.push(top);
    }
    Ok(())
}

fn scale(context: &mut Context, _: &Op) -> Result<(), Fault> {
    let (mut step, x87) = (context.begin_x87()?, &mut context.cpu.x87);
    let (value, power) = (step.value(x87, 0), step.value(x87, 1));
    let scaled = step.environment.scale(value, power);
    let bits = step.extended(scaled);
    step.deliver(x87, 0, bits, KEEP)
}

/// Sets C2 if the reduction is incomplete, and else spreads the quotient's low bits over the other condition codes.
fn remainder<const NEAREST: bool>(context: &mut Context, _: &Op) -> Result<(), Fault> {
    let (mut step, x87) = (context.begin_x87()?, &mut context.cpu.x87);
    let (dividend, divisor) = (step.value(x87, 0), step.value(x87, 1));
    let remainder = step.environment.remainder(dividend, divisor, NEAREST);
    let bits = step.extended(remainder.value);
    x87.status &= !status::C2;
    if !step.finish(x87) {
        return Ok(());
    }
    x87.set(0, bits);
    if !remainder.value.is_unordered() {
        let code = |quotient: u8, bit: u8, code: u16| u16::from(quotient >> bit & 1) * code;
        x87.status &= !(status::C0 | status::C3);
        x87.status |= remainder.quotient.map_or(status::C2, |quotient| {
            code(quotient, 0, status::C1) | code(quotient, 1, status::C3) | code(quotient, 2, status::C0)
        });
    }
    Ok(())
}

/// Runs a trigonometric instruction, unless its angle is too large, which only sets C2. A full stack comes first.
fn if_reducible(context: &mut Context, pushes: bool, run: fn(&mut Context) -> Result<(), Fault>) -> Result<(), Fault> {
    let (mut step, x87) = (context.begin_x87()?, &mut context.cpu.x87);
    if pushes {
        step.reserve(x87);
    }
    if step.value(x87, 0).is_beyond_reduction() {
        x87.status = x87.status & !status::C1 | status::C2;
        return Ok(());
    }
    x87.status &= !status::C2;
    run(context)
}

fn sine_and_cosine(environment: &mut Environment, angle: Float) -> (Float, Float) {
    (environment.sine(angle), environment.cosine(angle))
}

fn tangent_and_one(environment: &mut Environment, angle: Float) -> (Float, Float) {
    let tangent = environment.tangent(angle);
    (tangent, if tangent.is_unordered() { tangent } else { Float::ONE })
}
