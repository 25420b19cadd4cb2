//! A 256-bit value, seen as lanes of any type.

/// The bytes in a block: the 128-bit unit within which most AVX instructions keep their data.
pub const BLOCK: usize = 16;

pub trait Lane: Copy {
    const PER_BLOCK: usize = BLOCK / size_of::<Self>();
    const PER_VECTOR: usize = 2 * Self::PER_BLOCK;
    fn read(vector: &[u8; 32], index: usize) -> Self;
    fn write(self, vector: &mut [u8; 32], index: usize);

    /// All ones or all zeros.
    #[inline(always)]
    fn mask(set: bool) -> Self {
        if set { Self::read(&[0xff; 32], 0) } else { Self::read(&[0; 32], 0) }
    }
}

/// A lane of at most 64 bits, on which generic code does its arithmetic as `i64`.
pub trait Integer: Lane + Ord {
    const BITS: u32 = 8 * size_of::<Self>() as u32;
    /// Extends according to the lane's signedness.
    fn extend(self) -> i64;
    fn wrap(value: i64) -> Self;
    fn saturate(value: i64) -> Self;
}

macro_rules! lanes {
    ($($lane:ty),*) => {$(
        impl Lane for $lane {
            #[inline(always)]
            fn read(vector: &[u8; 32], index: usize) -> Self {
                Self::from_le_bytes(vector.as_chunks().0[index % Self::PER_VECTOR])
            }

            #[inline(always)]
            fn write(self, vector: &mut [u8; 32], index: usize) {
                vector.as_chunks_mut().0[index % Self::PER_VECTOR] = self.to_le_bytes();
            }
        }
    )*};
}

macro_rules! integers {
    ($($lane:ty),*) => {$(
        impl Integer for $lane {
            #[inline(always)]
            fn extend(self) -> i64 {
                self as i64
            }

            #[inline(always)]
            fn wrap(value: i64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn saturate(value: i64) -> Self {
                i128::from(value).clamp(Self::MIN.into(), Self::MAX.into()) as Self
            }
        }
    )*};
}

lanes!(u8, i8, u16, i16, u32, i32, u64, i64, u128, f32, f64);
integers!(u8, i8, u16, i16, u32, i32, u64, i64);

/// Lane indices wrap around, as the selectors in instructions do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vector(pub [u8; 32]);

impl Vector {
    #[inline(always)]
    pub fn from_fn<T: Lane>(mut lane: impl FnMut(usize) -> T) -> Self {
        let mut vector = Self::default();
        for index in 0..T::PER_VECTOR {
            vector.set(index, lane(index));
        }
        vector
    }

    /// Builds each lane from the index of its block's first lane and its own position in the block.
    #[inline(always)]
    pub fn by_block<T: Lane>(mut lane: impl FnMut(usize, usize) -> T) -> Self {
        Self::from_fn(|index| lane(index - index % T::PER_BLOCK, index % T::PER_BLOCK))
    }

    /// One value in the lowest lane, and zeros above.
    #[inline(always)]
    pub fn scalar<T: Lane>(value: T) -> Self {
        Self::default().with(0, value)
    }

    #[inline(always)]
    pub fn get<T: Lane>(&self, index: usize) -> T {
        T::read(&self.0, index)
    }

    #[inline(always)]
    pub fn set<T: Lane>(&mut self, index: usize, value: T) {
        value.write(&mut self.0, index);
    }

    #[inline(always)]
    pub fn with<T: Lane>(mut self, index: usize, value: T) -> Self {
        self.set(index, value);
        self
    }

    #[inline(always)]
    pub fn map<T: Lane>(self, function: impl Fn(T) -> T) -> Self {
        Self::from_fn(|index| function(self.get(index)))
    }

    #[inline(always)]
    pub fn zip<T: Lane>(self, other: Self, function: impl Fn(T, T) -> T) -> Self {
        Self::from_fn(|index| function(self.get(index), other.get(index)))
    }

    /// The top bit of a lane.
    #[inline(always)]
    pub fn sign<T: Lane>(&self, index: usize) -> bool {
        self.get::<i8>((index + 1) * size_of::<T>() - 1) < 0
    }

    /// The neighbouring lanes that a horizontal operation combines into lane `index`: within each block, the pairs
    /// of `self` and then those of `other`.
    #[inline(always)]
    pub fn pair<T: Lane>(&self, other: &Self, index: usize) -> (T, T) {
        let position = index % T::PER_BLOCK;
        let source = if position < T::PER_BLOCK / 2 { self } else { other };
        let first = index - position + 2 * position % T::PER_BLOCK;
        (source.get(first), source.get(first + 1))
    }

    /// Two MMX registers as one block, on which the SSE version of an operation gives the MMX result.
    #[inline(always)]
    pub fn joined(self, high: Self) -> Self {
        self.with(1, high.get::<u64>(0))
    }
}
