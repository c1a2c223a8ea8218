//! Conversion between numeral strings and the numbers on the two sides of a Feistel network.

use super::feistel::LANES;

/// Where one side's numerals lie in each value.
#[derive(Clone, Copy)]
pub struct Places {
    pub start: usize,
    pub count: usize,
    /// FF3-1 puts the least significant numeral first.
    pub reversed: bool,
}

impl Places {
    /// How many numerals are more significant than the one at `offset`.
    fn above(self, offset: usize) -> usize {
        if self.reversed { self.count - 1 - offset } else { offset }
    }
}

/// A byte, or two for a radix above 256.
pub trait Numeral: Copy + Default + Ord + Into<u64> + Send + Sync + 'static {
    fn new(value: u64) -> Self;

    fn as_bytes(numerals: &mut [Self]) -> Option<&mut [u8]>;
}

impl Numeral for u8 {
    fn new(value: u64) -> Self {
        value as Self
    }

    fn as_bytes(numerals: &mut [u8]) -> Option<&mut [u8]> {
        Some(numerals)
    }
}

impl Numeral for u16 {
    fn new(value: u64) -> Self {
        value as Self
    }

    fn as_bytes(_: &mut [u16]) -> Option<&mut [u8]> {
        None
    }
}

pub trait Numerals<N> {
    type Word;

    fn read(&mut self, values: &[N], halves: &mut [[Self::Word; LANES]; 2]);
    fn write(&mut self, halves: &mut [[Self::Word; LANES]; 2], values: &mut [N]);
}

/// Sides of at most eight bytes and 2^29 values. A side's numerals are moved as one word, and
/// converted in all lanes at once.
pub struct Short {
    radix: u32,
    sides: [Places; 2],
    /// A batch, with room for the last word to overhang.
    padded: Vec<u8>,
}

impl Short {
    pub const MOST: usize = 8;

    pub fn new(radix: u32, sides: [Places; 2]) -> Self {
        Self { radix, sides, padded: Vec::new() }
    }

    fn length(&self) -> usize {
        self.sides[0].count + self.sides[1].count
    }
}

impl Numerals<u8> for Short {
    type Word = u64;

    fn read(&mut self, values: &[u8], halves: &mut [[u64; LANES]; 2]) {
        self.padded.clear();
        self.padded.extend_from_slice(values);
        self.padded.extend([0; Self::MOST]);
        let (length, middle) = (self.length(), self.sides[1].start);
        let [a, b] = halves.each_mut().map(|halves| &mut halves[..values.len() / length]);
        for (lane, (a, b)) in a.iter_mut().zip(b.iter_mut()).enumerate() {
            let value = &self.padded[lane * length..][..middle + Self::MOST];
            let word = |bytes: Option<&[u8; 8]>| bytes.copied().map_or(0, u64::from_le_bytes);
            (*a, *b) = (word(value.first_chunk()), word(value.last_chunk()));
        }
        to_numbers(a, self.radix, self.sides[0]);
        to_numbers(b, self.radix, self.sides[1]);
    }

