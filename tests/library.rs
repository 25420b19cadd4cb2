//! The crate's public API, used as an embedding program uses it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use premain::{Action, EngineKind, Hooks, Mount, Output, Phase, Process, Program, Record, Stop, reg};

const HELLOS: [&str; 4] = ["mingw32/hello.exe", "msvc64/hello.exe", "musl32/hello", "musl64/hello"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

fn common(name: &str) -> Program {
    Program::new(fixture("common").join(name))
}

/// One program for each width.
fn loader_fixtures(name: &str) -> [Program; 2] {
    ["msvc32", "msvc64"].map(|target| Program::new(fixture("windows/loader").join(target).join(name)))
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).replace("\r\n", "\n")
}

#[test]
fn a_program_gets_arguments_and_variables_from_a_path_or_from_bytes() {
    for name in ["mingw32/arguments.exe", "musl64/arguments"] {
        let bytes = std::fs::read(common(name).path).unwrap();
        for program in [common(name), Program::from_bytes("in memory", &bytes).unwrap()] {
            let output = program.args(["two words"]).env("GREETING", "hi").output().unwrap();
            assert_eq!(text(&output), "1 [two words]\nterminated 1\nGREETING=hi, unset 1\n", "{name}: {}", output.stop);
        }
    }
}

#[test]
fn a_file_that_cannot_load_is_a_stop_and_not_a_panic() {
    let program = Program::from_bytes("broken.exe", b"MZ and no more").unwrap();
    assert_eq!(program.output().unwrap().stop.exit_status(), 126);
    assert_eq!(Process::start(&program, Hooks::new()).err().unwrap().exit_status(), 126);
    assert_eq!(Process::load_library(&common(HELLOS[0]), Hooks::new()).err().unwrap().exit_status(), 126);
}

#[test]
fn a_guest_reads_its_input_and_a_mounted_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("note"), "from the file").unwrap();
    let mount = Mount { host: folder.path().into(), guest: Some("/data".into()), read_only: true };
    let program = common("mingw64/hello.exe").mount(mount).input(b"from the input").unwrap();
    let mut process = Process::start(&program, Hooks::new()).unwrap();
    process.run_to_phase(Phase::Main).unwrap();
    let [open, read] = ["_open", "_read"].map(|name| process.symbol(name).unwrap());
    let file = process.call(open, &[process.allocate(br"Z:\data\note").unwrap(), 0]).unwrap();
    for (descriptor, expected) in [(0, "from the input"), (file, "from the file")] {
        let buffer = process.allocate(&[0; 100]).unwrap();
        process.call(read, &[descriptor, buffer, 100]).unwrap();
        assert_eq!(process.read_string(buffer).unwrap(), expected);
    }
}

#[test]
fn several_processes_are_alive_at_once_and_apart() {
    let start = |name| Process::start(&common(name), Hooks::new()).unwrap();
    let processes: Vec<_> = HELLOS.into_iter().cycle().take(8).map(start).collect();
    for (index, process) in processes.iter().enumerate() {
        let program = &process.modules()[0];
        let image = (program.base..program.base + program.size).step_by(0x1000);
        let pages = image.filter_map(|page| Some((page, process.read(page, 0x1000).ok()?)));
        let mut found =
            pages.filter_map(|(page, bytes)| Some(page + bytes.windows(6).position(|it| it == b"world!")? as u64));
        process.write(found.next().unwrap(), format!("#{index:04}").as_bytes()).unwrap();
    }
    let runs: Vec<_> = processes.into_iter().map(|process| std::thread::spawn(|| process.finish().unwrap())).collect();
    for (index, run) in runs.into_iter().enumerate() {
        assert_eq!(text(&run.join().unwrap()), format!("Hello, #{index:04}!\n"));
    }
}

/// The host has room for 126 address spaces of 64-bit guests.
#[test]
fn ended_and_dropped_processes_give_their_address_space_back() {
    for name in ["msvc64/hello.exe", "musl64/hello"] {
        for _ in 0..130 {
            assert_eq!(text(&common(name).output().unwrap()), "Hello, world!\n");
            drop(Process::start(&common(name), Hooks::new()).unwrap());
        }
    }
}

