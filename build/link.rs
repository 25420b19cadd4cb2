//! Links the command for a quick start, when it is built in the usual way for this machine.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

pub fn configure(folder: &Path) -> io::Result<()> {
    let native = env::var("TARGET") == env::var("HOST") && env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|it| it == "gnu");
    // Other flags may bring a sanitizer or another linker.
    let plain = env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|it| it.is_empty()) && env::var("RUSTC_LINKER").is_err();
    if !native || !plain {
        return Ok(());
    }
    let mut wishes = vec![static_linking(folder)?];
    if env::var("PROFILE").is_ok_and(|it| it == "release") {
        wishes.push(function_order(folder)?);
        // Relocations as bitmaps take a fiftieth of the pages.
        wishes.push(vec!["-Wl,-z,pack-relative-relocs".into()]);
        // The C library's functions have no sections of their own for a script to name.
        let list =
            Path::new(&env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it")).join("build/start_up_functions.txt");
        let by_symbol = format!("--symbol-ordering-file={}", list.display());
        wishes.push(["-Xlinker", &by_symbol, "-Wl,--no-warn-symbol-ordering"].map(String::from).into());
    }
    let mut granted = Vec::new();
    for wish in wishes {
        if makes_a_working_program(folder, granted.iter().chain(&wish))? {
            granted.extend(wish);
        }
    }
    granted.iter().for_each(|argument| println!("cargo::rustc-link-arg-bins={argument}"));
    Ok(())
}

/// Linkers and C libraries differ in what they can do.
fn makes_a_working_program<'a>(folder: &Path, arguments: impl Iterator<Item = &'a String>) -> io::Result<bool> {
    fs::write(folder.join("trial.rs"), "fn main() { println!() }")?;
    let succeeds = |command: &mut Command| command.current_dir(folder).output().is_ok_and(|it| it.status.success());
    let mut rustc = Command::new(env::var_os("RUSTC").expect("Cargo sets it"));
    Ok(succeeds(rustc.arg("trial.rs").args(arguments.map(|argument| format!("-Clink-arg={argument}"))))
        && succeeds(&mut Command::new(folder.join("trial"))))
}

/// Puts the functions that every start needs together, and then each module's, so that a run maps few pages.
fn function_order(folder: &Path) -> io::Result<Vec<String>> {
    /// What `run` does not need, then what only a Windows guest does, then the rest.
    #[rustfmt::skip]
    const MODULES: [&str; 16] = [
        "premain5debug", "premain5trace", "premain7inspect", "premain7symbols", "ratatui", "crossterm", "gdbstub",
        "demangle", "gimli", "addr2line", "pdb2", "serde", "clap_complete", "iced_x86*formatter", "premain*windows", "",
    ];
    let exact =
        include_str!("start_up_functions.txt").lines().filter(|name| name.starts_with("_ZN") || name.starts_with("_R"));
    // Another compiler gives other hashes. Without one, a name stands for every instance of a generic function.
    let loose = exact.clone().filter_map(|name| Some(name.rsplit_once("17h")?.0));
    let sections = (exact.chain(loose).map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)\n")))
        .chain(MODULES.map(|name| format!("*(SORT_BY_NAME(.text._*{name}*))\n")));
    let script = folder.join("order.ld");
    let sections: String = sections.collect();
    fs::write(&script, format!("SECTIONS {{ .text.sorted : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
    Ok(vec![format!("-T{}", script.display())])
}

/// Cargo has no stable way to ask for `crt-static` in one binary: as a flag for the whole build it breaks procedural
/// macros. So the names that rustc links against are given linker scripts that lead to the archives.
fn static_linking(folder: &Path) -> io::Result<Vec<String>> {
    let libraries = folder.join("static");
    fs::create_dir_all(&libraries)?;
    for library in ["libc.so", "libm.so", "libgcc_s.so"] {
        fs::write(libraries.join(library), "GROUP(libm.a libc.a libgcc_eh.a libgcc.a)\n")?;
    }
    Ok(vec![format!("-L{}", libraries.display()), "-static-pie".into(), "-Wl,--no-dynamic-linker".into()])
}
