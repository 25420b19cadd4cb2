//! Which encodings the differential test must run, and why it leaves some out.

use iced_x86::{Code, CpuidFeature, DecoderOptions, MemorySize, Mnemonic};
use premain::cpu::model;
use premain::memory::Width;

/// Every encoding of an advertised feature, and the CET instructions that are no-ops without it.
pub fn advertised(width: Width) -> impl Iterator<Item = Code> {
    Code::values().filter(move |code| {
        let form = code.op_code();
        let is_cet_hint = code.cpuid_features() == [CpuidFeature::CET_IBT]
            || matches!(code.mnemonic(), Mnemonic::Rdsspd | Mnemonic::Rdsspq);
        form.is_instruction()
            && width.pick(form.mode32(), form.mode64() && form.intel_decoder64())
            && form.decoder_option() == DecoderOptions::NONE
            && (is_cet_hint || code.cpuid_features().iter().all(|&feature| model::advertises(feature)))
    })
}

/// Why the host cannot be the reference for an encoding.
pub fn exemption(code: Code) -> Option<&'static str> {
    use Mnemonic::*;
    Some(match code.mnemonic() {
        _ if code == Code::Ud0 => "AMD's form, without operands; the decoder gives Intel's, which is covered",
        _ if code.op_code().fwait() => "an assembler's name for `wait` and another instruction, which are both covered",
        _ if matches!(code, Code::Reservednop_rm16_r16_0F0D | Code::Reservednop_rm32_r32_0F0D)
            || code == Code::Reservednop_rm64_r64_0F0D =>
        {
            "a no-op on Intel's processors, invalid on AMD's"
        }
        _ if code.op_code().memory_size() == MemorySize::SegPtr64 => "AMD's processors have no 80-bit far pointers",
        Cpuid | Xgetbv | Rdtsc | Rdtscp | Rdrand => "the answer differs between processors or runs; see behaviour.rs",
        Syscall | Int => "enters the host's kernel; see behaviour.rs",
        Sgdt | Sidt | Sldt | Str | Smsw => "the answer depends on the host's kernel",
        Sysret | Sysretq => "the fault depends on the vendor and the mode",
        _ => return None,
    })
}
