//! Binding a module's imports: load each DLL that it names, and write each symbol's address into its slot.
//!
//! A DLL only has to be mapped for its exports to be known, so modules that import from each other are no problem.

use std::sync::Arc;

use super::{Loader, Resolved, SearchPath, Shortfall, pe_of_module};
use crate::image::pe::{Import, ImportedLibrary};
use crate::loader::file::bad_image;
use crate::machine::{Event, LoadError, Module};

enum Binding {
    Export(Resolved),
    /// By whoever runs the process.
    Supplied(u64),
    Missing,
}

impl Loader {
    pub(super) fn bind_imports(
        &mut self,
        module: &Arc<Module>,
        search: &SearchPath,
        missing: &mut Shortfall,
    ) -> Result<(), LoadError> {
        let world = &self.machine.world;
        // A debugger shows each slot change. Otherwise one write for each DLL is much cheaper.
        let together = if world.observer.is_some() && world.settings.deterministic { 1 } else { usize::MAX };
        for library in pe_of_module(module).imports().map_err(bad_image(&module.path))? {
            let mut bindings = self.look_up(module, &library, search, missing)?.into_iter();
            for imports in library.imports.chunks(together) {
                self.fill_slots(module, imports, bindings.by_ref().take(together).collect())?;
            }
        }
        Ok(())
    }

    fn look_up(
        &mut self,
        module: &Arc<Module>,
        library: &ImportedLibrary,
        search: &SearchPath,
        missing: &mut Shortfall,
    ) -> Result<Vec<Binding>, LoadError> {
        let observer = self.machine.world.observer.as_ref();
        let supply = |import: &Import| observer?.supply_import(&self.machine, &library.name, &import.symbol);
        let mut bindings: Vec<_> =
            library.imports.iter().map(|it| supply(it).map_or(Binding::Missing, Binding::Supplied)).collect();
        // Windows does not load a DLL from which nothing is wanted.
        if bindings.iter().any(|binding| matches!(binding, Binding::Missing))
            && let Some(dll) = self.depend_on(module, &library.name, search, missing)?
        {
            let api_set = self.api_set_host(&library.name).map(|_| &library.name);
            let open =
                library.imports.iter().zip(&mut bindings).filter(|(_, binding)| matches!(binding, Binding::Missing));
            for (import, binding) in open {
                if let Some(mut resolved) = self.resolve(module, &dll, &import.symbol, search, missing)? {
                    resolved.via.splice(..0, api_set.cloned());
                    *binding = Binding::Export(resolved);
                }
            }
        }
        Ok(bindings)
    }

    /// `imports` are neighbours in the import address table, which usually lies in a read-only section.
    fn fill_slots(&self, module: &Arc<Module>, imports: &[Import], bindings: Vec<Binding>) -> Result<(), LoadError> {
        let (first, word) = (imports[0].slot, self.machine.width().bytes() as usize);
        let addresses = bindings.iter().map(|binding| match *binding {
            Binding::Export(Resolved { address, .. }) | Binding::Supplied(address) => address,
            Binding::Missing => 0,
        });
        let table: Vec<_> = addresses.flat_map(|address| address.to_le_bytes().into_iter().take(word)).collect();
        let malformed = |_| pe_of_module(module).malformed("import address table", first, "it is in no section");
        self.machine.memory.patch(module.base + first, &table).map_err(malformed).map_err(bad_image(&module.path))?;

        for (import, binding) in imports.iter().zip(bindings) {
            if let Binding::Export(Resolved { provider, address, via }) = binding {
                let slot = module.base + import.slot;
                self.machine.emit(|| Event::ImportBound {
                    module: module.clone(),
                    symbol: import.symbol.clone(),
                    provider,
                    slot,
                    address,
                    via,
                });
            }
        }
        Ok(())
    }
}
