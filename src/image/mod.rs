//! PE and ELF files as data.
//!
//! Parsing checks what the real system checks before it maps a file, and no more: whatever Windows or Linux loads is
//! accepted. Tables are read when they are asked for, in time and memory that the size of the file bounds.

pub mod elf;
mod error;
pub mod pe;
pub mod unwind_x64;

use std::ops::Deref;
use std::sync::Arc;

pub use elf::Elf;
pub use error::{ImageError, Structure};
use object::pod::{self, Pod};
pub use pe::Pe;

use crate::memory::Width;

/// The contents of a file: a [`MappedFile`](crate::host::MappedFile), or a `Vec<u8>`.
pub type Bytes = Arc<dyn Deref<Target = [u8]> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pe,
    Elf,
}

impl Format {
    /// Judges by the first bytes. The error says what the file seems to be instead.
    pub fn detect(data: &[u8]) -> Result<Self, ImageError> {
        let looks_like = match data {
            [b'M', b'Z', ..] => return Ok(Self::Pe),
            [0x7f, b'E', b'L', b'F', ..] => return Ok(Self::Elf),
            _ if pe::is_object_file(data) => return Err(ImageError::ObjectFile),
            [] => "an empty file",
            [b'#', b'!', ..] => "a script",
            [b'!', b'<', b'a', b'r', b'c', b'h', b'>', ..] => "a static library",
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] => "a Mach-O file",
            [0, b'a', b's', b'm', ..] => "a WebAssembly module",
            [b'P', b'K', 3, 4, ..] => "a ZIP archive",
            _ => "of no known format",
        };
        Err(ImageError::NotAnImage { looks_like })
    }

    /// The usual name of the format at this width.
    pub fn name(self, width: Width) -> &'static str {
        match self {
            Self::Pe => width.pick("PE32", "PE32+"),
            Self::Elf => width.pick("ELF32", "ELF64"),
        }
    }
}

/// An executable or a library of either format.
#[derive(Clone, Debug)]
pub enum Image {
    Pe(Arc<Pe>),
    Elf(Arc<Elf>),
}

impl Image {
    pub fn parse(data: Bytes) -> Result<Self, ImageError> {
        Ok(match Format::detect(&data)? {
            Format::Pe => Self::Pe(Pe::parse(data)?.into()),
            Format::Elf => Self::Elf(Elf::parse(data)?.into()),
        })
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Pe(_) => Format::Pe,
            Self::Elf(_) => Format::Elf,
        }
    }

    pub fn width(&self) -> Width {
        match self {
            Self::Pe(pe) => pe.width,
            Self::Elf(elf) => elf.width,
        }
    }

    /// The whole file.
    pub fn data(&self) -> &[u8] {
        match self {
            Self::Pe(pe) => pe.data(),
            Self::Elf(elf) => elf.data(),
        }
    }
}

/// The `count` structures at a file offset.
fn table_at<'a, T: Pod>(
    data: &'a [u8],
    offset: u64,
    count: u64,
    structure: &'static str,
) -> Result<&'a [T], ImageError> {
    let table = data.get(offset as usize..).and_then(|rest| pod::slice_from_bytes(rest, count as usize).ok());
    let size = count.saturating_mul(size_of::<T>() as u64);
    Ok(table.ok_or(ImageError::CutShort { structure, offset, size, file_size: data.len() as u64 })?.0)
}

/// The structure at a file offset.
fn struct_at<'a, T: Pod>(data: &'a [u8], offset: u64, structure: &'static str) -> Result<&'a T, ImageError> {
    Ok(&table_at(data, offset, 1, structure)?[0])
}

/// The bytes before the first zero, or all of them.
fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
