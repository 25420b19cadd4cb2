//! `premain trace` and the crash report, on the prebuilt fixtures. Expected addresses come from the fixtures' own
//! symbol tables, which the traced copies do not have.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use object::{Object, ObjectSection, ObjectSymbol};
use serde_json::Value;

const LIFECYCLES: [&str; 8] = [
    "mingw32/lifecycle.exe",
    "mingw64/lifecycle.exe",
    "msvc32/lifecycle.exe",
    "msvc64/lifecycle.exe",
    "musl32/lifecycle",
    "musl64/lifecycle",
    "muslpie32/lifecycle",
    "muslpie64/lifecycle",
];
const OBJECTS: [&str; 6] = [
    "mingw32/objects.exe",
    "mingw64/objects.exe",
    "msvc32/objects.exe",
    "msvc64/objects.exe",
    "glibc32/objects",
    "glibcpie64/objects",
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/common").join(name)
}

fn premain(arguments: &[&str], program: &Path) -> Output {
    let scratch = tempfile::tempdir().unwrap();
    Command::new(env!("CARGO_BIN_EXE_premain")).args(arguments).arg(program).current_dir(&scratch).output().unwrap()
}

fn stderr(arguments: &[&str], program: &Path) -> String {
    String::from_utf8(premain(arguments, program).stderr).unwrap()
}

struct Trace(Vec<Value>);

