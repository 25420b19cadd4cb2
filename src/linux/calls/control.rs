//! `fcntl`, `flock` and `ioctl`. Only the commands named here and in the host layer's table reach the host.

use std::os::fd::AsFd;

use linux_raw_sys::ioctl as request;

use crate::guest_struct;
use crate::host::linux::calls::{self as host, Operand};
use crate::host::linux::signals::with_blocked;
use crate::linux::abi::{Errno, Fd, Flags, Outcome, Ptr, SignedWord, c, require};
use crate::linux::files::{Kind, OpenFile};
use crate::linux::task::Task;

calls! {
    fcntl, partial "No signal-driven I/O, leases or directory notification.";
    fcntl64 = fcntl, partial "As `fcntl`.";
    flock;
    ioctl, partial "Terminals, pseudo-terminals and the generic `FIO…` requests.";
}

/// i386's commands for `struct flock64` are this far from the plain ones.
const WIDE_LOCK_COMMANDS: u32 = 7;

guest_struct! {
    /// `struct flock`.
    struct Lock { kind: i16, whence: i16, start: SignedWord, len: SignedWord, owner: i32 }
    /// i386's `struct flock64`, whose offsets are aligned to four bytes.
    struct WideLock { kind: i16, whence: i16, start: [u8; 8], len: [u8; 8], owner: i32 }
}

fn fcntl(task: &mut Task, fd: Fd, command: u32, argument: Ptr) -> Outcome {
    let (file, number, descriptors) =
        (task.file_not_to_write(fd)?, argument.address() as u32, &task.process.descriptors);
    let is_narrow = !task.width().is_64();
    match command {
        c::F_DUPFD | c::F_DUPFD_CLOEXEC => {
            require((number as usize) < task.descriptor_limit(), Errno::INVAL)?;
            task.install_from(number as usize, file.duplicate()?, command == c::F_DUPFD_CLOEXEC)
        }
        c::F_GETFD => Ok(descriptors.closes_on_exec(fd)?.into()),
        c::F_SETFD => Ok(descriptors.set_close_on_exec(fd, number & c::FD_CLOEXEC != 0).map(|()| 0)?),
        // The view adds `O_NOFOLLOW` of its own accord.
        c::F_GETFL => Ok(host::fcntl(file.as_fd(), command as i32, 0)? & !u64::from(c::O_NOFOLLOW)),
        c::F_SETFL => Ok(host::fcntl(file.as_fd(), command as i32, (number & !c::FASYNC) as i32)?),
        c::F_GETLK..=c::F_SETLKW => lock(task, &file, command, argument, false),
        c::F_OFD_GETLK..=c::F_OFD_SETLKW => lock(task, &file, command, argument, is_narrow),
        _ if is_narrow && (c::F_GETLK..=c::F_SETLKW).contains(&command.wrapping_sub(WIDE_LOCK_COMMANDS)) => {
            lock(task, &file, command - WIDE_LOCK_COMMANDS, argument, true)
        }
        _ => Ok(host::fcntl(file.as_fd(), command as i32, number as i32)?),
    }
}

fn lock(task: &Task, file: &OpenFile, command: u32, argument: Ptr, is_wide: bool) -> Outcome {
    let (l_type, l_whence, l_start, l_len, l_pid) = if is_wide {
        let WideLock { kind, whence, start, len, owner } = task.get(argument.cast())?;
        (kind, whence, i64::from_le_bytes(start), i64::from_le_bytes(len), owner)
    } else {
        let Lock { kind, whence, start, len, owner } = task.get(argument.cast())?;
        (kind, whence, start.0, len.0, owner)
    };
    let mut lock = libc::flock { l_type, l_whence, l_start, l_len, l_pid };
    let mut call = || host::lock(file.as_fd(), command as i32, &mut lock);
    if matches!(command, c::F_SETLKW | c::F_OFD_SETLKW) {
        task.blocking(call)?
    } else {
        call()?
    };
    if matches!(command, c::F_GETLK | c::F_OFD_GETLK) {
        let libc::flock { l_type: kind, l_whence: whence, l_start: start, l_len: len, l_pid } = lock;
        let owner = task.process.family.to_guest(l_pid);
        if is_wide {
            task.put(
                argument.cast(),
                WideLock { kind, whence, start: start.to_le_bytes(), len: len.to_le_bytes(), owner },
            )?;
        } else {
            task.put(argument.cast(), Lock { kind, whence, start: SignedWord(start), len: SignedWord(len), owner })?;
        }
    }
    Ok(0)
}

fn flock(task: &mut Task, fd: Fd, operation: i32) -> Outcome {
    let file = task.file(fd)?;
    task.blocking(|| host::flock(file.as_fd(), operation))
}

fn ioctl(task: &mut Task, fd: Fd, Flags(request): Flags, argument: Ptr) -> Outcome {
    let (file, number, family) = (task.file(fd)?, argument.address() as u32, &task.process.family);
    match request {
        request::FIOCLEX | request::FIONCLEX => {
            return Ok(task.process.descriptors.set_close_on_exec(fd, request == request::FIOCLEX).map(|()| 0)?);
        }
        request::TIOCGPTPEER => {
            let peer = OpenFile::new(host::open_terminal_peer(file.as_fd(), number)?, Kind::Simulated, None, true);
            return task.install(peer, number & c::O_CLOEXEC != 0);
        }
        _ => {}
    }
    let operand = host::operand(request).ok_or(Errno::NOTTY)?;
    let mut buffer = [0; host::MAX_OPERAND];
    if let Operand::Input(size) = operand {
        task.memory().read_bytes(argument.address(), &mut buffer[..size])?;
    }
    let translate_id = |buffer: &mut [u8], convert: &dyn Fn(i32) -> i32| {
        let id = convert(i32::from_le_bytes(buffer.as_chunks().0[0]));
        buffer[..4].copy_from_slice(&id.to_le_bytes());
    };
    if request == request::TIOCSPGRP {
        translate_id(&mut buffer, &|id| family.to_host(id));
    }
    // An argument of 1 would take the terminal from another session.
    let number = if request == request::TIOCSCTTY { 0 } else { number };
    let mut call = || host::ioctl(file.as_fd(), request, number, &mut buffer);
    let result = match operand {
        Operand::Output(_) => call()?,
        _ if request == request::FIONBIO => call()?,
        // The driver lets a background process change its terminal only if it blocks SIGTTOU, as shells do.
        _ => with_blocked(task.blocked().0, || task.blocking(call))?,
    };
    if matches!(request, request::TIOCGPGRP | request::TIOCGSID) {
        translate_id(&mut buffer, &|id| family.to_guest(id));
    }
    if let Operand::Output(size) = operand {
        task.put_bytes(argument, size as u64, &buffer)?;
    }
    Ok(result)
}
