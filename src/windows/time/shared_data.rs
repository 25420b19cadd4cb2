//! Keeping the clocks in `KUSER_SHARED_DATA` running, for programs that read them without a call, as Go's do.
//!
//! That takes a thread which wakes every millisecond, so it only starts when the page is first touched. It is
//! scheduled as a guest thread, which keeps a deterministic run deterministic, but executes no guest code.

use std::sync::{Arc, Weak};
use std::time::Duration;

use zerocopy::IntoBytes;

use super::FileTime;
use crate::cpu::Cpu;
use crate::loader::pe::layout::SHARED_DATA;
use crate::machine::{Clock, GuestThread, Machine};
use crate::memory::{Memory, PAGE_SIZE, PageFault, PageSource, Protection};

const PERIOD: Duration = Duration::from_millis(1);

/// The offset and value of each `KSYSTEM_TIME`: interrupt time, system time and tick count.
fn readings(clock: &Clock) -> [(u64, u64); 3] {
    let uptime = clock.monotonic();
    [
        (0x8, FileTime::from_duration(uptime).0),
        (0x14, FileTime::from_unix(clock.real()).0),
        (0x320, uptime.as_millis() as u64),
    ]
}

/// The high half is stored twice, the copy first, so that a 32-bit reader can tell a torn value.
fn tick(memory: &Memory, clock: &Clock) -> Result<(), PageFault> {
    readings(clock).into_iter().try_for_each(|(offset, value)| {
        memory.write(SHARED_DATA + offset + 8, (value >> 32) as u32)?;
        memory.write(SHARED_DATA + offset, value)
    })
}

struct FirstTouch {
    machine: Weak<Machine>,
    constants: Vec<u8>,
}

impl PageSource for FirstTouch {
    fn fill(&self, _: u64, page: &mut [u8]) {
        page.copy_from_slice(&self.constants);
        let Some(machine) = self.machine.upgrade() else { return };
        for (offset, value) in readings(&machine.world.clock) {
            let halves = [value as u32, (value >> 32) as u32, (value >> 32) as u32];
            page[offset as usize..][..size_of_val(&halves)].copy_from_slice(halves.as_bytes());
        }
        let ticker = GuestThread::spawn(&machine, 0, Cpu::new(machine.width()), |thread| {
            let (memory, clock) = (thread.memory(), &thread.machine.world.clock);
            // Changing the protection around every tick would stall all threads, so the page stays writable.
            if memory.protect(SHARED_DATA..SHARED_DATA + PAGE_SIZE, Protection::READ_WRITE).is_ok() {
                while tick(memory, clock).is_ok() && thread.park(Some(clock.deadline_in(PERIOD))).is_ok() {}
            }
        });
        if let Err(error) = ticker {
            log::warn!("the clocks in KUSER_SHARED_DATA stand still: {error}");
        }
    }
}

pub fn keep_shared_clocks(machine: &Arc<Machine>) {
    let Ok(constants) = machine.memory.read_vec(SHARED_DATA, PAGE_SIZE) else { return };
    let source = Arc::new(FirstTouch { machine: Arc::downgrade(machine), constants });
    if let Err(error) = machine.memory.defer(SHARED_DATA..SHARED_DATA + PAGE_SIZE, source) {
        log::warn!("the clocks in KUSER_SHARED_DATA stand still: {error}");
    }
}
