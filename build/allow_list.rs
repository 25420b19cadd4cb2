//! Deciding how each instruction is translated. Whatever is not allowed here goes to the interpreter.

use iced_x86::{Code, CpuidFeature, Instruction, Mnemonic, OpKind};

use crate::form::{Class, need};
use crate::model;

pub fn class(instruction: &Instruction) -> Class {
    use Code::*;
    let hint = matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Reservednop);
    if hint || matches!(instruction.code(), Endbr32 | Endbr64 | Rdsspd_r32 | Rdsspq_r64) {
        return Class::Nop;
    }
    if !(0..instruction.op_count()).all(|operand| allows(instruction, operand)) {
        return Class::Interpret;
    }
    match instruction.code() {
        Syscall if instruction.code_size() == iced_x86::CodeSize::Code64 => Class::SystemCall,
        Push_r32 | Push_rm32 | Pushd_imm8 | Pushd_imm32 | Push_r64 | Push_rm64 | Pushq_imm8 | Pushq_imm32 => {
            Class::Push
        }
        Pop_r32 | Pop_rm32 | Pop_r64 | Pop_rm64 => Class::Pop,
        Leaved | Leaveq => Class::Leave,
        Jmp_rel8_32 | Jmp_rel32_32 | Jmp_rel8_64 | Jmp_rel32_64 => Class::Jump,
        Jecxz_rel8_32 | Jrcxz_rel8_64 | Loop_rel8_32_ECX | Loop_rel8_64_RCX => Class::CountBranch,
        Call_rel32_32 | Call_rel32_64 => Class::Call,
        Jmp_rm32 | Jmp_rm64 => Class::IndirectJump,
        Call_rm32 | Call_rm64 => Class::IndirectCall,
        Retnd | Retnd_imm16 | Retnq | Retnq_imm16 => Class::Return,
        _ if instruction.is_jcc_short_or_near() => Class::Branch,
        _ if !model::has(instruction) => Class::Interpret,
        _ => copied(instruction),
    }
}

fn allows(instruction: &Instruction, operand: u32) -> bool {
    use OpKind::*;
    match instruction.op_kind(operand) {
        Register => {
            let register = instruction.op_register(operand);
            register.is_gpr() || register.is_xmm() || register.is_ymm() || register.is_st() || register.is_mm()
        }
        Memory | MemorySegESI | MemoryESEDI | MemorySegRSI | MemoryESRDI | NearBranch32 | NearBranch64 => true,
        _ => instruction.try_immediate(operand).is_ok(),
    }
}

pub fn is_bit_test(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Bt | Mnemonic::Btc | Mnemonic::Btr | Mnemonic::Bts)
}

fn copied(instruction: &Instruction) -> Class {
    use Mnemonic::*;
    let features = instruction.cpuid_features();
    let has = |wanted: &[CpuidFeature]| features.iter().any(|feature| wanted.contains(feature));
    match instruction.mnemonic() {
        Insb | Insw | Insd | Outsb | Outsw | Outsd => Class::Interpret,
        _ if instruction.is_string_instruction() => Class::Strings,
        // A prefix that does nothing today could mean something else to a newer processor.
        _ if instruction.has_rep_prefix() || instruction.has_repne_prefix() => Class::Interpret,
        Adc | Add | And | Bsf | Bsr | Bswap | Bt | Btc | Btr | Bts | Cbw | Cdq | Cdqe | Clc | Cld | Cmc | Cmp
        | Cmpxchg | Cmpxchg8b | Cmpxchg16b | Cqo | Cwd | Cwde | Dec | Imul | Inc | Lahf | Lea | Mov | Movsx
        | Movsxd | Movzx | Mul | Neg | Not | Or | Pause | Rcl | Rcr | Rol | Ror | Sahf | Sal | Sar | Sbb | Shl
        | Shld | Shr | Shrd | Stc | Std | Sub | Test | Xadd | Xchg | Xor | Seta | Setae | Setb | Setbe | Sete
        | Setg | Setge | Setl | Setle | Setne | Setno | Setnp | Setns | Seto | Setp | Sets => Class::Integer,
        _ if is_conditional_move(instruction) => Class::Integer,
        Div | Idiv => Class::Arithmetic,
        Wait | Emms => Class::X87,
        // Addresses that are not a plain operand, or images that would show the host's addresses and features.
        _ if instruction.is_vsib64() => Class::Interpret,
        Maskmovq | Maskmovdqu | Vmaskmovdqu | Fldenv | Fstenv | Fnstenv | Fsave | Fnsave | Frstor => Class::Interpret,
        _ if features.iter().any(|&feature| host_needs(feature).is_none()) => Class::Interpret,
        _ if has(&[CpuidFeature::FPU, CpuidFeature::FPU287, CpuidFeature::FPU387]) || uses_mmx(instruction) => {
            Class::X87
        }
        _ => Class::Arithmetic,
    }
}

pub fn is_conditional_move(instruction: &Instruction) -> bool {
    instruction.cpuid_features() == [CpuidFeature::CMOV]
}

/// The conversions' only MMX operand may be in memory.
fn uses_mmx(instruction: &Instruction) -> bool {
    let converts = matches!(instruction.mnemonic(), Mnemonic::Cvtpi2ps | Mnemonic::Cvtpi2pd);
    converts || (0..instruction.op_count()).any(|operand| instruction.op_register(operand).is_mm())
}

/// For the extensions whose instructions only compute: what the host needs besides x86-64-v3's integer and vector core.
fn host_needs(feature: CpuidFeature) -> Option<u16> {
    use CpuidFeature::*;
    Some(match feature {
        FPU | FPU287 | FPU387 | CMOV | MMX | SSE | SSE2 | SSE3 | SSSE3 | SSE4_1 | SSE4_2 | POPCNT => 0,
        AVX | AVX2 | BMI1 | BMI2 | LZCNT | PREFETCHW => 0,
        FMA => need::FMA,
        F16C => need::F16C,
        MOVBE => need::MOVBE,
        ADX => need::ADX,
        AES => need::AES,
        PCLMULQDQ => need::PCLMULQDQ,
        SHA => need::SHA,
        _ => return None,
    })
}

pub fn needs(instruction: &Instruction) -> u16 {
    use Mnemonic::*;
    let transcendental = matches!(
        instruction.mnemonic(),
        Fsin | Fcos | Fsincos | Fptan | Fpatan | F2xm1 | Fyl2x | Fyl2xp1 | Fprem | Fprem1
    );
    let estimate =
        matches!(instruction.mnemonic(), Rcpps | Rcpss | Rsqrtps | Rsqrtss | Vrcpps | Vrcpss | Vrsqrtps | Vrsqrtss);
    let features = instruction.cpuid_features().iter().filter_map(|&feature| host_needs(feature));
    features.fold(if transcendental || estimate { need::NO_DETERMINISM } else { 0 }, |all, one| all | one)
}
