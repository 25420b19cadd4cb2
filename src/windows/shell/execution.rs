//! Running a tree of commands: lists, conditions, redirections, pipes and programs.

use std::cmp::Ordering;
use std::io::SeekFrom;

use super::arithmetic::parse_number;
use super::syntax::{Command, Condition, Joint, Redirection, Target, unquote, words};
use super::{INPUT, Jump, OUTPUT, SUCCESS, Shell, is_script};
use crate::windows::api::{Failure, Result};
use crate::windows::child::{self, Spawn};
use crate::windows::codes::Error;
use crate::windows::io::flags::{CREATE_ALWAYS, GENERIC_READ, GENERIC_WRITE, OPEN_ALWAYS, OPEN_EXISTING, SHARE_ALL};
use crate::windows::io::{self, FileKind, Search, path};
use crate::windows::locale::{NORM_IGNORECASE, collate};
use crate::windows::object::Handle;

/// Keeps a script that calls itself within the host's stack.
const MAX_DEPTH: usize = 200;
/// The error level after a command that does not exist.
const NOT_FOUND: i32 = 9009;

/// The error in a failure that only ends one command. Any other passes through.
pub fn system_error(failure: Failure) -> Result<Error> {
    match failure {
        Failure::Error(error) => Ok(error),
        Failure::Status(status) => Ok(status.into()),
        other => Err(other),
    }
}

