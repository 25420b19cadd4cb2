//! The registers of one guest thread.

use crate::memory::Width;

/// Indices into [`Cpu::gpr`], in encoding order.
pub mod reg {
    pub const RAX: usize = 0;
    pub const RCX: usize = 1;
    pub const RDX: usize = 2;
    pub const RBX: usize = 3;
    pub const RSP: usize = 4;
    pub const RBP: usize = 5;
    pub const RSI: usize = 6;
    pub const RDI: usize = 7;
    pub const R8: usize = 8;
    pub const R9: usize = 9;
    pub const R10: usize = 10;
    pub const R11: usize = 11;
    pub const R12: usize = 12;
    pub const R13: usize = 13;
    pub const R14: usize = 14;
    pub const R15: usize = 15;
}

/// Indices into [`Cpu::selectors`], in encoding order.
pub mod segment {
    pub const ES: usize = 0;
    pub const CS: usize = 1;
    pub const SS: usize = 2;
    pub const DS: usize = 3;
    pub const FS: usize = 4;
    pub const GS: usize = 5;
}

/// Bits of [`Cpu::rflags`].
pub mod flag {
    pub const CARRY: u64 = 1;
    pub const ALWAYS_SET: u64 = 1 << 1;
    pub const PARITY: u64 = 1 << 2;
    pub const ADJUST: u64 = 1 << 4;
    pub const ZERO: u64 = 1 << 6;
    pub const SIGN: u64 = 1 << 7;
    pub const TRAP: u64 = 1 << 8;
    pub const INTERRUPT: u64 = 1 << 9;
    pub const DIRECTION: u64 = 1 << 10;
    pub const OVERFLOW: u64 = 1 << 11;
    pub const NESTED_TASK: u64 = 1 << 14;
    pub const ALIGNMENT_CHECK: u64 = 1 << 18;
    pub const ID: u64 = 1 << 21;
    pub const ARITHMETIC: u64 = CARRY | PARITY | ADJUST | ZERO | SIGN | OVERFLOW;
    /// What user code can change.
    pub const USER: u64 = ARITHMETIC | TRAP | DIRECTION | NESTED_TASK | ALIGNMENT_CHECK | ID;
}

/// The x87 unit, whose registers MMX shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct X87 {
    pub control: u16,
    /// Includes the top-of-stack field.
    pub status: u16,
    /// One bit for each physical register, set when it is in use, as FXSAVE stores it.
    pub tags: u8,
    /// In physical order, not stack order: 80 bits each, the significand lowest.
    pub registers: [u128; 8],
}

impl Default for X87 {
    fn default() -> Self {
        Self { control: 0x037f, status: 0, tags: 0, registers: [0; 8] }
    }
}

/// How many entries of the global descriptor table a thread can give a base.
pub const DESCRIPTORS: usize = 16;

/// MXCSR after reset: every exception masked, round to nearest.
pub const DEFAULT_MXCSR: u32 = 0x1f80;

/// Everything that an instruction can read or write, apart from memory.
///
/// In a 32-bit guest the upper halves of `gpr`, `rip` and the segment bases are zero.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(C, align(32))]
pub struct Cpu {
    /// YMM0 to YMM15.
    pub vectors: [[u8; 32]; 16],
    pub gpr: [u64; 16],
    pub rip: u64,
    pub rflags: u64,
    pub fs_base: u64,
    pub gs_base: u64,
    /// Instructions completed so far; a `rep` counts once. Translated code adds to it only in counting mode.
    pub instructions: u64,
    pub mxcsr: u32,
    pub x87: X87,
    pub selectors: [u16; 6],
    /// The base that loading FS or GS with a selector of this index gives; `None` where that faults.
    pub descriptors: [Option<u32>; DESCRIPTORS],
    pub width: Width,
}

impl Cpu {
    /// The state that a 64-bit kernel gives a new user thread of this width.
    pub fn new(width: Width) -> Self {
        const CODE_32: u16 = 0x23;
        const DATA: u16 = 0x2b;
        const CODE_64: u16 = 0x33;
        let mut descriptors = [None; DESCRIPTORS];
        for selector in [CODE_32, DATA, CODE_64] {
            descriptors[usize::from(selector >> 3)] = Some(0);
        }
        Self {
            vectors: [[0; 32]; 16],
            gpr: [0; 16],
            rip: 0,
            rflags: flag::ALWAYS_SET | flag::INTERRUPT,
            fs_base: 0,
            gs_base: 0,
            instructions: 0,
            mxcsr: DEFAULT_MXCSR,
            x87: X87::default(),
            selectors: width.pick([DATA, CODE_32, DATA, DATA, 0, 0], [0, CODE_64, DATA, 0, 0, 0]),
            descriptors,
            width,
        }
    }

    pub fn stack_pointer(&self) -> u64 {
        self.gpr[reg::RSP]
    }

    /// Sets a register to a pointer-sized value.
    pub fn set_gpr(&mut self, register: usize, value: u64) {
        self.gpr[register] = self.width.truncate(value);
    }

    /// Sets the flags that user code can change, as restoring a saved context does.
    pub fn set_user_flags(&mut self, flags: u64) {
        self.rflags = (flags & flag::USER) | flag::ALWAYS_SET | flag::INTERRUPT;
    }
}
