//! Host system calls whose flags and structures pass through unchanged, in the x86-64 kernel's layout.
//!
//! None of them takes a path to resolve or a guest's pointer inside a structure, so what they can touch is what their
//! signatures say. Deciding whether a guest may make one is the caller's business.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use linux_raw_sys::general::{__NR_getxattrat, __NR_listxattrat, xattr_args};
use linux_raw_sys::ioctl as request;
use rustix::io::{Errno, Result};

/// `struct rusage`: two `timeval`s and fourteen counters.
pub type Usage = [i64; 18];
pub type SignalInfo = [u64; 16];
pub const EPOLL_EVENT_SIZE: usize = 12;

trait Register {
    fn register(self) -> usize;
}

macro_rules! registers {
    ($($type:ty: $convert:expr;)*) => {$(
        impl Register for $type {
            fn register(self) -> usize {
                let convert: fn(Self) -> usize = $convert;
                convert(self)
            }
        }
    )*};
}
registers! {
    i32: |value| value as usize;
    u32: |value| value as usize;
    i64: |value| value as usize;
    usize: |value| value;
    BorrowedFd<'_>: |fd| fd.as_raw_fd() as usize;
    &CStr: |text| text.as_ptr() as usize;
    &[u8]: |bytes| bytes.as_ptr() as usize;
    &mut [u8]: |bytes| bytes.as_mut_ptr() as usize;
    Option<&mut i64>: |value| value.map_or(0, |value| std::ptr::from_mut(value) as usize);
}

impl<T, const N: usize> Register for &mut [T; N] {
    fn register(self) -> usize {
        self.as_mut_ptr() as usize
    }
}

fn checked(result: i64) -> Result<u64> {
    u64::try_from(result).map_err(|_| Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO))
}

