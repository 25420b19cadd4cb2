//! The debugger: its core, and each of its front ends.

mod batch;
mod gdb;
mod screens;
mod time_travel;

use std::path::{Path, PathBuf};
use std::process::Command;

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(path)
}

/// `premain debug`, in a folder that the guest may write to.
fn debug_command(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_premain"));
    command.current_dir(folder).args(["debug", "--timeout", "120"]);
    command
}

/// Checks that the text has these parts, in this order.
#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, after)) => after,
        None => panic!("{part:?} is missing or out of order in:\n{text}"),
    });
}
