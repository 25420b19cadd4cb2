//! The keys and values themselves.

use std::collections::BTreeMap;

use zerocopy::IntoBytes;

use super::PREDEFINED;
use crate::cpu::model;
use crate::loader::pe::layout::WINDOWS_VERSION;
use crate::windows::codes::Error;
use crate::windows::io::path::WINDOWS_FOLDER;
use crate::windows::system::NOMINAL_MEGAHERTZ;
use crate::windows::text::{equal_ignoring_case, upper, wide};

const MAX_KEY_NAME: usize = 256;
const MAX_VALUE_NAME: usize = 16_383;
const MAX_DEPTH: usize = 512;
/// What a run may store in all.
const QUOTA: usize = 256 << 20;
/// What a key or a value counts for, beyond its names and data.
const OVERHEAD: usize = 128;

pub mod value_type {
    pub const TEXT: u32 = 1;
    pub const EXPANDABLE_TEXT: u32 = 2;
    pub const BINARY: u32 = 3;
    pub const NUMBER_32: u32 = 4;
    pub const TEXT_LIST: u32 = 7;
    pub const NUMBER_64: u32 = 11;
}

type Name = Vec<u16>;

/// The names from the root down, as the program spelled them.
#[derive(Clone, Debug, Default)]
pub struct Path(Vec<Name>);

impl Path {
    pub fn parse(text: &str) -> Self {
        Self(text.split('\\').map(wide).collect())
    }

    pub fn join(mut self, relative: &[u16]) -> Result<Self, Error> {
        const SEPARATOR: u16 = b'\\' as u16;
        if relative.first() == Some(&SEPARATOR) {
            return Err(Error::BAD_PATHNAME);
        }
        self.0.extend(relative.split(|&unit| unit == SEPARATOR).filter(|name| !name.is_empty()).map(<[u16]>::to_vec));
        let fits = self.0.len() <= MAX_DEPTH && self.0.iter().all(|name| name.len() <= MAX_KEY_NAME);
        if fits { Ok(self) } else { Err(Error::INVALID_PARAMETER) }
    }
}

fn fold(name: &[u16]) -> Name {
    name.iter().copied().map(upper).collect()
}

#[derive(Clone)]
pub struct Value {
    pub name: Name,
    pub kind: u32,
    /// Text is UTF-16.
    pub data: Vec<u8>,
}

impl Value {
    fn cost(&self) -> usize {
        OVERHEAD + 2 * self.name.len() + self.data.len()
    }
}

#[derive(Default)]
pub struct Key {
    pub name: Name,
    /// In the order of their creation.
    pub values: Vec<Value>,
    /// By their names in upper case.
    pub children: BTreeMap<Name, Key>,
}

impl Key {
    fn position(&self, name: &[u16]) -> Option<usize> {
        self.values.iter().position(|value| equal_ignoring_case(&value.name, name))
    }

    pub fn value(&self, name: &[u16]) -> Result<&Value, Error> {
        self.position(name).map(|index| &self.values[index]).ok_or(Error::FILE_NOT_FOUND)
    }

    fn cost(&self) -> usize {
        let contents = self.values.iter().map(Value::cost).chain(self.children.values().map(Self::cost));
        OVERHEAD + 4 * self.name.len() + contents.sum::<usize>()
    }
}

pub struct Store {
    root: Key,
    used: usize,
}

impl Store {
    pub fn get(&self, path: &Path) -> Option<&Key> {
        path.0.iter().try_fold(&self.root, |key, name| key.children.get(&fold(name)))
    }

    fn get_mut(&mut self, names: &[Name]) -> Result<&mut Key, Error> {
        names
            .iter()
            .try_fold(&mut self.root, |key, name| key.children.get_mut(&fold(name)))
            .ok_or(Error::FILE_NOT_FOUND)
    }

    fn check_quota(&self, more: usize) -> Result<(), Error> {
        if self.used + more > QUOTA { Err(Error::NOT_ENOUGH_QUOTA) } else { Ok(()) }
    }

    /// Creates the keys on the way too. Returns whether the last one is new.
    pub fn create(&mut self, path: &Path) -> Result<bool, Error> {
        self.check_quota(0)?;
        let before = self.used;
        path.0.iter().fold(&mut self.root, |key, name| {
            key.children.entry(fold(name)).or_insert_with(|| {
                let key = Key { name: name.clone(), ..Key::default() };
                self.used += key.cost();
                key
            })
        });
        Ok(self.used != before)
    }

    /// Without `with_children`, only a key that has none. The predefined keys stay.
    pub fn delete(&mut self, path: &Path, with_children: bool) -> Result<(), Error> {
        let key = self.get(path).ok_or(Error::FILE_NOT_FOUND)?;
        let is_predefined = |name: &&str| self.get(&Path::parse(name)).is_some_and(|other| std::ptr::eq(key, other));
        if (!with_children && !key.children.is_empty()) || PREDEFINED.iter().flatten().any(is_predefined) {
            return Err(Error::ACCESS_DENIED);
        }
        self.used -= key.cost();
        let (name, parent) = path.0.split_last().ok_or(Error::ACCESS_DENIED)?;
        self.get_mut(parent)?.children.remove(&fold(name));
        Ok(())
    }

