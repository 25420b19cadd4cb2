//! Working out the facts of a form from an example of it.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use crate::allow_list::{self, is_bit_test, is_conditional_move};
use crate::form::{Access, Class, Field, Form, Outcome, Role, need};
use crate::sample::{Decoded, Sample};

const X87_OPCODES: std::ops::RangeInclusive<u8> = 0xd8..=0xdf;

/// A form stands for every value in the low bits of ModRM, which some opcodes use to select an instruction.
pub fn form(sample: Sample) -> Form {
    // The gaps among x87's opcodes are as old as it is. Any other gap may be an instruction to a newer processor.
    let skips_gaps = sample.space.map == 0 && X87_OPCODES.contains(&sample.opcode);
    let mut variants = sample.variants().filter(|variant| !skips_gaps || variant.decode(64).is_some());
    let Some(mut form) = variants.next().and_then(describe) else { return Form::default() };
    for variant in variants {
        let decoded = variant.decode(64).map(|decoded| decoded.instruction);
        match decoded.filter(|instruction| allow_list::class(instruction) == form.class) {
            Some(instruction) => form.needs |= allow_list::needs(&instruction),
            None => return Form::default(),
        }
    }
    form
}

fn describe(sample: Sample) -> Option<Form> {
    let decoded = sample.decode(64)?;
    let Decoded { instruction, offsets, rest } = &decoded;
    let class = Some(allow_list::class(instruction)).filter(|&class| class != Class::Interpret)?;
    // A fourth register takes the place of an immediate.
    let immediate = if sample.space.map == 3 { 1 } else { offsets.immediate_size() };
    let mut form = Form {
        class,
        needs: allow_list::needs(instruction) | if same_in_32_bit(sample, &decoded) { 0 } else { need::LONG_MODE },
        modrm: *rest > immediate,
        immediate: immediate as u8,
        ..Form::default()
    };
    if class != Class::Nop {
        describe_operands(&mut form, sample, instruction);
    }
    Some(form)
}

fn same_in_32_bit(sample: Sample, long: &Decoded) -> bool {
    let class = allow_list::class(&long.instruction);
    let copied = matches!(class, Class::Integer | Class::Arithmetic | Class::X87);
    sample.decode(32).is_some_and(|Decoded { instruction, rest, .. }| {
        let same_code = instruction.code() == long.instruction.code();
        allow_list::class(&instruction) == class && rest == long.rest && (same_code || !copied)
    })
}

fn describe_operands(form: &mut Form, sample: Sample, instruction: &Instruction) {
    use Mnemonic::*;
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(instruction);
    let writes =
        |access| !matches!(access, OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess);
    // With a source of zero, these leave their destination as it was.
    let keeps = matches!(instruction.mnemonic(), Bsf | Bsr);
    for operand in (0..instruction.op_count()).rev() {
        let (register, access) = (instruction.op_register(operand), info.op_access(operand));
        let Some(field) = field_of(register, sample, form.modrm) else { continue };
        let read = access != OpAccess::Write || register.size() < 4 || keeps;
        let facts = [(Role::READ, read), (Role::WRITTEN, writes(access)), (Role::BYTE, register.size() == 1)];
        form.roles[field as usize] =
            Role(facts.iter().fold(Role::GENERAL, |all, &(bit, holds)| all | (bit * u64::from(holds))));
    }
    let written = info.used_registers().iter().filter(|used| used.register().is_gpr() && writes(used.access()));
    let implied = written.map(|used| used.register().full_register().number()).filter(|&number| number < 8);
    form.also_writes = implied.fold(0, |mask, number| mask | 1 << number);
    form.stores = info.used_memory().iter().any(|memory| writes(memory.access()));
    form.access = match instruction.mnemonic() {
        Lea => Access::Computed,
        Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchw | Prefetch => Access::Prefetch,
        Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq => Access::Masked,
        _ if is_bit_test(instruction) && instruction.op1_kind() == OpKind::Register => Access::BitString,
        _ if instruction.is_vsib() => Access::Gather,
        _ => Access::Certain,
    };
    let result = instruction.op0_register();
    if (result.is_gpr32() || result.is_gpr64()) && writes(info.op0_access()) || instruction.mnemonic() == Cdqe {
        form.destination = field_of(result, sample, form.modrm).unwrap_or(Field::Accumulator);
        form.outcome = outcome(instruction, result.is_gpr64());
    }
    form.replaces_flags = matches!(instruction.mnemonic(), Add | And | Cmp | Or | Sub | Test | Xor);
    // A write to a 32-bit register clears its upper half, and an exchange with memory is slow.
    let rm = form.roles[Field::Rm as usize];
    let alike =
        !is_bit_test(instruction) && instruction.mnemonic() != Xchg && (!rm.is(Role::WRITTEN) || sample.space.wide);
    form.takes_memory = form.class == Class::Integer && form.modrm && rm.is(Role::GENERAL) && alike;
}

/// The field that named a general register, unless the instruction implies it.
fn field_of(register: Register, sample: Sample, modrm: bool) -> Option<Field> {
    let number = register.is_gpr().then(|| register.full_register().number() as u8)?.checked_sub(8)?;
    if !modrm {
        return Some(Field::Rm);
    }
    [Field::Reg, Field::Rm, Field::Vvvv].into_iter().find(|&field| sample.register(field) == number)
}

fn outcome(instruction: &Instruction, wide: bool) -> Outcome {
    use Mnemonic::*;
    const WORD: Outcome = Outcome::Bits(32);
    let constant = instruction.op_count() == 2 && instruction.try_immediate(1).is_ok();
    let register = instruction.op1_kind() == OpKind::Register;
    match (instruction.mnemonic(), wide) {
        (Movzx, _) => Outcome::Bits(16),
        (Tzcnt | Lzcnt | Popcnt, _) => Outcome::Bits(6),
        (Movsx | Movsxd | Cdqe, _) => WORD,
        (And, _) if constant => Outcome::Mask,
        (Mov, _) if constant => Outcome::Constant,
        // Only those that certainly clear the upper half, whatever their operands are.
        (
            Mov | Lea | Add | Sub | Adc | Sbb | And | Or | Xor | Inc | Dec | Neg | Not | Bswap | Imul | Shlx | Shrx
            | Sarx | Rorx | Bzhi | Andn | Movd | Vmovd | Pmovmskb | Vpmovmskb,
            false,
        ) => WORD,
        (_, false) if is_conditional_move(instruction) => WORD,
        (Shl | Shr | Sar, false) if constant => Outcome::ShiftedWord,
        (_, false) => Outcome::Unknown,
        (Mov, _) if register => Outcome::Copied,
        (Lea, _) => Outcome::Address,
        (Inc | Dec, _) => Outcome::Stepped,
        (Add | Sub, _) if constant => Outcome::Offset,
        (Add, _) if register => Outcome::Sum,
        (Sub, _) if register => Outcome::Difference,
        (Shl, _) if constant => Outcome::ShiftedLeft,
        (Shr, _) if constant => Outcome::ShiftedRight,
        _ => Outcome::Unknown,
    }
}
