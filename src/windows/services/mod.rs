//! What console programs take from the DLLs around the core: advapi32, bcrypt, shell32, user32, ole32, ws2_32 and
//! their like.
//!
//! They describe one small machine: an ordinary user without privileges, a registry that lives as long as the run,
//! no desktop, no certificates and no network.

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
mod timers;
mod tracing;

use super::api::{Char, Family, Result};
use super::{Thread, environment, heap, text};
use crate::memory::Ptr;

const ADVAPI32: &[&str] = &["advapi32"];
const SHLWAPI: &[&str] = &["shlwapi"];
const USER32: &[&str] = &["user32"];

const USER_NAME: &str = "user";

pub const FAMILIES: &[Family] = &[
    absent::SERVICE_MANAGER,
    absent::SYMBOLS,
    absent::WORKING_SET,
    absent::WORKSTATION,
    automation::FAMILY,
    com::FAMILY,
    crypto::BCRYPT,
    crypto::BCRYPT_KEYS,
    crypto::CERTIFICATES,
    crypto::ENCODINGS,
    crypto::LEGACY,
    crypto::LEGACY_KEYS,
    crypto::PRIMITIVES,
    crypto::SYSTEM_FUNCTIONS,
    desktop::FAMILY,
    guid::COM,
    guid::RPC,
    network::ADDRESSES,
    network::EXTENSIONS,
    network::INTERFACES,
    network::NAMES,
    network::SOCKETS,
    network::STARTUP,
    path_functions::CHECKED,
    path_functions::CLASSIC,
    registry::KEYS,
    registry::VALUES,
    security::DESCRIPTORS,
    security::SDDL,
    security::SIDS,
    security::TOKENS,
    shell::PROFILE,
    shell::SHELL,
    strings::CHARACTERS,
    strings::SEARCH,
    timers::FAMILY,
    tracing::FAMILY,
];

/// A block of the process heap, which `LocalFree` and `CoTaskMemFree` both release.
fn allocate<T>(thread: &Thread, bytes: &[u8]) -> Result<Ptr<T>> {
    heap::allocate_bytes(&thread.process, bytes).map(Ptr::new)
}

fn allocate_text<C: Char>(thread: &Thread, text: &str) -> Result<Ptr<C>> {
    let units = text::from_wide::<C>(&thread.process, &text::wide(&format!("{text}\0")));
    allocate(thread, zerocopy::IntoBytes::as_bytes(&units[..]))
}

fn free(thread: &mut Thread, block: Ptr) -> Result<()> {
    block.non_null().map_or(Ok(()), |block| heap::free(&thread.process, block.address()))
}

fn variable(thread: &Thread, name: &str) -> Option<String> {
    environment::get(&thread.process, &text::wide(name)).ok()?.map(|value| String::from_utf16_lossy(&value))
}
