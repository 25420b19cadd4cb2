//! Has the kernel enforce the guest's limits on the whole command, as far as it can.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};

use crate::host::landlock::{Access, Rules};
use crate::machine::World;

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts"];
/// What the emulator reads for the guest without sharing it.
const OWN_READING: [&str; 5] = ["/proc", "/dev/random", "/dev/urandom", "/etc/localtime", "/usr/share/zoneinfo"];

/// Whatever else the command itself reads or writes must be open already.
pub fn confine(world: &World) {
    if let Err(error) = rules(world).and_then(Rules::enforce) {
        log::info!("Landlock is not in use: {error}");
    }
}

fn rules(world: &World) -> std::io::Result<Rules> {
    let rules = Rules::new()?;
    let shares = world
        .files
        .host_shares()
        .map(|(path, read_only)| (path.into(), if read_only { Access::Read } else { Access::Write }));
    let writable =
        DEVICES.map(PathBuf::from).into_iter().chain([std::env::temp_dir()]).map(|path| (path, Access::Write));
    let readable = OWN_READING.map(PathBuf::from).into_iter().chain(time_zone_files()).map(|path| (path, Access::Read));
    for (path, access) in shares.chain(writable).chain(readable) {
        // A share that the host lacks needs no rule.
        if let Ok(place) = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
            rules.allow(place, access)?;
        }
    }
    // A guest may open its own streams again, as /dev/stdout.
    rules.allow(rustix::stdio::stdin(), Access::Read)?;
    rules.allow(rustix::stdio::stdout(), Access::Write)?;
    rules.allow(rustix::stdio::stderr(), Access::Write)?;
    Ok(rules)
}

fn time_zone_files() -> impl Iterator<Item = PathBuf> {
    let values = ["TZ", "TZDIR"].into_iter().filter_map(std::env::var_os);
    let path = |value: &[u8]| PathBuf::from(std::ffi::OsStr::from_bytes(value.strip_prefix(b":").unwrap_or(value)));
    values.map(move |value| path(value.as_bytes())).filter(|path| path.is_absolute())
}
