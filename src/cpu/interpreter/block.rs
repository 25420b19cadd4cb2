//! Decoding straight-line runs of instructions, and choosing each one's handler.

use std::ops::Range;

use iced_x86::{
    Code, CodeSize, CpuidFeature, Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind,
    Register,
};

use super::{Handler, Op, integer, vector, x87};
use crate::cpu::{CodeSpace, Fault, model};
use crate::memory::{Memory, Width};

const MAX_INSTRUCTION_BYTES: usize = 15;
const MAX_BLOCK_BYTES: usize = 256;

/// Instructions that run one after another. Only the last can branch, and only the first can be a stop point or
/// cross into another page.
pub struct Block {
    pub bytes: Range<u64>,
    /// Where execution goes on if the last instruction does not branch.
    pub next: u64,
    pub ops: Box<[Op]>,
    pub is_stop_point: bool,
    /// What was decoded, if it can change without notice.
    volatile_code: Option<Box<[u8]>>,
}

impl Block {
    pub fn decode(code: &CodeSpace, start: u64, max_ops: usize) -> Result<Self, Fault> {
        let mut buffer = [0; MAX_BLOCK_BYTES];
        let wanted = MAX_BLOCK_BYTES.min(max_ops * MAX_INSTRUCTION_BYTES);
        let (bytes, volatile) = fetch(&code.memory, start, &mut buffer[..wanted])?;
        let stop_point = code.first_stop_point(start + 1..start + bytes.len() as u64);
        let (mut ops, mut len, mut next) = (Vec::new(), 0, start);
        while ops.len() < max_ops && stop_point.is_none_or(|stop_point| next < stop_point) {
            let (instruction, cut_off) = decode_one(&code.memory, &bytes[len..], start + len as u64);
            if cut_off && !ops.is_empty() {
                break;
            }
            ops.push(Op::new(&instruction, select(&instruction)));
            (len, next) = (len + instruction.len(), code.memory.width().truncate(instruction.next_ip()));
            if ends_block(&instruction) || volatile && may_store(&instruction) {
                break;
            }
        }
        // Whether an instruction is invalid can depend on more bytes than the decoder says it took.
        if ops.last().is_some_and(|op| op.instruction.is_invalid()) {
            len = bytes.len();
        }
        Ok(Self {
            bytes: start..start + len as u64,
            next,
            ops: ops.into(),
            is_stop_point: code.is_stop_point(start),
            volatile_code: volatile.then(|| bytes[..len].into()),
        })
    }

    /// Loading SS holds a single-step trap back until after the next instruction.
    pub fn delays_trap(&self) -> bool {
        let first = &self.ops[0].instruction;
        first.op0_register() == Register::SS && matches!(first.mnemonic(), Mnemonic::Mov | Mnemonic::Pop)
    }

    /// Whether the code is still what was decoded, as far as the memory's log of changes cannot tell.
    #[inline(always)]
    pub fn is_current(&self, memory: &Memory) -> bool {
        self.volatile_code.as_ref().is_none_or(|code| holds(memory, self.bytes.start, code))
    }
}

#[inline(never)]
fn holds(memory: &Memory, address: u64, code: &[u8]) -> bool {
    let now = &mut [0; MAX_BLOCK_BYTES][..code.len()];
    memory.read_bytes(address, now).is_ok() && now == code
}

/// The first instruction in `bytes`, and whether it needs more of them.
fn decode_one(memory: &Memory, bytes: &[u8], address: u64) -> (Instruction, bool) {
    if let Some(mut instruction) = decode_start_up(bytes, memory.width()) {
        instruction.set_ip(address);
        return (instruction, false);
    }
    let mut decoder = Decoder::with_ip(memory.width().bits(), bytes, address, DecoderOptions::NONE);
    (decoder.decode(), decoder.last_error() == DecoderError::NoMoreBytes)
}

