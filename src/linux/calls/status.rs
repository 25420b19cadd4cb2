//! Asking about files: `stat` in its three layouts, `statfs`, `access` and `readlink`.

use std::ffi::CString;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{Access, AtFlags, major, minor};

use crate::fs::{self, FileType, FileView, Follow, Location, Mode, OFlags, Stat};
use crate::guest_struct;
use crate::host::linux::calls as host;
use crate::linux::abi::{Errno, Fd, Flags, Outcome, Ptr, Text, Time, Timespec, Timespec64, Value, Word, c, require};
use crate::linux::files::{Kind, Node, Target};
use crate::linux::task::Task;

calls! {
    stat(64) = stat::<Status>; lstat(64) = lstat::<Status>; fstat(64) = fstat::<Status>; newfstatat = fstatat::<Status>;
    stat64 = stat::<Status32>; lstat64 = lstat::<Status32>; fstat64 = fstat::<Status32>;
    fstatat64 = fstatat::<Status32>;
    statx; statfs; fstatfs; statfs64; fstatfs64;
    access; faccessat; faccessat2; readlink; readlinkat;
}

/// A 64-bit field that i386 aligns to four bytes.
type Split = [u32; 2];

fn split(value: u64) -> Split {
    [value as u32, (value >> 32) as u32]
}

guest_struct! {
    struct Status {
        device: u64, inode: u64, links: u64, mode: u32, owner: [u32; 2], special: u64, size: i64, block_size: i64,
        blocks: i64, times: [Timespec; 3], unused: [u64; 3],
    }
    /// i386's `struct stat64`.
    struct Status32 {
        device: Split, padding: u32, short_inode: u32, mode: u32, links: u32, owner: [u32; 2], special: Split,
        more_padding: u32, size: Split, block_size: u32, blocks: Split, times: [Timespec; 3], inode: Split,
    }
    /// `struct statx`. The times are of access, birth, change and modification.
    struct ExtendedStatus {
        mask: u32, block_size: u32, attributes: u64, links: u32, owner: [u32; 2], mode: u16, inode: u64, size: i64,
        blocks: i64, attributes_mask: u64, times: [Timespec64; 4], special: [u32; 2], device: [u32; 2],
        unused: [u64; 14],
    }
    /// The counts are of blocks, free blocks, available blocks, files and free files.
    struct FileSystem {
        kind: Word, block_size: Word, counts: [Word; 5], id: Split, limits: [Word; 3], unused: [Word; 4],
    }
    struct FileSystem64 {
        kind: u32, block_size: u32, counts: [Split; 5], id: Split, limits: [u32; 3], unused: [u32; 4],
    }
}

/// Of access, modification and change.
fn times<T: Time>(host: &Stat) -> [T; 3] {
    [(host.st_atime, host.st_atime_nsec), (host.st_mtime, host.st_mtime_nsec), (host.st_ctime, host.st_ctime_nsec)]
        .map(|(seconds, nanoseconds)| T::from_parts(seconds, nanoseconds as i64))
}

impl From<Stat> for Status {
    fn from(host: Stat) -> Self {
        Self {
            device: host.st_dev,
            inode: host.st_ino,
            links: host.st_nlink,
            mode: host.st_mode,
            owner: [host.st_uid, host.st_gid],
            special: host.st_rdev,
            size: host.st_size,
            block_size: host.st_blksize,
            blocks: host.st_blocks,
            times: times(&host),
            unused: [0; 3],
        }
    }
}

impl From<Stat> for Status32 {
    fn from(host: Stat) -> Self {
        Self {
            device: split(host.st_dev),
            short_inode: host.st_ino as u32,
            mode: host.st_mode,
            links: host.st_nlink as u32,
            owner: [host.st_uid, host.st_gid],
            special: split(host.st_rdev),
            size: split(host.st_size as u64),
            block_size: host.st_blksize as u32,
            blocks: split(host.st_blocks as u64),
            times: times(&host),
            inode: split(host.st_ino),
            padding: 0,
            more_padding: 0,
        }
    }
}

impl From<Stat> for ExtendedStatus {
    fn from(host: Stat) -> Self {
        let [accessed, modified, changed] = times(&host);
        Self {
            mask: c::STATX_BASIC_STATS,
            block_size: host.st_blksize as u32,
            links: host.st_nlink as u32,
            owner: [host.st_uid, host.st_gid],
            mode: host.st_mode as u16,
            inode: host.st_ino,
            size: host.st_size,
            blocks: host.st_blocks,
            times: [accessed, Timespec64::default(), changed, modified],
            special: [major(host.st_rdev), minor(host.st_rdev)],
            device: [major(host.st_dev), minor(host.st_dev)],
            ..Self::default()
        }
    }
}