impl Trace {
    fn of(options: &[&str], program: &Path) -> Self {
        let text = stderr(&[&["trace", "--format", "jsonl"], options].concat(), program);
        Self(text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{text}"))).collect())
    }

    fn all(&self, event: &str) -> Vec<&Value> {
        self.0.iter().filter(|record| record["event"] == event).collect()
    }

    fn phases(&self) -> Vec<&str> {
        self.all("phase").into_iter().map(|phase| phase["name"].as_str().unwrap()).collect()
    }

    /// In the terms of the program's file.
    fn address(&self, record: &Value) -> u64 {
        let program = self.all("module_mapped")[0];
        number(&record["address"]) - number(&program["base"]) + number(&program["preferred_base"])
    }

    fn main(&self) -> Option<u64> {
        self.all("phase").into_iter().find(|phase| phase["name"] == "main").map(|phase| self.address(phase))
    }
}

fn number(text: &Value) -> u64 {
    u64::from_str_radix(text.as_str().unwrap().strip_prefix("0x").unwrap(), 16).unwrap()
}

/// Those of the fixture's PDB, if it has one.
fn public_symbols(name: &str, base: u64) -> Vec<(String, u64)> {
    use pdb2::FallibleIterator;
    let Ok(file) = std::fs::File::open(fixture(name).with_extension("pdb")) else { return Vec::new() };
    let mut pdb = pdb2::PDB::open(file).unwrap();
    let (addresses, table) = (pdb.address_map().unwrap(), pdb.global_symbols().unwrap());
    let public = |symbol: pdb2::Symbol| {
        let pdb2::SymbolData::Public(it) = symbol.parse().ok()? else { return None };
        Some((it.name.to_string().into_owned(), base + u64::from(it.offset.to_rva(&addresses)?.0)))
    };
    table.iter().filter_map(|symbol| Ok(public(symbol))).collect().unwrap()
}

/// A copy without its symbol table and away from its PDB, and the symbols that it had.
fn strip(name: &str, folder: &Path) -> (PathBuf, HashMap<String, u64>) {
    let original = std::fs::read(fixture(name)).unwrap();
    let (file, mut bytes) = (object::File::parse(&*original).unwrap(), original.clone());
    let prefix = if name.contains("32/") && name.ends_with(".exe") { "_" } else { "" };
    let table = file.symbols().filter_map(|symbol| Some((symbol.name().ok()?.to_owned(), symbol.address())));
    let plain = |(name, address): (String, u64)| Some((name.strip_prefix(prefix)?.to_owned(), address));
    let symbols = table.chain(public_symbols(name, file.relative_address_base())).filter_map(plain).collect();
    let (start, length) = match file.section_by_name(".symtab") {
        Some(section) => section.file_range().unwrap(),
        // `PointerToSymbolTable` and `NumberOfSymbols`.
        None => (u64::from(u32::from_le_bytes(bytes[0x3c..0x40].try_into().unwrap())) + 12, 8),
    };
    bytes[start as usize..][..length as usize].fill(0);
    let path = folder.join(name.replace('/', "-"));
    std::fs::write(&path, bytes).unwrap();
    (path, symbols)
}

#[test]
fn main_is_found_without_symbols() {
    let scratch = tempfile::tempdir().unwrap();
    for name in LIFECYCLES.into_iter().chain(OBJECTS) {
        let (program, symbols) = strip(name, scratch.path());
        for options in [&["--engine", "interpret"][..], &["--force-rebase"]] {
            let trace = Trace::of(options, &program);
            assert_eq!(trace.main(), Some(symbols["main"]), "{name} {options:?}");
            assert!(trace.all("initializer").iter().all(|it| it["symbol"].is_null()), "{name} is not stripped");
            let phases: Vec<_> = trace.phases().into_iter().filter(|&phase| phase != "module-init").collect();
            assert_eq!(
                phases,
                ["load", "entry", "crt-init", "constructors", "main", "exit-handlers", "exit"],
                "{name}"
            );
        }
    }
}

#[test]
fn the_routines_listed_are_those_that_ran() {
    let scratch = tempfile::tempdir().unwrap();
    let announcements = [
        ("early constructor", "early_constructor"),
        ("late constructor", "late_constructor"),
        ("handler registered first", "first_handler"),
        ("handler registered second", "second_handler"),
        ("destructor", "destructor"),
    ];
    for name in LIFECYCLES {
        let (program, symbols) = strip(name, scratch.path());
        let output = String::from_utf8(premain(&["run"], &program).stdout).unwrap();
        let announcer = |line: &str| announcements.iter().find(|(text, _)| line.starts_with(text));
        let ran: Vec<_> = output.lines().filter_map(announcer).map(|(_, function)| symbols[*function]).collect();
        let trace = Trace::of(&[], &program);
        let routines = trace.0.iter().filter(|it| it["event"] == "initializer" || it["event"] == "finalizer");
        let listed: Vec<_> = routines.map(|routine| trace.address(routine)).collect();
        assert!(listed.iter().all(|address| symbols.values().any(|it| it == address)), "{name}: {listed:x?}");
        assert!(ran.len() >= 4, "{output}");
        assert_eq!(listed.into_iter().filter(|address| ran.contains(address)).collect::<Vec<_>>(), ran, "{name}");
    }
}

#[test]
fn each_kind_of_main_is_told_apart() {
    for folder in ["mingw32", "mingw64", "msvc32", "msvc64"] {
        for (file, function) in
            [("hello", "main"), ("wmain", "wmain"), ("winmain", "WinMain"), ("wwinmain", "wWinMain")]
        {
            let trace = Trace::of(&[], &fixture(&format!("{folder}/{file}.exe")));
            let found: Vec<_> = trace.all("main_called").into_iter().map(|call| &call["function"]).collect();
            assert_eq!(found, [function], "{folder}");
        }
    }
}

#[test]
fn leaving_by_underscore_exit_has_no_exit_handlers() {
    for name in ["mingw32/exit_early.exe", "ucrt64/exit_early.exe", "musl64/exit_early"] {
        let trace = Trace::of(&[], &fixture(name));
        assert!(trace.phases().ends_with(&["main", "exit"]), "{name}: {:?}", trace.phases());
        assert_eq!(trace.0[0]["version"], 1);
        assert_eq!(trace.0.last().unwrap()["code"], 77);
    }
}

#[test]
fn a_rebased_library_has_a_reason_and_its_relocations() {
    let trace = Trace::of(&["-v"], &fixture("mingw32/same_base.exe"));
    let moved: Vec<_> =
        trace.all("module_mapped").into_iter().filter(|it| it["base"] != it["preferred_base"]).collect();
    let module = moved.iter().find(|it| it["built_in"] == false).unwrap();
    assert!(module["reason"].is_string());
    let delta = (number(&module["base"]) as u32).wrapping_sub(number(&module["preferred_base"]) as u32);
    let of_module = |event| trace.all(event).into_iter().filter(|it| it["module"] == module["module"]);
    assert_eq!(of_module("relocated").next().unwrap()["count"], of_module("relocation").count());
    assert!(
        of_module("relocation").all(|it| (number(&it["old"]) as u32).wrapping_add(delta) == number(&it["new"]) as u32)
    );
}

#[test]
fn calls_are_filtered() {
    for (name, filter, wanted) in
        [("mingw64/files.exe", "--calls=fopen", "fopen"), ("musl32/files", "--calls=open", "open")]
    {
        let trace = Trace::of(&[filter], &fixture(name));
        let calls = trace.all("call");
        assert!(
            !calls.is_empty() && calls.iter().all(|call| call["name"].as_str().unwrap().contains(wanted)),
            "{calls:?}"
        );
    }
}

#[test]
fn page_faults_give_the_file_offset() {
    let program = fixture("musl64/lifecycle");
    let bytes = std::fs::read(&program).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let (page, offset) =
        (file.entry() & !0xfff, (file.entry() - text.address() + text.file_range().unwrap().0) & !0xfff);
    let trace = Trace::of(&["--page-faults"], &program);
    let faults: Vec<_> =
        trace.all("page_fault").into_iter().filter(|it| number(&it["address"]) & !0xfff == page).collect();
    assert_eq!(faults.iter().map(|fault| number(&fault["file_offset"])).collect::<Vec<_>>(), [offset]);
}

#[test]
fn the_default_trace_is_short_and_leaves_the_output_alone() {
    for name in LIFECYCLES {
        let (plain, traced) = (premain(&["run"], &fixture(name)), premain(&["trace"], &fixture(name)));
        assert_eq!((plain.status, plain.stdout), (traced.status, traced.stdout));
        let text = String::from_utf8(traced.stderr).unwrap();
        assert!(text.lines().count() < 80 && !text.contains('\x1b'), "{text}");
        assert!(text.contains("!early_constructor at 0x"), "{text}");
    }
}

#[test]
fn a_crash_is_explained_by_run_and_by_trace() {
    for name in [
        "mingw32/null_in_constructor.exe",
        "mingw64/null_in_constructor.exe",
        "musl32/null_in_constructor",
        "musl64/null_in_constructor",
    ] {
        for command in ["run", "trace"] {
            let report = stderr(&[command], &fixture(name));
            let has = |first: &str, then: &str| {
                report.lines().any(|it| it.split_once(first).is_some_and(|it| it.1.contains(then)))
            };
            assert!(
                has("invalid read at", "0x0") && has("instruction", "mov") && has("  phase", "constructors"),
                "{report}"
            );
            assert!(has("#0 ", "!read_setting") && has("#1 ", "!load_settings"), "{report}");
        }
    }
}

#[test]
fn a_backtrace_has_lines_from_the_pdb() {
    const INVALID_INSTRUCTION: [u8; 2] = [0x0f, 0x0b];
    let source = include_str!("../guest-tests/common/lifecycle.c");
    let line_of = |text| source.lines().position(|line| line.contains(text)).unwrap() + 1;
    for folder in ["msvc32", "msvc64"] {
        let scratch = tempfile::tempdir().unwrap();
        let (program, symbols) = strip(&format!("{folder}/lifecycle.exe"), scratch.path());
        std::fs::copy(fixture(&format!("{folder}/lifecycle.pdb")), scratch.path().join("lifecycle.pdb")).unwrap();
        let original = std::fs::read(fixture(&format!("{folder}/lifecycle.exe"))).unwrap();
        let file = object::File::parse(&*original).unwrap();
        let text = file.section_by_name(".text").unwrap();
        let mut bytes = std::fs::read(&program).unwrap();
        bytes[(symbols["leaf"] - text.address() + text.file_range().unwrap().0) as usize..][..2]
            .copy_from_slice(&INVALID_INSTRUCTION);
        std::fs::write(&program, bytes).unwrap();
        let report = stderr(&["run"], &program);
        for (frame, function, text) in [("#1 ", "!branch", "return leaf("), ("#2 ", "!main", "branch(initialized)")] {
            let line = report.lines().find(|line| line.contains(frame)).unwrap_or_else(|| panic!("{report}"));
            assert!(line.contains(function) && line.ends_with(&format!("lifecycle.c:{}", line_of(text))), "{report}");
        }
    }
}

#[test]
fn the_page_keeps_markup_in_a_name_as_data() {
    let scratch = tempfile::tempdir().unwrap();
    let program = scratch.path().join("<!--<script><img src=x>");
    std::fs::copy(fixture("musl64/hello"), &program).unwrap();
    let page = stderr(&["trace", "--format", "html"], &program);
    let (_, records) = page.split_once("application/x-ndjson\">\n").unwrap();
    let (records, end) = records.split_once('<').unwrap();
    assert!(end.starts_with("/script>") && end.ends_with("</html>\n"));
    let mut records = records.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert!(records.any(|record| record["module"] == "<!--<script><img src=x>"));
}

#[test]
fn a_failed_load_library_gives_the_chain_and_every_path_tried() {
    for target in ["msvc32", "msvc64"] {
        let trace = Trace::of(&[], &fixture("../windows/loader").join(target).join("counts.exe"));
        let errors: Vec<_> = trace.all("load_failed").iter().map(|record| record["error"].to_string()).collect();
        let error = errors.iter().find(|error| error.contains("orphan.dll")).unwrap();
        for part in ["absent.dll, needed by", &format!("{target}/absent.dll: no such file"), "built-in system DLLs"] {
            assert!(error.contains(part), "{error}");
        }
    }
}
