//! Choosing the guest instructions of a trace: a straight run through branches and calls, within one page.

use iced_x86::{Decoder, DecoderError, DecoderOptions, Instruction};

use super::classify::{Class, Classifier};
use crate::cpu::{CodeSpace, HOST_CALL_LENGTH, HOST_CALL_OPCODE};

pub const MAX_INSTRUCTIONS: usize = 48;
const MAX_BYTES: usize = 384;
const LONGEST_INSTRUCTION: usize = 15;

#[derive(Clone, Copy)]
pub struct Decoded {
    pub instruction: Instruction,
    pub class: Class,
}

pub struct Source {
    pub start: u64,
    /// Empty if the first instruction cannot be fetched.
    pub instructions: Vec<Decoded>,
    pub volatile: bool,
    bytes: [u8; MAX_BYTES],
}

impl Default for Source {
    fn default() -> Self {
        Self { start: 0, instructions: Vec::new(), volatile: false, bytes: [0; MAX_BYTES] }
    }
}

impl Source {
    pub fn decode(&mut self, code: &CodeSpace, classifier: &mut Classifier, start: u64) {
        self.start = start;
        self.instructions.clear();
        let Ok(fetched) = code.memory.fetch_code(start, &mut self.bytes) else { return };
        self.volatile = fetched.volatile;
        self.decode_bytes(code, classifier, fetched.len, MAX_INSTRUCTIONS);
        // Only an instruction that straddles the boundary may touch the next page, which may be data.
        if self.instructions.is_empty()
            && let Some(rest) = self.bytes.get_mut(fetched.len..LONGEST_INSTRUCTION)
            && let Ok(more) = code.memory.fetch_code(start + fetched.len as u64, rest)
        {
            self.volatile |= more.volatile;
            self.decode_bytes(code, classifier, fetched.len + more.len, 1);
        }
    }

    fn decode_bytes(&mut self, code: &CodeSpace, classifier: &mut Classifier, len: usize, limit: usize) {
        let stop = code.first_stop_point(self.start + 1..self.start + len as u64).unwrap_or(u64::MAX);
        let bits = code.memory.width().bits();
        let mut decoder = Decoder::with_ip(bits, &self.bytes[..len], self.start, DecoderOptions::NONE);
        while self.instructions.len() < limit && decoder.ip() < stop {
            let rest = &self.bytes[decoder.position()..len];
            let instruction = decoder.decode();
            let class = match decoder.last_error() {
                DecoderError::NoMoreBytes => return,
                DecoderError::None if rest.starts_with(&HOST_CALL_OPCODE) => Class::HostCall,
                DecoderError::None => classifier.classify(&instruction),
                _ => Class::Interpret,
            };
            self.instructions.push(Decoded { instruction, class });
            if !class.continues() || self.volatile && class.ends_block() {
                return;
            }
        }
    }

    pub fn end(&self) -> u64 {
        self.instructions.last().map_or(self.start + 1, |last| last.instruction.next_ip())
    }

    pub fn bytes(&self, range: std::ops::Range<u64>) -> &[u8] {
        &self.bytes[(range.start - self.start) as usize..(range.end - self.start) as usize]
    }

    pub fn host_call_number(&self, instruction: &Instruction) -> i32 {
        let number = self.bytes(instruction.ip() + HOST_CALL_OPCODE.len() as u64..instruction.ip() + HOST_CALL_LENGTH);
        i32::from_le_bytes(std::array::from_fn(|index| number[index]))
    }
}
