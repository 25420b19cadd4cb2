//! A set of environment variables, and the block of text that holds one.

use crate::machine::Launch;
use crate::memory::Ptr;
use crate::windows::Process;
use crate::windows::api::{Char, Result, Str};
use crate::windows::codes::Error;
use crate::windows::io::path::{SYSTEM_FOLDER, WINDOWS_FOLDER, from_host, to_units, to_windows};
use crate::windows::system::COMPUTER_NAME;
use crate::windows::text::{equal_ignoring_case, to_wide, upper};

const EQUALS: u16 = b'=' as u16;
const PERCENT: u16 = b'%' as u16;
const MAX_BLOCK_UNITS: usize = 1 << 24;

/// Entries of the form `name=value`. Names ignore case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variables(Vec<Vec<u16>>);

/// A name may start with `=`, as those of the drives' current folders do.
fn split(entry: &[u16]) -> (&[u16], &[u16]) {
    match entry.iter().skip(1).position(|&unit| unit == EQUALS) {
        Some(index) => (&entry[..=index], &entry[index + 2..]),
        None => (entry, &[]),
    }
}

impl Variables {
    /// What the user passed, over the variables that every Windows has.
    pub fn from_launch(launch: &Launch) -> Self {
        let temporary = to_windows("/tmp".as_ref());
        let system_path = format!("{SYSTEM_FOLDER};{WINDOWS_FOLDER}");
        let mut variables = Self::default();
        for (name, value) in [
            ("APPDATA", temporary.as_str()),
            ("COMPUTERNAME", COMPUTER_NAME),
            ("ComSpec", &format!(r"{SYSTEM_FOLDER}\cmd.exe")),
            ("LOCALAPPDATA", &temporary),
            ("OS", "Windows_NT"),
            ("Path", &system_path),
            ("PATHEXT", ".COM;.EXE;.BAT;.CMD"),
            ("PROCESSOR_ARCHITECTURE", "AMD64"),
            ("ProgramData", r"C:\ProgramData"),
            ("ProgramFiles", r"C:\Program Files"),
            ("SystemDrive", "C:"),
            ("SystemRoot", WINDOWS_FOLDER),
            ("TEMP", &temporary),
            ("TMP", &temporary),
            ("USERNAME", "user"),
            ("USERPROFILE", &temporary),
            ("windir", WINDOWS_FOLDER),
        ] {
            variables.set(&to_units(name), Some(&to_units(value)));
        }
        for (name, value) in &launch.environment {
            let mut text = from_host(value);
            if name == "PATH" && text.starts_with('/') {
                let folders = std::env::split_paths(value).map(|folder| to_windows(&folder));
                text = folders.chain([system_path.clone()]).collect::<Vec<_>>().join(";");
            }
            variables.set(&to_units(&from_host(name)), Some(&to_units(&text)));
        }
        variables
    }

    /// Reads a block: entries that each end in a zero, then an empty one.
    pub fn read<C: Char>(process: &Process, mut block: Ptr<C>) -> Result<Self> {
        let (mut entries, mut total) = (Vec::new(), 0);
        while total < MAX_BLOCK_UNITS {
            let entry = Str(block).units(&process.machine.memory)?;
            if entry.is_empty() {
                return Ok(Self(entries));
            }
            block = block.at(entry.len() as u64 + 1, process.machine.width());
            total += entry.len();
            entries.push(to_wide(process, &entry));
        }
        Err(Error::BAD_ENVIRONMENT.into())
    }

    pub fn to_block(&self) -> Vec<u16> {
        let mut block = self.0.join(&0);
        block.extend([0, 0]);
        block
    }

    /// Names and values.
    pub fn iter(&self) -> impl Iterator<Item = (&[u16], &[u16])> {
        self.0.iter().map(|entry| split(entry))
    }

    pub fn get(&self, name: &[u16]) -> Option<&[u16]> {
        self.iter().find(|entry| equal_ignoring_case(entry.0, name)).map(|entry| entry.1)
    }

    /// Keeps the entries in order of name, if they were.
    pub fn set(&mut self, name: &[u16], value: Option<&[u16]>) {
        fn folded(name: &[u16]) -> impl Iterator<Item = u16> {
            name.iter().copied().map(upper)
        }
        self.0.retain(|entry| !equal_ignoring_case(split(entry).0, name));
        if let Some(value) = value {
            let index = self.0.partition_point(|entry| folded(split(entry).0).lt(folded(name)));
            self.0.insert(index, [name, &[EQUALS], value].concat());
        }
    }

    /// Replaces each `%name%` that is set. The result is cut short if it grows absurdly long.
    pub fn expand(&self, mut text: &[u16]) -> Vec<u16> {
        let mut result = Vec::new();
        while result.len() < MAX_BLOCK_UNITS {
            let mut parts = text.splitn(3, |&unit| unit == PERCENT);
            let (Some(before), Some(name), Some(rest)) = (parts.next(), parts.next(), parts.next()) else { break };
            result.extend(before);
            result.extend(self.get(name).unwrap_or(&text[before.len()..text.len() - rest.len()]));
            text = rest;
        }
        result.extend(text);
        result
    }
}
