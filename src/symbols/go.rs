//! The names of a Go program's functions, from the table that its runtime needs and that stripping therefore leaves.

use memchr::memmem;
use object::{Object, ObjectSection};

use crate::image::Image;
use crate::machine::Module;
use crate::memory::Protection;

/// The table's header after its first byte, which is the version: the rest of the magic number, padding, and the size
/// of the smallest instruction.
const HEADER_MARK: &[u8] = b"\xff\xff\xff\0\0\x01";
/// Go 1.18 and 1.20. They differ only in fields that are not read here.
const VERSIONS: [u8; 2] = [0xf0, 0xf1];
/// The words that follow the first eight bytes of the header.
const FUNCTION_COUNT: usize = 0;
const TEXT_START: usize = 2;
const NAMES_OFFSET: usize = 3;
const FUNCTIONS_OFFSET: usize = 7;

/// Go's linker begins the file or the writable data with marks of its own. A build can leave them out, but a PE
/// file still has a section named as ELF's symbol table.
pub fn is_go(program: &Module) -> bool {
    const REACH: usize = 0x2000;
    const MARKS: [&[u8]; 2] = [b"\xff Go ", b"\x04\0\0\0Go\0\0"];
    let is_writable = |protection: Protection| protection.contains(Protection::WRITE);
    let writable = match &program.image {
        Image::Pe(pe) if pe.sections.iter().any(|it| it.name == ".symtab") => return true,
        Image::Pe(pe) => pe.sections.iter().find(|it| is_writable(it.protection())).map(|it| it.file_offset),
        Image::Elf(elf) => elf.loadable().find(|it| is_writable(it.protection)).map(|it| it.offset),
    };
    let mut places = [0].into_iter().chain(writable).filter_map(|offset| program.image.data().get(offset as usize..));
    places.any(|data| MARKS.iter().any(|mark| memmem::find(&data[..data.len().min(REACH)], mark).is_some()))
}

/// Visits each function's address in the file, size and name.
pub(super) fn each_function(module: &Module, mut visit: impl FnMut(u64, u64, &[u8])) -> Option<()> {
    /// The mark can also be an accident of code or data, but not often.
    const MAX_CANDIDATES: usize = 64;
    let data = module.image.data();
    let starts = memmem::find_iter(data, HEADER_MARK).filter_map(|at| at.checked_sub(1));
    let candidates = starts.filter(|&at| VERSIONS.contains(&data[at])).take(MAX_CANDIDATES);
    let table = candidates.filter_map(|at| Table::new(&data[at..], module.image.width().bytes() as usize)).next()?;
    // The field is empty if it waits for a relocation, and since Go 1.26.
    let text_section = || Some(object::File::parse(data).ok()?.section_by_name(".text")?.address());
    let text = Some(table.text_start).filter(|&start| start != 0).or_else(text_section)?;
    for (start, end, name) in (0..table.count).map_while(|index| table.function(index)) {
        visit(text.wrapping_add(start.into()), end.saturating_sub(start).into(), name);
    }
    Some(())
}

struct Table<'a> {
    count: usize,
    text_start: u64,
    names: &'a [u8],
    /// For each function, its offset in the text and that of its record here. The last pair marks the end.
    functions: &'a [u8],
}

impl<'a> Table<'a> {
    fn new(bytes: &'a [u8], word_size: usize) -> Option<Self> {
        let word = |index: usize| {
            let bytes = bytes.get(8 + index * word_size..)?.get(..word_size)?;
            Some(bytes.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)))
        };
        let table = Self {
            count: word(FUNCTION_COUNT).filter(|_| usize::from(bytes[7]) == word_size)?,
            text_start: word(TEXT_START)? as u64,
            names: bytes.get(word(NAMES_OFFSET)?..)?,
            functions: bytes.get(word(FUNCTIONS_OFFSET)?..)?,
        };
        table.function(0).map(|_| table)
    }

    /// Its start and end in the text, and its name.
    fn function(&self, index: usize) -> Option<(u32, u32, &'a [u8])> {
        const LONGEST_NAME: usize = 4096;
        let field = |at: usize| Some(u32::from_le_bytes(*self.functions.get(at..)?.first_chunk()?));
        let (start, record, end) = (field(8 * index)?, field(8 * index + 4)? as usize, field(8 * index + 8)?);
        // The record repeats the start.
        let name = self.names.get(field(record + 4)? as usize..).filter(|_| field(record) == Some(start))?;
        Some((start, end, name[..name.len().min(LONGEST_NAME)].split(|&byte| byte == 0).next()?))
    }
}
