//! PE32 and PE32+ files.
//!
//! The tables of an image refer to each other by RVA, the distance from the image's base once it is mapped. They are
//! read through a [`View`], which is either the file as it would be mapped or the guest's memory.

mod exports;
mod headers;
mod imports;
mod relocations;
mod resources;
mod startup;
mod version;
mod view;

use std::fmt;
use std::ops::Range;

pub use exports::{Export, ExportTable, Symbol};
pub(super) use headers::is_object_file;
pub use imports::{Import, ImportedLibrary};
use object::pe::{self, DllFlags, FileFlags, SectionFlags, Subsystem};
pub use relocations::{Relocation, Relocations};
pub use resources::{ResourceId, ResourceNode, Resources, in_language};
pub use startup::{LoadConfig, TlsDirectory};
pub use version::VersionNode;
pub use view::{Mapped, View};

use super::{Bytes, ImageError};
use crate::memory::{PAGE_SIZE, Protection, Width};

/// The tables that the optional header points to, by their index in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directory {
    Export = 0,
    Import = 1,
    Resource = 2,
    Exception = 3,
    Relocation = 5,
    Debug = 6,
    Tls = 9,
    LoadConfig = 10,
    DelayImport = 13,
    Clr = 14,
}

/// An executable or DLL whose headers are sound.
pub struct Pe {
    data: Bytes,
    pub width: Width,
    /// The file offset of the `PE` signature.
    pub header_offset: u64,
    pub flags: FileFlags,
    pub dll_flags: DllFlags,
    pub subsystem: Subsystem,
    pub subsystem_version: (u16, u16),
    pub timestamp: u32,
    pub preferred_base: u64,
    /// Whole pages.
    pub size: u64,
    /// An RVA; zero if there is none.
    pub entry: u64,
    pub section_alignment: u64,
    pub stack_reserve: u64,
    pub stack_commit: u64,
    pub heap_reserve: u64,
    pub heap_commit: u64,
    /// How many of the file's first bytes appear at the image's base.
    pub header_size: u64,
    /// In address order, without overlap.
    pub sections: Vec<Section>,
    directories: [Range<u64>; 16],
}

/// A section, with its sizes rounded as Windows rounds them.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub rva: u64,
    pub size: u64,
    pub file_offset: u64,
    /// At most `size`, and all in the file. The rest of the section is zero.
    pub file_size: u64,
    pub flags: SectionFlags,
}

impl Pe {
    /// The header that gives the image's base and size, and the size of the stack.
    pub fn optional_header(&self) -> super::Structure {
        let before = size_of::<object::pe::ImageNtHeaders32>() - size_of::<object::pe::ImageOptionalHeader32>();
        super::Structure { name: "optional header", offset: self.header_offset + before as u64 }
    }

    /// The whole file.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    pub fn is_dll(&self) -> bool {
        self.flags.contains(pe::IMAGE_FILE_DLL)
    }

    /// Whether it can be mapped away from its preferred base. A DLL may have nothing that needs relocating.
    pub fn is_relocatable(&self) -> bool {
        !self.flags.contains(pe::IMAGE_FILE_RELOCS_STRIPPED)
            && (self.is_dll() || self.directory(Directory::Relocation).is_some())
    }

    /// Sections smaller than a page cannot be protected apart, so the file is mapped as it lies, fully accessible.
    pub fn is_flat(&self) -> bool {
        self.section_alignment < PAGE_SIZE
    }

    /// The RVAs of a table, if the image has it.
    pub fn directory(&self, directory: Directory) -> Option<Range<u64>> {
        Some(self.directories[directory as usize].clone()).filter(|range| range.start != 0)
    }

    pub fn section_at(&self, rva: u64) -> Option<&Section> {
        self.sections_from(rva).first().filter(|section| section.rva <= rva)
    }

    /// The next section that takes up memory.
    pub fn section_after(&self, section: &Section) -> Option<&Section> {
        self.sections_from(section.rva + section.size).first()
    }

    /// The sections that end after `rva`.
    fn sections_from(&self, rva: u64) -> &[Section] {
        &self.sections[self.sections.partition_point(|section| section.rva + section.size <= rva)..]
    }

    /// The file offsets of the bytes from `rva` to the end of their section's data.
    fn file_range(&self, rva: u64) -> Option<Range<u64>> {
        if rva < self.header_size {
            return Some(rva..self.header_size);
        }
        let section = self.section_at(rva).filter(|section| rva - section.rva < section.file_size)?;
        Some(section.file_offset + (rva - section.rva)..section.file_offset + section.file_size)
    }

    pub fn file_offset(&self, rva: u64) -> Option<u64> {
        self.file_range(rva).map(|range| range.start)
    }

    /// The file's bytes from `rva` to the end of their section's data; empty if it has none there.
    pub fn bytes_at(&self, rva: u64) -> &[u8] {
        self.file_range(rva).map_or(&[], |range| &self.data[range.start as usize..range.end as usize])
    }

    /// The runs of the file's bytes that appear within `rvas`, each with its RVA. The rest is zero.
    pub fn contents(&self, rvas: Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        let sections = self.sections_from(rvas.start).iter().take_while(move |section| section.rva < rvas.end);
        let runs = sections.map(|section| (section.rva, section.file_offset, section.file_size));
        std::iter::once((0, 0, self.header_size)).chain(runs).filter_map(move |(rva, offset, size)| {
            let (start, end) = (rva.max(rvas.start), (rva + size).min(rvas.end));
            (start < end).then(|| (start, &self.data[(offset + start - rva) as usize..][..(end - start) as usize]))
        })
    }

    /// Fails unless this is a program that Windows would start as a process.
    pub fn check_is_program(&self) -> Result<(), ImageError> {
        let kind = match self.subsystem {
            _ if self.is_dll() => "a DLL",
            pe::IMAGE_SUBSYSTEM_WINDOWS_CUI | pe::IMAGE_SUBSYSTEM_WINDOWS_GUI => return Ok(()),
            pe::IMAGE_SUBSYSTEM_NATIVE => "a driver or a native-subsystem image",
            _ => "for a subsystem other than the Windows console or desktop",
        };
        Err(ImageError::NotAProgram { kind, structure: "PE header", offset: self.header_offset })
    }

    /// Fails for an image whose code is for the .NET runtime.
    pub fn check_is_native(&self) -> Result<(), ImageError> {
        match self.directory(Directory::Clr).filter(|header| !header.is_empty()) {
            Some(header) => Err(ImageError::DotNet { offset: self.blame(header.start) }),
            None => Ok(()),
        }
    }

    /// An error about the structure at `rva`.
    pub fn malformed(&self, structure: &'static str, rva: u64, problem: impl Into<String>) -> ImageError {
        ImageError::malformed(structure, self.blame(rva), problem)
    }

    /// A structure that is not in the file is the fault of the header that points to it.
    fn blame(&self, rva: u64) -> u64 {
        self.file_offset(rva).unwrap_or(self.header_offset)
    }
}

impl fmt::Debug for Pe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Pe").field("width", &self.width).field("sections", &self.sections).finish_non_exhaustive()
    }
}

impl Section {
    pub fn protection(&self) -> Protection {
        let bits = [
            (pe::IMAGE_SCN_MEM_READ, Protection::READ),
            (pe::IMAGE_SCN_MEM_WRITE, Protection::READ_WRITE),
            (pe::IMAGE_SCN_MEM_EXECUTE, Protection::EXECUTE),
        ];
        bits.into_iter().filter(|bit| self.flags.contains(bit.0)).map(|bit| bit.1).collect()
    }
}
