//! Finding a DLL by name. The first of these that applies decides:
//!
//! 1. An API set, such as `api-ms-win-core-file-l1-1-0`, is not a file but a contract, and stands for its host DLL.
//! 2. A module of that name is already loaded.
//! 3. It is a known DLL, which always comes from the system.
//! 4. The folders of the [`SearchPath`], in order. A DLL of the other width is passed over.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::libraries::fold_name;
use super::{BuiltIn, Loader, Precedence, Shortfall, mapping};
use crate::loader::ImageFile;
use crate::machine::{Attempt, Event, LoadError, Missing, Module};

/// Which DLL is wanted.
#[derive(Clone, Copy, Debug)]
pub enum Request<'a> {
    /// A file name or a relative path. Without an extension, `.dll` is meant.
    Name(&'a str),
    /// An absolute path of the guest's view.
    Path(&'a Path),
}

/// The folders in which DLLs are looked for.
#[derive(Clone, Debug, Default)]
pub struct SearchPath {
    /// Normally just the program's folder.
    pub before_system: Vec<PathBuf>,
    /// The built-in DLLs, then the `--dll-path` folders, which stand for what is installed beside them.
    pub system: bool,
    /// Normally the current folder, then `PATH`.
    pub after_system: Vec<PathBuf>,
}

enum Source {
    BuiltIn(Arc<dyn BuiltIn>),
    File(ImageFile),
}

impl SearchPath {
    pub const SYSTEM: Self = Self { before_system: Vec::new(), system: true, after_system: Vec::new() };
}

impl<'a> Request<'a> {
    pub(super) fn path(self) -> &'a Path {
        match self {
            Self::Name(name) => Path::new(name),
            Self::Path(path) => path,
        }
    }

    /// The name with its extension. A final dot says that the file has none.
    pub fn file_name(name: &str) -> String {
        let name = name.trim_end_matches(' ');
        match name.strip_suffix('.') {
            Some(bare) => bare.to_owned(),
            None if name.rsplit(['\\', '/']).next().is_some_and(|last| last.contains('.')) => name.to_owned(),
            None => format!("{name}.dll"),
        }
    }
}

impl Loader {
    /// The module that a request means, if it is loaded.
    pub fn find_loaded(&self, request: Request) -> Option<Arc<Module>> {
        let library = match request {
            Request::Name(name) => {
                let name = fold_name(&Request::file_name(name));
                let name = self.system.api_set_host(&name).unwrap_or(&name);
                self.libraries.iter().find(|library| library.folded_name == name)
            }
            Request::Path(path) => self.libraries.iter().find(|library| library.module.path == path),
        };
        library.map(|library| library.module.clone())
    }

