//! Choosing the guest instructions of a trace: a straight run through branches and calls, within one page.

use super::form::{Class, need};
use super::instruction::{Instruction, LONGEST, LOOKAHEAD};
use crate::cpu::CodeSpace;

pub const MAX_INSTRUCTIONS: usize = 60;
/// Longer traces run faster, but the more branches come before an instruction, the less likely it is to run at all.
const START_UP_BRANCHES: usize = 3;
const MAX_BYTES: usize = 384;

pub struct Source {
    pub start: u64,
    /// Empty if the first instruction cannot be fetched.
    pub instructions: Vec<Instruction>,
    pub volatile: bool,
    bytes: [u8; MAX_BYTES + LOOKAHEAD],
    /// The bits of [`need`] that do not hold.
    lacking: u16,
}

/// The translator's own code needs AVX2 and BMI2; every such processor has what the allow-list takes for granted.
pub fn host_is_supported() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("lzcnt")
}

impl Source {
    pub fn new(code: &CodeSpace) -> Self {
        let conditions = [
            (need::FMA, is_x86_feature_detected!("fma")),
            (need::F16C, is_x86_feature_detected!("f16c")),
            (need::MOVBE, is_x86_feature_detected!("movbe")),
            (need::ADX, is_x86_feature_detected!("adx")),
            (need::AES, is_x86_feature_detected!("aes")),
            (need::PCLMULQDQ, is_x86_feature_detected!("pclmulqdq")),
            (need::SHA, is_x86_feature_detected!("sha")),
            (need::NO_DETERMINISM, !code.deterministic),
            (need::LONG_MODE, code.memory.width().is_64()),
        ];
        let lacking = conditions.iter().filter(|(_, holds)| !holds).map(|(bit, _)| bit).sum();
        Self { start: 0, instructions: Vec::new(), volatile: false, bytes: [0; _], lacking }
    }

    pub fn decode(&mut self, code: &CodeSpace, start: u64) {
        self.start = start;
        self.instructions.clear();
        let Ok(fetched) = code.memory.fetch_code(start, &mut self.bytes[..MAX_BYTES]) else { return };
        self.volatile = fetched.volatile;
        self.decode_bytes(code, fetched.len, MAX_INSTRUCTIONS);
        // Only an instruction that straddles the boundary may touch the next page, which may be data.
        if self.instructions.is_empty()
            && let Some(rest) = self.bytes.get_mut(fetched.len..LONGEST)
            && let Ok(more) = code.memory.fetch_code(start + fetched.len as u64, rest)
        {
            self.volatile |= more.volatile;
            self.decode_bytes(code, fetched.len + more.len, 1);
        }
    }

    fn decode_bytes(&mut self, code: &CodeSpace, len: usize, limit: usize) {
        let (width, end) = (code.memory.width(), self.start + len as u64);
        let stop = code.first_stop_point(self.start + 1..end).unwrap_or(end);
        // So that an instruction that is cut off parses the same way each time.
        self.bytes[len..][..LOOKAHEAD].fill(0);
        let runs_once = code.start_up_code.get().is_some_and(|range| range.contains(&self.start));
        let (mut ip, mut branches) = (self.start, if runs_once { START_UP_BRANCHES } else { limit });
        while self.instructions.len() < limit && ip < stop {
            let bytes = self.bytes[(ip - self.start) as usize..].first_chunk().expect("the buffer is padded");
            let instruction = self.instructions.push_mut(Instruction::interpreted(ip));
            instruction.parse(bytes, width, self.lacking);
            ip = instruction.next_ip();
            if ip > end {
                self.instructions.pop();
                return;
            }
            branches -= usize::from(instruction.class == Class::Branch);
            if branches == 0 || !instruction.class.continues() || self.volatile && instruction.class.ends_block() {
                return;
            }
        }
    }

    pub fn end(&self) -> u64 {
        self.instructions.last().map_or(self.start + 1, Instruction::next_ip)
    }

    /// More than the instruction at this address.
    pub fn bytes_at(&self, ip: u64) -> &[u8; LONGEST + 1] {
        self.bytes[(ip - self.start) as usize..].first_chunk().expect("the buffer is padded")
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..(self.end() - self.start) as usize]
    }
}
