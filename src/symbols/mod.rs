//! From addresses to names, source lines and backtraces.
//!
//! Nothing is read until it is asked for. Whatever is wrong with a file's debugging information, the answer is simply
//! that there is none.

mod backtrace;
pub mod code;
mod demangle;
mod dwarf;
mod eh_frame;
pub mod go;
mod pdb;
mod separate;
mod table;

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

pub use backtrace::{Frame, backtrace};
pub use code::disassemble;
pub use demangle::demangle;
use dwarf::Dwarf;
use pdb::Pdb;
use table::Table;

use crate::fs::FileView;
use crate::host::MappedFile;
use crate::machine::Module;
use crate::memory::Memory;

/// The debugging information of any number of modules.
pub struct Symbols {
    files: Arc<FileView>,
    modules: Mutex<Vec<Arc<Information>>>,
}

/// What has been read about one module.
struct Information {
    module: Arc<Module>,
    pdb: Option<Pdb>,
    separate: Option<MappedFile>,
    /// Where a built-in DLL is mapped.
    memory: OnceLock<Weak<Memory>>,
    table: OnceLock<Table>,
    dwarf: OnceLock<Option<Mutex<Dwarf>>>,
}

/// A function or variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Demangled, without parameters.
    pub name: String,
    pub address: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

/// An address, with whatever is known about it.
#[derive(Clone, Debug)]
pub struct Location {
    pub address: u64,
    pub module: Option<Arc<Module>>,
    pub symbol: Option<Symbol>,
}

impl Symbols {
    /// PDBs and separate debugging files are looked for in the guest's view.
    pub fn new(files: Arc<FileView>) -> Self {
        Self { files, modules: Mutex::default() }
    }

    /// A built-in DLL has its export table only in memory, so its symbols are unknown until this says where it is.
    pub fn note_mapping(&self, module: &Arc<Module>, memory: &Arc<Memory>) {
        if module.built_in {
            self.information(module).memory.get_or_init(|| Arc::downgrade(memory));
        }
    }

    pub fn locate(&self, modules: &[Arc<Module>], address: u64) -> Location {
        let module = modules.iter().find(|module| module.contains(address)).cloned();
        Location { address, symbol: module.as_ref().and_then(|module| self.symbol_at(module, address)), module }
    }

    /// The symbol that covers `address`.
    pub fn symbol_at(&self, module: &Arc<Module>, address: u64) -> Option<Symbol> {
        let information = self.information(module);
        let (offset, name) = information.table().covering(address.wrapping_sub(module.base))?;
        Some(Symbol { name: demangle(&name), address: module.base.wrapping_add(offset) })
    }

    /// The name of the symbol that starts exactly at `address`.
    pub fn name_at(&self, module: &Arc<Module>, address: u64) -> Option<String> {
        self.symbol_at(module, address).filter(|symbol| symbol.address == address).map(|symbol| symbol.name)
    }

    /// `name` is mangled, or as [`Symbol::name`] gives it.
    pub fn address_of(&self, module: &Arc<Module>, name: &str) -> Option<u64> {
        Some(module.base.wrapping_add(self.information(module).table().find(name)?))
    }

    pub fn line_at(&self, module: &Arc<Module>, address: u64) -> Option<SourceLine> {
        let information = self.information(module);
        match &information.pdb {
            Some(pdb) => pdb.line_at(address.wrapping_sub(module.base)),
            None => information.dwarf()?.lock().line_at(address.wrapping_sub(module.delta())),
        }
    }

    /// The first instruction of a line, or of the next one that has any. `file` may leave out leading folders.
    pub fn address_of_line(&self, module: &Arc<Module>, file: &str, line: u32) -> Option<u64> {
        let information = self.information(module);
        let mut best: Option<(u32, u64)> = None;
        let mut consider = |address: u64, path: &str, number: u32| {
            let matches = path.strip_suffix(file).is_some_and(|rest| rest.is_empty() || rest.ends_with(['/', '\\']));
            if matches && number >= line && best.is_none_or(|best| (number, address) < best) {
                best = Some((number, address));
            }
        };
        let origin = match &information.pdb {
            Some(pdb) => pdb.each_line(&mut consider).map(|()| module.base),
            None => information.dwarf()?.lock().each_line(module, &mut consider).map(|()| module.delta()),
        };
        Some(best?.1.wrapping_add(origin?))
    }

    /// Drops what was read about a module that has been unloaded.
    pub fn forget(&self, module: &Arc<Module>) {
        self.modules.lock().retain(|known| !Arc::ptr_eq(&known.module, module));
    }

    fn information(&self, module: &Arc<Module>) -> Arc<Information> {
        let mut modules = self.modules.lock();
        if let Some(known) = modules.iter().find(|known| Arc::ptr_eq(&known.module, module)) {
            return known.clone();
        }
        let pdb = Pdb::beside(&self.files, module);
        let new = Arc::new(Information {
            module: module.clone(),
            pdb,
            separate: separate::find(&self.files, module),
            memory: OnceLock::new(),
            table: OnceLock::new(),
            dwarf: OnceLock::new(),
        });
        modules.push(new.clone());
        new
    }
}

impl Information {
    fn debugging_file(&self) -> &[u8] {
        self.separate.as_deref().unwrap_or(self.module.image.data())
    }

    fn table(&self) -> &Table {
        self.table.get_or_init(|| {
            let memory = self.memory.get().and_then(Weak::upgrade);
            Table::read(&self.module, self.debugging_file(), self.pdb.as_ref(), memory.as_deref())
        })
    }

    fn dwarf(&self) -> Option<&Mutex<Dwarf>> {
        self.dwarf.get_or_init(|| Dwarf::read(self.debugging_file()).map(Mutex::new)).as_ref()
    }
}

/// Text from a guest, with what could drive a terminal replaced.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", printable(&self.file), self.line)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(module) = &self.module else { return f.write_str("no module") };
        f.write_str(&printable(&module.name))?;
        let Some(symbol) = &self.symbol else { return write!(f, "+{:#x}", self.address.wrapping_sub(module.base)) };
        write!(f, "!{}", printable(&symbol.name))?;
        match self.address.wrapping_sub(symbol.address) {
            0 => Ok(()),
            offset => write!(f, "+{offset:#x}"),
        }
    }
}
