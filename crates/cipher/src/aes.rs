//! AES of any key size, many blocks at a time.

use aes::cipher::consts::U16;
use aes::cipher::typenum::Unsigned;
use aes::cipher::{
    BlockCipherEncBackend, BlockCipherEncClosure, BlockCipherEncrypt, BlockSizeUser, KeyInit,
};
use aes::{Aes128Enc, Aes192Enc, Aes256Enc};

use super::Block;
use crate::{Error, Result};

#[allow(clippy::large_enum_variant, reason = "the sizes are close, and keys are few")]
enum Schedule {
    Bits128(Aes128Enc),
    Bits192(Aes192Enc),
    Bits256(Aes256Enc),
}

pub(super) struct Aes {
    schedule: Schedule,
    /// How many blocks the back end enciphers side by side.
    stride: usize,
}

impl Aes {
    pub fn new(key: &[u8]) -> Result<Self> {
        let schedule = match key.len() {
            16 => Aes128Enc::new_from_slice(key).map(Schedule::Bits128),
            24 => Aes192Enc::new_from_slice(key).map(Schedule::Bits192),
            _ => Aes256Enc::new_from_slice(key).map(Schedule::Bits256),
        };
        let schedule = schedule
            .map_err(|_| Error::Key("this rule needs a key of 16, 24 or 32 bytes".into()))?;
        let mut stride = 1;
        match &schedule {
            Schedule::Bits128(aes) => aes.encrypt_with_backend(Stride(&mut stride)),
            Schedule::Bits192(aes) => aes.encrypt_with_backend(Stride(&mut stride)),
            Schedule::Bits256(aes) => aes.encrypt_with_backend(Stride(&mut stride)),
        }
        Ok(Self { schedule, stride })
    }

    /// The largest batch of at most `limit` blocks that leaves the back end no stragglers.
    pub fn whole_strides(&self, limit: usize) -> usize {
        limit - limit % self.stride
    }

    #[inline(never)]
    pub fn encrypt(&self, blocks: &mut [Block]) {
        let blocks = aes::Block::cast_slice_from_core_mut(blocks);
        match &self.schedule {
            Schedule::Bits128(aes) => aes.encrypt_blocks(blocks),
            Schedule::Bits192(aes) => aes.encrypt_blocks(blocks),
            Schedule::Bits256(aes) => aes.encrypt_blocks(blocks),
        }
    }

    pub fn encrypt_one(&self, mut block: Block) -> Block {
        self.encrypt(std::slice::from_mut(&mut block));
        block
    }
}

struct Stride<'a>(&'a mut usize);

impl BlockSizeUser for Stride<'_> {
    type BlockSize = U16;
}

impl BlockCipherEncClosure for Stride<'_> {
    fn call<B: BlockCipherEncBackend<BlockSize = U16>>(self, _: &B) {
        *self.0 = B::ParBlocksSize::USIZE;
    }
}
