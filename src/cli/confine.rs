//! Has the kernel enforce the guest's limits on the whole command, as far as it can.

use std::os::fd::AsFd;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};

use crate::host::landlock;
use crate::process::Program;

/// Whatever the command itself writes must be open already.
pub fn confine(program: &Program) {
    let mounts = program.mounts.iter().filter(|mount| !mount.read_only).map(|mount| mount.host.clone());
    let current_folder = std::env::current_dir().ok().filter(|folder| folder.parent().is_some());
    let devices = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts"].map(PathBuf::from);
    let paths = mounts.chain(current_folder).chain([std::env::temp_dir()]).chain(devices);
    let open = |path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    let places: Vec<_> = paths.filter_map(open).collect();
    // A guest may open its own output again, as /dev/stdout.
    let outputs = [rustix::stdio::stdout(), rustix::stdio::stderr()];
    if let Err(error) = landlock::confine(places.iter().map(AsFd::as_fd).chain(outputs)) {
        log::info!("Landlock is not in use: {error}");
    }
}
