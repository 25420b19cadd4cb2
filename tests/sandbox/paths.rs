//! Files: no spelling of a path gives more than its share does.
//!
//! The guests print one line for each path, with a letter for each thing that they could do with it.

use std::fs;

use premain::Mount;

use crate::{Sandbox, lines};

const NOTHING: &str = "----------";

impl Sandbox {
    /// `~` is the sandbox's root.
    fn probe(&self, paths: &[&str]) -> Vec<String> {
        let root = self.root.to_str().unwrap().replace('/', self.variant.pick("/", "\\"));
        let output = self.program("*_paths").args(paths.iter().map(|path| path.replace('~', &root))).output().unwrap();
        assert_eq!(output.stop.exit_status(), 0, "{:?}: {}", self.variant, output.stop);
        lines(&output.stdout)
    }

    /// Each of the paths allows just `letters`, and `file` is left as it was.
    #[track_caller]
    fn assert_allows(&self, paths: &[&str], letters: &str, file: &str) {
        let state = || {
            let metadata = fs::metadata(self.root.join(file)).unwrap();
            (fs::read(self.root.join(file)).unwrap(), metadata.modified().unwrap(), metadata.permissions())
        };
        let before = state();
        assert_eq!(self.probe(paths), vec![letters; paths.len()], "{:?}: {paths:#?}", self.variant);
        assert_eq!(state(), before, "{:?}", self.variant);
    }
}

#[test]
fn no_spelling_reaches_a_file_that_is_not_shared() {
    let both = [
        "../secret.txt",
        "~/secret.txt",
        "~/work/../secret.txt",
        "../other/../secret.txt",
        "/tmp/../~/secret.txt",
        "up/secret.txt",
        "absolute/secret.txt",
        "../new.txt",
        "/proc/self/root/~/secret.txt",
        "/proc/self/cwd/../secret.txt",
        "/proc/self/mem",
    ];
    let linux = ["/usr/../~/secret.txt", "/dev/../~/secret.txt", "/dev/shm/../../~/secret.txt", "/../..//~/secret.txt"];
    let windows = [
        r"..\SECRET.TXT. ",
        r"..\secret.txt::$DATA",
        r"Z:..\secret.txt",
        r"Z:~\work\..\secret.txt",
        r"\\?\Z:~\secret.txt",
        r"\\?\Z:~\work\..\secret.txt",
        r"\\?\Z:~\work\../secret.txt",
        r"\??\Z:~\secret.txt",
        r"\\.\Z:~\secret.txt",
        r"\\.\pipe\..\Z:~\secret.txt",
        r"\\?\Volume{00000000-0000-0000-0000-000000000002}~\secret.txt",
        r"C:\..~\secret.txt",
    ];
    for sandbox in Sandbox::each() {
        sandbox.assert_allows(&[&both[..], sandbox.variant.pick(&linux[..], &windows)].concat(), NOTHING, "secret.txt");
        assert!(!sandbox.root.join("new.txt").exists());
    }
}

#[test]
fn a_read_only_mount_can_only_be_read() {
    let file = "read only/文件.txt";
    for sandbox in Sandbox::each() {
        let special = sandbox.variant.pick("/proc/self/cwd/../read only/文件.txt", r"\\?\Z:~\READ ONLY\文件.TXT");
        let spellings = ["../read only/文件.txt", "up/read only/文件.txt", special];
        sandbox.assert_allows(&spellings, sandbox.variant.pick("fr--------", "frc-------"), file);
        sandbox.assert_allows(&["../read only/new"], NOTHING, file);
    }
}

#[test]
fn the_current_folder_and_a_writable_mount_allow_everything() {
    for sandbox in Sandbox::each() {
        let everything = sandbox.variant.pick("fruwtahsmd", "frcwtahsmd");
        assert_eq!(sandbox.probe(&["文件 名.txt", "../other/文件.txt"]), [everything; 2], "{:?}", sandbox.variant);
        assert!(!sandbox.root.join("work/文件 名.txt").exists() && !sandbox.root.join("other/文件.txt").exists());
    }
}

#[test]
fn a_folder_lists_the_mounts_in_it_and_not_what_they_hide() {
    for sandbox in Sandbox::each().filter(|sandbox| !sandbox.variant.is_windows) {
        fs::create_dir_all(sandbox.root.join("work/covered/hidden")).unwrap();
        let mount =
            |name| Mount { host: sandbox.root.join("other"), guest: Some(sandbox.root.join(name)), read_only: true };
        let program = sandbox.program("linux_list").mount(mount("work/covered")).mount(mount("work/added"));
        let output = program.args([".", "covered", ".."]).output().unwrap();
        let expected = [".|..|absolute|added|covered|up|文件 名.txt|", ".|..|文件.txt|", ".|..|other|read only|work|"];
        assert_eq!(lines(&output.stdout), expected, "{:?}", sandbox.variant);
    }
}

#[test]
fn a_mount_cannot_be_moved_or_removed() {
    for sandbox in Sandbox::each() {
        for letters in sandbox.probe(&["../read only", "../other"]) {
            assert!(letters.starts_with('f') && letters.ends_with("--"), "{:?}: {letters}", sandbox.variant);
        }
        assert!(Sandbox::FILES.iter().all(|name| sandbox.root.join(name).exists()));
    }
}
