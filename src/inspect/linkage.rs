//! What the dynamic linker would do with an ELF file, worked out without running it.
//!
//! Libraries are searched for breadth first, in glibc's order: `DT_RPATH`, `LD_LIBRARY_PATH`, `DT_RUNPATH`, the cache,
//! the standard folders. A symbol comes from the first file that defines it in the version that is wanted.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf::{self, DynamicTag};

use super::{Import, ModuleEntry, Report, lossy};
use crate::fs::FileView;
use crate::host::MappedFile;
use crate::image::elf::DynamicSymbol;
use crate::image::{Elf, Image};
use crate::loader::{ImageFile, map_whole};
use crate::machine::{Attempt, Launch, Missing};

/// Enough for any real file.
const MAX_NEEDED: usize = 256;
const MAX_FOLDERS: usize = 32;

pub struct Linkage<'a> {
    files: &'a FileView,
    launch: &'a Launch,
    cache: Option<MappedFile>,
    /// In the order in which they are searched for symbols.
    objects: Vec<SharedObject>,
    missing: Vec<Missing>,
}

struct SharedObject {
    name: String,
    path: PathBuf,
    elf: Arc<Elf>,
    needed_by: Option<usize>,
}

impl SharedObject {
    fn strings(&self, tag: DynamicTag) -> Vec<String> {
        self.elf.dynamic().map_or(Vec::new(), |dynamic| dynamic.strings(tag).take(MAX_NEEDED).map(lossy).collect())
    }
}

impl<'a> Linkage<'a> {
    pub fn search(files: &'a FileView, launch: &'a Launch, file: &ImageFile) -> Self {
        let cache = map_whole(files, Path::new("/etc/ld.so.cache")).ok();
        let mut linkage = Self { files, launch, cache, objects: Vec::new(), missing: Vec::new() };
        let Image::Elf(elf) = &file.image else { return linkage };
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let path = file.path.clone();
        linkage.objects.push(SharedObject { name: name(&path), path, elf: elf.clone(), needed_by: None });
        let path = elf.interpreter.as_ref().map(|path| launch.current_folder.join(OsStr::from_bytes(path)));
        let mut interpreter = path.and_then(|path| linkage.open(&name(&path), &path, 0).ok());

        let mut seen = HashSet::from([linkage.objects[0].name.clone()]);
        let mut index = 0;
        while let Some(needed) = linkage.objects.get(index).map(|object| object.strings(elf::DT_NEEDED)) {
            for name in needed.into_iter().filter(|name| seen.insert(name.clone())) {
                // musl's dynamic linker is its C library too.
                let is_it = |it: &mut SharedObject| {
                    it.name == name || it.name.starts_with("ld-musl") && name.starts_with("libc.")
                };
                match interpreter.take_if(is_it) {
                    Some(interpreter) => linkage.objects.push(SharedObject { name, ..interpreter }),
                    None => linkage.add(name, index),
                }
            }
            index += 1;
        }
        linkage.objects.extend(interpreter);
        linkage
    }

    /// Fills in the report's modules and imports, and returns what is missing.
    pub fn describe(mut self, report: &mut Report) -> Vec<Missing> {
        let describe = |object: &SharedObject| ModuleEntry {
            name: object.name.clone(),
            path: object.path.display().to_string(),
            dependencies: object.strings(elf::DT_NEEDED),
            ..ModuleEntry::default()
        };
        report.modules = self.objects.iter().map(describe).collect();

        let tables = self.objects.iter().map(|object| object.elf.dynamic().map(|it| it.symbols().collect()));
        let tables: Vec<Vec<DynamicSymbol>> = tables.map(Option::unwrap_or_default).collect();
        let symbols = || tables.iter().enumerate().flat_map(|(index, table)| table.iter().map(move |it| (index, it)));
        // Under no version is the first definition of any, and under the empty one the first that has none.
        let mut definitions = HashMap::new();
        for (index, symbol) in symbols().filter(|(_, it)| it.defined && it.binding != elf::STB_LOCAL) {
            for version in [None, Some(symbol.version.map_or(&[][..], |version| version.name))] {
                definitions.entry((symbol.name, version)).or_insert(index);
            }
        }
        let absent: HashSet<_> = self.missing.iter().map(|item| item.library.clone()).collect();
        for (index, symbol) in symbols().filter(|(_, symbol)| !symbol.defined && !symbol.name.is_empty()) {
            let versions = [symbol.version.map(|version| version.name), Some(&[])];
            let provider = versions.into_iter().filter_map(|version| definitions.get(&(symbol.name, version))).min();
            let library = symbol.version.and_then(|version| version.library).map(lossy);
            let weak = symbol.binding == elf::STB_WEAK;
            // What a missing library may well define is not worth a line of its own.
            let excused = library.as_ref().map_or(!absent.is_empty(), |library| absent.contains(library));
            if provider.is_none() && !weak && !excused {
                let (library, importers) = (library.clone().unwrap_or_else(|| "any library".into()), self.chain(index));
                let symbol = Some(symbol.to_string());
                self.missing.push(Missing { library, symbol, importers, attempts: Vec::new(), hint: None });
            }
            if index == 0 {
                let provider = provider.map(|&index| self.objects[index].name.clone());
                report.imports.push(Import {
                    library,
                    symbol: symbol.to_string(),
                    provider,
                    weak,
                    ..Import::default()
                });
            }
        }
        self.missing
    }

