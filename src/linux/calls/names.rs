//! Making, removing and listing names, and the current folder.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustix::fs::{Access, AtFlags, CWD};

use crate::fs::{self, Entry, FileType, RenameFlags};
use crate::host::linux::calls as host;
use crate::linux::abi::{Errno, Fd, Flags, Outcome, Ptr, Text, c, require};
use crate::linux::files::{Kind, Node, OpenFile, Target};
use crate::linux::task::Task;

calls! {
    mkdir; mkdirat; rmdir; unlink; unlinkat; rename; renameat; renameat2; link; linkat; symlink; symlinkat;
    mknod, partial "No devices."; mknodat, partial "No devices.";
    getdents; getdents64; getcwd; chdir; fchdir;
}

const HERE: Fd = Fd::CURRENT_FOLDER;

fn mkdir(task: &mut Task, path: Text, mode: Flags) -> Outcome<()> {
    mkdirat(task, HERE, path, mode)
}

fn mkdirat(task: &mut Task, at: Fd, path: Text, mode: Flags) -> Outcome<()> {
    task.on_name(at, path, Errno::EXIST, |path| task.view().mkdir(path, task.creation_mode(mode.0)))
}

fn mknod(task: &mut Task, path: Text, mode: Flags) -> Outcome<()> {
    mknodat(task, HERE, path, mode)
}

fn mknodat(task: &mut Task, at: Fd, path: Text, mode: Flags) -> Outcome<()> {
    let kind = match mode.0 & c::S_IFMT {
        0 | c::S_IFREG | c::S_IFIFO | c::S_IFSOCK => {
            FileType::from_raw_mode(if mode.has(c::S_IFMT) { mode.0 } else { c::S_IFREG })
        }
        c::S_IFCHR | c::S_IFBLK | c::S_IFDIR => return Err(Errno::PERM.into()),
        _ => return Err(Errno::INVAL.into()),
    };
    let place = task.on_name(at, path, Errno::EXIST, |path| task.view().place_to_create(path))?;
    Ok(rustix::fs::mknodat(place.folder(), place.name(), kind, task.creation_mode(mode.0), 0)?)
}

fn rmdir(task: &mut Task, path: Text) -> Outcome<()> {
    unlinkat(task, HERE, path, Flags(c::AT_REMOVEDIR))
}

fn unlink(task: &mut Task, path: Text) -> Outcome<()> {
    unlinkat(task, HERE, path, Flags::NONE)
}

fn unlinkat(task: &mut Task, at: Fd, path: Text, flags: Flags) -> Outcome<()> {
    flags.allow_only(c::AT_REMOVEDIR)?;
    if !flags.has(c::AT_REMOVEDIR) {
        return task.on_name(at, path, Errno::ACCESS, |path| task.view().unlink(path));
    }
    task.on_name(at, path, Errno::ACCESS, |path| task.view().rmdir(path))?;
    task.process.family.moves().fetch_add(1, SeqCst);
    Ok(())
}

fn rename(task: &mut Task, old: Text, new: Text) -> Outcome<()> {
    renameat(task, HERE, old, HERE, new)
}

fn renameat(task: &mut Task, old_at: Fd, old: Text, new_at: Fd, new: Text) -> Outcome<()> {
    renameat2(task, old_at, old, new_at, new, Flags::NONE)
}

fn renameat2(task: &mut Task, old_at: Fd, old: Text, new_at: Fd, new: Text, flags: Flags) -> Outcome<()> {
    flags.allow_only(c::RENAME_NOREPLACE | c::RENAME_EXCHANGE)?;
    let (old, new) = (task.name_to_change(old_at, old, Errno::XDEV)?, task.name_to_change(new_at, new, Errno::XDEV)?);
    task.view().rename(&old, &new, RenameFlags::from_bits_retain(flags.0))?;
    task.process.family.moves().fetch_add(1, SeqCst);
    Ok(())
}

fn link(task: &mut Task, old: Text, new: Text) -> Outcome<()> {
    linkat(task, HERE, old, HERE, new, Flags::NONE)
}

fn linkat(task: &mut Task, old_at: Fd, old: Text, new_at: Fd, new: Text, flags: Flags) -> Outcome<()> {
    flags.allow_only(c::AT_SYMLINK_FOLLOW | c::AT_EMPTY_PATH)?;
    let lookup =
        Flags(flags.0 & c::AT_EMPTY_PATH | if flags.has(c::AT_SYMLINK_FOLLOW) { 0 } else { c::AT_SYMLINK_NOFOLLOW });
    let new = task.name_to_change(new_at, new, Errno::EXIST)?;
    task.on_target(old_at, old, lookup, |target| match target {
        Target::Path(old) => Ok(task.view().link(old, &new, lookup.follow())?),
        // This is how a file made with `O_TMPFILE` gets a name. A stream from outside must not get one.
        Target::File(file) if !file.read_only && file.came_from_view() => {
            let place = task.view().place_to_create(&new)?;
            Ok(rustix::fs::linkat(
                CWD,
                fs::descriptor_path(file),
                place.folder(),
                place.name(),
                AtFlags::SYMLINK_FOLLOW,
            )?)
        }
        _ => Err(Errno::XDEV.into()),
    })
}

