//! Registers by name, in gdb's order.

use crate::cpu::{Cpu, flag, fpu_image, reg, segment};
use crate::memory::Width;

pub const FLAGS: [(&str, u64); 9] = [
    ("CF", flag::CARRY),
    ("PF", flag::PARITY),
    ("AF", flag::ADJUST),
    ("ZF", flag::ZERO),
    ("SF", flag::SIGN),
    ("TF", flag::TRAP),
    ("IF", flag::INTERRUPT),
    ("DF", flag::DIRECTION),
    ("OF", flag::OVERFLOW),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    General(usize),
    InstructionPointer,
    Flags,
    Selector(usize),
    FsBase,
    GsBase,
    /// By depth in the stack.
    X87(usize),
    X87Control,
    X87Status,
    X87Tags,
    /// A field that the processor model does not keep.
    Unmodelled,
    /// The low or high half of a YMM register.
    Vector {
        number: usize,
        high: bool,
    },
    Mxcsr,
}

#[derive(Clone, Debug)]
pub struct Register {
    pub name: String,
    pub bytes: usize,
    pub slot: Slot,
}

fn register(name: impl Into<String>, bytes: usize, slot: Slot) -> Register {
    Register { name: name.into(), bytes, slot }
}

/// The general registers, the instruction pointer and the flags.
pub fn general(width: Width) -> Vec<Register> {
    const NAMES: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
    let (prefix, bytes) = (width.pick("e", "r"), width.bytes() as usize);
    let order: &[usize] =
        width.pick(&[0, 1, 2, 3, 4, 5, 6, 7], &[0, 3, 1, 2, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15]);
    let name = |index: usize| NAMES.get(index).map_or(format!("r{index}"), |name| format!("{prefix}{name}"));
    let rest = [register(format!("{prefix}ip"), bytes, Slot::InstructionPointer), register("eflags", 4, Slot::Flags)];
    order.iter().map(|&index| register(name(index), bytes, Slot::General(index))).chain(rest).collect()
}

pub fn selectors() -> Vec<Register> {
    use segment::{CS, DS, ES, FS, GS, SS};
    let selectors = [("cs", CS), ("ss", SS), ("ds", DS), ("es", ES), ("fs", FS), ("gs", GS)];
    selectors.map(|(name, index)| register(name, 4, Slot::Selector(index))).into()
}

pub fn bases(width: Width) -> Vec<Register> {
    let bytes = width.bytes() as usize;
    vec![register("fs_base", bytes, Slot::FsBase), register("gs_base", bytes, Slot::GsBase)]
}

pub fn x87() -> Vec<Register> {
    let words = [("fctrl", Slot::X87Control), ("fstat", Slot::X87Status), ("ftag", Slot::X87Tags)];
    let last_instruction = ["fiseg", "fioff", "foseg", "fooff", "fop"].map(|name| (name, Slot::Unmodelled));
    let stack = (0..8).map(|depth| register(format!("st{depth}"), 10, Slot::X87(depth)));
    stack.chain(words.into_iter().chain(last_instruction).map(|(name, slot)| register(name, 4, slot))).collect()
}

pub fn sse(width: Width) -> Vec<Register> {
    let low = |number| register(format!("xmm{number}"), 16, Slot::Vector { number, high: false });
    (0..width.pick(8, 16)).map(low).chain([register("mxcsr", 4, Slot::Mxcsr)]).collect()
}

pub fn avx(width: Width) -> Vec<Register> {
    let high = |number| register(format!("ymm{number}h"), 16, Slot::Vector { number, high: true });
    (0..width.pick(8, 16)).map(high).collect()
}

pub fn all(width: Width) -> Vec<Register> {
    [general(width), selectors(), bases(width), x87(), sse(width), avx(width)].concat()
}

/// Also knows `pc`, `sp` and `fp`.
pub fn named(width: Width, name: &str) -> Option<Register> {
    let alias = match name {
        "pc" => Some(Slot::InstructionPointer),
        "sp" => Some(Slot::General(reg::RSP)),
        "fp" => Some(Slot::General(reg::RBP)),
        _ => None,
    };
    all(width).into_iter().find(|register| register.name == name || Some(register.slot) == alias)
}

impl Register {
    pub fn get(&self, cpu: &Cpu) -> u128 {
        match self.slot {
            Slot::General(index) => cpu.gpr[index].into(),
            Slot::InstructionPointer => cpu.rip.into(),
            Slot::Flags => cpu.rflags.into(),
            Slot::Selector(index) => cpu.selectors[index].into(),
            Slot::FsBase => cpu.fs_base.into(),
            Slot::GsBase => cpu.gs_base.into(),
            Slot::X87(depth) => cpu.x87.registers[cpu.x87.physical(depth)],
            Slot::X87Control => cpu.x87.control.into(),
            Slot::X87Status => cpu.x87.status.into(),
            Slot::X87Tags => fpu_image::full_tags(&cpu.x87).into(),
            Slot::Unmodelled => 0,
            Slot::Vector { number, high } => u128::from_le_bytes(cpu.vectors[number].as_chunks().0[usize::from(high)]),
            Slot::Mxcsr => cpu.mxcsr.into(),
        }
    }

    /// Selectors and reserved bits stay as they are.
    pub fn set(&self, cpu: &mut Cpu, value: u128) {
        let word = cpu.width.truncate(value as u64);
        match self.slot {
            Slot::General(index) => cpu.gpr[index] = word,
            Slot::InstructionPointer => cpu.rip = word,
            Slot::Flags => cpu.set_user_flags(word),
            Slot::Selector(_) | Slot::Unmodelled => {}
            Slot::FsBase => cpu.fs_base = word,
            Slot::GsBase => cpu.gs_base = word,
            Slot::X87(depth) => cpu.x87.registers[cpu.x87.physical(depth)] = value,
            Slot::X87Control => cpu.x87.set_control(value as u16),
            Slot::X87Status => cpu.x87.status = value as u16,
            Slot::X87Tags => cpu.x87.tags = fpu_image::abridged_tags(value as u16),
            Slot::Vector { number, high } => {
                cpu.vectors[number].as_chunks_mut().0[usize::from(high)] = value.to_le_bytes()
            }
            Slot::Mxcsr => cpu.mxcsr = value as u32 & fpu_image::MXCSR_MASK,
        }
    }
}

pub fn flag_names(rflags: u64) -> String {
    FLAGS.iter().filter(|(_, bit)| rflags & bit != 0).map(|&(name, _)| name).collect::<Vec<_>>().join(" ")
}
