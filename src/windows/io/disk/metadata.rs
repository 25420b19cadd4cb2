//! What Windows knows about a file, made from what the host knows.

use std::path::Path;

use rustix::fs::Timespec;

use super::Volume;
use crate::fs::{FileType, Follow, Stat};
use crate::windows::io::flags::*;

/// From 1601 to 1970.
const EPOCH_SECONDS: i64 = 11_644_473_600;
const TICKS_PER_SECOND: i64 = 10_000_000;
const NANOSECONDS_PER_TICK: i64 = 100;
pub const CLUSTER_SIZE: u64 = 4096;
pub(super) const WRITE_PERMISSIONS: u32 = 0o222;

/// The attributes that the host has no place for.
pub(super) const REMEMBERED_ATTRIBUTES: u32 = FILE_ATTRIBUTE_HIDDEN
    | FILE_ATTRIBUTE_SYSTEM
    | FILE_ATTRIBUTE_ARCHIVE
    | FILE_ATTRIBUTE_TEMPORARY
    | FILE_ATTRIBUTE_OFFLINE
    | FILE_ATTRIBUTE_NOT_CONTENT_INDEXED;

/// What a guest set that the host cannot store. It lasts as long as the run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Remembered {
    pub attributes: Option<u32>,
    pub created: Option<i64>,
}

/// Times are `FILETIME`s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub attributes: u32,
    pub size: u64,
    pub created: i64,
    pub accessed: i64,
    pub written: i64,
    pub changed: i64,
    pub links: u32,
    pub index: u64,
    pub volume: u32,
}

impl Metadata {
    pub fn is_directory(&self) -> bool {
        self.attributes & FILE_ATTRIBUTE_DIRECTORY != 0
    }

    pub fn is_read_only(&self) -> bool {
        self.attributes & FILE_ATTRIBUTE_READONLY != 0
    }

    pub fn is_link(&self) -> bool {
        self.attributes & FILE_ATTRIBUTE_REPARSE_POINT != 0
    }

    pub fn reparse_tag(&self) -> u32 {
        if self.is_link() { IO_REPARSE_TAG_SYMLINK } else { 0 }
    }

    pub fn allocated(&self) -> u64 {
        self.size.next_multiple_of(CLUSTER_SIZE)
    }
}

fn file_time(seconds: i64, nanoseconds: u64) -> i64 {
    let whole = seconds.saturating_add(EPOCH_SECONDS).saturating_mul(TICKS_PER_SECOND);
    whole.saturating_add(nanoseconds as i64 / NANOSECONDS_PER_TICK)
}

pub(super) fn host_time(file_time: Option<i64>) -> Timespec {
    file_time.map_or(Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_OMIT }, |ticks| Timespec {
        tv_sec: ticks.div_euclid(TICKS_PER_SECOND) - EPOCH_SECONDS,
        tv_nsec: ticks.rem_euclid(TICKS_PER_SECOND) * NANOSECONDS_PER_TICK,
    })
}

pub(super) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

impl Volume {
    /// `path` is only needed to see whether a link leads to a folder.
    pub(super) fn describe(&self, stat: &Stat, path: Option<&Path>) -> Metadata {
        let remembered = self.remembered.read().get(&super::identity(stat)).copied().unwrap_or_default();
        let leads_to_folder =
            |path| self.files.stat(path, Follow::Yes).is_ok_and(|it| kind(&it) == FileType::Directory);
        let (own, usual) = match kind(stat) {
            FileType::Directory => (FILE_ATTRIBUTE_DIRECTORY, 0),
            FileType::Symlink if path.is_some_and(leads_to_folder) => {
                (FILE_ATTRIBUTE_REPARSE_POINT | FILE_ATTRIBUTE_DIRECTORY, 0)
            }
            FileType::Symlink => (FILE_ATTRIBUTE_REPARSE_POINT, FILE_ATTRIBUTE_ARCHIVE),
            _ if stat.st_mode & WRITE_PERMISSIONS == 0 => (FILE_ATTRIBUTE_READONLY, FILE_ATTRIBUTE_ARCHIVE),
            _ => (0, FILE_ATTRIBUTE_ARCHIVE),
        };
        let attributes = own | remembered.attributes.unwrap_or(usual);
        let written = file_time(stat.st_mtime, stat.st_mtime_nsec);
        let changed = file_time(stat.st_ctime, stat.st_ctime_nsec);
        Metadata {
            attributes: if attributes == 0 { FILE_ATTRIBUTE_NORMAL } else { attributes },
            size: if kind(stat) == FileType::RegularFile { stat.st_size as u64 } else { 0 },
            created: remembered.created.unwrap_or(written.min(changed)),
            accessed: file_time(stat.st_atime, stat.st_atime_nsec),
            written,
            changed,
            links: if kind(stat) == FileType::Directory { 1 } else { stat.st_nlink as u32 },
            index: stat.st_ino,
            volume: (stat.st_dev ^ stat.st_dev >> 32) as u32,
        }
    }
}
