//! Reading a file's headers, which decide everything that follows.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::fs::{FileView, Mode, OFlags};
use crate::host::MappedFile;
use crate::image::{Image, ImageError, Structure};
use crate::machine::{Event, LoadError, Machine};
use crate::memory::MapError;

/// An open file whose headers are sound.
#[derive(Clone, Debug)]
pub struct ImageFile {
    /// In the guest's view.
    pub path: PathBuf,
    pub contents: Arc<MappedFile>,
    pub image: Image,
}

impl ImageFile {
    /// Opens a path of the guest's view.
    pub fn open(files: &FileView, path: &Path) -> Result<Self, LoadError> {
        Self::parse(path, map_whole(files, path))
    }

    /// Reads the headers of a file that is already open, and that the guest knows as `path`.
    pub fn read(path: &Path, file: File) -> Result<Self, LoadError> {
        Self::parse(path, map_regular(file))
    }

    fn parse(path: &Path, contents: io::Result<MappedFile>) -> Result<Self, LoadError> {
        let contents = Arc::new(contents.map_err(|error| LoadError::Unreadable { path: path.into(), error })?);
        let image = Image::parse(contents.clone()).map_err(bad_image(path))?;
        Ok(Self { path: path.into(), contents, image })
    }

    pub(super) fn report(&self, machine: &Machine) {
        machine.emit(|| Event::HeadersRead { path: self.path.clone(), image: self.image.clone() });
    }
}

/// The contents of a regular file of the guest's view.
pub fn map_whole(files: &FileView, path: &Path) -> io::Result<MappedFile> {
    // Without NONBLOCK, a named pipe would keep us waiting for a writer.
    map_regular(files.open(path, OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty())?.into_file()?)
}

fn map_regular(file: File) -> io::Result<MappedFile> {
    match file.metadata()?.file_type() {
        kind if kind.is_file() => MappedFile::new(file),
        kind if kind.is_dir() => Err(rustix::io::Errno::ISDIR.into()),
        _ => Err(io::Error::new(io::ErrorKind::PermissionDenied, "not a regular file")),
    }
}

pub(super) fn bad_image(path: &Path) -> impl Fn(ImageError) -> LoadError {
    move |error| LoadError::BadImage { path: path.into(), error }
}

pub(super) fn no_room(path: &Path, what: &'static str) -> impl Fn(MapError) -> LoadError {
    move |error| LoadError::NoRoom { path: path.into(), what, error, asked_by: None }
}

/// For memory whose size or place the file chooses.
pub(super) fn asks_too_much(path: &Path, what: &'static str, header: Structure) -> impl Fn(MapError) -> LoadError {
    move |error| LoadError::NoRoom { path: path.into(), what, error, asked_by: Some(header) }
}

pub(super) fn not_loadable(path: &Path, reason: impl ToString) -> LoadError {
    LoadError::NotLoadable { path: path.into(), reason: reason.to_string() }
}
