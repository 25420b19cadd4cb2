//! A second wall behind the file view: the kernel's Landlock, which holds even if the emulator has a bug.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use rustix::fs::{FileType, fstat};

const CREATE_RULESET_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;
const EXECUTE: u64 = 1;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_FOLDER: u64 = 1 << 3;
/// Removing and making folders and every kind of file.
const CHANGE_FOLDER: u64 = 0x1ff0;
const REFER: u64 = 1 << 13;
const FOLDER_RIGHTS: u64 = READ_FOLDER | CHANGE_FOLDER | REFER;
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

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    /// Reading too.
    Write,
}

/// What will stay allowed. Executing host programs, TCP and signals to other processes never are, though older
/// kernels enforce only part of that.
pub struct Rules {
    ruleset: OwnedFd,
    /// The rights over a file that this kernel knows, apart from executing it.
    file_rights: u64,
}

impl Rules {
    pub fn new() -> io::Result<Self> {
        // SAFETY: asks for the version, and takes no pointer.
        let version = check(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, CREATE_RULESET_VERSION) })?;
        if version < 2 {
            return Err(io::Error::other("its first version forbids every rename between folders"));
        }
        let since = |first, rights| if version >= first { rights } else { 0 };
        let file_rights = READ_FILE | WRITE_FILE | since(3, TRUNCATE);
        let handled = Ruleset {
            files: file_rights | FOLDER_RIGHTS | EXECUTE,
            network: since(4, BIND_AND_CONNECT_TCP),
            scopes: since(6, ABSTRACT_SOCKETS_AND_SIGNALS),
        };
        // SAFETY: the structure has the size given, and the result is a new descriptor.
        let ruleset = unsafe {
            OwnedFd::from_raw_fd(check(libc::syscall(
                libc::SYS_landlock_create_ruleset,
                &handled,
                size_of::<Ruleset>(),
                0,
            ))? as _)
        };
        Ok(Self { ruleset, file_rights })
    }

    /// Allows access to a file, or to a folder and everything beneath it.
    pub fn allow(&self, place: impl AsFd, access: Access) -> io::Result<()> {
        let is_folder = FileType::from_raw_mode(fstat(&place)?.st_mode) == FileType::Directory;
        let rights = self.file_rights | if is_folder { FOLDER_RIGHTS } else { 0 };
        let allowed = match access {
            Access::Read => rights & (READ_FILE | READ_FOLDER),
            Access::Write => rights,
        };
        let rule = PathBeneath { allowed, parent: place.as_fd().as_raw_fd() };
        // SAFETY: the rule has the layout of its type.
        let added = unsafe {
            libc::syscall(libc::SYS_landlock_add_rule, self.ruleset.as_raw_fd(), RULE_PATH_BENEATH, &rule, 0)
        };
        match check(added) {
            // Pipes and sockets have no path, and need no rule.
            Err(error) if error.raw_os_error() != Some(libc::EBADFD) => Err(error),
            _ => Ok(()),
        }
    }

    /// For good, on this thread and those that it starts.
    pub fn enforce(self) -> io::Result<()> {
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: takes no pointer.
        check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0) }).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::{Access, Rules};

    #[test]
    fn only_what_was_allowed_stays_possible() {
        let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let files = folders.each_ref().map(|folder| folder.path().join("file"));
        files.iter().for_each(|file| fs::write(file, "").unwrap());
        let attempt = || {
            let confined = Rules::new().is_ok_and(|rules| {
                rules.allow(File::open(&folders[0]).unwrap(), Access::Write).unwrap();
                rules.allow(File::open(&folders[1]).unwrap(), Access::Read).unwrap();
                rules.enforce().is_ok()
            });
            (confined, files.each_ref().map(|file| [fs::read(file).is_ok(), fs::write(file, "").is_ok()]))
        };
        // On a thread of its own, since it cannot be undone. A kernel without Landlock must change nothing.
        let (confined, possible) = std::thread::scope(|scope| scope.spawn(attempt).join().unwrap());
        assert_eq!(possible, [[true, true], [true, !confined], [!confined, !confined]]);
    }
}
