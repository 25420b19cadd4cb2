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
        if let Some(entry) = self.process.is_unpacking.then(|| self.unpacked_entry()).flatten() {
            self.set_point(entry, Point::Unpacked);
        }
    }

    /// The stub moves the auxiliary vector a little way down the stack, so its place is not known exactly.
    fn unpacked_entry(&self) -> Option<u64> {
        const SLACK: u64 = 0x400;
        let (stub, start) =
            (self.process.program.as_ref()?.entry?, self.process.start.stack_pointer.wrapping_sub(SLACK));
        let word = |index| self.peek.element(start, index);
        let mut pairs = (0..).map_while(|index| word(index).zip(word(index + 1)));
        let found =
            pairs.find(|&(kind, value)| kind == u64::from(AT_ENTRY) && value != stub && self.peek.is_code(value));
        found.map(|(_, entry)| entry)
    }

    pub(super) fn unpacked(&mut self, here: Here) {
        if std::mem::take(&mut self.process.is_unpacking) {
            // On Linux the stub has moved the arguments down, to add a variable.
            self.process.start.stack_pointer = here.cpu.stack_pointer();
            self.stage("unpacking", "UPX");
            self.begin_walk(here, Goal::Main, 0);
        }
    }
}
