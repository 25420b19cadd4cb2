//! The built-in commands about files. None of them asks for confirmation.

use std::sync::Arc;

use super::syntax::{unquote, words};
use super::{OUTPUT, SUCCESS, Shell};
use crate::windows::api::Result;
use crate::windows::codes::Error;
use crate::windows::io::flags::{
    CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, GENERIC_READ, GENERIC_WRITE, MOVEFILE_COPY_ALLOWED,
    MOVEFILE_REPLACE_EXISTING, OPEN_EXISTING, SHARE_ALL,
};
use crate::windows::io::{self, File, Metadata, Search, path};

/// A command's switches, in lower case and without their slashes, and its names.
struct Operands {
    switches: Vec<String>,
    names: Vec<String>,
}

impl Operands {
    fn new(text: &str) -> Self {
        let (switches, names): (Vec<_>, Vec<_>) =
            words(text, char::is_whitespace).into_iter().partition(|word| word.starts_with('/'));
        let switches = switches.iter().flat_map(|word| word.split('/')).map(|it| it.replace(':', "").to_lowercase());
        Self { switches: switches.collect(), names: names.into_iter().map(unquote).collect() }
    }

    fn has(&self, switch: &str) -> bool {
        self.switches.iter().any(|it| it == switch)
    }
}

