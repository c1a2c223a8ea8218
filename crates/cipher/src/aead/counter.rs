//! Counter mode over many short messages.

use std::ops::Range;

use crate::aes::Aes;
use crate::cmac::load;
use crate::xor;

/// Where messages lie in a buffer.
pub trait Bodies: Iterator<Item = Range<usize>> + Clone {}

impl<T: Iterator<Item = Range<usize>> + Clone> Bodies for T {}

/// Writes each of the `bodies` of `input`, with the key stream from its counter added, to `output`
/// at its start. Whole blocks are laid down, so up to 15 bytes after each are overwritten.
#[inline(always)]
pub fn counter_mode(
    aes: &Aes,
    counters: impl ExactSizeIterator<Item = u128>,
    (input, bodies): (&[u8], impl Bodies),
    (output, starts): (&mut [u8], impl Iterator<Item = usize>),
) {
    // Where each block comes from and goes to.
    let mut moves = Vec::with_capacity(3 * counters.len());
    let mut blocks = Vec::with_capacity(moves.capacity());
    for ((mut counter, mut body), mut start) in counters.zip(bodies).zip(starts) {
        while body.start < body.end {
            moves.push((body.start, start));
            blocks.push(counter.to_be_bytes());
            (counter, body.start, start) = (counter.wrapping_add(1), body.start + 16, start + 16);
        }
    }
    aes.encrypt(&mut blocks);
    for (&(from, to), block) in moves.iter().zip(&blocks) {
        let text = input[from..]
            .first_chunk()
            .copied()
            .unwrap_or_else(|| load(input, from, input.len() - from));
        output[to..][..16].copy_from_slice(&xor(&text, block));
    }
}
