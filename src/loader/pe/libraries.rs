//! The loader's record of each module: what it depends on, how far it has come, and when it may go.
//!
//! Only `LoadLibrary` counts references. A module stays while one that is referenced or pinned leads to it, so DLLs
//! that import from each other are freed together.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::layout::LoaderEntry;
use super::{BuiltIn, Loader, Shortfall, mapping};
use crate::machine::{Event, LoadError, Module};
use crate::memory::Ptr;

pub struct Library {
    pub module: Arc<Module>,
    pub state: State,
    /// Cleared by `DisableThreadLibraryCalls`.
    pub wants_thread_calls: bool,
    /// It stays until the process ends.
    pub pinned: bool,
    pub(super) folded_name: String,
    pub(super) built_in: Option<Arc<dyn BuiltIn>>,
    /// Base addresses, in the order of the imports.
    pub(super) dependencies: Vec<u64>,
    pub(super) entry: Ptr<LoaderEntry>,
    first_importer: Option<u64>,
    references: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Its imports are not bound, so it cannot run.
    Mapped,
    Linked,
    /// It has been told of the process, or is being told. The number gives the order.
    Attached(u64),
    Detached,
}

/// DLL names match in any letter case.
pub(super) fn fold_name(name: &str) -> String {
    name.to_lowercase()
}

impl Loader {
    /// In load order, the program first.
    pub fn libraries(&self) -> &[Library] {
        &self.libraries
    }

    pub fn program(&self) -> &Arc<Module> {
        &self.libraries[0].module
    }

    pub fn library(&self, base: u64) -> Option<&Library> {
        self.libraries.iter().find(|library| library.module.base == base)
    }

    pub fn library_mut(&mut self, base: u64) -> Option<&mut Library> {
        self.libraries.iter_mut().find(|library| library.module.base == base)
    }

    /// The modules that the one at `base` imports from, directly or through a forwarder.
    pub fn dependencies(&self, base: u64) -> impl Iterator<Item = &Arc<Module>> {
        let bases = self.library(base).into_iter().flat_map(|library| &library.dependencies);
        bases.filter_map(|&base| Some(&self.library(base)?.module))
    }

    pub(super) fn add(
        &mut self,
        module: Arc<Module>,
        built_in: Option<Arc<dyn BuiltIn>>,
        importer: Option<&Arc<Module>>,
    ) -> Result<&mut Library, LoadError> {
        let entry = self.lists.add(&self.machine.memory, &mut self.arena, &module, &self.system.guest_path(&module));
        let entry = entry.inspect_err(|_| self.unmap(&module))?;
        Ok(self.libraries.push_mut(Library {
            folded_name: fold_name(&module.name),
            state: State::Mapped,
            wants_thread_calls: true,
            // The state behind a built-in DLL outlives any one mapping of it.
            pinned: built_in.is_some(),
            module,
            built_in,
            dependencies: Vec::new(),
            entry,
            first_importer: importer.map(|importer| importer.base),
            references: 0,
        }))
    }

    /// The names of the modules that led to `module` being loaded, ending with its own.
    pub(super) fn chain_to(&self, module: Option<&Arc<Module>>) -> Vec<String> {
        let last = module.and_then(|module| self.library(module.base));
        let chain = std::iter::successors(last, |library| self.library(library.first_importer?));
        let mut names: Vec<_> = chain.take(self.libraries.len()).map(|library| library.module.name.clone()).collect();
        names.reverse();
        names
    }

    /// Runs steps that may add libraries, and removes those again unless all went well.
    pub(super) fn atomically<T>(
        &mut self,
        path: &Path,
        steps: impl FnOnce(&mut Self, usize, &mut Shortfall) -> Result<Option<T>, LoadError>,
    ) -> Result<T, LoadError> {
        let (first_new, mut missing) = (self.libraries.len(), Shortfall::new());
        let error = match steps(self, first_new, &mut missing) {
            Ok(Some(value)) if missing.is_empty() => return Ok(value),
            Ok(_) => LoadError::Missing { path: path.into(), missing },
            Err(error) => error,
        };
        while let Some(library) = self.libraries[first_new..].last() {
            self.remove(library.module.base);
        }
        Err(error)
    }

