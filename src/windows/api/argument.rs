//! Reading arguments by their Rust types.

use std::fmt::Debug;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::cpu::reg::{R8, R9, RCX, RDX};
use crate::machine::GuestThread;
use crate::memory::{Memory, PageFault, Ptr, SignedWord, Width, Word};

const ARGUMENT_REGISTERS: [usize; 4] = [RCX, RDX, R8, R9];

/// A cursor over the arguments of the call that is being made.
pub struct Arguments<'a> {
    thread: &'a GuestThread,
    /// The name that the function was called by, for parameters that only some of its names take.
    pub function: &'static str,
    index: usize,
    /// 64-bit callers leave stack slots for the register arguments too.
    stack: VaList,
}

impl<'a> Arguments<'a> {
    #[inline]
    pub fn new(thread: &'a GuestThread, function: &'static str) -> Self {
        let stack = VaList(thread.cpu.stack_pointer().wrapping_add(thread.width().bytes()));
        Self { thread, function, index: 0, stack }
    }

    pub fn memory(&self) -> &'a Memory {
        self.thread.memory()
    }

    /// The next argument's bits. `size` is its size in a 32-bit guest.
    #[inline(always)]
    pub fn bits(&mut self, size: u16, floating: bool) -> Result<u64, PageFault> {
        let (cpu, index) = (&self.thread.cpu, self.index);
        self.index += 1;
        if !cpu.width.is_64() || index >= ARGUMENT_REGISTERS.len() {
            return self.stack.bits(self.thread.memory(), size);
        }
        self.stack.0 = self.stack.0.wrapping_add(8);
        let vector = || u64::from_le_bytes(std::array::from_fn(|byte| cpu.vectors[index][byte]));
        Ok(if floating { vector() } else { cpu.gpr[ARGUMENT_REGISTERS[index]] })
    }
}

/// A type that a built-in function can take.
pub trait Argument: Sized + 'static {
    /// Its size on a 32-bit stack.
    const STACK_BYTES: u16 = 4;
    const FLOATING: bool = false;

    /// Bits above the type's own size are garbage.
    fn from_bits(bits: u64, width: Width) -> Self;

    /// For the trace.
    fn describe(&self, memory: &Memory) -> String;

    #[inline]
    fn take(arguments: &mut Arguments) -> Result<Self, PageFault> {
        Ok(Self::from_bits(arguments.bits(Self::STACK_BYTES, Self::FLOATING)?, arguments.thread.width()))
    }
}

/// Small numbers are usually counts, and large ones flags or addresses.
pub(super) fn describe_number(number: i128) -> String {
    if number < 0x1000 { number.to_string() } else { format!("{number:#x}") }
}

macro_rules! arguments {
    ($($type:ty, $bytes:literal, $floating:literal, $from:expr, $describe:expr;)*) => {$(
        impl Argument for $type {
            const STACK_BYTES: u16 = $bytes;
            const FLOATING: bool = $floating;
            #[inline]
            fn from_bits(bits: u64, width: Width) -> Self {
                $from(bits, width)
            }
            fn describe(&self, _: &Memory) -> String {
                $describe(*self)
            }
        }
    )*};
}

macro_rules! integer_arguments {
    ($($type:ty: $bytes:literal),*) => {
        arguments!($($type, $bytes, false, |bits, _| bits as $type, |it: $type| describe_number(it.into());)*);
    };
}

integer_arguments!(u8: 4, i8: 4, u16: 4, i16: 4, u32: 4, i32: 4, u64: 8, i64: 8);
arguments! {
    bool, 4, false, |bits, _| bits as u32 != 0, |it: bool| it.to_string();
    f32, 4, true, |bits, _| f32::from_bits(bits as u32), |it: f32| it.to_string();
    f64, 8, true, |bits, _| f64::from_bits(bits), |it: f64| it.to_string();
    Word, 4, false, |bits, _| Word(bits), |it: Word| describe_number(it.0.into());
    SignedWord, 4, false, |bits, width: Width| SignedWord(width.sign_extend(bits)), |it: SignedWord| it.0.to_string();
    VaList, 4, false, |bits, _| VaList(bits), |it: VaList| format!("{:#x}", it.0);
}

