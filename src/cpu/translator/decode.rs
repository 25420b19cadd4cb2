//! Choosing the guest instructions of a trace: a straight run through branches and calls, within one page.

use super::form::{Class, need};
use super::instruction::{Instruction, LONGEST, LOOKAHEAD};
use crate::cpu::CodeSpace;
use crate::memory::Width;

pub const MAX_INSTRUCTIONS: usize = 60;
/// Longer traces run faster, but the more branches come before an instruction, the less likely it is to run at all.
const START_UP_BRANCHES: usize = 3;
const MAX_BYTES: usize = 384;

/// The bytes that a trace may be made from.
pub struct Source {
    pub start: u64,
    pub volatile: bool,
    pub is_stop_point: bool,
    len: usize,
    /// No instruction but the first starts this far in.
    stop: usize,
    bytes: [u8; MAX_BYTES + LOOKAHEAD],
    width: Width,
    /// The bits of [`need`] that do not hold.
    lacking: u16,
}

/// The instructions that have been read from a source. Each is read while the one before it is compiled, which keeps
/// the processor busy during the steps that have to wait for each other.
#[derive(Default)]
pub struct Decoder {
    pub instructions: Vec<Instruction>,
    len: usize,
    /// How many more conditional branches there may be; zero once the trace is complete.
    branches: usize,
}

/// The translator's own code needs AVX2 and BMI2; every such processor has what the allow-list takes for granted.
pub fn host_is_supported() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("lzcnt")
}

impl Source {
    pub fn new(code: &CodeSpace) -> Self {
        let width = code.memory.width();
        let conditions = [
            (need::FMA, is_x86_feature_detected!("fma")),
            (need::F16C, is_x86_feature_detected!("f16c")),
            (need::MOVBE, is_x86_feature_detected!("movbe")),
            (need::ADX, is_x86_feature_detected!("adx")),
            (need::AES, is_x86_feature_detected!("aes")),
            (need::PCLMULQDQ, is_x86_feature_detected!("pclmulqdq")),
            (need::SHA, is_x86_feature_detected!("sha")),
            (need::NO_DETERMINISM, !code.deterministic),
            (need::LONG_MODE, width.is_64()),
        ];
        let lacking = conditions.iter().filter(|(_, holds)| !holds).map(|(bit, _)| bit).sum();
        Self { start: 0, volatile: false, is_stop_point: false, len: 0, stop: 0, bytes: [0; _], width, lacking }
    }

    /// Adds bytes up to `limit`, or to the end of their page.
    fn fetch(&mut self, code: &CodeSpace, limit: usize) -> Option<()> {
        let fetched =
            code.memory.fetch_code(self.start + self.len as u64, self.bytes.get_mut(self.len..limit)?).ok()?;
        (self.len, self.volatile) = (self.len + fetched.len, self.volatile | fetched.volatile);
        // So that an instruction that is cut off parses the same way each time.
        self.bytes[self.len..][..LOOKAHEAD].fill(0);
        Some(())
    }

    /// Whether the trace might have an instruction at an address that comes after its start.
    pub fn may_reach(&self, address: u64) -> bool {
        address < self.start + self.stop as u64
    }

    /// More than the instruction at this address.
    #[inline(always)]
    pub fn bytes_at(&self, ip: u64) -> &[u8; LONGEST + 1] {
        self.bytes[(ip - self.start) as usize..].first_chunk().expect("the buffer is padded")
    }

    pub fn bytes_before(&self, end: u64) -> &[u8] {
        &self.bytes[..(end - self.start) as usize]
    }
}

impl Decoder {
    /// Reads the first instruction, unless it cannot be fetched.
    pub fn start(&mut self, source: &mut Source, code: &CodeSpace, start: u64) -> Option<()> {
        (source.start, source.len, source.volatile) = (start, 0, false);
        source.fetch(code, MAX_BYTES)?;
        let end = start + source.len as u64;
        source.stop = (code.first_stop_point(start..end).unwrap_or(end) - start) as usize;
        source.is_stop_point = source.stop == 0;
        let runs_once = code.start_up_code.get().is_some_and(|range| range.contains(&start));
        self.instructions.clear();
        (self.len, self.branches) = (0, if runs_once { START_UP_BRANCHES } else { MAX_INSTRUCTIONS });
        self.advance(source);
        // Only an instruction that straddles the boundary may touch the next page, which may be data.
        if self.instructions.is_empty() {
            source.fetch(code, LONGEST)?;
            self.branches = 1;
            self.advance(source);
        }
        self.instructions.first().map(drop)
    }

    /// Reads another instruction, if the trace has one.
    #[inline(never)]
    pub fn advance(&mut self, source: &Source) {
        if self.branches == 0 {
            return;
        }
        let (bytes, ip) =
            (source.bytes[self.len..].first_chunk().expect("it is padded"), source.start + self.len as u64);
        let &Instruction { class, len, .. } =
            Instruction::parse(&mut self.instructions, bytes, ip, source.width, source.lacking);
        let len = self.len + usize::from(len);
        if len > source.len {
            self.instructions.pop();
            self.branches = 0;
            return;
        }
        let is_full = (len >= source.stop) | (self.instructions.len() == MAX_INSTRUCTIONS);
        let is_last = is_full | !class.continues() | source.volatile & class.ends_block();
        self.len = len;
        self.branches =
            std::hint::select_unpredictable(is_last, 0, self.branches - usize::from(class == Class::Branch));
    }

    pub fn finish(&mut self, source: &Source) {
        while self.branches != 0 {
            self.advance(source);
        }
    }

    /// Of the instructions so far.
    pub fn end(&self, source: &Source) -> u64 {
        source.start + self.len as u64
    }
}
