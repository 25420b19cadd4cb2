//! A file's bytes, paged in on demand.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::ptr::NonNull;

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::signals;

/// A read-only mapping of a whole file. If the file shrinks meanwhile, the lost part reads as zeros.
#[derive(Debug)]
pub struct MappedFile {
    file: File,
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the mapping is read-only and owned by this value.
unsafe impl Send for MappedFile {}
// SAFETY: as above.
unsafe impl Sync for MappedFile {}

impl MappedFile {
    pub fn new(file: File) -> io::Result<Self> {
        signals::install();
        let len = file.metadata()?.len() as usize;
        let mut start = NonNull::dangling();
        if len > 0 {
            // SAFETY: the kernel chooses an unused address.
            let mapped = unsafe { mmap(std::ptr::null_mut(), len, ProtFlags::READ, MapFlags::PRIVATE, &file, 0)? };
            start = NonNull::new(mapped.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        }
        Ok(Self { file, start, len })
    }

    pub fn file(&self) -> &File {
        &self.file
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `len` bytes stay mapped until the drop.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: this is our own mapping, and no borrow of it outlives `self`.
            let _ = unsafe { munmap(self.start.as_ptr().cast(), self.len) };
        }
    }
}
