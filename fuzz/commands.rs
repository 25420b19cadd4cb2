//! Any debugger script runs to its end. The first byte chooses the guest, and the rest is one command a line.
#![no_main]

use premain::EngineKind;
use premain::debug::{Console, Debugger};

const GUESTS: [&str; 4] = ["msvc32/lifecycle.exe", "msvc64/lifecycle.exe", "musl32/lifecycle", "muslpie64/lifecycle"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&guest, script)) = bytes.split_first() else { return };
    let mut program = premain_fuzz::fixture(&format!("common/{}", GUESTS[usize::from(guest) % GUESTS.len()]));
    // A script can change the guest's code.
    (program.settings.max_instructions, program.settings.max_processes) = (Some(20_000), Some(1));
    program.settings.engine = EngineKind::Interpret;
    let mut console = Console::new(Debugger::start(&program, |_| {}).unwrap());
    String::from_utf8_lossy(script).lines().for_each(|line| drop(console.execute(line)));
});
