//! A file's bytes, paged in on demand.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use super::signals;

/// A read-only mapping of a whole file. If the file shrinks meanwhile, the lost part reads as zeros.
#[derive(Debug)]
pub struct MappedFile {
    file: File,
    start: NonNull<u8>,
    len: usize,
    /// `None` for an empty file, which is not mapped.
    extent: Option<&'static Extent>,
}

/// Where a file is mapped, in a list that a signal handler can read. Entries are used again, and never freed.
#[derive(Debug, Default)]
struct Extent {
    /// Zero if the entry is free.
    start: AtomicUsize,
    end: AtomicUsize,
    next: OnceLock<&'static Extent>,
}

static EXTENTS: OnceLock<&'static Extent> = OnceLock::new();

impl Extent {
    fn record(start: usize, len: usize) -> &'static Self {
        let mut link = &EXTENTS;
        loop {
            let extent = *link.get_or_init(|| Box::leak(Box::default()));
            if extent.start.compare_exchange(0, start, SeqCst, SeqCst).is_ok() {
                extent.end.store(start + len, SeqCst);
                return extent;
            }
            link = &extent.next;
        }
    }

    fn release(&self) {
        self.end.store(0, SeqCst);
        self.start.store(0, SeqCst);
    }
}

/// Answers a SIGBUS at `address` if it came from a file that was cut short beneath a [`MappedFile`].
pub(super) fn zero_lost_page(address: *mut std::ffi::c_void) -> bool {
    const PAGE: usize = 4096;
    let mut extents = std::iter::successors(EXTENTS.get(), |extent| extent.next.get());
    let page = address.map_addr(|address| address & !(PAGE - 1));
    extents.any(|extent| (extent.start.load(SeqCst)..extent.end.load(SeqCst)).contains(&address.addr()))
        // SAFETY: the page is ours and has no contents any more, so nothing is lost by replacing it.
        && unsafe { mmap_anonymous(page, PAGE, ProtFlags::READ, MapFlags::PRIVATE | MapFlags::FIXED) }.is_ok()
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
        let extent = (len > 0).then(|| Extent::record(start.addr().get(), len));
        Ok(Self { file, start, len, extent })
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
        if let Some(extent) = self.extent {
            extent.release();
            // SAFETY: this is our own mapping, and no borrow of it outlives `self`.
            let _ = unsafe { munmap(self.start.as_ptr().cast(), self.len) };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    #[test]
    fn the_part_that_was_cut_off_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[1; 0x3000]).unwrap();
        let mapped = super::MappedFile::new(file).unwrap();
        mapped.file().set_len(0x1000).unwrap();
        assert_eq!([mapped[0xfff], mapped[0x2000]], [1, 0]);
    }
}
