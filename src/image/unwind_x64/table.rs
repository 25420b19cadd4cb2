//! Finding the function that holds an address.

use std::mem::offset_of;

use object::pe;

use super::{Function, Reader};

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
            let begin = reader.u32(self.entries.wrapping_add(u64::from(middle) * Function::SIZE))?;
            if address < self.base.wrapping_add(begin.into()) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        self.entry(reader, low.checked_sub(1)?).filter(|function| address < function.end)?.direct(reader)
    }
}
