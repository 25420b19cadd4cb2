//! One module's symbols, from all sources, in address order.

use std::borrow::Cow;
use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};

use super::demangle::{demangle, undecorate};
use super::go;
use super::pdb::Pdb;
use crate::image::pe::{Directory, Export, ExportTable, Mapped, Symbol, View};
use crate::image::unwind_x64::Function;
use crate::image::{Elf, Image, Pe};
use crate::machine::Module;
use crate::memory::Memory;

/// Names can overlap in a file, and so add up to far more than its size.
const MAX_NAME_BYTES: usize = 256 << 20;
/// How far an export is believed to reach if nothing says where it ends. Unnamed functions follow it.
const EXPORT_REACH: u64 = 0x40;

#[derive(Default)]
pub(super) struct Table {
    entries: Vec<Entry>,
    names: Vec<u8>,
}

struct Entry {
    /// From the module's base.
    offset: u64,
    /// Zero if the source does not say: it then reaches to the next symbol.
    size: u64,
    name: Range<usize>,
}

impl Table {
    /// `file` has the module's symbol table, if there is one.
    pub fn read(module: &Module, file: &[u8], pdb: Option<&Pdb>, memory: Option<&Memory>) -> Self {
        let mut table = Self::default();
        table.add_symbol_table(module, file);
        if table.entries.is_empty() && go::is_go(module) {
            go::each_function(module, |address, size, name| {
                table.add(address.wrapping_sub(module.preferred_base), size, name)
            });
        }
        match &module.image {
            Image::Elf(elf) => table.add_elf(module, elf),
            Image::Pe(pe) => match memory {
                Some(memory) => table.add_exports(pe, &Mapped { memory, base: module.base }, |_| 0),
                None => table.add_pe(module, pe, pdb),
            },
        }
        let Self { entries, names } = &mut table;
        // Of several names for an address, the last is shown: one that has a size, then the least reserved.
        entries.sort_by_key(|entry| {
            let underscores = names[entry.name.clone()].iter().take_while(|&&byte| byte == b'_').count();
            (entry.offset, entry.size != 0, std::cmp::Reverse(underscores))
        });
        table
    }

    fn add(&mut self, offset: u64, size: u64, name: &[u8]) {
        let start = self.names.len();
        if !name.is_empty() && start + name.len() <= MAX_NAME_BYTES {
            self.names.extend(name);
            self.entries.push(Entry { offset, size, name: start..self.names.len() });
        }
    }

    fn add_elf(&mut self, module: &Module, elf: &Elf) {
        let Some(dynamic) = elf.dynamic() else { return };
        for symbol in dynamic.symbols().filter(|it| it.defined && it.address != 0 && it.kind != object::elf::STT_TLS) {
            self.add(symbol.address.wrapping_sub(module.preferred_base), symbol.size.max(1), symbol.name);
        }
    }

    fn add_pe(&mut self, module: &Module, pe: &Pe, pdb: Option<&Pdb>) {
        if let Some(pdb) = pdb {
            pdb.each_symbol(|rva, size, name| self.add(rva, size, if size == 0 { plain(module, name) } else { name }));
        }
        let complete = !self.entries.is_empty();
        self.add_exports(pe, pe, |rva| if complete { 0 } else { function_size(pe, rva).unwrap_or(EXPORT_REACH) });
    }

    fn add_exports(&mut self, pe: &Pe, view: &impl View, size_at: impl Fn(u64) -> u64) {
        let Some(exports) = pe.directory(Directory::Export).and_then(|extent| ExportTable::new(view, extent)) else {
            return;
        };
        for (ordinal, name) in exports.names() {
            if let Some(Export::At(rva)) = exports.find(&Symbol::Ordinal(ordinal)) {
                self.add(rva, size_at(rva), &name);
            }
        }
    }

    /// ELF's `.symtab`, or the COFF table that MinGW leaves in its images.
    fn add_symbol_table(&mut self, module: &Module, file: &[u8]) {
        let Ok(file) = object::File::parse(file) else { return };
        for symbol in file.symbols().filter(|symbol| symbol.section_index().is_some()) {
            let name = symbol.name_bytes().unwrap_or_default();
            let offset = symbol.address().wrapping_sub(module.preferred_base);
            let wanted = matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data | SymbolKind::Unknown);
            if wanted && !name.starts_with(b".") && offset < module.size {
                // COFF has sizes for hardly any symbols.
                let is_elf = matches!(module.image, Image::Elf(_));
                self.add(offset, if is_elf { symbol.size() } else { 0 }, plain(module, name));
            }
        }
    }

    /// The offset and name of the symbol that covers `offset`.
    pub fn covering(&self, offset: u64) -> Option<(u64, Cow<'_, str>)> {
        let entry = self.entries[..self.entries.partition_point(|entry| entry.offset <= offset)].last()?;
        (entry.size == 0 || offset - entry.offset < entry.size).then(|| (entry.offset, self.name(entry)))
    }

    pub fn find(&self, name: &str) -> Option<u64> {
        let exact = self.entries.iter().find(|entry| self.names[entry.name.clone()] == *name.as_bytes());
        // Demangling is slow, and a mangled name spells its last component out.
        let last = name.rsplit([':', '~']).next()?;
        let demangled = || {
            let matches = |mangled: &str| mangled.contains(last) && demangle(mangled) == name;
            self.entries.iter().find(|entry| matches(&self.name(entry)))
        };
        exact.or_else(demangled).map(|entry| entry.offset)
    }

    fn name(&self, entry: &Entry) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.names[entry.name.clone()])
    }
}

/// Only 32-bit Windows decorates the names of C functions.
fn plain<'a>(module: &Module, name: &'a [u8]) -> &'a [u8] {
    if matches!(&module.image, Image::Pe(pe) if !pe.width.is_64()) { undecorate(name) } else { name }
}

/// The size that a 64-bit image's exception directory gives the function at `rva`.
fn function_size(pe: &Pe, rva: u64) -> Option<u64> {
    let extent = pe.directory(Directory::Exception).filter(|_| pe.width.is_64())?;
    let table = pe.bytes_at(extent.start).get(..(extent.end - extent.start) as usize)?;
    let (entries, _) = table.as_chunks::<{ Function::SIZE as usize }>();
    let field = |entry: &[u8], index: usize| u64::from(u32::from_le_bytes(entry.as_chunks().0[index]));
    let index = entries.binary_search_by_key(&rva, |entry| field(entry, 0)).ok()?;
    field(&entries[index], 1).checked_sub(rva)
}
