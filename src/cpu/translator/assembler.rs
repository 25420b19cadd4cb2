//! Encoding host instructions: the guest's own, and the few that the translator adds around them.
//!
//! Most time in translation goes to mispredicted branches, so optional bytes are written and then counted or not.

use super::form::Space;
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
/// In an address. Its low four bits are zero, so it needs no prefix.
pub const NO_REGISTER: Reg = 16;

pub mod prefix {
    pub const ESCAPE: u8 = 0x0f;
    pub const REX: u8 = 0x40;
    pub const FS: u8 = 0x64;
    pub const GS: u8 = 0x65;
    pub const OPERAND_SIZE: u8 = 0x66;
    pub const ADDRESS_SIZE: u8 = 0x67;
    pub const VEX3: u8 = 0xc4;
    pub const VEX2: u8 = 0xc5;
    pub const LOCK: u8 = 0xf0;
    pub const REPNE: u8 = 0xf2;
    pub const REP: u8 = 0xf3;
}

pub const JMP: u8 = 0xe9;
pub const CALL: u8 = 0xe8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Reg,
    pub index: Reg,
    /// The index's scale, as a power of two.
    pub shift: u8,
    pub mode: Mode,
    pub displacement: i32,
}

/// The prefixes of a host address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Flat,
    /// Relative to GS.
    Segmented,
    /// Computed in 32 bits.
    Wrapping,
    SegmentedWrapping,
}

impl Mode {
    pub fn new(segmented: bool, wrapping: bool) -> Self {
        [Self::Flat, Self::Segmented, Self::Wrapping, Self::SegmentedWrapping]
            [usize::from(segmented) | usize::from(wrapping) << 1]
    }
}

impl Address {
    pub const fn at(base: Reg, displacement: i32) -> Self {
        Self { base, index: NO_REGISTER, shift: 0, mode: Mode::Flat, displacement }
    }

    pub const fn absolute(displacement: i32) -> Self {
        Self::at(NO_REGISTER, displacement)
    }

    pub const fn sum(base: Reg, index: Reg) -> Self {
        Self { index, ..Self::at(base, 0) }
    }

    /// Of an element in a table of words.
    pub const fn word(base: Reg, index: Reg, displacement: i32) -> Self {
        Self { index, shift: 3, ..Self::at(base, displacement) }
    }

    /// As a mask.
    pub const fn registers(self) -> u16 {
        (1u32 << self.base | 1 << self.index) as u16
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Reg(Reg),
    Memory(Address),
}

impl Operand {
    /// The X and B bits of a REX or VEX prefix.
    pub fn extensions(self) -> u8 {
        match self {
            Self::Reg(register) => register >> 3,
            Self::Memory(address) => address.index >> 2 & 2 | address.base >> 3 & 1,
        }
    }
}

/// A field of the frame.
pub const fn frame(offset: i32) -> Operand {
    Operand::Memory(Address::at(RSP, offset))
}

/// An instruction, up to its immediate.
#[derive(Clone, Copy)]
pub struct Encoding {
    pub space: Space,
    pub opcode: u8,
    pub locked: bool,
    /// Even if no bit of it is set.
    pub has_rex: bool,
    /// Without one, `rm` is a register in the opcode's low bits, which the caller has put there.
    pub modrm: bool,
    /// A register or an opcode extension.
    pub reg: Reg,
    pub vvvv: Reg,
    pub rm: Operand,
}

/// More code than one trace has.
pub const CAPACITY: usize = 32 << 10;

pub struct Assembler {
    buffer: Box<[u8]>,
    len: usize,
    /// The offset in the code cache at which the bytes will be.
    origin: u32,
}

/// The room for one instruction.
struct Writer<'a> {
    room: &'a mut [u8; 32],
    len: usize,
}

