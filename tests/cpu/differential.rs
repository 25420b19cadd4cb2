//! Every advertised encoding, one instruction at a time: the host's processor against each engine.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use iced_x86::{Code, Instruction};
use premain::memory::Width;

use crate::compare::{allow_variation, differences, lanes};
use crate::coverage::{advertised, exemption};
use crate::encode::Encoded;
use crate::guest::Guest;
use crate::native::{Native, host_has};
use crate::operands::{aim, operand_address, random_state, register_value};
use crate::state::{CODE, DATA, State, code_page};
use crate::values::Pools;

const DEFAULT_CASES: u64 = 100_000;
/// Loading code costs more than running it.
const STATES_PER_ENCODING: u64 = 4;
/// Leaves room for branches to land on either side.
const OFFSET: usize = 0x800;

pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("a number"))
}

fn selected(width: Width) -> Vec<Code> {
    let only = std::env::var("PREMAIN_CPU_ONLY").unwrap_or_default();
    let wanted = |code: &Code| only.split(',').any(|prefix| format!("{code:?}").starts_with(prefix));
    let (codes, lacking): (Vec<_>, Vec<_>) = advertised(width)
        .filter(|&code| exemption(code).is_none())
        .filter(wanted)
        .partition(|code| code.cpuid_features().iter().all(|&feature| host_has(feature)));
    if !lacking.is_empty() {
        eprintln!("not compared, since the host lacks them: {lacking:?}");
    }
    codes
}

/// The values that the instruction works on.
fn inputs(instruction: &Instruction, State { cpu, data }: &State) -> String {
    let x87 = &cpu.x87;
    let mut text = format!("flags={:x} mxcsr={:x} cw={:x} sw={:x}", cpu.rflags, cpu.mxcsr, x87.control, x87.status);
    let stack = |depth| x87.registers[x87.physical(depth)];
    write!(text, " tags={:x} st0={:x} st1={:x}", x87.tags, stack(0), stack(1)).unwrap();
    for register in (0..instruction.op_count()).map(|operand| instruction.op_register(operand)) {
        let value = match register.number() {
            _ if register.is_gpr() => format!("{:x}", register_value(cpu, register)),
            index if register.is_vector_register() => format!("{:x?}", lanes(&cpu.vectors[index])),
            index if register.is_mm() => format!("{:x}", x87.registers[index]),
            index if register.is_st() => format!("{:x}", stack(index)),
            _ => continue,
        };
        write!(text, " {register:?}={value}").unwrap();
    }
    if let Some(address) = operand_address(cpu, instruction) {
        let bytes =
            data.iter().skip(address.wrapping_sub(DATA) as usize).take(instruction.memory_size().size().min(32));
        write!(text, " [{address:x}]={:x?}", bytes.collect::<Vec<_>>()).unwrap();
    }
    text
}

fn engines_match_the_host(width: Width) {
    let rng = &mut Rng::with_seed(setting("PREMAIN_CPU_SEED").unwrap_or(0));
    let (codes, mut native, mut guests) = (selected(width), Native::start(), Guest::all(width));
    let per_round = codes.len() as u64 * STATES_PER_ENCODING;
    let rounds = (setting("PREMAIN_CPU_CASES").unwrap_or(DEFAULT_CASES) / 2).div_ceil(per_round.max(1));
    // For each engine and mnemonic: how many cases differ, and the first of them.
    let mut mismatches = BTreeMap::<_, (u64, String)>::new();
    let mut pools = Pools::new(rng);
    for round in 1..=rounds {
        for &code in &codes {
            let encoded = Encoded::random(rng, code, width, CODE + OFFSET as u64);
            let Encoded { bytes, instruction, .. } = aim(rng, width, encoded);
            let page = code_page(OFFSET, &bytes);
            guests.iter().for_each(|guest| guest.load(&page));
            for _ in 0..STATES_PER_ENCODING {
                let start = random_state(rng, &pools, width, &instruction);
                let reference = native.run(&page, &start);
                for guest in &mut guests {
                    let (actual, mut expected) = (guest.run(&start), reference.clone());
                    allow_variation(&instruction, &start, &mut expected, &actual);
                    let report = differences(&start, &expected, &actual);
                    if !report.is_empty() {
                        let (inputs, trap) = (inputs(&instruction, &start), expected.trap);
                        let example = format!("{instruction} {bytes:02x?} -> {trap:x?}\n  {inputs}\n{report}");
                        mismatches.entry((guest.name, code.mnemonic())).or_insert((0, example)).0 += 1;
                    }
                }
            }
        }
        if round * per_round % 100_000 < per_round {
            pools = Pools::new(rng);
        }
    }
    for ((engine, _), (count, example)) in &mismatches {
        println!("{engine}, {width:?}, {count} like: {example}");
    }
    let wrong: u64 = mismatches.values().map(|(count, _)| count).sum();
    println!("{width:?}: {} encodings, {} cases, {wrong} mismatches", codes.len(), rounds * per_round);
    assert_eq!(wrong, 0);
}

#[test]
fn engines_match_the_host_in_32_bit_mode() {
    engines_match_the_host(Width::Bits32);
}

#[test]
fn engines_match_the_host_in_64_bit_mode() {
    engines_match_the_host(Width::Bits64);
}
