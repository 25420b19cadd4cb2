//! An open file or folder: reading, writing and its position.

use std::io::SeekFrom;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustix::fs as host;
use rustix::io::retry_on_intr;

use super::{Metadata, Name, Node, Result, Search, status};
use crate::fs::{Follow, Stat};
use crate::windows::codes::Status;
use crate::windows::io::path;

pub struct DiskFile {
    /// A folder with no host folder behind it has none.
    pub(super) fd: Option<Arc<OwnedFd>>,
    pub node: Arc<Node>,
    pub(super) id: u64,
    /// Kept here to save system calls, unless the descriptor, and so its position, is shared with the host.
    pub(super) position: Option<Mutex<u64>>,
    pub is_directory: bool,
    pub(super) appends: bool,
    pub(super) on_read_only_mount: bool,
    pub(super) delete_on_close: std::sync::atomic::AtomicBool,
    /// Where a listing through this handle has got to.
    pub listing: Mutex<Option<Search>>,
}

impl DiskFile {
    /// The host file, which folders do not offer.
    pub fn contents(&self) -> Result<&Arc<OwnedFd>> {
        self.fd.as_ref().filter(|_| !self.is_directory).ok_or(Status::INVALID_DEVICE_REQUEST)
    }

    pub fn name(&self) -> Name {
        self.node.name(self.id)
    }

    pub fn path(&self) -> Result<PathBuf> {
        match self.name() {
            Name::Path(path) => Ok(path),
            _ => Err(Status::ACCESS_DENIED),
        }
    }

    /// With its drive.
    pub fn windows_path(&self) -> Result<String> {
        match self.name() {
            Name::Path(path) => Ok(path::to_windows(&path)),
            Name::System(entry) => Ok(entry.path()),
            Name::Unknown => Err(Status::OBJECT_PATH_INVALID),
        }
    }

    pub(super) fn stat(&self) -> Result<Stat> {
        match &self.fd {
            _ if self.on_read_only_mount
                && let Name::System(entry) = self.name() =>
            {
                entry.stat()
            }
            Some(fd) => host::fstat(fd).map_err(status),
            None => self.node.volume.files.stat(&self.path()?, Follow::No).map_err(status),
        }
    }

    pub fn metadata(&self) -> Result<Metadata> {
        let path = if self.is_directory { self.path().ok() } else { None };
        Ok(self.node.volume.describe(&self.stat()?, path.as_deref()))
    }

    pub fn size(&self) -> Result<u64> {
        Ok(if self.is_directory { 0 } else { self.stat()?.st_size as u64 })
    }

    /// Reads at `offset`, or else at the position, which then follows the bytes read.
    pub fn read(&self, bytes: &mut [u8], offset: Option<u64>) -> Result<usize> {
        let fd = self.contents()?;
        let Some(position) = &self.position else {
            self.move_to(offset)?;
            return retry_on_intr(|| rustix::io::read(fd, &mut *bytes)).map_err(status);
        };
        let mut position = position.lock();
        let start = offset.unwrap_or(*position);
        self.check_locks(start, bytes.len(), false)?;
        let count = retry_on_intr(|| rustix::io::pread(fd, &mut *bytes, start)).map_err(status)?;
        *position = start + count as u64;
        Ok(count)
    }

    /// Writes all of `bytes`. [`Self::END`] as the offset appends.
    pub fn write(&self, bytes: &[u8], offset: Option<u64>) -> Result<usize> {
        let fd = self.contents()?;
        let mut position = self.position.as_ref().map(Mutex::lock);
        let offset = if self.appends || offset == Some(Self::END) { Some(self.size()?) } else { offset };
        match &mut position {
            Some(position) => {
                **position = offset.unwrap_or(**position);
                self.check_locks(**position, bytes.len(), true)?;
            }
            None => self.move_to(offset)?,
        }
        let mut rest = bytes;
        while !rest.is_empty() {
            let count = retry_on_intr(|| match &mut position {
                Some(position) => rustix::io::pwrite(fd, rest, **position).inspect(|&count| **position += count as u64),
                None => rustix::io::write(fd, rest),
            });
            rest = &rest[count.map_err(status)?..];
        }
        Ok(bytes.len())
    }

    pub const END: u64 = u64::MAX;

    fn move_to(&self, offset: Option<u64>) -> Result<()> {
        offset.map_or(Ok(()), |offset| self.seek(SeekFrom::Start(offset)).map(drop))
    }

    pub fn position(&self) -> Result<u64> {
        match &self.position {
            Some(position) => Ok(*position.lock()),
            None => host::tell(self.contents()?).map_err(status),
        }
    }

    /// Where a seek would lead, which may be before the start.
    pub fn locate(&self, to: SeekFrom) -> Result<i64> {
        Ok(match to {
            SeekFrom::Start(offset) => offset as i64,
            SeekFrom::Current(distance) => (self.position()? as i64).wrapping_add(distance),
            SeekFrom::End(distance) => (self.size()? as i64).wrapping_add(distance),
        })
    }

    pub fn seek(&self, to: SeekFrom) -> Result<u64> {
        let offset = u64::try_from(self.locate(to)?).map_err(|_| Status::INVALID_PARAMETER)?;
        match &self.position {
            Some(position) => *position.lock() = offset,
            None => drop(host::seek(self.contents()?, host::SeekFrom::Start(offset)).map_err(status)?),
        }
        Ok(offset)
    }

    pub fn set_len(&self, size: u64) -> Result<()> {
        if self.node.mappings.load(Relaxed) > 0 && size < self.size()? {
            return Err(Status::USER_MAPPED_FILE);
        }
        host::ftruncate(self.contents()?, size).map_err(status)
    }

    /// The bytes of its disk: in all, free for this user, and free.
    pub fn space(&self) -> Result<[u64; 3]> {
        let disk = host::fstatvfs(self.fd.as_ref().ok_or(Status::INVALID_DEVICE_REQUEST)?).map_err(status)?;
        Ok([disk.f_blocks, disk.f_bavail, disk.f_bfree].map(|blocks| blocks.saturating_mul(disk.f_frsize)))
    }

    pub fn flush(&self) -> Result<()> {
        self.contents().map_or(Ok(()), |fd| host::fdatasync(fd).map_err(status))
    }
}

impl Drop for DiskFile {
    fn drop(&mut self) {
        self.node.leave(self.id, *self.delete_on_close.get_mut());
    }
}
