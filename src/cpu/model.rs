//! The one processor that every guest sees: x86-64-v3 with ADX, AES, PCLMULQDQ, SHA, RDRAND and FSGSBASE.
//!
//! It calls itself an Intel Haswell, because libraries choose their code by vendor and model and ignore the feature
//! bits of a vendor that they do not know. Fast `rep movsb` is not advertised, so that they prefer vector loops.

use iced_x86::CpuidFeature::{self, *};
use iced_x86::Instruction;

/// The state components that XSAVE manages: x87, SSE and AVX.
pub const XCR0: u64 = 7;
/// The legacy area and the header.
const XSAVE_AVX_OFFSET: u32 = 576;
const XSAVE_AVX_SIZE: u32 = 256;
pub const XSAVE_SIZE: u32 = XSAVE_AVX_OFFSET + XSAVE_AVX_SIZE;

pub const VENDOR: &str = "GenuineIntel";
pub const BRAND: &str = "premain x86-64-v3 processor";
/// Family 6, model 0x3c, stepping 3.
pub const SIGNATURE: u32 = 0x0003_06c3;

const LAST_BASIC_LEAF: u32 = 0xd;
const EXTENDED: u32 = 0x8000_0000;
const LAST_EXTENDED_LEAF: u32 = EXTENDED + 8;
const CACHE_LINE: u32 = 64;

/// Where CPUID reports a feature.
#[derive(Clone, Copy, PartialEq)]
enum Word {
    BasicEcx,
    BasicEdx,
    StructuredEbx,
    ExtendedEcx,
    ExtendedEdx,
}

/// The advertised features, each with its bit.
const fn position(feature: CpuidFeature) -> Option<(Word, u32)> {
    use Word::*;
    Some(match feature {
        FPU => (BasicEdx, 0),
        TSC => (BasicEdx, 4),
        CX8 => (BasicEdx, 8),
        CMOV => (BasicEdx, 15),
        CLFSH => (BasicEdx, 19),
        MMX => (BasicEdx, 23),
        FXSR => (BasicEdx, 24),
        SSE => (BasicEdx, 25),
        SSE2 => (BasicEdx, 26),
        SSE3 => (BasicEcx, 0),
        PCLMULQDQ => (BasicEcx, 1),
        SSSE3 => (BasicEcx, 9),
        FMA => (BasicEcx, 12),
        CMPXCHG16B => (BasicEcx, 13),
        SSE4_1 => (BasicEcx, 19),
        SSE4_2 => (BasicEcx, 20),
        MOVBE => (BasicEcx, 22),
        POPCNT => (BasicEcx, 23),
        AES => (BasicEcx, 25),
        XSAVE => (BasicEcx, 26),
        AVX => (BasicEcx, 28),
        F16C => (BasicEcx, 29),
        RDRAND => (BasicEcx, 30),
        FSGSBASE => (StructuredEbx, 0),
        BMI1 => (StructuredEbx, 3),
        AVX2 => (StructuredEbx, 5),
        BMI2 => (StructuredEbx, 8),
        ADX => (StructuredEbx, 19),
        SHA => (StructuredEbx, 29),
        LZCNT => (ExtendedEcx, 5),
        PREFETCHW => (ExtendedEcx, 8),
        SYSCALL => (ExtendedEdx, 11),
        RDTSCP => (ExtendedEdx, 27),
        X64 => (ExtendedEdx, 29),
        _ => return None,
    })
}

/// Whether instructions of this feature execute. The oldest ones have no CPUID bit.
pub fn advertises(feature: CpuidFeature) -> bool {
    let baseline = matches!(
        feature,
        INTEL8086 | INTEL186 | INTEL286 | INTEL386 | INTEL486 | FPU287 | FPU387 | CPUID | MULTIBYTENOP | PAUSE
    );
    baseline || position(feature).is_some()
}

/// Whether every feature that the instruction needs is advertised.
pub fn has(instruction: &Instruction) -> bool {
    instruction.cpuid_features().iter().all(|&feature| advertises(feature))
}

fn feature_word(word: Word) -> u32 {
    const OS_XSAVE: u32 = 1 << 27;
    const PHYSICAL_ADDRESS_EXTENSION: u32 = 1 << 6;
    const LAHF_IN_64_BIT_MODE: u32 = 1;
    const NO_EXECUTE: u32 = 1 << 20;
    let without_instructions = match word {
        Word::BasicEcx => OS_XSAVE,
        Word::BasicEdx => PHYSICAL_ADDRESS_EXTENSION,
        Word::StructuredEbx => 0,
        Word::ExtendedEcx => LAHF_IN_64_BIT_MODE,
        Word::ExtendedEdx => NO_EXECUTE,
    };
    let here = CpuidFeature::values().filter_map(position).filter(|&(place, _)| place == word);
    here.fold(without_instructions, |bits, (_, bit)| bits | 1 << bit)
}

