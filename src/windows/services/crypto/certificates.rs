//! crypt32's certificate stores, all of which are empty.

use std::sync::Arc;

use super::CRYPT32;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::object::{Handle, Object};

pub const CERTIFICATES: Family = exports! { stdcall in CRYPT32:
    CertOpenStore = open_store, partial("has memory, collection and system stores only");
    CertOpenSystemStoreA / CertOpenSystemStoreW = open_system_store;
    CertAddStoreToCollection = add_to_collection;
    CertEnumCertificatesInStore = next_entry;
    CertEnumCRLsInStore = next_entry;
    CertFindCertificateInStore = find_certificate;
    CertFreeCertificateContext = free_entry;
    CertFreeCRLContext = free_entry;
    CertCloseStore = close_store;
};

const CRYPT_E_NOT_FOUND: Error = Error(0x8009_2004);
const MEMORY_PROVIDER: u64 = 2;
/// The narrow and wide system providers, the collection, and the two registry-backed system providers.
const SYSTEM_PROVIDERS: std::ops::RangeInclusive<u64> = 9..=13;

struct Store;

impl Object for Store {
    fn type_name(&self) -> &'static str {
        "CertificateStore"
    }
}

fn open_store(
    thread: &mut Thread,
    provider: Word,
    _encoding: u32,
    _context: Word,
    _flags: u32,
    _name: Ptr,
) -> Result<Handle> {
    if provider.0 != MEMORY_PROVIDER && !SYSTEM_PROVIDERS.contains(&provider.0) {
        return Err(Error::FILE_NOT_FOUND.into());
    }
    thread.process.handles().insert(Arc::new(Store), false)
}

fn open_system_store<C: Char>(thread: &mut Thread, _context: Word, name: Str<C>) -> Result<Handle> {
    if name.is_null() {
        return Err(Error(Error::INVALID_PARAMETER.hresult()).into());
    }
    thread.process.handles().insert(Arc::new(Store), false)
}

fn add_to_collection(
    thread: &mut Thread,
    collection: Handle,
    store: Handle,
    _flags: u32,
    _priority: u32,
) -> Result<Success> {
    thread.object::<Store>(collection).and(thread.object::<Store>(store)).map(|_| Success)
}

fn next_entry(thread: &mut Thread, store: Handle, _previous: Ptr) -> Result<Ptr> {
    thread.object::<Store>(store)?;
    Err(CRYPT_E_NOT_FOUND.into())
}

fn find_certificate(
    thread: &mut Thread,
    store: Handle,
    _encoding: u32,
    _flags: u32,
    _by: u32,
    _wanted: Ptr,
    previous: Ptr,
) -> Result<Ptr> {
    next_entry(thread, store, previous)
}

/// Null is the only entry that a program can have been given.
fn free_entry(_: &mut Thread, entry: Ptr) -> Result<bool> {
    Ok(entry.is_null())
}

fn close_store(thread: &mut Thread, store: Handle, _flags: u32) -> Result<Success> {
    if store != Handle::NULL {
        thread.object::<Store>(store)?;
        thread.process.handles().close(store)?;
    }
    Ok(Success)
}
