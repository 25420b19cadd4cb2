//! Why a program could not be loaded.

use std::fmt;
use std::path::PathBuf;

use super::Attempt;
use crate::image::{ImageError, Structure};
use crate::memory::MapError;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{}: {error}", path.display())]
    Unreadable { path: PathBuf, error: std::io::Error },
    #[error("{} {error}", path.display())]
    BadImage { path: PathBuf, error: ImageError },
    /// A sound image that does not fit this process.
    #[error("{}: {reason}", path.display())]
    NotLoadable { path: PathBuf, reason: String },
    #[error("{}: cannot map {what}: {error}{}", path.display(), asked_by.map(|it| format!(" ({it})")).unwrap_or_default())]
    NoRoom { path: PathBuf, what: &'static str, error: MapError, asked_by: Option<Structure> },
    /// Everything that is missing, not just the first.
    #[error("{} needs what could not be found:{}", path.display(), indented(missing))]
    Missing { path: PathBuf, missing: Vec<Missing> },
}

/// A library or symbol that was not found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub library: String,
    /// `None` if the library itself is missing.
    pub symbol: Option<String>,
    /// The chain of modules that led here, the outermost first.
    pub importers: Vec<String>,
    pub attempts: Vec<Attempt>,
    /// What the user can do about it.
    pub hint: Option<&'static str>,
}

impl LoadError {
    /// 127 if something was not found, otherwise 126.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Unreadable { error, .. } if error.kind() == std::io::ErrorKind::NotFound => 127,
            Self::Missing { .. } => 127,
            _ => 126,
        }
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // The names come from the files, and must not be able to drive the terminal.
        if let Some(symbol) = &self.symbol {
            write!(f, "{} in ", symbol.escape_debug())?;
        }
        write!(f, "{}", self.library.escape_debug())?;
        if !self.importers.is_empty() {
            write!(f, ", needed by {}", self.importers.join(" -> ").escape_debug())?;
        }
        for attempt in &self.attempts {
            write!(f, "\n  tried {}", attempt.to_string().replace(char::is_control, "?"))?;
        }
        self.hint.map_or(Ok(()), |hint| write!(f, "\n  {hint}"))
    }
}

fn indented(missing: &[Missing]) -> String {
    missing.iter().map(|item| format!("\n{item}").replace('\n', "\n  ")).collect()
}
