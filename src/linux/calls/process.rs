//! Making processes and threads, replacing a program, and process groups.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::cpu::{Cpu, reg};
use crate::fs::{self, Mode, OFlags};
use crate::guest_struct;
use crate::host::linux::calls as host;
use crate::linux::abi::{Errno, Fd, Flags, Outcome, Ptr, Text, Value, c, require};
use crate::linux::files::Target;
use crate::linux::process::follow;
use crate::linux::task::Task;
use crate::machine::{GuestThread, Stop};

calls! {
    fork; vfork, partial "The child shares only the top 32 KB of the parent's stack.";
    clone, partial "Threads, and what `fork` and `vfork` do. No namespaces or partial sharing.";
    clone3, partial "As `clone`.";
    execve; execveat; exit_group;
    getpid; getppid; getpgrp; getpgid; setpgid; getsid; setsid; pidfd_open;
}

/// What a thread must share, and what a new process must not.
const THREAD: u32 = c::CLONE_THREAD | c::CLONE_SIGHAND | c::CLONE_FS | c::CLONE_FILES;
const ALWAYS_ALLOWED: u32 = c::CLONE_VM
    | c::CLONE_SYSVSEM
    | c::CLONE_SETTLS
    | c::CLONE_PARENT_SETTID
    | c::CLONE_CHILD_SETTID
    | c::CLONE_CHILD_CLEARTID
    | c::CLONE_DETACHED
    | c::CLONE_UNTRACED
    | c::CLONE_IO;
/// Linux's `MAX_ARG_STRLEN`.
const MAX_ARGUMENT: u64 = 128 << 10;

guest_struct! {
    /// The first version of `struct clone_args`, to which the other calls' arguments are converted.
    struct Request {
        flags: u64, pidfd: u64, child_tid: u64, parent_tid: u64, exit_signal: u64, stack: u64, stack_size: u64,
        tls: u64,
    }
}

impl Request {
    fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    /// `address` if the flag asks for it to be used, otherwise null.
    fn address_if(&self, flag: u32, address: u64) -> Ptr<u32> {
        Ptr::new(if self.has(flag) { address } else { 0 })
    }

    /// The registers with which the child starts.
    fn child_state(&self, task: &Task) -> Outcome<Cpu> {
        let mut cpu = task.thread.cpu.clone();
        cpu.gpr[reg::RAX] = 0;
        if self.stack != 0 {
            cpu.set_gpr(reg::RSP, self.stack.wrapping_add(self.stack_size));
        }
        match self.has(c::CLONE_SETTLS) {
            true if cpu.width.is_64() => cpu.fs_base = self.tls,
            true => task.get(Ptr::<super::thread::SegmentDescription>::new(self.tls))?.install(&mut cpu)?,
            false => {}
        }
        Ok(cpu)
    }

    fn perform(&self, task: &mut Task) -> Outcome {
        let extra = self.flags & !u64::from(ALWAYS_ALLOWED);
        if extra == u64::from(THREAD) && self.has(c::CLONE_VM) {
            return self.start_thread(task);
        }
        let only_known = extra & !u64::from(c::CLONE_VFORK) == 0 && self.exit_signal == u64::from(c::SIGCHLD);
        require(only_known && (!self.has(c::CLONE_VM) || self.has(c::CLONE_VFORK)), Errno::INVAL)?;
        let cpu = self.child_state(task)?;
        // As in Linux, a bad address for an id does not undo the child.
        if let Some(child) = if self.has(c::CLONE_VFORK) { task.vfork()? } else { task.fork()? } {
            let _ = task.put_optional(self.address_if(c::CLONE_PARENT_SETTID, self.parent_tid), child as u32);
            return Ok(child as u64);
        }
        task.thread.cpu = cpu;
        task.clear_on_exit = self.address_if(c::CLONE_CHILD_CLEARTID, self.child_tid);
        let _ = task.put_optional(self.address_if(c::CLONE_CHILD_SETTID, self.child_tid), task.tid as u32);
        Ok(0)
    }

