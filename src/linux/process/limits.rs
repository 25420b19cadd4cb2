//! Resource limits. They start as the host's, but are the guest's own, since most would starve the emulator.

use parking_lot::Mutex;

use crate::host::linux::calls as host;
use crate::linux::abi::{Errno, c, require};

/// The soft limit, then the hard one.
pub type Limit = [u64; 2];

/// Linux's default for `fs.nr_open`.
const MAX_DESCRIPTORS: u64 = 1 << 20;

/// The limits that have been read or changed so far.
pub struct Limits(Mutex<[Option<Limit>; c::RLIM_NLIMITS as usize]>);

impl Limits {
    pub(super) fn new(on_host: bool) -> Self {
        let limits = Self(Mutex::default());
        // The emulator needs descriptors of its own on top of the guest's.
        if on_host && let Ok([_, hard]) = limits.get(c::RLIMIT_NOFILE) {
            let _ = host::setrlimit(c::RLIMIT_NOFILE, &mut [hard, hard]);
        }
        limits
    }

    pub fn get(&self, resource: u32) -> Result<Limit, Errno> {
        let mut limits = self.0.lock();
        let known = limits.get_mut(resource as usize).ok_or(Errno::INVAL)?;
        let mut limit = known.unwrap_or_default();
        if known.is_none() {
            host::getrlimit(resource, &mut limit)?;
        }
        Ok(*known.insert(limit))
    }

    pub fn soft(&self, resource: u32) -> u64 {
        self.get(resource).map_or(u64::MAX, |[soft, _]| soft)
    }

    /// With `on_host`, the host enforces the limits on file size, processor time and processes.
    pub fn set(&self, resource: u32, mut limit: Limit, on_host: bool) -> Result<(), Errno> {
        let ([soft, hard], [_, old_hard]) = (limit, self.get(resource)?);
        require(soft <= hard, Errno::INVAL)?;
        require(hard <= old_hard || rustix::process::geteuid().is_root(), Errno::PERM)?;
        require(resource != c::RLIMIT_NOFILE || hard <= MAX_DESCRIPTORS.max(old_hard), Errno::PERM)?;
        if on_host && matches!(resource, c::RLIMIT_FSIZE | c::RLIMIT_CPU | c::RLIMIT_NPROC) {
            host::setrlimit(resource, &mut limit)?;
        }
        self.0.lock()[resource as usize] = Some(limit);
        Ok(())
    }
}
