//! Copying an instruction with its operands rewritten.
//!
//! Fourteen guest registers stay in the host's of the same name. RSP lives in the host's R11, and R10 is scratch, so
//! the guest's R10 and R11 are *evicted* to the frame. An instruction that names one works on a copy in the scratch
//! register; if it needs a second temporary, a register that it does not name is borrowed.

use super::super::assembler::{Address, GUEST_STACK, NO_REGISTER, Operand, RSP, Reg, SCRATCH, frame};
use super::super::form::{Access, Class, Field, Role, Space};
use super::super::frame::slot;
use super::super::instruction::{Instruction, Memory, Uses};
use super::{Loan, Scratch, Trace};
use crate::memory::LOWEST_ADDRESS;

const EVICTED: [Reg; 2] = [10, 11];
const EVICTED_MASK: u16 = 1 << EVICTED[0] | 1 << EVICTED[1];
/// No instruction uses these without naming them, and none names all five.
const BORROWABLE: [Reg; 5] = [15, 14, 13, 12, 9];
/// Both ends of the window are empty for longer than this, so a base that is outside means that the access faults.
pub const SHORT_DISPLACEMENT: u32 = LOWEST_ADDRESS as u32 / 2;

pub fn is_evicted(register: Reg) -> bool {
    EVICTED.contains(&register)
}

pub fn home(evicted: Reg) -> Operand {
    frame(slot!(evicted) + 8 * i32::from(evicted - EVICTED[0]))
}

/// The host registers that stand in during one instruction.
#[derive(Clone, Copy, Default)]
pub struct Temporaries {
    pub evicted: [Option<Reg>; 2],
    /// Holds a constant address or a segment base.
    pub pointer: Option<Reg>,
    pub borrowed: Option<Reg>,
    /// An evicted register that the instruction uses where it is, as its memory operand.
    pub at_home: Option<Reg>,
}

impl Temporaries {
    #[inline(always)]
    pub fn host(&self, guest: Reg) -> Reg {
        if is_evicted(guest) {
            return self.evicted[usize::from(guest - EVICTED[0])].unwrap_or(SCRATCH);
        }
        if guest == RSP { GUEST_STACK } else { guest }
    }
}

