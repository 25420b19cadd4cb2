//! An object file: what a linker would still have to do with it.

use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, elf, pe};

use super::{Export, Hex, Import, Relocation, Report, Section, lossy};
use crate::fs::FileView;
use crate::loader::map_whole;
use crate::memory::Width;

/// Enough to read. A broken file can make its tables overlap and seem endless.
const MAX_LISTED: usize = 50_000;
const MAX_NAME: usize = 512;

/// A file whose tables cannot be read keeps the bare verdict that it is not linked.
pub fn describe(files: &FileView, path: &Path, report: &mut Report) {
    report.kind = Some("object file");
    let Ok(data) = map_whole(files, path) else { return };
    let Ok(file) = object::File::parse(&*data) else { return };
    let width = if file.architecture() == object::Architecture::I386 { Width::Bits32 } else { Width::Bits64 };
    let is_elf = file.format() == object::BinaryFormat::Elf;
    report.format = Some(if is_elf { crate::image::Format::Elf.name(width) } else { "COFF" });

    for symbol in file.symbols().filter(|symbol| !symbol.is_local()).take(MAX_LISTED) {
        let (name, weak) = (name(symbol.name_bytes()), symbol.is_weak());
        match symbol.is_undefined() {
            true => report.imports.push(Import { symbol: name, weak, ..Import::default() }),
            false => report.exports.push(Export { name: Some(name), weak, ..Export::default() }),
        }
    }
    for section in file.sections().take(MAX_LISTED) {
        let (name, file_offset) = (name(section.name_bytes()), section.file_range().map(|(offset, _)| Hex(offset)));
        for (offset, relocation) in section.relocations().take(MAX_LISTED - report.relocations.entries.len()) {
            let kind = kind_name(relocation.flags(), width).unwrap_or("unknown");
            report.relocations.add(kind);
            report.relocations.entries.push(Relocation {
                section: name.clone(),
                offset: Hex(offset),
                kind: kind.into(),
                symbol: target_name(&file, relocation.target()).unwrap_or_default(),
                addend: relocation.addend(),
            });
        }
        report.sections.push(Section { name, address: None, size: section.size(), file_offset, protection: None });
    }
}

fn name(bytes: object::Result<&[u8]>) -> String {
    bytes.map(|bytes| lossy(&bytes[..bytes.len().min(MAX_NAME)])).unwrap_or_default()
}

fn kind_name(flags: RelocationFlags, width: Width) -> Option<&'static str> {
    match flags {
        RelocationFlags::Elf { r_type } => elf::machine_names(width.pick(elf::EM_386, elf::EM_X86_64)).r.name(r_type),
        RelocationFlags::Coff { typ } => {
            pe::machine_names(width.pick(pe::IMAGE_FILE_MACHINE_I386, pe::IMAGE_FILE_MACHINE_AMD64))
                .rel
                .name(typ)
                .map(|(_, name)| name)
        }
        _ => None,
    }
}

/// A symbol that stands for a section has no name of its own.
fn target_name(file: &object::File, target: RelocationTarget) -> Option<String> {
    let RelocationTarget::Symbol(index) = target else { return None };
    let symbol = file.symbol_by_index(index).ok()?;
    let own = Some(name(symbol.name_bytes())).filter(|name| !name.is_empty());
    own.or_else(|| Some(name(file.section_by_index(symbol.section_index()?).ok()?.name_bytes())))
}