#[test]
fn stepping_visits_the_same_instructions_in_both_engines() {
    for name in HELLOS {
        let [one, other] = [EngineKind::Auto, EngineKind::Interpret].map(|engine| {
            let mut program = common(name);
            (program.settings.engine, program.settings.deterministic) = (engine, true);
            let mut process = Process::start(&program, Hooks::new()).unwrap();
            let steps = (1..=50).map(|count| {
                process.step().unwrap();
                assert_eq!(process.cpu.instructions, count);
                process.cpu.rip
            });
            steps.collect::<Vec<_>>()
        });
        assert_eq!(one, other, "{name}");
    }
}

#[test]
fn the_main_phase_is_the_first_instruction_of_main() {
    for name in ["mingw32/lifecycle.exe", "mingw64/lifecycle.exe", "musl32/lifecycle", "musl64/lifecycle"] {
        let mut process = Process::start(&common(name).args(["argument"]), Hooks::new()).unwrap();
        process.run_to_phase(Phase::Main).unwrap();
        assert_eq!(Some(process.cpu.rip), process.symbol("main"), "{name}");
        assert_eq!(process.argument(0).unwrap() as u32, 2, "{name}");
    }
}

#[test]
fn a_wide_argument_can_be_read() {
    let mut process = Process::start(&common("mingw64/wmain.exe").args(["程序"]), Hooks::new()).unwrap();
    process.run_to_phase(Phase::Main).unwrap();
    let pointer = process.read(process.argument(1).unwrap() + 8, 8).unwrap();
    assert_eq!(process.read_wide_string(u64::from_le_bytes(pointer.try_into().unwrap())).unwrap(), "程序");
}

#[test]
fn a_changed_register_takes_effect() {
    let mut process = Process::start(&common("msvc64/hello.exe"), Hooks::new()).unwrap();
    process.run_to_address(process.symbol("puts").unwrap()).unwrap();
    assert_eq!(process.stdout().unwrap(), b"");
    process.cpu.gpr[reg::RCX] = process.allocate(b"Goodbye").unwrap();
    assert_eq!(text(&process.finish().unwrap()), "Goodbye\n");
}

#[test]
fn events_arrive_in_order() {
    let names = Arc::new(Mutex::new(Vec::new()));
    let seen = names.clone();
    let hooks = Hooks::new().on_event(move |record| match record {
        Record::Relocated { module, .. } => seen.lock().unwrap().push(module.clone()),
        Record::Phase { name: name @ (Phase::Entry | Phase::Main), .. } => seen.lock().unwrap().push(name.to_string()),
        _ => {}
    });
    Process::start(&common("mingw64/same_base.exe"), hooks).unwrap().finish().unwrap();
    // The import table names blue.dll first, so that one gets the base that both prefer.
    assert_eq!(*names.lock().unwrap(), ["red.dll", "entry", "main"]);
}

#[test]
fn an_api_can_be_replaced_whether_or_not_it_is_implemented() {
    for program in loader_fixtures("unsupported.exe") {
        let written = Arc::new(Mutex::new(Vec::new()));
        let sink = written.clone();
        let hooks =
            Hooks::new().function("wglGetCurrentContext", |_| Action::Return(1)).function("WriteFile", move |guest| {
                let (buffer, length) = (guest.argument(1).unwrap(), guest.argument(2).unwrap() as u32);
                sink.lock().unwrap().extend(guest.read(buffer, length.into()).unwrap());
                Action::Return(1)
            });
        let output = Process::start(&program, hooks).unwrap().finish().unwrap();
        assert!(matches!(output.stop, Stop::Exited(0)), "{}", output.stop);
        assert_eq!((&written.lock().unwrap()[..], &output.stdout[..]), (&b"started\r\n"[..], &b""[..]));
    }
}

#[test]
fn a_system_call_can_be_watched_or_refused() {
    const NO_SPACE: i64 = -28;
    for name in ["musl32/hello", "musl64/hello"] {
        for (action, expected) in [(Action::Continue, "Hello, world!\n"), (Action::Return(NO_SPACE as u64), "")] {
            let descriptors = Arc::new(Mutex::new(Vec::new()));
            let seen = descriptors.clone();
            let hooks = Hooks::new().system_call("writev", move |guest| {
                seen.lock().unwrap().push(guest.argument(0).unwrap());
                action
            });
            assert_eq!(text(&Process::start(&common(name), hooks).unwrap().finish().unwrap()), expected);
            assert_eq!(descriptors.lock().unwrap().first(), Some(&1));
        }
    }
}

