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

/// Runs x86 and x86-64 Windows and Linux programs without their OS, and explains how they load.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program; its input, output and exit status are the guest's
    Run(ProgramOptions),
    /// Run a program, and tell the story of its load, start-up and exit
    Trace(trace::Arguments),
    /// Load a file without running it, and say whether it would run
    Inspect(inspect::Options),
    /// Step through a program from the loader's first step, forwards and backwards
    Debug(debug::Options),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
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
        Command::Run(options) => run::run(&options.program(), options.stats, |_| None),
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
