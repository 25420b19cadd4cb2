//! A Windows program or DLL, loaded by the real loader.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use object::pe::{IMAGE_SUBSYSTEM_WINDOWS_CUI, IMAGE_SUBSYSTEM_WINDOWS_GUI};

use super::{Export, Hex, Import, ModuleEntry, Recorder, Report, Section, Tls, Unsupported, lossy};
use crate::image::Pe;
use crate::image::pe::{self, Directory, ExportTable};
use crate::loader::ImageFile;
use crate::loader::pe::Loader;
use crate::machine::{Event, LoadError, Module, Stop};
use crate::process::Prepared;
use crate::windows::library;

/// Enough for any real file. A broken one can make its tables overlap and seem endless.
const MAX_CALLBACKS: u64 = 256;
const MAX_NAME_BYTES: usize = 16 << 20;

pub fn examine(
    prepared: &Prepared,
    file: &ImageFile,
    image: &Pe,
    recorder: &Recorder,
    report: &mut Report,
) -> Result<(), Stop> {
    let bad_image = |error| LoadError::BadImage { path: file.path.clone(), error };
    describe_headers(image, report);
    if !image.is_dll() {
        image.check_is_program().map_err(bad_image)?;
    }
    let (mut loader, missing) = library::survey(&prepared.world, &prepared.launch, file)?;
    let module = loader.program().clone();
    if !image.is_dll() {
        loader.create_main_thread(0, 0)?;
    }
    let events = std::mem::take(&mut *recorder.0.lock());
    report.record_memory(loader.machine());
    report.modules = modules(&loader, &events);
    for item in missing.iter().filter(|item| item.symbol.is_none()) {
        let importer = report.modules.iter_mut().find(|module| Some(&module.name) == item.importers.last());
        importer.into_iter().for_each(|importer| importer.dependencies.push(item.library.clone()));
    }
    report.sections = sections(image, module.base);
    report.imports = imports(image, &module, &events);
    report.exports = exports(image, module.base);
    report.tls = tls(&loader, &module, &events);
    for relocation in image.relocations().unwrap_or_default().within(image, 0..image.size) {
        report.relocations.add(relocation.kind_name());
    }
    report.verdict.unsupported = unsupported(&loader, &events);
    if missing.is_empty() { Ok(()) } else { Err(LoadError::Missing { path: file.path.clone(), missing }.into()) }
}

fn describe_headers(image: &Pe, report: &mut Report) {
    report.kind = Some(match image.subsystem {
        _ if image.is_dll() => "DLL",
        IMAGE_SUBSYSTEM_WINDOWS_CUI => "console program",
        IMAGE_SUBSYSTEM_WINDOWS_GUI => "desktop program",
        _ => "system image",
    });
    let sizes = |reserve: u64, commit: u64| format!("{reserve} bytes reserved, {commit} committed");
    report.headers = vec![
        ("preferred_base", Hex(image.preferred_base).to_string()),
        ("image_size", image.size.to_string()),
        ("entry_rva", Hex(image.entry).to_string()),
        ("relocatable", image.is_relocatable().to_string()),
        ("subsystem_version", format!("{}.{}", image.subsystem_version.0, image.subsystem_version.1)),
        ("stack", sizes(image.stack_reserve, image.stack_commit)),
        ("heap", sizes(image.heap_reserve, image.heap_commit)),
    ];
}

fn modules(loader: &Loader, events: &[Event]) -> Vec<ModuleEntry> {
    let mapped = events.iter().filter_map(|event| match event {
        Event::ModuleMapped { module, reason } => Some(ModuleEntry {
            name: module.name.clone(),
            path: module.path.display().to_string(),
            built_in: module.built_in,
            base: Some(Hex(module.base)),
            reason: reason.clone(),
            dependencies: loader.dependencies(module.base).map(|dependency| dependency.name.clone()).collect(),
        }),
        _ => None,
    });
    mapped.collect()
}

