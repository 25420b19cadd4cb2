//! Links the command for a quick start, when it is built in the usual way for this machine.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// The path of one of the C compiler's files, if it has it.
fn compiler_file(name: &str) -> Option<String> {
    let output = Command::new("cc").arg(format!("-print-file-name={name}")).output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned()).filter(|path| Path::new(path).is_absolute())
}

pub fn configure(folder: &Path) -> io::Result<()> {
    let native = env::var("TARGET") == env::var("HOST") && env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|it| it == "gnu");
    // Other flags may bring a sanitizer or another linker.
    let plain = env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|it| it.is_empty()) && env::var("RUSTC_LINKER").is_err();
    if native && plain {
        sort_functions(folder)?;
        link_statically(folder)?;
    }
    Ok(())
}

fn link_argument(argument: &str) {
    println!("cargo::rustc-link-arg-bins={argument}");
}

/// Puts each module's functions together, so that a run maps few pages of the parts that it does not use.
fn sort_functions(folder: &Path) -> io::Result<()> {
    let script = folder.join("order.ld");
    /// What `run` does not need, then what only a Windows guest does, then the rest.
    #[rustfmt::skip]
    const ORDER: [&str; 16] = [
        "premain5debug", "premain5trace", "premain7inspect", "premain7symbols", "ratatui", "crossterm", "gdbstub",
        "demangle", "gimli", "addr2line", "pdb2", "serde", "clap_complete", "iced_x86*formatter", "premain*windows", "",
    ];
    let sections = ORDER.map(|name| format!("*(SORT_BY_NAME(.text._*{name}*))")).join(" ");
    fs::write(&script, format!("SECTIONS {{ .text.sorted : {{ {sections} }} }} INSERT BEFORE .text;\n"))?;
    link_argument(&format!("-T{}", script.display()));
    Ok(())
}

/// Cargo has no stable way to ask for `crt-static` in one binary: as a flag for the whole build it breaks procedural
/// macros. So the names that rustc links against are given linker scripts that lead to the archives, if there are any.
fn link_statically(folder: &Path) -> io::Result<()> {
    let files = ["libc.a", "libm.a", "libgcc_eh.a", "libgcc.a", "rcrt1.o"].map(compiler_file);
    let [Some(c), Some(m), Some(unwinder), Some(gcc), Some(_)] = files else { return Ok(()) };
    for library in ["libc.so", "libm.so", "libgcc_s.so"] {
        fs::write(folder.join(library), format!("GROUP({m:?} {c:?} {unwinder:?} {gcc:?})\n"))?;
    }
    [&format!("-L{}", folder.display()), "-static-pie", "-Wl,--no-dynamic-linker"].into_iter().for_each(link_argument);
    Ok(())
}
