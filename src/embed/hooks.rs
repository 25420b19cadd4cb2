//! What the host wants to be told of, or to do in the guest's place.

use std::sync::Arc;

use super::Guest;
use crate::trace::Record;

pub(super) type Hook = Arc<dyn Fn(&mut Guest) -> Action + Send + Sync>;
type Listener = Box<dyn Fn(&Record) + Send + Sync>;

/// What happens after a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The guest goes on from its registers, as the hook left them.
    Continue,
    /// The function or system call is skipped, and returns this. A failed system call returns minus its error number.
    Return(u64),
    /// As `Return`, for a function that removes this many 4-byte arguments from a 32-bit stack. Functions that premain
    /// implements do not need it, since their conventions are known.
    ReturnStdcall(u64, u16),
}

/// The hooks that a [`Process`](super::Process) starts with. They hold for its descendants too.
///
/// A hook runs on the guest thread concerned, which waits for it. If it panics, the process stops.
#[derive(Default)]
#[must_use]
pub struct Hooks {
    pub(super) listeners: Vec<Listener>,
    pub(super) functions: Vec<(String, Hook)>,
    pub(super) system_calls: Vec<(String, Hook)>,
    /// The DLL and the symbol.
    pub(super) imports: Vec<(String, String, Hook)>,
}

impl Hooks {
    /// No hooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Subscribes to the events that `premain trace` shows. They serialize as its JSON lines.
    pub fn on_event(mut self, listener: impl Fn(&Record) + Send + Sync + 'static) -> Self {
        self.listeners.push(Box::new(listener));
        self
    }

    /// Hooks the first instruction of every function of this name, in any module: a Windows API, implemented or not,
    /// another export, or a symbol.
    pub fn function(mut self, name: &str, hook: impl Fn(&mut Guest) -> Action + Send + Sync + 'static) -> Self {
        self.functions.push((name.into(), Arc::new(hook)));
        self
    }

    /// Hooks a Linux system call, by the kernel's name for it.
    pub fn system_call(mut self, name: &str, hook: impl Fn(&mut Guest) -> Action + Send + Sync + 'static) -> Self {
        self.system_calls.push((name.into(), Arc::new(hook)));
        self
    }

    /// Supplies a function that a Windows module imports, whether or not the DLL has it or exists. An ordinal is
    /// written `#5`. The hook must return; a DLL that nothing else is wanted from is not loaded.
    pub fn import(
        mut self,
        dll: &str,
        symbol: &str,
        hook: impl Fn(&mut Guest) -> Action + Send + Sync + 'static,
    ) -> Self {
        self.imports.push((dll.into(), symbol.into(), Arc::new(hook)));
        self
    }
}
