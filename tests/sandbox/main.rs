//! What a guest can reach, what stops it, and what it leaves behind. The guests are in `guest-tests/sandbox/`.
//!
//! Most cases run through the library, where no Landlock rule could hide a hole in the emulator's own checks.

mod disturbances;
mod embedding;
mod limits;
mod paths;
mod reach;

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use premain::{EngineKind, Mount, Program};

/// Far longer than any case takes, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// One of the ways in which every case is run.
#[derive(Clone, Copy, Debug)]
struct Variant {
    is_windows: bool,
    bits: u32,
    engine: EngineKind,
}

impl Variant {
    fn all() -> impl Iterator<Item = Self> {
        let systems = [(false, 32), (false, 64), (true, 32), (true, 64)].into_iter();
        systems.flat_map(|(is_windows, bits)| {
            [EngineKind::Translate, EngineKind::Interpret].map(|engine| Self { is_windows, bits, engine })
        })
    }

    fn pick<T>(self, linux: T, windows: T) -> T {
        if self.is_windows { windows } else { linux }
    }

    /// In the name, `*` stands for the system.
    fn guest(self, name: &str) -> PathBuf {
        let (name, bits) = (name.replace('*', self.pick("linux", "windows")), self.bits);
        let file = self.pick(format!("musl{bits}/{name}"), format!("mingw{bits}/{name}.exe"));
        Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/sandbox").join(file)
    }
}

/// A current folder, a writable and a read-only mount, and a file that is not shared, side by side.
struct Sandbox {
    variant: Variant,
    root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Sandbox {
    const FILES: [&str; 4] = ["secret.txt", "read only/文件.txt", "other/文件.txt", "work/文件 名.txt"];

    fn each() -> impl Iterator<Item = Self> {
        Variant::all().map(Self::new)
    }

    fn new(variant: Variant) -> Self {
        // Under /tmp, the guest's private temporary folder would hide the secret whether or not the rest worked.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in Self::FILES {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), name).unwrap();
        }
        fs::create_dir(root.join("temporary")).unwrap();
        symlink("..", root.join("work/up")).unwrap();
        symlink(&root, root.join("work/absolute")).unwrap();
        Self { variant, root, _folder: folder }
    }

    fn program(&self, guest: &str) -> Program {
        let mount = |name, read_only| Mount { host: self.root.join(name), guest: None, read_only };
        let mut program = Program::new(self.variant.guest(guest)).current_folder(self.root.join("work"));
        program.settings.engine = self.variant.engine;
        program.settings.timeout = Some(PATIENCE);
        program.mount(mount("read only", true)).mount(mount("other", false))
    }

    /// `premain run` of the runaway guest, with its output in pipes and its input never ready.
    fn runaway(&self, options: &[&str], manner: &[&str]) -> Command {
        let engine = format!("{:?}", self.variant.engine).to_lowercase();
        let mut command = premain();
        command.args(["run", "--engine", &engine]).args(options).arg(self.variant.guest("runaway")).args(manner);
        command.current_dir(self.root.join("work")).env("TMPDIR", self.root.join("temporary"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// What the runaway guest wrote to its file.
    fn kept(&self) -> String {
        fs::read_to_string(self.root.join("work/kept")).unwrap_or_default()
    }

    #[track_caller]
    fn assert_nothing_lost_or_left(&self) {
        assert!(self.kept().starts_with("kept"), "{:?}: the guest's file has {:?}", self.variant, self.kept());
        let left: Vec<_> = fs::read_dir(self.root.join("temporary")).unwrap().collect();
        assert!(left.is_empty(), "{:?} left {left:?}", self.variant);
    }
}

/// The command, which would otherwise inherit the signals that `nohup` or a shell's `&` made the tests ignore.
#[allow(unsafe_code, reason = "the standard library has no other way to reset a signal")]
fn premain() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_premain"));
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                libc::signal(signal, libc::SIG_DFL);
            }
            Ok(())
        });
    }
    command
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn lines(output: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(output).lines().map(String::from).collect()
}
