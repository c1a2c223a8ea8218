//! HMAC-SHA-256 of many messages at once. All inner hashes come first and then all outer ones, so
//! that the processor can overlap one compression with the next.

use sha2::block_api::compress256;
use zeroize::Zeroizing;

use crate::Cells;

type State = [u32; 8];

const BLOCK: usize = 64;
const INITIAL: State = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

/// The hash's state after the inner and after the outer key block.
pub struct Hmac(Zeroizing<[State; 2]>);

impl Hmac {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(Zeroizing::new([0x36, 0x5c].map(|pad| {
            let (mut state, mut block) = (INITIAL, Zeroizing::new([pad; BLOCK]));
            block.iter_mut().zip(key).for_each(|(byte, key)| *byte ^= key);
            compress256(&mut state, std::slice::from_ref(&block));
            state
        })))
    }

    pub fn tags(&self, messages: &Cells) -> Vec<[u8; 32]> {
        let inner = finish(&self.0[0], messages.iter());
        finish(&self.0[1], inner.iter().map(|digest| &digest[..]))
    }
}

/// The digest of each message, after the block that `start` has taken in.
#[inline(always)]
fn finish<'a>(
    start: &State,
    messages: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
) -> Vec<[u8; 32]> {
    let blocks_for = |message: &[u8]| (message.len() + 9).div_ceil(BLOCK);
    let mut blocks = vec![[0; BLOCK]; messages.clone().map(blocks_for).sum()];
    let mut rest = blocks.as_flattened_mut();
    for message in messages.clone() {
        let padded;
        (padded, rest) = rest.split_at_mut(BLOCK * blocks_for(message));
        let (bits, end) = (8 * (BLOCK + message.len()) as u64, padded.len() - 8);
        padded[..message.len()].copy_from_slice(message);
        padded[message.len()] = 0x80;
        padded[end..].copy_from_slice(&bits.to_be_bytes());
    }
    let (mut states, mut rest) = (vec![*start; messages.len()], blocks.as_slice());
    for (state, message) in states.iter_mut().zip(messages) {
        let own;
        (own, rest) = rest.split_at(blocks_for(message));
        compress256(state, own);
    }
    let digest = |state: State| {
        let words = state.map(u32::to_be_bytes);
        std::array::from_fn(|at| words[at / 4][at % 4])
    };
    states.into_iter().map(digest).collect()
}
