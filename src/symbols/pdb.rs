//! Symbols and source lines from the program database that Microsoft's linker writes beside an image.

use std::ffi::OsStr;
use std::io::Cursor;
use std::os::unix::ffi::OsStrExt;

use object::Object;
use pdb2::{FallibleIterator, ModuleInfo, PDB, SymbolData};

use super::SourceLine;
use crate::fs::FileView;
use crate::host::MappedFile;
use crate::image::Image;
use crate::loader::map_whole;
use crate::machine::Module;

/// `S_LPROC32`, `S_GPROC32` and their `_ID` forms. Decoding every other record would take most of the time.
const PROCEDURE_RECORDS: [u16; 4] = [0x110f, 0x1110, 0x1146, 0x1147];

type Reader<'a> = PDB<'a, Cursor<&'a [u8]>>;

/// Its addresses are RVAs.
pub(super) struct Pdb(MappedFile);

impl Pdb {
    /// The database that the image names, if it lies in the image's folder and comes from the same build.
    pub fn beside(files: &FileView, module: &Module) -> Option<Self> {
        if module.built_in || !matches!(module.image, Image::Pe(_)) {
            return None;
        }
        let file = object::File::parse(module.image.data()).ok()?;
        let wanted = file.pdb_info().ok()??;
        let name = wanted.path().rsplit(|byte| b"/\\".contains(byte)).next()?;
        let open = |path: std::path::PathBuf| {
            let pdb = Self(map_whole(files, &path).ok()?);
            let guid = pdb.reader()?.pdb_information().ok()?.guid;
            (guid.to_bytes_le() == wanted.guid()).then_some(pdb)
        };
        open(module.path.with_file_name(OsStr::from_bytes(name))).or_else(|| open(module.path.with_extension("pdb")))
    }

    fn reader(&self) -> Option<Reader<'_>> {
        PDB::open(Cursor::new(&self.0[..])).ok()
    }

    /// Visits each symbol's address, size and name. Public symbols have no size, and their names are mangled.
    pub fn each_symbol(&self, mut visit: impl FnMut(u64, u64, &[u8])) -> Option<()> {
        let mut reader = self.reader()?;
        let addresses = reader.address_map().ok()?;
        let mut add = |symbol: pdb2::Symbol| {
            let (offset, size, name) = match symbol.parse() {
                Ok(SymbolData::Public(public)) => (public.offset, 0, public.name),
                Ok(SymbolData::Procedure(procedure)) => (procedure.offset, procedure.len, procedure.name),
                _ => return Ok(()),
            };
            offset.to_rva(&addresses).into_iter().for_each(|rva| visit(rva.0.into(), size.into(), name.as_bytes()));
            Ok(())
        };
        reader.global_symbols().ok()?.iter().for_each(&mut add).ok()?;
        each_unit(&mut reader, |unit| {
            unit.symbols()?.filter(|symbol| Ok(PROCEDURE_RECORDS.contains(&symbol.raw_kind()))).for_each(&mut add)
        })
    }

    pub fn line_at(&self, rva: u64) -> Option<SourceLine> {
        let mut found = None;
        self.each_row(|start, length, file, line| {
            if rva.wrapping_sub(start) < length {
                found = file().map(|file| SourceLine { file, line });
            }
        });
        found
    }

    /// Visits the address, file and line of every row.
    pub fn each_line(&self, visit: &mut impl FnMut(u64, &str, u32)) -> Option<()> {
        self.each_row(|start, _, file, line| visit(start, &file().unwrap_or_default(), line))
    }

    fn each_row(&self, mut visit: impl FnMut(u64, u64, &dyn Fn() -> Option<String>, u32)) -> Option<()> {
        let mut reader = self.reader()?;
        let (addresses, strings) = (reader.address_map().ok()?, reader.string_table().ok()?);
        each_unit(&mut reader, |unit| {
            let program = unit.line_program()?;
            program.lines().for_each(|row| {
                let file =
                    || Some(program.get_file_info(row.file_index).ok()?.name.to_string_lossy(&strings).ok()?.into());
                if let Some(rva) = row.offset.to_rva(&addresses) {
                    visit(rva.0.into(), row.length.unwrap_or(1).into(), &file, row.line_start);
                }
                Ok(())
            })
        })
    }
}

/// Visits the information of each object file. One that cannot be read does not hide the others.
fn each_unit(reader: &mut Reader, mut visit: impl FnMut(&ModuleInfo) -> pdb2::Result<()>) -> Option<()> {
    let information = reader.debug_information().ok()?;
    let mut units = information.modules().ok()?;
    while let Some(unit) = units.next().ok()? {
        if let Ok(Some(unit)) = reader.module_info(&unit) {
            let _ = visit(&unit);
        }
    }
    Some(())
}
