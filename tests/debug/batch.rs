//! The commands, through `premain debug --batch`.

use crate::{assert_in_order, debug_command, fixture};

const LIFECYCLE: [&str; 6] = [
    "common/mingw32/lifecycle.exe",
    "common/mingw64/lifecycle.exe",
    "common/msvc32/lifecycle.exe",
    "common/msvc64/lifecycle.exe",
    "common/musl32/lifecycle",
    "common/muslpie64/lifecycle",
];

/// Standard output, then standard error, then the exit status.
fn batch(guest: &str, commands: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let commands = commands.iter().flat_map(|command| ["-x", command]);
    let done = debug_command(folder.path()).arg("--batch").args(commands).arg(fixture(guest)).output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).replace('\r', "");
    format!("{}{}status {}", text(&done.stdout), text(&done.stderr), done.status.code().unwrap())
}

fn printed(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| Some(line.strip_prefix('$')?.split_once(" = ")?.1)).collect()
}

#[test]
fn it_starts_before_the_loader_and_walks_through_its_steps() {
    let commands = ["info mappings", "break load hello", "continue", "info modules", "until entry", "info steps"];
    let text = batch("common/msvc64/hello.exe", &commands);
    assert_in_order(&text, &["None.", "Breakpoint 1, the loading of hello", "0x140000000", "hello.exe", "status 0"]);
    assert!(!text.contains("Hello"));
}

#[test]
fn a_pending_breakpoint_stops_in_a_constructor() {
    for guest in LIFECYCLE {
        let text = batch(guest, &["break late_constructor", "continue", "backtrace", "print/d counter", "continue"]);
        let parts = ["pending", "early constructor", "main 18", "status 42"];
        assert_in_order(&text, &parts);
        assert_in_order(&text, &["Breakpoint 1, late_constructor", "#0 ", "!late_constructor", "#1 ", "$1 = 1\n"]);
    }
}

#[test]
fn until_goes_to_a_phase_in_either_direction() {
    for guest in LIFECYCLE {
        let text =
            batch(guest, &["until main", "p $pc", "p main", "c", "until main", "p $pc", "stepi 3", "rsi 3", "p $pc"]);
        let values = printed(&text);
        assert_eq!(values, [values[1]; 4], "{text}");
        assert_eq!(text.matches("main 18").count(), 1, "{text}");
    }
}

#[test]
fn a_watchpoint_finds_the_last_write_to_a_global() {
    for guest in LIFECYCLE {
        let text =
            batch(guest, &["until exit-handlers", "watch counter", "reverse-continue", "p/d counter", "rc", "c"]);
        let back = ["Old value = 0x2", "New value = 0x9", "!leaf", "$1 = 2", "Old value = 0x1", "!late_constructor"];
        assert_in_order(&text, &[&back[..], &["New value = 0x2"]].concat());
    }
}

#[test]
fn the_loader_is_found_to_have_written_an_import_slot() {
    for guest in ["common/mingw32/same_base.exe", "common/msvc64/same_base.exe"] {
        let text = batch(guest, &["until main", "watch __imp_red_name", "reverse-continue", "info time"]);
        assert_in_order(&text, &["Old value", "red_name", "phase load", "in the past"]);
    }
}

#[test]
fn stepping_goes_over_and_out_of_calls() {
    for guest in LIFECYCLE {
        let text = batch(guest, &["break leaf", "continue", "finish", "p/d $eax", "p/d $rax", "nexti 2", "bt"]);
        assert_in_order(&text, &["!leaf>", "!branch+", "$1 = 9"]);
    }
}

#[test]
fn source_lines_come_from_a_pdb() {
    let text = batch("common/msvc64/lifecycle.exe", &["break lifecycle.c:31", "continue", "next", "step", "bt"]);
    assert_in_order(&text, &["lifecycle.c:31", "lifecycle.c:32", "lifecycle.c:27", "#0 ", "!branch", "#1 ", "!main"]);
}

#[test]
fn it_stops_inside_a_callback_and_at_an_api() {
    for guest in ["debug/mingw32/busy.exe", "debug/mingw64/busy.exe"] {
        let commands =
            ["b compare", "c", "c", "bt", "finish", "rc", "p/d comparisons", "d", "b msvcrt!fopen", "c", "bt"];
        let parts = ["!compare", "msvcrt.dll!qsort", "!main", "$1 = 1\n", "msvcrt.dll!fopen", "!through_a_file"];
        assert_in_order(&batch(guest, &commands), &parts);
    }
}

#[test]
fn it_stops_at_a_system_call_before_its_effect() {
    for guest in ["common/musl32/hello", "common/musl64/hello"] {
        let text = batch(guest, &["break syscall writev", "continue", "print 1", "delete", "continue"]);
        assert_in_order(&text, &["Breakpoint 1, system call writev", "$1", "Hello, world!", "status 0"]);
    }
}

#[test]
fn a_crash_can_be_examined_and_left_backwards() {
    for guest in ["common/mingw64/null_in_constructor.exe", "common/musl32/null_in_constructor"] {
        let text = batch(guest, &["continue", "print $pc", "until entry", "info time"]);
        assert_in_order(&text, &["invalid read at 0x0", "$1 = 0x", "phase entry", "in the past", "status 139"]);
    }
}

#[test]
fn a_change_to_the_present_becomes_part_of_the_past() {
    let commands =
        ["until main", "set *(int *)&initialized = 10", "c", "b leaf", "rc", "x/dw &initialized", "set $pc = 0"];
    let text = batch("common/musl64/lifecycle", &commands);
    assert_in_order(&text, &["main 24", "!initialized>:  10", "the past cannot be changed"]);
}

#[test]
fn the_system_s_structures_are_decoded() {
    let text = batch("common/mingw32/hello.exe", &["until main", "info teb", "info peb", "info tls", "translate $pc"]);
    let parts =
        ["TEB at", "stack_base", "image_base", "0x400000", "index 0", "page directory", "page table", "file offset"];
    assert_in_order(&text, &parts);
    let text =
        batch("common/musl64/hello", &["until main", "info auxv", "info threads", "translate $sp", "info registers"]);
    assert_in_order(&text, &["AT_PAGESZ", "0x1000", "* ", "PML4", "no file", "rax", "rip", "eflags"]);
}

#[test]
fn mistakes_are_explained_and_fail_the_script() {
    let commands =
        ["fly", "print $pc", "until nowhere", "x/z 0", "x 0", "print ((1)", "stepi -1", "delete 4", "print 2+3*4"];
    let text = batch("common/musl64/hello", &commands);
    assert_eq!(text.matches("premain: ").count(), commands.len() - 1, "{text}");
    assert_in_order(&text, &["$1 = 0xe", "status 125"]);
}
