//! Real gdb against `premain debug --gdb`. These need Debian's gdb and gdb-mingw-w64, so they run only with `--ignored`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::{assert_in_order, debug_command, fixture};

/// Debian's gdb-multiarch does not know Windows.
fn client_for(guest: &Path) -> &'static str {
    if guest.extension().is_some_and(|suffix| suffix == "exe") { "x86_64-w64-mingw32-gdb" } else { "gdb" }
}

/// What gdb prints, then premain's exit status.
fn gdb(guest: &str, options: &[&str], commands: &[&str]) -> String {
    let (folder, guest) = (tempfile::tempdir().unwrap(), fixture(guest));
    let mut server = debug_command(folder.path());
    server.args(["--gdb", "0"]).args(options).arg(&guest).stdout(Stdio::null()).stderr(Stdio::piped());
    let (mut server, mut announcement) = (server.spawn().unwrap(), String::new());
    let mut messages = BufReader::new(server.stderr.take().unwrap());
    messages.read_line(&mut announcement).unwrap();
    let connect = announcement.split_once("gdb: ").unwrap_or_else(|| panic!("{announcement}")).1.trim();
    let setup = ["set sysroot /", "set breakpoint pending on", connect];
    let commands = setup.iter().chain(commands).flat_map(|command| ["-ex", command]);
    let client = Command::new(client_for(&guest)).args(["-nx", "-batch"]).args(commands).arg(&guest).output();
    if client.as_ref().is_ok_and(|client| client.stdout.is_empty()) || client.is_err() {
        server.kill().unwrap();
    }
    let (status, client) = (server.wait().unwrap(), client.expect("gdb is installed"));
    format!("{}{}{status}", String::from_utf8_lossy(&client.stdout), String::from_utf8_lossy(&client.stderr))
}

const THERE_AND_BACK: [&str; 8] = [
    "continue",
    "backtrace",
    "set $start = $pc",
    "stepi 2",
    "print $pc == $start",
    "reverse-stepi 2",
    "print $pc == $start",
    "continue",
];

#[test]
#[ignore = "needs gdb"]
fn an_elf_constructor() {
    for guest in ["common/musl32/lifecycle", "common/muslpie64/lifecycle"] {
        let text = gdb(guest, &[], &[&["break late_constructor"], &THERE_AND_BACK[..]].concat());
        let parts = ["Breakpoint 1, ", "#0 ", "late_constructor", "#1 ", "libc_start_init", "$1 = 0", "$2 = 1"];
        assert_in_order(&text, &[&parts[..], &["exited with code 052", "exit status: 42"]].concat());
    }
}

#[test]
#[ignore = "needs gdb"]
fn a_constructor_in_a_rebased_dll() {
    for guest in ["debug/mingw32/host.exe", "debug/mingw64/host.exe"] {
        let text = gdb(
            guest,
            &["--force-rebase"],
            &[&["break plugin_constructor", "break main"], &THERE_AND_BACK[..], &["continue"]].concat(),
        );
        let parts = [
            "Breakpoint 1, ",
            "#0 ",
            "plugin_constructor",
            "plugin.dll",
            "#1 ",
            "__do_global_ctors",
            "$1 = 0",
            "$2 = 1",
        ];
        assert_in_order(
            &text,
            &[&parts[..], &["Breakpoint 2, ", "main", "exited with code 027", "exit status: 23"]].concat(),
        );
    }
}

#[test]
#[ignore = "needs gdb"]
fn watchpoints_registers_and_monitor_commands() {
    let commands = [
        "break first_handler",
        "continue",
        "watch *(int *)&counter",
        "reverse-continue",
        "reverse-continue",
        "delete",
        "monitor info time",
        "break destructor",
        "continue",
        "set $ymm1.v8_int32[5] = 77",
        "stepi",
        "print $ymm1.v8_int32[5]",
        "detach",
    ];
    let parts =
        ["Old value = 10", "New value = 9", "second_handler", "New value = 2", "leaf", "$1 = 77", "in the past"];
    assert_in_order(&gdb("common/musl64/lifecycle", &[], &commands), &[&parts[..], &["exit status: 42"]].concat());
}

#[test]
#[ignore = "needs gdb"]
fn threads_and_a_crash() {
    let text =
        gdb("debug/musl64/busy", &[], &["break race", "continue", "continue", "info threads", "delete", "continue"]);
    assert_in_order(&text, &["Thread 2 hit Breakpoint 1", "Thread 3 hit Breakpoint 1", "* 3 ", "exited normally"]);
    let text = gdb("common/musl64/null_in_constructor", &[], &["continue", "continue"]);
    assert_in_order(&text, &["received signal SIGSEGV", "terminated with signal SIGSEGV", "exit status: 139"]);
}
