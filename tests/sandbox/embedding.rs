//! A program that embeds guests keeps its own signals, umask and limits.

use premain::{Hooks, Limit, Process, Stop};

use crate::{Sandbox, wait_until};

/// The lines of the kernel's report that a guest could change.
fn host_state() -> Vec<String> {
    let text = ["status", "limits"].map(|name| std::fs::read_to_string(format!("/proc/thread-self/{name}")).unwrap());
    let is_state = |line: &&str| ["Umask", "SigBlk", "SigIgn", "SigCgt", "Max"].iter().any(|it| line.starts_with(it));
    text.concat().lines().filter(is_state).map(String::from).collect()
}

#[test]
fn running_guests_change_nothing_of_the_host_process() {
    let sandboxes: Vec<_> = Sandbox::each().collect();
    // The first guest installs the handlers for faults.
    sandboxes[0].program("runaway").args(["end"]).output().unwrap();
    let before = host_state();
    std::thread::scope(|scope| {
        let runs = sandboxes.iter().map(|sandbox| {
            let _ = std::fs::remove_file(sandbox.root.join("work/kept"));
            let (input, keyboard) = std::io::pipe().unwrap();
            let mut program = sandbox.program("runaway").args([sandbox.variant.pick("umask", "read")]);
            program.stdio[0] = Some(std::sync::Arc::new(input.into()));
            (scope.spawn(move || program.output().unwrap()), keyboard)
        });
        let runs: Vec<_> = runs.collect();
        wait_until(|| sandboxes.iter().all(|sandbox| sandbox.kept() == "kept"));
        assert_eq!(host_state(), before);
        for (run, mut keyboard) in runs {
            std::io::Write::write_all(&mut keyboard, &[7]).unwrap();
            assert_eq!(run.join().unwrap().stop.exit_status(), 7);
        }
    });
    assert_eq!(host_state(), before);
}

#[test]
fn linux_guests_hear_from_their_own_children_while_others_run() {
    std::thread::scope(|scope| {
        for sandbox in Sandbox::each().filter(|sandbox| !sandbox.variant.is_windows) {
            scope.spawn(move || {
                let output = sandbox.program("runaway").args(["signals"]).output().unwrap();
                assert_eq!((output.stop.exit_status(), &*output.stdout), (0, &b"ready user child"[..]));
            });
        }
    });
}

#[test]
fn a_descendants_limit_ends_only_its_own_family() {
    for sandbox in Sandbox::each() {
        let bystander = Process::start(&sandbox.program("runaway").args(["end"]), Hooks::new()).unwrap();
        let mut program = sandbox.program("runaway").args(["children", "2", "spin"]);
        program.settings.max_instructions = Some(300_000);
        let stop = program.output().unwrap().stop;
        assert!(matches!(stop, Stop::Limit(Limit::Instructions)), "{:?}: {stop}", sandbox.variant);
        assert_eq!(bystander.finish().unwrap().stop.exit_status(), 0);
    }
}
