//! What is known about how far a 64-bit guest's registers are from its window, so that most checks can be left out.
//!
//! An address needs no check if it cannot miss the window by more than the guard around it. An access that did not
//! fault proves that its address was inside, and that knowledge follows the value through moves and additions.
//! All arithmetic is modulo 2^64, as the guest's is.

use std::hint::select_unpredictable as select;

use super::assembler::{Address, NO_REGISTER, RSP, Reg};
use super::form::{Field, Outcome};
use super::instruction::{Instruction, Memory};
use crate::memory::Window;

const UNKNOWN: u64 = u64::MAX;
/// Between traces, the guest's stack pointer is at most this far from the window.
const STACK_REACH: u64 = 1 << 31;
const SUMS: usize = 4;
/// Takes the result of an instruction that has none.
const DISCARDED: Reg = NO_REGISTER + 1;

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

    fn shifted(self, shift: u8) -> Self {
        if shift == 0 { self } else { Self::small(self.magnitude.saturating_mul(1 << shift)) }
    }
}

/// The reach of `base + index * scale`, which is often known when neither register's is.
#[derive(Clone, Copy)]
struct Sum {
    /// Without a displacement.
    address: Address,
    reach: u64,
}

#[derive(Clone)]
pub struct Bounds {
    /// The last two are for [`NO_REGISTER`] and [`DISCARDED`].
    registers: [Fact; 18],
    /// The latest that were learnt.
    sums: [Option<Sum>; SUMS],
    /// At least the registers that they mention, as a mask.
    in_sums: u16,
}

impl Default for Bounds {
    fn default() -> Self {
        let mut registers = [Fact::NONE; _];
        registers[usize::from(RSP)].reach = STACK_REACH;
        registers[usize::from(NO_REGISTER)] = Fact::ZERO;
        Self { registers, sums: [None; _], in_sums: 0 }
    }
}

impl Bounds {
    fn of(&self, register: Reg) -> Fact {
        self.registers[usize::from(register)]
    }

    #[inline(always)]
    fn evaluate(&self, address: Address) -> Fact {
        let mut fact = self.of(address.base);
        if address.index != NO_REGISTER {
            fact = fact.plus(self.of(address.index).shifted(address.shift));
            let same = self.sums.iter().flatten().filter(|sum| sum.address == Address { displacement: 0, ..address });
            fact.reach = same.fold(fact.reach, |reach, sum| reach.min(sum.reach));
        }
        fact.plus(Fact::small(address.displacement.unsigned_abs().into()))
    }

    #[inline(always)]
    pub fn is_confined(&self, address: Address) -> bool {
        self.evaluate(address).reach < Window::GUARD - Window::FARTHEST_BIT
    }

    /// Whether the base is the pointer in an address, so that checking it is enough. If it lies outside the window
    /// after all, the interpreter still gets the instruction right.
    #[inline(always)]
    pub fn rests_on_base(&self, Address { base, index, shift, .. }: Address) -> bool {
        // Unscaled, a 32-bit value may well be the pointer.
        let largest = if shift == 0 { 1 << 16 } else { 1 << 32 };
        base != NO_REGISTER && self.of(index).magnitude <= largest
    }

    /// Whether the value is no farther from zero than 32 bits can be.
    pub fn is_word(&self, register: Reg) -> bool {
        self.of(register).magnitude <= 1 << 32
    }

    /// Whether the stack pointer is as close as the next trace assumes.
    pub fn stack_is_near(&self) -> bool {
        self.of(RSP).reach <= STACK_REACH
    }

    /// Records that the address is in the window.
    #[inline(always)]
    pub fn learn(&mut self, address: Address) {
        let reach = u64::from(address.displacement.unsigned_abs());
        let from_index = self.of(address.index).shifted(address.shift).magnitude.saturating_add(reach);
        let known = &mut self.registers[usize::from(address.base)].reach;
        *known = from_index.min(*known);
        if address.index != NO_REGISTER {
            let address = Address { displacement: 0, ..address };
            let same = self.sums.iter().position(|sum| sum.is_none_or(|sum| sum.address == address));
            self.sums[..=same.unwrap_or(SUMS - 1)].rotate_right(1);
            self.sums[0] = Some(Sum { address, reach });
            self.in_sums |= address.registers();
        }
    }

    pub fn forget(&mut self, register: Reg) {
        self.assign(register, Fact::NONE);
    }