fn symlink(task: &mut Task, target: Text, path: Text) -> Outcome<()> {
    symlinkat(task, target, HERE, path)
}

fn symlinkat(task: &mut Task, target: Text, at: Fd, path: Text) -> Outcome<()> {
    let target = target.read(task.memory())?;
    task.on_name(at, path, Errno::EXIST, |path| task.view().symlink(Path::new(&target), path))
}

fn list(task: &Task, folder: &OpenFile) -> Outcome<Vec<Entry>> {
    require(folder.file_type()? == FileType::Directory, Errno::NOTDIR)?;
    let path = task.path_of(folder).ok_or(Errno::NOENT)?;
    let mut entries = match (folder.kind(), task.node_at(&path)) {
        (Kind::MadeUpFolder, Some(Node::Folder(names))) => task.list_node(&path, &names),
        (Kind::MadeUpFolder, _) => task.view().list_open(None, &path)?,
        _ => task.view().list_open(Some(folder.as_fd()), &path)?,
    };
    if task.process.world.settings.deterministic {
        entries.sort_by(|a, b| a.name.cmp(&b.name));
    }
    Ok(entries)
}

/// Both layouts are an inode, the next position and the record's length, then the name and the type in either order.
fn read_entries(task: &Task, fd: Fd, buffer: Ptr, size: u32, word: usize, type_first: bool) -> Outcome {
    let folder = task.file(fd)?;
    let (entries, next) = &mut *folder.description.listing.lock();
    let entries = match entries {
        Some(entries) => entries,
        None => entries.insert(list(task, &folder)?),
    };
    let (mut records, mut position) = (Vec::new(), *next);
    while let Some(entry) = entries.get(position) {
        let (start, length) = (records.len(), (2 * word + 4 + entry.name.len()).next_multiple_of(word));
        if start + length > size as usize {
            require(start > 0, Errno::INVAL)?;
            break;
        }
        position += 1;
        let kind = if entry.kind == FileType::Unknown { c::DT_UNKNOWN } else { entry.kind.as_raw_mode() >> 12 } as u8;
        records.extend(&entry.inode.to_le_bytes()[..word]);
        records.extend(&position.to_le_bytes()[..word]);
        records.extend((length as u16).to_le_bytes());
        records.extend(type_first.then_some(kind));
        records.extend(entry.name.as_bytes());
        records.resize(start + length - 1, 0);
        records.push(if type_first { 0 } else { kind });
    }
    let length = task.put_bytes(buffer, size.into(), &records)?;
    *next = position;
    Ok(length)
}

fn getdents(task: &mut Task, fd: Fd, buffer: Ptr, size: u32) -> Outcome {
    read_entries(task, fd, buffer, size, task.width().bytes() as usize, false)
}

/// Whether the host's own records will do. Their positions need 64 bits, and they know nothing of mounts.
fn host_can_list(task: &Task, folder: &OpenFile) -> bool {
    task.width().is_64()
        && !task.process.world.settings.deterministic
        && matches!(folder.kind(), Kind::Host)
        && matches!(*folder.description.listing.lock(), (None, 0))
        && task.path_of(folder).is_some_and(|path| !task.view().is_ancestor(&path))
}

fn getdents64(task: &mut Task, fd: Fd, buffer: Ptr, size: u32) -> Outcome {
    let folder = task.file(fd)?;
    if host_can_list(task, &folder) {
        return Ok(task
            .memory()
            .lend_mut(buffer.address(), size.into(), |to| host::getdents64(folder.as_fd(), to))??);
    }
    read_entries(task, fd, buffer, size, size_of::<u64>(), true)
}

fn getcwd(task: &mut Task, buffer: Ptr, size: u64) -> Outcome {
    let path = [task.current_folder()?.as_os_str().as_bytes(), b"\0"].concat();
    require(path.len() as u64 <= size, Errno::RANGE)?;
    task.put_bytes(buffer, size, &path)
}

fn enter(task: &Task, folder: OpenFile) -> Outcome<()> {
    require(folder.file_type()? == FileType::Directory, Errno::NOTDIR)?;
    if matches!(folder.kind(), Kind::Host) {
        rustix::fs::accessat(&folder, ".", Access::EXEC_OK, AtFlags::EACCESS)?;
    }
    *task.process.current_folder.lock() = Arc::new(folder);
    Ok(())
}

fn chdir(task: &mut Task, path: Text) -> Outcome<()> {
    enter(task, task.open_file(HERE, path, Flags(c::O_PATH | c::O_DIRECTORY), 0)?)
}

fn fchdir(task: &mut Task, fd: Fd) -> Outcome<()> {
    enter(task, task.file(fd)?.duplicate()?)
}
