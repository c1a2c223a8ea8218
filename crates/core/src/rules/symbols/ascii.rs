//! The common case of [`Words`](super::Words): ASCII text that fits one segment.
//!
//! The text is cut into pieces of eight bytes, and the pieces of a whole batch are ranked side by
//! side in vector lanes. Punctuation counts as a class of one, so nothing branches on the text.

use std::ops::Range;

use super::Family;
use super::classes::{CLASSES, DIGIT, LETTER};
use super::spans::Word;
use crate::Cells;
use arrowmask_cipher::{Direction, Ranks};

const PIECE: usize = 8;

/// One in each byte.
const ONES: u64 = u64::MAX / 255;

pub struct AsciiWords {
    words: Vec<Word>,
    /// Where each piece starts, above a byte that says how much of its word is left there.
    pieces: Vec<u64>,
}

/// What each piece is as a number.
struct Ranked {
    ranks: Vec<u64>,
    sizes: Vec<u64>,
    /// The classes of its symbols, a byte each, followed by zeros.
    shapes: Vec<u64>,
}

impl AsciiWords {
    /// Few longer words fit one segment.
    pub const LONGEST: usize = 6 * PIECE;

    pub fn for_cells(cells: &Cells) -> Self {
        let pieces = Vec::with_capacity(cells.len() + cells.bytes.len() / PIECE);
        Self { words: Vec::with_capacity(cells.len()), pieces }
    }

    #[inline(always)]
    pub fn push(&mut self, word: Word) {
        let mut at = word.masked.start;
        while at < word.masked.end {
            self.pieces.push((at as u64) << 8 | (word.masked.end - at) as u64);
            at += PIECE;
        }
        self.words.push(word);
    }

    /// Permutes the words where they lie, and gives back those that need several segments.
    pub fn permute(self, family: &Family, direction: Direction, cells: &mut Cells) -> Vec<Word> {
        let length = cells.bytes.len();
        cells.bytes.extend([0; PIECE]);
        let starts = self.pieces.iter().map(|piece| (piece >> 8) as usize);
        let load =
            |at: usize| cells.bytes[at..].first_chunk().copied().map_or(0, u64::from_le_bytes);
        let mut texts: Vec<u64> = starts.clone().map(load).collect();
        let mut ranked = rank(&texts, &self.pieces);

        let Joined { mut ranks, messages, owners, too_long } = join(self.words, &ranked, cells);
        family.permute(direction, &mut ranks, &messages);
        for (own, mut rank) in owners.into_iter().zip(ranks.values) {
            for piece in (own.start + 1..own.end).rev() {
                let size = u128::from(ranked.sizes[piece]);
                let rest = rank / size;
                (ranked.ranks[piece], rank) = ((rank - rest * size) as u64, rest);
            }
            ranked.ranks[own.start] = rank as u64;
        }

        unrank(&mut texts, &self.pieces, &ranked);
        // What a piece writes past its word is what stood there, and the next word comes later.
        let bytes = cells.bytes.as_mut_slice();
        for (at, text) in starts.zip(texts) {
            bytes[at..at + PIECE].copy_from_slice(&text.to_le_bytes());
        }
        cells.bytes.truncate(length);
        too_long
    }
}

/// The words that have symbols and fit one segment, with the pieces that each is made of.
struct Joined {
    ranks: Ranks,
    messages: Cells,
    owners: Vec<Range<usize>>,
    too_long: Vec<Word>,
}

