//! The command line.

mod inspect;
mod options;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use options::ProgramOptions;

/// Wrong usage, an unsupported feature, or a fault of the emulator.
const STATUS_EMULATOR: u8 = 125;

/// Runs x86 and x86-64 Windows and Linux programs without their OS, and explains how they load.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program; its input, output and exit status are the guest's
    Run(ProgramOptions),
    /// Load a file without running it, and say whether it would run
    Inspect(inspect::Options),
}

pub fn main() -> ExitCode {
    env_logger::init();
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { STATUS_EMULATOR.into() } else { ExitCode::SUCCESS };
        }
    };
    ExitCode::from(match arguments.command {
        Command::Run(options) => run::run(&options.program(), options.stats),
        Command::Inspect(options) => inspect::inspect(&options),
    })
}
