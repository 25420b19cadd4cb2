//! What every guest process has, whichever system it runs on: memory, an engine, threads and modules.

mod clock;
mod event;
mod launch;
mod load_error;
mod module;
mod stop;
mod thread;
mod turns;
mod world;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

pub use clock::Clock;
pub use event::*;
pub use launch::{Launch, Settings};
pub use load_error::*;
pub use module::*;
pub use stop::{Crash, Limit, Stop};
pub use thread::{GuestThread, ThreadHandle, Trap, Wake};
pub use world::{Driver, Observer, World};

use crate::cpu::{CodeSpace, Engine};
use crate::memory::{Memory, Width};

/// One guest process.
pub struct Machine {
    pub world: Arc<World>,
    pub memory: Arc<Memory>,
    pub code: Arc<CodeSpace>,
    /// In load order.
    pub modules: RwLock<Vec<Arc<Module>>>,
    /// Tells the processes of one world apart; the first is 0.
    pub number: u32,
    engine: Engine,
    threads: Mutex<Vec<Arc<ThreadHandle>>>,
    /// Set while one thread needs all the others parked.
    frozen: AtomicBool,
    stop: OnceLock<Stop>,
}

impl Machine {
    /// A process with an empty address space, whose system part starts at `user_end`.
    pub fn new(world: &Arc<World>, width: Width, user_end: u64) -> Result<Arc<Self>, Stop> {
        let settings = &world.settings;
        let memory = Memory::new(width, user_end, settings.max_memory)
            .map_err(|error| Stop::Host(format!("cannot reserve the guest's address space: {error}")))?;
        let memory = Arc::new(memory);
        let code = Arc::new(CodeSpace::new(memory.clone(), settings.deterministic));
        let engine = Engine::new(code.clone(), settings.engine, settings.counts_instructions())
            .map_err(|error| Stop::Host(error.to_string()))?;
        Ok(world.adopt(|number| Self {
            world: world.clone(),
            memory,
            code,
            modules: RwLock::default(),
            number,
            engine,
            threads: Mutex::default(),
            frozen: AtomicBool::new(false),
            stop: OnceLock::new(),
        }))
    }

    #[inline]
    pub fn width(&self) -> Width {
        self.memory.width()
    }

    /// Reports an event. `event` is only called if someone is listening.
    #[inline]
    pub fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(observer) = &self.world.observer {
            observer.event(self, &event());
        }
    }

    pub fn module_at(&self, address: u64) -> Option<Arc<Module>> {
        self.modules.read().iter().find(|module| module.contains(address)).cloned()
    }

    /// The threads that have not ended.
    pub fn threads(&self) -> Vec<Arc<ThreadHandle>> {
        self.threads.lock().clone()
    }

    /// Ends the process: every thread's next `run` or wait fails. The first reason stands, and is returned.
    pub fn stop(&self, reason: Stop) -> Stop {
        let mut first = false;
        let reason = self.stop.get_or_init(|| {
            first = true;
            reason
        });
        std::sync::atomic::fence(Ordering::SeqCst);
        self.threads().iter().for_each(|thread| thread.interrupt());
        if first {
            self.emit(|| Event::ProcessEnded { stop: reason.clone() });
        }
        reason.clone()
    }

    #[inline]
    pub fn check_running(&self) -> Result<(), Stop> {
        self.stop.get().map_or(Ok(()), |stop| Err(stop.clone()))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.world.record_end(self);
    }
}