    fn add(&mut self, name: String, needed_by: usize) {
        let mut attempts = Vec::new();
        for path in self.candidates(&name, needed_by) {
            match self.open(&name, &path, needed_by) {
                Ok(object) => return self.objects.push(object),
                Err(attempt) if !attempts.contains(&attempt) => attempts.push(attempt),
                Err(_) => {}
            }
        }
        let hint = Some("--sysroot DIR, or --mount DIR with --env LD_LIBRARY_PATH=DIR, supplies more libraries");
        self.missing.push(Missing { library: name, symbol: None, importers: self.chain(needed_by), attempts, hint });
    }

    fn open(&self, name: &str, path: &Path, needed_by: usize) -> Result<SharedObject, Attempt> {
        match ImageFile::open(self.files, path).map(|file| file.image) {
            Ok(Image::Elf(elf)) if elf.width == self.objects[0].elf.width => {
                Ok(SharedObject { name: name.into(), path: path.into(), elf, needed_by: Some(needed_by) })
            }
            Ok(Image::Elf(elf)) => Err(Attempt::OtherWidth(path.into(), elf.width)),
            _ => Err(Attempt::Absent(path.into())),
        }
    }

    fn candidates(&self, name: &str, needed_by: usize) -> Vec<PathBuf> {
        let importer = &self.objects[needed_by];
        if name.contains('/') {
            return vec![self.expand(name, importer)];
        }
        let folders = |object: &SharedObject, lists: Vec<String>| -> Vec<PathBuf> {
            let entries = lists.iter().flat_map(|list| list.split(':')).take(MAX_FOLDERS);
            entries.map(|folder| self.expand(folder, object).join(name)).collect()
        };
        let (mut paths, run_path) = (Vec::new(), importer.strings(elf::DT_RUNPATH));
        if run_path.is_empty() {
            paths.extend(self.ancestry(needed_by).flat_map(|object| folders(object, object.strings(elf::DT_RPATH))));
        }
        let variable = self.launch.environment.iter().filter(|(name, _)| name == "LD_LIBRARY_PATH");
        paths.extend(folders(&self.objects[0], variable.map(|(_, value)| value.display().to_string()).collect()));
        paths.extend(folders(importer, run_path));
        paths.extend(self.cache.iter().flat_map(|cache| cached_paths(cache, name.as_bytes())));
        let standard =
            importer.elf.width.pick(["lib/i386-linux-gnu", "lib32", "lib"], ["lib/x86_64-linux-gnu", "lib64", "lib"]);
        paths.extend(
            standard.iter().flat_map(|folder| ["/", "/usr"].map(|root| Path::new(root).join(folder).join(name))),
        );
        paths
    }

    /// `$ORIGIN` is the folder of the file that says it.
    fn expand(&self, path: &str, object: &SharedObject) -> PathBuf {
        let origin = object.path.parent().unwrap_or(&object.path).to_string_lossy();
        self.launch.current_folder.join(path.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin))
    }

    fn ancestry(&self, index: usize) -> impl Iterator<Item = &SharedObject> {
        std::iter::successors(self.objects.get(index), |object| self.objects.get(object.needed_by?))
    }

    fn chain(&self, index: usize) -> Vec<String> {
        let mut names: Vec<_> = self.ancestry(index).map(|object| object.name.clone()).collect();
        names.reverse();
        names
    }
}

/// The paths that `ldconfig` recorded for a name, for any architecture.
fn cached_paths(cache: &[u8], name: &[u8]) -> Vec<PathBuf> {
    const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
    const HEADER_SIZE: usize = 48;
    const ENTRY_SIZE: usize = 24;
    // An older format may come first. Offsets count from the start of this one.
    let cache = memchr::memmem::find(cache, MAGIC).map_or(&[][..], |start| &cache[start..]);
    let number = |offset: usize| Some(u32::from_le_bytes(*cache.get(offset..)?.first_chunk()?) as usize);
    let string = |field: usize| cache.get(number(field)?..)?.split(|&byte| byte == 0).next();
    let entries = (HEADER_SIZE..cache.len()).step_by(ENTRY_SIZE).take(number(MAGIC.len()).unwrap_or(0));
    let paths = entries.filter(|entry| string(entry + 4) == Some(name)).filter_map(|entry| string(entry + 8));
    paths.take(MAX_FOLDERS).map(|path| OsStr::from_bytes(path).into()).collect()
}
