//! Copying an instruction with its operands rewritten.
//!
//! Fourteen guest registers stay in the host's of the same name. RSP lives in the host's R11, and R10 is scratch, so
//! the guest's R10 and R11 are *evicted* to the frame. An instruction that names one works on a copy in the scratch
//! register; if it needs a second temporary, a register that it does not name is borrowed.

use iced_x86::{Code, EncodingKind, Instruction, InstructionInfoOptions, Mnemonic, OpAccess, OpKind, Register};

use super::super::assembler::{Address, GUEST_STACK, Operand, RSI, RSP, Reg, SCRATCH, frame};
use super::super::frame::slot;
use super::{Loan, Scratch, Trace};
use crate::memory::LOWEST_ADDRESS;

const EVICTED: [Reg; 2] = [10, 11];
const EVICTED_MASK: u16 = 1 << EVICTED[0] | 1 << EVICTED[1];
/// No instruction uses these without naming them, and none names all five.
const BORROWABLE: [Reg; 5] = [15, 14, 13, 12, 9];
/// Both ends of the window are empty for longer than this, so a base that is outside means that the access faults.
const SHORT_DISPLACEMENT: u32 = LOWEST_ADDRESS as u32 / 2;

pub fn is_evicted(register: Reg) -> bool {
    EVICTED.contains(&register)
}

fn home(evicted: Reg) -> Operand {
    frame(slot!(evicted) + 8 * i32::from(evicted - EVICTED[0]))
}

