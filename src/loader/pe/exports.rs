//! Finding the address of an export, through any forwarders.
//!
//! The table is read from guest memory, not from the file, since packed DLLs rebuild theirs when they start.

use std::sync::Arc;

use super::{Loader, Request, SearchPath, Shortfall, pe_of_module};
use crate::image::pe::{Directory, Export, ExportTable, Mapped, Symbol};
use crate::machine::{LoadError, Missing, Module};

/// A longer chain of forwarders is a circle.
const MAX_FORWARDERS: usize = 32;

#[derive(Clone, Debug)]
pub struct Resolved {
    pub provider: Arc<Module>,
    pub address: u64,
    /// Each forwarder that was followed, as `library!symbol`.
    pub via: Vec<String>,
}

impl Loader {
    /// One step of a look-up: what the module's own table says.
    pub fn export(&self, module: &Module, symbol: &Symbol) -> Option<Export> {
        if let (Some(dll), Symbol::Name(name)) = (&self.library(module.base)?.built_in, symbol)
            && let Some(rva) = dll.find_early(name)
        {
            return Some(Export::At(rva));
        }
        let view = Mapped { memory: &self.machine.memory, base: module.base };
        ExportTable::new(&view, pe_of_module(module).directory(Directory::Export)?)?.find(symbol)
    }

    /// For `GetProcAddress`: follows forwarders, and loads the DLLs that they name.
    pub fn find_export(
        &mut self,
        module: &Arc<Module>,
        symbol: &Symbol,
        search: &SearchPath,
    ) -> Result<Resolved, LoadError> {
        self.atomically(&module.path, |loader, first_new, missing| {
            let resolved = loader.resolve(module, module, symbol, search, missing)?;
            loader.link(first_new, search, missing)?;
            Ok(resolved)
        })
    }

    /// `importer` comes to depend on every DLL on the way. `None` means that something has been noted as missing.
    pub(super) fn resolve(
        &mut self,
        importer: &Arc<Module>,
        library: &Arc<Module>,
        symbol: &Symbol,
        search: &SearchPath,
        missing: &mut Shortfall,
    ) -> Result<Option<Resolved>, LoadError> {
        let (mut provider, mut symbol, mut via) = (library.clone(), symbol.clone(), Vec::new());
        while via.len() < MAX_FORWARDERS {
            match self.export(&provider, &symbol) {
                Some(Export::At(rva)) => return Ok(Some(Resolved { address: provider.base + rva, provider, via })),
                Some(Export::Forwarded { library, symbol: target }) => {
                    via.push(format!("{}!{symbol}", provider.name));
                    let Some(next) = self.depend_on(importer, &library, search, missing)? else { return Ok(None) };
                    via.extend(self.api_set_host(&library).map(|_| library));
                    (provider, symbol) = (next, target);
                }
                None => break,
            }
        }
        missing.push(Missing {
            library: provider.name.clone(),
            symbol: Some(symbol.to_string()),
            importers: self.chain_to(Some(importer)),
            attempts: Vec::new(),
            hint: (via.len() >= MAX_FORWARDERS).then_some("its forwarders go round in a circle"),
        });
        Ok(None)
    }

    /// Finds or maps a DLL that must now be initialized before `importer`, and stay as long as it does.
    pub(super) fn depend_on(
        &mut self,
        importer: &Arc<Module>,
        name: &str,
        search: &SearchPath,
        missing: &mut Shortfall,
    ) -> Result<Option<Arc<Module>>, LoadError> {
        // One search, and one report, is enough however many modules want it.
        if missing.iter().any(|item| item.symbol.is_none() && item.library.eq_ignore_ascii_case(name)) {
            return Ok(None);
        }
        let module = self.find_or_map(Request::Name(name), Some(importer), search, missing)?;
        if let (Some(module), Some(importer)) = (&module, self.library_mut(importer.base))
            && !importer.dependencies.contains(&module.base)
        {
            importer.dependencies.push(module.base);
        }
        Ok(module)
    }
}
