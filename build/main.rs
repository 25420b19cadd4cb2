//! Generates the translator's table of instruction forms, and chooses how the command is linked.

mod allow_list;
mod describe;
#[expect(dead_code, reason = "shared with the crate")]
#[path = "../src/cpu/translator/form.rs"]
mod form;
mod link;
#[expect(dead_code, reason = "shared with the crate")]
#[path = "../src/cpu/model.rs"]
mod model;
mod sample;
mod table;

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    // It depends only on its own source, which Cargo watches anyway.
    println!("cargo::rerun-if-changed=build");
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets it"));
    std::fs::write(folder.join("forms.rs"), table::source())?;
    link::configure(&folder)
}
