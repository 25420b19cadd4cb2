//! Changing a file's mode, owner, times and size, and its extended attributes.

use std::ffi::{CStr, CString, OsString};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{self as host_fs, AtFlags, Gid, Uid, XattrFlags};

use crate::fs::{self, Location, Mode, Timestamps, descriptor_path, pinned};
use crate::host::linux::calls as host;
use crate::linux::abi::{
    Errno, Fd, Flags, Offset, Outcome, Ptr, SignedWord, Text, Time, Timespec, Timespec64, Timeval, c, require,
};
use crate::linux::files::{Kind, Target};
use crate::linux::task::Task;

calls! {
    umask; chmod; fchmod; fchmodat; fchmodat2;
    chown(64); lchown(64); fchown(64); chown32 = chown; lchown32 = lchown; fchown32 = fchown; fchownat;
    utime; utimes; futimesat; utimensat = utimensat::<Timespec>; utimensat_time64 = utimensat::<Timespec64>;
    truncate; ftruncate; truncate64; ftruncate64; fallocate;
    getxattr = getxattr::<Text, FOLLOW>; lgetxattr = getxattr::<Text, NO_FOLLOW>; fgetxattr = getxattr::<Fd, FOLLOW>;
    listxattr = listxattr::<Text, FOLLOW>; llistxattr = listxattr::<Text, NO_FOLLOW>;
    flistxattr = listxattr::<Fd, FOLLOW>;
    setxattr = setxattr::<Text, FOLLOW>, partial "Only `user.*` and access control lists.";
    lsetxattr = setxattr::<Text, NO_FOLLOW>, partial "As `setxattr`.";
    fsetxattr = setxattr::<Fd, FOLLOW>, partial "As `setxattr`.";
    removexattr = removexattr::<Text, FOLLOW>, partial "As `setxattr`.";
    lremovexattr = removexattr::<Text, NO_FOLLOW>, partial "As `setxattr`.";
    fremovexattr = removexattr::<Fd, FOLLOW>, partial "As `setxattr`.";
}

const HERE: Fd = Fd::CURRENT_FOLDER;
const USUAL_ATTRIBUTE: usize = 256;
const FOLLOW: u32 = 0;
const NO_FOLLOW: u32 = c::AT_SYMLINK_NOFOLLOW;
const PATH_FLAGS: u32 = c::AT_SYMLINK_NOFOLLOW | c::AT_EMPTY_PATH;

/// Calls `change` on a descriptor, possibly `O_PATH`, of a file that the guest may change.
fn changing(
    task: &Task,
    at: Fd,
    path: Text,
    flags: Flags,
    change: impl Fn(BorrowedFd) -> Result<(), Errno>,
) -> Outcome<()> {
    flags.allow_only(PATH_FLAGS)?;
    task.on_target(at, path, flags, |target| change_target(task, target, flags, &change))
}

fn change_target(
    task: &Task,
    target: &Target,
    flags: Flags,
    change: impl Fn(BorrowedFd) -> Result<(), Errno>,
) -> Outcome<()> {
    Ok(match target {
        Target::Path(path) => change(task.view().pin_to_change(path, flags.follow())?.as_fd()),
        Target::File(file) => change(file.to_change()?),
        Target::Node(..) => Err(Errno::PERM),
    }?)
}

fn umask(task: &mut Task, mask: Flags) -> Outcome {
    let mask = mask.0 & 0o777;
    if task.process.owns_host_process() {
        rustix::process::umask(Mode::from_raw_mode(mask));
    }
    Ok(task.process.umask.swap(mask, Relaxed).into())
}

fn chmod(task: &mut Task, path: Text, mode: Flags) -> Outcome<()> {
    fchmodat(task, HERE, path, mode)
}

fn fchmod(task: &mut Task, fd: Fd, mode: Flags) -> Outcome<()> {
    Ok(host_fs::fchmod(task.file_not_to_write(fd)?.to_change()?, Mode::from_raw_mode(mode.0))?)
}

fn fchmodat(task: &mut Task, at: Fd, path: Text, mode: Flags) -> Outcome<()> {
    fchmodat2(task, at, path, mode, Flags::NONE)
}

fn fchmodat2(task: &mut Task, at: Fd, path: Text, mode: Flags, flags: Flags) -> Outcome<()> {
    changing(task, at, path, flags, |file| pinned::set_mode(file, Mode::from_raw_mode(mode.0)))
}

fn chown(task: &mut Task, path: Text, user: u32, group: u32) -> Outcome<()> {
    fchownat(task, HERE, path, user, group, Flags::NONE)
}

