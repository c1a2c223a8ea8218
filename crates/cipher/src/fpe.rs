//! FF1 and FF3-1 on numeral strings, exactly as NIST SP 800-38G specifies them.

use std::ops::RangeInclusive;
use std::slice::ChunksMut;

use super::aes::Aes;
use super::feistel::{self, Halves, LANES, Lanes, Small, Wide};
use super::long_ff1::LongFf1;
use super::numerals::{Long, Numeral, Numerals, Places, Short};
use super::{Block, Direction, Standard, cmac};
use crate::{Cells, Error, Result};

/// The standard's least number of possible values.
const MIN_DOMAIN: u128 = 1_000_000;

/// FF1's cost grows with the square of the length, so it gets a limit.
const FF1_MAX_LENGTH: usize = 4096;

#[derive(Clone, Copy)]
pub enum Tweaks<'a> {
    Shared(&'a [u8]),
    Each(&'a Cells),
}

impl Tweaks<'_> {
    fn get(&self, index: usize) -> &[u8] {
        match self {
            Self::Shared(tweak) => tweak,
            Self::Each(tweaks) => tweaks.get(index),
        }
    }

    fn distinct(&self) -> impl Iterator<Item = &[u8]> {
        let count = if let Self::Each(tweaks) = self { tweaks.len() } else { 1 };
        (0..count).map(|index| self.get(index))
    }
}

pub struct Fpe {
    aes: Aes,
    standard: Standard,
    radix: u32,
    /// The powers of the radix up to 2^96.
    powers: Vec<u128>,
    lengths: RangeInclusive<usize>,
}

impl Fpe {
    pub fn new(standard: Standard, key: &[u8], radix: u32) -> Result<Self> {
        if !(2..=65_536).contains(&radix) {
            return Err(Error::Parameter("an alphabet needs from 2 to 65,536 characters".into()));
        }
        let powers: Vec<u128> =
            std::iter::successors(Some(1), |power: &u128| power.checked_mul(radix.into()))
                .take_while(|&power| power <= 1 << 96)
                .collect();
        let shortest = powers.partition_point(|&power| power < MIN_DOMAIN);
        let longest = match standard {
            Standard::Ff1 => FF1_MAX_LENGTH,
            Standard::Ff3 => 2 * (powers.len() - 1),
        };
        let aes = feistel::schedule(standard, key)?;
        Ok(Self { aes, standard, radix, powers, lengths: shortest..=longest })
    }

    /// The numbers of numerals that a value may have.
    pub fn lengths(&self) -> &RangeInclusive<usize> {
        &self.lengths
    }

    /// Enciphers or deciphers, in place, values of `length` numerals each, laid end to end.
    pub fn apply<N: Numeral>(
        &self,
        direction: Direction,
        numerals: &mut [N],
        length: usize,
        tweaks: Tweaks,
    ) -> Result<()> {
        self.check(numerals, length, tweaks)?;
        let first = match self.standard {
            Standard::Ff1 => length / 2,
            Standard::Ff3 => length.div_ceil(2),
        };
        let (Some(&a), Some(&b)) = (self.powers.get(first), self.powers.get(length - first)) else {
            let long = LongFf1::new(self.radix, length);
            let bases = self.bases(length, long.half_bytes, tweaks);
            long.apply(&self.aes, direction, numerals, &bases);
            return Ok(());
        };
        let field = u64::from((b - 1).ilog2() + 1).next_multiple_of(8);
        let bases = self.bases(length, field as usize / 8, tweaks);
        let reversed = self.standard == Standard::Ff3;
        let sides = [
            Places { start: 0, count: first, reversed },
            Places { start: first, count: length - first, reversed },
        ];
        let batch = self.aes.whole_strides(LANES) * length;
        let is_short = a.max(b) <= Small::LIMIT && length <= 2 * Short::MOST;
        if let Some(bytes) = N::as_bytes(numerals).filter(|_| is_short) {
            let (halves, short) = (Small::new([a, b], field), Short::new(self.radix, sides));
            self.run(direction, bytes.chunks_mut(batch), length, &bases, &halves, short);
        } else {
            let (halves, long) = (Wide::new([a, b], field), Long { radix: self.radix, sides });
            self.run(direction, numerals.chunks_mut(batch), length, &bases, &halves, long);
        }
        Ok(())
    }

    fn check<N: Numeral>(&self, numerals: &[N], length: usize, tweaks: Tweaks) -> Result<()> {
        if !self.lengths.contains(&length) || !numerals.len().is_multiple_of(length) {
            return Err(Error::Value(format!("each value needs {:?} numerals", self.lengths)));
        }
        if N::new(u64::from(self.radix) - 1).into() != u64::from(self.radix) - 1 {
            return Err(Error::Value("a radix above 256 needs numerals of two bytes".into()));
        }
        if numerals.iter().copied().fold(N::default(), N::max).into() >= self.radix.into() {
            return Err(Error::Value("a numeral is not below the radix".into()));
        }
        if matches!(tweaks, Tweaks::Each(each) if each.len() != numerals.len() / length) {
            return Err(Error::Value("there must be as many tweaks as values".into()));
        }
        if self.standard == Standard::Ff3
            && tweaks.distinct().any(|tweak| !matches!(tweak.len(), 7 | 8))
        {
            return Err(Error::Parameter(
                "an FF3-1 tweak has 7 bytes, or 8 for the original FF3".into(),
            ));
        }
        Ok(())
    }

    /// The part of every round's input that depends on the tweak alone, once for each tweak.
    fn bases(&self, length: usize, half_bytes: usize, tweaks: Tweaks) -> Vec<Block> {
        if self.standard == Standard::Ff3 {
            return tweaks.distinct().map(feistel::ff3_base).collect();
        }
        let mut messages = Cells::default();
        for tweak in tweaks.distinct() {
            let bytes = &mut messages.bytes;
            bytes.extend_from_slice(&feistel::ff1_header(self.radix, length, tweak.len()));
            bytes.extend_from_slice(tweak);
            // Zeros pad, and stand in for the round number and what of the half shares its block.
            bytes.resize((bytes.len() + 1 + half_bytes % 16).next_multiple_of(16), 0);
            messages.finish_cell();
        }
        cmac::absorb(&self.aes, &messages, |_| [0; 16])
    }

    fn run<N, H: Halves>(
        &self,
        direction: Direction,
        batches: ChunksMut<N>,
        length: usize,
        bases: &[Block],
        halves: &H,
        mut numerals: impl Numerals<N, Word = H::Word>,
    ) {
        let (mut lanes, mut own_bases) = (Lanes::new(), bases.iter().filter(|_| bases.len() > 1));
        if let [shared] = bases {
            lanes.share_base(shared);
        }
        for values in batches {
            let count = values.len() / length;
            (0..count).zip(own_bases.by_ref()).for_each(|(lane, base)| lanes.set_base(lane, base));
            numerals.read(values, &mut lanes.halves);
            lanes.run(&self.aes, self.standard, direction, halves, count);
            numerals.write(&mut lanes.halves, values);
        }
    }
}
