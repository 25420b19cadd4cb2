//! Writing a guest instruction out for the host, once its temporaries are in place.

use iced_x86::{Code, EncodingKind, Instruction, Mnemonic, OpKind, Register};

use super::super::assembler::{Address, RSI, RSP, Reg, SCRATCH, frame};
use super::super::frame::slot;
use super::operands::{EVICTED_MASK, Memory, SHORT_DISPLACEMENT, Temporaries, Uses, is_evicted};
use super::{Loan, Trace};

impl Trace<'_> {
    pub(super) fn host_address(&self, memory: Memory, temporaries: &Temporaries) -> Option<Address> {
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
    pub(super) fn set_memory(&self, instruction: &mut Instruction, address: Address, unwrapped: bool) {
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

    pub(super) fn encode(
        &mut self,
        original: &Instruction,
        memory: Memory,
        uses: Uses,
        temporaries: &Temporaries,
    ) -> Option<()> {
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
