//! Copying an instruction with its operands rewritten.
//!
//! Fourteen guest registers stay in the host's of the same name. RSP lives in the host's R11, and R10 is scratch, so
//! the guest's R10 and R11 are *evicted* to the frame. An instruction that names one works on a copy in the scratch
//! register; if it needs a second temporary, a register that it does not name is borrowed.

use iced_x86::{Code, Instruction, InstructionInfoOptions, Mnemonic, OpAccess, OpKind, Register};

use super::super::assembler::{Address, GUEST_STACK, Operand, RSP, Reg, SCRATCH, frame};
use super::super::frame::slot;
use super::{Loan, Scratch, Trace};
use crate::memory::LOWEST_ADDRESS;

const EVICTED: [Reg; 2] = [10, 11];
pub const EVICTED_MASK: u16 = 1 << EVICTED[0] | 1 << EVICTED[1];
/// No instruction uses these without naming them, and none names all five.
const BORROWABLE: [Reg; 5] = [15, 14, 13, 12, 9];
/// Both ends of the window are empty for longer than this, so a base that is outside means that the access faults.
pub const SHORT_DISPLACEMENT: u32 = LOWEST_ADDRESS as u32 / 2;

pub fn is_evicted(register: Reg) -> bool {
    EVICTED.contains(&register)
}

fn home(evicted: Reg) -> Operand {
    frame(slot!(evicted) + 8 * i32::from(evicted - EVICTED[0]))
}

/// The general registers that an instruction uses, as masks.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    /// Includes those whose old value may survive a write.
    pub read: u16,
    pub written: u16,
    /// Named as a register operand, rather than in an address.
    pub named: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    None,
    Relative(Address),
    Constant(u64),
    /// Relative to the segment base in this slot of the frame.
    Segment(i32, Address),
}

/// The host registers that stand in during one instruction.
#[derive(Clone, Copy, Default)]
pub struct Temporaries {
    pub evicted: [Option<Reg>; 2],
    /// Holds a constant address or a segment base.
    pub pointer: Option<Reg>,
    pub borrowed: Option<Reg>,
}

impl Temporaries {
    pub fn host(&self, guest: Reg) -> Reg {
        match guest {
            RSP => GUEST_STACK,
            _ if is_evicted(guest) => self.evicted[usize::from(guest - EVICTED[0])].unwrap_or(SCRATCH),
            _ => guest,
        }
    }
}