    /// The modules that must be initialized for the one at `base` to be usable, dependencies first, itself last.
    /// In a cycle, the module that was reached first comes last.
    pub fn initialization_order(&self, base: u64) -> Vec<Arc<Module>> {
        let (mut order, mut seen) = (Vec::new(), FxHashSet::from_iter([base]));
        let visit = |base| self.library(base).map(|library| (library, library.dependencies.iter()));
        let mut path: Vec<_> = visit(base).into_iter().collect();
        while let Some((library, dependencies)) = path.last_mut() {
            if let Some(&next) = dependencies.find(|&&dependency| seen.insert(dependency)) {
                path.extend(visit(next));
            } else {
                order.extend((library.state == State::Linked).then(|| library.module.clone()));
                path.pop();
            }
        }
        order
    }

    /// Records that a module's initialization begins. False if that has happened already.
    pub fn begin_attach(&mut self, base: u64) -> bool {
        let Some(index) = self.libraries.iter().position(|it| it.module.base == base && it.state == State::Linked)
        else {
            return false;
        };
        let is_program = index == 0;
        let library = &mut self.libraries[index];
        library.state = State::Attached(self.lists.note_initialized(&self.machine.memory, library.entry, !is_program));
        true
    }

    /// The modules that have been told of the process, in that order.
    pub fn attached(&self) -> Vec<&Library> {
        let turn = |library: &&Library| if let State::Attached(turn) = library.state { Some(turn) } else { None };
        let mut attached: Vec<_> = self.libraries.iter().filter(|library| turn(library).is_some()).collect();
        attached.sort_by_key(turn);
        attached
    }

    pub fn pin_all(&mut self) {
        self.libraries.iter_mut().for_each(|library| library.pinned = true);
    }

    pub fn retain(&mut self, base: u64) {
        if let Some(library) = self.library_mut(base) {
            library.references = library.references.saturating_add(1);
        }
    }

    /// Drops a reference. Returns the modules that nothing needs any more, the last to be initialized first. The caller
    /// tells them, and then [removes](Self::remove) them.
    pub fn release(&mut self, base: u64) -> Vec<Arc<Module>> {
        if let Some(library) = self.library_mut(base) {
            library.references = library.references.saturating_sub(1);
        }
        // One that is being detached still needs its dependencies, should its `DllMain` free another DLL.
        let is_root = |it: &&Library| it.pinned || it.references > 0 || it.state == State::Detached;
        let mut pending: Vec<_> = self.libraries.iter().filter(is_root).collect();
        let mut needed: FxHashSet<_> = pending.iter().map(|library| library.module.base).collect();
        while let Some(library) = pending.pop() {
            let new = library.dependencies.iter().filter(|&&dependency| needed.insert(dependency));
            pending.extend(new.filter_map(|&dependency| self.library(dependency)));
        }
        let never_attached = self.libraries.iter().filter(|library| !matches!(library.state, State::Attached(_)));
        let all = self.attached().into_iter().rev().chain(never_attached);
        all.filter(|library| !needed.contains(&library.module.base)).map(|library| library.module.clone()).collect()
    }

    /// Takes a DLL out of the process.
    pub fn remove(&mut self, base: u64) {
        let Some(index) = self.libraries.iter().position(|library| library.module.base == base) else { return };
        let library = self.libraries.remove(index);
        self.libraries.iter_mut().for_each(|other| other.dependencies.retain(|&dependency| dependency != base));
        self.tls.unregister(&mut self.arena, base);
        self.lists.remove(&self.machine.memory, &mut self.arena, library.entry);
        self.unmap(&library.module);
    }

    fn unmap(&self, module: &Arc<Module>) {
        self.machine.modules.write().retain(|other| !Arc::ptr_eq(other, module));
        mapping::unmap(&self.machine.memory, module);
        self.machine.emit(|| Event::ModuleUnmapped { module: module.clone() });
    }
}
