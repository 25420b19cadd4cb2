//! Undoes one x64 Windows stack frame from the image's unwind tables.
//!
//! Every function that moves RSP has a `RUNTIME_FUNCTION` in the exception directory. It leads to a list of unwind
//! codes, one for each instruction of the prologue, last first. Playing them restores the caller's registers.
//! Epilogues have no codes: their few legal forms are recognised in the machine code and run forwards.
//!
//! Both exception dispatch and backtraces use this. It only reads memory; `None` means that the tables or the stack
//! are unreadable or malformed.

use std::mem::offset_of;

use object::pe;

use crate::cpu::{Cpu, reg};
use crate::memory::Memory;

/// The function has a handler to call while a handler is being searched for.
pub const EXCEPTION_HANDLER: u8 = 1;
/// The function has a handler to call while the stack is unwound.
pub const TERMINATION_HANDLER: u8 = 2;
const CHAINED: u8 = 4;

/// Bounds a chain of unwind information, which a malformed image could close into a loop.
const MAX_CHAIN: usize = 32;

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

/// A sorted array of `RUNTIME_FUNCTION`s, whose addresses are relative to `base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionTable {
    pub base: u64,
    pub entries: u64,
    pub count: u32,
}

impl FunctionTable {
    /// The exception directory of the image that is mapped at `base`.
    pub fn of_image(reader: &impl Reader, base: u64) -> Option<Self> {
        let headers = reader.u32(base.wrapping_add(offset_of!(pe::ImageDosHeader, e_lfanew) as u64))?;
        let directory = size_of::<pe::ImageNtHeaders64>()
            + pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION * size_of::<pe::ImageDataDirectory>();
        let directory = base.wrapping_add(u64::from(headers) + directory as u64);
        let (rva, size) = (reader.u32(directory)?, reader.u32(directory.wrapping_add(4))?);
        Some(Self { base, entries: base.wrapping_add(rva.into()), count: size / Function::SIZE as u32 })
    }

    pub fn entry(&self, reader: &impl Reader, index: u32) -> Option<Function> {
        Function::read(reader, self.base, self.entries.wrapping_add(u64::from(index) * Function::SIZE))
    }

    /// The function that contains `address`.
    pub fn find(&self, reader: &impl Reader, address: u64) -> Option<Function> {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low + (high - low) / 2;
            let function = self.entry(reader, middle)?;
            if address < function.begin {
                high = middle;
            } else if address >= function.end {
                low = middle + 1;
            } else {
                return function.direct(reader);
            }
        }
        None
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