fn lchown(task: &mut Task, path: Text, user: u32, group: u32) -> Outcome<()> {
    fchownat(task, HERE, path, user, group, Flags(NO_FOLLOW))
}

fn fchown(task: &mut Task, fd: Fd, user: u32, group: u32) -> Outcome<()> {
    task.file(fd)?;
    fchownat(task, fd, Text(0), user, group, Flags(c::AT_EMPTY_PATH))
}

fn fchownat(task: &mut Task, at: Fd, path: Text, user: u32, group: u32, flags: Flags) -> Outcome<()> {
    let (user, group) =
        ((user != u32::MAX).then(|| Uid::from_raw(user)), (group != u32::MAX).then(|| Gid::from_raw(group)));
    changing(task, at, path, flags, |file| host_fs::chownat(file, "", user, group, AtFlags::EMPTY_PATH))
}

fn set_times<T: Time>(task: &Task, at: Fd, path: Text, times: Option<[T; 2]>, flags: Flags) -> Outcome<()> {
    let now = rustix::time::Timespec { tv_sec: 0, tv_nsec: host_fs::UTIME_NOW };
    let [last_access, last_modification] = times.map_or([now; 2], |times| times.map(|time| time.to_host()));
    let times = Timestamps { last_access, last_modification };
    require(path.0 != 0 || at != HERE, Errno::FAULT)?;
    let flags = Flags(flags.0 | if path.0 == 0 { c::AT_EMPTY_PATH } else { 0 });
    changing(task, at, path, flags, |file| pinned::set_times(file, &times))
}

fn utime(task: &mut Task, path: Text, times: Ptr<[SignedWord; 2]>) -> Outcome<()> {
    let times = task.get_optional(times)?.map(|times| times.map(|seconds| Timespec::from_parts(seconds.0, 0)));
    set_times(task, HERE, path, times, Flags::NONE)
}

fn utimes(task: &mut Task, path: Text, times: Ptr<[Timeval; 2]>) -> Outcome<()> {
    futimesat(task, HERE, path, times)
}

fn futimesat(task: &mut Task, at: Fd, path: Text, times: Ptr<[Timeval; 2]>) -> Outcome<()> {
    utimensat(task, at, path, times, Flags::NONE)
}

fn utimensat<T: Time>(task: &mut Task, at: Fd, path: Text, times: Ptr<[T; 2]>, flags: Flags) -> Outcome<()> {
    set_times(task, at, path, task.get_optional(times)?, flags)
}

fn truncate(task: &mut Task, path: Text, size: i64) -> Outcome<()> {
    truncate64(task, path, Offset(size))
}

fn ftruncate(task: &mut Task, fd: Fd, size: i64) -> Outcome<()> {
    ftruncate64(task, fd, Offset(size))
}

fn truncate64(task: &mut Task, path: Text, size: Offset) -> Outcome<()> {
    require(size.0 >= 0, Errno::INVAL)?;
    Ok(host_fs::ftruncate(task.open_file(HERE, path, Flags(c::O_WRONLY | c::O_NONBLOCK), 0)?, size.0 as u64)?)
}

fn ftruncate64(task: &mut Task, fd: Fd, size: Offset) -> Outcome<()> {
    let file = task.file_not_to_write(fd)?;
    if file.description.is_own.load(Relaxed) && size.0 < host_fs::fstat(&*file)?.st_size {
        task.disown(&file);
    }
    Ok(host_fs::ftruncate(&*file, size.0 as u64)?)
}

fn fallocate(task: &mut Task, fd: Fd, mode: i32, offset: Offset, len: Offset) -> Outcome {
    Ok(host::fallocate(task.file(fd)?.as_fd(), mode, offset.0, len.0)?)
}

/// How the calls on extended attributes name their file.
trait Subject: Copy {
    fn with<T>(self, task: &Task, flags: Flags, operation: impl Fn(&Target) -> Outcome<T>) -> Outcome<T>;
}

impl Subject for Text {
    fn with<T>(self, task: &Task, flags: Flags, operation: impl Fn(&Target) -> Outcome<T>) -> Outcome<T> {
        task.on_target(HERE, self, flags, operation)
    }
}

impl Subject for Fd {
    fn with<T>(self, task: &Task, _: Flags, operation: impl Fn(&Target) -> Outcome<T>) -> Outcome<T> {
        operation(&Target::File(task.file(self)?))
    }
}

