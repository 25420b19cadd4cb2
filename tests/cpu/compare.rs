//! Comparing two outcomes, apart from what the architecture leaves to each processor.

use std::fmt::Write;
use std::ops::Range;

use iced_x86::{CpuidFeature, Instruction, Mnemonic, OpKind, RflagsBits};
use premain::cpu::fpu_image::{XSAVE_SIZE, layout};
use premain::cpu::reg::RCX;
use premain::cpu::{Cpu, flag};
use premain::memory::Access;

use crate::operands::operand_address;
use crate::state::{DATA, Outcome, State, Trap};

/// One line for each thing that differs; empty if nothing does.
pub fn differences(start: &State, expected: &Outcome, actual: &Outcome) -> String {
    let mut report = String::new();
    let (before, want, got) = (&start.cpu, &expected.state.cpu, &actual.state.cpu);
    macro_rules! check {
        ($name:expr, |$cpu:ident| $value:expr) => {
            let [before, want, got] = [before, want, got].map(|$cpu| $value);
            if want != got {
                writeln!(report, "  {}: was {before:x?}, expected {want:x?}, got {got:x?}", $name).unwrap();
            }
        };
    }
    if expected.trap != actual.trap {
        writeln!(report, "  expected {:x?}, got {:x?}", expected.trap, actual.trap).unwrap();
    }
    if (Cpu { instructions: got.instructions, ..want.clone() }) != *got {
        for index in 0..16 {
            check!(format!("gpr {index}"), |cpu| cpu.gpr[index]);
            check!(format!("ymm{index}"), |cpu| lanes(&cpu.vectors[index]));
        }
        for index in 0..8 {
            check!(format!("x87 physical {index}"), |cpu| cpu.x87.registers[index]);
        }
        check!("rip", |cpu| cpu.rip);
        check!("rflags", |cpu| cpu.rflags);
        check!("mxcsr", |cpu| cpu.mxcsr);
        check!("x87 control, status, tags", |cpu| (cpu.x87.control, cpu.x87.status, cpu.x87.tags));
        check!("segments", |cpu| (cpu.selectors, cpu.fs_base, cpu.gs_base));
    }
    let (want, got) = (&expected.state.data, &actual.state.data);
    if want != got {
        let first = want.iter().zip(got.iter()).position(|(a, b)| a != b).unwrap();
        let [before, want, got] = [&start.data, want, got].map(|data| &data[first..data.len().min(first + 12)]);
        let address = DATA + first as u64;
        writeln!(report, "  memory at {address:x}: was {before:x?}, expected {want:x?}, got {got:x?}").unwrap();
    }
    report
}

pub fn lanes(vector: &[u8; 32]) -> [u32; 8] {
    zerocopy::transmute!(*vector)
}

const CONDITION_CODES: [(u32, u16); 4] =
    [(RflagsBits::C0, 1 << 8), (RflagsBits::C1, 1 << 9), (RflagsBits::C2, 1 << 10), (RflagsBits::C3, 1 << 14)];

/// The bits of RFLAGS that iced-x86's bits stand for.
fn rflags(bits: u32) -> u64 {
    use RflagsBits as Bit;
    let flags = [flag::OVERFLOW, flag::SIGN, flag::ZERO, flag::ADJUST, flag::CARRY, flag::PARITY];
    let pairs = [Bit::OF, Bit::SF, Bit::ZF, Bit::AF, Bit::CF, Bit::PF].into_iter().zip(flags);
    pairs.filter(|(bit, _)| bits & bit != 0).map(|(_, flag)| flag).sum()
}

/// The count of a shift that is at least as long as its 8- or 16-bit operand.
fn is_overlong_shift(instruction: &Instruction, cpu: &Cpu) -> bool {
    let last = instruction.op_count() - 1;
    let count = instruction.try_immediate(last).unwrap_or(cpu.gpr[RCX]) % 32;
    let in_memory = instruction.op0_kind() == OpKind::Memory;
    count as usize >= 8 * if in_memory { instruction.memory_size().size() } else { instruction.op0_register().size() }
}

/// Makes `expected` agree with `actual` wherever both are right.
pub fn allow_variation(instruction: &Instruction, start: &State, expected: &mut Outcome, actual: &Outcome) {
    use Mnemonic::*;
    let (mnemonic, got) = (instruction.mnemonic(), &actual.state.cpu);
    let finished = expected.trap.follows_instruction();
    let mut undefined = if finished { instruction.rflags_undefined() } else { 0 };
    let address = operand_address(&start.cpu, instruction).unwrap_or(0);
    let mut ignore_memory = |range: Range<usize>| {
        for offset in range.map(|offset| address.wrapping_add(offset as u64).wrapping_sub(DATA) as usize) {
            if let Some(byte) = expected.state.data.get_mut(offset) {
                *byte = actual.state.data[offset];
            }
        }
    };
    match mnemonic {
        Shl | Sal | Shr if is_overlong_shift(instruction, &start.cpu) => undefined |= RflagsBits::CF,
        Shld | Shrd if finished && is_overlong_shift(instruction, &start.cpu) => {
            undefined = u32::MAX;
            ignore_memory(0..2);
            expected.state.cpu.gpr = got.gpr;
        }
        // The address and opcode of the last x87 instruction, which premain does not keep.
        Fnstenv | Fnsave if matches!(instruction.memory_size().size(), 14 | 94) => ignore_memory(6..14),
        Fnstenv | Fnsave => ignore_memory(12..26),
        Fxsave | Fxsave64 | Xsave | Xsave64 => {
            ignore_memory(6..layout::X87_ENVIRONMENT.end);
            ignore_memory(layout::MXCSR_MASK);
            // A component that is in its initial state may be marked either way.
            ignore_memory(layout::PRESENT);
        }
        Rcpps | Rcpss | Rsqrtps | Rsqrtss | Vrcpps | Vrcpss | Vrsqrtps | Vrsqrtss => {
            allow_estimate(instruction.op0_register().number(), &mut expected.state.cpu, got);
        }
        Fsin | Fcos | Fsincos | Fptan | Fpatan | F2xm1 | Fyl2x | Fyl2xp1 => {
            undefined |= RflagsBits::C1;
            for (want, got) in expected.state.cpu.x87.registers.iter_mut().zip(got.x87.registers) {
                if ordinal(*want).abs_diff(ordinal(got)) <= 1 {
                    *want = got;
                }
            }
        }
        _ => {}
    }
    let want = &mut expected.state.cpu;
    want.rflags ^= (want.rflags ^ got.rflags) & rflags(undefined);
    for (_, code) in CONDITION_CODES.into_iter().filter(|(bit, _)| undefined & bit != 0) {
        want.x87.status ^= (want.x87.status ^ got.x87.status) & code;
    }
    allow_fault_variation(instruction, start, expected, actual);
    allow_vector_fault_variation(instruction, address, expected, actual);
}