impl Trace<'_> {
    /// Faults unless the value is an address in the window.
    pub(super) fn probe(&mut self, value: Operand) {
        self.out.probe(SCRATCH, value);
        self.scratch = Scratch::Nothing;
    }

    /// Checks a register with a short displacement, unless it is known to be near the window.
    #[inline(always)]
    pub(super) fn confine(&mut self, address: Address) {
        if self.width.is_64() && !self.bounds.is_confined(address) {
            self.check_register(address.base);
        }
    }

    /// As `confine`, for any address. False if its sum remains to be checked.
    #[inline(always)]
    fn confine_cheaply(&mut self, address: Address) -> bool {
        if !self.width.is_64() || self.bounds.is_confined(address) {
            return true;
        }
        let by_base = address.displacement.unsigned_abs() < SHORT_DISPLACEMENT && self.bounds.rests_on_base(address);
        if by_base {
            self.check_register(address.base);
        }
        by_base
    }

    fn check_register(&mut self, base: Reg) {
        let value = if base == RSP { Operand::Reg(GUEST_STACK) } else { self.location(base) };
        self.probe(value);
        self.bounds.learn(Address::at(base, if base == RSP { -self.stack_delta } else { 0 }));
        self.worth_repeating = true;
    }

    /// Where the value of a guest register other than RSP can be read.
    fn location(&self, register: Reg) -> Operand {
        match register {
            _ if self.scratch == Scratch::Guest(register) => Operand::Reg(SCRATCH),
            _ if is_evicted(register) => home(register),
            _ => Operand::Reg(register),
        }
    }

    fn load_evicted(&mut self, to: Reg, register: Reg) {
        let from = self.location(register);
        if from != Operand::Reg(to) {
            self.out.load(true, to, from);
        }
        if to == SCRATCH {
            self.scratch = Scratch::Guest(register);
        }
    }

    pub(super) fn write_back(&mut self, register: Reg, from: Reg) {
        self.out.store(true, home(register), from);
        if from == SCRATCH {
            self.scratch = Scratch::Guest(register);
        } else if self.scratch == Scratch::Guest(register) {
            self.scratch = Scratch::Nothing;
        }
    }

    /// The host register that holds the value of an instruction's only operand: its own, or scratch.
    pub(super) fn only_operand(&mut self, instruction: &Instruction) -> Option<Reg> {
        if !instruction.has_memory() {
            match instruction.field(Field::Rm) {
                RSP => {
                    self.out.lea(self.width.is_64(), SCRATCH, Address::at(GUEST_STACK, self.stack_delta));
                    self.scratch = Scratch::Nothing;
                }
                register if is_evicted(register) => self.load_evicted(SCRATCH, register),
                register => return Some(register),
            }
            return Some(SCRATCH);
        }
        let memory = instruction.memory();
        let temporaries = self.prepare(memory, Uses { written: 0, ..instruction.uses(memory) }, true)?;
        self.out.load(self.width.is_64(), SCRATCH, self.memory_operand(instruction, &temporaries)?);
        self.scratch = Scratch::Nothing;
        self.give_back(&temporaries);
        if temporaries.borrowed.is_some() {
            self.mark();
        }
        if let Memory::Relative(address) = memory {
            self.bounds.learn(address);
        }
        Some(SCRATCH)
    }

    #[inline(always)]
    pub(super) fn copy(&mut self, instruction: &Instruction) -> Option<()> {
        // Each arm gets a copy of the body in which the kind of operand is known.
        match instruction.memory() {
            Memory::None => self.copy_with(instruction, Memory::None),
            Memory::Relative(address) => self.copy_with(instruction, Memory::Relative(address)),
            other => self.copy_with(instruction, other),
        }
    }

    #[inline(always)]
    fn copy_with(&mut self, instruction: &Instruction, memory: Memory) -> Option<()> {
        let (access, uses) = (instruction.form.access, instruction.uses(memory));
        match (access, memory) {
            (Access::Computed, Memory::Constant(value)) => return self.load_address(instruction, value),
            // Its 32-bit indices stay within the guard only from a base that is inside the window.
            (Access::Gather, Memory::Relative(address)) => self.bounds.forget(address.base),
            // So does a 32-bit count of bits, from wherever a check allows.
            (Access::BitString, _) if instruction.has_memory() && instruction.space().wide => {
                self.bounds.is_word(instruction.field(Field::Reg)).then_some(())?;
            }
            _ => {}
        }
        if instruction.class == Class::X87 {
            self.note_x87();
        }
        if uses.named & 1 << RSP != 0 {
            self.apply_stack_delta();
        }
        let accesses = !matches!(memory, Memory::None) & !matches!(access, Access::Computed | Access::Prefetch);
        if accesses | (instruction.class != Class::Integer) {
            self.mark();
        }
        let plain_address = match memory {
            Memory::None => true,
            Memory::Relative(address) => !accesses || self.confine_cheaply(address),
            Memory::Constant(address) => self.direct(address).is_some(),
            Memory::Segment(..) => false,
        };
        if plain_address & ((uses.read | uses.written) & EVICTED_MASK == 0) {
            self.encode_simply(instruction, memory, uses)?;
        } else {
            self.copy_with_temporaries(instruction, accesses)?;
        }
        if self.width.is_64() {
            if let (Memory::Relative(address), Access::Certain) = (memory, access) {
                self.bounds.learn(address);
            }
            self.bounds.follow(instruction, uses.written);
        }
        Some(())
    }

    #[inline(never)]
    fn copy_with_temporaries(&mut self, original: &Instruction, accesses: bool) -> Option<()> {
        let reversed =
            original.reversed().filter(|reversed| !self.can_use_home(original) && self.can_use_home(reversed));
        let instruction = reversed.as_ref().unwrap_or(original);
        let at_home = self.can_use_home(instruction).then_some(instruction.field(Field::Rm));
        let memory = instruction.memory();
        let Uses { read, written, named } = instruction.uses(memory);
        let elsewhere = at_home.map_or(u16::MAX, |register| !(1 << register));
        let read = if instruction.zeroes_a_register() { 0 } else { read };
        let uses = Uses { read: read & elsewhere, written: written & elsewhere, named: named & elsewhere };
        let temporaries = Temporaries { at_home, ..self.prepare(memory, uses, accesses)? };
        self.encode(instruction, &temporaries)?;
        for register in EVICTED.into_iter().filter(|register| written & 1 << register != 0) {
            if at_home != Some(register) {
                self.write_back(register, temporaries.host(register));
            } else if self.scratch == Scratch::Guest(register) {
                self.scratch = Scratch::Nothing;
            }
        }
        self.give_back(&temporaries);
        Some(())
    }

    /// Whether the register in ModRM is an evicted one that is best left in the frame.
    fn can_use_home(&self, instruction: &Instruction) -> bool {
        let ([reg, rm, _], [other, role, _]) = (instruction.fields, instruction.form.roles);
        let at_hand = role.is(Role::READ) && self.scratch == Scratch::Guest(rm);
        instruction.form.takes_memory && is_evicted(rm) && !at_hand && !(other.is(Role::GENERAL) && reg == rm)
    }

    fn load_address(&mut self, instruction: &Instruction, value: u64) -> Option<()> {
        let (register, space) = (instruction.field(Field::Reg), instruction.space());
        if space.prefixes & Space::OPERAND_SIZE != 0 && !space.wide || register == RSP {
            return None;
        }
        let value = if space.wide { value } else { u64::from(value as u32) };
        if is_evicted(register) {
            self.out.load_constant(SCRATCH, value);
            self.write_back(register, SCRATCH);
        } else {
            self.out.load_constant(register, value);
        }
        self.bounds.assign_constant(register, value);
        Some(())
    }

    /// Checks the address if `accesses`, and loads the temporaries.
    pub(super) fn prepare(&mut self, memory: Memory, uses: Uses, accesses: bool) -> Option<Temporaries> {
        let (mut needs_pointer, mut unconfined) = (false, false);
        match memory {
            Memory::None => {}
            Memory::Relative(address) => unconfined = accesses && !self.confine_cheaply(address),
            Memory::Constant(address) if address >= self.code.memory.window().size() => return None,
            Memory::Constant(address) => needs_pointer = self.direct(address).is_none(),
            Memory::Segment(_, address) => {
                (needs_pointer, unconfined) = (true, accesses && self.width.is_64() && address.registers() != 0)
            }
        }
        let mut temporaries = Temporaries::default();
        if needs_pointer || (uses.read | uses.written) & EVICTED_MASK != 0 {
            temporaries = self.choose_temporaries(uses, needs_pointer)?;
            if let Some(borrowed) = temporaries.borrowed {
                self.out.store(true, frame(slot!(saved)), borrowed);
                self.mark_with(Loan::of(borrowed));
            }
            self.load_temporaries(memory, uses, &temporaries, false);
        }
        if unconfined {
            self.check_sum(memory, uses, &temporaries)?;
        }
        Some(temporaries)
    }

    fn check_sum(&mut self, memory: Memory, uses: Uses, temporaries: &Temporaries) -> Option<()> {
        self.out.lea(true, SCRATCH, self.host_address(memory, temporaries)?);
        self.probe(Operand::Reg(SCRATCH));
        self.worth_repeating = true;
        self.load_temporaries(memory, uses, temporaries, true);
        Some(())
    }

    fn choose_temporaries(&self, uses: Uses, needs_pointer: bool) -> Option<Temporaries> {
        let mut temporaries = Temporaries::default();
        let busy = uses.read | uses.written | uses.named;
        let spare = BORROWABLE.into_iter().find(|register| busy & 1 << register == 0);
        let mut free = [Some(SCRATCH), spare].into_iter().flatten();
        // A register that is only written can share the scratch register with one that is only read.
        let overwritten = uses.written & !uses.read & EVICTED_MASK;
        let shares = uses.written & EVICTED_MASK == overwritten && overwritten != EVICTED_MASK;
        for (temporary, register) in temporaries.evicted.iter_mut().zip(EVICTED) {
            if busy & 1 << register != 0 && !(shares && overwritten & 1 << register != 0) {
                *temporary = Some(free.next()?);
            }
        }
        if needs_pointer {
            temporaries.pointer = Some(free.next()?);
        }
        temporaries.borrowed = spare.filter(|_| temporaries.pointer == spare || temporaries.evicted.contains(&spare));
        Some(temporaries)
    }

    /// `again` after a check has clobbered the scratch register.
    fn load_temporaries(&mut self, memory: Memory, uses: Uses, temporaries: &Temporaries, again: bool) {
        for (&temporary, register) in temporaries.evicted.iter().zip(EVICTED).rev() {
            if let Some(temporary) = temporary.filter(|&it| uses.read & 1 << register != 0 && (!again || it == SCRATCH))
            {
                self.load_evicted(temporary, register);
            }
        }
        let Some(pointer) = temporaries.pointer.filter(|&pointer| !again || pointer == SCRATCH) else { return };
        let held = match memory {
            Memory::Constant(address) if pointer == SCRATCH && self.distance_from_scratch(address).is_some() => return,
            Memory::Constant(address) => {
                self.out.load_constant(pointer, address);
                Scratch::Constant(address)
            }
            Memory::Segment(base, address) => {
                self.out.load(true, pointer, frame(base));
                if address.base != NO_REGISTER && address.index != NO_REGISTER {
                    self.out.lea(true, pointer, Address::sum(pointer, temporaries.host(address.base)));
                }
                Scratch::Nothing
            }
            Memory::None | Memory::Relative(_) => return,
        };
        if pointer == SCRATCH {
            self.scratch = held;
        }
    }

    pub(super) fn distance_from_scratch(&self, address: u64) -> Option<i32> {
        let Scratch::Constant(held) = self.scratch else { return None };
        i32::try_from(address.wrapping_sub(held) as i64).ok()
    }

    fn give_back(&mut self, temporaries: &Temporaries) {
        if let Some(borrowed) = temporaries.borrowed {
            self.out.load(true, borrowed, frame(slot!(saved)));
        }
    }
}
