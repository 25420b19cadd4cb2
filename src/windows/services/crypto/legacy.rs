//! CryptoAPI, in advapi32. Every provider has every algorithm, and none keeps keys.

use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::cipher::{BLOCK_SIZE, Block, Cipher, Mode};
use super::hash::{ALGORITHMS, Algorithm, Running};
use super::{answer, destroy, give_handle, random, read_bytes};
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::object::{Handle, object_types};
use crate::windows::services::ADVAPI32;

pub const LEGACY: Family = exports! { stdcall in ADVAPI32:
    CryptAcquireContextA / CryptAcquireContextW = acquire_context, partial("key containers are not kept");
    CryptGenRandom = generate_random;
    CryptReleaseContext = release_context;
    CryptCreateHash = create_hash, partial("has MD4, MD5, SHA-1, SHA-2 and HMAC only");
    CryptDuplicateHash = duplicate_hash;
    CryptSetHashParam = set_hash_parameter, partial("only chooses an HMAC's hash");
    CryptHashData = add_to_hash;
    CryptGetHashParam = get_hash_parameter;
    CryptDestroyHash = destroy_hash;
};

pub const LEGACY_KEYS: Family = exports! { stdcall in ADVAPI32:
    CryptImportKey = import_key, partial("plain-text keys only");
    CryptDeriveKey = derive_key, partial("AES keys only");
    CryptSetKeyParam = set_key_parameter, partial("the vector, and ECB or CBC");
    CryptEncrypt = encrypt, partial("AES only");
    CryptDecrypt = decrypt, partial("AES only");
    CryptDestroyKey = destroy_key;
};

const BAD_HASH: Error = Error(0x8009_0002);
const BAD_KEY: Error = Error(0x8009_0003);
const BAD_DATA: Error = Error(0x8009_0005);
const BAD_ALGORITHM: Error = Error(0x8009_0008);
const BAD_TYPE: Error = Error(0x8009_000a);
const BAD_HASH_STATE: Error = Error(0x8009_000c);
const BAD_KEYSET: Error = Error(0x8009_0016);

const HMAC: u32 = 0x8009;
/// Each with the size of its key.
const AES: [(u32, usize); 3] = [(0x660e, 16), (0x660f, 24), (0x6610, 32)];

struct Context;

struct Hash(Mutex<HashState>);

struct HashState {
    /// An HMAC has none until it is told which hash to use.
    started: Option<(&'static Algorithm, Box<dyn Running>)>,
    secret: Option<Vec<u8>>,
    /// Once its value has been read, it takes no more input.
    finished: bool,
}

struct Key {
    is_aes: bool,
    /// With the vector that each new message starts from.
    state: Mutex<(Cipher, Block)>,
}

object_types!(Context, Hash, Key);

fn done(result: Result<()>) -> Result<Success> {
    result.map(|()| Success)
}

fn acquire_context<C: Char>(
    thread: &mut Thread,
    result: Ptr<Handle>,
    _container: Str<C>,
    _provider: Str<C>,
    _provider_type: u32,
    flags: u32,
) -> Result<Success> {
    const NO_CONTAINER: u32 = 0xf000_0000;
    const NEW_CONTAINER: u32 = 0x8;
    if flags & (NO_CONTAINER | NEW_CONTAINER) == 0 {
        return Err(BAD_KEYSET.into());
    }
    done(give_handle(thread, result, Context))
}

fn generate_random(thread: &mut Thread, context: Handle, size: u32, buffer: Ptr) -> Result<Success> {
    thread.object::<Context>(context)?;
    random::generate(thread, buffer, size)
}

fn release_context(thread: &mut Thread, context: Handle, _flags: u32) -> Result<Success> {
    done(destroy::<Context>(thread, context))
}

impl HashState {
    fn start(&mut self, id: u32) -> Result<()> {
        let algorithm = ALGORITHMS.iter().find(|algorithm| algorithm.id == id).ok_or(BAD_ALGORITHM)?;
        self.started = Some((algorithm, (algorithm.start)(self.secret.as_deref())));
        Ok(())
    }

