//! The DOS, file and optional headers, and the section table.

use object::LittleEndian as LE;
use object::pe::{self, ImageDataDirectory, ImageDosHeader, ImageFileHeader, ImageSectionHeader};
use object::read::pe::ImageOptionalHeader;

use super::{Pe, Section};
use crate::image::{Bytes, ImageError, struct_at, table_at, until_nul};
use crate::memory::{PAGE_SIZE, Width, page_ceil};

const FILE_HEADER: &str = "COFF file header";
const OPTIONAL_HEADER: &str = "optional header";
const SIGNATURE_SIZE: u64 = 4;
/// Windows reads sections in whole disk sectors, whatever file alignment the header declares.
const SECTOR: u64 = 512;
const MAX_IMAGE_SIZE: u64 = 0x7700_0000;
const SYMBOL_SIZE: u64 = size_of::<pe::ImageSymbol>() as u64;

/// A COFF object has no signature: it begins with the file header, and has no optional one.
pub fn is_object_file(data: &[u8]) -> bool {
    struct_at::<ImageFileHeader>(data, 0, FILE_HEADER).is_ok_and(|header| {
        matches!(header.machine.get(LE), pe::IMAGE_FILE_MACHINE_I386 | pe::IMAGE_FILE_MACHINE_AMD64)
            && header.size_of_optional_header.get(LE) == 0
    })
}

impl Pe {
    pub fn parse(data: Bytes) -> Result<Self, ImageError> {
        let header_offset = find_signature(&data)?;
        let offset = header_offset + SIGNATURE_SIZE;
        let file: ImageFileHeader = *struct_at(&data, offset, FILE_HEADER)?;
        let width = width_of(&file, offset)?;
        if !file.characteristics.get(LE).contains(pe::IMAGE_FILE_EXECUTABLE_IMAGE) {
            return Err(ImageError::malformed(FILE_HEADER, offset, "the linker did not mark the image as executable"));
        }
        let optional = offset + size_of::<ImageFileHeader>() as u64;
        let mut pe = match width {
            Width::Bits32 => Self::from_headers::<pe::ImageOptionalHeader32>(data, &file, header_offset, width),
            Width::Bits64 => Self::from_headers::<pe::ImageOptionalHeader64>(data, &file, header_offset, width),
        }?;
        pe.read_sections(&file, optional + u64::from(file.size_of_optional_header.get(LE)))?;
        if pe.entry >= pe.size {
            return Err(ImageError::malformed(OPTIONAL_HEADER, optional, "the entry point lies outside the image"));
        }
        Ok(pe)
    }

    fn from_headers<H: ImageOptionalHeader>(
        data: Bytes,
        file: &ImageFileHeader,
        header_offset: u64,
        width: Width,
    ) -> Result<Self, ImageError> {
        let offset = header_offset + SIGNATURE_SIZE + size_of::<ImageFileHeader>() as u64;
        let header: &H = struct_at(&data, offset, OPTIONAL_HEADER)?;
        check_optional_header(header, width).map_err(|why| ImageError::malformed(OPTIONAL_HEADER, offset, why))?;
        let mut directories = [const { 0..0 }; 16];
        let count = u64::from(header.number_of_rva_and_sizes()).min(directories.len() as u64);
        let table: &[ImageDataDirectory] = table_at(&data, offset + size_of::<H>() as u64, count, "data directories")?;
        for (range, entry) in directories.iter_mut().zip(table) {
            let start = u64::from(entry.virtual_address.get(LE));
            *range = start..start + u64::from(entry.size.get(LE));
        }
        Ok(Self {
            width,
            header_offset,
            flags: file.characteristics.get(LE),
            dll_flags: header.dll_characteristics(),
            subsystem: header.subsystem(),
            subsystem_version: (header.major_subsystem_version(), header.minor_subsystem_version()),
            timestamp: file.time_date_stamp.get(LE),
            preferred_base: header.image_base(),
            size: page_ceil(header.size_of_image().into()),
            entry: header.address_of_entry_point().into(),
            section_alignment: header.section_alignment().into(),
            stack_reserve: header.size_of_stack_reserve(),
            stack_commit: header.size_of_stack_commit(),
            heap_reserve: header.size_of_heap_reserve(),
            heap_commit: header.size_of_heap_commit(),
            header_size: header.size_of_headers().into(),
            sections: Vec::new(),
            directories,
            data,
        })
    }

    fn read_sections(&mut self, file: &ImageFileHeader, offset: u64) -> Result<(), ImageError> {
        let count = file.number_of_sections.get(LE).into();
        let headers: &[ImageSectionHeader] = table_at(&self.data, offset, count, "section table")?;
        let mut sections: Vec<Section> = Vec::with_capacity(headers.len());
        for (index, header) in headers.iter().enumerate() {
            let section = self.read_section(file, header)?;
            let previous_end = sections.last().map_or(1, |previous| previous.rva + previous.size);
            let problem = if section.rva < previous_end {
                "overlaps what comes before it"
            } else if section.rva + section.size > self.size {
                "lies outside the image"
            } else if self.is_flat() && section.file_size > 0 && section.file_offset != section.rva {
                "is aligned to less than a page, but is not at its own offset in the file"
            } else if !self.is_flat() && !section.rva.is_multiple_of(PAGE_SIZE) {
                "does not begin on a page"
            } else {
                sections.push(section);
                continue;
            };
            let offset = offset + (index * size_of::<ImageSectionHeader>()) as u64;
            return Err(ImageError::malformed("section header", offset, format!("{:?} {problem}", section.name)));
        }
        let first_section = sections.first().map_or(self.size, |section| section.rva);
        let header_size = if self.is_flat() { self.size } else { self.header_size.min(first_section) };
        self.header_size = header_size.min(self.data.len() as u64);
        self.sections = sections;
        Ok(())
    }

