//! Deciding how each instruction is translated. Whatever is not allowed here goes to the interpreter.

use iced_x86::{Code, CpuidFeature, Instruction, Mnemonic, OpKind, Register};

use crate::cpu::model;
use crate::memory::Width;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Interpret,
    Nop,
    /// Copied. Only a memory operand can make it fault.
    Integer,
    /// Copied, and may raise an exception of its own.
    Arithmetic,
    /// As `Arithmetic`, on the state that x87 and MMX share.
    X87,
    String,
    Push,
    Pop,
    Leave,
    Jump,
    Branch,
    /// `loop` and `jrcxz`, which have only short forms.
    CountBranch,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    SystemCall,
    HostCall,
}

impl Class {
    /// Whether the next instruction can follow in the same trace.
    pub fn continues(self) -> bool {
        use Class::*;
        !matches!(self, Interpret | Jump | IndirectJump | Return | SystemCall | HostCall)
    }

    pub fn ends_block(self) -> bool {
        !self.continues() || matches!(self, Self::Branch | Self::CountBranch | Self::Call | Self::IndirectCall)
    }
}

pub struct Classifier {
    width: Width,
    deterministic: bool,
    by_code: Box<[Option<Class>]>,
}

impl Classifier {
    pub fn new(width: Width, deterministic: bool) -> Self {
        Self { width, deterministic, by_code: vec![None; Code::values().len()].into() }
    }

    pub fn classify(&mut self, instruction: &Instruction) -> Class {
        let (width, deterministic) = (self.width, self.deterministic);
        let class = *self.by_code[instruction.code() as usize]
            .get_or_insert_with(|| by_code(instruction, width, deterministic));
        if class == Class::Nop || (0..instruction.op_count()).all(|operand| self.allows(instruction, operand)) {
            return class;
        }
        Class::Interpret
    }

    fn allows(&self, instruction: &Instruction, operand: u32) -> bool {
        use Mnemonic::{Bt, Btc, Btr, Bts};
        let overridden = matches!(instruction.segment_prefix(), Register::FS | Register::GS);
        match instruction.op_kind(operand) {
            OpKind::Register => {
                let register = instruction.op_register(operand);
                register.is_gpr() || register.is_xmm() || register.is_ymm() || register.is_st() || register.is_mm()
            }
            OpKind::Memory => {
                let size = match (instruction.memory_base(), instruction.memory_index()) {
                    (Register::None, Register::None) => instruction.memory_displ_size() as usize,
                    (Register::None, register) | (register, _) => register.size(),
                };
                // A bit offset in a register reaches far beyond the operand.
                let bit_string = matches!(instruction.mnemonic(), Bt | Btc | Btr | Bts)
                    && instruction.op1_kind() == OpKind::Register;
                let odd_gather = instruction.is_vsib() && (overridden || instruction.memory_base() == Register::None);
                size == self.width.bytes() as usize && !bit_string && !odd_gather
            }
            OpKind::MemorySegESI | OpKind::MemoryESEDI => !self.width.is_64() && !overridden,
            OpKind::MemorySegRSI | OpKind::MemoryESRDI => !overridden,
            OpKind::NearBranch32 => true,
            OpKind::NearBranch64 => instruction.near_branch64() >> super::frame::WINDOW_BITS == 0,
            _ => instruction.try_immediate(operand).is_ok(),
        }
    }
}

fn by_code(instruction: &Instruction, width: Width, deterministic: bool) -> Class {
    use Code::*;
    if matches!(instruction.code(), Endbr32 | Endbr64) || instruction.mnemonic() == Mnemonic::Nop {
        return Class::Nop;
    }
    match instruction.code() {
        Syscall if width.is_64() => Class::SystemCall,
        Push_r32 | Push_rm32 | Pushd_imm8 | Pushd_imm32 | Push_r64 | Push_rm64 | Pushq_imm8 | Pushq_imm32 => {
            Class::Push
        }
        Pop_r32 | Pop_r64 => Class::Pop,
        Leaved | Leaveq => Class::Leave,
        Jmp_rel8_32 | Jmp_rel32_32 | Jmp_rel8_64 | Jmp_rel32_64 => Class::Jump,
        Jecxz_rel8_32 | Jrcxz_rel8_64 | Loop_rel8_32_ECX | Loop_rel8_64_RCX => Class::CountBranch,
        Call_rel32_32 | Call_rel32_64 => Class::Call,
        Jmp_rm32 | Jmp_rm64 => Class::IndirectJump,
        Call_rm32 | Call_rm64 => Class::IndirectCall,
        Retnd | Retnd_imm16 | Retnq | Retnq_imm16 => Class::Return,
        _ if instruction.is_jcc_short_or_near() => Class::Branch,
        _ if !model::has(instruction) => Class::Interpret,
        _ => copied(instruction, deterministic),
    }
}

