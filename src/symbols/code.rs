//! Looking at a guest's code and data without the guest being able to tell.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind, Register};

use crate::cpu::Cpu;
use crate::image::unwind_x64::Reader;
use crate::memory::{Memory, PAGE_SIZE, Protection, page_floor};

const LONGEST_INSTRUCTION: u64 = 15;
/// A call without prefixes takes from two to this many bytes.
const LONGEST_CALL: u64 = 7;

/// Reads that leave guard pages armed.
#[derive(Clone, Copy)]
pub struct Peek<'a>(pub &'a Memory);

impl Peek<'_> {
    /// At most a page.
    pub fn read(self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let last = address.checked_add(bytes.len() as u64)?.checked_sub(1)?;
        let safe = |address| self.0.region_at(address).is_some_and(|it| !it.protection.contains(Protection::GUARD));
        (safe(address) && (page_floor(last) == page_floor(address) || safe(last))).then_some(())?;
        self.0.read_bytes(address, bytes).ok()
    }

    pub fn number(self, address: u64, size: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, bytes.get_mut(..size as usize)?)?;
        Some(u64::from_le_bytes(bytes))
    }

    pub fn word(self, address: u64) -> Option<u64> {
        self.number(address, self.0.width().bytes())
    }

    /// An element of an array of pointers.
    pub fn element(self, array: u64, index: u64) -> Option<u64> {
        self.word(array.wrapping_add(index.wrapping_mul(self.0.width().bytes())))
    }

    /// The zero-terminated string of `unit`-byte characters at `address`, or its first `limit`.
    pub fn string(self, address: u64, unit: u64, limit: u64) -> Option<Vec<u16>> {
        let characters = (0..limit).map(|index| self.number(address.wrapping_add(index * unit), unit));
        characters.take_while(|&character| character != Some(0)).map(|character| Some(character? as u16)).collect()
    }

    pub fn is_code(self, address: u64) -> bool {
        self.0.region_at(address).is_some_and(|region| region.protection.contains(Protection::EXECUTE))
    }
}

impl Reader for Peek<'_> {
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }
}

/// The instruction at `address`, if there is a valid one.
pub fn disassemble(memory: &Memory, address: u64) -> Option<Instruction> {
    let decode = |length: u64| {
        let bytes = &mut [0; LONGEST_INSTRUCTION as usize][..length as usize];
        Peek(memory).read(address, bytes)?;
        Some(Decoder::with_ip(memory.width().bits(), bytes, address, DecoderOptions::NONE).decode())
            .filter(|instruction| !instruction.is_invalid())
    };
    decode(LONGEST_INSTRUCTION.min(PAGE_SIZE - address % PAGE_SIZE)).or_else(|| decode(LONGEST_INSTRUCTION))
}

/// The instructions from `address` on, in the order in which they lie.
pub fn instructions(memory: &Memory, address: u64) -> impl Iterator<Item = Instruction> {
    std::iter::successors(disassemble(memory, address), |previous| disassemble(memory, previous.next_ip()))
}

pub fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}

/// The call that would return to `address`.
pub fn call_before(memory: &Memory, address: u64) -> Option<Instruction> {
    /// A direct call is the most likely, and the least likely to appear by chance.
    const DIRECT: u64 = 5;
    Peek(memory).is_code(address).then_some(())?;
    let mut candidates =
        [DIRECT].into_iter().chain(2..=LONGEST_CALL).filter_map(|back| disassemble(memory, address.wrapping_sub(back)));
    candidates.find(|instruction| is_call(instruction) && instruction.next_ip() == address)
}

pub fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// The address of a memory operand that depends on no register.
pub fn fixed_address(instruction: &Instruction) -> Option<u64> {
    let fixed = instruction.is_ip_rel_memory_operand()
        || (instruction.memory_base() == Register::None && instruction.memory_index() == Register::None);
    let flat = !matches!(instruction.segment_prefix(), Register::FS | Register::GS);
    (has_memory_operand(instruction) && fixed && flat).then(|| instruction.memory_displacement64())
}

/// The address of the memory operand, given the registers.
pub fn operand_address(instruction: &Instruction, cpu: &Cpu) -> Option<u64> {
    let operand = instruction.op_kinds().position(|kind| kind == OpKind::Memory)?;
    let address = instruction.virtual_address(operand as u32, 0, |register, _, _| match register {
        Register::FS => Some(cpu.fs_base),
        Register::GS => Some(cpu.gs_base),
        _ if register.is_segment_register() => Some(0),
        _ => register.is_gpr().then(|| cpu.gpr[register.full_register().number()]),
    });
    address.map(|address| cpu.width.truncate(address))
}

/// Where a direct call or jump goes, or one through a fixed slot such as an import's.
pub fn fixed_target(memory: &Memory, instruction: &Instruction) -> Option<u64> {
    match instruction.flow_control() {
        FlowControl::IndirectCall | FlowControl::IndirectBranch => Peek(memory).word(fixed_address(instruction)?),
        _ => Some(instruction.near_branch_target()).filter(|&target| target != 0),
    }
}

/// The function behind `address`, if that is just an import's jump.
pub fn behind_import_thunk(memory: &Memory, address: u64) -> u64 {
    let thunk = disassemble(memory, address).filter(Instruction::is_jmp_near_indirect);
    thunk.and_then(|thunk| fixed_target(memory, &thunk)).unwrap_or(address)
}
