//! Random bytes, from functions that need no provider.

use crate::memory::{PAGE_SIZE, Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Success, exports};
use crate::windows::services::ADVAPI32;

const BCRYPT_PRIMITIVES: &[&str] = &["bcryptprimitives"];

pub const PRIMITIVES: Family = exports! { stdcall in BCRYPT_PRIMITIVES:
    ProcessPrng = process_prng;
};

pub const SYSTEM_FUNCTIONS: Family = exports! { stdcall in ADVAPI32:
    SystemFunction036 = generate;
};

fn process_prng(thread: &mut Thread, buffer: Ptr, size: Word) -> Result<Success> {
    let mut page = [0; PAGE_SIZE as usize];
    for offset in (0..size.0).step_by(page.len()) {
        let bytes = &mut page[..(size.0 - offset).min(PAGE_SIZE) as usize];
        thread.machine.world.fill_random(bytes);
        thread.memory().write_bytes(buffer.byte_add(offset).address(), bytes)?;
    }
    Ok(Success)
}

pub fn generate(thread: &mut Thread, buffer: Ptr, size: u32) -> Result<Success> {
    process_prng(thread, buffer, Word(size.into()))
}
