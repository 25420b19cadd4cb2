//! The structures in which a file is described, and how an answer of varying length is returned.

use zerocopy::IntoBytes;

use super::disk::Metadata;
use super::path;
use super::request::Done;
use crate::guest_struct;
use crate::memory::{Memory, Ptr, Value, Width};
use crate::windows::api::Result;
use crate::windows::codes::Status;

/// Two halves, low first. Unlike an `i64` it is only aligned to four bytes.
pub type FileTime = [u32; 2];

pub fn halves(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

fn high_first(number: u64) -> [u32; 2] {
    halves(number.rotate_left(32))
}

guest_struct! {
    /// `WIN32_FILE_ATTRIBUTE_DATA`, which `WIN32_FIND_DATA` starts with too.
    pub struct AttributeData {
        attributes: u32,
        times: [FileTime; 3],
        size: [u32; 2],
    }

    /// `BY_HANDLE_FILE_INFORMATION`.
    pub struct HandleInformation {
        attributes: u32,
        times: [FileTime; 3],
        volume: u32,
        size: [u32; 2],
        links: u32,
        index: [u32; 2],
    }

    pub struct BasicInformation {
        /// Created, accessed, written and changed.
        pub times: [i64; 4],
        pub attributes: u32,
    }

    pub struct StandardInformation {
        pub allocated: u64,
        pub size: u64,
        pub links: u32,
        pub delete_pending: u8,
        pub is_directory: u8,
    }

    pub struct NetworkOpenInformation {
        times: [i64; 4],
        allocated: u64,
        size: u64,
        attributes: u32,
    }
}

impl Metadata {
    pub(super) fn times(&self) -> [i64; 4] {
        [self.created, self.accessed, self.written, self.changed]
    }

    fn file_times(&self) -> [FileTime; 3] {
        [self.created, self.accessed, self.written].map(|time| halves(time as u64))
    }
}

impl From<Metadata> for AttributeData {
    fn from(file: Metadata) -> Self {
        Self { attributes: file.attributes, times: file.file_times(), size: high_first(file.size) }
    }
}

impl From<Metadata> for HandleInformation {
    fn from(file: Metadata) -> Self {
        let Metadata { attributes, volume, links, .. } = file;
        Self {
            attributes,
            times: file.file_times(),
            volume,
            size: high_first(file.size),
            links,
            index: high_first(file.index),
        }
    }
}

impl From<Metadata> for BasicInformation {
    fn from(file: Metadata) -> Self {
        Self { times: file.times(), attributes: file.attributes }
    }
}

impl From<Metadata> for NetworkOpenInformation {
    fn from(file: Metadata) -> Self {
        Self { times: file.times(), allocated: file.allocated(), size: file.size, attributes: file.attributes }
    }
}

/// Fields that are the same for both widths, packed one after another, and then perhaps a name.
#[derive(Default)]
pub struct Answer {
    pub bytes: Vec<u8>,
    /// The part that may be cut short.
    tail: usize,
}

impl Answer {
    pub fn of(value: impl Value) -> Self {
        Self::default().and(value)
    }

    pub fn and<T: Value>(mut self, value: T) -> Self {
        let start = self.bytes.len();
        self.bytes.resize(start + T::size(Width::Bits64) as usize, 0);
        value.encode(&mut self.bytes[start..], Width::Bits64);
        self
    }

    pub fn and_tail(mut self, tail: &[u8]) -> Self {
        self.bytes.extend(tail);
        Self { tail: tail.len(), ..self }
    }

    /// Its length in bytes, then the name.
    pub fn and_name(self, name: &str) -> Self {
        let units = path::to_units(name);
        self.and(units.as_bytes().len() as u32).and_tail(units.as_bytes())
    }

    pub fn write(&self, memory: &Memory, buffer: Ptr, capacity: u32) -> Result<Done> {
        let count = self.bytes.len().min(capacity as usize);
        if count < self.bytes.len() - self.tail {
            return Err(Status::INFO_LENGTH_MISMATCH.into());
        }
        memory.write_bytes(buffer.address(), &self.bytes[..count]).map_err(|_| Status::ACCESS_VIOLATION)?;
        Ok(Done::new(if count < self.bytes.len() { Status::BUFFER_OVERFLOW } else { Status::SUCCESS }, count))
    }
}

/// A caller's buffer of input.
#[derive(Clone, Copy)]
pub struct Input<'m>(pub &'m Memory, pub Ptr, pub u32);

impl Input<'_> {
    pub fn read<T: Value>(self) -> Result<T> {
        if u64::from(self.2) < T::size(self.0.width()) {
            return Err(Status::INFO_LENGTH_MISMATCH.into());
        }
        Ok(self.1.cast().read(self.0)?)
    }

    /// A name of `size` bytes at `offset`.
    pub fn name(self, offset: u64, size: u32) -> Result<String> {
        if offset + u64::from(size) > u64::from(self.2) || size > u32::from(u16::MAX) {
            return Err(Status::INVALID_PARAMETER.into());
        }
        Ok(path::from_units(&self.0.read_vec(self.1.byte_add(offset).address(), u64::from(size / 2))?))
    }
}
