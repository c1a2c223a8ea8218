//! Permutes runs of symbols of any class and length, each run as one block.

use std::ops::Range;

use super::{Family, Fraction, Symbol};
use crate::Cells;
use arrowmask_cipher::cells::push_varint;
use arrowmask_cipher::{Direction, Ranks};

/// A segment ends once it is this large, so that its ciphertext can stand for the whole value.
const SEGMENT_SIZE: u128 = 1 << 96;

#[derive(Default)]
pub struct Words {
    /// The masked symbols of every word, end to end.
    pub symbols: Vec<Symbol>,
    /// How many of them belong to finished words.
    finished: usize,
    messages: Cells,
    /// Each word's first segment.
    heads: Segments,
    /// The later segments of the long words.
    tails: Segments,
    /// For each of `tails`, its word and its position in it.
    owners: Vec<(usize, u32)>,
}

#[derive(Default)]
struct Segments {
    ranks: Ranks,
    spans: Vec<Range<usize>>,
}

impl Words {
    pub fn with_capacity(symbols: usize) -> Self {
        Self { symbols: Vec::with_capacity(symbols), ..Self::default() }
    }

    /// Makes a word of what was added to `symbols` since the last one. The symbols kept `before` and
    /// `after` it go into its message, and `label` in front of that.
    #[inline]
    pub fn finish_word(
        &mut self,
        label: &[u8],
        before: impl IntoIterator<Item = Symbol>,
        after: impl IntoIterator<Item = Symbol>,
    ) {
        let mut start = std::mem::replace(&mut self.finished, self.symbols.len());
        if start == self.symbols.len() {
            return;
        }
        let message = &mut self.messages.bytes;
        message.extend_from_slice(label);
        push_kept(message, before);
        message.push(0);
        push_classes(message, &self.symbols[start..]);
        message.push(0);
        push_kept(message, after);
        self.messages.finish_cell();

        for position in 0.. {
            let (count, rank, size) = first_segment(&self.symbols[start..]);
            let segments = if position == 0 { &mut self.heads } else { &mut self.tails };
            segments.ranks.push(rank, size);
            segments.spans.push(start..start + count);
            if position > 0 {
                self.owners.push((self.messages.len() - 1, position));
            }
            start += count;
            if start == self.symbols.len() {
                break;
            }
        }
    }

    /// Replaces the index of each of `symbols`.
    pub fn permute(&mut self, family: &Family, direction: Direction) {
        // The head's tweak covers the clear tails, and the tails' tweaks the masked head.
        if direction == Direction::Mask {
            self.permute_heads(family, direction);
            self.permute_tails(family, direction);
        } else {
            self.permute_tails(family, direction);
            self.permute_heads(family, direction);
        }
        for segments in [&self.heads, &self.tails] {
            for (span, &rank) in segments.spans.iter().zip(&segments.ranks.values) {
                unrank(rank, &mut self.symbols[span.clone()]);
            }
        }
    }

    fn permute_heads(&mut self, family: &Family, direction: Direction) {
        if self.owners.is_empty() {
            return family.permute(direction, &mut self.heads.ranks, &self.messages);
        }
        let mut messages = Cells::with_capacity(self.messages.len(), self.messages.bytes.len());
        let mut tails = self.owners.iter().zip(&self.tails.ranks.values).peekable();
        for (word, message) in self.messages.iter().enumerate() {
            messages.bytes.extend_from_slice(message);
            while let Some((&(_, position), rank)) = tails.next_if(|((owner, _), _)| *owner == word)
            {
                if position == 1 {
                    messages.bytes.push(0);
                }
                messages.bytes.extend_from_slice(&rank.to_be_bytes());
            }
            messages.finish_cell();
        }
        family.permute(direction, &mut self.heads.ranks, &messages);
    }

    fn permute_tails(&mut self, family: &Family, direction: Direction) {
        let mut messages = Cells::with_capacity(self.owners.len(), 22 * self.owners.len());
        for &(word, position) in &self.owners {
            messages.bytes.extend_from_slice(&[0, 0]);
            messages.bytes.extend_from_slice(&self.heads.ranks.values[word].to_be_bytes());
            messages.push(&position.to_be_bytes());
        }
        family.permute(direction, &mut self.tails.ranks, &messages);
    }
}

#[inline(always)]
fn push_kept(message: &mut Vec<u8>, symbols: impl IntoIterator<Item = Symbol>) {
    for symbol in symbols {
        push_varint(message, symbol.class().into());
        push_varint(message, symbol.index().into());
    }
}

/// Each class as a varint, of one byte or two, with no branch between them.
fn push_classes(message: &mut Vec<u8>, symbols: &[Symbol]) {
    if symbols.iter().fold(0, |any, symbol| any | symbol.class()) < 0x80 {
        return message.extend(symbols.iter().map(|symbol| symbol.class() as u8));
    }
    let mut filled = message.len();
    message.resize(filled + 2 * symbols.len(), 0);
    let bytes = message.as_mut_slice();
    for class in symbols.iter().map(|symbol| symbol.class()) {
        let is_long = class >= 0x80;
        let varint = [class as u8 | u8::from(is_long) << 7, (class >> 7) as u8];
        bytes[filled..filled + 2].copy_from_slice(&varint);
        filled += 1 + usize::from(is_long);
    }
    message.truncate(filled);
}

/// The length, rank and size of the segment that `symbols` start with.
#[inline(never)]
fn first_segment(symbols: &[Symbol]) -> (usize, u128, u128) {
    let (mut rest, mut rank, mut size) = (symbols.iter(), 0u128, 1u128);
    // In machine words, each of which ends before it can overflow or pass the segment's end.
    while size < SEGMENT_SIZE && rest.len() > 0 {
        let limit = 1 << (size.leading_zeros() - 32).min(64 - Symbol::SIZE_BITS);
        let (mut part, mut part_size) = (0, 1);
        for symbol in &mut rest {
            part = part * u64::from(symbol.size()) + u64::from(symbol.index());
            part_size *= u64::from(symbol.size());
            if part_size >= limit {
                break;
            }
        }
        (rank, size) =
            (rank * u128::from(part_size) + u128::from(part), size * u128::from(part_size));
    }
    let shortest = (symbols.len() - rest.len(), rank, size);
    let mut sizes = rest.clone().map(|symbol| u128::from(symbol.size()));
    // Every class has two members or more.
    let whole = (rest.len() < 32).then(|| sizes.try_fold(size, u128::checked_mul)).flatten();
    let push = |rank, next: &Symbol| rank * u128::from(next.size()) + u128::from(next.index());
    whole.map_or(shortest, |size| (symbols.len(), rest.fold(rank, push), size))
}

fn unrank(mut rank: u128, mut symbols: &mut [Symbol]) {
    while !symbols.is_empty() {
        let (mut start, mut size) = (symbols.len(), 1u64);
        while let Some(larger) =
            start.checked_sub(1).and_then(|at| size.checked_mul(symbols[at].size().into()))
        {
            (start, size) = (start - 1, larger);
        }
        let (rest, last) = symbols.split_at_mut(start);
        let mut fraction = Fraction::take(&mut rank, size);
        for symbol in last {
            *symbol = symbol.with_index(fraction.next_digit(symbol.size().into()) as u32);
        }
        symbols = rest;
    }
}
