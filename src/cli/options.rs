//! The options that every command shares.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use crate::cpu::EngineKind;
use crate::fs::Mount;
use crate::machine::Settings;
use crate::process::Program;

#[derive(clap::Args)]
pub struct ProgramOptions {
    /// How to execute instructions
    #[arg(long, value_enum, default_value_t)]
    engine: EngineKind,
    /// Share a folder or file; the innermost mount wins
    #[arg(long, value_name = "HOST[:GUEST][:ro]")]
    mount: Vec<Mount>,
    /// Pass an environment variable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Pass the whole environment
    #[arg(long)]
    inherit_env: bool,
    /// Also look for DLLs here
    #[arg(long, value_name = "DIR")]
    dll_path: Vec<PathBuf>,
    /// Take a Linux guest's /lib and /usr from here
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Treat every relocatable image's preferred base as taken
    #[arg(long)]
    force_rebase: bool,
    /// Use the same instructions, addresses, clock, random bytes and thread order on every run
    #[arg(long)]
    deterministic: bool,
    /// Stop after this much time
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// Stop after this many instructions
    #[arg(long, value_name = "N")]
    max_instructions: Option<u64>,
    /// Limit each process's writable memory: bytes, or a number with K, M or G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_memory: Option<u64>,
    /// Stop when the program would have more threads than this at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_threads: Option<u32>,
    /// Stop when the program would have more processes than this at once, itself included
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_processes: Option<u32>,
    /// Print counts and times at exit
    #[arg(long)]
    pub stats: bool,
    /// The program, then its own arguments
    #[arg(value_name = "PROGRAM [ARGS]", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl ProgramOptions {
    pub fn program(&self) -> Program {
        Program {
            arguments: self.command[1..].to_vec(),
            environment: self.env.iter().filter_map(|setting| variable(setting)).collect(),
            inherit_environment: self.inherit_env,
            mounts: self.mount.clone(),
            dll_paths: self.dll_path.clone(),
            sysroot: self.sysroot.clone(),
            settings: Settings {
                engine: self.engine,
                deterministic: self.deterministic,
                force_rebase: self.force_rebase,
                count_instructions: self.stats,
                timeout: self.timeout,
                max_instructions: self.max_instructions,
                max_memory: self.max_memory,
                max_threads: self.max_threads,
                max_processes: self.max_processes,
                owns_host_process: true,
                ..Settings::default()
            },
            ..Program::new(&self.command[0])
        }
    }
}

/// `NAME=VALUE`, or `NAME` with the host's value if it has one.
fn variable(setting: &OsStr) -> Option<(OsString, OsString)> {
    let mut parts = setting.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    let name = parts.next()?;
    Some((name.into(), parts.next().map(Into::into).or_else(|| std::env::var_os(name))?))
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().map_err(|_| "expected a number of seconds")?;
    Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string())
}

fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"].iter().position(|&known| known == unit.trim_end_matches(['I', 'B']));
    let size = number.parse::<u64>().ok().zip(power).and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
    size.ok_or_else(|| "expected a size such as 512M or 2G".into())
}
