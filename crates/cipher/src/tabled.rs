//! Long cycle walks under one tweak, in the least domain. A half then has only 1,024 values, so
//! listing each round's function once is quicker than calling AES at every step.

use super::aes::Aes;
use super::feistel::{Bits, LANES, Lanes};
use super::{Block, Direction, Standard};

const HALF_BITS: u32 = 10;
const HALF: usize = 1 << HALF_BITS;

/// A walk's expected steps, times its size.
pub(super) const DOMAIN: u128 = (HALF * HALF) as u128;

/// Making the tables costs as much as [`HALF`] steps without them.
pub(super) const WORTHWHILE_STEPS: u128 = 2 * HALF as u128;

pub(super) struct RoundTables {
    standard: Standard,
    /// For each pair of rounds, what is added to side 0 and then to side 1.
    pairs: Vec<[[u16; HALF]; 2]>,
}

impl RoundTables {
    pub fn new(aes: &Aes, standard: Standard, base: &Block) -> Self {
        let mut pairs = vec![[[0; HALF]; 2]; standard.rounds().end as usize / 2];
        let bits = Bits { masks: [[HALF as u64 - 1; LANES]; 2], fields: [16; LANES] };
        let mut lanes = Lanes::new();
        lanes.share_base(base);
        for (table, round) in pairs.as_flattened_mut().iter_mut().zip(0..) {
            let side = round as usize % 2;
            for (part, first) in table.chunks_mut(LANES).zip((0..).step_by(LANES)) {
                lanes.halves[side] = [0; LANES];
                lanes.halves[1 - side] = std::array::from_fn(|lane| first + lane as u64);
                lanes.run_some(round..round + 1, aes, standard, Direction::Mask, &bits, LANES);
                part.iter_mut().zip(lanes.halves[side]).for_each(|(entry, y)| *entry = y as u16);
            }
        }
        Self { standard, pairs }
    }

    /// Enciphers each of the values at `indices` until it is back below `size`.
    pub fn walk(&self, direction: Direction, indices: &[u32], values: &mut [u128], size: u128) {
        let walkers = indices.iter().map(|&index| (values[index as usize] as u32, index)).collect();
        match (self.pairs.as_slice().try_into(), self.pairs.first_chunk()) {
            (Ok(ff1), _) => self.walk_with::<5>(ff1, direction, walkers, values, size as u32),
            (_, Some(ff3)) => self.walk_with::<4>(ff3, direction, walkers, values, size as u32),
            _ => unreachable!("both standards have at least eight rounds"),
        }
    }

    fn walk_with<const PAIRS: usize>(
        &self,
        pairs: &[[[u16; HALF]; 2]; PAIRS],
        direction: Direction,
        mut walkers: Vec<(u32, u32)>,
        values: &mut [u128],
        size: u32,
    ) {
        let look_up = |table: &[u16; HALF], half: u32| u32::from(table[half as usize % HALF]);
        let shifts = if self.standard == Standard::Ff1 { [HALF_BITS, 0] } else { [0, HALF_BITS] };
        while !walkers.is_empty() {
            for (value, _) in &mut walkers {
                let [mut a, mut b] = shifts.map(|shift| *value >> shift);
                if direction == Direction::Mask {
                    for [to_a, to_b] in pairs {
                        a += look_up(to_a, b);
                        b += look_up(to_b, a);
                    }
                } else {
                    for [to_a, to_b] in pairs.iter().rev() {
                        b = b.wrapping_sub(look_up(to_b, a));
                        a = a.wrapping_sub(look_up(to_a, b));
                    }
                }
                *value = (a % HALF as u32) << shifts[0] | (b % HALF as u32) << shifts[1];
            }
            let mut at = 0;
            while let Some(offset) = walkers[at..].iter().position(|&(value, _)| value < size) {
                at += offset;
                let (value, index) = walkers.swap_remove(at);
                values[index as usize] = value.into();
            }
        }
    }
}
