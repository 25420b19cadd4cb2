//! Source lines from DWARF, which ELF files and MinGW's images carry in themselves.

use std::sync::Arc;

use gimli::{EndianArcSlice, LittleEndian};
use object::{Object, ObjectSection};

use super::SourceLine;
use crate::image::Image;
use crate::machine::Module;

/// Its addresses are those of the file.
pub(super) struct Dwarf(addr2line::Context<EndianArcSlice<LittleEndian>>);

impl Dwarf {
    pub fn read(image: &Image) -> Option<Self> {
        let file = object::File::parse(image.data()).ok()?;
        let section = |id: gimli::SectionId| {
            let data = file.section_by_name(id.name()).and_then(|section| section.uncompressed_data().ok());
            Ok::<_, gimli::Error>(EndianArcSlice::new(Arc::from(data.unwrap_or_default()), LittleEndian))
        };
        addr2line::Context::from_dwarf(gimli::Dwarf::load(section).ok()?).ok().map(Self)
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
