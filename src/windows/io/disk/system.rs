//! Drive `C:`: the system's folders, and the built-in DLLs as read-only files that are made when they are asked for.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{MemfdFlags, memfd_create};

use super::open::check_kind;
use super::{DiskFile, Name, Result, Volume, status};
use crate::fs::{FileType, FileView, Stat};
use crate::memory::Width;
use crate::windows::codes::Status;
use crate::windows::io::flags::*;
use crate::windows::io::path::{self, SYSTEM_FOLDER, SYSTEM_FOLDERS, WOW64_FOLDER};
use crate::windows::library;

/// Something on drive `C:`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemEntry {
    folder: &'static str,
    /// `None` for the folder itself.
    file: Option<&'static str>,
    /// Of the files there. A 32-bit program sees its own DLLs in System32, as it does on Windows.
    width: Width,
}

impl SystemEntry {
    pub fn folder(folder: &'static str, viewer: Width) -> Self {
        Self { folder, file: None, width: if folder == WOW64_FOLDER { Width::Bits32 } else { viewer } }
    }

    pub fn child(self, name: &str) -> Result<Self> {
        self.children().find(|child| child.name().eq_ignore_ascii_case(name)).ok_or(Status::OBJECT_NAME_NOT_FOUND)
    }

    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        let is_inside = move |it: &&str| *it != self.folder && path::join(self.folder, path::split_name(it).1) == *it;
        let folders = SYSTEM_FOLDERS.into_iter().filter(is_inside).map(move |it| Self::folder(it, self.width));
        let files = matches!(self.folder, SYSTEM_FOLDER | WOW64_FOLDER).then(library::system_file_names);
        folders.chain(files.into_iter().flatten().map(move |file| Self { file: Some(file), ..self }))
    }

    pub(super) fn name(self) -> &'static str {
        self.file.unwrap_or_else(|| path::split_name(self.folder).1)
    }

    pub(super) fn path(self) -> String {
        self.file.map_or_else(|| self.folder.into(), |file| path::join(self.folder, file))
    }

    fn contents(self) -> Option<Vec<u8>> {
        library::system_file(self.file?, self.width)
    }

    pub(super) fn stat(self) -> Result<Stat> {
        const READABLE: u32 = 0o444;
        let mut stat = FileView::stat_of_made_up_folder(Path::new(&self.path())).map_err(status)?;
        if let Some(contents) = self.contents() {
            (stat.st_mode, stat.st_size) = (FileType::RegularFile.as_raw_mode() | READABLE, contents.len() as i64);
        }
        Ok(stat)
    }
}

/// A host file that has no place on any disk.
pub fn in_memory(name: &str, contents: &[u8]) -> std::io::Result<File> {
    let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
    file.write_all(contents).map(|()| file)
}

impl Volume {
    pub fn open_system_entry(self: &Arc<Self>, entry: SystemEntry, how: &Open) -> Result<DiskFile> {
        if how.disposition == Disposition::Create {
            return Err(Status::OBJECT_NAME_COLLISION);
        }
        let is_directory = entry.file.is_none();
        check_kind(is_directory, false, how)?;
        if !is_directory && (how.access & (ANY_WRITE | DELETE) != 0 || how.disposition.truncates()) {
            return Err(Status::ACCESS_DENIED);
        }
        let file = entry.contents().map(|contents| in_memory(entry.name(), &contents)).transpose();
        let fd = file.map_err(|_| Status::NO_MEMORY)?.map(|file| Arc::new(file.into()));
        let mut file = self.attach(fd, &entry.stat()?, Name::System(entry), how)?;
        (file.is_directory, file.on_read_only_mount) = (is_directory, true);
        Ok(file)
    }
}
