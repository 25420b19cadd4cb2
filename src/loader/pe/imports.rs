//! Binding a module's imports: load each DLL that it names, and write each symbol's address into its slot.
//!
//! A DLL only has to be mapped for its exports to be known, so modules that import from each other are no problem.

use std::sync::Arc;

use super::{Loader, SearchPath, Shortfall, pe_of_module};
use crate::image::pe::ImportedLibrary;
use crate::loader::file::bad_image;
use crate::machine::{Event, LoadError, Module};

impl Loader {
    pub(super) fn bind_imports(
        &mut self,
        module: &Arc<Module>,
        search: &SearchPath,
        missing: &mut Shortfall,
    ) -> Result<(), LoadError> {
        let pe = pe_of_module(module);
        for library in pe.imports().map_err(bad_image(&module.path))? {
            // Windows does not load a DLL from which nothing is imported.
            let Some(first) = library.imports.first() else { continue };
            let Some(dll) = self.depend_on(module, &library.name, search, missing)? else { continue };
            let table = self.address_table(module, &library, &dll, search, missing)?;
            // The slots usually lie in a read-only section.
            self.machine.memory.patch(module.base + first.slot, &table).map_err(|_| {
                bad_image(&module.path)(pe.malformed("import address table", first.slot, "it is in no section"))
            })?;
        }
        Ok(())
    }

    fn address_table(
        &mut self,
        module: &Arc<Module>,
        library: &ImportedLibrary,
        dll: &Arc<Module>,
        search: &SearchPath,
        missing: &mut Shortfall,
    ) -> Result<Vec<u8>, LoadError> {
        let word = self.machine.width().bytes() as usize;
        let api_set = self.api_set_host(&library.name).map(|_| &library.name);
        let mut table = Vec::with_capacity(library.imports.len() * word);
        for import in &library.imports {
            let resolved = self.resolve(module, dll, &import.symbol, search, missing)?;
            table.extend(&resolved.as_ref().map_or(0, |resolved| resolved.address).to_le_bytes()[..word]);
            let Some(resolved) = resolved else { continue };
            self.machine.emit(|| Event::ImportBound {
                module: module.clone(),
                symbol: import.symbol.clone(),
                provider: resolved.provider,
                slot: module.base + import.slot,
                address: resolved.address,
                via: api_set.cloned().into_iter().chain(resolved.via).collect(),
            });
        }
        Ok(table)
    }
}
