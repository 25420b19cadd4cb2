//! The built-in DLLs, each a real PE image made from the declarations and the table of known exports.
//!
//! | Section | Holds |
//! |---|---|
//! | `.text` | A stub for each function that is declared for this DLL. |
//! | `.data` | Its exported variables. |
//! | `.edata` | The export table, with every name that Windows has there. |
//! | `.known` | For each other function: a stub if a related DLL declares it, or else a trap that stops with its name. |
//! | `.absent` | An inaccessible page, where variables that are not implemented point. |
//!
//! `.edata` and `.known` are made when they are first touched. Imports of declared names do not touch them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use object::pe::{self, SectionFlags};
use rustc_hash::FxHashMap;

use super::image_writer::{self, ExportEntry, SectionPlan};
use super::known::{self, KnownDll};
use crate::cpu::host_call_instruction;
use crate::image::Pe;
use crate::image::pe::Symbol;
use crate::loader::pe::{BuiltIn, Precedence, System};
use crate::machine::{Machine, Module};
use crate::memory::{Memory, PAGE_SIZE, Width, page_ceil};
use crate::windows::api::{Body, CALLBACK_RETURN, Export, NOT_IMPLEMENTED, all_exports, trap_stub};
use crate::windows::io::path;
use crate::windows::{shell, system};

/// Every built-in DLL's code begins with the host call that guest callbacks return to.
pub const CALLBACK_RETURN_RVA: u64 = PAGE_SIZE;
const ALIGNMENT: usize = 16;
const BREAKPOINT: u8 = 0xcc;

/// Windows 10's known DLLs, and the C runtimes, which are one runtime here and cannot be replaced one by one.
#[rustfmt::skip]
const NEVER_SEARCHED: &[&str] = &[
    "advapi32", "bcrypt", "bcryptprimitives", "cfgmgr32", "combase", "comctl32", "comdlg32", "crypt32", "gdi32",
    "gdiplus", "imagehlp", "imm32", "kernel32", "kernelbase", "msctf", "msvcrt", "normaliz", "ntdll", "ole32",
    "oleaut32", "psapi", "rpcrt4", "sechost", "setupapi", "shcore", "shell32", "shlwapi", "ucrtbase", "user32",
    "vcruntime140", "vcruntime140_1", "wintrust", "wldap32", "ws2_32",
];

/// The system that the loader gets its built-in DLLs from.
pub struct Windows;

impl System for Windows {
    fn api_set_host(&self, name: &str) -> Option<&'static str> {
        known::api_set_host(name)
    }

    fn precedence(&self, name: &str) -> Option<Precedence> {
        let stem = stem(name);
        if stem != name && NEVER_SEARCHED.contains(&stem) {
            return Some(Precedence::Known);
        }
        KnownDll::find(name).map(|_| Precedence::SystemFolder)
    }

    fn built_in(&self, name: &str, machine: &Machine) -> Option<Arc<dyn BuiltIn>> {
        let traced = machine.world.observer.as_ref().is_some_and(|observer| observer.watches_every_call());
        Some(Arc::new(Dll::new(name, KnownDll::find(name)?, machine.width(), traced)))
    }

    fn processor_count(&self, machine: &Machine) -> u32 {
        system::processor_count(machine)
    }

    fn guest_path(&self, module: &Module) -> Vec<u16> {
        path::to_units(&if module.built_in || shell::is_at(&module.path) {
            module.path.display().to_string()
        } else {
            path::to_windows(&module.path)
        })
    }
}

/// The files in the system folder.
pub fn system_file_names() -> impl Iterator<Item = &'static str> {
    known::dll_names().chain([shell::FILE_NAME])
}

/// The contents of one of those.
pub fn system_file(name: &str, width: Width) -> Option<Vec<u8>> {
    if name == shell::FILE_NAME {
        return Some(image_writer::empty_program(width));
    }
    let dll = Dll::new(name, KnownDll::find(name)?, width, false);
    let (export_table, known_code) = dll.write_known();
    Some(dll.layout.file(width, dll.image.bytes_at(CALLBACK_RETURN_RVA), &export_table, &known_code))
}

/// A DLL's name as declarations give it.
pub fn stem(name: &str) -> &str {
    name.strip_suffix(".dll").unwrap_or(name)
}

