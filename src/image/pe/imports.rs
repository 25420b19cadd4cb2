//! The import tables: for each DLL, the symbols wanted and the slots that receive their addresses.

use object::LittleEndian as LE;
use object::pe::{ImageDelayloadDescriptor, ImageImportDescriptor};

use super::{Directory, Pe, Symbol, View};
use crate::image::ImageError;

/// Far beyond any linker's output. Tables that share or overlap their entries could otherwise be made to list billions.
const MAX_LIBRARIES: usize = 2048;
const MAX_IMPORT_BYTES: usize = 16 << 20;
/// The name follows a hint of its position in the export table.
const HINT_SIZE: u64 = 2;

#[derive(Clone, Debug)]
pub struct ImportedLibrary {
    pub name: String,
    pub imports: Vec<Import>,
}

#[derive(Clone, Debug)]
pub struct Import {
    pub symbol: Symbol,
    /// The RVA of its entry in the import address table.
    pub slot: u64,
}

/// The RVAs that one descriptor gives.
struct Descriptor {
    name: u64,
    lookup_table: u64,
    address_table: u64,
}

impl Symbol {
    /// Decodes an entry of an import lookup table.
    pub fn from_lookup_entry(image: &impl View, entry: u64) -> Option<Self> {
        match entry >> (image.width().bits() - 1) {
            0 => image.name(entry + HINT_SIZE).map(Self::Name),
            _ => Some(Self::Ordinal(entry as u16)),
        }
    }
}

impl Pe {
    /// What the loader binds before the image runs.
    pub fn imports(&self) -> Result<Vec<ImportedLibrary>, ImageError> {
        self.libraries(Directory::Import, |raw: ImageImportDescriptor| {
            let address_table = raw.first_thunk.get(LE).into();
            // Borland's linkers and packers leave out the lookup table: the slots begin as a copy of it.
            let lookup_table = match raw.original_first_thunk.get(LE).into() {
                rva if rva == 0 || rva >= self.size => address_table,
                rva => rva,
            };
            Descriptor { name: raw.name.get(LE).into(), lookup_table, address_table }
        })
    }

    /// What the image binds itself, on first use.
    pub fn delay_imports(&self) -> Result<Vec<ImportedLibrary>, ImageError> {
        self.libraries(Directory::DelayImport, |raw: ImageDelayloadDescriptor| Descriptor {
            name: raw.dll_name_rva.get(LE).into(),
            lookup_table: raw.import_name_table_rva.get(LE).into(),
            address_table: raw.import_address_table_rva.get(LE).into(),
        })
    }

    fn libraries<T: object::Pod>(
        &self,
        directory: Directory,
        decode: impl Fn(T) -> Descriptor,
    ) -> Result<Vec<ImportedLibrary>, ImageError> {
        let Some(table) = self.directory(directory) else { return Ok(Vec::new()) };
        let (mut libraries, mut budget) = (Vec::new(), MAX_IMPORT_BYTES);
        // The table's declared size counts for nothing: it ends at an empty descriptor.
        for rva in (table.start..).step_by(size_of::<T>()).take(MAX_LIBRARIES) {
            let malformed = |problem| self.malformed("import descriptor", rva, problem);
            let descriptor = decode(self.structure(rva).ok_or_else(|| malformed("it lies outside the image"))?);
            if descriptor.name == 0 || descriptor.address_table == 0 {
                return Ok(libraries);
            }
            let name = self.name(descriptor.name).ok_or_else(|| malformed("the DLL's name is not in the file"))?;
            let imports = self.read_lookup_table(&descriptor, &mut budget).map_err(malformed)?;
            libraries.push(ImportedLibrary { name: String::from_utf8_lossy(&name).into_owned(), imports });
        }
        Err(self.malformed("import directory", table.start, "it does not end"))
    }

    fn read_lookup_table(&self, descriptor: &Descriptor, budget: &mut usize) -> Result<Vec<Import>, &'static str> {
        let mut imports = Vec::new();
        loop {
            let offset = imports.len() as u64 * self.width.bytes();
            let entry = self.word(descriptor.lookup_table + offset).ok_or("its lookup table leaves the image")?;
            if entry == 0 {
                return Ok(imports);
            }
            let slot = descriptor.address_table + offset;
            if slot + self.width.bytes() > self.size {
                return Err("its address table leaves the image");
            }
            let symbol = Symbol::from_lookup_entry(self, entry).ok_or("a symbol's name is not in the file")?;
            let cost = 4 * size_of::<Import>() + if let Symbol::Name(name) = &symbol { name.len() } else { 0 };
            *budget = budget.checked_sub(cost).ok_or("it lists impossibly many symbols")?;
            imports.push(Import { symbol, slot });
        }
    }
}
