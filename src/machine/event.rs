//! What happens in a process, as data. Front ends only render these.

use std::sync::Arc;

use super::Module;

#[derive(Clone, Debug)]
pub enum Event {
    /// `reason` says why the module is not at its preferred base.
    ModuleMapped { module: Arc<Module>, reason: Option<String> },
    /// An API function or system call. `result` is `None` if it did not return, or has not yet.
    Call { thread: u32, name: &'static str, arguments: String, result: Option<String> },
}
