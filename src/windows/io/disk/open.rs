//! Opening and creating, by `NtCreateFile`'s rules.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::metadata::{REMEMBERED_ATTRIBUTES, kind};
use super::{DiskFile, Name, Result, Volume, identity, status};
use crate::fs::{Errno, FileType, Follow, Mode, OFlags, OpenFile, Stat};
use crate::windows::codes::Status;
use crate::windows::io::file::Device;
use crate::windows::io::flags::*;
use crate::windows::io::stream::Stream;

fn host_flags(how: &Open) -> OFlags {
    let writes = how.access & ANY_WRITE != 0 || how.disposition.truncates();
    let flags = match (how.access & (FILE_READ_DATA | FILE_EXECUTE) != 0, writes) {
        _ if how.has(FILE_DIRECTORY_FILE) => OFlags::PATH,
        (false, false) => OFlags::PATH,
        (true, false) => OFlags::RDONLY,
        (false, true) => OFlags::WRONLY,
        (true, true) => OFlags::RDWR,
    };
    let mut flags = flags | OFlags::NONBLOCK;
    flags.set(OFlags::APPEND, appends(how));
    flags.set(OFlags::NOFOLLOW, how.has(FILE_OPEN_REPARSE_POINT) || how.disposition == Disposition::Create);
    flags
}

fn appends(how: &Open) -> bool {
    how.access & ANY_WRITE == FILE_APPEND_DATA
}

impl Volume {
    /// `folder` if the name ended with a separator.
    pub fn open(self: &Arc<Self>, path: &Path, folder: bool, how: &Open) -> Result<(Device, Opened)> {
        let (OpenFile { fd, path, read_only }, created) = self.find_or_create(path, folder, how)?;
        let stat = fd.as_ref().map_or_else(|| self.files.stat(&path, Follow::No), rustix::fs::fstat).map_err(status)?;
        let fd = fd.map(Arc::new);
        if let (Some(fd), FileType::Fifo | FileType::CharacterDevice) = (&fd, kind(&stat)) {
            return Ok((Device::Stream(Stream::new(fd.clone(), &stat)), Opened::Existing));
        }
        if created {
            self.remembered.write().remove(&identity(&stat));
        }
        let metadata = self.describe(&stat, Some(&path));
        check_kind(metadata.is_directory(), folder, how)?;
        if !created && !metadata.is_directory() {
            let concealed =
                metadata.attributes & !how.attributes & (FILE_ATTRIBUTE_HIDDEN | FILE_ATTRIBUTE_SYSTEM) != 0;
            let overwrites = how.disposition.truncates();
            if (metadata.is_read_only() && (how.access & ANY_WRITE != 0 || overwrites)) || (overwrites && concealed) {
                return Err(Status::ACCESS_DENIED);
            }
        }
        let mut file = self.attach(fd, &stat, Name::Path(path), how)?;
        (file.is_directory, file.on_read_only_mount) = (metadata.is_directory(), read_only);
        let opened = match how.disposition {
            _ if created => Opened::Created,
            Disposition::Supersede => Opened::Superseded,
            Disposition::Overwrite | Disposition::OverwriteIf => Opened::Overwritten,
            _ => Opened::Existing,
        };
        if how.has(FILE_DELETE_ON_CLOSE) {
            file.check_deletable(created)?;
            file.delete_on_close.store(true, Relaxed);
        }
        if opened != Opened::Existing && metadata.size > 0 {
            file.set_len(0)?;
        }
        let unusual = how.attributes & (REMEMBERED_ATTRIBUTES | FILE_ATTRIBUTE_READONLY) & !FILE_ATTRIBUTE_ARCHIVE;
        if opened != Opened::Existing && unusual != 0 {
            file.set_attributes(metadata.attributes | unusual)?;
        }
        Ok((Device::Disk(file), opened))
    }

    /// A file that the host opened for the guest.
    pub fn adopt(self: &Arc<Self>, fd: Arc<OwnedFd>, stat: &Stat) -> Result<DiskFile> {
        let mut file = self.attach(Some(fd), stat, Name::Unknown, &Open::existing(0, 0))?;
        (file.position, file.on_read_only_mount) = (None, true);
        Ok(file)
    }

    pub(super) fn attach(
        self: &Arc<Self>,
        fd: Option<Arc<OwnedFd>>,
        stat: &Stat,
        name: Name,
        how: &Open,
    ) -> Result<DiskFile> {
        let node = self.node(identity(stat));
        let overwriting = if how.disposition.truncates() { FILE_WRITE_DATA } else { 0 };
        let id = node.join(name, how.access | overwriting, how.share)?;
        Ok(DiskFile {
            fd,
            node,
            id,
            position: Some(Mutex::new(0)),
            is_directory: false,
            appends: appends(how),
            on_read_only_mount: false,
            delete_on_close: false.into(),
            listing: Mutex::default(),
        })
    }

    /// Also says whether it was created.
    fn find_or_create(&self, path: &Path, folder: bool, how: &Open) -> Result<(OpenFile, bool)> {
        let flags = host_flags(how);
        let open = |path: &Path| match self.files.open(path, flags, Mode::empty()) {
            // Folders and links have no contents, but may be opened with any access.
            Err(Errno::ISDIR | Errno::LOOP) => {
                self.files.open(path, OFlags::PATH | (flags & OFlags::NOFOLLOW), Mode::empty())
            }
            result => result,
        };
        let (found, path) = self.in_any_case(path, open);
        let found = match found {
            Err(Errno::NOENT) if how.disposition.creates() => {
                if folder && !how.has(FILE_DIRECTORY_FILE) {
                    return Err(Status::OBJECT_NAME_INVALID);
                }
                match self.create(&path, flags, how) {
                    // Another thread or process came first.
                    Err(Errno::EXIST) => open(&path),
                    created => return Ok((created.map_err(|error| self.status_at(&path, error))?, true)),
                }
            }
            found => found,
        };
        match found {
            Ok(_) | Err(Errno::ACCESS) if how.disposition == Disposition::Create => Err(Status::OBJECT_NAME_COLLISION),
            found => Ok((found.map_err(|error| self.status_at(&path, error))?, false)),
        }
    }

    fn create(&self, path: &Path, flags: OFlags, how: &Open) -> crate::fs::Result<OpenFile> {
        if how.has(FILE_DIRECTORY_FILE) {
            self.files.mkdir(path, Mode::from_raw_mode(0o777))?;
            return self.files.open(path, flags, Mode::empty());
        }
        self.files.open(
            path,
            flags.difference(OFlags::PATH) | OFlags::CREATE | OFlags::EXCL,
            Mode::from_raw_mode(0o666),
        )
    }
}

pub(super) fn check_kind(is_directory: bool, spelled_as_folder: bool, how: &Open) -> Result<()> {
    match is_directory {
        true if how.has(FILE_NON_DIRECTORY_FILE) => Err(Status::FILE_IS_A_DIRECTORY),
        true if how.disposition.truncates() => Err(Status::OBJECT_NAME_COLLISION),
        false if how.has(FILE_DIRECTORY_FILE) => Err(Status::NOT_A_DIRECTORY),
        false if spelled_as_folder => Err(Status::OBJECT_NAME_INVALID),
        _ => Ok(()),
    }
}
