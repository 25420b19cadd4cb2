//! An instruction as the interpreter keeps it: decoded once, with its operands worked out.

use iced_x86::{CodeSize, Instruction, OpKind, Register};

use super::Context;
use super::integer::stack_slot;
use super::size::Size;
use super::vector::Form;
use crate::cpu::{Fault, segment};

/// Carries out one instruction. It changes nothing if it faults, so it loads first and stores before it sets
/// registers or flags. Only instructions that end a block may use `cpu.rip`, which is then already past them.
pub type Handler = fn(&mut Context, &Op) -> Result<(), Fault>;

#[derive(Clone, Copy)]
pub struct Op {
    pub(super) handler: Handler,
    /// The immediate operand, extended as the instruction does, or a branch's target.
    pub immediate: u64,
    pub(super) address: Address,
    registers: [u8; 4],
    /// Of each operand that is an integer.
    pub(super) sizes: [Size; 4],
    /// Of each value that the instruction pushes or pops.
    pub(super) stack_slot: Size,
    pub form: Form,
    pub instruction: Instruction,
}

impl Op {
    pub(super) fn new(instruction: &Instruction, handler: Handler) -> Self {
        let (mut registers, mut immediate) = ([0; 4], None);
        for operand in 0..instruction.op_count().min(4) {
            match instruction.op_kind(operand) {
                OpKind::Register => registers[operand as usize] = register_number(instruction.op_register(operand)),
                OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64 => {
                    immediate = Some(instruction.near_branch_target());
                }
                _ => immediate = immediate.or(instruction.try_immediate(operand).ok()),
            }
        }
        Self {
            handler,
            immediate: immediate.unwrap_or(0),
            address: Address::of(instruction),
            registers,
            sizes: [0, 1, 2, 3].map(|operand| Size::of_operand(instruction, operand)),
            stack_slot: stack_slot(instruction),
            form: Form::of(instruction),
            instruction: *instruction,
        }
    }

    /// The number, below 16, of the register that is operand `operand`. AH to BH give 0 to 3.
    #[inline(always)]
    pub fn register(&self, operand: usize) -> usize {
        usize::from(self.registers[operand] % 16)
    }

    /// Whether that operand is AH, CH, DH or BH.
    #[inline(always)]
    pub(super) fn is_high_byte(&self, operand: usize) -> bool {
        self.registers[operand] & HIGH_BYTE != 0
    }

    /// The size of the registers that form an address, and of the counter of a `rep`.
    pub(super) fn address_size(&self) -> Size {
        Size::of_bytes(self.address.mask.count_ones() as usize / 8)
    }

    #[inline(always)]
    pub fn is_memory(&self, operand: usize) -> bool {
        self.instruction.op_kind(operand as u32) == OpKind::Memory
    }
}

const HIGH_BYTE: u8 = 16;

fn register_number(register: Register) -> u8 {
    let high = (Register::AH..=Register::BH).contains(&register);
    register.full_register().number() as u8 | if high { HIGH_BYTE } else { 0 }
}

/// A memory operand in a form that needs no branch to evaluate: an absent register has a scale of zero.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub displacement: u64,
    /// The bits that the address size keeps.
    pub mask: u64,
    pub base: u8,
    pub base_scale: u8,
    pub index: u8,
    pub index_scale: u8,
    /// FS or GS; the other segments start at zero.
    pub segment: Option<u8>,
}

impl Address {
    fn of(instruction: &Instruction) -> Self {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let indexed = index.is_gpr() && !index.is_gpr8();
        Self {
            displacement: instruction.memory_displacement64(),
            mask: u64::MAX >> (64 - 8 * address_size(instruction)),
            base: register_number(base),
            base_scale: base.is_gpr().into(),
            index: register_number(index),
            index_scale: if indexed { instruction.memory_index_scale() as u8 } else { 0 },
            segment: match instruction.memory_segment() {
                Register::FS => Some(segment::FS as u8),
                Register::GS => Some(segment::GS as u8),
                _ => None,
            },
        }
    }
}

/// In bytes.
fn address_size(instruction: &Instruction) -> usize {
    let (base, index) = (instruction.memory_base(), instruction.memory_index());
    let implicit = instruction.op_kinds().find_map(|kind| match kind {
        OpKind::MemorySegSI | OpKind::MemorySegDI | OpKind::MemoryESDI => Some(2),
        OpKind::MemorySegESI | OpKind::MemorySegEDI | OpKind::MemoryESEDI => Some(4),
        OpKind::MemorySegRSI | OpKind::MemorySegRDI | OpKind::MemoryESRDI => Some(8),
        _ => None,
    });
    implicit.unwrap_or_else(|| match instruction.memory_displ_size() {
        _ if base != Register::None => base.size(),
        _ if index.is_gpr() => index.size(),
        size @ 2.. => size as usize,
        _ if instruction.code_size() == CodeSize::Code64 => 8,
        _ => 4,
    })
}
