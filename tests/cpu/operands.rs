//! The state that a case starts from: random, and then steered so that the instruction does something of interest.

use fastrand::Rng;
use iced_x86::{CpuidFeature, Instruction, MemorySize, Mnemonic, OpKind, Register};
use premain::cpu::float::Exceptions;
use premain::cpu::fpu_image::{self, MXCSR_MASK, component};
use premain::cpu::reg::{RAX, RBP, RCX, RDI, RDX, RSI, RSP};
use premain::cpu::{Cpu, DEFAULT_MXCSR, flag, segment};
use premain::memory::Width;

use crate::encode::Encoded;
use crate::state::{CODE, DATA, PAGE, State};
use crate::values::{Pools, extended, fill, integer, one_in, pick};

const DATA_SELECTOR: u16 = 0x2b;

/// An address in the data page, or just outside it at either end.
pub fn pointer(rng: &mut Rng) -> u64 {
    let address = match rng.u32(..16) {
        0 => DATA + PAGE as u64 - rng.u64(..40),
        1 => DATA + 8 - rng.u64(..40),
        _ => DATA + rng.u64(320..PAGE as u64 - 1024),
    };
    if one_in(rng, 4) { address } else { address & !63 }
}

fn is_x87(instruction: &Instruction) -> bool {
    use CpuidFeature::*;
    instruction.cpuid_features().iter().any(|feature| matches!(feature, FPU | FPU287 | FPU387))
}

pub fn random_cpu(rng: &mut Rng, pool: &[u8], width: Width) -> Cpu {
    let mut cpu = Cpu::new(width);
    for register in 0..width.pick(8, 16) {
        let size = pick(rng, &[1, 2, 4, 4, 8, 8]);
        let above = if rng.bool() { rng.u64(..).unbounded_shl(8 * size as u32) } else { 0 };
        cpu.set_gpr(register, integer(rng, size) ^ above);
        fill(rng, pool, &mut cpu.vectors[register], 0);
    }
    cpu.rflags |= rng.u64(..) & flag::ARITHMETIC;
    (cpu.selectors[segment::FS], cpu.selectors[segment::GS]) = (DATA_SELECTOR, DATA_SELECTOR);
    (cpu.fs_base, cpu.gs_base) = (0x40, 0x1_0000);
    cpu
}

/// Rounding, precision and masks at random, but mostly with every exception masked and none pending.
fn randomise_floating_point(rng: &mut Rng, pool: &[u8], instruction: &Instruction, cpu: &mut Cpu) {
    const EXCEPTIONS: u16 = 0x3f;
    const CONDITIONS_AND_TOP: u16 = 0x7f00;
    cpu.mxcsr = match rng.u32(..8) {
        0 => rng.u32(..) & MXCSR_MASK,
        1..3 => DEFAULT_MXCSR,
        // With the inexact flag already set, the interpreter uses the host's arithmetic.
        3..5 => DEFAULT_MXCSR | u32::from(Exceptions::INEXACT.bits()),
        _ => rng.u32(..) & MXCSR_MASK & !u32::from(EXCEPTIONS) | DEFAULT_MXCSR,
    };
    let masks = if one_in(rng, 8) { rng.u16(..) & EXCEPTIONS } else { EXCEPTIONS };
    let raised = if one_in(rng, 8) { rng.u16(..) & if one_in(rng, 4) { EXCEPTIONS } else { masks } } else { 0 };
    let x87 = &mut cpu.x87;
    x87.status = rng.u16(..) & CONDITIONS_AND_TOP | raised;
    x87.set_control(rng.u16(..4) << 10 | pick(rng, &[0, 2, 3, 3]) << 8 | masks);
    x87.tags = if one_in(rng, 8) { rng.u8(..) } else { !(u8::from(!one_in(rng, 4)) << x87.physical(7)) };
    for register in &mut x87.registers {
        let mut bytes = [0; 16];
        fill(rng, pool, &mut bytes[..10], 0);
        *register = if is_x87(instruction) { extended(rng) } else { u128::from_le_bytes(bytes) };
    }
}

/// Points a displacement that no register adds to at the data, and keeps a branch out of its own bytes.
pub fn aim(rng: &mut Rng, width: Width, encoded: Encoded) -> Encoded {
    let (instruction, offsets) = (encoded.instruction, encoded.offsets);
    if (instruction.ip()..instruction.next_ip()).contains(&instruction.near_branch_target()) {
        return encoded.patched(width, offsets.immediate_offset(), offsets.immediate_size(), 0);
    }
    // premain does not switch a guest to the other width, so that selector is never left in place.
    let is_far = matches!(instruction.op0_kind(), OpKind::FarBranch16 | OpKind::FarBranch32);
    if is_far && instruction.far_branch_selector() | 3 == Cpu::new(Width::Bits64).selectors[segment::CS] {
        return encoded.patched(width, offsets.immediate_offset2(), 2, DATA_SELECTOR.into());
    }
    if instruction.op0_kind() == OpKind::FarBranch32 && rng.bool() {
        let selector = Cpu::new(width).selectors[segment::CS];
        return encoded.patched(width, offsets.immediate_offset(), 6, u64::from(selector) << 32 | CODE);
    }
    if offsets.displacement_size() < 4 || instruction.memory_base().is_gpr() {
        return encoded;
    }
    let origin = if instruction.is_ip_rel_memory_operand() { instruction.next_ip() } else { 0 };
    let displacement = pointer(rng).wrapping_sub(origin);
    encoded.patched(width, offsets.displacement_offset(), offsets.displacement_size(), displacement)
}

