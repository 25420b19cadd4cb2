//! The loader and `inspect` on sound files, on files with one known flaw, and on randomly damaged ones.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use premain::image::pe::Directory;
use premain::image::{Elf, Pe};
use premain::inspect::{Report, inspect};
use premain::process::Program;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const NOT_LOADABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Between them these have every table that the loader reads.
const SAMPLES: [&str; 8] = [
    "windows/loader/mingw32/forwarding.dll",
    "windows/loader/mingw64/resources.exe",
    "windows/loader/msvc32/tls.exe",
    "windows/loader/msvc32/small_alignment.exe",
    "windows/loader/msvc64/load_config.exe",
    "windows/loader/msvc64/delay_load.exe",
    "common/musl64/hello",
    "common/muslpie32/lifecycle",
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

fn read(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

fn inspect_fixture(name: &str) -> Report {
    inspect(&Program::new(fixture(name))).unwrap()
}

/// Rebases the file if it can be, so that its relocations are read too.
fn inspect_bytes(bytes: &[u8]) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let mut program = Program::new(folder.path().join("sample"));
    program.settings.force_rebase = true;
    std::fs::write(&program.path, bytes).unwrap();
    inspect(&program).unwrap()
}

fn patched(name: &str, offset: u64, value: &[u8]) -> Vec<u8> {
    let mut bytes = read(name);
    bytes[offset as usize..][..value.len()].copy_from_slice(value);
    bytes
}

#[track_caller]
fn assert_refused(bytes: &[u8], expected: &str) {
    let verdict = inspect_bytes(bytes).verdict;
    let error = verdict.error.unwrap_or_default();
    assert_eq!(verdict.status, NOT_LOADABLE, "{error}");
    assert!(error.contains("/sample ") && error.contains(expected), "{error}");
}

#[test]
fn a_flawed_pe_file_is_refused_with_the_structure_and_offset() {
    const SAMPLE: &str = "common/mingw64/hello.exe";
    let pe = Pe::parse(Arc::new(read(SAMPLE))).unwrap();
    let (coff, optional, sections) = (pe.header_offset + 4, pe.header_offset + 24, pe.header_offset + 264);
    let table = |directory| pe.file_offset(pe.directory(directory).unwrap().start).unwrap();
    let (imports, relocations, tls) = (table(Directory::Import), table(Directory::Relocation), table(Directory::Tls));
    let huge = &0x7f00_0000u32.to_le_bytes()[..];
    let cases = [
        (0x3c, huge, "PE signature at offset 0x7f000000".to_owned()),
        (coff, &[0x64, 0xaa], format!("ARM64 (AArch64), not for x86 or x86-64 (COFF file header at offset {coff:#x})")),
        (coff + 2, &[0xff, 0xff], format!("cut short: section table at offset {sections:#x}")),
        (optional + 56, huge, format!("optional header at offset {optional:#x}: the size of the image")),
        (optional + 224, &[0, 0x10, 0, 0, 72], ".NET assembly".to_owned()),
        (sections + 52, &[0, 0x10], format!("section header at offset {:#x}: \".data\" overlaps", sections + 40)),
        (imports + 12, huge, format!("import descriptor at offset {imports:#x}")),
        (relocations + 4, &[4, 0, 0, 0], format!("relocation block at offset {relocations:#x}")),
        (tls + 8, huge, format!("TLS directory at offset {tls:#x}")),
    ];
    for (offset, value, expected) in cases {
        assert_refused(&patched(SAMPLE, offset, value), &expected);
    }
    assert_refused(&read(SAMPLE)[..0x500], "cut short: section data at offset 0x400");
}

#[test]
fn a_flawed_elf_file_is_refused_with_the_structure_and_offset() {
    const SAMPLE: &str = "common/musl64/hello";
    assert_refused(&patched(SAMPLE, 18, &[183]), "ARM64");
    assert_refused(&patched(SAMPLE, 54, &[1]), "ELF header at offset 0x0");
    assert_refused(&patched(SAMPLE, 0x48, &[1]), "program header at offset 0x40: the segment's address");
    assert_refused(&patched(SAMPLE, 0x68, &[0xff; 8]), "program header at offset 0x40: the segment runs past");
    assert_refused(&read(SAMPLE)[..0x300], "cut short: loadable segment at offset 0x0");
    assert_refused(b"", "an empty file");
    assert_refused(b"just some text", "of no known format");
}

#[test]
fn what_the_real_systems_ignore_does_not_matter() {
    let with_trailer = [read("common/mingw32/hello.exe"), vec![0xa5; 5000]].concat();
    assert_eq!(inspect_bytes(&with_trailer).verdict.status, 0);
    let broken_section_table = patched("common/musl64/hello", 40, &[0xff; 8]);
    assert_eq!(inspect_bytes(&broken_section_table).verdict.status, 0);
}

#[test]
fn everything_that_is_missing_is_listed_with_its_importers() {
    let verdict = inspect_fixture("windows/loader/msvc64/missing.exe").verdict;
    let mut missing: Vec<_> =
        verdict.missing.iter().filter_map(|it| it.to_string().lines().next().map(String::from)).collect();
    missing.sort();
    let expected = [
        "MadeUpFunction in kernel32.dll, needed by missing.exe -> outdated.dll",
        "absent.dll, needed by missing.exe -> orphan.dll",
    ];
    assert_eq!((verdict.status, missing), (NOT_FOUND, expected.map(String::from).into()));
}

#[test]
fn unsupported_imports_are_listed_but_do_not_fail_the_verdict() {
    for name in ["windows/loader/msvc32/unsupported.exe", "windows/loader/msvc64/unsupported.exe"] {
        let verdict = inspect_fixture(name).verdict;
        let symbols: Vec<_> = verdict.unsupported.iter().map(|item| item.symbol.as_str()).collect();
        assert_eq!((verdict.status, symbols), (0, vec!["GdiFlush", "SwapBuffers", "wglGetCurrentContext"]));
    }
}

#[test]
fn a_dll_of_the_other_width_is_skipped_with_the_reason() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["msvc64/same_base.exe", "msvc64/blue.dll", "msvc32/red.dll"] {
        let source = fixture("common").join(name);
        std::fs::copy(&source, folder.path().join(source.file_name().unwrap())).unwrap();
    }
    let mut program = Program::new(folder.path().join("same_base.exe"));
    assert!(inspect(&program).unwrap().to_string().contains("red.dll: skipped, it is 32-bit"));
    program.dll_paths.push(fixture("common/msvc64"));
    let report = inspect(&program).unwrap();
    assert_eq!(report.verdict.status, 0);
    assert!(report.modules.iter().any(|module| module.path.ends_with("msvc64/red.dll")));
}