impl Shell<'_> {
    fn open_with(&self, name: &str, access: u32, creation: u32) -> Result<Arc<File>> {
        let handle = io::create_file(self.thread, name, access, SHARE_ALL, creation, 0, false)?;
        let file = io::file(&self.thread.process, handle);
        self.thread.process.handles().close(handle).and(file)
    }

    pub(super) fn open(&self, name: &str) -> Result<Arc<File>> {
        self.open_with(name, GENERIC_READ, OPEN_EXISTING)
    }

    fn is_folder(&self, name: &str) -> bool {
        io::metadata(&self.thread.process, name).is_ok_and(|it| it.is_directory())
    }

    /// Each name keeps the pattern's folder as it was written.
    pub(super) fn matches(&self, pattern: &str) -> Vec<(String, Metadata)> {
        let folder = &pattern[..pattern.rfind(['\\', '/', ':']).map_or(0, |at| at + 1)];
        let found = Search::new(&self.thread.process, pattern).into_iter().flatten();
        found
            .filter(|(name, _)| name != "." && name != "..")
            .map(|(name, it)| (format!("{folder}{name}"), it))
            .collect()
    }

    /// The files that a name stands for: those that match it, or if it is a folder, those in it.
    fn files(&self, name: &str) -> Result<Vec<String>> {
        let pattern = if self.is_folder(name) { path::join(name, "*") } else { name.into() };
        if !Search::has_wildcards(&pattern) {
            return Ok(vec![pattern]);
        }
        let files = self.matches(&pattern).into_iter().filter(|(_, it)| !it.is_directory()).map(|(name, _)| name);
        Ok(Some(files.collect::<Vec<_>>()).filter(|files| !files.is_empty()).ok_or(Error::FILE_NOT_FOUND)?)
    }

    /// A folder and those below it, each before its own. Links are not followed.
    pub(super) fn tree(&self, root: &str) -> Result<Vec<String>> {
        let (mut pending, mut folders) = (vec![root.to_owned()], Vec::new());
        while let Some(folder) = pending.pop() {
            self.thread.machine.check_running()?;
            let inside = self.matches(&path::join(&folder, "*")).into_iter().rev();
            pending.extend(inside.filter(|(_, it)| it.is_directory() && !it.is_link()).map(|(name, _)| name));
            folders.push(folder);
        }
        Ok(folders)
    }

    /// What a name matches as a full path; if `deep`, in the folders below too.
    fn entries(&self, name: &str, deep: bool) -> Result<Vec<(String, Metadata)>> {
        let full = path::absolute(name, &self.folder());
        let (folder, pattern) = if self.is_folder(&full) { (full.as_str(), "*") } else { path::split_name(&full) };
        let folders = if deep { self.tree(folder)? } else { vec![folder.into()] };
        Ok(folders.iter().flat_map(|folder| self.matches(&path::join(folder, pattern))).collect())
    }

    /// Goes on after a failure, which becomes the status.
    fn for_each(&mut self, names: &[String], mut action: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<i32> {
        let mut status = if names.is_empty() { self.syntax_error()? } else { SUCCESS };
        for name in names {
            status = action(self, name).map_or_else(|failure| self.report(failure), |()| Ok(status))?;
        }
        Ok(status)
    }

    fn pour(&mut self, from: &File, to: &File) -> Result<()> {
        let mut chunk = vec![0; 1 << 16];
        while let count @ 1.. = from.read(self.thread, &mut chunk)? {
            self.thread.machine.check_running()?;
            to.write(self.thread, &chunk[..count])?;
        }
        Ok(())
    }

    fn concatenate(&mut self, name: &str, to: &File) -> Result<()> {
        self.files(name)?.iter().try_for_each(|name| self.open(name).and_then(|file| self.pour(&file, to)))
    }

    pub(super) fn show(&mut self, text: &str) -> Result<i32> {
        let output = self.stream(OUTPUT)?;
        self.for_each(&Operands::new(text).names, |shell, name| shell.concatenate(name, &output))
    }

    /// Knows `/b`, `/s`, `/ad` and `/a-d`. Without `/b`, each line has a size and a name.
    pub(super) fn list(&mut self, text: &str) -> Result<i32> {
        let mut operands = Operands::new(text);
        operands.names.extend(operands.names.is_empty().then(|| ".".into()));
        self.for_each(&operands.names, |shell, name| {
            let mut entries = shell.entries(name, operands.has("s"))?;
            entries.retain(|(_, it)| !operands.has(if it.is_directory() { "a-d" } else { "ad" }));
            if entries.is_empty() && !shell.is_folder(name) {
                return Err(Error::FILE_NOT_FOUND.into());
            }
            entries.iter().try_for_each(|(full, metadata)| {
                let name = if operands.has("s") { full } else { path::split_name(full).1 };
                let size = if metadata.is_directory() { "<DIR>".into() } else { metadata.size.to_string() };
                shell.print(&if operands.has("b") { name.into() } else { format!("{size:>14} {name}") }).map(drop)
            })
        })
    }

    fn force_deletion(&self, name: &str, metadata: &Metadata) -> Result<()> {
        let process = &self.thread.process;
        if metadata.is_read_only() && !metadata.is_link() {
            io::set_attributes(process, name, FILE_ATTRIBUTE_NORMAL)?;
        }
        if metadata.is_directory() { io::remove_directory(process, name) } else { io::delete_file(process, name) }
    }

    /// A file that is not there is no failure.
    pub(super) fn delete(&mut self, text: &str) -> Result<i32> {
        let operands = Operands::new(text);
        self.for_each(&operands.names, |shell, name| {
            let files = shell.entries(name, operands.has("s"))?;
            files.iter().filter(|(_, it)| !it.is_directory()).try_for_each(|(name, metadata)| match operands.has("f") {
                true => shell.force_deletion(name, metadata),
                false => io::delete_file(&shell.thread.process, name),
            })
        })
    }

    pub(super) fn make_folders(&mut self, text: &str) -> Result<i32> {
        self.for_each(&Operands::new(text).names, |shell, name| {
            let name = name.trim_end_matches(path::is_separator);
            let parents = name.match_indices(path::is_separator).map(|(at, _)| &name[..=at]);
            let mut missing = parents.filter(|parent| !shell.is_folder(parent)).chain([name]);
            missing.try_for_each(|folder| io::create_directory(&shell.thread.process, folder))
        })
    }

    pub(super) fn remove_folders(&mut self, text: &str) -> Result<i32> {
        let operands = Operands::new(text);
        self.for_each(&operands.names, |shell, name| {
            let metadata = io::metadata(&shell.thread.process, name)?;
            if operands.has("s") && metadata.is_directory() && !metadata.is_link() {
                shell.entries(name, true)?.iter().rev().try_for_each(|(name, it)| shell.force_deletion(name, it))?;
            }
            io::remove_directory(&shell.thread.process, name)
        })
    }

    /// Where a file goes if it is copied or moved to `target`.
    fn destination(&self, source: &str, target: &str) -> String {
        if self.is_folder(target) { path::join(target, path::split_name(source).1) } else { target.into() }
    }

    fn transfer(
        &mut self,
        sources: &[String],
        target: &str,
        verb: &str,
        action: impl Fn(&Self, &str, &str) -> Result<()>,
    ) -> Result<i32> {
        sources.iter().try_for_each(|source| action(self, source, &self.destination(source, target)))?;
        self.print(&format!("{:9} file(s) {verb}.", sources.len()))
    }

    /// `a+b` joins files, and `nul` is an empty one.
    pub(super) fn copy(&mut self, text: &str) -> Result<i32> {
        let mut names = Operands::new(&text.replace(" +", "+").replace("+ ", "+")).names.into_iter();
        let (Some(source), target) = (names.next(), names.next().unwrap_or(".".into())) else {
            return self.syntax_error();
        };
        let is_pattern = Search::has_wildcards(&source);
        let is_on_disk = Search::new(&self.thread.process, &source).is_ok_and(|mut found| found.next().is_some());
        if !source.eq_ignore_ascii_case("nul")
            && (is_on_disk || !source.contains('+'))
            && (!is_pattern || self.is_folder(&target))
        {
            let copy = |shell: &Self, from: &str, to: &str| io::copy_file(&shell.thread.process, from, to, 0);
            return self.transfer(&self.files(&source)?, &target, "copied", copy);
        }
        let joined = self.open_with(&target, GENERIC_WRITE, CREATE_ALWAYS)?;
        source.split('+').try_for_each(|name| self.concatenate(name, &joined))?;
        self.print(&format!("{:9} file(s) copied.", 1))
    }

    pub(super) fn move_files(&mut self, text: &str) -> Result<i32> {
        let [source, target] = &Operands::new(text).names[..] else { return self.syntax_error() };
        let sources = if self.is_folder(source) { vec![source.clone()] } else { self.files(source)? };
        self.transfer(&sources, target, "moved", |shell, from, to| {
            io::move_file(&shell.thread.process, from, to, MOVEFILE_COPY_ALLOWED | MOVEFILE_REPLACE_EXISTING)
        })
    }

    pub(super) fn rename(&mut self, text: &str) -> Result<i32> {
        let [source, name] = &Operands::new(text).names[..] else { return self.syntax_error() };
        let full = path::absolute(source, &self.folder());
        io::move_file(&self.thread.process, &full, &path::join(path::split_name(&full).0, name), 0).map(|()| SUCCESS)
    }
}
