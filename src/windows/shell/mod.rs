//! `cmd.exe`: the command interpreter behind `system`, `_popen` and batch files.
//!
//! It is a process like any other, with an empty image, whose main thread runs [`run`] instead of guest code. A line
//! is [expanded](expansion), [parsed](syntax) and [executed](execution), in that order.

mod arithmetic;
mod commands;
mod execution;
mod expansion;
mod files;
mod loops;
mod script;
mod syntax;

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use super::api::Result;
use super::codes::Error;
use super::environment::{self, Variables};
use super::io::{self, File, path};
use super::text::{CodePage, oem_code_page};
use super::{Thread, time};
use script::Script;

pub const FILE_NAME: &str = "cmd.exe";

const INPUT: usize = 0;
const OUTPUT: usize = 1;
const ERRORS: usize = 2;
const SUCCESS: i32 = 0;
const FAILURE: i32 = 1;
/// The most that is read of a script, or of what `for /f` goes through.
const MAX_TEXT: usize = 1 << 23;

pub fn path() -> String {
    path::join(path::SYSTEM_FOLDER, FILE_NAME)
}

pub fn is_at(program: &Path) -> bool {
    program.is_relative() && program == Path::new(&path())
}

pub fn is_script(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, suffix)| ["bat", "cmd"].iter().any(|it| it.eq_ignore_ascii_case(suffix)))
}

/// What `setlocal` saves, along with the current folder.
#[derive(Clone)]
struct Scope {
    variables: Variables,
    delayed_expansion: bool,
}

/// Why the rest of a line is not run.
#[derive(Clone, Copy, PartialEq)]
enum Jump {
    /// The script goes on at another line.
    Goto,
    Return,
    Exit,
}

struct Shell<'a> {
    thread: &'a mut Thread,
    scope: Scope,
    error_level: i32,
    echo: bool,
    /// Of scripts, and of text in files and pipes.
    code_page: CodePage,
    /// The innermost last.
    scripts: Vec<Script>,
    loop_variables: Vec<(char, String)>,
    pushed_folders: Vec<String>,
    jump: Option<Jump>,
    /// Of commands within commands.
    depth: usize,
    random: RefCell<fastrand::Rng>,
}

/// Runs the process's command line, and returns its exit code.
pub fn run(thread: &mut Thread) -> Result<u32> {
    let line = path::from_units(&environment::command_line(&thread.process)?);
    let mut shell = Shell {
        scope: Scope { variables: environment::variables(&thread.process)?, delayed_expansion: false },
        error_level: 0,
        echo: true,
        code_page: oem_code_page(&thread.process),
        scripts: Vec::new(),
        loop_variables: Vec::new(),
        pushed_folders: Vec::new(),
        jump: None,
        depth: 0,
        random: fastrand::Rng::with_seed(time::now(thread).as_duration().as_nanos() as u64).into(),
        thread,
    };
    Ok(shell.start(&line)? as u32)
}

