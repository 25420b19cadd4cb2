//! Integer operands.
//!
//! A handler is generic over the *form* of its operands. [`Any`] looks at the instruction each time; the others know
//! the kind and size at compile time, and [`specialise!`] picks them for the forms that programs mostly use.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::size::Size;
use super::{Context, Flags, Op};
use crate::cpu::Fault;
use crate::memory::{Access, PageFault};

impl Context<'_> {
    #[inline(always)]
    pub(super) fn gpr(&self, register: usize, size: Size) -> u64 {
        size.truncate(self.cpu.gpr[register])
    }

    /// A 32-bit write clears the register's upper half; narrower ones leave the rest alone.
    #[inline(always)]
    pub(super) fn set_gpr(&mut self, register: usize, size: Size, value: u64) {
        let slot = &mut self.cpu.gpr[register];
        let kept = if matches!(size, Size::Byte | Size::Word) { *slot & !size.mask() } else { 0 };
        *slot = kept | size.truncate(value);
    }

    pub(super) fn high_byte(&self, register: usize) -> u64 {
        self.gpr(register, Size::Word) >> 8
    }

    pub(super) fn set_high_byte(&mut self, register: usize, value: u64) {
        self.set_gpr(register, Size::Word, value << 8 | self.gpr(register, Size::Byte));
    }

    #[inline(always)]
    pub(super) fn load_integer(&mut self, address: u64, size: Size) -> Result<u64, Fault> {
        match size {
            Size::Byte => self.load::<u8>(address).map(u64::from),
            Size::Word => self.load::<u16>(address).map(u64::from),
            Size::Dword => self.load::<u32>(address).map(u64::from),
            Size::Qword => self.load(address),
        }
    }

    #[inline(always)]
    pub(super) fn store_integer(&mut self, address: u64, size: Size, value: u64) -> Result<(), Fault> {
        match size {
            Size::Byte => self.store(address, value as u8),
            Size::Word => self.store(address, value as u16),
            Size::Dword => self.store(address, value as u32),
            Size::Qword => self.store(address, value),
        }
    }

    /// Replaces a value in memory and returns the old one. The flags change only once the store has succeeded.
    #[inline(always)]
    pub(super) fn update_memory(
        &mut self,
        address: u64,
        size: Size,
        atomic: bool,
        change: impl Fn(&mut Flags, u64) -> u64,
    ) -> Result<u64, Fault> {
        let mut old = self.load_integer(address, size).map_err(as_write_fault)?;
        loop {
            let mut flags = self.flags;
            let new = size.truncate(change(&mut flags, old));
            if atomic {
                let found = self.memory().compare_exchange(address, size as usize, old.into(), new.into())? as u64;
                if found != old {
                    old = found;
                    continue;
                }
            } else {
                self.store_integer(address, size, new)?;
            }
            self.flags = flags;
            return Ok(old);
        }
    }
}

/// The processor asks for write access from the start of a read-modify-write.
#[cold]
fn as_write_fault(fault: Fault) -> Fault {
    match fault {
        Fault::Page(fault) => Fault::Page(PageFault { access: Access::Write, ..fault }),
        other => other,
    }
}

pub fn is_atomic(instruction: &Instruction) -> bool {
    instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg
}

/// A form of operand. `n` is the operand's position in the instruction.
pub trait Source {
    fn fits(instruction: &Instruction, n: u32) -> bool;

    fn size(op: &Op, n: usize) -> Size;

    fn read(cx: &mut Context, op: &Op, n: usize) -> Result<u64, Fault>;
}

pub trait Target: Source {
    fn write(cx: &mut Context, op: &Op, n: usize, value: u64) -> Result<(), Fault>;

    /// Replaces the value, atomically if the instruction is locked, and returns the old one.
    fn update(cx: &mut Context, op: &Op, n: usize, change: impl Fn(&mut Flags, u64) -> u64) -> Result<u64, Fault>;
}

/// A general register other than AH to DH.
pub struct Reg<const BYTES: usize>;

impl<const BYTES: usize> Source for Reg<BYTES> {
    fn fits(instruction: &Instruction, n: u32) -> bool {
        let register = instruction.op_register(n);
        register.is_gpr() && register.size() == BYTES && !(Register::AH..=Register::BH).contains(&register)
    }

    #[inline(always)]
    fn size(_: &Op, _: usize) -> Size {
        const { Size::of_bytes(BYTES) }
    }

    #[inline(always)]
    fn read(cx: &mut Context, op: &Op, n: usize) -> Result<u64, Fault> {
        Ok(cx.gpr(op.register(n), Self::size(op, n)))
    }
}

impl<const BYTES: usize> Target for Reg<BYTES> {
    #[inline(always)]
    fn write(cx: &mut Context, op: &Op, n: usize, value: u64) -> Result<(), Fault> {
        cx.set_gpr(op.register(n), Self::size(op, n), value);
        Ok(())
    }

