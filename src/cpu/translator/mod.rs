//! The translator: the fast path, which runs the guest's own instructions on the host processor.
//!
//! It restates no semantics. A *trace*, a straight run of guest code, is copied with only its addresses and its
//! control flow rewritten (`compile`), so flags, SSE, AVX and x87 run at the hardware's speed. Traces branch to each
//! other directly (`cache`) or through a hash table (`pad`). Whatever is not on the allow-list (`form`) leaves for
//! the interpreter, and so does any instruction that faults (`recover`): the interpreter then produces the exact
//! guest fault, or finds that the access was only waiting for a page.
//!
//! A guest reaches nothing but its window. A 32-bit address cannot leave it; a 64-bit one is checked (`frame`) unless
//! it is known to be within the guards around the window (`bounds`).
#![allow(unsafe_code)]

mod arena;
mod assembler;
mod bounds;
mod cache;
mod compile;
mod decode;
mod dispatch;
mod form;
mod frame;
mod gate;
mod instruction;
mod pad;
mod recover;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

pub use decode::host_is_supported;
pub use dispatch::Dispatcher;

use super::CodeSpace;
use crate::host::{Barrier, Interrupt};
use arena::Arena;
use cache::{Arrival, Cache};
use compile::Compiler;

/// The translated code of one process, shared by its threads.
pub struct Translator {
    code: Arc<CodeSpace>,
    counting: bool,
    /// How many traces have been translated.
    pub traces: AtomicU64,
    arena: Arena,
    /// Changes whenever code is dropped, so a host address is good for as long as this stays the same.
    generation: AtomicU64,
    /// Between a thread that enters translated code and one that changes it.
    barrier: Barrier,
    runners: Arc<Mutex<Vec<Arc<Runner>>>>,
    workshop: Mutex<Workshop>,
}

/// A thread, as seen by one that needs all the others out of translated code.
struct Runner {
    running: AtomicBool,
    interrupt: Arc<Interrupt>,
}

struct Workshop {
    cache: Cache,
    compiler: Compiler,
    /// The memory's code epoch up to which changes have been applied.
    epoch: u64,
}

fn signal_running(barrier: Barrier, runners: &Mutex<Vec<Arc<Runner>>>) {
    barrier.heavy();
    runners.lock().iter().filter(|runner| runner.running.load(SeqCst)).for_each(|runner| runner.interrupt.signal());
}

impl Translator {
    pub fn new(code: Arc<CodeSpace>, counting: bool) -> io::Result<Self> {
        let arena = Arena::new()?;
        let (mut cache, mut compiler) = (Cache::default(), Compiler::new(&code, counting));
        // SAFETY: no thread has the arena yet.
        unsafe { cache.reset(&arena, &mut compiler.assembler, code.memory.width()) };
        let (barrier, runners) = (Barrier::cheapest(), Arc::default());
        code.memory.on_code_change({
            let runners = Arc::clone(&runners);
            move || signal_running(barrier, &runners)
        });
        let workshop = Mutex::new(Workshop { cache, compiler, epoch: code.memory.code_epoch() });
        Ok(Self {
            code,
            counting,
            traces: AtomicU64::new(0),
            arena,
            generation: AtomicU64::new(0),
            barrier,
            runners,
            workshop,
        })
    }

    /// Returns once no thread is in translated code. They come back only through the workshop, which the caller holds.
    fn empty_arena(&self, _: &mut Workshop) {
        self.generation.fetch_add(1, SeqCst);
        signal_running(self.barrier, &self.runners);
        while self.runners.lock().iter().any(|runner| runner.running.load(SeqCst)) {
            std::thread::yield_now();
        }
    }

    fn reset(&self, workshop: &mut Workshop) {
        self.empty_arena(workshop);
        // SAFETY: the arena was just emptied.
        unsafe { workshop.cache.reset(&self.arena, &mut workshop.compiler.assembler, self.code.memory.width()) };
    }

    /// Drops the translations of code that has changed, and everything if the cache is full.
    fn tidy(&self, workshop: &mut Workshop) {
        if workshop.cache.is_full(&self.arena) {
            self.reset(workshop);
        }
        if workshop.epoch == self.code.memory.code_epoch() {
            return;
        }
        let changes;
        (workshop.epoch, changes) = self.code.memory.code_changes_since(workshop.epoch);
        let Some(changes) = changes else { return self.reset(workshop) };
        self.empty_arena(workshop);
        changes.into_iter().for_each(|changed| workshop.cache.invalidate(&self.arena, changed));
    }

    /// Makes sure that there is an entry of this kind, and returns the one at which the dispatcher goes on.
    fn translate(&self, Workshop { cache, compiler, .. }: &mut Workshop, guest: u64, arrival: Arrival) -> Option<u32> {
        let resumption = if arrival.is_call() { Arrival::Resumed } else { Arrival::Jump };
        if cache.find(guest, arrival).is_some()
            && let Some(entry) = cache.find(guest, resumption)
        {
            return Some(entry);
        }
        if cache.is_full(&self.arena) || !compiler.compile(&self.code, &self.arena, cache, guest, arrival) {
            return None;
        }
        cache.publish(&self.arena, &mut compiler.assembler, &compiler.translation);
        self.traces.fetch_add(1, Relaxed);
        cache.find(guest, resumption)
    }
}
