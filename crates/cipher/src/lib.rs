//! The ciphers, over whole batches. Nothing here knows Arrow or text.
//!
//! These are raw primitives: the rules choose their tweaks and domains safely.

mod aead;
mod aes;
pub mod cells;
mod cmac;
mod error;
mod feistel;
mod fpe;
mod hmac;
mod long_ff1;
mod numerals;
mod permutation;
mod prefix;
mod tabled;

use aws_lc_rs::aead::{AES_128_GCM, AES_192_GCM, AES_256_GCM, LessSafeKey, UnboundKey};

pub use aead::Aead;
pub use cells::Cells;
pub use cmac::Cmac;
pub use error::{Error, Result};
pub use fpe::{Fpe, Tweaks};
pub use hmac::Hmac;
pub use numerals::Fraction;
pub use numerals::Numeral;
pub use permutation::{Permutation, Ranks};
pub use prefix::{PrefixCipher, PrefixTable};

pub type Block = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Mask,
    Unmask,
}

/// The two modes of NIST SP 800-38G.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standard {
    Ff1,
    Ff3,
}

impl Standard {
    fn rounds(self) -> std::ops::Range<u64> {
        if self == Self::Ff1 { 0..10 } else { 0..8 }
    }
}

pub fn has_hardware_aes() -> bool {
    ::aes::hardware_accelerated()
}

/// Fills `bytes` from the operating system, which stays safe across `fork`.
pub fn fill_random(bytes: &mut [u8]) -> Result<()> {
    getrandom::fill(bytes).map_err(|error| Error::Key(format!("no random bytes: {error}")))
}

/// AES-GCM for long messages, where one library call for each is the quickest way.
pub fn gcm_key(key: &[u8]) -> Result<LessSafeKey> {
    let algorithm = [&AES_128_GCM, &AES_192_GCM, &AES_256_GCM]
        .into_iter()
        .find(|algorithm| algorithm.key_len() == key.len());
    algorithm
        .and_then(|algorithm| UnboundKey::new(algorithm, key).ok())
        .map(LessSafeKey::new)
        .ok_or_else(|| Error::Key("an AES key has 16, 24 or 32 bytes".into()))
}

#[inline(always)]
fn xor(a: &Block, b: &Block) -> Block {
    (u128::from_ne_bytes(*a) ^ u128::from_ne_bytes(*b)).to_ne_bytes()
}
