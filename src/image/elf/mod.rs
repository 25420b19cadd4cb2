//! ELF32 and ELF64 files, as the kernel sees them: a file header and program headers. Sections are not needed.

mod dynamic;

use std::fmt;
use std::ops::Range;

pub use dynamic::{Dynamic, DynamicRelocation, DynamicSymbol, Version};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64, ProgramType};
use object::read::elf::{FileHeader, ProgramHeader};

use super::{Bytes, ImageError, struct_at, table_at, until_nul};
use crate::memory::{PAGE_SIZE, Protection, Width, page_ceil, page_floor};

const FILE_HEADER: &str = "ELF header";
const PROGRAM_HEADER: &str = "program header";
/// The kernel's limits.
const MAX_PROGRAM_HEADER_BYTES: u64 = 65536;
const MAX_INTERPRETER_PATH: u64 = 4096;

/// An executable or shared object whose headers are sound.
pub struct Elf {
    data: Bytes,
    pub width: Width,
    /// `ET_DYN`: its addresses are relative to wherever it is loaded.
    pub position_independent: bool,
    pub entry: u64,
    /// The file offset of the program headers, and the size of one.
    pub header_table: u64,
    pub header_size: u64,
    pub segments: Vec<Segment>,
    /// The path of the dynamic linker.
    pub interpreter: Option<Vec<u8>>,
}

/// A program header.
#[derive(Clone, Debug)]
pub struct Segment {
    pub kind: ProgramType,
    pub protection: Protection,
    pub offset: u64,
    pub file_size: u64,
    pub address: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

impl Elf {
    pub fn program_headers(&self) -> super::Structure {
        super::Structure { name: "program headers", offset: self.header_table }
    }

    pub fn parse(data: Bytes) -> Result<Self, ImageError> {
        // Up to the machine field, the two classes have one layout.
        let header: &FileHeader32<LE> = struct_at(&data, 0, FILE_HEADER)?;
        if header.e_ident.magic != elf::ELFMAG {
            return Err(ImageError::NotAnImage { looks_like: "without the ELF signature" });
        }
        match width_of(header)? {
            Width::Bits32 => Self::parse_class::<FileHeader32<LE>>(data, Width::Bits32),
            Width::Bits64 => Self::parse_class::<FileHeader64<LE>>(data, Width::Bits64),
        }
    }

    fn parse_class<H: FileHeader<Endian = LE>>(data: Bytes, width: Width) -> Result<Self, ImageError> {
        let header: &H = struct_at(&data, 0, FILE_HEADER)?;
        let position_independent = match header.e_type(LE) {
            elf::ET_EXEC => false,
            elf::ET_DYN => true,
            elf::ET_REL => return Err(ImageError::ObjectFile),
            elf::ET_CORE => {
                return Err(ImageError::NotAProgram { kind: "a core dump", structure: FILE_HEADER, offset: 0 });
            }
            other => return Err(ImageError::malformed(FILE_HEADER, 0, format!("unknown file type {:#x}", other.0))),
        };
        let (header_size, count) = (u64::from(header.e_phentsize(LE)), u64::from(header.e_phnum(LE)));
        if header_size != size_of::<H::ProgramHeader>() as u64 || count * header_size > MAX_PROGRAM_HEADER_BYTES {
            let problem = format!("it declares {count} program headers of {header_size} bytes");
            return Err(ImageError::malformed(FILE_HEADER, 0, problem));
        }
        let header_table = header.e_phoff(LE).into();
        let headers: &[H::ProgramHeader] = table_at(&data, header_table, count, "program header table")?;
        let (segments, entry) = (headers.iter().map(Segment::new).collect(), header.e_entry(LE).into());
        let mut elf =
            Self { data, width, position_independent, entry, header_table, header_size, segments, interpreter: None };
        elf.check_segments()?;
        elf.interpreter = elf.read_interpreter()?;
        Ok(elf)
    }

    fn check_segments(&self) -> Result<(), ImageError> {
        if self.loadable().next().is_none() {
            return Err(ImageError::malformed("program header table", self.header_table, "nothing is to be loaded"));
        }
        for (index, segment) in self.segments.iter().enumerate().filter(|(_, segment)| segment.kind == elf::PT_LOAD) {
            let offset = self.header_table + index as u64 * self.header_size;
            let malformed = |problem| Err(ImageError::malformed(PROGRAM_HEADER, offset, problem));
            if segment.file_size > segment.memory_size {
                return malformed("the segment is larger in the file than in memory");
            }
            let highest = page_floor(self.width.truncate(u64::MAX));
            if segment.address.checked_add(segment.memory_size).is_none_or(|end| end > highest) {
                return malformed("the segment runs past the end of the address space");
            }
            if segment.file_size > 0 {
                if segment.address % PAGE_SIZE != segment.offset % PAGE_SIZE {
                    return malformed("the segment's address and file offset differ within a page");
                }
                table_at::<u8>(&self.data, segment.offset, segment.file_size, "loadable segment")?;
            }
        }
        Ok(())
    }

