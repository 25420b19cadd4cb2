//! Runs every prebuilt guest under `fixtures/` in both engines, and compares its output and exit
//! status with what Wine or the kernel gave. `guest-tests/build.py` writes the manifests.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output, Stdio};

use libtest_mimic::{Arguments, Failed, Trial};
use serde::Deserialize;

const ENGINES: &[&str] = if cfg!(target_arch = "x86_64") { &["translate", "interpret"] } else { &["interpret"] };
const TIMEOUT_SECONDS: &str = "60";

/// One build of one guest.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    program: String,
    /// Too big to commit: present only after `guest-tests/build.py --large`.
    large: bool,
    companions: Vec<String>,
    args: Vec<String>,
    options: Vec<String>,
    stdin: String,
    /// The file, beside the manifest, that holds the expected output.
    stdout: String,
    /// Texts that stderr must contain.
    stderr: Vec<String>,
    status: i32,
}

impl Case {
    /// Runs the guest in a scratch folder that holds only its own files.
    fn run(&self, binaries: &Path, engine: &str) -> Result<Output, Failed> {
        let scratch = tempfile::tempdir()?;
        for name in self.companions.iter().chain([&self.program]) {
            let copy = scratch.path().join(name);
            fs::create_dir_all(copy.parent().unwrap_or(scratch.path()))?;
            fs::copy(binaries.join(name), copy).map_err(|error| format!("{name}: {error}"))?;
        }
        let mut child = Command::new(env!("CARGO_BIN_EXE_premain"))
            .args(["run", "--engine", engine, "--timeout", TIMEOUT_SECONDS])
            .args(&self.options)
            .arg(format!("./{}", self.program))
            .args(&self.args)
            .current_dir(scratch.path())
            .envs([("TZ", "UTC"), ("LC_ALL", "C.UTF-8")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A guest that ends without reading shows up in the comparison, with a better message.
            stdin.write_all(self.stdin.as_bytes()).ok();
        }
        Ok(child.wait_with_output()?)
    }

    fn check(&self, output: &Output, expected: &[u8]) -> Result<(), Failed> {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let mut problems = differing_lines(expected, &output.stdout);
        if output.status.code() != Some(self.status) {
            problems.push(format!("{}, expected {}", output.status, self.status));
        }
        let absent = self.stderr.iter().filter(|text| !stderr.contains(*text));
        problems.extend(absent.map(|text| format!("stderr lacks {text:?}")));
        if problems.is_empty() {
            return Ok(());
        }
        Err(format!("{}\nstderr: {stderr}", problems.join("\n")).into())
    }
}

/// Describes the first few lines that are not the same, byte for byte.
fn differing_lines(expected: &[u8], actual: &[u8]) -> Vec<String> {
    const SHOWN: usize = 8;
    let lines = |bytes: &[u8]| -> Vec<String> {
        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
        lines.map(|line| line.escape_ascii().to_string()).collect()
    };
    let (expected, actual) = (lines(expected), lines(actual));
    let show = |line: Option<&String>| line.cloned().unwrap_or_else(|| "(nothing)".into());
    (0..expected.len().max(actual.len()).min(actual.len() + 1))
        .filter(|&index| expected.get(index) != actual.get(index))
        .take(SHOWN)
        .map(|index| {
            let (expected, actual) = (show(expected.get(index)), show(actual.get(index)));
            format!("line {}:\n  expected {expected}\n  actual   {actual}", index + 1)
        })
        .collect()
}

fn find_manifests(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).expect("fixtures/ is readable") {
        let path = entry.expect("fixtures/ is readable").path();
        if path.is_dir() {
            find_manifests(&path, found);
        } else if path.extension().is_some_and(|suffix| suffix == "json") {
            found.push(path);
        }
    }
}

/// The trials of one manifest, named `folder/guest/target/engine`.
fn trials(root: &Path, manifest: &Path) -> Vec<Trial> {
    let text = fs::read_to_string(manifest).expect("the manifest is readable");
    let cases: BTreeMap<String, Case> =
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", manifest.display()));
    let guest = manifest.strip_prefix(root).expect("found under the root").with_extension("");
    let mut trials = Vec::new();
    for (target, case) in cases {
        let tree = if case.large { root.join("large") } else { root.to_owned() };
        let binaries = tree.join(&guest).with_file_name(&target);
        let unbuilt = case.large && !binaries.join(&case.program).exists();
        for engine in ENGINES {
            let name = format!("{}/{target}/{engine}", guest.display());
            let expected = manifest.with_file_name(&case.stdout);
            let (case, binaries) = (case.clone(), binaries.clone());
            let test = move || case.check(&case.run(&binaries, engine)?, &fs::read(expected)?);
            trials.push(Trial::test(name, test).with_ignored_flag(unbuilt));
        }
    }
    trials
}

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let mut manifests = Vec::new();
    find_manifests(&root, &mut manifests);
    manifests.sort();
    let trials = manifests.iter().flat_map(|manifest| trials(&root, manifest)).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
