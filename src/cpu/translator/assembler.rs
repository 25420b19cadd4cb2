//! Encoding the few host instructions that the translator adds around the guest's.

use iced_x86::{Encoder, Instruction};

use super::frame::slot;

/// A general register's number.
pub type Reg = u8;

pub const RAX: Reg = 0;
pub const RCX: Reg = 1;
pub const RSP: Reg = 4;
pub const RBP: Reg = 5;
pub const RSI: Reg = 6;
pub const RDI: Reg = 7;
/// The host register that is the translator's own.
pub const SCRATCH: Reg = 10;
/// The host register that holds the guest's stack pointer.
pub const GUEST_STACK: Reg = 11;

pub const GS_PREFIX: u8 = 0x65;
pub const OPERAND_SIZE_PREFIX: u8 = 0x66;
pub const ADDRESS_SIZE_PREFIX: u8 = 0x67;
pub const JMP: u8 = 0xe9;
pub const CALL: u8 = 0xe8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub base: Option<Reg>,
    /// With its scale.
    pub index: Option<(Reg, u8)>,
    pub displacement: i32,
}

impl Address {
    pub const fn at(base: Reg, displacement: i32) -> Self {
        Self { base: Some(base), index: None, displacement }
    }

    pub fn needs_rex(self) -> bool {
        extension_bits(0, Operand::Host(self)) != 0
    }

