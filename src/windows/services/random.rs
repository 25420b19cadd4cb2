//! Random bytes, by each of the four routes that Windows has offered.

use std::sync::Arc;

use super::ADVAPI32;
use crate::memory::{PAGE_SIZE, Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{Handle, Object};

const BCRYPT_PRIMITIVES: &[&str] = &["bcryptprimitives"];
const BCRYPT_DLL: &[&str] = &["bcrypt"];

pub const PRIMITIVES: Family = exports! { stdcall in BCRYPT_PRIMITIVES:
    ProcessPrng = process_prng;
};

pub const BCRYPT: Family = exports! { stdcall in BCRYPT_DLL:
    BCryptGenRandom = generate_with_algorithm;
    BCryptOpenAlgorithmProvider = open_algorithm, partial("has the random number generator only");
    BCryptCloseAlgorithmProvider = close_algorithm;
};

pub const LEGACY: Family = exports! { stdcall in ADVAPI32:
    SystemFunction036 = generate;
    CryptAcquireContextA / CryptAcquireContextW = acquire_context, partial("there are no key containers");
    CryptGenRandom = generate_with_context;
    CryptReleaseContext = release_context;
};

const USE_SYSTEM_GENERATOR: u32 = 2;
/// `BCRYPT_RNG_ALG_HANDLE`, which needs no opening.
const GENERATOR_PSEUDO_HANDLE: Handle = Handle(0x81);
/// `CRYPT_VERIFYCONTEXT`: a context without a key container.
const NO_CONTAINER: u32 = 0xf000_0000;
const NTE_BAD_KEYSET: Error = Error(0x8009_0016);

struct Provider;

impl Object for Provider {
    fn type_name(&self) -> &'static str {
        "CryptographicProvider"
    }
}

fn process_prng(thread: &mut Thread, buffer: Ptr, size: Word) -> Result<Success> {
    let mut page = [0; PAGE_SIZE as usize];
    for offset in (0..size.0).step_by(page.len()) {
        let bytes = &mut page[..(size.0 - offset).min(PAGE_SIZE) as usize];
        thread.machine.world.fill_random(bytes);
        thread.memory().write_bytes(buffer.byte_add(offset).address(), bytes)?;
    }
    Ok(Success)
}

fn generate(thread: &mut Thread, buffer: Ptr, size: u32) -> Result<Success> {
    process_prng(thread, buffer, Word(size.into()))
}

fn generate_with_algorithm(
    thread: &mut Thread,
    algorithm: Handle,
    buffer: Ptr,
    size: u32,
    flags: u32,
) -> Result<Status> {
    if flags & USE_SYSTEM_GENERATOR == 0 && algorithm != GENERATOR_PSEUDO_HANDLE {
        thread.object::<Provider>(algorithm)?;
    }
    if buffer.is_null() {
        return Err(Status::INVALID_PARAMETER.into());
    }
    generate(thread, buffer, size).map(|_| Status::SUCCESS)
}

fn open_provider(thread: &Thread, result: Ptr<Handle>) -> Result<()> {
    Ok(result.write(thread.memory(), thread.process.handles().insert(Arc::new(Provider), false)?)?)
}

fn open_algorithm(
    thread: &mut Thread,
    result: Ptr<Handle>,
    name: Str<u16>,
    _provider: Str<u16>,
    _flags: u32,
) -> Result<Status> {
    if name.string(thread)? != "RNG" {
        return Err(Status::NOT_FOUND.into());
    }
    open_provider(thread, result).map(|()| Status::SUCCESS)
}

fn close_algorithm(thread: &mut Thread, algorithm: Handle, flags: u32) -> Result<Status> {
    release_context(thread, algorithm, flags).map(|_| Status::SUCCESS)
}

fn acquire_context<C: Char>(
    thread: &mut Thread,
    result: Ptr<Handle>,
    _container: Str<C>,
    _provider: Str<C>,
    _provider_type: u32,
    flags: u32,
) -> Result<Success> {
    if flags & NO_CONTAINER != NO_CONTAINER {
        return Err(NTE_BAD_KEYSET.into());
    }
    open_provider(thread, result).map(|()| Success)
}

fn generate_with_context(thread: &mut Thread, context: Handle, size: u32, buffer: Ptr) -> Result<Success> {
    thread.object::<Provider>(context)?;
    generate(thread, buffer, size)
}

fn release_context(thread: &mut Thread, context: Handle, _flags: u32) -> Result<Success> {
    thread.object::<Provider>(context)?;
    thread.process.handles().close(context)?;
    Ok(Success)
}