/// `fn name(parameters) = NUMBER(arguments);` The arguments give the kernel only buffers of the sizes that it expects.
macro_rules! host_calls {
    ($($(#[$doc:meta])* fn $name:ident($($parameter:ident: $type:ty),*) = $number:ident($($argument:expr),*);)*) => {$(
        $(#[$doc])*
        pub fn $name($($parameter: $type),*) -> Result<u64> {
            // SAFETY: each pointer is a borrow that outlives the call, of the size that the call uses or is told.
            checked(unsafe { libc::syscall(libc::$number, $(Register::register($argument)),*) })
        }
    )*};
}

host_calls! {
    /// `name` is one component, or empty for `folder` itself. A link is never followed.
    fn statx(folder: BorrowedFd, name: &CStr, mask: u32, status: &mut [u8; 256]) =
        SYS_statx(folder, name, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH, mask, status);
    fn set_mode(file: BorrowedFd, mode: u32) = SYS_fchmodat2(file, c"", mode, libc::AT_EMPTY_PATH);
    fn check_access(file: BorrowedFd, access: u32, flags: u32) =
        SYS_faccessat2(file, c"", access, flags | libc::AT_EMPTY_PATH as u32);
    fn getdents64(folder: BorrowedFd, records: &mut [u8]) =
        SYS_getdents64(folder, records.as_mut_ptr() as usize, records.len());
    fn fstatfs(file: BorrowedFd, status: &mut [u64; 15]) = SYS_fstatfs(file, status);
    fn fallocate(file: BorrowedFd, mode: i32, offset: i64, len: i64) = SYS_fallocate(file, mode, offset, len);
    fn fadvise(file: BorrowedFd, offset: i64, len: i64, advice: i32) = SYS_fadvise64(file, offset, len, advice);
    fn lseek(file: BorrowedFd, offset: i64, whence: i32) = SYS_lseek(file, offset, whence);
    fn flock(file: BorrowedFd, operation: i32) = SYS_flock(file, operation);
    fn sendfile(to: BorrowedFd, from: BorrowedFd, offset: Option<&mut i64>, len: usize) =
        SYS_sendfile(to, from, offset, len);
    fn splice(from: BorrowedFd, at: Option<&mut i64>, to: BorrowedFd, to_at: Option<&mut i64>, len: usize, flags: u32) =
        SYS_splice(from, at, to, to_at, len, flags);
    fn copy_file_range(
        from: BorrowedFd, at: Option<&mut i64>, to: BorrowedFd, to_at: Option<&mut i64>, len: usize, flags: u32
    ) = SYS_copy_file_range(from, at, to, to_at, len, flags);
    fn tee(from: BorrowedFd, to: BorrowedFd, len: usize, flags: u32) = SYS_tee(from, to, len, flags);
    fn epoll_ctl(epoll: BorrowedFd, operation: i32, file: BorrowedFd, event: &mut [u8; EPOLL_EVENT_SIZE]) =
        SYS_epoll_ctl(epoll, operation, file, event);
    /// Returns at once.
    fn epoll_collect(epoll: BorrowedFd, events: &mut [u8]) =
        SYS_epoll_wait(epoll, events.as_mut_ptr() as usize, events.len() / EPOLL_EVENT_SIZE, 0);
    fn waitid(kind: u32, id: i32, info: &mut SignalInfo, options: u32, usage: &mut Usage) =
        SYS_waitid(kind, id, info, options, usage);
    fn getrusage(who: i32, usage: &mut Usage) = SYS_getrusage(who, usage);
    fn kill(process: i32, signal: i32) = SYS_kill(process, signal);
    fn queue_signal(process: i32, signal: i32, info: &mut SignalInfo) = SYS_rt_sigqueueinfo(process, signal, info);
    fn set_parent_death_signal(signal: usize) = SYS_prctl(libc::PR_SET_PDEATHSIG, signal);
    fn getrlimit(resource: u32, limit: &mut [u64; 2]) = SYS_getrlimit(resource, limit);
    fn setrlimit(resource: u32, limit: &mut [u64; 2]) = SYS_setrlimit(resource, limit);
    fn getpgid(process: i32) = SYS_getpgid(process);
    fn setpgid(process: i32, group: i32) = SYS_setpgid(process, group);
    fn getsid(process: i32) = SYS_getsid(process);
    fn getresuid(real: &mut [u32; 1], effective: &mut [u32; 1], saved: &mut [u32; 1]) =
        SYS_getresuid(real, effective, saved);
    fn getresgid(real: &mut [u32; 1], effective: &mut [u32; 1], saved: &mut [u32; 1]) =
        SYS_getresgid(real, effective, saved);
    // Credentials belong to a thread, and a guest's C library repeats these calls in each of its threads.
    fn setuid(id: u32) = SYS_setuid(id);
    fn setgid(id: u32) = SYS_setgid(id);
    fn setreuid(real: u32, effective: u32) = SYS_setreuid(real, effective);
    fn setregid(real: u32, effective: u32) = SYS_setregid(real, effective);
    fn setresuid(real: u32, effective: u32, saved: u32) = SYS_setresuid(real, effective, saved);
    fn setresgid(real: u32, effective: u32, saved: u32) = SYS_setresgid(real, effective, saved);
    fn setgroups(groups: &[u8]) = SYS_setgroups(groups.len() / size_of::<u32>(), groups);
    fn sched_getaffinity(mask: &mut [u8]) = SYS_sched_getaffinity(0, mask.len(), mask);
    fn sched_setaffinity(mask: &[u8]) = SYS_sched_setaffinity(0, mask.len(), mask);
    /// Sleeps on a word of shared memory for at most the seconds and nanoseconds given.
    fn futex_wait(word: &[u8], expected: u32, timeout: &mut [i64; 2]) =
        SYS_futex(word, libc::FUTEX_WAIT, expected, timeout);
    fn futex_wake(word: &[u8], count: i32) = SYS_futex(word, libc::FUTEX_WAKE, count);
}

/// Needs Linux 6.13. `name` is one component, and a link is never followed.
pub fn get_attribute(folder: BorrowedFd, name: &CStr, attribute: &CStr, value: &mut [u8]) -> Result<u64> {
    let (folder, flags) = (folder.as_raw_fd(), libc::AT_SYMLINK_NOFOLLOW);
    let to = xattr_args { value: value.as_mut_ptr() as u64, size: value.len() as u32, flags: 0 };
    // SAFETY: the strings and the structure outlive the call, and the structure describes `value`.
    checked(unsafe {
        libc::syscall(__NR_getxattrat.into(), folder, name.as_ptr(), flags, attribute.as_ptr(), &to, size_of_val(&to))
    })
}

/// As [`get_attribute`], for the names of all of them.
pub fn list_attributes(folder: BorrowedFd, name: &CStr, names: &mut [u8]) -> Result<u64> {
    let (folder, flags) = (folder.as_raw_fd(), libc::AT_SYMLINK_NOFOLLOW);
    // SAFETY: the string and the buffer outlive the call, which is told the buffer's size.
    checked(unsafe {
        libc::syscall(__NR_listxattrat.into(), folder, name.as_ptr(), flags, names.as_mut_ptr(), names.len())
    })
}

/// The `fcntl` commands that take and return plain numbers.
pub fn fcntl(file: BorrowedFd, command: i32, argument: i32) -> Result<u64> {
    use libc::{F_ADD_SEALS, F_GET_SEALS, F_GETFL, F_GETPIPE_SZ, F_SETFL, F_SETPIPE_SZ};
    if ![F_GETFL, F_SETFL, F_GETPIPE_SZ, F_SETPIPE_SZ, F_GET_SEALS, F_ADD_SEALS].contains(&command) {
        return Err(Errno::INVAL);
    }
    // SAFETY: none of these commands takes a pointer.
    checked(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) }.into())
}

