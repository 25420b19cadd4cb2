//! A second wall behind the file view: the kernel's Landlock, which holds even if the emulator has a bug.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::fs::{FileType, fstat};

const CREATE_RULESET_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;
const EXECUTE: u64 = 1;
const WRITE_FILE: u64 = 1 << 1;
/// Removing and making folders and every kind of file.
const CHANGE_FOLDER: u64 = 0x1ff0;
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const BIND_AND_CONNECT_TCP: u64 = 3;
const ABSTRACT_SOCKETS_AND_SIGNALS: u64 = 3;

#[repr(C)]
struct Ruleset {
    files: u64,
    network: u64,
    scopes: u64,
}

#[repr(C, packed)]
struct PathBeneath {
    allowed: u64,
    parent: i32,
}

fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// For good, takes from this thread and those that it starts the right to change files other than `writable` and
/// what is beneath them, to execute host programs, to use TCP, and to signal other processes. Older kernels enforce
/// only part of that.
pub fn confine<'a>(writable: impl IntoIterator<Item = BorrowedFd<'a>>) -> io::Result<()> {
    // SAFETY: asks for the version, and takes no pointer.
    let version = check(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, CREATE_RULESET_VERSION) })?;
    if version < 2 {
        return Err(io::Error::other("its first version forbids every rename between folders"));
    }
    let since = |first, rights| if version >= first { rights } else { 0 };
    let file_rights = WRITE_FILE | since(3, TRUNCATE);
    let folder_rights = file_rights | CHANGE_FOLDER | REFER;
    let rules = Ruleset {
        files: folder_rights | EXECUTE,
        network: since(4, BIND_AND_CONNECT_TCP),
        scopes: since(6, ABSTRACT_SOCKETS_AND_SIGNALS),
    };
    // SAFETY: the structure has the size given, and the result is a new descriptor.
    let ruleset = unsafe {
        OwnedFd::from_raw_fd(
            check(libc::syscall(libc::SYS_landlock_create_ruleset, &rules, size_of::<Ruleset>(), 0))? as _
        )
    };
    for file in writable {
        let is_folder = FileType::from_raw_mode(fstat(file)?.st_mode) == FileType::Directory;
        let rule =
            PathBeneath { allowed: if is_folder { folder_rights } else { file_rights }, parent: file.as_raw_fd() };
        // SAFETY: the rule has the layout of its type.
        let added =
            unsafe { libc::syscall(libc::SYS_landlock_add_rule, ruleset.as_raw_fd(), RULE_PATH_BENEATH, &rule, 0) };
        match check(added) {
            // Pipes and sockets have no path, and need no rule.
            Err(error) if error.raw_os_error() != Some(libc::EBADFD) => return Err(error),
            _ => {}
        }
    }
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: takes no pointer.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }).map(drop)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    #[test]
    fn only_the_given_folder_stays_writable() {
        let [inside, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let folder = std::fs::File::open(inside.path()).unwrap();
        let attempt = || {
            let confined = super::confine([folder.as_fd()]).is_ok();
            (confined, [&inside, &outside].map(|place| std::fs::write(place.path().join("file"), "").is_ok()))
        };
        // On a thread of its own, since it cannot be undone. A kernel without Landlock must change nothing.
        let (confined, written) = std::thread::scope(|scope| scope.spawn(attempt).join().unwrap());
        assert_eq!(written, [true, !confined]);
    }
}