impl<T: 'static> Argument for Ptr<T> {
    #[inline]
    fn from_bits(bits: u64, _: Width) -> Self {
        Self::new(bits)
    }

    fn describe(&self, _: &Memory) -> String {
        if self.is_null() { "NULL".into() } else { format!("{self:?}") }
    }
}

/// A unit of text: `u8` for the A functions, `u16` for the W ones.
pub trait Char:
    FromBytes + IntoBytes + Immutable + crate::memory::Value + Argument + Copy + Ord + Debug + From<u8> + Into<u16>
{
    const WIDE: bool = size_of::<Self>() == 2;

    /// Keeps the low bits.
    fn from_unit(unit: u16) -> Self;
}

impl Char for u8 {
    fn from_unit(unit: u16) -> Self {
        unit as u8
    }
}

impl Char for u16 {
    fn from_unit(unit: u16) -> Self {
        unit
    }
}

/// A pointer to zero-terminated text that the function reads.
#[derive(Clone, Copy, Debug)]
pub struct Str<C>(pub Ptr<C>);

impl<C: Char> Str<C> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The units before the zero.
    pub fn units(self, memory: &Memory) -> Result<Vec<C>, PageFault> {
        memory.read_string(self.0.address(), u64::MAX)
    }
}

impl<C: Char> Argument for Str<C> {
    #[inline]
    fn from_bits(bits: u64, _: Width) -> Self {
        Self(Ptr::new(bits))
    }

    fn describe(&self, memory: &Memory) -> String {
        const SHOWN: u64 = 200;
        let Ok(units) = memory.read_string::<C>(self.0.address(), SHOWN) else { return self.0.describe(memory) };
        let text = String::from_utf16_lossy(&units.into_iter().map(Into::into).collect::<Vec<u16>>());
        format!("{}{text:?}", if C::WIDE { "L" } else { "" })
    }
}

/// A `va_list`: the address of the next variable argument.
#[derive(Clone, Copy, Debug)]
pub struct VaList(pub u64);

impl VaList {
    #[inline]
    pub fn next<T: Argument>(&mut self, memory: &Memory) -> Result<T, PageFault> {
        Ok(T::from_bits(self.bits(memory, T::STACK_BYTES)?, memory.width()))
    }

    #[inline(never)]
    fn bits(&mut self, memory: &Memory, size: u16) -> Result<u64, PageFault> {
        let (at, wide) = (self.0, size == 8 || memory.width().is_64());
        self.0 = at.wrapping_add(if wide { 8 } else { 4 });
        if wide { memory.read(at) } else { memory.read::<u32>(at).map(u64::from) }
    }
}

/// The `...` that ends a parameter list.
#[derive(Clone, Copy, Debug)]
pub struct VarArgs(pub VaList);

impl Argument for VarArgs {
    const STACK_BYTES: u16 = 0;

    fn from_bits(bits: u64, _: Width) -> Self {
        Self(VaList(bits))
    }

    fn describe(&self, _: &Memory) -> String {
        "…".into()
    }

    /// Stores the remaining register arguments in their stack slots, as a compiled variadic function does.
    fn take(arguments: &mut Arguments) -> Result<Self, PageFault> {
        let Arguments { thread, index, stack, .. } = *arguments;
        if thread.width().is_64() {
            for (slot, &register) in ARGUMENT_REGISTERS.iter().skip(index).enumerate() {
                thread.memory().write(stack.0.wrapping_add(slot as u64 * 8), thread.cpu.gpr[register])?;
            }
        }
        Ok(Self(stack))
    }
}
