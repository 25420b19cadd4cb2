//! Writing a guest instruction out for the host, once its temporaries are in place.

use super::super::assembler::{Address, Encoding, Mode, NO_REGISTER, Operand, RSI, RSP, SCRATCH, frame};
use super::super::form::{Access, Field, Role};
use super::super::frame::slot;
use super::super::gate::ANCHOR;
use super::super::instruction::{Instruction, Memory, Uses};
use super::operands::{SHORT_DISPLACEMENT, Temporaries, home};
use super::{Loan, Trace};

impl Trace<'_> {
    /// Writes an instruction that needs no temporary.
    #[inline(always)]
    pub(super) fn encode_simply(&mut self, instruction: &Instruction, memory: Memory, uses: Uses) -> Option<()> {
        let same_address = matches!(memory, Memory::None)
            | matches!(memory, Memory::Relative(_)) & self.width.is_64() & !self.segmented;
        if instruction.verbatim & same_address & ((uses.read | uses.written) & 1 << RSP == 0) {
            self.out.first_of(self.source.bytes_at(instruction.ip), instruction.len);
            return Some(());
        }
        self.encode_anew(instruction)
    }

    #[inline(never)]
    fn encode_anew(&mut self, instruction: &Instruction) -> Option<()> {
        self.encode(instruction, &Temporaries::default())
    }

    /// An address in the window that needs no wrapping.
    pub(super) fn guest(&self, address: Address) -> Operand {
        Operand::Memory(Address { mode: Mode::new(self.segmented, false), ..address })
    }

    /// A constant address, if it can be reached without a register.
    pub(super) fn direct(&self, address: u64) -> Option<Operand> {
        if address <= i32::MAX as u64 || !self.width.is_64() {
            let mode = Mode::new(self.segmented, address > i32::MAX as u64);
            return Some(Operand::Memory(Address { mode, ..Address::absolute(address as i32) }));
        }
        let offset = i32::try_from(address.wrapping_sub(ANCHOR) as i64).ok().filter(|_| !self.segmented)?;
        Some(Operand::Memory(Address { mode: Mode::Segmented, ..Address::absolute(offset) }))
    }

    /// The registers and displacement that the host adds up for an operand that has no [`direct`](Self::direct) form.
    #[inline(always)]
    pub(super) fn host_address(&self, memory: Memory, temporaries: &Temporaries) -> Option<Address> {
        Some(match (memory, temporaries.pointer) {
            (Memory::Relative(Address { base, index, shift, mode, displacement }), _) => Address {
                base: temporaries.host(base),
                index: temporaries.host(index),
                shift,
                mode,
                displacement: displacement.checked_add(if base == RSP { self.stack_delta } else { 0 })?,
            },
            (Memory::Constant(address), Some(SCRATCH)) => Address::at(SCRATCH, self.distance_from_scratch(address)?),
            (Memory::Constant(_), Some(pointer)) => Address::at(pointer, 0),
            (Memory::Segment(_, address), Some(pointer)) => {
                let index = if address.index == NO_REGISTER { address.base } else { address.index };
                Address { base: pointer, index: temporaries.host(index), ..address }
            }
            _ => return None,
        })
    }

    /// The host's form of the operand that ModRM names.
    #[inline(always)]
    pub(super) fn memory_operand(&self, instruction: &Instruction, temporaries: &Temporaries) -> Option<Operand> {
        let (memory, access) = (instruction.memory(), instruction.form.access);
        if let (Memory::Constant(address), None) = (memory, temporaries.pointer) {
            return self.direct(address);
        }
        let mut address = self.host_address(memory, temporaries)?;
        if access == Access::Gather {
            address.index = instruction.field(Field::Rm);
        }
        // A 32-bit guest is confined by the address-size prefix, which a short displacement can do without.
        let short = (address.index == NO_REGISTER) & (address.displacement.unsigned_abs() < SHORT_DISPLACEMENT);
        let wraps = !self.width.is_64() & !(short & temporaries.pointer.is_none());
        let accesses = access != Access::Computed;
        Some(Operand::Memory(Address { mode: Mode::new(self.segmented & accesses, wraps & accesses), ..address }))
    }

    #[inline(always)]
    pub(super) fn encode(&mut self, instruction: &Instruction, temporaries: &Temporaries) -> Option<()> {
        let Instruction { form, opcode, locked, .. } = *instruction;
        let (space, has_rex) = (instruction.space(), instruction.has_rex());
        let rename = |field: Field| {
            let (number, high) = (instruction.field(field), instruction.is_high_byte(field));
            if form.roles[field as usize].is(Role::GENERAL) & !high { temporaries.host(number) } else { number }
        };
        let (reg, register, vvvv) = (rename(Field::Reg), rename(Field::Rm), rename(Field::Vvvv));
        let high_byte = instruction.is_high_byte(Field::Reg) | instruction.is_high_byte(Field::Rm);
        let in_opcode = !form.modrm & form.roles[Field::Rm as usize].is(Role::GENERAL);
        let opcode = if in_opcode { opcode & !7 | register & 7 } else { opcode };
        let rm = match instruction.has_memory() {
            false => temporaries.at_home.map_or(Operand::Reg(register), home),
            true => self.memory_operand(instruction, temporaries)?,
        };
        let encoding = Encoding { space, opcode, locked, has_rex, modrm: form.modrm, reg, vvvv, rm };
        if high_byte && (reg >= 8 || rm.extensions() != 0) {
            return self.encode_through_rsi(encoding).filter(|()| temporaries.borrowed.is_none());
        }
        self.out.encode(encoding);
        self.out.put(instruction.immediate() as u64, form.immediate);
        Some(())
    }

    /// AH to BH cannot be encoded together with R8 to R15, so the address goes through an older register.
    #[cold]
    fn encode_through_rsi(&mut self, encoding: Encoding) -> Option<()> {
        let Operand::Memory(address) = encoding.rm else { return None };
        self.out.store(true, frame(slot!(saved)), RSI);
        self.mark_with(Loan::of(RSI));
        self.out.lea(self.width.is_64(), RSI, Address { mode: Mode::Flat, ..address });
        self.out.encode(Encoding { rm: self.guest(Address::at(RSI, 0)), ..encoding });
        self.out.load(true, RSI, frame(slot!(saved)));
        Some(())
    }
}
