//! What can be seen of, and done to, a thread that is not running.

use std::sync::Arc;

use crate::cpu::Cpu;
use crate::image::Image;
use crate::machine::{GuestThread, Machine, Module};
use crate::memory::{Backing, MapError, Origin, PageFault, Place, Protection, RegionKind, Width, page_ceil};

/// A paused thread's registers, and its process's memory.
pub struct Guest {
    /// Changes take effect when the thread goes on.
    pub cpu: Cpu,
    pub(super) machine: Arc<Machine>,
    pub(super) thread: u32,
    pub(super) in_system_call: bool,
}

impl Guest {
    pub(super) fn of(thread: &GuestThread) -> Self {
        let (cpu, machine) = (thread.cpu.clone(), thread.machine.clone());
        Self { cpu, machine, thread: thread.handle.id(), in_system_call: false }
    }

    /// Gives the thread these registers. What it is and how far it has come are not the caller's to change.
    pub(super) fn restore(thread: &mut GuestThread, cpu: Cpu) {
        let Cpu { width, instructions, .. } = thread.cpu;
        let (gpr, rip) = (cpu.gpr.map(|value| width.truncate(value)), width.truncate(cpu.rip));
        let (fs_base, gs_base) = (width.truncate(cpu.fs_base), width.truncate(cpu.gs_base));
        thread.cpu = Cpu { width, instructions, gpr, rip, fs_base, gs_base, ..cpu };
        thread.cpu.set_user_flags(cpu.rflags);
    }

    /// Whether the process is 32-bit or 64-bit.
    pub fn width(&self) -> Width {
        self.machine.width()
    }

    /// The id that the guest's system gave the thread.
    pub fn thread_id(&self) -> u32 {
        self.thread
    }

    /// In load order, the program first.
    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.machine.modules.read().clone()
    }

    /// Fails if the guest could not read these bytes itself.
    pub fn read(&self, address: u64, length: u64) -> Result<Vec<u8>, PageFault> {
        self.machine.memory.read_vec(address, length)
    }

    /// The bytes before the next zero, as UTF-8 with replacements.
    pub fn read_string(&self, address: u64) -> Result<String, PageFault> {
        Ok(String::from_utf8_lossy(&self.machine.memory.read_string(address, u64::MAX)?).into_owned())
    }

    /// The UTF-16 text before the next zero.
    pub fn read_wide_string(&self, address: u64) -> Result<String, PageFault> {
        Ok(String::from_utf16_lossy(&self.machine.memory.read_string(address, u64::MAX)?))
    }

    /// Writes even to read-only pages, code included.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), PageFault> {
        self.machine.memory.patch(address, bytes)
    }

    /// Copies `bytes` to new writable pages, where at least one zero follows them, and returns their address.
    pub fn allocate(&self, bytes: &[u8]) -> Result<u64, MapError> {
        let address = map_for_host(&self.machine, bytes.len() as u64 + 1, Protection::READ_WRITE)?;
        self.write(address, bytes).map(|()| address).map_err(|_| MapError::OutOfMemory)
    }

    pub(super) fn is_windows(&self) -> bool {
        self.machine.modules.read().first().is_some_and(|program| matches!(program.image, Image::Pe(_)))
    }
}

pub(super) fn map_for_host(machine: &Machine, size: u64, protection: Protection) -> Result<u64, MapError> {
    const ALIGNMENT: u64 = 0x1_0000;
    let (place, origin) = (Place::anywhere(ALIGNMENT), Origin::new(RegionKind::Private, "from the host"));
    machine.memory.map(place, page_ceil(size), protection, Backing::Zeros, origin)
}