/// The general registers that an instruction uses, as masks.
#[derive(Clone, Copy, Default)]
struct Uses {
    /// Includes those whose old value may survive a write.
    read: u16,
    written: u16,
    /// Named as a register operand, rather than in an address.
    named: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Memory {
    None,
    Relative(Address),
    Constant(u64),
    /// Relative to the segment base in this slot of the frame.
    Segment(i32, Address),
}

/// The host registers that stand in during one instruction.
#[derive(Clone, Copy, Default)]
struct Temporaries {
    evicted: [Option<Reg>; 2],
    /// Holds a constant address or a segment base.
    pointer: Option<Reg>,
    borrowed: Option<Reg>,
}

impl Temporaries {
    fn host(&self, guest: Reg) -> Reg {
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

    fn distance_from_scratch(&self, address: u64) -> Option<i32> {
        let Scratch::Constant(held) = self.scratch else { return None };
        i32::try_from(address.wrapping_sub(held) as i64).ok()
    }

    fn give_back(&mut self, temporaries: &Temporaries) {
        if let Some(borrowed) = temporaries.borrowed {
            self.out.load(true, borrowed, frame(slot!(saved)));
        }
    }

    fn host_address(&self, memory: Memory, temporaries: &Temporaries) -> Option<Address> {
        let host = |(index, scale)| (temporaries.host(index), scale);
        Some(match (memory, temporaries.pointer) {
            (Memory::None, _) => return None,
            (Memory::Constant(address), None) => Address { displacement: address as i32, ..Address::default() },
            (Memory::Constant(address), Some(SCRATCH)) => Address::at(SCRATCH, self.distance_from_scratch(address)?),
            (Memory::Constant(_), Some(pointer)) => Address::at(pointer, 0),
            (Memory::Segment(_, Address { base, index, displacement }), pointer) => {
                Address { base: pointer, index: index.or(base.map(|base| (base, 1))).map(host), displacement }
            }
            (Memory::Relative(Address { base, index, displacement }), _) => Address {
                base: base.map(|base| temporaries.host(base)),
                index: index.map(host),
                displacement: displacement.checked_add(if base == Some(RSP) { self.stack_delta } else { 0 })?,
            },
        })
    }

    /// `unwrapped` if the base may hold a sum of more than 32 bits.
    fn set_memory(&self, instruction: &mut Instruction, address: Address, unwrapped: bool) {
        let Address { base, index, displacement } = address;
        // A 32-bit guest is confined by the address-size prefix, which a short displacement can do without.
        let short = base.is_some() && index.is_none() && displacement.unsigned_abs() < SHORT_DISPLACEMENT;
        let is_lea = instruction.mnemonic() == Mnemonic::Lea;
        let wide = self.width.is_64() || is_lea || short && !unwrapped && !instruction.is_vsib();
        let register = |number: Reg| if wide { Register::RAX } else { Register::EAX } + u32::from(number);
        instruction.set_memory_base(base.map_or(Register::None, register));
        if !instruction.is_vsib() {
            instruction.set_memory_index(index.map_or(Register::None, |(index, _)| register(index)));
            instruction.set_memory_index_scale(index.map_or(1, |(_, scale)| scale.into()));
        }
        instruction.set_memory_displacement64(if wide { displacement as u64 } else { u64::from(displacement as u32) });
        instruction.set_memory_displ_size(match (base, wide) {
            (Some(_), _) => u32::from(displacement != 0),
            (None, true) => 8,
            (None, false) => 4,
        });
        instruction.set_segment_prefix(if self.out.segmented && !is_lea { Register::GS } else { Register::None });
    }

    fn encode(&mut self, original: &Instruction, memory: Memory, uses: Uses, temporaries: &Temporaries) -> Option<()> {
        let moved = (uses.read | uses.written | uses.named) & (EVICTED_MASK | 1 << RSP) != 0;
        let same_memory = match memory {
            Memory::None => true,
            Memory::Relative(_) => self.width.is_64() && !self.out.segmented,
            _ => false,
        };
        // Prefixes that the decoder ignored could mean something else to a newer processor.
        let plain = !original.has_rep_prefix() && !original.has_repne_prefix() && !original.has_segment_prefix();
        let code = long_mode_code(original.code());
        let same_mode = self.width.is_64() || code == original.code() && original.encoding() == EncodingKind::Legacy;
        if !moved && same_memory && plain && same_mode {
            self.out.raw(self.source.bytes(original.ip()..original.next_ip()));
            return Some(());
        }
        let mut instruction = *original;
        instruction.set_code(code);
        instruction.set_has_rep_prefix(false);
        instruction.set_has_repne_prefix(false);
        instruction.set_segment_prefix(Register::None);
        for operand in (0..instruction.op_count()).filter(|&operand| original.op_kind(operand) == OpKind::Register) {
            let register = instruction.op_register(operand);
            let guest = register.full_register().number() as Reg;
            if register.is_gpr() && (guest == RSP || is_evicted(guest)) {
                instruction.set_op_register(operand, resized(temporaries.host(guest), register.size()));
            }
        }
        if memory == Memory::None {
            return self.out.encode(&instruction);
        }
        let address = self.host_address(memory, temporaries)?;
        let names_high_byte = [original.op0_register(), original.op1_register()]
            .iter()
            .any(|register| (Register::AH..=Register::BH).contains(register));
        if names_high_byte && address.needs_rex() && temporaries.borrowed.is_none() {
            return self.encode_through_rsi(instruction, address);
        }
        self.set_memory(&mut instruction, address, matches!(memory, Memory::Segment(..)));
        self.out.encode(&instruction)
    }

    /// AH to BH cannot be encoded together with R8 to R15, so the address goes through an older register.
    fn encode_through_rsi(&mut self, mut instruction: Instruction, address: Address) -> Option<()> {
        self.out.store(true, frame(slot!(saved)), RSI);
        self.mark_with(Loan::of(RSI));
        self.out.lea(self.width.is_64(), RSI, address);
        self.set_memory(&mut instruction, Address::at(RSI, 0), false);
        self.out.encode(&instruction)?;
        self.out.load(true, RSI, frame(slot!(saved)));
        Some(())
    }
}

/// One of R8 to R15, at this size.
fn resized(register: Reg, size: usize) -> Register {
    let r8 = match size {
        1 => Register::R8L,
        2 => Register::R8W,
        4 => Register::R8D,
        _ => Register::R8,
    };
    r8 + u32::from(register - 8)
}

/// The same instruction in an encoding that 64-bit mode has, and that takes any memory operand.
fn long_mode_code(code: Code) -> Code {
    use Code::*;
    match code {
        Inc_r16 => Inc_rm16,
        Inc_r32 => Inc_rm32,
        Dec_r16 => Dec_rm16,
        Dec_r32 => Dec_rm32,
        Mov_AL_moffs8 => Mov_r8_rm8,
        Mov_AX_moffs16 => Mov_r16_rm16,
        Mov_EAX_moffs32 => Mov_r32_rm32,
        Mov_RAX_moffs64 => Mov_r64_rm64,
        Mov_moffs8_AL => Mov_rm8_r8,
        Mov_moffs16_AX => Mov_rm16_r16,
        Mov_moffs32_EAX => Mov_rm32_r32,
        Mov_moffs64_RAX => Mov_rm64_r64,
        Add_rm8_imm8_82 => Add_rm8_imm8,
        Or_rm8_imm8_82 => Or_rm8_imm8,
        Adc_rm8_imm8_82 => Adc_rm8_imm8,
        Sbb_rm8_imm8_82 => Sbb_rm8_imm8,
        And_rm8_imm8_82 => And_rm8_imm8,
        Sub_rm8_imm8_82 => Sub_rm8_imm8,
        Xor_rm8_imm8_82 => Xor_rm8_imm8,
        Cmp_rm8_imm8_82 => Cmp_rm8_imm8,
        other => other,
    }
}
