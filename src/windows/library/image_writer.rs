//! Writes the headers and the export table of a DLL, as a linker would.

use std::ops::Range;

use object::LittleEndian as LE;
use object::pe::{self, ImageDosHeader, ImageExportDirectory, ImageSectionHeader, SectionFlags};
use object::pod::{self, Pod};

use crate::loader::pe::layout::WINDOWS_VERSION;
use crate::memory::{PAGE_SIZE, Width};

const FILE_ALIGNMENT: usize = 0x200;
const HEADER_SIZE: usize = 0x400;
const DIRECTORY_COUNT: usize = 16;

pub struct SectionPlan<'a> {
    pub name: &'static str,
    pub rvas: Range<u64>,
    pub flags: SectionFlags,
    pub contents: &'a [u8],
}

pub struct ExportEntry {
    pub name: &'static str,
    pub ordinal: Option<u16>,
    pub rva: u64,
}

/// The file of a DLL that has no entry point, imports or relocations. Its last section ends it.
pub fn dll(width: Width, sections: &[SectionPlan], exports: Range<u64>) -> Vec<u8> {
    image(width, sections, Some(exports))
}

/// The file of a program whose entry point just returns.
pub fn empty_program(width: Width) -> Vec<u8> {
    const RET: u8 = 0xc3;
    let flags = pe::IMAGE_SCN_CNT_CODE | pe::IMAGE_SCN_MEM_READ | pe::IMAGE_SCN_MEM_EXECUTE;
    image(width, &[SectionPlan { name: ".text", rvas: PAGE_SIZE..2 * PAGE_SIZE, flags, contents: &[RET] }], None)
}

/// Without exports it is a program, which starts at its first section.
fn image(width: Width, sections: &[SectionPlan], exports: Option<Range<u64>>) -> Vec<u8> {
    const PROGRAM_BASE: u32 = 0x40_0000;
    let mut file = Vec::new();
    append(&mut file, |dos: &mut ImageDosHeader| {
        dos.e_magic.set(LE, pe::IMAGE_DOS_SIGNATURE);
        dos.e_lfanew.set(LE, size_of::<ImageDosHeader>() as u32);
    });
    // The two kinds of header have the same fields, but no common trait that sets them.
    macro_rules! nt_headers {
        ($type:ty, $machine:ident, $magic:ident) => {
            append(&mut file, |headers: &mut $type| {
                headers.signature.set(LE, pe::IMAGE_NT_SIGNATURE);
                let (coff, optional) = (&mut headers.file_header, &mut headers.optional_header);
                coff.machine.set(LE, pe::$machine);
                coff.number_of_sections.set(LE, sections.len() as u16);
                let directories = DIRECTORY_COUNT * size_of::<pe::ImageDataDirectory>();
                coff.size_of_optional_header.set(LE, (size_of_val(optional) + directories) as u16);
                let flags = pe::IMAGE_FILE_EXECUTABLE_IMAGE | pe::IMAGE_FILE_LARGE_ADDRESS_AWARE;
                coff.characteristics.set(LE, if exports.is_some() { flags | pe::IMAGE_FILE_DLL } else { flags });
                if exports.is_none() {
                    optional.image_base.set(LE, PROGRAM_BASE as _);
                    optional.address_of_entry_point.set(LE, PAGE_SIZE as u32);
                }
                optional.magic.set(LE, pe::$magic);
                optional.section_alignment.set(LE, PAGE_SIZE as u32);
                optional.file_alignment.set(LE, FILE_ALIGNMENT as u32);
                optional.major_operating_system_version.set(LE, WINDOWS_VERSION.0 as u16);
                optional.major_subsystem_version.set(LE, WINDOWS_VERSION.0 as u16);
                optional.size_of_image.set(LE, sections.last().map_or(PAGE_SIZE, |last| last.rvas.end) as u32);
                optional.size_of_headers.set(LE, HEADER_SIZE as u32);
                optional.subsystem.set(LE, pe::IMAGE_SUBSYSTEM_WINDOWS_CUI);
                let flags = pe::IMAGE_DLLCHARACTERISTICS_DYNAMIC_BASE | pe::IMAGE_DLLCHARACTERISTICS_NX_COMPAT;
                optional.dll_characteristics.set(LE, flags);
                optional.number_of_rva_and_sizes.set(LE, DIRECTORY_COUNT as u32);
            })
        };
    }
    match width {
        Width::Bits32 => nt_headers!(pe::ImageNtHeaders32, IMAGE_FILE_MACHINE_I386, IMAGE_NT_OPTIONAL_HDR32_MAGIC),
        Width::Bits64 => nt_headers!(pe::ImageNtHeaders64, IMAGE_FILE_MACHINE_AMD64, IMAGE_NT_OPTIONAL_HDR64_MAGIC),
    }
    append(&mut file, |directories: &mut [pe::ImageDataDirectory; DIRECTORY_COUNT]| {
        let exports = exports.unwrap_or_default();
        directories[0].virtual_address.set(LE, exports.start as u32);
        directories[0].size.set(LE, (exports.end - exports.start) as u32);
    });
    append_sections(&mut file, sections);
    file
}