    /// Removes a key's values and children.
    pub fn clear(&mut self, path: &Path) -> Result<(), Error> {
        let key = self.get_mut(&path.0)?;
        let before = key.cost();
        (key.values, key.children) = Default::default();
        let freed = before - key.cost();
        self.used -= freed;
        Ok(())
    }

    pub fn set_value(&mut self, path: &Path, value: Value) -> Result<(), Error> {
        if value.name.len() > MAX_VALUE_NAME {
            return Err(Error::INVALID_PARAMETER);
        }
        let cost = value.cost();
        self.check_quota(cost)?;
        let key = self.get_mut(&path.0).map_err(|_| Error::KEY_DELETED)?;
        let freed = match key.position(&value.name) {
            Some(index) => {
                let name = key.values[index].name.clone();
                std::mem::replace(&mut key.values[index], Value { name, ..value }).cost()
            }
            None => {
                key.values.push(value);
                0
            }
        };
        self.used = self.used + cost - freed;
        Ok(())
    }

    pub fn delete_value(&mut self, path: &Path, name: &[u16]) -> Result<(), Error> {
        let key = self.get_mut(&path.0)?;
        let freed = key.values.remove(key.position(name).ok_or(Error::FILE_NOT_FOUND)?).cost();
        self.used -= freed;
        Ok(())
    }
}

fn text(name: &str, text: impl std::fmt::Display) -> Value {
    Value { name: wide(name), kind: value_type::TEXT, data: wide(&format!("{text}\0")).as_bytes().to_vec() }
}

fn number(name: &str, number: u32) -> Value {
    Value { name: wide(name), kind: value_type::NUMBER_32, data: number.to_le_bytes().to_vec() }
}

/// What programs read to learn about the machine.
fn initial_keys(processors: u32) -> Vec<(String, Vec<Value>)> {
    let (major, minor, build) = WINDOWS_VERSION;
    let version = vec![
        text("ProductName", "Windows 10 Pro"),
        text("EditionID", "Professional"),
        text("InstallationType", "Client"),
        text("DisplayVersion", "22H2"),
        text("CurrentType", "Multiprocessor Free"),
        text("CurrentVersion", "6.3"),
        text("CurrentBuild", build),
        text("CurrentBuildNumber", build),
        number("CurrentMajorVersionNumber", major),
        number("CurrentMinorVersionNumber", minor),
        number("UBR", 0),
        text("SystemRoot", WINDOWS_FOLDER),
    ];
    let processor = vec![
        text("ProcessorNameString", model::BRAND),
        text("VendorIdentifier", model::VENDOR),
        number("~MHz", NOMINAL_MEGAHERTZ),
    ];
    let keys = [
        (r"Machine\SOFTWARE\Microsoft\Windows NT\CurrentVersion", version),
        (r"Machine\SOFTWARE\Microsoft\Windows\CurrentVersion", vec![text("ProgramFilesDir", r"C:\Program Files")]),
        (r"Machine\SOFTWARE\Microsoft\Cryptography", vec![text("MachineGuid", "00000000-0000-4000-8000-000000000000")]),
        (r"Machine\SYSTEM\CurrentControlSet\Control\FileSystem", vec![number("LongPathsEnabled", 1)]),
        (r"Machine\SYSTEM\CurrentControlSet\Control\Session Manager\Environment", Vec::new()),
        (r"User\Current\Environment", Vec::new()),
        (r"User\Current\Software\Microsoft\Windows\CurrentVersion", Vec::new()),
    ];
    let processor =
        |number| (format!(r"Machine\HARDWARE\DESCRIPTION\System\CentralProcessor\{number}"), processor.clone());
    keys.into_iter().map(|(path, values)| (path.into(), values)).chain((0..processors).map(processor)).collect()
}

impl Store {
    pub fn new(processors: u32) -> Self {
        let mut store = Self { root: Key::default(), used: 0 };
        let predefined = PREDEFINED.iter().flatten().map(|&path| (path.into(), Vec::new()));
        for (path, values) in initial_keys(processors).into_iter().chain(predefined) {
            let path = Path::parse(&path);
            let created = store.create(&path).map(drop);
            let filled = values.into_iter().try_for_each(|value| store.set_value(&path, value));
            created.and(filled).expect("the initial keys are within every limit");
        }
        store
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deleting_gives_back_the_quota() {
        let mut store = Store::new(1);
        let (before, top, deep) = (store.used, Path::parse(r"Machine\Top"), Path::parse(r"Machine\top\Deep"));
        assert_eq!((store.create(&deep), store.create(&top)), (Ok(true), Ok(false)));
        store.set_value(&deep, text("Name", "short")).unwrap();
        store.set_value(&deep, text("NAME", "rather longer")).unwrap();
        assert_eq!(store.delete(&top, false), Err(Error::ACCESS_DENIED));
        store.delete(&top, true).unwrap();
        assert_eq!(store.used, before);
    }

    #[test]
    fn the_quota_holds() {
        let (mut store, path) = (Store::new(1), Path::parse("Machine"));
        let huge = Value { data: vec![0; QUOTA], ..number("Huge", 0) };
        assert_eq!(store.set_value(&path, huge), Err(Error::NOT_ENOUGH_QUOTA));
    }
}
