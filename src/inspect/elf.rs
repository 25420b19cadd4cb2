//! A Linux program or shared object: the kernel's part is done by the real loader, the dynamic linker's is predicted.

use object::elf::{self, SymbolBind};
use object::{Object, ObjectSection, SectionFlags, SectionKind};

use super::linkage::Linkage;
use super::{Export, Hex, Report, Section, Segment, Tls, lossy};
use crate::image::Elf;
use crate::image::elf::Dynamic;
use crate::loader::elf::{Invocation, Program};
use crate::loader::{self, ImageFile};
use crate::machine::{LoadError, Stop};
use crate::memory::Protection;
use crate::process::Prepared;

const USUAL_STACK_LIMIT: u64 = 8 << 20;
/// Enough for any real file.
const MAX_SECTIONS: usize = 1024;
const MAX_NAME: usize = 64;

pub fn examine(prepared: &Prepared, file: &ImageFile, image: &Elf, report: &mut Report) -> Result<(), Stop> {
    let Prepared { world, launch, .. } = prepared;
    let dynamic = image.dynamic();
    describe_headers(image, dynamic.as_ref(), report);
    let invocation = Invocation {
        file_name: launch.program.as_os_str(),
        arguments: &launch.arguments,
        environment: &[],
        stack_limit: USUAL_STACK_LIMIT,
    };
    let program = Program::read(&world.files, file.clone(), &launch.current_folder);
    let loaded = program.map_err(Stop::from).and_then(|program| loader::elf::load(world, &program, &invocation));

    let delta = loaded.as_ref().map_or(0, |loaded| loaded.executable.delta());
    let place = |address: u64| Hex(image.width.truncate(address.wrapping_add(delta)));
    let sections = sections(image, place);
    report.segments = image.segments.iter().map(|segment| describe_segment(segment, &sections, place)).collect();
    report.sections = sections.into_iter().map(|(section, _)| section).collect();
    report.tls = image.segment(elf::PT_TLS).map(|tls| Tls {
        template: place(tls.address),
        template_size: tls.file_size,
        size: tls.memory_size,
        callbacks: Vec::new(),
    });
    if let Some(dynamic) = &dynamic {
        report.exports = exports(dynamic, place);
        let names = elf::machine_names(image.width.pick(elf::EM_386, elf::EM_X86_64)).r;
        dynamic.relocations().for_each(|it| report.relocations.add(names.name(it.kind).unwrap_or("unknown")));
    }

    let missing = Linkage::search(&world.files, launch, file).describe(report);
    if !missing.is_empty() {
        report.verdict.refuse(&LoadError::Missing { path: file.path.clone(), missing });
    }
    let loaded = loaded?;
    report.record_memory(&loaded.machine);
    for module in [&loaded.executable].into_iter().chain(&loaded.interpreter) {
        let entry = report.modules.iter_mut().find(|entry| module.path == entry.path);
        entry.into_iter().for_each(|entry| entry.base = Some(Hex(module.base)));
    }
    Ok(())
}

fn describe_headers(image: &Elf, dynamic: Option<&Dynamic>, report: &mut Report) {
    let is_marked_pie = dynamic.and_then(|it| it.value(elf::DT_FLAGS_1)).is_some_and(|it| it & elf::DF_1_PIE.0 != 0);
    let has_name = dynamic.is_some_and(|dynamic| dynamic.value(elf::DT_SONAME).is_some());
    report.kind = Some(match (image.position_independent, image.interpreter.is_some()) {
        (false, false) => "static program",
        (false, true) => "dynamically linked program",
        (true, false) if is_marked_pie => "static position-independent program",
        (true, true) if is_marked_pie || !has_name => "dynamically linked position-independent program",
        (true, _) => "shared object",
    });
    report.headers.push(("entry", Hex(image.entry).to_string()));
    report.headers.extend(image.interpreter.as_ref().map(|path| ("interpreter", lossy(path))));
    for (name, tag) in [("soname", elf::DT_SONAME), ("rpath", elf::DT_RPATH), ("runpath", elf::DT_RUNPATH)] {
        report.headers.extend(dynamic.and_then(|dynamic| dynamic.strings(tag).next()).map(|text| (name, lossy(text))));
    }
}

/// Each with its kind. A file need not have any, nor sound ones, to load.
fn sections(image: &Elf, place: impl Fn(u64) -> Hex) -> Vec<(Section, SectionKind)> {
    let Ok(file) = object::File::parse(image.data()) else { return Vec::new() };
    let describe = |section: object::Section| {
        let protection = match section.flags() {
            SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(elf::SHF_ALLOC) => {
                let mut protection = Protection::READ;
                protection.set(Protection::WRITE, sh_flags.contains(elf::SHF_WRITE));
                protection.set(Protection::EXECUTE, sh_flags.contains(elf::SHF_EXECINSTR));
                Some(protection.to_string())
            }
            _ => None,
        };
        let name = section.name_bytes().unwrap_or_default();
        let described = Section {
            name: lossy(&name[..name.len().min(MAX_NAME)]),
            address: protection.is_some().then(|| place(section.address())),
            size: section.size(),
            file_offset: section.file_range().map(|(offset, _)| Hex(offset)),
            protection,
        };
        (described, section.kind())
    };
    file.sections().take(MAX_SECTIONS).map(describe).collect()
}

fn describe_segment(
    segment: &crate::image::elf::Segment,
    sections: &[(Section, SectionKind)],
    place: impl Fn(u64) -> Hex,
) -> Segment {
    let address = place(segment.address);
    let inside = sections.iter().filter(|(section, kind)| {
        // Zero-filled thread-local variables take up no addresses: they overlap whatever follows the template.
        let belongs = match segment.kind {
            elf::PT_TLS => matches!(kind, SectionKind::Tls | SectionKind::UninitializedTls),
            _ => *kind != SectionKind::UninitializedTls,
        };
        belongs && section.address.is_some_and(|start| start.0.wrapping_sub(address.0) < segment.memory_size)
    });
    Segment {
        kind: format!("{:?}", segment.kind),
        address,
        size: segment.memory_size,
        file_offset: Hex(segment.offset),
        file_size: segment.file_size,
        protection: segment.protection.to_string(),
        sections: inside.map(|(section, _)| section.name.clone()).collect(),
    }
}

fn exports(dynamic: &Dynamic, place: impl Fn(u64) -> Hex) -> Vec<Export> {
    let is_visible = |binding: SymbolBind| binding != elf::STB_LOCAL;
    let defined = dynamic.symbols().filter(|symbol| symbol.defined && is_visible(symbol.binding));
    let describe = |symbol: crate::image::elf::DynamicSymbol| Export {
        name: Some(symbol.to_string()),
        address: (symbol.kind != elf::STT_TLS).then(|| place(symbol.address)),
        weak: symbol.binding == elf::STB_WEAK,
        ..Export::default()
    };
    defined.map(describe).collect()
}