impl Shell<'_> {
    /// Returns the status that `&&` and `||` test, which many commands do not store as the error level.
    pub(super) fn execute(&mut self, command: &Command) -> Result<i32> {
        self.nested(|shell| shell.dispatch(command))
    }

    pub(super) fn nested(&mut self, action: impl FnOnce(&mut Self) -> Result<i32>) -> Result<i32> {
        self.thread.machine.check_running()?;
        if self.depth == MAX_DEPTH {
            self.jump = Some(Jump::Exit);
            return self.complain("Commands are nested too deeply.");
        }
        self.depth += 1;
        let status = action(self);
        self.depth -= 1;
        status.or_else(|failure| self.report(failure))
    }

    pub(super) fn report(&mut self, failure: Failure) -> Result<i32> {
        let error = system_error(failure)?;
        self.complain(&error.message().unwrap_or_else(|| format!("Error {}.", error.0)))
    }

    fn dispatch(&mut self, command: &Command) -> Result<i32> {
        match command {
            Command::Simple(text) => self.run_simple(&self.expand_late(text), false),
            Command::List(joint, commands) => self.run_list(*joint, commands),
            Command::Pipeline(stages) => self.run_pipeline(stages),
            Command::Redirected(command, redirections) => self.run_redirected(command, redirections),
            Command::If { negated, condition, then, otherwise } => {
                let chosen = if self.holds(condition) != *negated { Some(then) } else { otherwise.as_ref() };
                chosen.map_or(Ok(SUCCESS), |command| self.execute(command))
            }
            Command::For(header, body) => self.run_loop(header, body),
        }
    }

    fn run_list(&mut self, joint: Joint, commands: &[Command]) -> Result<i32> {
        let mut status = SUCCESS;
        for command in commands {
            status = self.execute(command)?;
            if self.jump.is_some() || joint == if status == SUCCESS { Joint::OnFailure } else { Joint::OnSuccess } {
                break;
            }
        }
        Ok(status)
    }

    fn holds(&self, condition: &Condition) -> bool {
        match condition {
            Condition::ErrorLevel(level) => {
                parse_number(&self.expand_late(level)).is_some_and(|it| self.error_level >= it)
            }
            Condition::Defined(name) => self.value(&self.expand_late(name)).is_some(),
            Condition::Exists(name) => {
                let (process, name) = (&self.thread.process, unquote(&self.expand_late(name)));
                io::metadata(process, &name).is_ok()
                    || Search::new(process, &name).is_ok_and(|mut it| it.next().is_some())
            }
            Condition::Compare { left, operator, right, ignore_case } => {
                let [left, right] = [left, right].map(|text| self.expand_late(text));
                let numbers = parse_number(&left).zip(parse_number(&right)).filter(|_| operator != "==");
                let flags = if *ignore_case { NORM_IGNORECASE } else { 0 };
                let as_text = || collate(&path::to_units(&left), &path::to_units(&right), flags);
                let accepted: &[&str] = match numbers.map_or_else(as_text, |(left, right)| left.cmp(&right)) {
                    Ordering::Less => &["neq", "lss", "leq"],
                    Ordering::Equal => &["==", "equ", "leq", "geq"],
                    Ordering::Greater => &["neq", "gtr", "geq"],
                };
                accepted.contains(&operator.as_str())
            }
        }
    }

    /// Runs `action` with one standard handle replaced by another, which is then closed.
    pub(super) fn with_stream<T>(
        &mut self,
        index: usize,
        handle: Handle,
        action: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let process = self.thread.process.clone();
        let own = io::standard_handle(&process, index)?;
        io::set_standard_handle(&process, index, handle)?;
        let result = action(self);
        io::set_standard_handle(&process, index, own)?;
        process.handles().close(handle).and(result)
    }

    fn open_target(&mut self, target: &Target) -> Result<Handle> {
        let (name, access, creation) = match target {
            Target::Stream(index) => return self.thread.process.handles().insert(self.stream(*index)?, false),
            Target::Read(name) => (name, GENERIC_READ, OPEN_EXISTING),
            Target::Write(name) => (name, GENERIC_WRITE, CREATE_ALWAYS),
            Target::Append(name) => (name, GENERIC_WRITE, OPEN_ALWAYS),
        };
        let handle =
            io::create_file(self.thread, &unquote(&self.expand_late(name)), access, SHARE_ALL, creation, 0, false)?;
        let file = io::file(&self.thread.process, handle)?;
        if creation == OPEN_ALWAYS && file.kind() == FileKind::Disk {
            file.seek(SeekFrom::End(0))?;
        }
        Ok(handle)
    }

    fn run_redirected(&mut self, command: &Command, redirections: &[Redirection]) -> Result<i32> {
        let Some((first, rest)) = redirections.split_first() else { return self.execute(command) };
        let handle = self.open_target(&first.target)?;
        self.with_stream(first.stream, handle, |shell| shell.nested(|shell| shell.run_redirected(command, rest)))
    }

    fn start_program(&mut self, application: String, line: &str) -> Result<Handle> {
        let spawn = Spawn {
            application: Some(application),
            command_line: path::to_units(line),
            environment: Some(self.scope.variables.clone()),
            inherit_handles: true,
            ..Spawn::default()
        };
        let spawned = child::spawn(self.thread, spawn)?;
        self.thread.process.handles().close(spawned.thread).map(|_| spawned.process)
    }

    pub(super) fn start_shell(&mut self, command: &str) -> Result<Handle> {
        self.start_program(super::path(), &format!("{} /s /c \"{command}\"", super::FILE_NAME))
    }

    /// Starts another interpreter whose output goes into a pipe. Returns it, and the pipe's other end.
    pub(super) fn start_piped(&mut self, command: &str) -> Result<(Handle, Handle)> {
        let (reader, writer) = io::create_pipe(&self.thread.process, 0, false)?;
        match self.with_stream(OUTPUT, writer, |shell| shell.start_shell(command)) {
            Ok(process) => Ok((process, reader)),
            Err(failure) => self.thread.process.handles().close(reader).and(Err(failure)),
        }
    }

    fn run_pipeline(&mut self, stages: &[String]) -> Result<i32> {
        let (mut processes, mut input) = (Vec::new(), None);
        for (index, stage) in stages.iter().enumerate() {
            let command = self.expand_late(stage);
            let start = |shell: &mut Self| match index + 1 < stages.len() {
                true => shell.start_piped(&command).map(|(process, reader)| (process, Some(reader))),
                false => shell.start_shell(&command).map(|process| (process, None)),
            };
            let process;
            (process, input) = match input {
                Some(reader) => self.with_stream(INPUT, reader, start)?,
                None => start(self)?,
            };
            processes.push(process);
        }
        for process in processes {
            self.error_level = child::reap(self.thread, process)? as i32;
        }
        Ok(self.error_level)
    }

    /// Each folder is tried with each extension of `PATHEXT` before the next.
    pub(super) fn find_program(&self, name: &str) -> Option<String> {
        let listed = if name.contains(path::is_separator) { None } else { self.variable("PATH") };
        let folders = format!(".;{}", listed.unwrap_or_default());
        let extensions = self.variable("PATHEXT").unwrap_or(".com;.exe;.bat;.cmd".into()).to_ascii_lowercase();
        let own = path::split_name(name).1.contains('.').then_some("");
        folders.split(';').find_map(|folder| {
            let mut names = own.into_iter().chain(extensions.split(';')).map(|extension| format!("{name}{extension}"));
            names.find_map(|name| io::search(&self.thread.process, folder, &name, "", false))
        })
    }

    /// A script that is not `called` takes the place of the one that starts it.
    pub(super) fn run_simple(&mut self, text: &str, called: bool) -> Result<i32> {
        let text = text.trim_start();
        let Some(&first) = words(text, super::syntax::is_delimiter).first() else { return Ok(SUCCESS) };
        if let Some(status) = self.run_built_in(text)? {
            return Ok(status);
        }
        let Some(program) = self.find_program(&unquote(first)) else {
            let status = self.complain(&format!("'{first}' is not a command, a program or a batch file."));
            self.error_level = NOT_FOUND;
            return status;
        };
        if is_script(&program) {
            let status = self.run_script(program, text)?;
            self.jump = self.jump.or((!called && !self.scripts.is_empty()).then_some(Jump::Return));
            return Ok(status);
        }
        let process = self.start_program(program, text)?;
        self.error_level = child::reap(self.thread, process)? as i32;
        Ok(self.error_level)
    }
}