fn copied(instruction: &Instruction, deterministic: bool) -> Class {
    use Mnemonic::*;
    let features = instruction.cpuid_features();
    let has = |wanted: &[CpuidFeature]| features.iter().any(|feature| wanted.contains(feature));
    match instruction.mnemonic() {
        Insb | Insw | Insd | Outsb | Outsw | Outsd => Class::Interpret,
        _ if instruction.is_string_instruction() => Class::String,
        Adc | Add | And | Bsf | Bsr | Bswap | Bt | Btc | Btr | Bts | Cbw | Cdq | Cdqe | Clc | Cld | Cmc | Cmp
        | Cmpxchg | Cmpxchg8b | Cmpxchg16b | Cqo | Cwd | Cwde | Dec | Imul | Inc | Lahf | Lea | Mov | Movsx
        | Movsxd | Movzx | Mul | Neg | Not | Or | Pause | Rcl | Rcr | Rol | Ror | Sahf | Sal | Sar | Sbb | Shl
        | Shld | Shr | Shrd | Stc | Std | Sub | Test | Xadd | Xchg | Xor | Seta | Setae | Setb | Setbe | Sete
        | Setg | Setge | Setl | Setle | Setne | Setno | Setnp | Setns | Seto | Setp | Sets | Cmova | Cmovae | Cmovb
        | Cmovbe | Cmove | Cmovg | Cmovge | Cmovl | Cmovle | Cmovne | Cmovno | Cmovnp | Cmovns | Cmovo | Cmovp
        | Cmovs => Class::Integer,
        Div | Idiv => Class::Arithmetic,
        Wait | Emms => Class::X87,
        // Addresses that are not a plain operand, or images that would show the host's addresses and features.
        _ if instruction.is_vsib64() => Class::Interpret,
        Maskmovq | Maskmovdqu | Vmaskmovdqu | Fldenv | Fstenv | Fnstenv | Fsave | Fnsave | Frstor => Class::Interpret,
        // Results that differ between processors.
        Fsin | Fcos | Fsincos | Fptan | Fpatan | F2xm1 | Fyl2x | Fyl2xp1 | Fprem | Fprem1 | Rcpps | Rcpss | Rsqrtps
        | Rsqrtss | Vrcpps | Vrcpss | Vrsqrtps | Vrsqrtss
            if deterministic =>
        {
            Class::Interpret
        }
        _ if !features.iter().all(|&feature| host_runs(feature)) => Class::Interpret,
        _ if has(&[CpuidFeature::FPU, CpuidFeature::FPU287, CpuidFeature::FPU387]) || uses_mmx(instruction) => {
            Class::X87
        }
        _ => Class::Arithmetic,
    }
}

/// The answer stands for every instruction of this code, and the conversions' only MMX operand may be in memory.
fn uses_mmx(instruction: &Instruction) -> bool {
    let converts = matches!(instruction.mnemonic(), Mnemonic::Cvtpi2ps | Mnemonic::Cvtpi2pd);
    converts || (0..instruction.op_count()).any(|operand| instruction.op_register(operand).is_mm())
}

/// The extensions whose instructions only compute, where the host has them.
fn host_runs(feature: CpuidFeature) -> bool {
    use CpuidFeature::*;
    match feature {
        FPU | FPU287 | FPU387 | CMOV | MMX | SSE | SSE2 | SSE3 | SSSE3 | SSE4_1 | SSE4_2 | POPCNT => true,
        AVX | AVX2 | BMI1 | BMI2 | LZCNT | PREFETCHW => true,
        FMA => is_x86_feature_detected!("fma"),
        F16C => is_x86_feature_detected!("f16c"),
        MOVBE => is_x86_feature_detected!("movbe"),
        ADX => is_x86_feature_detected!("adx"),
        AES => is_x86_feature_detected!("aes"),
        PCLMULQDQ => is_x86_feature_detected!("pclmulqdq"),
        SHA => is_x86_feature_detected!("sha"),
        _ => false,
    }
}

/// The translator's own code needs AVX2 and BMI2; every such processor has what `host_runs` takes for granted.
pub fn host_is_supported() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("lzcnt")
}