impl Task {
    pub(super) fn status(&self, target: &Target, follow: Follow) -> Outcome<Stat> {
        Ok(match target {
            Target::Path(path) => self.view().stat(path, follow)?,
            Target::Node(path, node) => node.stat(path)?,
            Target::File(file) if matches!(file.kind(), Kind::Host) => rustix::fs::fstat(file)?,
            Target::File(file) => {
                let path = self.path_of(file).unwrap_or_default();
                match (self.node_at(&path), file.kind()) {
                    (Some(node @ (Node::Folder(_) | Node::Text(_))), _) => node.stat(&path)?,
                    (_, Kind::MadeUpFolder) => FileView::stat_of_made_up_folder(&path)?,
                    _ => rustix::fs::fstat(file)?,
                }
            }
        })
    }
}

const STATUS_FLAGS: u32 = c::AT_SYMLINK_NOFOLLOW | c::AT_EMPTY_PATH | c::AT_NO_AUTOMOUNT | c::AT_STATX_SYNC_TYPE;

fn stat<S: Value + From<Stat>>(task: &mut Task, path: Text, status: Ptr<S>) -> Outcome<()> {
    fstatat(task, Fd::CURRENT_FOLDER, path, status, Flags::NONE)
}

fn lstat<S: Value + From<Stat>>(task: &mut Task, path: Text, status: Ptr<S>) -> Outcome<()> {
    fstatat(task, Fd::CURRENT_FOLDER, path, status, Flags(c::AT_SYMLINK_NOFOLLOW))
}

fn fstat<S: Value + From<Stat>>(task: &mut Task, fd: Fd, status: Ptr<S>) -> Outcome<()> {
    task.put(status, task.status(&Target::File(task.file(fd)?), Follow::No)?.into())
}

fn fstatat<S: Value + From<Stat>>(task: &mut Task, at: Fd, path: Text, status: Ptr<S>, flags: Flags) -> Outcome<()> {
    flags.allow_only(STATUS_FLAGS)?;
    task.put(status, task.on_target(at, path, flags, |target| task.status(target, flags.follow()))?.into())
}

fn statx(task: &mut Task, at: Fd, path: Text, flags: Flags, mask: Flags, status: Ptr<ExtendedStatus>) -> Outcome<()> {
    flags.allow_only(STATUS_FLAGS)?;
    let from_host = |folder: std::os::fd::BorrowedFd, name: &[u8]| {
        let mut bytes = [0; 256];
        host::statx(folder, &CString::new(name).or(Err(Errno::INVAL))?, mask.0, &mut bytes)?;
        Ok(task.memory().write_bytes(status.address(), &bytes)?)
    };
    task.on_target(at, path, flags, |target| {
        // Only the host's own `statx` knows when a file was born.
        if mask.has(c::STATX_BTIME) {
            match target {
                Target::File(file) if matches!(file.kind(), Kind::Host) => return from_host(file.as_fd(), b""),
                Target::Path(path) => {
                    if let Location::Host(place) = task.view().locate(path, flags.follow())?
                        && let Outcome::Ok(()) = from_host(place.folder(), place.name().as_os_str().as_bytes())
                    {
                        return Ok(());
                    }
                }
                _ => {}
            }
        }
        task.put(status, task.status(target, flags.follow())?.into())
    })
}

/// The fields of the host's `struct statfs`.
fn file_system(task: &Task, target: &Target) -> Outcome<[u64; 15]> {
    const FLAGS: usize = 10;
    let of = |file: Option<std::os::fd::BorrowedFd>, read_only: bool, made_up_kind: u32| {
        let mut fields = [made_up_kind.into(), 4096, 0, 0, 0, 0, 0, 0, c::NAME_MAX.into(), 4096, 0, 0, 0, 0, 0];
        file.map(|file| host::fstatfs(file, &mut fields)).transpose()?;
        fields[FLAGS] |= if read_only { libc::ST_RDONLY } else { 0 };
        Ok(fields)
    };
    match target {
        Target::Path(path) => {
            let file = task.view().open(path, OFlags::PATH, Mode::empty())?;
            of(file.fd.as_ref().map(AsFd::as_fd), file.read_only, c::TMPFS_MAGIC)
        }
        Target::File(file) => of(Some(file.as_fd()), file.read_only && task.path_of(file).is_some(), 0),
        Target::Node(path, _) if path.starts_with("/proc") => of(None, false, c::PROC_SUPER_MAGIC),
        Target::Node(path, _) if path.starts_with("/dev/pts") => of(None, false, c::DEVPTS_SUPER_MAGIC),
        Target::Node(..) => of(None, false, c::TMPFS_MAGIC),
    }
}

impl From<[u64; 15]> for FileSystem {
    fn from([kind, block_size, a, b, c, d, e, id, name_max, fragment, flags, ..]: [u64; 15]) -> Self {
        let (counts, limits) = ([a, b, c, d, e].map(Word), [name_max, fragment, flags].map(Word));
        Self {
            kind: Word(kind),
            block_size: Word(block_size),
            counts,
            id: split(id),
            limits,
            unused: Default::default(),
        }
    }
}

