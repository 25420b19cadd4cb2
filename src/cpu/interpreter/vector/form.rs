//! The operands of a vector instruction in one shape, whatever its encoding.
//!
//! MMX, SSE and AVX spell the same operation with two or three operands and three register sizes. Here each becomes
//! `destination = f(first, second)`, so that one handler serves them all. An operation with one source uses `second`.

use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind, Register};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Vector(u8),
    Mmx(u8),
    General32(u8),
    General64(u8),
    Memory,
}

/// What a write does to the upper half of a YMM register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Upper {
    Kept,
    Zeroed,
    Written,
}

#[derive(Clone, Copy)]
pub struct Form {
    pub(super) destination: Place,
    pub(super) first: Place,
    pub(super) second: Place,
    pub(super) upper: Upper,
    /// The widest operand, in bytes.
    pub(super) size: u8,
    pub(super) memory_size: u8,
    /// The bits of the address that must be zero.
    pub(super) alignment_mask: u8,
    pub(super) uses_mmx: bool,
}

impl Form {
    /// The form of an instruction without a vector operand.
    const NONE: Self = Self {
        destination: Place::Memory,
        first: Place::Memory,
        second: Place::Memory,
        upper: Upper::Kept,
        size: 0,
        memory_size: 0,
        alignment_mask: 0,
        uses_mmx: false,
    };

    pub fn of(instruction: &Instruction) -> Self {
        if !has_vector_operand(instruction) {
            return Self::NONE;
        }
        let is_place = |&operand: &u32| instruction.op_kind(operand) != OpKind::Immediate8;
        let count = (0..instruction.op_count().min(3)).filter(is_place).count() as u32;
        let (destination, second) = (place(instruction, 0), place(instruction, count - 1));

        let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        let memory_size = if has_memory { instruction.memory_size().size() } else { 0 };
        Self {
            destination,
            first: match destination {
                _ if count == 3 => place(instruction, 1),
                Place::Vector(_) | Place::Mmx(_) => destination,
                _ => second,
            },
            second,
            upper: match instruction.encoding() {
                EncodingKind::Legacy => Upper::Kept,
                _ if instruction.op0_register().is_ymm() => Upper::Written,
                _ => Upper::Zeroed,
            },
            size: registers(instruction).map(Register::size).fold(memory_size, usize::max) as u8,
            memory_size: memory_size as u8,
            alignment_mask: if has_memory && needs_alignment(instruction) { memory_size as u8 - 1 } else { 0 },
            uses_mmx: registers(instruction).any(Register::is_mm),
        }
    }

    /// How many lanes of this type the widest operand has.
    #[inline(always)]
    pub(super) fn lanes<T>(&self) -> usize {
        usize::from(self.size).min(32) / size_of::<T>()
    }
}

/// Whether an operand is a vector register, or could have been one had it not been in memory.
pub(super) fn has_vector_operand(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let to_integer = matches!(
        instruction.mnemonic(),
        Cvtss2si | Cvtsd2si | Cvttss2si | Cvttsd2si | Vcvtss2si | Vcvtsd2si | Vcvttss2si | Vcvttsd2si
    );
    to_integer || registers(instruction).any(|register| register.is_vector_register() || register.is_mm())
}

fn registers(instruction: &Instruction) -> impl Iterator<Item = Register> {
    (0..instruction.op_count()).map(|operand| instruction.op_register(operand))
}

fn place(instruction: &Instruction, operand: u32) -> Place {
    let register = instruction.op_register(operand);
    let number = register.number() as u8;
    match register {
        Register::None => Place::Memory,
        _ if register.is_mm() => Place::Mmx(number),
        _ if register.is_gpr32() => Place::General32(number),
        _ if register.is_gpr64() => Place::General64(number),
        _ => Place::Vector(number),
    }
}

/// SSE wants a whole vector aligned unless it says otherwise; AVX only where it says so.
fn needs_alignment(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Vmovaps | Vmovapd | Vmovdqa | Vmovntps | Vmovntpd | Vmovntdq | Vmovntdqa => true,
        Movups | Movupd | Movdqu | Lddqu => false,
        Pcmpistri | Pcmpistrm | Pcmpestri | Pcmpestri64 | Pcmpestrm | Pcmpestrm64 => false,
        _ => instruction.encoding() == EncodingKind::Legacy && instruction.memory_size().size() == 16,
    }
}
