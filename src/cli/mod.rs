//! The command line.

mod confine;
mod debug;
mod inspect;
mod options;
mod run;
mod trace;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use options::ProgramOptions;

/// Wrong usage, an unsupported feature, or a fault of the emulator.
const STATUS_EMULATOR: u8 = 125;

const EXAMPLES: &str = "\
Examples:
  premain run hello.exe one two                 Run a Windows program
  premain run --mount ~/data:ro ./tool ~/data   Let a Linux program read another folder
  premain trace hello.exe                       See how it loads, starts and ends
  premain trace --format html -o load.html app  The same, as a page to explore
  premain inspect plugin.dll                    Will it load, and if not, why?
  premain debug hello.exe                       Step from the first loader step to main";

const RUN_EXAMPLES: &str = "\
Examples:
  premain run --dll-path libs app.exe           Find DLLs in another folder
  premain run --timeout 5 --max-memory 1G app   Stop it if it runs away
  premain run --env HOME=/tmp --env USER app    Set one variable and pass another";

const TRACE_EXAMPLES: &str = "\
Examples:
  premain trace -v app.exe                      With every import and relocation
  premain trace --calls='Create*,!*Event*' app.exe
  premain trace --format jsonl -o trace.jsonl app";

const INSPECT_EXAMPLES: &str = "\
Examples:
  premain inspect --dll-path libs plugin.dll
  premain inspect --format json /usr/bin/ls";

const DEBUG_EXAMPLES: &str = "\
Examples:
  premain debug --batch -x 'until main' -x backtrace app.exe
  premain debug --gdb 1234 app                  Then, in gdb: target remote :1234";

/// Runs x86 and x86-64 Windows and Linux programs without their OS, and explains how they load.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a program; its input, output and exit status are the guest's
    #[command(after_help = RUN_EXAMPLES)]
    Run(ProgramOptions),
    /// Run a program, and tell the story of its load, start-up and exit
    #[command(after_help = TRACE_EXAMPLES)]
    Trace(trace::Arguments),
    /// Load a file without running it, and say whether it would run
    #[command(after_help = INSPECT_EXAMPLES)]
    Inspect(inspect::Options),
    /// Step through a program from the loader's first step, forwards and backwards
    #[command(after_help = DEBUG_EXAMPLES)]
    Debug(debug::Options),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    crate::host::Barrier::prepare_process();
    env_logger::init();
    exit_on_panic();
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { STATUS_EMULATOR.into() } else { ExitCode::SUCCESS };
        }
    };
    ExitCode::from(match arguments.command {
        Command::Run(options) => run::run(options.program(), options.stats, |_| None),
        Command::Trace(arguments) => trace::trace(&arguments),
        Command::Inspect(options) => inspect::inspect(&options),
        Command::Debug(options) => debug::debug(&options),
        Command::Completions { shell } => completions(shell),
    })
}

fn completions(shell: clap_complete::Shell) -> u8 {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "premain", &mut script);
    std::io::stdout().write_all(&script).map_or(STATUS_EMULATOR, |()| 0)
}

/// A panic on one guest thread would otherwise leave the others waiting for it.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        run::say("this is a fault of the emulator, not of the program");
        crate::host::exit_now(STATUS_EMULATOR)
    }));
}
