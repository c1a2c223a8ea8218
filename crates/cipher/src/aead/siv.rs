//! AES-SIV (RFC 5297), with one component of associated data.

use super::Associated;
use super::counter::{Bodies, counter_mode};
use crate::aes::Aes;
use crate::cells::append;
use crate::cmac::{double, load};
use crate::{Block, Cmac, xor};
use crate::{Cells, Error, Result};

pub struct Siv {
    mac: Cmac,
    /// S2V's state before its first component.
    start: Block,
    aes: Aes,
}

impl Siv {
    pub fn new(key: &[u8]) -> Result<Self> {
        if key.len() != 64 {
            return Err(Error::Key("AES-SIV needs a key of 64 bytes".into()));
        }
        let mac = Cmac::new(&key[..32])?;
        Ok(Self { start: double(mac.tag(&[0; 16])), mac, aes: Aes::new(&key[32..])? })
    }

    /// S2V of the associated data and the plaintext.
    pub fn tags(&self, plain: &Cells, associated: Associated) -> Vec<Block> {
        let states =
            associated.map_or_else(|| vec![self.mac.tag(&[])], |cells| self.mac.tags(cells));
        let mut messages = Cells::with_capacity(plain.len(), plain.bytes.len() + 16 * plain.len());
        for (row, state) in (0..plain.len()).zip(states.iter().cycle()) {
            let (state, range) = (xor(state, &self.start), plain.range(row));
            let last = if range.len() >= 16 {
                append::<32>(&mut messages.bytes, &plain.bytes, range.start..range.end - 16);
                xor(&load(&plain.bytes, range.end - 16, 16), &state)
            } else {
                let end_mark = (0x80u128 << (8 * range.len())).to_le_bytes();
                xor(&xor(&load(&plain.bytes, range.start, range.len()), &end_mark), &double(state))
            };
            messages.push(&last);
        }
        self.mac.tags(&messages)
    }

    pub fn crypt(
        &self,
        tags: &[Block],
        input: &[u8],
        bodies: impl Bodies,
        output: &mut [u8],
        starts: impl Iterator<Item = usize>,
    ) {
        let counters = tags.iter().map(|tag| u128::from_be_bytes(*tag) & !(1 << 63 | 1 << 31));
        counter_mode(&self.aes, counters, (input, bodies), (output, starts));
    }
}
