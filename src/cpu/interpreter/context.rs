//! What an instruction's handler works on: the registers, the flags and memory.

use std::sync::atomic::AtomicBool;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Flags, Op};
use crate::cpu::{Cpu, Exit, Fault, flag, segment};
use crate::memory::{Memory, Tlb};

pub struct Context<'a> {
    pub cpu: &'a mut Cpu,
    /// The arithmetic flags. Those bits of `cpu.rflags` are stale until the context is dropped.
    pub flags: Flags,
    pub(super) tlb: &'a mut Tlb,
    pub(super) interrupt: &'a AtomicBool,
    pub(super) deterministic: bool,
    /// Set by an instruction that ends a block, to stop execution after it.
    pub(super) exit: Option<Exit>,
}

impl Context<'_> {
    #[inline]
    pub fn memory(&self) -> &Memory {
        self.tlb.memory()
    }

    /// The address of the memory operand, explicit or not, before the segment's base is added.
    #[inline(always)]
    pub fn offset(&self, op: &Op) -> u64 {
        let scaled = |register: u8, scale: u8| self.cpu.gpr[usize::from(register % 16)].wrapping_mul(scale.into());
        let at = &op.address;
        let registers = scaled(at.base, at.base_scale).wrapping_add(scaled(at.index, at.index_scale));
        registers.wrapping_add(at.displacement) & at.mask
    }

    /// The address of `offset`, cut to the address size, in the instruction's segment.
    #[inline(always)]
    pub fn in_segment(&self, op: &Op, offset: u64) -> u64 {
        let offset = offset & op.address.mask;
        let Some(segment) = op.address.segment else { return offset };
        let base = if usize::from(segment) == segment::FS { self.cpu.fs_base } else { self.cpu.gs_base };
        self.cpu.width.truncate(base.wrapping_add(offset))
    }

    /// The address of the memory operand.
    #[inline(always)]
    pub fn address(&self, op: &Op) -> u64 {
        self.in_segment(op, self.offset(op))
    }

    /// The address of the memory operand, which faults unless it is a multiple of `alignment`.
    #[inline(always)]
    pub fn aligned_address(&self, op: &Op, alignment: u64) -> Result<u64, Fault> {
        Some(self.address(op)).filter(|address| address.is_multiple_of(alignment)).ok_or(Fault::Protection)
    }

    #[inline(always)]
    pub fn load<T: FromBytes + IntoBytes>(&mut self, address: u64) -> Result<T, Fault> {
        Ok(self.tlb.load(address)?)
    }

    /// Stores all of the value or none of it.
    #[inline(always)]
    pub fn store<T: IntoBytes + Immutable>(&mut self, address: u64, value: T) -> Result<(), Fault> {
        Ok(self.tlb.store(address, value)?)
    }

    /// Sets all six arithmetic flags from their RFLAGS bits.
    #[inline]
    pub fn set_arithmetic_flags(&mut self, bits: u64) {
        self.flags = Flags::from_bits(bits);
    }

    #[inline]
    pub fn rflags(&self) -> u64 {
        self.cpu.rflags & !flag::ARITHMETIC | self.flags.bits()
    }

    /// Takes back the last `unfinished` instructions of a block, which were counted in advance; `op` is the first.
    pub(super) fn abandon(&mut self, op: &Op, unfinished: usize) {
        self.cpu.rip = op.instruction.ip();
        self.cpu.instructions -= unfinished as u64;
    }
}

impl Drop for Context<'_> {
    #[inline]
    fn drop(&mut self) {
        self.cpu.rflags = self.rflags();
    }
}
