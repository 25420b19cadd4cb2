//! Undoes one x64 Windows stack frame from the image's unwind tables.
//!
//! Every function that moves RSP has a `RUNTIME_FUNCTION` in the exception directory. It leads to a list of unwind
//! codes, one for each instruction of the prologue, last first. Playing them restores the caller's registers.
//! Epilogues have no codes: their few legal forms are recognised in the machine code and run forwards.
//!
//! Both exception dispatch and backtraces use this. It only reads memory; `None` means that the tables or the stack
//! are unreadable or malformed.

mod codes;
mod epilogue;
mod table;
#[cfg(test)]
mod tests;

use codes::Info;
pub use table::FunctionTable;

use crate::cpu::{Cpu, reg};
use crate::memory::Memory;

/// The function has a handler to call while a handler is being searched for.
pub const EXCEPTION_HANDLER: u8 = 1;
/// The function has a handler to call while the stack is unwound.
pub const TERMINATION_HANDLER: u8 = 2;
const CHAINED: u8 = 4;

/// Bounds a chain of unwind information, which a malformed image could close into a loop.
const MAX_CHAIN: usize = 32;

/// The address space that holds the images and the stack.
pub trait Reader {
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]>;

    fn u16(&self, address: u64) -> Option<u16> {
        self.bytes(address).map(u16::from_le_bytes)
    }

    fn u32(&self, address: u64) -> Option<u32> {
        self.bytes(address).map(u32::from_le_bytes)
    }

    fn u64(&self, address: u64) -> Option<u64> {
        self.bytes(address).map(u64::from_le_bytes)
    }
}

impl Reader for Memory {
    #[inline]
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.read(address).ok()
    }
}

/// The registers that unwinding can change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub gpr: [u64; 16],
    pub rip: u64,
    pub xmm: [[u8; 16]; 16],
}

impl Registers {
    pub fn of(cpu: &Cpu) -> Self {
        let xmm = cpu.vectors.map(|vector| std::array::from_fn(|index| vector[index]));
        Self { gpr: cpu.gpr, rip: cpu.rip, xmm }
    }

    pub fn apply(&self, cpu: &mut Cpu) {
        (cpu.gpr, cpu.rip) = (self.gpr, self.rip);
        for (vector, xmm) in cpu.vectors.iter_mut().zip(&self.xmm) {
            vector[..xmm.len()].copy_from_slice(xmm);
        }
    }

    pub fn stack_pointer(&self) -> u64 {
        self.gpr[reg::RSP]
    }

    /// Returns from a function that has no unwind information, and so cannot have moved RSP.
    pub fn leave_leaf(&mut self, reader: &impl Reader) -> Option<()> {
        self.rip = reader.u64(self.release(8))?;
        Some(())
    }

    /// Raises RSP, and returns what it was.
    fn release(&mut self, bytes: u64) -> u64 {
        let top = self.stack_pointer();
        self.gpr[reg::RSP] = top.wrapping_add(bytes);
        top
    }
}

/// A `RUNTIME_FUNCTION`, with its addresses made absolute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub base: u64,
    /// Where the entry itself is.
    pub entry: u64,
    pub begin: u64,
    pub end: u64,
    info: u64,
}

/// What unwinding a frame found out about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// RSP as it was after the prologue: the frame's identity, and the base of its locals.
    pub establisher: u64,
    /// Absent within the prologue and epilogues.
    pub handler: Option<Handler>,
    /// Where each restored register was found; 0 for the others.
    pub gpr_slots: [u64; 16],
    pub xmm_slots: [u64; 16],
}

/// A function's language-specific handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handler {
    /// [`EXCEPTION_HANDLER`], [`TERMINATION_HANDLER`] or both.
    pub kinds: u8,
    pub address: u64,
    pub data: u64,
}

impl Function {
    pub const SIZE: u64 = 12;

    pub fn read(reader: &impl Reader, base: u64, entry: u64) -> Option<Self> {
        let field = |offset| Some(base.wrapping_add(reader.u32(entry.wrapping_add(offset))?.into()));
        Some(Self { base, entry, begin: field(0)?, end: field(4)?, info: field(8)? })
    }

    /// An entry with an odd information address stands for the entry at that address.
    fn direct(self, reader: &impl Reader) -> Option<Self> {
        let indirect = self.info.wrapping_sub(self.base) & 1 == 1;
        if indirect { Self::read(reader, self.base, self.info.wrapping_sub(1)) } else { Some(self) }
    }

    /// The first part of a function that the compiler has split.
    fn primary(mut self, reader: &impl Reader) -> Option<Self> {
        for _ in 0..MAX_CHAIN {
            let info = Info::read(reader, self.info)?;
            if info.flags & CHAINED == 0 {
                return Some(self);
            }
            self = Self::read(reader, self.base, info.trailer())?;
        }
        None
    }

    /// Turns `registers`, which are stopped at `pc` in this function, into those of its caller.
    pub fn unwind(&self, reader: &impl Reader, pc: u64, registers: &mut Registers) -> Option<Frame> {
        let mut info = Info::read(reader, self.info)?;
        let mut progress = pc.wrapping_sub(self.begin);
        let mut frame = Frame { establisher: info.establisher(reader, progress, registers)?, ..Frame::default() };
        if let Some((caller, gpr_slots)) = self.run_epilogue(reader, &info, pc, registers) {
            *registers = caller;
            return Some(Frame { gpr_slots, ..frame });
        }
        let mut returned = false;
        for _ in 0..MAX_CHAIN {
            for code in info.codes(reader) {
                let code = code?;
                if u64::from(code.offset) <= progress {
                    returned |= code.undo(reader, &info, registers, &mut frame)?;
                }
            }
            if info.flags & CHAINED == 0 {
                if !returned {
                    registers.leave_leaf(reader)?;
                }
                if info.flags != 0 && progress >= info.prologue_size.into() {
                    let address = self.base.wrapping_add(reader.u32(info.trailer())?.into());
                    frame.handler = Some(Handler { kinds: info.flags, address, data: info.trailer().wrapping_add(4) });
                }
                return Some(frame);
            }
            // Control is in a later part of the function, so the earlier part's prologue is complete.
            info = Info::read(reader, Self::read(reader, self.base, info.trailer())?.info)?;
            progress = u64::MAX;
        }
        None
    }
}

/// One step of a backtrace. `image_base` is that of the module that holds `registers.rip`, if any does.
pub fn step(reader: &impl Reader, image_base: Option<u64>, registers: &mut Registers) -> Option<()> {
    let table = image_base.and_then(|base| FunctionTable::of_image(reader, base));
    match table.and_then(|table| table.find(reader, registers.rip)) {
        Some(function) => function.unwind(reader, registers.rip, registers).map(drop),
        None => registers.leave_leaf(reader),
    }
}
