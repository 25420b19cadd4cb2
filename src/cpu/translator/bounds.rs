//! What is known about how far a 64-bit guest's registers are from its window, so that most checks can be left out.
//!
//! An address needs no check if it cannot miss the window by more than the guard around it. An access that did not
//! fault proves that its address was inside, and that knowledge follows the value through moves and additions.
//! All arithmetic is modulo 2^64, as the guest's is.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use smallvec::SmallVec;

use super::assembler::{Address, RSP, Reg};
use crate::memory::Window;

const UNKNOWN: u64 = u64::MAX;
/// Between traces, the guest's stack pointer is at most this far from the window.
const STACK_REACH: u64 = 1 << 31;
const MAX_SUMS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Fact {
    /// The farthest that the value can be from the window.
    reach: u64,
    /// The farthest that it can be from zero.
    magnitude: u64,
}

impl Fact {
    const NONE: Self = Self { reach: UNKNOWN, magnitude: UNKNOWN };
    const ZERO: Self = Self::small(0);

    const fn small(magnitude: u64) -> Self {
        Self { reach: magnitude, magnitude }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            reach: self.reach.saturating_add(other.magnitude).min(other.reach.saturating_add(self.magnitude)),
            magnitude: self.magnitude.saturating_add(other.magnitude),
        }
    }

    fn times(self, scale: u64) -> Self {
        if scale == 1 { self } else { Self::small(self.magnitude.saturating_mul(scale)) }
    }
}

/// The reach of `base + index * scale`, which is often known when neither register's is.
#[derive(Clone, Copy)]
struct Sum {
    base: Option<Reg>,
    index: (Reg, u8),
    reach: u64,
}

#[derive(Clone)]
pub struct Bounds {
    registers: [Fact; 16],
    sums: SmallVec<[Sum; MAX_SUMS]>,
}

impl Default for Bounds {
    fn default() -> Self {
        let mut registers = [Fact::NONE; 16];
        registers[usize::from(RSP)].reach = STACK_REACH;
        Self { registers, sums: SmallVec::new() }
    }
}

impl Bounds {
    fn of(&self, register: Reg) -> Fact {
        self.registers[usize::from(register)]
    }

    fn scaled(&self, index: Option<(Reg, u8)>) -> Fact {
        index.map_or(Fact::ZERO, |(index, scale)| self.of(index).times(scale.into()))
    }

    fn evaluate(&self, address: Address) -> Fact {
        let mut fact = address.base.map_or(Fact::ZERO, |base| self.of(base)).plus(self.scaled(address.index));
        if let Some(sum) = self.sums.iter().find(|sum| (sum.base, Some(sum.index)) == (address.base, address.index)) {
            fact.reach = fact.reach.min(sum.reach);
        }
        fact.plus(Fact::small(address.displacement.unsigned_abs().into()))
    }

    pub fn is_confined(&self, address: Address) -> bool {
        /// More than any one access covers.
        const MARGIN: u64 = 1 << 20;
        self.evaluate(address).reach < Window::GUARD - MARGIN
    }

    /// Whether the stack pointer is as close as the next trace assumes.
    pub fn stack_is_near(&self) -> bool {
        self.of(RSP).reach <= STACK_REACH
    }

    /// Records that the address is in the window.
    pub fn learn(&mut self, address: Address) {
        let reach = u64::from(address.displacement.unsigned_abs());
        if let Some(base) = address.base {
            let from_index = self.scaled(address.index).magnitude.saturating_add(reach);
            let known = &mut self.registers[usize::from(base)].reach;
            *known = from_index.min(*known);
        }
        let Some(index) = address.index else { return };
        match self.sums.iter().position(|sum| (sum.base, sum.index) == (address.base, index)) {
            Some(known) => self.sums[known].reach = self.sums[known].reach.min(reach),
            None if self.sums.len() < MAX_SUMS => self.sums.push(Sum { base: address.base, index, reach }),
            None => {}
        }
    }

    pub fn forget(&mut self, register: Reg) {
        self.assign(register, Fact::NONE);
    }

    pub fn assign_address(&mut self, register: Reg, address: Address) {
        self.assign(register, self.evaluate(address));
    }

    pub fn assign_constant(&mut self, register: Reg, value: u64) {
        let magnitude = (value as i64).unsigned_abs();
        self.assign(
            register,
            Fact { reach: if value >> super::frame::WINDOW_BITS == 0 { 0 } else { magnitude }, magnitude },
        );
    }