    fn start_thread(&self, task: &Task) -> Outcome {
        let cpu = Cpu { instructions: 0, ..self.child_state(task)? };
        let (process, space) = (task.process.clone(), task.space.clone());
        // The new thread's first act is to look for signals, so it cannot run until it has been added.
        let mut signals = task.process.signals.lock();
        let mut ids = std::iter::repeat_with(|| process.family.next_thread_id());
        let tid = ids.find(|tid| !signals.threads.contains_key(tid)).ok_or(Errno::AGAIN)? as u32;
        task.put_optional(self.address_if(c::CLONE_PARENT_SETTID, self.parent_tid), tid)?;
        task.put_optional(self.address_if(c::CLONE_CHILD_SETTID, self.child_tid), tid)?;
        let clear_on_exit = self.address_if(c::CLONE_CHILD_CLEARTID, self.child_tid);
        let body = move |thread| follow(Task { clear_on_exit, ..Task::new(thread, process, space) });
        signals.add_thread(task.tid, &GuestThread::spawn(&task.thread.machine, tid, cpu, body)?);
        Ok(tid.into())
    }
}

fn fork(task: &mut Task) -> Outcome {
    clone(task, Flags(c::SIGCHLD), Ptr::NULL, Ptr::NULL, Ptr::NULL, Ptr::NULL)
}

fn vfork(task: &mut Task) -> Outcome {
    clone(task, Flags(c::CLONE_VM | c::CLONE_VFORK | c::SIGCHLD), Ptr::NULL, Ptr::NULL, Ptr::NULL, Ptr::NULL)
}

fn clone(task: &mut Task, flags: Flags, stack: Ptr, parent_tid: Ptr, fourth: Ptr, fifth: Ptr) -> Outcome {
    let [stack, parent_tid, fourth, fifth] = [stack, parent_tid, fourth, fifth].map(Ptr::address);
    let (tls, child_tid) = task.width().pick((fourth, fifth), (fifth, fourth));
    let (flags, exit_signal) = ((flags.0 & !c::CSIGNAL).into(), (flags.0 & c::CSIGNAL).into());
    Request { flags, pidfd: 0, child_tid, parent_tid, exit_signal, stack, stack_size: 0, tls }.perform(task)
}

fn clone3(task: &mut Task, request: Ptr<Request>, size: u64) -> Outcome {
    let known = Request::size(task.width());
    require((known..=crate::memory::PAGE_SIZE).contains(&size), Errno::INVAL)?;
    let later_fields: Vec<u8> = task.memory().read_vec(request.byte_add(known).address(), size - known)?;
    require(later_fields.iter().all(|&byte| byte == 0), Errno::TOOBIG)?;
    task.get(request)?.perform(task)
}

/// Reads a null-terminated list of strings, taking their size from `room`.
fn read_strings(task: &Task, list: Ptr<Ptr>, room: &mut u64) -> Outcome<Vec<OsString>> {
    let mut strings = Vec::new();
    while !list.is_null()
        && let Some(string) = task.get(list.at(strings.len() as u64, task.width()))?.non_null()
    {
        let bytes: Vec<u8> = task.memory().read_string(string.address(), MAX_ARGUMENT)?;
        require((bytes.len() as u64) < MAX_ARGUMENT, Errno::TOOBIG)?;
        *room = room.checked_sub(bytes.len() as u64 + 1 + task.width().bytes()).ok_or(Errno::TOOBIG)?;
        strings.push(OsString::from_vec(bytes));
    }
    Ok(strings)
}

fn execve(task: &mut Task, path: Text, arguments: Ptr<Ptr>, environment: Ptr<Ptr>) -> Outcome {
    execveat(task, Fd::CURRENT_FOLDER, path, arguments, environment, Flags::NONE)
}