    /// Of the registers in a mask.
    pub fn forget_all(&mut self, mut registers: u16) {
        while registers != 0 {
            self.forget(registers.trailing_zeros() as Reg);
            registers &= registers - 1;
        }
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

    #[inline(always)]
    fn assign(&mut self, register: Reg, fact: Fact) {
        self.registers[usize::from(register)] = fact;
        if u32::from(self.in_sums) & 1 << register != 0 {
            self.in_sums &= !(1 << register);
            for sum in &mut self.sums {
                sum.take_if(|sum| sum.address.registers() & 1 << register != 0);
            }
        }
    }

    /// Records that the register changed by at most `amount`.
    pub fn drift(&mut self, register: Reg, amount: u64) {
        self.registers[usize::from(register)] = self.of(register).plus(Fact::small(amount));
        if self.in_sums & 1 << register != 0 {
            for Sum { address, reach } in self.sums.iter_mut().flatten() {
                let weight =
                    u64::from(address.base == register) + (u64::from(address.index == register) << address.shift);
                *reach = reach.saturating_add(amount.saturating_mul(weight));
            }
        }
    }

    /// Follows an instruction that writes the registers in the mask `written`.
    #[inline(always)]
    pub fn follow(&mut self, instruction: &Instruction, written: u16) {
        let outcome = instruction.form.outcome;
        let first_written = (u32::from(written) | 1 << DISCARDED).trailing_zeros() as Reg;
        let register =
            select(outcome == Outcome::Unknown, first_written, instruction.field(instruction.form.destination));
        // Of an instruction between two registers.
        let source = self.of((instruction.field(Field::Reg) ^ instruction.field(Field::Rm) ^ register) & 15);
        // Most instructions are one of these, in no order that could be predicted.
        if matches!(outcome, Outcome::Unknown | Outcome::Bits(_) | Outcome::Copied) {
            let size = if let Outcome::Bits(bits) = outcome { 1 << bits } else { UNKNOWN };
            self.assign(register, select(outcome == Outcome::Copied, source, Fact::small(size)));
        } else {
            self.follow_arithmetic(instruction, register, source);
        }
        self.forget_all(written & !(1u32 << register) as u16);
    }

    fn follow_arithmetic(&mut self, instruction: &Instruction, register: Reg, source: Fact) {
        const WORD: Fact = Fact::small(1 << 32);
        let (form, immediate, wide) = (instruction.form, instruction.immediate(), instruction.space().wide);
        let count = if form.immediate == 0 { 1 } else { immediate as u8 & 63 };
        match form.outcome {
            Outcome::ShiftedWord if count & 31 != 0 => self.assign(register, WORD),
            Outcome::Constant if wide => self.assign_constant(register, immediate as u64),
            Outcome::Mask if wide && immediate < 0 => self.drift(register, !immediate as u64),
            Outcome::Constant | Outcome::Mask => self.assign(register, Fact::small((immediate as u32).into())),
            Outcome::Address if let Memory::Relative(address) = instruction.memory() => {
                self.assign_address(register, address)
            }
            Outcome::Stepped => self.drift(register, 1),
            Outcome::Offset => self.drift(register, immediate.unsigned_abs()),
            Outcome::Sum if source.magnitude == UNKNOWN => self.assign(register, self.of(register).plus(source)),
            Outcome::Sum | Outcome::Difference => self.drift(register, source.magnitude),
            Outcome::ShiftedLeft => self.assign(register, self.of(register).shifted(count)),
            Outcome::ShiftedRight => self.assign(register, Fact::small(u64::MAX >> count)),
            _ => self.forget(register),
        }
    }

    /// Keeps only what also holds in `other`.
    pub fn weaken_to(&mut self, other: &Self) {
        for sum in self.sums.iter_mut().flatten() {
            sum.reach = sum.reach.max(other.evaluate(sum.address).reach);
        }
        for (mine, theirs) in self.registers.iter_mut().zip(&other.registers) {
            *mine = Fact { reach: mine.reach.max(theirs.reach), magnitude: mine.magnitude.max(theirs.magnitude) };
        }
    }

    /// Whether code that assumed `earlier` is right here too.
    pub fn implies(&self, earlier: &Self) -> bool {
        let useless = |value| value >= Window::GUARD;
        let holds = |now: u64, then: u64| now <= then || useless(then);
        let mut registers = self.registers.iter().zip(&earlier.registers);
        registers.all(|(now, then)| holds(now.reach, then.reach) && holds(now.magnitude, then.magnitude))
            && earlier.sums.iter().flatten().all(|sum| holds(self.evaluate(sum.address).reach, sum.reach))
    }
}