fn allow_vector_fault_variation(instruction: &Instruction, address: u64, expected: &mut Outcome, actual: &Outcome) {
    use Mnemonic::*;
    let area = match instruction.mnemonic() {
        Fldenv | Fnstenv | Frstor | Fnsave | Fxsave | Fxsave64 | Fxrstor | Fxrstor64 => {
            instruction.memory_size().size()
        }
        Xsave | Xsave64 | Xrstor | Xrstor64 => XSAVE_SIZE,
        _ => 0,
    };
    let in_area = |at: u64| (at.wrapping_sub(address) as u32 as usize) < area;
    let is_misaligned_sha = instruction.cpuid_features() == [CpuidFeature::SHA] && !address.is_multiple_of(16);
    match (expected.trap, actual.trap) {
        // The order in which the parts of a save area are touched is up to the processor.
        (Trap::Page(want, wanted), Trap::Page(got, access)) if in_area(want) && in_area(got) && wanted == access => {
            expected.trap = actual.trap;
        }
        // Outside 64-bit mode, AMD's processors refuse VEX.W on these instead of ignoring it.
        (Trap::InvalidOpcode, _)
            if matches!(instruction.mnemonic(), Vpextrd | Vpinsrd) && !actual.state.cpu.width.is_64() =>
        {
            *expected = actual.clone();
        }
        // They do not check this alignment.
        (_, Trap::Protection) if is_misaligned_sha => *expected = actual.clone(),
        _ => {}
    }
}

/// Numbers 80-bit floats so that neighbours differ by one.
fn ordinal(value: u128) -> u128 {
    (value >> 64) << 63 | value & (u128::MAX >> 65)
}

/// Each estimate is within 1.5 × 2⁻¹² of the truth, so two are within twice that of each other.
fn allow_estimate(register: usize, want: &mut Cpu, got: &Cpu) {
    for (want, got) in want.vectors[register].as_chunks_mut().0.iter_mut().zip(got.vectors[register].as_chunks().0) {
        let (a, b) = (f32::from_le_bytes(*want), f32::from_le_bytes(*got));
        if a.is_normal() && ((a - b) / a).abs() <= 3.0 / 4096.0 {
            *want = *got;
        }
    }
}

fn allow_fault_variation(instruction: &Instruction, start: &State, expected: &mut Outcome, actual: &Outcome) {
    use Mnemonic::*;
    allow_wrapping(start, expected, actual);
    match (expected.trap, actual.trap, instruction.mnemonic()) {
        // The order of an instruction's several accesses and checks is up to the processor.
        (Trap::Page(..), Trap::Page(..) | Trap::Protection, Retf | Iret | Iretd | Iretq) => expected.trap = actual.trap,
        (Trap::Page(_, Access::Write), Trap::Protection, Call) => expected.trap = actual.trap,
        // AMD's processors read four bytes for a 16-bit `movsxd`, Intel's two.
        (Trap::Page(address, Access::Read), _, Movsxd)
            if instruction.memory_size().size() == 2
                && operand_address(&start.cpu, instruction)
                    .is_some_and(|at| matches!(address.wrapping_sub(at), 2 | 3)) =>
        {
            *expected = actual.clone();
        }
        // AMD's processors keep the registers that they have popped before a fault.
        (trap, _, Popa | Popad) if !trap.follows_instruction() => expected.state.cpu.gpr = start.cpu.gpr,
        _ => {}
    }
}

/// An access that starts on no page and runs off the end of the addresses has two faults to choose from. That end is
/// 4 GB into a segment, or the last canonical address.
pub fn allow_wrapping(State { cpu, .. }: &State, expected: &mut Outcome, actual: &Outcome) {
    if let (Trap::Protection, Trap::Page(address, _)) = (expected.trap, actual.trap) {
        let near = |end| cpu.width.sign_extend(address.wrapping_sub(end)).unsigned_abs() <= XSAVE_SIZE as u64;
        if cpu.width.pick([0, cpu.fs_base, cpu.gs_base].into_iter().any(near), near(1 << 47)) {
            expected.trap = actual.trap;
        }
    }
}
