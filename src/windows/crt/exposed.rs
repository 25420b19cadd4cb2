//! The state that the [shortcuts](crate::windows::api) in guest code use, in spare fields of the TEB and the PEB.
//!
//! Each has one structure for msvcrt, then one for the UCRT. They start as zeros. `runtime.s` knows their layout.

use super::locale::View;
use super::runtime::Runtime;
use super::stream::File;
use crate::loader::pe::layout::{Peb, Teb};
use crate::memory::Ptr;
use crate::windows::Thread;

crate::guest_struct! {
    pub struct PerThread {
        /// `errno` and `_doserrno`.
        pub errors: [i32; 2],
        /// One less than the state of `rand`, which starts at 1.
        pub seed: u32,
        /// Set while `_configthreadlocale` keeps the thread apart.
        pub locale: Ptr<View>,
    }

    pub struct PerProcess {
        pub locale: Ptr<View>,
        pub streams: Ptr<File>,
    }
}

impl Runtime {
    #[inline]
    pub fn per_thread(&self, thread: &Thread) -> Ptr<PerThread> {
        Teb::c_runtimes(Ptr::new(thread.teb), thread.width()).cast().at(self.is_ucrt.into(), thread.width())
    }

    pub fn per_process(&self, thread: &Thread) -> Ptr<PerProcess> {
        Peb::c_runtimes(Ptr::new(thread.process.peb), thread.width()).cast().at(self.is_ucrt.into(), thread.width())
    }
}
