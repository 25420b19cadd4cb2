//! Comparisons and classification, into the condition codes or the flags.

use std::cmp::Ordering;

use iced_x86::Mnemonic;

use super::step::named_register;
use crate::cpu::float::stack::status::{C0, C1, C2, C3};
use crate::cpu::float::{Class, Float, Format};
use crate::cpu::interpreter::{Context, Handler, Op};
use crate::cpu::{Fault, flag};

/// Whether a quiet NaN is an invalid operand.
const SIGNALLING: bool = true;
const QUIET: bool = false;

#[derive(Clone, Copy)]
enum Target {
    ConditionCodes,
    Flags,
}

impl Context<'_> {
    /// Sets the flags as FCOMI and COMISD do.
    #[inline(always)]
    pub fn set_comparison_flags(&mut self, order: Option<Ordering>) {
        self.set_arithmetic_flags(outcome(order, [flag::ZERO, flag::PARITY, flag::CARRY]));
    }
}

/// The bits that report a comparison, given those for equal, unordered and less.
#[inline(always)]
fn outcome(order: Option<Ordering>, [equal, unordered, less]: [u64; 3]) -> u64 {
    match order {
        Some(Ordering::Greater) => 0,
        Some(Ordering::Less) => less,
        Some(Ordering::Equal) => equal,
        None => equal | unordered | less,
    }
}

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    use Target::{ConditionCodes, Flags};
    Some(match mnemonic {
        Fcom | Ficom | Ftst => |context, op| compare(context, op, SIGNALLING, ConditionCodes, 0),
        Fcomp | Ficomp => |context, op| compare(context, op, SIGNALLING, ConditionCodes, 1),
        Fcompp => |context, op| compare(context, op, SIGNALLING, ConditionCodes, 2),
        Fucom => |context, op| compare(context, op, QUIET, ConditionCodes, 0),
        Fucomp => |context, op| compare(context, op, QUIET, ConditionCodes, 1),
        Fucompp => |context, op| compare(context, op, QUIET, ConditionCodes, 2),
        Fcomi => |context, op| compare(context, op, SIGNALLING, Flags, 0),
        Fcomip => |context, op| compare(context, op, SIGNALLING, Flags, 1),
        Fucomi => |context, op| compare(context, op, QUIET, Flags, 0),
        Fucomip => |context, op| compare(context, op, QUIET, Flags, 1),
        Fxam => examine,
        _ => return None,
    })
}

fn compare(context: &mut Context, op: &Op, signalling: bool, target: Target, pops: usize) -> Result<(), Fault> {
    let mut step = context.begin_x87()?;
    let other = match op.instruction.mnemonic() {
        Mnemonic::Ftst => Float::zero(false),
        Mnemonic::Fcompp | Mnemonic::Fucompp => step.value(&context.cpu.x87, 1),
        _ if op.is_memory(0) => context.load_x87_number(op)?,
        _ => step.value(&context.cpu.x87, named_register(op)),
    };
    let x87 = &mut context.cpu.x87;
    let top = step.value(x87, 0);
    let order = step.environment.compare(top, other, signalling);
    let kept = if matches!(target, Target::Flags) && !step.has_stack_fault() { x87.status & C1 } else { 0 };
    let proceeds = step.finish(x87);
    x87.status |= kept;
    if proceeds {
        for _ in 0..pops {
            x87.pop();
        }
    }
    match target {
        Target::ConditionCodes => {
            x87.status = x87.status & !(C3 | C2 | C0) | outcome(order, [C3, C2, C0].map(u64::from)) as u16;
        }
        Target::Flags => context.set_comparison_flags(order),
    }
    Ok(())
}

fn examine(context: &mut Context, _: &Op) -> Result<(), Fault> {
    context.wait_for_x87()?;
    let x87 = &mut context.cpu.x87;
    let value = Format::EXTENDED.decode(x87.registers[x87.physical(0)]);
    let class = match value.class {
        _ if x87.get(0).is_none() => C3 | C0,
        Class::Unsupported => 0,
        Class::Nan => C0,
        Class::Normal => C2,
        Class::Infinite => C2 | C0,
        Class::Zero => C3,
        Class::Denormal => C3 | C2,
    };
    x87.status = x87.status & !(C3 | C2 | C1 | C0) | class | if value.negative { C1 } else { 0 };
    Ok(())
}
