//! Random machine code for one row of iced-x86's tables.
//!
//! The table gives the opcode and the prefixes that select it. Everything else is drawn at random until the decoder
//! agrees, which reaches every register, addressing form and redundant encoding.

use fastrand::Rng;
use iced_x86::{
    Code, ConstantOffsets, Decoder, DecoderOptions, EncodingKind, Instruction, MandatoryPrefix, OpCodeInfo,
    OpCodeTableKind,
};
use premain::cpu::HOST_CALL_OPCODE;
use premain::memory::Width;

use crate::values::{integer, one_in, pick};

pub struct Encoded {
    pub bytes: Vec<u8>,
    pub instruction: Instruction,
    pub offsets: ConstantOffsets,
}

impl Encoded {
    pub fn decode(width: Width, bytes: &[u8], address: u64) -> Self {
        let mut decoder = Decoder::with_ip(width.bits(), bytes, address, DecoderOptions::NONE);
        let instruction = decoder.decode();
        let offsets = decoder.get_constant_offsets(&instruction);
        Self { bytes: bytes[..instruction.len()].to_vec(), instruction, offsets }
    }

    pub fn random(rng: &mut Rng, code: Code, width: Width, address: u64) -> Self {
        const ATTEMPTS: usize = 100_000;
        let candidates =
            std::iter::repeat_with(|| Self::decode(width, &candidate(rng, code.op_code(), width), address));
        let found = candidates
            .take(ATTEMPTS)
            .find(|encoded| encoded.instruction.code() == code && !encoded.bytes.starts_with(&HOST_CALL_OPCODE));
        found.unwrap_or_else(|| panic!("{code:?} is advertised, but neither generated nor exempt"))
    }

    /// Overwrites the displacement or the immediate.
    pub fn patched(mut self, width: Width, offset: usize, size: usize, value: u64) -> Self {
        self.bytes[offset..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        Self::decode(width, &self.bytes, self.instruction.ip())
    }
}

fn candidate(rng: &mut Rng, form: &OpCodeInfo, width: Width) -> Vec<u8> {
    let mut bytes = optional_prefixes(rng, form, width);
    let map = match form.table() {
        OpCodeTableKind::T0F => 1,
        OpCodeTableKind::T0F38 => 2,
        OpCodeTableKind::T0F3A => 3,
        _ => 0,
    };
    let mandatory = match form.mandatory_prefix() {
        MandatoryPrefix::P66 => 1,
        MandatoryPrefix::PF3 => 2,
        MandatoryPrefix::PF2 => 3,
        _ => 0,
    };
    if form.encoding() == EncodingKind::VEX {
        let no_register = if rng.bool() { 0x78 } else { 0 };
        let last = rng.u8(..) & !3 | no_register | mandatory;
        if map == 1 && rng.bool() {
            bytes.extend([0xc5, last])
        } else {
            bytes.extend([0xc4, rng.u8(..) << 5 | map, last])
        }
    } else {
        bytes.extend([None, Some(0x66), Some(0xf3), Some(0xf2)][usize::from(mandatory)]);
        // AMD's processors take `pause` with REX.B for an exchange.
        let has_rex = width.is_64() && form.code() != Code::Pause && !one_in(rng, 3);
        bytes.extend(has_rex.then(|| rng.u8(0x40..0x50)));
        bytes.extend([&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]][usize::from(map)]);
    }
    // The low bits of some opcodes name a register.
    let opcode = form.op_code() | if names_register(form) { rng.u32(..8) } else { 0 };
    bytes.extend(&opcode.to_be_bytes()[4 - form.op_code_len() as usize..]);
    let modrm = rng.u8(..) | if one_in(rng, 3) { 0xc0 } else { 0 };
    if form.is_group() {
        bytes.push(modrm & !0x38 | (form.group_index() as u8) << 3);
    } else if rng.bool() {
        bytes.push(modrm);
    }
    while bytes.len() < 20 {
        let size = pick(rng, &[1, 1, 4]);
        bytes.extend(&integer(rng, size).to_le_bytes()[..size]);
    }
    bytes
}

fn names_register(form: &OpCodeInfo) -> bool {
    use iced_x86::OpCodeOperandKind::*;
    form.op_kinds().iter().any(|kind| matches!(kind, r8_opcode | r16_opcode | r32_opcode | r64_opcode | sti_opcode))
}

fn optional_prefixes(rng: &mut Rng, form: &OpCodeInfo, width: Width) -> Vec<u8> {
    // CS is left out of 32-bit code: the hardware refuses stores through it, and premain has no segment protection.
    let segment = pick(rng, &[0x64, 0x65, 0x64, 0x65, 0x26, 0x36, 0x3e, width.pick(0x3e, 0x2e)]);
    let prefixes = [
        (one_in(rng, 6), segment),
        (one_in(rng, 8), 0x67),
        (form.operand_size() == 16, 0x66),
        (form.can_use_lock_prefix() && one_in(rng, 3), 0xf0),
        (form.can_use_rep_prefix() && rng.bool(), 0xf3),
        (form.can_use_repne_prefix() && one_in(rng, 3) || form.can_use_bnd_prefix() && one_in(rng, 8), 0xf2),
    ];
    prefixes.into_iter().filter_map(|(wanted, prefix)| wanted.then_some(prefix)).collect()
}
