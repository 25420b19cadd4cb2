//! Running a program, and saying what went wrong if something did.

use std::io::Write;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::machine::{Stop, World};
use crate::process::Program;
use crate::symbols::Symbols;
use crate::trace::{Phase, crash_report};

/// Runs the program to its end and returns the command's exit status. `finish` is told why the program stopped
/// before the user is, and returns the phase that it was in if it knows.
pub fn run(mut program: Program, stats: bool, finish: impl FnOnce(&Stop) -> Option<Phase>) -> u8 {
    let start = Instant::now();
    program.settings.ends_host_process = true;
    let prepared = match program.prepare() {
        Ok(prepared) => prepared,
        Err(stop) => {
            finish(&stop);
            return explain(&stop);
        }
    };
    crate::host::move_heap_to_huge_page();
    super::confine::confine(&prepared.world);
    let stop = prepared.run();
    let phase = finish(&stop);
    let status = match &stop {
        Stop::Crashed(crash) => {
            say(crash_report(crash, &Symbols::new(prepared.world.files.clone()), phase));
            stop.exit_status()
        }
        _ => explain(&stop),
    };
    if status != 0 {
        hint_at_mount(&prepared.world);
    }
    if stats {
        print_stats(&prepared.world, start.elapsed());
    }
    status
}

fn print_stats(world: &World, elapsed: Duration) {
    let processor = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let (instructions, traces) = (world.instructions(), world.traces());
    let _ = writeln!(
        std::io::stderr(),
        "instructions    {instructions}\n\
         per second      {:.0} million\n\
         traces          {traces}\n\
         elapsed time    {elapsed:.2?}\n\
         processor time  {processor:.2?}",
        instructions as f64 / elapsed.as_secs_f64() / 1e6,
    );
}

/// A closed standard error is no reason to fail.
pub fn say(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "premain: {message}");
}

pub fn explain(stop: &Stop) -> u8 {
    if !matches!(stop, Stop::Exited(_) | Stop::Signaled(_)) {
        say(stop);
    }
    stop.exit_status()
}

fn hint_at_mount(world: &World) {
    if let Some(refusal) = world.files.refusals().first()
        && let Some(mount) = refusal.mount()
    {
        let (verb, mode) = if refusal.for_writing { ("write", "") } else { ("see", ":ro") };
        let option = format!("{}{mode}", mount.display());
        say(format_args!("the program could not {verb} {:?}; --mount {option:?} would allow it", refusal.path));
    }
}
