//! Making, copying and closing descriptors.

use std::sync::atomic::Ordering::Relaxed;

use rustix::event::EventfdFlags;
use rustix::fs::MemfdFlags;
use rustix::pipe::PipeFlags;

use crate::fs::{Mode, OFlags};
use crate::linux::abi::{Errno, Fd, Flags, Outcome, Ptr, Text, c, require};
use crate::linux::files::{OpenFile, Target};
use crate::linux::task::Task;

calls! {
    open; openat; creat; close; close_range; dup; dup2; dup3; pipe; pipe2; eventfd; eventfd2; memfd_create;
}

/// `open` ignores the rest, and `FASYNC` has no effect there.
const OPEN_FLAGS: u32 = c::O_ACCMODE
    | c::O_CREAT
    | c::O_EXCL
    | c::O_NOCTTY
    | c::O_TRUNC
    | c::O_APPEND
    | c::O_NONBLOCK
    | c::O_SYNC
    | c::O_DIRECT
    | c::O_TMPFILE
    | c::O_NOFOLLOW
    | c::O_NOATIME
    | c::O_PATH;

impl Task {
    /// The mode for a new file.
    pub(super) fn creation_mode(&self, mode: u32) -> Mode {
        Mode::from_raw_mode(mode & !self.process.umask.load(Relaxed))
    }

    pub(super) fn open_file(&self, at: Fd, path: Text, flags: Flags, mode: u32) -> Outcome<OpenFile> {
        let (host_flags, mode) = (OFlags::from_bits_retain(flags.0 & OPEN_FLAGS), self.creation_mode(mode));
        let follows = !flags.has(c::O_NOFOLLOW) && !host_flags.contains(OFlags::CREATE | OFlags::EXCL);
        self.on_target(at, path, Flags(if follows { 0 } else { c::AT_SYMLINK_NOFOLLOW }), |target| match target {
            Target::Path(path) => {
                let open = || self.view().open(path, host_flags, mode);
                // Only a named pipe makes `open` sleep.
                let is_pipe = || {
                    let status = self.view().stat(path, crate::fs::Follow::Yes);
                    status.is_ok_and(|status| status.st_mode & c::S_IFMT == c::S_IFIFO)
                };
                let keeps_turn = self.process.world.settings.deterministic && !is_pipe();
                Ok(OpenFile::from_view(if keeps_turn { open()? } else { self.blocking(open)? })?)
            }
            Target::File(file) => self.reopen(file, host_flags),
            Target::Node(path, node) => self.open_node(path, node, host_flags),
        })
    }
}

fn open(task: &mut Task, path: Text, flags: Flags, mode: Flags) -> Outcome {
    openat(task, Fd::CURRENT_FOLDER, path, flags, mode)
}

fn openat(task: &mut Task, at: Fd, path: Text, flags: Flags, mode: Flags) -> Outcome {
    task.install(task.open_file(at, path, flags, mode.0)?, flags.has(c::O_CLOEXEC))
}

fn creat(task: &mut Task, path: Text, mode: Flags) -> Outcome {
    open(task, path, Flags(c::O_CREAT | c::O_WRONLY | c::O_TRUNC), mode)
}

fn close(task: &mut Task, fd: Fd) -> Outcome<()> {
    Ok(task.process.descriptors.close(fd)?)
}

fn close_range(task: &mut Task, first: u32, last: u32, flags: Flags) -> Outcome<()> {
    flags.allow_only(libc::CLOSE_RANGE_CLOEXEC | libc::CLOSE_RANGE_UNSHARE)?;
    require(first <= last, Errno::INVAL)?;
    let descriptors = &task.process.descriptors;
    for (fd, _) in descriptors.all().into_iter().filter(|(fd, _)| (first..=last).contains(&(fd.0 as u32))) {
        // Another thread may have closed it meanwhile.
        let _ = if flags.has(libc::CLOSE_RANGE_CLOEXEC) {
            descriptors.set_close_on_exec(fd, true)
        } else {
            descriptors.close(fd)
        };
    }
    Ok(())
}

fn dup(task: &mut Task, fd: Fd) -> Outcome {
    task.install(task.file(fd)?.duplicate()?, false)
}

fn dup2(task: &mut Task, old: Fd, new: Fd) -> Outcome {
    if old == new { Ok(task.file(old).map(|_| new.0 as u64)?) } else { dup3(task, old, new, Flags::NONE) }
}

fn dup3(task: &mut Task, old: Fd, new: Fd, flags: Flags) -> Outcome {
    flags.allow_only(c::O_CLOEXEC)?;
    require(old != new, Errno::INVAL)?;
    task.install_at(new, task.file(old)?.duplicate()?, flags.has(c::O_CLOEXEC))
}

fn pipe(task: &mut Task, ends: Ptr<[i32; 2]>) -> Outcome<()> {
    pipe2(task, ends, Flags::NONE)
}

fn pipe2(task: &mut Task, ends: Ptr<[i32; 2]>, flags: Flags) -> Outcome<()> {
    flags.allow_only(c::O_CLOEXEC | c::O_NONBLOCK | c::O_DIRECT)?;
    let pipe = rustix::pipe::pipe_with(PipeFlags::from_bits_retain(flags.0) | PipeFlags::CLOEXEC)?;
    task.install_pair(pipe, flags.has(c::O_CLOEXEC), ends)
}

fn eventfd(task: &mut Task, count: u32) -> Outcome {
    eventfd2(task, count, Flags::NONE)
}

fn eventfd2(task: &mut Task, count: u32, flags: Flags) -> Outcome {
    let event = rustix::event::eventfd(count, EventfdFlags::from_bits_retain(flags.0) | EventfdFlags::CLOEXEC)?;
    task.install(OpenFile::anonymous(event), flags.has(c::EFD_CLOEXEC))
}

fn memfd_create(task: &mut Task, name: Text, flags: Flags) -> Outcome {
    let host_flags = MemfdFlags::from_bits_retain(flags.0) | MemfdFlags::CLOEXEC;
    let file = OpenFile::anonymous(rustix::fs::memfd_create(name.read(task.memory())?, host_flags)?);
    // The debugger brings old mappings back without a word.
    file.description.is_own.store(!task.process.world.settings.deterministic, std::sync::atomic::Ordering::SeqCst);
    task.install(file, flags.has(c::MFD_CLOEXEC))
}
