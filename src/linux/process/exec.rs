//! Choosing a process's next program, through any `#!` lines, and starting it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Access, AtFlags};

use super::{Process, Space};
use crate::fs::{self, FileView, Mode, OFlags};
use crate::linux::abi::{Abort, Errno, c, require};
use crate::linux::signal::SignalSet;
use crate::linux::task::Task;
use crate::loader::ImageFile;
use crate::loader::elf::{self, Invocation, Program};
use crate::machine::{GuestThread, Launch, LoadError, Stop, World};

/// How much of a script's first line counts, and how deep scripts may name scripts, as in Linux.
const FIRST_LINE: usize = 256;
const MAX_INTERPRETERS: usize = 5;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// A program that has been found and checked, with what it is to be given.
pub struct Successor {
    program: Program,
    executable: PathBuf,
    invoked_as: OsString,
    arguments: Vec<OsString>,
    environment: Vec<OsString>,
    blocked: SignalSet,
}

/// A file to execute, as the caller named it and as the view resolved it.
struct Candidate {
    name: OsString,
    path: PathBuf,
    file: File,
}

fn unreadable(path: impl Into<PathBuf>) -> impl FnOnce(Errno) -> LoadError {
    move |error| LoadError::Unreadable { path: path.into(), error: error.into() }
}

impl Candidate {
    fn open(view: &FileView, folder: &Path, name: &OsStr) -> Result<Self, LoadError> {
        let open = || {
            let opened = view.open(&folder.join(name), OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty())?;
            Ok(Self { name: name.into(), path: opened.path.clone(), file: opened.into_file()? })
        };
        open().map_err(unreadable(name))
    }

    fn check_permission(&self) -> Result<(), Errno> {
        require(self.file.metadata().is_ok_and(|status| status.is_file()), Errno::ACCESS)?;
        rustix::fs::accessat(rustix::fs::CWD, fs::descriptor_path(&self.file), Access::EXEC_OK, AtFlags::EACCESS)
    }
}

impl Successor {
    /// The program that the user named, which needs no permission to execute.
    pub fn first(world: &World, launch: &Launch, blocked: SignalSet) -> Result<Self, Stop> {
        let assignment = |(name, value): &(OsString, OsString)| [name.as_os_str(), value].join(OsStr::new("="));
        let mut environment: Vec<_> = launch.environment.iter().map(assignment).collect();
        if launch.environment.iter().all(|(name, _)| name != "PATH") {
            environment.push(format!("PATH={DEFAULT_PATH}").into());
        }
        let (view, folder) = (&world.files, &launch.current_folder);
        let mut candidate = Candidate::open(view, folder, launch.program.as_os_str())?;
        // A script is told its name as the user spelled it, if the guest can reach it that way.
        let spelled = launch.arguments.first();
        if let Some(name) = spelled.filter(|name| view.realpath(&folder.join(name)).as_ref() == Ok(&candidate.path)) {
            candidate.name = name.clone();
        }
        Ok(Self { blocked, ..Self::choose(view, folder, candidate, launch.arguments.clone(), environment)? })
    }

    fn choose(
        view: &FileView,
        folder: &Path,
        mut candidate: Candidate,
        mut arguments: Vec<OsString>,
        environment: Vec<OsString>,
    ) -> Result<Self, LoadError> {
        let invoked_as = candidate.name.clone();
        for _ in 0..MAX_INTERPRETERS {
            let mut start = [0; FIRST_LINE];
            let length = candidate.file.read_at(&mut start, 0).unwrap_or(0);
            let Some((interpreter, option)) = interpreter_line(&start[..length]) else {
                let program = Program::read(view, ImageFile::read(&candidate.path, candidate.file)?, folder)?;
                let (executable, blocked) = (candidate.path, SignalSet::default());
                return Ok(Self { program, executable, invoked_as, arguments, environment, blocked });
            };
            let leading = [Some(interpreter.into()), option.map(Into::into), Some(candidate.name)];
            arguments.splice(..arguments.len().min(1), leading.into_iter().flatten());
            candidate = Candidate::open(view, folder, interpreter)?;
            candidate.check_permission().map_err(unreadable(interpreter))?;
        }
        Err(unreadable(invoked_as)(Errno::LOOP))
    }