/// Four bytes of `text`, padded with zeros, as CPUID packs them.
fn text_word(text: &str, index: u32) -> u32 {
    let byte = |at: usize| text.as_bytes().get(4 * index as usize + at).copied().unwrap_or(0);
    u32::from_le_bytes(std::array::from_fn(byte))
}

/// Leaf 4: 32 KB each for data and code, then 256 KB and 8 MB for both.
fn cache(index: u32) -> [u32; 4] {
    const DATA: u32 = 1;
    const CODE: u32 = 2;
    const UNIFIED: u32 = 3;
    const SELF_INITIALISING: u32 = 1 << 8;
    let caches = [(DATA, 1, 8, 32), (CODE, 1, 8, 32), (UNIFIED, 2, 8, 256), (UNIFIED, 3, 16, 8192)];
    caches.get(index as usize).map_or([0; 4], |&(kind, level, ways, kilobytes)| {
        let sets = kilobytes * 1024 / ways / CACHE_LINE;
        [kind | level << 5 | SELF_INITIALISING, (ways - 1) << 22 | (CACHE_LINE - 1), sets - 1, 0]
    })
}

/// EAX, EBX, ECX and EDX after CPUID.
pub fn cpuid(leaf: u32, subleaf: u32) -> [u32; 4] {
    /// One round of descriptors, whose only entry refers to leaf 4.
    const SEE_CACHE_LEAF: u32 = 0xff01;
    const INVARIANT_TSC: u32 = 1 << 8;
    const ADDRESS_BITS: u32 = 48 << 8 | 40;
    match (leaf, subleaf) {
        (0, _) => [LAST_BASIC_LEAF, text_word(VENDOR, 0), text_word(VENDOR, 2), text_word(VENDOR, 1)],
        (1, _) => {
            [SIGNATURE, 1 << 16 | (CACHE_LINE / 8) << 8, feature_word(Word::BasicEcx), feature_word(Word::BasicEdx)]
        }
        (2, _) => [SEE_CACHE_LEAF, 0, 0, 0],
        (4, index) => cache(index),
        (7, 0) => [0, feature_word(Word::StructuredEbx), 0, 0],
        // One thread a core, one core a package. glibc reads on until it meets the second level.
        (0xb, level @ 0..2) => [0, 1, (level + 1) << 8 | level, 0],
        (0xd, 0) => [XCR0 as u32, XSAVE_SIZE, XSAVE_SIZE, 0],
        (0xd, 2) => [XSAVE_AVX_SIZE, XSAVE_AVX_OFFSET, 0, 0],
        (EXTENDED, _) => [LAST_EXTENDED_LEAF, 0, 0, 0],
        (0x8000_0001, _) => [0, 0, feature_word(Word::ExtendedEcx), feature_word(Word::ExtendedEdx)],
        (0x8000_0002..=0x8000_0004, _) => {
            std::array::from_fn(|at| text_word(BRAND, (leaf - EXTENDED - 2) * 4 + at as u32))
        }
        // The second-level cache again: 256 KB, eight ways.
        (0x8000_0006, _) => [0, 0, 256 << 16 | 6 << 12 | CACHE_LINE, 0],
        (0x8000_0007, _) => [0, 0, 0, INVARIANT_TSC],
        (LAST_EXTENDED_LEAF, _) => [ADDRESS_BITS, 0, 0, 0],
        _ => [0; 4],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vendor_is_spelt_in_ebx_edx_ecx() {
        assert_eq!(cpuid(0, 0)[1..], [0x756e_6547, 0x6c65_746e, 0x4965_6e69]);
    }

    #[test]
    fn caches_multiply_out_to_their_sizes() {
        let size = |[_, geometry, sets, _]: [u32; 4]| ((geometry >> 22) + 1) * ((geometry & 0xfff) + 1) * (sets + 1);
        assert_eq!([0, 2, 3].map(|index| size(cpuid(4, index))), [32 << 10, 256 << 10, 8 << 20]);
        assert_eq!(cpuid(4, 4), [0; 4]);
    }
}
