//! The `--mount HOST[:GUEST][:ro]` option.

use std::path::PathBuf;
use std::str::FromStr;

/// A host folder or file that the user shares with the guest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// May be relative to the host's current folder.
    pub host: PathBuf,
    /// An absolute path, or `None` to keep the host's spelling.
    pub guest: Option<PathBuf>,
    pub read_only: bool,
}

impl Mount {
    /// Shares `host` for reading and writing, under its own name.
    pub fn new(host: impl Into<PathBuf>) -> Self {
        Self { host: host.into(), guest: None, read_only: false }
    }
}

impl FromStr for Mount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (paths, read_only) = match text.strip_suffix(":ro") {
            Some(paths) => (paths, true),
            None => (text.strip_suffix(":rw").unwrap_or(text), false),
        };
        let (host, guest) = paths.split_once(':').map_or((paths, None), |(host, guest)| (host, Some(guest)));
        if host.is_empty() {
            return Err("the host path is empty; the form is HOST[:GUEST][:ro]".into());
        }
        if let Some(guest) = guest.filter(|guest| !guest.starts_with('/') || guest.contains(':')) {
            return Err(format!("`{guest}` is not an absolute guest path; the form is HOST[:GUEST][:ro]"));
        }
        Ok(Self { host: host.into(), guest: guest.map(PathBuf::from), read_only })
    }
}
