//! Source lines from DWARF, which ELF files and MinGW's images carry in themselves or in a separate file.

use std::borrow::Cow;
use std::sync::Arc;

use gimli::{EndianArcSlice, LittleEndian};
use object::{CompressedData, CompressionFormat, Object, ObjectSection};

use super::SourceLine;
use crate::machine::Module;

/// Real sections shrink to a tenth at best. One that claims far more is not worth the memory.
const MAX_COMPRESSION: u64 = 100;

/// Its addresses are those of the file.
pub(super) struct Dwarf(addr2line::Context<EndianArcSlice<LittleEndian>>);

impl Dwarf {
    pub fn read(file: &[u8]) -> Option<Self> {
        let file = object::File::parse(file).ok()?;
        let load = |id: gimli::SectionId| {
            let data = section(&file, id.name()).unwrap_or_default();
            Ok::<_, gimli::Error>(EndianArcSlice::new(Arc::from(data), LittleEndian))
        };
        addr2line::Context::from_dwarf(gimli::Dwarf::load(load).ok()?).ok().map(Self)
    }

    pub fn line_at(&self, address: u64) -> Option<SourceLine> {
        let location = self.0.find_location(address).ok()??;
        Some(SourceLine { file: location.file?.to_owned(), line: location.line? })
    }

    /// Visits the address, file and line of every row that lies in the module.
    pub fn each_line(&self, module: &Module, visit: &mut impl FnMut(u64, &str, u32)) -> Option<()> {
        // Rows of functions that the linker discarded start at zero.
        let (start, end) = (module.preferred_base.max(1), module.preferred_base.saturating_add(module.size));
        for (address, _, location) in self.0.find_location_range(start, end).ok()? {
            if let (Some(file), Some(line)) = (location.file, location.line) {
                visit(address, file, line);
            }
        }
        Some(())
    }
}

/// The contents of a section, which may be compressed in ELF's way or in GNU's older one.
fn section<'a>(file: &object::File<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    let section = file.section_by_name(name).or_else(|| file.section_by_name(&name.replacen('.', ".z", 1)))?;
    let mut stored = section.compressed_data().ok()?;
    // The library knows the older way only in ELF files, and Go uses it on Windows too.
    if let Some((size, data)) = stored.data.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk) {
        stored = CompressedData { format: CompressionFormat::Zlib, data, uncompressed_size: u64::from_be_bytes(*size) };
    }
    let believable = (stored.data.len() as u64 * MAX_COMPRESSION).max(1 << 20);
    (stored.uncompressed_size <= believable).then(|| stored.decompress().ok())?
}