    /// Makes the calling host thread the new program's main thread.
    pub fn load(self, process: &Arc<Process>) -> Result<Task, Stop> {
        process.descriptors.close_on_exec();
        process.family.publish_command(self.arguments.iter().flat_map(|it| it.as_bytes().iter().copied().chain([0])));
        let invocation = Invocation {
            file_name: &self.invoked_as,
            arguments: &self.arguments,
            environment: &self.environment,
            stack_limit: process.limits.soft(c::RLIMIT_STACK),
        };
        let loaded = elf::load(&process.world, &self.program, &invocation)?;
        let space = Space {
            executable: self.executable,
            heap: (loaded.heap_start..loaded.heap_start).into(),
            mappings_end: loaded.mappings_end,
            libraries: loaded.libraries,
            stack: loaded.stack,
            initial_stack: loaded.initial_stack,
            futexes: Default::default(),
        };
        let thread = GuestThread::new(&loaded.machine, process.pid() as u32, loaded.cpu);
        let name = Path::new(&self.invoked_as).file_name().unwrap_or_default().as_bytes();
        process.signals.lock().begin_program(&thread.handle, self.blocked, name);
        let task = Task::new(thread, process.clone(), Arc::new(space));
        task.keep_timers_across_exec();
        Ok(task)
    }
}

impl Task {
    /// Replaces the program with `file`, which the guest called `name`. Everything that it returns ends the call.
    pub fn exec(
        &self,
        name: OsString,
        file: fs::OpenFile,
        arguments: Vec<OsString>,
        environment: Vec<OsString>,
    ) -> Result<Stop, Abort> {
        let candidate = Candidate { name, path: file.path.clone(), file: file.into_file().or(Err(Errno::ACCESS))? };
        candidate.check_permission()?;
        let folder = self.current_folder().unwrap_or_else(|_| "/".into());
        let chosen = Successor::choose(self.view(), &folder, candidate, arguments, environment);
        let successor = chosen.map_err(|error| match error {
            LoadError::Unreadable { error, .. } => Abort::from(error),
            LoadError::Missing { .. } => Errno::NOENT.into(),
            _ => Errno::NOEXEC.into(),
        })?;
        let blocked = self.blocked();
        self.process.signals.lock().keep_pending_of(self.tid);
        self.process.successor.lock().get_or_insert(Successor { blocked, ..successor });
        Ok(Stop::Cancelled)
    }
}

/// The interpreter that a `#!` line names, and the rest of the line, which is one argument.
fn interpreter_line(start: &[u8]) -> Option<(&OsStr, Option<&OsStr>)> {
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n' || byte == 0).next()?;
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let trim = |text: &[u8]| Some(text.iter().position(|b| !is_blank(b))?..=text.iter().rposition(|b| !is_blank(b))?);
    let line = &line[trim(line)?];
    let (interpreter, rest) = line.split_at(line.iter().position(is_blank).unwrap_or(line.len()));
    Some((OsStr::from_bytes(interpreter), trim(rest).map(|range| OsStr::from_bytes(&rest[range]))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreter_takes_the_rest_of_the_line_as_one_argument() {
        let parts = |interpreter, option: Option<&'static str>| Some((OsStr::new(interpreter), option.map(OsStr::new)));
        assert_eq!(interpreter_line(b"#!/bin/sh\necho"), parts("/bin/sh", None));
        assert_eq!(interpreter_line(b"#! /bin/env \tawk -f \n"), parts("/bin/env", Some("awk -f")));
        assert_eq!(interpreter_line(b"#!  \n/bin/sh"), None);
        assert_eq!(interpreter_line(b"\x7fELF"), None);
    }
}
