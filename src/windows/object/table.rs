//! A process's handles.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Handle, Object, access};
use crate::windows::api::Result;
use crate::windows::codes::Status;

/// Handles are multiples of this; programs may keep flags in the bits below.
const STEP: u64 = 4;
const MAX_HANDLES: usize = 1 << 20;

pub(super) const INHERIT: u32 = 1;
pub(super) const PROTECT_FROM_CLOSE: u32 = 2;

#[derive(Clone)]
struct Entry {
    object: Arc<dyn Object>,
    access: u32,
    flags: u32,
}

#[derive(Default)]
struct Slots {
    entries: Vec<Option<Entry>>,
    /// The indices of exactly the empty entries.
    free: BTreeSet<usize>,
}

#[derive(Default)]
pub struct HandleTable(RwLock<Slots>);

fn index_of(handle: Handle) -> usize {
    (handle.0 / STEP).wrapping_sub(1) as usize
}

fn handle_at(index: usize) -> Handle {
    Handle((index as u64 + 1) * STEP)
}

impl Slots {
    fn entry_mut(&mut self, handle: Handle) -> Result<&mut Entry> {
        Ok(self.entries.get_mut(index_of(handle)).and_then(Option::as_mut).ok_or(Status::INVALID_HANDLE)?)
    }
}

impl HandleTable {
    pub fn insert(&self, object: Arc<dyn Object>, inherit: bool) -> Result<Handle> {
        self.insert_with(object, access::ALL, inherit)
    }

    pub fn insert_with(&self, object: Arc<dyn Object>, access: u32, inherit: bool) -> Result<Handle> {
        let (access, slots) = (access::granted(object.type_name(), access), &mut *self.0.write());
        let index = slots.free.pop_first().unwrap_or(slots.entries.len());
        if index == MAX_HANDLES {
            return Err(Status::INSUFFICIENT_RESOURCES.into());
        }
        slots.entries.resize(slots.entries.len().max(index + 1), None);
        slots.entries[index] = Some(Entry { object, access, flags: if inherit { INHERIT } else { 0 } });
        Ok(handle_at(index))
    }

    fn read<T>(&self, handle: Handle, part: impl FnOnce(&Entry) -> T) -> Result<T> {
        Ok(self
            .0
            .read()
            .entries
            .get(index_of(handle))
            .and_then(Option::as_ref)
            .map(part)
            .ok_or(Status::INVALID_HANDLE)?)
    }

    pub fn get(&self, handle: Handle) -> Result<Arc<dyn Object>> {
        self.read(handle, |entry| entry.object.clone())
    }

    /// Fails unless the handle grants one of these rights.
    pub fn get_with(&self, handle: Handle, rights: u32) -> Result<Arc<dyn Object>> {
        let (object, granted) = self.read(handle, |entry| (entry.object.clone(), entry.access))?;
        if granted & rights != 0 { Ok(object) } else { Err(Status::ACCESS_DENIED.into()) }
    }

    pub fn access(&self, handle: Handle) -> Result<u32> {
        self.read(handle, |entry| entry.access)
    }

    /// The `HANDLE_FLAG_*` bits.
    pub fn flags(&self, handle: Handle) -> Result<u32> {
        self.read(handle, |entry| entry.flags)
    }

    pub fn set_flags(&self, handle: Handle, mask: u32, flags: u32) -> Result<()> {
        let mask = mask & (INHERIT | PROTECT_FROM_CLOSE);
        self.0.write().entry_mut(handle).map(|entry| entry.flags = entry.flags & !mask | flags & mask)
    }

    pub fn close(&self, handle: Handle) -> Result<()> {
        let mut slots = self.0.write();
        if slots.entry_mut(handle)?.flags & PROTECT_FROM_CLOSE != 0 {
            return Err(Status::HANDLE_NOT_CLOSABLE.into());
        }
        let entry = slots.entries[index_of(handle)].take();
        slots.free.insert(index_of(handle));
        // The object's `Drop` may be slow, or use the table.
        drop(slots);
        drop(entry);
        Ok(())
    }

    pub fn close_all(&self) {
        let slots = std::mem::take(&mut *self.0.write());
        drop(slots);
    }

    pub fn count(&self) -> usize {
        let slots = self.0.read();
        slots.entries.len() - slots.free.len()
    }

    /// Fills a new process's table with its parent's inheritable handles, or those of them in `only`, at the same values.
    pub fn inherit_from(&self, parent: &Self, only: Option<&[Handle]>) {
        let inherited = |(index, entry): (usize, &Option<Entry>)| {
            let listed = only.is_none_or(|only| only.contains(&handle_at(index)));
            entry.as_ref().filter(|entry| listed && entry.flags & INHERIT != 0).cloned()
        };
        let entries: Vec<_> = parent.0.read().entries.iter().enumerate().map(inherited).collect();
        let free = (0..entries.len()).filter(|&index| entries[index].is_none()).collect();
        *self.0.write() = Slots { entries, free };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Thing;

    impl Object for Thing {
        fn type_name(&self) -> &'static str {
            "Thing"
        }
    }

    #[test]
    fn a_child_gets_inheritable_handles_at_the_same_values() {
        let (parent, child) = (HandleTable::default(), HandleTable::default());
        let handles = [false, true, true].map(|inherit| parent.insert(Arc::new(Thing), inherit).unwrap());
        child.inherit_from(&parent, Some(&[handles[0], handles[2]]));
        assert_eq!(handles.map(|handle| child.get(handle).is_ok()), [false, false, true]);
        assert_eq!(child.insert(Arc::new(Thing), false).unwrap(), handles[0]);
    }
}
