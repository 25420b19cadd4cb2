//! Listing a folder in the order in which NTFS does.

use std::sync::Arc;

use super::wildcard::Pattern;
use super::{DiskFile, Metadata, Name, Result, Volume, status};
use crate::fs::Follow;
use crate::windows::codes::Status;
use crate::windows::io::path;

/// The names that matched when the search began. Each is described only when it is reached.
pub struct Search {
    volume: Arc<Volume>,
    folder: Name,
    /// The next one last.
    names: Vec<String>,
    /// An entry that did not fit into the caller's buffer.
    returned: Option<(String, Metadata)>,
    pub pattern: String,
}

impl DiskFile {
    /// `dos` for a pattern as `FindFirstFile` takes it.
    pub fn search(&self, pattern: &str, dos: bool) -> Result<Search> {
        if !self.is_directory {
            return Err(Status::INVALID_PARAMETER);
        }
        let (volume, folder) = (self.node.volume.clone(), self.name());
        let mut names: Vec<String> = match &folder {
            Name::Path(path) => {
                let entries = volume.files.list(path).map_err(status)?;
                entries.iter().map(|entry| path::from_host(&entry.name)).collect()
            }
            Name::System(folder) => folder.children().map(|it| it.name().into()).collect(),
            Name::Unknown => Vec::new(),
        };
        let matcher = if dos { Pattern::from_dos(pattern) } else { Pattern::new(pattern) };
        names.retain(|name| matcher.matches(name));
        names.sort_by_cached_key(|name| {
            std::cmp::Reverse((name.chars().map(path::fold).collect::<String>(), name.clone()))
        });
        let is_root = self.windows_path().is_ok_and(|path| path.ends_with('\\'));
        if !is_root && Pattern::has_wildcards(pattern) && matcher.matches(".") {
            names.extend(["..".into(), ".".into()]);
        }
        Ok(Search { volume, folder, names, returned: None, pattern: pattern.into() })
    }
}

impl Search {
    pub fn has_wildcards(pattern: &str) -> bool {
        Pattern::has_wildcards(pattern)
    }

    /// Makes `entry` the next one again.
    pub fn put_back(&mut self, entry: (String, Metadata)) {
        self.returned = Some(entry);
    }

    fn describe(&self, name: &str) -> Option<Metadata> {
        match &self.folder {
            Name::Path(folder) => {
                let path = match name {
                    "." => folder.clone(),
                    ".." => folder.parent()?.to_owned(),
                    name => folder.join(path::to_host(name)),
                };
                Some(self.volume.describe(&self.volume.files.stat(&path, Follow::No).ok()?, Some(&path)))
            }
            Name::System(folder) => {
                Some(self.volume.describe(&folder.child(name).unwrap_or(*folder).stat().ok()?, None))
            }
            Name::Unknown => None,
        }
    }
}

impl Iterator for Search {
    type Item = (String, Metadata);

    fn next(&mut self) -> Option<Self::Item> {
        while self.returned.is_none() {
            let name = self.names.pop()?;
            self.returned = self.describe(&name).map(|metadata| (name, metadata));
        }
        self.returned.take()
    }
}
