//! `premain inspect`.

use std::io::{BufWriter, ErrorKind, Write};

use super::options::ProgramOptions;
use super::{STATUS_EMULATOR, run};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Options {
    /// How to write the report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    program: ProgramOptions,
}

/// Prints the report and returns its verdict as an exit status.
pub fn inspect(options: &Options) -> u8 {
    let report = match crate::inspect::inspect(&options.program.program()) {
        Ok(report) => report,
        Err(stop) => return run::explain(&stop),
    };
    let mut out = BufWriter::new(std::io::stdout().lock());
    let written = match options.format {
        Format::Text => write!(out, "{report}"),
        Format::Json => {
            serde_json::to_writer_pretty(&mut out, &report).map_err(Into::into).and_then(|()| writeln!(out))
        }
    };
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            run::say(format_args!("cannot write the report: {error}"));
            STATUS_EMULATOR
        }
        _ => report.verdict.status,
    }
}
