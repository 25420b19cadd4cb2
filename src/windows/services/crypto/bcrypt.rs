//! bcrypt, the cryptography of Windows Vista and later. Objects live in the host, so the buffers for them go unused.

use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::cipher::{BLOCK_SIZE, Cipher, Mode, Problem};
use super::hash::{ALGORITHMS, Algorithm, Running};
use super::{answer, destroy, give_handle, random, read_bytes};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::codes::Status;
use crate::windows::object::{Handle, object_types};
use crate::windows::text::wide;

const DLL: &[&str] = &["bcrypt"];

pub const BCRYPT: Family = exports! { stdcall in DLL:
    BCryptOpenAlgorithmProvider = open_provider, partial("has RNG, MD4, MD5, SHA-1, SHA-2 and AES only");
    BCryptCloseAlgorithmProvider = close_provider;
    BCryptGetFipsAlgorithmMode = get_fips_mode;
    BCryptGetProperty = get_property, partial("names, sizes and the chaining mode");
    BCryptGenRandom = generate_random;
    BCryptCreateHash = create_hash;
    BCryptDuplicateHash = duplicate_hash;
    BCryptHashData = add_to_hash;
    BCryptFinishHash = finish_hash;
    BCryptDestroyHash = destroy_hash;
    BCryptHash = hash_at_once;
    BCryptDeriveKeyPBKDF2 = derive_key;
};

pub const BCRYPT_KEYS: Family = exports! { stdcall in DLL:
    BCryptSetProperty = set_property, partial("chooses between ECB and CBC, and nothing else");
    BCryptGenerateSymmetricKey = create_key;
    BCryptEncrypt = transform<true>;
    BCryptDecrypt = transform<false>;
    BCryptDestroyKey = destroy_key;
};

const MODES: [(Mode, &str); 2] = [(Mode::Cbc, "ChainingModeCBC"), (Mode::Ecb, "ChainingModeECB")];
/// What a caller is told to set aside for an object.
const OBJECT_SIZE: u32 = 256;
const DATA_ERROR: Status = Status(0xc000_003e);

