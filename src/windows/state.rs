//! A Windows process and its threads, as built-in functions see them.
//!
//! Each family of functions keeps its own state, found by type and made on first use.

use std::any::{Any, TypeId};
use std::hash::BuildHasher;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use super::api::Suspended;
use super::codes::Error;
use crate::machine::{GuestThread, Machine};
use crate::memory::PageFault;

/// Comfortably more than there are kinds of state.
const SLOTS: usize = 128;

type Slot = OnceLock<Box<dyn Any + Send + Sync>>;

pub struct Process {
    pub machine: Arc<Machine>,
    pub id: u32,
    pub peb: u64,
    callback_return: OnceLock<u64>,
    states: [Slot; SLOTS],
}

impl Process {
    pub fn new(machine: Arc<Machine>, id: u32, peb: u64) -> Arc<Self> {
        Arc::new(Self { machine, id, peb, callback_return: OnceLock::new(), states: [const { Slot::new() }; SLOTS] })
    }

    /// The address of a [`CALLBACK_RETURN`](super::api::CALLBACK_RETURN) host call.
    pub fn callback_return(&self) -> u64 {
        self.callback_return.get().copied().unwrap_or_default()
    }

    pub fn set_callback_return(&self, address: u64) {
        let _ = self.callback_return.set(address);
    }

    /// The process's one `T`. Finding it takes no lock.
    #[inline]
    pub fn state<T: Any + Send + Sync + Default>(&self) -> &T {
        self.state_or(T::default)
    }

    /// As `state`, made by `create` if this is its first use.
    #[inline]
    pub fn state_or<T: Any + Send + Sync>(&self, create: impl FnOnce() -> T) -> &T {
        let mut index = rustc_hash::FxBuildHasher.hash_one(TypeId::of::<T>()) as usize % SLOTS;
        let mut create = Some(create);
        let mut made = None;
        loop {
            let slot = &self.states[index];
            // Made outside the slot's lock, since `create` may ask for another state.
            if slot.get().is_none() {
                made = made.or_else(|| create.take().map(|create| Box::new(create()) as Box<dyn Any + Send + Sync>));
                made = made.and_then(|state| slot.set(state).err());
            }
            if let Some(state) = slot.get().and_then(|state| state.downcast_ref()) {
                return state;
            }
            index = (index + 1) % SLOTS;
        }
    }
}

/// Dereferences to its [`GuestThread`], for `cpu`, `machine`, `memory()`, `width()` and waiting.
pub struct Thread {
    pub guest: GuestThread,
    pub process: Arc<Process>,
    pub teb: u64,
    pub(super) suspended: Suspended,
    states: Vec<(TypeId, Box<dyn Any>)>,
}

impl Thread {
    pub fn new(guest: GuestThread, process: Arc<Process>, teb: u64) -> Box<Self> {
        Box::new(Self { guest, process, teb, suspended: Suspended::default(), states: Vec::new() })
    }

    /// The thread's one `T`.
    #[inline]
    pub fn state<T: Any + Default>(&mut self) -> &mut T {
        let index = self.states.iter().position(|(id, _)| *id == TypeId::of::<T>()).unwrap_or_else(|| {
            self.states.push((TypeId::of::<T>(), Box::new(T::default())));
            self.states.len() - 1
        });
        self.states[index].1.downcast_mut().expect("it was found by its type")
    }

    fn last_error_address(&self) -> u64 {
        self.teb + self.width().pick(0x34, 0x68)
    }

    pub fn last_error(&self) -> Result<Error, PageFault> {
        self.memory().read(self.last_error_address()).map(Error)
    }

    pub fn set_last_error(&self, error: Error) -> Result<(), PageFault> {
        self.memory().write(self.last_error_address(), error.0)
    }
}

impl Deref for Thread {
    type Target = GuestThread;

    #[inline]
    fn deref(&self) -> &GuestThread {
        &self.guest
    }
}

impl DerefMut for Thread {
    #[inline]
    fn deref_mut(&mut self) -> &mut GuestThread {
        &mut self.guest
    }
}