    #[inline(always)]
    fn update(cx: &mut Context, op: &Op, n: usize, change: impl Fn(&mut Flags, u64) -> u64) -> Result<u64, Fault> {
        let old = cx.gpr(op.register(n), Self::size(op, n));
        let new = change(&mut cx.flags, old);
        cx.set_gpr(op.register(n), Self::size(op, n), new);
        Ok(old)
    }
}

/// Memory, without a lock.
pub struct Mem<const BYTES: usize>;

impl<const BYTES: usize> Source for Mem<BYTES> {
    fn fits(instruction: &Instruction, n: u32) -> bool {
        instruction.op_kind(n) == OpKind::Memory && instruction.memory_size().size() == BYTES && !is_atomic(instruction)
    }

    #[inline(always)]
    fn size(_: &Op, _: usize) -> Size {
        const { Size::of_bytes(BYTES) }
    }

    #[inline(always)]
    fn read(cx: &mut Context, op: &Op, n: usize) -> Result<u64, Fault> {
        cx.load_integer(cx.address(op), Self::size(op, n))
    }
}

impl<const BYTES: usize> Target for Mem<BYTES> {
    #[inline(always)]
    fn write(cx: &mut Context, op: &Op, n: usize, value: u64) -> Result<(), Fault> {
        cx.store_integer(cx.address(op), Self::size(op, n), value)
    }

    #[inline(always)]
    fn update(cx: &mut Context, op: &Op, n: usize, change: impl Fn(&mut Flags, u64) -> u64) -> Result<u64, Fault> {
        cx.update_memory(cx.address(op), Self::size(op, n), false, change)
    }
}

/// An immediate, sign-extended to 64 bits if the instruction extends it at all.
pub struct Imm;

impl Source for Imm {
    fn fits(instruction: &Instruction, n: u32) -> bool {
        instruction.try_immediate(n).is_ok()
    }

    #[inline(always)]
    fn size(op: &Op, n: usize) -> Size {
        op.sizes[n]
    }

    #[inline(always)]
    fn read(_: &mut Context, op: &Op, _: usize) -> Result<u64, Fault> {
        Ok(op.immediate)
    }
}

/// A general register, memory, an immediate or a branch's target.
pub struct Any;

impl Source for Any {
    fn fits(_: &Instruction, _: u32) -> bool {
        true
    }

    #[inline(always)]
    fn size(op: &Op, n: usize) -> Size {
        op.sizes[n]
    }

    fn read(cx: &mut Context, op: &Op, n: usize) -> Result<u64, Fault> {
        match op.instruction.op_kind(n as u32) {
            OpKind::Register if op.is_high_byte(n) => Ok(cx.high_byte(op.register(n))),
            OpKind::Register => Ok(cx.gpr(op.register(n), op.sizes[n])),
            OpKind::Memory => cx.load_integer(cx.address(op), op.sizes[n]),
            _ => Ok(op.immediate),
        }
    }
}

impl Target for Any {
    fn write(cx: &mut Context, op: &Op, n: usize, value: u64) -> Result<(), Fault> {
        if op.is_memory(n) {
            return cx.store_integer(cx.address(op), op.sizes[n], value);
        }
        if op.is_high_byte(n) {
            cx.set_high_byte(op.register(n), value);
        } else {
            cx.set_gpr(op.register(n), op.sizes[n], value);
        }
        Ok(())
    }

    fn update(cx: &mut Context, op: &Op, n: usize, change: impl Fn(&mut Flags, u64) -> u64) -> Result<u64, Fault> {
        if op.is_memory(n) {
            return cx.update_memory(cx.address(op), op.sizes[n], is_atomic(&op.instruction), change);
        }
        let old = Self::read(cx, op, n)?;
        let new = change(&mut cx.flags, old);
        Self::write(cx, op, n, new).map(|()| old)
    }
}

/// The handler that calls `handler::<A, B>(cx, op, arguments…)` with the first of the listed forms that fits the
/// instruction's first operands, or with [`Any`] for each.
macro_rules! specialise {
    ($instruction:ident, $handler:ident $arguments:tt, $([$($form:ty),+]),+ $(,)?) => {
        $(if specialise!(@fits $instruction $($form),+) {
            specialise!(@call $handler $arguments $($form),+)
        } else)+ {
            specialise!(@any $handler $arguments $([$($form),+])+)
        }
    };
    (@fits $instruction:ident $a:ty $(, $b:ty)?) => {
        <$a>::fits($instruction, 0) $(&& <$b>::fits($instruction, 1))?
    };
    (@any $handler:ident $arguments:tt [$a:ty] $($rest:tt)*) => { specialise!(@call $handler $arguments Any) };
    (@any $handler:ident $arguments:tt $($rest:tt)*) => { specialise!(@call $handler $arguments Any, Any) };
    (@call $handler:ident ($($argument:expr),*) $($form:ty),+) => {
        (|cx, op| $handler::<$($form),+>(cx, op $(, $argument)*)) as Handler
    };
}
pub(super) use specialise;
