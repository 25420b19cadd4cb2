//! An image that is mapped in a process.

use std::path::{Path, PathBuf};

use crate::image::Image;

#[derive(Debug)]
pub struct Module {
    /// The file name.
    pub name: String,
    /// In the guest's view. A built-in DLL has a path in the Windows system folder, but no file.
    pub path: PathBuf,
    pub base: u64,
    /// For ELF, the first page that the program headers name: usually zero if it is position-independent.
    pub preferred_base: u64,
    pub size: u64,
    pub entry: Option<u64>,
    pub image: Image,
    pub built_in: bool,
}

impl Module {
    /// The module that `image` makes when its first page is at `base`.
    pub fn new(path: &Path, image: Image, base: u64) -> Self {
        let (extent, entry) = match &image {
            Image::Pe(pe) => (pe.preferred_base..pe.preferred_base.wrapping_add(pe.size), pe.entry),
            Image::Elf(elf) => (elf.extent(), elf.entry),
        };
        let entry_origin = if matches!(image, Image::Pe(_)) { base } else { base.wrapping_sub(extent.start) };
        Self {
            name: path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned(),
            path: path.into(),
            base,
            preferred_base: extent.start,
            size: extent.end.wrapping_sub(extent.start),
            entry: (entry != 0).then(|| image.width().truncate(entry_origin.wrapping_add(entry))),
            image,
            built_in: false,
        }
    }

    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < self.size
    }

    /// What to add to an address in the file to get the address in the process.
    pub fn delta(&self) -> u64 {
        self.base.wrapping_sub(self.preferred_base)
    }
}
