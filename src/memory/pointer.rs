//! Typed guest pointers, and structures that are laid out once for both widths.

use std::fmt;
use std::marker::PhantomData;

use super::{Memory, PageFault, Width};

/// Something with a layout in guest memory. Alignment is natural, as on Windows and x86-64 Linux.
pub trait Value: Sized {
    fn size(width: Width) -> u64;
    fn alignment(width: Width) -> u64;
    /// `bytes` has the value's size.
    fn decode(bytes: &[u8], width: Width) -> Self;
    fn encode(&self, bytes: &mut [u8], width: Width);

    #[inline]
    fn read(memory: &Memory, address: u64) -> Result<Self, PageFault> {
        with_zeros(Self::size(memory.width()), |bytes| {
            memory.read_bytes(address, bytes)?;
            Ok(Self::decode(bytes, memory.width()))
        })
    }

    #[inline]
    fn write(&self, memory: &Memory, address: u64) -> Result<(), PageFault> {
        with_zeros(Self::size(memory.width()), |bytes| {
            self.encode(bytes, memory.width());
            memory.write_bytes(address, bytes)
        })
    }
}

#[inline(always)]
fn with_zeros<T>(size: u64, body: impl FnOnce(&mut [u8]) -> T) -> T {
    let (mut small, mut large) = ([0; 256], Vec::new());
    body(small.get_mut(..size as usize).unwrap_or_else(|| {
        large.resize(size as usize, 0);
        &mut large
    }))
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Value for $number {
            fn size(_: Width) -> u64 {
                size_of::<Self>() as u64
            }
            fn alignment(_: Width) -> u64 {
                size_of::<Self>() as u64
            }
            fn decode(bytes: &[u8], _: Width) -> Self {
                Self::from_le_bytes(std::array::from_fn(|index| bytes[index]))
            }
            fn encode(&self, bytes: &mut [u8], _: Width) {
                bytes.copy_from_slice(&self.to_le_bytes());
            }
            #[inline]
            fn read(memory: &Memory, address: u64) -> Result<Self, PageFault> {
                memory.read(address)
            }
            #[inline]
            fn write(&self, memory: &Memory, address: u64) -> Result<(), PageFault> {
                memory.write(address, *self)
            }
        }
    )*};
}
numbers!(u8 i8 u16 i16 u32 i32 u64 i64 u128 f32 f64);

impl<T: Value, const N: usize> Value for [T; N] {
    fn size(width: Width) -> u64 {
        T::size(width) * N as u64
    }
    fn alignment(width: Width) -> u64 {
        T::alignment(width)
    }
    fn decode(bytes: &[u8], width: Width) -> Self {
        let size = T::size(width) as usize;
        std::array::from_fn(|index| T::decode(&bytes[index * size..][..size], width))
    }
    fn encode(&self, bytes: &mut [u8], width: Width) {
        self.iter().zip(bytes.chunks_mut(T::size(width) as usize)).for_each(|(item, bytes)| item.encode(bytes, width));
    }
}

/// An unsigned pointer-sized integer: `size_t`, `ULONG_PTR`, Linux's `unsigned long`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Word(pub u64);

/// A signed pointer-sized integer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SignedWord(pub i64);

/// The guest address of a `T`. It is never a reference: values are copied in and out.
pub struct Ptr<T = u8>(u64, PhantomData<fn() -> T>);

/// Implements [`Value`] for a pointer-sized type, given its conversions from and to 64 bits.
#[macro_export]
#[doc(hidden)]
macro_rules! word_value {
    ($(<$parameter:ident>)? for $type:ty, $from:expr, $to:expr) => {
        impl $(<$parameter>)? $crate::memory::Value for $type {
            fn size(width: $crate::memory::Width) -> u64 {
                width.bytes()
            }
            fn alignment(width: $crate::memory::Width) -> u64 {
                width.bytes()
            }
            fn decode(bytes: &[u8], width: $crate::memory::Width) -> Self {
                let word = if width.is_64() { <u64 as $crate::memory::Value>::decode(bytes, width) } else { <u32 as $crate::memory::Value>::decode(bytes, width).into() };
                $from(word, width)
            }
            fn encode(&self, bytes: &mut [u8], width: $crate::memory::Width) {
                let word: u64 = $to(self);
                if width.is_64() { $crate::memory::Value::encode(&word, bytes, width) } else { $crate::memory::Value::encode(&(word as u32), bytes, width) }
            }
            #[inline]
            fn read(memory: &$crate::memory::Memory, address: u64) -> Result<Self, $crate::memory::PageFault> {
                Ok($from(memory.read_word(address)?, memory.width()))
            }
            #[inline]
            fn write(&self, memory: &$crate::memory::Memory, address: u64) -> Result<(), $crate::memory::PageFault> {
                memory.write_word(address, $to(self))
            }
        }
    };
}
word_value!(for Word, |bits, _| Word(bits), |word: &Word| word.0);
word_value!(for SignedWord, |bits, width: Width| SignedWord(width.sign_extend(bits)), |word: &SignedWord| word.0 as u64);
word_value!(<T> for Ptr<T>, |bits, _| Ptr::new(bits), |pointer: &Ptr<T>| pointer.0);

