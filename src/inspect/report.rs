//! What `inspect` finds. The field names are those of its JSON.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::machine::{LoadError, Machine, Missing};

/// An address or an offset, written as `"0x…"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hex(pub u64);

/// Sections, imports and the rest are those of the file itself, with addresses as it would be loaded.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub file: String,
    pub format: Option<&'static str>,
    pub kind: Option<&'static str>,
    #[serde(serialize_with = "as_object")]
    pub headers: Vec<(&'static str, String)>,
    /// The file itself first.
    pub modules: Vec<ModuleEntry>,
    pub memory_map: Vec<Mapping>,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub imports: Vec<Import>,
    pub exports: Vec<Export>,
    pub relocations: Relocations,
    pub tls: Option<Tls>,
    pub verdict: Verdict,
}

#[derive(Debug, Default, Serialize)]
pub struct ModuleEntry {
    pub name: String,
    pub path: String,
    pub built_in: bool,
    /// `None` for a library that a dynamic linker would place.
    pub base: Option<Hex>,
    /// Why that is not its preferred base.
    pub reason: Option<String>,
    /// Names, which need not be among the modules.
    pub dependencies: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Mapping {
    pub start: Hex,
    pub end: Hex,
    pub protection: String,
    pub name: String,
}

#[derive(Debug, Serialize)]
pub struct Segment {
    pub kind: String,
    pub address: Hex,
    pub size: u64,
    pub file_offset: Hex,
    pub file_size: u64,
    pub protection: String,
    /// The names of the sections that lie in it.
    pub sections: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Section {
    pub name: String,
    /// `None` if it is not loaded.
    pub address: Option<Hex>,
    pub size: u64,
    pub file_offset: Option<Hex>,
    pub protection: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Import {
    /// The library that the file names for it, if it does.
    pub library: Option<String>,
    pub symbol: String,
    /// `None` if nothing defines it, or if it is not bound until it is called.
    pub provider: Option<String>,
    pub address: Option<Hex>,
    pub via: Vec<String>,
    pub weak: bool,
    pub delayed: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Export {
    pub name: Option<String>,
    pub ordinal: Option<u16>,
    pub address: Option<Hex>,
    pub forwarder: Option<String>,
    pub weak: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Relocations {
    pub count: u64,
    pub by_kind: BTreeMap<String, u64>,
    /// Listed one by one only for an object file.
    pub entries: Vec<Relocation>,
}

#[derive(Debug, Serialize)]
pub struct Relocation {
    pub section: String,
    pub offset: Hex,
    pub kind: String,
    pub symbol: String,
    pub addend: i64,
}

#[derive(Debug, Serialize)]
pub struct Tls {
    pub template: Hex,
    pub template_size: u64,
    pub size: u64,
    pub callbacks: Vec<Hex>,
}

#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    /// 0 if it loads, 126 if it is not a loadable image, 127 if something is not found.
    pub status: u8,
    pub error: Option<String>,
    #[serde(serialize_with = "describe_missing")]
    pub missing: Vec<Missing>,
    /// Imports that are bound to a trap. They stop the program only if it uses them.
    pub unsupported: Vec<Unsupported>,
}

#[derive(Debug, Serialize)]
pub struct Unsupported {
    pub library: String,
    pub symbol: String,
    pub importers: Vec<String>,
}

impl Report {
    /// A built-in DLL gets one line, since its sections say nothing about the program.
    pub(super) fn record_memory(&mut self, machine: &Machine) {
        for region in machine.memory.regions() {
            let (start, end, protection, name) = match machine.module_at(region.start) {
                Some(dll) if dll.built_in && dll.base != region.start => continue,
                Some(dll) if dll.built_in => (dll.base, dll.base + dll.size, "mixed".into(), dll.name.clone()),
                _ => (region.start, region.end, region.protection.to_string(), region.origin.name.clone()),
            };
            self.memory_map.push(Mapping { start: Hex(start), end: Hex(end), protection, name });
        }
    }
}

impl Relocations {
    pub(super) fn add(&mut self, kind: &str) {
        self.count += 1;
        match self.by_kind.get_mut(kind) {
            Some(count) => *count += 1,
            None => drop(self.by_kind.insert(kind.into(), 1)),
        }
    }
}

impl Verdict {
    pub(super) fn refuse(&mut self, error: &LoadError) {
        self.status = error.exit_status();
        match error {
            LoadError::Missing { missing, .. } => self.missing.extend(missing.iter().cloned()),
            _ => self.error = Some(error.to_string()),
        }
    }
}

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn as_object<S: Serializer>(pairs: &[(&str, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

fn describe_missing<S: Serializer>(missing: &[Missing], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(missing.iter().map(|item| {
        let searched: Vec<_> = item.attempts.iter().map(ToString::to_string).collect();
        serde_json::json!({
            "library": item.library, "symbol": item.symbol, "importers": item.importers, "searched": searched,
        })
    }))
}
