//! The rounds of FF1 and FF3-1, for a few hundred values at once.
//!
//! One value's rounds each wait for the last, which leaves the AES unit idle. So round `i` runs
//! for all lanes together: a loop that builds blocks, one AES call, and a loop that adds the
//! results. Both loops are plain code that the compiler vectorises for the processor at hand.

use std::ops::Range;

use super::aes::Aes;
use super::{Block, Direction, Standard};

/// Few enough that all of a batch's state stays in the first-level cache.
pub(super) const LANES: usize = 256;

/// The high and low halves of a block, read as a number. Vector units have no 128-bit integers.
type Pair = (u64, u64);

#[inline(always)]
fn split(value: u128) -> Pair {
    ((value >> 64) as u64, value as u64)
}

/// Arithmetic on the two halves of a value. Side 0 is A, and side 1 is B.
pub(super) trait Halves {
    type Word: Copy + Default;

    fn widen(half: Self::Word) -> Pair;

    /// How many bits FF1 sets aside for a half in its input block: 8b.
    fn ff1_field(&self, lane: usize) -> u64;

    /// Adds or subtracts the round function's output, modulo the side's size.
    fn mix<const FF1: bool, const ADD: bool>(
        &self,
        lane: usize,
        side: usize,
        half: Self::Word,
        output: Pair,
    ) -> Self::Word;
}

/// Radix 2, with up to 64 bits a side and a width of its own for each lane.
#[repr(C, align(64))]
pub(super) struct Bits {
    pub masks: [[u64; LANES]; 2],
    pub fields: [u64; LANES],
}

impl Bits {
    #[inline(always)]
    pub fn copy(&mut self, from: usize, to: usize) {
        self.masks.iter_mut().for_each(|masks| masks[to] = masks[from]);
        self.fields[to] = self.fields[from];
    }
}

impl Halves for Bits {
    type Word = u64;

    #[inline(always)]
    fn widen(half: u64) -> Pair {
        (0, half)
    }

    #[inline(always)]
    fn ff1_field(&self, lane: usize) -> u64 {
        self.fields[lane]
    }

    #[inline(always)]
    fn mix<const FF1: bool, const ADD: bool>(
        &self,
        lane: usize,
        side: usize,
        half: u64,
        (high, low): Pair,
    ) -> u64 {
        // FF1 reads the block's first 8 or 12 bytes, and only their lowest bits count.
        let y = match (FF1, self.fields[lane] <= 32) {
            (false, _) => low,
            (true, true) => high,
            (true, false) => high << 32 | low >> 32,
        };
        (if ADD { half.wrapping_add(y) } else { half.wrapping_sub(y) }) & self.masks[side][lane]
    }
}

/// Sides of at most [`Small::LIMIT`] values, reduced with 32-bit multiplications alone.
pub(super) struct Small {
    sizes: [u32; 2],
    /// For each 32-bit limb of the output, the fractional part of 2^(32 limb) / size, rounded up.
    fractions: [[u64; 4]; 2],
    field: u64,
}

impl Small {
    /// The rounding errors add up to less than 5 / 2^32, which has to stay below 1 / size.
    pub const LIMIT: u128 = 1 << 29;

    pub fn new(sizes: [u128; 2], field: u64) -> Self {
        let fractions = sizes.map(|size| {
            std::array::from_fn(|limb| (((1 << (32 * limb)) % size) << 64).div_ceil(size) as u64)
        });
        Self { sizes: sizes.map(|size| size as u32), fractions, field }
    }
}

impl Halves for Small {
    type Word = u64;

    #[inline(always)]
    fn widen(half: u64) -> Pair {
        (0, half)
    }

    #[inline(always)]
    fn ff1_field(&self, _: usize) -> u64 {
        self.field
    }

