//! `UNWIND_INFO`, and the codes in it that describe a prologue.

use super::{Frame, Reader, Registers};
use crate::cpu::reg;

/// The operations of unwind codes.
mod operation {
    pub const PUSH: u8 = 0;
    pub const ALLOCATE_LARGE: u8 = 1;
    pub const ALLOCATE_SMALL: u8 = 2;
    pub const SET_FRAME_POINTER: u8 = 3;
    pub const SAVE: u8 = 4;
    pub const SAVE_FAR: u8 = 5;
    pub const EPILOGUE: u8 = 6;
    pub const SAVE_XMM: u8 = 8;
    pub const SAVE_XMM_FAR: u8 = 9;
    pub const MACHINE_FRAME: u8 = 10;
}

/// The header of an `UNWIND_INFO`.
pub(super) struct Info {
    address: u64,
    pub flags: u8,
    pub prologue_size: u8,
    slots: u8,
    /// 0 if there is no frame pointer.
    pub frame_register: usize,
    frame_offset: u64,
}

impl Info {
    pub fn read(reader: &impl Reader, address: u64) -> Option<Self> {
        let [first, prologue_size, slots, frame] = reader.bytes(address)?;
        matches!(first & 7, 1 | 2).then_some(Self {
            address,
            flags: first >> 3,
            prologue_size,
            slots,
            frame_register: usize::from(frame & 0xf),
            frame_offset: u64::from(frame & 0xf0),
        })
    }

    fn slot(&self, index: u64) -> u64 {
        self.address.wrapping_add(4 + 2 * index)
    }

    /// Where the handler or the chained entry follows the codes.
    pub fn trailer(&self) -> u64 {
        self.slot(u64::from(self.slots).next_multiple_of(2))
    }

    pub fn codes<'a>(&'a self, reader: &'a impl Reader) -> impl Iterator<Item = Option<Code>> + 'a {
        let mut index = 0;
        std::iter::from_fn(move || {
            (index < u64::from(self.slots)).then(|| {
                let (code, slots) = Code::read(reader, self.slot(index))?;
                index += slots;
                Some(code)
            })
        })
    }

    fn frame_base(&self, registers: &Registers) -> u64 {
        registers.gpr[self.frame_register].wrapping_sub(self.frame_offset)
    }

    pub fn establisher(&self, reader: &impl Reader, progress: u64, registers: &Registers) -> Option<u64> {
        let mut has_frame_pointer = self.frame_register != 0;
        if has_frame_pointer && progress < self.prologue_size.into() {
            for code in self.codes(reader) {
                let code = code?;
                has_frame_pointer &= code.operation != operation::SET_FRAME_POINTER || progress >= code.offset.into();
            }
        }
        Some(if has_frame_pointer { self.frame_base(registers) } else { registers.stack_pointer() })
    }
}

/// One unwind code.
pub(super) struct Code {
    /// Where the prologue instruction that it describes ends.
    pub offset: u8,
    operation: u8,
    register: usize,
    /// A size or an offset, in bytes.
    operand: u64,
}

impl Code {
    /// Also gives the number of slots that the code fills.
    fn read(reader: &impl Reader, address: u64) -> Option<(Self, u64)> {
        use operation::*;
        let [offset, second] = reader.bytes(address)?;
        let (operation, register) = (second & 0xf, usize::from(second >> 4));
        let scaled = |scale| Some((u64::from(reader.u16(address.wrapping_add(2))?) * scale, 2));
        let (operand, slots) = match operation {
            PUSH | SET_FRAME_POINTER | EPILOGUE => (0, 1),
            MACHINE_FRAME => (register as u64 * 8, 1),
            ALLOCATE_SMALL => (register as u64 * 8 + 8, 1),
            ALLOCATE_LARGE if register == 0 => scaled(8)?,
            SAVE => scaled(8)?,
            SAVE_XMM => scaled(16)?,
            ALLOCATE_LARGE | SAVE_FAR | SAVE_XMM_FAR => (reader.u32(address.wrapping_add(2))?.into(), 3),
            _ => return None,
        };
        Some((Self { offset, operation, register, operand }, slots))
    }

    /// Returns whether this restored RIP too.
    pub fn undo(
        &self,
        reader: &impl Reader,
        info: &Info,
        registers: &mut Registers,
        frame: &mut Frame,
    ) -> Option<bool> {
        use operation::*;
        let saved = frame.establisher.wrapping_add(self.operand);
        match self.operation {
            PUSH | SAVE | SAVE_FAR => {
                let slot = if self.operation == PUSH { registers.release(8) } else { saved };
                registers.gpr[self.register] = reader.u64(slot)?;
                frame.gpr_slots[self.register] = slot;
            }
            SAVE_XMM | SAVE_XMM_FAR => {
                registers.xmm[self.register] = reader.bytes(saved)?;
                frame.xmm_slots[self.register] = saved;
            }
            ALLOCATE_SMALL | ALLOCATE_LARGE => _ = registers.release(self.operand),
            SET_FRAME_POINTER => registers.gpr[reg::RSP] = info.frame_base(registers),
            MACHINE_FRAME => {
                // What an interrupt pushes: an optional error code, then RIP, CS, RFLAGS and RSP.
                let top = registers.stack_pointer().wrapping_add(self.operand);
                registers.rip = reader.u64(top)?;
                registers.gpr[reg::RSP] = reader.u64(top.wrapping_add(24))?;
            }
            _ => {}
        }
        Some(self.operation == MACHINE_FRAME)
    }
}