fn append_sections(file: &mut Vec<u8>, sections: &[SectionPlan]) {
    let raw_size = |section: &SectionPlan| section.contents.len().next_multiple_of(FILE_ALIGNMENT);
    let mut offset = HEADER_SIZE;
    for section in sections {
        append(file, |header: &mut ImageSectionHeader| {
            header.name[..section.name.len()].copy_from_slice(section.name.as_bytes());
            header.virtual_address.set(LE, section.rvas.start as u32);
            header.virtual_size.set(LE, (section.rvas.end - section.rvas.start) as u32);
            header.pointer_to_raw_data.set(LE, if section.contents.is_empty() { 0 } else { offset as u32 });
            header.size_of_raw_data.set(LE, raw_size(section) as u32);
            header.characteristics.set(LE, section.flags);
        });
        offset += raw_size(section);
    }
    file.resize(HEADER_SIZE, 0);
    for section in sections {
        file.extend(section.contents);
        file.resize(file.len().next_multiple_of(FILE_ALIGNMENT), 0);
    }
}

/// An export directory and its tables, to be placed at `rva`. The entries are sorted by name. Those that have no
/// ordinal get one above all that do.
pub fn export_table(dll: &str, rva: u64, entries: &[ExportEntry]) -> Vec<u8> {
    let mut addresses = vec![0u32; entries.iter().filter_map(|entry| entry.ordinal).max().unwrap_or(0).into()];
    let (mut indices, mut name_offsets) = (Vec::new(), Vec::new());
    let mut names = [dll.as_bytes(), b"\0"].concat();
    for entry in entries {
        let index = entry.ordinal.map_or(addresses.len(), |ordinal| usize::from(ordinal) - 1);
        addresses.resize(addresses.len().max(index + 1), 0);
        addresses[index] = entry.rva as u32;
        indices.push(index as u16);
        name_offsets.push(names.len() as u32);
        names.extend(entry.name.as_bytes());
        names.push(0);
    }
    let addresses_at = rva as u32 + size_of::<ImageExportDirectory>() as u32;
    let pointers_at = addresses_at + size_of_val(&addresses[..]) as u32;
    let indices_at = pointers_at + size_of_val(&name_offsets[..]) as u32;
    let names_at = indices_at + size_of_val(&indices[..]) as u32;

    let mut table = Vec::new();
    append(&mut table, |directory: &mut ImageExportDirectory| {
        directory.name.set(LE, names_at);
        directory.base.set(LE, 1);
        directory.number_of_functions.set(LE, addresses.len() as u32);
        directory.number_of_names.set(LE, entries.len() as u32);
        directory.address_of_functions.set(LE, addresses_at);
        directory.address_of_names.set(LE, pointers_at);
        directory.address_of_name_ordinals.set(LE, indices_at);
    });
    table.extend(addresses.iter().flat_map(|address| address.to_le_bytes()));
    table.extend(name_offsets.iter().flat_map(|offset| (names_at + offset).to_le_bytes()));
    table.extend(indices.iter().flat_map(|index| index.to_le_bytes()));
    table.extend(names);
    table
}

/// Appends a structure that is zero but for what `fill` sets.
fn append<T: Pod>(bytes: &mut Vec<u8>, fill: impl FnOnce(&mut T)) {
    let start = bytes.len();
    bytes.resize(start + size_of::<T>(), 0);
    fill(pod::from_bytes_mut(&mut bytes[start..]).expect("it has its size, and needs no alignment").0);
}
