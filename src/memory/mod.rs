//! The simulated address space.
//!
//! [`Region`]s are the truth about what may be at an address. The bytes live in one host reservation, the
//! [`Window`], whose protections mirror the regions, so most accesses simply try and let the host check them. When
//! the host refuses, `paging` plays the kernel's page-fault handler: it either makes the access possible (a deferred
//! image chunk, a write to watched code) or returns the guest's exact [`PageFault`].
#![allow(unsafe_code)]

mod access;
mod code_watch;
mod history;
mod mapping;
mod page_table;
mod paging;
mod pointer;
mod region;
mod shared_code;
#[cfg(test)]
mod tests;
mod tlb;
mod types;
mod window;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

pub use code_watch::Fetched;
pub use history::Layout;
pub use mapping::{Backing, Place};
pub use page_table::WalkStep;
pub use paging::{MemoryObserver, PageSource};
pub use pointer::{Ptr, SignedWord, Value, Word};
pub use region::{FileOrigin, Origin, Region, RegionKind};
pub use tlb::Tlb;
pub use types::{Access, FaultCause, MapError, PAGE_SIZE, PageFault, Protection, Width, page_ceil, page_floor, pages};
pub use window::{LOWEST_ADDRESS, Window};

/// One process's address space, shared by its threads.
pub struct Memory {
    width: Width,
    user: Range<u64>,
    limit: u64,
    /// A further limit that the guest has set itself.
    own_limit: AtomicU64,
    limit_reached: AtomicBool,
    window: Window,
    code_epoch: AtomicU64,
    on_code_change: OnceLock<Box<dyn Fn() + Send + Sync>>,
    observer: OnceLock<Arc<dyn MemoryObserver>>,
    state: Mutex<State>,
}

struct State {
    regions: region::Regions,
    tables: page_table::PageTables,
    code: code_watch::CodeWatch,
    /// Chunks, by start, whose contents have not been produced yet.
    deferred: BTreeMap<u64, paging::Deferred>,
    history: Option<history::History>,
}

impl Memory {
    /// The highest end that user space can have. The window's last pages stay empty so that no access wraps.
    pub const fn max_user_end(width: Width) -> u64 {
        Window::size_for(width) - LOWEST_ADDRESS
    }

    /// An empty address space whose system part starts at `user_end`. `limit` bounds its writable bytes.
    pub fn new(width: Width, user_end: u64, limit: Option<u64>) -> io::Result<Self> {
        crate::host::signals::install();
        let user = LOWEST_ADDRESS..user_end.min(Self::max_user_end(width));
        let state = State {
            regions: region::Regions::new(user.clone()),
            tables: page_table::PageTables::new(width),
            code: code_watch::CodeWatch::default(),
            deferred: BTreeMap::new(),
            history: None,
        };
        Ok(Self {
            width,
            user,
            limit: limit.unwrap_or(u64::MAX),
            own_limit: AtomicU64::new(u64::MAX),
            limit_reached: AtomicBool::new(false),
            window: Window::new(width)?,
            code_epoch: AtomicU64::new(0),
            on_code_change: OnceLock::new(),
            observer: OnceLock::new(),
            state: Mutex::new(state),
        })
    }

    #[inline]
    pub fn width(&self) -> Width {
        self.width
    }

    pub fn user_range(&self) -> Range<u64> {
        self.user.clone()
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    pub fn region_at(&self, address: u64) -> Option<Region> {
        self.state.lock().regions.at(address).cloned()
    }

    /// The parts of regions that lie in `range`, in order.
    pub fn regions_in(&self, range: Range<u64>) -> Vec<Region> {
        self.state.lock().regions.within(range).collect()
    }

    pub fn regions(&self) -> Vec<Region> {
        self.regions_in(self.user_range())
    }

    /// The whole free range around `address`.
    pub fn gap_at(&self, address: u64) -> Option<Range<u64>> {
        self.state.lock().regions.gap_at(address)
    }

    /// The bytes that count against the limit: those that are writable.
    pub fn charged(&self) -> u64 {
        self.state.lock().regions.charged()
    }

    /// Bounds the writable bytes from now on, as a Windows job does. It cannot lift the limit that was given at first.
    pub fn set_own_limit(&self, limit: u64) {
        self.own_limit.store(limit, Ordering::Relaxed);
    }

    /// Whether a request has been refused because of the limit.
    pub fn limit_reached(&self) -> bool {
        self.limit_reached.load(Ordering::Relaxed)
    }
}
