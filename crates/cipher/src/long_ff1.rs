//! FF1 on values whose halves exceed 2^96, where a round takes several AES blocks and big numbers.
//!
//! A number is a slice of 128-bit limbs, least significant first, in two's complement.

use num_bigint::BigUint;

use super::aes::Aes;
use super::feistel::LANES;
use super::{Block, Direction, Fraction, Numeral, xor};

pub(super) struct LongFf1 {
    radix: u64,
    length: usize,
    /// The standard's b.
    pub half_bytes: usize,
    /// The standard's d, in whole limbs and the bits that they have too many.
    limbs: usize,
    excess: u32,
    sides: [Modulus; 2],
}

/// A side's size, ready for Barrett's reduction. A round's output is less than 2^96 times as large,
/// so its first block gives the quotient, or one less.
struct Modulus {
    size: Vec<u128>,
    negated: Vec<u128>,
    reciprocal: u128,
    shift: u64,
}

impl LongFf1 {
    pub fn new(radix: u32, length: usize) -> Self {
        let sizes = [length / 2, length.div_ceil(2)].map(|n| BigUint::from(radix).pow(n as u32));
        let half_bytes = (&sizes[1] - 1u32).bits().div_ceil(8) as usize;
        let output_bytes = half_bytes.next_multiple_of(4) + 4;
        let limbs = output_bytes.div_ceil(16);
        let power = |exponent: usize| BigUint::from(1u32) << exponent;
        let to_limbs = |number: BigUint| -> Vec<u128> {
            let mut bytes = number.to_bytes_le();
            bytes.resize(16 * limbs, 0);
            bytes.as_chunks().0.iter().copied().map(u128::from_le_bytes).collect()
        };
        let sides = sizes.map(|size| Modulus {
            negated: to_limbs(power(128 * limbs) - &size),
            reciprocal: to_limbs((power(size.bits() as usize + 127) - 1u32) / &size)[0],
            shift: size.bits() + 127 - 8 * output_bytes as u64,
            size: to_limbs(size),
        });
        let excess = 8 * (16 * limbs - output_bytes) as u32;
        Self { radix: radix.into(), length, half_bytes, limbs, excess, sides }
    }

    /// `bases` has the CBC-MAC of all that precedes the round number, for each value or for all.
    pub fn apply(
        &self,
        aes: &Aes,
        direction: Direction,
        numerals: &mut [impl Numeral],
        bases: &[Block],
    ) {
        let (length, limbs) = (self.length, self.limbs);
        let places = [0..length / 2, length / 2..length];
        let mut bases = bases.iter().copied().cycle();
        for values in numerals.chunks_mut(aes.whole_strides(LANES) * length) {
            let bases: Vec<Block> = bases.by_ref().take(values.len() / length).collect();
            let mut halves = places.clone().map(|places| {
                let mut halves = vec![0; bases.len() * limbs];
                for (half, value) in halves.chunks_mut(limbs).zip(values.chunks(length)) {
                    self.read(&value[places.clone()], half);
                }
                halves
            });
            for step in 0..10 {
                let round = if direction == Direction::Mask { step } else { 9 - step };
                let outputs = self.outputs(aes, round, &bases, &halves[1 - round % 2]);
                self.mix(direction, &self.sides[round % 2], &mut halves[round % 2], &outputs);
            }
            for (halves, places) in halves.iter_mut().zip(&places) {
                for (half, value) in halves.chunks_mut(limbs).zip(values.chunks_mut(length)) {
                    self.write(half, &mut value[places.clone()]);
                }
            }
        }
    }