    pub const fn sum(base: Reg, index: Reg) -> Self {
        Self { base: Some(base), index: Some((index, 1)), displacement: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Reg(Reg),
    Host(Address),
    /// In the window.
    Guest(Address),
}

/// A field of the frame.
pub const fn frame(offset: i32) -> Operand {
    Operand::Host(Address::at(RSP, offset))
}

pub struct Assembler {
    pub bytes: Vec<u8>,
    /// The offset in the code cache at which `bytes` will be.
    origin: u32,
    /// Whether guest addresses are relative to GS.
    pub segmented: bool,
    encoder: Encoder,
}

impl Assembler {
    pub fn new(segmented: bool) -> Self {
        Self { bytes: Vec::new(), origin: 0, segmented, encoder: Encoder::new(64) }
    }

    pub fn restart(&mut self, origin: u32) {
        self.bytes.clear();
        self.origin = origin;
    }

    pub fn here(&self) -> u32 {
        self.origin + self.bytes.len() as u32
    }

    pub fn rewind(&mut self, to: u32) {
        self.bytes.truncate((to - self.origin) as usize);
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Fails if the instruction has no encoding, as when it needs both AH and a REX prefix.
    pub fn encode(&mut self, instruction: &Instruction) -> Option<()> {
        self.encoder.set_buffer(std::mem::take(&mut self.bytes));
        let result = self.encoder.encode(instruction, 0);
        self.bytes = self.encoder.take_buffer();
        result.ok().map(drop)
    }

    /// An instruction with a ModRM byte; `reg` is a register or an opcode extension.
    pub fn op(&mut self, wide: bool, opcode: &[u8], reg: Reg, operand: Operand) {
        if self.segmented && matches!(operand, Operand::Guest(_)) {
            self.bytes.push(GS_PREFIX);
        }
        let rex = u8::from(wide) << 3 | extension_bits(reg, operand);
        if rex != 0 {
            self.bytes.push(0x40 | rex);
        }
        self.raw(opcode);
        self.modrm(reg, operand);
    }

    fn modrm(&mut self, reg: Reg, operand: Operand) {
        const WITH_SIB: u8 = 4;
        const NO_INDEX: u8 = 4;
        const NO_BASE: u8 = 5;
        let field = |top: u8, middle: u8, low: u8| top << 6 | (middle & 7) << 3 | (low & 7);
        let Address { base, index, displacement } = match operand {
            Operand::Reg(other) => return self.bytes.push(field(3, reg, other)),
            Operand::Host(address) | Operand::Guest(address) => address,
        };
        let (mode, length) = match (base, displacement) {
            (None, _) => (0, 4),
            (Some(base), 0) if base & 7 != NO_BASE => (0, 0),
            (_, -128..=127) => (1, 1),
            _ => (2, 4),
        };
        match (base, index) {
            (Some(base), None) if base & 7 != WITH_SIB => self.bytes.push(field(mode, reg, base)),
            _ => {
                let (index, scale) = index.unwrap_or((NO_INDEX, 1));
                self.raw(&[field(mode, reg, WITH_SIB), field(scale.ilog2() as u8, index, base.unwrap_or(NO_BASE))]);
            }
        }
        self.raw(&displacement.to_le_bytes()[..length]);
    }

    pub fn load(&mut self, wide: bool, to: Reg, from: Operand) {
        self.op(wide, &[0x8b], to, from);
    }

    pub fn store(&mut self, wide: bool, to: Operand, from: Reg) {
        self.op(wide, &[0x89], from, to);
    }

    pub fn store_constant(&mut self, wide: bool, to: Operand, value: i32) {
        self.op(wide, &[0xc7], 0, to);
        self.raw(&value.to_le_bytes());
    }

    pub fn lea(&mut self, wide: bool, to: Reg, address: Address) {
        self.op(wide, &[0x8d], to, Operand::Host(address));
    }

    pub fn load_constant(&mut self, to: Reg, value: u64) {
        let wide = value > u32::MAX.into();
        if wide || to >= 8 {
            self.bytes.push(0x40 | u8::from(wide) << 3 | to >> 3);
        }
        self.bytes.push(0xb8 | (to & 7));
        self.raw(&value.to_le_bytes()[..if wide { 8 } else { 4 }]);
    }

    /// Faults unless `value` is an address in the window. Leaves the flags alone, and the frame's `probe` in `spare`.
    pub fn probe(&mut self, spare: Reg, value: Operand) {
        // shrx spare, value, rsp
        self.raw(&[0xc4, !extension_bits(spare, value) << 5 | 2, 0x83 | (!RSP & 15) << 3, 0xf7]);
        self.modrm(spare, value);
        let word = Address { base: Some(RSP), index: Some((spare, 8)), displacement: slot!(probe) };
        self.load(true, spare, Operand::Host(word));
    }

    pub fn jump_through(&mut self, pointer: Operand) {
        self.op(false, &[0xff], 4, pointer);
    }

    /// A branch with a 32-bit displacement, whose offset it returns. Other threads may be executing it when it is
    /// patched, so prefixes that do nothing keep the displacement within one cache line.
    pub fn branch(&mut self, opcode: &[u8], target: u32) -> u32 {
        const CACHE_LINE: u32 = 64;
        const IGNORED_PREFIX: u8 = 0x2e;
        while (self.here() + opcode.len() as u32) % CACHE_LINE > CACHE_LINE - 4 {
            self.bytes.push(IGNORED_PREFIX);
        }
        self.raw(opcode);
        let site = self.here();
        self.raw(&displacement(site, target).to_le_bytes());
        site
    }

    /// A jump that is never patched while it can run.
    pub fn fixed_jump(&mut self, target: u32) {
        self.bytes.push(JMP);
        self.raw(&displacement(self.here(), target).to_le_bytes());
    }

    pub fn align(&mut self, alignment: u32) {
        const NOPS: [&[u8]; 4] = [&[0x90], &[0x66, 0x90], &[0x0f, 0x1f, 0x40, 0], &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0]];
        while let missing @ 1.. = self.here().wrapping_neg() % alignment {
            self.raw(NOPS[missing.ilog2().min(3) as usize]);
        }
    }
}

/// What to store at `site` for a branch to `target`.
pub fn displacement(site: u32, target: u32) -> u32 {
    target.wrapping_sub(site + 4)
}

/// The R, X and B bits of a REX or VEX prefix.
fn extension_bits(reg: Reg, operand: Operand) -> u8 {
    let (base, index) = match operand {
        Operand::Reg(other) => (other, 0),
        Operand::Host(at) | Operand::Guest(at) => (at.base.unwrap_or(0), at.index.map_or(0, |(index, _)| index)),
    };
    (reg >> 3) << 2 | (index >> 3) << 1 | base >> 3
}
