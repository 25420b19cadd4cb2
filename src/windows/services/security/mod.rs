//! Identities and the data structures of access control.
//!
//! Programs can build and read security descriptors, but nothing enforces them: the sandbox decides what a guest can
//! reach. There is one user, who owns everything and is no administrator.

mod accounts;
mod descriptor;
mod lists;
mod providers;
mod sddl;
mod sid;
mod token;

pub use accounts::{ACCOUNTS, NETWORK_ACCOUNTS};
pub use descriptor::DESCRIPTORS;
pub use lists::LISTS;
pub use providers::PROVIDERS;
pub use sddl::SDDL;
pub use sid::SIDS;
pub use token::TOKENS;

use crate::memory::{Memory, Ptr};
use crate::windows::api::{Result, Success};
use crate::windows::codes::Error;

/// Copies `bytes` to a buffer if they fit, and their size to `needed` either way.
fn write_or_size(memory: &Memory, bytes: &[u8], buffer: Ptr, capacity: u32, needed: Ptr<u32>) -> Result<Success> {
    needed.write_optional(memory, bytes.len() as u32)?;
    if bytes.len() > capacity as usize {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    memory.write_bytes(buffer.address(), bytes)?;
    Ok(Success)
}