    /// If the code at `pc` is the rest of an epilogue, gives the registers after it and where it popped them from.
    fn run_epilogue(
        &self,
        reader: &impl Reader,
        info: &Info,
        mut pc: u64,
        registers: &Registers,
    ) -> Option<(Registers, [u64; 16])> {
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

/// The header of an `UNWIND_INFO`.
struct Info {
    address: u64,
    flags: u8,
    prologue_size: u8,
    slots: u8,
    /// 0 if there is no frame pointer.
    frame_register: usize,
    frame_offset: u64,
}

impl Info {
    fn read(reader: &impl Reader, address: u64) -> Option<Self> {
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
    fn trailer(&self) -> u64 {
        self.slot(u64::from(self.slots).next_multiple_of(2))
    }

    fn codes<'a>(&'a self, reader: &'a impl Reader) -> impl Iterator<Item = Option<Code>> + 'a {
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

    fn establisher(&self, reader: &impl Reader, progress: u64, registers: &Registers) -> Option<u64> {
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
struct Code {
    /// Where the prologue instruction that it describes ends.
    offset: u8,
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
    fn undo(&self, reader: &impl Reader, info: &Info, registers: &mut Registers, frame: &mut Frame) -> Option<bool> {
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

/// One step of a backtrace. `image_base` is that of the module that holds `registers.rip`, if any does.
pub fn step(reader: &impl Reader, image_base: Option<u64>, registers: &mut Registers) -> Option<()> {
    let table = image_base.and_then(|base| FunctionTable::of_image(reader, base));
    match table.and_then(|table| table.find(reader, registers.rip)) {
        Some(function) => function.unwind(reader, registers.rip, registers).map(drop),
        None => registers.leave_leaf(reader),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ENTRY: u64 = 0x100;
    const INFO: usize = 0x120;
    const CODE: usize = 0x200;
    const STACK: u64 = 0x400;

    struct Flat(Vec<u8>);

    impl Reader for Flat {
        fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
            self.0.get(usize::try_from(address).ok()?..)?.first_chunk().copied()
        }
    }

    /// One function, and a stack in which each slot holds its own address plus one.
    fn image(info: &[u8], code: &[u8]) -> (Flat, Function) {
        let mut bytes: Vec<u8> = (0..0x100).flat_map(|slot: u64| (slot * 8 + 1).to_le_bytes()).collect();
        let entry = [CODE, CODE + 0x40, INFO].map(|field| (field as u32).to_le_bytes());
        for (at, part) in [(ENTRY as usize, entry.as_flattened()), (INFO, info), (CODE, code)] {
            bytes[at..][..part.len()].copy_from_slice(part);
        }
        let memory = Flat(bytes);
        let function = FunctionTable { base: 0, entries: ENTRY, count: 1 }.find(&memory, CODE as u64).unwrap();
        (memory, function)
    }

    fn unwind_at(info: &[u8], code: &[u8], offset: u64, rsp: u64) -> (Registers, Frame) {
        let (memory, function) = image(info, code);
        let mut registers = Registers::default();
        registers.gpr[reg::RSP] = rsp;
        registers.gpr[reg::RBP] = STACK + 0x10;
        let frame = function.unwind(&memory, CODE as u64 + offset, &mut registers).unwrap();
        (registers, frame)
    }

    /// `push rbx; sub rsp, 0x20; nop; add rsp, 0x20; pop rbx; ret`, with an exception handler at 0x77.
    const PLAIN_CODE: &[u8] = &[0x53, 0x48, 0x83, 0xec, 0x20, 0x90, 0x48, 0x83, 0xc4, 0x20, 0x5b, 0xc3];
    const PLAIN_INFO: &[u8] = &[0x09, 5, 2, 0, 5, 0x32, 1, 0x30, 0x77, 0, 0, 0];

    #[test]
    fn every_instruction_of_a_function_unwinds_to_the_same_caller() {
        for (offset, depth) in [(0, 0), (1, 8), (5, 0x28), (6, 0x28), (10, 8), (11, 0)] {
            let (registers, frame) = unwind_at(PLAIN_INFO, PLAIN_CODE, offset, STACK - depth);
            assert_eq!((registers.rip, registers.stack_pointer()), (STACK + 1, STACK + 8), "at {offset}");
            assert_eq!(registers.gpr[reg::RBX], if depth == 0 { 0 } else { STACK - 8 + 1 }, "at {offset}");
            assert_eq!(frame.handler.map(|handler| handler.address), (offset == 5).then_some(0x77));
        }
    }

    #[test]
    fn a_frame_pointer_finds_the_frame_below_an_alloca() {
        // `push rbp; sub rsp, 0x20; lea rbp, [rsp + 0x10]; mov [rsp + 8], rsi`
        let info = [1, 15, 5, 0x15, 15, 0x64, 1, 0, 10, 0x03, 5, 0x32, 1, 0x50];
        let (registers, frame) = unwind_at(&info, &[0x90; 32], 20, STACK - 0x80);
        assert_eq!(frame.establisher, STACK);
        assert_eq!(registers.gpr[reg::RSI], STACK + 8 + 1);
        assert_eq!((registers.gpr[reg::RBP], registers.rip), (STACK + 0x20 + 1, STACK + 0x28 + 1));
    }

    #[test]
    fn only_a_jump_out_of_the_function_ends_an_epilogue() {
        let caller = |distance| {
            let code = [&PLAIN_CODE[..5], &[0xeb, distance]].concat();
            unwind_at(PLAIN_INFO, &code, 5, STACK).0.rip
        };
        assert_eq!(caller(0x10), STACK + 0x28 + 1);
        assert_eq!(caller(0x70), STACK + 1);
    }

    proptest! {
        #[test]
        fn arbitrary_tables_neither_panic_nor_hang(info: [u8; 32], code: [u8; 16], gpr: [u64; 16], offset in 0..16u64) {
            let (memory, function) = image(&[&[info[0] & 0x38 | 1], &info[1..]].concat(), &code);
            function.unwind(&memory, CODE as u64 + offset, &mut Registers { gpr, ..Registers::default() });
        }
    }
}