    fn assign(&mut self, register: Reg, fact: Fact) {
        self.registers[usize::from(register)] = fact;
        self.sums.retain(|sum| sum.base != Some(register) && sum.index.0 != register);
    }

    /// Records that the register changed by at most `amount`.
    pub fn drift(&mut self, register: Reg, amount: u64) {
        self.registers[usize::from(register)] = self.of(register).plus(Fact::small(amount));
        for sum in &mut self.sums {
            let weight =
                u64::from(sum.base == Some(register)) + u64::from(sum.index.0 == register) * sum.index.1 as u64;
            sum.reach = sum.reach.saturating_add(amount.saturating_mul(weight));
        }
    }

    /// Follows an instruction that writes the registers in the mask `written`.
    pub fn follow(&mut self, instruction: &Instruction, address: Option<Address>, mut written: u16) {
        let destination = instruction.op0_register();
        if instruction.op0_kind() == OpKind::Register && (destination.is_gpr64() || destination.is_gpr32()) {
            let register = destination.number() as Reg;
            if written & 1 << register != 0 {
                written &= !(1 << register);
                self.follow_result(instruction, address, register, destination.is_gpr64());
            }
        }
        while written != 0 {
            self.forget(written.trailing_zeros() as Reg);
            written &= written - 1;
        }
    }

    fn follow_result(&mut self, instruction: &Instruction, address: Option<Address>, register: Reg, wide: bool) {
        use Mnemonic::*;
        const WORD: Fact = Fact::small(1 << 32);
        let source = Some(instruction.op1_register()).filter(|source: &Register| source.is_gpr64());
        let source = source.map(|source| self.of(source.number() as Reg));
        let constant = instruction.try_immediate(1).ok().filter(|_| instruction.op_count() == 2).map(|it| it as i64);
        let step = constant.map(i64::unsigned_abs).or(source.map(|source| source.magnitude));
        let fact = match (instruction.mnemonic(), wide) {
            (Movzx, _) => Fact::small(1 << 16),
            (Tzcnt | Lzcnt | Popcnt, _) => Fact::small(64),
            (And, _) if let Some(mask @ 0..) = constant => Fact::small(mask as u64),
            (Movsx | Movsxd, _) => WORD,
            // Only those that certainly clear the upper half, whatever their operands are.
            (
                Mov | Lea | Add | Sub | Adc | Sbb | And | Or | Xor | Inc | Dec | Neg | Not | Bswap | Shlx | Shrx | Sarx
                | Rorx | Bzhi | Andn | Movd | Vmovd | Pmovmskb | Vpmovmskb,
                false,
            ) => WORD,
            (Shl | Shr | Sar, false) if constant.is_some_and(|count| count & 31 != 0) => WORD,
            (Imul, false) => WORD,
            (_, false) => Fact::NONE,
            (Mov, _) if let Some(value) = constant => return self.assign_constant(register, value as u64),
            (Mov, _) => source.unwrap_or(Fact::NONE),
            (Lea, _) => address.map_or(Fact::NONE, |address| self.evaluate(address)),
            (Inc | Dec, _) => return self.drift(register, 1),
            (Add | Sub, _) if let Some(step) = step.filter(|&step| step != UNKNOWN) => {
                return self.drift(register, step);
            }
            (Add, _) => source.map_or(Fact::NONE, |source| self.of(register).plus(source)),
            (And, _) if let Some(mask) = constant => return self.drift(register, !mask as u64),
            (Shl, _) if let Some(count) = constant => self.of(register).times(1 << (count & 63)),
            (Shr, _) if let Some(count) = constant => Fact::small(u64::MAX >> (count & 63)),
            _ => Fact::NONE,
        };
        self.assign(register, fact);
    }

    /// Whether code that assumed `earlier` is right here too.
    pub fn implies(&self, earlier: &Self) -> bool {
        let useless = |value| value >= Window::GUARD;
        let holds = |now: u64, then: u64| now <= then || useless(then);
        let mut registers = self.registers.iter().zip(&earlier.registers);
        registers.all(|(now, then)| holds(now.reach, then.reach) && holds(now.magnitude, then.magnitude))
            && earlier.sums.iter().all(|sum| {
                holds(
                    self.evaluate(Address { base: sum.base, index: Some(sum.index), displacement: 0 }).reach,
                    sum.reach,
                )
            })
    }
}