    fn finish(&mut self) -> Result<(&'static Algorithm, Vec<u8>)> {
        self.finished = true;
        Ok(self.started.as_ref().map(|(algorithm, running)| (*algorithm, running.value())).ok_or(BAD_HASH)?)
    }
}

fn create_hash(
    thread: &mut Thread,
    context: Handle,
    id: u32,
    key: Handle,
    _: u32,
    out: Ptr<Handle>,
) -> Result<Success> {
    thread.object::<Context>(context)?;
    let mut state = HashState { started: None, secret: None, finished: false };
    match id {
        HMAC => state.secret = Some(thread.object::<Key>(key).map_err(|_| BAD_KEY)?.state.lock().0.key.clone()),
        _ => state.start(id)?,
    }
    done(give_handle(thread, out, Hash(state.into())))
}

fn duplicate_hash(thread: &mut Thread, hash: Handle, _reserved: Ptr, _: u32, result: Ptr<Handle>) -> Result<Success> {
    let hash = thread.object::<Hash>(hash)?;
    let HashState { started, secret, finished } = &*hash.0.lock();
    let started = started.as_ref().map(|(algorithm, running)| (*algorithm, running.duplicate()));
    done(give_handle(thread, result, Hash(HashState { started, secret: secret.clone(), finished: *finished }.into())))
}

/// `value` is an `HMAC_INFO`, which starts with the hash.
fn set_hash_parameter(thread: &mut Thread, hash: Handle, which: u32, value: Ptr<u32>, _: u32) -> Result<Success> {
    const HMAC_INFO: u32 = 5;
    if which != HMAC_INFO {
        return Err(BAD_TYPE.into());
    }
    done(thread.object::<Hash>(hash)?.0.lock().start(value.read(thread.memory())?))
}

fn add_bytes(thread: &Thread, hash: Handle, bytes: &[u8]) -> Result<Success> {
    match &mut *thread.object::<Hash>(hash)?.0.lock() {
        HashState { started: Some((_, running)), finished: false, .. } => running.add(bytes),
        _ => return Err(BAD_HASH_STATE.into()),
    }
    Ok(Success)
}

fn add_to_hash(thread: &mut Thread, hash: Handle, input: Ptr, size: u32, _flags: u32) -> Result<Success> {
    add_bytes(thread, hash, &read_bytes(thread, input, size)?)
}

fn deliver(thread: &Thread, bytes: &[u8], buffer: Ptr, capacity: u32, size: Ptr<u32>) -> Result<Success> {
    Ok(answer(thread, bytes, buffer, capacity, size)?.then_some(Success).ok_or(Error::MORE_DATA)?)
}

fn get_hash_parameter(
    thread: &mut Thread,
    hash: Handle,
    which: u32,
    out: Ptr,
    size: Ptr<u32>,
    _: u32,
) -> Result<Success> {
    const ALGORITHM: u32 = 1;
    const VALUE: u32 = 2;
    const SIZE: u32 = 4;
    let hash = thread.object::<Hash>(hash)?;
    let mut state = hash.0.lock();
    let algorithm = state.started.as_ref().ok_or(BAD_HASH)?.0;
    let bytes = match which {
        ALGORITHM => if state.secret.is_some() { HMAC } else { algorithm.id }.as_bytes().to_vec(),
        SIZE => algorithm.size.as_bytes().to_vec(),
        VALUE if out.is_null() => vec![0; algorithm.size as usize],
        VALUE => state.finish()?.1,
        _ => return Err(BAD_TYPE.into()),
    };
    deliver(thread, &bytes, out, size.read(thread.memory())?, size)
}

fn destroy_hash(thread: &mut Thread, hash: Handle) -> Result<Success> {
    done(destroy::<Hash>(thread, hash))
}

fn aes_key_size(id: u32) -> Option<usize> {
    AES.iter().find(|aes| aes.0 == id).map(|aes| aes.1)
}

/// A key for another cipher than AES can only be an HMAC's.
fn give_key(thread: &Thread, context: Handle, id: u32, key: Vec<u8>, result: Ptr<Handle>) -> Result<Success> {
    thread.object::<Context>(context)?;
    let state = Mutex::new((Cipher::new(key, Mode::Cbc), Block::default()));
    done(give_handle(thread, result, Key { is_aes: aes_key_size(id).is_some(), state }))
}

fn import_key(
    thread: &mut Thread,
    context: Handle,
    blob: Ptr<[u32; 3]>,
    size: u32,
    _wrapping_key: Word,
    _flags: u32,
    result: Ptr<Handle>,
) -> Result<Success> {
    const PLAIN_TEXT: u8 = 8;
    let header @ [kind, id, length] = blob.read(thread.memory())?;
    if kind as u8 != PLAIN_TEXT {
        return Err(BAD_TYPE.into());
    }
    let whole = read_bytes(thread, blob.cast(), size)?;
    let key = whole.get(size_of_val(&header)..).and_then(|rest| rest.get(..length as usize));
    let key = key.filter(|key| aes_key_size(id).is_none_or(|size| size == key.len())).ok_or(BAD_DATA)?;
    give_key(thread, context, id, key.into(), result)
}

/// A hash that is older than SHA-2 is first stretched, by hashing it within each of HMAC's two pads.
fn derive_key(
    thread: &mut Thread,
    context: Handle,
    id: u32,
    hash: Handle,
    _: u32,
    out: Ptr<Handle>,
) -> Result<Success> {
    const PADS: [u8; 2] = [0x36, 0x5c];
    const PAD_SIZE: usize = 64;
    const SHORTEST_SHA_2: usize = 32;
    let size = aes_key_size(id).ok_or(BAD_ALGORITHM)?;
    let (algorithm, mut key) = thread.object::<Hash>(hash)?.0.lock().finish()?;
    if key.len() < SHORTEST_SHA_2 {
        key.resize(PAD_SIZE, 0);
        key = PADS.map(|pad| algorithm.digest(None, &Vec::from_iter(key.iter().map(|byte| byte ^ pad)))).concat();
    }
    key.truncate(size);
    give_key(thread, context, id, key, out)
}

fn set_key_parameter(thread: &mut Thread, key: Handle, which: u32, value: Ptr<u32>, _flags: u32) -> Result<Success> {
    const VECTOR: u32 = 1;
    const PADDING: u32 = 3;
    const MODE: u32 = 4;
    const PKCS_5: u32 = 1;
    let key = thread.object::<Key>(key)?;
    let (cipher, vector) = &mut *key.state.lock();
    match (which, value.read(thread.memory())?) {
        (VECTOR, _) => {
            *vector = value.cast::<[u8; BLOCK_SIZE]>().read(thread.memory())?;
            cipher.chain = *vector;
        }
        (MODE, mode) => {
            cipher.mode = [Mode::Cbc, Mode::Ecb].into_iter().find(|&it| it as u32 == mode).ok_or(BAD_DATA)?
        }
        (PADDING, PKCS_5) => {}
        _ => return Err(BAD_TYPE.into()),
    }
    Ok(Success)
}

/// Works in place, and returns the plain text. The `last` part of a message is padded.
fn transform(
    thread: &Thread,
    key: Handle,
    encrypts: bool,
    last: bool,
    buffer: Ptr,
    size: Ptr<u32>,
    capacity: u32,
) -> Result<Vec<u8>> {
    let key = Some(thread.object::<Key>(key)?).filter(|key| key.is_aes).ok_or(BAD_ALGORITHM)?;
    let (input, mut state) = (read_bytes(thread, buffer, size.read(thread.memory())?)?, key.state.lock());
    let mut cipher = state.0.clone();
    let output = cipher.apply(input.clone(), encrypts, last).map_err(|_| BAD_DATA)?;
    deliver(thread, &output, buffer, capacity, size)?;
    state.0.chain = if last { state.1 } else { cipher.chain };
    Ok(if encrypts { input } else { output })
}

fn add_plain_text(thread: &Thread, hash: Handle, text: &[u8]) -> Result<Success> {
    if hash.is_null() { Ok(Success) } else { add_bytes(thread, hash, text) }
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn encrypt(
    thread: &mut Thread,
    key: Handle,
    hash: Handle,
    last: bool,
    _flags: u32,
    buffer: Ptr,
    size: Ptr<u32>,
    capacity: u32,
) -> Result<Success> {
    if buffer.is_null() {
        let padded = size.read(thread.memory())?.wrapping_add(if last { BLOCK_SIZE as u32 } else { 0 });
        size.write(thread.memory(), padded - padded % BLOCK_SIZE as u32)?;
        return Ok(Success);
    }
    add_plain_text(thread, hash, &transform(thread, key, true, last, buffer, size, capacity)?)
}

fn decrypt(
    thread: &mut Thread,
    key: Handle,
    hash: Handle,
    last: bool,
    _flags: u32,
    buffer: Ptr,
    size: Ptr<u32>,
) -> Result<Success> {
    add_plain_text(thread, hash, &transform(thread, key, false, last, buffer, size, u32::MAX)?)
}

fn destroy_key(thread: &mut Thread, key: Handle) -> Result<Success> {
    done(destroy::<Key>(thread, key))
}
