//! `premain debug`.

use std::io::{self, IsTerminal, Write};
use std::net::{Ipv4Addr, TcpListener};

use super::confine::confine;
use super::options::ProgramOptions;
use super::{STATUS_EMULATOR, run};
use crate::debug::ui::Ui;
use crate::debug::{Console, Debugger, gdb};
use crate::machine::Stop;
use crate::process::Program;

#[derive(clap::Args)]
pub struct Options {
    /// Run the -x commands, print what they say and leave
    #[arg(long)]
    batch: bool,
    /// A command to run first; may be repeated
    #[arg(short = 'x', long = "execute", value_name = "COMMAND", allow_hyphen_values = true)]
    commands: Vec<String>,
    /// Serve gdb on this port of 127.0.0.1; 0 picks a free one
    #[arg(long, value_name = "PORT", conflicts_with_all = ["batch", "commands"])]
    gdb: Option<u16>,
    #[command(flatten)]
    program: ProgramOptions,
}

/// Returns the program's exit status if it ran to its end, and otherwise 0.
pub fn debug(options: &Options) -> u8 {
    let program = options.program.program();
    let status = match options.gdb {
        Some(port) => serve(&program, port),
        None if options.batch => batch(&program, &options.commands),
        None => interact(&program, &options.commands),
    };
    status.unwrap_or_else(|stop| run::explain(&stop))
}

fn host_error(doing: &str) -> impl Fn(io::Error) -> Stop {
    move |error| Stop::Host(format!("cannot {doing}: {error}"))
}

/// As in gdb, a command that fails does not keep the later ones from running.
fn batch(program: &Program, commands: &[String]) -> Result<u8, Stop> {
    let (mut console, mut failed) = (Console::new(Debugger::start(program, confine)?), false);
    for command in commands {
        match console.execute(command) {
            Ok(lines) => {
                lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}")).map_err(host_error("write"))?
            }
            Err(error) => {
                run::say(format_args!("{command}: {error}"));
                failed = true;
            }
        }
        if console.has_quit {
            break;
        }
    }
    let outcome = console.debugger.outcome().map(|stop| stop.exit_status());
    Ok(if failed && outcome.is_none_or(|status| status == 0) { STATUS_EMULATOR } else { outcome.unwrap_or(0) })
}

fn interact(program: &Program, commands: &[String]) -> Result<u8, Stop> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Stop::Host("the debugger needs a terminal; scripts use --batch -x COMMAND".into()));
    }
    let outcome = Ui::start(program, confine)?.run(commands).map_err(host_error("use the terminal"))?;
    Ok(outcome.map_or(0, |stop| stop.exit_status()))
}

fn serve(program: &Program, port: u16) -> Result<u8, Stop> {
    // A program that cannot start should say so at once, but must not take the Ctrl+C that ends the wait.
    let mut trial = program.clone();
    trial.settings.owns_host_process = false;
    drop(Debugger::start(&trial, confine)?);
    let accept = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        run::say(format_args!("waiting for gdb: target remote {}", listener.local_addr()?));
        listener.accept()
    };
    let (connection, _) = accept().map_err(host_error("wait for gdb"))?;
    let outcome = gdb::serve(Debugger::start(program, confine)?, connection);
    outcome.map_err(host_error("serve gdb"))?.map_or(Ok(0), Err)
}
