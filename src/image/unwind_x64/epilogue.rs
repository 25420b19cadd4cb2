//! Recognising the rest of an epilogue in machine code, and running it.

use super::codes::Info;
use super::{Function, FunctionTable, Reader, Registers};
use crate::cpu::reg;

impl Function {
    /// If the code at `pc` is the rest of an epilogue, gives the registers after it and where it popped them from.
    pub(super) fn run_epilogue(
        &self,
        reader: &impl Reader,
        info: &Info,
        mut pc: u64,
        registers: &Registers,
    ) -> Option<(Registers, [u64; 16])> {
        // Most frames are not in an epilogue, which shows before anything has to be copied.
        EpilogueStep::decode(reader, pc)?;
        let mut gpr = registers.gpr;
        let mut slots = [0; 16];
        for index in 0..=gpr.len() + 1 {
            let (step, length) = EpilogueStep::decode(reader, pc)?;
            pc = pc.wrapping_add(length);
            match step {
                EpilogueStep::SetStack { from, displacement } => {
                    let legal = from == reg::RSP || (from == info.frame_register && from != 0);
                    (index == 0 && legal).then_some(())?;
                    gpr[reg::RSP] = gpr[from].wrapping_add_signed(displacement);
                }
                EpilogueStep::Pop(register) => {
                    slots[register] = gpr[reg::RSP];
                    gpr[reg::RSP] = gpr[reg::RSP].wrapping_add(8);
                    gpr[register] = reader.u64(slots[register])?;
                }
                EpilogueStep::Jump(distance) if !self.is_tail_call(reader, pc.wrapping_add_signed(distance)) => break,
                EpilogueStep::Jump(_) | EpilogueStep::Leave => {
                    let mut caller = Registers { gpr, ..registers.clone() };
                    caller.leave_leaf(reader)?;
                    return Some((caller, slots));
                }
            }
        }
        None
    }

    /// Whether a jump to `target` leaves the function, or starts it again.
    fn is_tail_call(&self, reader: &impl Reader, target: u64) -> bool {
        let Some(primary) = self.primary(reader) else { return false };
        if target == primary.begin {
            return true;
        }
        let owner = || FunctionTable::of_image(reader, self.base)?.find(reader, target)?.primary(reader);
        !(self.begin..self.end).contains(&target) && owner().is_none_or(|owner| owner.begin != primary.begin)
    }
}

/// The instructions that an epilogue may contain.
enum EpilogueStep {
    /// `add rsp, n` or `lea rsp, [from + n]`.
    SetStack {
        from: usize,
        displacement: i64,
    },
    Pop(usize),
    /// `jmp`, by this distance from the next instruction.
    Jump(i64),
    /// `ret`, or an indirect `jmp` in the form that marks a tail call.
    Leave,
}

impl EpilogueStep {
    /// Also gives the length, where another step can follow.
    fn decode(reader: &impl Reader, pc: u64) -> Option<(Self, u64)> {
        let byte = |offset| reader.bytes(pc.wrapping_add(offset)).map(|[byte]| byte);
        let short = |offset| byte(offset).map(|byte| i64::from(byte as i8));
        let long = |offset| reader.u32(pc.wrapping_add(offset)).map(|value| i64::from(value as i32));
        let set_stack = |from, displacement, length| (Self::SetStack { from, displacement }, length);
        let first = byte(0)?;
        Some(match (first, byte(1).unwrap_or(0)) {
            (0x58..=0x5f, _) => (Self::Pop(usize::from(first & 7)), 1),
            (0x40..=0x4f, second @ 0x58..=0x5f) => (Self::Pop(usize::from((first & 1) << 3 | second & 7)), 2),
            (0xc2 | 0xc3, _) | (0xf2 | 0xf3, 0xc3) | (0xff, 0x25) => (Self::Leave, 0),
            (0x48..=0x4f, 0xff) if byte(2)? & 0x38 == 0x20 => (Self::Leave, 0),
            (0xeb, _) => (Self::Jump(short(1)?), 2),
            (0xe9, _) => (Self::Jump(long(1)?), 5),
            (0x48, 0x83) if byte(2)? == 0xc4 => set_stack(reg::RSP, short(3)?, 4),
            (0x48, 0x81) if byte(2)? == 0xc4 => set_stack(reg::RSP, long(3)?, 7),
            (0x48 | 0x49, 0x8d) => {
                let modrm = byte(2)?;
                let from = usize::from((first & 1) << 3 | modrm & 7);
                // R12 can be a base only with a SIB byte.
                let at = if modrm & 7 == 4 { 4 } else { 3 };
                match modrm & 0xf8 {
                    0x60 => set_stack(from, short(at)?, at + 1),
                    0xa0 => set_stack(from, long(at)?, at + 4),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}
