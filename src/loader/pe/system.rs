//! What the loader needs from the built-in Windows, which is a layer above it.

use std::ops::Range;
use std::sync::Arc;

use crate::image::Pe;
use crate::machine::{Machine, Module};

/// DLL names are in lower case, with their extension.
pub trait System: Sync {
    /// The DLL that fulfils an API set, if `name` is one.
    fn api_set_host(&self, name: &str) -> Option<&'static str>;

    /// `None` if no such DLL is built in.
    fn precedence(&self, name: &str) -> Option<Precedence>;

    fn built_in(&self, name: &str, machine: &Machine) -> Option<Arc<dyn BuiltIn>>;

    fn processor_count(&self, machine: &Machine) -> u32;

    /// A module's full path as the guest spells it.
    fn guest_path(&self, module: &Module) -> Vec<u16>;
}

/// Whether a built-in DLL wins against a file of its name beside the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precedence {
    /// One of the *known DLLs*, which are never searched for.
    Known,
    /// It is found when the search reaches the system folder.
    SystemFolder,
}

/// The image of a built-in DLL. Most programs never look at its export table, so that part is made on demand.
pub trait BuiltIn: Send + Sync {
    fn name(&self) -> &str;

    /// As the guest spells it.
    fn path(&self) -> &str;

    fn image(&self) -> &Arc<Pe>;

    /// The RVAs of the sections whose contents come from [`Self::late_contents`] instead of the image.
    fn late_range(&self) -> Range<u64>;

    fn late_contents(&self) -> &[u8];

    /// The RVA of an export, if that is known without the export table.
    fn find_early(&self, name: &[u8]) -> Option<u64>;
}
