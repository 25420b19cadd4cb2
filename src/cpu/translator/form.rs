//! What the translator knows about an opcode. The build script works these facts out with iced-x86, once for every
//! opcode, so translating an instruction takes a look in a table and no set-up.

/// How an instruction is translated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Class {
    /// Not on the allow-list.
    #[default]
    Interpret,
    Nop,
    /// Copied. Only a memory operand can make it fault.
    Integer,
    /// Copied, and may raise an exception of its own.
    Arithmetic,
    /// As `Arithmetic`, on the state that x87 and MMX share.
    X87,
    Strings,
    Push,
    Pop,
    Leave,
    Jump,
    Branch,
    /// `loop` and `jrcxz`, which have only short forms.
    CountBranch,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    SystemCall,
    HostCall,
}

impl Class {
    /// Whether the next instruction can follow in the same trace.
    pub fn continues(self) -> bool {
        use Class::*;
        !matches!(self, Interpret | Jump | IndirectJump | Return | SystemCall | HostCall)
    }

    pub fn ends_block(self) -> bool {
        !self.continues() || matches!(self, Self::Branch | Self::CountBranch | Self::Call | Self::IndirectCall)
    }
}

/// The places in an encoding that name a register. One that is part of the opcode counts as `Rm`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Field {
    #[default]
    Reg,
    Rm,
    Vvvv,
    /// Always RAX.
    Accumulator,
}

/// What an instruction does with the general register in a field; nothing if the field holds something else.
/// The bits are sixteen apart, so that a shift by the register's number gives a mask of registers for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Role(pub u64);

impl Role {
    pub const GENERAL: u64 = 1;
    /// Also if the old value may survive a write.
    pub const READ: u64 = 1 << 16;
    pub const WRITTEN: u64 = 1 << 32;
    pub const BYTE: u64 = 1 << 48;

    pub fn is(self, bit: u64) -> bool {
        self.0 & bit != 0
    }
}

/// What an instruction does with its memory operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Access {
    /// Faults unless the address is mapped.
    #[default]
    Certain,
    /// May access nothing.
    Masked,
    /// Masked, and the index is a vector register.
    Gather,
    /// Certain, but as many bits away as the register says.
    BitString,
    Prefetch,
    /// Takes the address itself.
    Computed,
}

/// What is known about an instruction's result: see `bounds`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Outcome {
    #[default]
    Unknown,
    /// No farther from zero than two to this power.
    Bits(u8),
    /// 32 bits, unless the immediate count is zero.
    ShiftedWord,
    /// The immediate is the result, or limits it. Each of these has a 32-bit variant that clears the upper half.
    Constant,
    Mask,
    /// The rest have 64-bit operands.
    Copied,
    Address,
    Stepped,
    Offset,
    Sum,
    Difference,
    ShiftedLeft,
    ShiftedRight,
}

/// Conditions, as bits, under which an instruction may be translated.
pub mod need {
    pub const FMA: u16 = 1;
    pub const F16C: u16 = 1 << 1;
    pub const MOVBE: u16 = 1 << 2;
    pub const ADX: u16 = 1 << 3;
    pub const AES: u16 = 1 << 4;
    pub const PCLMULQDQ: u16 = 1 << 5;
    pub const SHA: u16 = 1 << 6;
    /// Its results differ between processors.
    pub const NO_DETERMINISM: u16 = 1 << 7;
    /// Its bytes mean something else in 32-bit code.
    pub const LONG_MODE: u16 = 1 << 8;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Form {
    pub class: Class,
    pub needs: u16,
    pub modrm: bool,
    /// The size of the immediate, or of a branch's displacement.
    pub immediate: u8,
    /// By [`Field`].
    pub roles: [Role; 3],
    /// The registers that it writes without naming them, as a mask.
    pub also_writes: u8,
    pub access: Access,
    pub stores: bool,
    pub outcome: Outcome,
    /// Where the outcome goes.
    pub destination: Field,
    /// It writes every arithmetic flag and reads none.
    pub replaces_flags: bool,
    /// A word of memory could stand in for the register in `Rm`.
    pub takes_memory: bool,
}

/// Everything before the opcode that selects among instructions: 256 opcodes for each value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Space {
    pub vex: bool,
    /// 0 for one-byte opcodes, then 0F, 0F 38 and 0F 3A.
    pub map: u8,
    /// With VEX, its L and pp bits. Otherwise [`Self::OPERAND_SIZE`], [`Self::REP`] and [`Self::REPNE`].
    pub prefixes: u8,
    pub wide: bool,
}

impl Space {
    pub const COUNT: usize = 128;
    pub const OPERAND_SIZE: u8 = 1;
    pub const REP: u8 = 2;
    pub const REPNE: u8 = 4;

    /// The opposite of [`index`](Self::index).
    pub fn at(index: u8) -> Self {
        Self { vex: index & 64 != 0, map: index >> 4 & 3, prefixes: index >> 1 & 7, wide: index & 1 != 0 }
    }

    pub fn index(self) -> usize {
        usize::from(u8::from(self.vex) << 6 | self.map << 4 | self.prefixes << 1 | u8::from(self.wide))
    }
}

/// A form's number, and what an instruction's length depends on, which is needed before anything else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape(pub u16);

impl Shape {
    pub const MODRM: u16 = 1 << 4;
    pub const FORM: u16 = 1 << 5;

    pub fn form(self) -> usize {
        usize::from(self.0 / Self::FORM)
    }

    pub fn modrm(self) -> bool {
        self.0 & Self::MODRM != 0
    }

    pub fn immediate(self) -> u8 {
        (self.0 % Self::MODRM) as u8
    }
}

/// Each opcode has a group of forms, since the byte after it may select among them.
pub const GROUP_SIZE: usize = 16;

/// Which of its group a ModRM byte selects: by the middle bits, and whether it names memory.
pub fn place_in_group(modrm: u8) -> usize {
    usize::from(u8::from(modrm >= 0xc0) << 3 | modrm >> 3 & 7)
}
