//! Waiting at full speed while UPX's stub unpacks a program, which takes far more steps than a walk has.
//!
//! On Windows the stub's last act is to protect the headers. On Linux it is to unmap the packed file, by when it has
//! put the program's own entry point in the auxiliary vector.

use linux_raw_sys::auxvec::AT_ENTRY;
use memchr::memmem;

use super::points::Point;
use super::walk::Goal;
use super::{Here, Watch};
use crate::machine::Module;

pub(super) fn may_end_unpacking(system_call: &str) -> bool {
    system_call == "munmap"
}

pub(super) fn is_packed(program: &Module) -> bool {
    const HEADERS: usize = 0x400;
    let data = program.image.data();
    memmem::find(&data[..data.len().min(HEADERS)], b"UPX!").is_some()
}

impl Watch<'_> {
    pub(super) fn wait_for_unpacker(&mut self) {
        self.process.is_unpacking = true;
        let built_in: Vec<_> = self.machine.modules.read().iter().filter(|module| module.built_in).cloned().collect();
        for module in built_in {
            if let Some(address) = self.symbols.address_of(&module, "VirtualProtect") {
                self.set_point(address, Point::Unpacked);
            }
        }
    }

    /// A Linux process has unmapped something.
    pub(super) fn check_for_unpacked_entry(&mut self) {
        if self.process.is_unpacking
            && let Some(entry) = self.auxiliary_entry()
            && self.process.program.as_ref().is_some_and(|stub| stub.entry != Some(entry))
        {
            self.set_point(entry, Point::Unpacked);
        }
    }

    fn auxiliary_entry(&self) -> Option<u64> {
        let mut words = (1..).map_while(|index| self.peek.element(self.process.start.stack_pointer, index));
        // The arguments and the environment come first, each with a null at its end.
        words.by_ref().filter(|&word| word == 0).nth(1)?;
        let pairs = std::iter::from_fn(|| words.next().zip(words.next()));
        pairs.take_while(|&(kind, _)| kind != 0).find(|&(kind, _)| kind == u64::from(AT_ENTRY)).map(|(_, value)| value)
    }

    pub(super) fn unpacked(&mut self, here: Here) {
        if std::mem::take(&mut self.process.is_unpacking) {
            self.stage("unpacking", "UPX");
            self.begin_walk(here, Goal::Main, 0);
        }
    }
}