fn number(register: Register) -> usize {
    register.full_register().number()
}

fn segment_base(cpu: &Cpu, segment: Register) -> u64 {
    match segment {
        Register::FS => cpu.fs_base,
        Register::GS => cpu.gs_base,
        _ => 0,
    }
}

pub fn register_value(cpu: &Cpu, register: Register) -> u64 {
    let shift = if (Register::AH..=Register::BH).contains(&register) { 8 } else { 0 };
    cpu.gpr[number(register)] >> shift & u64::MAX >> (64 - 8 * register.size())
}

/// The address of the explicit memory operand, without a vector index.
pub fn operand_address(cpu: &Cpu, instruction: &Instruction) -> Option<u64> {
    let operand = instruction.op_kinds().position(|kind| kind == OpKind::Memory)?;
    let value = |register: Register, _, _| {
        Some(if register.is_gpr() { register_value(cpu, register) } else { segment_base(cpu, register) })
    };
    instruction.virtual_address(operand as u32, 0, value).map(|address| cpu.width.truncate(address))
}

/// Sets the registers that form addresses so that they lead to the data.
fn aim_registers(rng: &mut Rng, instruction: &Instruction, cpu: &mut Cpu) {
    let (base, index) = (instruction.memory_base(), instruction.memory_index());
    let in_segment = segment_base(cpu, instruction.memory_segment());
    if instruction.is_stack_instruction() {
        cpu.gpr[RSP] = pointer(rng);
        cpu.gpr[RBP] = pointer(rng);
    }
    if instruction.is_string_instruction() {
        cpu.gpr[RCX] = pick(rng, &[0, 1, 2, 3, 7, 40, 300, 5000]);
        cpu.gpr[RDI] = pointer(rng);
        let source = if rng.bool() { pointer(rng) } else { cpu.gpr[RDI] + rng.u64(..20) - 10 };
        cpu.gpr[RSI] = source - in_segment;
    } else if matches!(instruction.op0_kind(), OpKind::MemorySegEDI | OpKind::MemorySegRDI) {
        cpu.gpr[RDI] = pointer(rng) - in_segment;
    }
    if index.is_gpr() && (!base.is_gpr() || rng.bool()) {
        cpu.gpr[number(index)] = rng.u64(..4) * 16;
    } else if index.is_vector_register() {
        let size = if instruction.is_vsib64() { 8 } else { 4 };
        for lane in cpu.vectors[index.number()].chunks_mut(size) {
            let value = if one_in(rng, 40) { rng.i64(..) } else { rng.i64(-30..30) };
            lane.copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }
    if let Some(address) = operand_address(cpu, instruction).filter(|_| base.is_gpr()) {
        let weight = if base == index { 1 + i64::from(instruction.memory_index_scale()) } else { 1 };
        let correction = pointer(rng).wrapping_sub(address) as i64 / weight;
        cpu.set_gpr(number(base), cpu.gpr[number(base)].wrapping_add_signed(correction));
    }
}

impl State {
    /// Writes those of the bytes that fall in the data page.
    pub fn poke(&mut self, address: u64, bytes: &[u8]) {
        for (offset, &byte) in (0..).zip(bytes) {
            if let Some(slot) = self.data.get_mut(address.wrapping_add(offset).wrapping_sub(DATA) as usize) {
                *slot = byte;
            }
        }
    }

    fn set_operand(&mut self, instruction: &Instruction, operand: u32, value: u64) {
        let register = instruction.op_register(operand);
        if register.is_gpr() {
            self.cpu.set_gpr(number(register), value);
        } else if let Some(address) = operand_address(&self.cpu, instruction) {
            self.poke(address, &value.to_le_bytes()[..instruction.memory_size().size().min(8)]);
        }
    }

    /// Puts values on the stack, the first on top.
    fn set_stack(&mut self, size: usize, values: &[u64]) {
        for (depth, value) in values.iter().enumerate() {
            self.poke(self.cpu.gpr[RSP].wrapping_add((depth * size) as u64), &value.to_le_bytes()[..size]);
        }
    }
}

/// Selectors that mean the same under every kernel. The null one is left out: vendors differ on its base.
fn selector(rng: &mut Rng) -> u64 {
    pick(rng, &[0x2b, 0x2b, 0x2b, 0x28, 0x23, 0x33, 0x10, 0x18, 0x2f, 0x1233])
}

/// Gives operands the values that chance would not.
fn steer(rng: &mut Rng, pool: &[u8], instruction: &Instruction, state: &mut State) {
    use Mnemonic::*;
    let (width, address) = (state.cpu.width, operand_address(&state.cpu, instruction).unwrap_or(0));
    let (operand_size, memory_size) = (instruction.op_code().operand_size() as usize / 8, instruction.memory_size());
    let (code_selector, landing) = (state.cpu.selectors[segment::CS].into(), CODE + rng.u64(..16));
    let loads_segment = instruction.op0_register().is_segment_register();
    match instruction.mnemonic() {
        Div | Idiv if rng.bool() => {
            let high = pick(rng, &[0, u64::MAX]);
            state.cpu.set_gpr(RDX, high);
            state.cpu.gpr[RAX] = state.cpu.gpr[RAX] & !0xff00 | high & 0xff00;
        }
        Bt | Bts | Btr | Btc if instruction.op1_kind() == OpKind::Register && !one_in(rng, 8) => {
            state.set_operand(instruction, 1, rng.i64(-2000..2000) as u64);
        }
        Cmp | Sub | Sbb | Cmpxchg if one_in(rng, 3) => state.set_operand(instruction, 0, state.cpu.gpr[RAX]),
        Cmpxchg8b | Cmpxchg16b if rng.bool() => {
            let half = memory_size.size() / 2;
            state.poke(address, &[RAX, RDX].map(|at| state.cpu.gpr[at].to_le_bytes()[..half].to_vec()).concat());
        }
        Loop | Loope | Loopne | Jcxz | Jecxz | Jrcxz => {
            state.cpu.set_gpr(RCX, rng.u64(..3) | rng.u64(..2) << pick(rng, &[16, 32]));
        }
        Pcmpestri | Pcmpestrm | Vpcmpestri | Vpcmpestrm | Pcmpestri64 | Pcmpestrm64 | Vpcmpestri64 | Vpcmpestrm64 => {
            for register in [RAX, RDX] {
                if !one_in(rng, 4) {
                    state.cpu.set_gpr(register, rng.i64(-18..19) as u64);
                }
            }
        }
        Mov if loads_segment => state.set_operand(instruction, 1, selector(rng)),
        Pop if loads_segment => state.set_stack(2, &[selector(rng)]),
        Lar | Lsl => state.set_operand(instruction, 1, selector(rng)),
        Verr | Verw => state.set_operand(instruction, 0, selector(rng)),
        Lds | Les | Lfs | Lgs | Lss => {
            state.poke(address.wrapping_add(memory_size.size() as u64 - 2), &selector(rng).to_le_bytes()[..2]);
        }
        Jmp | Call if instruction.is_jmp_far_indirect() || instruction.is_call_far_indirect() => {
            let selector: u64 = pick(rng, &[code_selector, code_selector, DATA_SELECTOR.into()]);
            state.poke(address, &[&landing.to_le_bytes()[..memory_size.size() - 2], &selector.to_le_bytes()].concat());
        }
        Jmp | Call if rng.bool() => state.set_operand(instruction, 0, landing),
        Ret if rng.bool() => state.set_stack(width.bytes() as usize, &[landing]),
        Retf | Iret | Iretd | Iretq => {
            let (flags, stack) = (rng.u64(..) & flag::ARITHMETIC, DATA_SELECTOR.into());
            let selector = pick(rng, &[code_selector, code_selector, stack]);
            state.set_stack(operand_size, &[landing, selector, flags, pointer(rng), stack]);
        }
        // Bit 17 is reserved only on Intel's processors.
        Ldmxcsr | Vldmxcsr => state.set_operand(instruction, 0, rng.u64(..1 << 16) | u64::from(one_in(rng, 8)) << 20),
        Fxrstor | Fxrstor64 | Xrstor | Xrstor64 => {
            let mut saved = random_cpu(rng, pool, width);
            randomise_floating_point(rng, pool, instruction, &mut saved);
            saved.mxcsr |= u32::from(one_in(rng, 16)) << 20;
            let mut image = fpu_image::xsave(&saved);
            image[fpu_image::layout::PRESENT.start] = rng.u8(..8);
            state.poke(address, &image);
        }
        _ => {}
    }
    // The host has more state components than the model.
    if matches!(instruction.mnemonic(), Xsave | Xsave64 | Xrstor | Xrstor64) {
        (state.cpu.gpr[RAX], state.cpu.gpr[RDX]) = (rng.u64(..) & component::ALL, 0);
    }
}

pub fn random_state(rng: &mut Rng, pools: &Pools, width: Width, instruction: &Instruction) -> State {
    let operand = instruction.op_code().memory_size();
    let pool = pools.choose(rng, if operand == MemorySize::Unknown { MemorySize::UInt16 } else { operand });
    let mut cpu = random_cpu(rng, pool, width);
    cpu.rip = instruction.ip();
    cpu.rflags |= if one_in(rng, 4) { flag::DIRECTION } else { 0 } | if one_in(rng, 32) { flag::TRAP } else { 0 };
    randomise_floating_point(rng, pool, instruction, &mut cpu);
    if !one_in(rng, 16) {
        aim_registers(rng, instruction, &mut cpu);
    }
    let mut data = Box::new([0; PAGE]);
    fill(rng, pool, &mut *data, operand_address(&cpu, instruction).unwrap_or(0) as usize);
    let mut state = State { cpu, data };
    steer(rng, pool, instruction, &mut state);
    state
}