#[test]
fn the_json_shows_ordinals_and_forwarders() {
    let json = serde_json::to_value(inspect_fixture("windows/loader/mingw64/forwarding.dll")).unwrap();
    assert_eq!((&json["format"], &json["kind"]), (&"PE32+".into(), &"DLL".into()));
    let export = |ordinal: u16| json["exports"].as_array().unwrap().iter().find(|it| it["ordinal"] == ordinal).unwrap();
    assert!(export(5)["name"].is_null() && export(5)["address"].as_str().unwrap().starts_with("0x"));
    assert_eq!((&export(7)["name"], &export(7)["forwarder"]), (&"by_ordinal".into(), &"base.#2".into()));
}

#[test]
fn the_hosts_own_program_has_its_libraries_and_symbols() {
    let program = std::env::current_exe().unwrap();
    let elf = Elf::parse(Arc::new(std::fs::read(&program).unwrap()));
    let report = inspect(&Program::new(program)).unwrap();
    // On a host of another architecture, that is the verdict.
    assert_eq!(report.verdict.status, if elf.is_ok() { 0 } else { NOT_LOADABLE }, "{report}");
    assert!(report.imports.iter().all(|import| import.weak || import.provider.is_some()));
}

/// A value that is likely to be a boundary for the field that it lands in.
fn field_value() -> impl Strategy<Value = u32> {
    let boundaries = [0, 1, 8, 0xfff, 0x1000, 0xffff, 0x7000_0000, 0x7fff_ffff, 0x8000_0000, u32::MAX];
    prop_oneof![prop::sample::select(boundaries.to_vec()), 0..0x8000u32, any::<u32>()]
}

/// The file offsets at which headers and tables begin.
fn tables(bytes: &[u8]) -> Vec<u64> {
    use Directory::*;
    if let Ok(elf) = Elf::parse(Arc::new(bytes.to_vec())) {
        return [0, 0x40, 0xc0].into_iter().chain(elf.segments.iter().map(|segment| segment.offset)).collect();
    }
    let pe = Pe::parse(Arc::new(bytes.to_vec())).unwrap();
    let directories = [Export, Import, Resource, Relocation, Tls, LoadConfig, DelayImport];
    let tables = directories.into_iter().filter_map(|directory| pe.file_offset(pe.directory(directory)?.start));
    tables.chain([0, 0x80, 0x100].map(|offset| pe.header_offset + offset)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_gets_a_verdict_quickly(
        sample in prop::sample::select(SAMPLES.to_vec()),
        edits in prop::collection::vec((any::<Index>(), 0..64usize, field_value()), 1..5),
        cut in prop::option::weighted(0.1, any::<Index>()),
    ) {
        let mut bytes = read(sample);
        let tables = tables(&bytes);
        for (table, field, value) in edits {
            let offset = (*table.get(&tables) as usize + 2 * field).min(bytes.len() - 4);
            bytes[offset..][..4].copy_from_slice(&value.to_le_bytes());
        }
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        let start = Instant::now();
        let report = inspect_bytes(&bytes);
        prop_assert!(report.to_string().contains("Verdict: "));
        // The promise is one second; this leaves room for an unoptimised build on a busy machine.
        prop_assert!(start.elapsed() < Duration::from_secs(5));
        prop_assert_eq!(report.verdict.status == NOT_LOADABLE, report.verdict.error.is_some());
    }

    /// Pages are relocated when they are first touched, so a number may straddle the part that is being made.
    #[test]
    fn relocating_in_two_parts_equals_relocating_the_whole(place: Index, before in 0..9u64, delta: u64) {
        let pe = Pe::parse(Arc::new(read("common/mingw64/hello.exe"))).unwrap();
        let relocations = pe.relocations().unwrap();
        let relocated = |rvas: std::ops::Range<u64>| {
            let mut bytes = vec![0; (rvas.end - rvas.start) as usize];
            premain::image::pe::View::read(&pe, rvas.start, &mut bytes).unwrap();
            relocations.apply(&pe, delta, rvas.start, &mut bytes);
            bytes
        };
        let split = place.get(&relocations.within(&pe, 0..pe.size).collect::<Vec<_>>()).rva + before;
        prop_assert!([relocated(0..split), relocated(split..pe.size)].concat() == relocated(0..pe.size));
    }
}