impl Trace<'_> {
    /// Faults unless the value is an address in the window.
    pub(super) fn probe(&mut self, value: Operand) {
        self.out.probe(SCRATCH, value);
        self.scratch = Scratch::Nothing;
    }

    /// Checks a register with a short displacement, unless it is known to be near the window.
    pub(super) fn confine(&mut self, address: Address) {
        let Some(base) = address.base.filter(|_| self.width.is_64() && !self.bounds.is_confined(address)) else {
            return;
        };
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

    /// The host register that holds the value of the first operand: its own, or scratch.
    pub(super) fn first_operand(&mut self, instruction: &Instruction) -> Option<Reg> {
        if instruction.op0_kind() == OpKind::Register {
            match instruction.op0_register().number() as Reg {
                RSP => {
                    self.out.lea(self.width.is_64(), SCRATCH, Address::at(GUEST_STACK, self.stack_delta));
                    self.scratch = Scratch::Nothing;
                }
                register if is_evicted(register) => self.load_evicted(SCRATCH, register),
                register => return Some(register),
            }
            return Some(SCRATCH);
        }
        let (memory, uses) = (self.memory_operand(instruction)?, self.uses(instruction));
        let temporaries = self.prepare(memory, Uses { written: 0, ..uses }, true)?;
        let mut load = Instruction::default();
        load.set_code(self.width.pick(Code::Mov_r32_rm32, Code::Mov_r64_rm64));
        load.set_op0_register(self.width.pick(Register::EAX, Register::RAX) + u32::from(SCRATCH));
        load.set_op1_kind(OpKind::Memory);
        self.set_memory(&mut load, self.host_address(memory, &temporaries)?, matches!(memory, Memory::Segment(..)));
        self.out.encode(&load)?;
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

    pub(super) fn copy(&mut self, instruction: &Instruction, may_raise: bool) -> Option<()> {
        use Mnemonic::*;
        let (memory, uses) = (self.memory_operand(instruction)?, self.uses(instruction));
        let mnemonic = instruction.mnemonic();
        if mnemonic == Lea
            && let Memory::Constant(value) = memory
        {
            return self.load_address(instruction.op0_register(), value);
        }
        let gathers = instruction.is_vsib();
        if gathers {
            // Its 32-bit indices stay within the guard only from a base that is inside the window.
            self.bounds.forget(instruction.memory_base().number() as Reg);
        }
        if uses.named & 1 << RSP != 0 {
            self.apply_stack_delta();
        }
        let prefetch = matches!(mnemonic, Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchw);
        let accesses = memory != Memory::None && mnemonic != Lea && !prefetch;
        if accesses || may_raise {
            self.mark();
        }
        if (uses.read | uses.written) & EVICTED_MASK == 0 || !self.operate_on_homes(instruction) {
            let temporaries = self.prepare(memory, uses, accesses)?;
            self.encode(instruction, memory, uses, &temporaries)?;
            for register in EVICTED.into_iter().filter(|register| uses.written & 1 << register != 0) {
                self.write_back(register, temporaries.host(register));
            }
            self.give_back(&temporaries);
        }
        if self.width.is_64() {
            let address = if let Memory::Relative(address) = memory { Some(address) } else { None };
            let masked = gathers || matches!(mnemonic, Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq);
            if let Some(address) = address.filter(|_| accesses && !masked) {
                self.bounds.learn(address);
            }
            self.bounds.follow(instruction, address, uses.written);
        }
        Some(())
    }

    fn load_address(&mut self, destination: Register, value: u64) -> Option<()> {
        let register = destination.number() as Reg;
        if destination.size() < 4 || register == RSP {
            return None;
        }
        let value = if destination.is_gpr64() { value } else { u64::from(value as u32) };
        if is_evicted(register) {
            self.out.load_constant(SCRATCH, value);
            self.write_back(register, SCRATCH);
        } else {
            self.out.load_constant(register, value);
        }
        self.bounds.assign_constant(register, value);
        Some(())
    }

    /// The common instructions between two registers can take an evicted one straight from the frame.
    fn operate_on_homes(&mut self, instruction: &Instruction) -> bool {
        use Mnemonic::*;
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        let opcode: &[u8] = match instruction.mnemonic() {
            Add => &[0x03],
            Or => &[0x0b],
            Adc => &[0x13],
            Sbb => &[0x1b],
            And => &[0x23],
            Sub => &[0x2b],
            Xor => &[0x33],
            Cmp => &[0x3b],
            Test => &[0x85],
            Mov => &[0x8b],
            Imul if instruction.op_count() == 2 => &[0x0f, 0xaf],
            _ => return false,
        };
        let wide = to.is_gpr64();
        let both_registers = instruction.op0_kind() == OpKind::Register && instruction.op1_kind() == OpKind::Register;
        if !both_registers || to == from || to.size() < 4 {
            return false;
        }
        let (to, from) = (to.number() as Reg, from.number() as Reg);
        if to == RSP || from == RSP {
            return false;
        }
        if !is_evicted(to) {
            self.out.op(wide, opcode, to, self.location(from));
        } else if instruction.mnemonic() == Mov && wide && !is_evicted(from) {
            self.write_back(to, from);
        } else {
            if instruction.mnemonic() != Mov {
                self.load_evicted(SCRATCH, to);
            }
            self.out.op(wide, opcode, SCRATCH, self.location(from));
            if !matches!(instruction.mnemonic(), Cmp | Test) {
                self.write_back(to, SCRATCH);
            }
        }
        true
    }

    fn uses(&mut self, instruction: &Instruction) -> Uses {
        let bit = |register: Register| if register.is_gpr() { 1u16 << register.full_register().number() } else { 0 };
        let mut uses = Uses::default();
        for operand in (0..instruction.op_count()).filter(|&operand| instruction.op_kind(operand) == OpKind::Register) {
            uses.named |= bit(instruction.op_register(operand));
        }
        uses.read = bit(instruction.memory_base()) | bit(instruction.memory_index());
        // A 32-bit guest has no evicted registers and no bounds to follow.
        if !self.width.is_64() {
            return uses;
        }
        // With a source of zero, these leave their destination as it was.
        let keeps = matches!(instruction.mnemonic(), Mnemonic::Bsf | Mnemonic::Bsr);
        for used in self.info.info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE).used_registers() {
            let (register, access) = (used.register(), used.access());
            if !matches!(access, OpAccess::Read | OpAccess::CondRead) {
                uses.written |= bit(register);
            }
            if access != OpAccess::Write || register.size() < 4 || keeps {
                uses.read |= bit(register);
            }
        }
        // A register that is named but makes no difference still needs a stand-in.
        uses.read |= uses.named & !uses.written;
        uses
    }

    fn memory_operand(&self, instruction: &Instruction) -> Option<Memory> {
        if !instruction.op_kinds().any(|kind| kind == OpKind::Memory) {
            return Some(Memory::None);
        }
        let number = |register: Register| register.is_gpr().then(|| register.number() as Reg);
        let displacement = instruction.memory_displacement64();
        let address = Address {
            base: number(instruction.memory_base()),
            index: number(instruction.memory_index()).map(|index| (index, instruction.memory_index_scale() as u8)),
            displacement: displacement as i32,
        };
        let constant = address.base.is_none() && address.index.is_none();
        let segment = match instruction.segment_prefix() {
            _ if instruction.mnemonic() == Mnemonic::Lea => None,
            Register::FS => Some(slot!(fs_base)),
            Register::GS => Some(slot!(gs_base)),
            _ => None,
        };
        match segment {
            None if constant => Some(Memory::Constant(displacement)),
            None => Some(Memory::Relative(address)),
            Some(base) => {
                let fits = self.width.sign_extend(displacement) == i64::from(address.displacement);
                (fits && address.base != Some(RSP)).then_some(Memory::Segment(base, address))
            }
        }
    }

    /// Checks the address if `accesses`, and loads the temporaries.
    fn prepare(&mut self, memory: Memory, uses: Uses, accesses: bool) -> Option<Temporaries> {
        let check = accesses && self.width.is_64();
        let needs_pointer = match memory {
            Memory::Constant(address) if address >= self.code.memory.window().size() => return None,
            Memory::Constant(address) => self.width.is_64() && address > i32::MAX as u64,
            Memory::Segment(..) => true,
            Memory::Relative(address) if check && address.index.is_none() => {
                if address.displacement.unsigned_abs() < SHORT_DISPLACEMENT {
                    self.confine(address);
                }
                false
            }
            _ => false,
        };
        let temporaries = self.choose_temporaries(uses, needs_pointer)?;
        if let Some(borrowed) = temporaries.borrowed {
            self.out.store(true, frame(slot!(saved)), borrowed);
            self.mark_with(Loan::of(borrowed));
        }
        self.load_temporaries(memory, uses, &temporaries, false);
        let unconfined = match memory {
            Memory::Relative(address) => check && !self.bounds.is_confined(address),
            Memory::Segment(_, address) => check && (address.base.is_some() || address.index.is_some()),
            _ => false,
        };
        if unconfined {
            self.out.lea(true, SCRATCH, self.host_address(memory, &temporaries)?);
            self.probe(Operand::Reg(SCRATCH));
            self.worth_repeating = true;
            self.load_temporaries(memory, uses, &temporaries, true);
        }
        Some(temporaries)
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
                if let Some(base) = address.base.filter(|_| address.index.is_some()) {
                    self.out.lea(true, pointer, Address::sum(pointer, temporaries.host(base)));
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