fn sections(image: &Pe, base: u64) -> Vec<Section> {
    let describe = |section: &pe::Section| Section {
        name: section.name.clone(),
        address: Some(Hex(base + section.rva)),
        size: section.size,
        file_offset: (section.file_size > 0).then_some(Hex(section.file_offset)),
        protection: Some(section.protection().to_string()),
    };
    image.sections.iter().map(describe).collect()
}

fn imports(image: &Pe, module: &Module, events: &[Event]) -> Vec<Import> {
    let bindings = events.iter().filter_map(|event| match event {
        Event::ImportBound { slot, provider, address, via, .. } => Some((*slot, (provider, *address, via))),
        _ => None,
    });
    let bindings: HashMap<_, _> = bindings.collect();
    let mut imports = Vec::new();
    for (delayed, libraries) in [(false, image.imports()), (true, image.delay_imports())] {
        for library in libraries.unwrap_or_default() {
            imports.extend(library.imports.iter().map(|import| {
                let binding = bindings.get(&(module.base + import.slot));
                Import {
                    library: Some(library.name.chars().take(u8::MAX.into()).collect()),
                    symbol: import.symbol.to_string(),
                    provider: binding.map(|(provider, ..)| provider.name.clone()),
                    address: binding.map(|&(_, address, _)| Hex(address)),
                    via: binding.map(|(.., via)| via.to_vec()).unwrap_or_default(),
                    weak: false,
                    delayed,
                }
            }));
        }
    }
    imports
}

fn exports(image: &Pe, base: u64) -> Vec<Export> {
    let table = image.directory(Directory::Export).and_then(|extent| ExportTable::new(image, extent));
    let Some(table) = table else { return Vec::new() };
    let mut names: HashMap<u16, Vec<String>> = HashMap::new();
    let mut size = 0;
    let mut fits = |text: &str| {
        size += text.len();
        size <= MAX_NAME_BYTES
    };
    for (ordinal, name) in table.names().map(|(ordinal, name)| (ordinal, lossy(&name))).take_while(|it| fits(&it.1)) {
        names.entry(ordinal).or_default().push(name);
    }
    let all = table.exports().flat_map(|(ordinal, export)| {
        let (address, forwarder) = match export {
            pe::Export::At(rva) => (Some(Hex(base + rva)), None),
            pe::Export::Forwarded { library, symbol } => (None, Some(format!("{library}.{symbol}"))),
        };
        let names = names.remove(&ordinal).map_or(vec![None], |names| names.into_iter().map(Some).collect());
        let ordinal = Some(ordinal);
        names.into_iter().map(move |name| Export { name, ordinal, address, forwarder: forwarder.clone(), weak: false })
    });
    all.take_while(|export| fits(export.forwarder.as_deref().unwrap_or_default())).collect()
}

fn tls(loader: &Loader, own: &Arc<Module>, events: &[Event]) -> Option<Tls> {
    let (template, size) = events.iter().find_map(|event| match event {
        Event::TlsRegistered { module, template, size, .. } if Arc::ptr_eq(module, own) => Some((template, *size)),
        _ => None,
    })?;
    let (memory, list) = (&loader.machine().memory, loader.tls_callbacks(own));
    let entries = (0..MAX_CALLBACKS).map_while(|index| list?.at(index, memory.width()).read(memory).ok());
    let callbacks = entries.take_while(|callback| callback.0 != 0).map(|callback| Hex(callback.0)).collect();
    Some(Tls { template: Hex(template.start), template_size: template.end - template.start, size, callbacks })
}

fn unsupported(loader: &Loader, events: &[Event]) -> Vec<Unsupported> {
    let mut trapped: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for event in events {
        if let Event::ImportBound { module, symbol, provider, address, .. } = event
            && provider.built_in
            && let Some(name) = library::unimplemented_name(&loader.machine().memory, *address, symbol)
        {
            trapped.entry((provider.name.clone(), name)).or_default().push(module.name.clone());
        }
    }
    trapped.into_iter().map(|((library, symbol), importers)| Unsupported { library, symbol, importers }).collect()
}
