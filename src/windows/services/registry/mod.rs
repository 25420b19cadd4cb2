//! The registry. It starts with the few keys that describe the machine, is shared by the processes of one run, and is
//! gone afterwards.

mod keys;
mod native;
mod store;
mod values;

use std::sync::Arc;

pub use keys::KEYS;
pub use native::NATIVE;
use parking_lot::Mutex;
use store::{Key, Path, Store};
pub use values::VALUES;

use crate::windows::api::{Char, Result, Str};
use crate::windows::codes::Error;
use crate::windows::object::{Handle, Object, session};
use crate::windows::{Thread, system};

const FIRST_PREDEFINED: u32 = 0x8000_0000;

/// The keys that are always open, from `HKEY_CLASSES_ROOT` on. The fifth, performance data, is no real key.
const PREDEFINED: [Option<&str>; 6] = [
    Some(r"Machine\Software\Classes"),
    Some(r"User\Current"),
    Some("Machine"),
    Some("User"),
    None,
    Some(r"Machine\System\CurrentControlSet\Hardware Profiles\Current"),
];

struct OpenKey(Path);

impl Object for OpenKey {
    fn type_name(&self) -> &'static str {
        "Key"
    }
}

fn predefined(handle: Handle) -> Option<&'static str> {
    *PREDEFINED.get((handle.0 as u32).checked_sub(FIRST_PREDEFINED)? as usize)?
}

fn path_of(thread: &Thread, handle: Handle) -> Result<Path> {
    match predefined(handle) {
        Some(path) => Ok(Path::parse(path)),
        None => Ok(thread.object::<OpenKey>(handle)?.0.clone()),
    }
}

/// The path of the key that `name`, which may be null, names below `handle`.
fn path_below<C: Char>(thread: &Thread, handle: Handle, name: Str<C>) -> Result<Path> {
    Ok(path_of(thread, handle)?.join(&name.optional(thread)?.unwrap_or_default())?)
}

fn store(thread: &Thread) -> Arc<Mutex<Store>> {
    session(&thread.process).state_or(|| Store::new(system::processor_count(&thread.machine)).into())
}

/// Looks at the key that a handle is open on.
fn with_key<T>(thread: &Thread, handle: Handle, look: impl FnOnce(&Key) -> Result<T>) -> Result<T> {
    let (path, store) = (path_of(thread, handle)?, store(thread));
    let store = store.lock();
    look(store.get(&path).ok_or(Error::KEY_DELETED)?)
}
