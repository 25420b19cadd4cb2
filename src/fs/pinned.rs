//! Calls on a file that is held by a descriptor, possibly `O_PATH`, so that no link can be swapped in for it.
//!
//! Older kernels can name such a file only by its entry in `/proc`, which takes longer to look up than these calls do.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustix::fs::{self as host, Access, AtFlags, CWD};

use super::{Errno, Mode, OFlags, Place, Result, Timestamps, beneath};
use crate::host::linux::calls;

/// A host path for exactly the file behind `file`, for the calls that take no `O_PATH` descriptor.
pub fn descriptor_path(file: &impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

/// Makes the older call if the kernel, or a container's filter, may not know the newer one or its flags. If the error
/// had another cause, the older call gives it again.
fn or_older<T>(newer: Result<T>, older: impl FnOnce() -> Result<T>) -> Result<T> {
    match newer {
        Err(Errno::NOSYS | Errno::PERM | Errno::INVAL) => older(),
        result => result,
    }
}

pub fn set_mode(file: BorrowedFd, mode: Mode) -> Result<()> {
    or_older(calls::set_mode(file, mode.bits()).map(drop), || host::chmod(descriptor_path(&file), mode))
}

pub fn set_times(file: BorrowedFd, times: &Timestamps) -> Result<()> {
    let older = || host::utimensat(CWD, descriptor_path(&file), times, AtFlags::empty());
    or_older(host::utimensat(file, c"", times, AtFlags::EMPTY_PATH), older)
}

/// `identity` is `EACCESS`, or empty for the real user.
pub fn check_access(file: BorrowedFd, access: Access, identity: AtFlags) -> Result<()> {
    let older = || host::accessat(CWD, descriptor_path(&file), access, identity);
    or_older(calls::check_access(file, access.bits(), identity.bits()).map(drop), older)
}

impl Place<'_> {
    /// Reads an extended attribute, or without a name the list of them, and returns its length.
    pub fn read_attribute(&self, attribute: Option<&CStr>, value: &mut [u8]) -> Result<usize> {
        let newer = rustix::path::Arg::into_with_c_str(self.name(), |name| match attribute {
            Some(attribute) => calls::get_attribute(self.folder(), name, attribute, value),
            None => calls::list_attributes(self.folder(), name, value),
        });
        or_older(newer.map(|length| length as usize), || self.read_attribute_by_path(attribute, value))
    }

    pub(super) fn read_attribute_by_path(&self, attribute: Option<&CStr>, value: &mut [u8]) -> Result<usize> {
        let file = beneath::open(self.folder(), self.name(), OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?;
        match attribute {
            Some(attribute) => host::getxattr(descriptor_path(&file), attribute, value),
            None => host::listxattr(descriptor_path(&file), value),
        }
    }
}