/// The name of the built-in export at `address`, if it is not implemented. A trap knows its own name, which is better
/// than the ordinal or the forwarded name by which it may have been `imported`.
pub fn unimplemented_name(memory: &Memory, address: u64, imported: &Symbol) -> Option<String> {
    let Ok(code) = memory.read_string::<u8>(address, PAGE_SIZE) else { return Some(imported.to_string()) };
    let text = String::from_utf8_lossy(code.strip_prefix(&host_call_instruction(NOT_IMPLEMENTED))?);
    Some(text.split_once('!')?.1.into())
}

struct Dll {
    name: String,
    path: String,
    known: KnownDll,
    traced: bool,
    declared: FxHashMap<&'static [u8], (&'static str, u64)>,
    image: Arc<Pe>,
    layout: Layout,
    late_contents: OnceLock<Vec<u8>>,
}

/// The RVAs of a DLL's sections.
struct Layout {
    text: Range<u64>,
    data: Range<u64>,
    export_table: Range<u64>,
    known_code: Range<u64>,
    absent: Range<u64>,
}

impl Layout {
    fn file(&self, width: Width, code: &[u8], export_table: &[u8], known_code: &[u8]) -> Vec<u8> {
        let readable = pe::IMAGE_SCN_CNT_INITIALIZED_DATA | pe::IMAGE_SCN_MEM_READ;
        let executable = pe::IMAGE_SCN_CNT_CODE | pe::IMAGE_SCN_MEM_READ | pe::IMAGE_SCN_MEM_EXECUTE;
        let section =
            |name, rvas: &Range<u64>, flags, contents| SectionPlan { name, rvas: rvas.clone(), flags, contents };
        let sections = [
            section(".text", &self.text, executable, code),
            section(".data", &self.data, readable | pe::IMAGE_SCN_MEM_WRITE, &[]),
            section(".edata", &self.export_table, readable, export_table),
            section(".known", &self.known_code, executable, known_code),
            section(".absent", &self.absent, SectionFlags(0), &[]),
        ];
        image_writer::dll(width, &sections, self.export_table.clone())
    }
}

impl Dll {
    fn new(name: &str, known: KnownDll, width: Width, traced: bool) -> Self {
        let exports: Vec<_> = declarations(width, |dlls| dlls.contains(&stem(name))).collect();
        let mut declared = FxHashMap::with_capacity_and_hasher(exports.len(), <_>::default());
        let mut code = host_call_instruction(CALLBACK_RETURN).to_vec();
        for &(number, export) in exports.iter().filter(|(_, export)| matches!(export.body, Body::Function { .. })) {
            declared.insert(export.name.as_bytes(), (export.name, CALLBACK_RETURN_RVA + align(&mut code)));
            export.write_stub(number, stem(name), width, traced, &mut code);
        }

        let mut end = CALLBACK_RETURN_RVA;
        let mut next_section = |size: u64| {
            let start = end;
            end = page_ceil(start + size.max(1));
            start..end
        };
        let text = next_section(code.len() as u64);
        let mut data_size = 0;
        for (_, export) in &exports {
            if let Body::Data { size } = export.body {
                declared.insert(export.name.as_bytes(), (export.name, text.end + data_size));
                data_size += u64::from(size).next_multiple_of(ALIGNMENT as u64);
            }
        }
        let data = next_section(data_size);
        // Generous estimates, which cost only address space. A test checks them for every DLL.
        let export_table = next_section(2 * known.text_size() + 64 * exports.len() as u64 + 4 * PAGE_SIZE);
        let known_code = next_section(6 * known.text_size() + PAGE_SIZE);
        let absent = next_section(PAGE_SIZE);

        let layout = Layout { text, data, export_table, known_code, absent };
        let file = layout.file(width, &code, &[], &[]);
        Self {
            name: name.into(),
            path: path::join(path::SYSTEM_FOLDER, name),
            known,
            traced,
            declared,
            image: Arc::new(Pe::parse(Arc::new(file)).expect("the image writer's headers are sound")),
            layout,
            late_contents: OnceLock::new(),
        }
    }

