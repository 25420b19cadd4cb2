//! `premain trace`.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use super::STATUS_EMULATOR;
use super::options::ProgramOptions;
use super::run::{run, say};
use crate::cpu::EngineKind;
use crate::trace::{CallFilter, Format, Options, Tracer};

#[derive(clap::Args)]
pub struct Arguments {
    /// What to write
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write the trace to this file, not to standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// List every section, import and relocation
    #[arg(short, long)]
    verbose: bool,
    /// List API and system calls: all, or those that match one of NAME,PREFIX*,… and no !NAME
    #[arg(long, value_name = "FILTER", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    calls: Option<CallFilter>,
    /// List the first touch of each page; this uses the interpreter
    #[arg(long)]
    page_faults: bool,
    #[command(flatten)]
    program: ProgramOptions,
}

pub fn trace(arguments: &Arguments) -> u8 {
    let sink: Box<dyn Write + Send> = match &arguments.output {
        None => Box::new(io::stderr()),
        Some(path) => match File::create(path) {
            Ok(file) => Box::new(file),
            Err(error) => {
                say(format_args!("cannot write the trace to {}: {error}", path.display()));
                return STATUS_EMULATOR;
            }
        },
    };
    let &Arguments { format, verbose, page_faults, .. } = arguments;
    let colour = arguments.output.is_none() && wants_colour();
    let options = Options { format, verbose, colour, calls: arguments.calls.clone(), page_faults };

    let mut program = arguments.program.program();
    let tracer = Tracer::new(program.path.display().to_string(), options, sink);
    program.observer = Some(tracer.clone());
    // Counting slows branchy code down by more than everything else here together.
    program.settings.count_instructions |= verbose || format != Format::Text;
    if page_faults {
        program.settings.engine = EngineKind::Interpret;
    }
    let mut failure = None;
    let status =
        run(program, arguments.program.stats, |stop| tracer.finish(stop).map_err(|error| failure = Some(error)).ok());
    match failure {
        Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            say(format_args!("cannot write the trace: {error}"));
            STATUS_EMULATOR
        }
        _ => status,
    }
}

fn wants_colour() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_capable = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    !is_set("NO_COLOR") && (is_capable || is_set("CLICOLOR_FORCE"))
}
