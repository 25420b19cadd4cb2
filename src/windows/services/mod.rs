//! What console programs take from the DLLs around the core: advapi32, bcrypt, shell32, user32, ole32, ws2_32 and
//! their like.
//!
//! They describe one small machine: an ordinary user without privileges, a registry that lives as long as the run,
//! no display, no certificates and no network but its own loopback.

mod absent;
mod automation;
mod com;
mod crypto;
mod desktop;
mod guid;
mod hresult;
mod network;
mod path_functions;
mod path_text;
mod registry;
mod security;
mod shell;
mod strings;
mod symbols;
mod timers;
mod tracing;
mod urls;

use super::api::{Char, Family, Result, Success};
use super::codes::Error;
use super::{Thread, environment, heap, text};
use crate::memory::Ptr;

const ADVAPI32: &[&str] = &["advapi32"];
const SHLWAPI: &[&str] = &["shlwapi"];
const USER32: &[&str] = &["user32"];

const USER_NAME: &str = "user";

pub const FAMILIES: &[Family] = &[
    absent::COUNTERS,
    absent::CREDENTIALS,
    absent::HTTP,
    absent::INTERNET,
    absent::RESTART_MANAGER,
    absent::SERVICE_MANAGER,
    absent::WORKSTATION,
    automation::FAMILY,
    com::FAMILY,
    com::OLE,
    com::RUNTIME,
    crypto::BCRYPT,
    crypto::BCRYPT_KEYS,
    crypto::CERTIFICATES,
    crypto::ENCODINGS,
    crypto::LEGACY,
    crypto::LEGACY_KEYS,
    crypto::PRIMITIVES,
    crypto::SYSTEM_FUNCTIONS,
    desktop::CLIPBOARD,
    desktop::CONTROLS,
    desktop::FAMILY,
    desktop::KEYBOARD,
    desktop::MESSAGES,
    desktop::WINDOWS,
    guid::COM,
    guid::RPC,
    network::ADDRESSES,
    network::CONTROLS,
    network::EXTENSIONS,
    network::INTERFACES,
    network::NAMES,
    network::READINESS,
    network::SOCKETS,
    network::STARTUP,
    network::TRANSFERS,
    path_functions::CHECKED,
    path_functions::CLASSIC,
    registry::KEYS,
    registry::NATIVE,
    registry::VALUES,
    security::ACCOUNTS,
    security::DESCRIPTORS,
    security::LISTS,
    security::NETWORK_ACCOUNTS,
    security::PROVIDERS,
    security::SDDL,
    security::SIDS,
    security::TOKENS,
    shell::PROFILE,
    shell::SHELL,
    strings::CHARACTERS,
    strings::SEARCH,
    symbols::FAMILY,
    timers::FAMILY,
    tracing::FAMILY,
    urls::FAMILY,
];

/// Declares calls that always fail. Their parameters only give them their size on the stack.
macro_rules! declined {
    ($($name:ident($($parameter:ty),*) -> $result:ty = $error:expr;)*) => {$(
        #[allow(clippy::too_many_arguments, reason = "Windows defines the signatures")]
        fn $name(_: &mut $crate::windows::Thread $(, _: $parameter)*) -> $crate::windows::api::Result<$result> {
            Err($error.into())
        }
    )*};
}
use declined;

/// A block of the process heap, which `LocalFree` and `CoTaskMemFree` both release.
fn allocate<T>(thread: &Thread, bytes: &[u8]) -> Result<Ptr<T>> {
    heap::allocate_bytes(&thread.process, bytes).map(Ptr::new)
}

fn allocate_text<C: Char>(thread: &Thread, text: &str) -> Result<Ptr<C>> {
    let units = text::from_wide::<C>(&thread.process, &text::wide(&format!("{text}\0")));
    allocate(thread, zerocopy::IntoBytes::as_bytes(&units[..]))
}

/// As `GetUserName`: `size` holds the capacity, and gets the length with the zero whether or not that fits.
fn write_counting_zero<C: Char>(thread: &Thread, buffer: Ptr<C>, size: Ptr<u32>, text: &str) -> Result<Success> {
    let (length, fits) = text::Buffer(buffer, size.read(thread.memory())?).try_write(thread, &text::wide(text))?;
    size.write(thread.memory(), length + 1)?;
    if fits { Ok(Success) } else { Err(Error::INSUFFICIENT_BUFFER.into()) }
}

fn free(thread: &mut Thread, block: Ptr) -> Result<()> {
    block.non_null().map_or(Ok(()), |block| heap::free(&thread.process, block.address()))
}

fn variable(thread: &Thread, name: &str) -> Option<String> {
    environment::get(&thread.process, &text::wide(name)).ok()?.map(|value| String::from_utf16_lossy(&value))
}