impl Shell<'_> {
    fn start(&mut self, line: &str) -> Result<i32> {
        let program = syntax::words(line, char::is_whitespace).first().map_or(0, |name| name.len());
        let (mut rest, mut always_strips) = (&line.trim_start()[program..], false);
        while let Some((_, switch)) = rest.split_once('/') {
            match switch.to_ascii_lowercase().as_bytes() {
                [b'c' | b'r', ..] => return self.run_line(&self.without_outer_quotes(&switch[1..], always_strips)),
                [b'k', ..] => {
                    self.run_line(&self.without_outer_quotes(&switch[1..], always_strips))?;
                    break;
                }
                [b's', ..] => always_strips = true,
                [b'q', ..] => self.echo = false,
                [b'v', setting @ ..] => self.scope.delayed_expansion = !setting.starts_with(b":off"),
                _ => {}
            }
            rest = switch;
        }
        while self.jump.is_none() {
            self.prompt("")?;
            let Some(line) = self.read_line()? else { break };
            self.run_line(&line)?;
        }
        Ok(self.error_level)
    }

    /// The first and the last quote go, unless they are the only ones and hold the name of a program.
    fn without_outer_quotes(&self, command: &str, always: bool) -> String {
        let Some((inside, after)) = command.trim_start().strip_prefix('"').and_then(|it| it.rsplit_once('"')) else {
            return command.into();
        };
        let is_name = !always && inside.contains(' ') && !inside.contains(|it| "\"&<>()@^|".contains(it));
        if is_name && self.find_program(inside).is_some() { command.into() } else { [inside, after].concat() }
    }

    fn run_line(&mut self, line: &str) -> Result<i32> {
        match syntax::parse(&self.expand_line(line), &mut || None) {
            Some(command) => self.execute(&command),
            None => self.syntax_error(),
        }
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.scope.variables.get(&path::to_units(name)).map(path::from_units)
    }

    /// An empty value removes it.
    fn set_variable(&mut self, name: &str, value: &str) -> Result<()> {
        /// Of all the names and values, in units.
        const MAX_ENVIRONMENT: usize = 1 << 18;
        let used: usize = self.scope.variables.iter().map(|(name, value)| name.len() + value.len()).sum();
        if !value.is_empty() && used + name.len() + value.len() > MAX_ENVIRONMENT {
            return Err(Error::NOT_ENOUGH_MEMORY.into());
        }
        let value = Some(path::to_units(value)).filter(|value| !value.is_empty());
        self.scope.variables.set(&path::to_units(name), value.as_deref());
        Ok(())
    }

    fn folder(&self) -> String {
        io::current_directory(&self.thread.process)
    }

    fn stream(&self, index: usize) -> Result<Arc<File>> {
        io::file(&self.thread.process, io::standard_handle(&self.thread.process, index)?)
    }

    fn write(&mut self, index: usize, text: &str) -> Result<()> {
        let (file, text) = (self.stream(index)?, path::to_units(text));
        match file.is_console() {
            true => file.write_console(self.thread, &text),
            false => file.write(self.thread, &self.code_page.encode(&text)).map(drop),
        }
    }

    fn print(&mut self, line: &str) -> Result<i32> {
        self.write(OUTPUT, &format!("{line}\r\n")).map(|()| SUCCESS)
    }

    fn prompt(&mut self, command: &str) -> Result<()> {
        if self.echo { self.write(OUTPUT, &format!("\r\n{}>{command}", self.folder())) } else { Ok(()) }
    }

    /// Reports a failure, whether or not there is anywhere to write to.
    fn complain(&mut self, message: &str) -> Result<i32> {
        self.error_level = FAILURE;
        let written = self.write(ERRORS, &format!("{message}\r\n"));
        written.or_else(|failure| execution::system_error(failure).map(drop)).map(|()| FAILURE)
    }

    fn syntax_error(&mut self) -> Result<i32> {
        self.complain("The command is malformed.")
    }

    /// Takes no more of standard input than the line, since programs read the rest.
    fn read_line(&mut self) -> Result<Option<String>> {
        let (file, mut line, mut byte) = (self.stream(INPUT)?, Vec::new(), [0]);
        while !line.ends_with(b"\n") && line.len() < expansion::LONGEST_LINE && file.read(self.thread, &mut byte)? > 0 {
            line.extend(byte);
        }
        Ok(self.decode_lines(&line).pop())
    }

    fn read_lines(&mut self, file: &File) -> Result<Vec<String>> {
        let (mut bytes, mut chunk) = (Vec::new(), vec![0; 1 << 16]);
        while let count @ 1.. = file.read(self.thread, &mut chunk)? {
            bytes.extend(&chunk[..count]);
            if bytes.len() > MAX_TEXT {
                return Err(Error::NOT_ENOUGH_MEMORY.into());
            }
        }
        Ok(self.decode_lines(&bytes))
    }

    fn decode_lines(&self, bytes: &[u8]) -> Vec<String> {
        path::from_units(&self.code_page.decode(bytes)).lines().map(String::from).collect()
    }
}