    #[inline(always)]
    fn mix<const FF1: bool, const ADD: bool>(
        &self,
        _: usize,
        side: usize,
        half: u64,
        (high, low): Pair,
    ) -> u64 {
        let size = u64::from(self.sizes[side]);
        let fractions = self.fractions[side];
        let part = |word: u64, limb: usize| {
            let lower = (word & 0xffff_ffff).wrapping_mul(fractions[limb]);
            lower.wrapping_add((word >> 32).wrapping_mul(fractions[limb + 1]))
        };
        let fraction = if FF1 { part(high, 0) } else { part(low, 0).wrapping_add(part(high, 2)) };
        let y = ((fraction.wrapping_add(1 << 32) >> 32) * size) >> 32;
        let sum = if ADD { (half + y) as i64 - size as i64 } else { half as i64 - y as i64 };
        (if sum < 0 { sum + size as i64 } else { sum }) as u64
    }
}

/// Sides of up to 2^96 values: all of FF3-1, and FF1 while a round is one AES call.
pub(super) struct Wide {
    sizes: [u128; 2],
    reciprocals: [u128; 2],
    field: u64,
}

impl Wide {
    pub fn new(sizes: [u128; 2], field: u64) -> Self {
        Self { sizes, reciprocals: sizes.map(|size| u128::MAX / size), field }
    }
}

impl Halves for Wide {
    type Word = u128;

    #[inline(always)]
    fn widen(half: u128) -> Pair {
        split(half)
    }

    #[inline(always)]
    fn ff1_field(&self, _: usize) -> u64 {
        self.field
    }

    #[inline(always)]
    fn mix<const FF1: bool, const ADD: bool>(
        &self,
        _: usize,
        side: usize,
        half: u128,
        (high, low): Pair,
    ) -> u128 {
        let size = self.sizes[side];
        let unread = if FF1 { 96 - self.field.next_multiple_of(32) } else { 0 };
        // A number below the size wraps around to a larger one.
        let reduce = |number: u128| number.min(number.wrapping_sub(size));
        let y = (u128::from(high) << 64 | u128::from(low)) >> unread;
        let y = reduce(y - y.carrying_mul(self.reciprocals[side], 0).1 * size);
        reduce(if ADD { half + y } else { half + size - y })
    }
}

/// Aligned, so that no vector straddles two cache lines.
#[repr(C, align(64))]
pub(super) struct Lanes<W> {
    pub halves: [[W; LANES]; 2],
    /// What each round's block is built on. For FF1, the CBC-MAC of all that precedes the round
    /// number. For FF3-1, the tweak: its right half in the high word, and its left in the low.
    bases: [[u64; LANES]; 2],
    blocks: [Block; LANES],
}

impl<W: Copy + Default> Lanes<W> {
    pub fn new() -> Self {
        Self {
            halves: [[W::default(); LANES]; 2],
            bases: [[0; LANES]; 2],
            blocks: [[0; 16]; LANES],
        }
    }

    #[inline(always)]
    pub fn set_base(&mut self, lane: usize, base: &Block) {
        (self.bases[0][lane], self.bases[1][lane]) = split(u128::from_be_bytes(*base));
    }

    #[inline(always)]
    pub fn copy(&mut self, from: usize, to: usize) {
        self.halves.iter_mut().for_each(|halves| halves[to] = halves[from]);
        self.bases.iter_mut().for_each(|bases| bases[to] = bases[from]);
    }

    pub fn share_base(&mut self, base: &Block) {
        (0..LANES).for_each(|lane| self.set_base(lane, base));
    }

    /// Enciphers or deciphers the first `count` lanes.
    pub fn run<H: Halves<Word = W>>(
        &mut self,
        aes: &Aes,
        standard: Standard,
        direction: Direction,
        halves: &H,
        count: usize,
    ) {
        self.run_some(standard.rounds(), aes, standard, direction, halves, count);
    }

