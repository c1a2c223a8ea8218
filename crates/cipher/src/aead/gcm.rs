//! AES-GCM (SP 800-38D) with nonces of 12 bytes, and the key derivation of XAES-256-GCM.

use std::ops::Range;

use polyval::Polyval;
use polyval::universal_hash::{UhfBackend, UniversalHash};
use zeroize::Zeroizing;

use super::Associated;
use super::counter::{Bodies, counter_mode};
use crate::aes::Aes;
use crate::cmac::load;
use crate::{Block, Cmac, xor};
use crate::{Cells, Result};

/// XAES-256-GCM's key for the first half of a nonce.
pub fn derive(mac: &Cmac, half: &[u8]) -> Result<Gcm> {
    let inputs: Cells =
        [1, 2].iter().map(|&counter| [&[0, counter, b'X', 0], half].concat()).collect();
    Gcm::new(Zeroizing::new(mac.tags(&inputs)).as_flattened())
}

pub struct Gcm {
    aes: Aes,
    /// GHASH is POLYVAL on reversed bytes (RFC 8452, appendix A).
    hash: Polyval,
}

impl Gcm {
    pub fn new(key: &[u8]) -> Result<Self> {
        let aes = Aes::new(key)?;
        let key = u128::from_be_bytes(aes.encrypt_one([0; 16]));
        let hash =
            Polyval::new(&((key << 1) ^ ((key >> 127) * (0xc2 << 120 | 1))).to_le_bytes().into());
        Ok(Self { aes, hash })
    }

    fn counter(nonce: &Block, value: u128) -> u128 {
        u128::from_be_bytes(*nonce) >> 32 << 32 | value
    }

    pub fn crypt(
        &self,
        nonces: &[Block],
        input: &[u8],
        bodies: impl Bodies,
        output: &mut [u8],
        starts: impl Iterator<Item = usize>,
    ) {
        let counters = nonces.iter().map(|nonce| Self::counter(nonce, 2));
        counter_mode(&self.aes, counters, (input, bodies), (output, starts));
    }

    /// The tags of ciphertexts whose associated data starts at `first_row`.
    pub fn tags(
        &self,
        nonces: &[Block],
        bytes: &[u8],
        bodies: impl Bodies,
        associated: Associated,
        first_row: usize,
    ) -> Vec<Block> {
        let extra = |row: usize| associated.map_or(0..0, |cells| cells.range(first_row + row));
        // Zeros in front change nothing, and the library is quickest on four blocks at a time.
        let mut total = 0;
        let end = |(row, body): (usize, Range<usize>)| {
            total += (extra(row).len().div_ceil(16) + body.len().div_ceil(16)) / 4 + 1;
            total
        };
        let ends: Vec<usize> = bodies.clone().enumerate().map(end).collect();
        // All blocks are laid out first, so that no hash waits for its own input to be stored.
        let mut blocks = vec![[0; 16]; 4 * total];
        for ((row, body), end) in bodies.enumerate().zip(&ends) {
            let (extra, last) = (extra(row), 4 * end - 1);
            blocks[last] = (((extra.len() as u128) << 64 | body.len() as u128) * 8).to_be_bytes();
            let first = lay_out(bytes, body, &mut blocks[..last]);
            if let Some(cells) = associated {
                lay_out(&cells.bytes, extra, &mut blocks[..first]);
            }
        }
        let mut tags = ghash(&self.hash, &mut blocks, &ends);
        let mut pads: Vec<Block> =
            nonces.iter().map(|nonce| Self::counter(nonce, 1).to_be_bytes()).collect();
        self.aes.encrypt(&mut pads);
        tags.iter_mut().zip(&pads).for_each(|(tag, pad)| *tag = xor(tag, pad));
        tags
    }
}

/// Puts `bytes[range]` at the end of `blocks`, and says where it starts.
#[inline(always)]
fn lay_out(bytes: &[u8], range: Range<usize>, blocks: &mut [Block]) -> usize {
    let first = blocks.len() - range.len().div_ceil(16);
    for (number, block) in blocks[first..].iter_mut().enumerate() {
        let start = range.start + 16 * number;
        *block = load(bytes, start, (range.end - start).min(16));
    }
    first
}

/// The hash of each message. `ends` count in groups of four blocks.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn ghash(key: &Polyval, blocks: &mut [Block], ends: &[usize]) -> Vec<Block> {
    let reverse = |block: &mut Block| *block = std::array::from_fn(|at| block[15 - at]);
    blocks.iter_mut().for_each(reverse);
    let (groups, _) =
        polyval::ParBlocks::slice_as_chunks(polyval::Block::cast_slice_from_core(blocks));
    let (mut hashes, mut start) = (vec![[0; 16]; ends.len()], 0);
    // Each step is taken for several messages, so that none waits for the one before to be stored.
    let mut states = vec![key.clone(); ends.len().min(16)];
    for (hashes, ends) in hashes.chunks_mut(16).zip(ends.chunks(16)) {
        for (state, &end) in states.iter_mut().zip(ends) {
            groups[start..end].iter().for_each(|group| state.proc_par_blocks(group));
            start = end;
        }
        for (hash, state) in hashes.iter_mut().zip(&mut states) {
            *hash = state.finalize_reset().into();
        }
    }
    hashes.iter_mut().for_each(reverse);
    hashes
}