fn join(words: Vec<Word>, pieces: &Ranked, cells: &Cells) -> Joined {
    let mut ranks = Ranks::with_capacity(words.len());
    let mut messages = Cells::with_capacity(words.len(), 0);
    let (mut owners, mut too_long) = (Vec::with_capacity(words.len()), Vec::new());
    // The zeros that part a message are there already.
    let mut bytes = vec![0; 2 * (cells.bytes.len() + words.len() + PIECE)];
    let (mut first, mut filled, classes) = (0, 0, &*CLASSES);
    let write_kept = |bytes: &mut [u8], mut filled: usize, kept: Range<usize>| {
        for symbol in cells.bytes[kept].iter().filter_map(|&byte| classes.symbol(byte.into())) {
            bytes[filled..filled + 2]
                .copy_from_slice(&[symbol.class() as u8, symbol.index() as u8]);
            filled += 2;
        }
        filled
    };
    for word in words {
        let own = first..first + word.masked.len().div_ceil(PIECE);
        first = own.end;
        let mut parts = pieces.ranks[own.clone()].iter().zip(&pieces.sizes[own.clone()]);
        let start = parts.next().map_or((0, 1), |(&rank, &size)| (rank.into(), size.into()));
        let whole = parts.try_fold(start, |(rank, size): (u128, u128), (&part, &part_size)| {
            let size = size.checked_mul(part_size.into())?;
            Some((rank * u128::from(part_size) + u128::from(part), size))
        });
        match whole {
            None => too_long.push(word),
            Some((_, 1)) => {}
            Some((rank, size)) => {
                let cell = cells.range(word.index);
                filled = write_kept(&mut bytes, filled, cell.start..word.masked.start) + 1;
                for shape in &pieces.shapes[own.clone()] {
                    bytes[filled..filled + PIECE].copy_from_slice(&shape.to_le_bytes());
                    filled += PIECE - shape.leading_zeros() as usize / 8;
                }
                filled = write_kept(&mut bytes, filled + 1, word.masked.end..cell.end);
                messages.offsets.push(filled);
                ranks.push(rank, size);
                owners.push(own);
            }
        }
    }
    Joined { ranks, messages: Cells { bytes, ..messages }, owners, too_long }
}

/// The bytes of `text` that belong to `piece`.
#[inline(always)]
fn own_bytes(text: u64, piece: u64) -> u64 {
    text & u64::MAX >> (8 * (PIECE as u64).saturating_sub(piece & 0xff))
}

/// The class, the class's size and the index of each of eight ASCII characters.
#[inline(always)]
fn classify(text: u64) -> (u64, u64, u64) {
    let within = |text: u64, first: u8, last: u8| {
        let reaches = |least: u8| text + ONES * u64::from(0x80 - least);
        (reaches(first) & !reaches(last + 1)) >> 7 & ONES
    };
    let (digits, letters) = (within(text, b'0', b'9'), within(text | (ONES * 0x20), b'a', b'z'));
    let classes = digits * u64::from(DIGIT) + letters * u64::from(LETTER);
    let indices = (text & (digits * 0x0f + letters * 0x1f)) - letters;
    (classes, ONES + 9 * digits + 25 * letters, indices)
}

#[inline(always)]
fn byte(bytes: u64, at: usize) -> u64 {
    bytes >> (8 * at) & 0xff
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn rank(texts: &[u64], pieces: &[u64]) -> Ranked {
    let [mut ranks, mut sizes, mut shapes] = [(); 3].map(|()| vec![0; texts.len()]);
    let results = ranks.iter_mut().zip(&mut sizes).zip(&mut shapes);
    for (((rank, size), shape), (&text, &piece)) in results.zip(texts.iter().zip(pieces)) {
        let (classes, radices, indices) = classify(own_bytes(text, piece));
        // By halves, so that every factor fits 32 bits.
        let mut halves = [(0, 1); 2];
        let mut packed = 0;
        for at in 0..PIECE {
            let (rank, size) = &mut halves[at / 4];
            *rank = *rank * byte(radices, at) + byte(indices, at);
            *size *= byte(radices, at);
            let class = byte(classes, PIECE - 1 - at);
            packed = if class == 0 { packed } else { packed << 8 | class };
        }
        *rank = halves[0].0 * halves[1].1 + halves[1].0;
        (*size, *shape) = (halves[0].1 * halves[1].1, packed);
    }
    Ranked { ranks, sizes, shapes }
}

/// A rank becomes a fraction of its size, and each multiplication then gives the next index. A size
/// is below 2^38, so the 52 bits of a float are plenty.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn unrank(texts: &mut [u64], pieces: &[u64], ranked: &Ranked) {
    const UNIT: u64 = 1 << 52;
    let float = |whole: u64| f64::from_bits((UNIT as f64).to_bits() | whole) - UNIT as f64;
    let numbers = ranked.ranks.iter().zip(&ranked.sizes);
    for ((text, &piece), (&rank, &size)) in texts.iter_mut().zip(pieces).zip(numbers) {
        let (_, radices, old) = classify(own_bytes(*text, piece));
        let (mut product, mut new) = ((1.0 + (float(rank) + 0.5) / float(size)).to_bits(), 0);
        for at in 0..PIECE {
            product = product % UNIT * byte(radices, at);
            new |= (product / UNIT) << (8 * at);
        }
        *text = *text - old + new;
    }
}