    pub fn run_some<H: Halves<Word = W>>(
        &mut self,
        numbers: Range<u64>,
        aes: &Aes,
        standard: Standard,
        direction: Direction,
        halves: &H,
        count: usize,
    ) {
        let rounds = match (standard, direction) {
            (Standard::Ff1, Direction::Mask) => rounds::<H, true, true>,
            (Standard::Ff1, Direction::Unmask) => rounds::<H, true, false>,
            (Standard::Ff3, Direction::Mask) => rounds::<H, false, true>,
            (Standard::Ff3, Direction::Unmask) => rounds::<H, false, false>,
        };
        rounds(self, numbers, aes, halves, count);
    }
}

/// The base for an FF3-1 tweak of 7 bytes, or an FF3 tweak of 8.
#[inline]
pub(super) fn ff3_base(tweak: &[u8]) -> Block {
    let mut base = [0; 16];
    if tweak.len() == 7 {
        base[..4].copy_from_slice(&[tweak[4], tweak[5], tweak[6], tweak[3] << 4]);
        base[8..12].copy_from_slice(&[tweak[0], tweak[1], tweak[2], tweak[3] & 0xf0]);
    } else {
        base[..4].copy_from_slice(&tweak[4..]);
        base[8..12].copy_from_slice(&tweak[..4]);
    }
    base
}

/// FF1's first block, P.
pub(super) fn ff1_header(radix: u32, length: usize, tweak_length: usize) -> Block {
    let mut block = [1, 2, 1, 0, 0, 0, 10, (length / 2) as u8, 0, 0, 0, 0, 0, 0, 0, 0];
    block[3..6].copy_from_slice(&radix.to_be_bytes()[1..]);
    block[8..12].copy_from_slice(&(length as u32).to_be_bytes());
    block[12..].copy_from_slice(&(tweak_length as u32).to_be_bytes());
    block
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn rounds<H: Halves, const FF1: bool, const ADD: bool>(
    lanes: &mut Lanes<H::Word>,
    numbers: Range<u64>,
    aes: &Aes,
    halves: &H,
    count: usize,
) {
    let count = count.min(LANES);
    for step in 0..numbers.end - numbers.start {
        let round = if ADD { numbers.start + step } else { numbers.end - 1 - step };
        // The halves take turns instead of swapping places.
        let side = (round % 2) as usize;
        for lane in 0..count {
            let (high, low) = H::widen(lanes.halves[1 - side][lane]);
            let words = if FF1 {
                let field = halves.ff1_field(lane);
                let (mark_high, mark_low) =
                    if field < 64 { (0, round << field) } else { (round << (field & 63), 0) };
                let high = high ^ mark_high ^ lanes.bases[0][lane];
                [high.to_be_bytes(), (low ^ mark_low ^ lanes.bases[1][lane]).to_be_bytes()]
            } else {
                // FF3-1 reverses the bytes going in and coming out.
                [low.to_le_bytes(), (high ^ round << 32 ^ lanes.bases[side][lane]).to_le_bytes()]
            };
            lanes.blocks[lane][..8].copy_from_slice(&words[0]);
            lanes.blocks[lane][8..].copy_from_slice(&words[1]);
        }
        aes.encrypt(&mut lanes.blocks[..count]);
        for lane in 0..count {
            let (words, _) = lanes.blocks[lane].as_chunks::<8>();
            let output = if FF1 {
                (u64::from_be_bytes(words[0]), u64::from_be_bytes(words[1]))
            } else {
                (u64::from_le_bytes(words[1]), u64::from_le_bytes(words[0]))
            };
            let half = &mut lanes.halves[side][lane];
            *half = halves.mix::<FF1, ADD>(lane, side, *half, output);
        }
    }
}

/// The AES key schedule for a mode: FF3-1 reverses the key's bytes.
pub(super) fn schedule(standard: Standard, key: &[u8]) -> crate::Result<Aes> {
    let mut key = zeroize::Zeroizing::new(key.to_vec());
    if standard == Standard::Ff3 {
        key.reverse();
    }
    Aes::new(&key)
}