impl Writer<'_> {
    /// The low `count` bytes of a value.
    #[inline(always)]
    fn put(&mut self, value: u64, count: u8) {
        self.room[self.len & 15..][..8].copy_from_slice(&value.to_le_bytes());
        self.len += usize::from(count);
    }

    #[inline(always)]
    fn put_if(&mut self, byte: u8, wanted: bool) {
        self.put(byte.into(), wanted.into());
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.put_if(byte, true);
    }

    #[inline(always)]
    fn encode(&mut self, Encoding { space, opcode, locked, has_rex, modrm, reg, vvvv, rm }: Encoding) {
        let Space { vex, map, prefixes, wide } = space;
        if let Operand::Memory(Address { mode, .. }) = rm {
            self.put_if(prefix::GS, mode as u8 & Mode::Segmented as u8 != 0);
            self.put_if(prefix::ADDRESS_SIZE, mode as u8 & Mode::Wrapping as u8 != 0);
        }
        let extensions = reg >> 1 & 4 | rm.extensions();
        if vex {
            let last = u8::from(wide) << 7 | (!vvvv & 15) << 3 | prefixes;
            let short = (extensions & 3, map, wide) == (0, 1, false);
            self.byte(if short { prefix::VEX2 } else { prefix::VEX3 });
            self.put_if(!extensions << 5 | map, !short);
            self.byte(if short { !extensions << 5 & 0x80 | last } else { last });
        } else {
            if locked | (prefixes != 0) {
                self.put_if(prefix::LOCK, locked);
                self.put_if(prefix::OPERAND_SIZE, prefixes & Space::OPERAND_SIZE != 0);
                self.put_if(prefix::REP, prefixes & Space::REP != 0);
                self.put_if(prefix::REPNE, prefixes & Space::REPNE != 0);
            }
            let rex = u8::from(wide) << 3 | extensions;
            self.put_if(prefix::REX | rex, has_rex | (rex != 0));
            self.put(if map == 3 { 0x3a0f } else { 0x380f }, map.min(2));
        }
        self.byte(opcode);
        if modrm {
            self.modrm(reg, rm);
        }
    }

    #[inline(always)]
    fn modrm(&mut self, reg: Reg, operand: Operand) {
        let field = |top: u8, middle: u8, low: u8| top << 6 | (middle & 7) << 3 | (low & 7);
        let Address { base, index, shift, displacement, .. } = match operand {
            Operand::Reg(other) => return self.byte(field(3, reg, other)),
            Operand::Memory(address) => address,
        };
        // In these places RSP stands for "see the next byte" and "no index", and RBP for "no base".
        let (no_base, no_index) = (base == NO_REGISTER, index == NO_REGISTER);
        let displaced = !no_base & ((displacement != 0) | (base & 7 == RBP));
        let mode = u8::from(displaced) << u8::from(i8::try_from(displacement).is_err());
        let has_sib = no_base | !no_index | (base & 7 == RSP);
        self.byte(field(mode, reg, if has_sib { RSP } else { base }));
        self.put_if(field(shift, if no_index { RSP } else { index }, if no_base { RBP } else { base }), has_sib);
        self.put(displacement as u64, if no_base { 4 } else { mode * mode });
    }
}

impl Assembler {
    pub fn new() -> Self {
        Self { buffer: vec![0; CAPACITY].into(), len: 0, origin: 0 }
    }