    fn read_interpreter(&self) -> Result<Option<Vec<u8>>, ImageError> {
        const STRUCTURE: &str = "interpreter path";
        let Some(segment) = self.segment(elf::PT_INTERP) else { return Ok(None) };
        let path: &[u8] = table_at(&self.data, segment.offset, segment.file_size, STRUCTURE)?;
        if !(2..=MAX_INTERPRETER_PATH).contains(&segment.file_size) || path.last() != Some(&0) {
            return Err(ImageError::malformed(STRUCTURE, segment.offset, "it is empty, too long or not terminated"));
        }
        Ok(Some(until_nul(path).to_vec()))
    }

    /// The whole file.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    pub fn segment(&self, kind: ProgramType) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    /// The segments that take up memory. There is at least one.
    pub fn loadable(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD && segment.memory_size > 0)
    }

    /// The pages from the first loadable segment to the last, at the addresses that the file gives.
    pub fn extent(&self) -> Range<u64> {
        let start = self.loadable().map(|segment| segment.address).min().unwrap_or(0);
        let end = self.loadable().map(|segment| segment.address + segment.memory_size).max().unwrap_or(0);
        page_floor(start)..page_ceil(end)
    }

    /// What the load address must be a multiple of.
    pub fn alignment(&self) -> u64 {
        let alignments = self.loadable().map(|segment| segment.alignment);
        alignments.filter(|alignment| alignment.is_power_of_two()).fold(PAGE_SIZE, u64::max)
    }

    /// The address at which a loadable segment holds the byte at this file offset.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.loadable().find(|segment| offset.wrapping_sub(segment.offset) < segment.file_size)?;
        Some(segment.address + (offset - segment.offset))
    }

    /// The file offset of the byte that is loaded at `address`.
    pub fn file_offset(&self, address: u64) -> Option<u64> {
        let segment = self.loadable().find(|segment| address.wrapping_sub(segment.address) < segment.file_size)?;
        Some(segment.offset + (address - segment.address))
    }
}

impl fmt::Debug for Elf {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Elf").field("width", &self.width).field("segments", &self.segments).finish_non_exhaustive()
    }
}

impl Segment {
    fn new(header: &impl ProgramHeader<Endian = LE>) -> Self {
        let bits = [(elf::PF_R, Protection::READ), (elf::PF_W, Protection::WRITE), (elf::PF_X, Protection::EXECUTE)];
        Self {
            kind: header.p_type(LE),
            protection: bits.into_iter().filter(|bit| header.p_flags(LE).contains(bit.0)).map(|bit| bit.1).collect(),
            offset: header.p_offset(LE).into(),
            file_size: header.p_filesz(LE).into(),
            address: header.p_vaddr(LE).into(),
            memory_size: header.p_memsz(LE).into(),
            alignment: header.p_align(LE).into(),
        }
    }
}

/// Like the kernel, this goes by the machine field: tiny hand-made files reuse the identification bytes.
fn width_of(header: &FileHeader32<LE>) -> Result<Width, ImageError> {
    let machine = match header.e_machine.get(LE) {
        elf::EM_386 => return Ok(Width::Bits32),
        elf::EM_X86_64 if header.e_ident.class != elf::ELFCLASS32 => return Ok(Width::Bits64),
        elf::EM_X86_64 => "the x32 ABI".into(),
        elf::EM_ARM => "ARM".into(),
        elf::EM_AARCH64 => "ARM64 (AArch64)".into(),
        elf::EM_RISCV => "RISC-V".into(),
        elf::EM_MIPS => "MIPS".into(),
        elf::EM_PPC64 => "PowerPC".into(),
        _ if header.e_ident.data == elf::ELFDATA2MSB => "a big-endian machine".into(),
        other => format!("machine {:#x}", other.0),
    };
    let offset = std::mem::offset_of!(FileHeader32<LE>, e_machine) as u64;
    Err(ImageError::OtherArchitecture { machine, structure: "machine field of the ELF header", offset })
}
