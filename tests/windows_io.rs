//! What a Windows guest's file and console functions do to the host: its files, and its terminal.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, OptionalActions, Winsize};

const TARGETS: [&str; 2] = ["mingw32", "mingw64"];

fn premain(options: &[&str], target: &str, guest: &str) -> Command {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/windows/io").join(target).join(guest);
    let mut command = Command::new(env!("CARGO_BIN_EXE_premain"));
    command.args(["run", "--timeout", "60"]).args(options).arg(program);
    command
}

/// A current folder, a read-only mount, and a file that is not shared, side by side.
struct Sandbox {
    _folder: tempfile::TempDir,
    root: PathBuf,
}

impl Sandbox {
    const FILES: [&str; 3] = ["secret.txt", "read only/文件.txt", "work/文件 名.txt"];

    fn new() -> Self {
        // Under /tmp, the guest's private temporary folder would hide the secret whether or not the rest worked.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in Self::FILES {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), name).unwrap();
        }
        symlink("..", root.join("work/up")).unwrap();
        symlink(&root, root.join("work/absolute")).unwrap();
        Self { _folder: folder, root }
    }

    /// One line for each path, with a letter for each thing that the guest could do. `~` is the sandbox's root.
    fn probe(&self, target: &str, paths: &[&str]) -> Vec<String> {
        let root = self.root.to_str().unwrap().replace('/', "\\");
        let output = premain(&["--mount", "../read only:ro"], target, "probe.exe")
            .args(paths.iter().map(|path| path.replace('~', &root)))
            .current_dir(self.root.join("work"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
    }

    fn state(&self, name: &str) -> impl PartialEq + std::fmt::Debug + use<> {
        let (path, metadata) = (self.root.join(name), fs::metadata(self.root.join(name)).unwrap());
        (fs::read(path).unwrap(), metadata.modified().unwrap(), metadata.permissions())
    }
}

#[test]
fn no_spelling_reaches_a_file_that_is_not_shared() {
    let spellings = [
        r"..\secret.txt",
        r"../SECRET.TXT. ",
        r"Z:..\secret.txt",
        r"~\secret.txt",
        r"Z:~\work\..\secret.txt",
        r"\\?\Z:~\secret.txt",
        r"\\?\Z:~\work\..\secret.txt",
        r"\\?\Z:~\work\../secret.txt",
        r"\??\Z:~\secret.txt",
        r"\\.\Z:~\secret.txt",
        r"\\.\pipe\..\Z:~\secret.txt",
        r"\\?\Volume{00000000-0000-0000-0000-000000000002}~\secret.txt",
        r"C:\..~\secret.txt",
        r"up\secret.txt",
        r"absolute\secret.txt",
        r"..\new.txt",
    ];
    for target in TARGETS {
        let sandbox = Sandbox::new();
        let before = sandbox.state("secret.txt");
        assert_eq!(sandbox.probe(target, &spellings), vec!["----------"; spellings.len()]);
        assert_eq!(sandbox.state("secret.txt"), before);
        assert!(!sandbox.root.join("new.txt").exists());
    }
}

#[test]
fn a_read_only_mount_can_only_be_read() {
    let spellings =
        [r"..\read only\文件.txt", r"\\?\Z:~\READ ONLY\文件.TXT", r"up\read only\文件.txt", r"..\read only\new"];
    for target in TARGETS {
        let sandbox = Sandbox::new();
        let before = sandbox.state("read only/文件.txt");
        assert_eq!(sandbox.probe(target, &spellings), ["frc-------", "frc-------", "frc-------", "----------"]);
        assert_eq!(sandbox.state("read only/文件.txt"), before);
    }
}

#[test]
fn the_current_folder_allows_everything() {
    for target in TARGETS {
        let sandbox = Sandbox::new();
        assert_eq!(sandbox.probe(target, &["文件 名.TXT"]), ["frcwtahsmd"]);
        assert_eq!(fs::read_to_string(sandbox.root.join("work/copy")).unwrap(), "work/文件 名.txt");
        assert!(!sandbox.root.join("work/文件 名.txt").exists());
    }
}

#[test]
fn a_terminal_is_a_console_and_is_left_as_it_was() {
    for target in TARGETS {
        let mut master =
            File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        pty::unlockpt(&master).unwrap();
        let terminal =
            pty::ioctl_tiocgptpeer(&master, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        termios::tcsetwinsize(&master, Winsize { ws_row: 30, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let mut settings = termios::tcgetattr(&terminal).unwrap();
        settings.local_modes.remove(LocalModes::ECHO);
        termios::tcsetattr(&terminal, OptionalActions::Now, &settings).unwrap();
        master.write_all("été\né\n".as_bytes()).unwrap();

        let stream = || terminal.try_clone().unwrap();
        assert!(premain(&[], target, "console.exe").stdin(stream()).stdout(stream()).status().unwrap().success());
        assert_eq!(termios::tcgetattr(&terminal).unwrap().local_modes, settings.local_modes);

        drop(terminal);
        let mut shown = Vec::new();
        master.read_to_end(&mut shown).expect_err("a terminal that no one holds reads as an error");
        let shown = String::from_utf8(shown).unwrap();
        let succeeded = "succeeded: mode wide oem split info largest colour cursor fill place cells size clear move \
                         line bytes raw inject count peek read device processes\r";
        for expected in ["中😀café 文\r", "\x1b[0;31m\x1b[0m", "\x1b[1A\x1b[3G==", "\x1b[0mo\x1b[0;32mk", succeeded]
        {
            assert!(shown.contains(expected), "{expected:?} is not in {shown:?}");
        }
    }
}

#[test]
fn the_hosts_interrupt_is_a_control_event() {
    for (role, signal, status) in
        [("handle", Signal::INT, 40), ("default", Signal::INT, 130), ("handle", Signal::TERM, 143)]
    {
        let mut guest =
            premain(&[], "mingw64", "documented.exe").args([role, "aloud"]).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(guest.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&guest), signal).unwrap();
        assert_eq!(guest.wait().unwrap().code(), Some(status), "{role}, {signal:?}");
    }
}