/// The `fcntl` commands that take a `struct flock`.
pub fn lock(file: BorrowedFd, command: i32, lock: &mut libc::flock) -> Result<u64> {
    use libc::{F_GETLK, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_SETLK, F_SETLKW};
    if ![F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW].contains(&command) {
        return Err(Errno::INVAL);
    }
    // SAFETY: each of these commands takes a `struct flock`.
    checked(unsafe { libc::fcntl(file.as_raw_fd(), command, std::ptr::from_mut(lock)) }.into())
}

/// What an `ioctl` request's argument is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Number,
    /// The address of this many bytes, which the kernel reads.
    Input(usize),
    Output(usize),
}

pub const MAX_OPERAND: usize = 44;

/// The requests that are passed on. Their structures are alike in both ABIs. `TIOCSTI`, which types into the user's
/// shell, is absent on purpose.
pub fn operand(request: u32) -> Option<Operand> {
    const TERMIOS: usize = 36;
    const WINDOW_SIZE: usize = 8;
    Some(match request {
        request::TCGETS => Operand::Output(TERMIOS),
        request::TCSETS | request::TCSETSW | request::TCSETSF => Operand::Input(TERMIOS),
        request::TCGETS2 => Operand::Output(MAX_OPERAND),
        request::TCSETS2 | request::TCSETSW2 | request::TCSETSF2 => Operand::Input(MAX_OPERAND),
        request::TIOCGWINSZ => Operand::Output(WINDOW_SIZE),
        request::TIOCSWINSZ => Operand::Input(WINDOW_SIZE),
        request::TIOCGPGRP | request::TIOCGSID | request::TIOCGPTN | request::TIOCGETD => Operand::Output(4),
        request::FIONREAD | request::TIOCOUTQ => Operand::Output(4),
        request::TIOCSPGRP | request::TIOCSPTLCK | request::TIOCPKT | request::FIONBIO => Operand::Input(4),
        request::TCSBRK | request::TCSBRKP | request::TCXONC | request::TCFLSH => Operand::Number,
        request::TIOCSCTTY | request::TIOCNOTTY => Operand::Number,
        _ => return None,
    })
}

/// Passes `number` or `buffer`, as [`operand`] says.
pub fn ioctl(file: BorrowedFd, request: u32, number: u32, buffer: &mut [u8; MAX_OPERAND]) -> Result<u64> {
    let argument = match operand(request).ok_or(Errno::NOTTY)? {
        Operand::Number => number as usize,
        _ => buffer.register(),
    };
    // SAFETY: the request is one of the listed ones, none of which uses more than the buffer.
    checked(unsafe { libc::syscall(libc::SYS_ioctl, file.as_raw_fd(), request, argument) })
}

/// Opens the other end of a pseudo-terminal.
pub fn open_terminal_peer(master: BorrowedFd, flags: u32) -> Result<OwnedFd> {
    // SAFETY: the request takes a number, and returns a new descriptor that nothing else owns.
    unsafe {
        let peer = libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags | libc::O_CLOEXEC as u32);
        checked(peer.into()).map(|_| OwnedFd::from_raw_fd(peer))
    }
}

/// Lets go of the file behind a descriptor whose owner will never close it. The number stays open, on `/dev/null`.
pub fn sever(file: BorrowedFd) {
    if let Ok(null) = std::fs::File::open("/dev/null") {
        // SAFETY: both descriptors are open, and stay so.
        unsafe { libc::dup3(null.as_raw_fd(), file.as_raw_fd(), libc::O_CLOEXEC) };
    }
}

/// Reads a `SOL_SOCKET` option, and returns its length.
pub fn socket_option(socket: BorrowedFd, name: i32, value: &mut [u8; 16]) -> Result<usize> {
    // Its length counts instructions rather than bytes.
    if name == libc::SO_GET_FILTER {
        return Err(Errno::NOPROTOOPT);
    }
    let mut len = value.len() as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes.
    let result =
        unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, name, value.as_mut_ptr().cast(), &mut len) };
    checked(result.into()).map(|_| len as usize)
}

pub fn set_socket_option(socket: BorrowedFd, name: i32, value: &[u8]) -> Result<u64> {
    // SAFETY: the kernel only reads, from `value` or through it.
    checked(unsafe {
        libc::syscall(libc::SYS_setsockopt, socket.as_raw_fd(), libc::SOL_SOCKET, name, value.as_ptr(), value.len())
    })
}