    /// The standard's S: the first block of each lane, then the second of each, and so on.
    fn outputs(&self, aes: &Aes, round: usize, bases: &[Block], halves: &[u128]) -> Vec<Block> {
        let mut blocks = Vec::with_capacity(bases.len() * self.limbs);
        let mark = ((round as u128) << (8 * (self.half_bytes % 16))).to_be_bytes();
        blocks.extend(bases.iter().map(|base| xor(base, &mark)));
        for limb in (0..=self.half_bytes / 16).rev() {
            for (block, half) in blocks.iter_mut().zip(halves.chunks_exact(self.limbs)) {
                *block = xor(block, &half[limb].to_be_bytes());
            }
            aes.encrypt(&mut blocks);
        }
        for counter in (1..self.limbs as u128).map(u128::to_be_bytes) {
            let start = blocks.len();
            blocks.extend_from_within(..bases.len());
            blocks[start..].iter_mut().for_each(|block| *block = xor(block, &counter));
        }
        aes.encrypt(&mut blocks[bases.len()..]);
        blocks
    }

    /// Adds or subtracts each lane's output, modulo the side's size.
    fn mix(&self, direction: Direction, side: &Modulus, halves: &mut [u128], outputs: &[Block]) {
        let count = outputs.len() / self.limbs;
        let is_mask = direction == Direction::Mask;
        let (flip, multiple) = if is_mask { (0, &side.negated) } else { (u128::MAX, &side.size) };
        for (lane, half) in halves.chunks_exact_mut(self.limbs).enumerate() {
            let block = |number: usize| u128::from_be_bytes(outputs[number * count + lane]);
            let quotient = block(0).carrying_mul(side.reciprocal, 0).1 >> side.shift;
            let mut carry = !is_mask;
            for (limb, number) in half.iter_mut().zip((0..self.limbs).rev()) {
                let above = number.checked_sub(1).map_or(0, block);
                let y = block(number) >> self.excess | above.unbounded_shl(128 - self.excess);
                (*limb, carry) = limb.carrying_add(y ^ flip, carry);
            }
            // This leaves the half less than twice the size below where it belongs.
            add_product(half, multiple, quotient + 2 * u128::from(is_mask));
            for _ in 0..2 {
                let mut carry = false;
                let if_negative = (half[self.limbs - 1] as i128 >> 127) as u128;
                for (limb, size) in half.iter_mut().zip(&side.size) {
                    (*limb, carry) = limb.carrying_add(size & if_negative, carry);
                }
            }
        }
    }

    /// How many numerals fit a machine word, so that big-number steps are few.
    fn numerals_per_word(&self) -> usize {
        u64::MAX.ilog(self.radix) as usize
    }

    fn read(&self, numerals: &[impl Numeral], half: &mut [u128]) {
        for chunk in numerals.chunks(self.numerals_per_word()) {
            let word = chunk.iter().fold(0, |sum, &next| sum * self.radix + next.into());
            let (size, mut carry) = (self.radix.pow(chunk.len() as u32).into(), word.into());
            for limb in &mut *half {
                (*limb, carry) = limb.carrying_mul(size, carry);
            }
        }
    }

    fn write<N: Numeral>(&self, half: &mut [u128], numerals: &mut [N]) {
        for chunk in numerals.rchunks_mut(self.numerals_per_word()) {
            let size = self.radix.pow(chunk.len() as u32);
            let mut rest = 0;
            for limb in half.iter_mut().rev().skip_while(|limb| **limb == 0) {
                *limb = [*limb >> 64, *limb & u128::from(u64::MAX)].iter().fold(0, |high, word| {
                    let quotient = (rest << 64 | word) / u128::from(size);
                    rest = (rest << 64 | word) - quotient * u128::from(size);
                    high << 64 | quotient
                });
            }
            let mut fraction = Fraction::take(&mut rest, size);
            chunk.fill_with(|| N::new(fraction.next_digit(self.radix)));
        }
    }
}

#[inline(always)]
fn add_product(sum: &mut [u128], number: &[u128], factor: u128) {
    let mut carry = 0;
    for (limb, part) in sum.iter_mut().zip(number) {
        (*limb, carry) = part.carrying_mul_add(factor, *limb, carry);
    }
}
