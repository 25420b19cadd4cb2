//! Reading an image by RVA, from its file or from guest memory.

use object::pod::{self, Pod};
use smallvec::SmallVec;

use super::Pe;
use crate::image::until_nul;
use crate::memory::{Memory, Width};

/// No name in an image is longer: Microsoft's compiler replaces longer decorated names with a hash.
const MAX_NAME: usize = 4096;

/// An image laid out by RVA. Reads outside it give `None`.
pub trait View {
    fn width(&self) -> Width;

    /// `bytes` are zero on entry.
    fn read(&self, rva: u64, bytes: &mut [u8]) -> Option<()>;

    /// The zero-terminated name at `rva`.
    fn name(&self, rva: u64) -> Option<Vec<u8>>;

    /// One of `object`'s structures.
    fn structure<T: Pod>(&self, rva: u64) -> Option<T> {
        let mut bytes = SmallVec::<[u8; 64]>::from_elem(0, size_of::<T>());
        self.read(rva, &mut bytes)?;
        pod::from_bytes(&bytes).ok().map(|(value, _)| *value)
    }

    /// An unsigned number of `size` bytes.
    fn number(&self, rva: u64, size: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(rva, &mut bytes[..size as usize])?;
        Some(u64::from_le_bytes(bytes))
    }

    /// A pointer-sized number.
    fn word(&self, rva: u64) -> Option<u64> {
        self.number(rva, self.width().bytes())
    }
}

impl View for Pe {
    fn width(&self) -> Width {
        self.width
    }

    fn read(&self, rva: u64, bytes: &mut [u8]) -> Option<()> {
        let end = rva.checked_add(bytes.len() as u64).filter(|&end| end <= self.size)?;
        for (start, run) in self.contents(rva..end) {
            bytes[(start - rva) as usize..][..run.len()].copy_from_slice(run);
        }
        Some(())
    }

    fn name(&self, rva: u64) -> Option<Vec<u8>> {
        let bytes = self.bytes_at(rva);
        let name = until_nul(&bytes[..bytes.len().min(MAX_NAME + 1)]);
        (!bytes.is_empty() && name.len() <= MAX_NAME).then(|| name.to_vec())
    }
}

/// An image as the guest has it now: relocated, and perhaps unpacked or patched.
#[derive(Clone, Copy)]
pub struct Mapped<'a> {
    pub memory: &'a Memory,
    pub base: u64,
}

impl View for Mapped<'_> {
    fn width(&self) -> Width {
        self.memory.width()
    }

    fn read(&self, rva: u64, bytes: &mut [u8]) -> Option<()> {
        self.memory.read_bytes(self.base.checked_add(rva)?, bytes).ok()
    }

    fn name(&self, rva: u64) -> Option<Vec<u8>> {
        self.memory.read_string(self.base.checked_add(rva)?, MAX_NAME as u64).ok()
    }
}