    fn read_section(&self, file: &ImageFileHeader, header: &ImageSectionHeader) -> Result<Section, ImageError> {
        let raw_offset = u64::from(header.pointer_to_raw_data.get(LE));
        let raw_size = u64::from(header.size_of_raw_data.get(LE));
        let size = match header.virtual_size.get(LE) {
            0 => raw_size,
            size => size.into(),
        };
        let (size, sector) = if self.is_flat() { (size, 1) } else { (page_ceil(size), SECTOR) };
        let (mut file_offset, mut file_size) = (0, 0);
        if raw_offset != 0 && raw_size != 0 {
            table_at::<u8>(&self.data, raw_offset, raw_size.min(size), "section data")?;
            file_offset = raw_offset - raw_offset % sector;
            let end = (raw_offset + raw_size).next_multiple_of(sector).min(self.data.len() as u64);
            file_size = size.min(end - file_offset);
        }
        let name = String::from_utf8_lossy(self.section_name(file, header)).into_owned();
        let rva = header.virtual_address.get(LE).into();
        Ok(Section { name, rva, size, file_offset, file_size, flags: header.characteristics.get(LE) })
    }

    /// GNU tools keep names of more than eight bytes in the string table, and write `/` and the offset instead.
    fn section_name<'a>(&'a self, file: &ImageFileHeader, header: &'a ImageSectionHeader) -> &'a [u8] {
        const LONGEST: usize = 64;
        let short = until_nul(&header.name);
        let long = || {
            let offset: u64 = str::from_utf8(short.strip_prefix(b"/")?).ok()?.parse().ok()?;
            let symbols = u64::from(file.pointer_to_symbol_table.get(LE));
            let strings = symbols + u64::from(file.number_of_symbols.get(LE)) * SYMBOL_SIZE;
            let rest = self.data.get((strings + offset) as usize..).filter(|_| symbols != 0)?;
            Some(until_nul(&rest[..rest.len().min(LONGEST)]))
        };
        long().unwrap_or(short)
    }
}

fn find_signature(data: &[u8]) -> Result<u64, ImageError> {
    let dos: &ImageDosHeader = struct_at(data, 0, "DOS header")?;
    if dos.e_magic.get(LE) != pe::IMAGE_DOS_SIGNATURE {
        return Err(ImageError::NotAnImage { looks_like: "without the MZ signature" });
    }
    let (structure, offset) = ("PE signature", dos.e_lfanew.get(LE).into());
    match table_at(data, offset, SIGNATURE_SIZE, structure)? {
        b"PE\0\0" => Ok(offset),
        [b'N', b'E', ..] | [b'L', b'E' | b'X', ..] => {
            Err(ImageError::OtherArchitecture { machine: "16-bit Windows or OS/2".into(), structure, offset })
        }
        _ => Err(ImageError::malformed(structure, offset, "it is missing, as in a DOS program")),
    }
}

fn width_of(file: &ImageFileHeader, offset: u64) -> Result<Width, ImageError> {
    let machine = match file.machine.get(LE) {
        pe::IMAGE_FILE_MACHINE_I386 => return Ok(Width::Bits32),
        pe::IMAGE_FILE_MACHINE_AMD64 => return Ok(Width::Bits64),
        pe::IMAGE_FILE_MACHINE_ARM64 => "ARM64 (AArch64)".into(),
        pe::IMAGE_FILE_MACHINE_ARM | pe::IMAGE_FILE_MACHINE_ARMNT | pe::IMAGE_FILE_MACHINE_THUMB => "ARM".into(),
        pe::IMAGE_FILE_MACHINE_IA64 => "Itanium".into(),
        other => format!("machine {:#x}", other.0),
    };
    Err(ImageError::OtherArchitecture { machine, structure: FILE_HEADER, offset })
}

fn check_optional_header(header: &impl ImageOptionalHeader, width: Width) -> Result<(), String> {
    let size = u64::from(header.size_of_image());
    if header.magic() != width.pick(pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC, pe::IMAGE_NT_OPTIONAL_HDR64_MAGIC) {
        Err(format!("magic number {:#x} is not that of a {}-bit image", header.magic(), width.bits()))
    } else if !header.section_alignment().is_power_of_two() {
        Err(format!("the section alignment, {:#x}, is not a power of two", header.section_alignment()))
    } else if size == 0 || size > MAX_IMAGE_SIZE || page_ceil(size) < header.size_of_headers().into() {
        Err(format!("the size of the image, {size:#x}, is impossible"))
    } else if !header.image_base().is_multiple_of(PAGE_SIZE) {
        Err(format!("the image base, {:#x}, is not aligned", header.image_base()))
    } else {
        Ok(())
    }
}
