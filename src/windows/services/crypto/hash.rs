//! Hashes, HMAC and PBKDF2.

use hmac::digest::block_api::BlockSizeUser;
use hmac::digest::typenum::Unsigned;
use hmac::digest::{Digest, FixedOutput, Update};
use hmac::{KeyInit, SimpleHmac};

/// A hash or an HMAC that has been given some of its input.
pub trait Running: Send + Sync {
    fn add(&mut self, bytes: &[u8]);
    fn value(&self) -> Vec<u8>;
    fn duplicate(&self) -> Box<dyn Running>;
}

impl<T: Update + FixedOutput + Clone + Send + Sync + 'static> Running for T {
    fn add(&mut self, bytes: &[u8]) {
        self.update(bytes);
    }

    fn value(&self) -> Vec<u8> {
        self.clone().finalize_fixed().to_vec()
    }

    fn duplicate(&self) -> Box<dyn Running> {
        Box::new(self.clone())
    }
}

pub struct Algorithm {
    /// As bcrypt names it.
    pub name: &'static str,
    /// As CryptoAPI numbers it.
    pub id: u32,
    pub size: u32,
    pub block_size: u32,
    /// With a key, it starts an HMAC.
    pub start: fn(Option<&[u8]>) -> Box<dyn Running>,
}

pub static ALGORITHMS: [Algorithm; 6] = [
    Algorithm::of::<md4::Md4>("MD4", 0x8002),
    Algorithm::of::<md5::Md5>("MD5", 0x8003),
    Algorithm::of::<sha1::Sha1>("SHA1", 0x8004),
    Algorithm::of::<sha2::Sha256>("SHA256", 0x800c),
    Algorithm::of::<sha2::Sha384>("SHA384", 0x800d),
    Algorithm::of::<sha2::Sha512>("SHA512", 0x800e),
];

impl Algorithm {
    const fn of<D: Digest + BlockSizeUser + Running + Clone + 'static>(name: &'static str, id: u32) -> Self {
        let start = |key: Option<&[u8]>| -> Box<dyn Running> {
            let Some(key) = key else { return Box::new(D::new()) };
            Box::new(SimpleHmac::<D>::new_from_slice(key).expect("HMAC takes keys of any length"))
        };
        Self { name, id, size: D::OutputSize::U32, block_size: D::BlockSize::U32, start }
    }

    pub fn digest(&self, key: Option<&[u8]>, bytes: &[u8]) -> Vec<u8> {
        value_with(&*(self.start)(key), bytes)
    }

    /// RFC 8018. The guest chooses how long it takes, so `check` is asked at each round whether to go on.
    pub fn pbkdf2<E>(
        &self,
        password: &[u8],
        salt: &[u8],
        rounds: u64,
        key: &mut [u8],
        check: impl Fn() -> Result<(), E>,
    ) -> Result<(), E> {
        let keyed = (self.start)(Some(password));
        for (block, number) in key.chunks_mut(self.size as usize).zip(1u32..) {
            let mut link = [salt, &number.to_be_bytes()].concat();
            block.fill(0);
            for _ in 0..rounds {
                check()?;
                link = value_with(&*keyed, &link);
                block.iter_mut().zip(&link).for_each(|(byte, other)| *byte ^= other);
            }
        }
        Ok(())
    }
}

fn value_with(start: &dyn Running, bytes: &[u8]) -> Vec<u8> {
    let mut running = start.duplicate();
    running.add(bytes);
    running.value()
}
