//! The command's options, limits and exit statuses.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const HELLOS: [&str; 4] = ["mingw32/hello.exe", "mingw64/hello.exe", "musl32/hello", "musl64/hello"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/common").join(name)
}

fn premain(arguments: &[&str], program: &Path) -> Output {
    let scratch = tempfile::tempdir().unwrap();
    Command::new(env!("CARGO_BIN_EXE_premain")).args(arguments).arg(program).current_dir(&scratch).output().unwrap()
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// A copy of a Linux hello whose first instructions are `code`.
fn starting_with(code: &[u8], folder: &Path) -> PathBuf {
    use object::{Object, ObjectSegment};
    let mut bytes = std::fs::read(fixture("musl64/hello")).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let segment =
        file.segments().find(|segment| file.entry().wrapping_sub(segment.address()) < segment.size()).unwrap();
    let offset = (file.entry() - segment.address() + segment.file_range().0) as usize;
    bytes[offset..][..code.len()].copy_from_slice(code);
    let path = folder.join("changed");
    std::fs::write(&path, bytes).unwrap();
    path
}

#[test]
fn a_program_that_does_not_fit_the_memory_limit_says_so() {
    for hello in HELLOS {
        let output = premain(&["run", "--max-memory", "8K"], &fixture(hello));
        assert_eq!(output.status.code(), Some(124), "{hello}: {}", stderr(&output));
        assert!(stderr(&output).contains("memory limit"), "{hello}: {}", stderr(&output));
    }
}

#[test]
fn both_engines_count_the_same_instructions() {
    for hello in HELLOS {
        let [translated, interpreted] = ["translate", "interpret"].map(|engine| {
            let stats = stderr(&premain(&["run", "--deterministic", "--stats", "--engine", engine], &fixture(hello)));
            let line = stats.lines().find_map(|line| line.strip_prefix("instructions")).expect(&stats);
            line.trim().parse::<u64>().unwrap()
        });
        assert!(translated > 100);
        assert_eq!(translated, interpreted, "{hello}");
    }
}

#[test]
fn statuses_tell_the_causes_apart() {
    let scratch = tempfile::tempdir().unwrap();
    let text = scratch.path().join("notes.exe");
    std::fs::write(&text, "not a program").unwrap();
    let null_read = starting_with(&[0x31, 0xc0, 0x8b, 0x00], scratch.path());
    for (arguments, program, status, message) in [
        (&["run", "--engine", "warp"][..], &text, 125, "warp"),
        (&["run"], &text, 126, "notes.exe"),
        (&["run"], &scratch.path().join("absent.exe"), 127, "absent.exe"),
        (&["run"], &null_read, 139, "0x0"),
    ] {
        let output = premain(arguments, program);
        assert_eq!(output.status.code(), Some(status), "{}", stderr(&output));
        assert!(stderr(&output).contains(message) && output.stdout.is_empty(), "{}", stderr(&output));
    }
}

#[test]
fn completions_name_the_options() {
    let script = premain(&["completions"], Path::new("bash")).stdout;
    assert!(String::from_utf8_lossy(&script).contains("--force-rebase"));
}