    pub fn restart(&mut self, origin: u32) {
        (self.len, self.origin) = (0, origin);
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.len]
    }

    pub fn here(&self) -> u32 {
        self.origin + self.len as u32
    }

    /// Backwards, or over bytes that never run.
    pub fn move_to(&mut self, to: u32) {
        self.len = (to - self.origin) as usize;
    }

    #[inline(always)]
    fn write(&mut self, write: impl FnOnce(&mut Writer)) {
        let room = self.buffer[self.len..].first_chunk_mut().expect("a trace fits the buffer");
        let mut writer = Writer { room, len: 0 };
        write(&mut writer);
        self.len += writer.len;
    }

    /// The first `count` of these bytes.
    #[inline(always)]
    pub fn first_of<const N: usize>(&mut self, bytes: &[u8; N], count: u8) {
        self.buffer[self.len..][..N].copy_from_slice(bytes);
        self.len += usize::from(count);
    }

    #[inline(always)]
    pub fn raw<const N: usize>(&mut self, bytes: &[u8; N]) {
        self.first_of(bytes, N as u8);
    }

    /// The low `count` bytes of a value.
    #[inline(always)]
    pub fn put(&mut self, value: u64, count: u8) {
        self.first_of(&value.to_le_bytes(), count);
    }

    #[inline(always)]
    pub fn encode(&mut self, encoding: Encoding) {
        self.write(
            #[inline(always)]
            |writer| writer.encode(encoding),
        );
    }

    /// A one-byte opcode with a ModRM byte; `reg` is a register or an opcode extension.
    pub fn op(&mut self, wide: bool, opcode: u8, reg: Reg, rm: Operand) {
        self.op_in(Space { wide, ..Space::default() }, opcode, reg, 0, rm);
    }

    #[inline(always)]
    pub fn op_in(&mut self, space: Space, opcode: u8, reg: Reg, vvvv: Reg, rm: Operand) {
        self.encode(Encoding { space, opcode, locked: false, has_rex: false, modrm: true, reg, vvvv, rm });
    }

    pub fn load(&mut self, wide: bool, to: Reg, from: Operand) {
        self.op(wide, 0x8b, to, from);
    }

    /// One or two bytes, zero-extended.
    pub fn load_unsigned(&mut self, size: u8, to: Reg, from: Operand) {
        self.op_in(Space { map: 1, ..Space::default() }, 0xb5 + size, to, 0, from);
    }

    pub fn store(&mut self, wide: bool, to: Operand, from: Reg) {
        self.op(wide, 0x89, from, to);
    }

    pub fn store_constant(&mut self, wide: bool, to: Operand, value: i32) {
        self.op(wide, 0xc7, 0, to);
        self.raw(&value.to_le_bytes());
    }

    pub fn lea(&mut self, wide: bool, to: Reg, address: Address) {
        self.op(wide, 0x8d, to, Operand::Memory(address));
    }

    pub fn load_constant(&mut self, to: Reg, value: u64) {
        let wide = value > u32::MAX.into();
        self.first_of(&[prefix::REX | u8::from(wide) << 3 | to >> 3], u8::from(wide | (to >= 8)));
        self.raw(&[0xb8 | (to & 7)]);
        self.put(value, if wide { 8 } else { 4 });
    }

    /// Faults unless `value` is an address in the window. Leaves the flags alone, and the frame's `probe` in `spare`.
    #[inline(always)]
    pub fn probe(&mut self, spare: Reg, value: Operand) {
        const SHRX: Space = Space { vex: true, map: 2, prefixes: 3, wide: true };
        self.op_in(SHRX, 0xf7, spare, RSP, value);
        self.load(true, spare, Operand::Memory(Address::word(RSP, spare, slot!(probe))));
    }

    pub fn jump_through(&mut self, pointer: Operand) {
        self.op(false, 0xff, 4, pointer);
    }

    /// A branch with a 32-bit displacement, whose offset it returns. Other threads may be executing it when it is
    /// patched, so prefixes that do nothing keep the displacement within one cache line.
    #[inline(always)]
    pub fn branch<const N: usize>(&mut self, opcode: [u8; N], target: u32) -> u32 {
        const CACHE_LINE: u32 = 64;
        const IGNORED_PREFIXES: u64 = 0x2e_2e2e;
        let to_next_line = (self.here() + N as u32).wrapping_neg() % CACHE_LINE;
        self.put(IGNORED_PREFIXES, if to_next_line < 4 { to_next_line as u8 } else { 0 });
        self.raw(&opcode);
        let site = self.here();
        self.raw(&displacement(site, target).to_le_bytes());
        site
    }

    /// A jump that is never patched while it can run.
    pub fn fixed_jump(&mut self, target: u32) {
        self.raw(&[JMP]);
        self.raw(&displacement(self.here(), target).to_le_bytes());
    }

    /// Pads with instructions that do nothing, so that what comes `ahead` bytes later is aligned.
    pub fn align(&mut self, alignment: u32, ahead: u32) {
        const NOPS: [u64; 9] = [0, 0x90, 0x9066, 0x1f0f, 0x40_1f0f, 0x44_1f0f, 0x441f_0f66, 0x80_1f0f, 0x84_1f0f];
        while let missing @ 1.. = ((self.here() + ahead).wrapping_neg() & (alignment - 1)).min(8) {
            self.put(NOPS[missing as usize], missing as u8);
        }
    }
}

/// What to store at `site` for a branch to `target`.
pub fn displacement(site: u32, target: u32) -> u32 {
    target.wrapping_sub(site + 4)
}