    /// The host of an API set, if `name` is one.
    pub(super) fn api_set_host(&self, name: &str) -> Option<&'static str> {
        self.system.api_set_host(&fold_name(&Request::file_name(name)))
    }

    /// Finds a module, and maps it if it is not loaded yet. `None` means that it has been noted as missing.
    pub(super) fn find_or_map(
        &mut self,
        request: Request,
        importer: Option<&Arc<Module>>,
        search: &SearchPath,
        missing: &mut Shortfall,
    ) -> Result<Option<Arc<Module>>, LoadError> {
        if let Some(module) = self.find_loaded(request) {
            return Ok(Some(module));
        }
        let (mut attempts, name) = (Vec::new(), request.path().to_string_lossy());
        let source = match request {
            Request::Name(name) => self.search(&Request::file_name(name), search, &mut attempts)?,
            Request::Path(path) => self.try_file(path, &mut attempts)?,
        };
        self.machine.emit(|| Event::LibrarySearched {
            name: name.to_string(),
            importer: importer.cloned(),
            attempts: attempts.clone(),
        });
        let (module, built_in) = match source {
            Some(Source::BuiltIn(dll)) => (mapping::map_built_in(&self.machine, &dll)?, Some(dll)),
            Some(Source::File(file)) => match self.find_loaded(Request::Path(&file.path)) {
                Some(module) => return Ok(Some(module)),
                None => (mapping::map_file(&self.machine, &file)?, None),
            },
            None => {
                let (importers, hint) = (self.chain_to(importer), Some("--dll-path DIR adds a folder to search"));
                missing.push(Missing { library: name.into_owned(), symbol: None, importers, attempts, hint });
                return Ok(None);
            }
        };
        self.add(module.clone(), built_in, importer)?;
        Ok(Some(module))
    }

    /// Opens the file that a request means without loading it, whatever its width. Built-in DLLs have none.
    pub fn find_file(&self, request: Request, search: &SearchPath) -> Result<Option<ImageFile>, LoadError> {
        let candidates = match request {
            Request::Path(path) => vec![path.to_owned()],
            Request::Name(name) => {
                let (name, installed) = (Request::file_name(name), &self.machine.world.settings.dll_paths);
                let folders = search.before_system.iter().chain(installed).chain(&search.after_system);
                folders.map(|folder| in_folder(folder, &name)).collect()
            }
        };
        candidates.iter().find_map(|path| self.open(path).transpose()).transpose()
    }

    fn search(&self, name: &str, path: &SearchPath, attempts: &mut Vec<Attempt>) -> Result<Option<Source>, LoadError> {
        let folded = fold_name(name);
        if let Some(host) = self.system.api_set_host(&folded) {
            attempts.push(Attempt::ApiSet { host: host.into() });
            return Ok(self.try_built_in(host, attempts));
        }
        if self.system.precedence(&folded) == Some(Precedence::Known) {
            return Ok(self.try_built_in(&folded, attempts));
        }
        // `None` stands for the system folder.
        let mut places: Vec<Option<&PathBuf>> = path.before_system.iter().map(Some).collect();
        if path.system {
            places.push(None);
            places.extend(self.machine.world.settings.dll_paths.iter().map(Some));
        }
        places.extend(path.after_system.iter().map(Some));
        for (index, place) in places.iter().enumerate() {
            let source = match place {
                _ if places[..index].contains(place) => None,
                Some(folder) => self.try_file(&in_folder(folder, name), attempts)?,
                None => self.try_built_in(&folded, attempts),
            };
            if source.is_some() {
                return Ok(source);
            }
        }
        Ok(None)
    }

    fn try_built_in(&self, name: &str, attempts: &mut Vec<Attempt>) -> Option<Source> {
        let dll = self.system.built_in(name, &self.machine);
        attempts.push(if dll.is_some() { Attempt::BuiltIn } else { Attempt::NotBuiltIn });
        dll.map(Source::BuiltIn)
    }

    fn try_file(&self, path: &Path, attempts: &mut Vec<Attempt>) -> Result<Option<Source>, LoadError> {
        let (attempt, source) = match self.open(path)? {
            None => (Attempt::Absent(path.into()), None),
            Some(file) if file.image.width() != self.machine.width() => {
                (Attempt::OtherWidth(file.path, file.image.width()), None)
            }
            Some(file) => (Attempt::Found(file.path.clone()), Some(Source::File(file))),
        };
        attempts.push(attempt);
        Ok(source)
    }

    fn open(&self, path: &Path) -> Result<Option<ImageFile>, LoadError> {
        let files = &self.machine.world.files;
        match ImageFile::open(files, &files.match_case(path)) {
            Err(LoadError::Unreadable { error, .. }) if error.kind() != ErrorKind::PermissionDenied => Ok(None),
            other => other.map(Some),
        }
    }
}

/// Windows resolves `.` and `..` in the text of a path, before it looks at any folder.
fn in_folder(folder: &Path, relative: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for component in relative.split(['\\', '/']) {
        match component {
            "" | "." => {}
            ".." => drop(path.pop()),
            name => path.push(name),
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_extension_is_added_only_where_there_is_none() {
        let cases = [("a", "a.dll"), ("a.drv", "a.drv"), ("a.", "a"), (r"v1.0\a", r"v1.0\a.dll"), ("a.dll ", "a.dll")];
        for (name, expected) in cases {
            assert_eq!(Request::file_name(name), expected);
        }
    }

    #[test]
    fn relative_names_resolve_as_text() {
        assert_eq!(in_folder(Path::new("/app/bin"), r"..\lib/.\a.dll"), Path::new("/app/lib/a.dll"));
    }
}
