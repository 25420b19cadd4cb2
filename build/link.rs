//! Links the command statically where the C library allows it, which is a fifth of a small program's start-up.
//!
//! Cargo has no stable way to ask for `crt-static` in one binary: as a flag for the whole build it breaks procedural
//! macros. So the names that rustc links against are given linker scripts that lead to the archives.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// The path of one of the C compiler's files, if it has it.
fn compiler_file(name: &str) -> Option<String> {
    let output = Command::new("cc").arg(format!("-print-file-name={name}")).output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned()).filter(|path| Path::new(path).is_absolute())
}

pub fn link_statically(folder: &Path) -> io::Result<()> {
    let native = env::var("TARGET") == env::var("HOST") && env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|it| it == "gnu");
    // Other flags may bring a sanitizer or another way of linking.
    let plain = env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|it| it.is_empty()) && env::var("RUSTC_LINKER").is_err();
    let files = ["libc.a", "libm.a", "libgcc_eh.a", "libgcc.a", "rcrt1.o"].map(compiler_file);
    let (true, [Some(c), Some(m), Some(unwinder), Some(gcc), Some(_)]) = (native && plain, files) else {
        return Ok(());
    };
    for library in ["libc.so", "libm.so", "libgcc_s.so"] {
        fs::write(folder.join(library), format!("GROUP({m:?} {c:?} {unwinder:?} {gcc:?})\n"))?;
    }
    for argument in [&format!("-L{}", folder.display()), "-static-pie", "-Wl,--no-dynamic-linker"] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}
