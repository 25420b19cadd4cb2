//! Finding things in a PE image that the guest has in memory, either as it is mapped or as it lies in its file.

use object::LittleEndian as LE;
use object::pe::{self, ImageDataDirectory, ImageDosHeader, ImageFileHeader, ImageSectionHeader};

use crate::image::pe::{Mapped, View};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, NTDLL, Result, exports};

const DBGHELP: &[&str] = &["dbghelp"];

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlAddressInSectionTable = address_in_file;
    RtlImageDirectoryEntryToData = directory;
    RtlImageNtHeader = nt_headers;
    RtlImageRvaToSection = section_header;
    RtlImageRvaToVa = address_with_hint;
};

pub const HELPERS: Family = exports! { stdcall in DBGHELP:
    ImageDirectoryEntryToData = directory;
    ImageNtHeader = nt_headers;
    ImageRvaToSection = section_header;
    ImageRvaToVa = address_with_hint;
};

/// From the start of the NT headers.
const FILE_HEADER: u64 = size_of::<u32>() as u64;
const OPTIONAL_HEADER: u64 = FILE_HEADER + size_of::<ImageFileHeader>() as u64;

fn view(thread: &Thread, start: Ptr) -> Mapped<'_> {
    Mapped { memory: thread.memory(), base: start.address() }
}

fn nt_headers(thread: &mut Thread, base: Ptr) -> Result<Ptr> {
    let image = view(thread, base);
    let dos = image.structure::<ImageDosHeader>(0).filter(|dos| dos.e_magic.get(LE) == pe::IMAGE_DOS_SIGNATURE);
    let offset = dos.map(|dos| u64::from(dos.e_lfanew.get(LE)));
    let offset = offset.filter(|&offset| image.number(offset, 4) == Some(pe::IMAGE_NT_SIGNATURE.into()));
    Ok(offset.map_or(Ptr::NULL, |offset| base.byte_add(offset)))
}

/// The address of the header of the section whose bytes in the file include `rva`, and the offset of that byte.
fn find_section(thread: &Thread, headers: Ptr, rva: u32) -> Option<(Ptr, u64)> {
    let image = view(thread, headers);
    let file: ImageFileHeader = image.structure(FILE_HEADER)?;
    let first = OPTIONAL_HEADER + u64::from(file.size_of_optional_header.get(LE));
    (first..).step_by(size_of::<ImageSectionHeader>()).take(file.number_of_sections.get(LE).into()).find_map(|at| {
        let section: ImageSectionHeader = image.structure(at)?;
        let within =
            rva.checked_sub(section.virtual_address.get(LE)).filter(|&it| it < section.size_of_raw_data.get(LE))?;
        Some((headers.byte_add(at), u64::from(section.pointer_to_raw_data.get(LE)) + u64::from(within)))
    })
}

fn section_header(thread: &mut Thread, headers: Ptr, _base: Ptr, rva: u32) -> Result<Ptr> {
    Ok(find_section(thread, headers, rva).map_or(Ptr::NULL, |(section, _)| section))
}

fn address_in_file(thread: &mut Thread, headers: Ptr, base: Ptr, rva: u32) -> Result<Ptr> {
    address_with_hint(thread, headers, base, rva, Ptr::NULL)
}

fn address_with_hint(thread: &mut Thread, headers: Ptr, base: Ptr, rva: u32, last_section: Ptr<Ptr>) -> Result<Ptr> {
    let Some((section, offset)) = find_section(thread, headers, rva) else { return Ok(Ptr::NULL) };
    last_section.write_optional(thread.memory(), section)?;
    Ok(base.byte_add(offset))
}

fn directory_entry(headers: &Mapped, index: u16) -> Option<ImageDataDirectory> {
    let is_wide = headers.number(OPTIONAL_HEADER, 2)? == u64::from(pe::IMAGE_NT_OPTIONAL_HDR64_MAGIC);
    let size = if is_wide { size_of::<pe::ImageOptionalHeader64>() } else { size_of::<pe::ImageOptionalHeader32>() };
    // The optional header ends with the number of directories, which follow it.
    let table = OPTIONAL_HEADER + size as u64;
    headers.number(table - 4, 4).filter(|&count| count > index.into())?;
    headers.structure(table + u64::from(index) * size_of::<ImageDataDirectory>() as u64)
}

fn directory(thread: &mut Thread, base: Ptr, is_mapped: u8, index: u16, size: Ptr<u32>) -> Result<Ptr> {
    let headers = nt_headers(thread, base)?;
    let entry = directory_entry(&view(thread, headers), index).filter(|entry| entry.virtual_address.get(LE) != 0);
    let Some(entry) = entry else { return Ok(Ptr::NULL) };
    size.write(thread.memory(), entry.size.get(LE))?;
    let rva = entry.virtual_address.get(LE);
    if is_mapped != 0 { Ok(base.byte_add(rva.into())) } else { address_in_file(thread, headers, base, rva) }
}
