//! AES in ECB and CBC modes, and PKCS #7 padding.

use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Aes192, Aes256};

pub const BLOCK_SIZE: usize = 16;

pub type Block = [u8; BLOCK_SIZE];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Cbc = 1,
    Ecb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    KeySize,
    /// The text is not in whole blocks.
    Length,
    Padding,
}

#[derive(Clone)]
pub struct Cipher {
    pub key: Vec<u8>,
    pub mode: Mode,
    /// The initialisation vector, and then the last block of cipher text.
    pub chain: Block,
}

impl Cipher {
    pub fn new(key: Vec<u8>, mode: Mode) -> Self {
        Self { key, mode, chain: Block::default() }
    }

    pub fn apply(&mut self, mut text: Vec<u8>, encrypts: bool, padded: bool) -> Result<Vec<u8>, Problem> {
        if encrypts && padded {
            let padding = BLOCK_SIZE - text.len() % BLOCK_SIZE;
            text.resize(text.len() + padding, padding as u8);
        }
        let (blocks, []) = text.as_chunks_mut() else { return Err(Problem::Length) };
        self.transform::<Aes128>(blocks, encrypts)
            .or_else(|| self.transform::<Aes192>(blocks, encrypts))
            .or_else(|| self.transform::<Aes256>(blocks, encrypts))
            .ok_or(Problem::KeySize)?;
        if !encrypts && padded {
            let padding = text.last().copied().filter(|&it| (1..=BLOCK_SIZE).contains(&it.into()));
            let padding = padding.map(|it| vec![it; it.into()]).filter(|it| text.ends_with(it));
            text.truncate(text.len() - padding.ok_or(Problem::Padding)?.len());
        }
        Ok(text)
    }

    /// `None` if the key is of another size than `A` takes.
    fn transform<A>(&mut self, blocks: &mut [Block], encrypts: bool) -> Option<()>
    where
        A: KeyInit + BlockCipherEncrypt<BlockSize = aes::cipher::consts::U16> + BlockCipherDecrypt,
    {
        let aes = A::new_from_slice(&self.key).ok()?;
        for block in blocks {
            let mask = if self.mode == Mode::Cbc { u128::from_ne_bytes(self.chain) } else { 0 };
            let masked = |block: &Block| (u128::from_ne_bytes(*block) ^ mask).to_ne_bytes();
            if encrypts {
                *block = masked(block);
                aes.encrypt_block(block.into());
                self.chain = *block;
            } else {
                self.chain = *block;
                aes.decrypt_block(block.into());
                *block = masked(block);
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn decrypting_undoes_encrypting(text: Vec<u8>, key: [u8; 32], words in 2..=4usize, chain: Block) {
            let cipher = Cipher { key: key[..8 * words].into(), mode: Mode::Cbc, chain };
            let secret = cipher.clone().apply(text.clone(), true, true).unwrap();
            prop_assert_eq!(secret.len(), (text.len() + 1).next_multiple_of(BLOCK_SIZE));
            prop_assert_eq!(cipher.clone().apply(secret, false, true), Ok(text));
        }
    }
}