impl<T> Ptr<T> {
    pub const NULL: Self = Self::new(0);

    pub const fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    pub const fn address(self) -> u64 {
        self.0
    }

    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn non_null(self) -> Option<Self> {
        (self.0 != 0).then_some(self)
    }

    pub const fn cast<U>(self) -> Ptr<U> {
        Ptr::new(self.0)
    }

    pub const fn byte_add(self, bytes: u64) -> Self {
        Self::new(self.0.wrapping_add(bytes))
    }
}

impl<T: Value> Ptr<T> {
    #[inline]
    pub fn read(self, memory: &Memory) -> Result<T, PageFault> {
        T::read(memory, self.0)
    }

    #[inline]
    pub fn write(self, memory: &Memory, value: T) -> Result<(), PageFault> {
        value.write(memory, self.0)
    }

    /// For an optional input: `None` if the pointer is null.
    pub fn read_optional(self, memory: &Memory) -> Result<Option<T>, PageFault> {
        self.non_null().map(|pointer| pointer.read(memory)).transpose()
    }

    /// For an optional output: does nothing if the pointer is null.
    pub fn write_optional(self, memory: &Memory, value: T) -> Result<(), PageFault> {
        self.non_null().map_or(Ok(()), |pointer| pointer.write(memory, value))
    }

    /// The element `index` places on.
    pub fn at(self, index: u64, width: Width) -> Self {
        self.byte_add(index.wrapping_mul(T::size(width)))
    }
}

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> Default for Ptr<T> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<T> PartialEq for Ptr<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Ptr<T> {}

impl<T> fmt::Debug for Ptr<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// Declares a C structure for both widths. It implements [`Value`], and `Name::field(pointer, width)` is a typed
/// pointer to each field.
///
/// ```
/// use premain::memory::{Ptr, Value, Width};
/// premain::guest_struct! {
///     pub struct UnicodeString { pub length: u16, pub capacity: u16, pub buffer: Ptr<u16> }
/// }
/// assert_eq!(UnicodeString::size(Width::Bits32), 8);
/// assert_eq!(UnicodeString::buffer(Ptr::new(0x1000), Width::Bits64).address(), 0x1008);
/// ```
#[macro_export]
#[doc(hidden)]
macro_rules! guest_struct {
    ($($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $type:ty),* $(,)?
    })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $visibility struct $name {
            $($(#[$field_meta])* $field_visibility $field: $type),*
        }

        const _: () = {
            use $crate::memory::{Ptr, Value, Width};

            struct Offsets { $($field: u64,)* }

            /// The fields' offsets, and the end of the last one.
            #[inline(always)]
            fn offsets(width: Width) -> (Offsets, u64) {
                let mut end = 0u64;
                let offsets = Offsets { $($field: {
                    let start = end.next_multiple_of(<$type as Value>::alignment(width));
                    end = start + <$type as Value>::size(width);
                    start
                }),* };
                (offsets, end)
            }

            #[allow(dead_code, reason = "most fields are only read and written with the whole structure")]
            impl $name {
                $(#[inline] $field_visibility fn $field(this: Ptr<Self>, width: Width) -> Ptr<$type> {
                    this.byte_add(offsets(width).0.$field).cast()
                })*
            }

            /// All zeros.
            impl Default for $name {
                fn default() -> Self {
                    Value::decode(&vec![0; <Self as Value>::size(Width::Bits64) as usize], Width::Bits64)
                }
            }

            impl Value for $name {
                fn size(width: Width) -> u64 {
                    offsets(width).1.next_multiple_of(<Self as Value>::alignment(width))
                }
                fn alignment(width: Width) -> u64 {
                    1u64 $(.max(<$type as Value>::alignment(width)))*
                }
                fn decode(bytes: &[u8], width: Width) -> Self {
                    let at = offsets(width).0;
                    Self { $($field: Value::decode(
                        &bytes[at.$field as usize..][..<$type as Value>::size(width) as usize], width,
                    )),* }
                }
                fn encode(&self, bytes: &mut [u8], width: Width) {
                    let at = offsets(width).0;
                    $(self.$field.encode(
                        &mut bytes[at.$field as usize..][..<$type as Value>::size(width) as usize], width,
                    );)*
                }
            }
        };
    )*};
}
