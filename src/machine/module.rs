//! An image that is mapped in a process.

use std::path::PathBuf;
use std::sync::Arc;

use crate::host::MappedFile;

#[derive(Debug)]
pub struct Module {
    /// The file name.
    pub name: String,
    pub path: PathBuf,
    pub base: u64,
    pub preferred_base: u64,
    pub size: u64,
    pub entry: Option<u64>,
    /// `None` for a built-in DLL.
    pub file: Option<Arc<MappedFile>>,
}

impl Module {
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < self.size
    }
}
