//! The names in a folder, and look-up without regard to letter case for Windows guests.

use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{RawDir, openat};

use super::share::Source;
use super::{Errno, FileType, FileView, Follow, Mode, OFlags, Result, made_up_inode, strip_folder};

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: OsString,
    /// `Unknown` on host file systems that do not record it.
    pub kind: FileType,
    pub inode: u64,
}

impl FileView {
    /// The folder's entries in the host's order, without `.` and `..`.
    pub fn list(&self, path: &Path) -> Result<Vec<Entry>> {
        let folder = self.open(path, OFlags::DIRECTORY, Mode::empty())?;
        let mut entries = self.list_open(folder.fd.as_ref().map(std::os::fd::AsFd::as_fd), &folder.path)?;
        entries.retain(|entry| entry.name != "." && entry.name != "..");
        Ok(entries)
    }

    /// The entries, with `.` and `..`, of a folder that [`Self::open`] returned.
    pub fn list_open(&self, folder: Option<BorrowedFd>, path: &Path) -> Result<Vec<Entry>> {
        let made_up = |name: &OsStr, path: &Path| Entry {
            name: name.to_owned(),
            kind: FileType::Directory,
            inode: made_up_inode(path),
        };
        let mut entries = match folder {
            Some(folder) => read_entries(folder)?,
            None => vec![made_up(".".as_ref(), path), made_up("..".as_ref(), path.parent().unwrap_or(path))],
        };
        for share in &self.shares {
            let Some(name) = strip_folder(&share.guest, path).and_then(|rest| rest.iter().next()) else { continue };
            let child = path.join(name);
            entries.retain(|entry| entry.name != name);
            if child != share.guest || !matches!(share.source, Source::Host(_)) {
                entries.push(made_up(name, &child));
            } else if let Ok(stat) = self.stat(&child, Follow::No) {
                let kind = FileType::from_raw_mode(stat.st_mode);
                entries.push(Entry { name: name.to_owned(), kind, inode: stat.st_ino });
            }
        }
        Ok(entries)
    }

    /// Respells each component of `path` as the existing name that differs from it only in letter case. An exact match
    /// wins. From the first component that does not exist, the rest is kept as given, ready to be created.
    pub fn match_case(&self, path: &Path) -> PathBuf {
        let exists = |path: &Path| self.locate(path, Follow::No).is_ok_and(|found| self.stat_location(&found).is_ok());
        if exists(path) {
            return path.to_owned();
        }
        let known = path.ancestors().skip(1).find(|folder| exists(folder)).unwrap_or(Path::new("/"));
        let mut matched = known.to_owned();
        let mut names = path.strip_prefix(known).unwrap_or(path).iter();
        for name in names.by_ref() {
            let spellings = self.list(&matched).unwrap_or_default().into_iter().map(|entry| entry.name);
            let found =
                spellings.filter(|other| equal_but_for_case(other, name)).min_by_key(|s| (s != name, s.clone()));
            matched.push(found.as_deref().unwrap_or(name));
            if found.is_none() {
                break;
            }
        }
        matched.extend(names);
        // The probes above are not what the guest asked for.
        path.ancestors().for_each(|probe| self.refusals.forget_read(probe));
        matched
    }
}

fn read_entries(folder: BorrowedFd) -> Result<Vec<Entry>> {
    // Opened again, so that it has a position of its own.
    let own = match openat(folder, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(Vec::new()),
        opened => opened?,
    };
    let (mut buffer, mut entries) = ([MaybeUninit::uninit(); 32 << 10], Vec::new());
    let mut reader = RawDir::new(own, &mut buffer);
    // A folder that has been removed is empty.
    while let Some(entry) = reader.next().filter(|entry| !matches!(entry, Err(Errno::NOENT))).transpose()? {
        let name = OsStr::from_bytes(entry.file_name().to_bytes()).to_owned();
        entries.push(Entry { name, kind: entry.file_type(), inode: entry.ino() });
    }
    Ok(entries)
}

fn equal_but_for_case(a: &OsStr, b: &OsStr) -> bool {
    // Windows folds one character to one character, so `ß` stays as it is.
    let fold = |c: char| if c.to_uppercase().len() == 1 { c.to_uppercase().next().unwrap_or(c) } else { c };
    match (a.to_str(), b.to_str()) {
        (Some(a), Some(b)) if !a.is_ascii() || !b.is_ascii() => a.chars().map(fold).eq(b.chars().map(fold)),
        _ => a.eq_ignore_ascii_case(b),
    }
}