    /// The contents of `.edata` and of `.known`.
    fn write_known(&self) -> (Vec<u8>, Vec<u8>) {
        let width = self.image.width;
        let related = declarations(width, |dlls| dlls.iter().any(|dll| can_lend(dll, stem(&self.name))));
        let functions = related.filter(|(_, export)| matches!(export.body, Body::Function { .. }));
        let lent: FxHashMap<_, _> = functions.map(|(number, export)| (export.name, (number, export))).collect();

        let (mut declared, mut entries, mut code) = (self.declared.clone(), Vec::new(), Vec::new());
        for export in self.known.exports(width) {
            let rva = match declared.remove(export.name.as_bytes()) {
                Some((_, rva)) => rva,
                None if export.is_data => self.layout.known_code.end,
                None => {
                    let rva = self.layout.known_code.start + align(&mut code);
                    match lent.get(export.name) {
                        Some((number, function)) => {
                            function.write_stub(*number, stem(&self.name), width, self.traced, &mut code)
                        }
                        None => code.extend(trap_stub(&self.name, export.name)),
                    }
                    rva
                }
            };
            entries.push(ExportEntry { name: export.name, ordinal: export.ordinal, rva });
        }
        entries.extend(declared.into_values().map(|(name, rva)| ExportEntry { name, ordinal: None, rva }));
        entries.sort_by_key(|entry| entry.name);
        (image_writer::export_table(&self.name, self.layout.export_table.start, &entries), code)
    }
}

impl BuiltIn for Dll {
    fn name(&self) -> &str {
        &self.name
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn image(&self) -> &Arc<Pe> {
        &self.image
    }

    fn late_range(&self) -> Range<u64> {
        self.layout.export_table.start..self.layout.known_code.end
    }

    fn late_contents(&self) -> &[u8] {
        self.late_contents.get_or_init(|| {
            let (mut contents, code) = self.write_known();
            contents.resize((self.layout.known_code.start - self.layout.export_table.start) as usize, 0);
            contents.extend(code);
            contents
        })
    }

    fn find_early(&self, name: &[u8]) -> Option<u64> {
        self.declared.get(name).map(|&(_, rva)| rva)
    }
}

/// The exports of this width, with their host-call numbers, of the families whose DLLs `wanted` accepts.
fn declarations(width: Width, wanted: impl Fn(&[&str]) -> bool) -> impl Iterator<Item = (u32, &'static Export)> {
    let mut last: (&[&str], bool) = (&[], false);
    (0..).zip(all_exports()).filter_map(move |(number, &(dlls, ref export))| {
        // A family's exports are neighbours, so most need no comparison of names.
        if !std::ptr::eq(dlls, last.0) {
            last = (dlls, wanted(dlls));
        }
        (last.1 && export.width.is_none_or(|only| only == width)).then_some((number, export))
    })
}

/// Windows exports many functions from several DLLs, and a name means the same in all of them. The exceptions are the
/// old and the universal C runtime, which differ even in some signatures.
fn can_lend(lender: &str, borrower: &str) -> bool {
    let is_universal = |dll| match dll {
        "msvcrt" | "ntdll" => Some(false),
        "ucrtbase" | "vcruntime140" | "vcruntime140_1" => Some(true),
        _ => None,
    };
    is_universal(lender).zip(is_universal(borrower)).is_none_or(|(one, other)| one == other)
}

/// Pads the code for the start of a function, and returns that offset.
fn align(code: &mut Vec<u8>) -> u64 {
    code.resize(code.len().next_multiple_of(ALIGNMENT), BREAKPOINT);
    code.len() as u64
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const WIDTHS: [Width; 2] = [Width::Bits32, Width::Bits64];

    #[test]
    fn every_dll_fits_its_estimates() {
        for (name, width) in known::dll_names().flat_map(|name| WIDTHS.map(|width| (name, width))) {
            let dll = Dll::new(name, KnownDll::find(name).unwrap(), width, false);
            let (table, code) = dll.write_known();
            assert!(table.len() <= dll.layout.export_table.clone().count(), "{name}'s export table");
            assert!(code.len() <= dll.layout.known_code.clone().count(), "{name}'s code");
        }
    }

    #[test]
    fn no_export_is_declared_twice_or_for_an_unknown_dll() {
        for width in WIDTHS {
            let mut seen = BTreeSet::new();
            let present = all_exports().iter().filter(|(_, export)| export.width.is_none_or(|only| only == width));
            let names = present.flat_map(|(dlls, export)| dlls.iter().map(|dll| (*dll, export.name)));
            assert_eq!(names.filter(|&name| !seen.insert(name)).collect::<Vec<_>>(), []);
            for dll in seen.iter().map(|(dll, _)| dll).collect::<BTreeSet<_>>() {
                assert!(known::dll_names().any(|name| stem(name) == *dll), "{dll}");
            }
        }
    }
}