#[derive(Clone, Copy)]
enum Kind {
    Random,
    Hash(&'static Algorithm),
    Hmac(&'static Algorithm),
    Aes(Mode),
}

struct Provider(Mutex<Kind>);

struct Hash {
    algorithm: &'static Algorithm,
    /// What it becomes again when it is finished.
    fresh: Box<dyn Running>,
    running: Mutex<Box<dyn Running>>,
}

struct Key(Mutex<Cipher>);

object_types!(Provider, Hash, Key);

/// The `BCRYPT_*_ALG_HANDLE` constants need no opening. They are 16 apart, and odd.
fn predefined(handle: Handle) -> Option<Kind> {
    let number = (handle.0 % 16 == 1).then_some(handle.0 as usize / 16)?;
    Some(match number {
        0x1..=0x6 => Kind::Hash(&ALGORITHMS[number - 0x1]),
        0x8 => Kind::Random,
        0x9..=0xd => Kind::Hmac(&ALGORITHMS[number - 0x8]),
        0x1a => Kind::Aes(Mode::Cbc),
        0x1b => Kind::Aes(Mode::Ecb),
        _ => return None,
    })
}

fn object<T: crate::windows::object::Object>(thread: &Thread, handle: Handle) -> Result<std::sync::Arc<T>> {
    thread.object(handle).map_err(|_| Status::INVALID_HANDLE.into())
}

fn kind_of(thread: &Thread, provider: Handle) -> Result<Kind> {
    predefined(provider).map_or_else(|| Ok(*object::<Provider>(thread, provider)?.0.lock()), Ok)
}

fn done(result: Result<()>) -> Result<Status> {
    result.map(|()| Status::SUCCESS)
}

fn open_provider(thread: &mut Thread, result: Ptr<Handle>, name: Str<u16>, _: Str<u16>, flags: u32) -> Result<Status> {
    const HMAC: u32 = 8;
    let name = name.string(thread)?;
    let kind = match ALGORITHMS.iter().find(|algorithm| algorithm.name == name) {
        Some(algorithm) if flags & HMAC != 0 => Kind::Hmac(algorithm),
        Some(algorithm) => Kind::Hash(algorithm),
        None if name == "RNG" => Kind::Random,
        None if name == "AES" => Kind::Aes(Mode::Cbc),
        None => return Err(Status::NOT_FOUND.into()),
    };
    done(give_handle(thread, result, Provider(kind.into())))
}

fn close_provider(thread: &mut Thread, provider: Handle, _flags: u32) -> Result<Status> {
    done(destroy::<Provider>(thread, provider))
}

fn get_fips_mode(thread: &mut Thread, enabled: Ptr<u8>) -> Result<Status> {
    enabled.write(thread.memory(), 0)?;
    Ok(Status::SUCCESS)
}

fn get_property(
    thread: &mut Thread,
    handle: Handle,
    name: Str<u16>,
    buffer: Ptr,
    capacity: u32,
    size: Ptr<u32>,
    _flags: u32,
) -> Result<Status> {
    const KEY_BITS: [u32; 3] = [128, 256, 64];
    let kind = kind_of(thread, handle)
        .or_else(|_| object::<Hash>(thread, handle).map(|hash| Kind::Hash(hash.algorithm)))
        .or_else(|_| object::<Key>(thread, handle).map(|key| Kind::Aes(key.0.lock().mode)))?;
    let text = |text: &str| wide(&format!("{text}\0")).as_bytes().to_vec();
    let numbers = |numbers: &[u32]| numbers.as_bytes().to_vec();
    let bytes = match (name.string(thread)?.as_str(), kind) {
        ("AlgorithmName", Kind::Random) => text("RNG"),
        ("AlgorithmName", Kind::Aes(_)) => text("AES"),
        ("AlgorithmName", Kind::Hash(hash) | Kind::Hmac(hash)) => text(hash.name),
        ("HashDigestLength", Kind::Hash(hash) | Kind::Hmac(hash)) => numbers(&[hash.size]),
        ("HashBlockLength", Kind::Hash(hash) | Kind::Hmac(hash)) => numbers(&[hash.block_size]),
        ("ObjectLength", _) => numbers(&[OBJECT_SIZE]),
        ("BlockLength", Kind::Aes(_)) => numbers(&[BLOCK_SIZE as u32]),
        ("KeyLengths", Kind::Aes(_)) => numbers(&KEY_BITS),
        ("KeyLength" | "KeyStrength", _) => numbers(&[8 * object::<Key>(thread, handle)?.0.lock().key.len() as u32]),
        ("ChainingMode", Kind::Aes(mode)) => text(MODES[mode as usize - 1].1),
        _ => return Err(Status::NOT_SUPPORTED.into()),
    };
    deliver(thread, &bytes, buffer, capacity, size)
}

fn deliver(thread: &Thread, bytes: &[u8], buffer: Ptr, capacity: u32, size: Ptr<u32>) -> Result<Status> {
    Ok(if answer(thread, bytes, buffer, capacity, size)? { Status::SUCCESS } else { Status::BUFFER_TOO_SMALL })
}

fn set_property(
    thread: &mut Thread,
    handle: Handle,
    name: Str<u16>,
    value: Str<u16>,
    _: u32,
    _: u32,
) -> Result<Status> {
    if name.string(thread)? != "ChainingMode" {
        return Err(Status::NOT_SUPPORTED.into());
    }
    let value = value.string(thread)?;
    let mode = MODES.iter().find(|mode| mode.1 == value).ok_or(Status::NOT_SUPPORTED)?.0;
    if let Ok(key) = object::<Key>(thread, handle) {
        key.0.lock().mode = mode;
    } else if let Kind::Aes(current) = &mut *object::<Provider>(thread, handle)?.0.lock() {
        *current = mode;
    } else {
        return Err(Status::NOT_SUPPORTED.into());
    }
    Ok(Status::SUCCESS)
}

fn generate_random(thread: &mut Thread, provider: Handle, buffer: Ptr, size: u32, flags: u32) -> Result<Status> {
    const USE_SYSTEM_GENERATOR: u32 = 2;
    if flags & USE_SYSTEM_GENERATOR == 0 {
        kind_of(thread, provider)?;
    }
    random::generate(thread, buffer.non_null().ok_or(Status::INVALID_PARAMETER)?, size).map(|_| Status::SUCCESS)
}

impl Hash {
    fn start(thread: &Thread, provider: Handle, secret: Ptr, secret_size: u32) -> Result<Self> {
        let (algorithm, secret) = match kind_of(thread, provider)? {
            Kind::Hash(algorithm) => (algorithm, None),
            Kind::Hmac(algorithm) => (algorithm, Some(read_bytes(thread, secret, secret_size)?)),
            _ => return Err(Status::INVALID_HANDLE.into()),
        };
        let fresh = (algorithm.start)(secret.as_deref());
        Ok(Self { algorithm, running: fresh.duplicate().into(), fresh })
    }

    fn add(&self, thread: &Thread, input: Ptr, size: u32) -> Result<()> {
        read_bytes(thread, input, size).map(|bytes| self.running.lock().add(&bytes))
    }

    fn finish(&self, thread: &Thread, output: Ptr, size: u32) -> Result<()> {
        if size != self.algorithm.size {
            return Err(Status::INVALID_PARAMETER.into());
        }
        let finished = std::mem::replace(&mut *self.running.lock(), self.fresh.duplicate());
        Ok(thread.memory().write_bytes(output.address(), &finished.value())?)
    }
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn create_hash(
    thread: &mut Thread,
    provider: Handle,
    result: Ptr<Handle>,
    _object: Ptr,
    _object_size: u32,
    secret: Ptr,
    secret_size: u32,
    _flags: u32,
) -> Result<Status> {
    done(give_handle(thread, result, Hash::start(thread, provider, secret, secret_size)?))
}

fn duplicate_hash(thread: &mut Thread, hash: Handle, result: Ptr<Handle>, _: Ptr, _: u32, _: u32) -> Result<Status> {
    let Hash { algorithm, fresh, running } = &*object(thread, hash)?;
    let copy = Hash { algorithm, fresh: fresh.duplicate(), running: running.lock().duplicate().into() };
    done(give_handle(thread, result, copy))
}

fn add_to_hash(thread: &mut Thread, hash: Handle, input: Ptr, size: u32, _flags: u32) -> Result<Status> {
    done(object::<Hash>(thread, hash)?.add(thread, input, size))
}

fn finish_hash(thread: &mut Thread, hash: Handle, output: Ptr, size: u32, _flags: u32) -> Result<Status> {
    done(object::<Hash>(thread, hash)?.finish(thread, output, size))
}

fn destroy_hash(thread: &mut Thread, hash: Handle) -> Result<Status> {
    done(destroy::<Hash>(thread, hash))
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn hash_at_once(
    thread: &mut Thread,
    provider: Handle,
    secret: Ptr,
    secret_size: u32,
    input: Ptr,
    input_size: u32,
    output: Ptr,
    output_size: u32,
) -> Result<Status> {
    let hash = Hash::start(thread, provider, secret, secret_size)?;
    hash.add(thread, input, input_size)?;
    done(hash.finish(thread, output, output_size))
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn derive_key(
    thread: &mut Thread,
    provider: Handle,
    password: Ptr,
    password_size: u32,
    salt: Ptr,
    salt_size: u32,
    rounds: u64,
    output: Ptr,
    size: u32,
    _flags: u32,
) -> Result<Status> {
    let (Kind::Hmac(algorithm), 1.., 1..) = (kind_of(thread, provider)?, rounds, size) else {
        return Err(Status::INVALID_PARAMETER.into());
    };
    let (password, salt) = (read_bytes(thread, password, password_size)?, read_bytes(thread, salt, salt_size)?);
    // Reading the buffer first shows that the guest has that much memory.
    let mut key = read_bytes(thread, output, size)?;
    algorithm.pbkdf2(&password, &salt, rounds, &mut key, || thread.machine.check_running())?;
    thread.memory().write_bytes(output.address(), &key)?;
    Ok(Status::SUCCESS)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn create_key(
    thread: &mut Thread,
    provider: Handle,
    result: Ptr<Handle>,
    _object: Ptr,
    _object_size: u32,
    secret: Ptr,
    size: u32,
    _flags: u32,
) -> Result<Status> {
    const LONGEST: u32 = 32;
    let (Kind::Aes(mode), size @ (16 | 24 | LONGEST)) = (kind_of(thread, provider)?, size.min(LONGEST)) else {
        return Err(Status::INVALID_PARAMETER.into());
    };
    done(give_handle(thread, result, Key(Cipher::new(read_bytes(thread, secret, size)?, mode).into())))
}

/// The vector is updated, so that the next call goes on where this one ends.
#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn transform<const ENCRYPTS: bool>(
    thread: &mut Thread,
    key: Handle,
    input: Ptr,
    input_size: u32,
    _padding: Ptr,
    vector: Ptr<[u8; BLOCK_SIZE]>,
    _vector_size: u32,
    output: Ptr,
    capacity: u32,
    size: Ptr<u32>,
    flags: u32,
) -> Result<Status> {
    const BLOCK_PADDING: u32 = 1;
    let key = object::<Key>(thread, key)?;
    let mut cipher = key.0.lock().clone();
    cipher.chain = vector.read_optional(thread.memory())?.unwrap_or(cipher.chain);
    // Asked only for the size, it does not look for the padding.
    let padded = flags & BLOCK_PADDING != 0 && (ENCRYPTS || !output.is_null());
    let text = cipher.apply(read_bytes(thread, input, input_size)?, ENCRYPTS, padded);
    let text = text.map_err(|it| if it == Problem::Padding { DATA_ERROR } else { Status::INVALID_BUFFER_SIZE })?;
    let status = deliver(thread, &text, output, capacity, size)?;
    if status == Status::SUCCESS && !output.is_null() && cipher.mode == Mode::Cbc {
        vector.write_optional(thread.memory(), cipher.chain)?;
        key.0.lock().chain = cipher.chain;
    }
    Ok(status)
}

fn destroy_key(thread: &mut Thread, key: Handle) -> Result<Status> {
    done(destroy::<Key>(thread, key))
}
