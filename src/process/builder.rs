//! Describing a program one choice at a time, and running it with its output captured.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Program;
use crate::fs::Mount;
use crate::machine::Stop;

/// How a program ended, and what it wrote. A stream that was redirected elsewhere is empty here.
#[derive(Clone, Debug)]
pub struct Output {
    pub stop: Stop,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Program {
    /// A program that is not in a file. The guest sees it under the file name `name`, alone in a folder.
    pub fn from_bytes(name: impl AsRef<Path>, bytes: &[u8]) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(name.as_ref().file_name().ok_or(io::ErrorKind::InvalidFilename)?);
        std::fs::write(&path, bytes)?;
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o500))?;
        Ok(Self { own_folder: Some(folder.into()), ..Self::new(path) })
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Starts the guest in this folder, which is then shared in place of the host's current one.
    #[must_use]
    pub fn current_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.current_folder = Some(folder.into());
        self
    }

    /// Shares a host folder or file. A [`Mount`] is parsed from the text that `--mount` takes.
    #[must_use]
    pub fn mount(mut self, mount: Mount) -> Self {
        self.mounts.push(mount);
        self
    }

    /// Makes these bytes the standard input, which one run uses up.
    pub fn input(mut self, bytes: &[u8]) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes)?;
        file.rewind()?;
        self.stdio[0] = Some(Arc::new(file.into()));
        Ok(self)
    }

    /// Runs the program to its end, with the host's standard streams unless
    /// [`stdio`](Self::stdio) gives others.
    pub fn run(&self) -> Stop {
        self.prepare().map_or_else(|stop| stop, |prepared| prepared.run())
    }

    /// As [`run`](Self::run), but the streams that are not set are captured, and the input is empty.
    pub fn output(&self) -> io::Result<Output> {
        let mut program = self.clone();
        let capture = Capture::attach(&mut program)?;
        capture.finish(program.run())
    }
}

/// Standard streams that are files, so that the guest never waits for a reader.
pub(crate) struct Capture([File; 3]);

impl Capture {
    pub fn attach(program: &mut Program) -> io::Result<Self> {
        let files = [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
        for (stream, file) in program.stdio.iter_mut().zip(&files).filter(|(stream, _)| stream.is_none()) {
            *stream = Some(Arc::new(file.try_clone()?.into()));
        }
        Ok(Self(files))
    }

    pub fn stdout(&self) -> io::Result<Vec<u8>> {
        contents(&self.0[1])
    }

    pub fn stderr(&self) -> io::Result<Vec<u8>> {
        contents(&self.0[2])
    }

    pub fn finish(&self, stop: Stop) -> io::Result<Output> {
        Ok(Output { stop, stdout: self.stdout()?, stderr: self.stderr()? })
    }
}

/// Leaves the position alone, which the guest shares.
fn contents(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes)
}