/// Translated programs often leave only these to the interpreter, and need not wait for the decoder's tables.
fn decode_start_up(bytes: &[u8], width: Width) -> Option<Instruction> {
    let (code, len, stack_offset) = match *bytes {
        [0x0f, 0xa2, ..] => (Code::Cpuid, 2, None),
        [0x0f, 0x31, ..] => (Code::Rdtsc, 2, None),
        [0x0f, 0x01, 0xd0, ..] => (Code::Xgetbv, 3, None),
        [0x0f, 0xae, 0x64, 0x24, offset @ ..0x80, ..] => (Code::Xsave_mem, 5, Some(offset)),
        [0x0f, 0xae, 0x6c, 0x24, offset @ ..0x80, ..] => (Code::Xrstor_mem, 5, Some(offset)),
        _ => return None,
    };
    let mut instruction = Instruction::new();
    instruction.set_code(code);
    instruction.set_len(len);
    instruction.set_code_size(width.pick(CodeSize::Code32, CodeSize::Code64));
    if let Some(offset) = stack_offset {
        instruction.set_op0_kind(OpKind::Memory);
        instruction.set_memory_base(width.pick(Register::ESP, Register::RSP));
        instruction.set_memory_displacement32(offset.into());
        instruction.set_memory_displ_size(1);
    }
    Some(instruction)
}

/// The code at `start`, and whether it is volatile. Touches the next page only if the first instruction needs it.
fn fetch<'a>(memory: &Memory, start: u64, buffer: &'a mut [u8]) -> Result<(&'a [u8], bool), Fault> {
    let first = memory.fetch_code(start, buffer)?;
    if first.len < MAX_INSTRUCTION_BYTES && decode_one(memory, &buffer[..first.len], start).1 {
        let next_page = memory.width().truncate(start + first.len as u64);
        let second = memory.fetch_code(next_page, &mut buffer[first.len..MAX_INSTRUCTION_BYTES])?;
        return Ok((&buffer[..MAX_INSTRUCTION_BYTES], first.volatile || second.volatile));
    }
    Ok((&buffer[..first.len], first.volatile))
}

fn select(instruction: &Instruction) -> Handler {
    let invalid: Handler = |_, _| Err(Fault::InvalidOpcode);
    let known = model::has(instruction);
    if integer::is_hint(instruction) {
        |_, _| Ok(())
    } else if instruction.is_privileged() && (known || is_on_every_processor(instruction)) {
        |_, _| Err(Fault::Privileged)
    } else if known {
        let handler = integer::select(instruction).or_else(|| vector::select(instruction));
        handler.or_else(|| x87::select(instruction)).unwrap_or(invalid)
    } else {
        invalid
    }
}

/// Kernel instructions whose features the model has no reason to advertise.
fn is_on_every_processor(instruction: &Instruction) -> bool {
    matches!(instruction.cpuid_features(), [CpuidFeature::MSR | CpuidFeature::RDPMC | CpuidFeature::SEP])
}

/// Besides branches, those that can stop midway, set the trap flag or read the instruction count.
fn ends_block(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    instruction.flow_control() != FlowControl::Next
        || instruction.is_string_instruction() && (instruction.has_rep_prefix() || instruction.has_repne_prefix())
        || matches!(instruction.mnemonic(), Popf | Popfd | Popfq | Rdtsc | Rdtscp | Rdrand)
}

/// An instruction stores to the stack or to its first operand, if at all.
fn may_store(instruction: &Instruction) -> bool {
    instruction.is_stack_instruction() || instruction.op0_kind() != OpKind::Register
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_up_instructions_are_what_the_decoder_makes_of_them() {
        let plain: [&[u8]; 3] = [&[0x0f, 0xa2], &[0x0f, 0x31], &[0x0f, 0x01, 0xd0]];
        let on_stack = (0..0x80).flat_map(|offset| [0x64, 0x6c].map(|modrm| vec![0x0f, 0xae, modrm, 0x24, offset]));
        for bytes in on_stack.chain(plain.map(Vec::from)) {
            for width in [Width::Bits32, Width::Bits64] {
                let mut ours = decode_start_up(&bytes, width).unwrap();
                ours.set_ip(0);
                assert!(ours.eq_all_bits(&Decoder::new(width.bits(), &bytes, 0).decode()), "{bytes:x?}");
            }
        }
    }
}