impl From<FileSystem> for FileSystem64 {
    fn from(wide: FileSystem) -> Self {
        let (counts, limits) = (wide.counts.map(|count| split(count.0)), wide.limits.map(|limit| limit.0 as u32));
        Self {
            kind: wide.kind.0 as u32,
            block_size: wide.block_size.0 as u32,
            counts,
            id: wide.id,
            limits,
            unused: [0; 4],
        }
    }
}

fn file_system_at(task: &Task, path: Text) -> Outcome<FileSystem> {
    Ok(task.on_target(Fd::CURRENT_FOLDER, path, Flags::NONE, |target| file_system(task, target))?.into())
}

fn file_system_of(task: &Task, fd: Fd) -> Outcome<FileSystem> {
    Ok(file_system(task, &Target::File(task.file(fd)?))?.into())
}

fn statfs(task: &mut Task, path: Text, status: Ptr<FileSystem>) -> Outcome<()> {
    task.put(status, file_system_at(task, path)?)
}

fn fstatfs(task: &mut Task, fd: Fd, status: Ptr<FileSystem>) -> Outcome<()> {
    task.put(status, file_system_of(task, fd)?)
}

fn statfs64(task: &mut Task, path: Text, size: u64, status: Ptr<FileSystem64>) -> Outcome<()> {
    require(size == FileSystem64::size(task.width()), Errno::INVAL)?;
    task.put(status, file_system_at(task, path)?.into())
}

fn fstatfs64(task: &mut Task, fd: Fd, size: u64, status: Ptr<FileSystem64>) -> Outcome<()> {
    require(size == FileSystem64::size(task.width()), Errno::INVAL)?;
    task.put(status, file_system_of(task, fd)?.into())
}

fn access(task: &mut Task, path: Text, wanted: Flags) -> Outcome<()> {
    faccessat(task, Fd::CURRENT_FOLDER, path, wanted)
}

fn faccessat(task: &mut Task, at: Fd, path: Text, wanted: Flags) -> Outcome<()> {
    faccessat2(task, at, path, wanted, Flags::NONE)
}

fn faccessat2(task: &mut Task, at: Fd, path: Text, wanted: Flags, flags: Flags) -> Outcome<()> {
    wanted.allow_only(c::R_OK | c::W_OK | c::X_OK)?;
    flags.allow_only(c::AT_EACCESS | c::AT_SYMLINK_NOFOLLOW | c::AT_EMPTY_PATH)?;
    let (access, identity) = (Access::from_bits_retain(wanted.0), AtFlags::from_bits_retain(flags.0 & c::AT_EACCESS));
    let ask_host = |file: std::os::fd::BorrowedFd, read_only: bool| {
        fs::pinned::check_access(file, access, identity)?;
        Ok(require(!(read_only && wanted.has(c::W_OK)), Errno::ROFS)?)
    };
    task.on_target(at, path, flags, |target| {
        let mode = || task.status(target, flags.follow()).map(|status| status.st_mode);
        let may_be_link = flags.follow() == Follow::No || !matches!(target, Target::Path(_));
        match target {
            _ if wanted.0 == c::F_OK => mode().map(drop),
            _ if may_be_link && FileType::from_raw_mode(mode()?) == FileType::Symlink => Ok(()),
            Target::Path(path) => match task.view().open(path, OFlags::PATH, Mode::empty())? {
                fs::OpenFile { fd: Some(file), read_only, .. } => ask_host(file.as_fd(), read_only),
                _ => Ok(require(!wanted.has(c::W_OK), Errno::ROFS)?),
            },
            Target::File(file) if matches!(file.kind(), Kind::Host) => ask_host(file.as_fd(), file.read_only),
            _ => Ok(require(mode()? & wanted.0 == wanted.0, Errno::ACCESS)?),
        }
    })
}

fn readlink(task: &mut Task, path: Text, buffer: Ptr, size: i32) -> Outcome {
    readlinkat(task, Fd::CURRENT_FOLDER, path, buffer, size)
}

fn readlinkat(task: &mut Task, at: Fd, path: Text, buffer: Ptr, size: i32) -> Outcome {
    require(size > 0, Errno::INVAL)?;
    let text = task.on_target(at, path, Flags(c::AT_SYMLINK_NOFOLLOW | c::AT_EMPTY_PATH), |target| match target {
        Target::Path(path) => Ok(task.view().readlink(path)?.into_os_string().into_encoded_bytes()),
        Target::File(file) => Ok(rustix::fs::readlinkat(file, "", Vec::new())?.into_bytes()),
        Target::Node(_, node) => Ok(task.link_text(node).ok_or(Errno::INVAL)?.into_os_string().into_encoded_bytes()),
    })?;
    task.put_bytes(buffer, size as u64, &text)
}