    /// Each word overhangs into what the next one overwrites.
    fn write(&mut self, halves: &mut [[u64; LANES]; 2], values: &mut [u8]) {
        let (length, middle) = (self.length(), self.sides[1].start);
        let [a, b] = halves.each_mut().map(|halves| &mut halves[..values.len() / length]);
        to_numerals(a, self.radix, self.sides[0]);
        to_numerals(b, self.radix, self.sides[1]);
        let padded = self.padded.as_mut_slice();
        for (lane, (a, b)) in a.iter().zip(b.iter()).enumerate() {
            let value = &mut padded[lane * length..][..middle + Self::MOST];
            value[..Self::MOST].copy_from_slice(&a.to_le_bytes());
            value[middle..].copy_from_slice(&b.to_le_bytes());
        }
        values.copy_from_slice(&padded[..values.len()]);
    }
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn to_numbers(words: &mut [u64], radix: u32, side: Places) {
    let weights: [u32; Short::MOST] = std::array::from_fn(|at| {
        if at < side.count { radix.pow((side.count - 1 - side.above(at)) as u32) } else { 0 }
    });
    for word in words {
        let term = |at: usize| (*word >> (8 * at) & 0xff) * u64::from(weights[at]);
        *word = (0..Short::MOST).map(term).sum();
    }
}

/// Each multiplication of a fraction by the radix gives the next numeral.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn to_numerals(words: &mut [u64], radix: u32, side: Places) {
    let reciprocal = u64::MAX / u64::from(radix.pow(side.count as u32)) + 1;
    for word in words {
        let (mut product, mut numerals) = ((word.wrapping_mul(reciprocal) >> 32) + 1, 0);
        for _ in 0..Short::MOST {
            product = (product & 0xffff_ffff) * u64::from(radix);
            numerals = numerals << 8 | product >> 32;
        }
        let unused = 8 * (Short::MOST - side.count);
        *word = if side.reversed { numerals >> unused } else { numerals.swap_bytes() };
    }
}

/// Sides of up to 2^96 values.
pub struct Long {
    pub radix: u32,
    pub sides: [Places; 2],
}

impl Long {
    /// A side's positions in groups that fit a machine word, from the most significant, with each group's size.
    fn groups(&self, side: Places) -> Vec<(Vec<usize>, u64)> {
        let mut positions: Vec<usize> = (side.start..side.start + side.count).collect();
        positions.sort_by_key(|&at| side.above(at - side.start));
        positions
            .chunks(u64::MAX.ilog(self.radix.into()) as usize)
            .map(|group| (group.to_vec(), u64::from(self.radix).pow(group.len() as u32)))
            .collect()
    }
}

impl<N: Numeral> Numerals<N> for Long {
    type Word = u128;

    fn read(&mut self, values: &[N], halves: &mut [[u128; LANES]; 2]) {
        for (&side, halves) in self.sides.iter().zip(halves) {
            let groups = self.groups(side);
            for (half, value) in halves
                .iter_mut()
                .zip(values.chunks_exact(self.sides[0].count + self.sides[1].count))
            {
                let word = |positions: &[usize]| {
                    positions
                        .iter()
                        .fold(0, |sum, &at| sum * u64::from(self.radix) + value[at].into())
                };
                *half = groups.iter().fold(0, |sum, (positions, size)| {
                    sum * u128::from(*size) + u128::from(word(positions))
                });
            }
        }
    }

    fn write(&mut self, halves: &mut [[u128; LANES]; 2], values: &mut [N]) {
        for (&side, halves) in self.sides.iter().zip(halves) {
            let groups = self.groups(side);
            for (mut half, value) in halves
                .iter()
                .copied()
                .zip(values.chunks_exact_mut(self.sides[0].count + self.sides[1].count))
            {
                for (positions, size) in groups.iter().rev() {
                    let mut fraction = Fraction::take(&mut half, *size);
                    positions
                        .iter()
                        .for_each(|&at| value[at] = N::new(fraction.next_digit(self.radix.into())));
                }
            }
        }
    }
}

/// A number below 2^64 as a fraction of its size: each multiplication by a radix then gives the
/// next digit, from the most significant down, with no division.
pub struct Fraction(u64);

impl Fraction {
    /// Takes the least significant part, of `size` values, off `number`.
    #[inline(always)]
    pub fn take(number: &mut u128, size: u64) -> Self {
        let rest = if *number < u128::from(size) { 0 } else { *number / u128::from(size) };
        let part = *number - rest * u128::from(size);
        *number = rest;
        Self(((part << 64) / u128::from(size)) as u64 + 1)
    }

    #[inline(always)]
    pub fn next_digit(&mut self, radix: u64) -> u64 {
        let product = u128::from(self.0) * u128::from(radix);
        self.0 = product as u64;
        (product >> 64) as u64
    }
}
