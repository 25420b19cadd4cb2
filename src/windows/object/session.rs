//! What a process shares with its relatives: ids and the names of objects.

use std::any::{Any, TypeId};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Object, downcast};
use crate::windows::Process;
use crate::windows::api::Result;
use crate::windows::codes::Status;

/// Processes and threads take their ids from one sequence of multiples of four, which starts here.
pub const FIRST_PROCESS_ID: u32 = 0x100;
const ID_STEP: u32 = 4;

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
        self.state_or(T::default)
    }

    /// As `state`, made by `create` if this is its first use.
    pub fn state_or<T: Any + Send + Sync>(&self, create: impl FnOnce() -> T) -> Arc<T> {
        let state = self.states.lock().entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(create())).clone();
        state.downcast().expect("it was found by its type")
    }

    /// Lets `find` return a process or thread for as long as it exists.
    pub fn register<T: Object>(&self, id: u32, object: &Arc<T>) {
        remember(&mut self.objects.lock(), Key::Id(id), object);
    }

    pub fn find<T: Object>(&self, id: u32) -> Option<Arc<T>> {
        downcast(self.objects.lock().get(&Key::Id(id))?.upgrade()?)
    }

    /// Every process, or every thread, in the order of their ids.
    pub fn all<T: Object>(&self) -> Vec<Arc<T>> {
        let id = |key: &Key| if let Key::Id(id) = key { Some(*id) } else { None };
        let mut ids: Vec<u32> = self.objects.lock().keys().filter_map(id).collect();
        ids.sort_unstable();
        ids.into_iter().filter_map(|id| self.find(id)).collect()
    }

    /// The object of this name, made by `create` if there is none. Also says whether it existed.
    pub(super) fn named<T: Object>(&self, name: String, create: impl FnOnce() -> Result<T>) -> Result<(Arc<T>, bool)> {
        let (mut objects, key) = (self.objects.lock(), Key::Name(name));
        if let Some(existing) = objects.get(&key).and_then(Weak::upgrade) {
            return Ok((downcast(existing).ok_or(Status::OBJECT_TYPE_MISMATCH)?, true));
        }
        let object = Arc::new(create()?);
        remember(&mut objects, key, &object);
        Ok((object, false))
    }

    pub(super) fn name_of(&self, object: &Arc<dyn Object>) -> Option<String> {
        self.objects.lock().iter().find_map(|(key, other)| match key {
            Key::Name(name) if std::ptr::addr_eq(other.as_ptr(), Arc::as_ptr(object)) => Some(name.clone()),
            _ => None,
        })
    }
}

fn remember<T: Object>(objects: &mut FxHashMap<Key, Weak<dyn Object>>, key: Key, object: &Arc<T>) {
    if objects.len() == objects.capacity() {
        objects.retain(|_, object| object.strong_count() > 0);
    }
    objects.insert(key, Arc::<T>::downgrade(object));
}
