//! Random bytes, hashes and AES, through both bcrypt and the older CryptoAPI, and certificate stores that are empty.
//!
//! [`hash`] and [`cipher`] have the mathematics. The other modules are the two interfaces to it.

mod bcrypt;
mod certificates;
mod cipher;
mod encoding;
mod hash;
mod legacy;
mod random;

pub use bcrypt::{BCRYPT, BCRYPT_KEYS};
pub use certificates::CERTIFICATES;
pub use encoding::ENCODINGS;
pub use legacy::{LEGACY, LEGACY_KEYS};
pub use random::{PRIMITIVES, SYSTEM_FUNCTIONS};

use std::sync::Arc;

use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::Result;
use crate::windows::object::{Handle, Object};

const CRYPT32: &[&str] = &["crypt32"];

fn give_handle(thread: &Thread, result: Ptr<Handle>, object: impl Object) -> Result<()> {
    Ok(result.write(thread.memory(), thread.process.handles().insert(Arc::new(object), false)?)?)
}

fn destroy<T: Object>(thread: &Thread, handle: Handle) -> Result<()> {
    thread.object::<T>(handle)?;
    thread.process.handles().close(handle)
}

fn read_bytes(thread: &Thread, bytes: Ptr, size: u32) -> Result<Vec<u8>> {
    Ok(thread.memory().read_vec(bytes.address(), size.into())?)
}

/// Both interfaces give the size of a result always, and the result if there is a buffer. False if that is too small.
fn answer(thread: &Thread, bytes: &[u8], buffer: Ptr, capacity: u32, size: Ptr<u32>) -> Result<bool> {
    size.write(thread.memory(), bytes.len() as u32)?;
    let fits = bytes.len() <= capacity as usize;
    if fits && !buffer.is_null() {
        thread.memory().write_bytes(buffer.address(), bytes)?;
    }
    Ok(fits || buffer.is_null())
}