fn execveat(task: &mut Task, at: Fd, path: Text, arguments: Ptr<Ptr>, environment: Ptr<Ptr>, flags: Flags) -> Outcome {
    flags.allow_only(c::AT_EMPTY_PATH | c::AT_SYMLINK_NOFOLLOW)?;
    let follow = if flags.has(c::AT_SYMLINK_NOFOLLOW) { OFlags::NOFOLLOW } else { OFlags::empty() };
    let file = task.on_target(at, path, flags, |target| match target {
        Target::Path(path) => Ok(task.view().open(path, follow | OFlags::NONBLOCK, Mode::empty())?),
        Target::File(file) => {
            let fd = rustix::fs::open(fs::descriptor_path(file), OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
            Ok(fs::OpenFile { fd: Some(fd), path: task.name_of(file).unwrap_or_default(), read_only: true })
        }
        Target::Node(..) => Err(Errno::ACCESS.into()),
    })?;
    // The strings may take a quarter of the stack.
    let mut room = (task.process.limits.soft(c::RLIMIT_STACK) / 4).clamp(MAX_ARGUMENT, 6 << 20);
    let (mut arguments, environment) =
        (read_strings(task, arguments, &mut room)?, read_strings(task, environment, &mut room)?);
    arguments.resize(arguments.len().max(1), OsString::new());
    let name = match path.read(task.memory())? {
        name if at == Fd::CURRENT_FOLDER || std::path::Path::new(&name).is_absolute() => name,
        name if name.is_empty() => format!("/dev/fd/{}", at.0).into(),
        name => std::path::Path::new(&format!("/dev/fd/{}", at.0)).join(name).into(),
    };
    Err(task.exec(name, file, arguments, environment)?.into())
}

fn exit_group(_: &mut Task, status: i32) -> Outcome {
    Err(Stop::Exited(status as u32 & 0xff).into())
}

fn getpid(task: &mut Task) -> Outcome {
    Ok(task.process.pid() as u64)
}

impl Task {
    pub fn parent_pid(&self) -> i32 {
        if self.process.world.settings.deterministic && !self.process.is_forked() {
            return 1;
        }
        self.process.family.to_guest(rustix::process::Pid::as_raw(rustix::process::getppid()))
    }

    /// The host's id for a process of the family, where zero stays zero.
    fn host_pid(&self, pid: i32) -> Result<i32, Errno> {
        if pid == 0 || pid == self.process.pid() { Ok(0) } else { self.process.family.member(pid) }
    }
}

fn getppid(task: &mut Task) -> Outcome {
    Ok(task.parent_pid() as u64)
}

fn getpgrp(task: &mut Task) -> Outcome {
    getpgid(task, 0)
}

fn getpgid(task: &mut Task, pid: i32) -> Outcome {
    Ok(task.process.family.to_guest(host::getpgid(task.host_pid(pid)?)? as i32) as u64)
}

fn setpgid(task: &mut Task, pid: i32, group: i32) -> Outcome {
    let pid = task.host_pid(pid)?;
    require(pid != 0 || task.process.owns_host_process(), Errno::PERM)?;
    Ok(host::setpgid(pid, task.process.family.to_host(group))?)
}

fn getsid(task: &mut Task, pid: i32) -> Outcome {
    Ok(task.process.family.to_guest(host::getsid(task.host_pid(pid)?)? as i32) as u64)
}

fn setsid(task: &mut Task) -> Outcome {
    require(task.process.owns_host_process(), Errno::PERM)?;
    rustix::process::setsid()?;
    getpid(task)
}

fn pidfd_open(task: &mut Task, pid: i32, flags: Flags) -> Outcome {
    flags.allow_only(c::O_NONBLOCK)?;
    require(pid > 0, Errno::INVAL)?;
    let pid = rustix::process::Pid::from_raw(task.process.family.member(pid)?).ok_or(Errno::INVAL)?;
    let process = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::from_bits_retain(flags.0))?;
    task.install(crate::linux::files::OpenFile::anonymous(process), true)
}
