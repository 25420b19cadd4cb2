//! The past must be exactly what the present was.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Seek};
use std::sync::Arc;

use premain::cpu::{Cpu, EngineKind, flag, reg};
use premain::debug::{Debugger, Goal, Reason};
use premain::fs::Mount;
use premain::memory::Protection;
use premain::process::Program;
use premain::trace::Phase;

use crate::fixture;

const BUSY: [&str; 4] = ["mingw32/busy.exe", "mingw64/busy.exe", "musl32/busy", "musl64/busy"];

/// A run of busy.c under the debugger, with a folder and an output of its own.
struct Run {
    debugger: Debugger,
    output: std::fs::File,
    folder: tempfile::TempDir,
}

impl Run {
    fn start(guest: &str, engine: EngineKind, rounds: u32) -> Self {
        let (output, folder) = (tempfile::tempfile().unwrap(), tempfile::tempdir().unwrap());
        let mut program = Program::new(fixture("debug").join(guest));
        program.arguments = vec![rounds.to_string().into(), "/scratch/busy.log".into()];
        program.mounts = vec![format!("{}:/scratch", folder.path().display()).parse::<Mount>().unwrap()];
        program.stdio[1] = Some(Arc::new(output.try_clone().unwrap().into()));
        program.settings.engine = engine;
        Self { debugger: Debugger::start(&program, |_| {}).unwrap(), output, folder }
    }

    /// Its output, and the length of the file that it appends to.
    fn effects(&mut self) -> (String, u64) {
        let mut text = String::new();
        self.output.rewind().and_then(|()| self.output.read_to_string(&mut text)).unwrap();
        (text, self.folder.path().join("busy.log").metadata().unwrap().len())
    }

    fn forwards(&mut self, steps: u64) -> Reason {
        self.debugger.run(self.debugger.steps_ahead(steps)).unwrap()
    }
}

#[derive(Debug, PartialEq)]
struct Snapshot {
    thread: Option<u32>,
    registers: Vec<Cpu>,
    /// Each region, with a hash of its contents.
    memory: Vec<(u64, u64, Protection, u64)>,
}

fn snapshot(debugger: &Debugger) -> Snapshot {
    let view = debugger.view();
    let region = |region: premain::memory::Region| {
        let (mut bytes, mut hasher) =
            (vec![0; if region.committed { region.size() as usize } else { 0 }], DefaultHasher::new());
        assert_eq!(view.memory.peek(region.start, &mut bytes), bytes.len());
        bytes.hash(&mut hasher);
        (region.start, region.end, region.protection, hasher.finish())
    };
    let memory = view.memory.regions().into_iter().map(region).collect();
    let mut registers: Vec<_> = view.threads.values().cloned().collect();
    // A flag that the architecture leaves undefined depends on whether the instruction that last set it was translated
    // or interpreted, and `syscall` copies the flags to R11. The interpreter's runs compare these bits too.
    for cpu in registers.iter_mut().filter(|_| debugger.world.settings.engine != EngineKind::Interpret) {
        cpu.rflags &= !flag::ARITHMETIC;
        cpu.gpr[reg::R11] &= if debugger.is_windows { u64::MAX } else { !flag::ARITHMETIC };
    }
    Snapshot { thread: view.thread, registers, memory }
}

#[track_caller]
fn assert_same(debugger: &Debugger, expected: &Snapshot, context: &str) {
    let actual = snapshot(debugger);
    assert_eq!((actual.thread, &actual.memory), (expected.thread, &expected.memory), "{context}");
    assert_eq!(actual.registers, expected.registers, "{context}");
}

/// Each expected state is taken from the live process, before anything has been replayed that far.
#[test]
fn steps_forwards_and_as_many_back_restore_everything() {
    let rng = &mut fastrand::Rng::with_seed(0);
    for (guest, engine) in
        BUSY.into_iter().flat_map(|guest| [EngineKind::Translate, EngineKind::Interpret].map(|engine| (guest, engine)))
    {
        let mut run = Run::start(guest, engine, 150_000);
        run.forwards(1);
        let mut visited = vec![(0, snapshot(&run.debugger))];
        // From single steps through start-up to a million at a time across the threads.
        for steps in (0..).map(|power| if power < 10 { rng.u64(1..=1 << (2 * power)) } else { 1_000_000 }) {
            if run.forwards(steps) == Reason::End {
                break;
            }
            let (after, context) = (snapshot(&run.debugger), format!("{guest}, {engine:?}, {steps} steps"));
            run.debugger.step_back(steps).unwrap();
            assert_same(&run.debugger, &visited.last().unwrap().1, &context);
            run.forwards(steps);
            visited.push((run.debugger.view().time.steps, after));
        }
        assert!(visited.iter().any(|(_, state)| state.registers.len() > 2), "the threads never ran");
        let effects = run.effects();
        run.debugger.step_back(u64::MAX).unwrap();
        for (steps, state) in &visited {
            run.debugger.run(Goal::Steps(*steps)).unwrap();
            assert_same(&run.debugger, state, &format!("{guest}, {engine:?}, replayed to {steps}"));
        }
        assert_eq!(run.debugger.run(Goal::End).unwrap(), Reason::End);
        assert_eq!((effects.1, run.effects()), (300, effects), "going back repeated a write");
    }
}

#[test]
fn going_back_works_across_checkpoints() {
    for guest in ["mingw32/busy.exe", "musl64/busy"] {
        let mut run = Run::start(guest, EngineKind::Auto, 3_000_000);
        run.debugger.run(Goal::Phase(Phase::Main)).unwrap();
        let mut visited = Vec::new();
        while run.forwards(7_000_001) != Reason::End {
            visited.push((run.debugger.view().time.steps, snapshot(&run.debugger)));
        }
        assert!(visited.len() > 5);
        for (steps, state) in visited.iter().rev() {
            run.debugger.step_back(run.debugger.view().time.steps - steps).unwrap();
            assert_same(&run.debugger, state, &format!("{guest}, back to {steps}"));
        }
    }
}

#[test]
fn twenty_runs_of_a_race_are_identical() {
    for guest in ["mingw64/busy.exe", "musl32/busy"] {
        let trace = |engine| {
            let (mut run, mut places) = (Run::start(guest, engine, 40_000), Vec::new());
            while run.forwards(25_000) != Reason::End {
                let view = run.debugger.view();
                places.push((view.thread, view.cpu().map(|cpu| (cpu.rip, cpu.gpr))));
            }
            (places, run.debugger.view().time, run.effects())
        };
        let first = trace(EngineKind::Interpret);
        for engine in [EngineKind::Translate, EngineKind::Interpret].repeat(10) {
            assert_eq!(trace(engine), first, "{guest}, {engine:?}");
        }
    }
}