/// Reads an attribute, or without a name the list of them. With no buffer it gives only the length.
fn read_attribute(
    task: &Task,
    (subject, flags): (impl Subject, Flags),
    name: Option<&CStr>,
    (buffer, size): (Ptr, u64),
) -> Outcome {
    let ask = |query: &dyn Fn(&mut [u8]) -> Result<usize, Errno>| {
        let deliver =
            |bytes: &[u8]| if size == 0 { Ok(bytes.len() as u64) } else { task.put_bytes(buffer, size, bytes) };
        // A size of zero asks for the length, which rustix would cut to that of an empty buffer.
        let room = if size == 0 { usize::MAX } else { size as usize };
        // Callers offer the largest size, mostly for attributes that do not exist, so the buffer starts small.
        let usual = &mut [0; USUAL_ATTRIBUTE][..room.min(USUAL_ATTRIBUTE)];
        match query(usual) {
            Err(Errno::RANGE) => {
                let mut large = vec![0; room.min(c::XATTR_SIZE_MAX as usize)];
                let length = query(&mut large)?;
                deliver(&large[..length])
            }
            length => deliver(&usual[..length?]),
        }
    };
    subject.with(task, flags, |target| match target {
        Target::Path(path) => match task.view().locate(path, flags.follow())? {
            Location::Host(place) => ask(&|bytes| place.read_attribute(name, bytes)),
            Location::Ancestor(_) => Err(Errno::NOTSUP.into()),
            Location::Simulated(_) => Err(fs::SIMULATED.into()),
        },
        Target::File(file) if matches!(file.kind(), Kind::Host) => ask(&|bytes| match name {
            Some(name) => or_by_path(host_fs::fgetxattr(file, name, &mut *bytes), file, |path| {
                host_fs::getxattr(path, name, bytes)
            }),
            None => or_by_path(host_fs::flistxattr(file, &mut *bytes), file, |path| host_fs::listxattr(path, bytes)),
        }),
        _ => Err(Errno::NOTSUP.into()),
    })
}

/// The calls on extended attributes take no `O_PATH` descriptor.
fn or_by_path<T>(
    by_descriptor: Result<T, Errno>,
    file: &impl AsFd,
    by_path: impl FnOnce(String) -> Result<T, Errno>,
) -> Result<T, Errno> {
    match by_descriptor {
        Err(Errno::BADF) => by_path(descriptor_path(file)),
        result => result,
    }
}

fn getxattr<S: Subject, const FLAGS: u32>(task: &mut Task, subject: S, name: Text, value: Ptr, size: u64) -> Outcome {
    let name = CString::new(name.read(task.memory())?.into_vec()).or(Err(Errno::INVAL))?;
    read_attribute(task, (subject, Flags(FLAGS)), Some(&name), (value, size))
}

fn listxattr<S: Subject, const FLAGS: u32>(task: &mut Task, subject: S, names: Ptr, size: u64) -> Outcome {
    read_attribute(task, (subject, Flags(FLAGS)), None, (names, size))
}

/// The other namespaces grant capabilities and steer the host's security modules.
fn changeable_attribute(task: &Task, name: Text) -> Outcome<OsString> {
    let name = name.read(task.memory())?;
    require(
        [&b"user."[..], b"system.posix_acl_"].iter().any(|start| name.as_bytes().starts_with(start)),
        Errno::NOTSUP,
    )?;
    Ok(name)
}

fn setxattr<S: Subject, const FLAGS: u32>(
    task: &mut Task,
    subject: S,
    name: Text,
    value: Ptr,
    size: u64,
    how: Flags,
) -> Outcome<()> {
    require(size <= c::XATTR_SIZE_MAX.into(), Errno::TOOBIG)?;
    let (name, value) = (changeable_attribute(task, name)?, task.memory().read_vec(value.address(), size)?);
    let set = |file: BorrowedFd| {
        let how = XattrFlags::from_bits_retain(how.0);
        or_by_path(host_fs::fsetxattr(file, &name, &value, how), &file, |path| {
            host_fs::setxattr(path, &name, &value, how)
        })
    };
    subject.with(task, Flags(FLAGS), |target| change_target(task, target, Flags(FLAGS), set))
}

fn removexattr<S: Subject, const FLAGS: u32>(task: &mut Task, subject: S, name: Text) -> Outcome<()> {
    let name = changeable_attribute(task, name)?;
    let remove = |file: BorrowedFd| host_fs::removexattr(descriptor_path(&file), &name);
    subject.with(task, Flags(FLAGS), |target| change_target(task, target, Flags(FLAGS), remove))
}
