//! Why a program could not be loaded.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{}: {error}", path.display())]
    Unreadable { path: PathBuf, error: std::io::Error },
    #[error("{}: {reason}", path.display())]
    NotLoadable { path: PathBuf, reason: String },
}

impl LoadError {
    /// 127 if something was not found, otherwise 126.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Unreadable { error, .. } if error.kind() == std::io::ErrorKind::NotFound => 127,
            _ => 126,
        }
    }
}
