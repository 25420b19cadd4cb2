//! What a process shares with its relatives: ids and the names of objects.

use std::any::{Any, TypeId};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Handle, Object, SecurityAttributes, downcast};
use crate::memory::Ptr;
use crate::windows::api::{Char, Result, Str};
use crate::windows::codes::{Error, Status};
use crate::windows::{Process, Thread};

/// Processes and threads take their ids from one sequence of multiples of four, which starts here.
pub const FIRST_PROCESS_ID: u32 = 0x100;
const ID_STEP: u32 = 4;
const MAX_NAME_LENGTH: usize = 260;

#[derive(Default)]
pub struct Session {
    ids_taken: AtomicU32,
    objects: Mutex<FxHashMap<Key, Weak<dyn Object>>>,
    states: Mutex<FxHashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Id(u32),
    Name(String),
}

pub fn session(process: &Process) -> &Arc<Session> {
    process.state()
}

/// Puts a new process in its parent's session. Nothing may have asked for the child's session before.
pub fn adopt_child(parent: &Process, child: &Process) {
    child.state_or(|| session(parent).clone());
}

impl Session {
    pub fn next_id(&self) -> u32 {
        let taken = self.ids_taken.fetch_add(1, Ordering::Relaxed);
        taken.wrapping_mul(ID_STEP).wrapping_add(FIRST_PROCESS_ID + ID_STEP)
    }

    /// The session's one `T`.
    pub fn state<T: Any + Send + Sync + Default>(&self) -> Arc<T> {
        let state = self.states.lock().entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        state.downcast().expect("it was found by its type")
    }

    /// Lets `find` return a process or thread for as long as it exists.
    pub fn register<T: Object>(&self, id: u32, object: &Arc<T>) {
        remember(&mut self.objects.lock(), Key::Id(id), object);
    }

    pub fn find<T: Object>(&self, id: u32) -> Option<Arc<T>> {
        downcast(self.objects.lock().get(&Key::Id(id))?.upgrade()?)
    }
}

fn remember<T: Object>(objects: &mut FxHashMap<Key, Weak<dyn Object>>, key: Key, object: &Arc<T>) {
    if objects.len() == objects.capacity() {
        objects.retain(|_, object| object.strong_count() > 0);
    }
    objects.insert(key, Arc::<T>::downgrade(object));
}

/// `None` for an object without a name.
fn read_name<C: Char>(thread: &Thread, name: Str<C>) -> Result<Option<Key>> {
    let Some(name) = name.optional(thread)?.filter(|name| !name.is_empty()) else { return Ok(None) };
    if name.len() >= MAX_NAME_LENGTH {
        return Err(Status::NAME_TOO_LONG.into());
    }
    let name = String::from_utf16_lossy(&name);
    let name = name.strip_prefix("Local\\").unwrap_or(&name);
    if name.strip_prefix("Global\\").unwrap_or(name).contains('\\') {
        return Err(Status::OBJECT_PATH_NOT_FOUND.into());
    }
    Ok(Some(Key::Name(name.into())))
}

/// Opens the object of this name, or makes one. The last error says which, as `CreateEvent` and its kin promise.
pub fn create_named<T: Object, C: Char>(
    thread: &Thread,
    attributes: Ptr<SecurityAttributes>,
    name: Str<C>,
    create: impl FnOnce() -> Result<T>,
) -> Result<Handle> {
    let inherit = attributes.inherits(thread.memory())?;
    let (object, outcome) = match read_name(thread, name)? {
        None => (Arc::new(create()?), Error::SUCCESS),
        Some(key) => {
            let mut objects = session(&thread.process).objects.lock();
            match objects.get(&key).and_then(Weak::upgrade) {
                Some(existing) => (downcast(existing).ok_or(Status::OBJECT_TYPE_MISMATCH)?, Error::ALREADY_EXISTS),
                None => {
                    let object = Arc::new(create()?);
                    remember(&mut objects, key, &object);
                    (object, Error::SUCCESS)
                }
            }
        }
    };
    thread.set_last_error(outcome)?;
    thread.process.handles().insert(object, inherit)
}

pub fn open_named<T: Object, C: Char>(thread: &Thread, inherit: bool, name: Str<C>) -> Result<Handle> {
    let key = read_name(thread, name)?.ok_or(Status::INVALID_PARAMETER)?;
    let object = session(&thread.process).objects.lock().get(&key).and_then(Weak::upgrade);
    let object = downcast::<T>(object.ok_or(Status::OBJECT_NAME_NOT_FOUND)?).ok_or(Status::OBJECT_TYPE_MISMATCH)?;
    thread.process.handles().insert(object, inherit)
}
