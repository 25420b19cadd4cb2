//! The SSE4.2 string comparisons, PCMPESTRI, PCMPESTRM, PCMPISTRI and PCMPISTRM.

use iced_x86::Mnemonic;

use super::lanes::{Integer, Lane, Vector};
use crate::cpu::interpreter::{Context, Handler, Op};
use crate::cpu::{Fault, flag, reg};

/// How the length of a string is known.
#[derive(Clone, Copy)]
enum Length {
    Terminated,
    Register32,
    Register64,
}

#[derive(Clone, Copy)]
enum Output {
    Index,
    Mask,
}

/// Fields of the immediate.
const ELEMENT_TYPE: usize = 0;
const AGGREGATION: usize = 2;
const NEGATE: usize = 4;
const NEGATE_VALID_ONLY: usize = 5;
const LAST_OR_EXPANDED: usize = 6;

pub fn select(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Pcmpistri | Vpcmpistri => |context, op| compare(context, op, Length::Terminated, Output::Index),
        Pcmpistrm | Vpcmpistrm => |context, op| compare(context, op, Length::Terminated, Output::Mask),
        Pcmpestri | Vpcmpestri => |context, op| compare(context, op, Length::Register32, Output::Index),
        Pcmpestrm | Vpcmpestrm => |context, op| compare(context, op, Length::Register32, Output::Mask),
        Pcmpestri64 | Vpcmpestri64 => |context, op| compare(context, op, Length::Register64, Output::Index),
        Pcmpestrm64 | Vpcmpestrm64 => |context, op| compare(context, op, Length::Register64, Output::Mask),
        _ => return None,
    })
}

fn compare(context: &mut Context, op: &Op, length: Length, output: Output) -> Result<(), Fault> {
    let by_type = [compare_as::<u8>, compare_as::<u16>, compare_as::<i8>, compare_as::<i16>];
    by_type[op.field(ELEMENT_TYPE, 2)](context, op, length, output)
}

fn compare_as<T: Integer>(context: &mut Context, op: &Op, length: Length, output: Output) -> Result<(), Fault> {
    let (pattern, text) = context.sources(op)?;
    let [pattern, text]: [[T; 16]; 2] = [pattern, text].map(|vector| std::array::from_fn(|lane| vector.get(lane)));
    let pattern = &pattern[..length.of(&pattern, context.cpu.gpr[reg::RAX])];
    let text = &text[..length.of(&text, context.cpu.gpr[reg::RDX])];

    let mut matches = aggregate(pattern, text, op.field(AGGREGATION, 2));
    if op.bit(NEGATE) {
        matches ^= (1 << if op.bit(NEGATE_VALID_ONLY) { text.len() } else { T::PER_BLOCK }) - 1;
    }
    match (output, op.bit(LAST_OR_EXPANDED)) {
        (Output::Index, _) if matches == 0 => context.cpu.gpr[reg::RCX] = T::PER_BLOCK as u64,
        (Output::Index, false) => context.cpu.gpr[reg::RCX] = matches.trailing_zeros().into(),
        (Output::Index, true) => context.cpu.gpr[reg::RCX] = matches.ilog2().into(),
        (Output::Mask, false) => context.set_vector(0, op.form.upper, Vector::scalar(matches)),
        (Output::Mask, true) => {
            context.set_vector(0, op.form.upper, Vector::from_fn(|lane| T::mask(matches >> lane & 1 != 0)));
        }
    }
    let flags = [
        (flag::CARRY, matches != 0),
        (flag::ZERO, text.len() < T::PER_BLOCK),
        (flag::SIGN, pattern.len() < T::PER_BLOCK),
        (flag::OVERFLOW, matches & 1 != 0),
    ];
    context.set_arithmetic_flags(flags.into_iter().map(|(flag, set)| flag * u64::from(set)).sum());
    Ok(())
}

impl Length {
    fn of<T: Integer>(self, elements: &[T], register: u64) -> usize {
        let length = match self {
            Self::Terminated => elements.iter().take_while(|element| element.extend() != 0).count() as u64,
            Self::Register32 => (register as i32).unsigned_abs().into(),
            Self::Register64 => (register as i64).unsigned_abs(),
        };
        length.min(T::PER_BLOCK as u64) as usize
    }
}

/// One bit for each position of the text's register, also past the end of the text.
fn aggregate<T: Lane + Ord>(pattern: &[T], text: &[T], aggregation: usize) -> u32 {
    const EQUAL_ANY: usize = 0;
    const RANGES: usize = 1;
    const EQUAL_EACH: usize = 2;
    let in_ranges = |element| pattern.as_chunks().0.iter().any(|[low, high]| (low..=high).contains(&element));
    let matches_at = |at: usize| match aggregation {
        EQUAL_ANY => text.get(at).is_some_and(|element| pattern.contains(element)),
        RANGES => text.get(at).is_some_and(in_ranges),
        EQUAL_EACH => pattern.get(at) == text.get(at),
        // A substring may run off the end of the register, but not off the end of the text.
        _ => pattern.iter().zip(at..T::PER_BLOCK).all(|(element, position)| text.get(position) == Some(element)),
    };
    (0..T::PER_BLOCK).fold(0, |matches, at| matches | u32::from(matches_at(at)) << at)
}
