//! CBC-MAC and CMAC (SP 800-38B) of many messages at once.

use super::aes::Aes;
use super::{Block, xor};
use crate::{Cells, Result};

pub struct Cmac {
    aes: Aes,
    /// What is added to a last block of each length: the padding bit and the subkey.
    endings: [Block; 17],
}

impl Cmac {
    pub fn new(key: &[u8]) -> Result<Self> {
        let aes = Aes::new(key)?;
        let whole = double(aes.encrypt_one([0; 16]));
        let mut endings = [double(whole); 17];
        (0..16).for_each(|length| endings[length][length] ^= 0x80);
        endings[16] = whole;
        Ok(Self { aes, endings })
    }

    pub fn tags(&self, messages: &Cells) -> Vec<Block> {
        let mut states = absorb(&self.aes, messages, |length| self.endings[length]);
        self.aes.encrypt(&mut states);
        states
    }

    pub fn tag(&self, message: &[u8]) -> Block {
        self.tags(&Cells::from_iter([message]))[0]
    }
}

/// Runs CBC-MAC over each message, and stops short of enciphering its last block. That block is
/// filled with zeros, and `ending` of its length is added to it.
#[inline(always)]
pub(super) fn absorb(aes: &Aes, messages: &Cells, ending: impl Fn(usize) -> Block) -> Vec<Block> {
    let next_block = |start: usize, end: usize| match end - start {
        length @ ..=16 => xor(&load(&messages.bytes, start, length), &ending(length)),
        _ => load(&messages.bytes, start, 16),
    };
    let mut states: Vec<Block> =
        messages.ranges().map(|cell| next_block(cell.start, cell.end)).collect();

    let mut unfinished = vec![0; messages.len()];
    let mut count = 0;
    for (index, cell) in messages.ranges().enumerate() {
        unfinished[count] = index;
        count += usize::from(cell.len() > 16);
    }
    let mut blocks = Vec::with_capacity(count);
    let mut done = 0;
    while count > 0 {
        blocks.clear();
        blocks.extend(unfinished[..count].iter().map(|&index| states[index]));
        aes.encrypt(&mut blocks);
        done += 16;
        count = 0;
        for (position, block) in blocks.iter().enumerate() {
            let index = unfinished[position];
            let range = messages.range(index);
            states[index] = xor(block, &next_block(range.start + done, range.end));
            unfinished[count] = index;
            count += usize::from(range.len() - done > 16);
        }
    }
    states
}

/// `length` bytes, at most 16, from `start`, followed by zeros.
#[inline(always)]
pub(super) fn load(bytes: &[u8], start: usize, length: usize) -> Block {
    const ONES_THEN_ZEROS: [[u8; 16]; 2] = [[0xff; 16], [0; 16]];
    let mut block = [0; 16];
    // Reading past the end and masking is far cheaper than a copy of varying length.
    match bytes[start..].first_chunk::<16>() {
        Some(wide) => {
            let mask = &ONES_THEN_ZEROS.as_flattened()[16 - length..];
            block = (u128::from_ne_bytes(*wide)
                & mask.first_chunk().copied().map_or(0, u128::from_ne_bytes))
            .to_ne_bytes();
        }
        None => block[..length].copy_from_slice(&bytes[start..start + length]),
    }
    block
}

/// Multiplication by x in CMAC's field.
pub(super) fn double(block: Block) -> Block {
    let value = u128::from_be_bytes(block);
    ((value << 1) ^ ((value >> 127) * 0x87)).to_be_bytes()
}
