//! Changing an open file's attributes, times and names.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::metadata::{REMEMBERED_ATTRIBUTES, WRITE_PERMISSIONS, host_time, kind};
use super::{DiskFile, Name, Result, identity, status};
use crate::fs::{Errno, FileType, Follow, Mode, RenameFlags, Timestamps};
use crate::windows::codes::Status;
use crate::windows::io::flags::*;

const OWNER_MAY_WRITE: u32 = 0o200;

impl DiskFile {
    /// Asks the view, so that a refusal is noted for the hint about `--mount`.
    fn check_changeable(&self) -> Result<()> {
        if !self.on_read_only_mount {
            return Ok(());
        }
        self.node.volume.files.place_to_change(&self.path()?, Follow::No).map(drop).map_err(status)
    }

    pub fn set_attributes(&self, attributes: u32) -> Result<()> {
        self.check_changeable()?;
        let (volume, stat) = (&self.node.volume, self.stat()?);
        let mut remembered = attributes & REMEMBERED_ATTRIBUTES;
        let read_only = attributes & FILE_ATTRIBUTE_READONLY;
        if kind(&stat) != FileType::RegularFile {
            // On a Windows folder the attribute is only a label.
            remembered |= read_only;
        } else if (read_only != 0) != (stat.st_mode & WRITE_PERMISSIONS == 0) {
            let mode = if read_only != 0 { stat.st_mode & !WRITE_PERMISSIONS } else { stat.st_mode | OWNER_MAY_WRITE };
            rustix::fs::chmod(crate::fs::descriptor_path(self.contents()?), Mode::from_raw_mode(mode))
                .map_err(status)?;
        }
        volume.remembered.write().entry(self.node.identity).or_default().attributes = Some(remembered);
        Ok(())
    }

    /// `None` leaves a time as it is.
    pub fn set_times(&self, created: Option<i64>, accessed: Option<i64>, written: Option<i64>) -> Result<()> {
        self.check_changeable()?;
        let volume = &self.node.volume;
        let created = created.unwrap_or(self.metadata()?.created);
        let times = Timestamps { last_access: host_time(accessed), last_modification: host_time(written) };
        match self.fd.as_ref().map(|fd| rustix::fs::futimens(fd, &times)) {
            // The descriptor only names the file.
            None | Some(Err(Errno::BADF)) => volume.files.utimes(&self.path()?, &times, Follow::No),
            Some(result) => result,
        }
        .map_err(status)?;
        volume.remembered.write().entry(self.node.identity).or_default().created = Some(created);
        Ok(())
    }

    pub(super) fn check_deletable(&self, even_if_read_only: bool) -> Result<()> {
        self.check_changeable()?;
        if !even_if_read_only && self.metadata()?.is_read_only() {
            return Err(Status::CANNOT_DELETE);
        }
        Ok(())
    }

    /// Removes the name now, while other handles go on using the file.
    pub fn unlink(&self, even_if_read_only: bool) -> Result<()> {
        self.check_deletable(even_if_read_only)?;
        let path = self.path()?;
        self.node.remove(&path)?;
        self.node.renamed(&path, &Name::Unknown);
        Ok(())
    }

    /// Has the name removed when the last handle closes. Until then the file cannot be opened.
    pub fn doom(&self, even_if_read_only: bool) -> Result<()> {
        self.check_deletable(even_if_read_only)?;
        let path = self.path()?;
        if kind(&self.stat()?) == FileType::Directory && !self.node.volume.files.list(&path).map_err(status)?.is_empty()
        {
            return Err(Status::DIRECTORY_NOT_EMPTY);
        }
        self.node.state.lock().doomed = Some(path);
        Ok(())
    }

    pub fn reprieve(&self) {
        self.node.state.lock().doomed = None;
    }

    pub fn is_doomed(&self) -> bool {
        self.node.state.lock().doomed.is_some()
    }

    pub fn set_delete_on_close(&self, delete: bool) {
        self.delete_on_close.store(delete, Relaxed);
    }

    /// Looks at what a new name means now. Returns its host spelling, which is that of any file to be replaced.
    fn clear_way(&self, to: &Path, replace: bool, even_if_open: bool) -> Result<PathBuf> {
        let volume = &self.node.volume;
        let (existing, to) = volume.in_any_case(to, |path| volume.files.stat(path, Follow::No));
        let stat = match existing {
            Err(Errno::NOENT) => return Ok(to),
            existing => existing.map_err(status)?,
        };
        if identity(&stat) == self.node.identity && self.path()? == to {
            return Ok(to);
        }
        if !replace {
            return Err(Status::OBJECT_NAME_COLLISION);
        }
        let (other, metadata) = (volume.node(identity(&stat)), volume.describe(&stat, None));
        if metadata.is_read_only() || (!even_if_open && (metadata.is_directory() || other.openings() > 0)) {
            return Err(Status::ACCESS_DENIED);
        }
        other.leave(other.join(Name::Unknown, DELETE, SHARE_ALL)?, false);
        Ok(to)
    }

    /// With `posix`, what is replaced may be open, or an empty folder.
    pub fn rename(&self, to: &Path, replace: bool, posix: bool) -> Result<()> {
        let (volume, from) = (&self.node.volume, self.path()?);
        let existing = self.clear_way(to, replace, posix)?;
        let spelled = to.file_name().map_or_else(|| existing.clone(), |name| existing.with_file_name(name));
        let rename =
            |from, to| volume.files.rename(from, to, RenameFlags::empty()).map_err(|error| volume.status_at(to, error));
        rename(&from, &existing)?;
        if spelled != existing {
            rename(&existing, &spelled)?;
        }
        let real = spelled.parent().and_then(|folder| volume.files.realpath(folder).ok());
        let real = real.zip(spelled.file_name()).map(|(folder, name)| folder.join(name));
        self.node.renamed(&from, &Name::Path(real.unwrap_or(spelled)));
        Ok(())
    }

    /// Gives the file another name.
    pub fn link(&self, to: &Path, replace: bool) -> Result<()> {
        if self.is_directory {
            return Err(Status::FILE_IS_A_DIRECTORY);
        }
        let (volume, from, to) = (&self.node.volume, self.path()?, self.clear_way(to, replace, false)?);
        let link = || volume.files.link(&from, &to, Follow::No);
        match link() {
            Err(Errno::EXIST) if replace && from == to => Ok(()),
            Err(Errno::EXIST) if replace => volume.files.unlink(&to).and_then(|()| link()),
            result => result,
        }
        .map_err(|error| volume.status_at(&to, error))
    }

    /// Where a link that was opened as itself leads, in the host's spelling.
    pub fn link_target(&self) -> Result<PathBuf> {
        if kind(&self.stat()?) != FileType::Symlink {
            return Err(Status::NOT_A_REPARSE_POINT);
        }
        self.node.volume.files.readlink(&self.path()?).map_err(status)
    }

    /// Replaces an empty file or folder with a symbolic link.
    pub fn become_link(&self, target: &Path) -> Result<()> {
        let path = self.path()?;
        self.unlink(true)?;
        self.node.volume.files.symlink(target, &path).map_err(status)
    }
}
