//! A closed pipe, a full disk and a signal lose nothing that the guest had written, and leave no temporary files.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, kill_process_group, prlimit};

use crate::{Sandbox, Variant, premain, wait_until};

/// The status of a guest that has seen a write fail.
const WRITE_FAILED: i32 = 3;
/// The same number in both systems.
const ENOSPC: i32 = 28;

fn start(command: &mut Command) -> Child {
    let mut child = command.spawn().unwrap();
    let mut greeting = [0; 5];
    child.stdout.as_mut().unwrap().read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"ready");
    child
}

#[test]
fn a_closed_pipe() {
    for sandbox in Sandbox::each() {
        let mut child = start(&mut sandbox.runaway(&[], &["output"]));
        child.stdout = None;
        let output = child.wait_with_output().unwrap();
        let status = sandbox.variant.pick(128 + Signal::PIPE.as_raw(), WRITE_FAILED);
        assert_eq!((output.status.code(), &*output.stderr), (Some(status), &b""[..]), "{:?}", sandbox.variant);
        sandbox.assert_nothing_lost_or_left();
    }
}

#[test]
fn a_full_disk() {
    for sandbox in Sandbox::each() {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let status = sandbox.runaway(&[], &["output"]).stdout(full).status().unwrap();
        assert_eq!(status.code(), Some(WRITE_FAILED), "{:?}", sandbox.variant);
        assert_eq!(sandbox.kept(), format!("kept {ENOSPC} 0"), "{:?}", sandbox.variant);
        sandbox.assert_nothing_lost_or_left();
    }
}

#[test]
fn a_file_that_reaches_the_hosts_size_limit() {
    const SIZE: u64 = 100_500;
    for sandbox in Sandbox::each() {
        let mut child = start(&mut sandbox.runaway(&[], &["file", "large"]));
        let limit = Rlimit { current: Some(SIZE), maximum: Some(SIZE) };
        prlimit(Some(Pid::from_child(&child)), Resource::Fsize, limit).unwrap();
        let status = sandbox.variant.pick(128 + Signal::XFSZ.as_raw(), WRITE_FAILED);
        // Waiting closes the input, which lets the guest begin.
        assert_eq!(child.wait().unwrap().code(), Some(status), "{:?}", sandbox.variant);
        assert_eq!(std::fs::read(sandbox.root.join("work/large")).unwrap(), [b'x'; SIZE as usize]);
        sandbox.assert_nothing_lost_or_left();
    }
}

/// Standard error stays open in every descendant, so its end shows that none is left.
fn assert_ends(signal: Signal, send: fn(Pid, Signal) -> rustix::io::Result<()>, manners: &[&[&str]]) {
    for manner in manners {
        for sandbox in Sandbox::each() {
            let mut child = start(sandbox.runaway(&[], manner).process_group(0));
            let _input = child.stdin.take();
            send(Pid::from_child(&child), signal).unwrap();
            let status = child.wait_with_output().unwrap().status;
            assert_eq!(status.code(), Some(128 + signal.as_raw()), "{:?} {manner:?} {signal:?}", sandbox.variant);
            // Windows answers Ctrl+C with ExitProcess, in which the C runtime flushes its streams.
            let flushed = sandbox.variant.is_windows && signal == Signal::INT;
            let buffered = std::fs::read_to_string(sandbox.root.join("work/buffered")).unwrap();
            assert_eq!(buffered, if flushed { "buffered" } else { "" }, "{:?} {manner:?}", sandbox.variant);
            sandbox.assert_nothing_lost_or_left();
        }
    }
}

#[test]
fn control_c() {
    let manners = [&["spin"][..], &["sleep"], &["read"], &["output"], &["children", "2", "spin"]];
    assert_ends(Signal::INT, kill_process_group, &manners);
}

#[test]
fn a_windows_handler_gets_control_c_but_no_other_signal() {
    let guest = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/windows/io/mingw64/documented.exe");
    for (signal, status) in [(Signal::INT, 40), (Signal::TERM, 143)] {
        let mut child = premain().args(["run", guest, "handle", "aloud"]).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(status), "{signal:?}");
    }
}

#[test]
fn other_signals_that_end_a_program() {
    for signal in [Signal::TERM, Signal::HUP, Signal::QUIT] {
        assert_ends(signal, kill_process, &[&["children", "1", "spin"]]);
    }
}

#[test]
fn a_signal_that_was_ignored_stays_ignored() {
    for sandbox in Sandbox::each() {
        let inner = sandbox.runaway(&[], &["sleep"]);
        let mut shell = Command::new("sh");
        shell.args(["-c", "trap '' HUP; exec \"$@\"", "sh"]).arg(inner.get_program()).args(inner.get_args());
        let mut child = start(shell.current_dir(sandbox.root.join("work")).stdout(Stdio::piped()));
        [Signal::HUP, Signal::TERM].into_iter().try_for_each(|it| kill_process(Pid::from_child(&child), it)).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(128 + Signal::TERM.as_raw()), "{:?}", sandbox.variant);
    }
}

#[test]
fn control_c_ends_the_wait_for_gdb() {
    for variant in Variant::all() {
        let mut command = premain();
        command.args(["debug", "--gdb", "0"]).arg(variant.guest("runaway")).stdout(Stdio::null());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        child.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        wait_until(|| child.try_wait().unwrap().is_some());
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()), "{variant:?}");
    }
}