#[test]
fn a_missing_dll_and_a_missing_symbol_can_be_supplied() {
    for program in loader_fixtures("missing.exe") {
        let hooks = Hooks::new().import("absent.dll", "absent_function", |_| Action::Return(40)).import(
            "KERNEL32.dll",
            "MadeUpFunction",
            |_| Action::ReturnStdcall(2, 0),
        );
        let stop = Process::start(&program, hooks).unwrap().finish().unwrap().stop;
        assert!(matches!(stop, Stop::Exited(42)), "{stop}");
    }
}

#[test]
fn a_dll_is_initialized_called_and_detached() {
    for dll in loader_fixtures("ping.dll") {
        let mut process = Process::load_library(&dll, Hooks::new()).unwrap();
        let (ping, before) = (process.symbol("ping").unwrap(), process.cpu.gpr);
        assert_eq!(process.call(ping, &[3]).unwrap(), 12);
        process.hook_address(process.symbol("pong").unwrap(), |_| Action::Return(100));
        assert_eq!(process.call(ping, &[3]).unwrap(), 101);
        assert_eq!(process.cpu.gpr, before);
        let calls = ["pong: process attach", "ping: process attach", "ping: process detach", "pong: process detach"];
        let output = text(&process.finish().unwrap()).replace(", with the process", "");
        assert!(calls.iter().all(|call| output.contains(call)) && output.starts_with(calls[0]), "{output}");
    }
}

#[test]
fn a_call_passes_arguments_in_registers_and_on_the_stack() {
    for name in ["mingw32/hello.exe", "mingw64/hello.exe"] {
        let mut process = Process::start(&common(name), Hooks::new()).unwrap();
        process.run_to_phase(Phase::Main).unwrap();
        let (buffer, format) = (process.allocate(&[0; 32]).unwrap(), process.allocate(b"%d%d%d%d%d%d").unwrap());
        assert_eq!(process.call(process.symbol("sprintf").unwrap(), &[buffer, format, 1, 2, 3, 4, 5, 6]).unwrap(), 6);
        assert_eq!(process.read_string(buffer).unwrap(), "123456");
        assert_eq!(text(&process.finish().unwrap()), "Hello, world!\n");
    }
}

#[test]
fn a_call_that_crashes_ends_the_process() {
    let mut process = Process::load_library(&loader_fixtures("base.dll")[1], Hooks::new()).unwrap();
    assert!(matches!(process.call(8, &[]), Err(Stop::Crashed(_))));
    assert!(matches!(process.step(), Err(Stop::Crashed(_))));
}

#[test]
fn a_hook_that_panics_stops_only_its_process() {
    let hooks = Hooks::new().function("puts", |_| panic!("on purpose"));
    let output = Process::start(&common("msvc64/hello.exe"), hooks).unwrap().finish().unwrap();
    assert_eq!((output.stop.to_string(), text(&output)), ("a hook panicked".into(), String::new()));
}

#[test]
fn names_with_spaces_chinese_and_mixed_case_work() {
    let root = tempfile::tempdir().unwrap();
    let (programs, libraries) = (root.path().join("My 程序 Files"), root.path().join("动态 Libraries"));
    let copy = |name: &str, folder: &Path, new_name: &str| {
        std::fs::create_dir_all(folder).unwrap();
        std::fs::copy(common(name).path, folder.join(new_name)).unwrap();
        Program::new(folder.join(new_name))
    };
    for target in ["mingw32", "msvc64"] {
        copy(&format!("{target}/red.dll"), &programs, "RED.Dll");
        copy(&format!("{target}/blue.dll"), &libraries, "Blue.DLL");
        let mut program = copy(&format!("{target}/same_base.exe"), &programs, "两个 Dlls.EXE");
        program.dll_paths.push(libraries.clone());
        assert!(text(&program.output().unwrap()).starts_with("red and blue\n"), "{target}");
        let wide = copy(&format!("{target}/wmain.exe"), &programs, "宽 Main.exe").args(["程序 Name"]);
        assert_eq!(text(&wide.output().unwrap()), "<7a0b><5e8f> Name\n", "{target}");
    }
    let linux = copy("musl64/arguments", &programs, "参数 Test").args(["程序 Name"]);
    assert!(text(&linux.output().unwrap()).starts_with("1 [程序 Name]\n"));
}
